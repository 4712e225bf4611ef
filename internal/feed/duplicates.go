package feed

import (
	"cmp"
	"math"
	"slices"
	"sort"

	"github.com/hone/hone/backend"
	"github.com/hone/hone/internal/loop"
)

const (
	// sketchWidth is the length of the random projection by which samples are compared. Data whose sketches would have
	// over maxSketchValues gets one value each, and only its exact copies are found.
	sketchWidth, maxSketchValues = 8, 1 << 19
	// nearRadius is the distance within which two samples are near copies, as a fraction of the root mean square
	// distance of all samples from their mean.
	nearRadius = 0.02
	// With fewer than minNearGroups groups of near copies, they are more likely the data's few states or classes.
	minNearGroups = 20
	// maxCompared bounds the groups that a sample is compared with.
	maxCompared = 256
)

// Sketches finds the copies and near copies among samples, from a short random projection of each one's inputs.
type Sketches struct {
	width  int
	values []float32
	// input and mix have room for one input, and its factors.
	input, mix []float32
}

// NewSketches has room for that many samples.
func NewSketches(samples int) *Sketches {
	s := &Sketches{width: sketchWidth}
	if samples > maxSketchValues/sketchWidth {
		s.width = 1
	}
	s.values = make([]float32, 0, samples*s.width)
	return s
}

// Add reads some samples, and gives each the next number. joins, if not nil, says that a sample is a part of the one
// before it, as a recording's later windows are. It then shares that one's number.
func (s *Sketches) Add(control loop.Control, samples Subset, joins func(sample int) bool) error {
	samples = samples.Fork()
	loader := samples.Loader
	return samples.EachBatch(control, func() error {
		for i := range loader.Len() {
			if joins == nil || !joins(loader.Sample(i)) {
				s.values = append(s.values, make([]float32, s.width)...)
			}
			if err := s.project(loader, i, s.values[len(s.values)-s.width:]); err != nil {
				return err
			}
		}
		return nil
	})
}

// project adds each value of a sample's inputs, times a random factor of its own, to one element of a sketch.
func (s *Sketches) project(l *Loader, i int, sketch []float32) error {
	first := 0
	for input := range l.inputs {
		size := l.Variant.InputShape(input).Size()
		s.input = slices.Grow(s.input[:0], size)[:size]
		if err := l.Input(i, input, s.input); err != nil {
			return err
		}
		if len(s.mix) < first+size {
			s.mix = make([]float32, first+size)
			backend.Draws{}.Normal(s.mix, 0, 1)
		}
		mix, wrap := s.mix[first:][:size], s.width-1 // the width is a power of two
		for j, x := range s.input {
			sketch[(first+j)&wrap] += mix[j] * x
		}
		first += size
	}
	return nil
}

func (s *Sketches) sketch(number int32) []float32 { return s.values[int(number)*s.width:][:s.width] }

// Originals returns for each number the one that stands for its group of copies, which may be its own.
func (s *Sketches) Originals() []int32 {
	order := make([]int32, len(s.values)/s.width)
	for i := range order {
		order[i] = int32(i)
	}
	sort.Slice(order, func(i, j int) bool {
		a, b := order[i], order[j]
		return cmp.Or(slices.Compare(s.sketch(a), s.sketch(b)), cmp.Compare(a, b)) < 0
	})
	exact, distinct := s.group(order, 0)
	if s.width < sketchWidth {
		return exact
	}
	radius := nearRadius * s.spread()
	near, groups := s.group(order, radius)
	_, widerGroups := s.group(order, 2*radius)
	// Near copies lie in clumps with gaps between them, so that twice the radius joins few more. Data of few
	// dimensions has close neighbours by chance, and ever more as the radius grows.
	inClumps := 4*(groups-widerGroups) <= min(distinct-groups, widerGroups)
	if inClumps && groups >= minNearGroups {
		return near
	}
	return exact
}

// spread is the root mean square distance of the sketches from their mean.
func (s *Sketches) spread() float64 {
	count := float64(len(s.values) / s.width)
	mean := make([]float64, s.width)
	for i, x := range s.values {
		mean[i%s.width] += float64(x) / count
	}
	squares := 0.0
	for i, x := range s.values {
		squares += (float64(x) - mean[i%s.width]) * (float64(x) - mean[i%s.width])
	}
	return math.Sqrt(squares / count)
}

// group gives each sketch, in sorted order, to a recent leader within the radius, or makes it a leader. A group is
// thus never wider than twice the radius, however densely the samples lie.
func (s *Sketches) group(order []int32, radius float64) (originals []int32, groups int) {
	originals = make([]int32, len(order))
	var recent []int32
	for _, number := range order {
		leader, found := s.leaderOf(number, recent, radius)
		if !found {
			groups++
			recent = append(recent[max(len(recent)-maxCompared+1, 0):], number)
		}
		originals[number] = leader
	}
	return originals, groups
}

func (s *Sketches) leaderOf(number int32, recent []int32, radius float64) (leader int32, found bool) {
	sketch := s.sketch(number)
	for _, candidate := range slices.Backward(recent) {
		other := s.sketch(candidate)
		if float64(sketch[0]-other[0]) > radius {
			break
		}
		squares := 0.0
		for i, x := range sketch {
			squares += float64(x-other[i]) * float64(x-other[i])
		}
		if squares <= radius*radius {
			return candidate, true
		}
	}
	return number, false
}
