package model

import (
	"fmt"
	"math"

	"github.com/hone/hone/dtype"
	"github.com/hone/hone/ir"
)

// Storage is how a tensor's values lie in its bytes.
type Storage struct {
	Type dtype.Type
	// Quantization is nil unless the tensor is quantized.
	Quantization *Quantization
	// Positions is nil unless the tensor is sparse. It has the row-major position of each stored element.
	Positions []int32
	// Count is the number of stored elements.
	Count int
}

// Storage checks a tensor's type and quantization, and returns them. Only [File.Decode] finds Positions, Count
// and the quantization of blocks.
func (t *Tensor) Storage() (*Storage, error) {
	element, known := t.ElementType()
	if !known {
		return nil, fmt.Errorf("%v is %s, which is not supported", t, t.Type)
	}
	if t.quantization.custom {
		return nil, fmt.Errorf("%v has a custom scheme of quantization, which is not supported", t)
	}
	s := &Storage{Type: element}
	if t.quantization.blocks != nil {
		return s, t.checkBlocks(element)
	}
	if t.Quantized && !element.IsFloat() {
		q, err := newQuantization(t, element)
		if err != nil {
			return nil, err
		}
		s.Quantization = q
	}
	return s, nil
}

// Quantization returns the tensor's quantization parameters, or nil if it has none that are valid, or has blocks.
func (t *Tensor) Quantization() *Quantization {
	if s, err := t.Storage(); err == nil {
		return s.Quantization
	}
	return nil
}

// ScaleAndZeroPoint returns the quantization parameters of the tensor's first channel, or zeros if it has none.
func (t *Tensor) ScaleAndZeroPoint() (scale float32, zeroPoint int) {
	if q := t.Quantization(); q != nil {
		return q.Scales[0], int(q.ZeroPoints[0])
	}
	return 0, 0
}

// Limit is the largest magnitude that can be saved.
func (s *Storage) Limit() float32 {
	_, high := s.Type.Range()
	switch {
	case s.Type.IsFloat():
		return float32(high)
	case s.Quantization != nil && s.Quantization.Blockwise:
		return float32(high) * maxBlockScale
	}
	return math.MaxFloat32
}

// Bytes is the length of the stored data.
func (s *Storage) Bytes() int { return int(s.Type.Bytes(s.Count)) }

// Stored describes the data of a dense tensor to a graph.
func (s *Storage) Stored(data []byte) *ir.Stored {
	stored := &ir.Stored{Type: s.Type, Bytes: data}
	q := s.Quantization
	if q == nil {
		return stored
	}
	stored.Quantization = &ir.Quantization{Scales: q.Scales, Run: min(q.Run, s.Count)}
	if !allZero(q.ZeroPoints) {
		for _, zeroPoint := range q.ZeroPoints {
			stored.Quantization.ZeroPoints = append(stored.Quantization.ZeroPoints, int32(zeroPoint))
		}
	}
	return stored
}

// eachElement visits the stored elements, with the row-major position, the scale and the zero point of each.
func (s *Storage) eachElement(visit func(stored, position int, scale, zeroPoint float64)) {
	q := s.Quantization
	scale, zeroPoint := 1.0, 0.0
	from, to := 0, 0 // the positions that scale and zeroPoint hold for
	for stored := range s.Count {
		position := stored
		if s.Positions != nil {
			position = int(s.Positions[stored])
		}
		if q != nil && (position < from || position >= to) {
			from = position / q.Run * q.Run
			to = from + q.Run
			scale, zeroPoint = q.parameters(q.channelAt(from))
		}
		visit(stored, position, scale, zeroPoint)
	}
}

// Read returns the real values of a tensor with size elements.
func (s *Storage) Read(data []byte, size int) []float32 {
	values := make([]float32, size)
	s.eachElement(func(stored, position int, scale, zeroPoint float64) {
		values[position] = float32((s.Type.Get(data, stored) - zeroPoint) * scale)
	})
	return values
}

// Write rounds values to what can be stored, and writes them to data.
func (s *Storage) Write(data []byte, values []float32) {
	low, high := s.Type.Range()
	if s.Quantization != nil && s.Quantization.symmetric {
		low = -high // LiteRT's kernels overflow on -128
	}
	isFloat := s.Type.IsFloat()
	s.eachElement(func(stored, position int, scale, zeroPoint float64) {
		x := float64(values[position])
		if !isFloat && x != 0 { // the scale of a channel of zeros may be zero
			x = math.Round(x / scale)
		}
		s.Type.Put(data, stored, min(max(x+zeroPoint, low), high))
	})
}
