package hone

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/hone/hone/internal/atomicfile"
	"github.com/hone/hone/ir"
)

// Weight describes one of the model's filters or biases.
type Weight struct {
	Name  string
	Shape []int
	// Trains says that Config.Train selects it.
	Trains bool
}

// Weights lists the model's weights in the order of its ops.
func (t *Trainer) Weights() []Weight {
	var weights []Weight
	seen := map[ir.OperandID]bool{}
	for _, id := range slices.Concat(t.graph.Layers()...) {
		if !seen[id] {
			_, trains := slices.BinarySearch(t.trainable, id)
			weights, seen[id] = append(weights, Weight{t.graph.Operands[id].Name, t.graph.Shape(id).Clone(), trains}), true
		}
	}
	return weights
}

func (t *Trainer) weightID(name string) (ir.OperandID, error) {
	if t.closed {
		return ir.None, ErrClosed
	}
	id := slices.IndexFunc(t.graph.Operands, func(o ir.Operand) bool { return o.Weight && o.Name == name })
	if id < 0 {
		return ir.None, fmt.Errorf("the model has no weight %q", name)
	}
	return ir.OperandID(id), nil
}

// Weight returns a copy of a weight's current values, in the file's order of elements.
func (t *Trainer) Weight(name string) ([]float32, error) {
	id, err := t.weightID(name)
	if err != nil {
		return nil, err
	}
	if t.training != nil && t.training.Trains(id) {
		return slices.Clone(t.training.Weight(id)), nil
	}
	if values, ok := t.changed[id]; ok {
		return slices.Clone(values), nil
	}
	return slices.Clone(t.graph.Operands[id].Data), nil
}

// SetWeight replaces the values of a weight that trains. The optimizer's moments stay as they are.
func (t *Trainer) SetWeight(name string, values []float32) error {
	id, err := t.weightID(name)
	switch {
	case err != nil:
		return err
	case !slices.Contains(t.trainable, id):
		return fmt.Errorf("weight %q is frozen", name)
	case len(values) != t.graph.Shape(id).Size():
		return fmt.Errorf("weight %q has shape %v, which %d values do not fill", name, t.graph.Shape(id), len(values))
	case slices.ContainsFunc(values, func(x float32) bool { return !(math.Abs(float64(x)) <= math.MaxFloat32) }):
		return fmt.Errorf("the values for weight %q are not all finite", name)
	}
	switch {
	case t.training == nil:
		t.changed[id] = slices.Clone(values)
	case t.training.Trains(id):
		err = t.training.SetWeights(map[ir.OperandID][]float32{id: values})
	default:
		return fmt.Errorf("weight %q is frozen, as the loss does not depend on it", name)
	}
	return errors.Join(err, closeProgram(&t.inference))
}

// Bytes returns the model's file with the current weights. All that training did not change is kept, so an
// untrained model gives the bytes that it was opened from.
func (t *Trainer) Bytes() ([]byte, error) {
	if t.closed {
		return nil, ErrClosed
	}
	return t.model.file.Save(t.currentWeights())
}

// quantized lists the weights that the file stores with less than float32's precision.
func (t *Trainer) quantized() (weights []ir.OperandID) {
	types := t.model.Summary().WeightTypes
	for id, operand := range t.graph.Operands {
		if operand.Weight && types[operand.Name] != "float32" {
			weights = append(weights, ir.OperandID(id))
		}
	}
	return weights
}

// roundedWeights returns what saving would make of the quantized weights that train.
func (t *Trainer) roundedWeights() (map[ir.OperandID][]float32, error) {
	weights := slices.DeleteFunc(t.quantized(), func(id ir.OperandID) bool { return !t.training.Trains(id) })
	if len(weights) == 0 {
		return nil, nil
	}
	data, err := t.Bytes()
	if err != nil {
		return nil, err
	}
	saved, err := parse(data)
	if err != nil {
		return nil, err
	}
	graph, err := saved.file.Graph()
	if err != nil {
		return nil, err
	}
	byName, rounded := map[string][]float32{}, map[ir.OperandID][]float32{}
	for _, operand := range graph.Operands {
		if operand.Weight {
			byName[operand.Name] = operand.Data
		}
	}
	for _, id := range weights {
		if values, ok := byName[t.graph.Operands[id].Name]; ok {
			rounded[id] = values
		}
	}
	return rounded, nil
}

// Save writes [Trainer.Bytes] to path, which may be the model's own file. It leaves either the whole new file
// or what was there before.
func (t *Trainer) Save(path string) error {
	data, err := t.Bytes()
	if err != nil {
		return err
	}
	return atomicfile.Write(path, data)
}
