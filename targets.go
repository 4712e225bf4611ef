package hone

import (
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/hone/hone/ir"
	"github.com/hone/hone/ir/train"
)

// lossFor picks an output's loss.
func (t *Trainer) lossFor(v *view, output int, numbered bool) train.Loss {
	_, softmax := v.heads[output].Activation.(ir.Softmax)
	switch {
	case t.config.CustomLoss.Func != nil:
		return train.Custom
	case t.config.Loss != AutoLoss:
		return train.Loss(t.config.Loss)
	case v.heads[output].Activation != nil && !softmax:
		return train.BCE
	case softmax || numbered:
		return train.CCE
	default:
		return train.MSE
	}
}

// setTarget takes an output's target from a field.
func (t *Trainer) setTarget(f *feed, output int, from source, name string, numbered bool) error {
	v, loss := f.view, t.lossFor(f.view, output, numbered)
	result := target{name: name, source: from, numbered: numbered, hits: new(atomic.Int64), tries: new(atomic.Int64)}
	switch {
	case v.failure(output) != nil:
		return v.failure(output)
	case numbered && t.config.CustomLoss.TargetShape != nil:
		return fmt.Errorf("%s does not have the loss's target shape %v", name, t.config.CustomLoss.TargetShape)
	case loss == train.CCE && v.classes(output) == 1:
		return fmt.Errorf("the loss cce needs at least two classes, and output %q has one: use bce", v.Out[output].Name)
	case numbered || loss == train.CCE:
		result.classes = v.classes(output)
	case loss == train.BCE && v.heads[output].Activation != nil:
		result.classes, result.threshold = 1, 0.5
	case loss == train.BCE:
		result.classes = 1
	}
	f.targets[output], f.losses[output] = result, loss
	return nil
}

// newFeed has no inputs and no targets yet.
func (v *view) newFeed(data reader, withTargets bool) *feed {
	f := &feed{view: v, data: data}
	if withTargets {
		f.targets, f.losses = make([]target, len(v.heads)), make([]train.Loss, len(v.heads))
	}
	return f
}

var errNoTargets = errors.New("there are no targets")

func (f *feed) hasTargets() bool {
	return slices.ContainsFunc(f.losses, func(loss train.Loss) bool { return loss != "" })
}

// autoencodes returns the first output that is shaped like the model's only input, or -1.
func (v *view) autoencodes() int {
	return slices.IndexFunc(v.Outputs, func(id ir.OperandID) bool {
		return len(v.Inputs) == 1 && id != ir.None && v.Shape(id).Equal(v.Shape(v.Inputs[0]))
	})
}

// autoencode makes the input that output's target, if there are no targets.
func (t *Trainer) autoencode(f *feed) error {
	switch output := f.view.autoencodes(); {
	case f.hasTargets():
		return nil
	case output < 0 || t.config.CustomLoss.TargetShape != nil:
		return errNoTargets
	default:
		return t.setTarget(f, output, f.inputs[0], "the input", false)
	}
}
