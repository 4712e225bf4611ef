package train

import (
	"cmp"

	"github.com/hone/hone/backend"
	"github.com/hone/hone/internal/simd"
	"github.com/hone/hone/ir"
)

// Winograd's algorithm transforms a patch of 6x6 inputs and the filter, multiplies them position by position,
// and transforms back to a tile of outputs. That takes 36 multiplications a pair of channels: instead of 144 for
// the 4x4 tile of a 3x3 filter, and instead of 100 for the 2x2 tile of a 5x5 one.
//
// The input gradient is the same convolution of dy with the flipped filter. The flipped filter's gradient is that
// convolution's too, with x as the gradient of its output, so the two share the transform of dy.
const (
	patchSize = 6
	positions = patchSize * patchSize
)

// variant is Winograd's algorithm for one size of filter: F(tile x tile, taps x taps).
type variant struct {
	taps, tile                             int
	output, outputGrad, filter, filterGrad simd.Transform
}

// variants has each variant by its taps.
var variants = map[int]variant{
	3: {3, 4, simd.Output3, simd.OutputGrad3, simd.Filter3, simd.FilterGrad3},
	5: {5, 2, simd.Output5, simd.OutputGrad5, simd.Filter5, simd.FilterGrad5},
}

func (g geometry) variant() variant { return variants[g.down.taps] }

// fitsWinograd reports whether one of the variants can compute the layer.
func (g geometry) fitsWinograd() bool {
	taps := g.variant().taps
	for _, a := range []axis{g.down, g.across} {
		dense := a.Stride == 1 && a.Dilation == 1
		if a.taps != taps || !dense || max(a.Before, a.After) >= taps {
			return false
		}
	}
	return g.mixesAllChannels() && g.in*g.out <= ir.MaxElements/positions
}

// winogradPays compares estimates of a training step's cycles with and without the transforms.
func winogradPays(isa *simd.ISA, g geometry, load backend.Workload) bool {
	if load.LowMemory || !g.fitsWinograd() {
		return false
	}
	const (
		perMultiply  = 3 * 0.5 // three passes at two vectors a cycle
		perTransform = 250     // five transforms of a tile's vector, half of them on each side
		perMicro     = 6       // a transformed filter's vector, streamed for three passes
		perStep      = 24      // and transformed both ways and back
		margin       = 0.9     // Winograd must beat this fraction of the direct estimate
	)
	tile := g.variant().tile
	inVectors, outVectors := float64(ceilDiv(g.in, isa.Lanes())), float64(ceilDiv(g.out, isa.Lanes()))
	filter := float64(g.in) * outVectors
	images := float64(load.Batch * g.images)
	tiles := images * float64(ceilDiv(g.down.out, tile)*ceilDiv(g.across.out, tile))
	cycles := tiles*(positions*filter*perMultiply+(inVectors+outVectors)*perTransform) +
		positions*filter*float64(perMicro*ceilDiv(load.Batch, load.MicroBatch)+perStep)
	if cycles >= margin*images*float64(g.outPixels()*g.taps())*filter*perMultiply {
		return false
	}
	forward := bestPacking(isa, g, load, false, true)
	backward := bestPacking(isa, g, load, true, true)
	if forward.pixels == 1 && backward.pixels == 1 {
		return true
	}
	// A layer that gains from pixel packing has pixels that end in a partial vector. Their transforms take twice
	// as long.
	return cycles+tiles*(inVectors+outVectors)*perTransform < 2*forward.cycles(isa, load)+backward.cycles(isa, load)
}

func (g geometry) inSize() imageSize  { return imageSize{g.down.in, g.across.in, g.in} }
func (g geometry) outSize() imageSize { return imageSize{g.down.out, g.across.out, g.out} }

// winogradSizes returns the sizes of a layer's operands, with the filter transformed.
func (g geometry) winogradSizes() layerSizes {
	sizes := g.sizes()
	sizes.filter = positions * g.in * g.out
	return sizes
}

// winograd is a layer's forward pass by Winograd's algorithm. Its filter comes from winogradFilter.
type winograd struct{ lowered }

func (op winograd) String() string { return op.describe("winograd") }

func (op winograd) Infer(in []ir.Shape) ([]ir.Shape, error) {
	return op.inferForward(in, op.winogradSizes())
}

func (op winograd) tiling() *tiling {
	return newTiling(op.isa, op.variant(), op.inSize(), op.outSize(), op.down.Before, op.across.Before)
}

func (op winograd) needs(*simd.ISA, *ir.Graph, ir.Node) backend.Needs {
	return backend.Needs{InPlace: []int{ir.LayerResidual}, Scratch: floatBytes(op.tiling().scratch())}
}

func (op winograd) bind(b *binding) []backend.Kernel {
	t := op.tiling()
	return []backend.Kernel{b.kernel(op.work(), func(r *backend.Run) {
		s := t.workspace(r.FloatScratch())
		x, y := b.In[ir.LayerInput].At(r), b.Out[0].At(r)
		filter, bias := b.In[ir.LayerFilter].At(r), b.In[ir.LayerBias].At(r)
		epilogue := op.forwardEpilogue(b, r)
		var own span
		own.from, own.to = r.Range(r.Count * op.images * t.tilesDown)
		var queue simd.PrefetchQueue
		for i := range t.blocks(own) {
			t.prefetchAfterBlock(&queue, own, i, x, y)
			strips := t.block(own, i)
			t.transformSource(&s, strips, x)
			t.multiply(&s, strips, filter, bias, &queue)
			t.transformBack(&s, strips, y, &epilogue)
		}
	})}
}

// winogradGrad gives a layer's gradients. The filter's is left transformed, for winogradFilterGrad.
type winogradGrad struct{ lowered }

func (op winogradGrad) String() string { return op.describe("winograd") }

func (op winogradGrad) Infer(in []ir.Shape) ([]ir.Shape, error) {
	return op.inferGrad(in, op.winogradSizes())
}

func (op winogradGrad) tiling() *tiling {
	top, left := op.down.taps-1-op.down.Before, op.across.taps-1-op.across.Before
	return newTiling(op.isa, op.variant(), op.outSize(), op.inSize(), top, left)
}

func (op winogradGrad) needs(*simd.ISA, *ir.Graph, ir.Node) backend.Needs {
	inPlace := []int{ir.LayerGradInput, ir.LayerGradResidual}
	return backend.Needs{InPlace: inPlace, Scratch: floatBytes(op.tiling().scratch())}
}

// bind makes two kernels for several workers without partial sums: they split the filter's gradient by position,
// and the input's by tile.
func (op winogradGrad) bind(b *binding) []backend.Kernel {
	t := op.tiling()
	weights := b.wantsWeightGrads()
	input := b.Out[ir.InputGradient] != nil
	splitsWeights := op.partials == 0 && op.gradParts(b) > 1
	if splitsWeights && weights && input {
		return []backend.Kernel{op.kernel(b, t, true, false), op.kernel(b, t, false, true)}
	}
	return []backend.Kernel{op.kernel(b, t, weights, input)}
}

// kernel makes a kernel that gives the weights' gradients, the input's, or both.
func (op winogradGrad) kernel(b *binding, t *tiling, weights, input bool) backend.Kernel {
	x, dx := b.In[ir.LayerGradInput], b.Out[ir.InputGradient]
	prefetched := cmp.Or(x, dx)
	return op.gradKernel(b, func(r *backend.Run) {
		s := t.workspace(r.FloatScratch())
		dy := b.In[ir.LayerGradUpstream].At(r)
		epilogue := op.backwardEpilogue(b, r)
		allStrips := r.Count * op.images * t.tilesDown
		var own span
		var sums weightSums
		if weights {
			own = op.weightBlocks(r, allStrips)
			sums = op.weightSums(b, r, own.len())
			pixels := op.weightBlocks(r, len(dy)/op.out)
			sums.sumBias(op.isa, dy[pixels.from*op.out:pixels.to*op.out], op.out)
		} else {
			own.from, own.to = r.Range(allStrips)
		}
		var queue simd.PrefetchQueue
		for i := range t.blocks(own) {
			t.prefetchAfterBlock(&queue, own, i, dy, prefetched.At(r))
			strips := t.block(own, i)
			t.transformSource(&s, strips, dy)
			if sums.filter != nil {
				t.weightGrad(&s, strips, sums.own(positions), sums.filter, x.At(r), i > 0 || sums.addsFilter, &queue)
			}
			if input {
				t.multiply(&s, strips, b.In[ir.LayerGradFilter].At(r), nil, &queue)
				t.transformBack(&s, strips, dx.At(r), &epilogue)
			}
		}
	})
}
