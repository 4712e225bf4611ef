package ir

import (
	"errors"
	"fmt"
)

// Gather takes a table's entries along Axis at the indices that its second input holds. The first Batch axes
// of the table and of the indices are batch axes, as in tf.gather.
// An index outside the table is an error when it is met.
type Gather struct{ Axis, Batch int }

// Name implements [Op].
func (Gather) Name() string { return "Gather" }

// Infer implements [Op].
func (op Gather) Infer(in []Shape) ([]Shape, error) {
	if err := arity(in, 2, 0); err != nil {
		return nil, err
	}
	table, indices := in[0], in[1]
	batchFits := op.Batch >= 0 && op.Batch <= min(op.Axis, len(indices))
	switch {
	case !batchFits || op.Axis >= len(table):
		return nil, fmt.Errorf("axis %d and %d batch axes do not suit the shapes", op.Axis, op.Batch)
	case !table[:op.Batch].Equal(indices[:op.Batch]):
		return nil, errors.New("the batch axes differ")
	case table[op.Axis] > MaxInteger:
		return nil, fmt.Errorf("the table is past the limit of %d entries", MaxInteger)
	}
	return []Shape{table.With(op.Axis, indices[op.Batch:]...)}, nil
}

// GatherIndex checks that a value is an index of a table of that length, and returns it.
func GatherIndex(value float32, length int) (int, error) {
	inRange := value >= 0 && value < float32(length) // false for NaN
	if !inRange || value != float32(int(value)) {
		return 0, fmt.Errorf("%v is not an index of a table of %d entries", value, length)
	}
	return int(value), nil
}

// Grad implements [Differentiable].
func (op Gather) Grad(c *GradContext) {
	table := c.In[0]
	scatter := Scatter{op, c.Shape(table)}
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
	if err := arity(in, 2, 0); err != nil {
		return nil, err
	}
	if err := op.Shape.Check(); err != nil {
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
