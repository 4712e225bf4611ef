package hone

import (
	"errors"
	"fmt"
	"iter"
	"time"

	"github.com/hone/hone/internal/atomicfile"
	"github.com/hone/hone/internal/checkpoint"
)

// keeper is a trainer's directory of checkpoints. Its methods take nil for none, save and dropFound aside.
type keeper struct {
	*checkpoint.Store
	every time.Duration
	last  time.Time
	// found is the newest checkpoint until it has been used, and state that of the one which was last read or written.
	found *checkpoint.Snapshot
	state *state
	// tuned says that the model came out of the checkpoint's Fit, as it does when the result replaces its source.
	tuned bool
}

func (t *Trainer) refuse(reason string) error {
	return fmt.Errorf("the checkpoint in %s does not fit: %s. To start afresh, use another directory", t.config.Checkpoint, reason)
}

func (t *Trainer) openCheckpoints() error { return t.openCheckpointsOn(atomicfile.OS{}) }

// openCheckpointsOn comes before any change to the head, which a tuned model has had already.
func (t *Trainer) openCheckpointsOn(system atomicfile.System) error {
	if t.config.Checkpoint == "" {
		return nil
	}
	store, err := checkpoint.OpenOn(system, t.config.Checkpoint)
	if err != nil {
		return err
	}
	k := &keeper{Store: store, every: t.config.CheckpointEvery, last: time.Now()}
	t.keeper = k
	if k.found, err = k.Load(); err != nil || k.found == nil {
		return err
	}
	if k.found.Skipped != "" {
		t.config.note("%s", k.found.Skipped)
	}
	if err := k.found.State(&k.state); err != nil {
		return err
	}
	s := k.state
	if s == nil || (s.Fit == nil) == (s.Stream == nil) {
		return t.refuse("it holds no state of training")
	}
	model := digestOf(t.source.data)
	k.tuned = s.Fit != nil && (s.Fit.Result == model || s.Fit.Later && s.Identity.Model == model)
	return t.adoptDefaults(s.Identity.Defaults)
}

func (k *keeper) hasTuned() bool { return k != nil && k.tuned }

// save is a [saver].
func (k *keeper) save(s *state, arrays iter.Seq[checkpoint.Array]) error {
	err := k.Save(s, arrays)
	if k.last = time.Now(); err != nil {
		return fmt.Errorf("checkpoint: %w", err)
	}
	k.state = s
	return nil
}

func (k *keeper) due() bool { return k != nil && time.Since(k.last) >= k.every }

func (k *keeper) dropFound() (err error) {
	if k.found != nil {
		err, k.found = k.found.Close(), nil
	}
	return err
}

func (k *keeper) close() error {
	if k == nil {
		return nil
	}
	return errors.Join(k.dropFound(), k.Close())
}
