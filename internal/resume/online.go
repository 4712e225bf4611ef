package resume

import (
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"

	"github.com/hone/hone/backend"
	"github.com/hone/hone/internal/checkpoint"
	"github.com/hone/hone/internal/feed"
	"github.com/hone/hone/internal/params"
	"github.com/hone/hone/internal/recipe"
	"github.com/hone/hone/internal/setting"
	"github.com/hone/hone/ir"
	"github.com/hone/hone/ir/train"
)

// onlineVersion tells one state of online training from all its others.
type onlineVersion struct {
	weights  params.Version
	attempts int
}

func (c *Checkpointer) versionOf(online *recipe.Online) onlineVersion {
	return onlineVersion{weights: c.network.Weights.Version(), attempts: online.Attempts()}
}

// CheckOnline refuses online training in a directory that is a Fit's.
func (c *Checkpointer) CheckOnline() error {
	if state := c.stored(); state != nil && state.Fit != nil {
		return errors.New("the directory of checkpoints is that of a Fit: give Steps one of their own")
	}
	return nil
}

// SaveOnline writes a checkpoint to the directory, if there is one, and online training has moved since the last.
func (c *Checkpointer) SaveOnline(online *recipe.Online) error {
	version := c.versionOf(online)
	untouched := version.attempts == 0 && !c.network.Weights.Modified() // as after Prepare alone
	moved := !untouched && version != c.onlineSaved
	if c.manager == nil || !online.Running() || !moved {
		return nil
	}
	if err := c.manager.Save(c.captureOnline(online)); err != nil {
		return err
	}
	c.onlineSaved = version
	return nil
}

// WriteOnline writes a checkpoint to a file, which it replaces whole or not at all.
func (c *Checkpointer) WriteOnline(online *recipe.Online, path string) error {
	if !online.Running() {
		return errors.New("there is no checkpoint before the first Step")
	}
	state, arrays := c.captureOnline(online)
	return checkpoint.WriteFile(path, state, arrays)
}

func (c *Checkpointer) captureOnline(online *recipe.Online) (*checkpoint.State, iter.Seq[checkpoint.Array]) {
	n := c.network
	record := &checkpoint.Online{
		Labels:   n.Model.Labels(n.Model.Base(), 0),
		Halvings: online.Backoff().Halvings,
		Afresh:   n.Engine.Training() == nil,

		Statistics: n.StoredStatistics(),
		Protected:  (*checkpoint.Protected)(online.Protected()),
	}
	for _, loss := range online.Losses() {
		record.Losses = append(record.Losses, string(loss))
	}
	var arrays []array
	if n.Replay() != nil {
		replay, fields := n.Replay().State()
		record.Held = replay.Held
		record.Offered = replay.Offered
		record.Random = checkpoint.Random{Seed: replay.Random.Seed, Offset: replay.Random.Offset}
		for field, values := range fields {
			if len(values) > 0 {
				shape := ir.Shape{replay.Held, len(values) / replay.Held}
				arrays = append(arrays, plainArray(checkpoint.ReplayName(field), shape, values))
			}
		}
	}
	unheld := n.Weights.Unheld()
	for _, name := range slices.Sorted(maps.Keys(unheld)) {
		arrays = append(arrays, plainArray(checkpoint.ChangedPrefix+name, ir.Shape{len(unheld[name])}, unheld[name]))
	}
	state := c.capture(c.options.Identify())
	state.Online = record
	return state, c.withTraining(arrays)
}

// ResumeOnline goes on from the directory's checkpoint, if that is one of online training.
func (c *Checkpointer) ResumeOnline(online *recipe.Online, binder *feed.Binder) error {
	state := c.stored()
	if state == nil || state.Online == nil {
		return nil
	}
	if err := state.Identity.CheckRun(c.options.Identify()); err != nil {
		return c.manager.Refuse(err)
	}
	if err := c.restoreOnline(online, binder, c.manager.Found(), state); err != nil {
		return err
	}
	c.onlineSaved = c.versionOf(online)
	return c.manager.ReleaseFound()
}

// ReadOnline goes on from a file of [Checkpointer.WriteOnline]. Of the settings, only those that decide what the
// file's arrays mean must be the same.
func (c *Checkpointer) ReadOnline(online *recipe.Online, binder *feed.Binder, path string) error {
	file, err := checkpoint.ReadFile(path)
	if err != nil {
		return err
	}
	if err := errors.Join(c.readOnline(online, binder, file), file.Close()); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}

func (c *Checkpointer) readOnline(online *recipe.Online, binder *feed.Binder, file *checkpoint.Snapshot) error {
	var state checkpoint.State
	if err := file.State(&state); err != nil {
		return err
	}
	if state.Online == nil {
		return errors.New("it is not the checkpoint of a run of Steps")
	}
	decisive := []string{"optimizer", "custom moments", "choice of weights", "classes", "signature"}
	if err := state.Identity.Only(decisive...).CheckRun(c.options.Identify().Only(decisive...)); err != nil {
		return err
	}
	return c.restoreOnline(online, binder, file, &state)
}

func (c *Checkpointer) restoreOnline(
	online *recipe.Online, binder *feed.Binder, file *checkpoint.Snapshot, state *checkpoint.State,
) error {
	n, record := c.network, state.Online
	if err := c.checkOnlineRecord(record); err != nil {
		return err
	}
	losses := make([]train.Loss, len(record.Losses))
	for output, loss := range record.Losses {
		losses[output] = train.Loss(loss)
	}
	placeholder, err := binder.Placeholder(losses)
	if err != nil {
		return fmt.Errorf("the checkpoint's position makes no sense: %w", err)
	}
	if err := online.Reset((*recipe.Protected)(record.Protected)); err != nil {
		return err
	}
	if err := c.restoreUnheld(file); err != nil {
		return err
	}
	centres, err := c.adoptProgram(file, state)
	if err != nil {
		return err
	}
	backoff := recipe.Backoff{Halvings: record.Halvings}
	if err := online.Resume(placeholder, backoff, centres); err != nil {
		return err
	}
	if record.Afresh {
		if err := n.Engine.Stop(); err != nil {
			return err
		}
	}
	if err := c.restoreReplay(file, record); err != nil {
		return err
	}
	err = c.restore(file, state)
	n.SetStoredStatistics(record.Statistics)
	return err
}

func (c *Checkpointer) checkOnlineRecord(record *checkpoint.Online) error {
	model := c.network.Model
	if !slices.Equal(record.Labels, model.Labels(model.Base(), 0)) {
		return setting.Errorf("the checkpoint is of other classes: give the trainer its own in %v",
			setting.Config("Classes"))
	}
	backoff := recipe.Backoff{Halvings: record.Halvings}
	replayFits := record.Held >= 0 && record.Offered >= record.Held
	if !replayFits || !backoff.Valid() {
		return errors.New("the checkpoint's position makes no sense")
	}
	return c.checkProtected(record.Protected)
}

func (c *Checkpointer) checkProtected(record *checkpoint.Protected) error {
	if record == nil {
		return nil
	}
	head, found := c.network.Model.Base().ClassHead()
	marksClasses := len(record.Untrained) == head.Outputs && slices.Contains(record.Untrained, false)
	onlyHasStatistics := record.Untrained == nil && record.Earlier != nil
	if !found || !marksClasses && !onlyHasStatistics {
		return errors.New("the checkpoint protects classes that the model does not have")
	}
	if _, err := c.network.DecodeStatistics(record.Earlier); err != nil {
		return fmt.Errorf("the checkpoint's class statistics: %w", err)
	}
	return nil
}

// restoreUnheld reads the weights that a checkpoint has outside its program that trains.
func (c *Checkpointer) restoreUnheld(file *checkpoint.Snapshot) error {
	weights := c.network.Weights
	for name := range shapesIn(file, checkpoint.ChangedPrefix) {
		current := weights.Get(name)
		if current == nil {
			return fmt.Errorf("the checkpoint has a weight %q, which the model lacks", name)
		}
		values := make([]float32, len(current))
		if err := read(file, checkpoint.ChangedPrefix+name, values); err != nil {
			return err
		}
		if err := weights.Set(name, values); err != nil {
			return err
		}
	}
	return nil
}

func (c *Checkpointer) restoreReplay(file *checkpoint.Snapshot, record *checkpoint.Online) error {
	replay := c.network.Replay()
	if replay == nil {
		return nil
	}
	state := feed.ReplayState{
		Held:    record.Held,
		Offered: record.Offered,
		Random:  backend.Draws{Seed: record.Random.Seed, Offset: record.Random.Offset},
	}
	return replay.Restore(state, func(field int, dst []float32) error {
		return read(file, checkpoint.ReplayName(field), dst)
	})
}
