package compiler

import (
	"slices"

	"github.com/hone/hone/ir"
)

// fuse folds a residual addition and a clamp into the store of the layer before them, and their two
// counterparts into the store of a layer's input gradient. It also spares a product that is only summed, a
// broadcast that its reader can do, and a softmax that no gradient needs. The fused node takes the later one's position,
// where all its inputs exist.
func fuse(p *Plan) error {
	g := p.Graph
	// What reads a sum over the batch goes last, or a layer that adds to the sum could move past it.
	readsSum := func(node ir.Node) bool { return g.Scope(node.In...) == ir.Summed }
	last := slices.DeleteFunc(slices.Clone(g.Nodes), func(node ir.Node) bool { return !readsSum(node) })
	g.Nodes = append(slices.DeleteFunc(g.Nodes, readsSum), last...)
	producers, readers := g.Producers(), make([]int, len(g.Operands))
	for id := range ir.Present(g.Results()) {
		readers[id]++
	}
	for _, node := range g.Nodes {
		for id := range ir.Present(node.In) {
			readers[id]++
		}
	}
	for i, node := range g.Nodes {
		if _, attends := node.Op.(ir.Attention); attends && readers[node.Out[1]] == 0 {
			node.Out[1] = ir.None
		}
		// Of two layers that could take an addition, the later one has no need to wait.
		inputs := slices.Collect(ir.Present(node.In))
		slices.SortFunc(inputs, func(a, b ir.OperandID) int { return producers[b] - producers[a] })
		for _, id := range inputs {
			if readers[id] != 1 || producers[id] < 0 || g.Scope(id) != ir.PerSample {
				continue
			}
			fused, ok := merge(g.Graph, g.Nodes[producers[id]], id, node)
			if ok && p.Backends[fused.Backend].Supports(g.Graph, fused) {
				g.Nodes[producers[id]].Op, g.Nodes[i] = nil, fused
				break
			}
		}
	}
	g.Nodes = slices.DeleteFunc(g.Nodes, func(node ir.Node) bool { return node.Op == nil })
	return nil
}

// addendInput is where both ir.FusedLayer and ir.LayerGrad take what is added to their result.
const addendInput = 3

// merge returns one node that does the work of first and of next, the only reader of first's result.
func merge(g *ir.Graph, first ir.Node, result ir.OperandID, next ir.Node) (ir.Node, bool) {
	if _, broadcasts := first.Op.(ir.Broadcast); broadcasts || first.Op == ir.Mul {
		return mergeElementwise(g, first, next)
	}
	if layer, ok := first.Op.(ir.Layer); ok {
		first.Op = ir.FusedLayer{Layer: layer}
	}
	forward, isForward := first.Op.(ir.FusedLayer)
	backward, isBackward := first.Op.(ir.LayerGrad)
	open := isForward && forward.Clamp == nil || isBackward && backward.Gate == nil
	if !open || first.Out[0] != result || first.Pass != next.Pass {
		return first, false
	}
	first.In = []ir.OperandID{first.In[0], first.In[1], first.Input(2), first.Input(addendInput)}
	first.Out = append([]ir.OperandID{next.Out[0]}, first.Out[1:]...)
	switch op := next.Op.(type) {
	case ir.Binary:
		other := next.In[1-slices.Index(next.In, result)]
		vacant := first.In[addendInput] == ir.None
		first.In[addendInput] = other
		return first, op == ir.Add && vacant && g.Scope(other) == ir.PerSample && g.Shape(other).Equal(g.Shape(result))
	case ir.Clamp:
		first.Op = ir.FusedLayer{Layer: forward.Layer, Clamp: &op}
		return first, isForward
	case ir.ClampGrad:
		first.Op = ir.LayerGrad{Layer: backward.Layer, Gate: &op.Range}
		return first, isBackward && next.In[1] == first.In[0]
	}
	return first, false
}

// mergeElementwise is merge for a broadcast or a product.
func mergeElementwise(g *ir.Graph, first, next ir.Node) (ir.Node, bool) {
	shape := g.Shape(first.Out[0])
	switch op := next.Op.(type) {
	case ir.Sum:
		next.Op, next.In = ir.Dot(op), first.In
		return next, first.Op == ir.Mul && first.Pass == next.Pass && g.Shape(first.In[0]).Equal(shape) && g.Shape(first.In[1]).Equal(shape)
	case ir.Binary:
		at := slices.Index(next.In, first.Out[0])
		next.In = slices.Replace(slices.Clone(next.In), at, at+1, first.In[0])
		return next, first.Op != ir.Mul && g.Shape(next.In[1-at]).Equal(g.Shape(next.Out[0]))
	}
	return next, false
}
