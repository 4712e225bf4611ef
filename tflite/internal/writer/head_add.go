package writer

import (
	"fmt"
	"slices"

	"github.com/hone/hone/dtype"
	"github.com/hone/hone/ir"
	"github.com/hone/hone/tflite/internal/edit"
	"github.com/hone/hone/tflite/internal/model"
)

// headKernels is what LiteRT's dense and softmax kernels for one type of embedding require.
type headKernels struct {
	filter                       dtype.Type
	denseVersion, softmaxVersion int
	// scoreScale and scoreZeroPoint are the quantization that the softmax prescribes.
	scoreScale     float32
	scoreZeroPoint int64
}

var quantizedHeads = map[dtype.Type]headKernels{
	dtype.Int8:  {filter: dtype.Int8, denseVersion: 4, softmaxVersion: 2, scoreScale: 0x1p-8, scoreZeroPoint: -128},
	dtype.Uint8: {filter: dtype.Uint8, denseVersion: 1, softmaxVersion: 1, scoreScale: 0x1p-8},
	dtype.Int16: {filter: dtype.Int8, denseVersion: 7, softmaxVersion: 3, scoreScale: 0x1p-15},
}

// The quantization that an added head has until it has trained.
const (
	initialFilterScale = 0x1p-7
	initialLogitSpan   = 32
)

// addHead appends a dense layer of zeros and a softmax to a subgraph's embedding, in the embedding's type.
func addHead(out *edit.Model, graph *model.Subgraph, rows []int) error {
	embedding := graph.Outputs[0]
	classes := len(rows)
	isEmbedding := len(embedding.Shape) > 0 && embedding.IsReal()
	if slices.Max(rows) != NewClass || !isEmbedding || (ir.Shape{classes, embedding.Shape.Size()}).Check() != nil {
		return fmt.Errorf("the model has no head of classes, and none can be added to its output, %v", embedding)
	}
	batch, width := 1, embedding.Shape.Size()
	if len(embedding.Shape) > 1 {
		batch, width = embedding.Shape[0], embedding.Shape[1:].Size()
	}
	element, _ := embedding.ElementType()
	kernels, quantized := quantizedHeads[element]
	if !quantized {
		kernels = headKernels{filter: element, denseVersion: 1, softmaxVersion: 1}
	}

	subgraph := embedding.Subgraph
	logits := out.AddTensor(subgraph, "head/logits", embedding.Type, nil)
	scores := out.AddTensor(subgraph, "head/scores", embedding.Type, nil)
	weights := tensorData{
		element: kernels.filter,
		shape:   ir.Shape{classes, width},
		values:  make([]float32, classes*width),
	}
	if quantized {
		low, high := element.Range()
		middle := []int64{int64(low+high+1) / 2}
		weights.quantization = &model.Quantization{
			Scales: []float32{initialFilterScale}, ZeroPoints: middle, Run: classes * width,
		}
		out.SetQuantization(logits, []float32{initialLogitSpan / float32(high-low+1)}, middle, 0)
		out.SetQuantization(scores, []float32{kernels.scoreScale}, []int64{kernels.scoreZeroPoint}, 0)
	}
	filter := out.AddTensor(subgraph, "head/filter", weights.element.String(), nil)
	weights.writeTo(out, filter)
	biases := biasData(embedding, weights.quantization, make([]float32, classes))
	bias := out.AddTensor(subgraph, "head/bias", biases.element.String(), nil)
	biases.writeTo(out, bias)

	var signature []int
	if len(embedding.ShapeSignature) > 1 && embedding.ShapeSignature[0] == -1 {
		signature = []int{-1, classes}
	}
	out.SetShape(logits, []int{batch, classes}, signature)
	out.SetShape(scores, []int{batch, classes}, signature)

	out.InsertOperator(subgraph, len(graph.Operators), edit.Operator{
		Name:    "FULLY_CONNECTED",
		Version: kernels.denseVersion,
		Inputs:  []int{embedding.Index, filter.Index, bias.Index},
		Outputs: []int{logits.Index},
	})
	out.InsertOperator(subgraph, len(graph.Operators)+1, edit.Operator{
		Name:    "SOFTMAX",
		Version: kernels.softmaxVersion,
		Options: edit.Options{"beta": 1},
		Inputs:  []int{logits.Index},
		Outputs: []int{scores.Index},
	})
	out.SetOutputs(subgraph, []int{scores.Index})
	return nil
}
