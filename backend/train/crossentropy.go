package train

import (
	"github.com/hone/hone/backend"
	"github.com/hone/hone/internal/simd"
	"github.com/hone/hone/ir"
)

// sparseCrossEntropy is a rowwise op that leaves its input alone, and has scratch for a block's exponentials.
type sparseCrossEntropy struct{}

func (sparseCrossEntropy) needs(_ *simd.ISA, g *ir.Graph, node ir.Node) backend.Needs {
	return backend.Needs{Scratch: floatBytes(rowScratch + max(rowBlockFloats, g.Shape(node.In[0]).Last()))}
}

func (op sparseCrossEntropy) bind(b *binding) []backend.Kernel { return rowwise(op.run).bind(b) }

func (sparseCrossEntropy) run(k rowBlock, o rowOperands) {
	logits, indices := o.in[0], o.in[1][:k.rows]
	losses, logSums := o.out[0], o.out[1]
	peaks, sums := k.first, k.second
	k.isa.RowMax(peaks, k.matrix(logits), k.columns)
	k.isa.Map(simd.ExpSub, &simd.Params{1}, k.rows, k.columns, k.whole(k.spare), k.whole(logits), perRow(peaks))
	k.isa.RowSum(sums, k.matrix(k.spare), k.columns)
	k.isa.Map(simd.Log, nil, 1, k.rows, simd.Operand{Data: sums}, simd.Operand{Data: sums})
	for row, index := range indices {
		logSums[row] = peaks[row] + sums[row]
		losses[row] = 0
		if k.isColumn(index) {
			// The peak is taken off first, or a small loss would be lost in rounding.
			losses[row] = sums[row] + (peaks[row] - logits[row*k.columns+int(index)])
		}
	}
}

func sparseCrossEntropyGrad(k rowBlock, o rowOperands) {
	logits, indices, logSums, dy := o.in[0], o.in[1][:k.rows], o.in[2], o.in[3]
	dx, factors := o.out[0], k.first
	k.isa.Map(simd.ExpSub, &simd.Params{1}, k.rows, k.columns, k.whole(dx), k.whole(logits), perRow(logSums))
	for row, index := range indices {
		factors[row] = 0
		if k.isColumn(index) {
			factors[row] = dy[row]
			dx[row*k.columns+int(index)]--
		}
	}
	k.withPerRow(simd.Mul, dx, dx, factors)
	k.isa.Map(simd.Flush, nil, 1, k.rows*k.columns, simd.Operand{Data: dx}, simd.Operand{Data: dx})
}

func (k *rowBlock) isColumn(index float32) bool { return index >= 0 && index < float32(k.columns) }
