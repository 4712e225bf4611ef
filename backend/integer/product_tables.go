package integer

import (
	"slices"

	"github.com/hone/hone/internal/simd"
	"github.com/hone/hone/internal/simd/quantized"
	"github.com/hone/hone/ir"
)

// tables is what a product's kernels look up.
type tables struct {
	// rows has where each output pixel of a band starts in the staged input, and segments each run of its terms.
	rows, segments []int32
	// These have an entry for each padded channel, and scales has them for each block in turn. See [quantized.GEMM].
	// Where the results are floats, base and offsets are zeros.
	base                   []int32
	scales, terms, offsets []float32
	clamp                  *simd.Range
	// span describes an input that has its own QuantParams.
	span [spanParameters]float32
	// ones is the GEMM that sums each row's activations, less its operands. It is nil unless the filter has zero
	// points.
	ones *quantized.GEMM
}

func newTables(p *product, bias []float32) *tables {
	t := &tables{}
	valueBytes := p.set.ValueBytes()
	for pixel := range p.bandRows * p.across.out {
		row, column := pixel/p.across.out*p.down.Stride, pixel%p.across.out*p.across.Stride
		t.rows = append(t.rows, int32((row*p.pitch+column*p.in)*valueBytes))
	}
	tapsInRun := p.layout.run / (p.in / p.groups)
	for tap := 0; tap < p.taps(); tap += tapsInRun {
		row, column := tap/p.across.taps*p.down.Dilation, tap%p.across.taps*p.across.Dilation
		t.segments = append(t.segments, int32((row*p.pitch+column*p.in)*valueBytes))
	}
	describeSpan(p.set, t.span[:], p.input)

	channels := paddedChannels(p.panels)
	t.base = make([]int32, channels)
	t.terms = make([]float32, channels)
	t.offsets = make([]float32, channels)
	switch {
	case p.isGradient:
		t.scales = slices.Repeat([]float32{1}, channels)
		copy(t.terms, p.transposed.columnSums())
	case p.output.IsSet():
		t.scaleToLevels(p, bias)
	default:
		t.scaleToFloats(p)
	}
	return t
}

// eachChannel visits the output channels, with the index of each among the padded ones and its blocks' sums.
func (p *product) eachChannel(visit func(channel, padded int, sums []int32)) {
	var sums []int32
	scratch := make([]byte, p.filter.columns)
	for _, panel := range p.panels {
		for i := range panel.channels {
			sums = p.filter.blockSums(p.set, sums, panel.start+i, scratch)
			visit(panel.start+i, panel.padded+i, sums)
		}
	}
}

// scaleToFloats leaves the input's scale and zero point to the parameters of each row.
func (t *tables) scaleToFloats(p *product) {
	channels := len(t.terms)
	t.scales = make([]float32, p.filter.blocks()*channels)
	p.eachChannel(func(channel, padded int, sums []int32) {
		term := 0.0
		for block, sum := range sums {
			scale, _ := p.filter.parameters(channel, block)
			t.scales[block*channels+padded] = scale
			term += float64(scale) * float64(sum)
		}
		t.terms[padded] = float32(term)
	})
	if p.bounds != ir.Unbounded() {
		t.clamp = (*simd.Range)(&p.bounds)
	}
}

// scaleToLevels works all three quantizations and the bias into the tables.
func (t *tables) scaleToLevels(p *product, bias []float32) {
	t.scales = make([]float32, len(t.terms))
	rounding := roundingOf(p.output, p.bounds)
	offsets := levelOffsets(bias, p.out, rounding)
	p.eachChannel(func(channel, padded int, sums []int32) {
		scale, zeroPoint := p.filter.parameters(channel, 0)
		t.base[padded] = int32(t.span[spanTerm]) * sums[0]
		t.scales[padded] = float32(float64(p.input.Scale) * float64(scale) / float64(p.output.Scale))
		t.terms[padded] = float32(-zeroPoint)
		t.offsets[padded] = offsets[channel]
	})
	largestSum := float64(p.depth) * ir.Levels * ir.Levels
	t.clamp = clampFor(rounding, largestSum*largest(t.scales)+largest(t.offsets))
	if p.filter.hasZeroPoints() {
		t.ones = newRowSummer(p, t.span[spanTerm])
	}
}

// newRowSummer returns a GEMM whose every column is the sum of a row's levels, each less the input's zero point.
func newRowSummer(p *product, spanTerm float32) *quantized.GEMM {
	width, terms := p.set.PanelWidth(1), p.filter.columns
	packed := make([]byte, p.depth*width)
	weights := quantized.Weights{Data: slices.Repeat([]byte{1}, terms), Rows: width, Columns: terms}
	p.layout.packPanel(packed, width, weights)
	return &quantized.GEMM{
		B: packed, Columns: width, Panels: 1, Base: make([]int32, width),
		Stride: width, RowParameters: []float32{1, spanTerm},
		Scales:  slices.Repeat([]float32{1}, width),
		Terms:   slices.Repeat([]float32{float32(terms)}, width),
		Offsets: make([]float32, width),
	}
}
