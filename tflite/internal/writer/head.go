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

// NewClass stands, among the rows of [WithHead], for a class whose weights start at zero.
const NewClass = -1

// classifierHead is the dense or 1x1 layer that gives a model's only output its classes, and the operators after it.
// A segmenter's layer may be any convolution.
type classifierHead struct {
	file  *model.File
	graph *model.Subgraph
	// layer is nil for a model that ends in an embedding.
	layer *model.Operator
	// tail has the operators after the layer, the last first.
	tail []*model.Operator
}

// slots returns which of the layer's inputs are its features and its bias. Its filter is ir.LayerFilter.
func (h *classifierHead) slots() (features, bias int) {
	if h.layer.Name == "TRANSPOSE_CONV" {
		return transposedInput, transposedBias
	}
	return ir.LayerInput, ir.LayerBias
}

// tailOperators leave the class axis as it is.
var tailOperators = []string{
	"RESHAPE", "SQUEEZE", "SOFTMAX", "LOG_SOFTMAX", "LOGISTIC", "QUANTIZE", "DEQUANTIZE", "RESIZE_BILINEAR",
}

func findHead(file *model.File, signature string) (*classifierHead, error) {
	entry, err := file.Signature(signature)
	if err != nil {
		return nil, err
	}
	graph := entry.Subgraph
	if len(graph.Outputs) != 1 {
		return nil, fmt.Errorf("a head can only be changed in a model with one output, and this has %d",
			len(graph.Outputs))
	}
	logits, tail := graph.Outputs[0].TraceBack(len(graph.Operators), tailOperators...)
	h := &classifierHead{file: file, graph: graph, tail: tail}
	if logits.Producer != nil && givesClasses(logits.Producer, graph.Outputs[0]) {
		h.layer = logits.Producer
	}
	return h, nil
}

// givesClasses reports whether op is a dense or 1x1 layer with no activation, whose channels are an axis of output.
func givesClasses(op *model.Operator, output *model.Tensor) bool {
	if op.Name != "FULLY_CONNECTED" && op.Name != "CONV_2D" {
		return false
	}
	if constantBehind(op.Input(ir.LayerFilter)) == nil || model.Option[string](op, "fused_activation") != "NONE" {
		return false
	}
	filter := op.Inputs[ir.LayerFilter].Shape
	if len(filter) < 2 || filter.Size() != filter[0]*filter.Last() {
		return false
	}
	return len(output.Shape) == 0 || slices.Contains(output.Shape, filter[0])
}

// constantBehind returns the constant behind a layer's filter or bias, which may be stored sparse or in a smaller
// type. It is nil if there is none, or if t is nil.
func constantBehind(t *model.Tensor) *model.Constant {
	const maxDecoders = 3
	if t == nil {
		return nil
	}
	stored, _ := t.TraceBack(maxDecoders, "DEQUANTIZE", "DENSIFY")
	return stored.Constant
}

// HasHead reports whether an entry point ends in a layer that gives classes, as opposed to an embedding.
func HasHead(file *model.File, signature string) bool {
	h, err := findHead(file, signature)
	return err == nil && h.layer != nil
}

// WithHead returns a copy of the file with other classes. Each of rows is the old class that it continues, or NewClass.
// A model that ends in an embedding gets a dense layer and a softmax added.
func WithHead(file *model.File, signature string, rows []int) ([]byte, error) {
	if err := checkRows(rows); err != nil {
		return nil, err
	}
	h, err := findHead(file, signature)
	if err != nil {
		return nil, err
	}
	out, err := edit.Open(file.Data)
	if err != nil {
		return nil, err
	}
	if h.layer == nil {
		err = addHead(out, h.graph, rows)
	} else {
		err = h.resize(out, rows)
	}
	if err != nil {
		return nil, err
	}
	return out.Bytes()
}

func checkRows(rows []int) error {
	if len(rows) == 0 {
		return errors.New("a head needs at least one class")
	}
	if least := slices.Min(rows); least < NewClass {
		return fmt.Errorf("the head has no class %d", least)
	}
	return nil
}

// tensorData is the whole content of a constant tensor that is to be written.
type tensorData struct {
	element dtype.Type
	shape   ir.Shape
	// quantization is nil for floats and plain integers. Its channels lie along the first axis. The scales of
	// blocks are left to [writeBlockScales].
	quantization *model.Quantization
	values       []float32
}

func (d tensorData) writeTo(out *edit.Model, at edit.Tensor) {
	q := d.quantization
	out.SetShape(at, d.shape, nil)
	if q != nil && !q.Blockwise {
		out.SetQuantization(at, q.Scales, q.ZeroPoints, 0)
	}
	storage := model.Storage{Type: d.element, Quantization: q, Count: len(d.values)}
	out.SetData(at, storage.Bytes(), func(dst []byte) { storage.Write(dst, d.values) })
}

// biasData returns a bias in the type and the scales that a layer's kernel takes. filter is nil for floats.
func biasData(input *model.Tensor, filter *model.Quantization, values []float32) tensorData {
	bias := tensorData{element: dtype.Float32, shape: ir.Shape{len(values)}, values: values}
	if input.RangeGroup != nil && filter != nil {
		q := &model.Quantization{ZeroPoints: make([]int64, len(filter.Scales)), Run: 1}
		for _, scale := range filter.Scales {
			q.Scales = append(q.Scales, scale*input.RangeGroup.Scale)
		}
		bias.element = dtype.Int32
		bias.quantization = q
	}
	if input.Type == "int16" {
		bias.element = dtype.Int64
	}
	return bias
}
