package ir

import (
	"errors"
	"fmt"
)

// Sum adds along the axes From up to but not including To, and keeps them with length 1.
type Sum struct{ From, To int }

// Name implements [Op].
func (Sum) Name() string { return "Sum" }

// Infer implements [Op].
func (op Sum) Infer(in []Shape) ([]Shape, error) {
	if err := arity(in, 1, 0); err != nil {
		return nil, err
	}
	if op.From < 0 || op.From > op.To || op.To > len(in[0]) {
		return nil, fmt.Errorf("axes %d to %d are outside the shape", op.From, op.To)
	}
	out := in[0].Clone()
	for axis := op.From; axis < op.To; axis++ {
		out[axis] = 1
	}
	return []Shape{out}, nil
}

// Grad implements [Differentiable].
func (Sum) Grad(c *GradContext) { c.Through(Broadcast{c.Shape(c.In[0])}) }

// unbroadcast sums x over the axes along which shape was broadcast to it.
func unbroadcast(b *Builder, x OperandID, shape Shape) OperandID {
	from := b.Shape(x)
	to := shape.WithRank(len(from))
	for axis := 0; axis < len(from); axis++ {
		if to[axis] == from[axis] {
			continue
		}
		first := axis
		for axis+1 < len(from) && to[axis+1] == 1 {
			axis++
		}
		x = b.Apply(Sum{first, axis + 1}, x)
	}
	return b.Reshape(x, shape)
}

// Mean averages over Axes, which may count from the end and repeat.
type Mean struct {
	Axes     []int
	KeepDims bool
}

// Name implements [Op].
func (Mean) Name() string { return "Mean" }

// Infer implements [Op].
func (op Mean) Infer(in []Shape) ([]Shape, error) {
	if err := arity(in, 1, 0); err != nil {
		return nil, err
	}
	_, out, err := op.shapes(in[0])
	return []Shape{out}, err
}

// shapes returns the result's shape with the reduced axes kept, and as the op gives it.
func (op Mean) shapes(in Shape) (kept, out Shape, err error) {
	reduced := make([]bool, len(in))
	for _, axis := range op.Axes {
		if axis, err = in.Axis(axis); err != nil {
			return nil, nil, err
		}
		reduced[axis] = true
	}
	kept, out = in.Clone(), Shape{}
	for axis := range in {
		if reduced[axis] {
			kept[axis] = 1
		}
		if !reduced[axis] || op.KeepDims {
			out = append(out, kept[axis])
		}
	}
	return kept, out, nil
}

// Expand implements [Composite].
func (op Mean) Expand(b *Builder, in []OperandID) OperandID {
	shape := b.Shape(in[0])
	kept, out, _ := op.shapes(shape) // Infer has accepted the axes
	sum := unbroadcast(b, in[0], kept)
	return b.Reshape(b.Scale(sum, float32(kept.Size())/float32(shape.Size())), out)
}

// RowMax is the largest element along the last axis, which it keeps with length 1. It only serves
// as a shift that cancels out, so no gradient passes through it.
type RowMax struct{}

// Name implements [Op].
func (RowMax) Name() string { return "RowMax" }

// Infer implements [Op].
func (RowMax) Infer(in []Shape) ([]Shape, error) {
	if err := rowsOf(in); err != nil {
		return nil, err
	}
	return lastAxis(in[0]).Infer(in)
}

// Grad implements [Differentiable].
func (RowMax) Grad(*GradContext) {}

// Softmax normalises exp(Beta * x) along the last axis.
type Softmax struct{ Beta float32 }

// Name implements [Op].
func (Softmax) Name() string { return "Softmax" }

// Infer implements [Op].
func (Softmax) Infer(in []Shape) ([]Shape, error) { return in, rowsOf(in) }

// Expand implements [Composite].
func (op Softmax) Expand(b *Builder, in []OperandID) OperandID {
	_, exp, total := softmaxParts(b, b.Scale(in[0], op.Beta))
	return b.Apply(Div, exp, total)
}

// LogSoftmax is the logarithm of a softmax along the last axis.
type LogSoftmax struct{}

// Name implements [Op].
func (LogSoftmax) Name() string { return "LogSoftmax" }

// Infer implements [Op].
func (LogSoftmax) Infer(in []Shape) ([]Shape, error) { return in, rowsOf(in) }

// Expand implements [Composite].
func (LogSoftmax) Expand(b *Builder, in []OperandID) OperandID {
	shifted, _, total := softmaxParts(b, in[0])
	return b.Apply(Sub, shifted, b.Apply(Log, total))
}

func softmaxParts(b *Builder, x OperandID) (shifted, exp, total OperandID) {
	shifted = b.Apply(Sub, x, b.Apply(RowMax{}, x))
	exp = b.Apply(Exp, shifted)
	return shifted, exp, b.Apply(lastAxis(b.Shape(x)), exp)
}

func lastAxis(shape Shape) Sum { return Sum{len(shape) - 1, len(shape)} }

func rowsOf(in []Shape) error {
	if err := arity(in, 1, 0); err != nil {
		return err
	}
	if len(in[0]) == 0 {
		return errors.New("a scalar has no last axis")
	}
	return nil
}

// Accumulate adds its input, of every sample if it has samples, to a Summed operand.
type Accumulate struct{}

// Name implements [Op].
func (Accumulate) Name() string { return "Accumulate" }

// Infer implements [Op].
func (Accumulate) Infer(in []Shape) ([]Shape, error) { return sameShape(in, 1) }

// SumShards adds the partial sums of a Summed operand, one for each gradient shard, into the first.
// That operand is both its input and its output. The compiler inserts it.
type SumShards struct{}

// Name implements [Op].
func (SumShards) Name() string { return "SumShards" }

// Infer implements [Op].
func (SumShards) Infer(in []Shape) ([]Shape, error) { return sameShape(in, 1) }
