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
	inVectors, outVectors := float64(ceilDiv(g.in, isa.Lanes())), float64(ceilDiv(g.out, isa.Lanes()))
	filter := float64(g.in) * outVectors
	images := float64(load.Batch * g.images)
	tiles := float64(load.Batch * g.tiles())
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

// transformsEachTime reports whether a layer's kernels should transform its filter for each micro-batch. Stored, the
// transformed forms and their gradients take twelve times the filter's memory or more. Where those of a whole model
// outgrow the caches, they take as long to fetch as to compute.
func transformsEachTime(g geometry, load backend.Workload) bool {
	const (
		minTrainable = 1 << 20
		minFilter    = 64 * 64 // pairs of channels
		minTiles     = 4       // in a micro-batch, to repay the transform
	)
	isLarge := load.Trainable >= minTrainable && g.in*g.out >= minFilter
	return isLarge && load.Parts == 1 && load.MicroBatch*g.tiles() >= minTiles
}

// tiles is the number of tiles in one sample's output.
func (g geometry) tiles() int {
	tile := g.variant().tile
	return g.images * ceilDiv(g.down.out, tile) * ceilDiv(g.across.out, tile)
}

func (g geometry) inSize() imageSize  { return imageSize{g.down.in, g.across.in, g.in} }
func (g geometry) outSize() imageSize { return imageSize{g.down.out, g.across.out, g.out} }

// winogradLayer is what a layer's two passes by Winograd's algorithm have in common.
type winogradLayer struct {
	lowered
	// transient says that the kernels flip and transform the filter, and transform its gradient back, themselves.
	// Otherwise those operands are in the transformed form, and other nodes do so.
	transient bool
}

func (op winogradLayer) String() string {
	if op.transient {
		return op.describe("winograd-transient")
	}
	return op.describe("winograd")
}

// winogradSizes returns the sizes of the layer's operands.
func (op winogradLayer) winogradSizes() layerSizes {
	sizes := op.sizes()
	if !op.transient {
		sizes.filter = positions * op.in * op.out
	}
	return sizes
}

// ifTransient returns a transform for the kernels to apply, or nil if they leave it to other nodes.
func (op winogradLayer) ifTransient(transform winogradFilter) *transientFilter {
	if !op.transient {
		return nil
	}
	return &transientFilter{transform, transform.runs()}
}

// winograd is a layer's forward pass by Winograd's algorithm.
type winograd struct{ winogradLayer }

func (op winograd) filter() *transientFilter {
	return op.ifTransient(forwardWinogradFilter(op.isa, op.geometry))
}

func (op winograd) Infer(in []ir.Shape) ([]ir.Shape, error) {
	return op.inferForward(in, op.winogradSizes())
}

func (op winograd) tiling() *tiling {
	return newTiling(op.isa, op.cache, op.variant(), op.inSize(), op.outSize(), op.down.Before, op.across.Before)
}

func (op winograd) needs(*simd.ISA, *ir.Graph, ir.Node) backend.Needs {
	filter := op.filter()
	needs := backend.Needs{InPlace: []int{ir.LayerResidual}, Scratch: floatBytes(filter.room() + op.tiling().scratch())}
	if filter != nil {
		needs.In = []ir.Layout{ir.LayerFilter: filter.layout}
	}
	return needs
}

func (op winograd) bind(b *binding) []backend.Kernel {
	t, transient := op.tiling(), op.filter()
	return []backend.Kernel{b.kernel(op.work(), func(r *backend.Run) {
		filter, scratch := transient.of(b.In[ir.LayerFilter].At(r), r.FloatScratch())
		s := t.workspace(scratch)
		x, bias, y := b.In[ir.LayerInput].At(r), b.In[ir.LayerBias].At(r), b.Out[0].At(r)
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

// winogradGrad gives a layer's gradients.
type winogradGrad struct{ winogradLayer }

// transients returns the transforms of the flipped filter and of the filter's gradient, where the kernels apply them.
func (op winogradGrad) transients() (filter, grad *transientFilter) {
	if op.outputs[ir.InputGradient] != nil {
		filter = op.ifTransient(backwardWinogradFilter(op.isa, op.geometry))
	}
	if op.outputs[ir.FilterGradient] != nil {
		grad = op.ifTransient(forwardWinogradFilter(op.isa, op.geometry))
	}
	return filter, grad
}

func (op winogradGrad) Infer(in []ir.Shape) ([]ir.Shape, error) {
	return op.inferGrad(in, op.winogradSizes())
}

func (op winogradGrad) tiling() *tiling {
	top, left := op.down.taps-1-op.down.Before, op.across.taps-1-op.across.Before
	return newTiling(op.isa, op.cache, op.variant(), op.outSize(), op.inSize(), top, left)
}

func (op winogradGrad) needs(*simd.ISA, *ir.Graph, ir.Node) backend.Needs {
	filter, grad := op.transients()
	needs := backend.Needs{InPlace: []int{ir.LayerGradInput, ir.LayerGradResidual}}
	working := grad.room() + op.tiling().scratch()
	if filter != nil {
		needs.In = []ir.Layout{ir.LayerGradFilter: op.filterLayout(op.isa)}
		working = max(working, op.sizes().filter) // the flipped filter passes through it
	}
	needs.Scratch = floatBytes(filter.room() + working)
	if grad != nil {
		needs.Out = []ir.Layout{ir.FilterGradient: grad.layout}
	}
	return needs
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
	transient, transientGrad := op.transients()
	tiles, flip := flipFilter{op.isa, op.geometry}.byTiles()
	return op.gradKernel(b, func(r *backend.Run) {
		filter := b.In[ir.LayerGradFilter].At(r)
		if transient != nil {
			flipped := r.FloatScratch()[transient.room():]
			flip(flipped, filter, 0, tiles)
			filter = flipped
		}
		filter, scratch := transient.of(filter, r.FloatScratch())
		s := t.workspace(scratch[transientGrad.room():])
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
		sum, adds := sums.filter, sums.addsFilter
		var work []float32
		if transientGrad != nil {
			sum, work = transientGrad.cut(scratch)
			adds = false
		}
		var queue simd.PrefetchQueue
		for i := range t.blocks(own) {
			t.prefetchAfterBlock(&queue, own, i, dy, prefetched.At(r))
			strips := t.block(own, i)
			t.transformSource(&s, strips, dy)
			if sum != nil {
				t.weightGrad(&s, strips, sums.own(positions), sum, x.At(r), i > 0 || adds, &queue)
			}
			if input {
				t.multiply(&s, strips, filter, nil, &queue)
				t.transformBack(&s, strips, dx.At(r), &epilogue)
			}
		}
		if transientGrad != nil {
			transientGrad.transformGrad(sums.filter, sum, sums.addsFilter, transientGrad.runs, work)
		}
	})
}
