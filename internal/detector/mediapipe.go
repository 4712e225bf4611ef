package detector

import (
	"errors"
	"math"

	"github.com/hone/hone/ir"
	"github.com/hone/hone/tflite/metadata"
)

// mediaPipe decodes a model that gives offsets and scores, and has its anchors in its metadata. Those of MediaPipe's
// Model Maker do, and its EfficientDets.
type mediaPipe struct {
	anchorHead
	anchors []float32
	// These are indices of the model's outputs.
	offsetsOutput, scoresOutput int
}

func recogniseMediaPipe(t *tracer) (*Detector, error) {
	if len(t.Outputs) != 2 {
		return nil, errOtherFamily
	}
	decoding, err := metadata.ReadDecoding(t.model.Data)
	if err != nil {
		return nil, err
	}
	if decoding == nil {
		return nil, errOtherFamily
	}
	m := &mediaPipe{anchors: decoding.Anchors, offsetsOutput: 1 - decoding.Scores, scoresOutput: decoding.Scores}
	m.anchorHead = anchorHead{
		tracer:      t,
		offsets:     t.tableOf(t.Outputs[m.offsetsOutput]),
		scores:      scoreTable{table: t.tableOf(t.Outputs[m.scoresOutput])},
		scales:      decoding.Scales,
		exponential: decoding.Exponential,
	}
	rows := m.scores.rows
	if m.offsets.rows != rows || len(m.anchors) != 4*rows || m.scores.columns != decoding.Columns {
		return nil, errors.New("the anchors and classes in its metadata do not fit its outputs")
	}
	// MediaPipe treats a background's column as any other, so only its label marks it.
	if startsWithBackground(metadata.ReadClassNames(t.model.Data, m.scores.columns)) {
		m.scores.first = 1
		m.scores.background = true
	}
	d, err := m.newDetector("MediaPipe")
	if err != nil {
		return nil, err
	}
	if givesLogits := m.scores.activation == nil; givesLogits != decoding.Sigmoid {
		return nil, errScores
	}
	d.decoder = m
	d.labels = metadata.LabelPlace{Output: m.scoresOutput}
	return d, nil
}

func (m *mediaPipe) decode(b *ir.Builder) (boxes, logits ir.OperandID) {
	return m.decodeAgainst(b, b.Constant(ir.Shape{m.offsets.rows, 4}, m.anchors))
}

func (m *mediaPipe) read(found []Detection, outputs [][]float32, least float32) []Detection {
	for row := range m.scores.rows {
		class, score := m.scores.best(outputs[m.scoresOutput], row)
		if m.scores.activation == nil {
			score = float32(1 / (1 + math.Exp(-float64(score))))
		}
		if score >= least {
			found = append(found, Detection{m.box(outputs[m.offsetsOutput][4*row:], m.anchors[4*row:]), class, score})
		}
	}
	return found
}
