package hone

import (
	"errors"
	"fmt"
	"maps"
	"math"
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
// and any other constant that Config.Train selects.
func (t *Trainer) Weights() []Weight { return t.listConstants(true) }

// Constants lists the rest, such as input scaling, epsilons, masks, anchors and filter banks.
func (t *Trainer) Constants() []Weight { return t.listConstants(false) }

func (t *Trainer) listConstants(weights bool) (list []Weight) {
	v := t.base
	for _, c := range v.Constants {
		if trains := v.trains(c.Operand); weights == (trains || c.Layer != tflite.NoLayer) {
			list = append(list, Weight{c.Name, v.Shape(c.Operand).Clone(), c.Type, trains})
		}
	}
	return list
}

// findWeight returns a constant's operand in the base view, and in the training program if that trains it.
func (t *Trainer) findWeight(name string) (id, live ir.OperandID, err error) {
	id, ok := t.base.operands[name]
	switch {
	case t.closed:
		err = ErrClosed
	case !ok:
		err = fmt.Errorf("the model has no weight %q", name)
	case t.training != nil:
		if live, ok := t.training.view.operands[name]; ok && t.training.Trains(live) {
			return id, live, nil
		}
	}
	return id, ir.None, err
}

// Weight returns a copy of a weight's current values, in the file's order of elements.
func (t *Trainer) Weight(name string) ([]float32, error) {
	id, live, err := t.findWeight(name)
	switch {
	case err != nil:
		return nil, err
	case live != ir.None:
		return slices.Clone(t.training.Weight(live)), nil
	case t.changed[name] != nil:
		return slices.Clone(t.changed[name]), nil
	}
	return slices.Clone(t.base.Operands[id].Data), nil
}

// SetWeight replaces the values of a weight that trains. The optimizer's moments stay as they are.
func (t *Trainer) SetWeight(name string, values []float32) error {
	id, live, err := t.findWeight(name)
	switch {
	case err != nil:
		return err
	case !t.base.trains(id):
		return fmt.Errorf("weight %q is frozen", name)
	case len(values) != t.base.Shape(id).Size():
		return fmt.Errorf("weight %q has shape %v, which %d values do not fill", name, t.base.Shape(id), len(values))
	case slices.ContainsFunc(values, func(x float32) bool { return !(math.Abs(float64(x)) <= math.MaxFloat32) }):
		return fmt.Errorf("the values for weight %q are not all finite", name)
	case t.training == nil:
		t.changed[name] = slices.Clone(values)
	case live != ir.None:
		err = t.training.SetWeights(map[ir.OperandID][]float32{live: values})
	default:
		return fmt.Errorf("weight %q is frozen, as the loss does not depend on it", name)
	}
	t.calibration.stale = true
	return errors.Join(err, closeProgram(&t.inference))
}

// Bytes returns the model's file with the current weights. All that training did not change is kept, so an
// untrained model gives the bytes that it was opened from. The ranges of a quantized model are fitted to
// samples that it has trained on.
func (t *Trainer) Bytes() ([]byte, error) { return t.bytesAs(tflite.Changes{}) }

// bytesAs adds what training did to the changes of format.
func (t *Trainer) bytesAs(changes tflite.Changes) ([]byte, error) {
	if t.closed {
		return nil, ErrClosed
	}
	if err := t.calibrate(); err != nil {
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
func (t *Trainer) savedGraph(v *view) (*ir.Graph, error) {
	if !v.rounds || t.training == nil && len(t.changed) == 0 {
		return t.withWeights(v), nil
	}
	data, err := t.Bytes()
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
