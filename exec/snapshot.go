package exec

import (
	"github.com/hone/hone/backend"
	"github.com/hone/hone/compiler"
	"github.com/hone/hone/dtype"
	"github.com/hone/hone/ir"
)

// Snapshot is a copy of an executor's trainable weights, in their layouts and off the Go heap.
type Snapshot struct {
	executor  *Executor
	allocator backend.Allocator
	memory    []byte
	weights   map[ir.OperandID][]byte
}

// NewSnapshot allocates a snapshot, which holds nothing until it is taken.
func (e *Executor) NewSnapshot() (*Snapshot, error) {
	memory, err := e.caches().Alloc(int(e.plan.WeightBytes()))
	if err != nil {
		return nil, err
	}
	s := &Snapshot{executor: e, allocator: e.caches(), memory: memory, weights: map[ir.OperandID][]byte{}}
	for _, weight := range e.plan.Graph.Weights {
		length := e.plan.Slots[weight.Value].Length
		s.weights[weight.Value] = memory[:length]
		memory = memory[length:]
	}
	return s, nil
}

// Take copies the executor's weights into the snapshot.
func (s *Snapshot) Take() {
	for weight, values := range s.weights {
		copy(values, s.executor.tensor(weight).Memory)
	}
}

// Restore copies the snapshot's weights back into the executor.
func (s *Snapshot) Restore() error {
	for weight, values := range s.weights {
		copy(s.executor.tensor(weight).Memory, values)
	}
	return s.executor.runOnce(compiler.Derive)
}

// ReadWeight fills dst with the snapshot's row-major values of a weight.
func (s *Snapshot) ReadWeight(weight ir.OperandID, dst []float32) {
	unpack(s.executor.tensor(weight), dtype.AsBytes(dst), s.weights[weight])
}

// SetWeight gives a weight of the snapshot new row-major values.
func (s *Snapshot) SetWeight(weight ir.OperandID, values []float32) {
	pack(s.executor.tensor(weight), s.weights[weight], dtype.AsBytes(values))
}

// Close frees the snapshot.
func (s *Snapshot) Close() error { return s.allocator.Free(s.memory) }
