package compiler

import (
	"slices"

	"github.com/hone/hone/ir"
)

// fuseQuantization turns fake quantization into ops on integers, where a backend has them:
//
//   - An operand whose values are all 8-bit levels gets their [ir.QuantParams].
//   - An op that training does not affect, any clamp after it and the rounding of its result become an [ir.Quantized].
//   - Elementwise ops between two roundings become an [ir.Lookup]. The same ops compute its table, once.
//   - The gradient of a frozen layer's input is parted from that of its bias, as they suit different backends.
//
// The nodes that these replace stay until the graph is pruned, since others may read them.
func fuseQuantization(p *Plan) error {
	g := p.Graph
	q := &quantizer{
		plan: p, varying: g.Varying(), readers: countReaders(g.Graph, g.Results()),
		madeBy: map[ir.OperandID]ir.Node{}, argument: map[ir.OperandID]ir.OperandID{},
		tables: map[ir.OperandID]ir.OperandID{},
	}
	if err := g.Rewrite(q.rewrite); err != nil {
		return err
	}
	return prune(p)
}

// quantizer is the state of [fuseQuantization].
type quantizer struct {
	plan *Plan
	// varying and readers have an entry for each operand that the graph had before the pass.
	varying []bool
	readers []int
	// madeBy has the node that wrote each operand before the pass.
	madeBy map[ir.OperandID]ir.Node
	// argument has, for each operand that is an elementwise function of one with QuantParams, that one.
	argument map[ir.OperandID]ir.OperandID
	// tables has the table of each such function that has been needed, and that of each argument's own levels.
	tables map[ir.OperandID]ir.OperandID
}

func (q *quantizer) rewrite(b *ir.Builder, node ir.Node) {
	if _, isGradient := node.Op.(ir.LayerGrad); isGradient {
		splitFrozenGrad(b, node)
		return
	}
	out := node.Out[0]
	if out == ir.None || node.Pass != ir.Forward {
		b.Keep(node)
		return
	}
	q.madeBy[out] = node
	if argument := q.soleArgument(b.Graph, node); argument != ir.None {
		q.argument[out] = argument
	}
	rounding, rounds := node.Op.(ir.Quantize)
	if !rounds {
		b.Operands[out].Quant = movedParams(b.Graph, node)
		b.Keep(node)
		return
	}
	b.Operands[out].Quant = rounding.Params()
	b.Keep(q.fused(b, node, rounding))
}

// splitFrozenGrad emits a layer's gradient, as two nodes if its filter is stored and both its input and its bias
// need one.
func splitFrozenGrad(b *ir.Builder, node ir.Node) {
	dx, dBias := node.Out[ir.InputGradient], node.Out[ir.BiasGradient]
	if b.Operands[node.In[ir.LayerGradFilter]].Stored == nil || dx == ir.None || dBias == ir.None {
		b.Keep(node)
		return
	}
	b.Emit(node.Op, node.In, ir.None, ir.None, dBias)
	b.Emit(node.Op, node.In, dx, ir.None, ir.None)
}

// movedParams returns the parameters of a node's result if it only picks among values that all have the same ones.
// Zero is a level under any.
func movedParams(g *ir.Graph, node ir.Node) ir.QuantParams {
	data := node.In[:min(1, len(node.In))]
	switch op := node.Op.(type) {
	case ir.View, ir.Transpose, ir.Crop, ir.Pad, ir.Broadcast, ir.Gather, ir.MaxPool2D:
	case ir.Concat:
		data = node.In
	case ir.Resample:
		if !op.Picks() {
			return ir.QuantParams{}
		}
	default:
		return ir.QuantParams{}
	}
	params := g.Operands[data[0]].Quant
	if slices.ContainsFunc(data, func(id ir.OperandID) bool { return g.Operands[id].Quant != params }) {
		return ir.QuantParams{}
	}
	return params
}

// fused returns the node that best gives the result of a rounding node, which may be that one.
func (q *quantizer) fused(b *ir.Builder, node ir.Node, rounding ir.Quantize) ir.Node {
	x, out := node.In[0], node.Out[0]
	if !b.Operands[out].Quant.IsSet() {
		return node
	}
	if keepsLevels(rounding, b.Operands[x].Quant) {
		return ir.Node{Op: ir.Reshape{Shape: b.Shape(x)}, In: node.In, Out: node.Out}
	}
	if q.varying[out] {
		return node
	}
	if argument, isFunction := q.argument[out]; isFunction {
		lookup := ir.Node{Op: ir.Lookup{}, In: []ir.OperandID{argument, q.table(b, out, argument)}, Out: node.Out}
		if q.mayReplace(lookup, q.madeBy[x]) {
			return lookup
		}
	}
	bounds := rounding.Bounds
	producer := q.soleProducer(x)
	if clamp, ok := producer.Op.(ir.Clamp); ok {
		bounds = ir.Clamp{Min: clamp.Apply(bounds.Min), Max: clamp.Apply(bounds.Max)}
		bounds = ir.Clamp{Min: rounding.Bounds.Apply(bounds.Min), Max: rounding.Bounds.Apply(bounds.Max)}
		producer = q.soleProducer(producer.In[0])
	}
	quantized := ir.Node{Op: ir.Quantized{Op: producer.Op, Bounds: bounds}, In: producer.In, Out: node.Out}
	if producer.Op != nil && q.mayReplace(quantized, producer) {
		return quantized
	}
	return node
}

// keepsLevels reports whether a rounding leaves all the levels of those parameters as they are.
func keepsLevels(rounding ir.Quantize, params ir.QuantParams) bool {
	takesAll := rounding.Bounds.Max > params.Real(ir.Levels-1)-params.Scale/2
	return params.IsSet() && rounding.Params() == params && takesAll
}

// soleProducer returns the node that writes an operand which is read once, and else one with no op.
func (q *quantizer) soleProducer(id ir.OperandID) ir.Node {
	if q.readers[id] != 1 {
		return ir.Node{}
	}
	return q.madeBy[id]
}

// mayReplace reports whether some backend takes a fused node, and no earlier one takes the plain node inside it.
// That may have no op.
func (q *quantizer) mayReplace(fused, plain ir.Node) bool {
	g := q.plan.Graph.Graph
	for _, b := range q.plan.Backends {
		if b.Supports(g, fused) {
			return true
		}
		if plain.Op != nil && b.Supports(g, plain) {
			return false
		}
	}
	return false
}

// soleArgument returns the operand with QuantParams that a node's result is an elementwise function of, or None.
func (q *quantizer) soleArgument(g *ir.Graph, node ir.Node) ir.OperandID {
	switch node.Op.(type) {
	case ir.Unary, ir.Binary, ir.Clamp, ir.LeakyRelu, ir.Quantize:
	default:
		return ir.None
	}
	argument := ir.None
	for _, id := range node.In {
		if g.Scope(id) == ir.Shared && g.Shape(id).Size() == 1 {
			continue
		}
		of, isFunction := q.argument[id]
		if !isFunction {
			of = id
		}
		conflicts := argument != ir.None && of != argument
		if conflicts || !g.Operands[of].Quant.IsSet() || g.Scope(of) != ir.PerSample {
			return ir.None
		}
		argument = of
	}
	if argument == ir.None || !g.Shape(argument).Equal(g.Shape(node.Out[0])) {
		return ir.None
	}
	return argument
}

// table returns the operand that has a function's value for each level of its argument. It emits the nodes that compute
// that, unless an earlier function has needed them.
func (q *quantizer) table(b *ir.Builder, id, argument ir.OperandID) ir.OperandID {
	if b.Scope(id) == ir.Shared {
		return id
	}
	if table, known := q.tables[id]; known {
		return table
	}
	params := b.Operands[id].Quant
	if id == argument {
		values := make([]float32, ir.Levels)
		for level := range values {
			values[level] = params.Real(level)
		}
		q.tables[id] = b.Constant(ir.Shape{ir.Levels}, values)
		return q.tables[id]
	}
	node := q.madeBy[id]
	in := make([]ir.OperandID, len(node.In))
	for i, input := range node.In {
		in[i] = q.table(b, input, argument)
	}
	table := b.Apply(node.Op, in...)
	b.Operands[table].Quant = params
	q.tables[id] = table
	return table
}
