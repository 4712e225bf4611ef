package incremental

import (
	"math"
	"math/rand/v2"

	"gonum.org/v1/gonum/floats"

	"github.com/hone/hone/internal/simd"
)

// Stand-ins are made-up samples of the classes that the data lacks. What a change of the head does to them is an
// estimate of what it does to those classes.

// StandIns is how many are made. Chance then moves an estimate by about 0.01.
const StandIns = 512

// Loss is the accuracy on some stand-ins that a change of the head has cost.
func Loss(isa *simd.ISA, before, after Head, standIns Samples) float64 {
	return max(before.Accuracy(isa, standIns)-after.Accuracy(isa, standIns), 0)
}

// Draw returns stand-ins from the Gaussians of those of some classes that the statistics know.
func (s *Statistics) Draw(isa *simd.ISA, classes []int) Samples {
	var known []int
	for _, class := range classes {
		if s.classes[class].count > 0 {
			known = append(known, class)
		}
	}
	if known == nil {
		return Samples{}
	}
	random := rand.New(rand.NewPCG(0, 1))
	unit := 1 / math.Sqrt(max(s.freedom, 1))
	drawn := Samples{Features: newMatrix(StandIns, s.Width())}
	if s.directions.Rows() > 0 {
		amounts := newMatrix(StandIns, s.directions.Rows())
		for i := range amounts.Values {
			amounts.Values[i] = float32(unit * random.NormFloat64())
		}
		drawn.Features = amounts.times(isa, s.directions)
	}
	deviations := s.residualSquares()
	for i, squares := range deviations {
		deviations[i] = unit * math.Sqrt(squares)
	}
	for sample := range StandIns {
		class := known[sample%len(known)]
		drawn.Classes = append(drawn.Classes, class)
		features := drawn.Features.row(sample)
		for i, mean := range s.classes[class].mean {
			features[i] += float32(mean + deviations[i]*random.NormFloat64())
		}
	}
	return drawn
}

// Mirror returns stand-ins for some classes of which nothing is known but their rows. Each is the mirror image of a
// sample of another class, in the boundary between the two. So it is as easy as that sample was.
func (h Head) Mirror(samples Samples, classes []int) Samples {
	var mirrored Samples
	for i := range StandIns {
		sample := i * len(samples.Classes) / StandIns
		own, class := samples.Classes[sample], classes[i%len(classes)]
		from, to := h.row(own), h.row(class)
		normal := difference(to.weights, from.weights)
		squaredLength := floats.Dot(normal, normal)
		if squaredLength == 0 {
			continue
		}
		features := widen(samples.Features.row(sample))
		margin := floats.Dot(normal, features) + to.bias - from.bias
		floats.AddScaled(features, -2*margin/squaredLength, normal)
		mirrored.Add(narrow(features), class)
	}
	return mirrored
}

// Label returns features as stand-ins for the classes that the head takes them for.
func (h Head) Label(isa *simd.ISA, features Matrix) Samples {
	labelled := Samples{Features: features}
	h.eachLogits(isa, features, func(_ int, logits []float64) {
		labelled.Classes = append(labelled.Classes, floats.MaxIdx(logits))
	})
	return labelled
}

// Temper returns the head, part of the way from before to after, that does best on samples and stand-ins together.
func Temper(isa *simd.ISA, before, after Head, samples, standIns Samples) Head {
	merit := func(h Head) float64 { return h.Accuracy(isa, samples) - Loss(isa, before, h, standIns) }
	best, highest := before, merit(before)
	for _, fraction := range []float32{0.125, 0.25, 0.5, 0.75, 1} {
		between := after.clone()
		interpolate(between.Filter.Values, before.Filter.Values, fraction)
		interpolate(between.Bias, before.Bias, fraction)
		if m := merit(between); m > highest {
			best, highest = between, m
		}
	}
	return best
}

// interpolate replaces ends by the values that lie a fraction of the way to them.
func interpolate(ends, starts []float32, fraction float32) {
	for i, start := range starts {
		ends[i] = start + fraction*(ends[i]-start)
	}
}
