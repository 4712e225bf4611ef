package hone

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/hone/hone/backend"
	"github.com/hone/hone/exec"
	"github.com/hone/hone/internal/simd"
	"github.com/hone/hone/optimizer"
	"github.com/hone/hone/tflite"
)

// Trainer holds a model's weights as they train. It also evaluates and predicts with them.
// One goroutine at a time may use it.
type Trainer struct {
	model    *Model
	config   Config
	set      *simd.Set
	host     *backend.DeviceContext
	backends []backend.Backend
	// base is the model as the configuration shapes it. views has it and those that data sets asked for.
	base  *view
	views []*view

	// The model is compiled when the data shows which outputs have targets. training, once it exists,
	// has the current weights; changed has, by name, those that differ from the file's and that it lacks.
	training, inference *program
	changed             map[string][]float32
	calibration         calibration
	optimizer           *optimizer.Optimizer
	steps               int
	// direct serves Step and Predict, so that they can reuse it.
	direct      sliceFeed
	stepOutputs [][]float32
	// statedEpochs is zero unless the user or the model gave a number.
	statedEpochs int

	fitting, closed bool
}

// ErrClosed is returned by a trainer after Close.
var ErrClosed = errors.New("the trainer is closed")

var errFitting = errors.New("the trainer is in the middle of Fit")

// NewTrainer starts from the model's weights. If all its outputs need an op that hone lacks, the error
// is a *tflite.UnsupportedOpError.
func NewTrainer(model *Model, config Config) (*Trainer, error) {
	if model == nil || model.file == nil {
		return nil, errors.New("there is no model")
	}
	stated := config.withSettingsOf(model)
	config = stated.resolved()
	if err := config.check(); err != nil {
		return nil, err
	}
	set, err := simd.Select(config.ISA)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrConfig, err)
	}
	config.ISA = set.Name()
	t := &Trainer{model: model, config: config, statedEpochs: stated.Epochs, set: set, changed: map[string][]float32{}}
	if err := t.openDevices(); err != nil {
		return nil, err
	}
	layout := sampleLayout{steps: config.Steps, lastStep: config.LastStep}
	for _, shape := range config.InputShapes {
		layout.shapes = append(layout.shapes, slices.Clone(shape))
	}
	if t.base, err = t.view(layout); errors.Is(err, tflite.ErrChoice) {
		err = fmt.Errorf("%w: %w", ErrConfig, err)
	}
	if err != nil {
		return nil, err
	}
	return t, nil
}

// Config returns the settings in use, with the defaults filled in.
func (t *Trainer) Config() Config { return t.config }

// Close releases the trainer's goroutines and memory. Closing again does nothing.
func (t *Trainer) Close() error {
	if t.fitting {
		return errFitting
	}
	t.closed = true
	return errors.Join(closeProgram(&t.training), closeProgram(&t.inference))
}

// Step trains on one batch, at a constant rate, and returns its loss from before the update.
//
// inputs and targets follow the model's inputs and outputs, and each holds its samples one after another.
// A target is shaped like its output, or has one class number for each row of scores; a nil one takes no part in
// the loss. With no targets at all, an output shaped like the input has that as its target.
// Step allocates nothing, unless the targets call for other losses than the last ones did: the model is then
// compiled again, and the optimizer starts afresh.
func (t *Trainer) Step(inputs, targets [][]float32) (float64, error) {
	if t.fitting {
		return 0, errFitting
	}
	f, err := t.bindStep(inputs, targets)
	if err != nil {
		return 0, err
	}
	if err := t.calibration.remember(f); err != nil {
		return 0, err
	}
	p, err := t.trainingProgram(f, samplesOf(f))
	if err != nil {
		return 0, err
	}
	loss, err := t.step(p, f, t.config.LearningRate)
	return loss * t.config.Reduction.factor(f.count), err
}

func (t *Trainer) step(p *program, batch exec.Batch, rate float64) (float64, error) {
	loss, err := p.Run(batch, exec.Gradients)
	if err != nil {
		return 0, err
	}
	if err := checkLoss(loss, "at", t.steps+1); err != nil {
		return 0, err
	}
	t.steps++
	t.calibration.stale = true
	t.optimizer.Begin(rate, t.config.Reduction.factor(batch.Len()))
	return loss, errors.Join(closeProgram(&t.inference), p.Update(t.optimizer))
}

func checkLoss(loss float64, when string, step int) error {
	if math.IsNaN(loss) || math.IsInf(loss, 0) {
		return fmt.Errorf("the loss is %v %s step %d: lower the learning rate, or check the range of the data", loss, when, step)
	}
	return nil
}

// trainingProgram compiles for f if its shapes or losses are new. The optimizer then starts afresh.
// The samples show which of a quantized model's ranges act as clamps.
func (t *Trainer) trainingProgram(f *feed, shown samples) (*program, error) {
	if t.closed {
		return nil, ErrClosed
	}
	if t.training.serves(f) {
		return t.training, nil
	}
	for name, values := range t.training.weights() {
		t.changed[name] = slices.Clone(values)
	}
	if err := errors.Join(closeProgram(&t.training), closeProgram(&t.inference)); err != nil {
		return nil, err
	}
	if err := t.findClamps(shown); err != nil {
		return nil, err
	}
	p, err := t.newProgram(f.view, t.relaxed(f.view), f.losses, f.view.trainable)
	if err != nil {
		return nil, err
	}
	t.training, t.optimizer = p, t.config.newOptimizer(t.set)
	return p, nil
}

// inferenceProgram returns a program that serves f. With asSaved it has the weights and ranges that Save would
// write; otherwise it may have the unrounded ones that are training.
func (t *Trainer) inferenceProgram(f *feed, asSaved bool) (*program, error) {
	switch {
	case t.closed:
		return nil, ErrClosed
	case t.training.serves(f) && (!asSaved || !f.view.rounds):
		return t.training, nil
	case t.inference.serves(f):
		return t.inference, nil
	}
	if err := closeProgram(&t.inference); err != nil {
		return nil, err
	}
	graph, err := t.savedGraph(f.view)
	if err == nil {
		t.inference, err = t.newProgram(f.view, graph, f.losses, nil)
	}
	return t.inference, err
}

// currentWeights returns the weights that may differ from the file's. They last until a program runs.
func (t *Trainer) currentWeights() map[string][]float32 {
	weights := maps.Clone(t.changed)
	maps.Copy(weights, t.training.weights())
	return weights
}
