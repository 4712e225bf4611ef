package detect

import (
	"cmp"
	"slices"
	"sort"

	"github.com/hone/hone/dataset"
	"github.com/hone/hone/internal/detector"
)

const (
	// A box is suppressed if its IoU with a better one of its class is above maxOverlap.
	maxOverlap = 0.6
	// The scores from which a box, and a cell that holds a centre, count by default.
	boxMinScore, centreMinScore = 0.25, 0.5
)

// Object is something that a detector has found.
type Object = detector.Detection

// Finder turns a detector's outputs into objects, as an application does. Many goroutines may use it at once.
type Finder struct {
	Detector *detector.Detector
	// MinScore is the least score of an object.
	MinScore float32
}

// NewFinder takes zero for the family's usual score.
func NewFinder(d *detector.Detector, minScore float32) Finder {
	if d.Grid != nil {
		return Finder{Detector: d, MinScore: cmp.Or(minScore, centreMinScore)}
	}
	return Finder{Detector: d, MinScore: cmp.Or(minScore, boxMinScore)}
}

// WholeInput is the placement of a sample that is no photo. Its pixels are then fractions of the input.
var WholeInput = dataset.Placement{Width: 1, Height: 1, Right: 1, Bottom: 1}

// Find returns the objects in one sample's outputs, best first, with boxes in the photo's pixels.
func (f Finder) Find(outputs [][]float32, placement dataset.Placement) []Object {
	return f.findAtMost(MaxBoxes, outputs, placement)
}

// findAtMost is [Finder.Find] with a limit on the objects of each class.
func (f Finder) findAtMost(perClass int, outputs [][]float32, placement dataset.Placement) []Object {
	found := f.Detector.Read(nil, outputs, f.MinScore)
	sort.SliceStable(found, func(a, b int) bool { return found[a].Score > found[b].Score })
	byClass := map[int][]box{}
	kept := found[:0]
	for _, object := range found {
		better := byClass[object.Class]
		if len(better) == perClass || f.isSuppressed(object.Box, better) {
			continue
		}
		inPhoto := toPhoto(object.Box, placement)
		if isVisible := inPhoto.area() > 0; !isVisible { // it may lie in a letterbox's bars, or not be finite
			continue
		}
		byClass[object.Class] = append(better, object.Box)
		object.Box = inPhoto
		kept = append(kept, object)
	}
	return kept
}

// isSuppressed reports whether a box stands for the same object as a better one of its class. Cells do if they touch.
func (f Finder) isSuppressed(b box, better []box) bool {
	switch {
	case f.Detector.Limit > 0: // the model has seen to it
		return false
	case f.Detector.Grid != nil:
		marginX, marginY := (b[2]-b[0])/2, (b[3]-b[1])/2
		grown := box{b[0] - marginX, b[1] - marginY, b[2] + marginX, b[3] + marginY}
		return slices.ContainsFunc(better, grown.meets)
	}
	return slices.ContainsFunc(better, func(other box) bool { return b.iou(other) > maxOverlap })
}

// toPhoto turns a box in fractions of the input into its part that lies in the photo.
func toPhoto(b box, placement dataset.Placement) box {
	width, height := float32(placement.Width), float32(placement.Height)
	for corner := 0; corner < len(b); corner += 2 {
		x, y := placement.ToPhoto(b[corner], b[corner+1])
		b[corner], b[corner+1] = min(max(x, 0), width), min(max(y, 0), height)
	}
	return b
}

// PlacementOf returns where a sample's photo lies in the input, or [WholeInput]. data may be nil.
func PlacementOf(data dataset.Dataset, sample int) dataset.Placement {
	if placed, ok := data.(dataset.Placed); ok {
		return placed.Placement(sample)
	}
	return WholeInput
}
