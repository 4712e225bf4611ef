package integer

import (
	"sync"

	"github.com/hone/hone/backend"
	"github.com/hone/hone/dtype"
	"github.com/hone/hone/internal/simd/quantized"
)

// product is the plan of a layer as integer GEMMs. The input is staged a band at a time, with its padding, so that
// every output pixel is a row of one GEMM. Each panel of the filter then goes over the band.
//
// A panel is packed from the file's own bytes as it is needed, so a filter is held once. Only where that would take
// a good part of the layer's time does a small filter keep its panels.
type product struct {
	layer
	set *quantized.Set
	// transposed is nil except in a gradient.
	transposed *transposedFilter

	panels      []panel
	layout      panelLayout
	keepsPanels bool
	// depth is the padded number of terms in a sum.
	depth int

	// bandRows is the most output rows of a band, and pitch the values in a staged row.
	bandRows, pitch int
	// splitsPanels says that the workers divide the panels, and not the rows.
	splitsPanels bool

	scratch scratchPlan
	// staged is a band's input, and packed a panel, which passes through widened if it must be decoded.
	staged, packed, widened region
	// ragged takes the results of a panel that has padding, and paddedBias its bias.
	ragged, paddedBias region
	// rowSums has the sum of each row's activations, for a filter with zero points.
	rowSums region

	// tables are made when a kernel is first bound, as most plans are only looked at. All arenas share them.
	tables func() *tables
}

// The constants of the plan, found by timing the models of docs/performance.md.
const (
	// A band's staged input and its results take about bandBytes, to stay in the first-level cache, if that leaves it
	// minBandPixels.
	bandBytes     = 24 << 10
	minBandPixels = 48
	// Packing a panel takes as long as multiplying a few rows by it. So a band for which it is packed has
	// packingPixels, as far as maxBandBytes allow.
	packingPixels = 256
	maxBandBytes  = 384 << 10
	// A filter keeps its panels if it has at most smallFilterBytes, or at most keptFilterBytes and meets fewer than
	// fewPixels at a time.
	smallFilterBytes = 16 << 10
	keptFilterBytes  = 128 << 10
	fewPixels        = 32
)

// newProduct takes the bias of a layer that gives levels, or nil.
func newProduct(set *quantized.Set, l layer, bias []float32, load backend.Workload) *product {
	p := &product{layer: l, set: set.Fitted(l.out / l.groups)}
	p.panels = panelsOf(p.set, l.out, l.groups)
	p.layout = panelLayout{set: p.set, groups: l.groups, run: p.runLength(), unsigned: l.filter.Type == dtype.Uint8}
	p.depth = p.layout.depth(l.taps() * l.in / l.groups)
	p.pitch = l.across.reach(l.across.out) * l.in
	rows := l.down.out
	if p.joinsImages() {
		rows *= l.images * load.MicroBatch
	}
	pixels := rows * l.across.out
	if l.isGradient {
		p.transposed = newTransposedFilter(p.set, l.filter)
	} else {
		bytes := len(l.filter.Bytes)
		worthKeeping := bytes <= smallFilterBytes || bytes <= keptFilterBytes && pixels < fewPixels && !load.LowMemory
		p.keepsPanels = worthKeeping && l.filter.Type != dtype.Int4
	}
	p.splitsPanels = len(p.panels) >= load.Parts && (pixels < l.out || rows < load.Parts)
	p.bandRows = min(p.idealBandRows(), rows)
	p.planScratch()
	p.tables = sync.OnceValue(func() *tables { return newTables(p, bias) })
	return p
}

// runLength is the number of a sum's terms whose activations lie together: a row of the window, or else a tap.
func (p *product) runLength() int {
	if p.groups == 1 && p.across.Dilation == 1 {
		return p.across.taps * p.in
	}
	return p.in / p.groups
}

// joinsImages reports whether a micro-batch is one column of pixels. With a window, or with parameters for each
// image, a band stays within one.
func (p *product) joinsImages() bool {
	return p.isPointwise() && (p.isDense || p.input.IsSet())
}

// resultBytes is the size of an element of the output.
func (p *product) resultBytes() int {
	if p.output.IsSet() {
		return 1
	}
	return int(dtype.Float32.Bytes(1))
}

func (p *product) idealBandRows() int {
	stagedBytes := p.down.Stride * p.pitch * p.set.ValueBytes()
	rows := bandBytes / (stagedBytes + p.across.out*p.out*p.resultBytes())
	pixels := minBandPixels
	if !p.keepsPanels {
		pixels = packingPixels
	}
	rows = max(rows, min(ceilDiv(pixels, p.across.out), maxBandBytes/stagedBytes), 1)
	if p.across.out == 1 {
		return roundUp(rows, p.set.TileRows())
	}
	return rows
}

func (p *product) planScratch() {
	s := &p.scratch
	width, pixels := p.panels[0].width, p.bandRows*p.across.out
	// The last step of a sum may read past the band, into values that its weights ignore.
	p.staged = s.take((p.down.reach(p.bandRows)*p.pitch + quantized.Step) * p.set.ValueBytes())
	if !p.keepsPanels {
		p.packed = s.take(p.depth * width)
	}
	if p.filter.Type == dtype.Int4 || p.isGradient && p.filter.blocks() > 1 {
		p.widened = s.take(p.depth * width)
	}
	if paddedChannels(p.panels) > p.out {
		p.ragged = s.take(pixels * width * p.resultBytes())
	}
	p.paddedBias = s.take(int(dtype.Float32.Bytes(width)))
	if p.filter.hasZeroPoints() {
		p.rowSums = s.take(int(dtype.Float32.Bytes(pixels * p.set.PanelWidth(1))))
	}
}
