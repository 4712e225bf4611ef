package simd

import "slices"

const (
	columnSumKey = iota
	rowSumKey
	rowMaxKey
)

type reduceArgs struct {
	dst, src                                *float32
	stride, rows, vectors, tail, accumulate int
}

func (s *Set) reduce(key int, dst []float32, src Matrix, rows, columns, accumulate int) {
	args := reduceArgs{dst: &dst[0], rows: rows, accumulate: accumulate}
	forwards((rows - 1) | (columns - 1))
	args.src, args.stride = src.address(rows, columns)
	args.vectors, args.tail = s.split(columns)
	s.runReduce(key, &args)
}

// ColumnSum sets each element of dst to the sum of that column of src, or with accumulate adds the sum to it.
func (s *Set) ColumnSum(dst []float32, src Matrix, rows int, accumulate bool) {
	switch {
	case s == &portable:
		if !accumulate {
			clear(dst)
		}
		for row := range rows {
			for column, x := range src.Data[row*src.Stride:][:len(dst)] {
				dst[column] += x
			}
		}
	case accumulate:
		s.reduce(columnSumKey, dst, src, rows, len(dst), 1)
	default:
		s.reduce(columnSumKey, dst, src, rows, len(dst), 0)
	}
}

// RowSum sets each element of dst to the sum of that row of src.
func (s *Set) RowSum(dst []float32, src Matrix, columns int) {
	if s != &portable {
		s.reduce(rowSumKey, dst, src, len(dst), columns, 0)
		return
	}
	for row := range dst {
		sum := 0.0 // one long chain of float32 would lose more than the vector kernels' many
		for _, x := range src.Data[row*src.Stride:][:columns] {
			sum += float64(x)
		}
		dst[row] = float32(sum)
	}
}

// RowMax sets each element of dst to the largest of that row of src.
func (s *Set) RowMax(dst []float32, src Matrix, columns int) {
	if s != &portable {
		s.reduce(rowMaxKey, dst, src, len(dst), columns, 0)
		return
	}
	for row := range dst {
		dst[row] = slices.Max(src.Data[row*src.Stride:][:columns])
	}
}
