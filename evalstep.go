package hone

import (
	"slices"

	"github.com/hone/hone/exec"
)

// EvalStep is [Trainer.Step] without the update: it returns the batch's loss, and changes no weight.
func (t *Trainer) EvalStep(inputs, targets [][]float32) (float64, error) {
	f, err := t.bindStep(inputs, targets)
	if err != nil {
		return 0, err
	}
	p, err := t.inferenceProgram(f, false)
	if err != nil {
		return 0, err
	}
	loss, err := p.Run(f, exec.MeanLoss)
	return loss * t.config.Reduction.factor(f.count), err
}

// StepOutputs returns what the model gave for the batch of the last Step or EvalStep, before any update, if
// Config.KeepOutputs is set. An output that had no target is empty. They last until the next step.
func (t *Trainer) StepOutputs() [][]float32 { return t.stepOutputs }

func (t *Trainer) bindStep(inputs, targets [][]float32) (*feed, error) {
	f, err := t.direct.bind(t, inputs, targets, true)
	if err != nil || !t.config.KeepOutputs {
		return f, err
	}
	if t.stepOutputs == nil {
		t.stepOutputs = make([][]float32, len(f.losses))
	}
	for i, loss := range f.losses {
		if t.stepOutputs[i] = t.stepOutputs[i][:0]; loss != "" {
			size := f.count * f.view.Shape(f.view.Outputs[i]).Size()
			t.stepOutputs[i] = slices.Grow(t.stepOutputs[i], size)[:size]
		}
	}
	f.results = t.stepOutputs
	return f, nil
}

// Reduction says how the losses of a batch's samples are combined for a step. [Metrics] always has their mean.
type Reduction string

// The reductions. Under Sum, a step's loss and gradient are those of the Mean times the number of samples.
const (
	Mean Reduction = "mean"
	Sum  Reduction = "sum"
)

func (r Reduction) factor(samples int) float64 {
	if r == Sum {
		return float64(samples)
	}
	return 1
}
