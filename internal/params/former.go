package params

import (
	"maps"
	"slices"

	"github.com/hone/hone/tflite"
)

// Version 1 of checkpoints and of files of weights began with other rules for what trains: see
// [tflite.Constant.FormerLayer]. Such a file lists its weights, which shows the rules that it was written under.

// NeedsFormerLayers reports whether a file that has the named weights was written under the former rules, and these
// differ for the selection.
func (s *Store) NeedsFormerLayers(names []string) bool {
	if s.formerLayers {
		return false
	}
	base := s.model.Base()
	now, former := s.trainableIn(base.Graph, false), s.trainableIn(base.Graph, true)
	var onlyNow, onlyFormer []string
	for _, c := range base.Constants {
		switch trains, trained := now.MovesItself(c.Operand), former.MovesItself(c.Operand); {
		case trains && !trained:
			onlyNow = append(onlyNow, c.Name)
		case trained && !trains:
			onlyFormer = append(onlyFormer, c.Name)
		}
	}
	listed := func(name string) bool { return slices.Contains(names, name) }
	if onlyFormer != nil {
		return slices.ContainsFunc(onlyFormer, listed)
	}
	return onlyNow != nil && len(names) > 0 && !slices.ContainsFunc(onlyNow, listed)
}

// UseFormerLayers makes this and every later selection follow the former rules. It drops the adapters that those have
// no place for. No weight may be on loan.
func (s *Store) UseFormerLayers() error {
	adapters := s.adapters
	s.formerLayers = true
	if err := s.Select(s.selection); err != nil {
		return err
	}
	for name, a := range adapters {
		if _, kept := s.adapters[name]; !kept {
			delete(s.changed, a.Down())
			delete(s.changed, a.Up())
		}
	}
	return nil
}

// FormerWeights is the weights that [Store.List] would give after [Store.UseFormerLayers]. It changes nothing.
func (s *Store) FormerWeights() ([]Info, error) {
	trial := *s
	trial.changed = maps.Clone(s.changed)
	err := trial.UseFormerLayers()
	weights, _ := trial.List()
	return weights, err
}

// withFormerLayers returns a shallow copy of a graph whose constants have their former layers.
func withFormerLayers(g *tflite.Graph) *tflite.Graph {
	former := *g
	former.Constants = slices.Clone(g.Constants)
	for i, c := range g.Constants {
		former.Constants[i].Layer = c.FormerLayer
		former.Constants[i].Bias = c.FormerBias
	}
	return &former
}
