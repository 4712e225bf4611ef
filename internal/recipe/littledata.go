package recipe

import (
	"cmp"
	"slices"

	"github.com/hone/hone/internal/task"
)

// SparesSamples implements [Recipe].
func (Default) SparesSamples(classes task.Histogram) bool {
	return classes.Empty() || len(classes.Classes) > fewSamples || slices.Max(classes.Counts) > fewPerClass
}

// lengthen gives a new run on little data more epochs, if the user has left them open. multiplier is the linear
// probe's, or notProbed: the more there is to learn, the more steps it takes.
func (r *Run) lengthen(multiplier float32) {
	_, tuned := r.tuning()
	if !r.options.Open.Epochs || r.resumed != nil || r.headOnly || tuned {
		return
	}
	steps := int(minSteps * cmp.Or(multiplier, 1))
	r.epochs = max(r.epochs, min(ceilDiv(steps, r.StepsPerEpoch()), maxEpochs))
}

// AskedEpochs is the number of epochs that a prepared run is asked for, by the user or else by the recipe.
func (r *Run) AskedEpochs() int { return r.epochs }

// StatedEpochs returns the number of epochs that the user has asked for, if any. It needs no data.
func (r *Run) StatedEpochs() (epochs int, stated bool) {
	return r.options.Epochs, !r.options.Open.Epochs
}

// EpochsAfter is [Run.AskedEpochs] for a planned run that goes on from one which was asked for some. Epochs that are
// left open are not worked out again, as that run may be another release's.
func (r *Run) EpochsAfter(earlier int) int {
	_, tuned := r.tuning()
	switch {
	case !r.options.Open.Epochs:
		return r.options.Epochs
	case tuned:
		return earlier
	}
	return max(r.options.Epochs, earlier)
}

// noteUnchecked tells the user if there is no validation data for want of samples. A checkpoint's split may have some.
func (r *Run) noteUnchecked() {
	if r.tooFew && !r.validates() {
		r.network.Note("no class has more than %d samples, so all of them train, and the result is unchecked",
			fewPerClass)
	}
}

func ceilDiv(a, b int) int { return (a + b - 1) / b }
