package feed

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/hone/hone/dataset"
	"github.com/hone/hone/internal/modelfile"
	"github.com/hone/hone/internal/setting"
	"github.com/hone/hone/ir"
	"github.com/hone/hone/tflite"
)

// maxSamples leaves room in an int32 for synthetic samples.
const maxSamples = 2_000_000_000

// CheckSize refuses a data set that is nil, empty or too long.
func CheckSize(data dataset.Dataset) error {
	switch {
	case data == nil || data.Len() < 1:
		return errors.New("the data has no samples")
	case data.Len() > maxSamples:
		return fmt.Errorf("the data has more than %d samples", maxSamples)
	}
	return nil
}

// BindInputs finds the field of a data set for each of the model's inputs, and returns all its samples.
func (b *Binder) BindInputs(data dataset.Dataset) (Subset, error) {
	inputs, layout, err := b.matchInputs(data)
	if err != nil {
		return Subset{}, err
	}
	l, err := b.newLoader(data, inputs, layout)
	if err != nil {
		return Subset{}, err
	}
	if err := l.Variant.CheckOutputs(); err != nil {
		return Subset{}, err
	}
	return l.First(data.Len()), b.checkValues(l, data, false)
}

// Bind is [Binder.BindInputs] with the targets too.
func (b *Binder) Bind(data dataset.Dataset) (Subset, error) {
	l, err := b.bindAll(data)
	if err != nil {
		return Subset{}, err
	}
	return l.First(data.Len()), b.checkValues(l, data, false)
}

// BindTraining is [Binder.Bind] for the data that the model is to learn from. It refuses values that seem to be on
// another scale than the model's, and puts the data's columns and scaling into the model's metadata.
func (b *Binder) BindTraining(data dataset.Dataset) (Subset, error) {
	l, err := b.bindAll(data)
	if err != nil {
		return Subset{}, err
	}
	current := b.Preprocessing.Revision != FirstRevision
	if err := b.checkValues(l, data, current && IsFixed(data)); err != nil {
		return Subset{}, err
	}
	for input, source := range l.inputs {
		b.record(input, data.Fields()[source.Field], source)
	}
	if images, ok := data.(dataset.Aliaser); ok && current {
		l.Sampling.Transform = bothFilters{plain: data, aliased: images}
	}
	return l.First(data.Len()), nil
}

// bindAll returns a loader of a data set's inputs and targets.
func (b *Binder) bindAll(data dataset.Dataset) (*Loader, error) {
	inputs, layout, err := b.matchInputs(data)
	if err != nil {
		return nil, err
	}
	l, err := b.withTargets(data, inputs, layout)
	if err != nil && layout.TimeSteps > 0 {
		// A sequence may have one target, or one for each time step.
		layout.LastStep = !layout.LastStep
		if other, otherErr := b.withTargets(data, inputs, layout); otherErr == nil {
			l, err = other, nil
		}
	}
	return l, err
}

// NoteOnce tells the user what they have not been told yet. A data set may be bound many times.
func (b *Binder) NoteOnce(note string) {
	if b.noted[note] {
		return
	}
	if b.noted == nil {
		b.noted = map[string]bool{}
	}
	b.noted[note] = true
	b.Note("%s", note)
}

func (b *Binder) newLoader(data dataset.Dataset, inputs []Source, layout modelfile.Layout) (*Loader, error) {
	v, err := b.Model.Variant(layout)
	if err != nil {
		return nil, fmt.Errorf("for inputs of shape %v: %w", layout.Shapes, err)
	}
	names, _ := data.(dataset.Named)
	return &Loader{Variant: v, data: data, inputs: inputs, names: names, batchSize: b.BatchSize}, nil
}

// matchInputs returns each input's field, and the layout that their shapes call for.
func (b *Binder) matchInputs(data dataset.Dataset) ([]Source, modelfile.Layout, error) {
	if err := CheckSize(data); err != nil {
		return nil, modelfile.Layout{}, err
	}
	inputs, err := b.findInputs(data)
	if err != nil {
		return nil, modelfile.Layout{}, err
	}
	layout, err := b.layoutFor(data.Fields(), inputs)
	return inputs, layout, err
}

func (b *Binder) findInputs(data dataset.Dataset) (inputs []Source, err error) {
	fields, ports := data.Fields(), b.Model.Base().In
	for i, port := range ports {
		field, found := findField(fields, "x", i, ports)
		if !found {
			return nil, fmt.Errorf("the data has no array for input %q: name it %s (the data has %s)",
				port.Name, arrayName("x", i, len(ports)), fieldNames(fields))
		}
		if err := fields[field].Err; err != nil {
			return nil, err
		}
		source, err := b.inputSource(data, field, i)
		if err != nil {
			return nil, err
		}
		inputs = append(inputs, source)
	}
	return inputs, nil
}

func (b *Binder) layoutFor(fields []dataset.Field, inputs []Source) (modelfile.Layout, error) {
	base := b.Model.Base()
	suitsBase := true
	for i, input := range inputs {
		suitsBase = suitsBase && fills(fields[input.Field].Shape, base.InputShape(i))
	}
	if suitsBase {
		return base.Layout, nil
	}
	// A window of sound has one answer, at its end.
	layout := modelfile.Layout{LastStep: b.LastStep || base.Stateful && fields[inputs[0].Field].Decoded}
	for i, port := range base.In {
		field := fields[inputs[i].Field]
		shape, timeSteps := shapeFor(port, field.Shape, base.Stateful)
		if shape == nil || i > 0 && timeSteps != layout.TimeSteps {
			return layout, fmt.Errorf("array %q has samples of shape %v, but input %q has shape %v",
				field.Name, ir.Shape(field.Shape), port.Name, ir.Shape(port.Signature))
		}
		layout.Shapes = append(layout.Shapes, shape)
		layout.TimeSteps = timeSteps
	}
	return layout, nil
}

// shapeFor returns an input's shape for samples of the given one, and their time steps if they are sequences.
// The shape is nil if they do not suit.
func shapeFor(port tflite.Port, sample ir.Shape, stateful bool) (shape ir.Shape, timeSteps int) {
	stated := ir.Shape(port.Shape)
	if fills(sample, stated) {
		return stated, 0
	}
	// The array may leave out the batch axis, or a single channel. A dynamic batch takes one sample if it can.
	allows := func(dim, stated int) bool { return dim == stated || stated == -1 }
	batched := slices.Concat([]int{1}, sample)
	for _, shape := range []ir.Shape{batched, slices.Concat(batched, []int{1}), sample} {
		if slices.EqualFunc(shape, port.Signature, allows) && (shape[0] == 1 || !stateful) {
			return shape, 0
		}
	}
	switch {
	case stateful && len(sample) > 0 && Alike(sample[1:], stated):
		return stated, sample[0]
	case len(stated) > 1 && Alike(sample, stated[1:]): // the file has a batch baked in
		return stated.With(0, 1), 0
	}
	return nil, 0
}

// fills reports whether a sample has an input's shape, or is a flat row of its size, as a table has.
func fills(sample, input ir.Shape) bool {
	return Alike(sample, input) || len(sample) == 1 && sample[0] == input.Size()
}

func (b *Binder) withTargets(data dataset.Dataset, inputs []Source, layout modelfile.Layout) (*Loader, error) {
	l, err := b.newLoader(data, inputs, layout)
	if err != nil {
		return nil, err
	}
	v, fields := l.Variant, data.Fields()
	binding := newBinding(v)
	binding.Data = data
	for output := range v.Outputs {
		binding.Fields[output], err = TargetField(v, fields, output)
		if err != nil {
			return nil, err
		}
		if target := binding.Fields[output]; target != nil && copiesRecoded(data, target.Source, inputs[0]) {
			target.Source = Source{Field: target.Source.Field, recoding: inputs[0].recoding}
		}
	}
	if countAlike(fields, fields[inputs[0].Field].Shape) == 1 {
		binding.Input = inputField(v, inputs[0])
	}
	err = b.bindTargets(l, binding, data.Len())
	switch {
	case !errors.Is(err, errNoTargets):
		return l, err
	case l.names != nil:
		return nil, setting.Errorf("%w: a table needs a column headed label, or %v. Files need a folder for each "+
			"class, or names such as cat.1.jpg; if a table lists their labels, pass that table as the data",
			err, setting.LabelColumn)
	}
	return nil, fmt.Errorf("%w: name their array %s (the data has %s)",
		err, arrayName("y", 0, len(v.Outputs)), fieldNames(fields))
}

func countAlike(fields []dataset.Field, shape ir.Shape) (count int) {
	for _, field := range fields {
		if field.Err == nil && Alike(field.Shape, shape) {
			count++
		}
	}
	return count
}

// TargetField returns the field of a data set that is named for an output, or nil.
func TargetField(v *modelfile.Variant, fields []dataset.Field, output int) (*Field, error) {
	index, found := findField(fields, "y", output, v.Out)
	if !found {
		return nil, nil
	}
	field := fields[index]
	return &Field{
		Name:    describe(field),
		Source:  sourceOf(fields, index, v.Out[output]),
		Shape:   field.Shape,
		Integer: field.Integer,
		Classes: field.Classes,
	}, field.Err
}

// describe names a field in a message.
func describe(field dataset.Field) string {
	switch {
	case field.Rows == 0:
		return fmt.Sprintf("array %q", field.Name)
	case field.Name == "y":
		return "the label column"
	}
	return "the table"
}

// sourceOf takes an array of a quantized tensor's own type for stored values.
func sourceOf(fields []dataset.Field, field int, port tflite.Port) Source {
	if fields[field].Type == port.Type {
		return Source{Field: field, scale: port.Scale, zeroPoint: float32(port.ZeroPoint)}
	}
	return Source{Field: field}
}

// findField returns the field for one of the ports: that named by the letter and its index, or as the port is.
func findField(fields []dataset.Field, letter string, index int, ports []tflite.Port) (field int, found bool) {
	port := ports[index]
	names := []string{arrayName(letter, index, len(ports)), fmt.Sprint(letter, index), port.Name, port.Alias}
	for _, name := range names {
		field := slices.IndexFunc(fields, func(f dataset.Field) bool { return f.Name == name })
		if field >= 0 && name != "" {
			return field, true
		}
	}
	return 0, false
}

func arrayName(letter string, index, count int) string {
	if count == 1 {
		return letter
	}
	return fmt.Sprint(letter, index)
}

func fieldNames(fields []dataset.Field) string {
	names := make([]string, len(fields))
	for i, field := range fields {
		names[i] = strconv.Quote(field.Name)
	}
	return strings.Join(names, ", ")
}
