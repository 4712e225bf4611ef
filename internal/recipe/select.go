package recipe

import (
	"fmt"
	"time"

	"github.com/hone/hone/internal/engine"
	"github.com/hone/hone/internal/feed"
	"github.com/hone/hone/internal/loop"
	"github.com/hone/hone/internal/network"
	"github.com/hone/hone/internal/params"
)

// Best is the state of the choice among a run's weights. Lower scores are better.
type Best struct {
	// Score is the lowest validation score, be it that of the weights which the epochs started from.
	Score float64
	// Epoch is the number of the epoch whose weights are kept, or zero for those that the epochs started from.
	Epoch int
	// EpochScore is the lowest score of any epoch, which was Waited epochs ago.
	EpochScore float64
	Waited     int
}

// snapshotBestWeights starts with the current weights as the best.
func (r *Run) snapshotBestWeights() (err error) {
	r.best, err = r.network.Engine.Training().NewSnapshot()
	return err
}

// BestWeights returns the weights that the run would keep, or go back to. It is nil if those are the current ones.
func (r *Run) BestWeights() *engine.Snapshot { return r.best }

// ReleaseBestWeights frees the copy of the best weights, once the run has no more use for it.
func (r *Run) ReleaseBestWeights() error {
	best := r.best
	if best == nil {
		return nil
	}
	r.best = nil
	return best.Close()
}

// scoreBefore scores the model on the validation data before any training, unless a checkpoint has that score.
func (r *Run) scoreBefore(control loop.Control) error {
	if r.resumed != nil {
		return nil
	}
	if !r.validates() {
		return r.scoreWitnessesBefore(control)
	}
	samples := r.validation.Fork()
	r.task.Baseline(samples.Loader)
	before, err := r.network.Evaluate(control, samples, network.AsSaved, nil)
	if err != nil {
		return err
	}
	if !params.Finite(before.Loss) {
		return fmt.Errorf("%s is %v before any training: check the range of the data",
			samples.Loader.LossName(), before.Loss)
	}
	r.position.Before = before
	return r.network.Engine.ReleaseInference()
}

// scoreStart makes the epochs compete with the weights that they start from. More epochs on the result of an earlier
// run always do. A checkpoint's weights come with their score.
func (r *Run) scoreStart(control loop.Control, competes bool) error {
	if r.restoresWeights() || !competes && r.resumed == nil {
		return nil
	}
	_, score, err := r.validate(control)
	r.position.Best.Score = score
	return err
}

// score evaluates the unrounded weights, and also returns the sum by which the recipe picks weights.
func (r *Run) score(control loop.Control, samples feed.Subset) (scores feed.Scores, sum float64, err error) {
	scores, err = r.network.Evaluate(control, samples, network.Unrounded, func(o feed.Outcome) {
		sum += r.recipe.Score(r, o)
	})
	if own, given := scores.Metrics[feed.Merit]; given {
		sum = (1 - own) * float64(samples.Count)
	}
	return scores, sum, err
}

// firstBatch returns one batch of the training samples, as they are.
func (r *Run) firstBatch() feed.Subset {
	samples := r.train.Fork()
	samples.Count = min(samples.Count, samples.Loader.BatchSize())
	return samples
}

// validate scores the validation data. Without any it scores one batch, only to make sure that the last update did
// not wreck the model, and returns empty scores.
func (r *Run) validate(control loop.Control) (feed.Scores, float64, error) {
	samples := r.validation
	if !r.validates() {
		samples = r.firstBatch()
	}
	scores, sum, err := r.score(control, samples)
	if err != nil {
		return feed.Scores{}, sum, err
	}
	if !params.Finite(scores.Loss) {
		what := fmt.Sprintf("%s is %v after the update", samples.Loader.LossName(), scores.Loss)
		if err := r.backOff(&engine.DivergedError{What: what, Step: r.network.Engine.Steps()}); err != nil {
			return feed.Scores{}, sum, err
		}
		return r.validate(control)
	}
	if !r.validates() {
		scores = feed.Scores{}
	}
	return scores, sum, nil
}

// ValidateEpoch validates the epoch under way, records it, and keeps its weights if they are the best.
func (r *Run) ValidateEpoch(control loop.Control) error {
	validation, score, err := r.validate(control)
	if err != nil {
		return err
	}
	position, best := &r.position, &r.position.Best
	position.Epochs = append(position.Epochs, Epoch{
		Train:      r.train.Loader.TakeScores(position.Current.Samples, position.Current.Loss),
		Validation: validation,
		StepTime:   position.Current.Elapsed / time.Duration(r.StepsPerEpoch()),
	})
	position.Current = Partial{}

	best.Waited++
	if score < best.EpochScore || !r.validates() {
		best.EpochScore = score
		best.Waited = 0
	}
	tolerance := r.recipe.Tolerance(r, validation)
	if r.comparable() && isWorse(position.Before, validation) {
		tolerance = 0 // the run would end by giving these weights up, and with them all that it has learnt
	}
	if score < best.Score+tolerance || !r.validates() || r.headOnly {
		best.Score = min(score, best.Score)
		best.Epoch = len(position.Epochs)
		if r.best != nil {
			r.best.Take()
		}
	}
	return nil
}

// KeepBest leaves the network with the weights to keep: the best by validation, or without that the last.
func (r *Run) KeepBest() error {
	if !r.validates() || r.headOnly {
		return nil
	}
	return r.best.Restore()
}
