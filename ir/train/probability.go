package train

import (
	"slices"

	"github.com/hone/hone/ir"
)

// probabilities finds the operands that are made of sigmoids or softmaxes in a way that keeps them probabilities.
type probabilities struct {
	graph *ir.Graph
	// activations has, for each such operand, the activation that it is made of.
	activations map[ir.OperandID]ir.Op
	producers   []int
}

// activationBehind returns the activation whose probabilities an output holds, although other ops follow it: an IF
// that picks one of two sigmoids, say, or a mask that is resized. It also returns the inputs of those activations. For
// any other output it returns nil.
func activationBehind(g *ir.Graph, output ir.OperandID) (activation ir.Op, logits []ir.OperandID) {
	p := probabilities{graph: g, activations: map[ir.OperandID]ir.Op{}, producers: g.Producers()}
	for _, node := range g.Nodes {
		if activation := p.of(node); activation != nil {
			p.activations[node.Out[0]] = activation
		}
	}
	if p.activations[output] == nil {
		return nil, nil
	}
	return p.activations[output], p.logitsOf(output)
}

// logitsOf returns the inputs of the last sigmoids or softmaxes on each way to an operand.
func (p probabilities) logitsOf(id ir.OperandID) (logits []ir.OperandID) {
	leadsThere := map[ir.OperandID]bool{id: true}
	for _, node := range slices.Backward(p.graph.Nodes) {
		switch {
		case !leadsThere[node.Out[0]]:
		case isActivation(node.Op):
			logits = append(logits, node.In[0])
		case node.Op == ir.Op(ir.Mask):
			leadsThere[node.In[0]] = true // and not its condition
		default:
			for _, in := range node.In {
				leadsThere[in] = true
			}
		}
	}
	return logits
}

func isActivation(op ir.Op) bool {
	_, isSoftmax := op.(ir.Softmax)
	return isSoftmax || op == ir.Op(ir.Logistic)
}

func (p probabilities) of(node ir.Node) ir.Op {
	if len(node.In) == 0 || len(node.Out) != 1 {
		return nil
	}
	first := p.activations[node.In[0]]
	// Each softmax spans the last axis, and is one only while that stays whole.
	keepsClasses := first == ir.Op(ir.Logistic) || p.graph.Shape(node.In[0]).Last() == p.graph.Shape(node.Out[0]).Last()
	switch op := node.Op.(type) {
	case ir.Softmax:
		return ir.Softmax{Beta: 1}
	case ir.Unary:
		return only(ir.Logistic, op == ir.Logistic)
	case ir.Reshape, ir.Quantize, ir.Resize, ir.Crop:
		return only(first, keepsClasses)
	case ir.Transpose, ir.MaxPool2D:
		return only(first, first == ir.Op(ir.Logistic))
	case ir.AveragePool2D:
		return first
	case ir.Reduce:
		extreme := op.To == ir.Highest || op.To == ir.Lowest
		return only(first, op.To == ir.Mean && keepsClasses || extreme && first == ir.Op(ir.Logistic))
	case ir.Concat:
		return only(first, keepsClasses && p.allAre(node.In, first))
	case ir.Binary:
		return p.ofBinary(op, node.In)
	}
	return nil
}

func only(activation ir.Op, holds bool) ir.Op {
	if holds {
		return activation
	}
	return nil
}

func (p probabilities) allAre(ids []ir.OperandID, activation ir.Op) bool {
	return !slices.ContainsFunc(ids, func(id ir.OperandID) bool { return p.activations[id] != activation })
}

func (p probabilities) ofBinary(op ir.Binary, in []ir.OperandID) ir.Op {
	switch op {
	case ir.Mul, ir.Maximum, ir.Minimum:
		return only(ir.Logistic, p.allAre(in, ir.Logistic))
	case ir.Add:
		x, y, selects := p.selection(in)
		return only(p.ofEither(x, y), selects)
	}
	return nil
}

// ofEither returns the activation of a choice between two operands. Beside a sigmoid, one may be a constant from 0 to
// 1.
func (p probabilities) ofEither(x, y ir.OperandID) ir.Op {
	a, b := p.activations[x], p.activations[y]
	switch {
	case a == b:
		return a
	case a == ir.Op(ir.Logistic) && p.isFraction(y), b == ir.Op(ir.Logistic) && p.isFraction(x):
		return ir.Logistic
	}
	return nil
}

func (p probabilities) isFraction(id ir.OperandID) bool {
	values := p.graph.Operands[id].Values()
	return len(values) > 0 && slices.Min(values) >= 0 && slices.Max(values) <= 1
}

// selection returns the two alternatives, if a sum's terms are those that [ir.Builder.Select] emits.
func (p probabilities) selection(terms []ir.OperandID) (x, y ir.OperandID, found bool) {
	taken, other := p.madeBy(ir.Mask, terms[0]), p.madeBy(ir.Mask, terms[1])
	if taken == nil || other == nil {
		return ir.None, ir.None, false
	}
	negation := p.madeBy(ir.Equal, other[1])
	return taken[0], other[0], negation != nil && negation[0] == taken[1]
}

// madeBy returns the inputs of the node that makes an operand, if its op is the given one.
func (p probabilities) madeBy(op ir.Binary, id ir.OperandID) []ir.OperandID {
	if p.producers[id] < 0 || p.graph.Nodes[p.producers[id]].Op != ir.Op(op) {
		return nil
	}
	return p.graph.Nodes[p.producers[id]].In
}
