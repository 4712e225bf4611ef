package detect

import (
	"fmt"
	"sync"

	"github.com/hone/hone/dataset"
	"github.com/hone/hone/internal/feed"
)

// scoredFrom is the least score of an object that counts in average precision.
const scoredFrom = 0.001

// Scores is how a detector did on some photos.
type Scores struct {
	// MAP50 and MAP are the means over the classes that have true boxes.
	MAP50, MAP float64
	// Classes has those that have true boxes or have been found, in order.
	Classes []ClassScores
}

// ClassScores is the part of [Scores] for one class. Precision and Recall are those of the Found objects, which reach
// the finder's least score, at an IoU of 0.5.
type ClassScores struct {
	Class, Boxes, Found         int
	AP50, AP, Precision, Recall float64
}

// The names of the figures in [feed.Scores]. A class's have its number after a slash. Checkpoints hold them.
const (
	map50Name, mapName, classesName = "map50", "map", "detected classes"
	boxesName, foundName, hitsName  = "boxes", "found", "hits"
	ap50Name, apName                = "ap50", "ap"
)

func nameFor(figure string, class int) string { return fmt.Sprint(figure, "/", class) }

// ScoresIn returns the scores among some figures, and whether they are a detector's.
func ScoresIn(metrics map[string]float64) (Scores, bool) {
	classes, detects := metrics[classesName]
	scores := Scores{MAP50: metrics[map50Name], MAP: metrics[mapName]}
	for class := range int(min(classes, maxStoredClasses)) {
		figure := func(name string) float64 { return metrics[nameFor(name, class)] }
		boxes, found := figure(boxesName), figure(foundName)
		if boxes+found > 0 {
			scores.Classes = append(scores.Classes, ClassScores{
				Class: class, Boxes: int(boxes), Found: int(found), AP50: figure(ap50Name), AP: figure(apName),
				Precision: figure(hitsName) / max(found, 1), Recall: figure(hitsName) / max(boxes, 1),
			})
		}
	}
	return scores, detects
}

// maxStoredClasses bounds the work on the figures of a damaged checkpoint.
const maxStoredClasses = 1 << 20

// scorer is a [feed.Scorer] of the outputs that an [objective] passes on.
type scorer struct {
	finder Finder
	// sizes has the number of values in each of the model's outputs.
	sizes []int
	// data may be nil. classes has the model's class for each of its own.
	data    dataset.Dataset
	classes []int

	// mu guards the rest, which is by class.
	mu       sync.Mutex
	boxes    map[int]int
	verdicts map[int][]verdict
}

func newScorer(finder Finder, sizes []int, data dataset.Dataset, classes []int) *scorer {
	return &scorer{
		finder: finder, sizes: sizes, data: data, classes: classes, boxes: map[int]int{}, verdicts: map[int][]verdict{},
	}
}

// Add implements [feed.Scorer].
func (s *scorer) Add(sample int, joined, target []float32) {
	outputs := make([][]float32, len(s.sizes))
	for i, size := range s.sizes {
		outputs[i], joined = joined[:size], joined[size:]
	}
	placement := PlacementOf(s.data, sample)
	everything := Finder{Detector: s.finder.Detector, MinScore: min(scoredFrom, s.finder.MinScore)}
	objects := everything.findAtMost(maxPerClass, outputs, placement)
	wanted := s.trueBoxes(sample, target, placement)
	closenessOf := overlap
	if s.finder.Detector.Grid != nil {
		closenessOf = centredness
	}
	verdicts := judge(objects, wanted, closenessOf)

	s.mu.Lock()
	defer s.mu.Unlock()
	for _, truth := range wanted {
		if !truth.Crowd {
			s.boxes[truth.Class]++
		}
	}
	for i, v := range verdicts {
		v.sample = int32(sample)
		s.verdicts[objects[i].Class] = append(s.verdicts[objects[i].Class], v)
	}
}

// trueBoxes returns a photo's, in its pixels and with the model's classes. They are as they were annotated, if the data
// still has those.
func (s *scorer) trueBoxes(sample int, target truths, placement dataset.Placement) (boxes []dataset.Box) {
	if annotated, ok := s.data.(dataset.Boxed); ok {
		for _, b := range annotated.Boxes(sample) {
			b.Class = s.classes[b.Class]
			boxes = append(boxes, b)
		}
		return boxes
	}
	for row := range target.count() {
		b := toPhoto(target.box(row), placement)
		boxes = append(boxes, dataset.Box{Class: target.class(row), X1: b[0], Y1: b[1], X2: b[2], Y2: b[3]})
	}
	return boxes
}

// Summarize implements [feed.Scorer]. The merit is the mean of both means, so that finding and fitting both count.
func (s *scorer) Summarize(metrics map[string]float64) {
	var sum50, sum, present float64
	for class := range s.finder.Detector.Classes {
		verdicts, boxes := s.verdicts[class], s.boxes[class]
		sortVerdicts(verdicts)
		s.countDecisions(metrics, class)
		if boxes == 0 {
			continue
		}
		ap50, ap := averagePrecision(verdicts, boxes, 0), 0.0
		for threshold := range thresholds {
			ap += averagePrecision(verdicts, boxes, threshold) / thresholds
		}
		metrics[nameFor(boxesName, class)] = float64(boxes)
		metrics[nameFor(ap50Name, class)] = ap50
		metrics[nameFor(apName, class)] = ap
		sum50 += ap50
		sum += ap
		present++
	}
	metrics[classesName] = float64(s.finder.Detector.Classes)
	metrics[map50Name] = sum50 / max(present, 1)
	metrics[mapName] = sum / max(present, 1)
	if present > 0 { // or else the loss must tell
		metrics[feed.Merit] = (sum50 + sum) / (2 * present)
	}
}

// countDecisions counts a class's objects that reach the finder's least score, and the hits among them.
func (s *scorer) countDecisions(metrics map[string]float64, class int) {
	var found, hits float64
	for _, v := range s.verdicts[class] {
		if v.score >= s.finder.MinScore && v.ignored&1 == 0 {
			found++
			hits += float64(v.hits & 1)
		}
	}
	if found > 0 {
		metrics[nameFor(foundName, class)] = found
		metrics[nameFor(hitsName, class)] = hits
	}
}
