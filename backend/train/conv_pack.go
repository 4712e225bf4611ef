package train

import (
	"github.com/hone/hone/backend"
	"github.com/hone/hone/dtype"
	"github.com/hone/hone/internal/simd"
	"github.com/hone/hone/ir"
)

// panel is a run of the channels that a pass writes, and the part of the filter that gives them.
type panel struct {
	// start and width are the channels, and source is the first channel that they read.
	start, width, source int
	// The filter has a row of width floats for each tap and source channel, stride apart from offset on.
	offset, stride int
}

// of returns the panel's part of a filter in panelLayout that has that many channels in all.
func (p panel) of(filter []float32, channels int) []float32 {
	return filter[p.offset:][:len(filter)/channels*p.width]
}

// panelsOf splits the channels of each group, whose outputs read fan channels at each of taps.
func panelsOf(isa *simd.ISA, channels, groups, taps, fan int) []panel {
	var panels []panel
	ofGroup := isa.Panels(channels / groups)
	for group := range groups {
		for _, p := range ofGroup {
			start := group*(channels/groups) + p.Start
			panels = append(panels, panel{
				start: start, width: p.Width, source: group * fan,
				offset: start * taps * fan, stride: p.Width,
			})
		}
	}
	return panels
}

// outPanels splits a layer's output channels, over its filter as it is stored.
func (g geometry) outPanels(isa *simd.ISA) []panel {
	panels := panelsOf(isa, g.out, g.groups, g.taps(), g.fanIn())
	if g.depthwise {
		for i, p := range panels {
			panels[i] = panel{start: p.start, width: p.width, source: p.start, offset: p.start, stride: g.out}
		}
	}
	return panels
}

// inPanels splits a layer's input channels, over its flipped filter. A depthwise filter serves as it is.
func (g geometry) inPanels(isa *simd.ISA) []panel {
	if g.depthwise {
		return g.outPanels(isa)
	}
	return panelsOf(isa, g.in, g.groups, g.taps(), g.fanOut())
}

// panelLayout is the layout of a dense or convolution filter and its gradient: panel after panel of output channels,
// each [tap][in][width], so that a GEMM reads it sequentially.
type panelLayout struct {
	isa    *simd.ISA
	groups int
}

// filterLayout returns the layout of the layer's filter. A depthwise one is row-major.
func (g geometry) filterLayout(isa *simd.ISA) ir.Layout {
	if g.depthwise {
		return nil
	}
	return panelLayout{isa, g.groups}
}

// Bytes implements [ir.Layout].
func (panelLayout) Bytes(shape ir.Shape, _ dtype.Type) int { return floatBytes(shape.Size()) }

// Pack implements [ir.Layout].
func (l panelLayout) Pack(dstBytes, srcBytes []byte, shape ir.Shape) {
	dst, src := dtype.View[float32](dstBytes), dtype.View[float32](srcBytes)
	l.eachPanel(shape, func(offset, width, rows int) {
		packed := simd.Matrix{Data: dst[offset:], Stride: width}
		l.isa.Transpose(packed, simd.Matrix{Data: src[offset:], Stride: rows}, width, rows)
	})
}

// Unpack implements [ir.Layout].
func (l panelLayout) Unpack(dstBytes, srcBytes []byte, shape ir.Shape) {
	dst, src := dtype.View[float32](dstBytes), dtype.View[float32](srcBytes)
	l.eachPanel(shape, func(offset, width, rows int) {
		packed := simd.Matrix{Data: src[offset:], Stride: width}
		l.isa.Transpose(simd.Matrix{Data: dst[offset:], Stride: rows}, packed, rows, width)
	})
}

// eachPanel visits the panels of a filter. Each starts at the same offset whether it is packed or row-major.
func (l panelLayout) eachPanel(shape ir.Shape, visit func(offset, width, rows int)) {
	rows := shape[1:].Size()
	perGroup := shape[0] / l.groups
	for start := 0; start < shape[0]; {
		width := l.isa.PanelWidth(perGroup - start%perGroup)
		visit(start*rows, width, rows)
		start += width
	}
}

// flipFilter gives the filter of a layer's input gradient: input and output channels swapped, taps reversed.
// The result keeps the filter's shape, and lies in panels of input channels.
type flipFilter struct {
	isa *simd.ISA
	geometry
}

func (flipFilter) Name() string { return "FlipFilter" }

func (op flipFilter) Infer(in []ir.Shape) ([]ir.Shape, error) {
	return in, checkOnlyInput(in, op.sizes().filter)
}

func (op flipFilter) needs(*simd.ISA, *ir.Graph, ir.Node) backend.Needs {
	return backend.Needs{In: []ir.Layout{op.filterLayout(op.isa)}}
}

func (op flipFilter) bind(b *binding) []backend.Kernel {
	filter, flipped := b.In[0], b.Out[0]
	tiles, flip := op.byTiles()
	return []backend.Kernel{b.kernel(4*float64(filter.Size), eachSample(func(r *backend.Run) {
		// Partitions follow the filter's memory, as the optimizer's do.
		from, to := r.Range(tiles)
		flip(flipped.At(r), filter.At(r), from, to)
	}))}
}

// byTiles returns the function that flips a range of a filter's tiles, and their number. There is one for each output
// panel, tap, and input panel of the same group.
func (op flipFilter) byTiles() (tiles int, flip func(dst, src []float32, from, to int)) {
	outs, ins := op.outPanels(op.isa), op.inPanels(op.isa)
	taps := op.taps()
	fanIn, fanOut := op.fanIn(), op.fanOut()
	perGroup := len(ins) / op.groups
	return len(outs) * taps * perGroup, func(dst, src []float32, from, to int) {
		for tile := from; tile < to; tile++ {
			out := outs[tile/(taps*perGroup)]
			tap := tile / perGroup % taps
			in := ins[out.source/fanIn*perGroup+tile%perGroup]
			dstRow := (taps-1-tap)*fanOut + out.start - in.source
			srcRow := tap*fanIn + in.start - out.source
			op.isa.Transpose(
				simd.Matrix{Data: dst[in.offset+dstRow*in.stride:], Stride: in.stride},
				simd.Matrix{Data: src[out.offset+srcRow*out.stride:], Stride: out.stride},
				in.width, out.width)
		}
	}
}
