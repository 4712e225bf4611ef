package train

import (
	"slices"

	"github.com/hone/hone/backend"
	"github.com/hone/hone/dtype"
	"github.com/hone/hone/internal/simd"
	"github.com/hone/hone/ir"
)

// A convolution with few channels leaves most of each vector empty. Pixel packing takes several neighbours in a row
// of its result for the channels of one pixel, which is the same memory. The filter then has a shifted copy for each
// of them.

// pixelPacking is a convolution's forward pass or its input gradient, written as the forward pass of a convolution
// with more channels.
type pixelPacking struct {
	layer geometry
	// backward says that the pass is the input gradient.
	backward bool
	// pixels is how many are taken as one. A packing of 1 is the layer's own pass.
	pixels int
}

// taps returns the first and the last source pixel that a packed pixel reads, relative to the start of its own.
func (p pixelPacking) taps() (first, last int) {
	a := p.layer.across
	reach := (a.taps - 1) * a.Dilation
	if p.backward {
		return -((reach - a.Before) / a.Stride), (p.pixels - 1 + a.Before) / a.Stride
	}
	return -a.Before, (p.pixels-1)*a.Stride + reach - a.Before
}

// unpacked returns the pass before packing, from its source to its result. For an input gradient, that is the layer
// with its input and output swapped.
func (p pixelPacking) unpacked() geometry {
	g := p.layer
	if p.backward {
		g.in, g.out = g.out, g.in
		g.across.in, g.across.out = g.across.out, g.across.in
		g.down.in, g.down.out = g.down.out, g.down.in
		g.down.adjoint = true
	}
	return g
}

// packed returns the convolution that computes the pass. Its rows may end beyond the result's.
func (p pixelPacking) packed() geometry {
	stride := p.pixels * p.layer.across.Stride
	if p.backward {
		stride = p.pixels / p.layer.across.Stride
	}
	first, last := p.taps()
	window := ir.AxisWindow{Stride: stride, Dilation: 1, Before: -first}
	g := p.unpacked()
	g.across = newAxis(window, last-first+1, g.across.in, ceilDiv(g.across.out, p.pixels))
	g.out *= p.pixels
	return g
}

// excess is the floats by which a packed row is longer than the result's.
func (p pixelPacking) excess() int {
	g := p.unpacked()
	return (roundUp(g.across.out, p.pixels) - g.across.out) * g.out
}

// cycles estimates the time of the pass for one training step.
func (p pixelPacking) cycles(isa *simd.ISA, load backend.Workload) float64 {
	const (
		perWeight = 4 // packing the filter after each update
		perVector = 5 // what a vector of results costs beside its multiplications
	)
	g := p.packed()
	if p.pixels == 1 {
		g = p.unpacked()
	}
	depth := float64(g.taps() * g.in)
	repacking := 0.0
	if p.pixels > 1 {
		repacking = perWeight * depth * float64(g.out)
	} else if p.backward {
		depth /= float64(g.across.Stride)
	}
	if p.backward {
		depth /= float64(g.down.Stride)
	}
	vectors := float64(ceilDiv(g.out, isa.Lanes()))
	perPixel := depth/2*max(vectors, 1.25) + vectors*perVector // a tile one vector wide is bound by its loads
	if p.excess() > 0 {
		perPixel += 2 * vectors
	}
	return repacking + float64(load.Batch)*float64(g.images*g.outPixels())*perPixel
}

// possible reports whether the packing keeps a gradient's stride in phase, and has a filter of modest size.
func (p pixelPacking) possible() bool {
	const maxWeights = 1 << 18
	g := p.layer
	if p.backward && p.pixels%g.across.Stride != 0 {
		return false
	}
	first, last := p.taps()
	return float64(last-first+1)*float64(g.down.taps)*float64(p.pixels*g.in*g.out) <= maxWeights
}

// bestPacking returns the fastest packing of a pass, which is of one pixel if no other pays. Without allowExcess,
// its rows end where the result's do.
func bestPacking(isa *simd.ISA, g geometry, load backend.Workload, backward, allowExcess bool) pixelPacking {
	if g.across == point { // a column of pixels is also a row
		g.down, g.across = point, g.down
	}
	best := pixelPacking{layer: g, backward: backward, pixels: 1}
	a := g.across
	hasWindow := a != point && a.Before <= (a.taps-1)*a.Dilation
	if load.LowMemory || !g.mixesAllChannels() || !hasWindow {
		return best
	}
	const (
		maxVectors = 4    // in a packed pixel
		margin     = 0.85 // a packing must beat this fraction of the estimate without it
	)
	result := best.unpacked()
	least := margin * best.cycles(isa, load)
	for pixels := 2; pixels*result.out <= maxVectors*isa.Lanes() && pixels <= result.across.out; pixels++ {
		p := pixelPacking{layer: g, backward: backward, pixels: pixels}
		if !p.possible() || !allowExcess && p.excess() > 0 {
			continue
		}
		if cycles := p.cycles(isa, load); cycles < least {
			best, least = p, cycles
		}
	}
	return best
}

// weightAt returns the row-major index in the layer's filter of an element of the packed one, or -1 for a zero.
func (p pixelPacking) weightAt(out, row, tap, in int) int {
	g, a := p.layer, p.layer.across
	first, _ := p.taps()
	channels := p.unpacked().out
	pixel, channel := out/channels, out%channels
	distance := first + tap + a.Before - pixel*a.Stride
	if p.backward {
		distance = pixel + a.Before - (first+tap)*a.Stride
		row = g.down.taps - 1 - row
		channel, in = in, channel
	}
	if distance < 0 || distance%a.Dilation != 0 || distance/a.Dilation >= a.taps {
		return -1
	}
	return ((channel*g.down.taps+row)*a.taps+distance/a.Dilation)*g.in + in
}

// packWeights gives the filter or the bias of a pixel packing from the layer's.
type packWeights struct {
	isa *simd.ISA
	pixelPacking
	bias bool
}

func (packWeights) Name() string { return "PackWeights" }

// shapes returns the shape of the layer's weights, by the axes of its geometry, and that of the packed ones.
func (op packWeights) shapes() (unpacked, packed ir.Shape) {
	if op.bias {
		return ir.Shape{op.unpacked().out}, ir.Shape{op.packed().out}
	}
	return op.layer.filterShape(), op.packed().filterShape()
}

func (op packWeights) Infer(in []ir.Shape) ([]ir.Shape, error) {
	unpacked, packed := op.shapes()
	return []ir.Shape{packed}, checkOnlyInput(in, unpacked.Size())
}

func (op packWeights) needs(*simd.ISA, *ir.Graph, ir.Node) backend.Needs {
	if op.bias {
		return backend.Needs{}
	}
	layouts := []ir.Layout{op.layer.filterLayout(op.isa)}
	return backend.Needs{In: layouts, Out: layouts}
}

// sources gives, for each float of the packed weights, its offset in the layer's, or -1 for a zero. The offsets are
// floats so that the filter's layout can reorder them.
func (op packWeights) sources() []float32 {
	unpacked, packed := op.shapes()
	offsets := make([]float32, unpacked.Size())
	for i := range offsets {
		offsets[i] = float32(i)
	}
	if op.bias {
		return slices.Repeat(offsets, op.pixels)
	}
	layout := op.layer.filterLayout(op.isa)
	offsetOf := make([]float32, len(offsets))
	layout.Unpack(dtype.AsBytes(offsetOf), dtype.AsBytes(offsets), unpacked)

	g := op.packed()
	rowMajor := slices.Repeat([]float32{-1}, packed.Size())
	for i := range rowMajor {
		at := op.weightAt(i/(g.taps()*g.in), i/(g.across.taps*g.in)%g.down.taps, i/g.in%g.across.taps, i%g.in)
		if at >= 0 {
			rowMajor[i] = offsetOf[at]
		}
	}
	sources := make([]float32, len(rowMajor))
	layout.Pack(dtype.AsBytes(sources), dtype.AsBytes(rowMajor), packed)
	return sources
}

// weightMove adds one float of a kernel's input to one of its output.
type weightMove struct{ dst, src int32 }

// moves lists the packed weights that are not zero, each with its source.
func (op packWeights) moves() (moves []weightMove) {
	for packed, source := range op.sources() {
		if source >= 0 {
			moves = append(moves, weightMove{dst: int32(packed), src: int32(source)})
		}
	}
	return moves
}

func (op packWeights) bind(b *binding) []backend.Kernel { return b.moveWeights(op.moves()) }

func (b *binding) moveWeights(moves []weightMove) []backend.Kernel {
	return []backend.Kernel{b.kernel(0, func(r *backend.Run) {
		dst, src := b.Out[0].At(r), b.In[0].At(r)
		if !b.Out[0].Adds(r) {
			clear(dst)
		}
		for _, move := range moves {
			dst[move.dst] += src[move.src]
		}
	})}
}

// packWeightsGrad sums the gradient of packed weights into that of the layer's, which has the given shape.
type packWeightsGrad struct {
	packWeights
	shape ir.Shape
}

func (packWeightsGrad) Name() string { return "PackWeightsGrad" }

func (op packWeightsGrad) Infer(in []ir.Shape) ([]ir.Shape, error) {
	unpacked, packed := op.shapes()
	return inferReshaped(in, packed.Size(), op.shape, unpacked.Size())
}

func (op packWeightsGrad) bind(b *binding) []backend.Kernel {
	moves := op.moves()
	for i, move := range moves {
		moves[i] = weightMove{dst: move.src, src: move.dst}
	}
	return b.moveWeights(moves)
}

// padRows pads each row of a pass's result with zeros, to the length of a packed row.
type padRows struct{ pixelPacking }

func (padRows) Name() string { return "PadRows" }

func (op padRows) Infer(in []ir.Shape) ([]ir.Shape, error) {
	return []ir.Shape{op.packed().outputShape()}, checkOnlyInput(in, op.unpacked().sizes().y)
}

func (padRows) needs(*simd.ISA, *ir.Graph, ir.Node) backend.Needs { return backend.Needs{} }

func (op padRows) bind(b *binding) []backend.Kernel { return op.copyRows(b, op.excess(), 0) }

// cropRows takes the excess off each packed row, and gives a result of the given shape.
type cropRows struct {
	pixelPacking
	shape ir.Shape
}

func (cropRows) Name() string { return "CropRows" }

func (op cropRows) Infer(in []ir.Shape) ([]ir.Shape, error) {
	return inferReshaped(in, op.packed().sizes().y, op.shape, op.unpacked().sizes().y)
}

func (cropRows) needs(*simd.ISA, *ir.Graph, ir.Node) backend.Needs { return backend.Needs{} }

func (op cropRows) bind(b *binding) []backend.Kernel { return op.copyRows(b, 0, op.excess()) }

// copyRows copies the result's rows between two tensors whose rows are longer by the given floats.
func (p pixelPacking) copyRows(b *binding, dstExcess, srcExcess int) []backend.Kernel {
	g := p.unpacked()
	rows := g.images * g.down.out
	dstLine := g.across.out*g.out + dstExcess
	srcLine := g.across.out*g.out + srcExcess
	return []backend.Kernel{b.kernel(2*float64(b.Out[0].Size), func(r *backend.Run) {
		from, to := r.Range(r.Count * rows)
		for row := from; row < to; row++ {
			dst := b.Out[0].At(r)[row*dstLine:][:dstLine]
			copied := copy(dst, b.In[0].At(r)[row*srcLine:][:srcLine])
			clear(dst[copied:])
		}
	})}
}

// emitPacked adds the nodes of a packed pass, which takes o.x to o.y. clamp may be nil.
func (l *lowering) emitPacked(b *ir.Builder, p pixelPacking, name string, clamp *simd.Range, o layerOperands) {
	o.filter = l.repack(b, packWeights{isa: l.isa, pixelPacking: p}, o.filter)
	if o.bias != ir.None {
		o.bias = l.repack(b, packWeights{isa: l.isa, pixelPacking: p, bias: true}, o.bias)
	}
	g := p.packed()
	rows := o.y
	if p.excess() > 0 {
		rows = b.Operand(ir.Operand{Shape: g.outputShape(), Scope: ir.PerSample})
	}
	layer := lowered{name: name, isa: l.isa, cache: l.cache, geometry: g, clamp: clamp}
	layer.outputs = []ir.Shape{b.Shape(rows)}
	b.Emit(direct{lowered: layer}, o.inputs(), rows)
	if rows != o.y {
		b.Emit(cropRows{p, b.Shape(o.y)}, []ir.OperandID{rows}, o.y)
	}
}

// emitPackedWeightGrads adds the nodes that give the weights' gradients of a packed forward pass.
func (l *lowering) emitPackedWeightGrads(b *ir.Builder, p pixelPacking, name string, o gradOperands) {
	g := p.packed()
	packed := o.weightsOnly()
	packed.filter = ir.None
	if p.excess() > 0 {
		packed.dy = b.Apply(padRows{p}, o.dy)
	}
	packed.dFilter = b.Operand(ir.Operand{Shape: g.filterShape(), Scope: ir.Summed})
	if o.dBias != ir.None {
		packed.dBias = b.Operand(ir.Operand{Shape: ir.Shape{g.out}, Scope: ir.Summed})
	}
	layer := lowered{name: name, isa: l.isa, cache: l.cache, geometry: g, outputs: b.Shapes(packed.outputs())}
	layer.partials = partialsFor(g, g.filterShape().Size(), l.load)
	emitGrad(b, directGrad{layer}, layer.partials, g.filterLayout(l.isa), packed)

	weights := packWeights{isa: l.isa, pixelPacking: p}
	b.Emit(packWeightsGrad{weights, b.Shape(o.dFilter)}, []ir.OperandID{packed.dFilter}, o.dFilter)
	if o.dBias != ir.None {
		weights.bias = true
		b.Emit(packWeightsGrad{weights, b.Shape(o.dBias)}, []ir.OperandID{packed.dBias}, o.dBias)
	}
}
