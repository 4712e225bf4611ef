package recipe

import "github.com/hone/hone/ir"

// Head is the layer that gives a model's logits. Bias may be None.
type Head struct {
	Features, Logits, Filter, Bias ir.OperandID
	Width, Outputs                 int
	// Plain says that it is one product of a filter [Outputs, Width] with a vector of features.
	Plain bool
}

// FindHead looks back from the logits, through what only rearranges, resizes or rounds them.
func FindHead(g *ir.Graph, logits ir.OperandID) (Head, bool) {
	producers := g.Producers()
	for id := logits; id != ir.None && producers[id] >= 0; {
		node := g.Nodes[producers[id]]
		switch node.Op.(type) {
		case ir.Reshape, ir.Quantize, ir.Resize:
			id = node.In[0]
		case ir.FullyConnected, ir.Conv2D:
			h := Head{Features: node.In[0], Logits: id, Filter: origin(g, producers, node.In[1]), Bias: origin(g, producers, node.Input(2))}
			filter := g.Shape(node.In[1])
			h.Width, h.Outputs = filter[1:].Size(), filter[0]
			h.Plain = h.Width == filter.Last() && g.Shape(h.Features).Size() == h.Width && g.Shape(logits).Size() == h.Outputs
			return h, g.Scope(h.Features) == ir.PerSample
		default:
			return Head{}, false
		}
	}
	return Head{}, false
}

// origin returns the weight behind a layer's filter or bias, which may be masked or rounded on its way.
func origin(g *ir.Graph, producers []int, id ir.OperandID) ir.OperandID {
	for id != ir.None && producers[id] >= 0 {
		node := g.Nodes[producers[id]]
		if _, moves := node.Op.(ir.Transpose); moves || g.Scope(id) != ir.Shared || len(node.In) == 0 || !g.Shape(node.In[0]).Equal(g.Shape(id)) {
			break
		}
		id = node.In[0]
	}
	return id
}
