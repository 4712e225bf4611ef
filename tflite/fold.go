package tflite

import (
	"math"
	"slices"

	"github.com/hone/hone/ir"
)

// maxFolded bounds the elements that one import computes, to learn shapes, axes and loop counters.
const maxFolded = 1 << 24

// folder remembers what is known of the operands at import.
type folder struct {
	// made has the position of the node behind each operand, for the first indexed nodes.
	made    map[id]int
	indexed int
	folded  map[id][]float32
	spent   int
}

// producer returns the node behind an operand, or one with no op.
func (im *importer) producer(x id) ir.Node {
	if im.made == nil {
		im.made, im.folded = map[id]int{}, map[id][]float32{}
	}
	for ; im.indexed < len(im.Nodes); im.indexed++ {
		im.made[im.Nodes[im.indexed].Out[0]] = im.indexed
	}
	if position, ok := im.made[x]; ok {
		return im.Nodes[position]
	}
	return ir.Node{}
}

// known reports whether an operand is the same for every sample.
func (im *importer) known(x id) bool {
	check(im.Err())
	return im.Scope(x) == ir.Shared
}

// numbers returns the values of a known operand. They are computed only now that they are needed, and
// by the kernels that training uses.
func (im *importer) numbers(x id) []float32 {
	var positions []int
	var needed []id
	graph, renamed := &ir.Graph{}, map[id]id{ir.None: ir.None}
	for stack := []id{x}; len(stack) > 0; {
		top := stack[len(stack)-1]
		if stack = stack[:len(stack)-1]; top == ir.None || renamed[top] != 0 || len(renamed) > 1 && top == x {
			continue
		}
		node, operand := im.producer(top), im.Operands[top]
		if values, ok := im.folded[top]; ok {
			operand.Data = values
		}
		if top == x && operand.Data != nil {
			return operand.Data
		}
		renamed[top], graph.Operands = id(len(graph.Operands)), append(graph.Operands, operand)
		if operand.Data == nil {
			im.spent += operand.Shape.Size()
			require(im.spent <= maxFolded, "its shapes take more than %d numbers to work out", maxFolded)
			positions, needed, stack = append(positions, im.made[top]), append(needed, top), append(stack, node.In...)
			graph.Outputs = append(graph.Outputs, renamed[top])
		}
	}
	slices.Sort(positions)
	for _, position := range positions {
		node := im.Nodes[position]
		node.In, node.Out = slices.Clone(node.In), []id{renamed[node.Out[0]]}
		for i, in := range node.In {
			node.In[i] = renamed[in]
		}
		graph.Nodes = append(graph.Nodes, node)
	}
	results, err := im.options.Fold(graph)
	check(err)
	for i, operand := range needed {
		im.folded[operand] = results[i]
	}
	return results[0]
}

// integers are limited to the range of int32, whose ends stand for "all the way".
func (im *importer) integers(x id) []int {
	values := im.numbers(x)
	integers := make([]int, len(values))
	for i, value := range values {
		require(!math.IsNaN(float64(value)), "an index is NaN")
		integers[i] = int(min(max(float64(value), -math.MaxInt32), math.MaxInt32))
	}
	return integers
}
