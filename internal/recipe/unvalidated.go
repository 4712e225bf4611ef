package recipe

import (
	"github.com/hone/hone/internal/feed"
	"github.com/hone/hone/internal/loop"
	"github.com/hone/hone/internal/network"
	"github.com/hone/hone/internal/params"
)

// A run with no validation data keeps its last weights. Some of its training samples still show if it wrecks the model.

// scoreWitnesses scores the model as it would be saved on those samples.
func (r *Run) scoreWitnesses(control loop.Control) (feed.Scores, error) {
	return r.network.Evaluate(control, r.calibration.Spread(witnessSamples).Fork(), network.AsSaved, nil)
}

// scoreWitnessesBefore notes the score that [Run.markIfWrecked] compares with, if the model has one to lose.
func (r *Run) scoreWitnessesBefore(control loop.Control) error {
	if !r.aimsAtTheScore() {
		return nil
	}
	before, err := r.scoreWitnesses(control)
	if err != nil {
		return err
	}
	r.witnessed = &before
	return r.network.Engine.ReleaseInference()
}

// markIfWrecked marks the weights as worse if they clearly do worse than before on what they have trained on.
func (r *Run) markIfWrecked(control loop.Control) error {
	if r.witnessed == nil {
		return nil
	}
	after, err := r.scoreWitnesses(control)
	if err != nil {
		return err
	}
	_, classifies := after.Metrics[feed.Accuracy]
	lossRose := after.Loss > (1+maxWitnessedRise)*r.witnessed.Loss || !params.Finite(after.Loss)
	if lossRose && (!classifies || lostAccuracy(*r.witnessed, after, maxAccuracyLoss)) {
		r.network.MarkWorse()
	}
	return nil
}
