package writer

import (
	"errors"
	"fmt"
	"slices"

	"github.com/hone/hone/dtype"
	"github.com/hone/hone/ir"
	"github.com/hone/hone/tflite/internal/edit"
	"github.com/hone/hone/tflite/internal/model"
)

// reshapeShape is the input of a RESHAPE that holds the new shape.
const reshapeShape = 1

// resize gives the head's layer the given rows, and the tensors after it their new shapes.
func (h *classifierHead) resize(out *edit.Model, rows []int) error {
	inputSlot, biasSlot := h.slots()
	input, old := h.layer.Input(inputSlot), h.layer.Inputs[ir.LayerFilter]
	shape := old.Shape.With(0, len(rows))
	for _, s := range []ir.Shape{old.Shape, shape} {
		if err := s.Check(); err != nil {
			return fmt.Errorf("the head cannot take that many classes: %w", err)
		}
	}
	if input == nil {
		return errors.New("the head's layer has no input")
	}
	weights, err := pickRows(h.file, old, shape[1:].Size(), rows)
	if err != nil {
		return err
	}
	biases, err := pickRows(h.file, h.layer.Input(biasSlot), 1, rows)
	if err != nil {
		return err
	}
	element, known := old.ElementType()
	if !known {
		return fmt.Errorf("the head's filter is %s, which is not supported", old.Type)
	}
	filter := tensorData{element: element, shape: shape, values: weights}
	if old.Quantized {
		filter.quantization = pickScales(constantBehind(old), rows) // pickRows has decoded it
	}
	at := replaceInput(out, h.layer, ir.LayerFilter, "head/filter", filter)
	if q := filter.quantization; q != nil && q.Blockwise {
		writeBlockScales(out, at, constantBehind(old).Tensor, q)
	}
	if biasSlot == ir.LayerBias || h.layer.Input(biasSlot) != nil { // an early TRANSPOSE_CONV can take none
		replaceInput(out, h.layer, biasSlot, "head/bias", biasData(input, filter.quantization, biases))
	}
	for _, op := range append(slices.Clone(h.tail), h.layer) {
		if err := resizeClassAxis(out, op, old.Shape[0], len(rows)); err != nil {
			return err
		}
	}
	h.removeOrphans(out)
	return nil
}

// pickRows returns the given rows of a layer's filter or bias. Those of an absent bias are zeros.
func pickRows(file *model.File, t *model.Tensor, width int, rows []int) ([]float32, error) {
	values := make([]float32, len(rows)*width)
	c := constantBehind(t)
	if c == nil {
		return values, nil
	}
	c, err := file.Decode(c)
	if err != nil {
		return nil, err
	}
	for i, row := range rows {
		if row >= c.Tensor.Shape.Size()/width {
			return nil, fmt.Errorf("the head has no class %d", row)
		}
		if row != NewClass {
			c.Read(values[i*width:][:width], row*width)
		}
	}
	return values, nil
}

// pickScales returns the quantization of the given rows of a decoded filter. A new class starts with the first one's
// scales.
func pickScales(filter *model.Constant, rows []int) *model.Quantization {
	old := filter.Quantization
	if old == nil || len(old.Scales) == 1 && !old.Blockwise {
		return old
	}
	perRow := 1
	if old.Blockwise {
		perRow = filter.Tensor.Shape.Last() / old.Run
	}
	q := old.Clone()
	q.Scales = nil
	for _, row := range rows {
		q.Scales = append(q.Scales, old.Scales[max(row, 0)*perRow:][:perRow]...)
	}
	q.ZeroPoints = make([]int64, len(rows))
	return q
}

// replaceInput writes data as an input of op, in a tensor that nothing else reads. That is the old tensor if it can
// be, so that a model which is tuned again and again does not grow. Otherwise it is a new one with the given name.
func replaceInput(out *edit.Model, op *model.Operator, input int, name string, data tensorData) edit.Tensor {
	var at edit.Tensor
	if old := op.Input(input); isOwnDenseConstant(old) && old.Type == data.element.String() {
		at = placeOf(old)
	} else {
		at = out.AddTensor(op.Subgraph, name, data.element.String(), nil)
		out.SetInput(op.Subgraph, op.Index, input, at.Index)
	}
	data.writeTo(out, at)
	return at
}

// isOwnDenseConstant reports whether t, which may be nil, is a dense constant with one reader.
func isOwnDenseConstant(t *model.Tensor) bool {
	if t == nil || t.Constant == nil {
		return false
	}
	return t.Readers == 1 && !t.IsSparse()
}

// resizeClassAxis changes the number of classes in an operator's result: the last axis that has the old number.
func resizeClassAxis(out *edit.Model, op *model.Operator, from, to int) error {
	t := op.Outputs[0]
	shape, signature := t.Shape.Clone(), slices.Clone(t.ShapeSignature)
	axis := len(shape) - 1
	for axis >= 0 && shape[axis] != from {
		axis--
	}
	if axis < 0 {
		if op.Name == "RESHAPE" {
			return fmt.Errorf("the head's classes cannot be followed through %v", t)
		}
		return nil
	}
	shape[axis] = to
	if len(signature) == len(shape) {
		signature[axis] = to
	}
	out.SetShape(placeOf(t), shape, signature)
	if op.Name == "RESHAPE" {
		rewriteReshape(out, op, shape, signature)
	}
	return nil
}

// rewriteReshape makes an operator a RESHAPE to a new shape. A dynamic batch size stays dynamic.
func rewriteReshape(out *edit.Model, op *model.Operator, shape, signature ir.Shape) {
	dims := shape.Clone()
	if len(signature) > 0 {
		dims[0] = signature[0]
	}
	at := replaceInput(out, op, reshapeShape, "head/shape", integerList(dims))
	// The operator's options may state the old shape too.
	out.RemoveOperator(op.Subgraph, op.Index)
	out.InsertOperator(op.Subgraph, op.Index, edit.Operator{
		Name:    "RESHAPE",
		Inputs:  []int{op.Inputs[0].Index, at.Index},
		Outputs: []int{op.Outputs[0].Index},
	})
}

// integerList returns a vector of int32, such as a shape.
func integerList(list []int) tensorData {
	data := tensorData{element: dtype.Int32, shape: ir.Shape{len(list)}}
	for _, value := range list {
		data.values = append(data.values, float32(value))
	}
	return data
}

// removeOrphans removes the operators that only served the old filter, bias and shapes.
func (h *classifierHead) removeOrphans(out *edit.Model) {
	lostReaders := map[*model.Tensor]int{}
	lostReaders[h.layer.Input(ir.LayerFilter)]++
	_, biasSlot := h.slots()
	lostReaders[h.layer.Input(biasSlot)]++
	if h.layer.Name == "TRANSPOSE_CONV" {
		lostReaders[h.layer.Input(transposedShape)]++
	}
	for _, op := range h.tail {
		switch op.Name {
		case "RESHAPE":
			lostReaders[op.Input(reshapeShape)]++
		case "ADD":
			lostReaders[op.Input(addedBias)]++
		}
	}
	removeUnread(out, h.graph, lostReaders)
}

// removeUnread removes the operators whose results have lost all their readers. It returns their indices, sorted.
func removeUnread(out *edit.Model, graph *model.Subgraph, lostReaders map[*model.Tensor]int) (removed []int) {
	for _, op := range slices.Backward(graph.Operators) {
		if len(op.Outputs) != 1 || op.Outputs[0] == nil {
			continue
		}
		if t := op.Outputs[0]; t.Readers > 0 && lostReaders[t] == t.Readers && !slices.Contains(graph.Outputs, t) {
			out.RemoveOperator(op.Subgraph, op.Index)
			for _, in := range op.Inputs {
				lostReaders[in]++
			}
			removed = append(removed, op.Index)
		}
	}
	slices.Reverse(removed)
	return removed
}
