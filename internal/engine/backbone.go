package engine

import (
	"reflect"
	"slices"

	"github.com/hone/hone/ir"
)

// backbone is the part of a variant's graph that training leaves alone. Its outputs are the features: all that the rest
// needs of a sample.
type backbone struct{ graph *ir.Graph }

// findBackbone takes a copy of a variant's graph, in which varying marks what training may change. It reports false
// unless the backbone is most of the graph, and all outputs lie after it.
func findBackbone(g *ir.Graph, varying []bool) (backbone, bool) {
	for output := range ir.Present(g.Outputs) {
		if !varying[output] {
			return backbone{}, false
		}
	}
	producers := g.Producers()
	reshapes := func(node ir.Node) bool {
		_, is := node.Op.(ir.Reshape)
		return is
	}
	var features []ir.OperandID
	for _, node := range g.Nodes {
		for id := range ir.Present(node.In) {
			if varying[node.Out[0]] && !varying[id] && g.Scope(id) == ir.PerSample {
				source, _ := g.TraceBack(producers, id, reshapes)
				features = append(features, source)
			}
		}
	}
	whole := len(g.Nodes)
	g.Outputs = slices.Compact(slices.Sorted(slices.Values(features)))
	g.Prune(g.Outputs)
	return backbone{g}, 2*len(g.Nodes) > whole
}

// sizes has the number of values in each feature.
func (b backbone) sizes() (sizes []int) {
	for _, id := range b.graph.Outputs {
		sizes = append(sizes, b.graph.Shape(id).Size())
	}
	return sizes
}

// joined returns a graph whose one output has all the features in a row.
func (b backbone) joined() (*ir.Graph, error) {
	builder := ir.NewBuilder(b.graph.Clone())
	var parts []ir.OperandID
	for i, size := range b.sizes() {
		parts = append(parts, builder.Reshape(b.graph.Outputs[i], ir.Shape{size}))
	}
	builder.Outputs = []ir.OperandID{builder.Concat(0, parts...)}
	return builder.Graph, builder.Err()
}

// isIn reports whether a graph computes the features in the same operands, by the same nodes and constants.
func (b backbone) isIn(g *ir.Graph) bool {
	features := b.graph.Outputs
	if int(slices.Max(features)) >= len(g.Operands) || !slices.Equal(g.Inputs, b.graph.Inputs) {
		return false
	}
	part := *g
	part.Prune(features)
	return slices.EqualFunc(part.Nodes, b.graph.Nodes, func(x, y ir.Node) bool {
		differs := func(id ir.OperandID) bool {
			return id != ir.None && !reflect.DeepEqual(g.Operands[id], b.graph.Operands[id])
		}
		return reflect.DeepEqual(x, y) && !slices.ContainsFunc(x.In, differs)
	})
}

// cutFrom returns a copy of a graph that takes the features as its inputs, or nil if those are not enough for it.
// A feature's fake quantization stays. It changes no value again, and lets what follows run on integers.
func (b backbone) cutFrom(g *ir.Graph) *ir.Graph {
	if !b.isIn(g) {
		return nil
	}
	rest := g.Clone()
	rest.Inputs = slices.Clone(b.graph.Outputs)
	producers := g.Producers()
	for i, id := range b.graph.Outputs {
		if producers[id] < 0 {
			continue
		}
		node := &rest.Nodes[producers[id]]
		if _, rounds := node.Op.(ir.Quantize); !rounds {
			node.Op = ir.Reshape{Shape: g.Shape(id)}
		}
		rest.Inputs[i] = ir.OperandID(len(rest.Operands))
		rest.Operands = append(rest.Operands, ir.Operand{Shape: g.Shape(id), Scope: ir.PerSample})
		node.In = []ir.OperandID{rest.Inputs[i]}
	}
	rest.Prune(rest.Outputs)
	lacking := slices.DeleteFunc(slices.Clone(g.Inputs), func(id ir.OperandID) bool {
		return slices.Contains(rest.Inputs, id)
	})
	needsMore := rest.Downstream(lacking)
	for output := range ir.Present(rest.Outputs) {
		if needsMore[output] {
			return nil
		}
	}
	return rest
}
