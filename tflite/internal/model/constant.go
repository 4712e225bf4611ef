package model

import (
	"bytes"
	"errors"
	"fmt"
	"slices"

	"github.com/hone/hone/dtype"
	"github.com/hone/hone/ir"
)

// Constant is data in the file that can be given new values.
type Constant struct {
	// Name is unique in the file.
	Name   string
	Tensor *Tensor
	// CopyFor is set for a copy of a de-duplicated tensor. It lists the inputs that are to name a new tensor once
	// the copy changes.
	CopyFor []InputSlot
	// Uniform says that all elements are equal.
	Uniform bool

	// Storage and content are set by [File.Decode], except in a copy.
	*Storage
	content ir.Operand
	err     error
}

// Operand returns a decoded constant for a graph. Its stored bytes, or its values of float32, may be the file's own
// memory.
func (c *Constant) Operand() ir.Operand {
	operand := c.Original().content
	operand.Name = c.Name
	return operand
}

// Values returns a decoded constant's real values, which must not be written. Those of a narrow matrix are not kept,
// so each call works them out again.
func (c *Constant) Values() []float32 { return c.Original().content.Values() }

// Has reports whether a decoded constant has these very values, as many as its size. It decodes a part at a time.
func (c *Constant) Has(values []float32) bool {
	content := &c.Original().content
	if content.Stored == nil {
		return sameValues(values, content.Data)
	}
	var part [1024]float32
	for start := 0; start < len(values); start += len(part) {
		own := part[:min(len(part), len(values)-start)]
		content.Stored.Decode(own, start)
		if !sameValues(values[start:][:len(own)], own) {
			return false
		}
	}
	return true
}

// sameValues compares bytes, for a NaN that a file came with, and values, for a zero that has changed its sign.
func sameValues(a, b []float32) bool {
	return bytes.Equal(dtype.AsBytes(a), dtype.AsBytes(b)) || slices.Equal(a, b)
}

// Size is the number of a decoded constant's values, stored or not.
func (c *Constant) Size() int { return c.Tensor.Shape.Size() }

// InputSlot is one input of one operator.
type InputSlot struct {
	Op    *Operator
	Input int
}

// Original returns the constant that c is a copy of, or else c itself.
func (c *Constant) Original() *Constant { return c.Tensor.Constant }

// Any number of tensors can share one buffer, and sparse ones hold more than they store. Together they may
// come to sharingFactor times the file's size, plus sharingSlack bytes.
const (
	sharingFactor = 32
	sharingSlack  = 64 << 20
)

var errOutOfProportion = errors.New("the model's constants are so sparse, or share their data so often, " +
	"that they are out of proportion to the file")

// charge accounts for size bytes of constants that are about to be scanned or held.
func (f *File) charge(size int) error {
	if int64(size) > f.budget {
		return errOutOfProportion
	}
	f.budget -= int64(size)
	return nil
}

// Decode returns the original of a constant, with its storage checked and its values at hand. It reads them only once.
func (f *File) Decode(c *Constant) (*Constant, error) {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	return f.decode(c.Original())
}

func (f *File) decode(c *Constant) (*Constant, error) {
	if c.Storage == nil && c.err == nil {
		c.err = f.read(c)
	}
	return c, c.err
}

func (f *File) read(c *Constant) error {
	t := c.Tensor
	data := t.Data.Of(f.Data)
	s, err := t.checkedStorage(len(data))
	if err != nil {
		return err
	}
	if err := f.charge(4 * c.Size()); err != nil {
		return err
	}
	if t.quantization.blocks != nil {
		s.Quantization, err = f.readBlocks(t, s.Type)
		if err != nil {
			return err
		}
	}
	c.Storage = s
	c.content.Shape = t.Shape
	switch {
	case t.IsSparse():
		c.content.Data = s.Read(data, c.Size())
	case s.Type == dtype.Float32:
		c.content.Data = asFloats(data)
	case s.Type.Bits() < 32 && t.IsReal() && t.isMatrix():
		c.content.Stored = s.Stored(data)
		if t.inputs != nil {
			c.content.Stored.Inputs = *t.inputs
		}
	default:
		c.content.Data = s.Read(data, c.Size())
	}
	return nil
}

// isMatrix reports whether a tensor has several axes, and is no scalar that only has them to broadcast.
func (t *Tensor) isMatrix() bool { return len(t.Shape) > 1 && (t.Shape.Size() > 1 || t.IsFilter()) }

// checkedStorage returns the whole storage of a constant that has that many bytes of data.
func (t *Tensor) checkedStorage(length int) (*Storage, error) {
	if err := t.Shape.Check(); err != nil {
		return nil, fmt.Errorf("%v: %w", t, err)
	}
	s, err := t.Storage()
	if err != nil {
		return nil, err
	}
	s.Count = t.Shape.Size()
	if t.IsSparse() {
		capacity := min(8*int64(length)/int64(s.Type.Bits()), ir.MaxElements)
		s.Positions, err = t.sparsity.positions(t.Shape, int(capacity))
		if err != nil {
			return nil, fmt.Errorf("%v: %w", t, err)
		}
		s.Count = len(s.Positions)
	}
	if s.Type.Bytes(s.Count) != int64(length) {
		return nil, fmt.Errorf("%v has %d bytes of data, which is not %s%v", t, length, t.Type, t.Shape)
	}
	return s, nil
}

// Read fills dst with the real values from a position on. The constant must be decoded.
func (c *Constant) Read(dst []float32, position int) {
	content := &c.Original().content
	if content.Stored == nil {
		copy(dst, content.Data[position:])
		return
	}
	content.Stored.Decode(dst, position)
}
