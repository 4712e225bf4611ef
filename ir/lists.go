package ir

import "slices"

// A loop that fills a list cuts it and joins it again at every turn, which would cost the square of its length.
// So a concatenation that is only cut and joined is never made: its readers take its parts, and only those that
// need the whole gather them from all the turns.

// cutting is the one axis along which all readers cut or join an operand, or one of these.
type cutting int8

const (
	unread cutting = -2
	whole  cutting = -1
)

func (c cutting) and(other cutting) cutting {
	switch {
	case c == unread:
		return other
	case other == unread || other == c:
		return c
	}
	return whole
}

type lists struct {
	// cut describes the operands of the graph as it was.
	cut []cutting
	// lined has the pieces of the lists that have been cut.
	lined map[OperandID]pieces
	// room is how many more parts may be gathered. Lists that are joined to themselves would have no end of them.
	room int
}

// pieces is operands one after another along an axis, and where each ends.
type pieces struct {
	parts []OperandID
	ends  []int
}

func newLists(g *Graph, keep []OperandID) lists {
	const partsPerNode = 8
	l := lists{slices.Repeat([]cutting{unread}, len(g.Operands)), map[OperandID]pieces{}, 0}
	for id := range Present(keep) {
		l.cut[id] = whole
	}
	for _, node := range slices.Backward(g.Nodes) {
		cut := whole
		switch op := node.Op.(type) {
		case Crop:
			cut = cutting(op.Axis())
		case Concat:
			cut = op.cutting(g.Shape(node.Out[0]))
		case Reshape:
			if op.Shape.Equal(g.Shape(node.In[0])) {
				cut = l.cut[node.Out[0]]
			}
		}
		for id := range Present(node.In) {
			l.cut[id], l.room = l.cut[id].and(cut), l.room+partsPerNode
		}
	}
	return l
}

func (op Concat) cutting(shape Shape) cutting {
	axis, _ := shape.Axis(op.Axis) // Infer has accepted it
	return cutting(axis)
}

// onlyCut reports whether nothing needs an operand whole.
func (s *simplifier) onlyCut(id OperandID, axis int) bool {
	return int(id) >= len(s.cut) || s.cut[id] == cutting(axis)
}

// parts returns what an operand is concatenated from along an axis, if nothing needs it whole.
func (s *simplifier) parts(id OperandID, axis int) []OperandID {
	node := s.made[id]
	if concat, ok := node.Op.(Concat); ok && concat.cutting(s.Shape(id)) == cutting(axis) && s.onlyCut(id, axis) {
		return node.In
	}
	return nil
}

// gather replaces each operand by its parts, and those by theirs.
func (s *simplifier) gather(ids []OperandID, axis int) (gathered []OperandID) {
	pending := slices.Clone(ids)
	for slices.Reverse(pending); len(pending) > 0; {
		last := len(pending) - 1
		id, parts := pending[last], s.parts(pending[last], axis)
		if pending = pending[:last]; parts == nil || s.room < len(parts) {
			gathered = append(gathered, id)
			continue
		}
		s.room, pending = s.room-len(parts), append(pending, parts...)
		slices.Reverse(pending[last:])
	}
	return gathered
}

func (s *simplifier) lineUp(parts []OperandID, axis int) pieces {
	p, end := pieces{parts: parts}, 0
	for _, part := range parts {
		end += s.Dim(part, axis)
		p.ends = append(p.ends, end)
	}
	return p
}

// at returns the piece that holds an index, and where that starts.
func (p pieces) at(index int) (piece, start int) {
	if piece, _ = slices.BinarySearch(p.ends, index+1); piece > 0 {
		start = p.ends[piece-1]
	}
	return piece, start
}

// splits reports whether a cut before the index would go through a piece that has parts.
func (s *simplifier) splits(p pieces, axis, index int) bool {
	piece, start := p.at(index)
	return start < index && s.parts(p.parts[piece], axis) != nil
}

func (s *simplifier) cropParts(op Crop, x, out OperandID) OperandID {
	axis := op.Axis()
	if axis < 0 {
		return None
	}
	from, to := op.Before[axis], s.Dim(x, axis)-op.After[axis]
	parts := s.parts(x, axis)
	if parts == nil {
		return s.cropAgain(x, axis, from, to)
	}
	p, known := s.lined[x]
	if !known {
		p = s.lineUp(parts, axis)
	}
	if s.room > 0 && (s.splits(p, axis, from) || s.splits(p, axis, to)) {
		s.room -= len(p.parts)
		p = s.lineUp(s.gather(p.parts, axis), axis)
	}
	s.lined[x] = p
	first, start := p.at(from)
	last, _ := p.at(to - 1)
	if s.room -= last - first; s.room < 0 {
		return None
	}
	var taken []OperandID
	for i := first; i <= last; start, i = p.ends[i], i+1 {
		lower, upper := max(from, start)-start, min(to, p.ends[i])-start
		piece := s.cropAgain(p.parts[i], axis, lower, upper)
		if piece == None {
			piece = s.Slice(p.parts[i], axis, lower, upper)
		}
		taken = append(taken, piece)
	}
	if !s.onlyCut(out, axis) {
		taken = s.gather(taken, axis)
	}
	return s.Concat(axis, taken...)
}

// cropAgain takes a part of a slice straight from what that was cut from, or returns None.
func (s *simplifier) cropAgain(x OperandID, axis, from, to int) OperandID {
	node := s.made[x]
	if crop, ok := node.Op.(Crop); ok && crop.Axis() == axis && s.onlyCut(x, axis) && to-from < s.Dim(x, axis) {
		return s.Slice(node.In[0], axis, crop.Before[axis]+from, crop.Before[axis]+to)
	}
	return None
}

func (s *simplifier) concatParts(op Concat, node Node) OperandID {
	axis, parts := int(op.cutting(s.Shape(node.Out[0]))), node.In
	if !s.onlyCut(node.Out[0], axis) {
		parts = s.gather(parts, axis)
	}
	if len(parts) == len(node.In) && len(parts) > 1 {
		return None
	}
	return s.Concat(axis, parts...)
}
