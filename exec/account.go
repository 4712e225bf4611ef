package exec

import (
	"maps"

	"github.com/hone/hone/backend"
	"github.com/hone/hone/compiler"
	"github.com/hone/hone/internal/machine"
	"github.com/hone/hone/ir"
)

// Use says what memory holds.
type Use string

// The uses of memory.
const (
	// ForTensors is eager tensors, and ForReuse the memory of released ones.
	ForTensors Use = "tensors"
	ForReuse   Use = "reuse"
	// ForWeights includes constants, and the forms of both that kernels take.
	ForWeights     Use = "weights"
	ForGradients   Use = "gradients"
	ForOptimizer   Use = "optimizer"
	ForActivations Use = "activations"
	ForScratch     Use = "scratch"
	// ForCaches is what a Fit keeps beside its plan: samples, the results of frozen layers, and the best weights.
	ForCaches Use = "caches"
)

// Hold enters bytes in the account of m, which may be nil. A negative count is of bytes that were freed.
func (m *Monitor) Hold(use Use, bytes int64) {
	if m == nil {
		return
	}
	m.mutex.Lock()
	defer m.mutex.Unlock()
	if m.held == nil {
		m.held = map[Use]int64{}
	}
	m.held[use] += bytes
	m.used += bytes
	m.peak = max(m.peak, m.used)
}

// MemoryInfo is a monitor's account of memory, in bytes.
type MemoryInfo struct {
	// Held has the bytes of each use. Used is their sum, and Peak the most that Used has been.
	Held       map[Use]int64
	Used, Peak int64
	// Total is what the process could have in all. It is zero where the system does not say.
	Total int64
}

// Free returns Total less Used, or zero if that is negative.
func (i MemoryInfo) Free() int64 { return max(i.Total-i.Used, 0) }

// Percent returns Used as a percentage of Total.
func (i MemoryInfo) Percent() float64 {
	return 100 * float64(i.Used) / float64(max(i.Total, i.Used, 1))
}

// Memory returns a copy of the account of memory.
func (m *Monitor) Memory() MemoryInfo {
	total := machine.AvailableMemory()
	m.mutex.Lock()
	defer m.mutex.Unlock()
	return MemoryInfo{Held: maps.Clone(m.held), Used: m.used, Peak: m.peak, Total: total}
}

// bytesByUse divides all that the executor has allocated, but for its caches.
func (e *Executor) bytesByUse() map[Use]int64 {
	p := e.plan
	scratch := int64(p.Threads) * int64(p.Scratch)
	moments := int64(p.Moments) * p.WeightBytes()
	gradients := gradientBytes(p)
	var activations, blocks int64
	for _, memory := range p.Memory {
		activations += int64(p.Arenas) * memory.Arena
	}
	for _, b := range e.memory {
		blocks += int64(len(b.whole))
	}
	return map[Use]int64{
		ForScratch:     scratch + e.memory.stagingBytes(),
		ForOptimizer:   moments,
		ForGradients:   gradients,
		ForActivations: activations,
		ForWeights:     blocks - scratch - moments - gradients - activations,
	}
}

// gradientBytes is the size of the plan's Summed operands.
func gradientBytes(p *compiler.Plan) (bytes int64) {
	counted := map[compiler.Slot]bool{}
	for id, slot := range p.Slots {
		slot.ShardStride = 0 // a view has its source's slot but for this
		if p.Graph.Operands[id].Scope == ir.Summed && !counted[slot] {
			counted[slot] = true
			bytes += int64(slot.Length)
		}
	}
	return bytes
}

// NewCacheAllocator allocates on the host, and enters what it gives in the monitor's account as [ForCaches].
func NewCacheAllocator(host *backend.DeviceContext, monitor *Monitor) backend.Allocator {
	return cacheAllocator{host, monitor}
}

// caches returns the allocator of what the executor keeps beside its plan.
func (e *Executor) caches() backend.Allocator {
	return NewCacheAllocator(e.memory[ir.Host].device, e.reporter.monitor)
}

// cacheAllocator is the result of [NewCacheAllocator].
type cacheAllocator struct {
	host    *backend.DeviceContext
	monitor *Monitor
}

func (c cacheAllocator) Alloc(bytes int) ([]byte, error) {
	memory, err := c.host.Alloc(bytes)
	c.monitor.Hold(ForCaches, int64(len(memory)))
	return memory, err
}

func (c cacheAllocator) Free(memory []byte) error {
	c.monitor.Hold(ForCaches, -int64(len(memory)))
	return c.host.Free(memory)
}
