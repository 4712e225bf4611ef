package exec

import (
	"math"
	"slices"

	"github.com/hone/hone/backend"
	"github.com/hone/hone/ir"
)

// prefixCache keeps the outputs of the frozen backbone, the plan's Prefix, for each sample that has a key.
type prefixCache struct {
	memory []byte
	filled []bool
	// stride is the number of bytes that one sample has in the plan's Frontier.
	stride int
}

// StartCache keeps the outputs of the frozen backbone for the keys below samples, or for as many of them as fit in
// limit bytes. The inputs behind a key must stay the same until DropCache. It does nothing where the cache would not
// save work: for a backbone without weights, or one whose outputs are on a device.
func (e *Executor) StartCache(samples int, limit int64) error {
	g := e.plan.Graph
	stride := int64(0)
	for _, id := range e.plan.Frontier {
		if g.Operands[id].Place != ir.Host {
			return nil
		}
		stride += int64(g.Operands[id].SampleBytes())
	}
	sampleBytes := stride + 1 // and one for its entry of filled
	samples = int(min(int64(samples), min(limit, math.MaxInt)/sampleBytes))
	if samples <= 0 || !e.prefixHasWeights() {
		return nil
	}
	memory, err := e.caches().Alloc(samples * int(stride))
	if err != nil {
		return err
	}
	e.cache = prefixCache{memory: memory, filled: make([]bool, samples), stride: int(stride)}
	return nil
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

// CacheBytes is the memory that the cache takes.
func (e *Executor) CacheBytes() int64 { return int64(len(e.cache.memory) + len(e.cache.filled)) }

// DropCache frees the cache, if there is one.
func (e *Executor) DropCache() error {
	memory := e.cache.memory
	e.cache = prefixCache{}
	if memory == nil {
		return nil
	}
	return e.caches().Free(memory)
}

// cacheKey returns a sample's key, and whether the cache has room for it.
func (e *Executor) cacheKey(a *arena, sample int) (int, bool) {
	if e.cache.memory == nil {
		return 0, false
	}
	key := e.pass.batch.Key(a.first + sample)
	return key, key >= 0 && key < len(e.cache.filled)
}

// eachCached pairs the cached bytes of a sample's frontier with the arena's.
func (e *Executor) eachCached(a *arena, sample, key int, visit func(cached, inArena []byte)) {
	rest := e.cache.memory[key*e.cache.stride:]
	for _, id := range e.plan.Frontier {
		inArena := a.tensors[id].Bytes(&backend.Run{First: sample, Count: 1})
		visit(rest[:len(inArena)], inArena)
		rest = rest[len(inArena):]
	}
}

// restorePrefix fills the frontier from the cache, if that has the whole micro-batch.
func (e *Executor) restorePrefix(a *arena, samples int) bool {
	for sample := range samples {
		key, ok := e.cacheKey(a, sample)
		if !ok || !e.cache.filled[key] {
			return false
		}
		e.eachCached(a, sample, key, func(cached, inArena []byte) { copy(inArena, cached) })
	}
	return true
}

// savePrefix copies to the cache the frontier of each sample that it has room for and lacks.
func (e *Executor) savePrefix(a *arena, samples int) {
	for sample := range samples {
		if key, ok := e.cacheKey(a, sample); ok && !e.cache.filled[key] {
			e.eachCached(a, sample, key, func(cached, inArena []byte) { copy(cached, inArena) })
			e.cache.filled[key] = true
		}
	}
}
