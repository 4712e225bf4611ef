package exec

import (
	"github.com/hone/hone/compiler"
	"github.com/hone/hone/ir"
)

// Trains reports whether the plan updates a weight.
func (e *Executor) Trains(weight ir.OperandID) bool { return e.update.gradients[weight] != nil }

// Weight returns the row-major values of a weight that trains. They lie in its gradient's memory, so that
// saving a model needs no more: they overwrite that gradient, and last until the next Run.
func (e *Executor) Weight(weight ir.OperandID) []float32 {
	master, values := e.arenas[0].tensors[weight], e.update.gradients[weight].Shard(0)
	unpack(master, values, master.Shard(0))
	return values
}

// Weights is Weight for all that train.
func (e *Executor) Weights() map[ir.OperandID][]float32 {
	values := map[ir.OperandID][]float32{}
	for weight := range e.update.gradients {
		values[weight] = e.Weight(weight)
	}
	return values
}

// SetWeights gives weights that train new row-major values.
func (e *Executor) SetWeights(weights map[ir.OperandID][]float32) error {
	for weight, values := range weights {
		pack(e.arenas[0].tensors[weight], values)
	}
	return e.runOnce(compiler.Derive)
}

// Gradients returns row-major copies of the gradients that the last Run left, by weight.
func (e *Executor) Gradients() map[ir.OperandID][]float32 {
	gradients := map[ir.OperandID][]float32{}
	for weight, grad := range e.update.gradients {
		sum := make([]float32, grad.Size)
		for shard := range grad.Shards(e.pass.shards) {
			for i, x := range grad.Shard(shard) {
				if grad.Touched == nil || grad.Touched[shard].Has(i/grad.Shape[1:].Size()) {
					sum[i] += x
				}
			}
		}
		gradients[weight] = make([]float32, len(sum))
		unpack(grad, gradients[weight], sum)
	}
	return gradients
}

// Snapshot is a copy of the trainable weights, off the Go heap.
type Snapshot struct {
	e      *Executor
	floats []float32
}

// NewSnapshot allocates a snapshot, which holds nothing until it is taken.
func (e *Executor) NewSnapshot() (*Snapshot, error) {
	floats, err := e.memory[ir.Host].device.Alloc(int(e.plan.WeightFloats()))
	return &Snapshot{e, floats}, err
}

func (s *Snapshot) each(visit func(kept, live []float32)) {
	rest := s.floats
	for _, weight := range s.e.plan.Graph.Weights {
		live := s.e.arenas[0].tensors[weight.Value].Memory
		visit(rest[:len(live)], live)
		rest = rest[len(live):]
	}
}

// Take copies the executor's weights into s.
func (s *Snapshot) Take() { s.each(func(kept, live []float32) { copy(kept, live) }) }

// Restore puts them back.
func (s *Snapshot) Restore() error {
	s.each(func(kept, live []float32) { copy(live, kept) })
	return s.e.runOnce(compiler.Derive)
}

// Close frees the snapshot.
func (s *Snapshot) Close() error { return s.e.memory[ir.Host].device.Free(s.floats) }
