package train

import (
	"github.com/hone/hone/backend"
	"github.com/hone/hone/internal/simd"
	"github.com/hone/hone/ir"
)

// matMul is one product for each matrix. The kernel reads A in either order, and a transposed B goes through scratch.
type matMul ir.MatMul

func (op matMul) needs(_ *simd.Set, g *ir.Graph, node ir.Node) backend.Needs {
	if _, depth, columns := ir.Matrices(g.Shape(node.In[1]), op.TransposeB); op.TransposeB {
		return backend.Needs{Scratch: depth * columns}
	}
	return backend.Needs{}
}

func (op matMul) bind(b *binding) []backend.Kernel {
	set, left, right, out := b.set, b.In[0], b.In[1], b.Out[0]
	batch, rows, depth := ir.Matrices(left.Shape, op.TransposeA)
	matrices, columns := batch.Size(), out.Shape.Last()
	panels, sequence := set.Panels(columns), simd.Sequence(rows)
	return []backend.Kernel{b.kernel(float64(out.Size)*float64(depth), func(r *backend.Run) {
		product := simd.Product{AStride: depth, AStep: 1, BStep: columns, CStride: columns, Segments: oneSegment, Depth: depth}
		if op.TransposeA {
			product.AStride, product.AStep = 1, rows
		}
		// Too few matrices are split by their rows.
		own, all := span{0, rows}, span{0, r.Live * matrices}
		if splitsEvenly(all.to, r.Parts) {
			all.from, all.to = r.Share(all.to)
		} else {
			own.from, own.to = r.Share(rows)
		}
		product.ARows, product.CRows = sequence.Slice(own.from, own.to), sequence.Slice(own.from, own.to)
		for i := all.from; i < all.to; i++ {
			one, matrix := backend.Run{First: r.First + i/matrices, Live: 1}, i%matrices
			factor, result := right.At(&one)[matrix*depth*columns:], out.At(&one)[matrix*rows*columns:]
			if op.TransposeB {
				set.Transpose(simd.Matrix{Data: r.Scratch, Stride: columns}, simd.Matrix{Data: factor, Stride: depth}, columns, depth)
				factor = r.Scratch
			}
			product.A = left.At(&one)[matrix*rows*depth:]
			for _, panel := range panels {
				product.Columns, product.B, product.C = panel.Width, factor[panel.Start:], result[panel.Start:]
				set.Product(&product, nil)
			}
		}
	})}
}
