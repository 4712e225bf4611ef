package feed

import (
	"errors"
	"fmt"
	"slices"

	"github.com/hone/hone/dataset"
	"github.com/hone/hone/internal/modelfile"
	"github.com/hone/hone/ir"
	"github.com/hone/hone/ir/train"
)

// Field is a field of the data that is offered as an output's target.
type Field struct {
	// Name names it in messages, as in `array "y"`.
	Name   string
	Source Source
	// Shape is that of one sample. A caller's slice has none of its own, and is Flat: only its size is known.
	Shape ir.Shape
	Flat  bool
	// Integer says that it is stored as integers, and Classes has the names that they stand for, or is nil.
	Integer bool
	Classes []string
	// IsInput says that the field is also the model's input.
	IsInput bool
}

// Fits reports whether the field's samples have a shape, axes of length 1 aside.
func (f *Field) Fits(shape ir.Shape) bool {
	if f.Flat {
		return f.Shape.Size() == shape.Size()
	}
	return Alike(f.Shape, shape)
}

// Alike compares shapes without their axes of length 1, which do not affect the order of the elements.
func Alike(a, b []int) bool { return slices.Equal(squeezed(a), squeezed(b)) }

func squeezed(shape []int) []int {
	return slices.DeleteFunc(slices.Clone(shape), func(dim int) bool { return dim == 1 })
}

// Binding is a variant's outputs and the fields that are meant for them, for tasks to make targets of.
type Binding struct {
	Variant *modelfile.Variant
	// Data is nil for a caller's slices.
	Data dataset.Dataset
	// Fields has an entry for each output, which is nil where the data has nothing for it.
	Fields []*Field
	// Input is the field of the first input. It is nil if another field looks so like it as to be a misnamed target.
	Input *Field
	// Targets has an entry for each output. It has no loss until a task has taken the output.
	Targets []Target
}

func newBinding(v *modelfile.Variant) *Binding {
	return &Binding{Variant: v, Fields: make([]*Field, len(v.Outputs)), Targets: make([]Target, len(v.Outputs))}
}

// Open yields the outputs that have a field, and that no task has taken yet.
func (b *Binding) Open(yield func(output int, field *Field) bool) {
	for output, field := range b.Fields {
		if field != nil && b.Targets[output].Loss == "" && !yield(output, field) {
			return
		}
	}
}

// TakeAll gives one target the whole model, as a view shows it.
func (b *Binding) TakeAll(viewed *modelfile.Variant, field *Field, target Target) {
	b.Variant = viewed
	b.Fields = []*Field{field}
	b.Targets = []Target{target}
}

// HasFields reports whether any output has a field.
func (b *Binding) HasFields() bool {
	return slices.ContainsFunc(b.Fields, func(field *Field) bool { return field != nil })
}

// inputField offers an input's field as a target.
func inputField(v *modelfile.Variant, source Source) *Field {
	return &Field{Name: "the input", Source: source, Shape: v.InputShape(0), IsInput: true}
}

// Binder makes loaders for a model.
type Binder struct {
	Model     *modelfile.Model
	BatchSize int
	// LastStep says that a sequence has outputs only for its last time step, unless its targets show otherwise.
	LastStep bool
	// Assign has the tasks take the outputs that they can.
	Assign func(*Binding) error
	// TargetShape is that of one sample's target for an output, for messages.
	TargetShape func(v *modelfile.Variant, output int) ir.Shape
	// Preprocessing applies to data sets, and not to a caller's slices.
	Preprocessing Preprocessing
	// Note tells the user something, and noted has what it has been told.
	Note  func(format string, args ...any)
	noted map[string]bool
}

var errNoTargets = errors.New("there are no targets")

// bindTargets has the tasks fill a binding, and gives a loader its targets.
func (b *Binder) bindTargets(l *Loader, binding *Binding, samples int) error {
	v := binding.Variant
	for output := range binding.Open {
		if err := v.CheckOutput(output); err != nil {
			return err
		}
	}
	if err := b.Assign(binding); err != nil {
		return err
	}
	for output, field := range binding.Open {
		name, shape := v.Out[output].Name, b.TargetShape(v, output)
		if field.Flat {
			return notTargetsError(name, shape, samples*field.Shape.Size(), samples)
		}
		return v.WithAdvice(output,
			fmt.Errorf("%s has samples of shape %v, but output %q has shape %v", field.Name, field.Shape, name, shape))
	}
	if !binding.HasFields() {
		return errNoTargets
	}
	l.Variant = binding.Variant
	l.Targets = binding.Targets
	l.Losses = make([]train.Loss, len(l.Targets))
	for output, target := range l.Targets {
		l.Losses[output] = target.Loss
	}
	return nil
}

func notTargetsError(output string, shape ir.Shape, values, samples int) error {
	return fmt.Errorf("output %q has shape %v, so %d values are not the targets of %d samples",
		output, shape, values, samples)
}

// Placeholder returns a loader of the base variant that has losses and no samples. It serves to compile for, when a
// run goes on from a checkpoint.
func (b *Binder) Placeholder(losses []train.Loss) (*Loader, error) {
	v, err := b.Model.BaseFor(losses)
	if err != nil {
		return nil, err
	}
	if len(losses) != len(v.Outputs) {
		return nil, fmt.Errorf("there are %d losses for %d outputs", len(losses), len(v.Outputs))
	}
	l := &Loader{Variant: v, Losses: slices.Clone(losses), batchSize: b.BatchSize}
	l.Targets = make([]Target, len(losses))
	for output, loss := range losses {
		switch {
		case loss.IsSparse():
			l.Targets[output] = Target{Loss: loss, Size: loss.SparseTargetSize(v.Graph.Graph, v.Outputs[output])}
		case loss != "":
			l.Targets[output] = Target{Loss: loss, Size: b.TargetShape(v, output).Size()}
		}
	}
	return l, nil
}
