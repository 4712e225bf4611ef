package train

import (
	"github.com/hone/hone/backend"
	"github.com/hone/hone/internal/simd"
	"github.com/hone/hone/ir"
)

// rowBlockFloats keeps a block of rows in the first-level cache through all the passes over it.
const rowBlockFloats = 2048

// rowBlock is some rows of a node's tensors, with one float of scratch for each and room for a copy of them.
type rowBlock struct {
	start, rows, columns int
	each, room           []float32
}

func (k *rowBlock) of(t *backend.Tensor, r *backend.Run) simd.Operand {
	return simd.Operand{Data: t.At(r)[k.start:], Stride: k.columns}
}

func (k *rowBlock) splat() simd.Operand { return simd.Operand{Data: k.each, Stride: 1, Splat: true} }

func matrixOf(o simd.Operand) simd.Matrix { return simd.Matrix{Data: o.Data, Stride: o.Stride} }

func rowBlockNeeds(g *ir.Graph, node ir.Node) backend.Needs {
	return backend.Needs{InPlace: []int{0}, Scratch: 2 * max(rowBlockFloats, g.Shape(node.Out[0]).Last())}
}

func (b *binding) byRowBlocks(run func(r *backend.Run, k rowBlock)) []backend.Kernel {
	size, columns := b.Out[0].Size, b.Out[0].Shape.Last()
	return []backend.Kernel{b.kernel(8*float64(size), func(r *backend.Run) {
		from, to := r.Share(r.Live * size / columns)
		for from < to {
			rows := min(max(rowBlockFloats/columns, 1), to-from)
			run(r, rowBlock{from * columns, rows, columns, r.Scratch[:rows], r.Scratch[rows:]})
			from += rows
		}
	})}
}

type softmax struct{}

func (softmax) needs(_ *simd.Set, g *ir.Graph, node ir.Node) backend.Needs {
	return rowBlockNeeds(g, node)
}

func (softmax) bind(b *binding) []backend.Kernel {
	set, one := b.set, simd.Operand{Data: []float32{1}, Splat: true}
	return b.byRowBlocks(func(r *backend.Run, k rowBlock) {
		x, y, each := k.of(b.In[0], r), k.of(b.Out[0], r), simd.Operand{Data: k.each}
		set.RowMax(k.each, matrixOf(x), k.columns)
		set.Map(simd.Sub, nil, k.rows, k.columns, y, x, k.splat())
		set.Map(simd.Exp, nil, 1, k.rows*k.columns, y, y)
		set.Map(simd.Flush, nil, 1, k.rows*k.columns, y, y)
		set.RowSum(k.each, matrixOf(y), k.columns)
		set.Map(simd.Div, nil, 1, k.rows, each, one, each)
		set.Map(simd.Mul, nil, k.rows, k.columns, y, y, k.splat())
	})
}

type softmaxGrad struct{}

func (softmaxGrad) needs(_ *simd.Set, g *ir.Graph, node ir.Node) backend.Needs {
	return rowBlockNeeds(g, node)
}

func (softmaxGrad) bind(b *binding) []backend.Kernel {
	set := b.set
	return b.byRowBlocks(func(r *backend.Run, k rowBlock) {
		grad, y, room := k.of(b.In[0], r), k.of(b.In[1], r), simd.Operand{Data: k.room, Stride: k.columns}
		set.Map(simd.Mul, nil, 1, k.rows*k.columns, room, grad, y)
		set.RowSum(k.each, matrixOf(room), k.columns)
		set.Map(simd.Sub, nil, k.rows, k.columns, room, grad, k.splat())
		set.Map(simd.Mul, nil, 1, k.rows*k.columns, k.of(b.Out[0], r), room, y)
	})
}
