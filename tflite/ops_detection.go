package tflite

import (
	"cmp"
	"math"
	"slices"

	"github.com/hone/hone/ir"
	"github.com/hone/hone/tflite/internal/flat"
)

var detectionOps = map[string]opRow{
	"CUSTOM:TFLite_Detection_PostProcess": row(3, 3, pins, detect).blocking().noted("Fast and regular suppression"),
}

// detector decodes boxes against their anchors, and suppresses those that overlap a better one.
// Its result is rows of ymin, xmin, ymax, xmax, class and score, and then one that starts with their number.
type detector struct {
	classes, most, perBox, perClass int
	regular                         bool
	leastScore, mostOverlap         float32
	// scales divide a box's y, x, height and width.
	scales [4]float32
}

const detectionWidth = 6

func detect(c *call) id {
	options, err := flat.FlexNumbers(c.op.custom)
	check(err)
	count := func(name string) int { return int(min(max(options[name], 0), ir.MaxElements)) }
	d := detector{
		count("num_classes"), count("max_detections"), count("max_classes_per_detection"), cmp.Or(count("detections_per_class"), 100),
		options["use_regular_nms"] != 0, float32(options["nms_score_threshold"]), float32(options["nms_iou_threshold"]),
		[4]float32{float32(options["y_scale"]), float32(options["x_scale"]), float32(options["h_scale"]), float32(options["w_scale"])},
	}
	boxes, scores, anchors := c.ranked(0, 3), c.ranked(1, 3), c.ranked(2, 2)
	require(boxes[0] == 1 && boxes[2] >= 4 && scores[0] == 1 && scores[1] == boxes[1] && anchors.Equal(ir.Shape{boxes[1], 4}) &&
		d.classes > 0 && (scores[2] == d.classes || scores[2] == d.classes+1),
		"boxes %v, scores %v, anchors %v and %d classes do not go together", boxes, scores, anchors, d.classes)
	rows := times(d.most, d.perBox)
	table := c.Apply(d, c.x(0), c.x(1), c.x(2))
	found := c.Slice(table, 0, 0, rows)
	column := func(i int) id { return c.Reshape(c.At(found, 1, i), ir.Shape{1, rows}) }
	return c.give(c.Reshape(c.Slice(found, 1, 0, 4), ir.Shape{1, rows, 4}), column(4), column(5), c.Slice(c.At(table, 0, rows), 0, 0, 1))
}

func (detector) Name() string { return "Detect" }

func (d detector) Infer([]ir.Shape) ([]ir.Shape, error) {
	return []ir.Shape{{d.most*d.perBox + 1, detectionWidth}}, nil
}

func (detector) Grad(*ir.GradContext) {}

type detection struct {
	box, class int
	score      float32
}

func bestFirst(detections []detection) {
	slices.SortStableFunc(detections, func(a, b detection) int { return cmp.Compare(b.score, a.score) })
}

// detecting is a detector with its working memory.
type detecting struct {
	detector
	corners           [][4]float32
	candidates, found []detection
}

func (d detector) Bind(shapes []ir.Shape) func(out []float32, in [][]float32) error {
	s := &detecting{detector: d, corners: make([][4]float32, shapes[0][1])}
	return func(out []float32, in [][]float32) error {
		s.decode(in[0], shapes[0][2], in[2])
		clear(out)
		scoresOf := func(box int) []float32 { return in[1][(box+1)*shapes[1][2]-d.classes:][:d.classes] }
		if d.regular {
			s.byClass(out, scoresOf)
		} else {
			s.byBox(out, scoresOf)
		}
		out[len(out)-detectionWidth] = float32(len(s.found))
		return nil
	}
}

func (s *detecting) decode(boxes []float32, stride int, anchors []float32) {
	for i := range s.corners {
		box, anchor := boxes[i*stride:], anchors[4*i:]
		for axis := range 2 {
			centre := box[axis]/s.scales[axis]*anchor[2+axis] + anchor[axis]
			half := float32(math.Exp(float64(box[2+axis]/s.scales[2+axis]))) * anchor[2+axis] / 2
			s.corners[i][axis], s.corners[i][2+axis] = centre-half, centre+half
		}
	}
}

func (s *detecting) overlap(a, b int) float32 {
	areaA, areaB, shared := float32(1), float32(1), float32(1)
	for axis, p, q := 0, &s.corners[a], &s.corners[b]; axis < 2; axis++ {
		areaA, areaB = areaA*(p[2+axis]-p[axis]), areaB*(q[2+axis]-q[axis])
		shared *= max(min(p[2+axis], q[2+axis])-max(p[axis], q[axis]), 0)
	}
	if areaA <= 0 || areaB <= 0 {
		return 0
	}
	return shared / (areaA + areaB - shared)
}

// suppress adds up to most boxes to those found.
func (s *detecting) suppress(class, most int, score func(box int) float32) {
	s.candidates = s.candidates[:0]
	for box := range s.corners {
		if score := score(box); score >= s.leastScore {
			s.candidates = append(s.candidates, detection{box, class, score})
		}
	}
	bestFirst(s.candidates)
	first := len(s.found)
	for _, next := range s.candidates {
		if kept := s.found[first:]; len(kept) < most && !slices.ContainsFunc(kept, func(d detection) bool { return s.overlap(d.box, next.box) > s.mostOverlap }) {
			s.found = append(s.found, next)
		}
	}
}

func (s *detecting) write(out []float32, row int, d detection) {
	out = out[row*detectionWidth:]
	copy(out, s.corners[d.box][:])
	out[4], out[5] = float32(d.class), d.score
}

func (s *detecting) byClass(out []float32, scoresOf func(box int) []float32) {
	s.found = s.found[:0]
	for class := range s.classes {
		s.suppress(class, s.perClass, func(box int) float32 { return scoresOf(box)[class] })
		bestFirst(s.found)
		s.found = s.found[:min(len(s.found), s.most)]
	}
	for row, d := range s.found {
		s.write(out, row, d)
	}
}

// byBox suppresses by each box's best score, and gives the best classes of those that are left.
func (s *detecting) byBox(out []float32, scoresOf func(box int) []float32) {
	s.found = s.found[:0]
	s.suppress(0, s.most, func(box int) float32 { return slices.Max(scoresOf(box)) })
	for i, d := range s.found {
		s.candidates = s.candidates[:0]
		for class, score := range scoresOf(d.box) {
			s.candidates = append(s.candidates, detection{d.box, class, score})
		}
		bestFirst(s.candidates)
		for rank, best := range s.candidates[:min(s.perBox, s.classes)] {
			s.write(out, i*s.perBox+rank, best)
		}
	}
}
