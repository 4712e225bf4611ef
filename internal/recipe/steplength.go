package recipe

import (
	"errors"
	"math"

	"github.com/hone/hone/internal/engine"
	"github.com/hone/hone/internal/feed"
	"github.com/hone/hone/internal/loop"
	"github.com/hone/hone/ir"
	"github.com/hone/hone/optimizer"
)

// shallowFactor is the factor on the learning-rate multiplier of a model with few layers. It is 1 for others, and if
// the user has given a learning rate. It fades in a long run, which gets far enough without it.
func (r *Run) shallowFactor() float32 {
	layers := 0
	for _, node := range r.train.Loader.Variant.Nodes {
		if _, isLayer := node.Op.(ir.Layer); isLayer {
			layers++
		}
	}
	if !r.options.Open.LearningRate || layers == 0 {
		return 1
	}
	shortness := min(minSteps/float32(r.Epochs()*r.StepsPerEpoch()), 1)
	return max(min(tunedLayers/float32(layers), maxShallowFactor*shortness), 1)
}

// shortenSteps lowers the step scales of a model that is nearly right, unless the user has given a learning rate. They
// follow the size of its layers' outputs, which is then far more than that of its errors. A classifier's linear probe
// has allowed for that already, and a checkpoint's weights come with their scales.
func (r *Run) shortenSteps(control loop.Control, probed bool) error {
	probedClasses := probed && r.train.Loader.Losses[0].IsCrossEntropy()
	_, tuned := r.tuning()
	settled := probedClasses || r.restoresWeights() || tuned
	if !r.options.Open.LearningRate || r.headOnly || settled {
		return nil
	}
	halvings, err := r.halvingsNeeded(control.Exclusive()) // nobody else may see the weights of a trial
	if err != nil || halvings == 0 {
		return err
	}
	training := r.network.Engine.Training()
	divisor := 1 << halvings
	for _, id := range training.Variables {
		scales := training.Moment(id, optimizer.StepScales)
		for i := range scales {
			scales[i] /= float32(divisor)
		}
		training.SetMoment(id, optimizer.StepScales, scales)
	}
	r.network.Note("a trial step overshot, so the steps are %d times shorter than usual", divisor)
	return nil
}

// halvingsNeeded is zero unless one step doubles the loss of its own batch. It is then how often the learning rate must
// be halved for a step to lower that loss.
func (r *Run) halvingsNeeded(control loop.Control) (int, error) {
	batch := r.calibration.Fork().Spread(r.train.Loader.BatchSize())
	before, _, err := r.score(control, batch)
	if err != nil {
		return 0, err
	}
	limit := before.Loss + math.Abs(before.Loss)
	for halvings := range maxTrialHalvings {
		loss, err := r.tryStep(control, batch, math.Ldexp(r.options.LearningRate, -halvings))
		if _, diverged := errors.AsType[*engine.DivergedError](err); diverged {
			return 0, nil // the fault is not the step's length, and the epochs deal with it
		}
		if err != nil || loss <= limit {
			return halvings, err
		}
		limit = before.Loss
	}
	return maxTrialHalvings, nil
}

// tryStep returns a batch's loss after a first step on it. It then undoes the step, by way of the best weights.
func (r *Run) tryStep(control loop.Control, batch feed.Subset, learningRate float64) (loss float64, err error) {
	e := r.network.Engine
	progress := e.Progress()
	defer func() {
		e.Training().RestartOptimizer(optimizer.StepScales)
		e.SetProgress(progress)
		err = errors.Join(err, r.best.Restore())
	}()
	err = batch.EachBatch(control, func() error { return e.Step(batch.Loader, batch.Loader, learningRate) })
	if err != nil {
		return 0, err
	}
	after, _, err := r.score(control, batch)
	return after.Loss, err
}
