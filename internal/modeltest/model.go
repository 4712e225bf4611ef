// Package modeltest makes small .tflite files for tests, and finds the real ones.
//
//	var m modeltest.Model
//	x := m.Input("x", 1, 2)
//	w := m.Constant("w", []int{3, 2}, 1, 2, 3, 4, 5, 6)
//	m.Output(m.Op("FULLY_CONNECTED", modeltest.Options{"fused_activation": "RELU"}, x, w))
//	data := m.Bytes(t)
//
// A graph of onert's test cases unmarshals from JSON straight into a [Model].
package modeltest

import (
	"fmt"
	"slices"
	"strings"
)

// Absent is the index of an optional input that is left out.
const Absent = -1

// Model describes a file. Nothing checks that it makes sense, so it can describe a bad one.
type Model struct {
	Tensors         []Tensor
	Operators       []Operator
	Inputs, Outputs []int

	// Circle gives the file circle's identifier.
	Circle bool
	// Subgraphs follow the model's own. Only their four fields above count.
	Subgraphs []Model
	// Signatures gives each entry point's key and subgraph.
	// It names the inputs "in0" and so on, and the outputs "out0".
	Signatures map[string]int
	// Metadata gives each entry's name and the label of its buffer, which a tensor must have.
	Metadata map[string]string
	// Files go into an appended zip, whose offsets count from the start of the model.
	Files map[string]string
	// OutsideBuffers puts all data after the flatbuffer, as files above 2 GiB do.
	OutsideBuffers bool
	// ShareVectors stores equal data, scales and shapes once, though each has its own table.
	ShareVectors bool
	// FutureField, if not empty, goes in the slot after the known ones of the model and of each tensor.
	FutureField string
}

// Tensor describes a tensor. One with Data is a constant.
type Tensor struct {
	Name string
	// Type is a name such as "int8", in either case. The default is float32.
	Type             string
	Shape, Signature []int
	// Data holds the stored values, which are converted to Type.
	Data []float32
	// Scales make the tensor quantized along QuantizedDimension, with ZeroPoint for each scale.
	Scales                        []float32
	ZeroPoint, QuantizedDimension int
	// Blocks makes the tensor quantized in blocks instead. [Model.Blockwise] fills it in.
	Blocks *Blocks
	// Buffer is a label. Tensors with the same one share a buffer, which has the first one's Data.
	Buffer   string
	Variable bool
	// Sparsity makes Data the stored elements of a sparse tensor.
	Sparsity *Sparsity
}

// Blocks is a blockwise quantization. Scales and ZeroPoints are the indices of tensors, and the latter may be Absent.
type Blocks struct{ Size, Scales, ZeroPoints int }

// Sparsity is the order in which a tensor's axes and those of its blocks are stored, and a level for each.
type Sparsity struct {
	Order, Blocked []int
	Levels         []Level
}

// Level is a dense axis of some Size, or with Segments a compressed one.
type Level struct {
	Size              int
	Segments, Indices []int
}

// Operator describes an operator.
type Operator struct {
	// Op is a builtin operator's name, or "CUSTOM:" and a custom one's.
	Op              string
	Inputs, Outputs []int
	Options         Options
	// Custom is a custom operator's options.
	Custom []byte
}

// Options holds an operator's options under the names of schema.Options. A value is a number, a bool,
// a list of numbers, a text, or the name of a choice such as "SAME". Those left out have the format's default,
// which for a stride is 0.
type Options map[string]any

// Add adds a tensor and returns its index.
func (m *Model) Add(tensor Tensor) int {
	m.Tensors = append(m.Tensors, tensor)
	return len(m.Tensors) - 1
}

// Input adds a float32 input of the model.
func (m *Model) Input(name string, shape ...int) int {
	index := m.Add(Tensor{Name: name, Shape: shape})
	m.Inputs = append(m.Inputs, index)
	return index
}

// Constant adds a float32 constant.
func (m *Model) Constant(name string, shape []int, data ...float32) int {
	return m.Add(Tensor{Name: name, Shape: shape, Data: data})
}

// Blockwise adds a constant of int4 or int8 whose rows are cut into blocks, one for each of its Scales. Those become a
// tensor of float16, which is named after it and comes just before it.
func (m *Model) Blockwise(tensor Tensor) int {
	size := len(tensor.Data) / len(tensor.Scales)
	shape := slices.Clone(tensor.Shape)
	shape[len(shape)-1] /= size
	scales := Tensor{Name: tensor.Name + "_scales", Type: "float16", Shape: shape, Data: tensor.Scales}
	if tensor.Buffer != "" {
		scales.Buffer = tensor.Buffer + "_scales"
	}
	tensor.Scales = nil
	tensor.Blocks = &Blocks{Size: size, Scales: m.Add(scales), ZeroPoints: Absent}
	return m.Add(tensor)
}

// Ints adds an int32 constant.
func (m *Model) Ints(shape []int, values ...int) int {
	tensor := Tensor{Type: "int32", Shape: shape}
	for _, value := range values {
		tensor.Data = append(tensor.Data, float32(value))
	}
	return m.Add(tensor)
}

// Op adds an operator and returns its output: a float32 tensor with no stated shape, named as in "ADD_2"
// after the operator and its index.
func (m *Model) Op(name string, options Options, inputs ...int) int {
	return m.Ops(1, name, options, inputs...)[0]
}

// Ops is [Model.Op] for an operator with any number of outputs. The later ones' names end in ":1" and so on.
func (m *Model) Ops(count int, name string, options Options, inputs ...int) (outputs []int) {
	for i := range count {
		tensorName := strings.TrimSuffix(fmt.Sprintf("%s_%d:%d", name, len(m.Operators), i), ":0")
		outputs = append(outputs, m.Add(Tensor{Name: tensorName}))
	}
	op := Operator{Op: name, Inputs: inputs, Outputs: slices.Clone(outputs), Options: options}
	m.Operators = append(m.Operators, op)
	return outputs
}

// As gives a tensor another type and returns it. With a scale, it is quantized.
func (m *Model) As(tensor int, typeName string, scale float32, zeroPoint int) int {
	t := &m.Tensors[tensor]
	t.Type = typeName
	if scale != 0 {
		t.Scales = []float32{scale}
		t.ZeroPoint = zeroPoint
	}
	return tensor
}

// Output makes tensors outputs of the model.
func (m *Model) Output(tensors ...int) { m.Outputs = append(m.Outputs, tensors...) }
