package exec

import (
	"github.com/hone/hone/backend"
	"github.com/hone/hone/compiler"
	"github.com/hone/hone/dtype"
	"github.com/hone/hone/ir"
)

// Trains reports whether the plan updates a weight.
func (e *Executor) Trains(weight ir.OperandID) bool { return e.update.gradients[weight] != nil }

// Shape returns an operand's shape.
func (e *Executor) Shape(id ir.OperandID) ir.Shape { return e.plan.Graph.Shape(id) }

// GradientBuffer returns the memory of a trainable weight's gradient, which is as large as the weight. It is free
// from an Update to the next Run, so a caller may read the weight into it, and need no memory of its own.
func (e *Executor) GradientBuffer(weight ir.OperandID) []float32 {
	grad := e.update.gradients[weight]
	return grad.Shard(0)[:grad.Size]
}

// ReadWeight fills dst with the row-major values of a weight that trains.
func (e *Executor) ReadWeight(weight ir.OperandID, dst []float32) {
	unpack(e.tensor(weight), dtype.AsBytes(dst), e.tensor(weight).Memory)
}

// SetWeights gives weights that train new row-major values.
func (e *Executor) SetWeights(weights map[ir.OperandID][]float32) error {
	for weight, values := range weights {
		pack(e.tensor(weight), e.tensor(weight).Memory, dtype.AsBytes(values))
	}
	return e.runOnce(compiler.Derive)
}

// ReadMoment fills dst with the row-major values of one of the optimizer's moments for a weight.
func (e *Executor) ReadMoment(weight ir.OperandID, moment int, dst []float32) {
	unpack(e.tensor(weight), dtype.AsBytes(dst), dtype.AsBytes(e.update.moments[weight][moment]))
}

// SetMoment gives one of the optimizer's moments for a weight new row-major values.
func (e *Executor) SetMoment(weight ir.OperandID, moment int, values []float32) {
	pack(e.tensor(weight), dtype.AsBytes(e.update.moments[weight][moment]), dtype.AsBytes(values))
}

// tensor returns the tensor of an operand that all arenas share.
func (e *Executor) tensor(id ir.OperandID) *backend.Tensor { return e.arenas[0].tensors[id] }

// Gradients returns row-major copies of the gradients that the last Run left, by weight.
func (e *Executor) Gradients() map[ir.OperandID][]float32 {
	gradients := map[ir.OperandID][]float32{}
	for weight, grad := range e.update.gradients {
		sum := make([]float32, len(grad.Shard(0)))
		for shard := range grad.Shards(e.pass.shards) {
			for i, x := range grad.Shard(shard) {
				if grad.Touched == nil || grad.Touched[shard].Has(i/grad.Shape[1:].Size()) {
					sum[i] += x
				}
			}
		}
		gradients[weight] = make([]float32, grad.Size)
		unpack(grad, dtype.AsBytes(gradients[weight]), dtype.AsBytes(sum))
	}
	return gradients
}
