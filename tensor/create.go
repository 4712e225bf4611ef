package tensor

import (
	"errors"
	"fmt"
	"math"
	"path"
	"runtime"
	"slices"
	"unsafe"

	"github.com/hone/hone/exec"
	"github.com/hone/hone/ir"
)

// newTensor gives data a shape, and tells the observers. bytes is the memory that was taken for the tensor.
func (c *Context) newTensor(name string, shape ir.Shape, data *Data, bytes int64) *Tensor {
	t := &Tensor{id: c.core.lastID.Add(1), shape: shape, dtype: data.dtype, data: data}
	if c.Monitor.Observed() {
		event := c.event(exec.Created, name)
		event.Bytes = bytes
		c.raise(event, t)
	}
	return t
}

// create returns a tensor whose elements fill has set.
func (c *Context) create(name string, dtype DType, shape ir.Shape, fill func(*Data)) *Tensor {
	data, err := c.core.take(dtype, shape)
	if err != nil {
		return failed(fmt.Errorf("%s: %w", name, err))
	}
	fill(data)
	return c.newTensor(name, shape.Clone(), data, data.bytes())
}

// take returns data for a tensor, which may hold anything.
func (k *core) take(dtype DType, shape ir.Shape) (*Data, error) {
	if err := checkType(dtype); err != nil {
		return nil, err
	}
	if err := shape.Check(); err != nil {
		return nil, err
	}
	k.mutex.Lock()
	defer k.mutex.Unlock()
	if k.closed {
		return nil, ErrClosed
	}
	return k.store.take(dtype, shape.Size())
}

// checkCount checks that count values fill a shape. Its error starts with the op's name.
func checkCount(name string, count int, shape ir.Shape) error {
	if err := shape.Check(); err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	if count != shape.Size() {
		return fmt.Errorf("%s: %d values do not fill shape %v", name, count, shape)
	}
	return nil
}

// From makes a tensor of a copy of the values. With no shape it is a scalar.
func From[T Element](c *Context, values []T, shape ...int) *Tensor {
	if err := checkCount("From", len(values), shape); err != nil {
		return failed(err)
	}
	return c.create("From", dtypeOf[T](), shape, func(d *Data) {
		copy(elements[T](d), values)
		c.raiseCopied("From", d.bytes())
	})
}

// Wrap makes a tensor that borrows the values. Nothing in hone writes them, and the caller must not while an op
// reads the tensor or one that shares its data.
func Wrap[T Element](c *Context, values []T, shape ...int) *Tensor {
	data := &Data{first: unsafe.Pointer(unsafe.SliceData(values)), count: len(values), dtype: dtypeOf[T]()}
	return c.withData("Wrap", data, shape)
}

// FromData makes a tensor that shares the data of another, which may be of another context.
func (c *Context) FromData(data *Data, shape ...int) *Tensor {
	if data == nil {
		return failed(errors.New("FromData: the data is missing"))
	}
	return c.withData("FromData", data, shape)
}

// withData makes a tensor that is one more holder of existing data.
func (c *Context) withData(name string, data *Data, shape ir.Shape) *Tensor {
	if err := checkCount(name, data.count, shape); err != nil {
		return failed(err)
	}
	data.holders.Add(1)
	return c.newTensor(name, shape.Clone(), data, 0)
}

// Values returns a copy of the elements of a tensor of that type.
func Values[T Element](c *Context, t *Tensor) ([]T, error) {
	if err := t.checkHasValues(); err != nil {
		return nil, err
	}
	if t.dtype != dtypeOf[T]() {
		return nil, fmt.Errorf("the values of %v are not %v", t, dtypeOf[T]())
	}
	defer runtime.KeepAlive(t)
	c.raiseCopied("Values", t.data.bytes())
	return slices.Clone(elements[T](t.data)), nil
}

// Zeros makes a tensor that is filled with 0.
func (c *Context) Zeros(dtype DType, shape ...int) *Tensor { return c.Full(dtype, 0, shape...) }

// Ones makes a tensor that is filled with 1.
func (c *Context) Ones(dtype DType, shape ...int) *Tensor { return c.Full(dtype, 1, shape...) }

// Full makes a tensor that is filled with one value. An integer type must hold that value exactly.
func (c *Context) Full(dtype DType, value float64, shape ...int) *Tensor {
	switch dtype {
	case Int32:
		return full[int32](c, value, shape)
	case Uint8:
		return full[uint8](c, value, shape)
	case Int8:
		return full[int8](c, value, shape)
	}
	if err := checkType(dtype); err != nil {
		return failed(fmt.Errorf("Full: %w", err))
	}
	return full[float32](c, value, shape)
}

func full[T Element](c *Context, value float64, shape ir.Shape) *Tensor {
	if dtypeOf[T]() != Float32 && float64(T(value)) != value {
		return failed(fmt.Errorf("Full: %v does not hold %v", dtypeOf[T](), value))
	}
	return c.create("Full", dtypeOf[T](), shape, func(d *Data) {
		values := elements[T](d)
		values[0] = T(value)
		for done := 1; done < len(values); done *= 2 {
			copy(values[done:], values[:done])
		}
	})
}

// Uniform makes a tensor of random floats, uniformly distributed from low to high.
func (c *Context) Uniform(low, high float32, shape ...int) *Tensor {
	return c.create("Uniform", Float32, shape, func(d *Data) {
		c.Device().HostGenerator.Reserve(d.count).Uniform(elements[float32](d), low, high)
	})
}

// Normal makes a tensor of random floats, normally distributed with the given mean and standard deviation.
func (c *Context) Normal(mean, stddev float32, shape ...int) *Tensor {
	return c.create("Normal", Float32, shape, func(d *Data) {
		c.Device().HostGenerator.Reserve(d.count).Normal(elements[float32](d), mean, stddev)
	})
}

// HeNormal is He (Kaiming) initialization, for the filter [out, in, window...] of a layer that a ReLU follows.
// Its values are normal, with the variance 2 / fan-in.
func (c *Context) HeNormal(shape ...int) *Tensor {
	in, _ := fans(shape)
	return c.Normal(0, float32(math.Sqrt(2/in)), shape...)
}

// GlorotUniform is Glorot (Xavier) initialization, for a filter [out, in, window...] that no ReLU follows.
// Its values are uniform within ±sqrt(6 / (fan-in + fan-out)).
func (c *Context) GlorotUniform(shape ...int) *Tensor {
	in, out := fans(shape)
	bound := float32(math.Sqrt(6 / (in + out)))
	return c.Uniform(-bound, bound, shape...)
}

// fans returns a filter's fan-in and fan-out: the inputs behind each output, and the outputs that each input feeds.
func fans(filter ir.Shape) (in, out float64) {
	filter = filter.WithRank(2)
	return float64(filter[1:].Size()), float64(filter[0]) * float64(filter[2:].Size())
}

// Parameter returns a tensor with initial's values that is a weight of any trace which uses it. All other
// tensors that a trace captures stay constant.
func (c *Context) Parameter(name string, initial *Tensor) *Tensor {
	err := initial.checkHasValues()
	if err == nil && (name == "" || initial.dtype != Float32) {
		err = errors.New("it must have a name, and be float32")
	}
	if err != nil {
		return failed(fmt.Errorf("parameter %q: %w", name, err))
	}
	t := c.withData("Parameter", initial.data, initial.shape)
	t.parameter = path.Join(c.layer, name)
	return t
}
