package writer

import (
	"cmp"
	"slices"

	"github.com/hone/hone/tflite/internal/edit"
	"github.com/hone/hone/tflite/internal/model"
)

// The inputs of a SLICE and of a STRIDED_SLICE. The one has sizes where the other has ends.
const sliceBegins, sliceEnds, sliceStrides = 1, 2, 3

// passOnPart gives a result the classes that lie from one index of an input's axis to another.
func (r *classResizer) passOnPart(in, result *model.Tensor, from, to int) error {
	part, err := r.between(r.axes[in], from, to)
	if err != nil {
		return err
	}
	return r.passOn(result, in.Shape, part)
}

func (r *classResizer) followSlice(op *model.Operator) error {
	in := op.Inputs[0]
	a := r.axes[in]
	begins, beginsErr := r.integers(op, sliceBegins, len(in.Shape))
	sizes, sizesErr := r.integers(op, sliceEnds, len(in.Shape))
	if err := cmp.Or(beginsErr, sizesErr); err != nil {
		return err
	}
	from, to := begins[a.axis], in.Shape[a.axis]
	if sizes[a.axis] >= 0 {
		to = from + sizes[a.axis]
	}
	begins[a.axis] = r.moved(a, from)
	sizes[a.axis] = r.moved(a, to) - r.moved(a, from)
	r.setIntegers(op, sliceBegins, begins)
	r.setIntegers(op, sliceEnds, sizes)
	return r.passOnPart(in, op.Outputs[0], from, to)
}

func (r *classResizer) followStridedSlice(op *model.Operator) error {
	in := op.Inputs[0]
	a := r.axes[in]
	if op.Input(sliceStrides) == nil || model.Option[bool](op, "offset") {
		return errLostClasses
	}
	count := op.Inputs[sliceStrides].Shape.Last()
	begins, beginsErr := r.integers(op, sliceBegins, count)
	ends, endsErr := r.integers(op, sliceEnds, count)
	strides, stridesErr := r.integers(op, sliceStrides, count)
	if err := cmp.Or(beginsErr, endsErr, stridesErr); err != nil {
		return err
	}
	entry := sliceEntry(op, a.axis, count)
	length := in.Shape[a.axis]
	if entry < 0 {
		return r.passOnPart(in, op.Outputs[0], 0, length)
	}
	if strides[entry] != 1 || model.Option[int](op, "new_axis_mask") != 0 {
		return errLostClasses
	}
	masked := func(name string) bool { return model.Option[int](op, name+"_mask")>>entry&1 != 0 }
	resolve := func(index int) int {
		if index < 0 {
			index += length
		}
		return min(max(index, 0), length)
	}
	from, to := 0, length
	if !masked("begin") {
		from = resolve(begins[entry])
	}
	switch {
	case masked("shrink_axis"):
		to = from + 1
	case !masked("end"):
		to = resolve(ends[entry])
	}
	begins[entry], ends[entry] = r.moved(a, from), r.moved(a, to)
	r.setIntegers(op, sliceBegins, begins)
	r.setIntegers(op, sliceEnds, ends)
	return r.passOnPart(in, op.Outputs[0], from, to)
}

// sliceEntry returns which of a STRIDED_SLICE's count entries is for an axis, or -1 if that is taken whole.
func sliceEntry(op *model.Operator, axis, count int) int {
	ellipsis := model.Option[int](op, "ellipsis_mask")
	for entry := range count {
		if ellipsis>>entry&1 != 0 { // the later entries are for the last axes
			fromEnd := count - (len(op.Inputs[0].Shape) - axis)
			if fromEnd > entry {
				return fromEnd
			}
			break
		}
		if entry == axis {
			return entry
		}
	}
	return -1
}

// followSplit makes a SPLIT_V of a split along the classes, since its parts need no longer be equal.
func (r *classResizer) followSplit(op *model.Operator) error {
	in, axisInput := op.Input(0), 2
	if op.Name == "SPLIT" {
		in, axisInput = op.Input(1), 0
	}
	a := r.axes[in]
	along, err := r.integers(op, axisInput, 1)
	if err != nil || a.starts == nil {
		return errLostClasses
	}
	splitsClasses := along[0] == a.axis || along[0]+len(in.Shape) == a.axis
	var sizes, results []int
	from := 0
	for _, result := range op.Outputs {
		if len(result.Shape) != len(in.Shape) {
			return errLostClasses
		}
		to := from + result.Shape[a.axis]
		if err := r.passOnPart(in, result, from, to); err != nil {
			return err
		}
		sizes = append(sizes, r.moved(a, to)-r.moved(a, from))
		results = append(results, result.Index)
		if splitsClasses {
			from = to
		}
	}
	switch {
	case !splitsClasses:
	case op.Name == "SPLIT_V":
		r.setIntegers(op, 1, sizes)
	case slices.Min(sizes) != slices.Max(sizes):
		list := r.out.AddTensor(op.Subgraph, "head/sizes", "int32", nil)
		integerList(sizes).writeTo(r.out, list)
		r.out.RemoveOperator(op.Subgraph, op.Index)
		r.out.InsertOperator(op.Subgraph, op.Index, edit.Operator{
			Name:    "SPLIT_V",
			Version: versionFor(in),
			Options: edit.Options{"num_splits": len(sizes)},
			Inputs:  []int{in.Index, list.Index, op.Inputs[axisInput].Index},
			Outputs: results,
		})
	}
	return nil
}
