package compiler

import (
	"slices"
	"sort"

	"github.com/hone/hone/ir"
)

// fuse merges a node into the only reader of its result, where the backend supports the merged node:
//
//   - a residual addition and a clamp become part of the layer before them;
//   - their gradients become part of that layer's input gradient;
//   - a product that is only summed becomes a dot product;
//   - a broadcast is left to the binary op that reads it.
//
// The merged node takes the reader's position, where all its inputs exist. Attention also stops storing a softmax
// that no gradient reads.
func fuse(p *Plan) error {
	g := p.Graph
	moveSumReadersLast(g.Graph)
	producers := g.Producers()
	readers := countReaders(g.Graph, g.Results())
	for i, node := range g.Nodes {
		const softmaxOutput = 1
		if _, ok := node.Op.(ir.Attention); ok && readers[node.Out[softmaxOutput]] == 0 {
			node.Out[softmaxOutput] = ir.None
		}
		// Of two layers that could take an addition, the later one has no need to wait.
		inputs := slices.Collect(ir.Present(node.In))
		sort.Slice(inputs, func(a, b int) bool { return producers[inputs[a]] > producers[inputs[b]] })
		for _, id := range inputs {
			if readers[id] != 1 || producers[id] < 0 || g.Scope(id) != ir.PerSample {
				continue
			}
			producer := &g.Nodes[producers[id]]
			fused, ok := merge(g.Graph, *producer, id, node)
			if ok && p.Backends[fused.Backend].Supports(g.Graph, fused) {
				producer.Op = nil // deleted below, so that positions stay valid until then
				g.Nodes[i] = fused
				break
			}
		}
	}
	g.Nodes = slices.DeleteFunc(g.Nodes, func(node ir.Node) bool { return node.Op == nil })
	return nil
}

// moveSumReadersLast puts the nodes that read a sum over the batch at the end. Fusion moves layers later, and one
// that adds to such a sum must not pass its reader.
func moveSumReadersLast(g *ir.Graph) {
	readsSum := func(node ir.Node) bool { return g.Scope(node.In...) == ir.Summed }
	last := slices.DeleteFunc(slices.Clone(g.Nodes), func(node ir.Node) bool { return !readsSum(node) })
	g.Nodes = append(slices.DeleteFunc(g.Nodes, readsSum), last...)
}

// countReaders returns how often each operand is read. The executor counts as a reader of the results.
func countReaders(g *ir.Graph, results []ir.OperandID) []int {
	readers := make([]int, len(g.Operands))
	for id := range ir.Present(results) {
		readers[id]++
	}
	for _, node := range g.Nodes {
		for id := range ir.Present(node.In) {
			readers[id]++
		}
	}
	return readers
}

// merge returns one node that does the work of producer and of reader, which alone reads producer's output result.
// It reports false if there is no such node.
func merge(g *ir.Graph, producer ir.Node, result ir.OperandID, reader ir.Node) (ir.Node, bool) {
	if _, ok := producer.Op.(ir.Broadcast); ok {
		return mergeBroadcast(g, producer, reader)
	}
	if producer.Op == ir.Mul {
		return mergeProduct(g, producer, reader)
	}
	return mergeEpilogue(g, producer, result, reader)
}

// mergeBroadcast lets a binary op read a broadcast's input, if its other operand has the output's shape already.
func mergeBroadcast(g *ir.Graph, broadcast, reader ir.Node) (ir.Node, bool) {
	if _, ok := reader.Op.(ir.Binary); !ok {
		return ir.Node{}, false
	}
	at := slices.Index(reader.In, broadcast.Out[0])
	other := reader.In[1-at]
	reader.In = slices.Clone(reader.In)
	reader.In[at] = broadcast.In[0]
	return reader, g.Shape(other).Equal(g.Shape(reader.Out[0]))
}

// mergeProduct turns the sum of a product into a dot product, if neither factor is broadcast.
func mergeProduct(g *ir.Graph, product, reader ir.Node) (ir.Node, bool) {
	sum, ok := reader.Op.(ir.Sum)
	if !ok || product.Pass != reader.Pass {
		return ir.Node{}, false
	}
	reader.Op = ir.Dot(sum)
	reader.In = product.In
	shape := g.Shape(product.Out[0])
	return reader, g.Shape(product.In[0]).Equal(shape) && g.Shape(product.In[1]).Equal(shape)
}

// mergeEpilogue makes an addition, a clamp or a clamp's gradient part of the store of a layer or of its input
// gradient. The store adds before it clamps or masks, so nothing can be merged after those.
func mergeEpilogue(g *ir.Graph, layer ir.Node, result ir.OperandID, reader ir.Node) (ir.Node, bool) {
	if op, ok := layer.Op.(ir.Layer); ok {
		layer.Op = ir.FusedLayer{Layer: op}
	}
	forward, isForward := layer.Op.(ir.FusedLayer)
	backward, isBackward := layer.Op.(ir.LayerGrad)
	unclamped := isForward && forward.Clamp == nil
	unmasked := isBackward && backward.Gate == nil
	if !unclamped && !unmasked {
		return ir.Node{}, false
	}
	if layer.Out[0] != result || layer.Pass != reader.Pass {
		return ir.Node{}, false
	}
	// ir.FusedLayer and ir.LayerGrad both take the residual in the same slot, their last.
	in := make([]ir.OperandID, ir.LayerResidual+1)
	for slot := range in {
		in[slot] = layer.Input(slot)
	}
	layer.In = in
	layer.Out = append([]ir.OperandID{reader.Out[0]}, layer.Out[1:]...)
	switch op := reader.Op.(type) {
	case ir.Binary:
		if op != ir.Add || in[ir.LayerResidual] != ir.None {
			return ir.Node{}, false
		}
		residual := reader.In[1-slices.Index(reader.In, result)]
		in[ir.LayerResidual] = residual
		return layer, g.Scope(residual) == ir.PerSample && g.Shape(residual).Equal(g.Shape(result))
	case ir.Clamp:
		layer.Op = ir.FusedLayer{Layer: forward.Layer, Clamp: &op}
		return layer, isForward
	case ir.ClampGrad:
		activation := reader.In[1]
		layer.Op = ir.LayerGrad{Layer: backward.Layer, Gate: &op.Range}
		return layer, isBackward && activation == in[ir.LayerGradInput]
	}
	return ir.Node{}, false
}
