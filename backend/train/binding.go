package train

import (
	"slices"

	"github.com/hone/hone/backend"
	"github.com/hone/hone/dtype"
	"github.com/hone/hone/internal/simd"
	"github.com/hone/hone/ir"
)

// floatBytes is the size of that many floats.
func floatBytes(floats int) int { return int(dtype.Float32.Bytes(floats)) }

// binding is a node being bound to its kernels.
type binding struct {
	*backend.Binding
	isa *simd.ISA
	// trains says that the plan updates some weights.
	trains bool
	// All the nodes of an arena share tables and passes. The time steps of a recurrent layer then use one pass,
	// which stays in cache.
	tables indirectionCache
	passes map[passKey]*convPass
	// upcoming and filterCached are the node's prefetch hints.
	upcoming     []*backend.Tensor
	filterCached bool
	// prefetchFloats is the most that it prefetches of one of those operands.
	prefetchFloats int
}

// inShapes returns the shapes of the first count inputs.
func (b *binding) inShapes(count int) (shapes []ir.Shape) {
	for _, t := range b.In[:count] {
		shapes = append(shapes, t.Shape)
	}
	return shapes
}

// kernel makes a kernel of run, with as many partitions as its work pays for. work counts the floats that one
// sample loads or multiplies.
//
//go:noinline
func (b *binding) kernel(work float64, run func(r *backend.Run)) backend.Kernel {
	return backend.Kernel{Parts: b.parts(work), Run: func(r *backend.Run) error {
		run(r)
		return nil
	}}
}

// samplesKernel makes a kernel of run, which gets the samples one by one if they share an input.
func (b *binding) samplesKernel(work float64, run func(r *backend.Run)) backend.Kernel {
	if slices.ContainsFunc(b.In, func(t *backend.Tensor) bool { return t != nil && t.Scope != b.Out[0].Scope }) {
		run = eachSample(run)
	}
	return b.kernel(work, run)
}

// eachSample returns a function that calls run for each sample of a micro-batch in turn.
func eachSample(run func(r *backend.Run)) func(r *backend.Run) {
	return func(r *backend.Run) {
		whole := *r
		for sample := range whole.Count {
			r.First, r.Count = whole.First+sample, 1
			r.Overwrite = whole.Overwrite && sample == 0
			run(r)
		}
		*r = whole
	}
}

// parts returns the number of partitions for that much work a sample. Each must repay the workers' synchronization.
//
//go:noinline
func (b *binding) parts(work float64) int {
	const vectorsPerPart = 2048 // about a microsecond
	worth := work * float64(b.Samples) / float64(b.isa.Lanes()*vectorsPerPart)
	return int(max(1, min(worth, float64(b.MaxParts))))
}
