package tflite

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"
	"unsafe"
)

const (
	// Any number of tensors can share one buffer, so together they may hold at most
	// sharingFactor times the file's size, plus sharingSlack bytes.
	sharingFactor = 16
	sharingSlack  = 16 << 20
	// maxAttribute bounds the elements of a shape, a list of axes or paddings.
	maxAttribute = 64
)

// constants decodes the data of a file's tensors.
type constants struct {
	file   []byte
	budget int64
}

func newConstants(file []byte) *constants {
	return &constants{file, sharingFactor*int64(len(file)) + sharingSlack}
}

// spend accounts for bytes that are about to be scanned or held.
func (c *constants) spend(bytes int) error {
	if c.budget -= int64(bytes); c.budget < 0 {
		return errors.New("the model's tensors share their data so often that they are out of proportion to the file")
	}
	return nil
}

// bytes returns a tensor's data, once that is known to fill its shape.
func (c *constants) bytes(t *tensor, elementSize int) ([]byte, error) {
	if err := cmp.Or(t.checkPlain(), t.checkShape()); err != nil {
		return nil, err
	}
	if t.data.Len()%elementSize != 0 || t.data.Len()/elementSize != t.shape.Size() {
		return nil, fmt.Errorf("%v has %d bytes of data, which is not %s%v", t, t.data.Len(), t.typeName, t.shape)
	}
	return t.data.Of(c.file), c.spend(t.data.Len())
}

// floats returns a float32 constant's values, which may be the file's own memory.
func (c *constants) floats(t *tensor) ([]float32, error) {
	if err := t.checkFloat(); err != nil {
		return nil, err
	}
	data, err := c.bytes(t, 4)
	return asFloats(data), err
}

// ints returns the values of an integer input that becomes an attribute.
func (c *constants) ints(t *tensor) ([]int, error) {
	var size int
	switch t.typeName {
	case "int32":
		size = 4
	case "int64":
		size = 8
	default:
		return nil, fmt.Errorf("%v is %s, and must be int32 or int64", t, t.typeName)
	}
	switch {
	case slices.Contains(t.shape, 0):
		return []int{}, nil
	case !t.constant():
		return nil, fmt.Errorf("%v is not a constant: shapes, axes and paddings computed at run time are not supported yet", t)
	case t.data.Len() > maxAttribute*size:
		return nil, fmt.Errorf("%v is past the limit of %d elements for a shape, axes or paddings", t, maxAttribute)
	}
	data, err := c.bytes(t, size)
	var values []int
	for element := range slices.Chunk(data, size) {
		value := int32(binary.LittleEndian.Uint32(element))
		if size == 8 && int64(binary.LittleEndian.Uint64(element)) != int64(value) {
			return nil, fmt.Errorf("%v holds a value that does not fit 32 bits", t)
		}
		values = append(values, int(value))
	}
	return values, err
}

// checkPlain refuses the kinds of tensor that no type can have yet.
func (t *tensor) checkPlain() error {
	switch {
	case t.variable:
		return fmt.Errorf("%v is a variable, which is not supported yet", t)
	case t.sparse:
		return fmt.Errorf("%v is sparse, which is not supported yet", t)
	}
	return nil
}

func (t *tensor) checkShape() error {
	if err := t.shape.Check(); err != nil {
		return fmt.Errorf("%v: %w", t, err)
	}
	return nil
}

func (t *tensor) checkFloat() error {
	switch {
	case t.typeName == "float32":
		return nil
	case t.quantization.scales.Len() > 0:
		return fmt.Errorf("%v is quantized to %s, which is not supported yet except for the filters of a float model", t, t.typeName)
	default:
		return fmt.Errorf("%v is %s, which is not supported yet: only float32 is", t, t.typeName)
	}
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
