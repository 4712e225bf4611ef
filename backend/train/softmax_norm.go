package train

import (
	"slices"

	"github.com/hone/hone/backend"
	"github.com/hone/hone/internal/simd"
	"github.com/hone/hone/ir"
)

// rowBlockFloats keeps a block of rows in the first-level cache through all the passes over it.
const rowBlockFloats = 2048

// rowBlock is some rows of matrices that have no gaps, with two floats of scratch for each.
type rowBlock struct {
	isa           *simd.ISA
	rows, columns int
	first, second []float32
	// spare is any scratch that an op has asked for beyond rowScratch.
	spare []float32
}

// rowScratch is the scratch that a block needs.
const rowScratch = 2 * rowBlockFloats

// nextRowBlock returns a block with as many of the given rows as stay in cache.
func nextRowBlock(isa *simd.ISA, rows, columns int, scratch []float32) rowBlock {
	rows = min(max(rowBlockFloats/columns, 1), rows)
	return rowBlock{isa, rows, columns, scratch[:rows], scratch[rowBlockFloats:][:rows], scratch[rowScratch:]}
}

func (k *rowBlock) matrix(data []float32) simd.Matrix {
	return simd.Matrix{Data: data, Stride: k.columns}
}

func (k *rowBlock) whole(data []float32) simd.Operand {
	return simd.Operand{Data: data, Stride: k.columns}
}

// perRow returns an operand that has one of the values in all the columns of each row.
func perRow(values []float32) simd.Operand { return simd.Operand{Data: values, Stride: 1, Splat: true} }

// withPerRow sets each row of dst to op of that row of x and the row's own value.
func (k *rowBlock) withPerRow(op simd.MapOp, dst, x, values []float32) {
	k.isa.Map(op, nil, k.rows, k.columns, k.whole(dst), k.whole(x), perRow(values))
}

// adjust sets each row's value to op of a constant and that value.
func (k *rowBlock) adjust(values []float32, op simd.MapOp, constant float32) {
	k.isa.Map(op, nil, 1, k.rows,
		simd.Operand{Data: values}, simd.Operand{Data: []float32{constant}, Splat: true}, simd.Operand{Data: values})
}

// centre takes each row's mean off it.
func (k *rowBlock) centre(dst, x []float32) {
	k.isa.RowSum(k.first, k.matrix(x), k.columns)
	k.adjust(k.first, simd.Mul, 1/float32(k.columns))
	k.withPerRow(simd.Sub, dst, x, k.first)
}

// rowOperands has a block's part of up to four inputs and two outputs.
type rowOperands struct {
	in  [4][]float32
	out [2][]float32
}

// rowwise is an op on each row of the last axis. Its first output may overwrite its first input.
type rowwise func(k rowBlock, o rowOperands)

func (rowwise) needs(*simd.ISA, *ir.Graph, ir.Node) backend.Needs {
	return backend.Needs{InPlace: []int{0}, Scratch: floatBytes(rowScratch)}
}

func (op rowwise) bind(b *binding) []backend.Kernel {
	columns := b.In[0].Shape.Last()
	rows := b.In[0].Size / columns
	return []backend.Kernel{b.samplesKernel(8*float64(b.In[0].Size), func(r *backend.Run) {
		for from, to := r.Range(r.Count * rows); from < to; {
			var o rowOperands
			for i, t := range b.In {
				o.in[i] = t.At(r)[from*(t.Size/rows):]
			}
			for i, t := range b.Out {
				o.out[i] = t.At(r)[from*(t.Size/rows):]
			}
			k := nextRowBlock(b.isa, to-from, columns, r.FloatScratch())
			op(k, o)
			from += k.rows
		}
	})}
}

func softmax(k rowBlock, o rowOperands)     { k.softmax(o.out[0], o.in[0], 1) }
func softmaxGrad(k rowBlock, o rowOperands) { k.softmaxGrad(o.out[0], o.in[0], o.in[1], 1) }

// softmax sets each row of y to the softmax of that row of x times a positive scale.
func (k *rowBlock) softmax(y, x []float32, scale float32) {
	k.isa.RowMax(k.first, k.matrix(x), k.columns)
	k.isa.Map(simd.ExpSub, &simd.Params{scale}, k.rows, k.columns, k.whole(y), k.whole(x), perRow(k.first))
	k.isa.RowSum(k.first, k.matrix(y), k.columns)
	k.adjust(k.first, simd.Div, 1)
	k.withPerRow(simd.Mul, y, y, k.first)
}

// softmaxGrad sets dx to scale * y * (dy - sum(dy * y)), row by row.
func (k *rowBlock) softmaxGrad(dx, dy, y []float32, scale float32) {
	k.isa.RowDot(k.first, k.matrix(dy), k.matrix(y), k.columns)
	params := simd.Params{scale}
	k.isa.Map(simd.SubMul, &params, k.rows, k.columns, k.whole(dx), k.whole(dy), perRow(k.first), k.whole(y))
}

// argMax gives the index of each row's first maximum, or 0 for a row whose maximum is NaN.
func argMax(k rowBlock, o rowOperands) {
	k.isa.RowMax(k.first, k.matrix(o.in[0]), k.columns)
	for row, largest := range k.first {
		o.out[0][row] = float32(max(slices.Index(o.in[0][row*k.columns:][:k.columns], largest), 0))
	}
}

type layerNorm ir.LayerNorm

// run gives y = x * factor, and each row's factor, 1 / sqrt(mean(x * x) + epsilon). Layer normalization centres x
// first, and RMS normalization does not.
func (op layerNorm) run(k rowBlock, o rowOperands) {
	x, y := o.in[0], o.out[0]
	factors := o.out[1][:k.rows]
	if op.Centre {
		k.centre(y, x)
		x = y
	}
	k.isa.RowDot(factors, k.matrix(x), k.matrix(x), k.columns)
	k.adjust(factors, simd.Mul, 1/float32(k.columns))
	k.adjust(factors, simd.Add, op.Epsilon)
	k.isa.Map(simd.Sqrt, nil, 1, k.rows, simd.Operand{Data: factors}, simd.Operand{Data: factors})
	k.adjust(factors, simd.Div, 1)
	k.withPerRow(simd.Mul, y, x, factors)
}

type layerNormGrad ir.LayerNormGrad

// run gives factor * (dy - y * mean(dy * y)), centred if the rows were.
func (op layerNormGrad) run(k rowBlock, o rowOperands) {
	dy, dx := o.in[0], o.out[0]
	y, factors := o.in[1], o.in[2]
	k.isa.RowDot(k.second, k.matrix(dy), k.matrix(y), k.columns)
	k.adjust(k.second, simd.Mul, -1/float32(k.columns))
	k.isa.Map(simd.MulAdd, nil, k.rows, k.columns, k.whole(dx), k.whole(y), perRow(k.second), k.whole(dy))
	if op.Centre {
		k.centre(dx, dx)
	}
	k.withPerRow(simd.Mul, dx, dx, factors)
}
