package incremental

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/hone/hone/internal/simd"
)

// conceded is the fraction of its own samples that a new class leaves to the old ones. Nothing shows how near those
// come to it, so it claims only its core.
const conceded = 1.0 / 3

// Imprint returns a head with a row for each untrained class that has samples. The trained rows stay as they are.
// unrelated has the features of inputs that are of no new class.
func Imprint(isa *simd.ISA, old Head, samples Samples, unrelated Matrix) Head {
	var trained []int
	for class := range old.classes() {
		if old.isTrained(class) {
			trained = append(trained, class)
		}
	}
	im := imprinting{}
	im.centre, im.radius = old.centreOf(trained)
	rivals := make([][]float64, old.classes())
	old.eachLogits(isa, samples.Features, func(sample int, logits []float64) {
		class := samples.Classes[sample]
		rivals[class] = append(rivals[class], slices.Max(logits))
	})

	all := Summarize(isa, samples, old.classes())
	background := Summarize(isa, Samples{Features: unrelated, Classes: make([]int, unrelated.Rows())}, 1)
	head := old.clone()
	for class, own := range samples.byClass(old.classes()) {
		if own == nil || old.isTrained(class) {
			continue
		}
		im.others, im.precision = all.meanWithout(class), all.precision()
		if im.others == nil {
			im.others, im.precision = background.classes[0].mean, background.precision()
		}
		r := row{weights: im.weightsFor(average(own))}
		if len(own) > 1 {
			r.bias = -im.concededMargin(own, rivals[class])
		} else {
			margin := floats.Dot(r.weights, widen(own[0])) - rivals[class][0]
			r.bias = -(margin + highestMargin(isa, old, r, unrelated)) / 2
		}
		head.setRow(class, r)
	}
	return head
}

// meanWithout returns the mean of the other classes' means, or nil if they have too few samples to stand for all else.
func (s *Statistics) meanWithout(class int) []float64 {
	var means [][]float64
	count := 0.0
	for _, other := range s.known() {
		if other != class {
			means = append(means, s.classes[other].mean)
			count += s.classes[other].count
		}
	}
	if count < leastSamples {
		return nil
	}
	return average(means)
}

// imprinting is what a new row is made from, beside its class's mean.
type imprinting struct {
	// centre and radius are those of the trained rows, among which the new one must not stand out.
	centre row
	radius float64
	// others is the mean of what the class is not.
	others    []float64
	precision precision
}

// weightsFor points halfway between a mean's own pattern, and the direction that best tells it from the others.
func (im imprinting) weightsFor(mean []float64) []float64 {
	pattern := slices.Clone(mean)
	floats.AddConst(-floats.Sum(mean)/float64(len(mean)), pattern)
	direction := normalize(im.precision.times(difference(mean, im.others)))
	floats.Add(direction, normalize(pattern))
	return floats.AddScaledTo(direction, im.centre.weights, im.radius, normalize(direction))
}

// concededMargin returns the margin over their rivals that all but the conceded samples reach. Each is scored by the
// row that the others give, since a row favours the samples that it is made of.
func (im imprinting) concededMargin(own [][]float32, rivals []float64) float64 {
	mean, count := average(own), float64(len(own))
	margins := make([]float64, len(own))
	for i := range own {
		features := widen(own[i])
		rest := floats.AddScaledTo(make([]float64, len(mean)), mean, 1/(count-1), difference(mean, features))
		margins[i] = floats.Dot(im.weightsFor(rest), features) - rivals[i]
	}
	slices.Sort(margins)
	below, part := math.Modf(max(conceded*(count+1)-1, 0))
	return (1-part)*margins[int(below)] + part*margins[int(below)+1]
}

// highestMargin returns the most by which a row outscores a head on some features.
func highestMargin(isa *simd.ISA, head Head, r row, features Matrix) float64 {
	highest := math.Inf(-1)
	head.eachLogits(isa, features, func(sample int, logits []float64) {
		highest = max(highest, floats.Dot(r.weights, widen(features.row(sample)))-slices.Max(logits))
	})
	return highest
}
