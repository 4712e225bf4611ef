package ir

import (
	"errors"
	"fmt"
	"math"
	"slices"
)

// Gather takes a table's entries along Axis at the indices that its second input holds. The first Batch axes
// of the two go together. An index outside the table is an error when it is met.
type Gather struct{ Axis, Batch int }

// Name implements [Op].
func (Gather) Name() string { return "Gather" }

// Infer implements [Op].
func (op Gather) Infer(in []Shape) ([]Shape, error) {
	if err := arity(in, 2, 0); err != nil {
		return nil, err
	}
	table, indices := in[0], in[1]
	switch {
	case op.Batch < 0 || op.Batch > op.Axis || op.Axis >= len(table) || op.Batch > len(indices):
		return nil, fmt.Errorf("axis %d and %d batch axes do not suit the shapes", op.Axis, op.Batch)
	case !table[:op.Batch].Equal(indices[:op.Batch]):
		return nil, errors.New("the batch axes differ")
	case table[op.Axis] > MaxInteger:
		return nil, fmt.Errorf("the table is past the limit of %d entries", MaxInteger)
	}
	return []Shape{table.With(op.Axis, indices[op.Batch:]...)}, nil
}

// Grad implements [Differentiable].
func (op Gather) Grad(c *GradContext) {
	table, scatter := c.In[0], Scatter{op, c.Shape(c.In[0])}
	if c.Wanted(0) && c.Scope(table) == Shared {
		c.Emit(scatter, []OperandID{c.Grad, c.In[1]}, c.Gradients.Sum(table)) // the kernel sums over the samples
		return
	}
	c.Through(scatter, c.In[1])
}

// Scatter is the adjoint of a Gather from a table of that Shape: it takes entries and their indices, and adds
// them up in a table of zeros.
type Scatter struct {
	Gather Gather
	Shape  Shape
}

// Name implements [Op].
func (Scatter) Name() string { return "Scatter" }

// Infer implements [Op].
func (op Scatter) Infer(in []Shape) ([]Shape, error) {
	if err := errors.Join(arity(in, 2, 0), op.Shape.Check()); err != nil {
		return nil, err
	}
	entries, err := op.Gather.Infer([]Shape{op.Shape, in[1]})
	if err == nil && !entries[0].Equal(in[0]) {
		err = fmt.Errorf("the entries must have shape %v", entries[0])
	}
	return []Shape{op.Shape}, err
}

// Grad implements [Differentiable].
func (op Scatter) Grad(c *GradContext) { c.Through(op.Gather, c.In[1]) }

// TopK gives the indices of the K largest elements along the last axis, largest first, and the earlier on a tie.
type TopK struct{ K int }

// Name implements [Op].
func (TopK) Name() string { return "TopK" }

// Infer implements [Op].
func (op TopK) Infer(in []Shape) ([]Shape, error) {
	if err := rowsOf(in); err != nil {
		return nil, err
	}
	if length := in[0].Last(); op.K > length || length > MaxInteger {
		return nil, fmt.Errorf("cannot take the largest %d of %d elements", op.K, length)
	}
	return []Shape{in[0].With(len(in[0])-1, op.K)}, nil
}

// Grad implements [Differentiable].
func (TopK) Grad(*GradContext) {}

// Bind implements [Func]. It keeps up to 2K candidates, and sorts them down to K when they fill up.
func (op TopK) Bind(shapes []Shape) func(out []float32, in [][]float32) error {
	length, room := shapes[0].Last(), make([]int64, 0, 2*op.K)
	return func(out []float32, in [][]float32) error {
		for start := 0; start < len(in[0]); start, out = start+length, out[op.K:] {
			row, best, worst := in[0][start:][:length], room, int64(math.MaxInt64)
			for i, x := range row {
				if rank := rankOf(x, i); rank < worst {
					if best = append(best, rank); len(best) == cap(room) {
						slices.Sort(best)
						best, worst = best[:op.K], best[op.K-1]
					}
				}
			}
			slices.Sort(best)
			for i, rank := range best[:op.K] {
				out[i] = float32(int32(rank))
			}
		}
		return nil
	}
}

// rankOf is lower for a larger value, and then for an earlier index, which is its low half.
func rankOf(x float32, index int) int64 {
	bits := int32(math.Float32bits(x))
	sign := bits >> 31
	return int64(sign-(bits&math.MaxInt32^sign))<<32 | int64(index)
}

// Require passes its first input on, and fails with Message unless all of its second is zero.
type Require struct{ Message string }

// Name implements [Op].
func (Require) Name() string { return "Require" }

// Infer implements [Op].
func (Require) Infer(in []Shape) ([]Shape, error) { return in[:min(len(in), 1)], arity(in, 2, 0) }

// Grad implements [Differentiable].
func (Require) Grad(c *GradContext) { c.Set(0, func() OperandID { return c.Grad }) }

// Bind implements [Func].
func (op Require) Bind([]Shape) func(out []float32, in [][]float32) error {
	return func(out []float32, in [][]float32) error {
		if slices.ContainsFunc(in[1], func(x float32) bool { return x != 0 }) {
			return errors.New(op.Message)
		}
		copy(out, in[0])
		return nil
	}
}
