package exec

import (
	"errors"
	"fmt"
	"slices"

	"github.com/hone/hone/compiler"
	"github.com/hone/hone/dtype"
	"github.com/hone/hone/exec/internal/pool"
	"github.com/hone/hone/ir"
)

// RunState is the activations of one run of a model, and the state of its stateful ops. One goroutine at a time may
// use it.
type RunState struct {
	model    *Model
	executor *Executor
	// inputs and outputs are the arena's memory for those of the plan, and nil for an absent one. The states come last.
	inputs, outputs [][]float32
	// splits says that some op has several partitions.
	splits bool
	// closed is guarded by the model's mutex.
	closed bool
	// memory has the values of the states, and states divides it. A run that fails leaves them as they were.
	memory []byte
	states [][]float32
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
	s.inputs = a.firstSamples(e.plan.Graph.Inputs)
	s.outputs = a.firstSamples(e.plan.Graph.Outputs)
	stages := slices.Concat(a.sections[compiler.Prefix], a.sections[compiler.Forward])
	s.splits = slices.ContainsFunc(stages, func(s stage) bool { return s.job != nil })
	return s.allocateState()
}

// allocateState gives each of the model's states its memory.
func (s *RunState) allocateState() error {
	e := s.executor
	states := s.inputs[len(s.inputs)-s.model.states:]
	floats := 0
	for _, state := range states {
		floats += len(state)
	}
	memory, err := e.memory[ir.Host].device.Alloc(int(dtype.Float32.Bytes(floats)))
	if err != nil {
		return err
	}
	s.memory = memory
	e.reporter.monitor.Hold(ForActivations, int64(len(memory)))
	rest := dtype.View[float32](memory)
	for _, state := range states {
		s.states = append(s.states, rest[:len(state)])
		rest = rest[len(state):]
	}
	return nil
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
	copyEach(s.inputs, inputs)
	copyEach(s.inputs[len(inputs):], s.states)
	if err := s.compute(); err != nil {
		return err
	}
	outputs := len(s.outputs) - len(s.states)
	for i, values := range s.outputs[:outputs] {
		visit(i, values)
	}
	copyEach(s.states, s.outputs[outputs:])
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

// copyEach copies each of src, for which dst has room.
func copyEach(dst, src [][]float32) {
	for i, values := range src {
		copy(dst[i], values)
	}
}

// checkSizes checks that the values fill the memory of the operands that are not state. kind is "input" or
// "output", and only outputs may be nil.
func (s *RunState) checkSizes(kind string, values, memory [][]float32, ids []ir.OperandID) error {
	memory = memory[:len(memory)-len(s.states)]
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
	clear(s.memory)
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
