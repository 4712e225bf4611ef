package writer

import (
	"fmt"
	"maps"

	"github.com/hone/hone/ir"
	"github.com/hone/hone/tflite/internal/model"
)

// quantizationOf returns a tensor's quantization parameters in the new file, or nil. t may be nil.
func (s *saver) quantizationOf(t *model.Tensor) *model.Quantization {
	if t == nil {
		return nil
	}
	if q := s.quantization[t]; q != nil {
		return q
	}
	return t.Quantization()
}

// quantizationOfConstant returns the new parameters of a changed constant that is not an integer bias, or nil.
func (s *saver) quantizationOfConstant(c *model.Constant) *model.Quantization {
	stored := c.Original().Quantization
	if stored == nil {
		return nil
	}
	group := c.Tensor.RangeGroup
	if c.CopyFor != nil && (group == nil || !group.Fixed) {
		return stored.Fit(s.valuesOf(c))
	}
	return s.quantizationOf(c.Tensor)
}

// fitRanges moves the ranges that are asked for, and those that hold a weight which has outgrown them.
func (s *saver) fitRanges(ranges map[int]ir.Clamp) error {
	for _, group := range s.file.RangeGroups {
		loneWeight := len(group.Tensors) == 1 && group.Tensors[0].Constant != nil // fitWeights sees to it
		if group.Fixed || loneWeight {
			continue
		}
		bounds, asked := ranges[group.Index]
		if !asked {
			bounds = group.Bounds
		}
		if err := s.fitRange(group, bounds, asked); err != nil {
			return err
		}
	}
	return nil
}

// fitRange widens bounds to hold a group's constants. It gives them to the group if that was asked for, or if a
// constant no longer fits.
func (s *saver) fitRange(group *model.RangeGroup, bounds ir.Clamp, asked bool) error {
	valid := bounds.Min <= 0 && bounds.Max >= 0 && model.IsFinite(bounds.Max-bounds.Min)
	if !valid {
		return fmt.Errorf("tensor %q cannot have the range %g to %g", group.Name, bounds.Min, bounds.Max)
	}
	var constants []*model.Constant
	outgrown := false
	for _, t := range group.Tensors {
		if t.Constant == nil {
			continue
		}
		c, err := s.file.Decode(t.Constant)
		if err != nil {
			return err
		}
		constants = append(constants, c)
		extent := c.Quantization.Extents(s.valuesOf(c))[0]
		if s.values[c] != nil && c.Quantization.Fill(0, extent) > 1 {
			outgrown = true
		}
		bounds = ir.Clamp{Min: min(bounds.Min, extent.Min), Max: max(bounds.Max, extent.Max)}
	}
	if asked || outgrown {
		maps.Copy(s.quantization, group.Requantize(bounds))
		for _, c := range constants {
			s.markChanged(c)
		}
	}
	return nil
}

// fitWeights fits the quantization parameters of the changed weights that share theirs with nothing.
func (s *saver) fitWeights() {
	for c, values := range s.values {
		if ownsQuantization(c) {
			s.quantization[c.Tensor] = c.Quantization.Fit(values())
		}
	}
}

// ownsQuantization reports whether a decoded constant is stored as narrow integers, with scales that follow its own
// values alone.
func ownsQuantization(c *model.Constant) bool {
	if c != c.Original() || c.Quantization == nil || c.Type.Bits() >= 32 {
		return false
	}
	group := c.Tensor.RangeGroup
	return group == nil || len(group.Tensors) == 1 && !group.Fixed
}
