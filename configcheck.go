package hone

import (
	"fmt"
	"math"
	"slices"

	"github.com/hone/hone/ir/train"
)

// check takes a resolved Config.
func (c Config) check() error {
	_, knownOptimizer := defaultRates[c.Optimizer]
	_, badSelection := parseSelection(c.Train)
	switches, weights := []Switch{c.Augment, c.Balance, c.Protect}, append([]float64{0}, c.ClassWeights...)
	for _, rule := range []struct {
		holds   bool
		message string
		value   any
	}{
		{c.Epochs > 0, "epochs must be positive, not %v", c.Epochs},
		{c.BatchSize > 0 && c.BatchSize <= maxBatch, "the batch size must be from 1 to 16777216, not %v", c.BatchSize},
		{c.Threads > 0, "threads must be positive, not %v", c.Threads},
		{knownOptimizer, "the optimizer must be auto, sgd, adam or adamw, not %q", c.Optimizer},
		{c.LearningRate > 0 && c.LearningRate < math.MaxFloat32, "the learning rate must be positive, not %v", c.LearningRate},
		{c.Momentum >= 0 && c.Momentum < 1, "momentum must be at least 0 and below 1, not %v", c.Momentum},
		{c.Momentum == 0 || c.Optimizer == SGD, "momentum is for the optimizer sgd, not %v", c.Optimizer},
		{c.WeightDecay >= 0 && c.WeightDecay*c.LearningRate < 1, "weight decay must be at least 0 and below 1 / rate, not %v", c.WeightDecay},
		{c.Loss == AutoLoss || slices.Contains(train.Losses(), train.Loss(c.Loss)), "the loss must be auto, mse, mae, huber, cce or bce, not %q", c.Loss},
		{c.Reduction == Mean || c.Reduction == Sum, "the reduction must be mean or sum, not %q", c.Reduction},
		{c.adam.Valid(), "the model's Adam needs betas from 0 to below 1 and a positive epsilon, not %v", c.adam},
		{badSelection == nil, "%v", badSelection},
		{c.ClipNorm >= 0, "the norm to clip to must be positive, not %v", c.ClipNorm},
		{schedules[c.Schedule] != nil, "the schedule must be auto, constant, cosine or trapezoid, not %q", c.Schedule},
		{c.Patience >= 0, "patience must be positive, not %v", c.Patience},
		{c.Patience == 0 || !c.NoValidation, "a patience of %v needs validation data", c.Patience},
		{!slices.ContainsFunc(switches, func(s Switch) bool { return s != "" && s != On && s != Off }), "a switch must be on, off or empty, not one of %q", switches},
		{c.ClassWeights == nil || slices.Min(weights) >= 0 && slices.Max(weights) > 0 && slices.Max(weights) < math.MaxFloat32,
			"class weights must be at least 0, and one above it, not %v", c.ClassWeights},
		{slices.Contains([]Head{AutoHead, KeepHead, ReplaceHead, ExtendHead}, c.Head), "the head must be auto, keep, replace or extend, not %q", c.Head},
		{len(slices.Compact(slices.Sorted(slices.Values(c.Classes)))) == len(c.Classes), "a class is listed twice in %.200s", fmt.Sprintf("%q", c.Classes)},
		{c.InputRange == [2]float32{} || c.InputRange[0] != c.InputRange[1], "the input range %v is empty", c.InputRange},
		{c.InputRange == [2]float32{} || c.Mean == nil && c.Std == nil, "the input range %v contradicts a mean or a std", c.InputRange},
		{(len(c.Mean) == 0) == (len(c.Std) == 0), "a mean and a std go together, and %v is alone", slices.Concat(c.Mean, c.Std)},
		{c.SampleRate >= 0, "the sample rate must be positive, not %v", c.SampleRate},
		{c.CheckpointEvery > 0, "the time between checkpoints must be positive, not %v", c.CheckpointEvery},
		{c.CustomLoss.check() == nil, "%v", c.CustomLoss.check()},
		{c.Steps >= 0, "steps must be positive, not %v", c.Steps},
		{c.ValidationSplit >= 0 && c.ValidationSplit < 1, "the validation split must be at least 0 and below 1, not %v", c.ValidationSplit},
		{c.ValidationSplit == 0 || c.Validation == nil && !c.NoValidation, "a validation split of %v contradicts the other validation settings", c.ValidationSplit},
		{c.Validation == nil || !c.NoValidation, "validation data contradicts %v", "NoValidation"},
		{c.MemoryLimit >= 0, "the memory limit must be positive, not %v", c.MemoryLimit},
	} {
		if !rule.holds {
			return fmt.Errorf("%w: %s", ErrConfig, fmt.Sprintf(rule.message, rule.value))
		}
	}
	return nil
}

const maxBatch = 1 << 24
