package importer

import (
	"math"
	"slices"
	"sort"

	"github.com/hone/hone/ir"
)

// A static operand is the same for every sample. Where a shape, an axis or a loop's end depends on one, its values
// are computed at import by constant folding.

// foldCache is what constant folding has found out so far.
type foldCache struct {
	// madeBy has, for each operand of the first indexedNodes nodes, one more than the position of its node.
	madeBy       []int
	indexedNodes int
	folded       map[id][]float32
}

// producer returns the node that makes an operand, or one with no op.
func (im *importer) producer(x id) ir.Node {
	im.madeBy = append(im.madeBy, make([]int, len(im.Operands)-len(im.madeBy))...)
	for ; im.indexedNodes < len(im.Nodes); im.indexedNodes++ {
		im.madeBy[im.Nodes[im.indexedNodes].Out[0]] = im.indexedNodes + 1
	}
	if x == ir.None || im.madeBy[x] == 0 {
		return ir.Node{}
	}
	return im.Nodes[im.madeBy[x]-1]
}

// isStatic reports whether an operand is the same for every sample.
func (im *importer) isStatic(x id) bool {
	abortOn(im.Err())
	return im.Scope(x) == ir.Shared
}

// dependsOnData reports whether a value is numbers that differ from sample to sample.
func (im *importer) dependsOnData(v value) bool { return v.id != ir.None && !im.isStatic(v.id) }

// valuesAtHand returns an operand's values if they are in the file or have been computed, and else nil.
func (im *importer) valuesAtHand(x id) []float32 {
	if values, ok := im.folded[x]; ok {
		return values
	}
	operand := &im.Operands[x]
	if operand.Stored == nil {
		return operand.Data
	}
	im.folded[x] = operand.Values()
	return im.folded[x]
}

// staticValues returns the values of a static operand. They are computed only now that they are needed, and
// by the kernels that training uses.
func (im *importer) staticValues(x id) []float32 {
	if values := im.valuesAtHand(x); values != nil {
		return values
	}
	graph, computed := im.extractGraph(x)
	results, err := im.options.Fold(graph)
	abortOn(err)
	for i, operand := range computed {
		im.folded[operand] = results[i]
	}
	return im.folded[x]
}

// extractGraph returns a graph that computes x from the values at hand. Its outputs are all that it computes, and
// computed lists them as the importer's operands.
func (im *importer) extractGraph(x id) (graph *ir.Graph, computed []id) {
	const workPerNumber = 64
	graph = &ir.Graph{}
	renamed := map[id]id{ir.None: ir.None}
	for pending := []id{x}; len(pending) > 0; pending = pending[1:] {
		next := pending[0]
		if _, seen := renamed[next]; seen {
			continue
		}
		operand := ir.Operand{Shape: im.Shape(next), Data: im.valuesAtHand(next)}
		renamed[next] = id(len(graph.Operands))
		graph.Operands = append(graph.Operands, operand)
		cost := float64(operand.Shape.Size())
		if operand.Data == nil {
			node := im.producer(next)
			computed = append(computed, next)
			pending = append(pending, node.In...)
			cost += im.workOf(node) / workPerNumber
		}
		im.chargeFolding(cost)
	}
	sort.Slice(computed, func(a, b int) bool { return im.madeBy[computed[a]] < im.madeBy[computed[b]] })
	for _, out := range computed {
		node := im.producer(out)
		node.In = slices.Clone(node.In)
		for i, in := range node.In {
			node.In[i] = renamed[in]
		}
		node.Out = []id{renamed[out]}
		graph.Nodes = append(graph.Nodes, node)
		graph.Outputs = append(graph.Outputs, renamed[out])
	}
	return graph, computed
}

// staticIntegers returns the values of a static operand, limited to the range of int32. In a slice, the ends of that
// range stand for "all the way".
func (im *importer) staticIntegers(x id) []int {
	values := im.staticValues(x)
	im.chargeEntries(len(values))
	integers := make([]int, len(values))
	for i, value := range values {
		abortUnless(!math.IsNaN(float64(value)), "an index is NaN")
		integers[i] = int(min(max(float64(value), -math.MaxInt32), math.MaxInt32))
	}
	return integers
}
