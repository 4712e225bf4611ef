package hone

import (
	"fmt"
	"math"

	"github.com/hone/hone/internal/recipe"
	"github.com/hone/hone/internal/simd"
	"github.com/hone/hone/internal/task"
	"github.com/hone/hone/ir/train"
	"github.com/hone/hone/optimizer"
	"github.com/hone/hone/tensor"
)

// Optimizer names a way to update the weights.
type Optimizer string

// The optimizers. A named one is the textbook rule, at a constant learning rate.
const (
	// AutoOptimizer is the default recipe: it fits the head by a linear probe, then runs Adam with steps scaled to
	// each layer.
	AutoOptimizer Optimizer = "auto"
	SGD           Optimizer = "sgd"
	Adam          Optimizer = "adam"
	AdamW         Optimizer = "adamw"
	// CustomOptimizer is the rule in Config.Custom, and the default where there is one.
	CustomOptimizer Optimizer = "custom"
)

// optimizerKind is what follows from the choice of an optimizer.
type optimizerKind struct {
	// learningRate, weightDecay and schedule are its defaults.
	learningRate, weightDecay float64
	schedule                  Schedule
	recipe                    recipe.Recipe
	rule                      func(*Config, *simd.ISA) optimizer.Optimizer
}

var optimizers = map[Optimizer]optimizerKind{
	AutoOptimizer:   {recipe.DefaultLearningRate, 0, Trapezoid, recipe.Default{}, autoRule},
	SGD:             {0.01, 0, Constant, recipe.Plain{}, sgdRule},
	Adam:            {1e-3, 0, Constant, recipe.Plain{}, adamRule},
	AdamW:           {1e-3, 0.004, Constant, recipe.Plain{}, adamRule},
	CustomOptimizer: {1e-3, 0, Constant, recipe.Plain{}, customRule},
}

func autoRule(c *Config, isa *simd.ISA) optimizer.Optimizer {
	return recipe.NewOptimizer(isa, c.WeightDecay)
}

func sgdRule(c *Config, isa *simd.ISA) optimizer.Optimizer {
	return optimizer.SGD(isa, c.Momentum, c.WeightDecay)
}

func adamRule(c *Config, isa *simd.ISA) optimizer.Optimizer {
	return optimizer.Adam(isa, c.adam, c.WeightDecay)
}

func customRule(c *Config, isa *simd.ISA) optimizer.Optimizer {
	return optimizer.Custom(isa, c.Custom.Moments, c.Custom.Update)
}

// NoWeightDecay is the Config.WeightDecay that asks for none, where zero would give the default.
const NoWeightDecay = math.SmallestNonzeroFloat64

// Custom is an optimizer or a schedule written in Go. Either may be left out.
type Custom struct {
	// Update is the rule of [CustomOptimizer]. Several goroutines call it at once, for different weights.
	Update func(optimizer.Update)
	// Moments is the number of floats that the rule keeps for each weight, up to 8. Checkpoints hold them.
	Moments int
	// Schedule takes the place of Config.Schedule. It gives the factor on the learning rate at a step of a Fit,
	// counted from 0, of total steps.
	Schedule func(step, total int) float64
}

// Schedule names how the learning rate changes over a Fit.
type Schedule string

// The schedules.
const (
	// AutoSchedule is Trapezoid for AutoOptimizer, and Constant for the others.
	AutoSchedule Schedule = "auto"
	Constant     Schedule = "constant"
	// Cosine warms up over a tenth of the steps, and then falls along half a cosine.
	Cosine Schedule = "cosine"
	// Trapezoid is warmup-stable-decay: it rises over a fifth of the steps, and falls in a line over the last half.
	Trapezoid Schedule = "trapezoid"
)

var schedules = map[Schedule]optimizer.Schedule{
	Constant:  optimizer.Constant,
	Cosine:    optimizer.WarmupCosine,
	Trapezoid: optimizer.WarmupStableDecay,
}

// Loss names a loss function. Each is a mean, as in Keras; over several outputs they are summed.
type Loss string

// The losses. CCE and BCE, categorical and binary cross-entropy, work from the logits: they look through a final
// softmax or logistic, and take the output of a model that has neither as logits.
const (
	// AutoLoss is CCE after a softmax, BCE after a logistic, CCE for class indices, and otherwise MSE.
	AutoLoss Loss = "auto"
	MSE           = Loss(train.MSE)
	MAE           = Loss(train.MAE)
	Huber         = Loss(train.Huber)
	CCE           = Loss(train.CCE)
	BCE           = Loss(train.BCE)
)

// CustomLoss is a loss written in Go. It is traced and compiled, and applies to each output that has a target.
type CustomLoss struct {
	// Func is given one sample's output and target. The loss is the mean of its result.
	Func func(c *tensor.Context, output, target *tensor.Tensor) *tensor.Tensor
	// TargetShape is that of one sample's target, which arrives as the data has it. By default a target is shaped
	// like its output, and class indices arrive one-hot.
	TargetShape []int
	// OverBatch gives Func the whole batch: the first axis counts the samples, and takes the place of a leading 1.
	// A step then runs the forward pass twice, first for all outputs and then for each micro-batch's gradients.
	OverBatch bool
}

// Reduction says how the losses of a batch's samples are combined for a step. [Metrics] always has their mean.
type Reduction string

// The reductions. Under Sum, a step's loss and gradient are those of the Mean times the number of samples.
const (
	Mean Reduction = "mean"
	Sum  Reduction = "sum"
)

// Head says what becomes of a classifier's last layer.
type Head string

// The choices. AutoHead keeps a head that has all the data's classes, extends one that has at least half of them,
// and replaces any other. A model that ends in an embedding gets a head added.
const (
	AutoHead    = Head(task.Auto)
	KeepHead    = Head(task.Keep)
	ReplaceHead = Head(task.Replace)
	ExtendHead  = Head(task.Extend)
)

// Switch turns a part of the default recipe on or off. Left at zero, the part serves AutoOptimizer where it suits,
// and no other optimizer.
type Switch string

// The positions of a switch.
const (
	On  = Switch(recipe.On)
	Off = Switch(recipe.Off)
)

// OnIf returns the switch for a boolean.
func OnIf(on bool) Switch {
	if on {
		return On
	}
	return Off
}

// LastLayers returns the Config.Train for the last n layers that have weights.
func LastLayers(n int) string { return fmt.Sprint("last:", n) }

// Matching returns the Config.Train for the constants whose names match a regular expression.
func Matching(pattern string) string { return "match:" + pattern }

// LoRA returns the Config.Train for low-rank adapters of that rank, and the head.
func LoRA(rank int) string { return Adapters{Rank: rank}.String() }

// Adapters describes low-rank adaptation (LoRA) in full. Its String is a Config.Train.
type Adapters struct {
	Rank int
	// Alpha over Rank is the factor on each adapter's product. By default Alpha is the rank.
	Alpha float64
	// Layers is a regular expression. Only the filters whose names match get adapters; by default all may.
	Layers string
}

// String returns "lora:RANK", with ",alpha=ALPHA" and ",match=LAYERS" where those are set.
func (a Adapters) String() string {
	text := fmt.Sprint("lora:", a.Rank)
	if a.Alpha != 0 {
		text += fmt.Sprint(",alpha=", a.Alpha)
	}
	if a.Layers != "" {
		text += ",match=" + a.Layers
	}
	return text
}
