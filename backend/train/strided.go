package train

import (
	"slices"

	"github.com/hone/hone/backend"
	"github.com/hone/hone/internal/simd"
	"github.com/hone/hone/ir"
)

// stridedView is a strided part of one sample of a tensor. A zero stride repeats it.
type stridedView struct {
	tensor  *backend.Tensor
	offset  int
	strides []int
}

// broadcastView reads the tensor as if it had the given shape.
func broadcastView(t *backend.Tensor, shape ir.Shape) stridedView {
	own := t.Shape.WithRank(len(shape))
	strides := own.Strides()
	for axis, dim := range own {
		if dim == 1 {
			strides[axis] = 0
		}
	}
	return stridedView{tensor: t, strides: strides}
}

// cornerView reads the tensor from the given index on.
func cornerView(t *backend.Tensor, corner []int) stridedView {
	v := stridedView{tensor: t, strides: t.Shape.Strides()}
	for axis, index := range corner {
		v.offset += index * v.strides[axis]
	}
	return v
}

// maxViews is the most operands of a strided loop: a result and two inputs.
const maxViews = 3

// loop is one axis of a strided loop, with each view's stride along it.
type loop struct {
	count   int
	strides [maxViews]int
}

// stridedLoop applies a map op to views of one shape, the first of which takes the result.
type stridedLoop struct {
	isa    *simd.ISA
	op     simd.MapOp
	params simd.Params
	views  []stridedView
	// loops has the samples merged into its first entry. Its last has strides of 1, or 0 for a splat.
	loops []loop
	// repeated is the view that has one short row for all the others' rows, or 0.
	repeated int
}

// Rows that end in a partial vector are slow while they are short. Where they have no gaps, repeatRows of them are
// taken as one, against copies of the row that they share.
const (
	repeatRows      = 16
	shortRow        = 64
	minRepeatedRows = 4 * repeatRows
	repeatScratch   = repeatRows * shortRow
)

// repeatedView returns the view that has one short row for all the rows of the others, or 0 if there is none.
func repeatedView(isa *simd.ISA, loops []loop, views int) (repeated int) {
	if len(loops) < 2 {
		return 0
	}
	rows, columns := loops[len(loops)-2], loops[len(loops)-1]
	for i := range views {
		switch {
		case columns.strides[i] != 1 || columns.count%isa.Lanes() == 0 || columns.count > shortRow:
			return 0
		case rows.strides[i] == 0 && repeated == 0:
			repeated = i
		case rows.strides[i] != columns.count:
			return 0
		}
	}
	return repeated
}

// loopsOf walks views of one shape, the samples first, in the fewest loops.
func loopsOf(shape ir.Shape, views ...stridedView) []loop {
	samples := loop{count: 1}
	for i, v := range views {
		if v.tensor.Scope == ir.PerSample {
			samples.strides[i] = v.tensor.Size
		}
	}
	loops := []loop{samples}
	for axis, dim := range shape {
		inner := loop{count: dim}
		for i, v := range views {
			inner.strides[i] = v.strides[axis]
		}
		loops = appendLoop(loops, inner)
	}
	return loops
}

// maxReordered is the most floats that stay in cache, in whatever order the loops go through them.
const maxReordered = 8 << 10

// stridedKernel makes a kernel that applies a map op to views of one shape, the first of which takes the result.
func (b *binding) stridedKernel(
	op simd.MapOp, params simd.Params, shape ir.Shape, views ...stridedView,
) backend.Kernel {
	loops := loopsOf(shape, views...)
	if b.Samples == 1 && len(loops) > 1 && loops[0].count == 1 {
		loops = loops[1:] // partitions split the first loop, so it must not be the one sample's
	}
	if last := loops[len(loops)-1].strides; last[0] != 1 || slices.Max(last[:]) > 1 {
		loops = append(loops, loop{count: 1, strides: [maxViews]int{1, 1, 1}})
	}
	mayReorder := b.Samples == 1 && shape.Size() <= maxReordered
	if mayReorder && len(loops) == 3 && loops[1].count < loops[0].count {
		loops[0], loops[1] = loops[1], loops[0] // for fewer and longer calls
	}
	s := &stridedLoop{isa: b.isa, op: op, params: params, views: views, loops: loops}
	s.repeated = repeatedView(b.isa, loops, len(views))
	work := float64(shape.Size() * len(views))
	isOneCall := len(loops) <= 2 && (s.repeated == 0 || loops[0].count < minRepeatedRows)
	if isOneCall && b.hasFixedOperands() {
		return b.preparedKernel(work, s.prepare)
	}
	return b.kernel(work, s.run)
}

// appendLoop merges inner into the last loop where the two walk memory as one.
func appendLoop(loops []loop, inner loop) []loop {
	if inner.count == 1 {
		return loops
	}
	outer := &loops[len(loops)-1]
	for i, stride := range inner.strides {
		if outer.strides[i] != stride*inner.count {
			return append(loops, inner)
		}
	}
	*outer = loop{outer.count * inner.count, inner.strides}
	return loops
}

// own returns a run's iterations of the first loop, and each view's memory from the first of them on.
func (s *stridedLoop) own(r *backend.Run) (count int, data [maxViews][]float32) {
	count = s.loops[0].count * r.Count
	from, to := r.Range(count)
	if len(s.loops) == 1 {
		from, to = ownLines(r, count)
	}
	if from == to {
		return 0, data
	}
	for i, v := range s.views {
		data[i] = v.tensor.At(r)[v.offset+from*s.loops[0].strides[i]:]
	}
	return to - from, data
}

func (s *stridedLoop) run(r *backend.Run) {
	if count, data := s.own(r); count > 0 {
		s.walk(s.loops, count, data, r.FloatScratch())
	}
}

// prepare is run for at most two loops, and fixed operands.
func (s *stridedLoop) prepare(r *backend.Run) []simd.Call {
	count, data := s.own(r)
	var operands [maxViews]simd.Operand
	rows, columns := s.matrices(&operands, s.loops, count, &data)
	return []simd.Call{s.isa.PrepareMap(s.op, s.params, rows, columns, operands[:len(s.views)]...)}
}

// matrices sets the kernel's operands for count iterations of the first of one or two loops, and returns their size.
func (s *stridedLoop) matrices(
	operands *[maxViews]simd.Operand, loops []loop, count int, data *[maxViews][]float32,
) (rows, columns int) {
	for i := range s.views {
		splat := loops[len(loops)-1].strides[i] == 0
		operands[i] = simd.Operand{Data: data[i], Stride: loops[0].strides[i], Splat: splat}
	}
	if len(loops) == 2 {
		return count, loops[1].count
	}
	return 1, count
}

// walk runs count iterations of loops[0]. The kernel takes the last two loops.
func (s *stridedLoop) walk(loops []loop, count int, data [maxViews][]float32, scratch []float32) {
	if len(loops) > 2 {
		for iteration := range count {
			var inner [maxViews][]float32
			for i := range s.views {
				inner[i] = data[i][iteration*loops[0].strides[i]:]
			}
			s.walk(loops[1:], loops[1].count, inner, scratch)
		}
		return
	}
	var operands [maxViews]simd.Operand
	rows, columns := s.matrices(&operands, loops, count, &data)
	if s.repeated > 0 && rows >= minRepeatedRows {
		var long [maxViews]simd.Operand
		for i := range s.views {
			long[i] = simd.Operand{Data: data[i], Stride: repeatRows * operands[i].Stride}
			operands[i].Data = data[i][rows/repeatRows*long[i].Stride:]
		}
		long[s.repeated].Data = scratch
		copies := simd.Operand{Data: scratch, Stride: columns}
		s.isa.Map(simd.Copy, nil, repeatRows, columns, copies, operands[s.repeated])
		s.isa.Map(s.op, &s.params, rows/repeatRows, repeatRows*columns, long[:len(s.views)]...)
		rows %= repeatRows
	}
	s.isa.Map(s.op, &s.params, rows, columns, operands[:len(s.views)]...)
}
