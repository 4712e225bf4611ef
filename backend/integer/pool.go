package integer

import (
	"github.com/hone/hone/backend"
	"github.com/hone/hone/internal/simd/quantized"
	"github.com/hone/hone/ir"
)

// maxPool takes the highest level of each window: first down the window's rows, and then along them.
type maxPool struct {
	geometry
	set *quantized.Set
}

func newMaxPool(set *quantized.Set, g *ir.Graph, node ir.Node, op ir.MaxPool2D) implementation {
	if !hasLevels(g, node.In[0], node.Out[0]) {
		return nil
	}
	return &maxPool{newGeometry(op.Window, op.Height, op.Width, g.Shape(node.In[0]), g.Shape(node.Out[0])), set}
}

// paddedBytes is the size of a padded row.
func (op *maxPool) paddedBytes() int { return op.across.reach(op.across.out) * op.in }

func (op *maxPool) needs() backend.Needs {
	return backend.Needs{InTypes: oneOfLevels, OutTypes: oneOfLevels, Scratch: 2 * op.paddedBytes()}
}

func (op *maxPool) bind(b *backend.Binding) backend.Kernel {
	x, y := b.In[0], b.Out[0]
	inRow, outRow := op.across.in*op.in, op.across.out*op.out
	return newKernel(b, float64(x.Size), 2*elementsPerPart, func(r *backend.Run) {
		from, to := r.Range(r.Count * op.images * op.down.out)
		for row := from; row < to; row++ {
			rows := op.down.window(row%op.down.out, 1)
			src := x.Bytes(r)[(row/op.down.out*op.down.in+rows.from)*inRow:][:rows.inside*inRow]
			op.poolRow(y.Bytes(r)[row*outRow:][:outRow], src, r.Scratch)
		}
	})
}

// poolRow gives a row of the result from the input rows under it. The padding is the lowest level, which never wins.
func (op *maxPool) poolRow(dst, src, scratch []uint8) {
	columns := &op.columns
	padded := scratch[:op.paddedBytes()]
	clear(padded)
	inside := padded[columns.before*op.in:][:columns.inside*op.in]
	for at := 0; at < len(src); at += op.across.in * op.in {
		op.set.Maximum(inside, inside, src[at:])
	}
	// Windows are taken at every pixel, which makes long runs, and the stride picks among them.
	windows := scratch[len(padded):][:len(padded)-(op.across.taps-1)*op.in]
	copy(windows, padded)
	for tap := 1; tap < op.across.taps; tap++ {
		op.set.Maximum(windows, windows, padded[tap*op.in:])
	}
	copyRuns(dst, windows, 0, loop{op.across.out, op.in, op.across.Stride * op.in}, op.in)
}
