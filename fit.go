package hone

import (
	"context"
	"errors"
	"fmt"

	"github.com/hone/hone/dataset"
	"github.com/hone/hone/internal/feed"
	"github.com/hone/hone/internal/loop"
	"github.com/hone/hone/internal/recipe"
	"github.com/hone/hone/internal/resume"
	"github.com/hone/hone/internal/task"
)

// Fit trains on data for the configured epochs. If it fails or ctx ends, it returns the finished epochs with
// the error, and the trainer keeps the weights of its last step. Of data that came with splits or folds, it trains on
// the training split, and validates on any validation split.
func (t *Trainer) Fit(ctx context.Context, data dataset.Dataset) (History, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if err := t.checkIdle(); err != nil {
		return History{}, err
	}
	t.state = fitting
	defer func() { t.state = idle }()
	t.stepper.online.Stop() // a later Step starts its own optimizer and step scales

	data, err := t.fitTable(data)
	if err != nil {
		return History{}, err
	}
	validation, options := t.ValidationFor(data), t.options
	options.Open.Epochs = t.stated.Epochs == 0
	options.Open.LearningRate = t.stated.LearningRate == 0
	options.Open.ValidationSplit = t.stated.ValidationSplit == 0 && t.stated.Patience == 0 // which needs a split
	if validation != nil {
		options.ValidationSplit = 0
	}
	if dataset.Part(data, dataset.Validation) != nil && t.stated.choosesValidation() {
		t.config.note("the data's own validation split is not used, as the settings say how to validate")
	}
	f := &fitLoop{
		control:  loop.Control{Context: ctx, Yield: t.yield},
		run:      recipe.NewRun(t.recipe, t.network, t.tasks, options),
		tasks:    t.tasks,
		binder:   t.binder,
		progress: t.config.Progress,
	}
	err = t.withPrepared(ctx, data, "", func(data dataset.Dataset) error {
		if err := t.adoptSeveralLabels(data); err != nil {
			return err
		}
		t.binder.RecordColumns(data) // by which the validation data's are picked
		return t.withPrepared(ctx, validation, "validation data", func(validation dataset.Dataset) error {
			err := f.fit(t.checkpointer, data, validation)
			// Closing calibrates a quantized model, which needs the decoded data.
			return errors.Join(err, f.run.Close(f.control))
		})
	})
	return historyOf(f.run.Position(), f.result, f.unchanged, t.network.Model), err
}

// ValidationFor returns the separate data that validates a Fit on data, or nil if there is none. That is
// Config.Validation, or else the data's own validation split, unless the Config says how much to hold out.
func (t *Trainer) ValidationFor(data dataset.Dataset) dataset.Dataset {
	if given := t.stated.Validation; given != nil {
		if part := dataset.Part(given, dataset.Validation, dataset.Test); part != nil {
			return part
		}
		return given
	}
	if t.stated.choosesValidation() {
		return nil
	}
	return dataset.Part(data, dataset.Validation)
}

// choosesValidation reports whether a Config without its defaults says how to validate.
func (c *Config) choosesValidation() bool { return !c.holdsOut() || c.ValidationSplit != 0 }

// fitLoop is the order of one Fit's work. All state is in run, which leaves each decision to the recipe or the tasks.
type fitLoop struct {
	control     loop.Control
	run         *recipe.Run
	tasks       task.Task
	binder      *feed.Binder
	checkpoints *resume.Fit
	progress    func(Progress)

	// result and unchanged are the part of the history that no checkpoint holds.
	result    recipe.Result
	unchanged bool
}

// fit plans, prepares, runs the epochs and keeps the best weights. validation is nil unless the user has given a
// separate set.
func (f *fitLoop) fit(checkpointer *resume.Checkpointer, data, validation dataset.Dataset) (err error) {
	if err := feed.CheckSize(data); err != nil {
		return err
	}
	f.checkpoints, err = checkpointer.StartFit(f.run)
	if err != nil {
		return err
	}
	if err := f.plan(data, validation); err != nil {
		return err
	}
	if f.checkpoints.NothingLeft() {
		// The model is the result of this very run. Only the history has to be completed.
		f.unchanged = true
		return f.scoreAsSaved()
	}
	if err := f.prepare(); err != nil {
		return err
	}
	for !f.run.Done() {
		err := f.epoch()
		if cancelled := f.control.Err() != nil; err != nil && cancelled {
			return f.checkpointAfter(err)
		}
		if err != nil {
			return err // the state after a failed step is not one to go on from
		}
	}
	if err := f.run.KeepBest(); err != nil {
		return f.checkpointAfter(err)
	}
	if err := f.scoreAsSaved(); err != nil {
		return f.checkpointAfter(err)
	}
	return f.checkpoints.SaveResult(f.control)
}

// checkpointAfter saves the steps that were completed before an error, and returns that error.
func (f *fitLoop) checkpointAfter(err error) error { return errors.Join(err, f.checkpoints.Save()) }

// plan gives the head the data's classes, checks and splits the data, and has the recipe decide what to do.
func (f *fitLoop) plan(data, validation dataset.Dataset) error {
	if err := f.tasks.Adapt(data); err != nil {
		return err
	}
	samples, err := f.binder.BindTraining(data)
	if err != nil {
		return err
	}
	if err := f.run.SetData(f.control, data, samples, f.checkpoints.DataHash()); err != nil {
		return err
	}
	if validation != nil {
		if err := f.bindValidation(validation); err != nil {
			return fmt.Errorf("validation data: %w", err)
		}
	}
	if err := f.run.Plan(f.control); err != nil {
		return err
	}
	return f.checkpoints.AdoptPosition(data, validation)
}

func (f *fitLoop) bindValidation(data dataset.Dataset) error {
	samples, err := f.binder.Bind(data)
	if err != nil {
		return err
	}
	return f.run.SetValidationData(f.control, data, samples, f.checkpoints.ValidationHash())
}

// prepare compiles the program that trains, with the recipe's first weights or a checkpoint's.
func (f *fitLoop) prepare() error {
	if err := f.run.SelectWeights(); err != nil {
		return err
	}
	centres, err := f.checkpoints.AdoptProgram()
	if err != nil {
		return err
	}
	if err := f.run.Prepare(f.control, centres); err != nil {
		return err
	}
	return f.checkpoints.Restore()
}

// epoch trains on what is left of one epoch, and validates it.
func (f *fitLoop) epoch() error {
	run := f.run
	progress := Progress{Epoch: len(run.Position().Epochs) + 1, Epochs: run.Epochs(), Steps: run.StepsPerEpoch()}
	// EachBatch selects each batch in the run's loader, where Step finds it.
	err := run.Remaining().EachBatch(f.control, func() error {
		if err := run.Step(); err != nil {
			return err
		}
		sofar := run.Position().Current
		progress.Step = min(sofar.Steps, progress.Steps) // all batches of a head-only run count as one step
		progress.Loss = sofar.Loss / float64(max(sofar.Samples, 1))
		f.report(progress)
		return f.checkpoints.SaveIfDue()
	})
	if err != nil {
		return err
	}
	if err := run.ValidateEpoch(f.control); err != nil {
		return err
	}
	finished := epochOf(run.Position(), progress.Epoch, f.binder.Model)
	progress.Step = progress.Steps
	progress.Loss = finished.Train.Loss
	progress.Finished = &finished
	f.report(progress)
	return nil
}

func (f *fitLoop) scoreAsSaved() (err error) {
	f.result, err = f.run.ScoreAsSaved(f.control)
	return err
}

// report calls the user's function without the lock, as it may use the trainer.
func (f *fitLoop) report(progress Progress) {
	if f.progress != nil {
		f.control.Unlocked(func() { f.progress(progress) })
	}
}
