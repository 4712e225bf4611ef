package tensor

import (
	"fmt"
	"math"

	"github.com/hone/hone/dtype"
	"github.com/hone/hone/ir"
)

// DType is a type of element. Tensors have the four below.
type DType = dtype.Type

// The types. Ops on integers are exact, or else fail: the kernels work in float32, so each input and result must
// lie strictly between -2^24 and 2^24, and a result must fit its type.
const (
	Float32 = dtype.Float32
	Int32   = dtype.Int32
	Uint8   = dtype.Uint8
	Int8    = dtype.Int8
	// number is the type of a scalar argument, which goes with any tensor.
	number DType = math.MaxUint8
)

// Element lists the Go types of the elements.
type Element interface{ float32 | int32 | uint8 | int8 }

// conversion takes a type's elements to float32 and back.
type conversion struct {
	load  func(dst []float32, src *Data)
	store func(dst *Data, src []float32)
}

var conversions = [...]conversion{
	Float32: {load[float32], storeFloats},
	Int32:   {load[int32], storeIntegers[int32]},
	Uint8:   {load[uint8], storeIntegers[uint8]},
	Int8:    {load[int8], storeIntegers[int8]},
}

func storeFloats(dst *Data, src []float32) { copy(elements[float32](dst), src) }

// storeIntegers rounds towards zero and saturates, and takes NaN to 0.
func storeIntegers[T Element](dst *Data, src []float32) {
	values := elements[T](dst)[:len(src)]
	low, high := dst.dtype.Range()
	below, above := float32(low), float32(high)
	for i, x := range src {
		switch {
		case x > below && x < above:
			values[i] = T(x)
		case x >= above:
			values[i] = T(high)
		case x <= below:
			values[i] = T(low)
		default:
			values[i] = 0
		}
	}
}

func load[T Element](dst []float32, src *Data) {
	for i, x := range elements[T](src)[:len(dst)] {
		dst[i] = float32(x)
	}
}

// checkType refuses the types that tensors cannot have.
func checkType(d DType) error {
	if int(d) >= len(conversions) {
		return fmt.Errorf("there is no tensor of %v", d)
	}
	return nil
}

// checkExact checks that an integer type has all the values, and that float32 has not rounded them.
func checkExact(d DType, values []float32) error {
	lowest, highest := d.Range()
	low, high := float32(max(lowest, 1-ir.MaxInteger)), float32(min(highest, ir.MaxInteger-1))
	for _, x := range values {
		if !(x >= low && x <= high) || x != float32(int32(x)) {
			return fmt.Errorf("%v ops take and give whole numbers from %.0f to %.0f, not %v", d, low, high, x)
		}
	}
	return nil
}

func dtypeOf[T Element]() DType {
	switch any(T(0)).(type) {
	case int32:
		return Int32
	case uint8:
		return Uint8
	case int8:
		return Int8
	}
	return Float32
}

// Convert gives x another type. Going to integers it rounds towards zero and saturates, and passes no gradient.
func (c *Context) Convert(x *Tensor, to DType) *Tensor {
	return c.apply(op{name: "Convert", ints: []int{int(to)}, types: converts, emit: func(b *ir.Builder, in []id) id {
		if to == Float32 || !need(b, checkType(to) == nil, "there is no tensor of %v", to) {
			return in[0]
		}
		withoutNaN := b.Apply(ir.Mask, in[0], b.Apply(ir.Equal, in[0], in[0]))
		low, high := to.Range()
		return b.Truncate(b.Apply(ir.Clamp{Min: float32(low), Max: float32(high)}, withoutNaN))
	}}, x)
}
