package hone

import (
	"fmt"
	"math"
	"slices"

	"golang.org/x/text/unicode/norm"

	"github.com/hone/hone/dataset"
	"github.com/hone/hone/internal/frontend"
	"github.com/hone/hone/internal/params"
	"github.com/hone/hone/internal/setting"
	"github.com/hone/hone/ir"
	"github.com/hone/hone/ir/train"
)

const (
	maxBatchSize     = 1 << 24
	maxCustomMoments = 8
)

// rules keeps the first one that a configuration breaks.
type rules struct{ broken error }

func (r *rules) require(holds bool, format string, args ...any) {
	if !holds && r.broken == nil {
		r.broken = setting.Invalidf(format, args...)
	}
}

// validate checks a configuration that has its defaults.
func (c *Config) validate() error {
	var r rules
	c.validateOptimizer(&r)
	c.validateTask(&r)
	c.validateDetection(&r)
	c.validateLoss(&r)
	c.validateData(&r)
	r.require(c.Epochs > 0, "epochs must be positive, not %v", c.Epochs)
	r.require(c.BatchSize > 0 && c.BatchSize <= maxBatchSize,
		"the batch size must be from 1 to %d, not %v", maxBatchSize, c.BatchSize)
	_, err := params.ParseSelection(c.Train)
	r.require(err == nil, "%v", err)
	for _, s := range []Switch{c.Augment, c.Balance, c.Protect} {
		r.require(s == "" || s == On || s == Off, "a switch must be on, off or empty, not %q", s)
	}
	r.require(c.CheckpointEvery > 0, "the time between checkpoints must be positive, not %v", c.CheckpointEvery)
	r.require(c.Threads > 0, "threads must be positive, not %v", c.Threads)
	r.require(c.MemoryLimit >= 0, "the memory limit must be positive, not %v", c.MemoryLimit)
	r.require(c.Device == nil || c.Device.Place == ir.Host && c.Device.Stream == nil,
		"the CPU's device has no place or stream of its own; give another through its backend")
	r.require(!slices.Contains(c.Backends, nil), "a backend is nil")
	return r.broken
}

func (c *Config) validateOptimizer(r *rules) {
	_, known := optimizers[c.Optimizer]
	r.require(known, "the optimizer must be auto, sgd, adam or adamw, not %q", c.Optimizer)
	r.require(c.LearningRate > 0 && c.LearningRate < math.MaxFloat32,
		"the learning rate must be positive, not %v", c.LearningRate)
	r.require(c.Momentum >= 0 && c.Momentum < 1, "momentum must be at least 0 and below 1, not %v", c.Momentum)
	r.require(c.Momentum == 0 || c.Optimizer == SGD, "momentum is for the optimizer sgd, not %v", c.Optimizer)
	r.require(c.WeightDecay >= 0 && c.WeightDecay*c.LearningRate < 1,
		"weight decay must be at least 0 and below 1 / learning rate, not %v", c.WeightDecay)
	r.require(c.adam.Valid(), "the model's Adam needs betas from 0 to below 1 and a positive epsilon, not %v", c.adam)
	r.require(c.ClipNorm >= 0, "the norm to clip to must be positive, not %v", c.ClipNorm)
	r.require(schedules[c.Schedule] != nil,
		"the schedule must be auto, constant, cosine or trapezoid, not %q", c.Schedule)

	isCustom := c.Optimizer == CustomOptimizer
	r.require(isCustom == (c.Custom.Update != nil), "the optimizer custom and a custom update go together")
	r.require(c.Custom.Moments == 0 || isCustom, "custom moments are for the optimizer custom, not %v", c.Optimizer)
	r.require(c.Custom.Moments >= 0 && c.Custom.Moments <= maxCustomMoments,
		"a custom optimizer has from 0 to %d moments, not %v", maxCustomMoments, c.Custom.Moments)
	r.require(!isCustom || c.WeightDecay <= NoWeightDecay, "a custom optimizer does its own weight decay")
}

func (c *Config) validateLoss(r *rules) {
	r.require(c.Loss == AutoLoss || slices.Contains(train.Losses(), train.Loss(c.Loss)),
		"the loss must be auto, mse, mae, huber, cce or bce, not %q", c.Loss)
	r.require(c.Reduction == Mean || c.Reduction == Sum, "the reduction must be mean or sum, not %q", c.Reduction)
	custom := c.CustomLoss
	r.require(custom.Func != nil || custom.TargetShape == nil && !custom.OverBatch, "the custom loss has no function")
	err := ir.Shape(custom.TargetShape).Check()
	r.require(err == nil, "the target shape: %v", err)

	weights := append([]float64{0}, c.ClassWeights...)
	usable := slices.Min(weights) >= 0 && slices.Max(weights) > 0 && slices.Max(weights) < math.MaxFloat32
	r.require(c.ClassWeights == nil || usable,
		"class weights must be at least 0, and one above it, not %v", c.ClassWeights)
}

func (c *Config) validateData(r *rules) {
	r.require(slices.Contains([]Head{AutoHead, KeepHead, ReplaceHead, ExtendHead}, c.Head),
		"the head must be auto, keep, replace or extend, not %q", c.Head)
	distinct := map[string]bool{}
	for _, name := range c.Classes {
		distinct[norm.NFC.String(name)] = true
	}
	r.require(len(distinct) == len(c.Classes), "a class is listed twice in %.200s", fmt.Sprintf("%q", c.Classes))

	if c.InputRange != [2]float32{} {
		r.require(c.InputRange[0] != c.InputRange[1], "the input range %v is empty", c.InputRange)
		r.require(c.Mean == nil && c.Std == nil, "the input range %v contradicts a mean or a std", c.InputRange)
	}
	r.require((len(c.Mean) == 0) == (len(c.Std) == 0),
		"a mean and a std go together, and %v is alone", slices.Concat(c.Mean, c.Std))
	r.require(len(c.Mean) == len(c.Std) || min(len(c.Mean), len(c.Std)) == 1,
		"the mean has %d values, and the std %d", len(c.Mean), len(c.Std))
	r.require(params.AllFinite(slices.Concat(c.Mean, c.Std, c.InputRange[:])) && !slices.Contains(c.Std, 0),
		"the scaling must be finite, and no std can be 0")
	r.require(slices.Contains([]dataset.Resize{"", dataset.Stretch, dataset.Crop, dataset.Letterbox}, c.Resize),
		"the way to resize must be stretch, crop or letterbox, not %q", c.Resize)
	r.require(c.SampleRate >= 0, "the sample rate must be positive, not %v", c.SampleRate)
	if c.Frontend != "" {
		_, err := frontend.Parse(c.Frontend)
		r.require(err == nil, "%v", err)
	}
	r.require(c.Steps >= 0, "steps must be positive, not %v", c.Steps)

	r.require(c.ValidationSplit >= 0 && c.ValidationSplit < 1,
		"the validation split must be at least 0 and below 1, not %v", c.ValidationSplit)
	r.require(c.ValidationSplit == 0 || c.holdsOut(),
		"a validation split of %v contradicts the other validation settings", c.ValidationSplit)
	r.require(c.Validation == nil || !c.NoValidation, "validation data contradicts NoValidation")
	r.require(c.Patience >= 0, "patience must be positive, not %v", c.Patience)
	r.require(c.Patience == 0 || !c.NoValidation, "a patience of %v needs validation data", c.Patience)
}
