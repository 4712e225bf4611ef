package hone

import (
	"context"
	"errors"
	"fmt"
	"math"

	"github.com/hone/hone/tflite"
)

// fitState is a checkpoint's record of a Fit.
type fitState struct {
	position
	Epochs int
	// Hits has each output's right answers and tries in the epoch under way.
	Hits [][2]int64
	// Held has a bit for each sample, the lowest first, which is set if that is held out. It is empty if none is.
	Held []byte
	// HeadOnly and Unmirrored are what the recipe decided.
	HeadOnly, Unmirrored bool
	// Result is the digest of the tuned model, once there is one. Later says that the run's model is such a result.
	Result string
	Later  bool
}

// onResult reports whether the model is what the checkpoint's run saved, as it is when that replaced its source.
func (f *fitting) onResult() bool { return f.found != nil && f.found.Result == f.identity.Model }

// restores reports whether the weights will come from the checkpoint.
func (f *fitting) restores() bool { return f.found != nil && !f.onResult() }

// findCheckpoint refuses one of another model or recipe.
func (f *fitting) findCheckpoint() error {
	k := f.keeper
	switch {
	case k == nil:
		return nil
	case k.state == nil:
	case k.state.Fit == nil:
		return f.refuse("it is of a run of Steps, not of a Fit")
	case k.found == nil:
		return errors.New("a directory of checkpoints serves one Fit of a trainer: to go on from it, make a new trainer")
	case k.tuned && f.touched: // by what led to this model in the first place
		if err := f.load(f.source); err != nil {
			return err
		}
		f.touched = false
	}
	f.identity = f.identify()
	if f.identity.Weights = f.weightsDigest(); k.state == nil {
		return nil
	}
	f.found = k.state.Fit
	saved := k.state.Identity
	if f.onResult() {
		saved.Model, saved.Weights = f.identity.Model, f.identity.Weights
	}
	if reason := saved.differs(f.identity); reason != "" {
		return f.refuse(reason)
	}
	if f.config.Epochs < f.found.Epochs {
		return f.refuse(fmt.Sprintf("it is of a run of %d epochs, and this one has only %d", f.found.Epochs, f.config.Epochs))
	}
	return nil
}

// matchCheckpoint refuses one of other data, and takes its position and its split.
func (f *fitting) matchCheckpoint(samples int) error {
	s := f.found
	if s == nil {
		return nil
	}
	switch saved, now := f.keeper.state.Identity, f.identity; {
	case saved.Data != now.Data:
		return f.refuse(difference("data", saved.Data, now.Data))
	case saved.Validation != now.Validation:
		return f.refuse(difference("validation data", saved.Validation, now.Validation))
	case s.Taken < 0 || s.Taken > math.MaxInt/f.config.BatchSize || s.Waited > len(s.History.Epochs) || s.Result != "" && len(s.History.Epochs) == 0,
		len(s.Hits) != len(f.train.targets), now.Validation == "" && !f.holdOut(s.Held, samples):
		return f.refuse("its position makes no sense")
	}
	if f.position, f.headOnly, f.epochs = s.position, s.HeadOnly, f.config.Epochs; s.HeadOnly {
		f.epochs = 1
	}
	if s.Result != "" && s.Epochs == f.config.Epochs {
		f.epochs = len(s.History.Epochs)
	}
	if f.History.Unchanged = f.onResult() && f.done(); f.done() {
		f.config.note("the checkpoint is of a finished run, so there is nothing left to train")
	} else {
		f.config.note("going on from the checkpoint, after %d epochs and %d steps", len(f.History.Epochs), f.Taken)
	}
	if f.onResult() {
		return f.keeper.dropFound()
	}
	return nil
}

// held is [fitState.Held].
func (f *fitting) held() (bits []byte) {
	if held := f.validation.order; len(held) > 0 {
		bits = make([]byte, (len(f.order)+len(held)+7)/8)
	}
	for _, sample := range f.validation.order {
		bits[sample/8] |= 1 << (sample % 8)
	}
	return bits
}

// holdOut is its reverse, and reports whether the bits are a split of so many samples.
func (f *fitting) holdOut(bits []byte, samples int) bool {
	f.order, f.validation.order = nil, nil
	for sample := range int32(samples) {
		if int(sample/8) < len(bits) && bits[sample/8]>>(sample%8)&1 == 1 {
			f.validation.order = append(f.validation.order, sample)
		} else {
			f.order = append(f.order, sample)
		}
	}
	f.validation.count = len(f.validation.order)
	return len(f.order) > 0
}

// follow comes once it is chosen what trains.
func (f *fitting) follow() {
	if f.restores() {
		f.followCheckpoint(f.keeper.found, f.keeper.state)
	}
}

func (f *fitting) storedBest() (arrays []stored) {
	for name, id := range f.training.eachMaster {
		if f.best != nil {
			arrays = append(arrays, stored{bestPrefix + name, f.training.Shape(id),
				func() []float32 { return f.best.Weight(id) }, func(values []float32) { f.best.SetWeight(id, values) }})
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
	var best []stored
	if len(shapesIn(f.resuming, bestPrefix)) > 0 {
		best = f.storedBest()
	}
	err := f.readCheckpoint(f.keeper.state, best)
	if f.resuming = nil; best == nil && f.best != nil {
		f.best.Take()
	}
	return errors.Join(err, f.keeper.dropFound())
}

// checkpoint writes nothing if the last one is of the same place, with as much of a result.
func (f *fitting) checkpoint(result string) error {
	if f.keeper == nil {
		return nil
	}
	if s := f.keeper.state; s != nil && s.Fit.Taken == f.Taken && len(s.Fit.History.Epochs) == len(f.History.Epochs) && (result == "" || result == s.Fit.Result) {
		return nil
	}
	s := &fitState{
		position: f.position, Epochs: f.config.Epochs, Held: f.held(), HeadOnly: f.headOnly, Unmirrored: f.lessons.augmenter != nil && f.lessons.mask&1 == 0,
		Result: result, Later: f.keeper.tuned,
	}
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
	if best := f.best; best != nil { // the weights are the best ones now, and the file's copy needs the room
		f.best = nil
		if err := best.Close(); err != nil {
			return err
		}
	}
	data, err := f.bytesAs(tflite.Changes{})
	if err != nil {
		return err
	}
	return f.checkpoint(digestOf(data))
}
