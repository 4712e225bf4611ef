package incremental

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/hone/hone/internal/simd"
)

// meanLead is the most by which a class's mean outscores the next class, on average. The logits of Gaussian classes
// would be far surer than the head is right.
const meanLead = 4

// Solve returns the head that linear discriminant analysis gives, with all classes equally likely. It takes the place
// of old, which earlier went with. A trained class that has no statistics keeps its row, relative to the others.
func (s *Statistics) Solve(isa *simd.ISA, old Head, earlier *Statistics) Head {
	known, means := s.known(), s.means()
	centre, p := average(means), s.precision()
	solved := Head{Filter: Matrix{Width: s.Width()}}
	for i, class := range known {
		offset := difference(means[i], centre)
		weights := p.times(offset)
		// A mean of few samples lies further out than the true one, by noise/count. The last term makes up for that.
		bias := -floats.Dot(weights, centre) - floats.Dot(weights, offset)/2 + p.noise/(2*s.classes[class].count)
		solved.Filter.add(1, weights)
		solved.Bias = append(solved.Bias, float32(bias))
	}

	head := old.clone()
	scale := meanLead / max(solved.leadOf(isa, means), meanLead)
	for i, class := range known {
		r := solved.row(i)
		floats.Scale(scale, r.weights)
		r.bias *= scale
		head.setRow(class, r)
	}
	for class, c := range s.classes {
		if c.count == 0 && old.isTrained(class) {
			head.setRow(class, carriedOver(class, old, head, earlier.known()))
		}
	}
	all, _ := head.centreOf(known)
	head.silenceUntrained(all.bias)
	return head
}

// leadOf returns the mean margin by which each class wins at its own mean.
func (h Head) leadOf(isa *simd.ISA, means [][]float64) (lead float64) {
	features := Matrix{Width: h.Filter.Width}
	for _, mean := range means {
		features.add(1, mean)
	}
	h.eachLogits(isa, features, func(class int, logits []float64) {
		own := logits[class]
		logits[class] = math.Inf(-1)
		lead += (own - slices.Max(logits)) / float64(len(means))
	})
	return lead
}

// carriedOver returns a row that stands to some classes in one head as it did to them in another.
func carriedOver(class int, from, to Head, others []int) row {
	fromCentre, fromRadius := from.centreOf(others)
	toCentre, toRadius := to.centreOf(others)
	ratio := 1.0
	if fromRadius > 0 {
		ratio = toRadius / fromRadius
	}
	r := from.row(class)
	floats.AddScaled(toCentre.weights, ratio, difference(r.weights, fromCentre.weights))
	toCentre.bias += ratio * (r.bias - fromCentre.bias)
	return toCentre
}

// blended returns the row of a sigmoid that points halfway between a solved one and the one that it replaces. Negatives
// are of many kinds, which one Gaussian does not show, and the old row has learned to refuse them all. The boundary
// still crosses the line between the means where the solved one does.
func (s *Statistics) blended(solved, old row) row {
	negative, positive := s.classes[0].mean, s.classes[1].mean
	gap, middle := difference(positive, negative), average([][]float64{negative, positive})
	oldLead := floats.Dot(old.weights, gap)
	if oldLead <= 0 {
		return solved
	}
	change := floats.ScaleTo(make([]float64, len(gap)), floats.Dot(solved.weights, gap)/oldLead, old.weights)
	floats.Sub(change, solved.weights)
	floats.AddScaled(solved.weights, 0.5, change)
	solved.bias -= floats.Dot(change, middle) / 2
	return solved
}

// SolveSigmoid is [Statistics.Solve] for a head of two classes that stands for one sigmoid.
func (s *Statistics) SolveSigmoid(isa *simd.ISA, old Head) Head {
	head := s.Solve(isa, old, s)
	head.setRow(1, s.blended(head.AsSigmoid().row(0), old.AsSigmoid().row(0)))
	head.setRow(0, row{weights: make([]float64, s.Width())})
	return head
}
