package recipe

import (
	"maps"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/hone/hone/dataset"
	"github.com/hone/hone/internal/feed"
	"github.com/hone/hone/internal/loop"
)

// splitData holds out the run's fraction of the samples. The windows of a recording stay on one side, and so do copies
// and near copies, or else validation would score samples that have trained.
func (r *Run) splitData(control loop.Control, all feed.Subset) (trained, held []int32, err error) {
	s := splitter{fraction: r.options.ValidationSplit, classes: r.histogram.Classes, count: all.Count}
	r.tooFew = s.fraction > 0 && r.options.Open.ValidationSplit && !r.recipe.SparesSamples(r.histogram)
	if r.tooFew {
		s.fraction = 0
	}
	s.needsEachClass = s.classes != nil && all.Loader.Variant.IsOneSigmoid(0)
	s.joins = func(int) bool { return false }
	if grouped, ok := r.data.(dataset.Grouped); ok {
		s.joins = func(sample int) bool { return sample > 0 && grouped.Group(sample) == grouped.Group(sample-1) }
	}
	if s.fraction > 0 && feed.IsFixed(r.data) {
		sketches := feed.NewSketches(all.Count)
		if err := sketches.Add(control, all, s.joins); err != nil {
			return nil, nil, err
		}
		s.originals = sketches.Originals()
	}
	trained, held = s.split(r.random(0))
	return r.apartFrom(held, trained), held, nil
}

// apartFrom returns the samples less those that share values with a held-out one, as overlapping windows do. Both
// lists are in order.
func (r *Run) apartFrom(held, samples []int32) []int32 {
	data, ok := r.data.(dataset.Overlapping)
	if !ok {
		return samples
	}
	return slices.DeleteFunc(samples, func(sample int32) bool {
		next, _ := slices.BinarySearch(held, sample)
		neighbours := held[max(next-1, 0):min(next+1, len(held))]
		return slices.ContainsFunc(neighbours, func(other int32) bool { return data.Overlap(int(sample), int(other)) })
	})
}

// splitter holds out the same fraction of each class, but never all of one.
//
// A unit is a sample with the later ones that join it. A group is a unit with its copies, and goes to one side whole.
type splitter struct {
	count    int
	fraction float64
	// classes has each sample's, or is nil.
	classes []int32
	// needsEachClass holds out some of each class that can spare it, so that validating one sigmoid can show both a
	// miss and a false alarm.
	needsEachClass bool
	joins          func(sample int) bool
	// originals has, for each unit, the unit that stands for its group. It is nil if none is a copy.
	originals []int32
}

// samples yields each sample with its group.
func (s *splitter) samples(yield func(sample, group int32) bool) {
	unit := int32(-1)
	for sample := range s.count {
		if !s.joins(sample) {
			unit++
		}
		group := unit
		if s.originals != nil {
			group = s.originals[unit]
		}
		if !yield(int32(sample), group) {
			return
		}
	}
}

func (s *splitter) classOf(sample int32) int32 {
	if s.classes == nil {
		return 0
	}
	return s.classes[sample]
}

// split returns the two parts, each in order.
func (s *splitter) split(random *rand.Rand) (trained, held []int32) {
	isHeld := make([]bool, s.count)
	if s.fraction > 0 {
		s.pick(isHeld, random)
		s.keepEveryClass(isHeld)
	}
	for sample, group := range s.samples {
		if isHeld[group] {
			held = append(held, sample)
		} else {
			trained = append(trained, sample)
		}
	}
	return trained, held
}

// pick marks a random fraction of each class's groups. What rounding takes from one class goes to the next.
func (s *splitter) pick(isHeld []bool, random *rand.Rand) {
	candidates := s.candidates()
	var total, picked int
	for _, class := range slices.Sorted(maps.Keys(candidates)) {
		groups := candidates[class]
		random.Shuffle(len(groups), func(i, j int) { groups[i], groups[j] = groups[j], groups[i] })
		total += len(groups)
		due := max(int(math.Round(s.fraction*float64(total)))-picked, 0)
		if s.needsEachClass && len(groups) >= 3 {
			due = max(due, 1)
		}
		for _, group := range groups[:min(due, len(groups)-1)] {
			isHeld[group] = true
			picked++
		}
	}
}

// candidates lists the groups that may be held out, by their first samples' classes. One that has more copies than all
// the validation data should have always trains.
func (s *splitter) candidates() map[int32][]int32 {
	copies := map[int32]int{}
	for unit, original := range s.originals {
		if original != int32(unit) {
			copies[original]++
		}
	}
	candidates := map[int32][]int32{}
	listed := make([]bool, s.count)
	for sample, group := range s.samples {
		tooMany := float64(copies[group]) > s.fraction*float64(len(s.originals))
		if !listed[group] && !tooMany {
			listed[group] = true
			candidates[s.classOf(sample)] = append(candidates[s.classOf(sample)], group)
		}
	}
	return candidates
}

// keepEveryClass gives a group back to training for each class that would have none there. That happens where the
// copies in a group have different labels.
func (s *splitter) keepEveryClass(isHeld []bool) {
	trains := map[int32]bool{}
	for sample, group := range s.samples {
		if !isHeld[group] {
			trains[s.classOf(sample)] = true
		}
	}
	for sample, group := range s.samples {
		if class := s.classOf(sample); !trains[class] {
			trains[class] = true
			isHeld[group] = false
		}
	}
}
