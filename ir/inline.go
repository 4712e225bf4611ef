package ir

// Inline appends the nodes and constants of g, with the given operands for its inputs, and returns its outputs.
func (b *Builder) Inline(g *Graph, inputs ...OperandID) []OperandID {
	own := map[OperandID]OperandID{None: None}
	for i, id := range g.Inputs {
		own[id] = inputs[i]
	}
	translate := func(ids []OperandID) (translated []OperandID) {
		for _, id := range ids {
			if _, ok := own[id]; !ok {
				own[id] = b.Operand(g.Operands[id])
			}
			translated = append(translated, own[id])
		}
		return translated
	}
	for _, node := range g.Nodes {
		own[node.Out[0]] = b.Apply(node.Op, translate(node.In)...)
	}
	return translate(g.Outputs)
}
