package train

import (
	"slices"

	"github.com/hone/hone/backend"
	"github.com/hone/hone/internal/simd"
	"github.com/hone/hone/ir"
)

// A large model's activations and weights come from main memory, in strides that no hardware prefetcher
// follows. So each block of a layer prefetches what the next one needs, each panel the next panel's weights,
// and the last block the start of the next nodes' operands.

// The sizes are those for timedCache.
const (
	// A node prefetches up to prefetchFloats of each of the first prefetchOperands that come after it.
	prefetchFloats   = 64 << 10
	prefetchOperands = 6
	// It looks up to lookaheadNodes ahead while it has found less than lookaheadFloats, as small ops have no time
	// to prefetch for others.
	lookaheadNodes  = 2
	lookaheadFloats = 16 << 10
	// A filter of up to cachedFilterFloats is taken to be in cache if one of the last cachedFilterNodes read it.
	cachedFilterFloats = 96 << 10
	cachedFilterNodes  = 48
)

// prefetchHints is what the backend plans for one node.
type prefetchHints struct {
	// upcoming lists operands that the next nodes need and this one does not touch.
	upcoming []ir.OperandID
	// filterCached says that the node's filter needs no prefetching.
	filterCached bool
}

// PlanPrefetch implements [backend.Prefetcher].
func (be *Backend) PlanPrefetch(timeline backend.Timeline, position int) any {
	filter := timeline.Graph.Nodes[position].Input(ir.LayerFilter)
	return prefetchHints{
		upcoming:     be.upcomingOperands(timeline, position),
		filterCached: be.isCached(timeline, position, filter),
	}
}

// isCached reports whether a weight is small, and was read as a filter so shortly before a position that it is
// still in cache, as a recurrent layer's is.
func (be *Backend) isCached(timeline backend.Timeline, position int, id ir.OperandID) bool {
	if id == ir.None || timeline.Graph.Scope(id) != ir.Shared {
		return false
	}
	if _, length := timeline.Slot(id); length > floatBytes(be.cache.scale(cachedFilterFloats)) {
		return false
	}
	recent := timeline.Graph.Nodes[max(position-cachedFilterNodes, 0):position]
	return slices.ContainsFunc(recent, func(node ir.Node) bool { return node.Input(ir.LayerFilter) == id })
}

// upcomingOperands lists what the node at a position should prefetch for the nodes after it: their activations,
// and the weights of the very next one.
func (be *Backend) upcomingOperands(timeline backend.Timeline, position int) (ids []ir.OperandID) {
	// Operands are told apart by their memory, as one that overwrites another in place has its slot.
	type address struct {
		inArena bool
		offset  int
	}
	g := timeline.Graph
	touched := map[address]bool{}
	distance, bytes := 0, 0
	enough := floatBytes(be.cache.scale(lookaheadFloats))
	for i := position; i < timeline.End && distance <= lookaheadNodes && bytes < enough; i++ {
		node := g.Nodes[i]
		if _, isView := node.Op.(ir.View); isView {
			continue
		}
		if node.Backend != g.Nodes[position].Backend {
			break
		}
		for id := range ir.Present(slices.Concat(node.In, node.Out)) {
			offset, length := timeline.Slot(id)
			at := address{inArena: g.Scope(id) == ir.PerSample, offset: offset}
			isNew := distance > 0 && !touched[at]
			touched[at] = true
			if !isNew {
				continue
			}
			if at.inArena || distance == 1 && !be.isCached(timeline, i, id) {
				ids = append(ids, id)
				bytes += length
			}
		}
		distance++
	}
	return ids
}

// prefetchAfterBlock restarts the queue with what follows block i of the blocks that a partition owns: the next
// block of each tensor, or after the last block the next nodes' operands. count is the number of images.
func (b *binding) prefetchAfterBlock(
	queue *simd.PrefetchQueue, r *backend.Run, blocks blocking, own span, i, count int, tensors ...imageRows,
) {
	*queue = simd.PrefetchQueue{}
	if i+1 >= own.to {
		b.prefetchUpcoming(queue, r)
		return
	}
	for _, tensor := range tensors {
		if tensor.data != nil {
			queue.Add(blocks.of(blocks.block(i+1, count), tensor))
		}
	}
}

// prefetchUpcoming queues the start of this partition's range of the next nodes' operands.
func (b *binding) prefetchUpcoming(queue *simd.PrefetchQueue, r *backend.Run) {
	for _, tensor := range b.upcoming[:min(len(b.upcoming), prefetchOperands)] {
		from, to := r.Range(len(tensor.At(r)))
		queue.Add(tensor.At(r)[from:min(to, from+b.prefetchFloats)])
	}
}
