package hone

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"github.com/hone/hone/dataset"
	"github.com/hone/hone/internal/simd"
	"github.com/hone/hone/ir"
	"github.com/hone/hone/ir/train"
	"github.com/hone/hone/optimizer"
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

// Config holds a trainer's settings. The zero value of each is its default.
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
	// Train is "all", or "last:N" for the last N layers that have weights.
	Train string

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

	// Progress is called after each step of Fit. It may use the trainer, but not train or close it.
	Progress func(Progress)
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
	_, knownLayers := c.lastLayers()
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
		{knownLayers, "what trains must be all or last:N, not %q", c.Train},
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

// lastLayers is the number of layers that train, counted from the end.
func (c Config) lastLayers() (int, bool) {
	if c.Train == "all" {
		return math.MaxInt, true
	}
	text, ok := strings.CutPrefix(c.Train, "last:")
	count, err := strconv.Atoi(text)
	return count, ok && err == nil && count >= 0
}

func (c Config) trainable(g *ir.Graph) []ir.OperandID {
	layers := g.Layers()
	count, _ := c.lastLayers()
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(layers[max(len(layers)-count, 0):]...))))
}

func (c Config) newOptimizer(set *simd.Set) *optimizer.Optimizer {
	if c.Optimizer == SGD {
		return optimizer.SGD(set, c.Momentum, c.WeightDecay)
	}
	return optimizer.Adam(set, c.WeightDecay)
}
