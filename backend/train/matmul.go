package train

import (
	"slices"

	"github.com/hone/hone/backend"
	"github.com/hone/hone/internal/simd"
	"github.com/hone/hone/ir"
)

// The operands of an ir.Einsum.
const (
	einsumLeft = iota
	einsumRight
	einsumResult
)

// batchAxis is an axis along which count matrices lie stride floats apart.
type batchAxis struct{ count, stride int }

// matrixBatch is how an operand of an einsum holds its batch of matrices.
type matrixBatch struct {
	// batch has the batch's axes, the outermost first.
	batch []batchAxis
	// count is the number of matrices in a sample, and size the floats of one.
	count, size int
	// A matrix has down rows of across consecutive floats, and its rows lie stride apart.
	down, across, stride int
	// downLabel and acrossLabel are the einsum's labels of those two axes.
	downLabel, acrossLabel int
}

// matrixBatchOf describes one of an einsum's three operands. The batch's axes are in the order that the operand
// orderedLike has them.
func matrixBatchOf(op ir.Einsum, operand int, shape ir.Shape, orderedLike int) matrixBatch {
	labels, strides := op[operand], shape.Strides()
	down := slices.IndexFunc(labels, func(label int) bool { return !op.IsBatch(label) })
	m := matrixBatch{
		down: shape[down], across: shape.Last(), stride: strides[down],
		downLabel: labels[down], acrossLabel: labels[len(labels)-1],
	}
	m.size = m.down * m.across
	m.count = shape.Size() / m.size
	for _, label := range op[orderedLike] {
		if op.IsBatch(label) {
			axis := slices.Index(labels, label)
			m.batch = append(m.batch, batchAxis{count: shape[axis], stride: strides[axis]})
		}
	}
	return m
}

// at returns a tensor's floats from the start of a matrix. index counts matrices through all of a run's samples.
func (m *matrixBatch) at(t *backend.Tensor, r *backend.Run, index int) []float32 {
	offset := 0
	for _, axis := range slices.Backward(m.batch) {
		offset += index % axis.count * axis.stride
		index /= axis.count
	}
	return t.At(&backend.Run{First: r.First + index, Count: 1})[offset:]
}

// prefetch queues a matrix's worth of the memory that follows one. Matrices that lie interleaved are fetched all
// together, one such group ahead.
func (m *matrixBatch) prefetch(queue *simd.PrefetchQueue, t *backend.Tensor, r *backend.Run, index int) {
	lead := 1
	if last := len(m.batch) - 1; last >= 0 && m.batch[last].stride < m.size {
		lead = m.batch[last].count
	}
	data := t.At(r)
	if from := (index + lead) * m.size; from < len(data) {
		queue.Add(data[from:][:min(m.size, prefetchFloats)])
	}
}

// matrixProduct multiplies one pair of an einsum's matrices. The kernel reads the left factor in either order. A
// right factor whose rows do not run along the result's is transposed into scratch first.
type matrixProduct struct {
	isa *simd.ISA
	// swapped says that the second input is the left factor.
	swapped bool
	// transposesRight says that the right factor goes through scratch.
	transposesRight bool
	result, right   matrixBatch
	gemm            simd.IndirectGEMM
	panels          []simd.Panel
}

func newMatrixProduct(isa *simd.ISA, left, right, result matrixBatch) *matrixProduct {
	m := &matrixProduct{isa: isa, result: result, panels: isa.Panels(result.across)}
	m.swapped = left.acrossLabel == result.acrossLabel || left.downLabel == result.acrossLabel
	if m.swapped {
		left, right = right, left
	}
	m.right = right
	m.gemm = simd.IndirectGEMM{
		ARows: simd.Sequence(result.down), AStride: left.stride, AStep: 1,
		BStep: right.stride, CStride: result.stride,
		Segments: oneSegment, Depth: left.across,
	}
	if left.downLabel != result.downLabel {
		m.gemm.AStride, m.gemm.AStep = 1, left.stride
		m.gemm.Depth = left.down
	}
	m.transposesRight = right.acrossLabel != result.acrossLabel
	if m.transposesRight {
		m.gemm.BStep = roundUp(result.across, isa.Lanes())
	}
	return m
}

// scratch returns the floats that multiply needs.
func (m *matrixProduct) scratch() int {
	if m.transposesRight {
		return m.gemm.Depth * m.gemm.BStep
	}
	return 0
}

// multiply gives some rows of the result.
func (m *matrixProduct) multiply(
	result, left, right []float32, rows span, scratch []float32, queue *simd.PrefetchQueue,
) {
	if m.swapped {
		left, right = right, left
	}
	gemm := m.gemm
	if m.transposesRight {
		transposed := simd.Matrix{Data: scratch, Stride: gemm.BStep}
		m.isa.Transpose(transposed, simd.Matrix{Data: right, Stride: m.right.stride}, m.right.down, m.right.across)
		right = scratch
	}
	gemm.A = left
	gemm.ARows = gemm.ARows.Slice(rows.from, rows.to)
	gemm.CRows = gemm.ARows
	for _, panel := range m.panels {
		gemm.Columns = panel.Width
		gemm.B, gemm.C = right[panel.Start:], result[panel.Start:]
		m.isa.IndirectGEMM(&gemm, queue)
	}
}

// allRows returns the range of the result's rows.
func (m *matrixProduct) allRows() span { return span{0, m.result.down} }

// matMul runs an ir.MatMul or an ir.Einsum, with one product for each matrix of the batch.
type matMul struct{}

// plan takes the shapes of the two inputs and the output.
func (matMul) plan(isa *simd.ISA, op ir.Op, shapes ...ir.Shape) (operands [3]matrixBatch, m *matrixProduct) {
	einsum, ok := op.(ir.Einsum)
	if !ok {
		einsum = op.(ir.MatMul).Einsum(len(shapes[0]))
	}
	for i, shape := range shapes {
		operands[i] = matrixBatchOf(einsum, i, shape, einsumResult)
	}
	return operands, newMatrixProduct(isa, operands[einsumLeft], operands[einsumRight], operands[einsumResult])
}

func (op matMul) needs(isa *simd.ISA, g *ir.Graph, node ir.Node) backend.Needs {
	_, m := op.plan(isa, node.Op, g.Shapes(slices.Concat(node.In, node.Out))...)
	return backend.Needs{Scratch: floatBytes(m.scratch())}
}

func (op matMul) bind(b *binding) []backend.Kernel {
	tensors := [3]*backend.Tensor{b.In[0], b.In[1], b.Out[0]}
	operands, m := op.plan(b.isa, b.Op, append(b.inShapes(2), b.Out[0].Shape)...)
	return []backend.Kernel{b.kernel(float64(b.Out[0].Size)*float64(m.gemm.Depth), func(r *backend.Run) {
		// Too few matrices are split by their rows instead.
		matrices := span{0, r.Count * m.result.count}
		rows := m.allRows()
		if splitsEvenly(matrices.to, r.Parts) {
			matrices.from, matrices.to = r.Range(matrices.to)
		} else {
			rows.from, rows.to = r.Range(rows.to)
		}
		for i := matrices.from; i < matrices.to; i++ {
			var queue simd.PrefetchQueue
			var data [3][]float32
			for j, t := range tensors {
				data[j] = operands[j].at(t, r, i)
				operands[j].prefetch(&queue, t, r, i)
			}
			m.multiply(data[einsumResult], data[einsumLeft], data[einsumRight], rows, r.FloatScratch(), &queue)
		}
	})}
}
