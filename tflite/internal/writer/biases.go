package writer

import (
	"math"

	"github.com/hone/hone/tflite/internal/model"
)

// A kernel adds an integer bias straight to its sums, so the bias's scale must follow the filter's and the input's.

// maxQuantizedBias is the most that a bias may take of a sum's 32 bits.
const maxQuantizedBias = 1 << 30

// integerBias is one use of a quantized bias of 32 or 64 bits.
type integerBias struct {
	slot     model.InputSlot
	constant *model.Constant
	// The bias's scales are the product of those of filter and input. Only a layer has the input.
	filter, input *model.Tensor
}

// eachIntegerBias visits the integer biases whose values or scales change.
func (s *saver) eachIntegerBias(visit func(integerBias)) error {
	for op := range s.file.Operators() {
		for i, t := range op.Inputs {
			if t == nil || t.Constant == nil || !t.Quantized {
				continue
			}
			b := integerBias{slot: model.InputSlot{Op: op, Input: i}, constant: t.Constant}
			if own := op.OwnCopies[i]; own != nil {
				b.constant = own
			}
			b.filter, b.input = op.BiasFactors(i)
			filter := s.quantizationOf(b.filter)
			changes := s.values[b.constant] != nil || s.quantization[b.filter] != nil || s.quantization[b.input] != nil
			if filter == nil || !changes {
				continue
			}
			stored, err := s.file.Decode(b.constant)
			if err != nil {
				return err
			}
			suitsFilter := len(filter.Scales) == 1 || len(filter.Scales) == stored.Size()
			if stored.Quantization != nil && stored.Type.Bits() >= 32 && suitsFilter {
				visit(b)
			}
		}
	}
	return nil
}

// inputScale is the factor from the filter's scale to the bias's. Without a quantized input, it stays as in the file.
func (s *saver) inputScale(b integerBias) float64 {
	if q := s.quantizationOf(b.input); q != nil {
		return float64(q.Scales[0])
	}
	biasScale := float64(b.constant.Tensor.StatedScales()[0])
	return biasScale / math.Max(float64(b.filter.StatedScales()[0]), model.MinScale)
}

// makeRoomForBias raises the scale of a filter's channel if its bias would not fit otherwise, as that of a dead
// channel may not.
func (s *saver) makeRoomForBias(b integerBias) {
	s.markChanged(b.constant) // so that the next pass visits all its layers
	if b.filter.Constant == nil || b.constant.Original().Type.Bits() > 32 {
		return
	}
	q := s.quantizationOf(b.filter).Clone()
	inputScale := s.inputScale(b)
	for i, x := range s.valuesOf(b.constant) {
		channel := i % len(q.Scales)
		// A bias still fits in 32 bits at up to twice maxQuantizedBias.
		needed := math.Abs(float64(x)) / (inputScale * maxQuantizedBias)
		if needed > 1.99*float64(q.Scales[channel]) && model.IsFinite(float32(needed)) {
			q.Scales[channel] = float32(needed)
		}
	}
	filter, err := s.file.Decode(b.filter.Constant)
	if err == nil && !q.Equal(s.quantizationOf(b.filter)) {
		s.quantization[b.filter] = q
		s.markChanged(filter)
	}
}

// writeBias requantizes a bias and writes it. Layers that share one and need different scales each get their own.
func (s *saver) writeBias(b integerBias) {
	c := b.constant
	inputScale := s.inputScale(b)
	filterScales := s.quantizationOf(b.filter).Scales
	q := c.Original().Quantization.Clone()
	q.Scales = make([]float32, len(filterScales))
	for i, scale := range filterScales {
		q.Scales[i] = float32(float64(scale) * inputScale)
	}
	q.ZeroPoints = make([]int64, len(q.Scales))
	q.Axis = 0
	q.Run = 1

	earlier := s.written[c]
	switch {
	case earlier == nil && c.CopyFor == nil:
		s.writeConstant(c, q, nil)
	case earlier == nil || !earlier.quantization.Equal(q):
		s.writeConstant(c, q, []model.InputSlot{b.slot})
	default:
		s.out.SetInput(b.slot.Op.Subgraph, b.slot.Op.Index, b.slot.Input, earlier.at.Index)
	}
}
