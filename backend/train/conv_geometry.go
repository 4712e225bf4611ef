package train

import (
	"github.com/hone/hone/backend"
	"github.com/hone/hone/ir"
)

// axis is one spatial axis of a layer: a window of taps slides over in pixels, and gives out pixels.
type axis struct {
	ir.AxisWindow
	taps, in, out int
	// adjoint marks the axis of an input's gradient: the window slides over out, and its taps are flipped.
	adjoint bool
}

// newAxis returns an axis. It drops a stride that is never taken, which could be large enough to overflow an offset.
func newAxis(window ir.AxisWindow, taps, in, out int) axis {
	if out == 1 {
		window.Stride = min(window.Stride, in+window.Before)
	}
	return axis{AxisWindow: window, taps: taps, in: in, out: out}
}

// point is the axis of a layer that has no window.
var point = newAxis(ir.AxisWindow{Stride: 1, Dilation: 1}, 1, 1, 1)

// input is the pixel under a tap of an output's window. It may lie in the padding.
func (a axis) input(out, tap int) int { return out*a.Stride + tap*a.Dilation - a.Before }

// outputsOf returns the half-open range of outputs for which the tap falls inside the input.
func (a axis) outputsOf(tap int) (from, to int) {
	origin := a.input(0, tap)
	from = min(ceilDiv(max(-origin, 0), a.Stride), a.out)
	return from, max(from, min(ceilDiv(max(a.in-origin, 0), a.Stride), a.out))
}

func (a axis) pointwise() bool { return a.taps == 1 && a.Stride == 1 && a.in == a.out }

// geometry describes a dense, convolution or depthwise layer as a convolution of images.
// The rows of a dense layer and the pixels of a 1x1 convolution count as images of one pixel.
type geometry struct {
	// images is the number of images in one sample.
	images       int
	down, across axis
	// in and out count channels. A depthwise layer has one group.
	in, out, groups int
	depthwise       bool
}

// layerOf finds the layer in a layer's node, fused or not, or in its gradient's.
func layerOf(op ir.Op) (ir.Layer, bool) {
	switch op := op.(type) {
	case ir.Layer:
		return op, true
	case ir.FusedLayer:
		return op.Layer, true
	case ir.LayerGrad:
		return op.Layer, true
	}
	return nil, false
}

// newGeometry describes a layer from the shapes of its operands. A transposed convolution gets the geometry of the
// convolution that it is the adjoint of.
func newGeometry(layer ir.Layer, x, filter, y ir.Shape) geometry {
	g := geometry{down: point, across: point, in: filter.Last(), out: y.Last(), groups: 1}
	var window ir.Window
	switch layer := layer.(type) {
	case ir.Conv2D:
		window = layer.Window
		g.in = x[3]
		g.groups = x[3] / filter[3]
	case ir.TransposeConv2D:
		return newGeometry(ir.Conv2D{Window: layer.Window}, y, filter, x)
	case ir.DepthwiseConv2D:
		window = layer.Window
		g.depthwise = true
	default:
		g.images = y.Size() / g.out
		return g
	}
	g.images = x[0]
	g.down = newAxis(window[0], filter[1], x[1], y[1])
	g.across = newAxis(window[1], filter[2], x[2], y[2])
	if g.down.pointwise() && g.across.pointwise() {
		g.images = x[:3].Size()
		g.down, g.across = point, point
	}
	return g
}

func (g geometry) taps() int      { return g.down.taps * g.across.taps }
func (g geometry) inPixels() int  { return g.down.in * g.across.in }
func (g geometry) outPixels() int { return g.down.out * g.across.out }

// mixesAllChannels reports whether each output channel reads every input channel.
func (g geometry) mixesAllChannels() bool { return !g.depthwise && g.groups == 1 }

func (g geometry) filterShape() ir.Shape {
	return ir.Shape{g.out, g.down.taps, g.across.taps, g.fanIn()}
}

func (g geometry) outputShape() ir.Shape { return ir.Shape{g.images, g.down.out, g.across.out, g.out} }

// fanIn is the number of input channels that one tap of one output channel reads.
//
//go:noinline
func (g geometry) fanIn() int { return g.fan(g.in) }

// fanOut is the number of output channels that read one input channel through one tap.
func (g geometry) fanOut() int { return g.fan(g.out) }

func (g geometry) fan(channels int) int {
	if g.depthwise {
		return 1
	}
	return channels / g.groups
}

// work is the number of multiplications in one pass over one sample.
//
//go:noinline
func (g geometry) work() float64 {
	return float64(g.images*g.outPixels()*g.out) * float64(g.taps()*g.fanIn())
}

// blocking cuts a layer's images into blocks whose input and output stay in cache: either several
// whole images, or a band of the rows of one.
type blocking struct{ images, bands int }

// The sizes of blocks, found by timing the models of docs/performance.md on timedCache.
const (
	// A block has blockPixels output pixels, or more up to blockFloats where a narrow layer needs them to
	// spread the cost of its calls.
	blockPixels = 128
	blockFloats = 32 << 10
	// A band under a window has bandRows rows, to fill the tiles of its edge columns, unless they pass bandFloats.
	bandRows   = 8
	bandFloats = 64 << 10
)

// blocking picks the blocks for a micro-batch of that many samples, split into that many partitions.
func (l lowered) blocking(samples, parts int) blocking {
	g := l.geometry
	pixels := max(l.cache.scaleRows(blockPixels), l.cache.fit(blockFloats)/(g.in+g.out))
	if g.taps() > 1 {
		row := min(g.down.Stride, g.down.in)*g.across.in*g.in + g.across.out*g.out
		pixels = max(pixels, min(bandRows, max(l.cache.fit(bandFloats)/row, 1))*g.across.out)
	}
	images := g.images * samples
	if g.outPixels() > pixels || images < parts {
		bands := roundUp(ceilDiv(g.outPixels(), pixels), ceilDiv(parts, images))
		return blocking{images: 1, bands: min(bands, g.down.out, g.down.in)}
	}
	blocks := roundUp(ceilDiv(images, pixels/g.outPixels()), parts)
	return blocking{images: ceilDiv(images, blocks), bands: 1}
}

// count is the number of blocks in that many images.
func (b blocking) count(images int) int { return ceilDiv(images, b.images) * b.bands }

// block is a band of the images from first on.
type block struct{ first, images, band int }

// isFirst reports whether no earlier block has brought the filter into cache.
func (b block) isFirst() bool { return b.first == 0 && b.band == 0 }

// block returns the block with that index among those of that many images.
func (b blocking) block(index, images int) block {
	first := index / b.bands * b.images
	return block{first: first, images: min(b.images, images-first), band: index % b.bands}
}

// rows returns the range of an image's rows that a band has.
func (b blocking) rows(size, band int) (from, to int) { return backend.Partition(size, band, b.bands) }

// imageRows is a tensor that a layer goes through block by block: images of height rows, each of line floats.
type imageRows struct {
	data         []float32
	height, line int
}

// inImages describes a tensor shaped like the layer's input.
func (g geometry) inImages(data []float32) imageRows {
	return imageRows{data: data, height: g.down.in, line: g.across.in * g.in}
}

// outImages describes a tensor shaped like the layer's output.
func (g geometry) outImages(data []float32) imageRows {
	return imageRows{data: data, height: g.down.out, line: g.across.out * g.out}
}

// of returns a block's part of a tensor.
func (b blocking) of(blk block, t imageRows) []float32 {
	from, to := b.rows(t.height, blk.band)
	return t.data[(blk.first*t.height+from)*t.line : ((blk.first+blk.images-1)*t.height+to)*t.line]
}
