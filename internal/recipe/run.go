package recipe

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/hone/hone/backend"
	"github.com/hone/hone/dataset"
	"github.com/hone/hone/exec"
	"github.com/hone/hone/internal/engine"
	"github.com/hone/hone/internal/feed"
	"github.com/hone/hone/internal/loop"
	"github.com/hone/hone/internal/network"
	"github.com/hone/hone/internal/params"
	"github.com/hone/hone/internal/quant"
	"github.com/hone/hone/internal/task"
	"github.com/hone/hone/optimizer"
)

// Run is the state of one Fit. Its methods are the parts of the epoch loop, which package hone has.
type Run struct {
	recipe  Recipe
	options Options
	network *network.Network
	task    task.Task

	data      dataset.Dataset
	histogram task.Histogram
	// train and validation are the two parts of the data. train's order is sorted. validation may be empty, and has
	// an order only if it was held out of the training data.
	train, validation feed.Subset
	// validationIsFixed says that its samples are the same at each reading.
	validationIsFixed bool
	// calibration is the training samples that the model is measured on, read with no cache or augmentation.
	calibration feed.Subset
	// epochOrder is reused for each epoch's samples.
	epochOrder []int32

	// epochs is the number that the run is asked for.
	epochs int
	// tooFew says that the recipe has held out none of the samples.
	tooFew bool

	// spare is what the memory limit leaves throughout the run, up to the bound on caches.
	spare int64

	position Position
	// resumed is nil for a new run. centres is nil unless the weights come from a checkpoint.
	resumed *Resumed
	centres Centres

	// Each of these is nil or false unless the recipe uses it.
	protection   protection
	protects     bool
	headOnly     bool
	classWeights []float32
	augmentation *feed.Augmentation
	rehearsal    *rehearsal
	cache        *feed.Cache
	// baseline is the network before training, if the recipe may go back to that.
	baseline *network.Baseline
	// witnessed is the score before training on some training samples, if there is no validation data.
	witnessed *feed.Scores
	// best has the weights to keep. Without validation data they are the last sound ones.
	best *engine.Snapshot
}

// Position is how far a run has come. A checkpoint holds all of it.
type Position struct {
	// Epochs has the finished ones, and Current the sums of the one under way.
	Epochs  []Epoch
	Current Partial
	Best    Best
	Backoff Backoff
	// Before scores the model on the validation data before training, and Saved as it will be saved.
	Before, Saved feed.Scores
}

// Epoch is a finished pass over the training data.
type Epoch struct {
	Train, Validation feed.Scores
	// StepTime is the mean time of a step.
	StepTime time.Duration
}

// Partial is an epoch so far.
type Partial struct {
	Steps, Samples int
	// Loss is the sum over the samples.
	Loss    float64
	Elapsed time.Duration
}

// Resumed is what a run takes over from the checkpoint that it goes on from.
type Resumed struct {
	Position Position
	// Epochs is the number that the checkpoint's run was asked for.
	Epochs int
	// Trained and HeldOut are the split of the samples. Both are nil if the validation data is a separate set.
	Trained, HeldOut []int32
	// HeadOnly and Unmirrored are the decisions of the checkpoint's run.
	HeadOnly, Unmirrored bool
	// HasWeights says that the weights will come from the checkpoint, and not from a model that is its result.
	HasWeights bool
	// Finished says that the checkpoint's run has ended, and that no more epochs are asked for.
	Finished bool
}

// NewRun returns a run that has no data yet.
func NewRun(recipe Recipe, n *network.Network, t task.Task, options Options) *Run {
	run := &Run{recipe: recipe, options: options, network: n, task: t, epochs: options.Epochs}
	run.position.Best = Best{Score: math.MaxFloat64, EpochScore: math.MaxFloat64}
	return run
}

// SetData reads all the training data, so that a bad sample is named before training starts, and holds a part of it
// out. all is its samples, and digest, if not nil, takes what identifies it.
func (r *Run) SetData(control loop.Control, data dataset.Dataset, all feed.Subset, digest io.Writer) error {
	loader := all.Loader
	histogram, err := task.Scan(control, loader, data, digest)
	if err != nil {
		return err
	}
	r.data = data
	r.histogram = histogram
	r.histogram.Untrained = r.network.UntrainedClasses()
	trained, held, err := r.splitData(control, all)
	if err != nil {
		return err
	}
	r.train = loader.Listed(trained)
	r.validation = loader.Fork().Listed(held)
	r.validationIsFixed = feed.IsFixed(data)
	return nil
}

// SetValidationData is [Run.SetData] for a separate set of validation data, and comes after it.
func (r *Run) SetValidationData(control loop.Control, data dataset.Dataset, all feed.Subset, digest io.Writer) error {
	if !slices.Equal(all.Loader.Losses, r.train.Loader.Losses) {
		return errors.New("it does not have the same targets as the training data")
	}
	r.validation = all
	r.validationIsFixed = feed.IsFixed(data)
	_, err := task.Scan(control, all.Loader, data, digest)
	return err
}

// random returns one of the seed's streams: 0 for the split, and then one for each epoch.
func (r *Run) random(stream int) *rand.Rand {
	return rand.New(rand.NewPCG(r.options.Seed, uint64(stream)))
}

func (r *Run) validates() bool { return r.validation.Count > 0 }

// Plan tells the user of each output's task and loss, and has the recipe decide what a run that has its data will do.
func (r *Run) Plan(control loop.Control) error {
	loader := r.train.Loader
	for output, target := range loader.Targets {
		switch {
		case target.Loss == "":
		case len(loader.Targets) == 1:
			r.network.Note("task: %s, with the loss %s", target.Task, target.Loss)
		default:
			r.network.Note("task: %s, with the loss %s, for output %q",
				target.Task, target.Loss, loader.Variant.Out[output].Name)
		}
	}
	if err := r.recipe.Plan(r); err != nil {
		return err
	}
	return r.task.Check(control, r.train, r.histogram)
}

// Resume makes a planned run go on from a checkpoint, whose decisions and split replace its own.
func (r *Run) Resume(resumed Resumed) {
	r.resumed = &resumed
	r.position = resumed.Position
	r.epochs = r.EpochsAfter(resumed.Epochs)
	r.headOnly = resumed.HeadOnly
	if resumed.Trained != nil {
		r.train = r.train.Loader.Listed(r.apartFrom(resumed.HeldOut, resumed.Trained))
		r.validation = r.validation.Loader.Listed(resumed.HeldOut)
	}
}

func (r *Run) restoresWeights() bool { return r.resumed != nil && r.resumed.HasWeights }

// Position returns how far the run has come.
func (r *Run) Position() Position { return r.position }

// Train returns the samples that train, in sorted order.
func (r *Run) Train() feed.Subset { return r.train }

// HeldOut lists the samples that were taken out of the training data for validation.
func (r *Run) HeldOut() []int32 { return r.validation.Order }

// HeadOnly reports whether fitting the head is all the training. The run then has one epoch, which takes no steps.
func (r *Run) HeadOnly() bool { return r.headOnly }

// SelectWeights settles which weights train.
func (r *Run) SelectWeights() error {
	selection := r.options.Selection
	if r.headOnly {
		selection = r.network.Weights.HeadSelection()
	}
	if err := r.network.Select(selection); err != nil {
		return err
	}
	if len(r.trainable().Operands) == 0 && !selection.IsNothing() {
		return fmt.Errorf("the model has no weights to train that %q selects", selection)
	}
	return nil
}

func (r *Run) trainable() params.Trainable {
	return r.network.Weights.Trainable(r.train.Loader.Variant)
}

// Prepare has the recipe do all that comes before the first epoch, after [Run.SelectWeights]. centres is nil, or has
// those of the checkpoint that the weights will come from.
func (r *Run) Prepare(control loop.Control, centres Centres) error {
	r.centres = centres
	r.noteUnchecked()
	var err error
	r.spare, err = r.admit()
	if err != nil {
		return err
	}
	model := r.network.Model
	// Metadata that cannot be written is better found before the work of training.
	r.network.Engine.MakeRoomToCopy()
	if _, err := model.WithMetadata(model.File().Data); err != nil {
		return err
	}
	r.network.Engine.MakeRoomToCopy()
	r.calibration = r.train.Fork().Spread(quant.CalibrationSamples)
	r.network.Quant.SetWidenOnly(r.protects || r.headOnly)
	return r.withTrainingNeed(r.recipe.Prepare(control, r))
}

// withTrainingNeed returns err, unless it is the MemoryError of a small program such as a probe, and training needs
// more. It then returns training's, so that the user is told one limit that will do.
func (r *Run) withTrainingNeed(err error) error {
	part, ok := errors.AsType[*engine.MemoryError](err)
	if !ok {
		return err
	}
	_, usageErr := r.recipe.Usage(r.network, r.train.Loader.Variant, r.train.Loader.Losses)
	if whole, ok := errors.AsType[*engine.MemoryError](usageErr); ok && whole.Least > part.Least {
		return whole
	}
	return err
}

// startCaches caches small samples and the frozen backbone's outputs, if later epochs will read the same values.
func (r *Run) startCaches() error {
	if !feed.IsFixed(r.data) || r.Epochs() == 1 || r.augmentation != nil {
		return nil
	}
	training := r.network.Engine.Training()
	cache, err := r.train.Loader.StartCache(r.data, r.network.Engine.Caches(), training.CacheRoom())
	if err != nil {
		return err
	}
	r.cache = cache
	if heldOut := r.validation.Order != nil; heldOut {
		r.validation.Loader = r.train.Loader.Fork()
	}
	return training.CacheBackbone(r.data.Len()+len(r.rehearsal.samples()), training.CacheRoom()-cache.Bytes())
}

// Epochs is the most epochs that the run has, those before a checkpoint included.
func (r *Run) Epochs() int {
	switch {
	case r.resumed != nil && r.resumed.Finished:
		return len(r.position.Epochs)
	case r.headOnly:
		return 1
	}
	return r.epochs
}

// Done reports whether all epochs have run, or the run has lost its patience.
func (r *Run) Done() bool {
	patience := cmp.Or(r.options.Patience, r.recipe.Patience(r))
	return len(r.position.Epochs) >= r.Epochs() || patience > 0 && r.position.Best.Waited >= patience
}

// StepsPerEpoch is the number of steps that an epoch counts as.
func (r *Run) StepsPerEpoch() int {
	if r.headOnly {
		return 1
	}
	return ceilDiv(r.train.Count+len(r.rehearsal.samples()), r.train.Loader.BatchSize())
}

// Remaining returns the samples that are left of the epoch under way. Their order and their augmentation follow from
// the seed and the epoch's number alone.
func (r *Run) Remaining() feed.Subset {
	epoch := len(r.position.Epochs)
	if r.augmentation != nil {
		r.augmentation.Seeds = backend.Draws{Seed: r.options.Seed + 1, Offset: uint64(epoch) << 32}
	}
	r.epochOrder = append(r.epochOrder[:0], r.train.Order...)
	r.epochOrder = append(r.epochOrder, r.rehearsal.samples()...)
	order := r.epochOrder
	if !r.options.NoShuffle {
		r.random(epoch+1).Shuffle(len(order), func(i, j int) { order[i], order[j] = order[j], order[i] })
	}
	done := min(r.position.Current.Steps*r.train.Loader.BatchSize(), len(order))
	return r.train.Loader.Listed(order[done:])
}

// Step trains on the batch of [Run.Remaining] that is selected.
func (r *Run) Step() error {
	start := time.Now()
	loss, samples, err := r.trainOnBatch()
	if err := r.backOff(err); err != nil {
		return err
	}
	current := &r.position.Current
	current.Steps++
	current.Samples += samples
	current.Loss += loss
	current.Elapsed += time.Since(start)
	return nil
}

// trainOnBatch returns the sum of the losses of the batch's real samples, and their number.
func (r *Run) trainOnBatch() (loss float64, samples int, err error) {
	loader, engine := r.train.Loader, r.network.Engine
	if r.headOnly {
		program, err := engine.TrainingProgram()
		if err != nil {
			return 0, 0, err
		}
		mean, err := program.Run(loader, exec.MeanLoss)
		return mean * float64(loader.Len()), loader.Len(), err
	}
	step := len(r.position.Epochs)*r.StepsPerEpoch() + r.position.Current.Steps
	learningRate := r.position.Backoff.apply(r.options.LearningRate)
	learningRate *= r.options.Schedule(step, r.Epochs()*r.StepsPerEpoch())
	if err := engine.Step(loader, loader, learningRate); err != nil {
		return 0, 0, err
	}
	loss, samples = loader.BatchLoss()
	return loss, samples, nil
}

// backOff goes on after training has diverged, if the recipe allows it: from the best weights, with a fresh optimizer
// and a lower learning rate. It returns any other error.
func (r *Run) backOff(err error) error {
	diverged := r.position.Backoff.absorb(err, r.recipe, fitHalvings)
	if diverged == nil {
		return err
	}
	r.network.Note("%s at step %d: going back to the best weights, with a lower learning rate",
		diverged.What, diverged.Step)
	r.network.Engine.Training().RestartOptimizer(optimizer.StepScales)
	return r.best.Restore()
}

// Close calibrates a quantized model while the data is still there, and frees what the run holds.
func (r *Run) Close(control loop.Control) error {
	n := r.network
	errs := []error{n.ReleaseSamples(control, r.recipe.ReplaySamples), r.ReleaseBestWeights(), n.Engine.DropFeatures()}
	if training := n.Engine.Training(); training != nil {
		errs = append(errs, training.DropCache())
	}
	if r.cache != nil {
		errs = append(errs, r.cache.Close())
	}
	return errors.Join(errs...)
}
