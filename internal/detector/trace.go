package detector

import (
	"errors"
	"fmt"
	"slices"

	"github.com/hone/hone/internal/imagelayout"
	"github.com/hone/hone/ir"
)

const (
	// maxPredictions and maxSteps bound the time that tracing takes. YOLOv5 at 1280 pixels has 102,000 predictions.
	maxPredictions = 1 << 20
	maxSteps       = 64
)

// tracer follows the elements of a model's tensors back to where they are computed.
type tracer struct {
	*ir.Graph
	model     Model
	producers []int
	// height and width are those of the input.
	height, width int
}

func newTracer(m Model) (*tracer, error) {
	g := m.Graph.Graph
	for _, port := range m.Graph.Out {
		if port.Err != nil {
			return nil, fmt.Errorf("output %q: %w", port.Name, port.Err)
		}
	}
	image, isImage := imagelayout.Of(g.Shape(g.Inputs[0]))
	if len(g.Inputs) != 1 || !isImage {
		return nil, errors.New("it does not take one image")
	}
	return &tracer{Graph: g, model: m, producers: g.Producers(), height: image.Height, width: image.Width}, nil
}

// producer returns the node that makes an operand, or a node with no op.
func (t *tracer) producer(id ir.OperandID) ir.Node {
	if t.producers[id] < 0 {
		return ir.Node{}
	}
	return t.Nodes[t.producers[id]]
}

// element is one value of an operand, by its row-major position.
type element struct {
	operand ir.OperandID
	index   int
}

// origin follows an element back through the ops that only move or round it, and through one sigmoid or softmax, which
// it returns too.
func (t *tracer) origin(e element) (source element, activation ir.Op) {
	for range maxSteps {
		node := t.producer(e.operand)
		switch {
		case movesElements(node.Op):
			e = t.before(node, e.index)
		case isActivation(node.Op) && activation == nil:
			activation = node.Op
			e.operand = node.In[0]
		default:
			return e, activation
		}
	}
	return e, activation
}

func movesElements(op ir.Op) bool {
	switch op.(type) {
	case ir.Reshape, ir.Quantize, ir.Transpose, ir.Crop, ir.Concat:
		return true
	}
	return false
}

func isActivation(op ir.Op) bool { return isSigmoid(op) || isSoftmax(op) }

func isSigmoid(op ir.Op) bool {
	unary, _ := op.(ir.Unary)
	return unary == ir.Logistic
}

func isSoftmax(op ir.Op) bool {
	softmax, _ := op.(ir.Softmax)
	return softmax.Beta == 1
}

// before returns the element of a node's inputs that it moves to a position of its output.
func (t *tracer) before(node ir.Node, index int) element {
	from := node.In[0]
	if ir.KeepsElements(node.Op) {
		return element{from, index}
	}
	shape := t.Shape(node.Out[0])
	var at [ir.MaxRank]int
	for axis, dim := range slices.Backward(shape) {
		at[axis] = index % dim
		index /= dim
	}
	switch op := node.Op.(type) {
	case ir.Transpose:
		moved := at
		for i, axis := range op.Order {
			at[axis] = moved[i]
		}
	case ir.Crop:
		for axis, margin := range op.Before {
			at[axis] += margin
		}
	case ir.Concat:
		axis, _ := shape.Axis(op.Axis) // Infer has accepted it
		for _, from = range node.In {
			if at[axis] < t.Shape(from)[axis] {
				break
			}
			at[axis] -= t.Shape(from)[axis]
		}
	}
	for axis, dim := range t.Shape(from) {
		index = index*dim + at[axis]
	}
	return element{from, index}
}

// logitsOf adds the nodes that give an operand as it would be without the final activations and roundings of its parts.
func (t *tracer) logitsOf(b *ir.Builder, id ir.OperandID) ir.OperandID {
	rebuilt := map[ir.OperandID]ir.OperandID{}
	var rebuild func(ir.OperandID) ir.OperandID
	rebuild = func(id ir.OperandID) ir.OperandID {
		if result, done := rebuilt[id]; done {
			return result
		}
		node := t.producer(id)
		_, rounds := node.Op.(ir.Quantize)
		switch {
		case isActivation(node.Op):
			rebuilt[id] = node.In[0]
		case rounds:
			rebuilt[id] = rebuild(node.In[0])
		case movesElements(node.Op):
			in := make([]ir.OperandID, len(node.In))
			for i, part := range node.In {
				in[i] = rebuild(part)
			}
			rebuilt[id] = b.Apply(node.Op, in...)
		default:
			rebuilt[id] = id
		}
		return rebuilt[id]
	}
	return rebuild(id)
}
