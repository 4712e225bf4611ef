package hone

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/hone/hone/dataset"
	"github.com/hone/hone/ir"
	"github.com/hone/hone/tflite"
)

const noField = -1

// match finds the field of a data set for each of the model's inputs, and if asked for its outputs.
func (t *Trainer) match(data dataset.Dataset, withTargets bool) (*feed, error) {
	if err := t.checkData(data); err != nil {
		return nil, err
	}
	_, named := data.(dataset.Named)
	inputs, layout, err := t.matchInputs(data.Fields())
	if fields := data.Fields(); err != nil && named && len(fields) == 1 && len(t.base.In) == 1 &&
		slices.Equal(fields[0].Shape, []int{t.base.Shape(t.base.Inputs[0]).Size() + 1}) {
		err = fmt.Errorf("%w: if one column holds the labels, name it with --label-column", err)
	}
	if err != nil {
		return nil, err
	}
	f, err := t.matchOutputs(data, inputs, layout, withTargets)
	if err != nil && withTargets && layout.steps > 0 { // a sequence may have one target
		layout.lastStep = !layout.lastStep
		if other, otherErr := t.matchOutputs(data, inputs, layout, true); otherErr == nil {
			f, err = other, nil
		}
	}
	if err != nil {
		return nil, err
	}
	return f, f.checkRanges(data.Len())
}

func (t *Trainer) checkData(data dataset.Dataset) error {
	switch {
	case t.closed:
		return ErrClosed
	case data == nil || data.Len() < 1:
		return errors.New("the data has no samples")
	case data.Len() > maxSamples:
		return fmt.Errorf("the data has more than %d samples", maxSamples)
	}
	return nil
}

// maxSamples leaves room in an int32 for those that a rehearsal adds.
const maxSamples = 2_000_000_000

// matchInputs also returns the layout that the fields' shapes call for.
func (t *Trainer) matchInputs(fields []dataset.Field) (inputs []source, layout sampleLayout, err error) {
	v, usual := t.base, true
	for i, port := range v.In {
		field, err := findField(fields, "x", i, v.In)
		if err == nil && field == noField {
			err = fmt.Errorf("the data has no array for input %q: name it %s%s", port.Name, arrayName("x", i, len(v.In)), listing(fields))
		}
		if err != nil {
			return nil, layout, err
		}
		inputs, usual = append(inputs, sourceOf(fields, field, port)), usual && fills(fields[field].Shape, v.Shape(v.Inputs[i]))
	}
	if usual {
		return inputs, v.layout, nil
	}
	for i, port := range v.In {
		field := fields[inputs[i].field]
		shape, steps := shapeFor(port, field.Shape, v.Stateful)
		if shape == nil || i > 0 && steps != layout.steps {
			return nil, layout, fmt.Errorf("array %q has samples of shape %v, but input %q has shape %v",
				field.Name, ir.Shape(field.Shape), port.Name, ir.Shape(port.Signature))
		}
		layout = sampleLayout{append(layout.shapes, shape), steps, t.config.LastStep}
	}
	return inputs, layout, nil
}

// shapeFor returns an input's shape for samples of the given one, and their steps if they are sequences.
// The shape is nil if they do not suit.
func shapeFor(port tflite.Port, sample ir.Shape, stateful bool) (shape ir.Shape, steps int) {
	stated := ir.Shape(port.Shape)
	if fills(sample, stated) {
		return stated, 0
	}
	// The array may leave out the batch axis, or a single channel. A dynamic batch takes one sample if it can.
	for _, shape := range []ir.Shape{slices.Concat([]int{1}, sample), slices.Concat([]int{1}, sample, []int{1}), sample} {
		if slices.EqualFunc(shape, port.Signature, func(dim, allowed int) bool { return dim == allowed || allowed == -1 }) &&
			(shape[0] == 1 || !stateful) {
			return shape, 0
		}
	}
	switch {
	case stateful && len(sample) > 0 && alike(sample[1:], stated):
		return stated, sample[0]
	case len(stated) > 1 && alike(sample, stated[1:]): // the file has a batch baked in
		return stated.With(0, 1), 0
	}
	return nil, 0
}

func (t *Trainer) matchOutputs(data dataset.Dataset, inputs []source, layout sampleLayout, withTargets bool) (*feed, error) {
	v, err := t.view(layout)
	if err != nil {
		return nil, fmt.Errorf("for inputs of shape %v: %w", layout.shapes, err)
	}
	f, fields := v.newFeed(data, withTargets), data.Fields()
	if f.inputs = inputs; !withTargets {
		return f, v.failures()
	}
	for i := range v.Outputs {
		if err := t.matchTarget(f, fields, i); err != nil {
			return nil, err
		}
	}
	// An unused array that is shaped like the input is more likely a misnamed target than chance.
	lookalikes := 0
	for _, field := range fields {
		if field.Err == nil && alike(field.Shape, fields[inputs[0].field].Shape) {
			lookalikes++
		}
	}
	if f.hasTargets() || lookalikes == 1 && v.autoencodes() >= 0 {
		return f, t.autoencode(f)
	}
	if _, named := data.(dataset.Named); named {
		return nil, fmt.Errorf("%w: photos and sounds need a folder for each class, and a table a column headed label, or --label-column", errNoTargets)
	}
	return nil, fmt.Errorf("%w: name their array %s%s", errNoTargets, arrayName("y", 0, len(v.Outputs)), listing(fields))
}

func (t *Trainer) matchTarget(f *feed, fields []dataset.Field, i int) error {
	v := f.view
	index, err := findField(fields, "y", i, v.Out)
	if err != nil || index == noField {
		return err
	}
	field, shape, logits := fields[index], t.targetShape(v, i), v.Shape(v.heads[i].Logits)
	name := fmt.Sprintf("array %q", field.Name)
	// Floats pass for class numbers only where something else shows that the model classifies.
	classifies := field.Integer || v.heads[i].Activation != nil || t.config.Loss == CCE
	switch {
	case alike(field.Shape, shape) && shape.Size() == 1 && (v.heads[i].Activation != nil || field.Classes != nil): // 0 or 1, whatever its type
		err = t.setTarget(f, i, source{field: index}, name, false)
	case alike(field.Shape, shape):
		err = t.setTarget(f, i, sourceOf(fields, index, v.Out[i]), name, false)
	case classifies && logits.Last() > 1 && alike(field.Shape, logits[:len(logits)-1]):
		err = t.setTarget(f, i, source{field: index}, name, true)
	default:
		err = cmp.Or(v.failure(i),
			fmt.Errorf("%s has samples of shape %v, but output %q has shape %v%s", name, ir.Shape(field.Shape), v.Out[i].Name, shape, v.advice(i)))
	}
	if err != nil {
		return err
	}
	return t.renumber(f, i, field.Classes)
}

// sourceOf reads an array of a quantized tensor's own type as stored values.
func sourceOf(fields []dataset.Field, field int, port tflite.Port) source {
	if fields[field].Type == port.Type {
		return source{field, port.Scale, float32(port.ZeroPoint)}
	}
	return source{field: field}
}

// findField returns the field for one of the ports, or noField.
func findField(fields []dataset.Field, letter string, index int, ports []tflite.Port) (int, error) {
	names := []string{arrayName(letter, index, len(ports)), fmt.Sprint(letter, index), ports[index].Name, ports[index].Alias}
	for _, name := range names {
		if i := slices.IndexFunc(fields, func(f dataset.Field) bool { return f.Name == name && name != "" }); i >= 0 {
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

// fills also takes a flat row, as a table has, for an input of that size.
func fills(sample, input ir.Shape) bool {
	return alike(sample, input) || len(sample) == 1 && sample[0] == input.Size()
}

// checkRanges refuses data that lies mostly outside a quantized input's range. Zeros are in every range, and do not count.
func (f *feed) checkRanges(count int) error {
	const checked = 32
	for input, id := range f.view.Inputs {
		node, _ := f.view.firstUse(id)
		q, ok := node.Op.(ir.Quantize)
		if !ok || q.Range == tflite.NoRange {
			continue
		}
		values, seen, inside, outside := make([]float32, f.view.Shape(id).Size()), ir.Clamp{Min: math.MaxFloat32, Max: -math.MaxFloat32}, 0, 0
		for sample := 0; sample < count; sample += (count-1)/checked + 1 {
			if err := f.read(f.inputs[input], sample, values); err != nil {
				return err
			}
			for _, x := range values {
				switch seen.Min, seen.Max = min(seen.Min, x), max(seen.Max, x); {
				case x < q.Bounds.Min-q.Step || x > q.Bounds.Max+q.Step:
					outside++
				case x != 0:
					inside++
				}
			}
		}
		if outside > inside {
			return fmt.Errorf("input %q is quantized to the range %.4g to %.4g, but the data runs from %.4g to %.4g and lies mostly outside it",
				f.view.In[input].Name, q.Bounds.Min, q.Bounds.Max, seen.Min+0, seen.Max+0) // -0 prints as 0
		}
	}
	return nil
}
