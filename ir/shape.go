package ir

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// MaxInteger bounds the integers that float32 holds exactly, and so indices.
const MaxInteger = 1 << 24

// Limits on one operand. They keep every byte offset within 31 bits, so sizes are safe where int has 32.
const (
	MaxRank     = 8
	MaxElements = 1 << 28
)

// Shape lists the dimensions of one sample, outermost first. A scalar is empty but not nil:
// nil stands for an absent optional operand.
type Shape []int

// Size is the number of elements.
func (s Shape) Size() int {
	size := 1
	for _, dim := range s {
		size *= dim
	}
	return size
}

// Equal reports whether both shapes have the same dimensions.
func (s Shape) Equal(other Shape) bool { return slices.Equal(s, other) }

// Clone returns a copy, which is never nil.
//
//go:noinline
func (s Shape) Clone() Shape { return append(Shape{}, s...) }

// Last is the innermost dimension, or 1 for a scalar.
func (s Shape) Last() int {
	if len(s) == 0 {
		return 1
	}
	return s[len(s)-1]
}

// Strides gives the row-major distance between neighbours along each axis.
//
//go:noinline
func (s Shape) Strides() []int {
	strides := make([]int, len(s))
	for axis := range s {
		strides[axis] = s[axis+1:].Size()
	}
	return strides
}

// WithRank puts ones in front until the shape has rank axes, as broadcasting does.
//
//go:noinline
func (s Shape) WithRank(rank int) Shape {
	return append(slices.Repeat(Shape{1}, max(rank-len(s), 0)), s...)
}

// Axis resolves an axis that may count from the end.
func (s Shape) Axis(axis int) (int, error) {
	if axis < -len(s) || axis >= len(s) {
		return 0, fmt.Errorf("axis %d is outside shape %v", axis, s)
	}
	return (axis + len(s)) % len(s), nil
}

// Check reports an empty dimension or a shape past the limits.
func (s Shape) Check() error {
	if len(s) > MaxRank {
		return fmt.Errorf("rank %d is past the limit of %d", len(s), MaxRank)
	}
	size := 1
	for _, dim := range s {
		if dim < 1 {
			return fmt.Errorf("shape %v has a dimension below 1", s)
		}
		if dim > MaxElements/size {
			return fmt.Errorf("shape %v is past the limit of %d elements", s, MaxElements)
		}
		size *= dim
	}
	return nil
}

func (s Shape) String() string {
	dims := make([]string, len(s))
	for i, dim := range s {
		dims[i] = strconv.Itoa(dim)
	}
	return "[" + strings.Join(dims, ",") + "]"
}

// broadcast applies NumPy's rule.
func broadcast(a, b Shape) (Shape, error) {
	rank := max(len(a), len(b))
	out, other := a.WithRank(rank), b.WithRank(rank)
	for axis, dim := range other {
		if dim != out[axis] && dim != 1 && out[axis] != 1 {
			return nil, fmt.Errorf("%v and %v do not broadcast", a, b)
		}
		out[axis] = max(out[axis], dim)
	}
	return out, nil
}

// With returns a copy in which dims stand in place of one axis.
//
//go:noinline
func (s Shape) With(axis int, dims ...int) Shape {
	return append(append(s[:axis].Clone(), dims...), s[axis+1:]...)
}
