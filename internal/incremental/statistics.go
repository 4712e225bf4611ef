// Package incremental teaches a linear head more classes, or more of some, without the data that it first learned from.
// It works on the head's input features alone, and knows no model.
//
// With [Statistics] of the earlier features, it solves the whole head by linear discriminant analysis. Without them it
// keeps the old rows, and [Imprint] adds new ones. [Loss] estimates what either costs the classes that have no samples.
package incremental

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/hone/hone/internal/simd"
)

// Samples are features with their classes.
type Samples struct {
	Features Matrix
	Classes  []int
}

// NewSamples returns none, with room for that many.
func NewSamples(room, width int) Samples { return Samples{Features: newRows(room, width)} }

// Add appends a sample.
func (s *Samples) Add(features []float32, class int) {
	s.Features.Width = len(features)
	s.Features.Values = append(s.Features.Values, features...)
	s.Classes = append(s.Classes, class)
}

// Clear drops the samples, and keeps their memory.
func (s *Samples) Clear() {
	s.Features.Values = s.Features.Values[:0]
	s.Classes = s.Classes[:0]
}

// byClass lists the samples' features for each of that many classes.
func (s Samples) byClass(classes int) [][][]float32 {
	lists := make([][][]float32, classes)
	for i, class := range s.Classes {
		lists[class] = append(lists[class], s.Features.row(i))
	}
	return lists
}

// Statistics sums up samples: each class's mean, and the scatter of all samples around their classes' means. A value
// never changes once it is made.
type Statistics struct {
	classes []class
	// squares is the scatter's diagonal, and freedom what divides it to give variances.
	squares []float64
	freedom float64
	// directions has the scatter's principal ones: the sum of its rows' outer products is most of the scatter.
	directions Matrix
	// errorRate is that of the head which goes with them, on samples that it has not learned from.
	errorRate float64
}

// class is what is known of one. Its zero value stands for no samples.
type class struct {
	count float64
	mean  []float64
	// spread is the sum of the samples' squared distances from the mean.
	spread float64
}

const (
	// leastSamples is the fewest whose mean, or whose differences, do not show one of them.
	leastSamples = 3
	// maxLeverage bounds the part of a direction that one sample may give.
	maxLeverage = 0.4
	// Each direction that is told takes samplesPerDirection. With nearly as many directions as samples, a feature that
	// only one sample has would pick out all the rest of that sample.
	samplesPerDirection = 4
	// maxMatched bounds what [Statistics.WeightAgainst] makes samples count for. Without it, a count would double in
	// each round.
	maxMatched = 512
)

func newStatistics(classes, width int) *Statistics {
	return &Statistics{
		classes: make([]class, classes), squares: make([]float64, width), directions: Matrix{Width: width},
	}
}

// Summarize returns the statistics of at least one sample, among that many classes.
func Summarize(isa *simd.ISA, samples Samples, classes int) *Statistics {
	s := newStatistics(classes, samples.Features.Width)
	centred := newRows(len(samples.Classes), s.Width())
	offset := make([]float64, s.Width())
	for i, list := range samples.byClass(classes) {
		if list == nil {
			continue
		}
		c := class{count: float64(len(list)), mean: average(list)}
		for _, features := range list {
			for j, x := range features {
				offset[j] = float64(x) - c.mean[j]
			}
			c.spread += s.addSquares(1, offset)
			centred.add(1, offset)
		}
		s.classes[i] = c
		s.freedom += c.count - 1
	}
	s.directions = principalDirections(isa, centred, maxLeverage)
	return s
}

// addSquares adds a multiple of a vector's squares to the diagonal, and returns the sum of what it has added.
func (s *Statistics) addSquares(factor float64, vector []float64) float64 {
	for i, x := range vector {
		s.squares[i] += factor * x * x
	}
	return factor * floats.Dot(vector, vector)
}

// Width is the number of features.
func (s *Statistics) Width() int { return len(s.squares) }

// Classes is the number of classes, known or not.
func (s *Statistics) Classes() int { return len(s.classes) }

// Count is the number of samples behind a class's mean, or zero if that is unknown.
func (s *Statistics) Count(class int) int { return int(math.Round(s.classes[class].count)) }

// WithErrorRate returns the statistics with the error rate of their head, on samples that it has not learned from.
func (s *Statistics) WithErrorRate(rate float64) *Statistics {
	result := *s
	result.errorRate = rate
	return &result
}

// known lists the classes that have means.
func (s *Statistics) known() (classes []int) {
	for i, c := range s.classes {
		if c.count > 0 {
			classes = append(classes, i)
		}
	}
	return classes
}

// means has those of the known classes.
func (s *Statistics) means() (means [][]float64) {
	for _, class := range s.known() {
		means = append(means, s.classes[class].mean)
	}
	return means
}

// medianCount is that of the known classes.
func (s *Statistics) medianCount() float64 {
	var counts []float64
	for _, class := range s.known() {
		counts = append(counts, s.classes[class].count)
	}
	slices.Sort(counts)
	return counts[(len(counts)-1)/2]
}

// variance is the mean squared distance of a sample from its class's mean.
func (s *Statistics) variance() float64 { return floats.Sum(s.squares) / max(s.freedom, 1) }

// Merge returns the statistics of the samples of both s and more, each of whose samples counts weight times.
// s may be nil.
func (s *Statistics) Merge(isa *simd.ISA, more *Statistics, weight float64) *Statistics {
	if s == nil {
		return more
	}
	merged := newStatistics(s.Classes(), s.Width())
	floats.AddScaledTo(merged.squares, s.squares, weight, more.squares)
	merged.errorRate = s.errorRate
	merged.freedom = s.freedom + weight*more.freedom
	rows := newRows(s.directions.Rows()+more.directions.Rows()+len(more.known()), s.Width())
	rows.Values = append(rows.Values, s.directions.Values...)
	for _, x := range more.directions.Values {
		rows.Values = append(rows.Values, float32(math.Sqrt(weight)*float64(x)))
	}
	for i, old := range s.classes {
		added := more.classes[i]
		areSeveral := min(old.count, added.count) >= leastSamples
		added.count *= weight
		added.spread *= weight
		merged.classes[i] = old
		if old.count == 0 {
			merged.classes[i] = added
		}
		if old.count == 0 || added.count == 0 {
			continue
		}
		count := old.count + added.count
		shift := difference(added.mean, old.mean)
		factor := old.count * added.count / count
		merged.classes[i] = class{
			count:  count,
			mean:   floats.AddScaledTo(make([]float64, s.Width()), old.mean, added.count/count, shift),
			spread: old.spread + added.spread + merged.addSquares(factor, shift),
		}
		merged.freedom += weight
		if areSeveral {
			rows.add(math.Sqrt(factor), shift)
		}
	}
	merged.directions = principalDirections(isa, rows, math.Inf(1))
	return merged
}

// WeightAgainst returns the weight under which a class's samples in more count as much as all that s has of it.
// One or two never count for more than three would.
func (s *Statistics) WeightAgainst(more *Statistics, class int) float64 {
	return max(min(s.classes[class].count, maxMatched)/max(more.classes[class].count, leastSamples), 1)
}

// Rearranged returns the statistics for another head. Each of rows is the class that it continues, or is negative.
// The result is nil if it would know fewer than two classes, and so be of no use. s may be nil.
func (s *Statistics) Rearranged(rows []int) *Statistics {
	if s == nil {
		return nil
	}
	result := *s
	result.classes = make([]class, len(rows))
	for i, row := range rows {
		if row >= 0 {
			result.classes[i] = s.classes[row]
		}
	}
	return result.ifUseful()
}

func (s *Statistics) ifUseful() *Statistics {
	if len(s.known()) < 2 {
		return nil
	}
	return s
}

// Anonymous returns the statistics without what would show a sample: the means of one or two samples and of copies of
// one, and too many directions. The result is nil if too few are left to be of use. s may be nil.
func (s *Statistics) Anonymous() *Statistics {
	if s == nil {
		return nil
	}
	const leastVariance = 1e-3 // of that of all classes
	pooled := s.variance()
	result := *s
	directions := min(float64(s.directions.Rows()), s.freedom/samplesPerDirection)
	result.directions.Values = s.directions.Values[:int(directions)*s.Width()]
	result.classes = slices.Clone(s.classes)
	for i, c := range s.classes {
		areCopies := c.spread <= leastVariance*pooled*c.count
		if c.count < leastSamples || areCopies {
			result.classes[i] = class{}
		}
	}
	return result.ifUseful()
}
