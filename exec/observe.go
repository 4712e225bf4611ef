package exec

import (
	"sync"
	"time"

	"github.com/hone/hone/backend"
	"github.com/hone/hone/compiler"
	"github.com/hone/hone/dtype"
	"github.com/hone/hone/ir"
)

// The executor's own kernels belong to no node.
const (
	dataNode = -1 - iota
	optimizerNode
)

// reporter is what an executor needs to report to a monitor.
type reporter struct {
	// monitor is nil unless [Executor.Report] has given one.
	monitor *Monitor
	// raising lets one worker at a time call the observers.
	raising sync.Mutex
	// events describes each node. It is made once, for the first observer.
	events     []Event
	makeEvents sync.Once
}

// Report makes the executor raise its events on m, and moves its memory to m's account. With nil it stops reporting.
func (e *Executor) Report(m *Monitor) {
	if m == e.reporter.monitor {
		return
	}
	for use, bytes := range e.bytesByUse() {
		e.reporter.monitor.Hold(use, -bytes)
		m.Hold(use, bytes)
	}
	e.reporter.monitor = m
}

// describe returns what all events of a node have in common.
func (e *Executor) describe(node int) Event {
	switch node {
	case dataNode:
		return Event{Op: "Data", Section: compiler.Prefix, Node: node}
	case optimizerNode:
		return Event{Op: "Optimizer", Section: compiler.Finish, Node: len(e.plan.Graph.Nodes)}
	}
	e.reporter.makeEvents.Do(func() { e.reporter.events = describeNodes(e.plan) })
	return e.reporter.events[node]
}

func describeNodes(plan *compiler.Plan) []Event {
	g := plan.Graph
	events := make([]Event, len(g.Nodes))
	for i, node := range g.Nodes {
		event := Event{
			Op:      node.Op.Name(),
			Source:  node.Source,
			Section: plan.Steps[i].Section,
			Node:    i,
			Backend: plan.Backends[node.Backend].Name(),
		}
		for id := range ir.Present(node.In) {
			event.In = append(event.In, g.Shape(id).Clone())
		}
		for id := range ir.Present(node.Out) {
			event.Shape = g.Shape(id).Clone()
			break
		}
		events[i] = event
	}
	return events
}

func (e *Executor) raise(kind EventKind, event Event) {
	event.Kind = kind
	e.reporter.raising.Lock()
	defer e.reporter.raising.Unlock()
	e.reporter.monitor.Raise(event)
}

// observeTask runs a task between its events.
func (e *Executor) observeTask(t *task, r *backend.Run) error {
	event := e.describe(t.Node)
	e.raise(OpBegan, event)
	start := time.Now()
	event.Err = t.Run(r)
	event.Elapsed = time.Since(start)
	e.raise(OpEnded, event)
	if t.Node >= 0 && t.part == 0 && event.Err == nil {
		node := e.plan.Graph.Nodes[t.Node]
		switch node.Op.(type) {
		case ir.Copy, ir.Convert, ir.Permute:
			event.Bytes = int64(r.Count) * int64(e.tensor(node.Out[0]).Stride)
			e.raise(Copied, event)
		}
	}
	return event.Err
}

// runLayers is runStages for a forward section, with events around the stages of each of the model's ops.
func (e *Executor) runLayers(w *worker, a *arena, at position, stages []stage) error {
	if !e.reporter.monitor.Observed() {
		return e.runStages(w, at, stages)
	}
	sourceOf := func(s stage) ir.Source { return e.plan.Graph.Nodes[s.node()].Source }
	for len(stages) > 0 {
		count := 1
		for count < len(stages) && sourceOf(stages[count]) == sourceOf(stages[0]) {
			count++
		}
		if err := e.observeLayer(w, a, at, stages[:count]); err != nil {
			return err
		}
		stages = stages[count:]
	}
	return nil
}

// observeLayer runs the stages of one of the model's ops between its events.
func (e *Executor) observeLayer(w *worker, a *arena, at position, stages []stage) error {
	began := e.describe(stages[0].node())
	ended := e.describe(stages[len(stages)-1].node())
	ended.In = began.In

	e.raise(LayerBegan, began)
	start := time.Now()
	ended.Err = e.runStages(w, at, stages)
	ended.Elapsed = time.Since(start)

	if ended.Err == nil {
		ended.Values = w.realValues(a.tensors[e.plan.Graph.Nodes[ended.Node].Out[0]])
	}
	e.raise(LayerEnded, ended)
	return ended.Err
}

// realValues returns the values that a tensor has in the worker's run, or nil if they are not row-major floats or
// levels in the host's memory. They last until the next call.
func (w *worker) realValues(t *backend.Tensor) []float32 {
	switch {
	case t.Place != ir.Host || t.Layout != nil:
		return nil
	case t.Type == dtype.Float32:
		return t.At(&w.run)
	case t.Type != dtype.Uint8 || !t.Quant.IsSet():
		return nil
	}
	levels := t.Bytes(&w.run)
	w.observed = resized(w.observed, len(levels))
	for i, level := range levels {
		w.observed[i] = t.Quant.Real(int(level))
	}
	return w.observed
}
