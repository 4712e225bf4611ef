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
	flags.StringArrayVar(&config.Outputs, "output", nil, "use an inner `TENSOR`, by name or index, in place of the model's outputs; may be repeated")
	flags.Func("input-shape", "`SHAPE` of an input that has dynamic dimensions, such as 1,224,224,3; once for each input", func(text string) error {
		shape, err := parseList(text, ",", strconv.Atoi)
		config.InputShapes = append(config.InputShapes, shape)
		return err
	})
	flags.Func("memory-limit", "peak resident memory, a `SIZE` such as 64MiB (default: 80% of what is available)", func(text string) error {
		bytes, err := humanize.ParseBytes(text)
		if err != nil || bytes == 0 || bytes > math.MaxInt64 {
			return errors.New("it must be a size such as 64MiB")
		}
		config.MemoryLimit = int64(bytes)
		return nil
	})
}

// mediaFlags adds those that say what the model makes of photos and sounds.
func mediaFlags(flags *pflag.FlagSet, config *hone.Config) {
	flags.Func("input-range", "`LO:HI`, what the pixels 0 and 255 become (default: from the model)", func(text string) error {
		ends, err := parseList(text, ":", parseFloat32)
		if err != nil || len(ends) != 2 || ends[0] == ends[1] {
			return errors.New("it must be two different numbers, such as 0:1 or -1:1")
		}
		config.InputRange = [2]float32(ends)
		return nil
	})
	for name, into := range map[string]*[]float32{"mean": &config.Mean, "std": &config.Std} {
		flags.Func(name, "`VALUES`, one or one a channel: a pixel from 0 to 255 becomes (pixel - mean) / std", func(text string) (err error) {
			*into, err = parseList(text, ",", parseFloat32)
			return err
		})
	}
	countFlag(flags, &config.SampleRate, "sample-rate", "the model takes a waveform at this rate, in `HZ` (default: from the model)")
}

func lossFlag(command *cobra.Command, config *hone.Config) {
	choiceFlag(command, (*string)(&config.Loss), "loss", "the loss", "auto", "mse", "mae", "huber", "cce", "bce")
	choiceFlag(command, (*string)(&config.Reduction), "reduction", "how a batch's losses combine for a step", "mean", "sum")
}

func selectionFlags(flags *pflag.FlagSet, config *hone.Config) {
	flags.StringVar(&config.Train, "train", "", "`WHICH` weights train: all (default), head, bias, last:N, lora:RANK, match:REGEXP, or as in onert last-ops:N and ops:3,7-9")
	flags.Uint64Var(&config.Seed, "seed", 0, "seed of all random choices")
}

// stepFlags adds the flags that decide what a training step does.
func stepFlags(command *cobra.Command, config *hone.Config) {
	flags := command.Flags()
	runFlags(flags, config)
	selectionFlags(flags, config)
	lossFlag(command, config)
	choiceFlag(command, (*string)(&config.Optimizer), "optimizer", "the optimizer", "auto", "sgd", "adam", "adamw")
	flags.Func("lr", "learning `RATE` (default 0.008 for auto, 0.01 for sgd, 1e-3 for adam and adamw)", func(text string) (err error) {
		if config.LearningRate, err = strconv.ParseFloat(text, 64); err != nil || config.LearningRate == 0 {
			return errors.New("it must be a positive number")
		}
		return nil
	})
	flags.Float64Var(&config.Momentum, "momentum", 0, "momentum of sgd")
	flags.Func("weight-decay", "decoupled weight `DECAY` (default 0.004 for adamw, else 0)", func(text string) (err error) {
		if config.WeightDecay, err = strconv.ParseFloat(text, 64); err != nil {
			return errors.New("it must be a number")
		}
		if config.WeightDecay == 0 {
			config.WeightDecay = math.SmallestNonzeroFloat64 // as good as none, yet not the default
		}
		return nil
	})
	flags.Float64Var(&config.ClipNorm, "clip-norm", 0, "bound on the `NORM` of all gradients together")
}

// fitFlags adds those that decide a whole run.
func fitFlags(command *cobra.Command, config *hone.Config) {
	flags := command.Flags()
	countFlag(flags, &config.Epochs, "epochs", "`N` passes over the data (default 10)")
	countFlag(flags, &config.Patience, "patience", "stop after `N` epochs without a better validation score (default: for auto, 8 or a third of the epochs)")
	choiceFlag(command, (*string)(&config.Schedule), "schedule", "how the rate changes", "auto", "constant", "cosine", "trapezoid")
	flags.BoolVar(&config.NoShuffle, "no-shuffle", false, "train on the samples in the order given")
	switchFlags(flags, &config.Augment, "augment", "vary the photos")
	switchFlags(flags, &config.Protect, "protect", "keep the head's classes that the data lacks")
	flags.Func("class-weights", "`WEIGHTS`: balanced (default for auto), none, or one for each class, such as 1,5", func(text string) (err error) {
		balance, named := map[string]hone.Switch{"auto": "", "balanced": hone.On, "none": hone.Off}[strings.ToLower(text)]
		if config.Balance = balance; !named {
			config.ClassWeights, err = parseList(text, ",", func(item string) (float64, error) { return strconv.ParseFloat(item, 64) })
		}
		return err
	})
	pathFlag(flags, &config.Checkpoint, "checkpoint", "save the run's state in `DIR`; the same command goes on from it")
	flags.Func("checkpoint-every", "`TIME` between checkpoints, such as 5m (default 60s)", func(text string) (err error) {
		if config.CheckpointEvery, err = time.ParseDuration(text); err != nil || config.CheckpointEvery < 0 {
			return errors.New("it must be a time such as 90s or 5m")
		}
		config.CheckpointEvery = max(config.CheckpointEvery, 1) // zero is after each step
		return nil
	})
}
