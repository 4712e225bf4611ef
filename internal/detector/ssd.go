package detector

import (
	"errors"
	"slices"

	"github.com/hone/hone/ir"
	"github.com/hone/hone/tflite/metadata"
)

// ssd decodes a model that ends in TFLite_Detection_PostProcess, as SSDs and EfficientDet-Lite do.
type ssd struct {
	anchorHead
	// anchors is [N, 4]: a centre's y and x, a height and a width.
	anchors ir.OperandID
	// These are indices of the model's outputs, whose order depends on the converter.
	boxesOutput, classesOutput, scoresOutput, countOutput int
	// rowsPerBox is the number of rows that the outputs have for each detection, its best class first.
	rowsPerBox int
}

func recogniseSSD(t *tracer) (*Detector, error) {
	first, _ := t.origin(element{t.Outputs[0], 0})
	node := t.producer(first.operand)
	op, isSSD := node.Op.(ir.DetectBoxes)
	if !isSSD {
		return nil, errOtherFamily
	}
	s := &ssd{anchors: node.In[2], rowsPerBox: op.ClassesPerBox}
	if !s.findOutputs(t, first.operand) {
		return nil, errors.New("its outputs are not the four of its TFLite_Detection_PostProcess")
	}
	if op.PerClass {
		s.rowsPerBox = 1
	}
	scores := scoreTable{table: t.tableOf(node.In[1])}
	scores.first = scores.columns - op.Classes
	scores.background = scores.first > 0
	s.anchorHead = anchorHead{
		tracer: t, offsets: t.tableOf(node.In[0]), scores: scores, scales: op.Scales, exponential: true,
	}
	d, err := s.newDetector("SSD")
	if err != nil {
		return nil, err
	}
	if s.scores.activation == nil {
		return nil, errScores
	}
	d.decoder = s
	d.Limit = op.MaxDetections
	d.labels = metadata.LabelPlace{Output: s.classesOutput, ByValue: true}
	return d, nil
}

// findOutputs tells the outputs by where each starts in the result of the post-processing. It reports whether it has
// found all four.
func (s *ssd) findOutputs(t *tracer, result ir.OperandID) bool {
	starts := make([]element, len(t.Outputs))
	for i, output := range t.Outputs {
		starts[i], _ = t.origin(element{output, 0})
	}
	detections := t.tableOf(result)
	s.boxesOutput = slices.Index(starts, detections.at(0, 0))
	s.classesOutput = slices.Index(starts, detections.at(0, ir.DetectedClass))
	s.scoresOutput = slices.Index(starts, detections.at(0, ir.DetectedScore))
	s.countOutput = slices.Index(starts, detections.at(detections.rows-1, 0))
	if min(s.boxesOutput, s.classesOutput, s.scoresOutput, s.countOutput) < 0 {
		return false
	}
	size := func(output int) int { return t.Shape(t.Outputs[output]).Size() }
	rows := detections.rows - 1
	return len(starts) == 4 && size(s.boxesOutput) == 4*rows && min(size(s.classesOutput), size(s.scoresOutput)) == rows
}

func (s *ssd) decode(b *ir.Builder) (boxes, logits ir.OperandID) {
	return s.decodeAgainst(b, s.anchors)
}

func (s *ssd) read(found []Detection, outputs [][]float32, least float32) []Detection {
	scores := outputs[s.scoresOutput]
	rows := min(int(outputs[s.countOutput][0]+0.5)*s.rowsPerBox, len(scores))
	for row := 0; row < rows; row += s.rowsPerBox {
		if scores[row] >= least {
			box := outputs[s.boxesOutput][4*row:]
			class := min(int(outputs[s.classesOutput][row]+0.5), s.scores.classes()-1)
			found = append(found, Detection{[4]float32{box[1], box[0], box[3], box[2]}, class, scores[row]})
		}
	}
	return found
}
