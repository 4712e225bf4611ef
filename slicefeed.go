package hone

import (
	"cmp"
	"fmt"
)

// sliceFeed feeds the caller's slices. It keeps its feed while the kinds of target stay the same.
type sliceFeed struct {
	feed            *feed
	inputs, targets [][]float32
	kinds           []targetKind
}

type targetKind uint8

const (
	absent targetKind = iota
	shaped
	numbered
)

// Read numbers the inputs, and then the targets.
func (s *sliceFeed) Read(field, sample int, dst []float32) error {
	if field < len(s.inputs) {
		copy(dst, s.inputs[field][sample*len(dst):])
	} else {
		copy(dst, s.targets[field-len(s.inputs)][sample*len(dst):])
	}
	return nil
}

func (s *sliceFeed) bind(t *Trainer, inputs, targets [][]float32, withTargets bool) (*feed, error) {
	g := t.base
	if t.closed {
		return nil, ErrClosed
	}
	if len(inputs) != len(g.Inputs) || len(targets) != 0 && len(targets) != len(g.Outputs) {
		return nil, fmt.Errorf("the model has %d inputs and %d outputs, but was given %d inputs and %d targets",
			len(g.Inputs), len(g.Outputs), len(inputs), len(targets))
	}
	samples := len(inputs[0]) / g.Shape(g.Inputs[0]).Size()
	for i, id := range g.Inputs {
		if samples == 0 || len(inputs[i]) != samples*g.Shape(id).Size() {
			return nil, fmt.Errorf("input %q has shape %v, so %d values are not %d samples", g.Operands[id].Name, g.Shape(id), len(inputs[i]), max(samples, 1))
		}
	}
	same := s.feed != nil && len(s.kinds) == len(targets) && withTargets == (s.feed.losses != nil)
	for i, values := range targets {
		kind, err := t.kindOf(i, len(values), samples)
		if err != nil {
			return nil, err
		}
		same = same && kind == s.kinds[i]
	}
	s.inputs, s.targets = inputs, targets
	if !same {
		if err := s.rebuild(t, samples, withTargets); err != nil {
			s.feed = nil
			return nil, err
		}
	}
	s.feed.setCount(samples)
	s.feed.results = nil
	return s.feed, nil
}

func (t *Trainer) kindOf(output, values, samples int) (targetKind, error) {
	v, shape := t.base, t.targetShape(t.base, output)
	switch size := shape.Size(); values {
	case 0:
		return absent, nil
	case samples * size:
		return shaped, nil
	case samples * size / v.classes(output):
		return numbered, nil
	}
	return absent, cmp.Or(v.failure(output),
		fmt.Errorf("output %q has shape %v, so %d values are not the targets of %d samples", v.Out[output].Name, shape, values, samples))
}

func (s *sliceFeed) rebuild(t *Trainer, samples int, withTargets bool) error {
	s.feed, s.kinds = t.base.newFeed(s, withTargets), make([]targetKind, len(s.targets))
	for i := range s.inputs {
		s.feed.inputs = append(s.feed.inputs, source{field: i})
	}
	if err := s.feed.checkRanges(samples); err != nil || !withTargets {
		return cmp.Or(err, t.base.failures())
	}
	for i, values := range s.targets {
		if s.kinds[i], _ = t.kindOf(i, len(values), samples); s.kinds[i] == absent { // bind has checked it
			continue
		}
		if err := t.setTarget(s.feed, i, source{field: len(s.inputs) + i}, fmt.Sprint("target ", i), s.kinds[i] == numbered); err != nil {
			return err
		}
		if err := t.renumber(s.feed, i, nil); err != nil {
			return err
		}
	}
	return t.autoencode(s.feed)
}
