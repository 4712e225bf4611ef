package train

import (
	"cmp"
	"slices"
	"sort"

	"github.com/hone/hone/ir"
)

// gradients implements ir.Gradients for one backward pass.
type gradients struct {
	b *ir.Builder
	// wanted marks the operands that depend on a trainable weight.
	wanted []bool
	// of has the gradient of each operand, as far as it has been summed.
	of map[ir.OperandID]ir.OperandID
	// parts holds the gradients of an operand's slices, until they are all known.
	parts map[ir.OperandID][]part
}

// part is the gradient of the elements from start up to end along an axis.
type part struct {
	axis, start, end int
	grad             ir.OperandID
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

func (g *gradients) AddPart(id ir.OperandID, slice ir.Crop, grad ir.OperandID) {
	axis := slice.Axis()
	if axis < 0 || g.b.Scope(id) == ir.Shared {
		g.Add(id, g.b.Apply(ir.Pad(slice), grad))
		return
	}
	start := slice.Before[axis]
	g.parts[id] = append(g.parts[id], part{axis: axis, start: start, end: start + g.b.Dim(grad, axis), grad: grad})
}

// joinParts adds the gradients of an operand's slices to its own. Slices that do not overlap are concatenated, with
// zeros in the gaps, and so cost one addition together.
func (g *gradients) joinParts(id ir.OperandID) {
	parts := g.parts[id]
	sort.SliceStable(parts, func(i, j int) bool {
		a, b := parts[i], parts[j]
		return cmp.Or(a.axis-b.axis, a.start-b.start) < 0
	})
	for len(parts) > 0 {
		var pieces []ir.OperandID
		var remaining []part
		axis, end := parts[0].axis, 0
		for _, p := range parts {
			if p.axis != axis || p.start < end {
				remaining = append(remaining, p)
				continue
			}
			pieces = append(pieces, g.b.PadAlong(p.grad, axis, p.start-end, 0))
			end = p.end
		}
		g.Add(id, g.b.PadAlong(g.b.Concat(axis, pieces...), axis, 0, g.b.Dim(id, axis)-end))
		parts = remaining
	}
}

// finish returns the whole gradient of each operand, or None where the loss does not depend on it. All readers of
// the operands must have been differentiated.
func (g *gradients) finish(ids []ir.OperandID) []ir.OperandID {
	all := slices.Repeat([]ir.OperandID{ir.None}, len(ids))
	for i, id := range ids {
		g.joinParts(id)
		if grad, reached := g.of[id]; reached {
			all[i] = grad
		}
	}
	return all
}

// addBackward applies the gradient rules in reverse order, to the nodes between a trainable weight and the loss.
func (t *TrainableGraph) addBackward(trainable []ir.OperandID) error {
	if t.Loss == ir.None {
		return nil
	}
	b := ir.NewBuilder(t.Graph)
	b.Pass = ir.Backward
	grads := &gradients{
		b:      b,
		wanted: t.Downstream(trainable),
		of:     map[ir.OperandID]ir.OperandID{},
		parts:  map[ir.OperandID][]part{},
	}
	if !grads.Wanted(t.Loss) {
		return nil
	}
	t.SampleWeight = b.Operand(ir.Operand{Name: "sample weight", Scope: ir.PerSample, Fed: true})
	grads.Add(t.Loss, t.SampleWeight)
	for _, node := range slices.Backward(t.Nodes) {
		if err := grads.differentiate(node); err != nil {
			return err
		}
	}
	for _, id := range slices.Compact(slices.Sorted(slices.Values(trainable))) {
		if grad, ok := grads.of[id]; ok {
			t.Weights = append(t.Weights, Weight{Value: id, Grad: grad})
		}
	}
	return b.Err()
}

// differentiate applies a node's gradient rule, if any of its outputs has a gradient.
func (g *gradients) differentiate(node ir.Node) error {
	g.b.Source = node.Source
	grads := g.finish(node.Out)
	if slices.Max(grads) == ir.None {
		return nil
	}
	op, ok := node.Op.(ir.Differentiable)
	if !ok {
		return &ir.NoGradientError{Op: node.Op.Name(), Source: node.Source}
	}
	op.Grad(&ir.GradContext{
		Builder:   g.b,
		In:        node.In,
		Out:       node.Out[0],
		Grad:      grads[0],
		Outs:      node.Out,
		Grads:     grads,
		Gradients: g,
	})
	return g.b.Err()
}
