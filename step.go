package hone

import (
	"slices"

	"github.com/hone/hone/exec"
	"github.com/hone/hone/internal/feed"
	"github.com/hone/hone/internal/loop"
	"github.com/hone/hone/internal/network"
	"github.com/hone/hone/internal/recipe"
)

// stepper is what a trainer keeps from one Step to the next.
type stepper struct {
	online *recipe.Online
	// batch serves each one, so that none allocates.
	batch feed.Slices
	// outputs has what Config.KeepOutputs asks for.
	outputs [][]float32
}

// Step trains on one batch, at a constant learning rate, and returns its loss from before the update.
//
// inputs and targets follow the model's inputs and outputs, and each holds its samples one after another.
// A target is shaped like its output, or has one class index for each row of scores; a nil one takes no part in
// the loss. With no targets at all, an output shaped like the input has that as its target. [Trainer.Slices] makes
// both from named tensors.
//
// AutoOptimizer keeps an even choice of the samples so far in a replay buffer. It fills a batch up to Config.BatchSize
// with them, and measures its step scales on them at steps 1, 2, 4, 8 and so on. No other step allocates, unless it
// writes a checkpoint or its targets call for other losses than the last ones did: the model is then compiled again,
// and the optimizer starts afresh.
//
// If the model has class statistics or new classes, AutoOptimizer teaches only the head until the buffer has all the
// classes, unless Config.Protect is Off. Those steps allocate.
func (t *Trainer) Step(inputs, targets [][]float32) (float64, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	loader, err := t.prepareStep(inputs, targets)
	if err != nil {
		return 0, err
	}
	loss, err := t.stepper.online.Step(loader)
	if err == nil && t.checkpointer.Due() {
		err = t.checkpointer.SaveOnline(t.stepper.online)
	}
	return loss * t.network.Engine.ReductionFactor(loader.Len()), err
}

// Prepare compiles for a batch like this one now, which the first [Trainer.Step] would otherwise do. It trains nothing.
func (t *Trainer) Prepare(inputs, targets [][]float32) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	_, err := t.prepareStep(inputs, targets)
	return err
}

func (t *Trainer) prepareStep(inputs, targets [][]float32) (*feed.Loader, error) {
	if err := t.checkOnline(); err != nil {
		return nil, err
	}
	loader, err := t.bindStep(inputs, targets)
	if err != nil {
		return nil, err
	}
	return loader, t.stepper.online.Prepare(loader)
}

// checkOnline is the error for online training at a time when it cannot run, or nil.
func (t *Trainer) checkOnline() error {
	if err := t.checkIdle(); err != nil {
		return err
	}
	return t.checkpointer.CheckOnline()
}

func (t *Trainer) bindStep(inputs, targets [][]float32) (*feed.Loader, error) {
	s := &t.stepper
	loader, err := s.batch.Bind(t.binder, inputs, targets)
	if err != nil || !t.config.KeepOutputs {
		return loader, err
	}
	if len(s.outputs) != len(loader.Losses) {
		s.outputs = make([][]float32, len(loader.Losses))
	}
	for output, loss := range loader.Losses {
		size := 0
		if loss != "" {
			size = loader.Len() * loader.Variant.OutputShape(output).Size()
		}
		s.outputs[output] = slices.Grow(s.outputs[output][:0], size)[:size]
	}
	loader.Outputs = s.outputs
	return loader, nil
}

// EvalStep is [Trainer.Step] without the update: it returns the batch's loss, and changes no weight.
func (t *Trainer) EvalStep(inputs, targets [][]float32) (float64, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if err := t.checkOpen(); err != nil {
		return 0, err
	}
	loader, err := t.bindStep(inputs, targets)
	if err != nil {
		return 0, err
	}
	loss, err := t.network.Run(loop.Control{}, loader, exec.MeanLoss, network.Unrounded)
	return loss * t.network.Engine.ReductionFactor(loader.Len()), err
}

// StepOutputs returns what the model gave for the batch of the last Step or EvalStep, before any update, if
// Config.KeepOutputs is set. An output that had no target is empty. They last until the next step.
func (t *Trainer) StepOutputs() [][]float32 {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.stepper.outputs
}

// Steps counts the updates so far, those before a checkpoint included.
func (t *Trainer) Steps() int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.network.Engine.Steps()
}

// Batch is some samples by the names of the model's tensors. Each slice holds its samples one after another.
type Batch struct {
	Inputs map[string][]float32
	// An output has Targets that are shaped like it, or Classes, one for each of its rows of scores, or neither.
	Targets map[string][]float32
	Classes map[string][]int
}

// Slices checks a batch, and returns it as [Trainer.Step], [Trainer.EvalStep] and [Trainer.Predict] take it. Targets
// are never taken for class indices because of their length. The results share the batch's floats.
func (t *Trainer) Slices(batch Batch) (inputs, targets [][]float32, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if err := t.checkOpen(); err != nil {
		return nil, nil, err
	}
	return t.binder.Arrange(feed.Named(batch))
}
