package backend

import (
	"github.com/hone/hone/dtype"
	"github.com/hone/hone/ir"
)

// Tensor is an operand with memory.
type Tensor struct {
	ir.Operand
	// Device owns the memory.
	Device *DeviceContext
	// Memory holds a micro-batch of a PerSample operand, one sample after another, or the shards of a Summed one.
	// It is empty when a node is bound if it comes with each call, as an eager op's does. Otherwise it never changes.
	Memory []byte
	// Size is the number of elements in one sample.
	Size int
	// Stride is the distance in bytes between samples, which is [ir.Operand.SampleBytes]. ShardStride is that between
	// shards: zero where there is only one.
	Stride, ShardStride int
	// Touched is set for the gradient of a large table, and has for each shard the rows that hold a value.
	// The others are zero, whatever their memory holds.
	Touched []*Rows
	// accumulates marks a Summed operand as it is seen by every writer but the first.
	accumulates bool
}

// Bytes returns the memory that a kernel works on in this run, or nil for a nil tensor.
func (t *Tensor) Bytes(r *Run) []byte {
	switch {
	case t == nil:
		return nil
	case t.Scope == ir.PerSample:
		return t.Memory[r.First*t.Stride:][:r.Count*t.Stride]
	default:
		return t.Memory[r.Shard*t.ShardStride:][:t.Stride]
	}
}

// At is [Tensor.Bytes] for a tensor of floats.
//
//go:noinline
func (t *Tensor) At(r *Run) []float32 { return dtype.View[float32](t.Bytes(r)) }

// Shard returns one partial sum of a Summed operand, or with 0 the floats of a Shared one.
func (t *Tensor) Shard(shard int) []float32 {
	return dtype.View[float32](t.Memory[shard*t.ShardStride:][:t.Stride])
}

// Shards returns how many partial sums the operand has, in a step that used that many shards.
func (t *Tensor) Shards(used int) int {
	if t.ShardStride == 0 {
		return 1
	}
	return used
}

// Adds reports whether a kernel must add to this output. Otherwise it holds nothing yet, and is overwritten.
func (t *Tensor) Adds(r *Run) bool { return t.Scope == ir.Summed && (t.accumulates || !r.Overwrite) }

// Rows is a set of indices along a tensor's first axis.
type Rows struct {
	list []int32
	has  []bool
}

// NewRows returns an empty set of indices below count.
func NewRows(count int) *Rows { return &Rows{make([]int32, 0, count), make([]bool, count)} }

// List returns the rows in the order in which they were added.
func (s *Rows) List() []int32 { return s.list }

// Has reports whether a row is in the set.
func (s *Rows) Has(row int) bool { return s.has[row] }

// Add puts a row in the set, and reports whether it was there already.
func (s *Rows) Add(row int) (had bool) {
	if s.has[row] {
		return true
	}
	s.has[row] = true
	s.list = append(s.list, int32(row))
	return false
}

// Clear empties the set.
func (s *Rows) Clear() {
	for _, row := range s.list {
		s.has[row] = false
	}
	s.list = s.list[:0]
}

// TensorRegistry finds the tensors of one backend in one arena.
type TensorRegistry struct{ tensors map[ir.OperandID]*Tensor }

// Register gives an operand its tensor.
func (r *TensorRegistry) Register(id ir.OperandID, tensor *Tensor) {
	if r.tensors == nil {
		r.tensors = map[ir.OperandID]*Tensor{}
	}
	r.tensors[id] = tensor
}

// Tensor returns an operand's tensor, or nil if the backend has no use for it.
func (r *TensorRegistry) Tensor(id ir.OperandID) *Tensor { return r.tensors[id] }
