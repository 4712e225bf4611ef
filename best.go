package hone

import (
	"context"
	"errors"
	"fmt"
	"math"

	"github.com/hone/hone/internal/recipe"
)

// score also returns the sum by which weights are picked: of the losses, or for AutoOptimizer's classes of the squared lack of
// the right one's probability, on which a few mislabelled samples have no great hold.
func (f *fitting) score(ctx context.Context, shown samples) (metrics Metrics, score float64, err error) {
	metrics, err = f.evaluate(ctx, shown, false, func(o Outcome) {
		if !f.config.auto() || o.Wanted == NoClass {
			score += o.Loss
			return
		}
		miss := 1 - math.Exp(-o.Loss)
		if f.lessons.weights != nil {
			score += float64(f.lessons.weights[o.Wanted]) * miss * miss
		} else {
			score += miss * miss
		}
	})
	return metrics, score, err
}

// validate, without validation data, only makes sure that the last update did not wreck the model.
func (f *fitting) validate(ctx context.Context) (metrics Metrics, score float64, err error) {
	shown := f.validation
	if shown.count == 0 {
		shown = samples{f.train.fork(), min(len(f.order), f.config.BatchSize), f.order}
	}
	metrics, score, err = f.score(ctx, shown)
	if err == nil && !finite(metrics.Loss) {
		if err = f.backOff(&DivergedError{fmt.Sprintf("%s is %v after the update", f.train.lossName(), metrics.Loss), f.steps}); err == nil {
			return f.validate(ctx)
		}
	}
	if f.validation.count == 0 {
		metrics = Metrics{}
	}
	return metrics, score, err
}

func (f *fitting) record(epoch Epoch, score float64) {
	f.History.Epochs = append(f.History.Epochs, epoch)
	f.Taken, f.Samples, f.Loss, f.Elapsed = 0, 0, 0, 0
	if f.Waited++; score < f.BestEpoch || f.validation.count == 0 {
		f.BestEpoch, f.Waited = score, 0
	}
	if score < f.Best+f.noise() || f.validation.count == 0 || f.headOnly {
		if f.Best, f.History.Kept, f.Blended = min(score, f.Best), epoch.Number, false; f.best != nil {
			f.best.Take()
		}
	}
}

// scoreNoise is about the deviation of the difference between two like models' scores for a sample.
const scoreNoise = 0.3

// noise is what chance makes of a difference in the validation score. Within it, AutoOptimizer takes the later weights,
// which the falling rate has settled further.
func (f *fitting) noise() float64 {
	if !f.config.auto() || f.census.classes == nil {
		return 0
	}
	return scoreNoise * math.Sqrt(float64(f.validation.count))
}

// blends are the shares of the way from the model's own weights to the best that are tried at the end. With good features
// and little data, going only part of the way generalises better.
var blends = []float32{1, 0.75, 0.5}

// settle leaves the trainer with the weights to keep.
func (f *fitting) settle(ctx context.Context) (err error) {
	if f.validation.count == 0 {
		return nil
	}
	f.calibration.stale = true
	if v := f.train.view; f.config.auto() && !f.Blended && f.History.Kept > 0 && !f.imported && len(f.training.masters) > 2 && f.canFitHead() {
		head, _ := recipe.FindHead(v.Graph.Graph, v.heads[0].Logits)
		chosen, lowest := blends[0], math.Inf(1)
		for _, share := range blends {
			score := lowest
			if err = f.best.Blend(share, head.Filter, head.Bias); err == nil {
				_, score, err = f.score(ctx, f.validation)
			}
			if err != nil {
				return errors.Join(err, f.best.Restore())
			}
			if score < lowest {
				chosen, lowest = share, score
			}
		}
		err, f.Blended = f.best.Blend(chosen, head.Filter, head.Bias), true
		f.best.Take()
	}
	return errors.Join(err, f.best.Restore(), closeProgram(&f.inference))
}
