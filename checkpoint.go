package hone

import (
	"cmp"

	"github.com/hone/hone/internal/atomicfile"
	"github.com/hone/hone/internal/checkpoint"
	"github.com/hone/hone/internal/feed"
)

// SaveCheckpoint writes the state of a run of Steps to a file, which it replaces whole or not at all. Config.Checkpoint
// writes such files by itself, and keeps a second generation.
func (t *Trainer) SaveCheckpoint(path string) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if err := t.checkIdle(); err != nil {
		return err
	}
	return t.checkpointer.WriteOnline(t.stepper.online, path)
}

// LoadCheckpoint goes on from a file of [Trainer.SaveCheckpoint]. It must be of the same model, head, optimizer and
// choice of weights.
func (t *Trainer) LoadCheckpoint(path string) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if err := t.checkOnline(); err != nil {
		return err
	}
	return t.checkpointer.ReadOnline(t.stepper.online, t.binder, path)
}

// openDirectory opens Config.Checkpoint, if it is set. A setting that is left open keeps the value that it had there.
func (t *Trainer) openDirectory(system atomicfile.System) (err error) {
	c := &t.config
	if c.Checkpoint == "" {
		return nil
	}
	t.directory, err = checkpoint.OpenManager(system, c.Checkpoint, c.CheckpointEvery)
	if err != nil {
		return err
	}
	if found := t.directory.Found(); found != nil && found.Skipped != "" {
		c.note("%s", found.Skipped)
	}
	if t.directory.State() != nil {
		t.revision = feed.FirstRevision // unless the checkpoint names another
		t.labelFile.Names = nil         // unless its run had some
	}
	if err := t.directory.AdoptDefaults(t.defaulted()); err != nil {
		return err
	}
	return c.validate()
}

// identify returns the identity of the model's file and the settings. Their names here are part of the format.
func (t *Trainer) identify() checkpoint.Identity {
	c := &t.config
	return checkpoint.NewIdentity(t.network.Model.Source().Digest, map[string]any{
		"batch size": c.BatchSize, "seed": c.Seed, "no shuffle": c.NoShuffle, "validation split": c.ValidationSplit,
		"optimizer": c.Optimizer, "learning rate": c.LearningRate, "momentum": c.Momentum,
		"weight decay": c.WeightDecay, "clipping norm": c.ClipNorm, "schedule": c.Schedule, "patience": c.Patience,
		"custom moments": c.Custom.Moments, "custom schedule": c.Custom.Schedule != nil,
		"loss": c.Loss, "custom loss": c.CustomLoss.Func != nil, "reduction": c.Reduction,
		"augmentation": c.Augment, "balance": c.Balance, "protection": c.Protect, "class weights": c.ClassWeights,
		"task": c.Task.stated(), "choice of weights": c.Train, "head": c.Head,
		"labels": c.Labels, "classes": c.Classes, "positive class": c.Positive,
		"signature": c.Signature, "outputs": c.Outputs,
		"input shapes": c.InputShapes, "steps": c.Steps, "last step": c.LastStep,
		"input range": c.InputRange, "mean": c.Mean, "std": c.Std, "resizing": c.Resize, "sample rate": c.SampleRate,
		"front end": c.Frontend, "most detections": c.Detection.MaxDetections,
	}, t.defaulted())
}

// defaulted points to the settings that have their defaults, by their names in the format.
func (t *Trainer) defaulted() map[string]any {
	c, stated := &t.config, &t.stated
	open := map[string]any{"preprocessing": &t.revision}
	add := func(name string, field any, isOpen bool) {
		if isOpen {
			open[name] = field
		}
	}
	add("listed labels", &t.labelFile.Names, true)
	add("epochs", &c.Epochs, stated.Epochs == 0)
	add("batch size", &c.BatchSize, stated.BatchSize == 0)
	add("learning rate", &c.LearningRate, stated.LearningRate == 0)
	add("weight decay", &c.WeightDecay, stated.WeightDecay == 0)
	add("clipping norm", &c.ClipNorm, stated.ClipNorm == 0)
	add("schedule", &c.Schedule, cmp.Or(stated.Schedule, AutoSchedule) == AutoSchedule)
	add("validation split", &c.ValidationSplit, stated.ValidationSplit == 0 && c.holdsOut())
	return open
}
