package tflite

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/hone/hone/ir"
	"github.com/hone/hone/tflite/internal/edit"
)

// maxExportRank is the most axes that LiteRT's kernels take.
const maxExportRank = 5

// Export writes a forward graph as a model of floats. Its weights, and no other constants, train when it is imported.
// Dropout stays in it as an operator of hone's own, which [File.Save] takes out.
func Export(g *ir.Graph) ([]byte, error) {
	if g == nil || len(g.Inputs) == 0 || len(g.Outputs) == 0 {
		return nil, errors.New("a model needs an input and an output")
	}
	e := newExporter(edit.New(), g)
	var inputs []int
	for _, x := range g.Inputs {
		e.tensors[x] = e.add(cmp.Or(g.Operands[x].Name, "input"), "float32", g.Shape(x))
		inputs = append(inputs, e.tensors[x])
	}
	e.model.SetInputs(0, inputs)
	if err := e.write(); err != nil {
		return nil, err
	}
	e.model.AddSignature(0, "serving_default", e.namesOf(inputs), e.namesOf(e.model.Outputs(0)))
	return e.model.Bytes()
}

// Graft returns a copy of the file whose first subgraph ends in another way. head is given the shape of the tensor
// with that name or index, by default the input of the last layer, and returns a graph with that one input. It is written
// as by [Export], its outputs replace the model's, and the operators that only those needed are left out.
// fold is as in [Options].
func (f *File) Graft(at string, fold func(*ir.Graph) ([][]float32, error), head func(features ir.Shape) (*ir.Graph, error)) ([]byte, error) {
	features, err := f.features(at)
	if err != nil {
		return nil, err
	}
	// A file need not state an inner shape, but that is all there is to go by after an operator that hone lacks.
	shape := features.shape
	if body, err := f.Import(Options{Outputs: []string{strconv.Itoa(features.index)}, Fold: fold}); err == nil && body.Out[0].Err == nil {
		shape = body.Shape(body.Outputs[0])
	}
	g, err := head(shape.Clone())
	if err != nil {
		return nil, err
	}
	if g == nil || len(g.Inputs) != 1 || len(g.Outputs) == 0 || !g.Shape(g.Inputs[0]).Equal(shape) {
		return nil, fmt.Errorf("a head needs an output, and one input of shape %v", shape)
	}
	model, err := edit.Open(f.data)
	if err != nil {
		return nil, err
	}
	e := newExporter(model, g)
	e.operators, e.roles = f.keepBefore(model, features), slices.Clone(model.Metadata(rolesEntry))
	for t := range f.tensors() {
		e.taken[t.name] = true
	}
	if e.tensors[g.Inputs[0]] = features.index; features.typeName != "float32" {
		e.tensors[g.Inputs[0]] = e.add("features", "float32", shape)
		e.operator("DEQUANTIZE", 3, nil, []int{features.index}, e.tensors[g.Inputs[0]])
	}
	if err := e.write(); err != nil {
		return nil, err
	}
	return model.Bytes()
}

func (f *File) features(name string) (*tensor, error) {
	entry, _ := f.entry("")
	var found []*tensor
	for _, op := range entry.subgraph.operators {
		if layer := opTable[op.name].layer; layer != nil && op.input(layer.input) != nil {
			found = op.inputs[layer.input:]
		}
	}
	if name != "" {
		var err error
		if found, err = entry.find([]string{name}, entry.named()); err != nil {
			return nil, err
		}
	}
	if found == nil {
		return nil, errors.New("the model has no last layer: name the tensor that the head takes")
	}
	t := found[0]
	if t.constant != nil || t.shape.Check() != nil || t.typeName != "float32" && (t.group == nil || !t.real()) {
		return nil, fmt.Errorf("a head takes real numbers that the model computes, which %v does not hold", t)
	}
	return t, nil
}

// keepBefore removes the operators that neither t nor the model's state needs, and returns how many are left.
func (f *File) keepBefore(model *edit.Model, t *tensor) (left int) {
	needed := map[*tensor]bool{t: true}
	for _, op := range slices.Backward(f.subgraphs[0].operators) {
		if len(op.outputs) > 0 && !slices.ContainsFunc(op.outputs, func(out *tensor) bool { return out != nil && needed[out] }) {
			model.RemoveOperator(0, op.index)
			continue
		}
		for _, in := range op.inputs {
			needed[in] = true
		}
		left++
	}
	return left
}

// exporter appends a graph to a model's first subgraph. Its builder has the nodes that are still to be written.
type exporter struct {
	*ir.Builder
	model     *edit.Model
	operators int
	// tensors has the index of each operand that has been written, and taken the names in use.
	tensors map[id]int
	taken   map[string]bool
	roles   []byte
}

func newExporter(model *edit.Model, g *ir.Graph) *exporter {
	return &exporter{Builder: ir.NewBuilder(g.Clone()), model: model, tensors: map[id]int{}, taken: map[string]bool{}}
}

func (e *exporter) write() error {
	e.Prune(e.Outputs)
	var outputs []int
	for _, x := range e.Outputs {
		// Each output needs a tensor of its own, which stays when dropout goes.
		if node := e.Producers()[x]; node < 0 || e.Nodes[node].Op.Name() == (ir.Dropout{}).Name() || e.tensors[x] > 0 {
			x = e.Apply(ir.Reshape{Shape: e.Shape(x)}, x)
		}
		e.tensors[x] = e.add("output", "float32", e.Shape(x))
		outputs = append(outputs, e.tensors[x])
	}
	e.flush()
	e.model.SetOutputs(0, outputs)
	e.model.SetMetadata(rolesEntry, e.roles)
	return e.Err()
}

// flush writes the builder's nodes. Where one has no operator, it may leave simpler ones in its place.
func (e *exporter) flush() {
	nodes := e.Nodes
	for _, node := range nodes {
		e.Nodes, e.Origin = nil, node.Origin
		if result := e.node(node); result != ir.None {
			e.Replace(node, 0, result)
			e.flush()
		}
	}
}

func (e *exporter) add(name, typeName string, shape ir.Shape) int {
	if len(shape) > maxExportRank {
		e.Fail(fmt.Errorf("%s has shape %v, and LiteRT takes at most %d axes", name, shape, maxExportRank))
	}
	unique := name
	for number := 1; e.taken[unique]; number = max(2*number, len(e.taken)) {
		unique = name + "_" + strconv.Itoa(number)
	}
	e.taken[unique] = true
	return e.model.AddTensor(0, unique, typeName, shape).Index
}

func (e *exporter) namesOf(tensors []int) (names []string) {
	for _, index := range tensors {
		names = append(names, e.model.Name(edit.Tensor{Index: index}))
	}
	return names
}

// tensor returns an operand's tensor, which it adds at its first use.
func (e *exporter) tensor(x id) int {
	if index, ok := e.tensors[x]; ok || x == ir.None {
		return index
	}
	operand, name := e.Operands[x], cmp.Or(e.Source.Name, "tensor")
	if operand.Data == nil {
		e.tensors[x] = e.add(name, "float32", operand.Shape)
		return e.tensors[x]
	}
	e.tensors[x] = e.add(cmp.Or(operand.Name, name+"/constant"), "float32", operand.Shape)
	at := edit.Tensor{Index: e.tensors[x]}
	e.model.SetData(at, 4*len(operand.Data), func(dst []byte) { copy(dst, asBytes(operand.Data)) })
	e.roles = appendRole(e.roles, e.model.Name(at), operand.Weight)
	return e.tensors[x]
}

// ints adds a constant of int32.
func (e *exporter) ints(shape ir.Shape, values []int) int {
	index := e.add(e.Source.Name+"/argument", "int32", shape)
	e.model.SetData(edit.Tensor{Index: index}, 4*len(values), func(dst []byte) {
		for i, value := range values {
			binary.LittleEndian.PutUint32(dst[4*i:], uint32(value))
		}
	})
	return index
}

func (e *exporter) vector(values []int) int { return e.ints(ir.Shape{len(values)}, values) }

func (e *exporter) operator(name string, version int, options map[string]any, inputs []int, output int) {
	e.model.InsertOperator(0, e.operators, name, version, options, inputs, []int{output})
	e.operators++
}
