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
	panels := k.panels
	if k.splitsPanels {
		panels = k.ownPanels(r)
	} else {
		row, end = r.Range(end)
	}
	for row < end && len(panels) > 0 {
		b := nextBand(row, end, k.rows.out, k.bandRows)
		k.runBand(r, b, panels)
		row += b.rows
	}
}

// ownPanels returns a partition's panels. A narrow last one goes with the one before, as dots need whole blocks.
func (k *productKernel) ownPanels(r *backend.Run) []panel {
	from, to := r.Range(k.widePanels)
	if from < to && to == k.widePanels {
		to = len(k.panels)
	}
	return k.panels[from:to]
}

func (k *productKernel) runBand(r *backend.Run, b band, panels []panel) {
	var gemm quantized.GEMM // a literal would be built aside and copied, which a small layer feels
	gemm.Rows = k.t.rows[:b.rows*k.across.out]
	gemm.Segments = k.t.segments
	gemm.Depth = roundUp(k.layout.run, quantized.Step)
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
	image := k.x.Bytes(r)[b.image*k.rows.in*k.across.in*k.in:]
	staged := k.stage(k.staged.in(r), image, k.rows.window(b.first, b.rows), uint8(span[spanZeroPoint]))

	results := k.outs.Bytes(r)[(b.image*k.rows.out+b.first)*k.across.out*k.out*k.resultBytes:]
	for group := -1; len(panels) > 0; {
		if panels[0].group != group {
			group = panels[0].group
			gemm.A = staged[group*(k.in/k.groups)*k.set.ValueBytes():]
			k.sumRows(r, &gemm)
		}
		if k.usesDots {
			k.runDots(r, &gemm, panels, results)
			return
		}
		gemm.Panels = 1
		if k.keepsPanels {
			gemm.Panels = min(panels[0].alike, len(panels))
		}
		k.runPanels(r, &gemm, &panels[0], results)
		panels = panels[gemm.Panels:]
	}
}

// stage returns some rows of an image, with padding of that level, in the form that the GEMM takes. They are in dst,
// unless the image has them so already.
func (k *productKernel) stage(dst, image []uint8, rows pixelRange, padding uint8) []byte {
	columns := &k.columns
	size := k.set.ValueBytes()
	line, inside := k.across.in*k.in, columns.inside*k.in
	lines := rows.inside
	if lines*inside == (rows.before+lines+rows.after)*k.pitch && inside == line { // there is no padding
		levels := image[rows.from*line:][:lines*line]
		if k.set.TakesLevels() && k.layout.run%quantized.Step == 0 {
			return levels
		}
		k.set.Stage(dst, levels)
		return dst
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
	return dst
}

// sumRows gives a GEMM the term that the filter's zero points, if it has any, are multiplied by.
func (k *productKernel) sumRows(r *backend.Run, gemm *quantized.GEMM) {
	if k.t.ones == nil {
		return
	}
	sums := *k.t.ones
	sums.A = gemm.A
	sums.Rows = gemm.Rows
	sums.Segments = gemm.Segments
	sums.Depth = gemm.Depth
	sums.Floats = dtype.View[float32](k.rowSums.in(r))
	k.set.GEMM(&sums)
	gemm.RowParameters, gemm.RowStride = sums.Floats, sums.Stride
}

// setWeights gives a GEMM its panels from p on, of which it packs one unless the filter is kept so.
func (k *productKernel) setWeights(r *backend.Run, gemm *quantized.GEMM, p *panel) {
	gemm.B, gemm.Columns = k.packed.in(r), p.width
	switch {
	case k.keepsPanels:
		gemm.B = k.weights.Memory[p.padded*k.depth:]
	case k.isGradient:
		columns := part{rows: k.filter.rows, column: p.start, columns: p.channels}
		k.set.PackColumns(gemm.B, p.width, k.transposed.weights(k.set, columns, k.widened.in(r)))
	default:
		rows := part{row: p.start, rows: p.channels, columns: k.filter.columns}
		k.layout.packPanel(gemm.B, p.width, k.filter.weights(k.set, rows, k.widened.in(r)))
		gemm.Prefetch = k.filter.Bytes[k.filter.Type.Bytes((p.start+p.channels)*k.filter.columns):]
	}
}

// setResults tells a GEMM how to finish the channels from one on, by its index among the padded ones, and where to
// store them.
func (k *productKernel) setResults(gemm *quantized.GEMM, padded int, dst []byte, stride int) {
	t := k.t
	gemm.Base = t.base[padded:]
	gemm.Scales = t.scales[padded:]
	gemm.Terms = t.terms[padded:]
	gemm.Offsets = t.offsets[padded:]
	gemm.Clamp, gemm.Stride = t.clamp, stride
	if k.output.IsSet() {
		gemm.Levels = dst
	} else {
		gemm.Floats = dtype.View[float32](dst)
	}
}

// runDots computes the channels of some panels.
func (k *productKernel) runDots(r *backend.Run, gemm *quantized.GEMM, panels []panel, results []byte) {
	last := &panels[len(panels)-1]
	start := panels[0].start
	gemm.Depth, gemm.Columns = k.filter.columns, last.start+last.channels-start
	gemm.B = k.filter.Bytes[start*gemm.Depth:]
	k.setResults(gemm, start, results[start*k.resultBytes:], k.out)
	if k.bias != nil {
		gemm.Offsets = k.bias.At(r)[start:]
	}
	k.set.Dot(gemm)
}

// runPanels computes the channels of a GEMM's panels, from p on. A ragged panel goes through the scratch.
func (k *productKernel) runPanels(r *backend.Run, gemm *quantized.GEMM, p *panel, results []byte) {
	size := k.resultBytes
	results = results[p.start*size:]
	k.setWeights(r, gemm, p)
	if p.channels == p.width {
		k.setResults(gemm, p.padded, results, k.out)
		if k.bias != nil {
			gemm.Offsets = k.bias.At(r)[p.start:]
		}
		k.runBlocks(gemm)
		return
	}
	ragged := k.ragged.in(r)
	k.setResults(gemm, p.padded, ragged, p.width)
	if k.bias != nil {
		gemm.Offsets = dtype.View[float32](k.paddedBias.in(r))
		copied := copy(gemm.Offsets, k.bias.At(r)[p.start:][:p.channels])
		clear(gemm.Offsets[copied:])
	}
	k.runBlocks(gemm)
	rows, channels := loop{len(gemm.Rows), k.out * size, p.width * size}, loop{p.channels * size, 1, 1}
	copyLoops(results, ragged, 0, 0, rows, []loop{channels})
}

// runBlocks runs a GEMM, once for each block of terms that has scales of its own.
func (k *productKernel) runBlocks(whole *quantized.GEMM) {
	t := k.t
	if len(t.scales) == len(t.terms) {
		k.set.GEMM(whole)
		return
	}
	gemm := *whole
	gemm.Depth, gemm.Clamp = k.filter.block, nil
	for block := range k.filter.blocks() {
		first := block * gemm.Depth
		gemm.A, gemm.B = whole.A[first*k.set.ValueBytes():], whole.B[first*gemm.Columns:]
		gemm.Scales = whole.Scales[block*len(t.terms):]
		gemm.Prefetch = whole.Prefetch[min(first*gemm.Columns, len(whole.Prefetch)):]
		if first+gemm.Depth == whole.Depth {
			gemm.Clamp = whole.Clamp
		}
		k.set.GEMM(&gemm)
		// The first block has added the terms of all. The offsets serve as zeros.
		gemm.Accumulates, gemm.Terms = true, t.offsets
	}
}
