package incremental

import (
	"math"
	"math/rand/v2"

	"gonum.org/v1/gonum/blas"
	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/lapack"
	"gonum.org/v1/gonum/lapack/gonum"

	"github.com/hone/hone/internal/simd"
)

const (
	// maxDirections is the rank of the scatter that is kept. Twice as many gained no accuracy.
	maxDirections = 32
	// Subspace iteration finds the directions in that many rounds, among a few more than are kept.
	iterations, spareDirections = 2, 8
)

// principalDirections returns up to maxDirections of some rows, the strongest first: their right singular vectors times
// the singular values. The sum of their outer products is close to that of the rows, and never exceeds it.
// One is left out if a single row gives more than the fraction leverage of it.
func principalDirections(isa *simd.ISA, rows Matrix, leverage float64) Matrix {
	count := min(rows.Rows(), rows.Width, maxDirections+spareDirections)
	found := newRows(min(count, maxDirections), rows.Width)
	if count == 0 {
		return found
	}
	basis := newMatrix(count, rows.Rows())
	random := rand.New(rand.NewPCG(0, 0))
	for i := range basis.Values {
		basis.Values[i] = float32(random.NormFloat64())
	}
	columns := rows.transposed()
	for range iterations {
		basis = orthonormal(basis.times(isa, rows).times(isa, columns))
	}
	projected := basis.times(isa, rows)
	gram := projected.times(isa, projected.transposed())
	energies, vectors, converged := eigenSymmetric(widen(gram.Values), count)
	if !converged {
		return found
	}
	rotation := Matrix{Width: count, Values: narrow(vectors)}.transposed()
	values, shares := rotation.times(isa, projected), rotation.times(isa, basis)

	const negligible = 1e-6 // of the strongest's energy, which is what float32 can tell
	for i := count - 1; i >= max(count-maxDirections, 0); i-- {
		largest := floats.Norm(widen(shares.row(i)), math.Inf(1))
		if energies[i] > negligible*energies[count-1] && largest*largest <= leverage {
			found.Values = append(found.Values, values.row(i)...)
		}
	}
	return found
}

// eigenSymmetric overwrites a symmetric matrix [n, n], and returns its eigenvalues, ascending, with the eigenvectors as
// columns. It calls LAPACK's unblocked routines: Dsyev would link the blocked ones too, which a small matrix never uses.
func eigenSymmetric(matrix []float64, n int) (values, vectors []float64, converged bool) {
	var routines gonum.Implementation
	values, vectors = make([]float64, n), make([]float64, n*n)
	offDiagonal, reflectorScales, work := make([]float64, n-1), make([]float64, n-1), make([]float64, 2*n)
	routines.Dsytd2(blas.Lower, n, matrix, n, values, offDiagonal, reflectorScales)
	routines.Dlaset(blas.All, n, n, 0, 1, vectors, n)
	if n > 1 { // The reflectors leave the first row and column alone.
		routines.Dorm2r(blas.Left, blas.NoTrans, n-1, n-1, n-1, matrix[n:], n, reflectorScales, vectors[n+1:], n, work)
	}
	return values, vectors, routines.Dsteqr(lapack.EVOrig, n, values, offDiagonal, vectors, n, work)
}

// orthonormal applies Gram-Schmidt to the rows. One that those before it span becomes zeros.
func orthonormal(m Matrix) Matrix {
	const roundingError = 1e-6
	result := newRows(m.Rows(), m.Width)
	var done [][]float64
	for i := range m.Rows() {
		row := normalize(widen(m.row(i)))
		for _, earlier := range done {
			floats.AddScaled(row, -floats.Dot(row, earlier), earlier)
		}
		if lengthOf(row) < roundingError {
			clear(row)
		}
		done = append(done, normalize(row))
		result.add(1, row)
	}
	return result
}
