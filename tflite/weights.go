package tflite

import (
	"slices"

	"github.com/hone/hone/ir"
)

// use is a known operand that an operator combines with the samples' values.
type use struct {
	op *operator
	// with is the operand that it is combined with, and result what comes of it.
	of, with, result id
	role             role
	bias             bool
}

type role uint8

const (
	// parameter is a filter, a bias or a slope.
	parameter role = iota
	// table is looked up.
	table
	// scale and offset are the constant side of arithmetic.
	scale
	offset
)

func (c *call) recordUses(row opRow, result id) {
	if c.known(result) {
		return
	}
	with := result
	if i := slices.IndexFunc(c.in, func(v value) bool { return v.id != ir.None && !c.known(v.id) }); i >= 0 {
		with = c.in[i].id
	}
	for i, v := range c.in {
		u := use{op: c.op, of: v.id, with: with, result: result}
		switch {
		case v.id == ir.None || !c.known(v.id) || !c.op.inputs[i].real() || !row.affine && !slices.Contains(row.weights, i):
			continue
		case c.op.name == "ADD" || c.op.name == "SUB":
			u.role, u.bias = offset, true
		case row.affine:
			u.role = scale
		case row.ranges == moves:
			u.role = table
		default:
			u.bias = row.layer != nil && i == row.layer.bias || row.biases[i] != 0
		}
		c.uses = append(c.uses, u)
	}
}

// flow marks operands by what lies before and after them.
type flow struct {
	// weighted: a weight lies before. fresh: it is a layer's result, at most reshaped, clamped, scaled or offset.
	// normalised: it comes from a square root by arithmetic alone. activated: a weight and then an activation lie before.
	weighted, fresh, normalised, activated []bool
	// feeds: a layer lies after. escapes: an output can be reached without taking a spectrum's magnitude or logarithm.
	feeds, escapes []bool
	// width is the number of channels of the layer whose result it is, at most reshaped. Otherwise it is zero.
	width []int
}

// classify lists the constants that the graph reads, and marks those that are weights.
func (im *importer) classify() []Constant {
	var constants []Constant
	position := map[id]int{}
	// roots has the file's constants behind each known operand. mixed marks those that a layer has made,
	// as it does of a cell's first state.
	roots, mixed := map[id][]id{}, map[id]bool{}
	for _, node := range im.Nodes {
		for x := range ir.Present(node.In) {
			if c := im.stored[x]; c != nil && c.tensor.real() && roots[x] == nil {
				position[x], roots[x] = len(constants), []id{x}
				constants = append(constants, Constant{Name: c.name, Type: c.tensor.typeName, Operand: x, Layer: NoLayer})
			}
			// Arithmetic on a weight may bring in an epsilon.
			if out := node.Out[0]; im.known(out) && (im.Shape(x).Size() > 1 || im.Shape(out).Size() == 1) && len(roots[out]) < maxRoots {
				roots[out], mixed[out] = append(roots[out], roots[x]...), mixed[out] || mixed[x] || isProduct(node.Op)
			}
		}
	}
	f, layers, last := im.flow(), 0, (*operator)(nil)
	for _, u := range im.uses {
		if u.role >= scale && mixed[u.of] || !im.isWeight(u, f, roots[u.of]) {
			continue
		}
		for _, x := range roots[u.of] {
			c := &constants[position[x]]
			if c.Layer != NoLayer {
				continue
			}
			if u.op != last && (u.role < scale || layers == 0) { // a normalisation belongs to the layer before it
				layers, last = layers+1, u.op
			}
			c.Layer, c.Bias, im.Operands[x].Weight = layers-1, u.bias, true
		}
	}
	return constants
}

func isProduct(op ir.Op) bool {
	switch op.(type) {
	case ir.Layer, ir.MatMul:
		return true
	}
	return false
}

// maxRoots bounds the constants that one weight is put together from.
const maxRoots = 64

func (im *importer) isWeight(u use, f *flow, roots []id) bool {
	switch u.role {
	case parameter: // or else it is a filter bank
		return f.escapes[u.result]
	case table: // or else it holds anchors, picked by the model's own result
		return f.escapes[u.result] && (!f.weighted[u.with] || f.feeds[u.result])
	}
	shape, rank := im.Shape(u.of), len(im.Shape(u.result))
	size, aligned := shape.Size(), shape.WithRank(rank)
	perChannel := size > 1 && (shape.Last() == size || rank > 2 && aligned[1] == size ||
		size == f.width[u.with] && f.feeds[u.result]) // attention's biases are [heads, width]
	if !perChannel || !f.escapes[u.result] || len(roots) != 1 || !f.normalised[u.with] && !f.fresh[u.with] && (!f.weighted[u.with] || !f.feeds[u.result]) {
		return false
	}
	values := im.Operands[roots[0]].Data
	if im.stored[roots[0]].uniform { // not an epsilon, the ones of 1 - x, or an initial state
		return (values[0] == 0) == (u.role == offset)
	}
	masking := func(x float32) bool { return x == 0 || x == 1 || x <= -1e4 }
	return slices.ContainsFunc(values, func(x float32) bool { return !masking(x) })
}

func (im *importer) flow() *flow {
	marks := func() []bool { return make([]bool, len(im.Operands)) }
	f, layer := &flow{marks(), marks(), marks(), marks(), marks(), marks(), make([]int, len(im.Operands))}, marks()
	for _, u := range im.uses {
		layer[u.result] = layer[u.result] || u.role < scale
	}
	for _, node := range im.Nodes {
		out, kind := node.Out[0], kindOf(node.Op)
		f.weighted[out], f.fresh[out], f.normalised[out] = layer[out], layer[out], kind == compressing && node.Op == ir.Sqrt
		switch node.Op.(type) {
		case ir.Reshape, ir.Quantize:
			f.width[out] = f.width[node.In[0]]
		}
		if layer[out] {
			f.width[out] = im.Shape(out).Last()
		}
		for x := range ir.Present(node.In) {
			f.weighted[out] = f.weighted[out] || f.weighted[x]
			f.activated[out] = f.activated[out] || f.activated[x] || f.weighted[x] && kind == activating
			f.fresh[out] = f.fresh[out] || f.fresh[x] && (kind == arithmetic && im.Shape(x).Size() == im.Shape(out).Size() || kind == activating)
			f.normalised[out] = f.normalised[out] || f.normalised[x] && kind == arithmetic
		}
	}
	for x := range ir.Present(im.Outputs) {
		f.escapes[x] = true
	}
	for _, node := range slices.Backward(im.Nodes) {
		out := node.Out[0]
		frontEnd := kindOf(node.Op) == compressing && !f.activated[out] && f.feeds[out]
		for x := range ir.Present(node.In) {
			f.feeds[x], f.escapes[x] = f.feeds[x] || f.feeds[out] || layer[out], f.escapes[x] || f.escapes[out] && !frontEnd
		}
	}
	return f
}

type opKind uint8

const (
	other opKind = iota
	arithmetic
	activating
	compressing
)

func kindOf(op ir.Op) opKind {
	switch op := op.(type) {
	case ir.Binary, ir.Reshape, ir.Quantize, ir.Broadcast:
		return arithmetic
	case ir.Clamp, ir.LeakyRelu, ir.Softmax, ir.MaxPool2D:
		return activating
	case ir.Unary:
		if op == ir.Log || op == ir.Sqrt {
			return compressing
		}
		if op != ir.Abs {
			return activating
		}
	}
	return other
}
