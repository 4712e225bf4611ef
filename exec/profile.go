package exec

import (
	"slices"
	"time"

	"github.com/hone/hone/compiler"
	"github.com/hone/hone/ir"
)

// The executor's own kernels belong to no node.
const (
	dataNode = -1 - iota
	optimizerNode
)

// Timing is the time that all workers together spent in one node's kernels.
type Timing struct {
	// Op is the node's op, or "Data" for reading the batch, or "Optimizer".
	Op string
	// Source and Shape, that of the first output, are zero for those two.
	Source  ir.Source
	Shape   ir.Shape
	Section compiler.Section
	Elapsed time.Duration
}

// StartProfile times every kernel from now on.
func (e *Executor) StartProfile() { e.profiling = true }

// Profile returns the times since StartProfile, in the order of the plan, with the data first and the optimizer last.
func (e *Executor) Profile() []Timing {
	elapsed := map[int]time.Duration{}
	stages := slices.Clone(e.update.stages)
	for _, a := range e.arenas {
		stages = slices.Concat(stages, slices.Concat(a.sections[:]...), a.loadInputs, a.loadTargets, a.store)
	}
	for _, s := range stages {
		for _, t := range s.tasks {
			elapsed[t.Node] += t.elapsed
		}
	}
	g := e.plan.Graph
	timings := []Timing{{Op: "Data", Section: compiler.Prefix, Elapsed: elapsed[dataNode]}}
	for i, node := range g.Nodes {
		timing := Timing{Op: node.Op.Name(), Source: node.Source, Section: e.plan.Steps[i].Section, Elapsed: elapsed[i]}
		for id := range ir.Present(node.Out) {
			timing.Shape = g.Shape(id)
			break
		}
		timings = append(timings, timing)
	}
	timings = append(timings, Timing{Op: "Optimizer", Section: compiler.Finish, Elapsed: elapsed[optimizerNode]})
	return slices.DeleteFunc(timings, func(t Timing) bool { return t.Elapsed == 0 })
}
