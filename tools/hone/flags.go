package main

import (
	"errors"
	"math"
	"strconv"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/hone/hone"
)

// A Config reads zero as its default, so a flag must refuse a zero that the user typed.

func countFlag(flags *pflag.FlagSet, into *int, name, usage string) {
	flags.Func(name, usage, func(text string) (err error) {
		if *into, err = strconv.Atoi(text); err != nil || *into < 1 {
			return errors.New("it must be a whole number, at least 1")
		}
		return nil
	})
}

// runFlags adds the flags of every command that runs a model.
func runFlags(flags *pflag.FlagSet, config *hone.Config) {
	countFlag(flags, &config.BatchSize, "batch-size", "`N` samples a step (default 16)")
	countFlag(flags, &config.Threads, "threads", "at most `N` threads (default: the cores that the process may use)")
	flags.StringVar(&config.Signature, "signature", "", "`KEY` of the entry point to use (default: the first)")
	flags.StringArrayVar(&config.Outputs, "output", nil, "use an inner `TENSOR`, by name or index, in place of the model's outputs; may be repeated")
	flags.Func("memory-limit", "peak resident memory, a `SIZE` such as 64MiB (default: 80% of what is available)", func(text string) error {
		bytes, err := humanize.ParseBytes(text)
		if err != nil || bytes == 0 || bytes > math.MaxInt64 {
			return errors.New("it must be a size such as 64MiB")
		}
		config.MemoryLimit = int64(bytes)
		return nil
	})
}

func lossFlag(flags *pflag.FlagSet, config *hone.Config) {
	flags.StringVar((*string)(&config.Loss), "loss", "auto", "auto, mse, mae, huber, cce or bce")
}

// stepFlags adds the flags that decide what a training step does.
func stepFlags(flags *pflag.FlagSet, config *hone.Config) {
	runFlags(flags, config)
	lossFlag(flags, config)
	flags.StringVar((*string)(&config.Optimizer), "optimizer", "auto", "auto, sgd, adam or adamw")
	flags.Func("lr", "learning `RATE` (default 3e-4 for auto, 1e-3 for adam and adamw, 0.01 for sgd)", func(text string) (err error) {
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
	flags.StringVar(&config.Train, "train", "all", "all, head, bias, last:N for the last N layers with weights, or match:REGEXP")
	flags.Uint64Var(&config.Seed, "seed", 0, "seed of all random choices")
}

// pathFlag refuses an empty path, such as an unset variable gives.
func pathFlag(flags *pflag.FlagSet, into *string, name, usage string) {
	flags.Func(name, usage, func(text string) error {
		if *into = text; text == "" {
			return errors.New("it must be a path")
		}
		return nil
	})
}

func requiredPath(command *cobra.Command, into *string, name, usage string) {
	pathFlag(command.Flags(), into, name, usage)
	cobra.CheckErr(command.MarkFlagRequired(name))
}
