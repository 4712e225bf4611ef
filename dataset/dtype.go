package dataset

import (
	"encoding/binary"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"

	"github.com/x448/float16"
)

// dtype is a numeric numpy type.
type dtype struct {
	typeName  string // as numpy has it
	valueSize int    // in bytes
	integer   bool
	decode    func(dst []float32, src []byte) // src is aligned and in this machine's byte order
	swapped   bool                            // stored in the other byte order
}

// dtypes is keyed by numpy's type code without its byte order. float32 needs no decoding.
var dtypes = map[string]dtype{
	"b1": {typeName: "bool", valueSize: 1, integer: true, decode: byteDecoder(func(b byte) float32 { return float32(min(b, 1)) })},
	"u1": {typeName: "uint8", valueSize: 1, integer: true, decode: byteDecoder(func(b byte) float32 { return float32(b) })},
	"i1": {typeName: "int8", valueSize: 1, integer: true, decode: byteDecoder(func(b byte) float32 { return float32(int8(b)) })},
	"u2": {typeName: "uint16", valueSize: 2, integer: true, decode: decodeAs[uint16]},
	"i2": {typeName: "int16", valueSize: 2, integer: true, decode: decodeAs[int16]},
	"u4": {typeName: "uint32", valueSize: 4, integer: true, decode: decodeAs[uint32]},
	"i4": {typeName: "int32", valueSize: 4, integer: true, decode: decodeAs[int32]},
	"u8": {typeName: "uint64", valueSize: 8, integer: true, decode: decodeAs[uint64]},
	"i8": {typeName: "int64", valueSize: 8, integer: true, decode: decodeAs[int64]},
	"f2": {typeName: "float16", valueSize: 2, decode: decodeFloat16},
	"f4": {typeName: "float32", valueSize: 4},
	"f8": {typeName: "float64", valueSize: 8, decode: decodeAs[float64]},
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

// parseDtype reads a type description such as "<f4". Its error follows an array's name.
func parseDtype(descr string) (dtype, error) {
	code := strings.TrimLeft(descr, "<>|=")
	if t, ok := dtypes[code]; ok {
		t.swapped = t.valueSize > 1 && strings.HasPrefix(descr, foreignOrder)
		return t, nil
	}
	if kind, ok := otherKinds[code[:min(1, len(code))]]; ok {
		return dtype{}, fmt.Errorf("holds %s; save it as integers or float32", kind)
	}
	return dtype{}, fmt.Errorf("has the unknown type %.20q", descr)
}

// chunk is a buffer for values on their way to float32: 32 KiB, aligned for every type.
type chunk [4096]uint64

var chunks = sync.Pool{New: func() any { return new(chunk) }}

// column returns the column whose samples, of width values each, lie end to end in src.
func (t dtype) column(src io.ReaderAt, width int) column {
	return column{width: width, read: func(dst []float32, first int64) error { return t.read(src, dst, first) }}
}

// read fills dst from the values in src, starting from value number first.
func (t dtype) read(src io.ReaderAt, dst []float32, first int64) error {
	if t.decode == nil {
		return t.readRaw(src, view[byte](dst), first)
	}
	buffer := chunks.Get().(*chunk)
	defer chunks.Put(buffer)
	raw := view[byte](buffer[:])
	for len(dst) > 0 {
		n := min(len(dst), len(raw)/t.valueSize)
		if err := t.readRaw(src, raw[:n*t.valueSize], first); err != nil {
			return err
		}
		t.decode(dst[:n], raw)
		dst, first = dst[n:], first+int64(n)
	}
	return nil
}

// readRaw fills raw with stored values, in this machine's byte order.
func (t dtype) readRaw(src io.ReaderAt, raw []byte, first int64) error {
	if _, err := src.ReadAt(raw, first*int64(t.valueSize)); err != nil {
		return explain(err)
	}
	if t.swapped {
		for i := 0; i < len(raw); i += t.valueSize {
			slices.Reverse(raw[i : i+t.valueSize])
		}
	}
	return nil
}

type number interface {
	int | int16 | int32 | int64 | uint16 | uint32 | uint64 | float64
}

// convert fills dst from the start of src.
func convert[T number](dst []float32, src []T) {
	for i, v := range src[:len(dst)] {
		dst[i] = float32(v)
	}
}

func decodeAs[T number](dst []float32, src []byte) { convert(dst, view[T](src)) }

func decodeFloat16(dst []float32, src []byte) {
	for i, v := range view[float16.Float16](src)[:len(dst)] {
		dst[i] = v.Float32()
	}
}

// byteDecoder returns a decoder for a one-byte type. Images come this way, and an unrolled table
// look-up is quicker than the scalar conversion instruction.
func byteDecoder(value func(byte) float32) func([]float32, []byte) {
	values := new([256]float32)
	for b := range values {
		values[b] = value(byte(b))
	}
	return func(dst []float32, src []byte) { lookUp(dst, src, values) }
}

func lookUp(dst []float32, src []byte, values *[256]float32) {
	src = src[:len(dst)]
	i := 0
	for ; i <= len(dst)-8; i += 8 {
		d, s := dst[i:i+8:i+8], src[i:i+8:i+8]
		d[0], d[1], d[2], d[3] = values[s[0]], values[s[1]], values[s[2]], values[s[3]]
		d[4], d[5], d[6], d[7] = values[s[4]], values[s[5]], values[s[6]], values[s[7]]
	}
	for ; i < len(dst); i++ {
		dst[i] = values[src[i]]
	}
}
