package integer

import (
	"github.com/hone/hone/backend"
	"github.com/hone/hone/dtype"
	"github.com/hone/hone/internal/simd/quantized"
)

// productKernel is a product bound to its tensors. bias and spans may be nil.
type productKernel struct {
	*product
	t                             *tables
	x, weights, bias, spans, outs *backend.Tensor
}

func (p *product) bind(b *backend.Binding) backend.Kernel {
	k := &productKernel{
		product: p, t: p.tables(), outs: b.Out[0],
		x: b.In[productLevels], weights: b.In[productFilter], bias: b.In[productBias], spans: b.In[productSpans],
	}
	// With few rows, the time goes into reading the filter.
	const leastRows = 4
	rows := max(float64(k.outs.Size/p.out), leastRows/float64(b.Samples))
	return newKernel(b, rows*float64(p.out)*float64(p.depth), productsPerPart, k.run)
}

func (k *productKernel) run(r *backend.Run) {
	row, end := 0, r.Count*k.images*k.down.out
	down := k.down
	if k.joinsImages() {
		down = flatAxis(end)
	}
	panels := k.panels
	if k.splitsPanels {
		from, to := r.Range(len(panels))
		panels = panels[from:to]
	} else {
		row, end = r.Range(end)
	}
	for row < end && len(panels) > 0 {
		b := nextBand(row, end, down.out, k.bandRows)
		if whole := b.rows / k.set.TileRows() * k.set.TileRows(); k.across.out == 1 && whole > 0 && row+b.rows < end {
			b.rows = whole
		}
		k.runBand(r, down, b, panels)
		row += b.rows
	}
}

func (k *productKernel) runBand(r *backend.Run, down axis, b band, panels []panel) {
	gemm := quantized.GEMM{
		Rows: k.t.rows[:b.rows*k.across.out], Segments: k.t.segments, Depth: k.depth / len(k.t.segments),
	}
	span := k.t.span[:]
	switch {
	case k.spans != nil && k.isDense:
		span = k.spans.At(r)[b.first*spanParameters:]
		gemm.RowStride = spanParameters
	case k.spans != nil:
		span = k.spans.At(r)[b.image*spanParameters:]
	}
	if !k.output.IsSet() {
		gemm.RowParameters = span
	}
	staged := k.staged.in(r)
	image := k.x.Bytes(r)[b.image*down.in*k.across.in*k.in:]
	k.stage(staged, image, down.window(b.first, b.rows), uint8(span[spanZeroPoint]))

	results := k.outs.Bytes(r)[(b.image*down.out+b.first)*k.across.out*k.out*k.resultBytes():]
	group := -1
	for i := range panels {
		p := &panels[i]
		if p.group != group {
			group = p.group
			gemm.A = staged[group*(k.in/k.groups)*k.set.ValueBytes():]
			k.sumRows(r, &gemm)
		}
		k.runPanel(r, &gemm, p, results[p.start*k.resultBytes():])
	}
}

// stage writes some rows of an image, with padding of that level, in the form that the GEMM takes.
func (k *productKernel) stage(dst, image []uint8, rows pixelRange, padding uint8) {
	columns := k.across.window(0, k.across.out)
	size := k.set.ValueBytes()
	line, inside := k.across.in*k.in, columns.inside*k.in
	lines := rows.inside
	if inside == line && line == k.pitch { // the rows run on from each other
		inside *= lines
		lines = min(lines, 1)
	}
	// The padding after one row and that before the next are one run.
	done := 0
	for row := range lines {
		start := (rows.before+row)*k.pitch + columns.before*k.in
		k.set.StageRepeated(dst[done*size:], padding, start-done)
		k.set.Stage(dst[start*size:], image[(rows.from+row)*line:][:inside])
		done = start + inside
	}
	k.set.StageRepeated(dst[done*size:], padding, (rows.before+rows.inside+rows.after)*k.pitch-done)
}

// sumRows gives a GEMM the term that the filter's zero points, if it has any, are multiplied by.
func (k *productKernel) sumRows(r *backend.Run, gemm *quantized.GEMM) {
	if k.t.ones == nil {
		return
	}
	sums := *k.t.ones
	sums.A, sums.Rows, sums.Segments, sums.Depth = gemm.A, gemm.Rows, gemm.Segments, gemm.Depth
	sums.Floats = dtype.View[float32](k.rowSums.in(r))
	k.set.GEMM(&sums)
	gemm.RowParameters, gemm.RowStride = sums.Floats, sums.Stride
}

// packedPanel returns a panel of the filter, which it packs unless the filter is kept so.
func (k *productKernel) packedPanel(r *backend.Run, p *panel) []byte {
	if k.keepsPanels {
		return k.weights.Memory[p.padded*k.depth:]
	}
	packed := k.packed.in(r)
	if k.isGradient {
		columns := part{rows: k.filter.rows, column: p.start, columns: p.channels}
		k.set.PackColumns(packed, p.width, k.transposed.weights(k.set, columns, k.widened.in(r)))
		return packed
	}
	rows := part{row: p.start, rows: p.channels, columns: k.filter.columns}
	k.layout.packPanel(packed, p.width, k.filter.weights(k.set, rows, k.widened.in(r)))
	return packed
}

// runPanel computes a panel's channels of a band. results starts with the first of them.
func (k *productKernel) runPanel(r *backend.Run, gemm *quantized.GEMM, p *panel, results []byte) {
	gemm.B, gemm.Columns = k.packedPanel(r, p), p.width
	gemm.Scales, gemm.Terms, gemm.Clamp = k.t.scales[p.padded:], k.t.terms[p.padded:], k.t.clamp
	dst := results
	gemm.Stride = k.out
	if p.channels < p.width {
		dst = k.ragged.in(r)
		gemm.Stride = p.width
	}
	if k.output.IsSet() {
		gemm.Base, gemm.Offsets, gemm.Levels = k.t.base[p.padded:], k.t.offsets[p.padded:], dst
		k.set.GEMM(gemm)
	} else {
		gemm.Offsets, gemm.Floats = k.panelBias(r, p), dtype.View[float32](dst)
		k.runBlocks(gemm)
	}
	if p.channels < p.width {
		size := k.resultBytes()
		copyLoops(results, dst, 0, 0, loop{len(gemm.Rows), k.out * size, p.width * size}, []loop{{p.channels * size, 1, 1}})
	}
}

// panelBias returns the bias of a panel's channels and of its padding.
func (k *productKernel) panelBias(r *backend.Run, p *panel) []float32 {
	if k.bias != nil && p.channels == p.width {
		return k.bias.At(r)[p.start:]
	}
	padded := dtype.View[float32](k.paddedBias.in(r))
	clear(padded)
	if k.bias != nil {
		copy(padded, k.bias.At(r)[p.start:][:p.channels])
	}
	return padded
}

// noTerms stands for the terms of each block but the first, which has those of all.
var noTerms [quantized.MaxColumns]float32

// runBlocks runs a GEMM that gives floats, once for each block of terms that has scales of its own.
func (k *productKernel) runBlocks(whole *quantized.GEMM) {
	blocks := len(k.t.scales) / len(k.t.terms)
	if blocks == 1 {
		k.set.GEMM(whole)
		return
	}
	gemm := *whole
	gemm.Depth, gemm.Clamp = k.filter.block, nil
	for block := range blocks {
		first := block * gemm.Depth
		gemm.A, gemm.B = whole.A[first*k.set.ValueBytes():], whole.B[first*gemm.Columns:]
		gemm.Scales = whole.Scales[block*len(k.t.terms):]
		if block == blocks-1 {
			gemm.Clamp = whole.Clamp
		}
		k.set.GEMM(&gemm)
		gemm.Accumulates, gemm.Terms = true, noTerms[:]
	}
}
