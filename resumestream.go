package hone

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"

	"github.com/hone/hone/backend"
	"github.com/hone/hone/internal/checkpoint"
	"github.com/hone/hone/ir"
	"github.com/hone/hone/ir/train"
)

// streamState is a checkpoint's record of a run of Steps.
type streamState struct {
	Losses   []train.Loss
	Labels   []string
	Halvings int
	// Afresh says that weights were set after the last step, so that the optimizer starts again.
	Afresh bool
	// Kept is the number of samples kept, of those Offered.
	Kept, Offered int
	Draws         backend.Draws
}

// SaveCheckpoint writes the state of a run of Steps to a file, which it replaces whole or not at all. Config.Checkpoint
// does that by itself, and keeps a second generation.
func (t *Trainer) SaveCheckpoint(path string) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if err := t.idle(); err != nil {
		return err
	}
	if !t.stream.started {
		return errors.New("there is no checkpoint before the first Step")
	}
	return t.writeStream(func(s *state, arrays iter.Seq[checkpoint.Array]) error { return checkpoint.WriteFile(path, s, arrays) })
}

// LoadCheckpoint goes on from such a file. It must be of the same model, head, optimizer and choice of weights.
func (t *Trainer) LoadCheckpoint(path string) (err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if err := cmp.Or(t.idle(), t.keeper.servesSteps()); err != nil {
		return err
	}
	file, err := checkpoint.ReadFile(path)
	if err != nil {
		return err
	}
	defer func() {
		if err = errors.Join(err, file.Close()); err != nil {
			err = fmt.Errorf("%s: %w", path, err)
		}
	}()
	var s state
	if err := file.State(&s); err != nil || s.Stream == nil {
		return cmp.Or(err, errors.New("it is not the checkpoint of a run of Steps"))
	}
	now := t.identify()
	for _, recipe := range []map[string]string{s.Identity.Recipe, now.Recipe} {
		maps.DeleteFunc(recipe, func(name, _ string) bool {
			return !slices.Contains([]string{"optimizer", "choice of weights", "classes", "signature"}, name)
		})
	}
	if reason := s.Identity.differs(now); reason != "" {
		return errors.New(reason)
	}
	err = t.restoreStream(file, &s)
	t.stream.unsaved = err == nil
	return err
}

// Steps counts the updates so far, those before a checkpoint included.
func (t *Trainer) Steps() int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.steps
}

func (k *keeper) servesSteps() error {
	if k != nil && k.state != nil && k.state.Fit != nil {
		return errors.New("the directory of checkpoints is that of a Fit: give Steps one of their own")
	}
	return nil
}

func (t *Trainer) checkpointSteps() error {
	if t.keeper == nil || !t.stream.started || !t.stream.unsaved {
		return nil
	}
	err := t.writeStream(t.keeper.save)
	t.stream.unsaved = err != nil
	return err
}

func (t *Trainer) writeStream(save saver) error {
	s := &streamState{Losses: t.stream.losses, Halvings: t.stream.halvings, Labels: t.classes(t.base, 0).Labels, Afresh: t.training == nil}
	var arrays []stored
	if r := t.stream.kept; r != nil {
		s.Kept, s.Offered, s.Draws = r.samples().count, r.offered, r.draws
		for field, values := range r.fields {
			if size := len(values) / r.room; size > 0 && s.Kept > 0 {
				arrays = append(arrays, storedAsIs(fmt.Sprint(keptPrefix, field), ir.Shape{s.Kept, size}, values[:s.Kept*size]))
			}
		}
	}
	changed := maps.Clone(t.changed)
	for name := range t.training.eachMaster {
		delete(changed, name)
	}
	for _, name := range slices.Sorted(maps.Keys(changed)) {
		arrays = append(arrays, storedAsIs(changedPrefix+name, ir.Shape{len(changed[name])}, changed[name]))
	}
	return t.writeCheckpoint(save, &state{Identity: t.identify(), Stream: s}, arrays)
}

// resumeSteps goes on from the directory's checkpoint, if that is of Steps.
func (t *Trainer) resumeSteps() error {
	k := t.keeper
	if k == nil || k.state == nil || k.state.Stream == nil {
		return nil
	}
	if reason := k.state.Identity.differs(t.identify()); reason != "" {
		return t.refuse(reason)
	}
	return errors.Join(t.restoreStream(k.found, k.state), k.dropFound())
}

func (t *Trainer) restoreStream(file *checkpoint.Snapshot, saved *state) error {
	s := saved.Stream
	if !slices.Equal(s.Labels, t.classes(t.base, 0).Labels) {
		return errors.New("the checkpoint is of other classes: give the trainer its own in Config.Classes")
	}
	f := t.base.newFeed(nil, true)
	if len(s.Losses) != len(f.losses) || s.Kept < 0 || s.Offered < s.Kept || s.Halvings < 0 || s.Halvings > mostHalvings {
		return errors.New("the checkpoint's position makes no sense")
	}
	copy(f.losses, s.Losses)
	if err := errors.Join(t.stream.close(), t.readChanged(file)); err != nil {
		return err
	}
	t.followCheckpoint(file, saved)
	defer func() { t.resuming = nil }()
	if err := t.startStream(f, samples{feed: f}); err != nil {
		return err
	}
	if s.Afresh {
		if err := t.retire(); err != nil {
			return err
		}
	}
	t.stream.halvings = s.Halvings
	return errors.Join(t.stream.kept.restore(file, s), t.readCheckpoint(saved, nil))
}

// readChanged goes back to the model's weights, but for those that the checkpoint has outside its training program.
func (t *Trainer) readChanged(file *checkpoint.Snapshot) error {
	if err := t.retire(); err != nil {
		return err
	}
	t.changed, t.chosen = map[string][]float32{}, ""
	if err := t.choose(t.config.Train); err != nil {
		return err
	}
	for name := range shapesIn(file, changedPrefix) {
		values := slices.Clone(t.valuesOf(name, t.changed))
		if values == nil {
			return fmt.Errorf("the checkpoint has a weight %q, which the model lacks", name)
		}
		if err := file.Read(changedPrefix+name, values); err != nil {
			return err
		}
		t.changed[name] = values
	}
	return nil
}

// mostKeptFloats bounds an array of a checkpoint's samples that has to be cut down.
const mostKeptFloats = 1 << 26

// restore takes as many of a checkpoint's samples as r, which may be nil, has room for.
func (r *reservoir) restore(file *checkpoint.Snapshot, s *streamState) error {
	if r == nil {
		return nil
	}
	for field, values := range r.fields {
		floats := int64(min(s.Kept, mostKeptFloats)) * int64(len(values)/r.room)
		if floats == 0 {
			continue
		}
		all := values
		if s.Kept > r.room {
			all = make([]float32, min(floats, mostKeptFloats))
		}
		if err := file.Read(fmt.Sprint(keptPrefix, field), all[:min(floats, int64(len(all)))]); err != nil {
			return err
		}
		if s.Kept > r.room {
			copy(values, all)
		}
	}
	if r.offered, r.draws = s.Offered, cmp.Or(s.Draws, r.draws); s.Kept < r.room {
		r.offered = s.Kept
	}
	return nil
}
