package model

import (
	"cmp"
	"math"
	"slices"

	"github.com/hone/hone/ir"
)

// RangeGroup is some tensors that must have one quantization range, because the kernels between them require it.
type RangeGroup struct {
	// Index is the group's position in [File.RangeGroups].
	Index int
	// Name is that of one of the tensors.
	Name    string
	Tensors []*Tensor
	// Bounds are the lowest and the highest real value, and Scale the distance between values.
	Bounds ir.Clamp
	Scale  float32
	// Fixed says that the range cannot change, and Output that an output of the model has it.
	Fixed, Output bool
}

// NoRange is the [ir.Quantize.Range] of fake quantization that the model itself does on floats. It is in no group.
const NoRange = -1

// groupRanges puts each tensor that has one scale in a group, apart from filters and biases.
func (f *File) groupRanges() {
	for t := range f.Tensors() {
		t.RangeGroup = newRangeGroup(t)
	}
	for op := range f.Operators() {
		op.applyRangeRule()
	}
	for i, g := range f.Subgraphs {
		fixRanges(g.Inputs...)
		isEntry := i == 0 || slices.ContainsFunc(f.Signatures, func(s Signature) bool { return s.Subgraph == g })
		if !isEntry {
			fixRanges(g.Outputs...)
		}
		for _, t := range g.Outputs {
			if group := t.RangeGroup; group != nil {
				group.Output = true
				group.Name = cmp.Or(t.Name, group.Name)
			}
		}
	}
	for t := range f.Tensors() {
		if group := t.RangeGroup; group != nil && group.Tensors[0] == t {
			group.Index = len(f.RangeGroups)
			f.RangeGroups = append(f.RangeGroups, group)
		}
	}
}

// newRangeGroup returns a group of one tensor, or nil for a tensor that belongs in none.
func newRangeGroup(t *Tensor) *RangeGroup {
	s, err := t.Storage()
	if err != nil || s.Quantization == nil || len(s.Quantization.Scales) != 1 {
		return nil
	}
	wide := s.Type.Bits() > 16
	isBias := wide && t.Constant != nil
	if t.IsFilter() || isBias {
		return nil
	}
	return &RangeGroup{
		Name:    t.nameOrIndex(),
		Tensors: []*Tensor{t},
		Bounds:  s.Quantization.bounds(0),
		Scale:   s.Quantization.Scales[0],
		Fixed:   t.Variable || wide,
	}
}

func fixRanges(tensors ...*Tensor) {
	for _, t := range tensors {
		if t != nil && t.RangeGroup != nil {
			t.RangeGroup.Fixed = true
		}
	}
}

// applyRangeRule fixes or merges the groups of an operator's tensors, as its kernel requires.
func (op *Operator) applyRangeRule() {
	switch op.Traits.Ranges {
	case FixedRanges:
		for i, t := range op.Inputs {
			if !op.Traits.IsWeight(i) {
				fixRanges(t)
			}
		}
		fixRanges(op.Outputs...)
	case FixedOutput:
		fixRanges(op.Outputs...)
	case KeepsRange, MovesValues:
		for i, out := range op.Outputs {
			for _, in := range op.Inputs {
				mergeEqualRanges(in, out)
				// An operator with several outputs takes their values from one of its first two inputs.
				if i > 0 && in != op.Input(0) && in != op.Input(1) {
					break
				}
			}
		}
	case Requantizes:
	}
}

// SameRange reports whether two tensors can hold the same real values. An int8 and a uint8 tensor can.
func SameRange(a, b *Tensor) bool {
	if a == nil || b == nil {
		return false
	}
	x, y := a.RangeGroup, b.RangeGroup
	if x == nil || y == nil {
		return false
	}
	return x.Scale == y.Scale && x.Bounds == y.Bounds
}

// mergeEqualRanges puts two tensors in one group, if they have the same range.
func mergeEqualRanges(a, b *Tensor) {
	if !SameRange(a, b) || a.RangeGroup == b.RangeGroup {
		return
	}
	large, small := a.RangeGroup, b.RangeGroup
	if len(large.Tensors) < len(small.Tensors) {
		large, small = small, large
	}
	large.Tensors = append(large.Tensors, small.Tensors...)
	large.Fixed = large.Fixed || small.Fixed
	for _, t := range small.Tensors {
		t.RangeGroup = large
	}
}

// Requantize returns the quantization parameters that each of the group's tensors has with new bounds.
func (g *RangeGroup) Requantize(bounds ir.Clamp) map[*Tensor]*Quantization {
	result := map[*Tensor]*Quantization{}
	symmetric := false
	for _, t := range g.Tensors {
		result[t] = t.Quantization().Clone()
		symmetric = symmetric || result[t].symmetric
	}
	first := result[g.Tensors[0]].Clone()
	if symmetric {
		middle := (first.low + first.high + 1) / 2
		first.Scales[0] = max(max(-bounds.Min, bounds.Max)/float32(first.high-middle), MinScale)
	} else {
		first.cover(0, bounds)
	}
	if first.high > math.MaxUint8 { // some 16-bit kernels need scales that are powers of two
		exponent := math.Ceil(math.Log2(float64(first.Scales[0]/g.Scale)) - 1e-3)
		first.Scales[0] = g.Scale * float32(math.Exp2(exponent))
	}
	for _, q := range result {
		q.Scales[0] = first.Scales[0]
		q.ZeroPoints[0] = first.ZeroPoints[0] + int64(q.low-first.low)
	}
	return result
}
