package rewrite

import (
	"slices"

	"github.com/hone/hone/ir"
)

// Simplify removes what converters spell out in more ops than it needs. It merges runs of reshapes, transposes and
// clamps, takes padding into convolutions and added constants into layers' biases, finds Swish, and takes the slices of
// a concatenation from its parts. The kept operands keep their IDs and values, and what they do not need is dropped.
func Simplify(g *ir.Graph, keep []ir.OperandID) error {
	s := &simplifier{rewriter: newRewriter(g, keep), lists: newLists(g, keep)}
	s.onAlias = s.lists.inheritReaders
	return s.run(g, keep, s.simplify)
}

// simplifier is the state of [Simplify].
type simplifier struct {
	*rewriter
	lists *lists
}

// simplify is the [rule] of Simplify.
func (s *simplifier) simplify(node ir.Node) ir.OperandID {
	x := node.Input(0)
	switch op := node.Op.(type) {
	case ir.Reshape:
		return s.mergeReshapes(op, x)
	case ir.Transpose:
		if result := s.flattenSoftmax(op, x); result != ir.None {
			return result
		}
		return s.mergeTransposes(op, x)
	case ir.Clamp:
		return s.mergeClamps(op, x)
	case ir.Conv2D:
		if window, image, ok := s.absorbPadding(op.Window, x); ok {
			return s.applyLayerTo(image, ir.Conv2D{Window: window}, node)
		}
	case ir.DepthwiseConv2D:
		if window, image, ok := s.absorbPadding(op.Window, x); ok {
			return s.applyLayerTo(image, ir.DepthwiseConv2D{Window: window}, node)
		}
	case ir.Binary:
		for x, y := range bothOrders(x, node.In[1]) {
			if result := s.simplifyBinary(op, x, y); result != ir.None {
				return result
			}
		}
	case ir.Crop:
		return s.simplifySlice(op, x, node.Out[0])
	case ir.Concat:
		return s.simplifyConcat(op, node)
	}
	return ir.None
}

func (s *simplifier) mergeReshapes(op ir.Reshape, x ir.OperandID) ir.OperandID {
	if earlier := s.soleProducer(x); isReshape(earlier.Op) {
		return s.Reshape(earlier.In[0], op.Shape)
	}
	if op.Shape.Equal(s.Shape(x)) {
		return x
	}
	return ir.None
}

func (s *simplifier) mergeTransposes(op ir.Transpose, x ir.OperandID) ir.OperandID {
	producer := s.soleProducer(x)
	earlier, ok := producer.Op.(ir.Transpose)
	if !ok {
		return ir.None
	}
	return s.Transpose(producer.In[0], op.Of(earlier.Order)...)
}

// flattenSoftmax finds a softmax along an inner axis: one between a transpose and its inverse, back. The order of the
// other axes does not matter to it, so it is given the transposes of plain matrices, which products can take in.
func (s *simplifier) flattenSoftmax(back ir.Transpose, x ir.OperandID) ir.OperandID {
	softmax := s.soleProducerBehindReshapes(x)
	if _, ok := softmax.Op.(ir.Softmax); !ok {
		return ir.None
	}
	earlier := s.soleProducerBehindReshapes(softmax.In[0])
	forth, ok := earlier.Op.(ir.Transpose)
	if !ok || !slices.Equal(forth.Inverse().Order, back.Order) {
		return ir.None
	}
	shape, axis := s.Shape(earlier.In[0]), last(forth.Order)
	keepsRows := s.Shape(x).Equal(s.Shape(earlier.Out[0])) && s.Shape(softmax.In[0]).Last() == shape[axis]
	if !keepsRows || axis >= len(shape)-2 {
		return ir.None
	}
	flat := append(shape[:axis+1].Clone(), shape[axis+1:].Size())
	matrices := s.mergeReshapes(ir.Reshape{Shape: flat}, earlier.In[0])
	if matrices == ir.None {
		matrices = s.Reshape(earlier.In[0], flat)
	}
	rows := s.Apply(softmax.Op, s.MoveAxis(matrices, axis, axis+1))
	return s.Reshape(s.MoveAxis(rows, axis, axis+1), shape)
}

func (s *simplifier) mergeClamps(op ir.Clamp, x ir.OperandID) ir.OperandID {
	producer := s.soleProducer(x)
	earlier, ok := producer.Op.(ir.Clamp)
	if !ok {
		return ir.None
	}
	overlap := ir.Clamp{Min: max(op.Min, earlier.Min), Max: min(op.Max, earlier.Max)}
	if overlap.Min < overlap.Max {
		return s.Apply(overlap, producer.In[0])
	}
	return ir.None
}

// absorbPadding returns the window that pads as w and the Pad behind x do together, and the image before that Pad.
// It reports false unless x is an NHWC image that was padded only in height and width.
func (s *simplifier) absorbPadding(w ir.Window, x ir.OperandID) (ir.Window, ir.OperandID, bool) {
	producer := s.soleProducer(x)
	pad, ok := producer.Op.(ir.Pad)
	if !ok || pad.Before[0]+pad.After[0]+pad.Before[3]+pad.After[3] > 0 {
		return w, ir.None, false
	}
	for axis := range w {
		w[axis].Before += pad.Before[1+axis]
		w[axis].After += pad.After[1+axis]
	}
	return w, producer.In[0], true
}

// applyLayerTo applies a layer to x, with the filter and the bias of node.
func (s *simplifier) applyLayerTo(x ir.OperandID, layer ir.Layer, node ir.Node) ir.OperandID {
	return s.Apply(layer, x, node.In[ir.LayerFilter], node.Input(ir.LayerBias))
}

// simplifyBinary looks at the node behind x. It is called with the operands in both orders.
func (s *simplifier) simplifyBinary(op ir.Binary, x, y ir.OperandID) ir.OperandID {
	producer := s.soleProducer(x)
	switch {
	case op == ir.Mul && producer.Op == ir.Logistic && producer.In[0] == y:
		return s.Apply(ir.Swish, y)
	case op == ir.Add && s.Scope(y) == ir.Shared:
		return s.absorbBias(x, y)
	case op == ir.Add && isReshape(producer.Op):
		// Broadcasting may only put back the axes of length 1 that the reshape dropped.
		source, shape := producer.In[0], s.Shape(y)
		if s.Shape(source).Equal(shape) && s.Shape(x).WithRank(len(shape)).Equal(shape) {
			return s.Apply(ir.Add, source, y)
		}
	}
	return ir.None
}

// absorbBias computes x + bias by giving the bias to the layer behind x, or behind a term of x. It returns None if
// there is no such layer.
func (s *simplifier) absorbBias(x, bias ir.OperandID) ir.OperandID {
	if sum := s.soleProducer(x); sum.Op == ir.Add {
		for term, other := range bothOrders(sum.In[0], sum.In[1]) {
			if biased := s.giveLayerBias(term, bias); biased != ir.None {
				return s.Apply(ir.Add, biased, other)
			}
		}
	}
	return s.giveLayerBias(x, bias)
}

// giveLayerBias computes x + bias where x is the result, perhaps reshaped, of a layer that has no bias.
func (s *simplifier) giveLayerBias(x, bias ir.OperandID) ir.OperandID {
	layerOutput, producer := x, s.soleProducer(x)
	if isReshape(producer.Op) {
		layerOutput = producer.In[0]
		producer = s.soleProducer(layerOutput)
	}
	layer, ok := producer.Op.(ir.Layer)
	if !ok || producer.Input(ir.LayerBias) != ir.None {
		return ir.None
	}
	shape, biasShape := s.Shape(x), s.Shape(bias)
	channels := biasShape.Size()
	isVector := len(biasShape) <= len(shape) && biasShape.Last() == channels
	addsToChannels := shape.Last() == channels && s.Shape(layerOutput).Last() == channels
	if !isVector || !addsToChannels {
		return ir.None
	}
	vector := s.Reshape(bias, ir.Shape{channels})
	biased := s.Apply(layer, producer.In[ir.LayerInput], producer.In[ir.LayerFilter], vector)
	return s.Reshape(biased, shape)
}
