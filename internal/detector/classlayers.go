package detector

import (
	"errors"
	"fmt"
	"slices"

	"github.com/hone/hone/ir"
)

// This file traces a table of scores back to the rows of the filters that give them.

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
