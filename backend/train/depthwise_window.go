package train

import (
	"github.com/hone/hone/backend"
	"github.com/hone/hone/internal/simd"
	"github.com/hone/hone/ir"
)

// fitsSlidingWindow reports whether a layer is depthwise, with a window that simd.SlidingWindow takes.
func (g geometry) fitsSlidingWindow() bool {
	a := g.across
	dense := a.Stride == 1 && a.Dilation == 1
	widthFits := simd.MinSlidingTaps <= a.taps && a.taps <= simd.MaxSlidingTaps
	paddingFits := max(a.Before, a.After) < a.taps
	return g.depthwise && dense && widthFits && paddingFits
}

// stretches cuts the rows of each band of a sliding-window layer into stretches: those of its output, or with
// backward those of its input's gradient.
func (g geometry) stretches(blocks blocking, backward bool) []*simd.Stretches {
	a, down := g.across, g.down.forward()
	size, sources := a.out, a.in
	before, firstTap := a.Before, 0
	spacing := simd.Spacing{Taps: a.taps, Stride: 1, Pixel: g.out, FilterTap: g.out}
	if backward { // the filter is read from its end
		down = g.down.backward(false)
		size, sources = a.in, a.out
		before, firstTap = a.taps-1-a.Before, a.taps-1
		spacing.FilterTap = -g.out
	}
	var bands []*simd.Stretches
	for band := range blocks.bands {
		var list []simd.Stretch
		from, to := blocks.rows(down.size, band)
		for row := from; row < to; row++ {
			taps := down.tapsOf(row)
			var top pixelTap
			if len(taps) > 0 {
				top = taps[0]
			}
			if len(taps) > 1 {
				spacing.SrcRow = (taps[1].source - top.source) * sources * g.out
				spacing.FilterRow = (taps[1].index - top.index) * a.taps * g.out
			}
			for start := 0; start < size; start += simd.StretchPixels {
				count := min(simd.StretchPixels, size-start)
				first := max(before-start, 0)
				list = append(list, simd.Stretch{
					Src:    int32((top.source*sources + start - before + first) * g.out),
					Dst:    int32((row*size + start) * g.out),
					Filter: int32((top.index*a.taps + firstTap) * g.out),
					Rows:   int32(len(taps)),
					First:  int32(first),
					End:    int32(min(count+a.taps-1, sources+before-start)),
					Count:  int32(count),
				})
			}
		}
		bands = append(bands, simd.NewStretches(list, spacing))
	}
	return bands
}

// slidingWindow is the forward pass of a depthwise layer that fits simd.SlidingWindow or simd.NarrowWindow.
type slidingWindow struct{ lowered }

func (op slidingWindow) String() string { return op.describe("sliding") }

func (op slidingWindow) Infer(in []ir.Shape) ([]ir.Shape, error) {
	return op.inferForward(in, op.sizes())
}

func (slidingWindow) needs(*simd.ISA, *ir.Graph, ir.Node) backend.Needs {
	return backend.Needs{InPlace: []int{ir.LayerResidual}}
}

func (op slidingWindow) bind(b *binding) []backend.Kernel {
	blocks := op.blocking(b.Samples, b.parts(op.work()))
	narrow := !op.fitsSlidingWindow()
	var bands []*simd.Stretches
	if narrow {
		bands = op.narrowBands(blocks)
	} else {
		bands = op.stretches(blocks, false)
	}
	filter, bias := b.In[ir.LayerFilter], b.In[ir.LayerBias]
	return []backend.Kernel{b.layerKernel(op.work(), func(r *backend.Run) {
		x, y := b.In[ir.LayerInput].At(r), b.Out[0].At(r)
		epilogue := op.forwardEpilogue(b, r)
		kernel := simd.SlidingWindow{Columns: op.out, Filter: filter.At(r), Bias: bias.At(r)}
		images := r.Count * op.images
		var own span
		own.from, own.to = r.Range(blocks.count(images))
		var queue simd.PrefetchQueue
		for i := own.from; i < own.to; i++ {
			blk := blocks.block(i, images)
			b.prefetchAfterBlock(&queue, r, blocks, own, i, images, op.inImages(x), op.outImages(y))
			kernel.Stretches = bands[blk.band]
			for image := blk.first; image < blk.first+blk.images; image++ {
				at := image * op.outPixels() * op.out
				kernel.Src, kernel.Dst = x[image*op.inPixels()*op.in:], y[at:]
				kernel.SetEpilogue(&epilogue, at)
				if narrow {
					op.isa.NarrowWindow(&kernel, &queue)
				} else {
					op.isa.SlidingWindow(&kernel, &queue)
				}
			}
		}
	}, filter, bias)}
}

// slideBackward adds some channels of a block to the filter's gradient, and then gives the input's gradient. It
// skips either one if that is nil.
func (op depthwiseGrad) slideBackward(
	band *simd.Stretches, blk block, channels span, t *depthwiseTensors, queue *simd.PrefetchQueue,
) {
	for image := blk.first; image < blk.first+blk.images; image++ {
		at := image*op.inPixels()*op.in + channels.from
		dy := t.dy[image*op.outPixels()*op.out+channels.from:]
		kernel := simd.SlidingWindow{Stretches: band, Columns: channels.len(), Src: dy}
		if t.dFilter != nil {
			kernel.Dst, kernel.Filter = t.x[at:], t.dFilter[channels.from:]
			op.isa.SlidingWindowGrad(&kernel, queue)
		}
		if t.dx != nil {
			kernel.Dst, kernel.Filter = t.dx[at:], t.filter[channels.from:]
			kernel.SetEpilogue(&t.epilogue, at)
			op.isa.SlidingWindow(&kernel, queue)
		}
	}
}
