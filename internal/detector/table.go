package detector

import (
	"errors"
	"fmt"
	"slices"

	"github.com/hone/hone/ir"
)

// table is an operand read as a row for each prediction: [1, rows, columns], or [1, columns, rows] if it is transposed.
type table struct {
	operand       ir.OperandID
	rows, columns int
	transposed    bool
}

// tableOf reads an operand as a table with its columns last.
func (t *tracer) tableOf(id ir.OperandID) table {
	shape := t.Shape(id)
	return table{operand: id, rows: shape.Size() / shape.Last(), columns: shape.Last()}
}

func (t table) transpose() table { return table{t.operand, t.columns, t.rows, !t.transposed} }

// at returns one of the table's elements.
func (t table) at(row, column int) element {
	if t.transposed {
		return element{t.operand, column*t.rows + row}
	}
	return element{t.operand, row*t.columns + column}
}

// slice takes some columns from x, which has the table's shape. The result is [rows, end - start].
func (t table) slice(b *ir.Builder, x ir.OperandID, start, end int) ir.OperandID {
	if t.transposed {
		return b.Transpose(b.Slice(b.Reshape(x, ir.Shape{t.columns, t.rows}), 0, start, end), 1, 0)
	}
	return b.Slice(b.Reshape(x, ir.Shape{t.rows, t.columns}), 1, start, end)
}

// scoreTable is a table whose last columns, from first on, are the classes' scores.
type scoreTable struct {
	table
	first int
	// background says that the column before those is a background's.
	background bool
	// activation is the sigmoid or the softmax that has made the scores, or nil if they are logits.
	activation ir.Op
}

func (s scoreTable) classes() int { return s.columns - s.first }

// best returns a row's best class and its score.
func (s scoreTable) best(values []float32, row int) (class int, score float32) {
	score = values[s.at(row, s.first).index]
	for column := s.first + 1; column < s.columns; column++ {
		if x := values[s.at(row, column).index]; x > score {
			class, score = column-s.first, x
		}
	}
	return class, score
}

// logits turns x, the table before its activation, into [rows, classes] whose sigmoids are the scores.
func (s scoreTable) logits(b *ir.Builder, x ir.OperandID) ir.OperandID {
	if !isSoftmax(s.activation) {
		return s.slice(b, x, s.first, s.columns)
	}
	logScores := b.Apply(ir.LogSoftmax{}, s.slice(b, x, 0, s.columns))
	return logOdds(b, b.Slice(logScores, 1, s.first, s.columns))
}

// logOdds turns log p into log(p / (1 - p)).
func logOdds(b *ir.Builder, logScores ir.OperandID) ir.OperandID {
	const justAboveOne = 1 + 1e-6 // keeps the logarithm finite
	rest := b.Apply(ir.Sub, b.Scalar(justAboveOne), b.Apply(ir.Exp, logScores))
	return b.Apply(ir.Sub, logScores, b.Apply(ir.Log, rest))
}

var errScores = errors.New("not all of its scores are a convolution's channels after one sigmoid or softmax, " +
	"as keypoints, angles and the coefficients of masks are not")

// newDetector traces the scores of each prediction to the rows of a filter, and fills in their activation.
func (t *tracer) newDetector(family string, scores *scoreTable) (*Detector, error) {
	if scores.rows > maxPredictions {
		return nil, fmt.Errorf("its %d predictions are past the limit of %d", scores.rows, maxPredictions)
	}
	d := &Detector{Family: family, Classes: scores.classes(), Predictions: scores.rows, newBias: rareBias}
	_, scores.activation = t.origin(scores.at(0, scores.first))
	layers := map[ir.OperandID]int{}
	for row := range scores.rows {
		first, activation := t.origin(scores.at(row, scores.first))
		if !t.isLayer(first.operand) || activation != scores.activation {
			return nil, errScores
		}
		if _, known := layers[first.operand]; !known {
			layers[first.operand] = len(d.Layers)
			d.Layers = append(d.Layers, t.newClassLayer(first.operand))
		}
		layer := &d.Layers[layers[first.operand]]
		start := first.index % len(layer.Classes)
		if layer.Classes[start] == 0 { // another cell has shown this anchor's rows
			continue
		}
		if !t.areConsecutive(*scores, row) || !layer.addAnchor(start, *scores) {
			return nil, errScores
		}
	}
	return d, nil
}

// isLayer reports whether an operand is the result of a layer that has a row of its filter for each channel.
func (t *tracer) isLayer(id ir.OperandID) bool {
	node := t.producer(id)
	switch node.Op.(type) {
	case ir.Conv2D, ir.FullyConnected:
		return t.Scope(node.In[ir.LayerFilter]) == ir.Shared
	}
	return false
}

func (t *tracer) newClassLayer(result ir.OperandID) ClassLayer {
	node := t.producer(result)
	return ClassLayer{
		Filter:   node.In[ir.LayerFilter],
		Bias:     node.Input(ir.LayerBias),
		Result:   result,
		Classes:  slices.Repeat([]int{NoClass}, t.Shape(result).Last()),
		operator: node.Source.Index,
	}
}

// areConsecutive reports whether a row's scores, with any background, are neighbours in one operand.
func (t *tracer) areConsecutive(scores scoreTable, row int) bool {
	from := scores.first
	if scores.background {
		from--
	}
	first, _ := t.origin(scores.at(row, from))
	for column := from; column < scores.columns; column++ {
		source, activation := t.origin(scores.at(row, column))
		if activation != scores.activation || source != (element{first.operand, first.index + column - from}) {
			return false
		}
	}
	return true
}

// addAnchor records that the rows from start on give the classes. It reports whether those rows exist and were free.
func (l *ClassLayer) addAnchor(start int, scores scoreTable) bool {
	end := start + scores.classes()
	if end > len(l.Classes) || slices.Max(l.Classes[start:end]) != NoClass {
		return false
	}
	for class := range scores.classes() {
		l.Classes[start+class] = class
	}
	l.starts = append(l.starts, start)
	if scores.background {
		l.backgrounds = append(l.backgrounds, start-1)
	}
	return start > 0 || !scores.background
}

// corners turns centres and sizes, each [N, 2] with x first, into boxes.
func corners(b *ir.Builder, centres, sizes ir.OperandID) ir.OperandID {
	half := b.Scale(sizes, 0.5)
	return b.Concat(1, b.Apply(ir.Sub, centres, half), b.Apply(ir.Add, centres, half))
}

// boxAround is [corners] for one box.
func boxAround(x, y, width, height float32) [4]float32 {
	return [4]float32{x - width/2, y - height/2, x + width/2, y + height/2}
}
