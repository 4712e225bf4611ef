package ir

import (
	"errors"
	"slices"
)

// MatMul multiplies the matrices in the last two axes of its inputs, either of which may be transposed.
// The other axes broadcast; backends see them equal.
type MatMul struct{ TransposeA, TransposeB bool }

// Name implements [Op].
func (MatMul) Name() string { return "MatMul" }

// Matrices splits a shape into its batch axes and the size of its matrices as they are multiplied.
func Matrices(shape Shape, transposed bool) (batch Shape, rows, columns int) {
	batch = shape[:len(shape)-2]
	rows, columns = shape[len(shape)-2], shape.Last()
	if transposed {
		return batch, columns, rows
	}
	return batch, rows, columns
}

// Infer implements [Op].
func (op MatMul) Infer(in []Shape) ([]Shape, error) {
	if err := arity(in, 2, 0); err != nil {
		return nil, err
	}
	if min(len(in[0]), len(in[1])) < 2 {
		return nil, errors.New("matrices need two axes")
	}
	left, rows, depth := Matrices(in[0], op.TransposeA)
	right, inner, columns := Matrices(in[1], op.TransposeB)
	if depth != inner {
		return nil, errors.New("the inner dimensions differ")
	}
	batch, err := broadcast(left, right)
	return []Shape{append(batch, rows, columns)}, err
}

// Expand implements [Composite]. A product with one matrix that all samples share becomes a dense layer. Any other has
// its batch axes broadcast.
func (op MatMul) Expand(b *Builder, in []OperandID) OperandID {
	x, y := in[0], in[1]
	shapes, _ := op.Infer(b.Shapes(in)) // it has passed before
	out := shapes[0]
	yBatch, _, _ := Matrices(b.Shape(y), false)
	if yBatch.Size() == 1 && b.Scope(y) == Shared && !op.TransposeA {
		filter := b.Reshape(y, b.Shape(y)[len(yBatch):])
		if stored := b.Operands[y].Stored; stored != nil && filter != y { // it is frozen, and its bytes need not move
			filter = b.Operand(Operand{Name: b.Operands[y].Name, Shape: b.Shape(filter), Stored: stored})
		}
		if !op.TransposeB {
			filter = b.Transpose(filter, 1, 0)
		}
		return b.Reshape(b.Apply(FullyConnected{KeepDims: true}, x, filter), out)
	}
	toFullBatch := func(id OperandID) OperandID {
		shape := b.Shape(id)
		return b.Broadcast(id, slices.Concat(out[:len(out)-2], shape[len(shape)-2:]))
	}
	x = toFullBatch(x)
	y = toFullBatch(y)
	if x == in[0] && y == in[1] {
		return None
	}
	return b.Apply(op, x, y)
}

// Grad implements [Differentiable].
func (op MatMul) Grad(c *GradContext) {
	x, y := c.In[0], c.In[1]
	c.Set(0, func() OperandID {
		if op.TransposeA {
			return c.Apply(MatMul{op.TransposeB, true}, y, c.Grad)
		}
		return c.Apply(MatMul{false, !op.TransposeB}, c.Grad, y)
	})
	c.Set(1, func() OperandID {
		if op.TransposeB {
			return c.Apply(MatMul{true, op.TransposeA}, c.Grad, x)
		}
		return c.Apply(MatMul{!op.TransposeA, false}, x, c.Grad)
	})
}
