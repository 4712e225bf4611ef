package train

import (
	"slices"

	"github.com/hone/hone/backend"
	"github.com/hone/hone/internal/simd"
	"github.com/hone/hone/ir"
)

// strided is a matrix with a distance between its rows and one between its columns.
type strided struct {
	data         []float32
	down, across int
}

// multiplier computes products of matrices of one size.
type multiplier struct {
	set            *simd.Set
	depth, columns int
	panels         []simd.Panel
	rows           simd.Index
}

func newMultiplier(set *simd.Set, rows, depth, columns int) *multiplier {
	return &multiplier{set, depth, columns, set.Panels(columns), simd.Sequence(rows)}
}

// pitch is the distance between the rows of a right factor in scratch.
func (m *multiplier) pitch() int { return roundUp(m.columns, m.set.Lanes()) }

// byRows returns a right factor whose rows are runs, in scratch if it has to be transposed.
func (m *multiplier) byRows(b strided, scratch []float32) strided {
	if b.across == 1 {
		return b
	}
	m.set.Transpose(simd.Matrix{Data: scratch, Stride: m.pitch()}, simd.Matrix{Data: b.data, Stride: b.across}, m.columns, m.depth)
	return strided{scratch, m.pitch(), 1}
}

// multiply sets some rows of c to those of a times b. The rows of b and c are runs.
func (m *multiplier) multiply(c, a, b strided, rows span, queue *simd.Ahead) {
	index := m.rows.Slice(rows.from, rows.to)
	product := simd.Product{
		A: a.data, ARows: index, AStride: a.down, AStep: a.across, BStep: b.down, CRows: index, CStride: c.down,
		Segments: oneSegment, Depth: m.depth,
	}
	for _, panel := range m.panels {
		product.Columns, product.B, product.C = panel.Width, b.data[panel.Start:], c.data[panel.Start:]
		m.set.Product(&product, queue)
	}
}

// matrices is a tensor read as a batch of matrices.
type matrices struct {
	tensor *backend.Tensor
	// batch has the count and the distance of each of the batch's axes, the outermost first.
	batch        [][2]int
	down, across int
}

// matricesOf reads a tensor with those labels as matrices of the two labels, in batches of the others in the given order.
func matricesOf(t *backend.Tensor, labels, batch []int, down, across int) matrices {
	strides := t.Shape.Strides()
	m := matrices{tensor: t, down: strides[slices.Index(labels, down)], across: strides[slices.Index(labels, across)]}
	for _, label := range batch {
		axis := slices.Index(labels, label)
		m.batch = append(m.batch, [2]int{t.Shape[axis], strides[axis]})
	}
	return m
}

// at returns a matrix, counted through all of a run's samples.
func (m *matrices) at(r *backend.Run, index int) strided {
	offset := 0
	for _, axis := range slices.Backward(m.batch) {
		offset, index = offset+index%axis[0]*axis[1], index/axis[0]
	}
	return strided{m.tensor.At(&backend.Run{First: r.First + index, Live: 1})[offset:], m.down, m.across}
}

// prefetch queues what follows a matrix's part of the tensor, where the tensor has count of them for each sample.
// Matrices that lie interleaved are thus fetched a sample ahead.
func (m *matrices) prefetch(queue *simd.Ahead, r *backend.Run, index, count int) {
	data, size := m.tensor.At(r), m.tensor.Size/count
	lead := 1
	if last := len(m.batch) - 1; last >= 0 && m.batch[last][1] < size {
		lead = m.batch[last][0]
	}
	if from := (index + lead) * size; from < len(data) {
		queue.Add(data[from:][:min(size, aheadFloats)])
	}
}

// labelsOf names the axes of a contraction whose second input has the output's last axis.
func labelsOf(op ir.Contract) (batch []int, row, depth, column int) {
	for _, label := range op[0] {
		switch {
		case op.IsBatch(label):
			batch = append(batch, label)
		case slices.Contains(op[2], label):
			row = label
		default:
			depth = label
		}
	}
	return batch, row, depth, op[2][len(op[2])-1]
}

// matMul is one product for each matrix. The kernel reads the left factor in either order.
type matMul struct{}

// contractionOf returns a product with the inputs in the order of the factors, and the input that is the left one.
func contractionOf(product ir.Op, rank int) (op ir.Contract, left int) {
	op, ok := product.(ir.Contract)
	if !ok {
		return product.(ir.MatMul).Contraction(rank), 0
	}
	if slices.Contains(op[0], op[2][rank-1]) {
		return ir.Contract{op[1], op[0], op[2]}, 1
	}
	return op, 0
}

func (matMul) needs(set *simd.Set, g *ir.Graph, node ir.Node) backend.Needs {
	out := g.Shape(node.Out[0])
	op, left := contractionOf(node.Op, len(out))
	if _, _, depth, _ := labelsOf(op); op[1][len(out)-1] == depth {
		return backend.Needs{Scratch: g.Shape(node.In[1-left]).Last() * roundUp(out.Last(), set.Lanes())}
	}
	return backend.Needs{}
}

func (matMul) bind(b *binding) []backend.Kernel {
	out := b.Out[0]
	op, first := contractionOf(b.Op, len(out.Shape))
	batch, row, depth, column := labelsOf(op)
	left, right := matricesOf(b.In[first], op[0], batch, row, depth), matricesOf(b.In[1-first], op[1], batch, depth, column)
	result, rows := matricesOf(out, op[2], batch, row, column), out.Shape[slices.Index(op[2], row)]
	m := newMultiplier(b.set, rows, left.tensor.Shape[slices.Index(op[0], depth)], out.Shape.Last())
	count := out.Size / (rows * m.columns)
	return []backend.Kernel{b.kernel(float64(out.Size)*float64(m.depth), func(r *backend.Run) {
		// Too few matrices are split by their rows.
		own, all := span{0, rows}, span{0, r.Live * count}
		if splitsEvenly(all.to, r.Parts) {
			all.from, all.to = r.Share(all.to)
		} else {
			own.from, own.to = r.Share(rows)
		}
		for i := all.from; i < all.to; i++ {
			var queue simd.Ahead
			for _, operand := range []*matrices{&right, &left, &result} {
				operand.prefetch(&queue, r, i, count)
			}
			m.multiply(result.at(r, i), left.at(r, i), m.byRows(right.at(r, i), r.Scratch), own, &queue)
		}
	})}
}
