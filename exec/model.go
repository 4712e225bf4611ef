package exec

import (
	"errors"
	"fmt"
	"sync"

	"github.com/hone/hone/backend"
	"github.com/hone/hone/compiler"
	"github.com/hone/hone/ir"
	"github.com/hone/hone/ir/train"
)

// ErrClosed is returned by a run state after its Close, or its model's.
var ErrClosed = errors.New("the compiled model is closed")

// Model is a graph compiled for prediction, with its weights. Many goroutines may use it at once, each through a [RunState].
type Model struct {
	// weights never runs a sample. It holds what the run states share.
	weights *Executor
	parts   []*backend.ContextData
	// states is the number of inputs, and of outputs, that are state.
	states int

	// use is held for reading by each run, and guards runStates, which is nil once the model is closed.
	use       sync.RWMutex
	runStates map[*RunState]bool
}

// NewModel compiles g, which it leaves unchanged. Its stateful ops go on from run to run. So do its last states
// inputs and outputs, which are those of an [ir.KeptState] that it has already. The monitor may be nil; run states
// call its observers side by side.
func NewModel(g *ir.Graph, states int, backends []backend.Backend, monitor *Monitor) (*Model, error) {
	if states < 0 || states > min(len(g.Inputs), len(g.Outputs)) {
		return nil, fmt.Errorf("a graph of %d inputs and %d outputs cannot have %d states", len(g.Inputs), len(g.Outputs), states)
	}
	g = g.Clone()
	added, err := g.KeepState()
	if err != nil {
		return nil, err
	}
	forward, err := train.New(g, nil, nil)
	if err != nil {
		return nil, err
	}
	plan, err := compiler.CompileWith(forward, compiler.Options{Backends: backends, Batch: 1, Threads: 1}, compiler.Strategy{MicroBatch: 1, Arenas: 1, Shards: 1})
	if err != nil {
		return nil, err
	}
	weights, err := New(plan)
	if err != nil {
		return nil, err
	}
	weights.Report(monitor)
	return &Model{weights: weights, parts: contextData(plan), states: states + added, runStates: map[*RunState]bool{}}, nil
}

// Close waits for the runs under way, and frees the model and its run states.
func (m *Model) Close() (err error) {
	m.use.Lock()
	defer m.use.Unlock()
	if m.runStates == nil {
		return nil
	}
	for s := range m.runStates {
		err = errors.Join(err, s.free())
	}
	m.runStates = nil
	return errors.Join(err, m.weights.Close())
}

// RunState is the activations of one run of a model, and the state of its stateful ops. It runs on the caller's
// goroutine, and one at a time may use it.
type RunState struct {
	model    *Model
	executor *Executor
	sample   oneSample
	// memory has the state, and as much again for a run to write, so that one which fails changes nothing.
	memory []float32
}

// NewRunState returns one whose next run is its first.
func (m *Model) NewRunState() (*RunState, error) {
	m.use.Lock()
	defer m.use.Unlock()
	if m.runStates == nil {
		return nil, ErrClosed
	}
	s := &RunState{model: m, executor: &Executor{plan: m.weights.plan, workers: make([]worker, 1), pool: newPool(1)}}
	if err := s.build(); err != nil {
		return nil, errors.Join(err, s.free())
	}
	m.runStates[s] = true
	return s, nil
}

func (s *RunState) build() (err error) {
	e, m := s.executor, s.model
	if err := e.memory.share(m.weights.memory, e.plan); err != nil {
		return err
	}
	if err := e.bind(m.parts); err != nil {
		return err
	}
	e.Report(m.weights.watch.monitor)
	g, floats := e.plan.Graph, 0
	shapes := g.Shapes(g.Inputs[len(g.Inputs)-m.states:])
	for _, shape := range shapes {
		floats += shape.Size()
	}
	if s.memory, err = e.memory[ir.Host].device.Alloc(2 * floats); err != nil {
		return err
	}
	e.watch.monitor.Hold(ForActivations, 4*int64(len(s.memory)))
	rest := s.memory
	for _, shape := range shapes {
		size := shape.Size()
		s.sample.state, s.sample.next, rest = append(s.sample.state, rest[:size]), append(s.sample.next, rest[size:][:size]), rest[2*size:]
	}
	return nil
}

// Run takes one sample's inputs, and fills its outputs. A nil output is left out.
func (s *RunState) Run(inputs, outputs [][]float32) error {
	m := s.model
	m.use.RLock()
	defer m.use.RUnlock()
	if !m.runStates[s] {
		return ErrClosed
	}
	g := s.executor.plan.Graph
	if err := checkSizes("input", inputs, g.Graph, g.Inputs[:len(g.Inputs)-m.states]); err != nil {
		return err
	}
	if err := checkSizes("output", outputs, g.Graph, g.Outputs[:len(g.Outputs)-m.states]); err != nil {
		return err
	}
	one := &s.sample
	one.inputs, one.outputs = inputs, outputs
	_, err := s.executor.Run(one, Outputs)
	if one.inputs, one.outputs = nil, nil; err == nil {
		one.state, one.next = one.next, one.state
	}
	return err
}

func checkSizes(kind string, values [][]float32, g *ir.Graph, ids []ir.OperandID) error {
	if len(values) != len(ids) {
		return fmt.Errorf("the model has %d %ss, not %d", len(ids), kind, len(values))
	}
	for i, id := range ids {
		if wanted := id != ir.None && (values[i] != nil || kind == "input"); wanted && len(values[i]) != g.Shape(id).Size() {
			return fmt.Errorf("%s %d has shape %v, which is not %d values", kind, i, g.Shape(id), len(values[i]))
		}
	}
	return nil
}

// Reset makes the next run a first one.
func (s *RunState) Reset() {
	s.model.use.RLock()
	defer s.model.use.RUnlock()
	clear(s.memory)
}

// Close frees the run state. Closing again does nothing.
func (s *RunState) Close() error {
	m := s.model
	m.use.Lock()
	defer m.use.Unlock()
	if !m.runStates[s] {
		return nil
	}
	delete(m.runStates, s)
	return s.free()
}

func (s *RunState) free() (err error) {
	if s.memory != nil {
		s.executor.watch.monitor.Hold(ForActivations, -4*int64(len(s.memory)))
		err = s.executor.memory[ir.Host].device.Free(s.memory)
	}
	s.memory = nil
	return errors.Join(err, s.executor.Close())
}

// oneSample is the [Batch] of a run. The state follows the caller's inputs, and the next run's its outputs.
type oneSample struct{ inputs, state, outputs, next [][]float32 }

func (*oneSample) Len() int                         { return 1 }
func (*oneSample) Key(int) int                      { return -1 }
func (*oneSample) Target(int, int, []float32) error { return nil }

func (s *oneSample) Input(_, input int, dst []float32) error {
	copy(dst, ofEither(s.inputs, s.state, input))
	return nil
}

func (s *oneSample) Output(_, output int, values, _ []float32) error {
	copy(ofEither(s.outputs, s.next, output), values)
	return nil
}

func ofEither(first, second [][]float32, i int) []float32 {
	if i < len(first) {
		return first[i]
	}
	return second[i-len(first)]
}
