package tflite

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/hone/hone/ir"
)

// Range is the quantization that some of a model's tensors share, because the kernels between them require it.
type Range struct {
	// Name is that of one of the tensors.
	Name string
	// Bounds are the lowest and the highest real value, and Step the distance between values.
	Bounds ir.Clamp
	Step   float32
	// Fixed says that it cannot change: it is an input's, or a kernel prescribes it.
	Fixed bool
	// Output says that an output of the model has it.
	Output bool
}

// NoRange is the [ir.Quantize.Range] of rounding that the model does itself, on floats.
const NoRange = -1

// rangeRule says what an operator's kernel requires of its tensors' quantization.
type rangeRule uint8

const (
	// pins is the safe rule: nothing changes, apart from the operator's weights.
	pins rangeRule = iota
	// rescales allows any.
	rescales
	// fixes prescribes the output's.
	fixes
	// keeps needs the output's to stay equal to an input's, where it is so now.
	keeps
	// moves is keeps for an operator that makes no new values.
	moves
)

type rangeGroup struct {
	Range
	index   int
	tensors []*tensor
}

// groupRanges puts each tensor that has one scale in a group, apart from filters and biases.
func (f *File) groupRanges() {
	for t := range f.tensors() {
		if s, err := t.storage(); err == nil && s.grid != nil && len(s.grid.scales) == 1 && t.filterAxis == notFilter && (t.constant == nil || s.bits <= 16) {
			name := cmp.Or(t.name, fmt.Sprintf("tensor_%d", t.index))
			t.group = &rangeGroup{Range: Range{Name: name, Bounds: s.grid.bounds(0), Step: s.grid.scales[0], Fixed: t.variable || s.bits > 16}, tensors: []*tensor{t}}
		}
	}
	for op := range f.operators() {
		op.constrain()
	}
	for i, g := range f.subgraphs {
		pin(g.inputs...)
		if i > 0 && !slices.ContainsFunc(f.signatures, func(s signature) bool { return s.subgraph == g }) {
			pin(g.outputs...)
		}
		for _, t := range g.outputs {
			if t.group != nil {
				t.group.Output, t.group.Name = true, cmp.Or(t.name, t.group.Name)
			}
		}
	}
	for t := range f.tensors() {
		if g := t.group; g != nil && g.tensors[0] == t {
			g.index, f.ranges = len(f.ranges), append(f.ranges, g)
		}
	}
}

func pin(tensors ...*tensor) {
	for _, t := range tensors {
		if t != nil && t.group != nil {
			t.group.Fixed = true
		}
	}
}

func (op *operator) constrain() {
	switch row := opTable[op.name]; row.ranges {
	case pins:
		for i, t := range op.inputs {
			if !slices.Contains(row.weights, i) {
				pin(t)
			}
		}
		fallthrough
	case fixes:
		pin(op.outputs...)
	case keeps, moves:
		// Only one of the two lists is ever long.
		for i, out := range op.outputs {
			for _, in := range op.inputs {
				if join(in, out); i > 0 && in != op.input(1) && in != op.input(0) {
					break
				}
			}
		}
	case rescales:
	}
}

// sameRange holds between int8 and uint8 too.
func sameRange(a, b *tensor) bool {
	return a != nil && b != nil && a.group != nil && b.group != nil && a.group.Step == b.group.Step && a.group.Bounds == b.group.Bounds
}

func join(a, b *tensor) {
	if !sameRange(a, b) || a.group == b.group {
		return
	}
	large, small := a.group, b.group
	if len(large.tensors) < len(small.tensors) {
		large, small = small, large
	}
	large.tensors, large.Fixed = append(large.tensors, small.tensors...), large.Fixed || small.Fixed
	for _, t := range small.tensors {
		t.group = large
	}
}

// grids returns the quantization of each of the group's tensors for new bounds.
func (g *rangeGroup) grids(bounds ir.Clamp) map[*tensor]*grid {
	grids, symmetric := map[*tensor]*grid{}, false
	for _, t := range g.tensors {
		s, _ := t.storage() // it passed when the group was made
		grids[t], symmetric = s.grid.clone(), symmetric || s.grid.symmetric
	}
	first := grids[g.tensors[0]].clone()
	if middle := (first.low + first.high + 1) / 2; symmetric {
		first.scales[0] = max(max(-bounds.Min, bounds.Max)/float32(first.high-middle), minScale)
	} else {
		first.cover(0, bounds)
	}
	if first.high > math.MaxUint8 { // some 16-bit kernels need scales that are powers of two
		first.scales[0] = g.Step * float32(math.Exp2(math.Ceil(math.Log2(float64(first.scales[0]/g.Step))-1e-3)))
	}
	for _, each := range grids {
		each.scales[0], each.zeros[0] = first.scales[0], first.zeros[0]+int64(each.low-first.low)
	}
	return grids
}
