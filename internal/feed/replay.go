package feed

import (
	"cmp"
	"slices"

	"github.com/hone/hone/backend"
	"github.com/hone/hone/dtype"
	"github.com/hone/hone/exec"
)

// Replay is a replay buffer. It keeps an even choice of all the samples that it is offered, by reservoir sampling.
type Replay struct {
	loader *Loader
	// fields has the values of each input and then of each encoded target, sample after sample.
	fields            [][]float32
	capacity, offered int
	// random picks the slots to fill and the samples to replay.
	random    backend.Draws
	mixed     mixedBatch
	memory    []float32
	allocator backend.Allocator
}

// ReplayOptions sizes a replay buffer, which holds one sample at least.
type ReplayOptions struct {
	MaxSamples int
	MaxBytes   int64
	Seed       uint64
	Allocator  backend.Allocator
}

// NewReplay returns an empty buffer for samples like those of a loader.
func NewReplay(like *Loader, options ReplayOptions) (*Replay, error) {
	r := &Replay{random: backend.Draws{Seed: options.Seed}, allocator: options.Allocator}
	r.loader = &Loader{Variant: like.Variant, Losses: slices.Clone(like.Losses), data: r, batchSize: like.batchSize}
	r.mixed.picks = make([]int32, like.batchSize)

	var sizes []int
	for input := range like.Variant.Inputs {
		r.loader.inputs = append(r.loader.inputs, Source{Field: len(sizes)})
		sizes = append(sizes, like.Variant.InputShape(input).Size())
	}
	for _, target := range like.Targets {
		stored := Target{Source: Source{Field: len(sizes)}, Size: target.Size, Loss: target.Loss}
		r.loader.Targets = append(r.loader.Targets, stored)
		sizes = append(sizes, target.Size)
	}
	sampleSize := 0
	for _, size := range sizes {
		sampleSize += size
	}
	r.capacity = max(min(options.MaxSamples, int(options.MaxBytes/4)/sampleSize), 1)

	bytes, err := r.allocator.Alloc(int(dtype.Float32.Bytes(r.capacity * sampleSize)))
	if err != nil {
		return nil, err
	}
	memory := dtype.View[float32](bytes)
	r.memory = memory
	for _, size := range sizes {
		r.fields = append(r.fields, memory[:r.capacity*size])
		memory = memory[r.capacity*size:]
	}
	return r, nil
}

// Close frees the buffer.
func (r *Replay) Close() error { return r.allocator.Free(dtype.AsBytes(r.memory)) }

// Bytes is the memory that the buffer takes.
func (r *Replay) Bytes() int64 { return 4 * int64(len(r.memory)) }

// Suits reports whether the buffer holds samples like those of a loader.
func (r *Replay) Suits(l *Loader) bool {
	return r.loader.Variant == l.Variant && slices.Equal(r.loader.Losses, l.Losses)
}

// Len is the number of samples that the buffer holds.
func (r *Replay) Len() int { return min(r.offered, r.capacity) }

// Room is the number of samples that it can still take without dropping any.
func (r *Replay) Room() int { return r.capacity - r.Len() }

// Clear drops all samples.
func (r *Replay) Clear() { r.offered = 0 }

// Samples returns them.
func (r *Replay) Samples() Subset { return r.loader.First(r.Len()) }

func (r *Replay) slot(field, sample int) []float32 {
	size := len(r.fields[field]) / r.capacity
	return r.fields[field][sample*size:][:size]
}

// Read implements [Reader].
func (r *Replay) Read(field, sample int, dst []float32) error {
	copy(dst, r.slot(field, sample))
	return nil
}

// randomBelow draws a number from 0 up to but not including limit.
func (r *Replay) randomBelow(limit int) int {
	r.random = r.random.Skip(1)
	return int(r.random.Uint64(0) % uint64(limit))
}

// Offer gives each sample of a loader's batch the same chance of being held as all that came before.
func (r *Replay) Offer(l *Loader) error {
	for i := range l.count {
		slot := r.offered
		r.offered++
		if slot >= r.capacity {
			slot = r.randomBelow(r.offered)
		}
		if slot >= r.capacity {
			continue
		}
		if err := r.store(l, i, slot); err != nil {
			return err
		}
	}
	return nil
}

func (r *Replay) store(l *Loader, i, slot int) error {
	for input := range l.inputs {
		if err := l.Input(i, input, r.slot(input, slot)); err != nil {
			return err
		}
	}
	for output, loss := range l.Losses {
		if loss == "" {
			continue
		}
		if err := l.Target(i, output, r.slot(len(l.inputs)+output, slot)); err != nil {
			return err
		}
	}
	return nil
}

// Fill returns a loader's batch, filled up to the batch size with samples from the buffer.
func (r *Replay) Fill(l *Loader) exec.Batch {
	held := r.Len()
	r.loader.order = r.mixed.picks
	r.loader.count = max(min(l.batchSize-l.count, held), 0)
	for i := range r.loader.count {
		r.mixed.picks[i] = int32(r.randomBelow(held))
	}
	r.mixed.fresh, r.mixed.replayed = l, r.loader
	return &r.mixed
}

// ReplayState is what a checkpoint holds of a replay buffer, beside the samples.
type ReplayState struct {
	Held, Offered int
	Random        backend.Draws
}

// State returns the buffer's state, and each field's values for the samples that it holds. A field of an output that
// has no loss is empty.
func (r *Replay) State() (ReplayState, [][]float32) {
	fields := make([][]float32, len(r.fields))
	for i, values := range r.fields {
		fields[i] = values[:r.Len()*(len(values)/r.capacity)]
	}
	return ReplayState{Held: r.Len(), Offered: r.offered, Random: r.random}, fields
}

// maxRestoredFloats bounds a stored field that has to be read whole in order to be cut down.
const maxRestoredFloats = 1 << 26

// Restore takes a stored state, and as many of its samples as there is room for. read fills in a whole field.
func (r *Replay) Restore(state ReplayState, read func(field int, dst []float32) error) error {
	for field, values := range r.fields {
		floats := int64(min(state.Held, maxRestoredFloats)) * int64(len(values)/r.capacity)
		if floats == 0 {
			continue
		}
		var stored []float32
		if state.Held <= r.capacity {
			stored = values[:floats]
		} else {
			stored = make([]float32, min(floats, maxRestoredFloats))
		}
		if err := read(field, stored); err != nil {
			return err
		}
		copy(values, stored)
	}
	r.random = cmp.Or(state.Random, r.random)
	r.offered = state.Offered
	if state.Held < r.capacity {
		r.offered = state.Held
	}
	return nil
}

// mixedBatch is a batch of fresh samples followed by replayed ones, which count only in the gradients.
type mixedBatch struct {
	fresh, replayed *Loader
	picks           []int32
}

func (b *mixedBatch) Len() int { return b.fresh.count + b.replayed.count }

func (b *mixedBatch) Key(int) int { return -1 }

func (b *mixedBatch) Weight(int) float32 { return 1 }

func (b *mixedBatch) Input(i, input int, dst []float32) error {
	if i < b.fresh.count {
		return b.fresh.Input(i, input, dst)
	}
	return b.replayed.Input(i-b.fresh.count, input, dst)
}

func (b *mixedBatch) Target(i, output int, dst []float32) error {
	if i < b.fresh.count {
		return b.fresh.Target(i, output, dst)
	}
	return b.replayed.Target(i-b.fresh.count, output, dst)
}

func (b *mixedBatch) Output(i, output int, values, target []float32) error {
	if i < b.fresh.count {
		return b.fresh.Output(i, output, values, target)
	}
	return nil
}

func (b *mixedBatch) RecordLoss(i int, loss float32) {
	if i < b.fresh.count {
		b.fresh.RecordLoss(i, loss)
	}
}
