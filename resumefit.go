package hone

import (
	"context"
	"errors"
	"fmt"
	"hash"
	"maps"
	"slices"

	"github.com/hone/hone/tflite"
)

// fitState is a checkpoint's record of a Fit.
type fitState struct {
	position
	Epochs int
	// Hits has each output's right answers and tries in the epoch under way.
	Hits [][2]int64
	// Result is the digest of the tuned model, once there is one. Later says that the run's model is such a result.
	Result string
	Later  bool
}

// onResult reports whether the model is what the checkpoint's run saved, as it is when that replaced its source.
func (f *fitting) onResult() bool { return f.found != nil && f.found.Result == f.identity.Model }

// findCheckpoint refuses one of another model or recipe.
func (f *fitting) findCheckpoint() error {
	if f.keeper == nil {
		return nil
	}
	f.identity = f.identify()
	s := f.keeper.state
	switch {
	case s == nil:
		return nil
	case s.Fit == nil:
		return f.refuse("it is of a run of Steps, not of a Fit")
	case f.keeper.found == nil:
		return f.refuse("it is of this trainer's earlier Fit")
	}
	f.found = s.Fit
	saved := s.Identity
	if f.onResult() {
		saved.Model, saved.Weights = f.identity.Model, f.identity.Weights
	}
	if reason := saved.differs(f.identity); reason != "" {
		return f.refuse(reason)
	}
	if f.config.Epochs < f.found.Epochs {
		return f.refuse(fmt.Sprintf("it is of a run of %d epochs, and this one has only %d", f.found.Epochs, f.config.Epochs))
	}
	f.settled = f.settled || f.onResult() || f.found.Later
	return nil
}

// matchCheckpoint refuses one of other data, and takes its position.
func (f *fitting) matchCheckpoint(samples int, digest hash.Hash) error {
	if f.keeper == nil {
		return nil
	}
	if f.identity.Data = fmt.Sprintf("%d+%d:%x", samples, f.validation.count, digest.Sum(nil)); f.found == nil {
		return nil
	}
	if f.keeper.state.Identity.Data != f.identity.Data {
		return f.refuse("it is of other data")
	}
	if f.position = f.found.position; f.Taken < 0 || f.Taken > samples+mostRehearsed || len(f.found.Hits) != len(f.train.targets) {
		return f.refuse("its position makes no sense")
	}
	if f.done() {
		f.config.note("the checkpoint is of a finished run, so there is nothing left to train")
	} else {
		f.config.note("going on from the checkpoint, at step %d of epoch %d", f.Taken+1, len(f.History.Epochs)+1)
	}
	if !f.onResult() {
		f.followCheckpoint(f.keeper.state)
	}
	return nil
}

func (f *fitting) storedBest() (arrays []stored) {
	p := f.training
	for _, name := range slices.Sorted(maps.Keys(p.masters)) {
		if id := p.masters[name]; f.best != nil {
			arrays = append(arrays, stored{"best/" + name, p.Shape(id), func() []float32 { return f.best.Weight(id) }, func(values []float32) { f.best.SetWeight(id, values) }})
		}
	}
	return arrays
}

func (f *fitting) restore() error {
	for i, t := range f.train.targets {
		if t.hits != nil {
			t.hits.Store(f.found.Hits[i][0])
			t.tries.Store(f.found.Hits[i][1])
		}
	}
	return errors.Join(f.readCheckpoint(f.keeper.found, f.keeper.state, f.storedBest()), f.keeper.dropFound())
}

// checkpoint writes nothing if the last one is of the same place, with as much of a result.
func (f *fitting) checkpoint(result string) error {
	if f.keeper == nil {
		return nil
	}
	if s := f.keeper.state; s != nil && s.Fit.Taken == f.Taken && len(s.Fit.History.Epochs) == len(f.History.Epochs) && (result == "" || result == s.Fit.Result) {
		return nil
	}
	s := &fitState{position: f.position, Epochs: f.config.Epochs, Result: result, Later: f.found != nil && (f.found.Later || f.onResult())}
	for _, t := range f.train.targets {
		if s.Hits = append(s.Hits, [2]int64{}); t.hits != nil {
			s.Hits[len(s.Hits)-1] = [2]int64{t.hits.Load(), t.tries.Load()}
		}
	}
	return f.writeCheckpoint(f.keeper.save, &state{Identity: f.identity, Fit: s}, f.storedBest())
}

// checkpointResult comes before the model is saved, so that it is known again if it replaces its source.
func (f *fitting) checkpointResult(ctx context.Context) error {
	if f.keeper == nil {
		return nil
	}
	if err := f.calibrate(ctx); err != nil {
		return errors.Join(err, f.checkpoint(""))
	}
	data, err := f.bytesAs(tflite.Changes{})
	if err != nil {
		return err
	}
	return f.checkpoint(digestOf(data))
}
