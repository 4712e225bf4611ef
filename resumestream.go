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
	if !t.stream.started || t.training == nil {
		return errors.New("there is no checkpoint before the first Step")
	}
	return t.writeStream(func(s *state, arrays iter.Seq[checkpoint.Array]) error { return checkpoint.WriteFile(path, s, arrays) })
}

// LoadCheckpoint goes on from such a file. It must be of the same model, head, optimizer and choice of weights.
func (t *Trainer) LoadCheckpoint(path string) (err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if err := t.idle(); err != nil {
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
	now := t.streamIdentity()
	for _, recipe := range []map[string]string{s.Identity.Recipe, now.Recipe} {
		maps.DeleteFunc(recipe, func(name, _ string) bool {
			return !slices.Contains([]string{"optimizer", "choice of weights", "classes", "signature"}, name)
		})
	}
	if reason := s.Identity.differs(now); reason != "" {
		return errors.New(reason)
	}
	return t.restoreStream(file, &s)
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

// streamIdentity leaves out the starting weights, as a checkpoint of Steps has all that it needs.
func (t *Trainer) streamIdentity() identity {
	id := t.identify()
	id.Weights = ""
	return id
}

func (r *reservoir) stored(count int) (arrays []stored) {
	for field := 0; r != nil && field < len(r.fields); field++ {
		if size := len(r.fields[field]) / r.room; size > 0 && count > 0 {
			arrays = append(arrays, stored{fmt.Sprint("kept/", field), ir.Shape{count, size}, func() []float32 { return r.fields[field][:count*size] }, func([]float32) {}})
		}
	}
	return arrays
}

func (t *Trainer) checkpointSteps() error {
	if t.keeper == nil || !t.stream.unsaved || t.training == nil {
		return nil
	}
	err := t.writeStream(t.keeper.save)
	t.stream.unsaved = err != nil
	return err
}

func (t *Trainer) writeStream(save saver) error {
	s := &streamState{Losses: t.training.losses, Halvings: t.stream.halvings, Labels: t.classes(t.base, 0).Labels}
	if r := t.stream.kept; r != nil {
		s.Kept, s.Offered, s.Draws = r.samples().count, r.offered, r.draws
	}
	return t.writeCheckpoint(save, &state{Identity: t.streamIdentity(), Stream: s}, t.stream.kept.stored(s.Kept))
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
	if err := errors.Join(t.retire(), t.choose(t.config.Train)); err != nil {
		return err
	}
	t.followCheckpoint(saved)
	if err := t.startStream(f, samples{feed: f}); err != nil {
		return err
	}
	if r := t.stream.kept; r != nil {
		if min(s.Offered, r.room) != s.Kept {
			return fmt.Errorf("the checkpoint keeps %d samples, and this memory limit has room for %d", s.Kept, r.room)
		}
		r.offered, r.draws = s.Offered, cmp.Or(s.Draws, r.draws)
	}
	t.stream.halvings = s.Halvings
	return t.readCheckpoint(file, saved, t.stream.kept.stored(s.Kept))
}
