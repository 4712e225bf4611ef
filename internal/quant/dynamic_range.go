package quant

import (
	"github.com/hone/hone/internal/params"
	"github.com/hone/hone/ir"
	"github.com/hone/hone/tflite"
)

// setInputRoundings says how the layers with integer filters round their inputs, in a graph that trains and has lost
// its fake quantization. What comes before the trainable weights stays as the file has it.
//
//   - A filter that trains will be floats, so its layer does not round.
//   - A frozen layer that rounds gets a zero point, as it does under XNNPACK. Without one, the inputs that follow a
//     ReLU or a GELU use half of the levels, and the gradients have three times the error.
//   - A frozen dense layer that had an 8-bit input rounds as it runs, and so goes on computing with its integers.
func setInputRoundings(graph *ir.Graph, ranges []tflite.Range, trainable params.Trainable) {
	producers := graph.Producers()
	varying := graph.Downstream(trainable.Operands)
	for _, node := range graph.Nodes {
		for id := range ir.Present(node.In) {
			filter := &graph.Operands[id]
			if filter.Stored == nil || filter.Stored.Type.IsFloat() || !varying[node.Out[0]] {
				continue
			}
			_, dense := node.Op.(ir.FullyConnected)
			stored := *filter.Stored
			switch {
			case trainable.MovesItself(id):
				stored.Inputs = ir.Unrounded
			case stored.Inputs == ir.Symmetric, dense && hadEightBits(graph, producers, node.In[ir.LayerInput], ranges):
				stored.Inputs = ir.Asymmetric
			}
			filter.Stored = &stored
		}
	}
}

// hadEightBits reports whether the file has an operand in 8 bits, and the graph no longer rounds it.
func hadEightBits(graph *ir.Graph, producers []int, id ir.OperandID, ranges []tflite.Range) bool {
	const eightBitSteps = 256
	_, source := graph.TraceBack(producers, id, movesValues)
	if source == nil {
		return false
	}
	q, stored := storedRange(*source)
	if !stored || q.Step != 0 {
		return false
	}
	r := ranges[q.Range]
	return r.Bounds.Max-r.Bounds.Min <= eightBitSteps*r.Step
}

// movesValues reports whether a node makes no new values, so that no fake quantization need follow it.
func movesValues(node ir.Node) bool {
	switch node.Op.(type) {
	case ir.Reshape, ir.Transpose, ir.Crop, ir.Concat, ir.MaxPool2D:
		return true
	}
	return false
}
