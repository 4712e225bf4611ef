package incremental

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"

	"gonum.org/v1/gonum/floats"

	"github.com/hone/hone/dtype"
)

// This file has the stored form of statistics, which docs/classes.md describes. Files hold it, so it changes only
// with its version.

const formatVersion = 1

// header comes first. It is little-endian, like all that follows.
type header struct {
	Version, Width, Classes, Directions uint32
	Freedom, ErrorRate                  float32
}

// The types of the vectors' elements, which a float32 scale comes before.
const meanType, directionType = dtype.Int16, dtype.Int8

const floatBytes = 4

func vectorBytes(elements dtype.Type, width int) int { return floatBytes + int(elements.Bytes(width)) }

// AnyRoom is the room for all directions.
const AnyRoom = math.MaxInt

// Encode returns the stored form, with as many directions as fit in that many bytes. It is longer only if it has none.
// That of nil is nil.
func (s *Statistics) Encode(room int) []byte {
	if s == nil {
		return nil
	}
	deviations := make([]float64, s.Width())
	for i, squares := range s.squares {
		deviations[i] = math.Sqrt(squares)
	}
	body := appendVector(nil, meanType, deviations)
	for _, c := range s.classes {
		body = appendFloat(appendFloat(body, c.count), c.spread)
		if c.count > 0 {
			body = appendVector(body, meanType, c.mean)
		}
	}
	room -= binary.Size(header{}) + len(body)
	directions := min(max(room, 0)/vectorBytes(directionType, s.Width()), s.directions.Rows())
	for i := range directions {
		body = appendVector(body, directionType, widen(s.directions.row(i)))
	}
	h := header{
		Version: formatVersion, Width: uint32(s.Width()), Classes: uint32(s.Classes()), Directions: uint32(directions),
		Freedom: float32(s.freedom), ErrorRate: float32(s.errorRate),
	}
	data, _ := binary.Append(nil, binary.LittleEndian, h) // a header has a fixed size
	return append(data, body...)
}

func appendFloat(data []byte, x float64) []byte {
	return binary.LittleEndian.AppendUint32(data, math.Float32bits(float32(x)))
}

func appendVector(data []byte, elements dtype.Type, vector []float64) []byte {
	_, highest := elements.Range()
	scale := floats.Norm(vector, math.Inf(1)) / highest
	stored := make([]byte, elements.Bytes(len(vector)))
	for i, x := range vector {
		if x != 0 {
			elements.Put(stored, i, math.Round(x/scale))
		}
	}
	return append(appendFloat(data, scale), stored...)
}

var errDamaged = errors.New("they are damaged")

// Decode reads the result of [Statistics.Encode], which must be for a head of that size.
func Decode(data []byte, classes, width int) (*Statistics, error) {
	var h header
	read, err := binary.Decode(data, binary.LittleEndian, &h)
	switch {
	case err != nil:
		return nil, errDamaged
	case h.Version != formatVersion:
		return nil, fmt.Errorf("they have version %d, and this hone reads version %d", h.Version, formatVersion)
	case int64(h.Classes) != int64(classes) || int64(h.Width) != int64(width):
		return nil, fmt.Errorf("they are of %d classes and %d features, and the head has %d and %d",
			h.Classes, h.Width, classes, width)
	case h.Directions > maxDirections:
		return nil, errDamaged
	}
	d := decoder{rest: data[read:], width: width}
	s := newStatistics(classes, width)
	s.freedom = d.checked(float64(h.Freedom))
	s.errorRate = d.checked(float64(h.ErrorRate))
	deviations := d.vector(meanType)
	floats.MulTo(s.squares, deviations, deviations)
	for i := range s.classes {
		c := &s.classes[i]
		c.count = d.float()
		c.spread = d.float()
		if c.count > 0 {
			c.mean = d.vector(meanType)
		}
	}
	for range h.Directions {
		s.directions.add(1, d.vector(directionType))
	}
	if d.failed || len(d.rest) > 0 || s.ifUseful() == nil {
		return nil, errDamaged
	}
	return s, nil
}

// decoder gives zeros once it has failed.
type decoder struct {
	rest   []byte
	width  int
	failed bool
}

func (d *decoder) take(bytes int) []byte {
	if bytes > len(d.rest) {
		d.failed = true
		return make([]byte, bytes)
	}
	taken := d.rest[:bytes]
	d.rest = d.rest[bytes:]
	return taken
}

// checked fails unless a number is finite and not negative, as each stored float is.
func (d *decoder) checked(x float64) float64 {
	if valid := x >= 0 && x <= math.MaxFloat32; !valid {
		d.failed = true
	}
	if d.failed {
		return 0
	}
	return x
}

func (d *decoder) float() float64 { return d.checked(dtype.Float32.Get(d.take(floatBytes), 0)) }

func (d *decoder) vector(elements dtype.Type) []float64 {
	scale := d.float()
	stored := d.take(int(elements.Bytes(d.width)))
	vector := make([]float64, d.width)
	for i := range vector {
		vector[i] = scale * elements.Get(stored, i)
	}
	return vector
}
