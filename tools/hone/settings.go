package main

import (
	"errors"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/hone/hone"
)

// runFlags adds the flags of every command that runs a model.
func runFlags(flags *pflag.FlagSet, config *hone.Config) {
	countFlag(flags, &config.BatchSize, "batch-size", "`N` samples a step (default 16)")
	countFlag(flags, &config.Threads, "threads", "at most `N` threads (default: the cores that the process may use)")
	flags.StringVar(&config.Signature, "signature", "", "`KEY` of the entry point to use (default: the first)")
	flags.StringArrayVar(&config.Outputs, "output", nil,
		"use an inner `TENSOR`, by name or index, in place of the model's outputs; may be repeated")
	flags.Func("input-shape",
		"`SHAPE` of an input that has dynamic dimensions, such as 1,224,224,3; once for each input",
		func(text string) error {
			shape, err := parseList(text, ",", strconv.Atoi)
			config.InputShapes = append(config.InputShapes, shape)
			return err
		})
	parsedFlag(flags, &config.MemoryLimit, parseSize, "memory-limit",
		"peak resident memory, a `SIZE` such as 64MiB (default: 80% of what is available)")
}

// preprocessingFlags adds the flags that say how data becomes the model's input.
func preprocessingFlags(command *cobra.Command, config *hone.Config) {
	flags := command.Flags()
	choiceFlag(command, (*string)(&config.Resize), "resize",
		"how an image gets the input's size, in place of the way that the model states", "stretch", "crop", "letterbox")
	parsedFlag(flags, &config.InputRange, parseRange, "input-range",
		"`LO:HI`, what the pixels 0 and 255 become (default: from the model)")
	const scalingUsage = "`VALUES`, one, or one a channel or column: a pixel or other value becomes (x - mean) / std"
	parsedFlag(flags, &config.Mean, parseChannelValues, "mean", scalingUsage)
	parsedFlag(flags, &config.Std, parseChannelValues, "std", scalingUsage)
	countFlag(flags, &config.SampleRate, "sample-rate",
		"the model takes a waveform at this sample rate, in `HZ` (default: from the model)")
	flags.StringVar(&config.Frontend, "frontend", "", "`NAME` of what makes the model's input from WAV files: "+
		strings.Join(hone.Frontends(), ", ")+"; settings may follow, as in arm:step=10 (default: from the model)")
}

func lossFlag(command *cobra.Command, config *hone.Config) {
	choiceFlag(command, (*string)(&config.Loss), "loss", "the loss", "auto", "mse", "mae", "huber", "cce", "bce")
}

// trainableFlags adds the flags that decide which weights train, and how new weights start.
func trainableFlags(flags *pflag.FlagSet, config *hone.Config) {
	flags.StringVar(&config.Train, "train", "", "`WHICH` weights train: all (default), head, bias, last:N, "+
		"lora:RANK[,alpha=ALPHA][,match=REGEXP], match:REGEXP, or as in onert last-ops:N and ops:3,7-9")
	flags.Uint64Var(&config.Seed, "seed", 0, "seed of all random choices")
}

// stepFlags adds the flags that decide what a training step does.
func stepFlags(command *cobra.Command, config *hone.Config) {
	flags := command.Flags()
	runFlags(flags, config)
	trainableFlags(flags, config)
	lossFlag(command, config)
	choiceFlag(command, (*string)(&config.Reduction), "reduction", "how a batch's losses combine for a step",
		"mean", "sum")
	choiceFlag(command, (*string)(&config.Optimizer), "optimizer", "the optimizer", "auto", "sgd", "adam", "adamw")
	parsedFlag(flags, &config.LearningRate, parseLearningRate, "lr",
		"learning `RATE` (default 0.008 for auto or 0.016 with a front end, 0.01 for sgd, 1e-3 for adam and adamw)")
	flags.Float64Var(&config.Momentum, "momentum", 0, "momentum of sgd")
	parsedFlag(flags, &config.WeightDecay, parseWeightDecay, "weight-decay",
		"decoupled weight `DECAY` (default 0.004 for adamw, else 0)")
	flags.Float64Var(&config.ClipNorm, "clip-norm", 0,
		"bound on the `NORM` of all gradients together (default: none, or 1 for auto on a model of sound)")
}

// fitFlags adds the flags that decide a whole training run.
func fitFlags(command *cobra.Command, config *hone.Config) {
	flags := command.Flags()
	countFlag(flags, &config.Epochs, "epochs",
		"`N` passes over the data (default 10; with a front end 90, or 30 for a wake word; more for auto on little data)")
	countFlag(flags, &config.Patience, "patience",
		"stop after `N` epochs without a better validation score "+
			"(default: for auto, 8 or a third of the epochs, or 90 with a keyword front end)")
	choiceFlag(command, (*string)(&config.Schedule), "schedule", "how the learning rate changes",
		"auto", "constant", "cosine", "trapezoid")
	flags.BoolVar(&config.NoShuffle, "no-shuffle", false, "train on the samples in the order given")
	switchFlags(flags, &config.Augment, "augment", "augment the images or the audio")
	switchFlags(flags, &config.Protect, "protect", "mitigate forgetting of the classes that are absent from the data")
	flags.Func("class-weights", "`WEIGHTS`: balanced (default for auto), none, or one for each class, such as 1,5",
		func(text string) error { return setClassWeights(config, text) })
	pathFlag(flags, &config.Checkpoint, "checkpoint", "save the run's state in `DIR`; the same command goes on from it")
	parsedFlag(flags, &config.CheckpointEvery, parseCheckpointInterval, "checkpoint-every",
		"`TIME` between checkpoints, such as 5m (default 60s)")
	flagsNeed(command, []string{"checkpoint-every"}, "checkpoint")
	flagsNeed(command, []string{"val-targets"}, "val")
}

func statisticsFlag(flags *pflag.FlagSet, config *hone.Config) {
	flags.BoolVar(&config.NoStatistics, "no-statistics", false,
		"save no class statistics, which let a later run add a class without the old data")
}

func parseSize(text string) (int64, error) {
	bytes, err := humanize.ParseBytes(text)
	if err != nil || bytes == 0 || bytes > math.MaxInt64 {
		return 0, errors.New("it must be a size such as 64MiB")
	}
	return int64(bytes), nil
}

func parseRange(text string) ([2]float32, error) {
	ends, err := parseList(text, ":", parseFloat32)
	if err != nil || len(ends) != 2 || ends[0] == ends[1] {
		return [2]float32{}, errors.New("it must be two different numbers, such as 0:1 or -1:1")
	}
	return [2]float32(ends), nil
}

func parseChannelValues(text string) ([]float32, error) { return parseList(text, ",", parseFloat32) }

// parseLearningRate refuses zero, which a Config would read as the default. The trainer refuses a negative number.
func parseLearningRate(text string) (float64, error) {
	learningRate, err := parseFloat64(text)
	if err != nil || learningRate == 0 {
		return 0, errors.New("it must be a positive number")
	}
	return learningRate, nil
}

func parseWeightDecay(text string) (float64, error) {
	decay, err := parseFloat64(text)
	if err != nil {
		return 0, errors.New("it must be a number")
	}
	if decay == 0 {
		return hone.NoWeightDecay, nil
	}
	return decay, nil
}

// parseCheckpointInterval reads zero as the shortest time, which saves after each step.
func parseCheckpointInterval(text string) (time.Duration, error) {
	interval, err := time.ParseDuration(text)
	if err != nil || interval < 0 {
		return 0, errors.New("it must be a time such as 90s or 5m")
	}
	return max(interval, time.Nanosecond), nil
}

func setClassWeights(config *hone.Config, text string) (err error) {
	config.Balance = ""
	switch strings.ToLower(text) {
	case "auto":
	case "balanced":
		config.Balance = hone.On
	case "none":
		config.Balance = hone.Off
	default:
		config.ClassWeights, err = parseList(text, ",", parseFloat64)
	}
	return err
}
