package flat

import (
	"encoding/binary"
	"errors"
	"math"
	"slices"
	"strings"
)

// region is a part of a new file. Offsets only point forward, which sets their order.
type region uint8

const (
	ahead   region = iota // new tables, which may refer to old objects
	kept                  // the old bytes, if unknown fields need them
	behind                // new tables that old ones refer to
	vectors               // new vectors and strings
	regions
)

// regionAlign keeps every alignment inside a region, wherever the region starts.
const regionAlign = 64

type address struct {
	region region
	offset int64
}

func inOld(pos int) address { return address{kept, int64(pos)} }

func (a address) plus(bytes int) address { return address{a.region, a.offset + int64(bytes)} }

type placed struct {
	at address
	content
}

type oldVector struct {
	Span
	kind kind
}

// writer lays out a file, and then fills it in one allocation.
type writer struct {
	*Plan
	keep          bool // the old bytes are part of the new file
	sizes, starts [regions]int64
	contents      []placed
	links         [][2]address
	vtables       map[string]address
	copies        map[oldVector]address
	copied        int64
	err           error
}

func newWriter(p *Plan, keep bool) *writer {
	return &writer{Plan: p, keep: keep, vtables: map[string]address{}, copies: map[oldVector]address{}}
}

// Rewrite returns a new file with spare capacity. It holds only what the root still refers to, with all
// data inside the flatbuffer, and then any other bytes that the old file had before end.
//
// An unknown field may be a scalar or an offset, so it cannot move. If there is one, the old bytes before
// end are kept whole, replaced vectors are zeroed, and only what changed is written around them.
func (p *Plan) Rewrite(end, spare int) ([]byte, error) {
	w, old := newWriter(p, p.Root.pinned), p.r.data[:end]
	if w.keep {
		w.put(w.reserve(kept, end, 1, 0), content{size: end, data: old})
	}
	if w.keep && p.Root.stays {
		w.stay(p.Root)
	} else {
		header := w.reserve(ahead, 2*wordSize, wordSize, 0)
		w.link(header, w.table(p.Root, ahead))
	}
	if tail := old[p.Extent():]; !w.keep && slices.ContainsFunc(tail, func(b byte) bool { return b != 0 }) {
		w.put(w.reserve(vectors, len(tail), 1, 0), content{size: len(tail), data: tail})
	}
	var size int64
	for in := range regions {
		if w.sizes[in] > 0 {
			w.starts[in] = size + -size&(regionAlign-1)
			size = w.starts[in] + w.sizes[in]
		}
	}
	switch {
	case p.r.err != nil:
		return nil, p.r.err
	case w.copied > rereadFactor*int64(end)+rereadSlack:
		return nil, errors.New("the file refers to the same bytes too many times")
	case size+int64(spare) > MaxSize:
		return nil, errors.New("the new file would be past the limit of 2 GiB")
	}
	out := make([]byte, size, size+int64(spare))
	if w.finish(out); w.err != nil {
		return nil, w.err
	}
	return out, nil
}

func (w *writer) finish(out []byte) {
	for _, c := range w.contents {
		c.write(out[w.position(c.at):])
	}
	for _, link := range w.links {
		from := w.position(link[0])
		binary.LittleEndian.PutUint32(out[from:], uint32(w.position(link[1])-from))
	}
	copy(out[wordSize:2*wordSize], w.Identifier)
}

func (w *writer) position(a address) int { return int(w.starts[a.region] + a.offset) }

func (w *writer) put(at address, c content) { w.contents = append(w.contents, placed{at, c}) }

func (w *writer) link(from, to address) { w.links = append(w.links, [2]address{from, to}) }

// reserve makes room for a header followed by size bytes that have the given alignment.
func (w *writer) reserve(in region, size, align, header int) address {
	body := w.sizes[in] + int64(header)
	body += -body & int64(align-1)
	w.sizes[in] = body + int64(size)
	return address{in, body - int64(header)}
}

// table writes a table and what it refers to, unless it can stay.
func (w *writer) table(n *Node, in region) address {
	if w.keep && in == ahead && n.stays {
		w.stay(n)
		return inOld(n.old.pos)
	}
	distances, size, align := n.arrange()
	at := w.reserve(in, size-wordSize, align, wordSize)
	vtable := w.vtable(n, at, distances, size)
	w.put(at, content{size: wordSize, fill: func(dst []byte) {
		binary.LittleEndian.PutUint32(dst, uint32(w.position(at)-w.position(vtable)))
	}})
	for slot, distance := range distances {
		switch {
		case distance == 0:
			w.wipe(n, slot)
		case n.layout.kind(slot).scalar():
			w.put(at.plus(distance), content{data: n.Bytes(slot)})
		default:
			w.link(at.plus(distance), w.object(n, slot, in))
		}
	}
	return at
}

// arrange gives each known field its distance from the start of a new table, widest first, or 0 if it is absent.
func (n *Node) arrange() (distances []int, size, align int) {
	distances, size, align = make([]int, len(n.layout.Slots)), wordSize, wordSize
	position := strings.IndexByte(n.layout.Slots, 'p')
	for _, width := range []int{8, wordSize, 1} {
		for slot := range distances {
			inlined := position >= 0 && (slot == position || slot == position+1) && n.Number(position) > 1
			if n.layout.kind(slot).width() == width && n.Has(slot) && !inlined {
				distances[slot], size, align = size, size+width, max(align, width)
			}
		}
	}
	return distances, size, align
}

// vtable writes the list of a new table's fields. It points at unknown ones where they lie, which reaches only 64 KiB.
func (w *writer) vtable(n *Node, table address, distances []int, size int) address {
	entries := append([]int{0, size}, distances...)
	for !n.unknown && entries[len(entries)-1] == 0 {
		entries = entries[:len(entries)-1]
	}
	if n.unknown {
		entries = append(entries, make([]int, n.old.slots()-len(distances))...)
	}
	entries[0] = 2 * len(entries)
	data := make([]byte, 0, entries[0])
	for _, entry := range entries {
		data = binary.LittleEndian.AppendUint16(data, uint16(entry))
	}
	if at, ok := w.vtables[string(data)]; ok && !n.unknown {
		return at
	}
	at := w.reserve(table.region, len(data), 2, 0)
	if !n.unknown {
		w.vtables[string(data)] = at
		w.put(at, content{data: data})
		return at
	}
	w.put(at, content{size: len(data), fill: func(dst []byte) {
		copy(dst, data)
		for slot := len(distances); slot < n.old.slots(); slot++ {
			if field := n.old.Field(slot, 1); field.Len() > 0 {
				distance := w.position(inOld(field.Start)) - w.position(table)
				binary.LittleEndian.PutUint16(dst[vtableHeader+2*slot:], uint16(distance))
				size = max(size, distance+wordSize)
			}
		}
		binary.LittleEndian.PutUint16(dst[2:], uint16(size))
		if size > math.MaxUint16 {
			w.err = errors.New("the file has fields from a newer schema, and is too large to keep them in reach")
		}
	}})
	return at
}

// object writes what a field points to.
func (w *writer) object(n *Node, slot int, in region) address {
	switch k, f := n.layout.kind(slot), n.field(slot); {
	case k == 'T':
		return w.list(len(f.nodes), in, func(i int) address { return w.table(f.nodes[i], in) })
	case k.holdsTables():
		return w.table(f.nodes[0], in)
	case f != nil:
		w.wipe(n, slot)
		return w.vector(k, f.content)
	case w.keep && in == ahead && !n.isOutside(slot):
		return inOld(n.original(slot).Start - wordSize)
	case k == 'S':
		offsets := n.original(slot)
		return w.list(offsets.Len()/wordSize, in, func(i int) address {
			return w.copy('s', vectorAt(w.r.data, offsets.Start+wordSize*i, 1))
		})
	default:
		return w.copy(k, n.original(slot))
	}
}

func (w *writer) list(length int, in region, element func(i int) address) address {
	at := w.reserve(in, wordSize*length, wordSize, wordSize)
	w.putLength(at, length)
	for i := range length {
		w.link(at.plus(wordSize*(1+i)), element(i))
	}
	return at
}

func (w *writer) putLength(at address, length int) {
	w.put(at, content{data: binary.LittleEndian.AppendUint32(nil, uint32(length))})
}

// copy writes an old vector once, however many fields point to it.
func (w *writer) copy(k kind, span Span) address {
	at, ok := w.copies[oldVector{span, k}]
	if !ok {
		at = w.vector(k, content{size: span.Len(), data: span.Of(w.r.data)})
		w.copies[oldVector{span, k}] = at
		w.copied += int64(span.Len())
	}
	return at
}

func (w *writer) vector(k kind, c content) address {
	align := max(wordSize, k.elementSize())
	if k == 'D' && c.size > 0 {
		align = dataAlign
	}
	at := w.reserve(vectors, c.size, align, wordSize)
	if k == 's' {
		w.sizes[vectors]++ // the terminating zero
	}
	w.putLength(at, c.size/k.elementSize())
	w.put(at.plus(wordSize), c)
	return at
}

// wipe zeroes replaced bulk data among the old bytes that are kept.
func (w *writer) wipe(n *Node, slot int) {
	if w.keep && n.layout.kind(slot) == 'D' && w.owns(n.original(slot)) {
		old := n.original(slot)
		w.put(inOld(old.Start), content{size: old.Len(), fill: func([]byte) {}})
	}
}
