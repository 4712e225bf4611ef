package exec

import (
	"slices"

	"github.com/hone/hone/backend"
	"github.com/hone/hone/compiler"
	"github.com/hone/hone/ir"
)

// Snapshot is a copy of the trainable weights, off the Go heap.
type Snapshot struct {
	e      *Executor
	source backend.Allocator
	floats []float32
	kept   map[ir.OperandID][]float32
}

// NewSnapshot allocates a snapshot, which holds nothing until it is taken.
func (e *Executor) NewSnapshot() (*Snapshot, error) {
	floats, err := e.caches().Alloc(int(e.plan.WeightFloats()))
	if err != nil {
		return nil, err
	}
	s := &Snapshot{e, e.caches(), floats, map[ir.OperandID][]float32{}}
	for _, weight := range e.plan.Graph.Weights {
		length := e.plan.Slots[weight.Value].Length
		s.kept[weight.Value], floats = floats[:length], floats[length:]
	}
	return s, nil
}

// Take copies the executor's weights into s.
func (s *Snapshot) Take() {
	for weight, kept := range s.kept {
		copy(kept, s.e.arenas[0].tensors[weight].Memory)
	}
}

// Restore puts them back.
func (s *Snapshot) Restore() error {
	for weight, kept := range s.kept {
		copy(s.e.arenas[0].tensors[weight].Memory, kept)
	}
	return s.e.runOnce(compiler.Derive)
}

// Weight is [Executor.Weight] for the snapshot's values.
func (s *Snapshot) Weight(weight ir.OperandID) []float32 { return s.e.rowMajor(weight, s.kept[weight]) }

// SetWeight gives one of them row-major values.
func (s *Snapshot) SetWeight(weight ir.OperandID, values []float32) {
	packInto(s.kept[weight], s.e.arenas[0].tensors[weight], values)
}

// Close frees the snapshot.
func (s *Snapshot) Close() error { return s.source.Free(s.floats) }

// Blend gives the executor weights that lie a share of the way from those it was made with to the snapshot's.
// The excepted ones go all the way.
func (s *Snapshot) Blend(share float32, except ...ir.OperandID) error {
	for weight, kept := range s.kept {
		t := s.e.arenas[0].tensors[weight]
		if slices.Contains(except, weight) {
			copy(t.Memory, kept)
			continue
		}
		pack(t, t.Data)
		for i, x := range kept {
			t.Memory[i] += share * (x - t.Memory[i])
		}
	}
	return s.e.runOnce(compiler.Derive)
}
