package ir

import (
	"fmt"
	"math"
	"slices"
)

// TopK gives the indices of the K largest elements along the last axis, largest first, and the earlier on a tie.
type TopK struct{ K int }

// Name implements [Op].
func (TopK) Name() string { return "TopK" }

// Infer implements [Op].
func (op TopK) Infer(in []Shape) ([]Shape, error) {
	if err := rowsOf(in); err != nil {
		return nil, err
	}
	if length := in[0].Last(); op.K > length || length > MaxInteger {
		return nil, fmt.Errorf("cannot take the largest %d of %d elements", op.K, length)
	}
	return []Shape{in[0].With(len(in[0])-1, op.K)}, nil
}

// Grad implements [Differentiable].
func (TopK) Grad(*GradContext) {}

// Bind implements [Func].
func (op TopK) Bind(shapes []Shape) func(out []float32, in [][]float32) error {
	length := shapes[0].Last()
	best := make([]int64, op.K)
	return func(out []float32, in [][]float32) error {
		for row := range len(in[0]) / length {
			topIndices(out[row*op.K:][:op.K], in[0][row*length:][:length], best)
		}
		return nil
	}
}

// topIndices fills out with the indices of the row's largest elements. best is as long as out, and holds the ranks of
// the largest so far, as a heap with the worst of them first.
func topIndices(out, row []float32, best []int64) {
	for i := range best {
		best[i] = rankOf(row[i], i)
	}
	heapify(best)
	least := row[int32(best[0])]
	for i := len(best); i < len(row); i++ {
		if row[i] <= least { // false for NaN, which its rank decides
			continue
		}
		if rank := rankOf(row[i], i); rank < best[0] {
			siftDown(best, 0, rank)
			least = row[int32(best[0])]
		}
	}
	slices.Sort(best)
	for i, rank := range best {
		out[i] = float32(int32(rank))
	}
}

// heapify makes a max-heap.
func heapify(ranks []int64) {
	for i := len(ranks)/2 - 1; i >= 0; i-- {
		siftDown(ranks, i, ranks[i])
	}
}

// siftDown replaces the element at a position of a max-heap.
func siftDown(heap []int64, at int, rank int64) {
	for child := 2*at + 1; child < len(heap); child = 2*at + 1 {
		if child+1 < len(heap) && heap[child+1] > heap[child] {
			child++
		}
		if heap[child] <= rank {
			break
		}
		heap[at], at = heap[child], child
	}
	heap[at] = rank
}

// rankOf returns a sort key that is lower for a larger value, and among equal values for an earlier index.
// Its low 32 bits are the index.
func rankOf(x float32, index int) int64 {
	bits := int32(math.Float32bits(x))
	sign := bits >> 31
	return int64(sign-(bits&math.MaxInt32^sign))<<32 | int64(index)
}
