package exec

import (
	"errors"
	"fmt"
	"slices"

	"github.com/hone/hone/compiler"
	"github.com/hone/hone/exec/internal/pool"
	"github.com/hone/hone/ir"
)

// RunState is the activations of one run of a model, and the state of its stateful ops. One goroutine at a time may
// use it.
type RunState struct {
	model    *Model
	executor *Executor
	// inputs and outputs are the arena's memory for those of the caller, and nil for an absent one.
	inputs, outputs [][]float32
	// splits says that some op has several partitions.
	splits bool
	// closed is guarded by the model's mutex.
	closed bool
	// memory has the values of the states. A run that fails leaves them as they were.
	memory []byte
	states []state
}

// state is a value that one run leaves for the next.
type state struct {
	// value is its part of the run state's memory. input and output are the arena's.
	value, input, output []byte
	// zero is the byte that its first value is filled with.
	zero byte
}

// NewRunState returns a run state whose next run is its first.
func (m *Model) NewRunState() (*RunState, error) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	if m.runStates == nil {
		return nil, ErrClosed
	}
	s := &RunState{model: m, executor: newExecutor(m.weights.plan, m.weights.pool)}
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
	a := e.arenas[0]
	g := e.plan.Graph
	s.inputs = a.firstSamples(g.Inputs[:len(g.Inputs)-m.states])
	s.outputs = a.firstSamples(g.Outputs[:len(g.Outputs)-m.states])
	stages := slices.Concat(a.sections[compiler.Prefix], a.sections[compiler.Forward])
	s.splits = slices.ContainsFunc(stages, func(s stage) bool { return s.job != nil })
	return s.allocateState()
}

// allocateState gives each of the model's states its memory.
func (s *RunState) allocateState() error {
	e := s.executor
	g := e.plan.Graph
	bytes := 0
	for i, id := range g.Inputs[len(s.inputs):] {
		input, output := e.tensor(id), e.tensor(g.Outputs[len(s.outputs)+i])
		s.states = append(s.states, state{
			input: input.Memory[:input.Stride], output: output.Memory[:input.Stride], zero: input.Quant.ZeroPoint,
		})
		bytes += input.Stride
	}
	memory, err := e.memory[ir.Host].device.Alloc(bytes)
	if err != nil {
		return err
	}
	s.memory = memory
	e.reporter.monitor.Hold(ForActivations, int64(len(memory)))
	for i := range s.states {
		state := &s.states[i]
		state.value, memory = memory[:len(state.input)], memory[len(state.input):]
	}
	s.clearState()
	return nil
}

func (s *RunState) clearState() {
	for _, state := range s.states {
		state.value[0] = state.zero
		for done := 1; done < len(state.value); {
			done += copy(state.value[done:], state.value[:done])
		}
	}
}

// Run takes one sample's inputs, and fills its outputs. A nil output is left out.
func (s *RunState) Run(inputs, outputs [][]float32) error {
	if err := s.checkSizes("output", outputs, s.outputs, s.executor.plan.Graph.Outputs); err != nil {
		return err
	}
	return s.RunAndVisit(inputs, func(output int, values []float32) { copy(outputs[output], values) })
}

// RunAndVisit is Run for a caller that takes the outputs from where they are. Their values last for the visit, which
// must not use the model.
func (s *RunState) RunAndVisit(inputs [][]float32, visit func(output int, values []float32)) error {
	s.model.mutex.RLock()
	defer s.model.mutex.RUnlock()
	if s.closed {
		return ErrClosed
	}
	if err := s.checkSizes("input", inputs, s.inputs, s.executor.plan.Graph.Inputs); err != nil {
		return err
	}
	for i, values := range inputs {
		copy(s.inputs[i], values)
	}
	for i := range s.states {
		copy(s.states[i].input, s.states[i].value)
	}
	if err := s.compute(); err != nil {
		return err
	}
	for i, values := range s.outputs {
		visit(i, values)
	}
	for i := range s.states {
		copy(s.states[i].value, s.states[i].output)
	}
	return nil
}

// compute takes the arena from its inputs to its outputs.
func (s *RunState) compute() error {
	if s.splits {
		return s.model.team.run(s.forward)
	}
	return s.forward(pool.Serial)
}

func (s *RunState) forward(mode pool.Mode) error {
	e := s.executor
	e.mode = mode
	w, a := &e.workers[0], e.arenas[0]
	at := position{count: 1, shards: 1}
	if err := e.runLayers(w, a, at, a.sections[compiler.Prefix]); err != nil {
		return err
	}
	return e.runLayers(w, a, at, a.sections[compiler.Forward])
}

// checkSizes checks that the values fill the memory of the operands that are not state. kind is "input" or
// "output", and only outputs may be nil.
func (s *RunState) checkSizes(kind string, values, memory [][]float32, ids []ir.OperandID) error {
	if len(values) != len(memory) {
		return fmt.Errorf("the model has %d %ss, not %d", len(memory), kind, len(values))
	}
	for i, given := range values {
		fits := len(given) == len(memory[i]) || ids[i] == ir.None || kind == "output" && given == nil
		if !fits {
			shape := s.executor.Shape(ids[i])
			return fmt.Errorf("%s %d has shape %v, which is not %d values", kind, i, shape, len(given))
		}
	}
	return nil
}

// Reset forgets the state, so that the next run is a first one.
func (s *RunState) Reset() {
	if s.model.states == 0 {
		return
	}
	s.model.mutex.RLock()
	defer s.model.mutex.RUnlock()
	if !s.closed {
		s.clearState()
	}
}

// Close frees the run state. Closing again does nothing.
func (s *RunState) Close() error {
	m := s.model
	m.mutex.Lock()
	defer m.mutex.Unlock()
	if s.closed {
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
	s.closed = true
	return errors.Join(err, s.executor.free())
}
