package incremental

import (
	"cmp"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
)

// One sample that is far louder or brighter than the rest would otherwise decide its class's mean, and the scatter.

// Tame pulls features in, in place, to a little beyond where those of the statistics lie. s may be nil: it then
// shortens only those that are many times as long as the median.
func (s *Statistics) Tame(features Matrix) {
	centre, radius := s.reach(features)
	for i := range features.Rows() {
		row := features.row(i)
		offset := difference(widen(row), centre)
		if distance := math.Sqrt(floats.Dot(offset, offset)); distance > radius {
			copy(row, narrow(floats.AddScaledTo(offset, centre, radius/distance, offset)))
		}
	}
}

// reach returns the ball that [Statistics.Tame] keeps features in.
func (s *Statistics) reach(features Matrix) (centre []float64, radius float64) {
	const medians, classDistances, deviations = 10, 2, 3
	if s == nil {
		var lengths []float64
		for i := range features.Rows() {
			row := widen(features.row(i))
			lengths = append(lengths, math.Sqrt(floats.Dot(row, row)))
		}
		slices.Sort(lengths)
		return make([]float64, features.Width), cmp.Or(medians*lengths[len(lengths)/2], math.Inf(1))
	}
	means := s.means()
	centre = average(means)
	for _, mean := range means {
		radius = max(radius, classDistances*floats.Distance(mean, centre, 2))
	}
	return centre, radius + deviations*math.Sqrt(s.variance())
}
