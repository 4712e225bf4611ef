package hone

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/hone/hone/dataset"
	"github.com/hone/hone/exec"
	"github.com/hone/hone/optimizer"
)

// History is what Fit did.
type History struct {
	Epochs []Epoch
	// Kept is the number of the epoch whose weights the trainer has: the one with the lowest validation
	// loss, or without validation the last.
	Kept int
	// Saved scores the model on the validation data as Save writes it: with the kept weights, rounded
	// where the file has them quantized.
	Saved Metrics
}

// Epoch is one pass over the training data.
type Epoch struct {
	// Number counts from 1.
	Number int
	// Train scores each sample before its step's update.
	Train Metrics
	// Validation is taken after the epoch. It has no samples if there is no validation data.
	Validation Metrics
	// StepTime is the mean time of a step, reading the data included.
	StepTime time.Duration
}

// Progress is where Fit stands.
type Progress struct {
	// Epoch and Step count from 1. Step is within the epoch, of Steps.
	Epoch, Epochs, Step, Steps int
	// Loss is the mean of the epoch so far.
	Loss float64
	// Finished is set in one more call for each epoch, once it is validated.
	Finished *Epoch
}

// Fit trains on data for the configured epochs. If it fails or ctx ends, it returns the finished epochs with
// the error, and the trainer keeps the weights of its last step.
func (t *Trainer) Fit(ctx context.Context, data dataset.Dataset) (history History, err error) {
	if t.fitting {
		return History{}, errFitting
	}
	run, err := t.newFitting(data)
	if err != nil {
		return History{}, err
	}
	t.fitting = true
	defer func() {
		t.fitting, err = false, errors.Join(err, t.calibrate(), run.close())
		t.calibration.data = samples{}
	}()
	if err := run.reserve(data); err != nil {
		return History{}, err
	}
	for number := 1; number <= t.config.Epochs; number++ {
		if err := run.epoch(ctx, number); err != nil {
			return run.history, err
		}
	}
	err = run.finish(ctx)
	return run.history, err
}

// fitting is the state of one Fit.
type fitting struct {
	*Trainer
	program *program
	random  *rand.Rand
	history History
	// validation is nil without validation data. held is nil if that is a data set of its own.
	train, validation *feed
	order, held       []int32
	heldCount         int
	cache             *sampleCache
	best              *exec.Snapshot
}

func (t *Trainer) newFitting(data dataset.Dataset) (*fitting, error) {
	train, err := t.match(data, true)
	if err != nil {
		return nil, err
	}
	if len(train.view.trainable) == 0 && t.config.Train != "last:0" {
		return nil, fmt.Errorf("the model has no weights to train that %q selects", t.config.Train)
	}
	f := &fitting{Trainer: t, train: train, random: rand.New(rand.NewPCG(t.config.Seed, 0))}
	f.split(data.Len())
	if given := t.config.Validation; given != nil {
		if f.validation, err = t.match(given, true); err != nil {
			return nil, fmt.Errorf("validation data: %w", err)
		}
		if f.heldCount = given.Len(); !slices.Equal(f.validation.losses, train.losses) {
			return nil, errors.New("the validation data does not have the same targets as the training data")
		}
	}
	shown := samples{train, len(f.order), f.order}.spread(calibrationSamples)
	if f.program, err = t.trainingProgram(train, shown); err == nil {
		t.calibration.data = shown
	}
	return f, err
}

// split holds out a random part of the samples, as data is often sorted by class. Both parts keep their order.
func (f *fitting) split(count int) {
	f.order = make([]int32, count)
	for i := range f.order {
		f.order[i] = int32(i)
	}
	f.heldCount = min(int(math.Round(f.config.ValidationSplit*float64(count))), count-1)
	if f.heldCount == 0 {
		return
	}
	f.shuffle()
	f.validation, f.held, f.order = f.train, f.order[:f.heldCount], f.order[f.heldCount:]
	slices.Sort(f.held)
	slices.Sort(f.order)
}

func (f *fitting) shuffle() {
	f.random.Shuffle(len(f.order), func(i, j int) { f.order[i], f.order[j] = f.order[j], f.order[i] })
}

// reserve allocates the best weights and the caches.
func (f *fitting) reserve(data dataset.Dataset) (err error) {
	if f.validation != nil {
		if f.best, err = f.program.NewSnapshot(); err != nil {
			return err
		}
	}
	if fixed, ok := data.(dataset.Fixed); !ok || !fixed.Fixed() || f.config.Epochs == 1 {
		return nil
	}
	if f.cache, err = newSampleCache(data, f.program.Caches(), f.program.spare); err != nil {
		return err
	}
	f.train.data, f.train.cached = f.cache, true
	return f.program.StartCache(data.Len(), f.program.spare-f.cache.bytes())
}

func (f *fitting) close() error {
	err := f.program.DropCache()
	if f.best != nil {
		err = errors.Join(err, f.best.Close())
	}
	if f.cache != nil {
		err = errors.Join(err, f.cache.close())
	}
	return err
}

func (f *fitting) epoch(ctx context.Context, number int) error {
	if !f.config.NoShuffle {
		f.shuffle()
	}
	steps := (len(f.order) + f.config.BatchSize - 1) / f.config.BatchSize
	progress, total, elapsed := Progress{Epoch: number, Epochs: f.config.Epochs, Steps: steps}, 0.0, time.Duration(0)
	err := f.eachBatch(ctx, samples{f.train, len(f.order), f.order}, func() error {
		rate, start := f.config.LearningRate, time.Now()
		if f.config.Optimizer == AutoOptimizer {
			rate *= optimizer.WarmCosine((number-1)*steps+progress.Step, f.config.Epochs*steps)
		}
		loss, err := f.step(f.program, f.train, rate)
		if err != nil {
			return err
		}
		total, elapsed = total+loss*float64(f.train.count), elapsed+time.Since(start)
		progress.Step, progress.Loss = progress.Step+1, total/float64(f.train.first+f.train.count)
		f.report(progress)
		return nil
	})
	if err != nil {
		return err
	}
	epoch := Epoch{Number: number, Train: f.train.metrics(len(f.order), total), StepTime: elapsed / time.Duration(steps)}
	if f.validation != nil {
		if epoch.Validation, err = f.validate(ctx, false); err != nil {
			return err
		}
	}
	f.record(epoch)
	progress.Finished = &epoch
	f.report(progress)
	return nil
}

func (f *fitting) validate(ctx context.Context, asSaved bool) (Metrics, error) {
	metrics, err := f.evaluate(ctx, samples{f.validation, f.heldCount, f.held}, asSaved)
	if err != nil && f.held == nil && ctx.Err() == nil {
		err = fmt.Errorf("validation data: %w", err)
	}
	return metrics, err
}

// finish goes back to the best epoch, and makes sure that its last update did not wreck the model.
func (f *fitting) finish(ctx context.Context) (err error) {
	if f.validation == nil {
		last, err := f.evaluate(ctx, samples{f.train, min(len(f.order), f.config.BatchSize), f.order}, false)
		return cmp.Or(err, checkLoss(last.Loss, "after", f.steps))
	}
	h := &f.history
	h.Saved = h.Epochs[h.Kept-1].Validation
	if err := errors.Join(checkLoss(h.Saved.Loss, "after", f.steps), f.best.Restore(), closeProgram(&f.inference)); err != nil {
		return err
	}
	if f.calibration.stale = true; f.train.view.rounds {
		h.Saved, err = f.validate(ctx, true)
	}
	return err
}

func (f *fitting) record(epoch Epoch) {
	h := &f.history
	h.Epochs = append(h.Epochs, epoch)
	// Negated, so that cmp.Less counts NaN as the worst loss.
	if f.best == nil || h.Kept == 0 || cmp.Less(-h.Epochs[h.Kept-1].Validation.Loss, -epoch.Validation.Loss) {
		if h.Kept = epoch.Number; f.best != nil {
			f.best.Take()
		}
	}
}

func (f *fitting) report(progress Progress) {
	if f.config.Progress != nil {
		f.config.Progress(progress)
	}
}
