package exec

import (
	"errors"
	"fmt"
	"sync"

	"github.com/hone/hone/backend"
	"github.com/hone/hone/compiler"
	"github.com/hone/hone/exec/internal/pool"
	"github.com/hone/hone/ir"
	"github.com/hone/hone/ir/train"
)

// ErrClosed is returned by a run state after its Close, or its model's.
var ErrClosed = errors.New("the compiled model is closed")

// Model is a graph compiled for prediction, with its weights. Many goroutines may use it at once, each through a
// [RunState] of its own.
type Model struct {
	// weights never runs a sample. It holds what the run states share, and the workers.
	weights *Executor
	parts   []*backend.ContextData
	// states is the number of inputs, and of outputs, that are state.
	states int

	team team

	// mutex is held for reading by each run, and guards runStates, which is nil once the model is closed.
	mutex     sync.RWMutex
	runStates map[*RunState]bool
}

// NewModel is [NewParallelModel] with one thread: each run stays on its caller's goroutine.
func NewModel(g *ir.Graph, states int, backends []backend.Backend, monitor *Monitor) (*Model, error) {
	return NewParallelModel(g, states, compiler.Options{Backends: backends, Threads: 1}, monitor)
}

// NewParallelModel compiles g, which it leaves unchanged. A run that has the model to itself is spread over the
// options' threads, where that is faster.
//
// The state of g's stateful ops carries over from run to run. If g already has an [ir.KeptState], states is the number
// of inputs and of outputs that this has added, and they carry over too. The monitor may be nil. Run states call its
// observers concurrently.
func NewParallelModel(g *ir.Graph, states int, options compiler.Options, monitor *Monitor) (*Model, error) {
	if states < 0 || states > min(len(g.Inputs), len(g.Outputs)) {
		return nil, fmt.Errorf("a graph of %d inputs and %d outputs cannot have %d states",
			len(g.Inputs), len(g.Outputs), states)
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
	options.States = states + added
	plan, err := compileForOneSample(forward, options, false)
	if err != nil {
		return nil, err
	}
	weights, err := New(plan)
	if err != nil {
		return nil, err
	}
	weights.Report(monitor)
	return &Model{
		weights:   weights,
		parts:     contextData(plan),
		states:    states + added,
		team:      team{tuner: pool.Tuner{Impartial: true}},
		runStates: map[*RunState]bool{},
	}, nil
}

// Close waits for the runs under way, and frees the model and its run states.
func (m *Model) Close() (err error) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	if m.runStates == nil {
		return nil
	}
	for s := range m.runStates {
		err = errors.Join(err, s.free())
	}
	m.runStates = nil
	return errors.Join(err, m.weights.Close())
}
