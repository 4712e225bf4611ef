package tflite

import (
	"github.com/hone/hone/ir"
	"github.com/hone/hone/tflite/internal/importer"
	"github.com/hone/hone/tflite/internal/model"
)

// Graph is a model's computation for one sample. Loops are unrolled, state starts afresh, and all values are real:
// each quantized tensor passes through an [ir.Quantize], which is fake quantization. Matrices and filters of a
// narrow type stay in the file's own bytes, as an [ir.Stored]; [ir.Operand.Values] reads any constant.
type Graph struct {
	*ir.Graph
	// In and Out describe the graph's inputs and outputs.
	In, Out []Port
	// Constants lists the file's constants of real numbers that the outputs depend on, in the order of their first use.
	Constants []Constant
	// Ranges is indexed by [ir.Quantize.Range].
	Ranges []Range
	// Operators is the number of operators in the subgraph. Each node has the index of its operator as its source.
	Operators int
	// Stateful says that the model carries state from one run to the next, and so can take [Options.Steps].
	Stateful bool
	// States is the number of inputs, and of outputs, that [Options.KeepState] added after those of In and Out.
	States int
}

// Port is an input or an output.
type Port struct {
	TensorInfo
	// Err says why an output cannot be computed. Its operand is then ir.None.
	Err error
	// Before names the tensors that go into the last op without a gradient on the way to an output.
	Before []string
}

// Constant is an operand whose values [File.Save] can change.
type Constant struct {
	// Name is unique in the file, and the same in each import.
	Name, Type string
	Operand    ir.OperandID
	// Layer numbers the ops with weights, from 0. It is NoLayer for a constant that is not a weight.
	Layer int
	// Bias marks a weight that is added.
	Bias bool

	// FormerLayer and FormerBias are the same under the rules of older checkpoints and files of weights, which take
	// decoding constants for weights, and put a tied weight in the first layer that uses it.
	FormerLayer int
	FormerBias  bool
}

// NoLayer marks a constant that training leaves alone by default, such as an input's scaling or a filter bank.
const NoLayer = importer.NoLayer

// Range is the quantization range that some of a model's tensors share, because the kernels between them require it.
type Range struct {
	// Name is that of one of the tensors.
	Name string
	// Bounds are the lowest and the highest real value. Step is the scale: the distance between values.
	Bounds ir.Clamp
	Step   float32
	// Fixed says that the range cannot change: it is an input's, or a kernel prescribes it.
	Fixed bool
	// Output says that an output of the model has the range.
	Output bool
}

// NoRange is the [ir.Quantize.Range] of fake quantization that the model itself does on floats.
const NoRange = model.NoRange
