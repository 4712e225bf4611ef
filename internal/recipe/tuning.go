package recipe

import (
	"cmp"

	"github.com/hone/hone/internal/feed"
)

// tuning returns the constants of the first target whose task has its own, and whether there is one.
func (r *Run) tuning() (feed.Tuning, bool) {
	for _, target := range r.train.Loader.Targets {
		if target.Tuning != (feed.Tuning{}) {
			return target.Tuning, true
		}
	}
	return feed.Tuning{}, false
}

// planTunedEpochs gives a run the epochs that its task asks for, if the user has left them open.
func (r *Run) planTunedEpochs() {
	if tuning, tuned := r.tuning(); tuned && r.options.Open.Epochs {
		r.epochs = min(max(ceilDiv(tuning.Steps, r.StepsPerEpoch()), tuning.MinEpochs), tuning.MaxEpochs)
	}
}

// tunedRateFactor is the task's factor on a learning rate that the user has left open, or else 1.
func (r *Run) tunedRateFactor() float32 {
	if !r.options.Open.LearningRate {
		return 1
	}
	tuning, _ := r.tuning()
	return cmp.Or(tuning.RateFactor, 1)
}
