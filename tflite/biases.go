package tflite

import (
	"math"
	"slices"
)

// A kernel adds an integer bias straight to its sums, so the bias's scale must follow those of the filter and the input.

// biasRoom is the most that a bias may take of a sum's 32 bits.
const biasRoom = 1 << 30

// eachBias visits the integer biases of the operators whose weights or scales change.
func (s *saver) eachBias(visit func(op *operator, bias int, c *constant)) error {
	for op := range s.operators() {
		for i, t := range op.inputs {
			filter, input := op.biasFactors(i)
			if t == nil || filter == nil || t.constant == nil || !t.scaled || s.gridOf(filter) == nil {
				continue
			}
			c := t.constant
			if op.separated[i] != nil {
				c = op.separated[i]
			}
			if s.values[c] == nil && s.grids[filter] == nil && s.grids[input] == nil {
				continue
			}
			stored, err := s.decode(c)
			if err != nil {
				return err
			}
			if channels := len(s.gridOf(filter).scales); stored.grid != nil && stored.bits >= 32 && (channels == 1 || channels == len(stored.values)) {
				visit(op, i, c)
			}
		}
	}
	return nil
}

// biasFactors returns the tensors whose scales an input's follows, or nil if it is no bias. Only a layer has the second.
func (op *operator) biasFactors(i int) (filter, input *tensor) {
	row := opTable[op.name]
	if row.layer != nil && i == row.layer.bias {
		return op.input(row.layer.filter), op.input(row.layer.input)
	}
	if _, ok := row.biases[i]; ok {
		return op.scaledBy(i), nil
	}
	return nil, nil
}

// inputScale is the factor from the filter's scale to the bias's.
func (s *saver) inputScale(op *operator, bias int) float64 {
	filter, input := op.biasFactors(bias)
	if g := s.gridOf(input); g != nil {
		return float64(g.scales[0])
	}
	return float64(op.inputs[bias].quantization.scales[0]) / math.Max(float64(filter.quantization.scales[0]), minScale)
}

// makeRoom coarsens a filter's channel if its bias would not fit otherwise, as that of a dead channel may not.
func (s *saver) makeRoom(op *operator, bias int, c *constant) {
	filter, _ := op.biasFactors(bias)
	s.values[c] = s.current(c) // so that all its layers are visited next
	if filter.constant == nil || c.tensor.constant.bits > 32 {
		return
	}
	g, factor := s.gridOf(filter).clone(), s.inputScale(op, bias)
	for i, x := range s.current(c) {
		if channel, least := i%len(g.scales), math.Abs(float64(x))/(factor*biasRoom); least > 1.99*float64(g.scales[channel]) && finite(float32(least)) {
			g.scales[channel] = float32(least)
		}
	}
	if stored, err := s.decode(filter.constant); err == nil && !g.equal(s.gridOf(filter)) {
		s.grids[filter], s.values[stored] = g, s.current(stored)
	}
}

// requantize writes a bias. Layers that share one and need different scales each get their own.
func (s *saver) requantize(op *operator, bias int, c *constant) {
	filter, _ := op.biasFactors(bias)
	stored, factor := c.tensor.constant, s.inputScale(op, bias)
	g := stored.grid.clone()
	g.scales = slices.Clone(s.gridOf(filter).scales)
	for i, scale := range g.scales {
		g.scales[i] = float32(float64(scale) * factor)
	}
	g.zeros, g.axis, g.run = make([]int64, len(g.scales)), 0, 1
	switch earlier := s.written[c]; {
	case earlier == nil && c.separatedAt == nil:
		s.write(c, g, nil)
	case earlier == nil || !earlier.grid.equal(g):
		s.write(c, g, []inputSlot{{op, bias}})
	default:
		s.model.SetInput(op.subgraph, op.index, bias, earlier.at.Index)
	}
}
