// Package params owns the values of a model's weights, and says which of them train.
package params

import (
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/hone/hone/internal/modelfile"
)

// Version tells one state of a [Store] from all its others. Whatever is derived from the weights, such as a compiled
// program, a calibration or a checkpoint, notes the version that it was made for, and is out of date under any other.
type Version uint64

// Holder keeps some weights on a store's behalf: it is a training program, which has them in its kernels' layouts.
type Holder interface {
	// Names lists the weights that it holds.
	Names() []string
	// Weight returns a weight's row-major values, or nil if it does not hold that one. They last until it runs.
	Weight(name string) []float32
	// SetWeight replaces the values of a weight that it holds.
	SetWeight(name string, values []float32) error
}

// Store has the current value of each weight and adapter, by name. It lends those that train to a holder, which
// reports each of its writes. The slices that the store returns must not be written, and last until the holder next
// runs.
type Store struct {
	model *modelfile.Model
	seed  uint64

	// A value is the holder's if there is one that has it, else the one in changed, else the file's.
	holder  Holder
	changed map[string][]float32
	// version is raised by each write. loaded is the version at which all values were the file's.
	version, loaded Version
	imported        bool

	selection        Selection
	selectionVersion Version
	// formerLayers says that selections follow the rules of an older checkpoint or file of weights.
	formerLayers bool
	// adapters has those of the selection, by their filters' names.
	adapters map[string]Adapter
}

// NewStore starts from the file's values. The seed gives adapters their first ones.
func NewStore(model *modelfile.Model, selection Selection, seed uint64) (*Store, error) {
	s := &Store{model: model, seed: seed, selection: selection}
	return s, s.Reset()
}

// Reset goes back to the values of the model's file, which may be a new one. No weight may be on loan.
func (s *Store) Reset() error {
	s.changed = map[string][]float32{}
	s.version++
	s.loaded = s.version
	return s.Select(s.selection)
}

// Version returns the version of the weights' values.
func (s *Store) Version() Version { return s.version }

// Modified reports whether any value has been written since they were the file's.
func (s *Store) Modified() bool { return s.version != s.loaded }

// Imported reports whether values have come from a file of weights. They then stand for data that lies elsewhere.
func (s *Store) Imported() bool { return s.imported }

// Lend leaves some weights to a holder, which has their current values, until [Store.Reclaim].
func (s *Store) Lend(holder Holder) { s.holder = holder }

// Updated raises the version. The holder calls it whenever it writes its weights.
func (s *Store) Updated() { s.version++ }

// Reclaim copies the holder's weights back, if there is one. Their values stay as they are.
func (s *Store) Reclaim() {
	if s.holder == nil {
		return
	}
	for _, name := range s.holder.Names() {
		s.changed[name] = slices.Clone(s.holder.Weight(name))
	}
	s.holder = nil
}

// Get returns a weight's values, or nil if the model has none of that name. An adapted filter comes unmerged.
func (s *Store) Get(name string) []float32 {
	if s.holder != nil {
		if values := s.holder.Weight(name); values != nil {
			return values
		}
	}
	if values := s.changed[name]; values != nil {
		return values
	}
	return s.inFile(name)
}

// Copy returns a copy of a weight's values.
func (s *Store) Copy(name string) ([]float32, error) {
	values := s.Get(name)
	if values == nil {
		return nil, unknownWeight(name)
	}
	return slices.Clone(values), nil
}

func unknownWeight(name string) error { return fmt.Errorf("the model has no weight %q", name) }

// has reports whether [Store.Get] knows a name.
func (s *Store) has(name string) bool {
	_, inFile := s.model.Base().Operand(name)
	return inFile || s.changed[name] != nil
}

// inFile returns the values that the model's file has for a constant, or nil.
func (s *Store) inFile(name string) []float32 {
	base := s.model.Base()
	if id, ok := base.Operand(name); ok {
		return base.Operands[id].Values()
	}
	return nil
}

// Set replaces a weight's values, and may keep the slice. While there is a holder, only its weights can change.
func (s *Store) Set(name string, values []float32) error {
	if s.holder != nil && !slices.Contains(s.holder.Names(), name) {
		return fmt.Errorf("weight %q is frozen, as the loss does not depend on it", name)
	}
	s.version++
	if s.holder != nil {
		return s.holder.SetWeight(name, values)
	}
	s.changed[name] = values
	return nil
}

// Import takes the values of a file of weights, and keeps the slices. No weight may be on loan.
func (s *Store) Import(weights map[string][]float32) {
	maps.Copy(s.changed, weights)
	s.imported = true
	s.version++
}

// Unheld returns the weights and adapters that may differ from the file's, less those that the holder has.
func (s *Store) Unheld() map[string][]float32 {
	weights := maps.Clone(s.changed)
	if s.holder != nil {
		for _, name := range s.holder.Names() {
			delete(weights, name)
		}
	}
	return weights
}

// AllFinite reports whether no value is NaN or infinite.
func AllFinite(values []float32) bool {
	return !slices.ContainsFunc(values, func(x float32) bool { return !Finite(float64(x)) })
}

// Finite reports whether a number is one that a float32 can hold.
func Finite(x float64) bool { return math.Abs(x) <= math.MaxFloat32 }
