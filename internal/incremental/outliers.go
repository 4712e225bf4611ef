package incremental

import (
	"cmp"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
)

// One sample that is far louder or brighter than the rest would otherwise decide its class's mean, and the scatter.

// Tame pulls samples in, in place, to a little beyond where those of the statistics lie. s may be nil: it then shortens
// only those that are many times as long as most of their class.
func (s *Statistics) Tame(samples Samples) {
	classes := slices.Max(samples.Classes) + 1
	offset := make([]float64, samples.Features.Width)
	for _, list := range samples.byClass(classes) {
		if list == nil {
			continue
		}
		centre, radius := s.reach(list)
		for _, features := range list {
			floats.Sub(widenInto(offset, features), centre)
			if distance := lengthOf(offset); distance > radius {
				copy(features, narrow(floats.AddScaledTo(offset, centre, radius/distance, offset)))
			}
		}
	}
}

// reach returns the ball that [Statistics.Tame] keeps the features of a class in.
func (s *Statistics) reach(list [][]float32) (centre []float64, radius float64) {
	const quartiles, classDistances, deviations = 10, 2, 3
	if s == nil {
		var lengths []float64
		wide := make([]float64, len(list[0]))
		for _, features := range list {
			lengths = append(lengths, lengthOf(widenInto(wide, features)))
		}
		slices.Sort(lengths)
		upperQuartile := lengths[(len(lengths)-1)*3/4]
		return make([]float64, len(wide)), cmp.Or(quartiles*upperQuartile, math.Inf(1))
	}
	means := s.means()
	centre = average(means)
	for _, mean := range means {
		radius = max(radius, classDistances*floats.Distance(mean, centre, 2))
	}
	return centre, radius + deviations*math.Sqrt(s.variance())
}
