package exec

import (
	"math"
	"slices"

	"github.com/hone/hone/ir"
)

// prefixCache keeps what the frozen prefix made of each sample, by the batch's keys.
type prefixCache struct {
	floats []float32
	filled []bool
	// stride is the floats of one sample's frontier.
	stride int
}

// StartCache keeps the prefix's results for the keys below samples, or as many of them as fit in limit bytes.
// The inputs behind a key must stay the same until DropCache. It does nothing where the cache would
// not save work: for a prefix without weights, or one whose results are on a device.
func (e *Executor) StartCache(samples int, limit int64) error {
	g, stride := e.plan.Graph, int64(0)
	for _, id := range e.plan.Frontier {
		if g.Operands[id].Place != ir.Host {
			return nil
		}
		stride += int64(g.Shape(id).Size())
	}
	samples = int(min(int64(samples), min(limit, math.MaxInt)/(4*stride+1)))
	if samples <= 0 || !e.prefixHasWeights() {
		return nil
	}
	floats, err := e.caches().Alloc(samples * int(stride))
	if err == nil {
		e.cache = prefixCache{floats, make([]bool, samples), int(stride)}
	}
	return err
}

func (e *Executor) prefixHasWeights() bool {
	g := e.plan.Graph
	var weights []ir.OperandID
	for id, operand := range g.Operands {
		if operand.Weight {
			weights = append(weights, ir.OperandID(id))
		}
	}
	weighted := g.Downstream(weights)
	return slices.ContainsFunc(e.plan.Frontier, func(id ir.OperandID) bool { return weighted[id] })
}

// DropCache frees the cache, if there is one.
func (e *Executor) DropCache() error {
	floats := e.cache.floats
	if e.cache = (prefixCache{}); floats == nil {
		return nil
	}
	return e.caches().Free(floats)
}

// cacheKey returns a sample's key, and whether the cache has room for it.
func (e *Executor) cacheKey(a *arena, sample int) (int, bool) {
	if e.cache.floats == nil {
		return 0, false
	}
	key := e.pass.batch.Key(a.first + sample)
	return key, key >= 0 && key < len(e.cache.filled)
}

// eachCached pairs the cached floats of a sample's frontier with the arena's.
func (e *Executor) eachCached(a *arena, sample, key int, visit func(kept, live []float32)) {
	rest := e.cache.floats[key*e.cache.stride:]
	for _, id := range e.plan.Frontier {
		live := a.sample(id, sample)
		visit(rest[:len(live)], live)
		rest = rest[len(live):]
	}
}

// restorePrefix fills the frontier from the cache, if that has the whole micro-batch.
func (e *Executor) restorePrefix(a *arena, samples int) bool {
	for sample := range samples {
		key, ok := e.cacheKey(a, sample)
		if !ok || !e.cache.filled[key] {
			return false
		}
		e.eachCached(a, sample, key, func(kept, live []float32) { copy(live, kept) })
	}
	return true
}

func (e *Executor) savePrefix(a *arena, samples int) {
	for sample := range samples {
		if key, ok := e.cacheKey(a, sample); ok && !e.cache.filled[key] {
			e.eachCached(a, sample, key, func(kept, live []float32) { copy(kept, live) })
			e.cache.filled[key] = true
		}
	}
}
