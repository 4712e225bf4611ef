package compiler

import (
	"slices"

	"github.com/hone/hone/dtype"
	"github.com/hone/hone/ir"
)

// keepStateAsLevels makes uint8 of each state that is levels as a run ends, and is first rounded to those same levels
// as the next begins. It needs the QuantParams that [fuseQuantization] finds.
func keepStateAsLevels(p *Plan) error {
	g := p.Graph
	inputs, outputs := g.Inputs[len(g.Inputs)-p.States:], g.Outputs[len(g.Outputs)-p.States:]
	readers := countReaders(g.Graph, g.Results())
	var narrowed []int
	err := g.Rewrite(func(b *ir.Builder, node ir.Node) {
		rounding, rounds := node.Op.(ir.Quantize)
		state := -1
		if rounds && readers[node.In[0]] == 1 {
			state = slices.Index(inputs, node.In[0])
		}
		if state < 0 || !keepsLevels(rounding, b.Operands[outputs[state]].Quant) {
			b.Keep(node)
			return
		}
		b.Operands[inputs[state]].Quant = rounding.Params()
		b.Operands[inputs[state]].Type = dtype.Uint8
		b.Emit(ir.Reshape{Shape: b.Shape(node.In[0])}, node.In, node.Out...)
		narrowed = append(narrowed, state)
	})
	if err != nil {
		return err
	}
	// Each gets an output of its own, as the model may also give the same operand as floats.
	b := ir.NewBuilder(g.Graph)
	for _, state := range narrowed {
		next := b.Apply(ir.Reshape{Shape: b.Shape(outputs[state])}, outputs[state])
		b.Operands[next].Quant = b.Operands[inputs[state]].Quant
		b.Operands[next].Type = dtype.Uint8
		outputs[state] = next
	}
	return b.Err()
}
