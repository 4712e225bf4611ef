package ir

import (
	"fmt"
	"math"
	"slices"
	"sort"
)

// DetectBoxes is the post-processing of an SSD detector. It decodes boxes against their anchors, and applies
// non-maximum suppression. No gradient passes through it.
//
// It takes box encodings [1, boxes, 4 or more], scores [1, boxes, Classes] that may have a background class in front,
// and anchors [boxes, 4]. An encoding and an anchor are each a centre's y and x, a height and a width.
//
// The result has MaxDetections*ClassesPerBox rows of ymin, xmin, ymax, xmax, class and score, with zeros in those
// that are left over. One more row starts with the number of detections.
type DetectBoxes struct {
	Classes, MaxDetections int
	// PerClass suppresses within each class, and keeps up to MaxPerClass boxes of each ("regular" suppression).
	// Otherwise boxes compete by their best score, and each that stays gives its best ClassesPerBox classes ("fast").
	PerClass                   bool
	MaxPerClass, ClassesPerBox int
	// A box needs a score of ScoreThreshold. It goes if its intersection over union with a better one is above
	// IoUThreshold.
	ScoreThreshold, IoUThreshold float32
	// Scales divide an encoding's y, x, height and width.
	Scales [4]float32
}

// The columns of the result of [DetectBoxes] that follow a box's four coordinates.
const (
	DetectedClass = 4 + iota
	DetectedScore
	detectedColumns
)

// Name implements [Op].
func (DetectBoxes) Name() string { return "Detect" }

// Infer implements [Op].
func (op DetectBoxes) Infer(in []Shape) ([]Shape, error) {
	if len(in) != 3 {
		return nil, fmt.Errorf("it takes boxes, scores and anchors, and has %d inputs", len(in))
	}
	boxes, scores, anchors := in[0], in[1], in[2]
	if !op.accepts(boxes, scores, anchors) {
		return nil, fmt.Errorf("boxes %v, scores %v, anchors %v and %d classes do not go together",
			boxes, scores, anchors, op.Classes)
	}
	rows := Shape{op.MaxDetections, op.ClassesPerBox}
	if err := rows.Check(); err != nil {
		return nil, err
	}
	return []Shape{{rows.Size() + 1, detectedColumns}}, nil
}

func (op DetectBoxes) accepts(boxes, scores, anchors Shape) bool {
	if len(boxes) != 3 || boxes[0] != 1 || boxes[2] < 4 {
		return false
	}
	count := boxes[1]
	scoresSuit := scores.Equal(Shape{1, count, op.Classes}) || scores.Equal(Shape{1, count, op.Classes + 1})
	return op.Classes > 0 && scoresSuit && anchors.Equal(Shape{count, 4})
}

// Grad implements [Differentiable].
func (DetectBoxes) Grad(*GradContext) {}

// Bind implements [Func].
func (op DetectBoxes) Bind(shapes []Shape) func(out []float32, in [][]float32) error {
	d := &boxDetector{
		op:            op,
		encodingWidth: shapes[0].Last(),
		scoresWidth:   shapes[1].Last(),
		corners:       make([][4]float32, shapes[0][1]),
	}
	return func(out []float32, in [][]float32) error {
		d.encodings, d.anchors = in[0], in[2]
		d.found = d.found[:0]
		clear(out)
		if op.PerClass {
			d.suppressPerClass(out, in[1])
		} else {
			d.suppressAcrossClasses(out, in[1])
		}
		out[len(out)-detectedColumns] = float32(len(d.found))
		return nil
	}
}

// detection is one class of one box.
type detection struct {
	box, class int
	score      float32
}

// sortByScore puts the best detection first, and the earlier on a tie.
func sortByScore(detections []detection) {
	sort.SliceStable(detections, func(a, b int) bool { return detections[a].score > detections[b].score })
}

// boxDetector is the working memory of a [DetectBoxes].
type boxDetector struct {
	op                         DetectBoxes
	encodingWidth, scoresWidth int
	encodings, anchors         []float32
	// corners has ymin, xmin, ymax and xmax for each box that has been decoded.
	corners [][4]float32
	// waiting is a max-heap with the complement of each candidate's rank, so that the best comes first.
	waiting        []int64
	classes, found []detection
}

// decode sets a box's corners.
func (d *boxDetector) decode(box int) {
	scales, encoding, anchor := &d.op.Scales, d.encodings[box*d.encodingWidth:], d.anchors[4*box:]
	for axis := range 2 {
		centre := encoding[axis]/scales[axis]*anchor[2+axis] + anchor[axis]
		half := float32(math.Exp(float64(encoding[2+axis]/scales[2+axis]))) * anchor[2+axis] / 2
		d.corners[box][axis], d.corners[box][2+axis] = centre-half, centre+half
	}
}

// nextCandidate takes the best of the boxes that wait, and decodes it. Few of them are ever taken.
func (d *boxDetector) nextCandidate() (box int) {
	box = int(int32(^d.waiting[0]))
	last := len(d.waiting) - 1
	moved := d.waiting[last]
	d.waiting = d.waiting[:last]
	if last > 0 {
		siftDown(d.waiting, 0, moved)
	}
	d.decode(box)
	return box
}

// classScores returns one box's scores, without that of any background class.
func (d *boxDetector) classScores(scores []float32, box int) []float32 {
	end := (box + 1) * d.scoresWidth
	return scores[end-d.op.Classes : end]
}

// intersectionOverUnion is 0 if either box has no area.
func (d *boxDetector) intersectionOverUnion(boxA, boxB int) float32 {
	a, b := &d.corners[boxA], &d.corners[boxB]
	var areaA, areaB, intersection float32 = 1, 1, 1
	for axis := range 2 {
		areaA *= a[2+axis] - a[axis]
		areaB *= b[2+axis] - b[axis]
		intersection *= max(min(a[2+axis], b[2+axis])-max(a[axis], b[axis]), 0)
	}
	if areaA <= 0 || areaB <= 0 {
		return 0
	}
	return intersection / (areaA + areaB - intersection)
}

// suppress adds up to limit boxes to those found, as detections of a class. It takes them best first, and passes
// over each that overlaps one which it has taken.
func (d *boxDetector) suppress(class, limit int, scoreOf func(box int) float32) {
	d.waiting = d.waiting[:0]
	for box := range d.corners {
		if score := scoreOf(box); score >= d.op.ScoreThreshold {
			d.waiting = append(d.waiting, ^rankOf(score, box))
		}
	}
	heapify(d.waiting)
	first := len(d.found)
	for len(d.waiting) > 0 && len(d.found)-first < limit {
		box := d.nextCandidate()
		overlaps := func(other detection) bool { return d.intersectionOverUnion(other.box, box) > d.op.IoUThreshold }
		if !slices.ContainsFunc(d.found[first:], overlaps) {
			d.found = append(d.found, detection{box, class, scoreOf(box)})
		}
	}
}

// suppressPerClass suppresses within each class, and writes the best detections of all classes.
func (d *boxDetector) suppressPerClass(out, scores []float32) {
	for class := range d.op.Classes {
		d.suppress(class, d.op.MaxPerClass, func(box int) float32 { return d.classScores(scores, box)[class] })
		sortByScore(d.found)
		d.found = d.found[:min(len(d.found), d.op.MaxDetections)]
	}
	for row, found := range d.found {
		d.writeRow(out, row, found)
	}
}

// suppressAcrossClasses suppresses by each box's best score, and writes the best classes of the boxes that are left.
func (d *boxDetector) suppressAcrossClasses(out, scores []float32) {
	d.suppress(0, d.op.MaxDetections, func(box int) float32 { return slices.Max(d.classScores(scores, box)) })
	for i, found := range d.found {
		d.classes = d.classes[:0]
		for class, score := range d.classScores(scores, found.box) {
			d.classes = append(d.classes, detection{found.box, class, score})
		}
		sortByScore(d.classes)
		for rank, best := range d.classes[:min(d.op.ClassesPerBox, d.op.Classes)] {
			d.writeRow(out, i*d.op.ClassesPerBox+rank, best)
		}
	}
}

func (d *boxDetector) writeRow(out []float32, row int, found detection) {
	out = out[row*detectedColumns:]
	copy(out, d.corners[found.box][:])
	out[DetectedClass] = float32(found.class)
	out[DetectedScore] = found.score
}
