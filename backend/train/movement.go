package train

import (
	"github.com/hone/hone/backend"
	"github.com/hone/hone/internal/simd"
	"github.com/hone/hone/ir"
)

func bindMovement(b *binding) []backend.Kernel {
	out := b.Out[0]
	place := func(in *backend.Tensor, corner []int) backend.Kernel {
		from := cornerView(in, nil)
		return b.sweep(simd.Copy, simd.Params{}, in.Shape, cornerView(out, corner), from)
	}
	switch op := b.Op.(type) {
	case ir.Crop:
		return []backend.Kernel{b.sweep(simd.Copy, simd.Params{}, out.Shape, cornerView(out, nil), cornerView(b.In[0], op.Before))}
	case ir.Pad:
		return []backend.Kernel{b.clearing(out), place(b.In[0], op.Before)}
	default:
		axis, _ := out.Shape.Axis(op.(ir.Concat).Axis) // Infer has accepted it
		corner := make([]int, len(out.Shape))
		var kernels []backend.Kernel
		for _, in := range b.In {
			kernels = append(kernels, place(in, corner))
			corner[axis] += in.Shape[axis]
		}
		return kernels
	}
}

func (b *binding) clearing(t *backend.Tensor) backend.Kernel {
	return b.kernel(float64(t.Size), func(r *backend.Run) {
		data := t.At(r)
		from, to := shareLines(r, len(data))
		clear(data[from:to])
	})
}
