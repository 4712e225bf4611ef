package integer

import (
	"github.com/hone/hone/dtype"
	"github.com/hone/hone/internal/simd/quantized"
	"github.com/hone/hone/ir"
)

// panel is a run of a layer's output channels that one GEMM covers.
type panel struct {
	// start and channels are the channels, and width is their number with the kernel's padding.
	start, channels, width int
	// padded is the sum of the widths of the panels before it.
	padded int
	group  int
	// alike is the number of panels from this one on that one GEMM can cover: whole ones of one width and group.
	alike int
}

// panelsOf splits the channels of each group.
func panelsOf(set *quantized.Set, channels, groups int) (panels []panel) {
	perGroup, padded := channels/groups, 0
	for start := 0; start < channels; {
		left := perGroup - start%perGroup
		p := panel{start: start, width: set.PanelWidth(left), padded: padded, group: start / perGroup}
		p.channels = min(p.width, left)
		panels = append(panels, p)
		start += p.channels
		padded += p.width
	}
	for i := len(panels) - 1; i >= 0; i-- {
		p := &panels[i]
		p.alike = 1
		if i+1 < len(panels) && panels[i+1].group == p.group && panels[i+1].channels == p.width {
			p.alike += panels[i+1].alike
		}
	}
	return panels
}

// paddedChannels is the sum of the panels' widths.
func paddedChannels(panels []panel) int {
	last := panels[len(panels)-1]
	return last.padded + last.width
}

// panelLayout is the layout of an 8-bit filter as the GEMM kernels read it: packed panel after packed panel. A row of
// the filter is cut into runs, whose activations lie together, and each run is padded to whole steps.
type panelLayout struct {
	set         *quantized.Set
	groups, run int
	unsigned    bool
}

// depth is the padded length of a row of that many columns.
func (l panelLayout) depth(columns int) int { return columns / l.run * roundUp(l.run, quantized.Step) }

// packPanel packs the rows of a filter into one panel.
func (l panelLayout) packPanel(dst []byte, width int, w quantized.Weights) {
	if l.run%quantized.Step == 0 {
		l.set.PackRows(dst, width, w)
		return
	}
	runs := w.Columns / l.run
	data := w.Data
	w.Columns = l.run
	for i := range runs {
		w.Data = data[i*l.run:]
		l.set.PackRows(dst[i*quantized.PanelBytes(l.run, width):], width, w)
	}
}

// Bytes implements [ir.Layout].
func (l panelLayout) Bytes(shape ir.Shape, _ dtype.Type) int {
	return paddedChannels(panelsOf(l.set, shape[0], l.groups)) * l.depth(shape[1:].Size())
}

// Pack implements [ir.Layout].
func (l panelLayout) Pack(dst, src []byte, shape ir.Shape) {
	columns := shape[1:].Size()
	for _, p := range panelsOf(l.set, shape[0], l.groups) {
		l.packPanel(dst[p.padded*l.depth(columns):], p.width, quantized.Weights{
			Data: src[p.start*columns:], Rows: p.channels, Columns: columns, Stride: columns, Unsigned: l.unsigned,
		})
	}
}

// Unpack implements [ir.Layout].
func (l panelLayout) Unpack(dst, src []byte, shape ir.Shape) {
	columns := shape[1:].Size()
	flip := quantized.Weights{Unsigned: l.unsigned}.Flip()
	for _, p := range panelsOf(l.set, shape[0], l.groups) {
		packed := src[p.padded*l.depth(columns):]
		for i := range p.channels * columns {
			column := i % columns
			term := l.depth(column) + column%l.run
			dst[p.start*columns+i] = packed[l.set.PackedAt(term, i/columns, p.width)] ^ flip
		}
	}
}
