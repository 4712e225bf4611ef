package detector

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/hone/hone/tflite"
	"github.com/hone/hone/tflite/metadata"
	"github.com/hone/hone/tflite/tuning"
)

// HeadRows turns a list of classes, each the old one that it continues or tflite.NewClass, into the rows of the model's
// new head. They differ only for a detector with a Grid, whose head is a classifier's with the background first.
func (d *Detector) HeadRows(classes []int) []int {
	if d.Grid == nil {
		return classes
	}
	rows := []int{0}
	for _, class := range classes {
		if class != tflite.NewClass {
			class++
		}
		rows = append(rows, class)
	}
	return rows
}

// WithClasses returns a copy of the file of a detector with boxes, or of one saved from that, with other classes. Each
// of rows is the old class that it continues, or tflite.NewClass. Until it is named, a new class has its number for a
// label.
func (d *Detector) WithClasses(file *tflite.File, data []byte, signature string, rows []int) ([]byte, error) {
	change := tuning.ClassChange{Classes: d.Classes, Rows: rows, NewBias: d.newBias, BackgroundBias: d.backgroundBias}
	keepsSome := slices.ContainsFunc(rows, func(row int) bool { return row != tflite.NewClass })
	if keepsSome {
		change.NewBias = rareBias // or else it would compete with the old classes for their objects
	}
	for _, l := range d.Layers {
		layer := tuning.ClassLayer{Operator: l.operator, Starts: slices.Sorted(slices.Values(l.starts))}
		if d.backgroundBias == silentBias || !keepsSome { // under a softmax, the old scores depend on the background
			layer.Backgrounds = l.backgrounds
		}
		change.Layers = append(change.Layers, layer)
	}
	changed, err := tuning.WithClasses(file, signature, change)
	if err != nil {
		return nil, fmt.Errorf("the detector's classes cannot be changed: %w", err)
	}
	changed, err = metadata.AddDecodedColumns(changed, len(rows)-d.Classes)
	if err != nil {
		return nil, err
	}
	old := d.Labels(data)
	if old == nil {
		return changed, nil
	}
	labels := make([]string, len(rows))
	for class, row := range rows {
		labels[class] = strconv.Itoa(class)
		if row != tflite.NewClass {
			labels[class] = old[row]
		}
	}
	return d.WithLabels(changed, labels)
}

// Labels returns the names that the file of a detector with boxes gives its classes, or nil.
func (d *Detector) Labels(data []byte) []string { return metadata.ReadClassNames(data, d.Classes) }

// WithLabels returns a copy of that file with other names, in each place that has the old ones.
func (d *Detector) WithLabels(data []byte, labels []string) ([]byte, error) {
	return metadata.WriteClassNames(data, d.Classes, labels, d.labels)
}
