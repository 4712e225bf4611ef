package tensor

import (
	"errors"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"unsafe"

	"github.com/hone/hone/backend"
	"github.com/hone/hone/exec"
)

// Data is the elements of a tensor without their shape. See [Tensor.Data] and [Context.FromData].
type Data struct {
	first unsafe.Pointer
	count int
	dtype DType
	// holders counts the tensors that share the data, and that have not been released.
	holders atomic.Int32
	// block is nil for memory that is borrowed, or too small to be worth an account.
	block   *block
	cleanup runtime.Cleanup
}

// block is an allocation. It does not refer to its Data, so it can be freed once that is collected.
type block struct {
	size int
	// memory and allocator are nil on the Go heap, whose memory must go in the same collection as its Data.
	memory    []byte
	allocator backend.Allocator
	monitor   *exec.Monitor
}

func (b *block) bytes() int64 { return int64(b.size) }

// free takes the block out of the account, where it stands under use, and returns it to its allocator.
func (b *block) free(use exec.Use) error {
	b.monitor.Hold(use, -b.bytes())
	if b.allocator == nil {
		return nil
	}
	return b.allocator.Free(b.memory)
}

// elements returns d's memory as a slice, which lasts as long as d is alive and held.
func elements[T Element](d *Data) []T { return unsafe.Slice((*T)(d.first), d.count) }

func (d *Data) bytes() int64 { return d.dtype.Bytes(d.count) }

// part borrows a range of the elements.
func (d *Data) part(from, to int) *Data {
	if to-from == d.count {
		return d
	}
	return &Data{first: unsafe.Add(d.first, d.dtype.Bytes(from)), count: to - from, dtype: d.dtype}
}

// floats returns a copy of the elements, or an error for integers that float32 would round.
func (d *Data) floats() ([]float32, error) {
	values := make([]float32, d.count)
	conversions[d.dtype].load(values, d)
	runtime.KeepAlive(d)
	if d.dtype == Float32 {
		return values, nil
	}
	return values, checkExact(d.dtype, values)
}

// Release says that the tensors will not be used again, so that later results can take their memory while it is
// still in cache. Without it the garbage collector frees them, which makes ops on large tensors slower.
// Tensors that share their data, such as a reshaped one, are not affected. No other goroutine may be using them.
func (c *Context) Release(tensors ...*Tensor) (err error) {
	k := c.core
	k.mutex.Lock()
	defer k.mutex.Unlock()
	for _, t := range tensors {
		if t.checkHasValues() == nil {
			err = errors.Join(err, k.store.release(t.data, !k.closed))
			t.data = nil
			t.err = errReleased
		}
	}
	return err
}

// Data returns the tensor's elements, which from then on no Release frees. It is nil for a tensor that has none.
func (t *Tensor) Data() *Data {
	if t.checkHasValues() != nil {
		return nil
	}
	t.data.holders.Add(1)
	return t.data
}

// Tidy calls f, and then releases the results of all the ops that f ran on its context, except the one that f returns.
func (c *Context) Tidy(f Func, x *Tensor) *Tensor {
	if f == nil {
		return failed(errors.New("there is no function to tidy after"))
	}
	var (
		mutex sync.Mutex
		made  []*Tensor
	)
	y := f(c.WithSink(func(r Record) {
		mutex.Lock()
		defer mutex.Unlock()
		made = append(made, r.Out)
	}), x)
	intermediates := slices.DeleteFunc(made, func(t *Tensor) bool { return t == y })
	if err := c.Release(intermediates...); err != nil {
		return failed(err)
	}
	return y
}
