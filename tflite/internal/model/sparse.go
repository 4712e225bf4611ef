package model

import (
	"errors"
	"slices"

	"github.com/hone/hone/dtype"
	"github.com/hone/hone/internal/seq"
	"github.com/hone/hone/ir"
	"github.com/hone/hone/tflite/internal/flat"
	"github.com/hone/hone/tflite/schema"
)

// sparsity is a tensor's SparsityParameters table, unchecked. Some axes are cut into blocks, which adds an axis
// for each; the elements are stored by going through all axes in some order, each dense or compressed.
type sparsity struct {
	order, blocked []int
	levels         []sparseLevel
}

// sparseLevel is one axis in the order of storage. Where it is compressed, the indices of its n-th run are
// indices[segments[n]:segments[n+1]].
type sparseLevel struct {
	compressed        bool
	size              int
	segments, indices []int
}

func parseSparsity(table flat.Table) *sparsity {
	if !table.Present() {
		return nil
	}
	s := &sparsity{order: table.Ints(schema.SparsityOrder), blocked: table.Ints(schema.SparsityBlockMap)}
	for level := range table.Tables(schema.SparsityDimensions) {
		s.levels = append(s.levels, sparseLevel{
			compressed: level.Byte(schema.DimensionFormat) != 0,
			size:       int(level.Int32(schema.DimensionDenseSize, 0)),
			segments:   parseIndexVector(level, schema.DimensionSegmentsType),
			indices:    parseIndexVector(level, schema.DimensionIndicesType),
		})
	}
	return s
}

// indexTypes names the element type of each member of the SparseIndexVector union.
var indexTypes = schema.Enum{1: "int32", "uint16", "uint8"}

// parseIndexVector reads a SparseIndexVector. One of an unknown type has no indices.
func parseIndexVector(level flat.Table, tagSlot int) []int {
	element, known := dtype.Named(indexTypes.Name(int(level.Byte(tagSlot))))
	if !known {
		return nil
	}
	size := element.Bits() / 8
	data := level.Table(tagSlot+1).Elements(0, size)
	indices := make([]int, len(data)/size)
	for i := range indices {
		indices[i] = int(element.Get(data, i))
	}
	return indices
}

var errSparse = errors.New("its sparse encoding is damaged")

// positions returns the row-major position of each stored element. The data has room for capacity of them.
func (s *sparsity) positions(shape ir.Shape, capacity int) ([]int32, error) {
	sizes, strides, err := s.blockedAxes(shape)
	if err != nil {
		return nil, err
	}
	for _, level := range s.levels { // each run of a compressed axis has an entry there
		capacity = max(capacity, len(level.segments))
	}
	positions := []int32{0}
	for depth, level := range s.levels {
		axis := s.order[depth]
		positions, err = level.expand(positions, sizes[axis], strides[axis], capacity)
		if err != nil {
			return nil, err
		}
	}
	return positions, nil
}

// blockedAxes returns the size and the row-major stride of each axis, followed by those of the blocks' axes.
func (s *sparsity) blockedAxes(shape ir.Shape) (sizes, strides []int, err error) {
	rank := len(shape) + len(s.blocked)
	if len(s.blocked) > len(shape) || len(s.levels) != rank {
		return nil, nil, errSparse
	}
	if !slices.Equal(slices.Sorted(slices.Values(s.order)), seq.Ints(rank)) {
		return nil, nil, errSparse
	}
	sizes, strides = shape.Clone(), shape.Strides()
	for i, axis := range s.blocked {
		if axis < 0 || axis >= len(shape) {
			return nil, nil, errSparse
		}
		block := s.levels[slices.Index(s.order, len(shape)+i)].size
		if block < 1 || sizes[axis]%block != 0 {
			return nil, nil, errSparse
		}
		sizes = append(sizes, block)
		strides = append(strides, strides[axis])
		sizes[axis] /= block
		strides[axis] *= block
	}
	return sizes, strides, nil
}

// expand returns the positions that the level's axis reaches from each of starts, at most capacity in all.
func (l sparseLevel) expand(starts []int32, size, stride, capacity int) ([]int32, error) {
	var indices []int
	if !l.compressed {
		if size > capacity {
			return nil, errSparse
		}
		indices = seq.Ints(size)
	}
	var positions []int32
	for run, start := range starts {
		if l.compressed {
			if run+1 >= len(l.segments) {
				return nil, errSparse
			}
			from, to := l.segments[run], l.segments[run+1]
			if from < 0 || from > to || to > len(l.indices) {
				return nil, errSparse
			}
			indices = l.indices[from:to]
		}
		for _, index := range indices {
			if index < 0 || index >= size || len(positions) >= capacity {
				return nil, errSparse
			}
			positions = append(positions, start+int32(index*stride))
		}
	}
	return positions, nil
}
