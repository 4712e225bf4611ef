package hone

import (
	"cmp"
	"context"
	"errors"
	"math/bits"
	"slices"

	"github.com/hone/hone/exec"
	"github.com/hone/hone/ir/train"
)

// stream is the state of a run of Steps.
type stream struct {
	// direct serves each batch, so that none allocates.
	direct sliceFeed
	// outputs has what Config.KeepOutputs asks for.
	outputs [][]float32
	// kept has some earlier samples, for AutoOptimizer to replay and for a quantized model's ranges.
	kept *reservoir
	// started says that the training program is the stream's, and unsaved that it has moved since its checkpoint.
	started, unsaved bool
	// losses are those that it started with.
	losses []train.Loss
	// halvings counts the times that AutoOptimizer has halved its rate.
	halvings int
}

func (s *stream) close() error {
	kept := s.kept
	if *s = (stream{}); kept == nil {
		return nil
	}
	return kept.close()
}

// streamRate is the share of AutoOptimizer's rate that it keeps up for good.
const streamRate = 0.25

// recoverySteps undo one halving, or rare bad batches would end all learning in time.
const recoverySteps = 256

// Step trains on one batch, at a constant rate, and returns its loss from before the update.
//
// inputs and targets follow the model's inputs and outputs, and each holds its samples one after another.
// A target is shaped like its output, or has one class number for each row of scores; a nil one takes no part in
// the loss. With no targets at all, an output shaped like the input has that as its target.
//
// AutoOptimizer keeps an even choice of the samples so far. It fills a batch up to Config.BatchSize with them,
// and measures its scales on them at steps 1, 2, 4, 8 and so on. No other step allocates, unless it writes a checkpoint or
// its targets call for other losses than the last ones did: the model is then compiled again, and the optimizer starts afresh.
func (t *Trainer) Step(inputs, targets [][]float32) (float64, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if err := cmp.Or(t.idle(), t.keeper.servesSteps()); err != nil {
		return 0, err
	}
	f, err := t.bindStep(inputs, targets)
	if err == nil {
		err = t.prepareStep(f)
	}
	if err != nil {
		return 0, err
	}
	s, batch, rate := &t.stream, exec.Batch(f), t.config.LearningRate
	if t.config.auto() {
		batch, rate = s.kept.replay(f, t.config.BatchSize), streamRate*rate/float64(int(1)<<s.halvings)
	}
	total, _, err := t.update(f, batch, rate)
	if diverged, ok := errors.AsType[*DivergedError](err); ok && t.config.auto() && s.halvings < mostHalvings {
		s.halvings, err = s.halvings+1, nil
		t.config.note("%s at step %d: the rate is halved", diverged.What, diverged.Step)
		for _, o := range f.each {
			total += o.Loss
		}
	} else if err == nil && s.kept != nil {
		if err = s.kept.offer(f); t.steps%recoverySteps == 0 {
			s.halvings = max(s.halvings-1, 0)
		}
	}
	if s.unsaved = true; err == nil && t.keeper.due() {
		err = t.checkpointSteps()
	}
	return total / float64(f.count) * t.config.Reduction.factor(f.count), err
}

// Prepare compiles for a batch like this one now, which the first [Trainer.Step] would otherwise do. It trains nothing.
func (t *Trainer) Prepare(inputs, targets [][]float32) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if err := cmp.Or(t.idle(), t.keeper.servesSteps()); err != nil {
		return err
	}
	f, err := t.bindStep(inputs, targets)
	if err != nil {
		return err
	}
	return t.prepareStep(f)
}

// prepareStep compiles for f if need be, and keeps the scales up to date.
func (t *Trainer) prepareStep(f *feed) error {
	s := &t.stream
	if !s.started || !t.training.serves(f) {
		if err := t.newChecker(f).batch(); err != nil {
			return err
		}
		return t.startStream(f, samplesOf(f))
	}
	if !t.config.auto() || bits.OnesCount(uint(t.optimizer.Steps+1)) > 1 || s.kept.offered == 0 {
		return nil
	}
	scaling, err := t.measure(context.Background(), s.kept.samples(), false)
	if err == nil {
		t.setScales(scaling, 0)
	}
	return err
}

func (t *Trainer) startStream(f *feed, shown samples) (err error) {
	s := &t.stream
	if err := t.choose(t.config.Train); err != nil {
		return err
	}
	if s.kept != nil && (s.kept.feed.view != f.view || !slices.Equal(s.kept.feed.losses, f.losses)) {
		err, s.kept = s.kept.close(), nil
	}
	if err == nil && s.kept == nil && (t.config.auto() || f.view.calibrates()) {
		s.kept, err = t.newReservoir(f)
	}
	if err == nil && (t.config.auto() || !t.training.serves(f)) {
		err = t.startTraining(context.Background(), f, shown, false)
	}
	if s.started, s.losses = err == nil, slices.Clone(f.losses); s.started && t.config.auto() {
		t.setScales(t.training.scaling, 0)
	}
	return err
}

// EvalStep is [Trainer.Step] without the update: it returns the batch's loss, and changes no weight.
func (t *Trainer) EvalStep(inputs, targets [][]float32) (float64, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	f, err := t.bindStep(inputs, targets)
	if err != nil {
		return 0, err
	}
	p, err := t.inferenceProgram(context.Background(), f, false)
	if err != nil {
		return 0, err
	}
	loss, err := p.Run(f, exec.MeanLoss)
	return loss * t.config.Reduction.factor(f.count), err
}

// StepOutputs returns what the model gave for the batch of the last Step or EvalStep, before any update, if
// Config.KeepOutputs is set. An output that had no target is empty. They last until the next step.
func (t *Trainer) StepOutputs() [][]float32 {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.stream.outputs
}

func (t *Trainer) bindStep(inputs, targets [][]float32) (*feed, error) {
	s := &t.stream
	f, err := s.direct.bind(t, inputs, targets, true)
	if err != nil || !t.config.KeepOutputs {
		return f, err
	}
	if s.outputs == nil {
		s.outputs = make([][]float32, len(f.losses))
	}
	for i, loss := range f.losses {
		if s.outputs[i] = s.outputs[i][:0]; loss != "" {
			size := f.count * f.view.Shape(f.view.Outputs[i]).Size()
			s.outputs[i] = slices.Grow(s.outputs[i], size)[:size]
		}
	}
	f.results = s.outputs
	return f, nil
}
