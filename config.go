package hone

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"runtime"
	"time"

	"github.com/hone/hone/backend"
	"github.com/hone/hone/dataset"
	"github.com/hone/hone/exec"
	"github.com/hone/hone/optimizer"
	"github.com/hone/hone/tflite"
)

// Config holds a trainer's settings. The zero value of each is its default, or the model's own setting if that is
// circle+.
type Config struct {
	// Epochs is 10 by default, or for AutoOptimizer with a Frontend 90, and 30 with a wake word's. On little data
	// AutoOptimizer raises fewer to at most 60; [Progress] has the number. BatchSize is 16.
	Epochs, BatchSize int
	// Seed fixes the validation split and the order of the samples.
	Seed uint64
	// Threads is by default, and at most, the number of cores that the process may use. A Predictor's default is 1.
	Threads int

	Optimizer Optimizer
	// LearningRate is by default 1e-3 for Adam and AdamW, 0.01 for SGD, and 0.008 for AutoOptimizer, whose unit is
	// the standard deviation of a layer's output. With a Frontend that is 0.016. Fit raises AutoOptimizer's default
	// for a shallow model, and lowers it if a trial step overshoots.
	LearningRate float64
	// Momentum is SGD's.
	Momentum float64
	// WeightDecay is decoupled, as in Keras. It is 0.004 by default for AdamW, and none for the others.
	// See [NoWeightDecay].
	WeightDecay float64
	// ClipNorm, if positive, bounds the norm of all gradients together. For AutoOptimizer on a model of sound, it is 1
	// by default.
	ClipNorm float64
	Schedule Schedule
	// Custom is an optimizer or a schedule of your own.
	Custom Custom
	// Patience stops Fit after that many epochs in a row without a better validation score. By default it is 8, or a
	// third of the epochs if that is more, for AutoOptimizer, or 90 with a keyword model's Frontend. The others do not
	// stop early.
	Patience int
	// Augment augments images and audio, Balance weighs classes so that they count alike, and Protect keeps the
	// model from forgetting the classes that are absent from the data.
	Augment, Balance, Protect Switch
	// NoStatistics leaves class statistics out of the saved model. They let a later run add a class without the old data.
	NoStatistics bool
	// ClassWeights has a weight for each of the head's classes, in the place of Balance.
	ClassWeights []float64
	Loss         Loss
	// CustomLoss takes the place of Loss, if it has a function.
	CustomLoss CustomLoss
	// Reduction is Mean by default.
	Reduction Reduction
	// Train is "all" weights, the "head", each "bias", or the result of [LastLayers], [LoRA], [Adapters.String] or
	// [Matching]. As in onert, "last-ops:N" and "ops:3,7-9" select the weights of operators by their places in the
	// file, where those without weights count too. A new head always trains. By default all weights do, or only the
	// head where Protect acts.
	Train string

	// Task is AutoTask by default.
	Task Task
	Head Head
	// Labels names the classes of a model that carries no names.
	Labels []string
	// Classes fixes the data's classes, in order, whichever of them some data has. The head is adapted to them at once,
	// and class indices in data count among them, unless they are numbers themselves, such as 10, 20 and 30.
	Classes []string
	// Positive is the class that a single sigmoid output stands for.
	Positive string
	// Detection has the settings of object detectors.
	Detection Detection

	// InputRange is what the pixels 0 and 255 become. Or else each value becomes (value - Mean) / Std, each with one
	// number, or one for each channel or column. Both apply to images, arrays and tables, and not to the slices of Step
	// and Predict. Resize is how an image gets the input's size, and SampleRate is that of a model that takes a
	// waveform. They all override the metadata, and are saved in it.
	InputRange [2]float32
	Mean, Std  []float32
	Resize     dataset.Resize
	SampleRate int
	// Frontend is how WAV files become the input of a model that takes features: one of [Frontends], with any settings,
	// as in "mlperf" or "arm:window=30,step=10". It is saved in the metadata too.
	Frontend string

	// Signature is the key of the entry point to use. By default it is the first subgraph.
	Signature string
	// Outputs replaces the model's outputs by inner tensors, each given by name or index.
	Outputs []string
	// InputShapes and Steps describe the samples of Step and Predict; a data set shows its own. InputShapes has each
	// input's shape, where it has dynamic dimensions. Steps counts time steps, not updates: with it, a sample of a
	// streaming model is a sequence of that many inputs, and has outputs for each, or only for the LastStep.
	InputShapes [][]int
	Steps       int
	LastStep    bool

	// Validation is the data by which Fit picks the best epoch. Without it, Fit holds out ValidationSplit
	// of its data, 0.1 by default. With NoValidation, every sample trains and the last weights are kept. That is
	// AutoOptimizer's default for at most 200 samples, with at most 10 in each class.
	Validation      dataset.Dataset
	ValidationSplit float64
	NoValidation    bool
	// NoShuffle trains on the samples in the order given.
	NoShuffle bool

	// Checkpoint is a directory for one Fit, or for a run of Steps. The state is saved there each CheckpointEvery
	// (a minute by default) and when training ends or is cancelled, and the same program goes on from it.
	Checkpoint      string
	CheckpointEvery time.Duration

	// MemoryLimit bounds the peak resident memory in bytes, of a process that does nothing else.
	// By default it is four fifths of what is available.
	MemoryLimit int64
	// ISA forces an instruction set: portable, avx2, avx512, neon or rvv. The default is $HONE_ISA, or the fastest.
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
	// Note is told what a user should know, such as a choice that was made for them. It must not use the trainer.
	Note func(string)

	// adam has the constants that a circle+ model sets.
	adam optimizer.AdamConstants
}

// resolve returns the configuration for a model: stated has the model's own settings too, and resolved the defaults.
func (c *Config) resolve(model *Model) (stated, resolved Config, err error) {
	if model == nil || model.file == nil {
		return stated, resolved, errors.New("there is no model")
	}
	stated = *c
	if stated.Custom.Update != nil {
		stated.Optimizer = cmp.Or(stated.Optimizer, CustomOptimizer)
	}
	stated.adoptCircleSettings(model.Summary())
	resolved = stated
	resolved.fillSoundDefaults(model)
	resolved.fillDefaults()
	return stated, resolved, resolved.validate()
}

func (c *Config) fillDefaults() {
	cores := min(runtime.GOMAXPROCS(0), runtime.NumCPU())
	c.Threads = min(cmp.Or(c.Threads, cores), cores)
	c.ISA = cmp.Or(c.ISA, os.Getenv("HONE_ISA"))
	c.Epochs = cmp.Or(c.Epochs, 10)
	c.BatchSize = cmp.Or(c.BatchSize, 16)
	c.Loss = cmp.Or(c.Loss, AutoLoss)
	c.Reduction = cmp.Or(c.Reduction, Mean)
	c.Train = cmp.Or(c.Train, "all")
	c.Task = cmp.Or(c.Task, AutoTask)
	c.Head = cmp.Or(c.Head, AutoHead)
	c.CheckpointEvery = cmp.Or(c.CheckpointEvery, time.Minute)
	if c.holdsOut() {
		c.ValidationSplit = cmp.Or(c.ValidationSplit, 0.1)
	}
	c.Optimizer = cmp.Or(c.Optimizer, AutoOptimizer)
	kind := optimizers[c.Optimizer]
	c.LearningRate = cmp.Or(c.LearningRate, kind.learningRate)
	c.WeightDecay = cmp.Or(c.WeightDecay, kind.weightDecay)
	if cmp.Or(c.Schedule, AutoSchedule) == AutoSchedule {
		c.Schedule = kind.schedule
	}
}

// holdsOut reports whether Fit takes its validation data out of its training data.
func (c *Config) holdsOut() bool { return c.Validation == nil && !c.NoValidation }

func (c *Config) note(format string, args ...any) {
	if c.Note != nil {
		c.Note(fmt.Sprintf(format, args...))
	}
}
