package params

import (
	"maps"
	"slices"

	"github.com/hone/hone/internal/modelfile"
	"github.com/hone/hone/ir"
)

// Computed has a function for each of some weights, by name, that returns its values. Each call may work them out
// anew, so that a model's filters never lie in memory as floats all at once.
type Computed = map[string]func() []float32

// Given returns the function of a [Computed] for values that are at hand.
func Given(values []float32) func() []float32 { return func() []float32 { return values } }

// written returns the weights and the adapters' matrices that may differ from the file's.
func (s *Store) written() map[string][]float32 {
	weights := maps.Clone(s.changed)
	if s.holder != nil {
		for _, name := range s.holder.Names() {
			weights[name] = s.holder.Weight(name)
		}
	}
	return weights
}

// addsAnything reports whether an adapter with that up matrix changes its filter.
func addsAnything(up []float32) bool {
	return slices.ContainsFunc(up, func(x float32) bool { return x != 0 })
}

// Merged returns the weights that may differ from the file's, with each adapter added to its filter.
func (s *Store) Merged() Computed {
	weights := s.written()
	merged := Computed{}
	for name, values := range weights {
		merged[name] = Given(values)
	}
	for name, a := range s.adapters {
		delete(merged, a.Down())
		delete(merged, a.Up())
		if addsAnything(weights[a.Up()]) {
			merged[name] = func() []float32 { return a.merge(weights[a.Down()], weights[a.Up()]) }
		}
	}
	return merged
}

// Differing returns the merged weights that do differ from the file's, as those with an adapter that adds do.
func (s *Store) Differing() Computed {
	weights := s.Merged()
	maps.DeleteFunc(weights, func(name string, values func() []float32) bool {
		_, adapted := s.adapters[name]
		return !adapted && slices.Equal(values(), s.inFile(name))
	})
	return weights
}

// UnadaptedGraph returns a copy of a variant's graph that has the current weights, but no adapters.
func (s *Store) UnadaptedGraph(v *modelfile.Variant) *ir.Graph {
	graph := v.Clone()
	for name, values := range s.written() {
		if id, ok := v.Operand(name); ok {
			graph.Operands[id].SetValues(values)
		}
	}
	return graph
}

// Graph returns a copy of a variant's graph that computes with the current weights. Adapters that add anything are
// beside their filters, which stay as they are stored. The variant's operands keep their IDs.
func (s *Store) Graph(v *modelfile.Variant) *ir.Graph {
	graph := s.UnadaptedGraph(v)
	weights := s.written()
	adapters := slices.DeleteFunc(s.Trainable(v).Adapters, func(a Adapter) bool { return !addsAnything(weights[a.Up()]) })
	if len(adapters) == 0 {
		return graph
	}
	if _, err := attach(graph, adapters, func(name string) []float32 { return weights[name] }); err != nil {
		panic(err) // an adapter's shapes follow from its layer's, which are valid
	}
	return graph
}
