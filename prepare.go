package hone

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/hone/hone/dataset"
	"github.com/hone/hone/internal/recipe"
)

// survey fits the head to the data, checks all of that, and splits it. It changes no weight.
func (f *fitting) survey(ctx context.Context, data, validation dataset.Dataset) (err error) {
	if err := f.checkData(data); err != nil {
		return err
	}
	if err := f.findCheckpoint(); err != nil {
		return err
	}
	if err := f.adaptHead(data); err != nil {
		return err
	}
	if f.train, err = f.match(data, true); err != nil {
		return err
	}
	if f.census, f.identity.Data, err = f.scanned(ctx, f.train, data); err != nil {
		return err
	}
	if counts := f.census.counts; counts != nil && f.train.view.binary(0) && slices.Contains(counts, 0) && !f.imported {
		return fmt.Errorf("the data has no %s samples, so the model would learn to give one answer to everything",
			[]string{"negative", "positive"}[slices.Index(counts, 0)])
	}
	var group func(int) int
	if grouped, ok := data.(dataset.Grouped); ok {
		group = grouped.Group
	}
	f.order, f.validation.order = recipe.Split(data.Len(), f.config.ValidationSplit, f.census.classes, group, f.random(0))
	f.validation.feed, f.validation.count = f.train.fork(), len(f.validation.order)
	if validation != nil {
		if err := f.adoptValidation(ctx, validation); err != nil {
			return fmt.Errorf("validation data: %w", err)
		}
	}
	f.epochs, f.headOnly = f.config.Epochs, f.protects() && f.config.auto() && f.steps == 0 && (f.config.Train == "all" || 2*f.lacking() > len(f.census.counts)) && f.canFitHead()
	if f.headOnly {
		f.epochs = 1
	}
	return errors.Join(f.weigh(), f.matchCheckpoint(data.Len()))
}

func (f *fitting) adoptValidation(ctx context.Context, data dataset.Dataset) error {
	feed, err := f.match(data, true)
	if err != nil {
		return err
	}
	if !slices.Equal(feed.losses, f.train.losses) {
		return errors.New("it does not have the same targets as the training data")
	}
	f.validation = samples{feed, data.Len(), nil}
	_, f.identity.Validation, err = f.scanned(ctx, feed, data)
	return err
}

// prepare does all that comes before the first epoch. A run that goes on from a checkpoint does it again, but for fitting
// the head: all else must follow from the data and the settings alone, or be in the checkpoint.
func (f *fitting) prepare(ctx context.Context, data dataset.Dataset) (err error) {
	train := f.config.Train
	if f.headOnly {
		train = "head"
	}
	if err := f.choose(train); err != nil {
		return err
	}
	if f.follow(); len(f.train.view.trainable) == 0 && train != "last:0" {
		return fmt.Errorf("the model has no weights to train that %q selects", train)
	}
	if _, err := f.describe(f.model.data); err != nil {
		return err
	}
	shown := samples{f.train.fork(), len(f.order), f.order}.spread(calibrationSamples)
	f.calibration.widenOnly = f.protects()
	switch {
	case f.config.auto() || f.protects():
		err = errors.Join(f.retire(), f.findClamps(ctx, shown))
	case !f.train.view.rounds && !f.training.serves(f.train): // it can then score the model too
		err = f.startTraining(ctx, f.train, shown, true)
	}
	if err != nil {
		return err
	}
	if err := f.scoreBefore(ctx); err != nil {
		return err
	}
	if f.protects() {
		if err := f.rehearse(ctx, data); err != nil {
			return err
		}
	}
	if f.config.auto() && !f.imported && !f.restores() && f.canFitHead() {
		if err := f.fitHead(ctx); err != nil {
			return err
		}
	}
	if f.headOnly {
		f.lessons.rehearsal = nil
	}
	if !f.training.serves(f.train) {
		if err := f.startTraining(ctx, f.train, shown, true); err != nil {
			return err
		}
	}
	if f.calibration.data = shown; f.config.auto() {
		f.setScales(f.training.scaling, f.pace)
	}
	if err := f.augment(ctx, data); err != nil {
		return err
	}
	if err := f.reserve(data); err != nil {
		return err
	}
	return f.start(ctx)
}

func (f *fitting) scoreBefore(ctx context.Context) (err error) {
	if f.validation.count == 0 || f.found != nil {
		return nil
	}
	held := f.validation
	held.feed = held.feed.fork()
	held.feed.targets[0].untaught = f.untaught()
	before, err := f.evaluate(ctx, held, true, func(Outcome) {})
	if err == nil && !finite(before.Loss) {
		return fmt.Errorf("%s is %v before any training: check the range of the data", f.train.lossName(), before.Loss)
	}
	f.History.Before = before
	return errors.Join(err, closeProgram(&f.inference))
}

// reserve allocates the best weights and the caches.
func (f *fitting) reserve(data dataset.Dataset) (err error) {
	p := f.training
	if f.train.training = &f.lessons; f.validation.count > 0 || f.config.auto() {
		if f.best, err = p.NewSnapshot(); err != nil {
			return err
		}
		f.best.Take()
	}
	cached, count := data, data.Len()
	if r := f.lessons.rehearsal; r != nil {
		cached, count, f.train.data = r, count+len(r.sources), r
	}
	if !isFixed(data) || f.epochs == 1 || f.lessons.augmenter != nil {
		return nil
	}
	if f.cache, err = newSampleCache(cached, f.caches(), p.spare); err != nil {
		return err
	}
	f.train.data, f.train.cached = f.cache, true
	if f.validation.order != nil {
		f.validation.feed = f.train.fork()
	}
	return p.StartCache(count, p.spare-f.cache.bytes())
}

// start goes on from the checkpoint, or else has AutoOptimizer's epochs compete with the weights that they start from.
func (f *fitting) start(ctx context.Context) (err error) {
	if f.restores() {
		return f.restore()
	}
	if f.config.auto() && f.validation.count > 0 && !f.headOnly || f.found != nil {
		_, f.Best, err = f.validate(ctx)
	}
	return err
}

// wholeNeed makes a MemoryError of some small program on the way say what training needs, if that is more.
func (f *fitting) wholeNeed(err error) error {
	if part, ok := errors.AsType[*MemoryError](err); ok {
		_, failure := f.usageOf(f.train.view, f.train.losses)
		if whole, ok := errors.AsType[*MemoryError](failure); ok && whole.Least > part.Least {
			return whole
		}
	}
	return err
}
