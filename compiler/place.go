package compiler

import (
	"slices"

	"github.com/hone/hone/dtype"
	"github.com/hone/hone/ir"
)

// storage is the device, the type and the layout of an operand's elements. Its zero value is row-major float32 on the
// host, which is how the executor reads and writes.
type storage struct {
	place    ir.Place
	elements dtype.Type
	layout   ir.Layout
}

func storageOf(operand ir.Operand) storage {
	return storage{operand.Place, operand.Type, operand.Layout}
}

func (s storage) applyTo(operand *ir.Operand) {
	operand.Place, operand.Type, operand.Layout = s.place, s.elements, s.layout
}

// entry returns the i-th element of a list of a backend's Needs. Those beyond the end are the zero value.
func entry[T any](list []T, i int) (value T) {
	if i < len(list) {
		return list[i]
	}
	return value
}

type conversion struct {
	of ir.OperandID
	to storage
}

// placer is the state of the place pass.
type placer struct {
	plan *Plan
	// fixed marks the operands whose storage is settled before any node writes them.
	fixed map[ir.OperandID]bool
	// converted lets the readers of an operand share one copy of it.
	converted map[conversion]ir.OperandID
}

// place settles each operand's device, type and layout, and inserts conversions where a node needs another.
func place(plan *Plan) error {
	g := plan.Graph
	p := &placer{plan: plan, fixed: map[ir.OperandID]bool{}, converted: map[conversion]ir.OperandID{}}
	p.layOutConstants()
	for _, id := range g.Results() {
		p.fixed[id] = true
	}
	written := map[ir.OperandID]bool{}
	for _, node := range g.Nodes {
		for id := range ir.Present(node.Out) {
			if written[id] {
				p.fixed[id] = true // a sum with several writers stays on the host, where they can all reach it
			}
			written[id] = true
		}
	}
	for _, weight := range g.Weights {
		// The optimizer works element by element, so any layout serves that the two share.
		g.Operands[weight.Grad].Layout = g.Operands[weight.Value].Layout
	}
	return g.Rewrite(p.placeNode)
}

// layOutConstants stores each constant in the layout that its readers of floats want, or row-major if they disagree.
func (p *placer) layOutConstants() {
	g := p.plan.Graph
	wanted := map[ir.OperandID]ir.Layout{}
	for _, id := range g.Outputs {
		wanted[id] = nil
	}
	for _, node := range g.Nodes {
		needs := p.plan.needs(node)
		for i, id := range node.In {
			if id == ir.None || !g.Operands[id].IsConstant() || entry(needs.InTypes, i) != dtype.Float32 {
				continue
			}
			layout := entry(needs.In, i)
			if earlier, ok := wanted[id]; ok && earlier != layout {
				layout = nil
			}
			wanted[id] = layout
			g.Operands[id].Layout = layout
		}
	}
}

// placeNode emits a node, with conversions before it for its inputs and after it for its fixed outputs.
func (p *placer) placeNode(b *ir.Builder, node ir.Node) {
	needs := p.plan.needs(node)
	place := p.plan.placeOf(node)
	if isView(node) {
		viewed := b.Operands[node.In[0]]
		place = viewed.Place
		view := &b.Operands[node.Out[0]]
		view.Quant = viewed.Quant
		if !p.fixed[node.Out[0]] {
			view.Type = viewed.Type
		}
		needs.InTypes = []dtype.Type{view.Type}
		needs.OutTypes = needs.InTypes
	}
	in := slices.Clone(node.In)
	for i, id := range in {
		if id != ir.None {
			in[i] = p.convert(b, id, storage{place, entry(needs.InTypes, i), entry(needs.In, i)})
		}
	}
	out := slices.Clone(node.Out)
	for i, id := range out {
		if id == ir.None {
			continue
		}
		written := storage{place, entry(needs.OutTypes, i), entry(needs.Out, i)}
		if !p.fixed[id] {
			written.applyTo(&b.Operands[id])
		}
		if storageOf(b.Operands[id]) != written {
			out[i] = operandLike(b, id, written)
		}
	}
	b.Emit(node.Op, in, out...)
	for i, id := range node.Out {
		if out[i] != id {
			p.deliver(b, out[i], id)
		}
	}
}

// operandLike adds an operand of id's shape, scope and quantization in another storage.
func operandLike(b *ir.Builder, id ir.OperandID, s storage) ir.OperandID {
	like := ir.Operand{Shape: b.Shape(id), Scope: b.Scope(id), Quant: b.Operands[id].Quant}
	s.applyTo(&like)
	return b.Operand(like)
}

// convert returns an operand with id's values in the given storage.
func (p *placer) convert(b *ir.Builder, id ir.OperandID, to storage) ir.OperandID {
	if stored := b.Operands[id].Stored; stored != nil && stored.Type == to.elements {
		id = p.asStored(b, id, to.layout)
	}
	for storageOf(b.Operands[id]) != to {
		next, op := nextStorage(storageOf(b.Operands[id]), to)
		key := conversion{id, next}
		if _, ok := p.converted[key]; !ok {
			p.converted[key] = operandLike(b, id, next)
			p.plan.emitOnHost(b, op, id, p.converted[key])
		}
		id = p.converted[key]
	}
	return id
}

// asStored returns a twin of a constant, which keeps its stored type. It takes memory only if it has a layout.
func (p *placer) asStored(b *ir.Builder, id ir.OperandID, layout ir.Layout) ir.OperandID {
	twin := b.Operands[id]
	key := conversion{id, storage{ir.Host, twin.Stored.Type, layout}}
	if _, ok := p.converted[key]; !ok {
		key.to.applyTo(&twin)
		p.converted[key] = b.Operand(twin)
	}
	return p.converted[key]
}

// nextStorage returns the first hop of a conversion, and the op that makes it. Values go from one device to another
// by way of the host, and from one type or layout to another by way of row-major order.
func nextStorage(from, to storage) (storage, ir.Op) {
	switch {
	case from.place != ir.Host:
		return storage{ir.Host, from.elements, from.layout}, ir.Copy{}
	case from.layout == to.layout && from.elements == to.elements:
		return to, ir.Copy{}
	case from.layout != nil:
		return storage{elements: from.elements}, ir.Permute{}
	case from.elements != to.elements:
		return storage{elements: to.elements}, ir.Convert{}
	default:
		return storage{ir.Host, to.elements, to.layout}, ir.Permute{}
	}
}

// deliver takes what a node wrote in its own storage to an operand whose storage is fixed.
func (p *placer) deliver(b *ir.Builder, written, fixed ir.OperandID) {
	var op ir.Op = ir.Reshape{Shape: b.Shape(fixed)}
	if b.Scope(fixed) == ir.Summed {
		op = ir.Accumulate{} // other nodes may add to it too
	}
	converted := p.convert(b, written, storageOf(b.Operands[fixed]))
	p.plan.emitOnHost(b, op, converted, fixed)
}
