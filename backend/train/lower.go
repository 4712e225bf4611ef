package train

import (
	"github.com/hone/hone/backend"
	"github.com/hone/hone/internal/simd"
	"github.com/hone/hone/ir"
)

// lowering picks an algorithm for each layer. The forms of the filter that those read are made by nodes of their own,
// which the compiler runs once after each update, or once in all for a frozen filter.
type lowering struct {
	isa   *simd.ISA
	cache cache
	load  backend.Workload
	// repacked lets the layers that share a filter share what is made from it.
	repacked map[repacking]ir.OperandID
}

// repacking is an op applied to a filter or a bias. The op must be comparable.
type repacking struct {
	op      ir.Op
	weights ir.OperandID
}

// Lowering implements [backend.Lowerer].
func (be *Backend) Lowering(load backend.Workload) func(b *ir.Builder, node ir.Node) {
	l := &lowering{isa: be.isa, cache: be.cache, load: load, repacked: map[repacking]ir.OperandID{}}
	return func(b *ir.Builder, node ir.Node) {
		switch op := node.Op.(type) {
		case ir.Layer:
			l.forward(b, ir.FusedLayer{Layer: op}, layerOperandsOf(node))
		case ir.FusedLayer:
			l.forward(b, op, layerOperandsOf(node))
		case ir.LayerGrad:
			l.backward(b, op, gradOperandsOf(node))
		default:
			b.Keep(node)
		}
	}
}

// layerOperands are the operands of a forward pass. bias and residual may be None.
type layerOperands struct{ x, filter, bias, residual, y ir.OperandID }

func layerOperandsOf(node ir.Node) layerOperands {
	return layerOperands{
		x:        node.In[ir.LayerInput],
		filter:   node.In[ir.LayerFilter],
		bias:     node.Input(ir.LayerBias),
		residual: node.Input(ir.LayerResidual),
		y:        node.Out[0],
	}
}

func (o layerOperands) inputs() []ir.OperandID {
	return []ir.OperandID{o.x, o.filter, o.bias, o.residual}
}

// gradOperands are the operands of a layer's gradient. residual is added to dx. It and the outputs may be None.
type gradOperands struct{ x, filter, dy, residual, dx, dFilter, dBias ir.OperandID }

func gradOperandsOf(node ir.Node) gradOperands {
	return gradOperands{
		x:        node.In[ir.LayerGradInput],
		filter:   node.In[ir.LayerGradFilter],
		dy:       node.In[ir.LayerGradUpstream],
		residual: node.Input(ir.LayerGradResidual),
		dx:       node.Out[ir.InputGradient],
		dFilter:  node.Out[ir.FilterGradient],
		dBias:    node.Out[ir.BiasGradient],
	}
}

func (o gradOperands) inputs() []ir.OperandID  { return []ir.OperandID{o.x, o.filter, o.dy, o.residual} }
func (o gradOperands) outputs() []ir.OperandID { return []ir.OperandID{o.dx, o.dFilter, o.dBias} }

// weightsOnly returns the operands without the input's gradient.
func (o gradOperands) weightsOnly() gradOperands {
	o.dx, o.residual = ir.None, ir.None
	return o
}

// inputOnly returns the operands without the weights' gradients.
func (o gradOperands) inputOnly() gradOperands {
	o.dFilter, o.dBias = ir.None, ir.None
	return o
}

// repack returns op applied to a filter or a bias, and emits that node only the first time.
func (l *lowering) repack(b *ir.Builder, op ir.Op, weights ir.OperandID) ir.OperandID {
	key := repacking{op, weights}
	if _, ok := l.repacked[key]; !ok {
		l.repacked[key] = b.Apply(op, weights)
	}
	return l.repacked[key]
}

// canRepack reports whether a layer has one filter and bias for all samples, and samples to spread the cost of
// repacking them over.
func canRepack(b *ir.Builder, x ir.OperandID, parameters ...ir.OperandID) bool {
	return b.Scope(x) == ir.PerSample && b.Scope(parameters...) != ir.PerSample
}

// forward emits a layer's forward pass with the first algorithm that suits it.
func (l *lowering) forward(b *ir.Builder, op ir.FusedLayer, o layerOperands) {
	g := newGeometry(op.Layer, b.Shape(o.x), b.Shape(o.filter), b.Shape(o.y))
	layer := lowered{name: op.Name(), isa: l.isa, cache: l.cache, geometry: g, clamp: (*simd.Range)(op.Clamp)}
	layer.outputs = []ir.Shape{b.Shape(o.y)}
	_, adjoint := op.Layer.(ir.TransposeConv2D)
	repacks := canRepack(b, o.x, o.filter, o.bias)
	packing := bestPacking(l.isa, g, l.load, adjoint, o.residual == ir.None)
	switch {
	case repacks && !adjoint && winogradPays(l.isa, g, l.load):
		transient := transformsEachTime(g, l.load)
		if !transient {
			o.filter = l.repack(b, forwardWinogradFilter(l.isa, g), o.filter)
		}
		b.Emit(winograd{winogradLayer{layer, transient}}, o.inputs(), o.y)
	case g.fitsSlidingWindow(), g.fitsNarrowWindow(l.isa) && o.residual == ir.None:
		b.Emit(slidingWindow{layer}, o.inputs(), o.y)
	case repacks && packing.pixels > 1:
		l.emitPacked(b, packing, layer.name, layer.clamp, o)
	default:
		if adjoint {
			o.filter = l.repack(b, flipFilter{l.isa, g}, o.filter)
		}
		b.Emit(direct{layer, adjoint}, o.inputs(), o.y)
	}
}

// backward emits a layer's gradients. Where the input's and the weights' suit different algorithms, it splits the
// node and is called again for one half.
func (l *lowering) backward(b *ir.Builder, op ir.LayerGrad, o gradOperands) {
	g := newGeometry(op.Layer, b.Shape(o.x), b.Shape(o.filter), b.Shape(o.dy))
	repacks := canRepack(b, o.x, o.filter, o.dBias)
	useWinograd := repacks && winogradPays(l.isa, g, l.load)
	if repacks && !useWinograd && b.Scope(o.dy) == ir.PerSample {
		packing := bestPacking(l.isa, g, l.load, false, true)
		if packing.pixels > 1 && o.dFilter != ir.None {
			l.emitPackedWeightGrads(b, packing, op.Name(), o)
			if o.dx != ir.None {
				l.backward(b, op, o.inputOnly())
			}
			return
		}
		packing = bestPacking(l.isa, g, l.load, true, o.residual == ir.None)
		if packing.pixels > 1 && o.dx != ir.None {
			l.backwardWeights(b, op, o)
			l.emitPackedInputGrad(b, packing, op, o)
			return
		}
	}
	layer := lowered{name: op.Name(), isa: l.isa, cache: l.cache, geometry: g, clamp: (*simd.Range)(op.Gate)}
	if o.dx != ir.None && sumsOverSamples(b, o) && g.transposesRows(l.isa, l.load) {
		l.backwardWeights(b, op, o)
		layer.name += "Input"
		layer.outputs = b.Shapes(o.inputOnly().outputs())
		pitch := roundUp(g.images*l.load.MicroBatch, lineFloats)
		b.Emit(transposedGrad{layer, pitch}, o.inputs(), o.dx)
		return
	}
	l.emitUnsplitGrad(b, layer, useWinograd, o)
}

// backwardWeights emits the gradients of a layer's weights alone, if any is wanted.
func (l *lowering) backwardWeights(b *ir.Builder, op ir.LayerGrad, o gradOperands) {
	if o.dFilter != ir.None || o.dBias != ir.None {
		l.backward(b, ir.LayerGrad{Layer: op.Layer}, o.weightsOnly())
	}
}

// sumsOverSamples reports whether a layer's filter trains, and its samples differ in the input alone.
func sumsOverSamples(b *ir.Builder, o gradOperands) bool {
	return o.dFilter != ir.None && b.Scope(o.x) == ir.PerSample && b.Scope(o.dFilter, o.dBias) == ir.Summed
}

// emitPackedInputGrad emits the input's gradient with pixel packing. An activation mask becomes a node of its own.
func (l *lowering) emitPackedInputGrad(b *ir.Builder, packing pixelPacking, op ir.LayerGrad, o gradOperands) {
	pass := layerOperands{x: o.dy, filter: o.filter, bias: ir.None, residual: o.residual, y: o.dx}
	if op.Gate != nil {
		pass.y = b.Operand(b.Operands[o.dx])
	}
	l.emitPacked(b, packing, op.Name(), nil, pass)
	if op.Gate != nil {
		b.Emit(ir.ClampGrad{Range: *op.Gate}, []ir.OperandID{pass.y, o.x}, o.dx)
	}
}

// emitUnsplitGrad emits one node for all the gradients that are wanted, with the repacking before and after it.
func (l *lowering) emitUnsplitGrad(b *ir.Builder, layer lowered, useWinograd bool, o gradOperands) {
	g := layer.geometry
	summed := sumsOverSamples(b, o)
	storesWinograd := useWinograd && !transformsEachTime(g, l.load)
	if o.dFilter == ir.None && layer.clamp == nil {
		o.x = ir.None // so that it need not be kept
	}
	switch {
	case o.dx == ir.None:
		o.filter = ir.None
	case storesWinograd:
		flipped := l.repack(b, flipFilter{l.isa, g}, o.filter)
		o.filter = l.repack(b, backwardWinogradFilter(l.isa, g), flipped)
	case !useWinograd && !g.depthwise:
		o.filter = l.repack(b, flipFilter{l.isa, g}, o.filter)
	}
	dFilter := o.dFilter
	if storesWinograd && dFilter != ir.None {
		o.dFilter = b.Operand(ir.Operand{Shape: ir.Shape{positions, g.in, g.out}, Scope: ir.Summed})
	}
	layer.outputs = b.Shapes(o.outputs())
	if summed {
		layer.partials = partialsFor(g, b.Shape(o.dFilter).Size(), l.load)
	}
	wantsBoth := o.dx != ir.None && o.dFilter != ir.None
	switch {
	case useWinograd:
		emitGrad(b, winogradGrad{winogradLayer{layer, !storesWinograd}}, layer.partials, nil, o)
	case g.fitsSlidingWindow() || wantsBoth && g.fitsDepthwiseBackward():
		emitGrad(b, depthwiseGrad{layer}, layer.partials, nil, o)
	default:
		emitGrad(b, directGrad{layer}, layer.partials, g.filterLayout(l.isa), o)
	}
	if o.dFilter != dFilter {
		b.Emit(winogradFilterGrad(forwardWinogradFilter(l.isa, g)), []ir.OperandID{o.dFilter}, dFilter)
	}
}
