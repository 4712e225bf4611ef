package incremental

import (
	"math"

	"gonum.org/v1/gonum/floats"
)

// precision is the inverse of the within-class covariance S, after shrinking that towards a multiple of the identity:
// P = ((1−ρ)·S + ρ·τ·I)⁻¹. τ is the mean variance, and ρ = width / (width + freedom) grows as samples get few.
//
// It is kept as a diagonal less the outer products of some rows.
type precision struct {
	diagonal []float64
	rows     [][]float64
	// noise is tr(PS): the squared length, under P, of a typical sample's distance from its mean.
	noise float64
}

// residualSquares returns the part of the scatter's diagonal that its directions do not account for.
func (s *Statistics) residualSquares() []float64 {
	residual := make([]float64, s.Width())
	for i, x := range s.directions.Values {
		residual[i%s.Width()] -= float64(x) * float64(x)
	}
	for i, squares := range s.squares {
		residual[i] = max(residual[i]+squares, 0)
	}
	return residual
}

func (s *Statistics) precision() precision {
	width := float64(s.Width())
	p := precision{diagonal: make([]float64, s.Width())}
	if s.freedom == 0 || s.variance() == 0 {
		floats.AddConst(1, p.diagonal)
		return p
	}
	shrinkage := width / (width + s.freedom)
	floor := shrinkage * s.variance() / width
	scale := (1 - shrinkage) / s.freedom
	for i, residual := range s.residualSquares() {
		p.diagonal[i] = 1 / (scale*residual + floor)
	}
	trace := floats.Sum(p.diagonal)
	// Sherman and Morrison's formula takes in one direction at a time.
	for i := range s.directions.Rows() {
		direction := widen(s.directions.row(i))
		floats.Scale(math.Sqrt(scale), direction)
		row := p.times(direction)
		floats.Scale(1/math.Sqrt(1+floats.Dot(row, direction)), row)
		p.rows = append(p.rows, row)
		trace -= floats.Dot(row, row)
	}
	p.noise = max(width-floor*trace, 0) / (1 - shrinkage)
	return p
}

// times returns P·vector.
func (p precision) times(vector []float64) []float64 {
	result := floats.MulTo(make([]float64, len(vector)), p.diagonal, vector)
	for _, row := range p.rows {
		floats.AddScaled(result, -floats.Dot(row, vector), row)
	}
	return result
}
