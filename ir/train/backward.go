package train

import (
	"fmt"
	"slices"

	"github.com/hone/hone/ir"
)

// gradients implements ir.Gradients for one backward pass.
type gradients struct {
	b      *ir.Builder
	wanted []bool
	of     map[ir.OperandID]ir.OperandID
}

func (g *gradients) Wanted(id ir.OperandID) bool { return g.wanted[id] }

func (g *gradients) Sum(id ir.OperandID) ir.OperandID {
	if _, ok := g.of[id]; !ok {
		g.of[id] = g.b.Operand(ir.Operand{Shape: g.b.Shape(id), Scope: ir.Summed})
	}
	return g.of[id]
}

func (g *gradients) Add(id, grad ir.OperandID) {
	if g.b.Scope(id) == ir.Shared {
		g.b.Emit(ir.Accumulate{}, []ir.OperandID{grad}, g.Sum(id))
		return
	}
	if earlier, ok := g.of[id]; ok {
		grad = g.b.Apply(ir.Add, earlier, grad)
	}
	g.of[id] = grad
}

// addBackward applies the gradient rules in reverse order, to the nodes between a trainable weight and the loss.
func (t *TrainableGraph) addBackward(trainable []ir.OperandID) error {
	b := ir.NewBuilder(t.Graph)
	b.Pass = ir.Backward
	grads := &gradients{b, t.Downstream(trainable), map[ir.OperandID]ir.OperandID{}}
	if !grads.wanted[t.Loss] {
		return nil
	}
	t.Share = b.Operand(ir.Operand{Name: "share", Scope: ir.PerSample})
	grads.Add(t.Loss, t.Share)
	for _, node := range slices.Backward(t.Nodes) {
		grad, reached := grads.of[node.Out[0]]
		if !reached {
			continue
		}
		op, ok := node.Op.(ir.Differentiable)
		if !ok {
			return fmt.Errorf("%s %q has no gradient, and lies between a trainable weight and the loss",
				node.Op.Name(), node.Source.Name)
		}
		b.Source = node.Source
		op.Grad(&ir.GradContext{Builder: b, In: node.In, Out: node.Out[0], Grad: grad, Gradients: grads})
	}
	for _, id := range slices.Compact(slices.Sorted(slices.Values(trainable))) {
		if grad, ok := grads.of[id]; ok {
			t.Weights = append(t.Weights, Weight{id, grad})
		}
	}
	return b.Err()
}
