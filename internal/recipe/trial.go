package recipe

import (
	"errors"
	"math"

	"github.com/hone/hone/internal/engine"
	"github.com/hone/hone/internal/feed"
	"github.com/hone/hone/internal/loop"
	"github.com/hone/hone/optimizer"
)

// shortenSteps lowers the step scales of a model that is nearly right. They follow the size of its layers' outputs,
// which is then far more than that of its errors. The sign of it is that one step doubles the loss of its own batch.
// The scales are then halved until a step lowers that loss. A checkpoint's weights come with their scales.
func (r *Run) shortenSteps(control loop.Control) error {
	if !r.options.Open.LearningRate || r.restoresWeights() || r.headOnly {
		return nil
	}
	control = control.Exclusive() // nobody else may see the weights of a trial
	batch := r.calibration.Fork().Spread(r.train.Loader.BatchSize())
	before, _, err := r.score(control, batch)
	if err != nil {
		return err
	}
	limit := before.Loss + math.Abs(before.Loss)
	for halvings := range maxTrialHalvings {
		loss, err := r.tryStep(control, batch, math.Ldexp(r.options.LearningRate, -halvings))
		if _, diverged := errors.AsType[*engine.DivergedError](err); diverged {
			return nil // the fault is not the step's length, and the epochs deal with it
		}
		if err != nil {
			return err
		}
		if loss <= limit {
			r.halveStepScales(halvings)
			return nil
		}
		limit = before.Loss
	}
	r.halveStepScales(maxTrialHalvings)
	return nil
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

func (r *Run) halveStepScales(halvings int) {
	if halvings == 0 {
		return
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
}
