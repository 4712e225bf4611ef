package exec

import (
	"errors"
	"fmt"

	"github.com/hone/hone/dtype"
	"github.com/hone/hone/exec/internal/pool"
	"github.com/hone/hone/ir"
)

// RunState is the activations of one run of a model, and the state of its stateful ops. It runs on the caller's
// goroutine, and one at a time may use it.
type RunState struct {
	model    *Model
	executor *Executor
	sample   oneSample
	// memory has the state, and as much again for a run to write, so that one which fails changes nothing.
	memory []byte
}

// NewRunState returns a run state whose next run is its first.
func (m *Model) NewRunState() (*RunState, error) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	if m.runStates == nil {
		return nil, ErrClosed
	}
	s := &RunState{model: m, executor: newExecutor(m.weights.plan, pool.New(1))}
	if err := s.build(); err != nil {
		return nil, errors.Join(err, s.free())
	}
	m.runStates[s] = true
	return s, nil
}

func (s *RunState) build() error {
	e, m := s.executor, s.model
	if err := e.memory.allocateBeside(m.weights.memory, e.plan); err != nil {
		return err
	}
	if err := e.bind(m.parts); err != nil {
		return err
	}
	e.Report(m.weights.reporter.monitor)
	return s.allocateState()
}

// allocateState gives each of the model's states memory for its value and for its next one.
func (s *RunState) allocateState() error {
	e := s.executor
	g := e.plan.Graph
	shapes := g.Shapes(g.Inputs[len(g.Inputs)-s.model.states:])
	floats := 0
	for _, shape := range shapes {
		floats += shape.Size()
	}
	memory, err := e.memory[ir.Host].device.Alloc(int(dtype.Float32.Bytes(2 * floats)))
	if err != nil {
		return err
	}
	s.memory = memory
	e.reporter.monitor.Hold(ForActivations, int64(len(memory)))
	rest := dtype.View[float32](memory)
	for _, shape := range shapes {
		size := shape.Size()
		s.sample.state = append(s.sample.state, rest[:size])
		s.sample.next = append(s.sample.next, rest[size:2*size])
		rest = rest[2*size:]
	}
	return nil
}

// Run takes one sample's inputs, and fills its outputs. A nil output is left out.
func (s *RunState) Run(inputs, outputs [][]float32) error {
	m := s.model
	m.mutex.RLock()
	defer m.mutex.RUnlock()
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
	one.inputs, one.outputs = nil, nil
	if err == nil {
		one.state, one.next = one.next, one.state
	}
	return err
}

// checkSizes checks that the values fill the operands. kind is "input" or "output", and only outputs may be nil.
func checkSizes(kind string, values [][]float32, g *ir.Graph, ids []ir.OperandID) error {
	if len(values) != len(ids) {
		return fmt.Errorf("the model has %d %ss, not %d", len(ids), kind, len(values))
	}
	for i, id := range ids {
		leftOut := id == ir.None || kind == "output" && values[i] == nil
		if !leftOut && len(values[i]) != g.Shape(id).Size() {
			return fmt.Errorf("%s %d has shape %v, which is not %d values", kind, i, g.Shape(id), len(values[i]))
		}
	}
	return nil
}

// Reset forgets the state, so that the next run is a first one.
func (s *RunState) Reset() {
	s.model.mutex.RLock()
	defer s.model.mutex.RUnlock()
	clear(s.memory)
}

// Close frees the run state. Closing again does nothing.
func (s *RunState) Close() error {
	m := s.model
	m.mutex.Lock()
	defer m.mutex.Unlock()
	if !m.runStates[s] {
		return nil
	}
	delete(m.runStates, s)
	return s.free()
}

func (s *RunState) free() (err error) {
	if s.memory != nil {
		s.executor.reporter.monitor.Hold(ForActivations, -int64(len(s.memory)))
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
	copy(dst, atJoined(s.inputs, s.state, input))
	return nil
}

func (s *oneSample) Output(_, output int, values, _ []float32) error {
	copy(atJoined(s.outputs, s.next, output), values)
	return nil
}

// atJoined returns the i-th element of the two lists, taken one after the other.
func atJoined(first, second [][]float32, i int) []float32 {
	if i < len(first) {
		return first[i]
	}
	return second[i-len(first)]
}
