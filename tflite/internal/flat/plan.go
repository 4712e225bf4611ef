package flat

import (
	"encoding/binary"
	"slices"
	"strings"
)

// Plan is the way in which a document's changes so far will be written. Use it once, and before any further change.
type Plan struct {
	*Document
	usage Usage
	grows bool
}

// Plan works out which changes can be made where the old bytes lie.
func (d *Document) Plan() *Plan {
	p := &Plan{Document: d, usage: d.r.Usage()}
	p.survey(d.Root)
	return p
}

// InPlace reports whether every change overwrites unshared bytes of the same size.
func (p *Plan) InPlace() bool { return p.Root.stays && !p.grows }

// Patch returns a copy of the whole file with the changes made. The plan must be [Plan.InPlace].
func (p *Plan) Patch() []byte {
	w := newWriter(p, true)
	w.stay(p.Root)
	out := slices.Clone(p.r.data)
	w.finish(out)
	return out
}

// survey decides for each table whether it can stay where it lies, supposing that the old bytes are kept.
func (p *Plan) survey(n *Node) {
	n.pinned, n.stays = n.unknown, n.old.Present()
	for _, f := range n.fields {
		pinned, stays := false, !f.changed || p.fits(n, f)
		for _, child := range f.nodes {
			p.survey(child)
			pinned, stays = pinned || child.pinned, stays && child.stays
		}
		n.pinned, f.relink = n.pinned || pinned, false
		if !stays {
			f.relink = !f.removed && p.relinks(n, f.slot, pinned)
			n.stays, p.grows = n.stays && f.relink, true
		}
	}
}

// relinks reports whether an old table should point to a new object. That lies behind the old bytes, and so
// is copied whole. For tables this pays only if moving their parent could put its unknown fields out of reach.
func (p *Plan) relinks(n *Node, slot int, pinned bool) bool {
	k := n.layout.kind(slot)
	return !k.scalar() && !n.isOutside(slot) && p.owns(n.place(slot)) &&
		(!k.holdsTables() || n.unknown && n != p.Root && !pinned)
}

// fits reports whether a changed field's content can overwrite the old.
func (p *Plan) fits(n *Node, f *field) bool {
	if f.removed || n.layout.kind(f.slot).holdsTables() {
		return false
	}
	old := n.original(f.slot)
	return old.Len() == f.size && p.owns(old)
}

func (p *Plan) owns(span Span) bool { return span.Len() > 0 && !p.usage.Shared(span) }

// stay makes a table's changes where it lies.
func (w *writer) stay(n *Node) {
	for _, f := range n.fields {
		switch {
		case f.relink:
			w.link(inOld(n.place(f.slot).Start), w.object(n, f.slot, behind))
		case f.changed:
			w.put(inOld(n.original(f.slot).Start), f.content)
		default:
			for _, child := range f.nodes {
				w.stay(child)
			}
		}
	}
	if n.outside.Len() > 0 {
		w.put(inOld(n.place(strings.IndexByte(n.layout.Slots, 'p')).Start), content{size: 8, fill: func(dst []byte) {
			binary.LittleEndian.PutUint64(dst, uint64(w.position(inOld(n.outside.Start))))
		}})
	}
}
