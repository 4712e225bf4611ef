package params

import (
	"fmt"
	"slices"

	"github.com/hone/hone/internal/modelfile"
	"github.com/hone/hone/ir"
	"github.com/hone/hone/tflite"
)

// Trainable is what a selection comes to in one variant.
type Trainable struct {
	// Operands is sorted. It includes the filters that change through adapters.
	Operands []ir.OperandID
	// Adapters is in the order of the variant's constants.
	Adapters []Adapter
}

// Has reports whether an operand trains, itself or through an adapter.
func (t Trainable) Has(id ir.OperandID) bool {
	_, found := slices.BinarySearch(t.Operands, id)
	return found
}

// MovesItself reports whether an operand trains with no adapter.
func (t Trainable) MovesItself(id ir.OperandID) bool {
	return t.Has(id) && !slices.ContainsFunc(t.Adapters, func(a Adapter) bool { return a.Filter == id })
}

// Selection returns what trains.
func (s *Store) Selection() Selection { return s.selection }

// SelectionVersion is raised each time that what trains is chosen.
func (s *Store) SelectionVersion() Version { return s.selectionVersion }

// Select chooses what trains. No weight may be on loan.
func (s *Store) Select(selection Selection) error {
	base := s.model.Base()
	if err := selection.operators.check(base.Operators); err != nil {
		return err
	}
	s.selection = selection
	s.selectionVersion++
	s.adapters = map[string]Adapter{}
	s.startAdapters(s.Trainable(base).Adapters)
	return nil
}

// HeadSelection returns the selection under which only the head is solved for. That keeps any adapters that have
// trained, as what they have learned is in the model only while they are selected.
func (s *Store) HeadSelection() Selection {
	for _, a := range s.adapters {
		if addsAnything(s.Get(a.Up())) {
			return s.selection
		}
	}
	return HeadOnly
}

// startAdapters gives first values to the adapters that have none. They add nothing to their filters yet.
func (s *Store) startAdapters(adapters []Adapter) {
	for _, a := range adapters {
		s.adapters[a.Name] = a
		if s.changed[a.Down()] == nil {
			s.changed[a.Down()], s.changed[a.Up()] = a.initialValues(s.seed)
		}
	}
}

// Trainable works out what trains in a variant. The head is among it if it is new, or if adapters train.
// Adapters leave an embedding table alone, though, even where it is also the head's filter.
func (s *Store) Trainable(v *modelfile.Variant) Trainable {
	return s.trainableIn(v.Graph, s.formerLayers)
}

func (s *Store) trainableIn(g *tflite.Graph, formerLayers bool) Trainable {
	if formerLayers {
		g = withFormerLayers(g)
	}
	t := Trainable{Operands: s.selection.Operands(g)}
	head := HeadOnly.Operands(g)
	usesLoRA := s.selection.lora.rank > 0
	if usesLoRA {
		filters := slices.DeleteFunc(t.Operands, func(id ir.OperandID) bool { return slices.Contains(head, id) })
		t = Trainable{Adapters: s.selection.lora.adapters(g, filters)}
	}
	if t.Adapters != nil && !formerLayers && s.model.NewClasses() == nil {
		head = slices.DeleteFunc(head, func(id ir.OperandID) bool { return isLookedUp(g.Graph, id) })
	}
	for _, a := range t.Adapters {
		t.Operands = append(t.Operands, a.Filter)
	}
	if usesLoRA || s.model.NewClasses() != nil {
		t.Operands = append(t.Operands, head...)
	}
	slices.Sort(t.Operands)
	t.Operands = slices.Compact(t.Operands)
	return t
}

// isLookedUp reports whether a constant is a table from which the model gathers rows.
func isLookedUp(g *ir.Graph, constant ir.OperandID) bool {
	derived := g.Downstream([]ir.OperandID{constant})
	return slices.ContainsFunc(g.Nodes, func(node ir.Node) bool {
		_, gathers := node.Op.(ir.Gather)
		return gathers && derived[node.In[0]] && g.Scope(node.In[0]) == ir.Shared
	})
}

// Adapt gives all its adapters to a result of [Store.UnadaptedGraph]. It returns the operands that an optimizer moves,
// by name.
func (s *Store) Adapt(v *modelfile.Variant, graph *ir.Graph) (map[string]ir.OperandID, error) {
	trainable := s.Trainable(v)
	s.startAdapters(trainable.Adapters) // the base variant may lack layers that others have
	moved, err := attach(graph, trainable.Adapters, s.Get)
	if err != nil {
		return nil, err
	}
	for _, c := range v.Constants {
		if trainable.Has(c.Operand) {
			moved[c.Name] = c.Operand
		}
	}
	for _, a := range trainable.Adapters {
		delete(moved, a.Name)
	}
	return moved, nil
}

// Info describes a constant of real numbers, or one of an adapter's matrices.
type Info struct {
	Name  string
	Shape []int
	// Type is how the file stores it.
	Type   string
	Trains bool
}

// List describes the base variant's constants in the order of its ops. Weights are those of layers and any others
// that train, with an adapter's two matrices after its filter.
func (s *Store) List() (weights, others []Info) {
	base := s.model.Base()
	trainable := s.Trainable(base)
	for _, c := range base.Constants {
		a, adapted := s.adapters[c.Name]
		info := Info{Name: c.Name, Shape: base.Shape(c.Operand).Clone(), Type: c.Type}
		info.Trains = trainable.Has(c.Operand) && !adapted
		switch {
		case adapted:
			down := Info{Name: a.Down(), Shape: a.downShape(), Type: "float32", Trains: true}
			up := Info{Name: a.Up(), Shape: a.upShape(), Type: "float32", Trains: true}
			weights = append(weights, info, down, up)
		case info.Trains || c.Layer != tflite.NoLayer:
			weights = append(weights, info)
		default:
			others = append(others, info)
		}
	}
	return weights, others
}

// CheckValues says why a user may not give a weight these values, or returns nil.
func (s *Store) CheckValues(name string, values []float32) error {
	if !s.has(name) {
		return unknownWeight(name)
	}
	weights, _ := s.List()
	index := slices.IndexFunc(weights, func(w Info) bool { return w.Name == name && w.Trains })
	if index < 0 {
		return fmt.Errorf("weight %q is frozen", name)
	}
	if shape := ir.Shape(weights[index].Shape); len(values) != shape.Size() {
		return fmt.Errorf("weight %q has shape %v, which %d values do not fill", name, shape, len(values))
	}
	if !AllFinite(values) {
		return fmt.Errorf("the values for weight %q are not all finite", name)
	}
	return nil
}
