package recipe

import (
	"maps"
	"math"
	"math/rand/v2"
	"slices"
)

// Split holds out a share of the samples: the same share of each class, but never all of one, and each group whole.
// classes may be nil, and so may group. Both parts keep their order.
func Split(count int, share float64, classes []int32, group func(sample int) int, random *rand.Rand) (train, held []int32) {
	// A unit is a run of samples of one group, and counts under its first sample's class.
	units := map[int32][]int32{}
	starts := func(sample int) bool { return sample == 0 || group == nil || group(sample) != group(sample-1) }
	total := 0
	for sample := 0; sample < count && share > 0; sample++ {
		var class int32
		if classes != nil {
			class = classes[sample]
		}
		if starts(sample) {
			units[class] = append(units[class], int32(sample))
		}
	}
	for _, class := range slices.Sorted(maps.Keys(units)) {
		list := units[class]
		random.Shuffle(len(list), func(i, j int) { list[i], list[j] = list[j], list[i] })
		total += len(list)
		held = append(held, list[:min(int(math.Round(share*float64(total)))-len(held), len(list)-1)]...)
	}
	firsts, holding := slices.Sorted(slices.Values(held)), false
	held = nil
	for sample := range count {
		if starts(sample) {
			if holding = len(firsts) > 0 && int(firsts[0]) == sample; holding {
				firsts = firsts[1:]
			}
		}
		if holding {
			held = append(held, int32(sample))
		} else {
			train = append(train, int32(sample))
		}
	}
	return train, held
}

// mostWeight bounds what balancing makes of a rare class, relative to the commonest.
const mostWeight = 20

// Balance returns a weight for each class that makes them count alike. Over the samples, the weights' mean is 1.
func Balance(counts []int) []float32 {
	weights, most, samples, total := make([]float32, len(counts)), float32(slices.Max(counts)), 0, float32(0)
	for class, count := range counts {
		weights[class] = min(most/float32(max(count, 1)), mostWeight)
		samples, total = samples+count, total+weights[class]*float32(count)
	}
	for class := range weights {
		weights[class] *= float32(samples) / total
	}
	return weights
}
