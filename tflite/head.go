package tflite

import (
	"errors"
	"fmt"
	"slices"

	"github.com/hone/hone/ir"
	"github.com/hone/hone/tflite/internal/edit"
)

// NewClass stands in a list of a head's rows for one that starts at zero.
const NewClass = -1

// head is the dense or 1x1 layer that gives a model's only output its classes, and the operators after it.
type head struct {
	*File
	graph *subgraph
	// layer is nil for a model that ends in an embedding.
	layer *operator
	tail  []*operator
}

// tailOps leave the class axis as it is.
var tailOps = []string{"RESHAPE", "SQUEEZE", "SOFTMAX", "LOG_SOFTMAX", "LOGISTIC", "QUANTIZE", "DEQUANTIZE", "RESIZE_BILINEAR"}

func (f *File) head(key string) (head, error) {
	entry, err := f.entry(key)
	if err != nil {
		return head{}, err
	}
	h := head{File: f, graph: entry.subgraph}
	if len(h.graph.outputs) != 1 {
		return h, fmt.Errorf("a head can only be changed in a model with one output, and this has %d", len(h.graph.outputs))
	}
	op := h.graph.outputs[0].producer
	for ; op != nil && len(h.tail) < len(h.graph.operators) && slices.Contains(tailOps, op.name) && op.input(0) != nil; op = op.inputs[0].producer {
		h.tail = append(h.tail, op)
	}
	if op == nil || op.name != "FULLY_CONNECTED" && op.name != "CONV_2D" || op.input(1) == nil || origin(op.inputs[1]) == nil {
		return h, nil
	}
	if filter := op.inputs[1].shape; len(filter) > 1 && filter.Size() == filter[0]*filter.Last() && option[string](op, "fused_activation") == "NONE" &&
		(len(h.graph.outputs[0].shape) == 0 || slices.Contains(h.graph.outputs[0].shape, filter[0])) {
		h.layer = op
	}
	return h, nil
}

// origin returns the constant behind a layer's filter or bias, which may be stored sparse or in a smaller type.
func origin(t *tensor) *constant {
	for range 3 {
		if t == nil || t.constant != nil || t.producer == nil || t.producer.name != "DEQUANTIZE" && t.producer.name != "DENSIFY" {
			break
		}
		t = t.producer.input(0)
	}
	if t == nil {
		return nil
	}
	return t.constant
}

// HasHead reports whether an entry point ends in a layer that gives classes, as opposed to an embedding.
func (f *File) HasHead(signature string) bool {
	h, err := f.head(signature)
	return err == nil && h.layer != nil
}

// WithHead returns a copy of the file with other classes. Each of rows is the old class that it continues, or NewClass.
// A model that ends in an embedding gets a dense layer and a softmax added, in its output's type.
func (f *File) WithHead(signature string, rows []int) ([]byte, error) {
	h, err := f.head(signature)
	if err != nil {
		return nil, err
	}
	model, err := edit.Open(f.data)
	if err != nil {
		return nil, err
	}
	if h.layer == nil {
		err = h.add(model, rows)
	} else {
		err = h.resize(model, rows)
	}
	if err != nil {
		return nil, err
	}
	return model.Bytes()
}

// store gives a tensor a shape and values.
func store(model *edit.Model, at edit.Tensor, typeName string, shape ir.Shape, g *grid, values []float32) {
	s := storage{elementType: elementTypes[typeName], grid: g, count: len(values)}
	if model.SetShape(at, shape, nil); g != nil {
		model.SetQuantization(at, g.scales, g.zeros, 0)
	}
	model.SetData(at, (len(values)*(s.bits/4)+1)/2, func(dst []byte) { s.write(dst, values) })
}

// storeBias picks the type and the scales that the layer's kernel takes. The filter's grid is nil for floats.
func storeBias(model *edit.Model, at func(typeName string) edit.Tensor, input *tensor, filter *grid, values []float32) int {
	typeName, g := "float32", (*grid)(nil)
	if input.group != nil && filter != nil {
		typeName, g = "int32", &grid{zeros: make([]int64, len(filter.scales)), run: 1}
		for _, scale := range filter.scales {
			g.scales = append(g.scales, scale*input.group.Step)
		}
	}
	if input.typeName == "int16" {
		typeName = "int64"
	}
	bias := at(typeName)
	store(model, bias, typeName, ir.Shape{len(values)}, g, values)
	return bias.Index
}

// pick returns the given rows of a layer's input, which may be absent.
func (h head) pick(input, width int, rows []int) ([]float32, *constant, error) {
	values, c := make([]float32, len(rows)*width), origin(h.layer.input(input))
	if c == nil {
		return values, nil, nil
	}
	c, err := h.decode(c)
	if err != nil {
		return nil, nil, err
	}
	for i, row := range rows {
		if row >= len(c.values)/width {
			return nil, nil, fmt.Errorf("the head has no class %d", row)
		}
		if row != NewClass {
			copy(values[i*width:][:width], c.values[row*width:])
		}
	}
	return values, c, nil
}

// own returns a tensor for an input of op that nothing else reads: the old one if it can, so that a model
// which is tuned again and again does not grow.
func own(model *edit.Model, op *operator, input int, name, typeName string) edit.Tensor {
	if t := op.input(input); t != nil && t.constant != nil && t.readers == 1 && t.sparsity == nil && t.typeName == typeName {
		return t.at()
	}
	at := model.AddTensor(op.subgraph, name, typeName, nil)
	model.SetInput(op.subgraph, op.index, input, at.Index)
	return at
}

func (h head) resize(model *edit.Model, rows []int) error {
	op, old := h.layer, h.layer.inputs[1]
	shape := old.shape.With(0, len(rows))
	if err := errors.Join(old.shape.Check(), shape.Check()); err != nil || op.inputs[0] == nil {
		return errors.Join(errors.New("the head cannot take that many classes"), err)
	}
	filter, stored, errFilter := h.pick(1, shape.Last(), rows)
	bias, _, errBias := h.pick(2, 1, rows)
	if err := errors.Join(errFilter, errBias); err != nil {
		return err
	}
	var g *grid
	if old.scaled && stored.grid != nil {
		if g = stored.grid.clone(); len(g.scales) > 1 {
			g.scales, g.zeros = make([]float32, len(rows)), make([]int64, len(rows))
			for i, row := range rows {
				g.scales[i] = stored.grid.scales[max(row, 0)]
			}
		}
	}
	typeName := old.typeName
	if old.hybrid && typeName == "uint8" {
		typeName = "int8"
	}
	store(model, own(model, op, 1, "head/filter", typeName), typeName, shape, g, filter)
	storeBias(model, func(typeName string) edit.Tensor { return own(model, op, 2, "head/bias", typeName) }, op.inputs[0], g, bias)
	for _, step := range append(slices.Clone(h.tail), op) {
		if err := reclass(model, step, old.shape[0], len(rows)); err != nil {
			return err
		}
	}
	h.sweep(model)
	return nil
}

// reclass changes the number of classes in an operator's result.
func reclass(model *edit.Model, op *operator, from, to int) error {
	t := op.outputs[0]
	shape, signature := t.shape.Clone(), slices.Clone(t.signature)
	axis := len(shape) - 1
	for axis >= 0 && shape[axis] != from {
		axis--
	}
	if axis < 0 && op.name == "RESHAPE" {
		return fmt.Errorf("the head's classes cannot be followed through %v", t)
	}
	if axis < 0 {
		return nil
	}
	if shape[axis] = to; len(signature) == len(shape) {
		signature[axis] = to
	}
	if model.SetShape(t.at(), shape, signature); op.name != "RESHAPE" {
		return nil
	}
	dims := make([]float32, len(shape))
	for i := range dims {
		if dims[i] = float32(shape[i]); i == 0 && len(signature) > 0 {
			dims[i] = float32(signature[0])
		}
	}
	at := own(model, op, 1, "head/shape", "int32")
	store(model, at, "int32", ir.Shape{len(dims)}, nil, dims)
	// Its options may state the old shape too.
	model.RemoveOperator(op.subgraph, op.index)
	model.InsertOperator(op.subgraph, op.index, op.name, 1, nil, []int{op.inputs[0].index, at.Index}, []int{t.index})
	return nil
}

// sweep removes the operators that only served the old filter, bias and shapes.
func (h head) sweep(model *edit.Model) {
	released := map[*tensor]int{h.layer.input(1): 1}
	released[h.layer.input(2)]++
	for _, op := range h.tail {
		if op.name == "RESHAPE" {
			released[op.input(1)]++
		}
	}
	for _, op := range slices.Backward(h.graph.operators) {
		if t := op.outputs; len(t) == 1 && t[0] != nil && t[0].readers > 0 && released[t[0]] == t[0].readers && t[0] != h.graph.outputs[0] {
			model.RemoveOperator(op.subgraph, op.index)
			for _, in := range op.inputs {
				released[in]++
			}
		}
	}
}

// softmaxGrids has the quantization that a softmax's kernels prescribe.
var softmaxGrids = map[string]grid{
	"int8":  {scales: []float32{0x1p-8}, zeros: []int64{-128}},
	"uint8": {scales: []float32{0x1p-8}, zeros: []int64{0}},
	"int16": {scales: []float32{0x1p-15}, zeros: []int64{0}},
}

func (h head) add(model *edit.Model, rows []int) error {
	embedding, classes := h.graph.outputs[0], len(rows)
	width := embedding.shape.Size()
	if slices.Max(rows) != NewClass || len(embedding.shape) == 0 || !embedding.real() || (ir.Shape{classes, width}).Check() != nil {
		return fmt.Errorf("the model has no head of classes, and none can be added to its output, %v", embedding)
	}
	shape, signature := ir.Shape{1, classes}, []int(nil)
	if len(embedding.shape) > 1 {
		shape[0], width = embedding.shape[0], embedding.shape[1:].Size()
	}
	if len(embedding.signature) > 1 && embedding.signature[0] == -1 {
		signature = []int{-1, classes}
	}
	add := func(name, typeName string) edit.Tensor {
		return model.AddTensor(embedding.subgraph, "head/"+name, typeName, nil)
	}
	logits, scores, filterType := add("logits", embedding.typeName), add("scores", embedding.typeName), embedding.typeName
	var g *grid
	versions := [2]int{1, 1}
	if fixed, ok := softmaxGrids[embedding.typeName]; ok {
		element := elementTypes[embedding.typeName]
		// These scales only stand until the head has trained.
		middle := int64(element.low+element.high+1) / 2
		g = &grid{scales: []float32{0x1p-7}, zeros: []int64{middle}, run: classes * width}
		model.SetQuantization(logits, []float32{32 / float32(element.high-element.low+1)}, g.zeros, 0)
		model.SetQuantization(scores, fixed.scales, fixed.zeros, 0)
		switch embedding.typeName {
		case "int8":
			versions = [2]int{4, 2}
		case "int16":
			versions, filterType = [2]int{7, 3}, "int8"
		}
	}
	filter := add("filter", filterType)
	store(model, filter, filterType, ir.Shape{classes, width}, g, make([]float32, classes*width))
	bias := storeBias(model, func(typeName string) edit.Tensor { return add("bias", typeName) }, embedding, g, make([]float32, classes))
	model.SetShape(logits, shape, signature)
	model.SetShape(scores, shape, signature)
	end := len(h.graph.operators)
	model.InsertOperator(embedding.subgraph, end, "FULLY_CONNECTED", versions[0], nil, []int{embedding.index, filter.Index, bias}, []int{logits.Index})
	model.InsertOperator(embedding.subgraph, end+1, "SOFTMAX", versions[1], map[string]any{"beta": 1}, []int{logits.Index}, []int{scores.Index})
	model.SetOutputs(embedding.subgraph, []int{scores.Index})
	return nil
}
