package model

import (
	"math"
	"unsafe"

	"github.com/hone/hone/dtype"
)

// ElementType returns the type that kernels read the tensor's data as, and whether hone has it. The first converter
// marked the filters of dynamic-range quantized layers uint8, and LiteRT reads them as int8.
//
//go:noinline
func (t *Tensor) ElementType() (dtype.Type, bool) {
	if t.DynamicRange && t.Type == "uint8" {
		return dtype.Int8, true
	}
	return dtype.Named(t.Type)
}

// isFloat reports whether the tensor holds floating-point numbers.
func (t *Tensor) isFloat() bool {
	element, known := t.ElementType()
	return known && element.IsFloat()
}

// isNarrowInteger reports whether the tensor holds integers of at most 16 bits, other than truth values. It is then
// quantized wherever it has a scale.
func (t *Tensor) isNarrowInteger() bool {
	element, known := t.ElementType()
	return known && !element.IsFloat() && element != dtype.Bool && element.Bits() <= 16
}

// asFloats views data as floats, or copies it where it is not aligned.
func asFloats(data []byte) []float32 {
	if len(data) >= 4 && uintptr(unsafe.Pointer(&data[0]))%4 == 0 {
		return dtype.View[float32](data)
	}
	values := make([]float32, len(data)/4)
	copy(dtype.AsBytes(values), data)
	return values
}

// IsFinite reports whether a value is neither infinite nor NaN.
func IsFinite(value float32) bool { return math.Abs(float64(value)) <= math.MaxFloat32 }
