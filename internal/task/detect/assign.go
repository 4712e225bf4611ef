package detect

import (
	"math"
	"slices"

	"github.com/hone/hone/ir"
)

// The columns of an assignment, which has a row for each prediction.
const (
	// assignedTruth is the row of its true box, if assignedTarget is positive. That is its target for the box's class.
	assignedTruth = iota
	assignedTarget
	// assignedWeight is the factor on the loss of its box.
	assignedWeight
	// unannotated is 1 if it has found none of the true boxes, and otherwise 0.
	unannotated
	assignmentColumns
)

const (
	// candidates is the most predictions that a true box takes.
	candidates = 10
	// weightPerBox is about the sum of a well-fitted true box's targets.
	weightPerBox = 5
	// A prediction has found a true box that it overlaps by more than foundOverlap.
	foundOverlap = 0.5
	// runLength predictions in a row are neighbours in the photo, so a true box can pass over most runs whole.
	runLength = 8
)

// assign gives predictions to true boxes. It takes boxes [N, 4], logits [N, C] and [truths], and gives an assignment.
// No gradient passes through it.
type assign struct {
	// centres says that the boxes are the cells of a grid, of which a true box takes the one that holds its centre.
	centres bool
}

func (assign) Name() string { return "Assign" }

func (assign) Infer(in []ir.Shape) ([]ir.Shape, error) {
	return []ir.Shape{{in[0][0], assignmentColumns}}, nil
}

func (assign) Grad(*ir.GradContext) {}

// Bind implements [ir.Func].
func (op assign) Bind(shapes []ir.Shape) func(out []float32, in [][]float32) error {
	a := &assigner{predictions: shapes[1][0], classes: shapes[1][1]}
	return func(out []float32, in [][]float32) error {
		a.out, a.boxes, a.logits, a.truths = out, in[0], in[1], in[2]
		for row := range slices.Chunk(out, assignmentColumns) {
			clear(row)
			row[unannotated] = 1
		}
		if op.centres {
			a.byCentres()
		} else {
			a.byMerit()
		}
		return nil
	}
}

// assigner is the working memory of [assign].
type assigner struct {
	predictions, classes int
	out, boxes, logits   []float32
	truths               truths
	// chosen has each true box's candidates, best first. Spare ones have no merit.
	chosen [][candidates]candidate
	// hulls encloses each run of predictions.
	hulls []box
}

type candidate struct {
	prediction int
	iou        float32
	merit      float64
}

func (a *assigner) row(prediction int) []float32 {
	return a.out[prediction*assignmentColumns:][:assignmentColumns]
}

// byCentres gives a cell that holds several centres to the smallest of their boxes.
func (a *assigner) byCentres() {
	for truth := range a.truths.count() {
		wanted := a.truths.box(truth)
		for cell := range a.predictions {
			row, bounds := a.row(cell), boxAt(a.boxes, cell)
			if wanted.contains(bounds.centre()) {
				row[unannotated] = 0
			}
			isTaken := row[assignedTarget] > 0 && a.truths.box(int(row[assignedTruth])).area() <= wanted.area()
			if bounds.contains(wanted.centre()) && !isTaken {
				row[assignedTruth], row[assignedTarget], row[unannotated] = float32(truth), 1, 0
			}
		}
	}
}

// byMerit is task-aligned assignment. A prediction that several boxes take goes to the one that it overlaps most.
func (a *assigner) byMerit() {
	count := a.truths.count()
	a.chosen = slices.Grow(a.chosen[:0], count)[:count]
	a.hulls = a.hulls[:0]
	for run := range slices.Chunk(a.boxes, 4*runLength) {
		a.hulls = append(a.hulls, hullOf(run))
	}
	for truth := range a.chosen {
		a.choose(truth)
		for _, c := range a.chosen[truth] {
			// Until the targets are set, their column has the overlaps.
			if row := a.row(c.prediction); c.iou > row[assignedTarget] {
				row[assignedTruth], row[assignedTarget] = float32(truth), c.iou
			}
		}
	}
	for truth := range a.chosen {
		a.setTargets(truth)
	}
}

// choose finds a true box's candidates.
func (a *assigner) choose(truth int) {
	clear(a.chosen[truth][:])
	wanted := a.truths.box(truth)
	for run, hull := range a.hulls {
		if hull.meets(wanted) {
			a.consider(truth, run*runLength, min((run+1)*runLength, a.predictions))
		}
	}
}

// consider ranks some predictions among a true box's candidates. A prediction's merit is the root of its score times
// the sixth power of its IoU.
func (a *assigner) consider(truth, first, end int) {
	wanted, class := a.truths.box(truth), a.truths.class(truth)
	best := &a.chosen[truth]
	last := &best[candidates-1]
	for prediction := first; prediction < end; prediction++ {
		iou := boxAt(a.boxes, prediction).iou(wanted)
		if iou == 0 {
			continue
		}
		if iou > foundOverlap {
			a.row(prediction)[unannotated] = 0
		}
		cube := float64(iou) * float64(iou) * float64(iou)
		merit := cube * cube
		if merit > last.merit { // or else no score can make up for it
			merit *= math.Sqrt(sigmoid(a.logits[prediction*a.classes+class]))
		}
		if merit > last.merit {
			*last = candidate{prediction: prediction, iou: iou, merit: merit}
			for i := candidates - 1; i > 0 && best[i].merit > best[i-1].merit; i-- {
				best[i], best[i-1] = best[i-1], best[i]
			}
		}
	}
}

// setTargets gives the predictions that a true box has kept their merits, scaled so that the best has their best IoU.
// Their weights sum to the same for every true box. A small box's targets sum to little, and would teach as little.
func (a *assigner) setTargets(truth int) {
	kept := slices.DeleteFunc(a.chosen[truth][:], func(c candidate) bool {
		return c.merit == 0 || int(a.row(c.prediction)[assignedTruth]) != truth
	})
	var bestIoU, shares float32
	for _, c := range kept {
		shares += float32(c.merit / kept[0].merit)
		bestIoU = max(bestIoU, c.iou)
	}
	for _, c := range kept {
		row, share := a.row(c.prediction), float32(c.merit/kept[0].merit)
		row[assignedTarget] = share * bestIoU
		row[assignedWeight] = share / shares * weightPerBox
	}
}

func sigmoid(logit float32) float64 { return 1 / (1 + math.Exp(-float64(logit))) }
