package train

import (
	"github.com/hone/hone/backend"
	"github.com/hone/hone/internal/simd"
	"github.com/hone/hone/ir"
)

// Winograd's F(4x4, 3x3) computes a tile of 4x4 outputs with 36 multiplications a pair of channels instead of 144:
// it transforms the 6x6 inputs and the filter, multiplies them position by position, and transforms back.
//
// The input gradient is the same convolution of dy with the flipped filter. The flipped filter's gradient is that
// convolution's too, with x as the gradient of its output, so the two share the transform of dy.
const (
	tileSize  = 4
	patchSize = 6
	positions = patchSize * patchSize
)

// winogradPays compares estimates of a step's cycles with and without the transforms.
func winogradPays(set *simd.Set, g geometry, load backend.Workload) bool {
	for _, a := range []axis{g.down, g.across} {
		if a.taps != 3 || a.Stride != 1 || a.Dilation != 1 || max(a.Before, a.After) > 2 {
			return false
		}
	}
	if g.depthwise || g.groups > 1 || load.Lean || g.in*g.out > ir.MaxElements/positions {
		return false
	}
	if t := tune("WINO", -1); t >= 0 {
		return g.in >= 8 && g.in <= t
	}
	const (
		perMultiply  = 3 * 0.5 // three passes at two vectors a cycle
		perTransform = 250     // five transforms of a tile's vector, half of them on each side
		perMicro     = 6       // a transformed filter's vector, streamed for three passes
		perStep      = 24      // and transformed both ways and back
	)
	inVectors, outVectors := float64(ceilDiv(g.in, set.Lanes())), float64(ceilDiv(g.out, set.Lanes()))
	filter, images := float64(g.in)*outVectors, float64(load.Batch*g.images)
	tiles := images * float64(ceilDiv(g.down.out, tileSize)*ceilDiv(g.across.out, tileSize))
	fast := tiles*(positions*filter*perMultiply+(inVectors+outVectors)*perTransform) +
		positions*filter*float64(perMicro*ceilDiv(load.Batch, load.MicroBatch)+perStep)
	return fast < 0.9*images*float64(g.outPixels()*g.taps())*filter*perMultiply
}

// winograd is a layer's forward pass. Its filter comes from winogradFilter.
type winograd struct{ lowered }

func (op winograd) tiling() *tiling {
	return newTiling(op.set, image{op.down.in, op.across.in, op.in}, image{op.down.out, op.across.out, op.out},
		op.down.Before, op.across.Before)
}

func (op winograd) needs(*simd.Set, *ir.Graph, ir.Node) backend.Needs {
	return backend.Needs{InPlace: []int{inAddend}, Scratch: op.tiling().scratch()}
}

func (op winograd) bind(b *binding) []backend.Kernel {
	t := op.tiling()
	return []backend.Kernel{b.kernel(op.work(), func(r *backend.Run) {
		s, epilogue := t.carve(r.Scratch), op.forwardEpilogue(b, r)
		from, to := r.Share(r.Live * op.images * t.tilesDown)
		for i := range t.blocks(span{from, to}) {
			strips := t.block(span{from, to}, i)
			t.transformSource(&s, strips, b.In[inX].At(r))
			t.multiply(&s, strips, b.In[inFilter].At(r), b.In[inBias].At(r))
			t.transformBack(&s, strips, b.Out[0].At(r), &epilogue)
		}
	})}
}

// winogradGrad gives a layer's gradients. The filter's is left transformed, for winogradFilterGrad.
type winogradGrad struct{ lowered }

func (op winogradGrad) tiling() *tiling {
	return newTiling(op.set, image{op.down.out, op.across.out, op.out}, image{op.down.in, op.across.in, op.in},
		2-op.down.Before, 2-op.across.Before)
}

func (op winogradGrad) needs(*simd.Set, *ir.Graph, ir.Node) backend.Needs {
	return backend.Needs{InPlace: []int{inX, inAddend}, Scratch: op.tiling().scratch()}
}

// bind makes two kernels for several workers: they share out the filter's gradient by position, and the input's by tile.
func (op winogradGrad) bind(b *binding) []backend.Kernel {
	t := op.tiling()
	kernel := func(dx, dFilter, dBias *backend.Tensor) backend.Kernel {
		return b.kernel(op.work(), func(r *backend.Run) {
			s, epilogue, dy := t.carve(r.Scratch), op.backwardEpilogue(b, r), b.In[inGrad].At(r)
			if from, to := shareLines(r, op.out); dBias != nil && from < to {
				op.set.ColumnSum(dBias.At(r)[from:to], simd.Matrix{Data: dy[from:], Stride: op.out}, len(dy)/op.out, dBias.Adds(r))
			}
			all := span{0, r.Live * op.images * t.tilesDown}
			if dFilter == nil {
				all.from, all.to = r.Share(all.to)
			}
			for i := range t.blocks(all) {
				strips := t.block(all, i)
				t.transformSource(&s, strips, dy)
				if dFilter != nil {
					from, to := r.Share(positions)
					t.correlate(&s, strips, span{from, to}, dFilter.At(r), b.In[inX].At(r), strips.from > 0 || dFilter.Adds(r))
				}
				if dx != nil {
					t.multiply(&s, strips, b.In[inFilter].At(r), nil)
					t.transformBack(&s, strips, dx.At(r), &epilogue)
				}
			}
		})
	}
	dx, dFilter, dBias := b.Out[outX], b.Out[outFilter], b.Out[outBias]
	if b.parts(op.work()) > 1 && dx != nil && dFilter != nil {
		return []backend.Kernel{kernel(nil, dFilter, dBias), kernel(dx, nil, nil)}
	}
	return []backend.Kernel{kernel(dx, dFilter, dBias)}
}
