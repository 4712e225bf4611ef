package checkpoint

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"time"

	"github.com/hone/hone/internal/atomicfile"
)

// Manager is a trainer's directory of checkpoints. It knows what is there, and when the next one is due.
type Manager struct {
	store *Store
	dir   string
	every time.Duration
	// lastSave is when a checkpoint was last tried, or else when the directory was opened.
	lastSave time.Time
	// found is the file of the newest checkpoint, until it has been used.
	found *Snapshot
	// state is that of the checkpoint which was last read or written, or nil.
	state *State
}

// OpenManager locks a directory, and reads the state of its newest checkpoint if it has any.
func OpenManager(system atomicfile.System, dir string, every time.Duration) (*Manager, error) {
	store, err := OpenOn(system, dir)
	if err != nil {
		return nil, err
	}
	m := &Manager{store: store, dir: dir, every: every, lastSave: time.Now()}
	if err := m.readNewest(); err != nil {
		return nil, errors.Join(err, m.Close())
	}
	return m, nil
}

func (m *Manager) readNewest() (err error) {
	m.found, err = m.store.Load()
	if err != nil || m.found == nil {
		return err
	}
	if err := m.found.State(&m.state); err != nil {
		return err
	}
	if m.state == nil || (m.state.Fit == nil) == (m.state.Online == nil) {
		return m.Refuse(errors.New("it holds no state of training"))
	}
	return nil
}

// Refuse returns the error for a checkpoint that a run cannot go on from.
func (m *Manager) Refuse(reason error) error {
	return fmt.Errorf("the checkpoint in %s does not fit: %w. To start afresh, use another directory", m.dir, reason)
}

// State returns that of the checkpoint which was last read or written, or nil.
func (m *Manager) State() *State { return m.state }

// Found returns the file of the checkpoint that was in the directory at first. It is nil after [Manager.ReleaseFound].
func (m *Manager) Found() *Snapshot { return m.found }

// ReleaseFound closes the file of the checkpoint that was in the directory at first.
func (m *Manager) ReleaseFound() error {
	found := m.found
	if found == nil {
		return nil
	}
	m.found = nil
	return found.Close()
}

// HasResult reports whether the model's file with a digest is the result of the directory's Fit, as it is when the
// tuned model has replaced its source.
func (m *Manager) HasResult(model [sha256.Size]byte) bool {
	if m.state == nil || m.state.Fit == nil {
		return false
	}
	digest := hex.EncodeToString(model[:])
	return m.state.Fit.Result == digest || m.state.Fit.SourceIsResult && m.state.Identity.Model == digest
}

// AdoptDefaults gives settings that are left open the values which they had in the checkpoint's run, if they were left
// open there too. settings has a pointer to each, by its name.
func (m *Manager) AdoptDefaults(settings map[string]any) error {
	if m.state == nil {
		return nil
	}
	for name, pointer := range settings {
		value, stored := m.state.Identity.Defaults[name]
		if !stored {
			continue
		}
		if err := json.Unmarshal(value, pointer); err != nil {
			return m.Refuse(fmt.Errorf("its %s makes no sense", name))
		}
	}
	return nil
}

// Due reports whether it is time for a checkpoint.
func (m *Manager) Due() bool { return time.Since(m.lastSave) >= m.every }

// Save writes a new checkpoint.
func (m *Manager) Save(state *State, arrays iter.Seq[Array]) error {
	err := m.store.Save(state, arrays)
	m.lastSave = time.Now()
	if err != nil {
		return fmt.Errorf("checkpoint: %w", err)
	}
	m.state = state
	return nil
}

// Close gives up the directory.
func (m *Manager) Close() error { return errors.Join(m.ReleaseFound(), m.store.Close()) }
