package hone

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/hone/hone/ir"
	"github.com/hone/hone/tflite"
)

// Weight describes one of the model's constants of real numbers.
type Weight struct {
	Name  string
	Shape []int
	// Type is how the file stores it, such as "float32" or "int8".
	Type string
	// Trains says that Config.Train selects it.
	Trains bool
}

// Weights lists the model's filters, biases, embeddings, slopes, scales and offsets in the order of its ops,
// and any other constant that Config.Train selects. An adapter's two matrices follow their filter.
func (t *Trainer) Weights() []Weight {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.listConstants(true)
}

// Constants lists the rest, such as input scaling, epsilons, masks, anchors and filter banks.
func (t *Trainer) Constants() []Weight {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.listConstants(false)
}

func (t *Trainer) listConstants(weights bool) (list []Weight) {
	v, adapters := t.base, t.base.adapters
	for _, c := range v.Constants {
		trains := v.trains(c.Operand)
		if weights != (trains || c.Layer != tflite.NoLayer) {
			continue
		}
		list = append(list, Weight{c.Name, v.Shape(c.Operand).Clone(), c.Type, trains})
		if len(adapters) > 0 && adapters[0].Name == c.Name {
			a := adapters[0]
			adapters, list[len(list)-1].Trains = adapters[1:], false
			list = append(list, Weight{a.Down(), a.Shape.With(0, a.Rank), "float32", true}, Weight{a.Up(), []int{a.Shape[0], a.Rank}, "float32", true})
		}
	}
	return list
}

// masters returns the weights and adapters that may differ from the file's. They last until a program runs.
func (t *Trainer) masters() map[string][]float32 {
	weights := maps.Clone(t.changed)
	maps.Copy(weights, t.training.weights())
	return weights
}

// currentWeights is masters with the adapters merged into their filters.
func (t *Trainer) currentWeights() map[string][]float32 {
	weights := t.masters()
	for _, v := range t.views {
		for _, a := range v.adapters {
			if down, up := weights[a.Down()], weights[a.Up()]; down != nil {
				weights[a.Name] = a.Merge(v.Operands[a.Filter].Data, down, up)
				delete(weights, a.Down())
				delete(weights, a.Up())
			}
		}
	}
	return weights
}

// valuesOf returns nil for a name that the model lacks.
func (t *Trainer) valuesOf(name string, masters map[string][]float32) []float32 {
	if id, ok := t.base.operands[name]; ok && masters[name] == nil {
		return t.base.Operands[id].Data
	}
	return masters[name]
}

// Weight returns a copy of a weight's current values, in the file's order of elements. An adapted filter comes unmerged.
func (t *Trainer) Weight(name string) ([]float32, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	values, err := t.weight(name)
	return slices.Clone(values), err
}

func (t *Trainer) weight(name string) ([]float32, error) {
	if t.closed {
		return nil, ErrClosed
	}
	if p := t.training; p != nil {
		if id, live := p.masters[name]; live {
			return p.weight(id), nil
		}
	}
	if values := t.valuesOf(name, t.changed); values != nil {
		return values, nil
	}
	return nil, fmt.Errorf("the model has no weight %q", name)
}

// SetWeight replaces the values of a weight that trains. A named optimizer's moments stay as they are.
// AutoOptimizer starts afresh, and so does not allow it during a Fit.
func (t *Trainer) SetWeight(name string, values []float32) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	_, err := t.weight(name)
	weights := t.listConstants(true)
	index := slices.IndexFunc(weights, func(w Weight) bool { return w.Name == name && w.Trains })
	switch {
	case err != nil:
		return err
	case index < 0:
		return fmt.Errorf("weight %q is frozen", name)
	case len(values) != ir.Shape(weights[index].Shape).Size():
		return fmt.Errorf("weight %q has shape %v, which %d values do not fill", name, ir.Shape(weights[index].Shape), len(values))
	case !allFinite(values):
		return fmt.Errorf("the values for weight %q are not all finite", name)
	case t.config.auto() && t.fitting:
		return errFitting
	case t.config.auto() || t.training == nil:
		err = t.retire()
		t.changed[name] = slices.Clone(values)
	default:
		live, ok := t.training.masters[name]
		if !ok {
			return fmt.Errorf("weight %q is frozen, as the loss does not depend on it", name)
		}
		err = t.training.SetWeights(map[ir.OperandID][]float32{live: values})
	}
	t.touched, t.calibration.stale, t.stream.unsaved = true, true, true
	return errors.Join(err, closeProgram(&t.inference))
}

// Bytes returns the model's file with the current weights. All that training did not change is kept, so an
// untrained model gives the bytes that it was opened from. The ranges of a quantized model are fitted to
// samples that it has trained on.
func (t *Trainer) Bytes() ([]byte, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.bytesAs(tflite.Changes{})
}

// bytesAs adds what training did to the changes of format.
func (t *Trainer) bytesAs(changes tflite.Changes) ([]byte, error) {
	data, err := t.withChanges(changes)
	if err != nil || !t.touched {
		return data, err
	}
	return t.describe(data)
}

// withChanges leaves out the metadata.
func (t *Trainer) withChanges(changes tflite.Changes) ([]byte, error) {
	if t.closed {
		return nil, ErrClosed
	}
	if err := t.calibrate(context.Background()); err != nil {
		return nil, err
	}
	changes.Signature, changes.Values, changes.Ranges = t.config.Signature, t.currentWeights(), t.calibration.moved
	maps.Copy(changes.Values, t.calibration.biases)
	return t.model.file.Save(changes)
}

// withWeights returns a copy of v's graph that has the current weights.
func (t *Trainer) withWeights(v *view) *ir.Graph {
	graph := v.Clone()
	for name, values := range t.currentWeights() {
		if id, ok := v.operands[name]; ok {
			graph.Operands[id].Data = values
		}
	}
	return graph
}

// savedGraph returns v's graph as it will be in the saved file.
func (t *Trainer) savedGraph(ctx context.Context, v *view) (*ir.Graph, error) {
	if !v.rounds || !t.touched {
		return t.withWeights(v), nil
	}
	if err := t.calibrate(ctx); err != nil {
		return nil, err
	}
	data, err := t.withChanges(tflite.Changes{})
	if err != nil {
		return nil, err
	}
	saved, err := tflite.Parse(data)
	if err != nil {
		return nil, err
	}
	graph, err := saved.Import(t.importOptions(v.layout))
	if err != nil {
		return nil, err
	}
	return graph.Graph, nil
}
