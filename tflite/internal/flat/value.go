package flat

import (
	"encoding/binary"
	"errors"
	"math"
	"slices"
)

// Value is a field of a new table: a [Word], an [Unknown] or an [Object].
type Value interface{ value() }

// Object is something that an offset can point to.
type Object interface {
	Value
	// place reserves room in a segment, for the object and then for its children: offsets only point forward.
	place(e *Edit, in segment) Ref
}

// Word is a 32-bit scalar.
type Word uint32

// Unknown is a field of an old table whose type we do not know. It may be a scalar or an offset, so it
// cannot be moved; the new table's vtable points at it where it lies. That reaches only 64 KiB.
type Unknown struct{ pos int }

// Ref is an object that already has its place.
type Ref struct {
	segment segment
	offset  int64
}

// Vector is a new vector of scalars.
type Vector struct {
	Len, ElementSize int
	// Align is the elements' alignment, where that is more than their size.
	Align int
	// Fill writes the elements straight into the new file. With nil they are zero.
	Fill func(dst []byte)
}

// String is a new string.
type String string

// List is a new vector of tables.
type List []Object

// Fields is a new table, by slot. A nil field is absent.
type Fields []Value

func (Word) value()    {}
func (Unknown) value() {}
func (Ref) value()     {}
func (Vector) value()  {}
func (String) value()  {}
func (List) value()    {}
func (Fields) value()  {}

// HasUnknown reports whether any field is [Unknown].
func (f Fields) HasUnknown() bool {
	return slices.ContainsFunc(f, func(field Value) bool {
		_, unknown := field.(Unknown)
		return unknown
	})
}

// With returns a copy with one field replaced.
func (f Fields) With(slot int, field Value) Fields {
	f = slices.Clone(f)
	f[slot] = field
	return f
}

func (r Ref) plus(bytes int) Ref { return Ref{r.segment, r.offset + int64(bytes)} }

func (r Ref) place(*Edit, segment) Ref { return r }

func (v Vector) place(e *Edit, in segment) Ref {
	size := v.Len * v.ElementSize
	at := e.reserve(in, size, max(v.Align, v.ElementSize))
	e.putWord(at, uint32(v.Len))
	if v.Fill != nil {
		e.put(at.plus(wordSize), size, v.Fill)
	}
	return at
}

func (s String) place(e *Edit, in segment) Ref {
	at := Vector{Len: len(s), ElementSize: 1, Fill: func(dst []byte) { copy(dst, s) }}.place(e, in)
	e.sizes[in]++ // the terminating zero
	return at
}

func (l List) place(e *Edit, in segment) Ref {
	at := Vector{Len: len(l), ElementSize: wordSize}.place(e, in)
	for i, table := range l {
		e.link(at.plus(wordSize*(1+i)), table.place(e, in))
	}
	return at
}

func (f Fields) place(e *Edit, in segment) Ref {
	vtableSize := vtableHeader + 2*len(f)
	vtable := e.reserve(in, vtableSize-wordSize, wordSize)
	table := e.reserve(in, wordSize*len(f), wordSize)
	e.putWord(table, uint32(table.offset-vtable.offset))
	places := make([]Ref, len(f))
	for slot, field := range f {
		places[slot] = table.plus(wordSize * (1 + slot))
		switch field := field.(type) {
		case Word:
			e.putWord(places[slot], uint32(field))
		case Object:
			e.link(places[slot], field.place(e, in))
		case Unknown:
			places[slot] = Ref{original, int64(field.pos)}
		}
	}
	e.put(vtable, vtableSize, func(dst []byte) {
		tableSize := wordSize
		for slot, field := range f {
			if field != nil {
				distance := e.position(places[slot]) - e.position(table)
				binary.LittleEndian.PutUint16(dst[vtableHeader+2*slot:], uint16(distance))
				tableSize = max(tableSize, distance+wordSize)
			}
		}
		if tableSize > math.MaxUint16 {
			e.fail(errors.New("the model has fields from a newer schema, and is too large to keep them in reach"))
		}
		binary.LittleEndian.PutUint16(dst, uint16(vtableSize))
		binary.LittleEndian.PutUint16(dst[2:], uint16(tableSize))
	})
	return table
}
