package incremental

import (
	"math"
	"math/rand/v2"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/hone/hone/internal/simd"
)

// Stand-ins are made-up samples of the classes that the data lacks. What a change of the head does to them is an
// estimate of what it does to those classes.

// StandIns is how many are made, unless there are more classes. Chance then moves an estimate by about 0.01.
const StandIns = 512

// Loss is the mean accuracy that a change of the head has cost some classes. One with no stand-ins has lost none.
func Loss(isa *simd.ISA, before, after Head, standIns Samples, classes []int) float64 {
	was, is := before.recalls(isa, standIns), after.recalls(isa, standIns)
	loss := 0.0
	for _, class := range classes {
		loss += was[class] - is[class]
	}
	return max(loss, 0) / float64(len(classes))
}

// Draw returns stand-ins from the Gaussians of those of some classes that the statistics know.
//
// The statistics are of samples that trained, whose classes lie further apart than new ones will. So the Gaussians are
// widened until the head that goes with the statistics errs as often as it has on validation data.
func (s *Statistics) Draw(isa *simd.ISA, head Head, classes []int) Samples {
	classes = slices.DeleteFunc(slices.Clone(classes), func(class int) bool { return s.classes[class].count == 0 })
	if len(classes) == 0 {
		return Samples{}
	}
	drawn := Samples{Features: s.noise(isa, max(StandIns, len(classes)))}
	for sample := range drawn.Features.Rows() {
		class := classes[sample%len(classes)]
		drawn.Classes = append(drawn.Classes, class)
		for i, mean := range s.classes[class].mean {
			drawn.Features.row(sample)[i] += float32(mean)
		}
	}
	const bisections, mostOctaves = 8, 4
	low, high := 0.0, float64(mostOctaves)
	octaves := 0.0
	for range bisections {
		s.spread(drawn, math.Exp2((low+high)/2-octaves))
		octaves = (low + high) / 2
		if errorRate := 1 - floats.Sum(head.recalls(isa, drawn))/float64(len(classes)); errorRate < s.errorRate {
			low = octaves
		} else {
			high = octaves
		}
	}
	return drawn
}

// spread moves samples away from their means by a factor, in place.
func (s *Statistics) spread(samples Samples, factor float64) {
	for sample, class := range samples.Classes {
		features := samples.Features.row(sample)
		for i, mean := range s.classes[class].mean {
			features[i] = float32(mean + factor*(float64(features[i])-mean))
		}
	}
}

// noise draws that many offsets of samples from their means.
func (s *Statistics) noise(isa *simd.ISA, count int) Matrix {
	random := rand.New(rand.NewPCG(0, 1))
	unit := 1 / math.Sqrt(max(s.freedom, 1))
	var noise Matrix
	if amounts := newMatrix(count, s.directions.Rows()); amounts.Width > 0 {
		for i := range amounts.Values {
			amounts.Values[i] = float32(unit * random.NormFloat64())
		}
		noise = amounts.times(isa, s.directions)
	} else {
		noise = newMatrix(count, s.Width())
	}
	for feature, squares := range s.residualSquares() {
		deviation := unit * math.Sqrt(squares)
		for sample := range count {
			noise.row(sample)[feature] += float32(deviation * random.NormFloat64())
		}
	}
	return noise
}

// Mirror returns stand-ins for some classes of which nothing is known but their rows. Each is the mirror image of a
// sample of another class, in the boundary between the two. So it is as easy as that sample was.
func (h Head) Mirror(samples Samples, classes []int) Samples {
	count := max(StandIns, len(classes))
	mirrored := NewSamples(count, h.Filter.Width)
	for i := range count {
		sample, class := i*len(samples.Classes)/count, classes[i%len(classes)]
		from, to := h.row(samples.Classes[sample]), h.row(class)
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
// scarce lists the classes of the stand-ins, which count as much as all the others.
func Temper(isa *simd.ISA, before, after Head, samples, standIns Samples, scarce []int) Head {
	merit := func(h Head) float64 {
		gain := 0.0
		for class, recall := range h.recalls(isa, samples) {
			if !slices.Contains(scarce, class) {
				gain += recall / float64(h.classes()-len(scarce))
			}
		}
		return gain - Loss(isa, before, h, standIns, scarce)
	}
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
