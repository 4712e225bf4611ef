package flat

import (
	"fmt"
	"strings"
)

// Document is a FlatBuffer as a tree of tables that can change. It never writes the bytes that it came from.
// A table that the file uses in several places is a separate [Node] in each.
type Document struct {
	// Identifier has four bytes.
	Identifier string
	Root       *Node
	r          *Reader
}

// New returns a document whose root has no fields.
func New(identifier string, root *Layout) *Document {
	return &Document{identifier, NewNode(root), NewReader(nil)}
}

// Open checks everything in data that the layout describes, in time and memory linear in its size.
func Open(data []byte, root *Layout) (*Document, error) {
	r := NewReader(data)
	r.claims = []Span{}
	node := r.node(r.Root(), root)
	if r.err != nil {
		return nil, r.err
	}
	return &Document{string(data[wordSize : 2*wordSize]), node, r}, nil
}

// Extent is the end of the last original bytes that the layout accounts for.
func (d *Document) Extent() int { return d.r.extent }

// node claims a table's known fields, and loads the tables under it.
func (r *Reader) node(t Table, layout *Layout) *Node {
	n := &Node{layout: layout, old: t}
	for slot := 0; slot < t.slots() && r.err == nil; slot++ {
		if slot >= len(layout.Slots) {
			r.budget -= 2 // any number of tables can share one long vtable
			n.unknown = n.unknown || t.Field(slot, 1).Len() > 0
		} else if at := n.place(slot); at.Len() > 0 {
			r.field(n, slot, at)
		}
	}
	return n
}

func (r *Reader) field(n *Node, slot int, at Span) {
	switch k := n.layout.kind(slot); k {
	case 'b', 'i', 'l':
		r.read(at)
	case 'p':
		// A position of 1 is the writers' placeholder. Data inside the flatbuffer wins.
		data := strings.IndexByte(n.layout.Slots, 'D')
		if position := int64(r.number(at)); uint64(position) > 1 && r.err == nil && n.original(data).Len() == 0 {
			n.outside = r.Locate(position, int64(n.Number(slot+1)))
			r.Claim(n.outside)
		}
	case 'D':
		r.Claim(n.old.Vector(slot, 1))
	case 's':
		r.text(r.follow(at))
	case 'S':
		offsets := n.old.Vector(slot, wordSize)
		for at := offsets.Start; at < offsets.End && r.err == nil; at += wordSize {
			r.text(r.follow(Span{at, at + wordSize}))
		}
	case 't', 'u':
		child := r.node(n.old.Table(slot), n.childLayout(slot))
		n.fields = append(n.fields, &field{slot: slot, nodes: []*Node{child}})
	case 'T':
		list := &field{slot: slot}
		for table := range n.old.Tables(slot) {
			list.nodes = append(list.nodes, r.node(table, n.childLayout(slot)))
		}
		n.fields = append(n.fields, list)
	default:
		n.old.Elements(slot, k.elementSize())
	}
}

// text claims the string at pos, and its terminating zero.
func (r *Reader) text(pos int) {
	if pos != 0 {
		r.read(r.Locate(int64(pos)+wordSize, int64(r.number(Span{pos, pos + wordSize}))+1))
	}
}

// Known returns an error that names the first field under n which its layout does not describe.
func (n *Node) Known() error {
	for slot := len(n.layout.Slots); n.unknown && slot < n.old.slots(); slot++ {
		if n.old.Field(slot, 1).Len() > 0 {
			return fmt.Errorf("field %d of the table %s is unknown", slot, n.layout.Name)
		}
	}
	for _, f := range n.fields {
		for _, child := range f.nodes {
			if err := child.Known(); err != nil {
				return err
			}
		}
	}
	return nil
}

// Each visits n and the tables under it that have the layout.
func (n *Node) Each(layout *Layout, visit func(*Node)) {
	if n.layout == layout {
		visit(n)
	}
	for _, f := range n.fields {
		for _, child := range f.nodes {
			child.Each(layout, visit)
		}
	}
}
