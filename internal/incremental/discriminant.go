package incremental

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/hone/hone/internal/simd"
)

const (
	// meanLead is the most by which a class's mean outscores the next class, on average. The logits of Gaussian classes
	// would be far surer than the head is right.
	meanLead = 4
	// Statistics of at most fewSamples a class often know less than their head, which earlier data has taught.
	fewSamples = 16
)

// Solve returns the head that linear discriminant analysis gives, with all classes equally likely. It takes the place
// of old, which earlier went with. A trained class that has no statistics keeps its row, relative to the others.
func (s *Statistics) Solve(isa *simd.ISA, old Head, earlier *Statistics) Head {
	head := s.discriminant(isa, old)
	if earlier.medianCount() <= fewSamples {
		s.leanOn(head, old, earlier)
	}
	carry := earlier.carrier(old, head)
	for class, c := range s.classes {
		if c.count == 0 && old.isTrained(class) {
			head.setRow(class, carry(class))
		}
	}
	all, _ := head.centreOf(s.known())
	head.silenceUntrained(all.bias)
	return head
}

// discriminant returns a copy of a head, with solved rows for the known classes.
func (s *Statistics) discriminant(isa *simd.ISA, old Head) Head {
	known, means := s.known(), s.means()
	centre, p := average(means), s.precision()
	solved := Head{Filter: newRows(len(known), s.Width())}
	for i, class := range known {
		offset := difference(means[i], centre)
		weights := p.times(offset)
		// A mean of few samples lies further out than the true one, by noise/count. The class gets that back.
		// One sample gets only half, as it may lie anywhere, and would take over a class nearby.
		allowance := p.noise / max(s.classes[class].count, 2)
		bias := -floats.Dot(weights, centre) - (floats.Dot(weights, offset)-allowance)/2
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
	return head
}

// leanOn moves the solved rows of the earlier classes halfway to their old ones. Each newer class keeps its lead over
// them, at its own mean.
func (s *Statistics) leanOn(solved, old Head, earlier *Statistics) {
	before, kept := solved.clone(), earlier.known()
	carry := earlier.carrier(old, before)
	for _, class := range kept {
		r, carried := solved.row(class), carry(class)
		r.weights = average([][]float64{r.weights, carried.weights})
		r.bias = (r.bias + carried.bias) / 2
		solved.setRow(class, r)
	}
	for class, c := range s.classes {
		if c.count > 0 && !slices.Contains(kept, class) {
			solved.Bias[class] += float32(solved.highestLogit(kept, c.mean) - before.highestLogit(kept, c.mean))
		}
	}
}

// highestLogit is that among some classes, for one vector of features.
func (h Head) highestLogit(classes []int, features []float64) float64 {
	highest := math.Inf(-1)
	for _, class := range classes {
		r := h.row(class)
		highest = max(highest, floats.Dot(r.weights, features)+r.bias)
	}
	return highest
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

// carrier returns a function for rows that stand to the known classes in one head as they did to them in another.
func (s *Statistics) carrier(from, to Head) func(class int) row {
	// scaleOf sums how far each class's row favours its own mean.
	scaleOf := func(h Head) (centre row, scale float64) {
		centre, _ = h.centreOf(s.known())
		for _, class := range s.known() {
			scale += floats.Dot(difference(h.row(class).weights, centre.weights), s.classes[class].mean)
		}
		return centre, scale
	}
	fromCentre, fromScale := scaleOf(from)
	toCentre, toScale := scaleOf(to)
	ratio := 1.0
	if fromScale > 0 && toScale > 0 {
		ratio = toScale / fromScale
	}
	return func(class int) row {
		r := from.row(class)
		floats.AddScaledTo(r.weights, toCentre.weights, ratio, difference(r.weights, fromCentre.weights))
		r.bias = toCentre.bias + ratio*(r.bias-fromCentre.bias)
		return r
	}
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
	head := s.discriminant(isa, old)
	head.setRow(1, s.blended(head.AsSigmoid().row(0), old.AsSigmoid().row(0)))
	head.setRow(0, row{weights: make([]float64, s.Width())})
	return head
}
