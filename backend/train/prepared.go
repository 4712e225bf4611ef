package train

import (
	"slices"

	"github.com/hone/hone/backend"
	"github.com/hone/hone/internal/simd"
	"github.com/hone/hone/ir"
)

// Finding and checking a small op's operands takes longer than its arithmetic. Where they are the same in every run,
// as they are in a predictor, that is done once, when the node is bound.

// hasFixedOperands reports whether the node's kernels work on the same memory in every run.
func (b *binding) hasFixedOperands() bool {
	moves := func(t *backend.Tensor) bool { return t != nil && (t.Scope == ir.Summed || len(t.Memory) == 0) }
	return b.Samples == 1 && !slices.ContainsFunc(b.In, moves) && !slices.ContainsFunc(b.Out, moves)
}

// preparedKernel is [binding.kernel] for a node with fixed operands. prepare returns the calls of one partition, and
// its run has no scratch.
func (b *binding) preparedKernel(work float64, prepare func(r *backend.Run) []simd.Call) backend.Kernel {
	parts := make([][]simd.Call, b.parts(work))
	for part := range parts {
		parts[part] = prepare(&backend.Run{Count: 1, Part: part, Parts: len(parts)})
	}
	return backend.Kernel{Parts: len(parts), Run: func(r *backend.Run) error {
		for _, call := range parts[r.Part] {
			call()
		}
		return nil
	}}
}

// isVectorProduct reports whether a layer's output is one pixel, whose window is the whole input.
func (g geometry) isVectorProduct() bool {
	covers := func(a axis) bool {
		return a.out == 1 && a.taps == a.in && a.Before == 0 && (a.taps == 1 || a.Dilation == 1) && !a.adjoint
	}
	return g.images == 1 && g.mixesAllChannels() && covers(g.down) && covers(g.across)
}

// vectorProductKernel is the forward pass of a layer that is a vector product, and has fixed operands.
func (op direct) vectorProductKernel(b *binding) backend.Kernel {
	panels := op.isa.Panels(op.out)
	return b.preparedKernel(op.work(), func(r *backend.Run) []simd.Call {
		from, to := r.Range(len(panels))
		return op.isa.PrepareVectorProduct(simd.VectorProduct{
			X: b.In[ir.LayerInput].At(r), Y: b.Out[0].At(r), Filter: b.In[ir.LayerFilter].At(r),
			Bias: b.In[ir.LayerBias].At(r), Residual: b.In[ir.LayerResidual].At(r), Clamp: op.clamp,
		}, panels[from:to])
	})
}
