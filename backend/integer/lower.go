package integer

import (
	"cmp"

	"github.com/hone/hone/backend"
	"github.com/hone/hone/dtype"
	"github.com/hone/hone/internal/simd/quantized"
	"github.com/hone/hone/ir"
)

// layer is what the backend needs to know of a dense or convolution node, or of a dense layer's input gradient.
// It is comparable.
type layer struct {
	geometry
	filter filter
	groups int
	// isDense says that each row of the input is rounded on its own, and isGradient that the filter is transposed.
	isDense, isGradient bool
	// input and output are not set for floats.
	input, output ir.QuantParams
	bounds        ir.Clamp
}

// layerOf describes a node, and reports whether it is a layer that the backend runs.
func layerOf(g *ir.Graph, node ir.Node) (layer, bool) {
	l := layer{groups: 1, bounds: ir.Unbounded()}
	op, x := node.Op, node.Input(ir.LayerInput)
	hasOnlyResult := true
	switch outer := op.(type) {
	case ir.Quantized:
		op = outer.Op
		l.bounds = outer.Bounds
		l.output = g.Operands[node.Out[0]].Quant
	case ir.FusedLayer:
		op, l.bounds = outer.Layer, *cmp.Or(outer.Clamp, &l.bounds)
	case ir.LayerGrad:
		op = outer.Layer
		x = node.In[ir.LayerGradUpstream]
		l.isGradient = true
		hasOnlyResult = outer.Gate == nil && node.Out[0] != ir.None && node.Out[ir.BiasGradient] == ir.None
	}
	conv, isConv := op.(ir.Conv2D)
	_, l.isDense = op.(ir.FullyConnected)
	isProduct := l.isDense || isConv
	hasResidual := node.Input(ir.LayerResidual) != ir.None
	if !isProduct || !hasOnlyResult || hasResidual {
		return l, false
	}
	operand := &g.Operands[node.In[ir.LayerFilter]]
	f, readable := newFilter(operand)
	if !readable || g.Scope(x) != ir.PerSample {
		return l, false
	}
	l.filter = f
	if l.isGradient {
		l.geometry = flatGeometry(1, g.Shape(x).Size()/f.rows, f.rows, f.columns)
		return l, l.isDense && l.roundsInput() && f.rows <= quantized.MaxDepth
	}
	l.input = g.Operands[x].Quant
	l.geometry = flatGeometry(1, g.Shape(x).Size()/f.columns, f.columns, f.rows)
	if isConv {
		l.setWindow(conv.Window, operand.Shape, g.Shape(x), g.Shape(node.Out[0]))
	}
	return l, l.hasKernel(g, node.Input(ir.LayerBias))
}

func (l *layer) setWindow(window ir.Window, filter, x, y ir.Shape) {
	l.geometry = newGeometry(window, filter[1], filter[2], x, y)
	l.groups = l.in / filter[3]
	if l.isPointwise() {
		l.geometry = flatGeometry(l.images, l.down.out*l.across.out, l.in, l.out)
	}
}

// roundsInput reports whether the layer may, and can, take floats.
func (l *layer) roundsInput() bool {
	return l.filter.Inputs != ir.Unrounded && !l.filter.hasZeroPoints()
}

// hasKernel reports whether a forward pass can run.
func (l *layer) hasKernel(g *ir.Graph, bias ir.OperandID) bool {
	isPlainDense := l.isDense && !l.output.IsSet()
	switch {
	case !l.fitsScratch(l.in), l.filter.blocks() > 1 && !isPlainDense:
		return false
	case l.output.IsSet():
		return l.input.IsSet() && isConstantOrNone(g, bias)
	case g.Scope(bias) != ir.Shared:
		return false
	case l.input.IsSet():
		return !l.filter.hasZeroPoints()
	}
	return l.roundsInput()
}

// lowering turns each layer into a [product], after a [round] if its input is floats.
type lowering struct {
	set  *quantized.Set
	load backend.Workload
	// The time steps of a recurrent layer share a product, and the layers that read one input share its rounding.
	products map[productKey]*product
	rounded  map[roundKey][]ir.OperandID
}

type productKey struct {
	layer
	// bias is nil unless it is worked into the product's tables.
	bias *float32
}

type roundKey struct {
	x    ir.OperandID
	set  *quantized.Set
	mode ir.InputRounding
	span int
}

// Lowering implements [backend.Lowerer].
func (be *Backend) Lowering(load backend.Workload) func(b *ir.Builder, node ir.Node) {
	l := &lowering{set: be.set, load: load, products: map[productKey]*product{}, rounded: map[roundKey][]ir.OperandID{}}
	return func(b *ir.Builder, node ir.Node) {
		described, isLayer := layerOf(b.Graph, node)
		if !isLayer {
			b.Keep(node)
			return
		}
		l.lower(b, node, described)
	}
}

func (l *lowering) lower(b *ir.Builder, node ir.Node, described layer) {
	in := make([]ir.OperandID, productInputs)
	in[productLevels], in[productFilter] = node.In[ir.LayerInput], node.In[ir.LayerFilter]
	in[productBias], in[productSpans] = node.Input(ir.LayerBias), ir.None
	key := productKey{layer: described}
	var bias []float32
	if described.output.IsSet() && in[productBias] != ir.None {
		bias = b.Operands[in[productBias]].Values()
		key.bias = &bias[0]
		in[productBias] = ir.None
	}
	if l.products[key] == nil {
		l.products[key] = newProduct(l.set, described, bias, l.load)
	}
	p := l.products[key]
	switch {
	case described.isGradient:
		op := &round{set: p.set, mode: ir.Asymmetric, span: described.in, factors: p.transposed.rowScales}
		rounded := b.ApplyMulti(2, op, node.In[ir.LayerGradUpstream])
		in[productLevels] = rounded[0]
		in[productBias] = ir.None
		in[productSpans] = rounded[1]
	case !described.input.IsSet():
		rounded := l.round(b, in[productLevels], p)
		in[productLevels], in[productSpans] = rounded[0], rounded[1]
	}
	b.Emit(productOp{p, node.Op.Name(), b.Shape(node.Out[0])}, in, node.Out[0])
}

// round returns the levels and the span parameters of a product's input, and emits that node only the first time.
func (l *lowering) round(b *ir.Builder, x ir.OperandID, p *product) []ir.OperandID {
	key := roundKey{x: x, set: p.set, mode: p.filter.Inputs, span: p.in}
	if !p.isDense {
		key.span = p.down.in * p.across.in * p.in
	}
	if l.rounded[key] == nil {
		l.rounded[key] = b.ApplyMulti(2, &round{set: key.set, mode: key.mode, span: key.span}, x)
	}
	return l.rounded[key]
}

// The slots of a product's inputs. The last two may be None.
const (
	productLevels = iota
	productFilter
	productBias
	productSpans
	productInputs
)

// productOp is a product as the op of one node.
type productOp struct {
	*product
	name  string
	shape ir.Shape
}

func (op productOp) Name() string { return op.name }

func (op productOp) Infer([]ir.Shape) ([]ir.Shape, error) { return []ir.Shape{op.shape}, nil }

func (op productOp) needs() backend.Needs {
	needs := backend.Needs{InTypes: []dtype.Type{dtype.Uint8, op.filter.Type}, Scratch: op.scratch.bytes}
	if op.keepsPanels {
		needs.In = []ir.Layout{productFilter: op.layout}
	}
	if op.output.IsSet() {
		needs.OutTypes = oneOfLevels
	}
	return needs
}
