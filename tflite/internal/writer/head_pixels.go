package writer

import (
	"errors"
	"slices"

	"github.com/hone/hone/ir"
	"github.com/hone/hone/tflite/internal/edit"
	"github.com/hone/hone/tflite/internal/model"
	"github.com/hone/hone/tflite/schema"
)

// The inputs of a TRANSPOSE_CONV, beside its filter, and that of an ADD which holds a bias.
const (
	transposedShape, transposedInput, transposedBias = 0, 2, 3
	addedBias                                        = 1
)

// ErrNoPixelHead says that a segmenter's classes come from no layer whose rows can be changed.
var ErrNoPixelHead = errors.New("the model's classes cannot change, as no convolution without an activation gives them")

// pixelTailOperators may stand between a segmenter's last layer and its scores.
var pixelTailOperators = slices.Concat(tailOperators, []string{"RESIZE_NEAREST_NEIGHBOR", "TRANSPOSE"})

// WithPixelHead is [WithHead] for a segmenter. Its last layer is any convolution, with a bias that an ADD may hold.
// An ARG_MAX at the end stays.
func WithPixelHead(file *model.File, signature string, rows []int) ([]byte, error) {
	if err := checkRows(rows); err != nil {
		return nil, err
	}
	h, err := findHead(file, signature)
	if err != nil {
		return nil, err
	}
	added, err := h.findPixelLayer()
	if err != nil {
		return nil, err
	}
	out, err := edit.Open(file.Data)
	if err != nil {
		return nil, err
	}
	if added != nil {
		if err := resizeAddedBias(out, file, added, rows); err != nil {
			return nil, err
		}
	}
	if h.layer.Name == "TRANSPOSE_CONV" {
		rewriteTransposedShape(out, h.layer, len(rows))
	}
	if err := h.resize(out, rows); err != nil {
		return nil, err
	}
	return out.Bytes()
}

// findPixelLayer sets the head's layer and its tail, which ends at the scores. It returns any ADD that holds the bias.
func (h *classifierHead) findPixelLayer() (added *model.Operator, err error) {
	limit := len(h.graph.Operators)
	scores := h.graph.Outputs[0]
	indices, _ := scores.TraceBack(limit, "RESHAPE", "SQUEEZE", "EXPAND_DIMS", "CAST")
	if op := indices.Producer; op != nil && op.Name == "ARG_MAX" && op.Input(0) != nil {
		scores = op.Input(0)
	}
	logits, tail := scores.TraceBack(limit, pixelTailOperators...)
	layer := logits.Producer
	if isLinear(layer, "ADD") && layer.Input(0) != nil && constantBehind(layer.Input(addedBias)) != nil {
		added = layer
		tail = append(tail, added)
		layer = added.Input(0).Producer
	}
	if !isLinear(layer, "CONV_2D", "TRANSPOSE_CONV", schema.CustomPrefix+"Convolution2DTransposeBias") {
		return nil, ErrNoPixelHead
	}
	filter := layer.Input(ir.LayerFilter)
	if constantBehind(filter) == nil || len(filter.Shape) != 4 || len(layer.Outputs[0].Shape) != 4 {
		return nil, ErrNoPixelHead
	}
	h.layer, h.tail = layer, tail
	return added, nil
}

// isLinear reports whether op, which may be nil, has one of the names and no fused activation.
func isLinear(op *model.Operator, names ...string) bool {
	if op == nil || !slices.Contains(names, op.Name) {
		return false
	}
	return model.OptionOr(op, "fused_activation", "NONE") == "NONE"
}

func resizeAddedBias(out *edit.Model, file *model.File, add *model.Operator, rows []int) error {
	old := add.Input(addedBias)
	element, known := old.ElementType()
	if !known || old.Shape.Size() != add.Outputs[0].Shape.Last() {
		return ErrNoPixelHead
	}
	values, err := pickRows(file, old, 1, rows)
	if err != nil {
		return err
	}
	bias := tensorData{element: element, shape: ir.Shape{len(rows)}, values: values}
	if old.Quantized {
		bias.quantization = constantBehind(old).Quantization
	}
	replaceInput(out, add, addedBias, "head/added_bias", bias)
	return nil
}

// rewriteTransposedShape gives a TRANSPOSE_CONV the shape of its result with that many channels.
func rewriteTransposedShape(out *edit.Model, layer *model.Operator, channels int) {
	shape := integerList(layer.Outputs[0].Shape.With(3, channels))
	replaceInput(out, layer, transposedShape, "head/result_shape", shape)
}
