package compiler

import (
	"slices"

	"github.com/hone/hone/ir"
)

// form is where and how an operand's elements lie.
type form struct {
	place  ir.Place
	layout ir.Layout
}

// plain is the form in which the executor reads and writes.
var plain form

func formOf(operand ir.Operand) form { return form{operand.Place, operand.Layout} }

func layoutAt(layouts []ir.Layout, i int) ir.Layout {
	if i < len(layouts) {
		return layouts[i]
	}
	return nil
}

type conversion struct {
	of ir.OperandID
	to form
}

// placer resolves the form of each operand, and inserts copies and permutes where a node needs another.
type placer struct {
	*Plan
	// fixed marks the operands whose form is settled before any node writes them.
	fixed     map[ir.OperandID]bool
	converted map[conversion]ir.OperandID
}

func place(plan *Plan) error {
	p := &placer{plan, map[ir.OperandID]bool{}, map[conversion]ir.OperandID{}}
	p.storeConstants()
	for _, id := range p.Graph.Results() {
		p.fixed[id] = true
	}
	written := map[ir.OperandID]bool{}
	for _, node := range p.Graph.Nodes {
		for id := range ir.Present(node.Out) {
			// A sum with several writers stays on the host, where they can all reach it.
			p.fixed[id], written[id] = p.fixed[id] || written[id], true
		}
	}
	for _, weight := range p.Graph.Weights {
		// The optimizer works element by element, so any layout serves that the two share.
		p.Graph.Operands[weight.Grad].Layout = p.Graph.Operands[weight.Value].Layout
	}
	return p.Graph.Rewrite(p.placeNode)
}

// storeConstants keeps each constant in the layout that its readers want, if they agree.
func (p *placer) storeConstants() {
	g := p.Graph
	wanted := map[ir.OperandID]ir.Layout{}
	for _, id := range g.Outputs {
		wanted[id] = nil
	}
	for _, node := range g.Nodes {
		needs := p.needs(node)
		for i, id := range node.In {
			if id == ir.None || g.Operands[id].Data == nil {
				continue
			}
			layout := layoutAt(needs.In, i)
			if earlier, ok := wanted[id]; ok && earlier != layout {
				layout = nil
			}
			wanted[id], g.Operands[id].Layout = layout, layout
		}
	}
}

func (p *placer) placeNode(b *ir.Builder, node ir.Node) {
	needs, place := p.needs(node), p.place(node)
	if isView(node) {
		place = b.Operands[node.In[0]].Place
	}
	in, out := slices.Clone(node.In), slices.Clone(node.Out)
	for i, id := range in {
		if id != ir.None {
			in[i] = p.convert(b, id, form{place, layoutAt(needs.In, i)})
		}
	}
	for i, id := range out {
		made := form{place, layoutAt(needs.Out, i)}
		if id == ir.None {
			continue
		}
		if !p.fixed[id] {
			b.Operands[id].Place, b.Operands[id].Layout = made.place, made.layout
		}
		if formOf(b.Operands[id]) != made {
			out[i] = like(b, id, made)
		}
	}
	b.Emit(node.Op, in, out...)
	for i, id := range node.Out {
		if out[i] != id {
			p.deliver(b, out[i], id)
		}
	}
}

// like adds an operand of id's shape and scope in another form.
func like(b *ir.Builder, id ir.OperandID, f form) ir.OperandID {
	return b.Operand(ir.Operand{Shape: b.Shape(id), Scope: b.Scope(id), Place: f.place, Layout: f.layout})
}

// convert returns id's values in the given form. They go by way of the host and row-major order.
func (p *placer) convert(b *ir.Builder, id ir.OperandID, to form) ir.OperandID {
	for formOf(b.Operands[id]) != to {
		next, op := nextForm(formOf(b.Operands[id]), to)
		key := conversion{id, next}
		if _, ok := p.converted[key]; !ok {
			p.converted[key] = like(b, id, next)
			p.emitOnHost(b, op, id, p.converted[key])
		}
		id = p.converted[key]
	}
	return id
}

func nextForm(from, to form) (form, ir.Op) {
	switch {
	case from.place != ir.Host:
		return form{ir.Host, from.layout}, ir.Copy{}
	case from.layout == to.layout:
		return to, ir.Copy{}
	case from.layout != nil:
		return plain, ir.Permute{}
	default:
		return form{ir.Host, to.layout}, ir.Permute{}
	}
}

// deliver takes what a node made in its own form to an operand whose form is fixed.
func (p *placer) deliver(b *ir.Builder, made, id ir.OperandID) {
	to := formOf(b.Operands[id])
	if b.Scope(id) == ir.Summed {
		// Others may add to it too.
		p.emitOnHost(b, ir.Accumulate{}, p.convert(b, made, to), id)
		return
	}
	p.emitOnHost(b, ir.Reshape{Shape: b.Shape(id)}, p.convert(b, made, to), id)
}
