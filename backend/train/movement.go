package train

import (
	"slices"

	"github.com/hone/hone/backend"
	"github.com/hone/hone/internal/simd"
	"github.com/hone/hone/ir"
)

// bindMovement runs a slice, a padding or a concatenation as strided copies.
func bindMovement(b *binding) []backend.Kernel {
	out := b.Out[0]
	copyTo := func(corner []int, in *backend.Tensor) backend.Kernel {
		return b.stridedCopy(in.Shape, cornerView(out, corner), cornerView(in, nil))
	}
	switch op := b.Op.(type) {
	case ir.Crop:
		return []backend.Kernel{b.stridedCopy(out.Shape, cornerView(out, nil), cornerView(b.In[0], op.Before))}
	case ir.Pad:
		return []backend.Kernel{b.clearKernel(out), copyTo(op.Before, b.In[0])}
	default:
		axis, _ := out.Shape.Axis(op.(ir.Concat).Axis) // Infer has accepted it
		corner := make([]int, len(out.Shape))
		var kernels []backend.Kernel
		for _, in := range b.In {
			kernels = append(kernels, copyTo(corner, in))
			corner[axis] += in.Shape[axis]
		}
		return kernels
	}
}

func (b *binding) stridedCopy(shape ir.Shape, dst, src stridedView) backend.Kernel {
	return b.stridedKernel(simd.Copy, simd.Params{}, shape, dst, src)
}

func (b *binding) clearKernel(t *backend.Tensor) backend.Kernel {
	return b.kernel(float64(t.Size), func(r *backend.Run) {
		data := t.At(r)
		from, to := ownLines(r, len(data))
		clear(data[from:to])
	})
}

// A transpose of up to maxPicked floats gets a table of its elements, where it is too narrow for vectors. No
// instruction set needs more than widestPicked floats for those.
const (
	maxPicked    = 16 << 10
	widestPicked = 8
)

// pickKernel fills each line of the output with the given elements of that line of the input, which has inLine floats.
func (b *binding) pickKernel(sources []int32, inLine int) []backend.Kernel {
	in, out := b.In[0], b.Out[0]
	return []backend.Kernel{b.kernel(float64(b.isa.Lanes())*float64(out.Size), func(r *backend.Run) {
		dst, src := out.At(r), in.At(r)
		from, to := r.Range(len(dst) / len(sources))
		for line := from; line < to; line++ {
			pick(dst[line*len(sources):], src[line*inLine:], sources)
		}
	})}
}

// pick is kept apart so that its loop has the registers to itself.
//
//go:noinline
func pick(dst, src []float32, sources []int32) {
	dst = dst[:len(sources)]
	for i, source := range sources {
		dst[i] = src[source]
	}
}

// bindTranspose copies runs where the last axis stays the last. Otherwise it transposes the matrices that the
// input's last axis and the output's last axis span.
func bindTranspose(b *binding) []backend.Kernel {
	const dstView, srcView = 0, 1
	isa := b.isa
	in, out := b.In[0], b.Out[0]
	source := stridedView{tensor: in, strides: b.Op.(ir.Transpose).Of(in.Shape.Strides())}
	loops := loopsOf(out.Shape, cornerView(out, nil), source)
	// across is the loop along the input's last axis, or 0 if there is none, and down that along the output's.
	across := 1 + slices.IndexFunc(loops[1:], func(l loop) bool { return l.strides[srcView] == 1 })
	down := len(loops) - 1
	if across == 0 || across == down {
		return []backend.Kernel{b.stridedCopy(out.Shape, cornerView(out, nil), source)}
	}
	rows, columns := loops[down], loops[across]
	if out.Size <= maxPicked && min(rows.count, columns.count) < min(isa.Lanes(), widestPicked) {
		sources := make([]int32, out.Size)
		for i := range sources {
			sources[i] = int32(offsets(loops, i)[srcView])
		}
		return b.pickKernel(sources, in.Size)
	}
	outer := slices.Delete(loops[:down], across, across+1)
	innermost := outer[len(outer)-1]
	matrices := out.Size / (rows.count * columns.count)
	dstStride, srcStride := columns.strides[dstView], rows.strides[srcView]
	return []backend.Kernel{b.kernel(4*float64(out.Size), func(r *backend.Run) {
		dst, src := out.At(r), in.At(r)
		from, to := r.Range(r.Count * matrices)
		left, right := 0, columns.count
		if r.Count*matrices < r.Parts { // each partition takes some columns of every matrix
			from, to = 0, r.Count*matrices
			left, right = ownLines(r, columns.count)
		}
		for matrix := from; matrix < to && left < right; {
			at := offsets(outer, matrix)
			end := min(to, roundUp(matrix+1, innermost.count))
			for ; matrix < end; matrix++ {
				isa.Transpose(
					simd.Matrix{Data: dst[at[dstView]+left*dstStride:], Stride: dstStride},
					simd.Matrix{Data: src[at[srcView]+left:], Stride: srcStride},
					rows.count, right-left)
				at[dstView] += innermost.strides[dstView]
				at[srcView] += innermost.strides[srcView]
			}
		}
	})}
}

// offsets gives each view's position at one iteration of nested loops, the first of which has no end.
func offsets(loops []loop, iteration int) (at [maxViews]int) {
	for depth, l := range slices.Backward(loops) {
		index := iteration
		if depth > 0 {
			index, iteration = iteration%l.count, iteration/l.count
		}
		for i, stride := range l.strides {
			at[i] += index * stride
		}
	}
	return at
}
