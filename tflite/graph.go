package tflite

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/hone/hone/ir"
)

// UnsupportedOpsError lists the operators of a model that hone lacks.
type UnsupportedOpsError struct {
	// Ops is sorted and names each once. A custom operator is "CUSTOM:" and its name.
	Ops []string
}

func (e *UnsupportedOpsError) Error() string {
	return "the model uses operators that are not supported yet: " + strings.Join(e.Ops, ", ")
}

// Graph returns the model's first subgraph. Every call returns the same graph, so clone it to change it.
// A model with operators that hone lacks gives an [*UnsupportedOpsError].
func (f *File) Graph() (*ir.Graph, error) {
	f.once.Do(func() { f.imported, f.err = importGraph(f) })
	if f.err != nil {
		return nil, f.err
	}
	return f.imported.graph, nil
}

// imported is a graph and what ties it to its file.
type imported struct {
	graph   *ir.Graph
	weights map[ir.OperandID]*weight
	// staleShapes names the tensors whose stored shape is not the inferred one.
	staleShapes []string
}

// importer builds a graph. Like its builder, it keeps the first error and goes on with ir.None.
type importer struct {
	*ir.Builder
	imported
	constants *constants
	weightsOf weightSet
	operands  map[*tensor]ir.OperandID
}

func importGraph(f *File) (*imported, error) {
	if err := checkSupported(f.main.operators); err != nil {
		return nil, err
	}
	graph := &ir.Graph{}
	im := &importer{
		Builder:   ir.NewBuilder(graph),
		imported:  imported{graph: graph, weights: map[ir.OperandID]*weight{}},
		constants: newConstants(f.data),
		operands:  map[*tensor]ir.OperandID{},
	}
	var err error
	if im.weightsOf, err = findWeights(f, im.constants); err != nil {
		return nil, err
	}
	for _, t := range f.main.inputs {
		im.checkWritable(t)
		im.Fail(t.checkShape())
		im.operands[t] = im.Input(t.name, t.shape)
		if err := im.Err(); err != nil {
			return nil, fmt.Errorf("input: %w", err)
		}
	}
	for _, op := range f.main.operators {
		im.operator(op)
		if err := im.Err(); err != nil {
			return nil, fmt.Errorf("operator %d (%s): %w", op.index, op.name, err)
		}
	}
	for _, t := range f.main.outputs {
		graph.Outputs = append(graph.Outputs, im.operand(t))
		if err := im.Err(); err != nil {
			return nil, fmt.Errorf("output: %w", err)
		}
	}
	if len(graph.Outputs) == 0 {
		return nil, errors.New("the model has no outputs")
	}
	result := im.imported
	return &result, nil
}

func checkSupported(operators []*operator) error {
	lacking := map[string]bool{}
	for _, op := range operators {
		if _, ok := opTable[op.name]; !ok {
			lacking[op.name] = true
		}
	}
	if len(lacking) > 0 {
		return &UnsupportedOpsError{slices.Sorted(maps.Keys(lacking))}
	}
	return nil
}

func (im *importer) failf(format string, args ...any) {
	if im.Err() == nil {
		im.Fail(fmt.Errorf(format, args...))
	}
}

// operator emits an operator's node, and another for its fused activation.
func (im *importer) operator(op *operator) {
	row := opTable[op.name]
	if im.Fail(row.checkArity(op)); im.Err() != nil {
		return
	}
	var in []ir.OperandID
	for i := range min(len(op.inputs), row.operands) {
		if w := im.weightsOf.separated[inputSlot{op, i}]; w != nil {
			in = append(in, im.weight(w))
		} else if op.inputs[i] != nil {
			in = append(in, im.operand(op.inputs[i]))
		}
	}
	if im.Err() != nil {
		return
	}
	irOp, err := row.convert(&call{op, im.Shapes(in), im.constants})
	if im.Fail(err); err != nil {
		return
	}
	if len(op.outputs) != 1 || op.outputs[0] == nil {
		im.failf("it has %d outputs and must have one tensor", len(op.outputs))
		return
	}
	out := op.outputs[0]
	im.Source = ir.Source{Index: op.index, Name: out.name}
	im.define(out, im.activate(op, im.Apply(irOp, in...)))
}

func (im *importer) activate(op *operator, x ir.OperandID) ir.OperandID {
	name := optionOr(op, "fused_activation", "NONE")
	if activation, ok := activations[name]; ok {
		return im.Apply(activation, x)
	}
	if name != "NONE" {
		im.failf("the fused activation %s is not supported", name)
	}
	return x
}

// define makes id the value of an operator's output.
func (im *importer) define(t *tensor, id ir.OperandID) {
	if im.checkWritable(t); im.Err() != nil {
		return
	}
	im.operands[t] = id
	im.Operands[id].Name = t.name
	// LiteRT infers every shape again, and so do we: a disagreement is worth a note, not a refusal.
	if static := len(t.shape) > 0 && !slices.Contains(t.signature, -1); static && !t.shape.Equal(im.Shape(id)) {
		im.staleShapes = append(im.staleShapes, t.name)
	}
}

// checkWritable checks a tensor that the caller or an operator gives a value.
func (im *importer) checkWritable(t *tensor) {
	im.Fail(t.checkPlain())
	im.Fail(t.checkFloat())
	if _, defined := im.operands[t]; defined || t.constant() {
		im.failf("%v is written, but already has a value", t)
	}
}

// operand returns the float operand of a tensor that is read. Constants join the graph at their first use.
func (im *importer) operand(t *tensor) ir.OperandID {
	if im.Err() != nil {
		return ir.None
	}
	if w := im.weightsOf.whole[t]; w != nil {
		return im.weight(w)
	}
	id, defined := im.operands[t]
	switch {
	case defined:
	case t.constant():
		values, err := im.constants.floats(t)
		im.Fail(err)
		id = im.Operand(ir.Operand{Name: t.name, Shape: t.shape, Data: values})
		im.operands[t] = id
	default:
		im.Fail(t.checkPlain())
		im.failf("%v is read before anything gives it a value", t)
		id = ir.None
	}
	return id
}

func (im *importer) weight(w *weight) ir.OperandID {
	if w.id == ir.None {
		im.Fail(w.load(im.constants))
		w.id = im.Weight(w.name, w.tensor.shape, w.values)
		im.weights[w.id] = w
	}
	return w.id
}
