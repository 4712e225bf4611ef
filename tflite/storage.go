package tflite

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"unsafe"

	"github.com/x448/float16"

	"github.com/hone/hone/ir"
)

// Any number of tensors can share one buffer, and sparse ones hold more than they store. Together they may
// come to sharingFactor times the file's size, plus sharingSlack bytes.
const (
	sharingFactor = 32
	sharingSlack  = 64 << 20
)

// spend accounts for bytes that are about to be scanned or held.
func (f *File) spend(bytes int) error {
	if int64(bytes) > f.budget {
		return errors.New("the model's constants are so sparse, or share their data so often, that they are out of proportion to the file")
	}
	f.budget -= int64(bytes)
	return nil
}

// elementType reads and writes the elements of one tensor type. Values run from low to high.
type elementType struct {
	bits      int
	float     bool
	low, high float64
	get       func(data []byte, i int) float64
	put       func(data []byte, i int, value float64)
}

// narrow reports whether a tensor of the type is quantized wherever it has a scale.
func (e elementType) narrow() bool { return !e.float && e.bits > 0 && e.bits <= 16 && e.high > 1 }

var little = binary.LittleEndian

var elementTypes = map[string]elementType{
	"bool": integerType(8, 0, 1), "int8": integerType(8, math.MinInt8, math.MaxInt8), "uint8": integerType(8, 0, math.MaxUint8),
	"int16": integerType(16, math.MinInt16, math.MaxInt16), "uint16": integerType(16, 0, math.MaxUint16),
	"int32": integerType(32, math.MinInt32, math.MaxInt32), "uint32": integerType(32, 0, math.MaxUint32),
	"int64": integerType(64, -1<<62, 1<<62),
	"int4": {4, false, -8, 7,
		func(data []byte, i int) float64 { return float64(int8(data[i/2]<<(4-i%2*4)) >> 4) },
		func(data []byte, i int, x float64) {
			data[i/2] = data[i/2]&(0xf0>>(i%2*4)) | byte(int8(x))&0xf<<(i%2*4)
		}},
	"float16": {16, true, -65504, 65504,
		func(data []byte, i int) float64 {
			return float64(float16.Frombits(little.Uint16(data[2*i:])).Float32())
		},
		func(data []byte, i int, x float64) {
			little.PutUint16(data[2*i:], float16.Fromfloat32(float32(x)).Bits())
		}},
	"bfloat16": {16, true, -0x1.fep127, 0x1.fep127,
		func(data []byte, i int) float64 {
			return float64(math.Float32frombits(uint32(little.Uint16(data[2*i:])) << 16))
		},
		func(data []byte, i int, x float64) {
			little.PutUint16(data[2*i:], uint16((math.Float32bits(float32(x))+1<<15)>>16))
		}},
	"float32": {32, true, -math.MaxFloat32, math.MaxFloat32,
		func(data []byte, i int) float64 { return float64(math.Float32frombits(little.Uint32(data[4*i:]))) },
		func(data []byte, i int, x float64) { little.PutUint32(data[4*i:], math.Float32bits(float32(x))) }},
	"float64": {64, true, -math.MaxFloat32, math.MaxFloat32,
		func(data []byte, i int) float64 { return math.Float64frombits(little.Uint64(data[8*i:])) },
		func(data []byte, i int, x float64) { little.PutUint64(data[8*i:], math.Float64bits(x)) }},
}

func integerType(bits int, low, high float64) elementType {
	size := bits / 8
	get := func(data []byte, i int) float64 {
		value := int64(data[size*i+size-1])
		if low < 0 {
			value = int64(int8(value))
		}
		for b := size - 2; b >= 0; b-- {
			value = value<<8 | int64(data[size*i+b])
		}
		return float64(value)
	}
	return elementType{bits, false, low, high, get, func(data []byte, i int, x float64) {
		for b := range size {
			data[size*i+b] = byte(int64(x) >> (8 * b))
		}
	}}
}

// storage is how a tensor's values lie in its bytes.
type storage struct {
	elementType
	// grid is nil unless the tensor is quantized.
	grid *grid
	// positions is nil unless the tensor is sparse. It has the row-major position of each stored element.
	positions []int32
	// count is the number of stored elements.
	count int
}

// storage checks a tensor's type and quantization.
func (t *tensor) storage() (*storage, error) {
	s := &storage{elementType: elementTypes[t.typeName]}
	if t.hybrid && t.typeName == "uint8" { // the first converter wrote it so, and LiteRT reads it as int8
		s.elementType = elementTypes["int8"]
	}
	var err error
	switch {
	case s.bits == 0:
		err = fmt.Errorf("%v is %s, which is not supported", t, t.typeName)
	case t.quantization.custom:
		err = fmt.Errorf("%v has blockwise or custom quantization, which is not supported", t)
	case t.scaled && !s.float:
		s.grid, err = newGrid(t, s.elementType)
	}
	return s, err
}

// decode gives a constant its storage and values, unless it has them. Those of float32 may be the file's own memory.
func (f *File) decode(c *constant) (*constant, error) {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	if c = c.tensor.constant; c.storage == nil && c.err == nil {
		c.storage, c.values, c.err = f.read(c.tensor)
	}
	return c, c.err
}

func (f *File) read(t *tensor) (*storage, []float32, error) {
	if err := t.shape.Check(); err != nil {
		return nil, nil, fmt.Errorf("%v: %w", t, err)
	}
	s, err := t.storage()
	if err != nil {
		return nil, nil, err
	}
	data, size := t.data.Of(f.data), t.shape.Size()
	if s.count = size; t.sparsity != nil {
		if s.positions, err = t.sparsity.positions(t.shape, int(min(8*int64(len(data))/int64(s.bits), ir.MaxElements))); err != nil {
			return nil, nil, fmt.Errorf("%v: %w", t, err)
		}
		s.count = len(s.positions)
	}
	if (int64(s.count)*int64(s.bits)+7)/8 != int64(len(data)) {
		return nil, nil, fmt.Errorf("%v has %d bytes of data, which is not %s%v", t, len(data), t.typeName, t.shape)
	}
	if err := f.spend(4 * size); err != nil {
		return nil, nil, err
	}
	if t.typeName == "float32" && t.sparsity == nil {
		return s, asFloats(data), nil
	}
	return s, s.read(data, size), nil
}

// bytes is the length of the data.
func (s *storage) bytes() int { return int((int64(s.count)*int64(s.bits) + 7) / 8) }

// each visits the stored elements, with the position of each and the scale and zero point that it has.
func (s *storage) each(visit func(stored, position int, scale, zero float64)) {
	scale, zero, from, to := 1.0, 0.0, 0, 0
	for stored := range s.count {
		position := stored
		if s.positions != nil {
			position = int(s.positions[stored])
		}
		if g := s.grid; g != nil && (position < from || position >= to) {
			from = position / g.run * g.run
			scale, zero, to = float64(g.scales[g.channel(from)]), float64(g.zeros[g.channel(from)]), from+g.run
		}
		visit(stored, position, scale, zero)
	}
}

func (s *storage) read(data []byte, size int) []float32 {
	values := make([]float32, size)
	s.each(func(stored, position int, scale, zero float64) {
		values[position] = float32((s.get(data, stored) - zero) * scale)
	})
	return values
}

// write rounds values to what can be stored.
func (s *storage) write(data []byte, values []float32) {
	low := s.low
	if s.grid != nil && s.grid.symmetric {
		low = -s.high // LiteRT's kernels overflow on -128
	}
	s.each(func(stored, position int, scale, zero float64) {
		x := float64(values[position])
		if !s.float && x != 0 { // the scale of a channel of zeros may be zero
			x = math.Round(x / scale)
		}
		s.put(data, stored, min(max(x+zero, low), s.high))
	})
}

// asFloats views data as floats, or copies it where it is not aligned. All our targets are little-endian.
func asFloats(data []byte) []float32 {
	if start := unsafe.Pointer(unsafe.SliceData(data)); len(data) >= 4 && uintptr(start)%4 == 0 {
		return unsafe.Slice((*float32)(start), len(data)/4)
	}
	values := make([]float32, len(data)/4)
	copy(asBytes(values), data)
	return values
}

func asBytes(values []float32) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(values))), 4*len(values))
}

func finite(value float32) bool { return math.Abs(float64(value)) <= math.MaxFloat32 }
