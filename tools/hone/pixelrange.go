package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/hone/hone"
	"github.com/hone/hone/dataset"
)

// This file advises on --input-range. Advice is never a reason to fail: the work that follows names any error.

// noteBetterRange tells the user if another usual range suits the model clearly better than the one in use.
func noteBetterRange(ctx context.Context, trainer *hone.Trainer, data dataset.Dataset, note func(string)) {
	scores, _ := trainer.ScoreInputRanges(ctx, data)
	if scores == nil {
		return
	}
	if best, inUse := bestRange(scores), scores[0]; best.ClearlyBetter {
		note(fmt.Sprintf("pixels: the model's features tell the classes apart better with --input-range %s than with "+
			"%s (%.2f against %.2f by the nearest class mean). Train with that, and have your application feed it",
			rangeText(best), rangeText(inUse), best.Accuracy, inUse.Accuracy))
	}
}

// withSuggestedRange adds the range that suits a model best to the error which asks for one.
func (j *job) withSuggestedRange(ctx context.Context, data dataset.Dataset, err error) error {
	if !errors.Is(err, hone.ErrNoPixelScaling) || j.opened == nil {
		return err
	}
	config := hone.Config{
		InputRange: [2]float32{0, 1}, Resize: j.config.Resize, Signature: j.config.Signature,
		InputShapes: j.config.InputShapes, Threads: j.config.Threads, MemoryLimit: j.config.MemoryLimit,
	}
	var scores []hone.RangeScore
	_ = withModel(j.opened, config, func(trainer *hone.Trainer) (err error) {
		scores, err = trainer.ScoreInputRanges(ctx, data)
		return err
	})
	if scores == nil {
		return err
	}
	var texts []string
	for _, score := range scores {
		texts = append(texts, fmt.Sprintf("%.2f with %s", score.Accuracy, rangeText(score)))
	}
	return fmt.Errorf("%w. If its documentation does not say, try --input-range %s: by the nearest class mean, "+
		"its features score %s", err, rangeText(bestRange(scores)), strings.Join(texts, ", "))
}

func bestRange(scores []hone.RangeScore) hone.RangeScore {
	return slices.MaxFunc(scores, func(a, b hone.RangeScore) int { return cmp.Compare(a.Accuracy, b.Accuracy) })
}

func rangeText(score hone.RangeScore) string {
	return fmt.Sprintf("%.4g:%.4g", score.Range[0], score.Range[1])
}
