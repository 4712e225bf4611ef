package hone

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"hash"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/hone/hone/dataset"
)

// identity is what must be the same for a run to go on: the digests of the model's file, of the weights that were set before
// training and of the data, and the settings.
type identity struct {
	Model, Weights, Data, Validation string
	Recipe                           map[string]string
	// Defaults has the values of the settings that the run left open. They outlast a release that has other defaults.
	Defaults map[string]json.RawMessage
}

func digestOf(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:])
}

// identify leaves out the weights and the data.
func (t *Trainer) identify() identity {
	c := t.config
	id := identity{Model: digestOf(t.source.data), Recipe: map[string]string{}, Defaults: map[string]json.RawMessage{}}
	for name, value := range map[string]any{
		"batch size": c.BatchSize, "seed": c.Seed, "optimizer": c.Optimizer, "learning rate": c.LearningRate, "momentum": c.Momentum,
		"weight decay": c.WeightDecay, "clipping norm": c.ClipNorm, "schedule": c.Schedule, "patience": c.Patience, "loss": c.Loss,
		"reduction": c.Reduction, "augmentation": c.Augment, "balance": c.Balance, "protection": c.Protect, "class weights": c.ClassWeights,
		"choice of weights": c.Train, "head": c.Head, "labels": c.Labels, "classes": c.Classes, "positive class": c.Positive,
		"signature": c.Signature, "outputs": c.Outputs, "input shapes": c.InputShapes, "steps": c.Steps, "last step": c.LastStep,
		"input range": c.InputRange, "mean": c.Mean, "std": c.Std, "sample rate": c.SampleRate,
		"validation split": c.ValidationSplit, "no shuffle": c.NoShuffle, "custom loss": c.CustomLoss.Func != nil,
	} {
		if text := strings.ToValidUTF8(fmt.Sprint(value), "?"); !slices.Contains([]string{"", "0", "[]", "[0 0]", "false"}, text) {
			id.Recipe[name] = text // a setting that a later release adds is absent, as it is at its zero
		}
	}
	for name, field := range t.leftOpen() {
		id.Defaults[name], _ = json.Marshal(field) // checked values are finite
	}
	return id
}

// leftOpen points to the settings that have their defaults.
func (t *Trainer) leftOpen() map[string]any {
	c, stated, open := &t.config, t.stated, map[string]any{}
	add := func(name string, field any, isOpen bool) {
		if isOpen {
			open[name] = field
		}
	}
	add("epochs", &c.Epochs, stated.Epochs == 0)
	add("batch size", &c.BatchSize, stated.BatchSize == 0)
	add("learning rate", &c.LearningRate, stated.LearningRate == 0)
	add("weight decay", &c.WeightDecay, stated.WeightDecay == 0)
	add("clipping norm", &c.ClipNorm, stated.ClipNorm == 0)
	add("schedule", &c.Schedule, cmp.Or(stated.Schedule, AutoSchedule) == AutoSchedule)
	add("validation split", &c.ValidationSplit, stated.ValidationSplit == 0 && c.Validation == nil && !c.NoValidation)
	return open
}

// adoptDefaults takes those of a checkpoint's run, where this one leaves the setting open too.
func (t *Trainer) adoptDefaults(saved map[string]json.RawMessage) error {
	for name, field := range t.leftOpen() {
		if value, ok := saved[name]; ok && json.Unmarshal(value, field) != nil {
			return t.refuse(fmt.Sprintf("its %s makes no sense", name))
		}
	}
	return t.config.check()
}

// weightsDigest is that of the weights which differ from the file's. Fresh adapters make no difference.
func (t *Trainer) weightsDigest() string {
	digest, weights := sha256.New(), t.currentWeights()
	for _, name := range slices.Sorted(maps.Keys(weights)) {
		if !slices.Equal(weights[name], t.valuesOf(name, nil)) {
			digest.Write([]byte(strconv.Quote(name)))
			_ = binary.Write(digest, binary.LittleEndian, weights[name]) // a hash takes all
		}
	}
	return hex.EncodeToString(digest.Sum(nil))
}

// scanned is [Trainer.scan], and also gives the data's digest if there are checkpoints.
func (f *fitting) scanned(ctx context.Context, matched *feed, data dataset.Dataset) (found census, name string, err error) {
	var digest hash.Hash
	if f.keeper != nil {
		digest = sha256.New()
	}
	if found, err = f.scan(ctx, matched, data, digest); err != nil || digest == nil {
		return found, "", err
	}
	_ = binary.Write(digest, binary.LittleEndian, found.classes) // all that there is to know of data that is not fixed
	for _, field := range data.Fields() {
		for _, class := range field.Classes {
			digest.Write([]byte(strconv.Quote(class)))
		}
	}
	return found, fmt.Sprintf("%d samples with the digest %x", data.Len(), digest.Sum(nil)[:8]), nil
}

// differs names the things, the data aside, in which a checkpoint's identity is not the trainer's.
func (saved identity) differs(now identity) string {
	if saved.Model != now.Model {
		return "it is of another model"
	}
	var reasons []string
	names := slices.Concat(slices.Collect(maps.Keys(saved.Recipe)), slices.Collect(maps.Keys(now.Recipe)))
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		if was, is := saved.Recipe[name], now.Recipe[name]; was != is {
			reasons = append(reasons, difference(name, was, is))
		}
	}
	if reasons == nil && saved.Weights != now.Weights {
		return "it started from other weights"
	}
	return strings.Join(reasons, "; ")
}

func difference(name, was, is string) string {
	return fmt.Sprintf("its %s is %.100s, and this run's is %.100s", name, cmp.Or(was, "not set"), cmp.Or(is, "not set"))
}
