package exec

import (
	"fmt"
	"time"

	"github.com/hone/hone/backend"
	"github.com/hone/hone/compiler"
	"github.com/hone/hone/dtype"
	"github.com/hone/hone/ir"
)

// Optimizer moves weights along their gradients. Workers call it at the same time, for different weights.
type Optimizer interface {
	// Apply updates a chunk of weights and their moments. The gradient is the sum of the shards, which it may
	// overwrite. part is the index of the update's partition that the chunk belongs to, and calls with the same one
	// never overlap. It returns false if the gradient is not finite.
	Apply(part int, weights []float32, shards, moments [][]float32) bool
}

// GradientError says that a weight's gradient was not finite. That part of it has counted as zero.
type GradientError struct{ Weight string }

func (e *GradientError) Error() string {
	return fmt.Sprintf("the gradient of %q is not finite", e.Weight)
}

// update is the optimizer's stage of a step.
type update struct {
	// optimizer is the one of the update under way.
	optimizer Optimizer
	stages    []stage
	// gradients and moments have an entry for each weight that trains.
	gradients map[ir.OperandID]*backend.Tensor
	moments   map[ir.OperandID][][]float32
}

// weightChunk is a piece of one weight, with the same piece of each of its gradient's shards and its moments.
type weightChunk struct {
	name            string
	weights         []float32
	shards, moments [][]float32
}

const (
	// chunkFloats keeps a chunk's shards in cache while they are summed.
	chunkFloats = 4096
	// bytesPerPart is about a microsecond of updates, below which a part is not worth handing over.
	bytesPerPart = 8 << 10
)

// updatePart is the work of one partition of the update.
type updatePart struct {
	dense  []weightChunk
	sparse []sparseUpdate
}

// prepareUpdate allocates the moments, and makes the optimizer's stage. A worker gets the same range of every large
// weight, which is also the range that it repacks for the kernels afterwards, and so finds in its cache.
func (e *Executor) prepareUpdate() {
	e.update.gradients = map[ir.OperandID]*backend.Tensor{}
	e.update.moments = map[ir.OperandID][][]float32{}
	parts := make([]updatePart, max(1, min(int64(e.plan.Parts()), e.plan.WeightBytes()/bytesPerPart)))
	// rotation spreads the weights that have too few chunks for all parts.
	rotation := 0
	for _, weight := range e.plan.Graph.Weights {
		value, grad := e.arenas[0].tensors[weight.Value], e.arenas[0].tensors[weight.Grad]
		whole := e.allocateMoments(value, grad)
		e.update.gradients[weight.Value] = grad
		e.update.moments[weight.Value] = whole.moments
		if grad.Touched != nil {
			for i := range parts {
				parts[i].sparse = append(parts[i].sparse, newSparseUpdate(whole, grad))
			}
			continue
		}
		chunks := whole.split()
		firstPart := 0
		if len(chunks) < len(parts) {
			firstPart = rotation
			rotation += len(chunks)
		}
		for i := range parts {
			from, to := backend.Partition(len(chunks), i, len(parts))
			part := &parts[(firstPart+i)%len(parts)]
			part.dense = append(part.dense, chunks[from:to]...)
		}
	}
	apply := func(r *backend.Run) error { return parts[r.Part].apply(e.update.optimizer, r) }
	e.update.stages = []stage{e.newStage(backend.Kernel{Node: optimizerNode, Parts: len(parts), Run: apply})}
}

// allocateMoments takes the memory of a weight's moments, and returns the whole weight as one chunk.
func (e *Executor) allocateMoments(value, grad *backend.Tensor) weightChunk {
	whole := weightChunk{name: value.Name, weights: value.Shard(0)}
	for shard := range grad.Shards(e.plan.Shards) {
		whole.shards = append(whole.shards, grad.Shard(shard))
	}
	for range e.plan.Moments {
		moment := e.memory.take(ir.Host, int64(len(value.Memory)))
		whole.moments = append(whole.moments, dtype.View[float32](moment))
	}
	return whole
}

// split cuts a chunk into those of at most chunkFloats.
func (c weightChunk) split() []weightChunk {
	var chunks []weightChunk
	for from := 0; from < len(c.weights); from += chunkFloats {
		to := min(from+chunkFloats, len(c.weights))
		chunks = append(chunks, weightChunk{
			name:    c.name,
			weights: c.weights[from:to],
			shards:  sliceEach(c.shards, from, to),
			moments: sliceEach(c.moments, from, to),
		})
	}
	return chunks
}

// sliceEach returns the elements from..to of each list.
func sliceEach(lists [][]float32, from, to int) (sliced [][]float32) {
	for _, list := range lists {
		sliced = append(sliced, list[from:to])
	}
	return sliced
}

// apply updates all of the part's weights, even after it has met a gradient that is not finite.
func (p *updatePart) apply(optimizer Optimizer, r *backend.Run) (err error) {
	for _, chunk := range p.dense {
		shards := chunk.shards[:min(len(chunk.shards), r.Shards)]
		finite := optimizer.Apply(r.Part, chunk.weights, shards, chunk.moments)
		if !finite {
			err = &GradientError{chunk.name}
		}
	}
	for i := range p.sparse {
		finite := p.sparse[i].apply(optimizer, r)
		if !finite {
			err = &GradientError{p.sparse[i].table.name}
		}
	}
	return err
}

// Parts returns the most partitions that an update has. An [Optimizer] is given indices below it.
func (e *Executor) Parts() int { return e.plan.Parts() }

// ScanGradients hands the gradients of the last Run, whose goal must have been [Gradients], to a visitor that leaves
// the weights as they are, such as one that measures their norm for clipping.
func (e *Executor) ScanGradients(visitor Optimizer) error {
	e.update.optimizer = visitor
	return e.runStages(&e.workers[0], position{count: 1, shards: e.pass.shards}, e.update.stages)
}

// Update moves the weights along the gradients of the last Run, whose goal must have been [Gradients].
func (e *Executor) Update(optimizer Optimizer) error {
	updateErr := e.ScanGradients(optimizer)
	// After a gradient that was not finite the other weights have still moved, so they are repacked in any case.
	repackErr := e.runOnce(compiler.Derive)
	if e.pass.samples == e.plan.Batch {
		e.tuner.Record(time.Since(e.pass.began))
	}
	if updateErr != nil {
		return updateErr
	}
	return repackErr
}
