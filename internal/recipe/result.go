package recipe

import (
	"github.com/hone/hone/internal/feed"
	"github.com/hone/hone/internal/loop"
	"github.com/hone/hone/internal/network"
	"github.com/hone/hone/internal/params"
	"github.com/hone/hone/internal/task"
)

// Result is what a finished run knows beside its position.
type Result struct {
	// Outcomes has those of the validation samples.
	Outcomes []feed.Outcome
	Targets  []feed.Target
	// Reverted says that the network has gone back to its weights from before the run.
	Reverted bool
	Absence  Absence
}

// aimsAtTheScore reports whether a lower score means a worse model. A new head has no score to lose, and the user's own
// class weights aim at something other than the plain score.
func (r *Run) aimsAtTheScore() bool {
	return r.histogram.Untrained == nil && r.options.ClassWeights == nil
}

// comparable reports whether the validation scores before and after training can show that a model has got worse.
func (r *Run) comparable() bool {
	// On the result of an earlier run, the score from before is not of this model. Its epochs compete with it instead.
	startsFromResult := r.resumed != nil && !r.resumed.HasWeights
	return r.validates() && r.aimsAtTheScore() && !startsFromResult
}

// keepBaseline notes the network before training, while no program trains, so that the run can go back to it.
func (r *Run) keepBaseline() {
	if r.comparable() {
		r.baseline = new(r.network.NewBaseline())
	}
}

// merit is the figure by which two models compare: their task's own, or else their accuracy. For yes or no that counts
// both kinds of sample alike, or else a model that misses a rare word would beat one that finds it at the cost of a few
// false alarms.
func merit(s feed.Scores) float64 {
	m := s.Metrics
	if own, given := m[feed.Merit]; given {
		return own
	}
	if m[feed.Positives] == 0 || m[feed.Negatives] == 0 {
		return m[feed.Accuracy]
	}
	return (m[feed.Found]/m[feed.Positives] + 1 - m[feed.FalseAlarms]/m[feed.Negatives]) / 2
}

// isWorse reports whether a model has lost accuracy, or has a higher loss and no more accuracy.
func isWorse(before, after feed.Scores) bool {
	gained := merit(after) > merit(before)
	lossRose := after.Loss > before.Loss || !params.Finite(after.Loss)
	return lossRose && !gained || lostAccuracy(before, after, maxAccuracyLoss)
}

// gotWorse reports whether validation shows a worse model. A solved head is less sure of itself on purpose, so its loss
// says nothing. But it may simply be weaker than the head that has trained.
func (r *Run) gotWorse() bool {
	before, after := r.position.Before, r.position.Saved
	if r.solves() {
		return r.comparable() && lostAccuracy(before, after, 0)
	}
	return r.comparable() && isWorse(before, after)
}

// lostAccuracy reports whether the accuracy has fallen by more than a margin, and by more than one sample.
func lostAccuracy(before, after feed.Scores, margin float64) bool {
	oneSample := 1.5 / float64(after.Samples) // with room for rounding
	return merit(before)-merit(after) > max(margin, oneSample)
}

// ScoreAsSaved scores the model as it will be saved. If that is worse than before training, it goes back to the
// baseline where the recipe has kept one, and otherwise marks the weights. It then lets the task finish.
func (r *Run) ScoreAsSaved(control loop.Control) (Result, error) {
	result := Result{Targets: r.train.Loader.Targets}
	if err := r.scoreSaved(control, &result); err != nil {
		return result, err
	}
	var err error
	switch worse := r.gotWorse(); {
	case worse && r.baseline != nil:
		err = r.revert(control, &result)
	case worse:
		r.network.MarkWorse()
		fallthrough
	case r.network.Differs():
		err = r.keepStatistics(control)
	}
	if err != nil {
		return result, err
	}
	result.Absence = r.absence(result.Outcomes)
	return result, r.task.Finish(control, task.Split{Trained: r.train, Validation: r.validation})
}

func (r *Run) scoreSaved(control loop.Control, result *Result) (err error) {
	if !r.validates() {
		return r.markIfWrecked(control)
	}
	result.Outcomes = result.Outcomes[:0]
	r.position.Saved, err = r.network.Evaluate(control, r.validation, network.AsSaved, func(o feed.Outcome) {
		result.Outcomes = append(result.Outcomes, o)
	})
	return err
}

// revert goes back to the baseline, and scores that. It compiles for training again, so that the last checkpoint is
// one that more epochs can go on from. Nothing is centred, as that would round the biases.
func (r *Run) revert(control loop.Control, result *Result) error {
	n := r.network
	if err := r.ReleaseBestWeights(); err != nil {
		return err
	}
	if err := n.Revert(*r.baseline); err != nil {
		return err
	}
	// A checkpoint must not be written before there is a program again.
	if err := startScaled(loop.Control{}, n, r.calibration, dataSoFar, nil, notProbed); err != nil {
		return err
	}
	result.Reverted = true
	r.protection.lost = new(0.0)
	r.position.Best.Epoch = 0
	n.Note("training made the model worse on the validation data, so it keeps the weights that it had")
	return r.scoreSaved(control, result)
}
