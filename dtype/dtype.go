// Package dtype has the one table of element types, for graphs, model files, arrays and tensors alike.
// Elements are little-endian, as all of hone's processors are.
package dtype

import (
	"encoding/binary"
	"fmt"
	"math"
	"unsafe"

	"github.com/x448/float16"
)

// Type is a type of element. Its zero value is Float32.
type Type uint8

// The types. Int4 has two elements in a byte, the first in the low half.
const (
	Float32 Type = iota
	Int32
	Uint8
	Int8
	Int4
	Int16
	Uint16
	Uint32
	Int64
	Uint64
	Bool
	Float16
	BFloat16
	Float64
)

// description is a row of the table.
type description struct {
	name  string
	bits  int
	float bool
	// low and high bound the values. Those of a wider type are what float32 and float64 can carry.
	low, high float64
	get       func(data []byte, i int) float64
	put       func(data []byte, i int, value float64)
}

var little = binary.LittleEndian

var table = [...]description{
	Bool:   integer[uint8]("bool", 0, 1),
	Int8:   integer[int8]("int8", math.MinInt8, math.MaxInt8),
	Uint8:  integer[uint8]("uint8", 0, math.MaxUint8),
	Int16:  integer[int16]("int16", math.MinInt16, math.MaxInt16),
	Uint16: integer[uint16]("uint16", 0, math.MaxUint16),
	Int32:  integer[int32]("int32", math.MinInt32, math.MaxInt32),
	Uint32: integer[uint32]("uint32", 0, math.MaxUint32),
	Int64:  integer[int64]("int64", -1<<62, 1<<62),
	Uint64: integer[uint64]("uint64", 0, 1<<62),
	Int4: {
		name: "int4", bits: 4, low: -8, high: 7,
		get: func(data []byte, i int) float64 { return float64(int8(data[i/2]<<(4-i%2*4)) >> 4) },
		put: func(data []byte, i int, x float64) {
			shift := i % 2 * 4
			data[i/2] = data[i/2]&(0xf0>>shift) | byte(int8(x))&0xf<<shift
		},
	},
	Float16: {
		name: "float16", bits: 16, float: true, low: -65504, high: 65504,
		get: func(data []byte, i int) float64 {
			return float64(float16.Frombits(little.Uint16(data[2*i:])).Float32())
		},
		put: func(data []byte, i int, x float64) {
			little.PutUint16(data[2*i:], float16.Fromfloat32(float32(x)).Bits())
		},
	},
	BFloat16: {
		name: "bfloat16", bits: 16, float: true, low: -0x1.fep127, high: 0x1.fep127,
		get: func(data []byte, i int) float64 {
			return float64(math.Float32frombits(uint32(little.Uint16(data[2*i:])) << 16))
		},
		put: func(data []byte, i int, x float64) {
			little.PutUint16(data[2*i:], uint16((math.Float32bits(float32(x))+1<<15)>>16))
		},
	},
	Float32: {
		name: "float32", bits: 32, float: true, low: -math.MaxFloat32, high: math.MaxFloat32,
		get: func(data []byte, i int) float64 { return float64(math.Float32frombits(little.Uint32(data[4*i:]))) },
		put: func(data []byte, i int, x float64) { little.PutUint32(data[4*i:], math.Float32bits(float32(x))) },
	},
	Float64: {
		name: "float64", bits: 64, float: true, low: -math.MaxFloat32, high: math.MaxFloat32,
		get: func(data []byte, i int) float64 { return math.Float64frombits(little.Uint64(data[8*i:])) },
		put: func(data []byte, i int, x float64) { little.PutUint64(data[8*i:], math.Float64bits(x)) },
	},
}

// integer describes an integer of whole bytes. Its elements need not be aligned.
func integer[T Element](name string, low, high float64) description {
	size := int(unsafe.Sizeof(T(0)))
	return description{
		name: name, bits: 8 * size, low: low, high: high,
		get: func(data []byte, i int) float64 {
			var element [1]T
			copy(AsBytes(element[:]), data[size*i:][:size])
			return float64(element[0])
		},
		put: func(data []byte, i int, x float64) {
			element := [1]T{T(int64(x))}
			copy(data[size*i:][:size], AsBytes(element[:]))
		},
	}
}

// Named returns the type that numpy calls by that name, such as "int8", and whether there is one.
//
//go:noinline
func Named(name string) (Type, bool) {
	for t, row := range table {
		if row.name == name {
			return Type(t), true
		}
	}
	return 0, false
}

// String returns the name that [Named] takes.
func (t Type) String() string {
	if int(t) >= len(table) {
		return fmt.Sprint("type ", uint8(t))
	}
	return table[t].name
}

// Bits is the size of an element.
func (t Type) Bits() int { return table[t].bits }

// Bytes is the size of count elements. It cannot overflow on a 32-bit processor.
func (t Type) Bytes(count int) int64 { return (int64(count)*int64(table[t].bits) + 7) / 8 }

// IsFloat reports whether the type has floating-point numbers.
func (t Type) IsFloat() bool { return table[t].float }

// Range returns the lowest and the highest value. For a 64-bit type they are as far as hone's arithmetic reaches.
func (t Type) Range() (low, high float64) { return table[t].low, table[t].high }

// Get reads the i-th element of data.
func (t Type) Get(data []byte, i int) float64 { return table[t].get(data, i) }

// Put writes the i-th element of data. The value must lie in the type's range.
func (t Type) Put(data []byte, i int, value float64) { table[t].put(data, i, value) }
