package feed

import (
	"fmt"

	"github.com/hone/hone/internal/modelfile"
	"github.com/hone/hone/ir"
)

// Slices loads batches from the caller's slices, each of which holds its samples one after another. It keeps its
// loader while the sizes of the targets stay the same, so that a step need not allocate.
type Slices struct {
	loader          *Loader
	inputs, targets [][]float32
	// targetSizes has the values that each target had for a sample when the loader was made.
	targetSizes []int
}

// Read implements [Reader]. It numbers the inputs, and then the targets.
func (s *Slices) Read(field, sample int, dst []float32) error {
	if field < len(s.inputs) {
		copy(dst, s.inputs[field][sample*len(dst):])
	} else {
		copy(dst, s.targets[field-len(s.inputs)][sample*len(dst):])
	}
	return nil
}

// BindSlices returns a loader that has a batch of inputs selected, and no targets.
func (b *Binder) BindSlices(inputs [][]float32) (*Loader, error) {
	base := b.Model.Base()
	samples, err := countSamples(base, inputs)
	if err != nil {
		return nil, err
	}
	s := &Slices{inputs: inputs}
	l, err := s.newLoader(b, samples)
	if err != nil {
		return nil, err
	}
	return l, base.CheckOutputs()
}

// Bind returns a loader that has the batch selected. targets is empty, or has an entry for each output, which is
// empty for one that takes no part in the loss.
func (s *Slices) Bind(b *Binder, inputs, targets [][]float32) (*Loader, error) {
	base := b.Model.Base()
	if len(targets) != 0 && len(targets) != len(base.Outputs) {
		return nil, fmt.Errorf("the model has %d outputs, but was given %d targets", len(base.Outputs), len(targets))
	}
	samples, err := countSamples(base, inputs)
	if err != nil {
		return nil, err
	}
	s.inputs, s.targets = inputs, targets
	if !s.suitsLoader(b.Model, samples) {
		s.loader, err = s.rebind(b, samples)
		if err != nil {
			return nil, err
		}
	}
	s.loader.selectBatch(nil, 0, samples)
	s.loader.Outputs = nil
	return s.loader, nil
}

func (s *Slices) suitsLoader(model *modelfile.Model, samples int) bool {
	if s.loader == nil || !model.IsBase(s.loader.Variant) || len(s.targets) != len(s.targetSizes) {
		return false
	}
	for i, values := range s.targets {
		if len(values) != samples*s.targetSizes[i] {
			return false
		}
	}
	return true
}

func (s *Slices) newLoader(b *Binder, samples int) (*Loader, error) {
	l := &Loader{Variant: b.Model.Base(), data: s, batchSize: b.BatchSize}
	for i := range s.inputs {
		l.inputs = append(l.inputs, Source{Field: i})
	}
	l.selectBatch(nil, 0, samples)
	return l, l.checkRanges(samples)
}

func (s *Slices) rebind(b *Binder, samples int) (*Loader, error) {
	l, err := s.newLoader(b, samples)
	if err != nil {
		return nil, err
	}
	v := l.Variant
	binding := newBinding(v)
	binding.Input = inputField(v, l.inputs[0])
	s.targetSizes = make([]int, len(s.targets))
	for output, values := range s.targets {
		if len(values)%samples != 0 {
			return nil, notTargetsError(v.Out[output].Name, b.TargetShape(v, output), len(values), samples)
		}
		s.targetSizes[output] = len(values) / samples
		if len(values) > 0 {
			binding.Fields[output] = &Field{
				Name:   fmt.Sprint("target ", output),
				Source: Source{Field: len(s.inputs) + output},
				Shape:  ir.Shape{len(values) / samples},
				Flat:   true,
			}
		}
	}
	if err := b.bindTargets(l, binding, samples); err != nil {
		return nil, err
	}
	return l, nil
}

// CountSamples returns the number of samples in a batch, which must be at least one. The model has count inputs, and
// describe gives each one's name and shape.
func CountSamples(batch [][]float32, count int, describe func(input int) (string, ir.Shape)) (int, error) {
	if len(batch) != count {
		return 0, fmt.Errorf("the model has %d inputs, not %d", count, len(batch))
	}
	_, first := describe(0)
	samples := max(len(batch[0])/first.Size(), 1)
	for i, values := range batch {
		if name, shape := describe(i); len(values) != samples*shape.Size() {
			return 0, fmt.Errorf("input %q has shape %v, so %d values are not %d samples",
				name, shape, len(values), samples)
		}
	}
	return samples, nil
}

func countSamples(v *modelfile.Variant, inputs [][]float32) (int, error) {
	return CountSamples(inputs, len(v.In), func(i int) (string, ir.Shape) { return v.In[i].Name, v.InputShape(i) })
}
