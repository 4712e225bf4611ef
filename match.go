package hone

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/hone/hone/dataset"
	"github.com/hone/hone/ir"
)

// match finds the field of a data set for each of the model's inputs, and if asked for its outputs.
func (t *Trainer) match(data dataset.Dataset, withTargets bool) (*feed, error) {
	if data == nil || data.Len() < 1 {
		return nil, errors.New("the data has no samples")
	}
	if data.Len() > math.MaxInt32 {
		return nil, fmt.Errorf("the data has more than %d samples", math.MaxInt32)
	}
	f, fields := t.newFeed(data, withTargets), data.Fields()
	for i, input := range t.Inputs() {
		field, err := findField(fields, "x", i, len(t.graph.Inputs), input.Name)
		switch {
		case err != nil:
			return nil, err
		case field == noField:
			return nil, fmt.Errorf("the data has no array for input %q: name it %s%s", input.Name, arrayName("x", i, len(t.graph.Inputs)), listing(fields))
		case !alike(fields[field].Shape, input.Shape):
			return nil, fmt.Errorf("array %q has samples of shape %v, but input %q has shape %v",
				fields[field].Name, ir.Shape(fields[field].Shape), input.Name, ir.Shape(input.Shape))
		}
		f.inputs = append(f.inputs, field)
	}
	if !withTargets {
		return f, nil
	}
	for i := range t.graph.Outputs {
		if err := t.matchTarget(f, fields, i); err != nil {
			return nil, err
		}
	}
	// An unused array that is shaped like the input is more likely a misnamed target than chance.
	lookalikes := 0
	for _, field := range fields {
		if field.Err == nil && alike(field.Shape, fields[f.inputs[0]].Shape) {
			lookalikes++
		}
	}
	if f.hasTargets() || lookalikes == 1 && t.autoencodes() >= 0 {
		return f, t.autoencode(f)
	}
	return nil, fmt.Errorf("%w: name their array %s%s", errNoTargets, arrayName("y", 0, len(t.graph.Outputs)), listing(fields))
}

func (t *Trainer) matchTarget(f *feed, fields []dataset.Field, i int) error {
	output := t.graph.Operands[t.graph.Outputs[i]]
	index, err := findField(fields, "y", i, len(t.graph.Outputs), output.Name)
	if err != nil || index == noField {
		return err
	}
	field, logits := fields[index], t.graph.Shape(t.heads[i].Logits)
	name := fmt.Sprintf("array %q", field.Name)
	if alike(field.Shape, output.Shape) {
		return t.setTarget(f, i, index, name, false)
	}
	// Floats pass for class numbers only where something else shows that the model classifies.
	classifies := field.Integer || t.heads[i].Activation != nil || t.config.Loss == CCE
	if classifies && logits.Last() > 1 && alike(field.Shape, logits[:len(logits)-1]) {
		return t.setTarget(f, i, index, name, true)
	}
	return fmt.Errorf("%s has samples of shape %v, but output %q has shape %v", name, ir.Shape(field.Shape), output.Name, output.Shape)
}

// findField returns the field for the index-th of count tensors, or noField.
func findField(fields []dataset.Field, letter string, index, count int, tensor string) (int, error) {
	for _, name := range []string{arrayName(letter, index, count), fmt.Sprint(letter, index), tensor} {
		if i := slices.IndexFunc(fields, func(f dataset.Field) bool { return f.Name == name }); i >= 0 {
			return i, fields[i].Err
		}
	}
	return noField, nil
}

func arrayName(letter string, index, count int) string {
	if count == 1 {
		return letter
	}
	return fmt.Sprint(letter, index)
}

func listing(fields []dataset.Field) string {
	names := make([]string, len(fields))
	for i, field := range fields {
		names[i] = fmt.Sprintf("%q", field.Name)
	}
	return " (the data has " + strings.Join(names, ", ") + ")"
}

// alike compares shapes without their axes of length 1, which do not affect the order of the elements.
func alike(a, b []int) bool {
	squeezed := func(shape []int) []int {
		return slices.DeleteFunc(slices.Clone(shape), func(dim int) bool { return dim == 1 })
	}
	return slices.Equal(squeezed(a), squeezed(b))
}
