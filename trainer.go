package hone

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/hone/hone/exec"
	"github.com/hone/hone/internal/simd"
	"github.com/hone/hone/ir"
	"github.com/hone/hone/ir/train"
	"github.com/hone/hone/optimizer"
)

// Trainer holds a model's weights as they train. It also evaluates and predicts with them.
// One goroutine at a time may use it.
type Trainer struct {
	model     *Model
	graph     *ir.Graph
	heads     []train.Head
	config    Config
	set       *simd.Set
	trainable []ir.OperandID

	// The model is compiled when the data shows which outputs have targets. training, once it exists,
	// has the current weights; changed has those that differ from the file's and that it lacks.
	training, inference *program
	changed             map[ir.OperandID][]float32
	optimizer           *optimizer.Optimizer
	steps               int
	// direct serves Step and Predict, so that they can reuse it.
	direct sliceFeed

	fitting, closed bool
}

// ErrClosed is returned by a trainer after Close.
var ErrClosed = errors.New("the trainer is closed")

var errFitting = errors.New("the trainer is in the middle of Fit")

// NewTrainer starts from the model's weights. A model with ops that hone lacks gives a
// *tflite.UnsupportedOpsError that lists them.
func NewTrainer(model *Model, config Config) (*Trainer, error) {
	config = config.resolved()
	if err := config.check(); err != nil {
		return nil, err
	}
	set, err := simd.Select(config.ISA)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrConfig, err)
	}
	if model == nil || model.file == nil {
		return nil, errors.New("there is no model")
	}
	graph, err := model.file.Graph()
	if err != nil {
		return nil, err
	}
	if len(graph.Inputs) == 0 || len(graph.Outputs) == 0 {
		return nil, errors.New("the model has no inputs or no outputs")
	}
	config.ISA = set.Name()
	return &Trainer{
		model: model, graph: graph, heads: headsOf(graph), config: config, set: set,
		trainable: config.trainable(graph), changed: map[ir.OperandID][]float32{},
	}, nil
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

// Step trains on one batch, at a constant rate, and returns its mean loss from before the update.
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
	f, err := t.direct.bind(t, inputs, targets, true)
	if err != nil {
		return 0, err
	}
	p, err := t.trainingProgram(f.losses)
	if err != nil {
		return 0, err
	}
	return t.step(p, f, t.config.LearningRate)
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
	t.optimizer.Begin(rate)
	return loss, errors.Join(closeProgram(&t.inference), p.Update(t.optimizer))
}

func checkLoss(loss float64, when string, step int) error {
	if math.IsNaN(loss) || math.IsInf(loss, 0) {
		return fmt.Errorf("the loss is %v %s step %d: lower the learning rate, or check the range of the data", loss, when, step)
	}
	return nil
}

// trainingProgram compiles for the losses if they are new. The optimizer then starts afresh.
func (t *Trainer) trainingProgram(losses []train.Loss) (*program, error) {
	if t.closed {
		return nil, ErrClosed
	}
	if t.training != nil && slices.Equal(t.training.losses, losses) {
		return t.training, nil
	}
	if t.training != nil {
		for id, values := range t.training.Weights() {
			t.changed[id] = slices.Clone(values)
		}
	}
	if err := errors.Join(closeProgram(&t.training), closeProgram(&t.inference)); err != nil {
		return nil, err
	}
	p, err := t.newProgram(losses, t.trainable)
	if err != nil {
		return nil, err
	}
	t.training, t.optimizer = p, t.config.newOptimizer(t.set)
	return p, nil
}

// inferenceProgram returns a program that gives the losses, or any at all for nil.
func (t *Trainer) inferenceProgram(losses []train.Loss) (*program, error) {
	if t.closed {
		return nil, ErrClosed
	}
	for _, p := range [...]*program{t.training, t.inference} {
		if p != nil && (losses == nil || slices.Equal(p.losses, losses)) {
			return p, nil
		}
	}
	err := closeProgram(&t.inference)
	if err == nil {
		t.inference, err = t.newProgram(losses, nil)
	}
	return t.inference, err
}

// currentWeights returns the weights that may differ from the file's. They last until a program runs.
func (t *Trainer) currentWeights() map[ir.OperandID][]float32 {
	weights := maps.Clone(t.changed)
	if t.training != nil {
		maps.Copy(weights, t.training.Weights())
	}
	return weights
}
