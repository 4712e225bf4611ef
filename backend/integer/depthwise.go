package integer

import (
	"math"

	"github.com/hone/hone/backend"
	"github.com/hone/hone/dtype"
	"github.com/hone/hone/internal/simd"
	"github.com/hone/hone/internal/simd/quantized"
	"github.com/hone/hone/ir"
)

// depthwise is a depthwise convolution from levels to levels. It takes its small filter as floats.
type depthwise struct {
	geometry
	set      *quantized.Set
	rounding quantized.Rounding
	// block is the number of channels that are staged together, and bandRows the most output rows.
	block, bandRows int
	// pitch is the floats in a staged row.
	pitch int
}

// stagedFloatBytes is about what the staged image of a band may take, so that it stays in the first-level cache.
const stagedFloatBytes = 20 << 10

func newDepthwise(set *quantized.Set, g *ir.Graph, node ir.Node, window ir.Window, bounds ir.Clamp) implementation {
	x, filter := node.In[ir.LayerInput], &g.Operands[node.In[ir.LayerFilter]]
	if !hasLevels(g, x) || !filter.IsConstant() || !isConstantOrNone(g, node.Input(ir.LayerBias)) {
		return nil
	}
	op := &depthwise{
		geometry: newGeometry(window, filter.Shape[1], filter.Shape[2], g.Shape(x), g.Shape(node.Out[0])),
		rounding: roundingOf(g.Operands[node.Out[0]].Quant, bounds),
	}
	op.set = set.Fitted(op.out)
	op.block = op.set.BlockWidth(op.out)
	hasKernel := op.in == op.out && op.out >= quantized.MinColumns && op.across.Stride <= quantized.MaxDepthwiseStride
	if !hasKernel || !op.fitsScratch(op.block) {
		return nil
	}
	op.pitch = op.across.reach(op.across.out) * op.block
	// A band also has enough rows to repay the staging of those that it shares with its neighbours.
	shared := max(op.down.reach(1)-op.down.Stride, 0)
	fitting := (stagedFloatBytes/(4*op.pitch) - shared) / op.down.Stride
	op.bandRows = min(max(fitting, 2*shared/op.down.Stride, 1), op.down.out)
	return op
}

func isConstantOrNone(g *ir.Graph, id ir.OperandID) bool {
	return id == ir.None || g.Operands[id].IsConstant()
}

func (op *depthwise) needs() backend.Needs {
	staged := dtype.Float32.Bytes(op.down.reach(op.bandRows) * op.pitch)
	return backend.Needs{InTypes: oneOfLevels, OutTypes: oneOfLevels, Scratch: int(staged)}
}

func (op *depthwise) bind(b *backend.Binding) backend.Kernel {
	k := &depthwiseKernel{depthwise: op, x: b.In[ir.LayerInput], filter: b.In[ir.LayerFilter], y: b.Out[0]}
	k.scale = k.x.Quant.Scale * op.rounding.Factor
	var bias []float32
	if tensor := b.Input(ir.LayerBias); tensor != nil {
		bias = tensor.Values()
	}
	k.offsets = levelOffsets(bias, op.out, op.rounding)
	largestSum := float64(op.taps()) * ir.Levels * largest(k.filter.Values())
	k.clamp = clampFor(op.rounding, largestSum*float64(k.scale)+largest(k.offsets))
	for tap := range op.taps() {
		row, column := tap/op.across.taps*op.down.Dilation, tap%op.across.taps*op.across.Dilation
		k.tapOffsets = append(k.tapOffsets, int32(4*(row*op.pitch+column*op.block)))
	}
	return newKernel(b, float64(k.y.Size)*float64(op.taps()), tapsPerPart, k.run)
}

// levelOffsets returns what is added to each channel's scaled sum, to give its level. bias may be nil.
func levelOffsets(bias []float32, channels int, rounding quantized.Rounding) []float32 {
	offsets := make([]float32, channels)
	copy(offsets, bias)
	for i, x := range offsets {
		offsets[i] = float32(x*rounding.Factor) + rounding.Offset
	}
	return offsets
}

// clampFor returns the clamp of a kernel whose results have at most that magnitude. It is nil where saturating to a
// byte does the same.
func clampFor(rounding quantized.Rounding, magnitude float64) *simd.Range {
	if rounding.Bounds.Min < 1 && rounding.Bounds.Max >= ir.Levels-1 && magnitude < math.MaxInt32/2 {
		return nil
	}
	return &rounding.Bounds
}

func largest(values []float32) (magnitude float64) {
	for _, x := range values {
		magnitude = max(magnitude, math.Abs(float64(x)))
	}
	return magnitude
}

// depthwiseKernel is a depthwise layer bound to its tensors.
type depthwiseKernel struct {
	*depthwise
	x, filter, y *backend.Tensor
	// scale is the input's over the output's.
	scale      float32
	offsets    []float32
	clamp      *simd.Range
	tapOffsets []int32
}

func (k *depthwiseKernel) run(r *backend.Run) {
	row, end := r.Range(r.Count * k.images * k.down.out)
	for row < end {
		b := nextBand(row, end, k.down.out, k.bandRows)
		k.runBand(r, b)
		row += b.rows
	}
}

// runBand goes through the blocks of channels. They all share the staged image's padding.
func (k *depthwiseKernel) runBand(r *backend.Run, b band) {
	rows, columns := k.down.window(b.first, b.rows), &k.columns
	staged := r.FloatScratch()[:k.down.reach(b.rows)*k.pitch]
	k.clearPadding(staged, rows)
	x := k.x.Bytes(r)[(b.image*k.down.in+rows.from)*k.across.in*k.in:]
	y := k.y.Bytes(r)[(b.image*k.down.out+b.first)*k.across.out*k.out:]
	src := quantized.Image{
		Rows: rows.inside, Pixels: columns.inside, Channels: k.block, RowStride: k.across.in * k.in, PixelStride: k.in,
	}
	p := quantized.Depthwise{
		Src: staged, Stride: k.across.Stride, RowStride: k.down.Stride * k.pitch, Taps: k.tapOffsets,
		FilterStride: k.out, Clamp: k.clamp,
		Dst: quantized.Image{
			Rows: b.rows, Pixels: k.across.out, Channels: k.block, RowStride: k.across.out * k.out, PixelStride: k.out,
		},
	}
	filter := k.filter.At(r)
	for next := 0; next < k.out; next += k.block {
		channel := min(next, k.out-k.block) // a ragged last block overlaps the one before
		if src.Rows > 0 && src.Pixels > 0 {
			src.Levels = x[channel:]
			inside := staged[rows.before*k.pitch+columns.before*k.block:]
			k.set.DequantizeImage(inside, k.pitch, &src, k.scale, float32(k.x.Quant.ZeroPoint))
		}
		p.Filter = filter[channel:]
		p.Offsets = k.offsets[channel:]
		p.Dst.Levels = y[channel:]
		k.set.Depthwise(&p)
	}
}

func (k *depthwiseKernel) clearPadding(staged []float32, rows pixelRange) {
	columns := &k.columns
	if rows.inside*columns.inside*k.block == len(staged) {
		return
	}
	// The padding after one row and that before the next are one run.
	start := 0
	for row := rows.before; row < rows.before+rows.inside; row++ {
		inside := row*k.pitch + columns.before*k.block
		clear(staged[start:inside])
		start = inside + columns.inside*k.block
	}
	clear(staged[start:])
}
