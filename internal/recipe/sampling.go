package recipe

import (
	"errors"
	"slices"

	"github.com/hone/hone/dataset"
	"github.com/hone/hone/internal/feed"
	"github.com/hone/hone/internal/loop"
	"github.com/hone/hone/internal/network"
	"github.com/hone/hone/internal/setting"
)

// planClassWeights gives each sample its class's weight: the user's, or one that makes the classes count alike.
func (r *Run) planClassWeights(balanceByDefault bool) error {
	given, histogram := r.options.ClassWeights, r.histogram
	switch {
	case histogram.Empty() && (given != nil || r.options.Balance == On):
		return setting.Invalidf("class weights need one class for each sample")
	case given != nil && len(given) != len(histogram.Counts):
		return setting.Invalidf("there are %d class weights for %d classes", len(given), len(histogram.Counts))
	case given != nil:
		for _, weight := range given {
			r.classWeights = append(r.classWeights, float32(weight))
		}
	case !histogram.Empty() && r.options.Balance.or(balanceByDefault):
		r.classWeights = balance(histogram.Counts)
	default:
		return nil
	}
	r.train.Loader.Sampling.Weight = func(sample int) float32 { return r.classWeights[histogram.Classes[sample]] }
	return nil
}

// balance returns a weight for each class that makes them count alike. Over the samples, the weights' mean is 1.
func balance(counts []int) []float32 {
	weights := make([]float32, len(counts))
	commonest := float32(slices.Max(counts))
	var samples int
	var total float32
	for class, count := range counts {
		weights[class] = min(commonest/float32(max(count, 1)), maxClassWeight)
		samples += count
		total += weights[class] * float32(count)
	}
	for class := range weights {
		weights[class] *= float32(samples) / total
	}
	return weights
}

// augment varies the training samples at random.
func (r *Run) augment() error {
	augmenter, ok := r.data.(dataset.Augmenter)
	if !ok {
		return errors.New("only images and audio can be augmented")
	}
	r.augmentation = &feed.Augmentation{Data: augmenter}
	r.train.Loader.Sampling.Transform = r.augmentation
	return nil
}

// augmentUnlessCached augments images and audio by default where a task asks for it, unless that would keep a frozen
// backbone's outputs from being cached. It leaves mirroring out where that changes a class.
func (r *Run) augmentUnlessCached(control loop.Control) error {
	_, augments := r.data.(dataset.Augmenter)
	asked := slices.ContainsFunc(r.train.Loader.Targets, func(target feed.Target) bool { return target.Augment })
	if !r.options.Augment.or(augments && asked && r.network.Weights.Selection().SpansEveryLayer()) {
		return nil
	}
	_, isAudio := r.data.(dataset.Timed)
	if err := r.augment(); err != nil || r.histogram.Empty() || isAudio {
		return err
	}
	changesClass, err := r.mirroringChangesClass(control)
	if changesClass {
		r.augmentation.Mirroring = feed.MirrorNone
		r.network.Note("images are not mirrored, as that turns one class into another")
	}
	return err
}

// Unmirrored reports whether the run augments images, and has decided not to mirror them.
func (r *Run) Unmirrored() bool {
	return r.augmentation != nil && r.augmentation.Mirroring == feed.MirrorNone
}

// mirroringChangesClass reports whether the model takes most mirror images of some class for one other class, as it
// would for "left" and "right".
func (r *Run) mirroringChangesClass(control loop.Control) (bool, error) {
	if r.resumed != nil {
		return r.resumed.Unmirrored, nil
	}
	upright, _, err := r.confusion(control, feed.MirrorNone)
	if err != nil {
		return false, err
	}
	mirrored, samples, err := r.confusion(control, feed.MirrorAll)
	if err != nil {
		return false, err
	}
	for pair, count := range mirrored {
		changed := count - upright[pair]
		if pair.wanted != pair.predicted && changed >= minMirrored && 2*changed > samples[pair.wanted] {
			return true, nil
		}
	}
	return false, nil
}

type classPair struct{ wanted, predicted int }

// confusion returns the confusion matrix of some augmented samples, and the number of them in each class.
func (r *Run) confusion(control loop.Control, mirroring feed.Mirroring) (map[classPair]int, map[int]int, error) {
	samples := r.train.Fork().Spread(mirrorSamples)
	samples.Loader.Sampling.Transform = &feed.Augmentation{Data: r.augmentation.Data, Mirroring: mirroring}
	matrix, counts := map[classPair]int{}, map[int]int{}
	_, err := r.network.Evaluate(control, samples, network.Unrounded, func(o feed.Outcome) {
		matrix[classPair{o.Wanted, o.Predicted}]++
		counts[o.Wanted]++
	})
	return matrix, counts, err
}
