package hone

import (
	"errors"
	"sync"

	"github.com/hone/hone/internal/atomicfile"
	"github.com/hone/hone/internal/checkpoint"
	"github.com/hone/hone/internal/engine"
	"github.com/hone/hone/internal/feed"
	"github.com/hone/hone/internal/modelfile"
	"github.com/hone/hone/internal/network"
	"github.com/hone/hone/internal/recipe"
	"github.com/hone/hone/internal/resume"
	"github.com/hone/hone/internal/task"
	"github.com/hone/hone/internal/task/segment"
	"github.com/hone/hone/ir/train"
)

// Trainer holds a model's weights as they train. It also evaluates and predicts with them.
//
// Goroutines may share one: calls run one at a time, and Fit lets others in between its batches, so that Predict
// answers from the last completed step.
type Trainer struct {
	// mu guards all that follows. No internal package locks: one that runs long is handed [Trainer.yield].
	mu    sync.Mutex
	state state
	// stated is the configuration without its defaults.
	stated, config Config
	// revision is the current one, or that of the checkpoint's run.
	revision feed.Revision
	// labelFile is the list beside the model, with the names that it had for the checkpoint's run.
	labelFile modelfile.LabelFile

	network *network.Network
	tasks   task.Table
	recipe  recipe.Recipe
	options recipe.Options
	binder  *feed.Binder
	decoder *feed.Decoder
	stepper stepper
	// segmenter is also in tasks, unless the user has chosen another task.
	segmenter *segment.Task

	// directory is nil without Config.Checkpoint.
	directory    *checkpoint.Manager
	checkpointer *resume.Checkpointer
}

type state int

const (
	idle state = iota
	fitting
	closed
)

// NewTrainer starts from the model's weights, or from a checkpoint of Steps. If all the model's outputs need an op that
// hone lacks, the error is a *tflite.UnsupportedOpError.
func NewTrainer(model *Model, config Config) (*Trainer, error) {
	return newTrainerOn(atomicfile.OS{}, model, config)
}

// newTrainerOn is [NewTrainer] with the file system that checkpoints are written through.
func newTrainerOn(system atomicfile.System, model *Model, config Config) (*Trainer, error) {
	stated, resolved, err := config.resolve(model)
	if err != nil {
		return nil, err
	}
	t := &Trainer{stated: stated, config: resolved, revision: feed.CurrentRevision}
	if err := t.open(system, model); err != nil {
		return nil, errors.Join(err, t.release())
	}
	return t, nil
}

func (t *Trainer) open(system atomicfile.System, model *Model) error {
	c := &t.config
	devices, err := openDevices(*c)
	if err != nil {
		return err
	}
	c.ISA = devices.isa.Name()
	opened, err := c.openModel(model, devices)
	if err != nil {
		return err
	}
	t.labelFile = model.file.LabelFile
	t.fillTaskDefaults(opened)
	// The checkpoint's defaults come before all that depends on them.
	if err := t.openDirectory(system); err != nil {
		return err
	}
	// A model that came out of the checkpoint's run has its head and its labels already.
	tuned := t.directory != nil && t.directory.HasResult(opened.Source().Digest)
	preprocessing := c.preprocessing(t.revision)
	if err := preprocessing.Adopt(opened); err != nil {
		return err
	}
	if c.Labels != nil && !tuned {
		if err := opened.AdoptLabels(c.Labels); err != nil {
			return err
		}
	}

	t.recipe = optimizers[c.Optimizer].recipe
	t.options = c.recipeOptions()
	t.decoder = &feed.Decoder{Model: opened, Preprocessing: preprocessing, Threads: c.Threads, Note: c.note}
	t.network, err = network.New(opened, network.Options{
		Selection: t.options.Selection, Seed: c.Seed, Engine: c.engineOptions(devices),
		DecodedBytes: t.decoder.Bytes, Described: opened.MetadataChanged() && !tuned,
		NoStatistics: c.NoStatistics, Note: c.note,
	})
	if err != nil {
		return err
	}
	t.tasks, err = t.newTasks(tuned)
	if err != nil {
		return err
	}
	t.decoder.Complete = t.tasks.CompleteFormat
	t.binder = &feed.Binder{
		Model: opened, BatchSize: c.BatchSize, LastStep: c.LastStep,
		Assign: t.tasks.Bind, TargetShape: c.lossChoice().ShapeOf,
		Preprocessing: preprocessing, Note: c.note,
	}
	t.stepper.online = recipe.NewOnline(t.recipe, t.network, t.options)
	t.checkpointer = resume.New(t.network, t.directory, resume.Options{
		Identify: t.identify, Threads: c.Threads, ISA: c.ISA,
	})
	return t.checkpointer.ResumeOnline(t.stepper.online, t.binder)
}

// Config returns the settings in use, with the defaults filled in.
func (t *Trainer) Config() Config { return t.config }

// Close releases the trainer's goroutines and memory, after a last checkpoint of any Steps. Closing again does nothing.
func (t *Trainer) Close() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	switch t.state {
	case fitting:
		return errFitting
	case closed:
		return nil
	}
	return errors.Join(t.checkpointer.SaveOnline(t.stepper.online), t.release())
}

func (t *Trainer) release() (err error) {
	t.state = closed
	if t.network != nil {
		err = t.network.Close()
	}
	if t.directory != nil {
		err = errors.Join(err, t.directory.Close())
	}
	return err
}

// checkOpen is the error for any use of a closed trainer, or nil.
func (t *Trainer) checkOpen() error {
	if t.state == closed {
		return ErrClosed
	}
	return nil
}

// checkIdle is the error for what also cannot happen during a Fit, or nil.
func (t *Trainer) checkIdle() error {
	if t.state == fitting {
		return errFitting
	}
	return t.checkOpen()
}

// yield runs work without the lock, so that other goroutines, or the work itself, may use the trainer.
func (t *Trainer) yield(work func()) {
	t.mu.Unlock()
	defer t.mu.Lock()
	work()
}

// callUser runs the user's code without the lock. It fails if the trainer has been closed meanwhile.
func (t *Trainer) callUser(call func() error) (err error) {
	t.yield(func() { err = call() })
	if err != nil {
		return err
	}
	return t.checkOpen()
}

// Usage predicts what training on all outputs will take, without allocating it.
func (t *Trainer) Usage() (Usage, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if err := t.checkOpen(); err != nil {
		return Usage{}, err
	}
	usage, err := t.usage()
	return usageOf(usage), err
}

func (t *Trainer) usage() (engine.Usage, error) {
	losses := t.defaultLosses()
	v, err := t.network.Model.BaseFor(losses)
	if err != nil {
		return engine.Usage{}, err
	}
	return t.recipe.Usage(t.network, v, losses)
}

// defaultLosses has the loss of each output that can be computed, as far as it is known without data. A model
// that has a view has only the loss of that.
func (t *Trainer) defaultLosses() []train.Loss {
	if view := t.network.Model.View(); view != nil {
		return []train.Loss{view.Loss}
	}
	base := t.network.Model.Base()
	losses := make([]train.Loss, len(base.Outputs))
	for output, port := range base.Out {
		if port.Err == nil {
			losses[output] = t.tasks.Loss(base, output)
		}
	}
	return losses
}
