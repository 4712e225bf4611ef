package train

import (
	"slices"

	"github.com/hone/hone/backend"
	"github.com/hone/hone/internal/simd"
	"github.com/hone/hone/ir"
)

// lowering picks an algorithm for each layer. The filters that those need are derived by nodes of their own,
// which the compiler runs once after each update, or once in all for a frozen filter.
type lowering struct {
	set  *simd.Set
	load backend.Workload
	// derived lets the layers that share a filter share what is made from it.
	derived map[derivation]ir.OperandID
}

type derivation struct {
	op   ir.Op
	from ir.OperandID
}

// Lowering implements [backend.Lowerer].
func (be *Backend) Lowering(load backend.Workload) func(b *ir.Builder, node ir.Node) {
	l := &lowering{be.set, load, map[derivation]ir.OperandID{}}
	return func(b *ir.Builder, node ir.Node) {
		switch op := node.Op.(type) {
		case ir.Layer:
			l.forward(b, node, ir.FusedLayer{Layer: op})
		case ir.FusedLayer:
			l.forward(b, node, op)
		case ir.LayerGrad:
			l.backward(b, node, op)
		default:
			b.Keep(node)
		}
	}
}

func (l *lowering) derive(b *ir.Builder, op ir.Op, from ir.OperandID) ir.OperandID {
	key := derivation{op, from}
	if _, ok := l.derived[key]; !ok {
		l.derived[key] = b.Apply(op, from)
	}
	return l.derived[key]
}

// usesWinograd needs one filter and bias for all samples, and samples to spread their transforms over.
func (l *lowering) usesWinograd(b *ir.Builder, g geometry, x ir.OperandID, parameters ...ir.OperandID) bool {
	return b.Scope(x) == ir.PerSample && b.Scope(parameters...) != ir.PerSample && winogradPays(l.set, g, l.load)
}

func (l *lowering) forward(b *ir.Builder, node ir.Node, op ir.FusedLayer) {
	x, filter, bias := node.In[0], node.In[1], node.Input(2)
	g := newGeometry(op.Layer, b.Shape(x), b.Shape(filter), b.Shape(node.Out[0]))
	layer := lowered{op.Name(), l.set, g, (*simd.Range)(op.Clamp), 0}
	_, adjoint := op.Layer.(ir.TransposeConv2D)
	if adjoint {
		filter = l.derive(b, flipFilter{l.set, g}, filter)
	}
	if adjoint || !l.usesWinograd(b, g, x, filter, bias) {
		b.Emit(direct{layer, adjoint}, []ir.OperandID{x, filter, bias, node.Input(3)}, node.Out...)
		return
	}
	filter = l.derive(b, winogradFilter{l.set, g.variant(), g.in, g.out, g.filterLayout(l.set)}, filter)
	b.Emit(winograd{layer}, []ir.OperandID{x, filter, bias, node.Input(3)}, node.Out...)
}

func (l *lowering) backward(b *ir.Builder, node ir.Node, op ir.LayerGrad) {
	x, filter, dy := node.In[0], node.In[1], node.In[2]
	dx, dFilter, dBias := node.Out[outX], node.Out[outFilter], node.Out[outBias]
	g := newGeometry(op.Layer, b.Shape(x), b.Shape(filter), b.Shape(dy))
	layer := lowered{op.Name(), l.set, g, (*simd.Range)(op.Gate), 0}
	fast := l.usesWinograd(b, g, x, filter, dBias)
	// summed says that the filter trains, and that samples differ in the input alone.
	summed := dFilter != ir.None && b.Scope(x) == ir.PerSample && b.Scope(dFilter, dBias) == ir.Summed
	if dx != ir.None && summed && g.transposes(l.set, l.load) {
		layer.name += "Input"
		l.backward(b, ir.Node{In: node.In[:3], Out: []ir.OperandID{ir.None, dFilter, dBias}}, ir.LayerGrad{Layer: op.Layer})
		b.Emit(transposedGrad{layer, roundUp(g.images*l.load.MicroBatch, lineFloats)}, []ir.OperandID{x, filter, dy, node.Input(3)}, dx)
		return
	}
	if dFilter == ir.None && op.Gate == nil {
		x = ir.None // so that it need not be kept
	}
	switch {
	case dx == ir.None:
		filter = ir.None
	case fast:
		filter = l.derive(b, winogradFilter{l.set, g.variant(), g.out, g.in, nil}, l.derive(b, flipFilter{l.set, g}, filter))
	case !g.depthwise:
		filter = l.derive(b, flipFilter{l.set, g}, filter)
	}
	in, out := []ir.OperandID{x, filter, dy, node.Input(3)}, slices.Clone(node.Out)
	if fast && dFilter != ir.None {
		out[outFilter] = b.Operand(ir.Operand{Shape: ir.Shape{positions, g.in, g.out}, Scope: ir.Summed})
	}
	if summed {
		layer.partials = partialsFor(g, b.Shape(out[outFilter]).Size(), l.load)
	}
	switch {
	case fast:
		emitGrad(b, winogradGrad{layer}, layer.partials, nil, in, out)
	case dx != ir.None && dFilter != ir.None && g.backprops():
		emitGrad(b, depthwiseGrad{layer}, layer.partials, nil, in, out)
	default:
		emitGrad(b, directGrad{layer}, layer.partials, g.filterLayout(l.set), in, out)
	}
	if out[outFilter] != dFilter {
		b.Emit(winogradFilterGrad{l.set, g.variant(), g.in, g.out, g.filterLayout(l.set)}, out[outFilter:][:1], dFilter)
	}
}
