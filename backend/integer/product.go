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
// A filter is held once, in the file's own bytes: a panel is packed from those as it is needed, and a few rows are
// multiplied by them directly. Only a small filter, which the kernels that pack do not suit, keeps its panels.
type product struct {
	layer
	set *quantized.Set
	// transposed is nil except in a gradient.
	transposed *transposedFilter

	// widePanels is the number of panels, less a last one that is narrower than the first.
	panels     []panel
	widePanels int
	layout     panelLayout
	// keepsPanels says that the filter lies in that layout, and usesDots that it needs no panels.
	keepsPanels, usesDots bool
	// depth is the padded number of terms in a sum.
	depth int

	// rows is the axis that bands cut. Without a window or parameters for each image, it runs through a micro-batch.
	rows axis
	// resultBytes is the size of an element of the output.
	resultBytes int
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
	// A filter of up to smallFilterBytes keeps its panels. For one pixel at a time the bound is smallDenseBytes, as
	// the dot kernels take longer to add up their lanes than to multiply such short rows.
	smallFilterBytes = 16 << 10
	smallDenseBytes  = 96 << 10
	// Up to fewPixels at a time are multiplied by a larger one without packing it.
	fewPixels = 12
)

// newProduct takes the bias of a layer that gives levels, or nil.
func newProduct(set *quantized.Set, l layer, bias []float32, load backend.Workload) *product {
	p := &product{layer: l, set: set.Fitted(l.out / l.groups)}
	p.panels = panelsOf(p.set, l.out, l.groups)
	p.widePanels = len(p.panels)
	if p.panels[p.widePanels-1].channels < p.panels[0].channels {
		p.widePanels--
	}
	p.pitch = l.across.reach(l.across.out) * l.in
	p.layout = panelLayout{set: p.set, groups: l.groups, run: p.runLength(), unsigned: l.filter.Type == dtype.Uint8}
	p.depth = p.layout.depth(l.taps() * l.in / l.groups)
	p.rows = l.down
	if l.isPointwise() && (l.isDense || l.input.IsSet()) {
		p.rows = flatAxis(l.down.out * l.images * load.MicroBatch)
	}
	p.resultBytes = 1
	if !l.output.IsSet() {
		p.resultBytes = int(dtype.Float32.Bytes(1))
	}
	rows := p.rows.out
	pixels := rows * l.across.out
	if l.isGradient {
		p.transposed = newTransposedFilter(p.set, l.filter)
	} else {
		bytes := len(l.filter.Bytes)
		isSmall := bytes <= smallFilterBytes || pixels == 1 && bytes <= smallDenseBytes
		p.keepsPanels = isSmall && l.filter.Type != dtype.Int4 && l.filter.blocks() == 1
		p.usesDots = !p.keepsPanels && pixels <= fewPixels && p.suitsDots()
	}
	p.splitsPanels = p.widePanels >= load.Parts && (pixels < l.out || rows < load.Parts)
	p.bandRows = min(p.idealBandRows(), rows)
	p.planScratch()
	p.tables = sync.OnceValue(func() *tables { return newTables(p, bias) })
	return p
}

// runLength is the number of a sum's terms whose activations lie together: a tap, a row of the window, or all of it.
func (p *product) runLength() int {
	row := p.across.taps * p.in
	switch {
	case p.groups > 1 || p.across.Dilation > 1:
		return p.in / p.groups
	case row < p.pitch || p.down.Dilation > 1:
		return row
	}
	return p.down.taps * row
}

// suitsDots reports whether the filter is plain int8, and its rows are whole runs. Each worker may have just one panel.
func (p *product) suitsDots() bool {
	f := p.filter
	isPlain := f.Type == dtype.Int8 && f.blocks() == 1 && p.groups == 1
	return isPlain && p.layout.run == f.columns && p.set.HasDot(f.columns, p.panels[0].channels)
}

func (p *product) idealBandRows() int {
	stagedBytes := p.down.Stride * p.pitch * p.set.ValueBytes()
	rows := bandBytes / (stagedBytes + p.across.out*p.out*p.resultBytes)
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
	if !p.keepsPanels && !p.usesDots {
		p.packed = s.take(p.depth * width)
	}
	if p.filter.Type == dtype.Int4 || p.isGradient && p.filter.blocks() > 1 {
		p.widened = s.take(p.depth * width)
	}
	if paddedChannels(p.panels) > p.out {
		p.ragged = s.take(pixels * width * p.resultBytes)
	}
	if !p.output.IsSet() {
		p.paddedBias = s.take(int(dtype.Float32.Bytes(width)))
	}
	if p.filter.hasZeroPoints() {
		p.rowSums = s.take(int(dtype.Float32.Bytes(pixels * p.set.PanelWidth(1))))
	}
}
