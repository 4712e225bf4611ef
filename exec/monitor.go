package exec

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hone/hone/compiler"
	"github.com/hone/hone/ir"
)

// EventKind says what happened.
type EventKind string

// The kinds of event.
const (
	// OpBegan and OpEnded surround an eager op, or one worker's call of a compiled kernel.
	OpBegan EventKind = "op began"
	OpEnded EventKind = "op ended"
	// LayerBegan and LayerEnded surround a layer's forward pass: a named function of eager ops,
	// or a compiled model's op on one micro-batch.
	LayerBegan EventKind = "layer began"
	LayerEnded EventKind = "layer ended"
	// Created is raised for each eager tensor.
	Created EventKind = "created"
	// Copied is raised when values are moved and nothing is computed: into or out of a tensor, between devices,
	// between types or between layouts.
	Copied EventKind = "copied"
)

// Event is what an observer is told. It must not change the slices, and Values lasts only for the call.
type Event struct {
	Kind EventKind
	// Op is the op's name. Compiled steps also have "Data", for reading the batch, and "Optimizer".
	Op string
	// Source names the layer.
	Source ir.Source
	// Section and Node give a compiled op's place in its plan.
	Section compiler.Section
	Node    int
	// Backend names the one that runs the op.
	Backend string
	// In has the shapes of the inputs, and Shape that of the first result. They are those of one sample.
	In    []ir.Shape
	Shape ir.Shape
	// Values has the float result of a layer or an eager op, or at LayerBegan an eager layer's input.
	// A quantized one is given as its real values. It is nil where that is not row-major in the host's memory.
	Values []float32
	// Bytes is the memory that was taken or copied. A tensor that borrows its values takes none.
	Bytes int64
	// Elapsed and Err are set when an op or a layer has ended.
	Elapsed time.Duration
	Err     error
}

// Monitor holds observers, and an account of memory. Its zero value is ready, and many goroutines may use it at once.
type Monitor struct {
	// observers is nil while there are none, and its list is never changed.
	observers atomic.Pointer[[]*func(Event)]

	// mutex guards the account, and changes to the observers.
	mutex      sync.Mutex
	held       map[Use]int64
	used, peak int64
}

// Observe calls observer for each event until remove is called. Observers are called in the order in which
// they were added, and the workers of one executor call them one at a time.
func (m *Monitor) Observe(observer func(Event)) (remove func()) {
	if observer != nil {
		m.change(func(list []*func(Event)) []*func(Event) { return append(list, &observer) })
	}
	return func() {
		m.change(func(list []*func(Event)) []*func(Event) {
			return slices.DeleteFunc(list, func(other *func(Event)) bool { return other == &observer })
		})
	}
}

// change replaces the list of observers by an edited copy.
func (m *Monitor) change(edit func([]*func(Event)) []*func(Event)) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	list := edit(slices.Clone(m.list()))
	if len(list) > 0 {
		m.observers.Store(&list)
	} else {
		m.observers.Store(nil)
	}
}

func (m *Monitor) list() []*func(Event) {
	if list := m.observers.Load(); list != nil {
		return *list
	}
	return nil
}

// Observed reports whether m, which may be nil, has an observer. No event is made otherwise.
func (m *Monitor) Observed() bool { return m != nil && m.observers.Load() != nil }

// Raise calls each observer with an event.
func (m *Monitor) Raise(event Event) {
	for _, observer := range m.list() {
		(*observer)(event)
	}
}
