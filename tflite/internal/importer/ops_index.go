package importer

import (
	"slices"

	"github.com/hone/hone/ir"
)

var indexOps = map[string]*opRow{
	"SLICE":         newRow(3, 3, movesValues, convertSlice).withNote("The start may depend on the data"),
	"STRIDED_SLICE": newRow(4, 4, movesValues, convertStridedSlice),
	"SPLIT":         newRow(2, 2, movesValues, convertSplit),
	"SPLIT_V":       newRow(3, 3, movesValues, convertSplitV),
	"UNPACK":        newRow(1, 1, movesValues, convertUnpack),

	"GATHER":    newRow(2, 2, movesValues, convertGather).withWeights(0),
	"GATHER_ND": newRow(2, 2, movesValues, convertGatherND).withWeights(0),
	"EMBEDDING_LOOKUP": newRow(2, 2, movesValues, convertEmbeddingLookup).
		withWeights(1).withNote("Also in blocks"),
	"SCATTER_ND":       newRow(3, 3, fixedRanges, convertScatterND),
	"REVERSE_SEQUENCE": newRow(2, 2, movesValues, convertReverseSequence),

	"SEGMENT_SUM": newRow(2, 2, fixedRanges, convertSegmentSum).withNote("The segments must not depend on the data"),

	"UNSORTED_SEGMENT_SUM": newRow(3, 3, fixedRanges, convertUnsortedSegmentSum),
	"DYNAMIC_UPDATE_SLICE": newRow(3, 3, movesValues, convertUpdateSlice),

	"ONE_HOT": newRow(4, 4, fixedRanges, convertOneHot).withoutGradient(),
	"ARG_MAX": newRow(2, 2, requantizes, convertArgMax).withoutGradient(),
	"ARG_MIN": newRow(2, 2, requantizes, convertArgMin).withoutGradient(),
	"TOPK_V2": newRow(2, 2, movesValues, convertTopK).
		withoutGradient().withNote("Gradients do pass through the values"),
}

// inputElement returns the i-th of an input's count numbers.
func (c *call) inputElement(input, i, count int) id {
	return c.At(c.Reshape(c.input(input), ir.Shape{count}), 0, i)
}

func convertSlice(c *call) id {
	shape := c.shape(0)
	sizes := ir.Shape(c.staticList(2, len(shape)))
	starts := make([]int, len(shape))
	dynamic := c.has(1) && !c.isStatic(c.input(1))
	if !dynamic {
		starts = c.staticList(1, len(shape))
	}
	for axis, start := range starts {
		if sizes[axis] == -1 {
			sizes[axis] = shape[axis] - start
		}
		inside := start >= 0 && sizes[axis] >= 0 && sizes[axis] <= shape[axis]-start
		abortUnless(inside, "%v from %v is outside shape %v", sizes, starts, shape)
	}
	return c.unlessEmpty(sizes, func() id {
		x := c.input(0)
		for axis, start := range starts {
			if dynamic && sizes[axis] < shape[axis] {
				indices := c.Apply(ir.Add, c.iota(sizes[axis], 0), c.inputElement(1, axis, len(shape)))
				x = c.Apply(ir.Gather{Axis: axis}, x, indices)
			} else {
				x = c.Slice(x, axis, start, start+sizes[axis])
			}
		}
		return x
	})
}

// axisSlice is the indices that a STRIDED_SLICE takes along one axis: count of them, from first on, stride apart.
type axisSlice struct {
	first, stride, count int
	// dynamic says that the only index depends on the data. It is then element first of the operator's starts.
	dynamic bool
}

func convertStridedSlice(c *call) id {
	axes, out := c.readAxisSlices()
	return c.unlessEmpty(out, func() id {
		x := c.input(0)
		for axis, s := range axes {
			switch {
			case s.dynamic:
				start := c.inputElement(1, s.first, c.shape(1).Size())
				index := modulo(c, start, c.Scalar(float32(c.shape(0)[axis])))
				x = c.Apply(ir.Gather{Axis: axis}, x, c.Reshape(index, ir.Shape{1}))
			case s.stride == 1:
				x = c.Slice(x, axis, s.first, s.first+s.count)
			default:
				x = c.pick(x, axis, s.count, func(i int) int { return s.first + i*s.stride })
			}
		}
		return c.Reshape(x, out)
	})
}

// masked reports whether a STRIDED_SLICE's mask of some name has the bit of its i-th entry.
func (c *call) masked(name string, i int) bool { return c.intOption(name+"_mask")>>i&1 != 0 }

// readAxisSlices reads Python's slice notation from a STRIDED_SLICE's inputs and masks. It returns a slice for each
// axis of the input, and the result's shape.
func (c *call) readAxisSlices() (axes []axisSlice, out ir.Shape) {
	shape := c.shape(0)
	strides := c.staticInts(3)
	abortUnless(len(strides) <= 2*ir.MaxRank && !slices.Contains(strides, 0),
		"%v does not hold strides", c.op.Inputs[3])
	out = ir.Shape{}
	takeWhole := func(count int) {
		for _, dim := range shape[len(axes):][:max(count, 0)] {
			axes = append(axes, axisSlice{stride: 1, count: dim})
			out = append(out, dim)
		}
	}
	for i := range strides {
		switch {
		case c.masked("ellipsis", i):
			later := 0 // the entries after this one that take an axis of the input
			for j := i + 1; j < len(strides); j++ {
				if !c.masked("new_axis", j) {
					later++
				}
			}
			takeWhole(len(shape) - len(axes) - later)
		case c.masked("new_axis", i):
			out = append(out, 1)
		default:
			abortUnless(len(axes) < len(shape), "it has more indices than shape %v has axes", shape)
			s := c.readAxisSlice(strides, i, shape[len(axes)])
			axes = append(axes, s)
			if !c.masked("shrink_axis", i) {
				out = append(out, s.count)
			}
		}
	}
	takeWhole(len(shape) - len(axes))
	return axes, out
}

// readAxisSlice reads the i-th entry of a STRIDED_SLICE, for an axis of the given length.
func (c *call) readAxisSlice(strides []int, i, length int) axisSlice {
	shrinks := c.masked("shrink_axis", i)
	if shrinks && !c.isStatic(c.input(1)) {
		return axisSlice{first: i, dynamic: true}
	}
	stride := strides[i]
	first, end := 0, length
	if stride < 0 {
		first, end = length-1, -1
	}
	low, high := min(first, end), max(first, end)
	resolve := func(index int) int {
		if index < 0 {
			index += length
		}
		return min(max(index, low), high)
	}
	if !c.masked("begin", i) {
		first = resolve(c.staticList(1, len(strides))[i])
	}
	switch {
	case shrinks:
		return axisSlice{first: first, stride: 1, count: 1}
	case c.masked("end", i):
	case c.boolOption("offset"):
		end = resolve(first + min(c.staticList(2, len(strides))[i], length))
	default:
		end = resolve(c.staticList(2, len(strides))[i])
	}
	s := axisSlice{first: first, stride: stride}
	if first != end && (end > first) == (stride > 0) {
		s.count = (max(end-first, first-end)-1)/max(stride, -stride) + 1
	}
	return s
}

// splitInput gives consecutive parts of an input along an axis.
func (c *call) splitInput(input, axis int, sizes []int) id {
	start := 0
	for _, size := range sizes {
		abortUnless(size >= 0 && size <= c.shape(input)[axis]-start,
			"parts of %v do not fit shape %v", sizes, c.shape(input))
		part := emptyValue(c.shape(input).With(axis, 0))
		if size > 0 {
			part = valueOf(c.Slice(c.input(input), axis, start, start+size))
		}
		c.out = append(c.out, part)
		start += size
	}
	abortUnless(start == c.shape(input)[axis], "parts of %v do not fill shape %v", sizes, c.shape(input))
	return ir.None
}

func convertSplit(c *call) id {
	axis := axisOf(c.shape(1), c.staticInt(0))
	parts := max(len(c.op.Outputs), 1)
	return c.splitInput(1, axis, slices.Repeat([]int{c.shape(1)[axis] / parts}, parts))
}

func convertSplitV(c *call) id {
	axis := axisOf(c.shape(0), c.staticInt(2))
	sizes := c.staticList(1, len(c.op.Outputs))
	if free := slices.Index(sizes, -1); free >= 0 {
		left := c.shape(0)[axis] - 1
		for _, size := range sizes {
			left -= size
		}
		sizes[free] = left
	}
	return c.splitInput(0, axis, sizes)
}

func convertUnpack(c *call) id {
	axis := axisOf(c.shape(0), c.intOption("axis"))
	abortUnless(c.shape(0)[axis] == len(c.op.Outputs),
		"it has %d outputs for shape %v", len(c.op.Outputs), c.shape(0))
	parts := make([]id, len(c.op.Outputs))
	for i := range parts {
		parts[i] = c.At(c.input(0), axis, i)
	}
	return c.setOutputs(parts...)
}

func convertGather(c *call) id {
	shape := c.shape(0)
	batch := c.intOption("batch_dims")
	axis := axisOf(shape, c.intOption("axis"))
	if batch < 0 {
		batch += len(c.shape(1))
	}
	if batch != 0 || c.has(1) && !c.isStatic(c.input(1)) {
		return c.Apply(ir.Gather{Axis: axis, Batch: batch}, c.input(0), c.input(1))
	}
	out := shape.With(axis, c.shape(1)...)
	return c.unlessEmpty(out, func() id {
		indices := c.staticInts(1)
		return c.Reshape(c.pick(c.input(0), axis, len(indices), func(i int) int { return indices[i] }), out)
	})
}

func convertEmbeddingLookup(c *call) id { return c.Apply(ir.Gather{}, c.input(1), c.input(0)) }

// flatIndex turns each row of an input's coordinates in a table into one index. It also returns the table's shape
// with the axes of those coordinates joined.
func (c *call) flatIndex(input int, table ir.Shape) (index id, joined ir.Shape) {
	coordinates := c.shape(input)
	depth := coordinates.Last()
	abortUnless(len(coordinates) > 0 && depth > 0 && depth <= len(table),
		"%v does not hold coordinates in shape %v", c.op.Inputs[input], table)
	terms := c.Apply(ir.Mul, c.input(input), c.Numbers(ir.Shape{depth}, table[:depth].Strides()))
	index = c.Apply(ir.Reduce{To: ir.Total, Axes: []int{-1}}, terms)
	return index, append(ir.Shape{table[:depth].Size()}, table[depth:]...)
}

func convertGatherND(c *call) id {
	index, flat := c.flatIndex(1, c.shape(0))
	return c.Apply(ir.Gather{}, c.Reshape(c.input(0), flat), index)
}

func convertScatterND(c *call) id {
	shape := checkedShape(c.staticInts(2))
	index, flat := c.flatIndex(0, shape)
	return c.Reshape(c.Apply(ir.Scatter{Shape: flat}, c.input(1), index), shape)
}

func convertSegmentSum(c *call) id {
	abortUnless(len(c.shape(0)) > 0 && c.has(1), "it has no segments")
	segments := min(slices.Max(c.staticInts(1)), ir.MaxElements) + 1
	return c.Apply(ir.Scatter{Shape: c.shape(0).With(0, segments)}, c.input(0), c.input(1))
}

// convertUnsortedSegmentSum drops the rows whose segment is negative.
func convertUnsortedSegmentSum(c *call) id {
	shape, segmentsShape := c.shape(0), c.shape(1)
	rank := len(segmentsShape)
	zero := c.Scalar(0)
	abortUnless(rank <= len(shape), "its segments have more axes than its data")
	kept := c.Not(c.Apply(ir.Less, c.input(1), zero))
	kept = c.Reshape(kept, withTrailingOnes(segmentsShape, len(shape)-rank))
	sums := ir.Scatter{Shape: append(ir.Shape{c.staticInt(2)}, shape[rank:]...)}
	return c.Apply(sums, c.Apply(ir.Mask, c.input(0), kept), c.Apply(ir.Maximum, c.input(1), zero))
}

func convertReverseSequence(c *call) id {
	shape := c.shape(0)
	batch := axisOf(shape, c.intOption("batch_dim"))
	time := axisOf(shape, c.intOption("seq_dim"))
	abortUnless(batch != time, "its batch and sequence axes are the same")
	lengths := c.Reshape(c.input(1), ir.Shape{shape[batch], 1})
	positions := c.iota(shape[time], 0)
	inside := c.Apply(ir.Less, positions, lengths)
	mirrored := c.Apply(ir.Sub, c.Offset(lengths, -1), positions)
	indices := c.Select(inside, mirrored, positions)
	if time < batch { // the batch axis moves in front of it
		time++
	}
	reversed := c.Apply(ir.Gather{Axis: time, Batch: 1}, c.MoveAxis(c.input(0), batch, 0), indices)
	return c.MoveAxis(reversed, 0, batch)
}

// convertUpdateSlice moves the start back to where the update fits.
func convertUpdateSlice(c *call) id {
	shape := c.shape(0)
	size := c.shapeOfRank(1, len(shape))
	if len(shape) == 0 || c.isStatic(c.input(2)) {
		return c.overwrite(c.input(0), c.input(1), 0, c.staticList(2, len(shape)))
	}
	update := c.input(1)
	inside := c.Scalar(1)
	limit := func(x id, high int) id {
		return c.Apply(ir.Minimum, c.Apply(ir.Maximum, x, c.Scalar(0)), c.Scalar(float32(high)))
	}
	for axis, length := range shape {
		if size[axis] == length {
			continue
		}
		positions := c.iota(length, len(shape)-1-axis)
		start := limit(c.inputElement(2, axis, len(shape)), length-size[axis])
		from := c.Apply(ir.Sub, positions, start)
		nearest := limit(from, size[axis]-1)
		update = c.Apply(ir.Gather{Axis: axis}, update, c.Reshape(nearest, ir.Shape{length}))
		inside = c.Apply(ir.Mul, inside, c.Apply(ir.Equal, from, nearest))
	}
	return c.Select(inside, update, c.input(0))
}

// overwrite puts an update into x, whose axes before the given one are already cut to its size.
func (c *call) overwrite(x, update id, axis int, starts []int) id {
	if axis == len(starts) {
		return update
	}
	length, size := c.Shape(x)[axis], c.Shape(update)[axis]
	abortUnless(size <= length, "the update is larger than shape %v", c.shape(0))
	start := min(max(starts[axis], 0), length-size)
	parts := []id{c.overwrite(c.Slice(x, axis, start, start+size), update, axis+1, starts)}
	if start > 0 {
		parts = slices.Insert(parts, 0, c.Slice(x, axis, 0, start))
	}
	if start+size < length {
		parts = append(parts, c.Slice(x, axis, start+size, length))
	}
	return c.Concat(axis, parts...)
}

func convertOneHot(c *call) id {
	shape := c.shape(0)
	axis := newAxis(shape, c.intOption("axis"))
	classes := c.iota(c.staticInt(1), len(shape)-axis)
	hot := c.Apply(ir.Equal, classes, c.Reshape(c.input(0), slices.Insert(shape, axis, 1)))
	return c.Select(hot, c.Reshape(c.input(2), ir.Shape{}), c.Reshape(c.input(3), ir.Shape{}))
}

func convertArgMax(c *call) id { return c.argMax(c.input(0)) }

func convertArgMin(c *call) id { return c.argMax(c.Scale(c.input(0), -1)) }

// argMax returns the index of x's largest element along the axis that the second input gives.
func (c *call) argMax(x id) id {
	shape := c.shape(0)
	axis := axisOf(shape, c.staticInt(1))
	return c.Reshape(c.Apply(ir.TopK{K: 1}, c.MoveAxis(x, axis, len(shape)-1)), shape.With(axis))
}

func convertTopK(c *call) id {
	indices := c.Apply(ir.TopK{K: c.staticInt(1)}, c.input(0))
	last := len(c.shape(0)) - 1
	return c.setOutputs(c.Apply(ir.Gather{Axis: last, Batch: last}, c.input(0), indices), indices)
}
