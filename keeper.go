package hone

import (
	"errors"
	"fmt"
	"iter"
	"time"

	"github.com/hone/hone/internal/checkpoint"
)

// keeper is a trainer's directory of checkpoints. Its methods take nil for none.
type keeper struct {
	*checkpoint.Store
	every time.Duration
	last  time.Time
	// found is the newest checkpoint until it has been used, and state that of the one which was last read or written.
	found *checkpoint.Snapshot
	state *state
}

func (t *Trainer) refuse(reason string) error {
	return fmt.Errorf("the checkpoint in %s does not fit: %s. To start afresh, use another directory", t.config.Checkpoint, reason)
}

func (t *Trainer) openCheckpoints() error {
	if t.config.Checkpoint == "" {
		return nil
	}
	store, err := checkpoint.Open(t.config.Checkpoint)
	if err != nil {
		return err
	}
	k := &keeper{Store: store, every: t.config.CheckpointEvery, last: time.Now()}
	t.keeper = k
	if k.found, err = k.Load(); err != nil || k.found == nil {
		return err
	}
	if k.found.Skipped != "" {
		t.config.note("going back to an older checkpoint: %s", k.found.Skipped)
	}
	if err := k.found.State(&k.state); err != nil {
		return err
	}
	if k.state == nil || (k.state.Fit == nil) == (k.state.Stream == nil) {
		return t.refuse("it holds no state of training")
	}
	if k.state.Stream == nil {
		return nil
	}
	if reason := k.state.Identity.differs(t.streamIdentity()); reason != "" {
		return t.refuse(reason)
	}
	return errors.Join(t.restoreStream(k.found, k.state), k.dropFound())
}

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
