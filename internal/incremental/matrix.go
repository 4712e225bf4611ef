package incremental

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/hone/hone/internal/simd"
)

// Matrix is row-major.
type Matrix struct {
	Width  int
	Values []float32
}

func newMatrix(rows, width int) Matrix {
	return Matrix{Width: width, Values: make([]float32, rows*width)}
}

// newRows returns a matrix with no rows, and with room for that many.
func newRows(room, width int) Matrix {
	return Matrix{Width: width, Values: make([]float32, 0, room*width)}
}

// Rows counts the rows.
func (m Matrix) Rows() int { return len(m.Values) / m.Width }

func (m Matrix) row(i int) []float32 { return m.Values[i*m.Width:][:m.Width:m.Width] }

func (m Matrix) clone() Matrix { return Matrix{Width: m.Width, Values: slices.Clone(m.Values)} }

// add appends a multiple of a row.
func (m *Matrix) add(factor float64, row []float64) {
	for _, x := range row {
		m.Values = append(m.Values, float32(factor*x))
	}
}

func (m Matrix) transposed() Matrix { return m.transposedInto(make([]float32, len(m.Values))) }

func (m Matrix) transposedInto(memory []float32) Matrix {
	result := Matrix{Width: m.Rows(), Values: memory[:len(m.Values)]}
	for i := range m.Rows() {
		for j, x := range m.row(i) {
			result.Values[j*result.Width+i] = x
		}
	}
	return result
}

// times returns m·factor.
func (m Matrix) times(isa *simd.ISA, factor Matrix) Matrix {
	result := newMatrix(m.Rows(), factor.Width)
	isa.MatMul(result.Values, simd.Strided{Data: m.Values, RowStride: m.Width, Step: 1}, factor.Values, factor.Width)
	return result
}

func widen(values []float32) []float64 {
	return widenInto(make([]float64, len(values)), values)
}

func widenInto(wide []float64, values []float32) []float64 {
	for i, x := range values {
		wide[i] = float64(x)
	}
	return wide
}

func narrow(values []float64) []float32 {
	m := newRows(1, len(values))
	m.add(1, values)
	return m.Values
}

func difference(a, b []float64) []float64 { return floats.SubTo(make([]float64, len(a)), a, b) }

// average returns the mean of some vectors, of which there is at least one.
func average[T float32 | float64](vectors [][]T) []float64 {
	sum := make([]float64, len(vectors[0]))
	for _, vector := range vectors {
		for i, x := range vector {
			sum[i] += float64(x)
		}
	}
	floats.Scale(1/float64(len(vectors)), sum)
	return sum
}

func lengthOf(vector []float64) float64 { return math.Sqrt(floats.Dot(vector, vector)) }

// normalize gives a vector the length 1, in place, unless it is all zeros.
func normalize(vector []float64) []float64 {
	if length := lengthOf(vector); length > 0 {
		floats.Scale(1/length, vector)
	}
	return vector
}
