package ir

import "slices"

// Simplify rewrites what converters spell out in several ops. The kept operands stay as they are.
func (g *Graph) Simplify(keep []OperandID) error {
	s := &simplifier{made: map[OperandID]Node{}, same: map[OperandID]OperandID{}, kept: g.mark(keep), lists: newLists(g, keep)}
	s.readers = make([]int, len(g.Operands))
	for _, node := range g.Nodes {
		for id := range Present(node.In) {
			s.readers[id]++
		}
	}
	err := g.Rewrite(s.node)
	g.Prune(keep)
	return err
}

func isReshape(op Op) bool {
	_, ok := op.(Reshape)
	return ok
}

type simplifier struct {
	*Builder
	// made has the node behind each operand so far, and same the operand that stands for a dropped one.
	made map[OperandID]Node
	same map[OperandID]OperandID
	// These describe the operands of the graph as it was.
	readers []int
	kept    []bool
	lists
}

func (s *simplifier) node(b *Builder, node Node) {
	s.Builder, node.In = b, slices.Clone(node.In)
	for i, id := range node.In {
		if same, ok := s.same[id]; ok {
			node.In[i] = same
		}
	}
	first, out := len(b.Nodes), node.Out[0]
	switch result := s.rewrite(node); {
	case result == None:
		b.Keep(node)
	case len(b.Nodes) > first || s.kept[out]:
		b.Replace(node, first, result)
	default:
		if s.same[out] = result; int(result) < len(s.readers) {
			s.readers[result] += s.readers[out] - 1
			s.cut[result] = s.cut[result].and(s.cut[out])
		}
	}
	for _, node := range b.Nodes[first:] {
		// A slice of a list may be left with only its constant parts.
		s.made[node.Out[0]], b.Operands[node.Out[0]].Scope = node, b.Scope(node.In...)
	}
}

// only returns the op and inputs behind an operand that has no other reader.
func (s *simplifier) only(id OperandID) (Op, []OperandID) {
	if int(id) < len(s.readers) && (s.readers[id] != 1 || s.kept[id]) {
		return nil, nil
	}
	return s.made[id].Op, s.made[id].In
}

// rewrite returns the node's result in simpler terms, or None.
func (s *simplifier) rewrite(node Node) OperandID {
	x := node.In[0]
	inner, behind := s.only(x)
	switch op := node.Op.(type) {
	case Reshape:
		if isReshape(inner) {
			return s.Reshape(behind[0], op.Shape)
		}
		if op.Shape.Equal(s.Shape(x)) {
			return x
		}
	case Transpose:
		if earlier, ok := inner.(Transpose); ok {
			return s.Transpose(behind[0], op.Of(earlier.Order)...)
		}
	case Clamp:
		if earlier, ok := inner.(Clamp); ok && max(op.Min, earlier.Min) < min(op.Max, earlier.Max) {
			return s.Apply(Clamp{max(op.Min, earlier.Min), min(op.Max, earlier.Max)}, behind[0])
		}
	case Conv2D:
		if window, ok := padded(op.Window, inner); ok {
			return s.Apply(Conv2D{window}, behind[0], node.In[1], node.Input(2))
		}
	case DepthwiseConv2D:
		if window, ok := padded(op.Window, inner); ok {
			return s.Apply(DepthwiseConv2D{window}, behind[0], node.In[1], node.Input(2))
		}
	case Binary:
		if result := s.binary(op, x, node.In[1]); result != None {
			return result
		}
		return s.binary(op, node.In[1], x)
	case Crop:
		return s.cropParts(op, x, node.Out[0])
	case Concat:
		return s.concatParts(op, node)
	}
	return None
}

// padded takes a padding of the pixels into the window.
func padded(w Window, op Op) (Window, bool) {
	pad, ok := op.(Pad)
	if !ok || pad.Before[0]+pad.After[0]+pad.Before[3]+pad.After[3] > 0 {
		return w, false
	}
	for axis := range w {
		w[axis].Before += pad.Before[1+axis]
		w[axis].After += pad.After[1+axis]
	}
	return w, true
}

// binary looks behind x, with the operands in either order.
func (s *simplifier) binary(op Binary, x, y OperandID) OperandID {
	inner, behind := s.only(x)
	if unary, ok := inner.(Unary); ok && op == Mul && unary == Logistic && behind[0] == y {
		return s.Apply(Swish, y)
	}
	shape, result := s.Shape(x), x
	if isReshape(inner) {
		result = behind[0]
		inner, behind = s.only(result)
	}
	// A layer with no bias takes one that is added to its channels.
	channels := s.Shape(y).Size()
	if layer, ok := inner.(Layer); ok && op == Add && (len(behind) < 3 || behind[2] == None) && s.Scope(y) == Shared &&
		len(s.Shape(y)) <= len(shape) && s.Shape(y).Last() == channels && shape.Last() == channels && s.Shape(result).Last() == channels {
		return s.Reshape(s.Apply(layer, behind[0], behind[1], s.Reshape(y, Shape{channels})), shape)
	}
	return None
}
