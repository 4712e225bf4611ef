package detect

import (
	"cmp"
	"slices"
	"sort"

	"github.com/hone/hone/dataset"
)

// This file has average precision as COCO defines it, for boxes of all sizes.

const (
	// An object must overlap its true box by an IoU of 0.5, 0.55 and so on up to 0.95: that many thresholds.
	thresholds = 10
	// Precision is averaged over the recalls 0, 0.01 and so on up to 1: that many steps.
	recallSteps = 100
	// Only the maxPerClass best objects of a class in a photo count.
	maxPerClass = 100
)

// verdict is what became of one object. The bit i of a mask is for the i-th threshold.
type verdict struct {
	score  float32
	sample int32
	// hits marks where it has found a true box, and ignored where it lies in a crowd instead.
	hits, ignored uint16
}

// closeness says how well an object fits a true box, from 0 to 1.
type closeness func(object box, truth dataset.Box) float64

// overlap is the IoU, or for a crowd the part of the object that lies in it.
func overlap(object box, truth dataset.Box) float64 {
	extent := func(low, high float32) float64 { return max(float64(high)-float64(low), 0) }
	shared := extent(max(object[0], truth.X1), min(object[2], truth.X2)) *
		extent(max(object[1], truth.Y1), min(object[3], truth.Y2))
	whole := extent(object[0], object[2]) * extent(object[1], object[3])
	if !truth.Crowd {
		whole += extent(truth.X1, truth.X2)*extent(truth.Y1, truth.Y2) - shared
	}
	return shared / whole
}

// centredness passes every threshold if a true box holds a cell's centre, or the cell the box's, and otherwise none.
// A nearer box is closer.
func centredness(cell box, truth dataset.Box) float64 {
	wanted := box{truth.X1, truth.Y1, truth.X2, truth.Y2}
	if !wanted.contains(cell.centre()) && !cell.contains(wanted.centre()) {
		return 0
	}
	x, y := cell.centre()
	wantedX, wantedY := wanted.centre()
	distance := float64(((x-wantedX)*(x-wantedX) + (y-wantedY)*(y-wantedY)) / cell.area())
	return 0.99 + 0.01/(1+distance)
}

// judge matches a photo's objects, best first, with its true boxes. Each takes the closest of its class that is left.
func judge(objects []Object, truths []dataset.Box, closenessOf closeness) []verdict {
	verdicts := make([]verdict, len(objects))
	taken := make([]uint16, len(truths))
	type fit struct {
		truth     int
		closeness float64
	}
	var fits []fit
	for i, object := range objects {
		v := &verdicts[i]
		v.score = object.Score
		fits = fits[:0]
		for index, truth := range slices.Backward(truths) { // the later one wins a tie
			if truth.Class != object.Class {
				continue
			}
			if c := closenessOf(object.Box, truth); c >= threshold(0) {
				fits = append(fits, fit{index, c})
			}
		}
		sort.SliceStable(fits, func(a, b int) bool { return fits[a].closeness > fits[b].closeness })
		for _, f := range fits {
			passed := passedBy(f.closeness)
			if truths[f.truth].Crowd {
				v.ignored |= passed
				continue
			}
			won := passed &^ taken[f.truth] &^ v.hits
			taken[f.truth] |= won
			v.hits |= won
		}
		v.ignored &^= v.hits
	}
	return verdicts
}

func threshold(index int) float64 {
	const first, last = 0.5, 0.95
	step := (float64(last) - float64(first)) / (thresholds - 1)
	return first + float64(float64(index)*step)
}

// passedBy returns the mask of the thresholds that a closeness reaches.
func passedBy(closeness float64) (mask uint16) {
	for index := range thresholds {
		if closeness >= threshold(index) {
			mask |= 1 << index
		}
	}
	return mask
}

// sortVerdicts puts the best first. Ties keep the order of the samples, in whatever order those have run.
func sortVerdicts(verdicts []verdict) {
	sort.SliceStable(verdicts, func(i, j int) bool {
		a, b := verdicts[i], verdicts[j]
		return cmp.Or(cmp.Compare(b.score, a.score), cmp.Compare(a.sample, b.sample)) < 0
	})
}

// averagePrecision takes a class's sorted verdicts, the number of its true boxes, and a threshold's index.
func averagePrecision(verdicts []verdict, boxes, threshold int) float64 {
	// precisions has the precision at each hit. A recall gets the best at that recall or a higher one.
	var precisions []float64
	counted := 0
	for _, v := range verdicts {
		if v.ignored>>threshold&1 == 0 {
			counted++
		}
		if v.hits>>threshold&1 == 1 {
			precisions = append(precisions, float64(len(precisions)+1)/float64(counted))
		}
	}
	for i := len(precisions) - 2; i >= 0; i-- {
		precisions[i] = max(precisions[i], precisions[i+1])
	}
	total, hit := 0.0, 0
	for step := range recallSteps + 1 {
		recall := float64(step) * (1.0 / recallSteps) // rounded as COCO's are
		for hit < len(precisions) && float64(hit+1)/float64(boxes) < recall {
			hit++
		}
		if hit < len(precisions) {
			total += precisions[hit]
		}
	}
	return total / (recallSteps + 1)
}
