package tflite

import (
	"math"
	"slices"

	"github.com/hone/hone/ir"
)

// folder remembers what is known of the operands at import.
type folder struct {
	// made has, for the first indexed nodes, one more than the position of the node behind each operand.
	made    []int
	indexed int
	folded  map[id][]float32
	spent   float64
}

// producer returns the node behind an operand, or one with no op.
func (im *importer) producer(x id) ir.Node {
	im.made = append(im.made, make([]int, len(im.Operands)-len(im.made))...)
	for ; im.indexed < len(im.Nodes); im.indexed++ {
		im.made[im.Nodes[im.indexed].Out[0]] = im.indexed + 1
	}
	if x == ir.None || im.made[x] == 0 {
		return ir.Node{}
	}
	return im.Nodes[im.made[x]-1]
}

// known reports whether an operand is the same for every sample.
func (im *importer) known(x id) bool {
	check(im.Err())
	return im.Scope(x) == ir.Shared
}

// data returns an operand's values, if they are in the file or have been computed.
func (im *importer) data(x id) []float32 {
	if values, ok := im.folded[x]; ok {
		return values
	}
	return im.Operands[x].Data
}

// numbers returns the values of a known operand. They are computed only now that they are needed, and
// by the kernels that training uses.
func (im *importer) numbers(x id) []float32 {
	if values := im.data(x); values != nil {
		return values
	}
	graph, computed := im.extract(x)
	results, err := im.options.Fold(graph)
	check(err)
	for i, operand := range computed {
		im.folded[operand] = results[i]
	}
	return im.folded[x]
}

// extract returns a graph that computes x from the values at hand. Its outputs are all that it computes.
func (im *importer) extract(x id) (graph *ir.Graph, computed []id) {
	const workPerNumber = 64
	graph, renamed := &ir.Graph{}, map[id]id{ir.None: ir.None}
	for pending := []id{x}; len(pending) > 0; pending = pending[1:] {
		next := pending[0]
		if _, seen := renamed[next]; seen {
			continue
		}
		operand := ir.Operand{Shape: im.Shape(next), Data: im.data(next)}
		renamed[next], graph.Operands = id(len(graph.Operands)), append(graph.Operands, operand)
		if im.spent += float64(operand.Shape.Size()); operand.Data == nil {
			node := im.producer(next)
			computed, pending, im.spent = append(computed, next), append(pending, node.In...), im.spent+im.workOf(node)/workPerNumber
		}
		require(im.spent <= maxFolded, "the model's shapes take more than %d numbers to work out", maxFolded)
	}
	slices.SortFunc(computed, func(a, b id) int { return im.made[a] - im.made[b] })
	for _, out := range computed {
		node := im.producer(out)
		node.In, node.Out = slices.Clone(node.In), []id{renamed[out]}
		for i, in := range node.In {
			node.In[i] = renamed[in]
		}
		graph.Nodes, graph.Outputs = append(graph.Nodes, node), append(graph.Outputs, renamed[out])
	}
	return graph, computed
}

// integers are limited to the range of int32, whose ends stand for "all the way".
func (im *importer) integers(x id) []int {
	values := im.numbers(x)
	im.allot(len(values))
	integers := make([]int, len(values))
	for i, value := range values {
		require(!math.IsNaN(float64(value)), "an index is NaN")
		integers[i] = int(min(max(float64(value), -math.MaxInt32), math.MaxInt32))
	}
	return integers
}
