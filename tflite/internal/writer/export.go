package writer

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"

	flatbuffers "github.com/google/flatbuffers/go"

	"github.com/hone/hone/dtype"
	"github.com/hone/hone/ir"
	"github.com/hone/hone/tflite/internal/edit"
	"github.com/hone/hone/tflite/internal/model"
)

type id = ir.OperandID

// maxExportRank is the most axes that LiteRT's kernels take.
const maxExportRank = 5

// Export writes a forward graph as a new model of floats. Dropout stays in it as a [model.DropoutOperator].
func Export(g *ir.Graph) ([]byte, error) {
	if g == nil || len(g.Inputs) == 0 || len(g.Outputs) == 0 {
		return nil, errors.New("a model needs an input and an output")
	}
	out := edit.New()
	e := newExporter(out, g)
	var inputs []int
	for _, x := range g.Inputs {
		e.tensors[x] = e.addTensor(cmp.Or(g.Operands[x].Name, "input"), "float32", g.Shape(x))
		inputs = append(inputs, e.tensors[x])
	}
	out.SetInputs(0, inputs)
	if err := e.writeGraph(); err != nil {
		return nil, err
	}
	out.AddSignature(0, "serving_default", e.namesOf(inputs), e.namesOf(out.Outputs(0)))
	return out.Bytes()
}

// exporter appends a graph to a model's first subgraph. Its builder has the nodes that are still to be written.
type exporter struct {
	*ir.Builder
	out *edit.Model
	// operators is the number of operators in the subgraph so far.
	operators int
	// tensors has the index of each operand that has been written.
	tensors    map[id]int
	takenNames map[string]bool
	// roles is the data of the model's [model.RolesEntry].
	roles []byte
}

func newExporter(out *edit.Model, g *ir.Graph) *exporter {
	return &exporter{Builder: ir.NewBuilder(g.Clone()), out: out, tensors: map[id]int{}, takenNames: map[string]bool{}}
}

// writeGraph writes the nodes that the graph's outputs need, and makes those outputs the model's.
func (e *exporter) writeGraph() error {
	e.Prune(e.Outputs)
	var outputs []int
	for _, x := range e.Outputs {
		// Each output needs a tensor of its own, which stays when dropout goes.
		producer := e.Producers()[x]
		if producer < 0 || isDropout(e.Nodes[producer].Op) || e.tensors[x] > 0 {
			x = e.Apply(ir.Reshape{Shape: e.Shape(x)}, x)
		}
		e.tensors[x] = e.addTensor("output", "float32", e.Shape(x))
		outputs = append(outputs, e.tensors[x])
	}
	e.writePending()
	e.out.SetOutputs(0, outputs)
	e.out.SetMetadata(model.RolesEntry, e.roles)
	return e.Err()
}

func isDropout(op ir.Op) bool {
	_, is := op.(ir.Dropout)
	return is
}

// writePending writes the builder's nodes. Where one has no operator, it writes simpler ones in its place.
func (e *exporter) writePending() {
	pending := e.Nodes
	for _, node := range pending {
		e.Nodes = nil
		e.Origin = node.Origin
		if result := e.writeNode(node); result != ir.None {
			e.Replace(node, 0, result)
			e.writePending()
		}
	}
}

// addTensor adds a tensor without data, and returns its index. If the name is taken, it gets a number after it.
func (e *exporter) addTensor(name, typeName string, shape ir.Shape) int {
	if len(shape) > maxExportRank {
		e.Fail(fmt.Errorf("%s has shape %v, and LiteRT takes at most %d axes", name, shape, maxExportRank))
	}
	unique := name
	for number := 1; e.takenNames[unique]; number = max(2*number, len(e.takenNames)) {
		unique = name + "_" + strconv.Itoa(number)
	}
	e.takenNames[unique] = true
	return e.out.AddTensor(0, unique, typeName, shape).Index
}

func (e *exporter) namesOf(tensors []int) (names []string) {
	for _, index := range tensors {
		names = append(names, e.out.Name(edit.Tensor{Index: index}))
	}
	return names
}

// tensorOf returns the index of an operand's tensor, which it adds at its first use.
func (e *exporter) tensorOf(x id) int {
	if index, added := e.tensors[x]; added || x == ir.None {
		return index
	}
	operand := e.Operands[x]
	name := cmp.Or(e.Source.Name, "tensor")
	if !operand.IsConstant() {
		e.tensors[x] = e.addTensor(name, "float32", operand.Shape)
		return e.tensors[x]
	}
	e.tensors[x] = e.addTensor(cmp.Or(operand.Name, name+"/constant"), "float32", operand.Shape)
	at := edit.Tensor{Index: e.tensors[x]}
	e.out.SetData(at, 4*operand.Shape.Size(), func(dst []byte) { copy(dst, dtype.AsBytes(operand.Values())) })
	e.roles = model.AppendRole(e.roles, e.out.Name(at), operand.Weight)
	return e.tensors[x]
}

// addInts adds a constant of int32, and returns its index.
func (e *exporter) addInts(shape ir.Shape, values []int) int {
	index := e.addTensor(e.Source.Name+"/argument", "int32", shape)
	e.out.SetData(edit.Tensor{Index: index}, 4*len(values), func(dst []byte) {
		for i, value := range values {
			flatbuffers.WriteInt32(dst[4*i:], int32(value))
		}
	})
	return index
}

// addVector adds a constant vector of int32, and returns its index.
func (e *exporter) addVector(values []int) int { return e.addInts(ir.Shape{len(values)}, values) }

// addOperator appends an operator with one output.
func (e *exporter) addOperator(name string, version int, options edit.Options, inputs []int, output int) {
	op := edit.Operator{Name: name, Version: version, Options: options, Inputs: inputs, Outputs: []int{output}}
	e.out.InsertOperator(0, e.operators, op)
	e.operators++
}
