package writer

import (
	"slices"
	"sort"

	"github.com/hone/hone/tflite/internal/edit"
	"github.com/hone/hone/tflite/internal/model"
)

// A float16 constant reaches its readers through a DEQUANTIZE, and so must each copy of it: XNNPACK refuses a layer
// that has a float16 filter and a float32 bias.

// insertion is a new operator that is to go before the first one that reads its result.
type insertion struct {
	before *model.Operator
	op     edit.Operator
}

// widen returns a new tensor for the float32 values of a stored one. It takes the place of a DEQUANTIZE's result,
// which first is the first to read.
func (s *saver) widen(stored edit.Tensor, first model.InputSlot) edit.Tensor {
	old := first.Op.Inputs[first.Input]
	wide := s.out.AddTensor(stored.Subgraph, s.out.Name(stored)+"_dequantize", old.Type, s.out.Shape(stored))
	s.widenings = append(s.widenings, insertion{before: first.Op, op: edit.Operator{
		Name:    old.Producer.Name,
		Version: s.out.OperatorVersion(stored.Subgraph, old.Producer.Index),
		Inputs:  []int{stored.Index},
		Outputs: []int{wide.Index},
	}})
	return wide
}

// insertWidenings adds the operators to a model whose first subgraph has lost those at the sorted indices in removed.
// It returns, sorted, the indices in that subgraph before which it has put one.
func (s *saver) insertWidenings(removed []int) (inserted []int) {
	sort.SliceStable(s.widenings, func(a, b int) bool { return s.widenings[a].before.Index < s.widenings[b].before.Index })
	for _, w := range slices.Backward(s.widenings) {
		at := w.before.Index
		if w.before.Subgraph == 0 {
			gone, _ := slices.BinarySearch(removed, at)
			at -= gone
			inserted = append(inserted, at)
		}
		s.out.InsertOperator(w.before.Subgraph, at, w.op)
	}
	slices.Reverse(inserted)
	return inserted
}
