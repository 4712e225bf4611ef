package ir

import (
	"fmt"

	"github.com/hone/hone/dtype"
)

// Quantization gives integers their real values: (integer - zero point) * scale.
type Quantization struct {
	// The element at row-major position i has the scale with the index i / Run % len(Scales). So a tensor with one
	// scale, with one for each channel along any axis, and with one for each block of a row are all described alike.
	Scales []float32
	Run    int
	// ZeroPoints has one element for each scale, or is nil if all are zero.
	ZeroPoints []int32
}

// At returns the scale and the zero point of the element at a row-major position.
func (q *Quantization) At(position int) (scale float32, zeroPoint int32) {
	index := position / q.Run % len(q.Scales)
	if q.ZeroPoints == nil {
		return q.Scales[index], 0
	}
	return q.Scales[index], q.ZeroPoints[index]
}

// InputRounding is dynamic-range quantization: how a layer with an integer filter rounds an input of floats to 8 bits
// as it runs, over the range that each row of a dense layer, or each image, turns out to have.
type InputRounding uint8

// The ways of rounding.
const (
	// Unrounded inputs keep all their precision, and the layer computes in floats.
	Unrounded InputRounding = iota
	// Symmetric has the levels -127 to 127 around zero.
	Symmetric
	// Asymmetric has 256 levels from the lowest value to the highest, one of which is zero.
	Asymmetric
)

// Stored is a frozen constant as a model's file has it, in a type narrower than float32. Graphs share it, so it is
// never written. It stands for its real values: a backend either reads it as it is, or is given those.
type Stored struct {
	Type dtype.Type
	// Bytes has the elements in row-major order.
	Bytes []byte
	// Quantization is nil for a type of floats.
	Quantization *Quantization
	// Inputs is what the layers that have this as their filter may do. A backend that computes in floats ignores it.
	Inputs InputRounding
}

// check reports bytes or scales that do not suit that many elements.
func (s *Stored) check(size int) error {
	if int64(len(s.Bytes)) != s.Type.Bytes(size) {
		return fmt.Errorf("%d bytes are not %d of %v", len(s.Bytes), size, s.Type)
	}
	q := s.Quantization
	if q == nil {
		return nil
	}
	zeroPointsFit := q.ZeroPoints == nil || len(q.ZeroPoints) == len(q.Scales)
	if q.Run < 1 || len(q.Scales) == 0 || !zeroPointsFit {
		return fmt.Errorf("%d scales for runs of %d, with %d zero points, are no quantization",
			len(q.Scales), q.Run, len(q.ZeroPoints))
	}
	return nil
}

// Decode fills dst with the real values from a row-major position on.
func (s *Stored) Decode(dst []float32, position int) {
	for len(dst) > 0 {
		run, scale, zeroPoint := dst, float32(1), int32(0)
		if q := s.Quantization; q != nil {
			run = dst[:min(len(dst), q.Run-position%q.Run)]
			scale, zeroPoint = q.At(position)
		}
		s.decodeRun(run, position, scale, zeroPoint)
		dst = dst[len(run):]
		position += len(run)
	}
}

// decodeRun decodes values that share a scale. Most weights are int8, which has a loop without calls.
func (s *Stored) decodeRun(dst []float32, position int, scale float32, zeroPoint int32) {
	if s.Type == dtype.Int8 {
		for i, x := range s.Bytes[position:][:len(dst)] {
			dst[i] = float32(int32(int8(x))-zeroPoint) * scale
		}
		return
	}
	for i := range dst {
		dst[i] = float32((s.Type.Get(s.Bytes, position+i) - float64(zeroPoint)) * float64(scale))
	}
}

// IsConstant reports whether the operand has values of its own.
func (o *Operand) IsConstant() bool { return o.Data != nil || o.Stored != nil }

// Values returns a constant's row-major values, which must not be written, or nil for any other operand.
// Each call decodes a [Stored] one anew.
func (o *Operand) Values() []float32 {
	if o.Stored == nil {
		return o.Data
	}
	values := make([]float32, o.Shape.Size())
	o.Stored.Decode(values, 0)
	return values
}

// SetValues gives a constant other values. It keeps the slice.
func (o *Operand) SetValues(values []float32) {
	o.Data = values
	o.Stored = nil
}
