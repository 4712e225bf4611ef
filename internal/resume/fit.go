package resume

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"hash"
	"io"
	"math"
	"slices"

	"github.com/hone/hone/dataset"
	"github.com/hone/hone/internal/checkpoint"
	"github.com/hone/hone/internal/feed"
	"github.com/hone/hone/internal/loop"
	"github.com/hone/hone/internal/recipe"
)

// Fit is the checkpoints of one Fit. Without a directory, each of its methods does nothing.
type Fit struct {
	checkpointer *Checkpointer
	run          *recipe.Run
	identity     checkpoint.Identity
	// found is the state of the checkpoint that the run goes on from, or nil.
	found *checkpoint.State
	// sourceIsResult says that the model came out of the directory's Fit, or out of an earlier round of it.
	sourceIsResult bool
	// data and validation take what identifies the two data sets. They are nil without a directory.
	data, validation hash.Hash
}

// StartFit refuses a checkpoint of another model or other settings. It must come before the head is adapted.
func (c *Checkpointer) StartFit(run *recipe.Run) (*Fit, error) {
	f := &Fit{checkpointer: c, run: run, found: c.stored()}
	if c.manager == nil {
		return f, nil
	}
	switch {
	case f.found == nil:
	case f.found.Fit == nil:
		return nil, c.manager.Refuse(errors.New("it is of a run of Steps, not of a Fit"))
	case c.manager.Found() == nil:
		return nil, errors.New("a directory of checkpoints serves one Fit of a trainer: " +
			"to go on from it, make a new trainer")
	}
	n := c.network
	f.sourceIsResult = c.manager.HasResult(n.Model.Source().Digest)
	if f.sourceIsResult && n.Modified() {
		// The program has set the weights that led to this model in the first place.
		if err := n.Reset(); err != nil {
			return nil, err
		}
	}
	f.identity = c.options.Identify()
	f.identity.Weights = checkpoint.WeightsDigest(n.Weights.Differing())
	f.data, f.validation = sha256.New(), sha256.New()
	if f.found == nil {
		return f, nil
	}
	if err := f.checkRun(); err != nil {
		return nil, c.manager.Refuse(err)
	}
	return f, nil
}

// modelIsResult reports whether the model is exactly what the checkpoint's run saved.
func (f *Fit) modelIsResult() bool { return f.found != nil && f.found.Fit.Result == f.identity.Model }

func (f *Fit) checkRun() error {
	stored := f.found.Identity
	if f.modelIsResult() {
		stored.Model, stored.Weights = f.identity.Model, f.identity.Weights
	}
	if err := stored.CheckRun(f.identity); err != nil {
		return err
	}
	if epochs, stated := f.run.StatedEpochs(); stated && epochs < f.found.Fit.Epochs {
		return fmt.Errorf("it is of a run of %d epochs, and this one has only %d", f.found.Fit.Epochs, epochs)
	}
	return nil
}

// DataHash returns the writer for what identifies the training data, or nil if nothing needs that.
func (f *Fit) DataHash() io.Writer { return f.data }

// ValidationHash returns the writer for what identifies separate validation data, or nil if nothing needs that.
func (f *Fit) ValidationHash() io.Writer { return f.validation }

// AdoptPosition refuses a checkpoint of other data, and gives a planned run the checkpoint's position and split.
// validation is nil unless there is a separate set.
func (f *Fit) AdoptPosition(data, validation dataset.Dataset) error {
	c, run := f.checkpointer, f.run
	if c.manager == nil {
		return nil
	}
	f.identity.Data = checkpoint.DataDigest(data.Len(), f.data)
	if validation != nil {
		f.identity.Validation = checkpoint.DataDigest(validation.Len(), f.validation)
	}
	if f.found == nil {
		return nil
	}
	if err := f.found.Identity.CheckData(f.identity); err != nil {
		return c.manager.Refuse(err)
	}
	record := f.found.Fit
	resumed := recipe.Resumed{
		Position:   positionOf(record),
		Epochs:     record.Epochs,
		HeadOnly:   record.HeadOnly,
		Unmirrored: record.Unmirrored,
		HasWeights: !f.modelIsResult(),
		Finished:   record.Result != "" && record.Epochs == run.EpochsAfter(record.Epochs),
	}
	if validation == nil {
		resumed.Trained, resumed.HeldOut = splitFromBits(record.HeldOut, data.Len())
	}
	if !plausible(record, run.Train().Loader) || validation == nil && resumed.Trained == nil {
		return c.manager.Refuse(errors.New("its position makes no sense"))
	}
	run.Resume(resumed)
	if run.Done() {
		c.network.Note("the checkpoint is of a finished run, so there is nothing left to train")
	} else {
		c.network.Note("going on from the checkpoint, after %d epochs and %d steps",
			len(record.History.Epochs), record.Steps)
	}
	if f.modelIsResult() {
		return c.manager.ReleaseFound()
	}
	return nil
}

// plausible reports whether a record could have come from a run on a loader.
func plausible(record *checkpoint.Fit, loader *feed.Loader) bool {
	epochs := len(record.History.Epochs)
	stepsFit := record.Steps >= 0 && record.Steps <= math.MaxInt/loader.BatchSize()
	epochsFit := record.Waited <= epochs && (record.Result == "" || epochs > 0)
	metricsFit := slices.EqualFunc(record.Metrics, loader.Targets, func(state []int64, target feed.Target) bool {
		return target.Metric == nil || len(state) == len(target.Metric.State())
	})
	return stepsFit && epochsFit && metricsFit
}

// NothingLeft reports whether the model is already the result of the whole run.
func (f *Fit) NothingLeft() bool { return f.modelIsResult() && f.run.Done() }

// hasWeights reports whether the run's weights will come from the checkpoint, and not from the model.
func (f *Fit) hasWeights() bool { return f.found != nil && !f.modelIsResult() }

// AdoptProgram gives the network the strategy and the clamps of the program that wrote the checkpoint, and returns its
// centres, so that the run compiles the same one. What trains must have been selected. Without such a checkpoint it
// returns nil.
func (f *Fit) AdoptProgram() (recipe.Centres, error) {
	if !f.hasWeights() {
		return nil, nil
	}
	return f.checkpointer.adoptProgram(f.checkpointer.manager.Found(), f.found)
}

// Restore gives a prepared run the checkpoint's weights, moments and metrics.
func (f *Fit) Restore() error {
	if !f.hasWeights() {
		return nil
	}
	for output, target := range f.run.Train().Loader.Targets {
		if target.Metric != nil {
			target.Metric.SetState(f.found.Fit.Metrics[output])
		}
	}
	manager := f.checkpointer.manager
	return errors.Join(f.restoreWeights(manager.Found()), manager.ReleaseFound())
}

func (f *Fit) restoreWeights(file *checkpoint.Snapshot) error {
	if err := f.checkpointer.restore(file, f.found); err != nil {
		return err
	}
	best, training := f.run.BestWeights(), f.checkpointer.network.Engine.Training()
	if best == nil {
		return nil
	}
	if len(shapesIn(file, checkpoint.BestPrefix)) == 0 { // the current weights are the best
		best.Take()
		return nil
	}
	for name, id := range training.Variables {
		values := training.Scratch(id)
		if err := read(file, checkpoint.BestPrefix+name, values); err != nil {
			return err
		}
		best.SetVariable(id, values)
	}
	return nil
}

// SaveIfDue writes a checkpoint if it is time for one.
func (f *Fit) SaveIfDue() error {
	if !f.checkpointer.Due() {
		return nil
	}
	return f.Save()
}

// Save writes a checkpoint, unless the last one is of the same position.
func (f *Fit) Save() error { return f.save("") }

// SaveResult writes the checkpoint of the finished run. It has the tuned model's digest, so that the model is known
// again if it replaces its source.
func (f *Fit) SaveResult(control loop.Control) error {
	n := f.checkpointer.network
	if f.checkpointer.manager == nil {
		return nil
	}
	if err := n.Calibrate(control); err != nil {
		return errors.Join(err, f.Save())
	}
	// The weights are the best ones now, and the copy of the file needs the room.
	if err := f.run.ReleaseBestWeights(); err != nil {
		return err
	}
	tuned, err := n.Encode()
	if err != nil {
		return err
	}
	return f.save(checkpoint.Digest(tuned))
}

func (f *Fit) save(result string) error {
	c, run := f.checkpointer, f.run
	if c.manager == nil || f.isSaved(result) {
		return nil
	}
	record := recordOf(run.Position())
	record.Epochs = run.AskedEpochs()
	record.HeldOut = bitsFromSplit(run.HeldOut(), run.Train().Count)
	record.HeadOnly = run.HeadOnly()
	record.Unmirrored = run.Unmirrored()
	record.Result = result
	record.SourceIsResult = f.sourceIsResult
	for _, target := range run.Train().Loader.Targets {
		counts := []int64{0, 0}
		if target.Metric != nil {
			counts = target.Metric.State()
		}
		record.Metrics = append(record.Metrics, counts)
	}
	state := c.capture(f.identity)
	state.Fit = record
	return c.manager.Save(state, c.withTraining(f.bestArrays()))
}

// isSaved reports whether the last checkpoint is of the run's position, with as much of a result.
func (f *Fit) isSaved(result string) bool {
	last, position := f.checkpointer.stored(), f.run.Position()
	if last == nil {
		return false
	}
	samePosition := last.Fit.Steps == position.Current.Steps && len(last.Fit.History.Epochs) == len(position.Epochs)
	return samePosition && (result == "" || result == last.Fit.Result)
}

func (f *Fit) bestArrays() (arrays []array) {
	best, training := f.run.BestWeights(), f.checkpointer.network.Engine.Training()
	if best == nil {
		return nil
	}
	for name, id := range training.Variables {
		values := func() []float32 { return best.Variable(id) }
		arrays = append(arrays, array{name: checkpoint.BestPrefix + name, shape: training.Shape(id), values: values})
	}
	return arrays
}
