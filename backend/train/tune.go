package train

import (
	"math"

	"github.com/hone/hone/backend"
	"github.com/hone/hone/ir"
	"github.com/hone/hone/ir/train"
)

// The constants of the cost model, found by timing the models of docs/performance.md.
const (
	// A micro-batch repays streaming the weights once its activations are activationsPerWeight times their size.
	activationsPerWeight = 5
	// A frozen filter in a narrow type has no gradient to stream, and one sample repays it with repayingRows rows.
	repayingRows = 64
	// Beyond splitWeights times a batch's activations, weights cost more in each arena than splitting the ops does.
	splitWeights = 4
	// shardWork is the multiplications that take as long as writing and summing one weight's gradient.
	shardWork = 16
	// Shards beyond one a thread may cost these fractions of a step, on cores that are alike and on uneven ones.
	evenShardCost   = 0.01
	unevenShardCost = 0.15
	// spareShardFloats bounds the memory of those shards, on cores that are alike.
	spareShardFloats = 128 << 10
)

// modelSize is the size of a model's problem for one sample. All but multiplications count floats.
type modelSize struct {
	// activations is the layers' outputs plus the largest operand, which is also in largest.
	activations, largest float64
	// weights counts each filter once, and streamed once for each layer that uses it and needs a micro-batch for that.
	weights, streamed float64
	trainable         float64
	// multiplications is the work of the forward pass.
	multiplications float64
}

func sizeOf(g *train.TrainableGraph) modelSize {
	var m modelSize
	for _, operand := range g.Operands {
		if operand.Scope == ir.PerSample {
			m.largest = max(m.largest, float64(operand.Shape.Size()))
		}
	}
	counted := map[ir.OperandID]bool{}
	for _, node := range g.Nodes {
		if _, ok := node.Op.(ir.Layer); !ok || g.Scope(node.Out[0]) != ir.PerSample {
			continue
		}
		out, filter := g.Shape(node.Out[0]), node.In[ir.LayerFilter]
		filterFloats := float64(g.Shape(filter).Size())
		m.activations += float64(out.Size())
		rows := out.Size() / out.Last()
		if g.Operands[filter].Stored == nil || rows < repayingRows {
			m.streamed += filterFloats
		}
		m.multiplications += filterFloats * float64(rows)
		if !counted[filter] {
			m.weights += filterFloats
			counted[filter] = true
		}
	}
	for _, weight := range g.Weights {
		m.trainable += float64(g.Shape(weight.Value).Size())
	}
	m.activations += m.largest
	return m
}

// Tune implements [backend.Tuner]. Each thread gets an arena, unless the batch is too small for that or the weights
// outweigh its activations. A micro-batch is about as large as stays in cache.
func (be *Backend) Tune(g *train.TrainableGraph, r backend.Resources) backend.Split {
	m := sizeOf(g)
	s := backend.Split{Arenas: r.Threads, Shards: r.Threads}
	if r.Batch < r.Threads || m.weights > splitWeights*m.activations*float64(r.Batch) {
		s.Arenas, s.Shards = 1, 1
	}
	ideal := max(float64(be.cache), activationsPerWeight*m.streamed) / m.activations
	powerOfTwo := math.Exp2(math.Round(math.Log2(ideal)))
	s.MicroBatch = int(max(1, min(powerOfTwo, ir.MaxElements/m.largest, float64(r.Batch))))
	for s.Arenas > 1 && s.Shards < r.MaxShards && m.affords(r, 2*s.Shards, s.MicroBatch) {
		s.Shards *= 2
	}
	s.MicroBatch = evenPiece(ceilDiv(r.Batch, s.Shards), s.MicroBatch)
	return s
}

// affords reports whether that many shards are worth their cost. Cores that are alike gain from them only when one
// is held up, so they must be nearly free. Uneven cores otherwise go at the speed of the slowest.
func (m modelSize) affords(r backend.Resources, shards, microBatch int) bool {
	const passes = 3 // forward, input gradient and weight gradient
	spare := float64(shards-r.Threads) * m.trainable
	cost := spare * shardWork / (passes * m.multiplications * float64(r.Batch))
	if r.Uneven {
		return shards <= r.Batch && cost < unevenShardCost
	}
	return r.Batch%(shards*microBatch) == 0 && cost < evenShardCost && spare < spareShardFloats
}

// evenPiece returns the size of the fewest equal pieces of total that are no larger than limit.
func evenPiece(total, limit int) int { return ceilDiv(total, ceilDiv(total, limit)) }
