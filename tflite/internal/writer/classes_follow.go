package writer

import (
	"errors"
	"fmt"
	"slices"

	"github.com/hone/hone/internal/seq"
	"github.com/hone/hone/ir"
	"github.com/hone/hone/tflite/internal/edit"
	"github.com/hone/hone/tflite/internal/model"
)

// This file follows the classes from the layers that give them to the model's outputs. It goes by where they lie, and
// never by their number, which may equal that of anything else.

// classAxis says where a tensor has classes: in blocks along one axis, which start at the given indices.
type classAxis struct {
	axis   int
	starts []int
}

var errLostClasses = errors.New("the classes cannot be followed through it")

// follow resizes all that comes after the layers.
func (r *classResizer) follow() error {
	hasClasses := func(t *model.Tensor) bool { return r.axes[t].starts != nil }
	for _, op := range r.graph.Operators {
		if !slices.ContainsFunc(op.Inputs, hasClasses) {
			continue
		}
		if err := r.followThrough(op); err != nil {
			return fmt.Errorf("operator %d, %s: %w", op.Index, op.Name, err)
		}
	}
	removed := removeUnread(r.out, r.graph, r.lostReaders)
	for _, t := range slices.Backward(r.transposes) {
		gone, _ := slices.BinarySearch(removed, t.before.Index)
		r.out.InsertOperator(t.before.Subgraph, t.before.Index-gone, t.op)
	}
	return nil
}

func (r *classResizer) followThrough(op *model.Operator) error {
	if op.Name == postProcess {
		return setCounts(r.out, op, map[string]int{"num_classes": len(r.Rows)})
	}
	if len(op.Outputs) == 0 || slices.Contains(op.Outputs, nil) || op.Input(0) == nil {
		return errLostClasses
	}
	switch op.Name {
	case "SHAPE": // for a RESHAPE, which gets a constant instead
		return nil
	case "LOGISTIC", "SOFTMAX", "QUANTIZE", "DEQUANTIZE":
		return r.passOn(op.Outputs[0], op.Inputs[0].Shape, r.axes[op.Inputs[0]])
	case "TRANSPOSE":
		return r.followTranspose(op)
	case "CONCATENATION":
		return r.followConcatenation(op)
	case "RESHAPE", "SQUEEZE", "EXPAND_DIMS":
		return r.followReshape(op)
	case "SLICE":
		return r.followSlice(op)
	case "STRIDED_SLICE":
		return r.followStridedSlice(op)
	case "SPLIT", "SPLIT_V":
		return r.followSplit(op)
	}
	return errLostClasses
}

// moved returns the new index of a place along the axis, which must not be inside a block.
func (r *classResizer) moved(a classAxis, index int) int {
	blocksBefore, _ := slices.BinarySearch(a.starts, index)
	return index + blocksBefore*(len(r.Rows)-r.Classes)
}

// between returns the blocks that lie from one index to another, counted from the first. It fails if either cuts one.
func (r *classResizer) between(a classAxis, from, to int) (classAxis, error) {
	part := classAxis{axis: a.axis}
	for _, start := range a.starts {
		end := start + r.Classes
		switch {
		case start >= from && end <= to:
			part.starts = append(part.starts, start-from)
		case start < to && end > from:
			return classAxis{}, errLostClasses
		}
	}
	return part, nil
}

// resized returns a tensor's new shape and signature.
func (r *classResizer) resized(t *model.Tensor) (shape, signature ir.Shape) {
	a := r.axes[t]
	shape, signature = t.Shape.Clone(), slices.Clone(t.ShapeSignature)
	shape[a.axis] = r.moved(a, shape[a.axis])
	if len(signature) == len(shape) && signature[a.axis] >= 0 {
		signature[a.axis] = shape[a.axis]
	}
	return shape, signature
}

func (r *classResizer) setAxis(t *model.Tensor, a classAxis) {
	r.axes[t] = a
	shape, signature := r.resized(t)
	r.out.SetShape(placeOf(t), shape, signature)
}

// passOn gives an operator's result its classes, if it has any. The file must state the rank of like for it.
func (r *classResizer) passOn(t *model.Tensor, like ir.Shape, a classAxis) error {
	switch {
	case a.starts == nil:
	case len(t.Shape) != len(like) || t.Shape.Check() != nil:
		return fmt.Errorf("the file does not state the shape of %v", t)
	default:
		r.setAxis(t, a)
	}
	return nil
}

// integers returns the values of an operator's input, which must be a constant with that many.
func (r *classResizer) integers(op *model.Operator, input, count int) ([]int, error) {
	t := op.Input(input)
	if t == nil || t.Constant == nil {
		return nil, errLostClasses
	}
	c, err := r.file.Decode(t.Constant)
	if err != nil || c.Size() != count {
		return nil, errors.Join(errLostClasses, err)
	}
	var list []int
	for _, value := range c.Values() {
		list = append(list, int(max(min(value, ir.MaxElements), -ir.MaxElements)))
	}
	return list, nil
}

// setIntegers gives an operator a constant of its own for an input, in the old one's type.
func (r *classResizer) setIntegers(op *model.Operator, input int, list []int) {
	data := integerList(list)
	data.element, _ = op.Inputs[input].ElementType()
	replaceInput(r.out, op, input, "head/bounds", data)
}

func (r *classResizer) followTranspose(op *model.Operator) error {
	in := op.Inputs[0]
	order, err := r.integers(op, 1, len(in.Shape))
	if err != nil {
		return err
	}
	a := r.axes[in]
	a.axis = slices.IndexFunc(order, func(axis int) bool { return axis == a.axis || axis+len(order) == a.axis })
	if a.axis < 0 {
		return errLostClasses
	}
	return r.passOn(op.Outputs[0], in.Shape, a)
}

func (r *classResizer) followConcatenation(op *model.Operator) error {
	along, err := op.Outputs[0].Shape.Axis(model.Option[int](op, "axis"))
	if err != nil {
		return err
	}
	joined := classAxis{axis: along}
	offset := 0
	for _, in := range op.Inputs {
		a := r.axes[in]
		if a.starts != nil && a.axis != along {
			return r.passOn(op.Outputs[0], in.Shape, a) // the parts are alike, or the result will not import
		}
		if in == nil || len(in.Shape) != len(op.Outputs[0].Shape) {
			return errLostClasses
		}
		for _, start := range a.starts {
			joined.starts = append(joined.starts, offset+start)
		}
		offset += in.Shape[along]
	}
	return r.passOn(op.Outputs[0], op.Inputs[0].Shape, joined)
}

func (r *classResizer) followReshape(op *model.Operator) error {
	in, result := op.Inputs[0], op.Outputs[0]
	if r.axes[in].starts == nil || result.Shape.Check() != nil || result.Shape.Size() != in.Shape.Size() {
		return errLostClasses
	}
	source := in.Index
	a, found := r.reshapedAxis(in.Shape, r.axes[in], result.Shape)
	if !found {
		source, a, found = r.restoreTranspose(op)
	}
	if !found {
		return errLostClasses
	}
	r.setAxis(result, a)
	shape, signature := r.resized(result)
	rewriteReshape(r.out, op, shape, signature)
	r.out.SetInput(op.Subgraph, op.Index, 0, source)
	r.lostReaders[op.Input(reshapeShape)]++
	return nil
}

// reshapedAxis finds the classes in another shape of the same elements. Their axis has as many elements after it as
// before. It may have been split from, or joined with, the axes in front, so its blocks must repeat to suit.
func (r *classResizer) reshapedAxis(from ir.Shape, a classAxis, to ir.Shape) (classAxis, bool) {
	length, inner := from[a.axis], from[a.axis+1:].Size()
	for axis := len(to) - 1; axis > 0; axis-- {
		// One class alone fits any axis. It is on one of length 1.
		joinsLoneClass := length == 1 && to[axis] > 1
		if to[axis+1:].Size() != inner || joinsLoneClass {
			continue
		}
		period := greatestCommonDivisor(length, to[axis])
		first, err := r.between(a, 0, period)
		if err == nil && slices.Equal(repeated(first.starts, period, length), a.starts) {
			return classAxis{axis, repeated(first.starts, period, to[axis])}, true
		}
	}
	return classAxis{}, false
}

// repeated repeats the starts of one period along an axis.
func repeated(starts []int, period, length int) (all []int) {
	for offset := 0; offset < length; offset += period {
		for _, start := range starts {
			all = append(all, offset+start)
		}
	}
	return all
}

func greatestCommonDivisor(a, b int) int {
	for b != 0 {
		a, b = b, a%b
	}
	return a
}

// restoreTranspose puts a TRANSPOSE before a RESHAPE that moves the axis of a model's only class. A converter leaves
// that out, since it changes nothing while the axis has length 1. It returns the new operator's result, and where the
// RESHAPE's result then has the classes.
func (r *classResizer) restoreTranspose(op *model.Operator) (transposed int, a classAxis, found bool) {
	in := op.Inputs[0]
	from := r.axes[in]
	if in.Shape[from.axis] != 1 {
		return 0, classAxis{}, false
	}
	var moves ir.Transpose
	for to := 1; to < len(in.Shape) && !found; to++ {
		moves.Order = slices.Insert(slices.Delete(seq.Ints(len(in.Shape)), from.axis, from.axis+1), to, from.axis)
		a, found = r.reshapedAxis(moves.Of(in.Shape), classAxis{to, from.starts}, op.Outputs[0].Shape)
	}
	if !found {
		return 0, classAxis{}, false
	}
	shape, _ := r.resized(in)
	result := r.out.AddTensor(op.Subgraph, in.Name+"/transposed", in.Type, moves.Of(shape))
	if q := in.Quantization(); q != nil {
		r.out.SetQuantization(result, q.Scales, q.ZeroPoints, 0)
	}
	order := r.out.AddTensor(op.Subgraph, in.Name+"/order", "int32", nil)
	integerList(moves.Order).writeTo(r.out, order)
	r.transposes = append(r.transposes, insertion{op, edit.Operator{
		Name: "TRANSPOSE", Version: versionFor(in), Inputs: []int{in.Index, order.Index}, Outputs: []int{result.Index},
	}})
	return result.Index, a, true
}

// versionFor is the version of TRANSPOSE and of SPLIT_V that takes a tensor's type.
func versionFor(t *model.Tensor) int {
	if t.Type == "int8" {
		return 2
	}
	return 1
}
