package hone

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// identity is what must be the same for a run to go on: the digests of the model's file, of the weights that were set before
// training and of the data, and the settings.
type identity struct {
	Model, Weights, Data string
	Recipe               map[string]string
}

func digestOf(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:])
}

func (t *Trainer) identify() identity {
	c, weights := t.config, sha256.New()
	masters := t.masters()
	for _, name := range slices.Sorted(maps.Keys(masters)) {
		_ = binary.Write(weights, binary.LittleEndian, masters[name]) // a hash takes all
	}
	recipe := map[string]string{}
	for name, value := range map[string]any{
		"batch size": c.BatchSize, "seed": c.Seed, "optimizer": c.Optimizer, "learning rate": c.LearningRate, "momentum": c.Momentum,
		"weight decay": c.WeightDecay, "clipping norm": c.ClipNorm, "schedule": c.Schedule, "patience": c.Patience, "loss": c.Loss,
		"reduction": c.Reduction, "augmentation": c.Augment, "balance": c.Balance, "protection": c.Protect, "class weights": c.ClassWeights,
		"choice of weights": c.Train, "head": c.Head, "labels": c.Labels, "classes": c.Classes, "positive class": c.Positive,
		"signature": c.Signature, "outputs": c.Outputs, "input shapes": c.InputShapes, "steps": c.Steps, "last step": c.LastStep,
		"input range": c.InputRange, "mean": c.Mean, "std": c.Std, "sample rate": c.SampleRate,
		"validation split": c.ValidationSplit, "no shuffle": c.NoShuffle,
	} {
		if text := strings.ToValidUTF8(fmt.Sprint(value), "?"); !slices.Contains([]string{"", "0", "[]", "[0 0]", "false"}, text) {
			recipe[name] = text // a setting that a later release adds is absent, as it is at its zero
		}
	}
	return identity{Model: digestOf(t.source.data), Weights: hex.EncodeToString(weights.Sum(nil)), Recipe: recipe}
}

// differs names the first thing, the data aside, in which a checkpoint's identity is not the trainer's.
func (saved identity) differs(now identity) string {
	if saved.Model != now.Model {
		return "it is of another model"
	}
	names := slices.Concat(slices.Collect(maps.Keys(saved.Recipe)), slices.Collect(maps.Keys(now.Recipe)))
	for _, name := range slices.Sorted(slices.Values(names)) {
		if was, is := saved.Recipe[name], now.Recipe[name]; was != is {
			return fmt.Sprintf("its %s is %.100s, and this run's is %.100s", name, cmp.Or(was, "not set"), cmp.Or(is, "not set"))
		}
	}
	if saved.Weights != now.Weights {
		return "it started from other weights"
	}
	return ""
}
