package npz

import (
	"encoding/binary"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"

	"github.com/x448/float16"

	"github.com/hone/hone/dtype"
)

// DType is a numeric numpy type, in some byte order.
type DType struct {
	dtype.Type
	swapped bool // stored in the other byte order
}

// Float32 is float32 in this machine's byte order, the type that this package writes.
var Float32 = DType{Type: dtype.Float32}

// Size is that of a value, in bytes.
func (t DType) Size() int { return int(t.Bytes(1)) }

// formats has each type that numpy can store: its code without the byte order, and its conversion from aligned values
// in this machine's byte order. float32 needs none.
var formats = [...]struct {
	code   string
	decode func(dst []float32, src []byte)
}{
	dtype.Bool:    {"b1", decodeByTable(func(b byte) float32 { return float32(min(b, 1)) })},
	dtype.Uint8:   {"u1", decodeByTable(func(b byte) float32 { return float32(b) })},
	dtype.Int8:    {"i1", decodeByTable(func(b byte) float32 { return float32(int8(b)) })},
	dtype.Uint16:  {"u2", decodeAs[uint16]},
	dtype.Int16:   {"i2", decodeAs[int16]},
	dtype.Uint32:  {"u4", decodeAs[uint32]},
	dtype.Int32:   {"i4", decodeAs[int32]},
	dtype.Uint64:  {"u8", decodeAs[uint64]},
	dtype.Int64:   {"i8", decodeAs[int64]},
	dtype.Float16: {"f2", decodeFloat16},
	dtype.Float32: {"f4", nil},
	dtype.Float64: {"f8", decodeAs[float64]},
}

// otherKinds says, by the first letter of its code, what a type that we cannot use holds.
var otherKinds = map[string]string{
	"O": "Python objects", "U": "strings", "S": "strings", "c": "complex numbers",
	"M": "dates", "m": "durations", "V": "raw bytes", "[": "records", "f": "long doubles",
}

// nativeOrder and foreignOrder are numpy's marks for this machine's byte order and the other.
var nativeOrder, foreignOrder = func() (string, string) {
	if binary.NativeEndian.Uint16([]byte{1, 0}) == 1 {
		return "<", ">"
	}
	return ">", "<"
}()

// LittleEndian returns the little-endian type that has numpy's name, such as "int8", and whether there is one.
func LittleEndian(name string) (DType, bool) {
	t, ok := dtype.Named(name)
	return inOrder(t, "<"), ok && formats[t].code != ""
}

// parseDType reads a type description such as "<f4". Its error is worded to follow an array's name.
func parseDType(descr string) (DType, error) {
	code := strings.TrimLeft(descr, "<>|=")
	for t, format := range formats {
		if code != "" && format.code == code {
			return inOrder(dtype.Type(t), descr[:1]), nil
		}
	}
	if kind, ok := otherKinds[code[:min(1, len(code))]]; ok {
		return DType{}, fmt.Errorf("holds %s; save it as integers or float32", kind)
	}
	return DType{}, fmt.Errorf("has the unknown type %.20q", descr)
}

// inOrder returns a type in the byte order that numpy's mark stands for.
func inOrder(t dtype.Type, mark string) DType {
	return DType{Type: t, swapped: t.Bytes(1) > 1 && mark == foreignOrder}
}

// chunk is a buffer for values on their way to float32: 32 KiB, aligned for every type.
type chunk [4096]uint64

var chunks = sync.Pool{New: func() any { return new(chunk) }}

// Read fills dst from the values of this type in src, starting at the value with index first. It allocates nothing,
// and may be called from many goroutines at once.
func (t DType) Read(src io.ReaderAt, dst []float32, first int64) error {
	decode, size := formats[t.Type].decode, t.Size()
	if decode == nil {
		return t.readRaw(src, Bytes(dst), first)
	}
	buffer := chunks.Get().(*chunk)
	defer chunks.Put(buffer)
	raw := dtype.AsBytes(buffer[:])
	for len(dst) > 0 {
		n := min(len(dst), len(raw)/size)
		if err := t.readRaw(src, raw[:n*size], first); err != nil {
			return err
		}
		decode(dst[:n], raw)
		dst = dst[n:]
		first += int64(n)
	}
	return nil
}

// readRaw fills raw with stored values, in this machine's byte order.
func (t DType) readRaw(src io.ReaderAt, raw []byte, first int64) error {
	size := t.Size()
	if _, err := src.ReadAt(raw, first*int64(size)); err != nil {
		return ExplainDamage(err)
	}
	if t.swapped {
		for i := 0; i < len(raw); i += size {
			slices.Reverse(raw[i : i+size])
		}
	}
	return nil
}

func decodeAs[T int16 | int32 | int64 | uint16 | uint32 | uint64 | float64](dst []float32, src []byte) {
	for i, v := range dtype.View[T](src)[:len(dst)] {
		dst[i] = float32(v)
	}
}

func decodeFloat16(dst []float32, src []byte) {
	for i, v := range dtype.View[uint16](src)[:len(dst)] {
		dst[i] = float16.Frombits(v).Float32()
	}
}

// decodeByTable returns the conversion of one-byte integers, given the value of each byte.
func decodeByTable(value func(byte) float32) func(dst []float32, src []byte) {
	table := new([256]float32)
	for b := range table {
		table[b] = value(byte(b))
	}
	return func(dst []float32, src []byte) { DecodeBytes(dst, src, table) }
}

// DecodeBytes sets each dst[i] to table[src[i]]. Images come as bytes, and an unrolled look-up is quicker than the
// scalar conversion instruction.
func DecodeBytes(dst []float32, src []byte, table *[256]float32) {
	src = src[:len(dst)]
	i := 0
	for ; i <= len(dst)-8; i += 8 {
		d, s := dst[i:i+8:i+8], src[i:i+8:i+8]
		d[0], d[1], d[2], d[3] = table[s[0]], table[s[1]], table[s[2]], table[s[3]]
		d[4], d[5], d[6], d[7] = table[s[4]], table[s[5]], table[s[6]], table[s[7]]
	}
	for ; i < len(dst); i++ {
		dst[i] = table[src[i]]
	}
}
