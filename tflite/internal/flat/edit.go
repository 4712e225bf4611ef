package flat

import (
	"encoding/binary"
	"errors"
)

// segment is a part of an edited file. Offsets only point forward, so new objects that refer to old ones
// go in front of the original bytes. All others go behind them, where old fields can point to them too.
type segment uint8

const (
	front segment = iota
	original
	back
	segments
)

// segmentAlign keeps every alignment inside a segment when the segment moves.
const segmentAlign = 64

// Edit collects changes to a file and then makes them all in one copy of it.
// The first error sticks, and Apply reports it.
type Edit struct {
	data   []byte
	usage  Usage
	sizes  [segments]int64
	starts [segments]int64 // known only to Apply
	writes []write
	err    error
}

type write struct {
	at   Ref
	size int
	fill func(dst []byte)
}

// NewEdit starts an edit of data, which it never writes.
func NewEdit(data []byte, usage Usage) *Edit { return &Edit{data: data, usage: usage} }

func (e *Edit) fail(err error) {
	if e.err == nil {
		e.err = err
	}
}

// Patch overwrites original bytes, which must have no other use.
func (e *Edit) Patch(span Span, fill func(dst []byte)) { e.put(e.own(span), span.Len(), fill) }

// Set overwrites a 32-bit field or element of the original with a [Word], or with an offset to an [Object].
// The object goes behind the original, so it cannot refer to old ones.
func (e *Edit) Set(field Span, value Value) {
	switch value := value.(type) {
	case Word:
		e.putWord(e.own(field), uint32(value))
	case Object:
		e.link(e.own(field), e.Append(value))
	}
}

// Append puts an object that refers to no old one behind the original.
func (e *Edit) Append(object Object) Ref { return object.place(e, back) }

// SetRoot gives the file a new root table, in front of the original. Call it at most once.
// The absolute spans hold 64-bit positions in the file, which move with the original.
func (e *Edit) SetRoot(root Fields, absolute []Span) {
	header := e.reserve(front, wordSize, wordSize)
	e.put(header.plus(wordSize), wordSize, func(identifier []byte) { copy(identifier, e.data[wordSize:]) })
	e.link(header, root.place(e, front))
	for _, field := range absolute {
		e.Patch(field, func(dst []byte) {
			binary.LittleEndian.PutUint64(dst, binary.LittleEndian.Uint64(dst)+uint64(e.starts[original]))
		})
	}
}

// Grows reports whether the edit adds objects.
func (e *Edit) Grows() bool { return e.sizes[front]+e.sizes[back] > 0 }

// Apply returns the edited file. Its last trailer bytes, which must lie past the usage's extent, stay last.
func (e *Edit) Apply(trailer int) ([]byte, error) {
	body := len(e.data) - trailer
	e.starts[original] = roundUp(e.sizes[front], segmentAlign)
	e.starts[back] = e.starts[original] + int64(body)
	if e.sizes[back] > 0 {
		e.starts[back] = roundUp(e.starts[back], segmentAlign)
	}
	size := e.starts[back] + e.sizes[back] + int64(trailer)
	if size > MaxSize {
		e.fail(errors.New("the new file would be past the limit of 2 GiB"))
	}
	if e.err != nil {
		return nil, e.err
	}
	out := make([]byte, size)
	copy(out[e.starts[original]:], e.data[:body])
	copy(out[len(out)-trailer:], e.data[body:])
	for _, w := range e.writes {
		w.fill(out[e.position(w.at):][:w.size])
	}
	if e.err != nil {
		return nil, e.err
	}
	return out, nil
}

func (e *Edit) own(span Span) Ref {
	if e.usage.Shared(span) {
		e.fail(errors.New("the file uses one table for several things, and only one of them should change"))
	}
	return Ref{original, int64(span.Start)}
}

// reserve makes room for a word followed by size bytes that have the given alignment.
func (e *Edit) reserve(in segment, size, align int) Ref {
	at := roundUp(e.sizes[in]+wordSize, int64(max(align, wordSize))) - wordSize
	e.sizes[in] = at + wordSize + int64(size)
	return Ref{in, at}
}

func (e *Edit) position(r Ref) int { return int(e.starts[r.segment] + r.offset) }

func (e *Edit) put(at Ref, size int, fill func(dst []byte)) {
	e.writes = append(e.writes, write{at, size, fill})
}

func (e *Edit) putWord(at Ref, word uint32) {
	e.put(at, wordSize, func(dst []byte) { binary.LittleEndian.PutUint32(dst, word) })
}

func (e *Edit) link(at, to Ref) {
	e.put(at, wordSize, func(dst []byte) { binary.LittleEndian.PutUint32(dst, uint32(e.position(to)-e.position(at))) })
}

func roundUp(n, multiple int64) int64 { return (n + multiple - 1) / multiple * multiple }
