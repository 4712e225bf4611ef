package compiler

import (
	"os"
	"slices"
	"strconv"

	"github.com/hone/hone/ir"
	"github.com/hone/hone/ir/train"
)

// Strategy is the choices that trade time against memory. They change results only by rounding.
type Strategy struct {
	// MicroBatch is the most samples that go through the graph together.
	MicroBatch int
	// Arenas is the number of micro-batches under way at once, each on a worker of its own.
	// With one, the workers split each op instead.
	Arenas int
	// Shards is the number of parts of a batch that sum their gradients apart. Any worker may take any
	// of them, so with more shards than arenas a fast core does more.
	Shards int
	// Lean forgoes the algorithms that need larger forms of the weights.
	Lean bool
	// Segments cuts the forward pass into about that many pieces. All but the last keep only their
	// results, and are computed again for the backward pass. Zero is one.
	Segments int
}

// profile is the size of a model's problem, in floats and multiplications for one sample.
type profile struct{ activations, weights, trainable, work, largest float64 }

func profileOf(g *train.TrainableGraph) profile {
	var p profile
	counted := map[ir.OperandID]bool{}
	for _, operand := range g.Operands {
		if operand.Scope == ir.PerSample {
			p.largest = max(p.largest, float64(operand.Shape.Size()))
		}
	}
	for _, node := range g.Nodes {
		if _, ok := node.Op.(ir.Layer); !ok {
			continue
		}
		out, filter := g.Shape(node.Out[0]), float64(g.Shape(node.In[1]).Size())
		p.activations += float64(out.Size())
		p.work += filter * float64(out.Size()/out.Last())
		if !counted[node.In[1]] {
			p.weights, counted[node.In[1]] = p.weights+filter, true
		}
	}
	for _, weight := range g.Weights {
		p.trainable += float64(g.Shape(weight.Value).Size())
	}
	p.activations += p.largest
	return p
}

// fastest picks the strategy for ample memory.
func (p profile) fastest(batch, threads int) Strategy {
	s := Strategy{Arenas: threads, Shards: threads}
	// Arenas each stream all the weights and write all the gradients. Where those outweigh the batch's
	// activations, or samples are too few to go round, it is better to split the ops.
	if batch < threads || p.weights > splitWeights*p.activations*float64(batch) {
		s.Arenas, s.Shards = 1, 1
	}
	// A micro-batch's activations should stay in cache, yet be large enough to repay streaming the weights.
	samples := min(max(cacheFloats, weightShare*p.weights)/max(p.activations, 1), ir.MaxElements/max(p.largest, 1))
	s.MicroBatch = evenly(ceilDiv(batch, s.Shards), max(1, int(samples)))
	s.MicroBatch, s.Arenas, s.Shards = tune("MICRO", s.MicroBatch), tune("ARENAS", s.Arenas), tune("SHARDS", s.Shards)
	return s
}

const (
	cacheFloats  = 160 << 10
	weightShare  = 4
	splitWeights = 4
)

func tune(name string, value int) int {
	if v, err := strconv.Atoi(os.Getenv("T_" + name)); err == nil {
		return v
	}
	return value
}

// evenly is the size of the fewest equal pieces of total that are no larger than most.
func evenly(total, most int) int { return ceilDiv(total, ceilDiv(total, most)) }

func ceilDiv(a, b int) int { return (a + b - 1) / b }

// strategies lists the fastest strategy, then ever leaner ones.
func strategies(g *train.TrainableGraph, options Options) []Strategy {
	s := profileOf(g).fastest(max(options.Batch, 1), max(options.Threads, 1))
	list := []Strategy{s}
	for s.Shards = s.Arenas; s.MicroBatch > 1; s.MicroBatch /= 2 {
		list = append(list, s)
	}
	list = append(list, s)
	s.Arenas, s.Shards = 1, 1
	list = append(list, s)
	s.Lean = true
	list = append(list, s)
	for _, s.Segments = range []int{2, 3, 4, 6, 9, 14, 22} {
		list = append(list, s)
	}
	return slices.Compact(list)
}
