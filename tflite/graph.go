package tflite

import (
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/hone/hone/ir"
)

// Options says which part of a model to import, and for what data.
type Options struct {
	// Signature is the key of an entry point. By default it is the first subgraph.
	Signature string
	// Outputs replaces the model's outputs by tensors of its subgraph, each given by name or index.
	Outputs []string
	// InputShapes, if not nil, has each input's shape, or nil for the one in the file.
	InputShapes []ir.Shape
	// Steps, if positive, runs a streaming model that many times for each sample, with its state carried along.
	// Each input then has a first axis of steps, and so has each output unless only the LastStep counts.
	Steps    int
	LastStep bool
	// KeepState carries that state from one run of the graph to the next, as an [ir.KeptState].
	KeepState bool
	// CustomOps has the user's operators, by their custom codes.
	CustomOps map[string]CustomOp
	// Fold computes the outputs of a graph that has no inputs. Shapes, axes and loop counters go through it.
	Fold func(*ir.Graph) ([][]float32, error)
}

// Graph is a model's computation for one sample. Loops are unrolled, state starts afresh, and all values are real:
// each quantized tensor passes through an [ir.Quantize].
type Graph struct {
	*ir.Graph
	// In and Out describe the graph's inputs and outputs.
	In, Out []Port
	// Constants lists the file's constants of real numbers that the outputs depend on, in the order of their first use.
	Constants []Constant
	// Ranges is indexed by [ir.Quantize.Range].
	Ranges []Range
	// Operators is the number of those in the subgraph. Each node has the index of its own as its source.
	Operators int
	// Stateful says that the model carries state from one run to the next, and so can take Steps.
	Stateful bool
	// States is the number of inputs, and of outputs, that KeepState added after those of In and Out.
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
}

// NoLayer marks a constant that training leaves alone by default, such as an input's scaling or a filter bank.
const NoLayer = -1

// UnsupportedOpError names an operator that hone lacks. A custom one is "CUSTOM:" and its name.
type UnsupportedOpError struct{ Op string }

func (e *UnsupportedOpError) Error() string { return "the operator " + e.Op + " is not supported" }

// ErrChoice is wrapped by an error about a signature or an output that the model does not have.
var ErrChoice = errors.New("the model has no")

// Import builds a graph. An operator that cannot be imported is an error only for the outputs that need it.
func (f *File) Import(options Options) (*Graph, error) {
	entry, err := f.entry(options.Signature)
	if err != nil {
		return nil, err
	}
	named := entry.named()
	outputs, err := entry.find(options.Outputs, named)
	if err != nil {
		return nil, err
	}
	if inputs := len(entry.subgraph.inputs); max(inputs, len(outputs)) > maxPorts {
		return nil, fmt.Errorf("the model has %d inputs and %d outputs, past the limit of %d of each", inputs, len(outputs), maxPorts)
	}
	if options.InputShapes != nil && len(options.InputShapes) != len(entry.subgraph.inputs) {
		return nil, fmt.Errorf("%d shapes are given for %d inputs", len(options.InputShapes), len(entry.subgraph.inputs))
	}
	if options.Steps > maxSteps {
		return nil, fmt.Errorf("%d steps are past the limit of %d", options.Steps, maxSteps)
	}
	im := newImporter(f, options)
	graph := &Graph{Graph: im.Graph, Operators: len(entry.subgraph.operators)}
	var results [][]value
	if err := im.try(func() {
		if options.KeepState {
			im.keepState(entry.subgraph)
		}
		results = im.run(entry.subgraph, outputs)
	}); err != nil {
		return nil, err
	}
	for _, t := range entry.subgraph.inputs {
		graph.In = append(graph.In, Port{TensorInfo: entry.describe(t)})
	}
	for i, t := range outputs {
		id, port := ir.None, Port{TensorInfo: entry.describe(t)}
		for _, before := range results[i][len(results[i])-1].before {
			port.Before = append(port.Before, handle(before, named))
		}
		port.Err = im.try(func() { id = im.output(t, results[i]) })
		graph.Outputs, graph.Out = append(graph.Outputs, id), append(graph.Out, port)
	}
	if options.KeepState {
		if err := im.try(func() { graph.States = im.attachState() }); err != nil {
			return nil, err
		}
	}
	graph.Prune(graph.Outputs)
	graph.Constants, graph.Stateful = im.applyRoles(im.classify()), len(im.state) > 0
	for _, group := range f.ranges {
		graph.Ranges = append(graph.Ranges, group.Range)
	}
	return graph, nil
}

func (f *File) entry(key string) (signature, error) {
	var keys []string
	for _, s := range f.signatures {
		if keys = append(keys, s.key); s.key == key || key == "" && s.subgraph == f.subgraphs[0] {
			return s, nil
		}
	}
	if key != "" {
		return signature{}, fmt.Errorf("%w signature %q; it has %q", ErrChoice, key, keys)
	}
	return signature{subgraph: f.subgraphs[0]}, nil
}

// named gives the first tensor that has each name, in the subgraph or in the signature.
func (s signature) named() map[string]*tensor {
	named := map[string]*tensor{}
	for _, t := range slices.Backward(s.subgraph.tensors) {
		named[t.name], named[s.names[t]] = t, t
	}
	delete(named, "")
	return named
}

// find returns the tensors that the user names or numbers, or else the outputs.
func (s signature) find(names []string, named map[string]*tensor) (found []*tensor, err error) {
	for _, name := range names {
		t := named[name]
		if number, err := strconv.Atoi(name); t == nil && err == nil && number >= 0 && number < len(s.subgraph.tensors) {
			t = s.subgraph.tensors[number]
		}
		if t == nil {
			return nil, fmt.Errorf("%w tensor %q", ErrChoice, name)
		}
		found = append(found, t)
	}
	if found == nil {
		found = s.subgraph.outputs
	}
	if len(found) == 0 {
		return nil, errors.New("the model has no outputs")
	}
	return found, nil
}

// handle is a short way to name a tensor to find.
func handle(t *tensor, named map[string]*tensor) string {
	if len(t.name) <= 60 && named[t.name] == t {
		return t.name
	}
	return strconv.Itoa(t.index)
}
