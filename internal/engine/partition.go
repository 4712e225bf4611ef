package engine

import (
	"maps"
	"slices"

	"github.com/hone/hone/compiler"
	"github.com/hone/hone/internal/modelfile"
	"github.com/hone/hone/ir"
	"github.com/hone/hone/ir/train"
)

// Partition returns the backends' parts of a program for a copy of a variant's graph, without allocating it.
// With losses the program trains, and without them it predicts.
func (e *Engine) Partition(v *modelfile.Variant, graph *ir.Graph, losses []train.Loss) ([]compiler.BackendOps, error) {
	r := request{variant: v, graph: graph, losses: losses}
	if losses != nil {
		trained, err := e.prepareGraph(v, graph, nil)
		if err != nil {
			return nil, err
		}
		r.trainable = slices.Sorted(maps.Values(trained))
	}
	g, err := e.derive(r)
	if err != nil {
		return nil, err
	}
	plan, err := compiler.Compile(g, e.compilerOptions(g))
	if err != nil {
		return nil, err
	}
	return plan.Partition(), nil
}
