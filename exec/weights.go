package exec

import (
	"github.com/hone/hone/backend"
	"github.com/hone/hone/compiler"
	"github.com/hone/hone/ir"
)

// Trains reports whether the plan updates a weight.
func (e *Executor) Trains(weight ir.OperandID) bool { return e.update.gradients[weight] != nil }

// Shape returns an operand's.
func (e *Executor) Shape(id ir.OperandID) ir.Shape { return e.plan.Graph.Shape(id) }

// Weight returns the row-major values of a weight that trains. They lie in its gradient's memory, so that
// saving a model needs no more: they overwrite that gradient, and last until the next Run or call for that weight.
func (e *Executor) Weight(weight ir.OperandID) []float32 {
	return e.rowMajor(weight, e.arenas[0].tensors[weight].Shard(0))
}

func (e *Executor) rowMajor(weight ir.OperandID, packed []float32) []float32 {
	values := e.update.gradients[weight].Shard(0)
	unpack(e.arenas[0].tensors[weight], values, packed[:len(values)])
	return values
}

// Moment is Weight for one of the optimizer's moments.
func (e *Executor) Moment(weight ir.OperandID, moment int) []float32 {
	return e.rowMajor(weight, e.update.moments[weight][moment])
}

// SetMoment gives it row-major values.
func (e *Executor) SetMoment(weight ir.OperandID, moment int, values []float32) {
	packInto(e.update.moments[weight][moment], e.arenas[0].tensors[weight], values)
}

// SetWeights gives weights that train new row-major values.
func (e *Executor) SetWeights(weights map[ir.OperandID][]float32) error {
	for weight, values := range weights {
		pack(e.arenas[0].tensors[weight], values)
	}
	return e.runOnce(compiler.Derive)
}

// packInto writes row-major values in a tensor's layout.
func packInto(dst []float32, like *backend.Tensor, values []float32) {
	other := *like
	other.Memory = dst
	pack(&other, values)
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
