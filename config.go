package hone

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"os"
	"runtime"
	"slices"

	"github.com/hone/hone/backend"
	"github.com/hone/hone/dataset"
	"github.com/hone/hone/exec"
	"github.com/hone/hone/internal/simd"
	"github.com/hone/hone/ir/train"
	"github.com/hone/hone/optimizer"
	"github.com/hone/hone/tflite"
)

// Optimizer names a way to update the weights.
type Optimizer string

// The optimizers. A named one is the textbook rule at a constant rate.
const (
	// AutoOptimizer is Adam, with the rate warmed up and then lowered along a cosine over a Fit.
	AutoOptimizer Optimizer = "auto"
	SGD           Optimizer = "sgd"
	Adam          Optimizer = "adam"
	AdamW         Optimizer = "adamw"
)

// Loss names a loss function. Each is a mean, as in Keras; over several outputs they are summed.
type Loss string

// The losses. CCE and BCE work from the logits: they look through a final softmax or logistic, and take
// the output of a model that has neither as logits.
const (
	// AutoLoss is CCE after a softmax, BCE after a logistic, CCE for class numbers, and otherwise MSE.
	AutoLoss Loss = "auto"
	MSE           = Loss(train.MSE)
	MAE           = Loss(train.MAE)
	Huber         = Loss(train.Huber)
	CCE           = Loss(train.CCE)
	BCE           = Loss(train.BCE)
)

// Config holds a trainer's settings. The zero value of each is its default, or the model's own setting if that is circle+.
type Config struct {
	// Epochs is 10 by default, and BatchSize 16.
	Epochs, BatchSize int
	// Seed fixes the validation split and the order of the samples.
	Seed uint64
	// Threads is by default, and at most, the number of cores that the process may use.
	Threads int

	Optimizer Optimizer
	// LearningRate is by default 3e-4 for AutoOptimizer, 1e-3 for Adam and AdamW, and 0.01 for SGD.
	LearningRate float64
	// Momentum is SGD's.
	Momentum float64
	// WeightDecay is decoupled, as in Keras. It is 0.004 by default for AdamW, and none for the others.
	WeightDecay float64
	Loss        Loss
	// CustomLoss takes the place of Loss, if it has a function.
	CustomLoss CustomLoss
	// Reduction is Mean by default.
	Reduction Reduction
	// Train is "all" weights, the "head", each "bias", "last:N" for the last N layers that have weights, or
	// "match:REGEXP" for the constants whose names match, weights or not. As in onert, "last-ops:N" and "ops:3,7-9"
	// select the weights of operators by their places in the file, where those without weights count too.
	Train string

	// Signature is the key of the entry point to use. By default it is the first subgraph.
	Signature string
	// Outputs replaces the model's outputs by inner tensors, each given by name or index.
	Outputs []string
	// InputShapes and Steps describe the samples of Step and Predict; a data set shows its own. The first has each
	// input's shape, where it has dynamic dimensions. With Steps, a sample of a streaming model is a sequence of that
	// many inputs, and has outputs for each, or only for the LastStep.
	InputShapes [][]int
	Steps       int
	LastStep    bool

	// Validation is the data by which Fit picks the best epoch. Without it, Fit holds out ValidationSplit
	// of its data, 0.1 by default. With NoValidation, every sample trains and the last weights are kept.
	Validation      dataset.Dataset
	ValidationSplit float64
	NoValidation    bool
	// NoShuffle trains on the samples in the order given.
	NoShuffle bool

	// MemoryLimit bounds the peak resident memory in bytes, of a process that does nothing else.
	// By default it is four fifths of what is available.
	MemoryLimit int64
	// ISA forces a kernel set: portable, avx2, avx512 or neon. By default it is $HONE_ISA, or else the fastest.
	ISA string
	// CustomOps says how to run the model's custom operators, by their codes.
	CustomOps map[string]tflite.CustomOp
	// Backends are offered each op before the CPU is.
	Backends []backend.Backend
	// Device gives the CPU its memory and dropout its random numbers. By default those follow from Seed.
	Device *backend.DeviceContext
	// Monitor is told of each op, layer and copy while it has observers, and keeps the account of memory.
	Monitor *exec.Monitor

	// KeepOutputs makes each Step keep what the model gave, for [Trainer.StepOutputs].
	KeepOutputs bool

	// Progress is called after each step of Fit. It may use the trainer, but not train or close it.
	Progress func(Progress)
	// Note is told what a user should know, such as a choice that was made for them.
	Note func(string)

	// adam has the constants that a circle+ model sets.
	adam optimizer.AdamConstants
}

// ErrConfig is wrapped by each error about a Config's values.
var ErrConfig = errors.New("bad setting")

var defaultRates = map[Optimizer]float64{AutoOptimizer: 3e-4, SGD: 0.01, Adam: 1e-3, AdamW: 1e-3}

// resolved returns c with its defaults filled in.
func (c Config) resolved() Config {
	cores := min(runtime.GOMAXPROCS(0), runtime.NumCPU())
	c.Epochs, c.BatchSize, c.Threads = cmp.Or(c.Epochs, 10), cmp.Or(c.BatchSize, 16), min(cmp.Or(c.Threads, cores), cores)
	c.Optimizer, c.Loss, c.Train = cmp.Or(c.Optimizer, AutoOptimizer), cmp.Or(c.Loss, AutoLoss), cmp.Or(c.Train, "all")
	c.LearningRate, c.ISA = cmp.Or(c.LearningRate, defaultRates[c.Optimizer]), cmp.Or(c.ISA, os.Getenv("HONE_ISA"))
	c.Reduction = cmp.Or(c.Reduction, Mean)
	if c.Optimizer == AdamW {
		c.WeightDecay = cmp.Or(c.WeightDecay, 0.004)
	}
	if c.Validation == nil && !c.NoValidation {
		c.ValidationSplit = cmp.Or(c.ValidationSplit, 0.1)
	}
	return c
}

// check takes a resolved Config.
func (c Config) check() error {
	_, knownOptimizer := defaultRates[c.Optimizer]
	_, badSelection := parseSelection(c.Train)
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

func (c Config) note(format string, args ...any) {
	if c.Note != nil {
		c.Note(fmt.Sprintf(format, args...))
	}
}

func (c Config) newOptimizer(set *simd.Set) *optimizer.Optimizer {
	if c.Optimizer == SGD {
		return optimizer.SGD(set, c.Momentum, c.WeightDecay)
	}
	return optimizer.Adam(set, c.WeightDecay).With(c.adam)
}
