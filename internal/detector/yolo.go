package detector

import (
	"cmp"

	"github.com/hone/hone/ir"
	"github.com/hone/hone/tflite/metadata"
)

// yolo decodes a model that computes its own boxes, and leaves suppression to the application. The boxes are the first
// four columns of an output. The scores follow them or are a second output, with YOLOv5's objectness in front.
type yolo struct {
	tracer *tracer
	boxes  table
	form   boxForm
	scores scoreTable
	// objectness says that the column before the classes multiplies their scores.
	objectness bool
	// These are indices of the model's outputs, and may be equal.
	boxesOutput, scoresOutput int
}

func recogniseYOLO(t *tracer) (*Detector, error) {
	var refusal error
	for _, y := range yoloReadings(t) {
		if _, activation := t.origin(y.scores.at(0, y.scores.first)); !isSigmoid(activation) {
			continue
		}
		d, err := y.newDetector()
		if err == nil {
			return d, nil
		}
		refusal = cmp.Or(refusal, err)
	}
	return nil, cmp.Or(refusal, errOtherFamily)
}

// yoloReadings lists the ways in which the outputs' shapes could be a YOLO's, the likeliest first.
func yoloReadings(t *tracer) (readings []*yolo) {
	if len(t.Outputs) > 2 {
		return nil
	}
	for boxesOutput, id := range t.Outputs {
		scoresOutput := len(t.Outputs) - 1 - boxesOutput
		for _, boxes := range orientations(t, id) {
			y := yolo{tracer: t, boxes: boxes, boxesOutput: boxesOutput, scoresOutput: scoresOutput}
			for _, scores := range orientations(t, t.Outputs[scoresOutput]) {
				reading := y
				reading.scores.table = scores
				switch {
				case scores == boxes && boxes.columns > 4:
					reading.scores.first = 4
				case scoresOutput == boxesOutput || boxes.columns != 4 || scores.rows != boxes.rows:
					continue
				}
				readings = append(readings, &reading)
			}
		}
	}
	return readings
}

// orientations returns the two tables that an operand of shape [1, a, b] may be, the one with more rows first.
func orientations(t *tracer, id ir.OperandID) []table {
	if shape := t.Shape(id); len(shape) != 3 || shape[0] != 1 {
		return nil
	}
	tall := t.tableOf(id)
	if tall.rows < tall.columns {
		tall = tall.transpose()
	}
	return []table{tall, tall.transpose()}
}

func (y *yolo) newDetector() (*Detector, error) {
	t := y.tracer
	family := "YOLOv8/YOLO11"
	if y.hasObjectness() {
		family = "YOLOv5"
		y.objectness = true
		y.scores.first++
	}
	d, err := t.newDetector(family, &y.scores)
	if err != nil {
		return nil, err
	}
	if !isSigmoid(y.scores.activation) {
		return nil, errScores
	}
	y.form, err = t.findBoxForm(y.boxes)
	if err != nil {
		return nil, err
	}
	if y.objectness {
		d.newBias = 0 // the objectness already makes scores rare
	}
	d.decoder = y
	d.Pixels = unitPixels
	d.Letterbox = true
	d.Extent = max(y.form.width, y.form.height)
	d.labels = metadata.LabelPlace{ImageSize: []int{t.height, t.width}}
	return d, nil
}

// hasObjectness reports whether the first score is not a class's. A layer of classes alone starts with the first
// class, where an objectness follows the rows of a box, or has a layer to itself.
func (y *yolo) hasObjectness() bool {
	if y.scores.classes() < 2 {
		return false
	}
	t := y.tracer
	first, _ := t.origin(y.scores.at(0, y.scores.first))
	second, _ := t.origin(y.scores.at(0, y.scores.first+1))
	return first.operand != second.operand || first.index%t.Shape(first.operand).Last() == 4
}

func (y *yolo) decode(b *ir.Builder) (boxes, logits ir.OperandID) {
	raw := y.tracer.logitsOf(b, y.boxes.operand)
	boxes = y.form.decode(b, y.boxes.slice(b, raw, 0, 4))
	if y.scoresOutput != y.boxesOutput {
		raw = y.tracer.logitsOf(b, y.scores.operand)
	}
	logits = y.scores.logits(b, raw)
	if !y.objectness {
		return boxes, logits
	}
	minusLogSigmoid := func(x ir.OperandID) ir.OperandID { return b.Apply(ir.Softplus, b.Scale(x, -1)) }
	objectness := y.scores.slice(b, raw, y.scores.first-1, y.scores.first)
	minusLogScores := b.Apply(ir.Add, minusLogSigmoid(logits), minusLogSigmoid(objectness))
	return boxes, logOdds(b, b.Scale(minusLogScores, -1))
}

func (y *yolo) read(found []Detection, outputs [][]float32, least float32) []Detection {
	scores := outputs[y.scoresOutput]
	for row := range y.scores.rows {
		class, score := y.scores.best(scores, row)
		if y.objectness {
			score *= scores[y.scores.at(row, y.scores.first-1).index]
		}
		if score >= least {
			var columns [4]float32
			for i := range columns {
				columns[i] = outputs[y.boxesOutput][y.boxes.at(row, i).index]
			}
			found = append(found, Detection{y.form.box(columns), class, score})
		}
	}
	return found
}
