// Package detect is the task of finding objects in photos. It sees a model only as boxes and class logits, through
// package detector, so one loss trains every family. It scores by mean average precision.
package detect

import (
	"errors"
	"fmt"

	"github.com/hone/hone/dataset"
	"github.com/hone/hone/internal/detector"
	"github.com/hone/hone/internal/feed"
	"github.com/hone/hone/internal/modelfile"
	"github.com/hone/hone/internal/network"
	"github.com/hone/hone/internal/seq"
	"github.com/hone/hone/internal/setting"
	"github.com/hone/hone/internal/task"
)

// Name is the task's name.
const Name = "detect"

// BatchSize is the default for detectors.
const BatchSize = 8

// The default recipe's constants, tuned on YOLOv8n and SSD MobileNetV1 with blood cells. A run that distils is shorter
// and gentler, as the old classes stray with every step.
var (
	tuning          = feed.Tuning{Steps: 660, MinEpochs: 5, MaxEpochs: 100}
	distilledTuning = feed.Tuning{Steps: 330, MinEpochs: 5, MaxEpochs: 50, RateFactor: 0.5}
)

// Options is what the user says of detection.
type Options struct {
	// Chosen says that the user has named this task, so that a model or data which does not suit it is an error.
	Chosen bool
	Choice task.LossChoice
	Head   task.HeadChoice
	// Classes, if not nil, fixes the data's classes in order.
	Classes []string
	// LabelFile is the list of classes that lies beside the model.
	LabelFile modelfile.LabelFile
	// Protect distils the classes of which the data has no box.
	Protect bool
	// MinScore is as for [NewFinder].
	MinScore float32
}

// Task is object detection.
type Task struct {
	task.Base
	network *network.Network
	options Options
	// certain says that the model can be nothing but a detector, or that the user has said so.
	certain bool
	// adapted says that the head has been adapted to some data, so that it is not replaced a second time.
	adapted bool
	// distilled is as for [newView], and goes with the model's view.
	distilled []float32
}

// IsCertain reports whether a model is to be taken for a detector before any data is known. chosen is as in [Options].
func IsCertain(model *modelfile.Model, chosen bool) bool {
	d, err := model.Base().Detector()
	return err == nil && (chosen || d.Grid == nil)
}

// New returns the task. If the model is certainly a detector and the options fix the classes, it adapts the head to
// them at once.
func New(n *network.Network, options Options) (*Task, error) {
	t := &Task{network: n, options: options, certain: IsCertain(n.Model, options.Chosen)}
	if _, err := t.detector(); err != nil && options.Chosen {
		return nil, err
	}
	if !t.certain {
		return t, nil
	}
	if options.Classes == nil {
		t.distil(nil)
		return t, nil
	}
	if err := t.adaptToNames(options.Classes); err != nil {
		return nil, err
	}
	t.distil(t.classes().Find(options.Classes))
	return t, nil
}

func (t *Task) detector() (*detector.Detector, error) { return t.network.Model.Base().Detector() }

// boxesField returns the index of a data set's boxes, or -1. data may be nil.
func boxesField(data dataset.Dataset) int {
	if data == nil {
		return -1
	}
	for index, field := range data.Fields() {
		if field.Annotation == dataset.Boxes {
			return index
		}
	}
	return -1
}

// CheckModel says why a model cannot learn from the boxes of some data. It is nil if it can, or if there are none.
func CheckModel(model *modelfile.Model, data dataset.Dataset) error {
	if _, err := model.Base().Detector(); err != nil && boxesField(data) >= 0 {
		return fmt.Errorf("the data has boxes, but %w", err)
	}
	return nil
}

// Owns implements [task.Task].
func (t *Task) Owns(data dataset.Dataset) bool { return t.certain || boxesField(data) >= 0 }

var errNoBoxes = errors.New("the model is a detector, and the data has no boxes: give it photos with Pascal VOC, " +
	"YOLO or COCO annotations")

// Bind implements [task.Task]. It takes the whole model if the data has boxes.
func (t *Task) Bind(binding *feed.Binding) error {
	field, err := t.fieldOf(binding)
	if field == nil || err != nil {
		return err
	}
	if t.options.Choice.Loss != "" {
		return setting.Invalidf("a detector has a loss of its own: leave out %v", setting.Config("Loss"))
	}
	if err := CheckModel(t.network.Model, binding.Data); err != nil {
		return err
	}
	d, err := binding.Variant.Detector()
	if err != nil {
		return err
	}
	encoder, err := t.encoderFor(field)
	if err != nil {
		return err
	}
	model := t.network.Model
	if model.View() == nil {
		t.distil(nil)
	}
	viewed, err := model.Viewed(binding.Variant)
	if err != nil {
		return err
	}
	var sizes []int
	for output := range binding.Variant.Outputs {
		sizes = append(sizes, binding.Variant.OutputShape(output).Size())
	}
	finder, data := NewFinder(d, t.options.MinScore), binding.Data
	target := feed.Target{
		Task: Name, Name: field.Name, Source: field.Source, Size: targetSize, Loss: Loss, Encoder: encoder,
		NewScorer: func() feed.Scorer { return newScorer(finder, sizes, data, encoder.classes) },
		Augment:   true, Tuning: tuning,
	}
	if t.distilled != nil {
		target.Tuning = distilledTuning
	}
	binding.TakeAll(viewed, field, target)
	return nil
}

// fieldOf returns the field of a binding that has boxes. It is nil if the binding is for another task.
func (t *Task) fieldOf(binding *feed.Binding) (*feed.Field, error) {
	if binding.Data == nil {
		return t.sliceOf(binding)
	}
	fields := binding.Data.Fields()
	if index := boxesField(binding.Data); index >= 0 {
		field := fields[index]
		return &feed.Field{
			Name: fmt.Sprintf("array %q", field.Name), Source: feed.Source{Field: index},
			Shape: field.Shape, Classes: field.Classes,
		}, field.Err
	}
	arePhotos := fields[0].Decoded
	if t.options.Chosen || t.certain && arePhotos {
		return nil, errNoBoxes
	}
	return nil, nil
}

// sliceOf returns a caller's first target, unless that is meant for the first output as it is.
func (t *Task) sliceOf(binding *feed.Binding) (*feed.Field, error) {
	field := binding.Fields[0]
	if !t.certain || !binding.HasFields() {
		return nil, nil
	}
	d, _ := t.detector()
	areRows := field != nil && field.Shape.Size()%dataset.BoxValues == 0
	fitsOutput := areRows && d.Limit == 0 && field.Fits(t.options.Choice.ShapeOf(binding.Variant, 0))
	switch {
	case areRows && (t.options.Chosen || !fitsOutput):
		return field, nil
	case t.options.Chosen:
		return nil, fmt.Errorf("a detector's first target has its boxes: as many rows for each sample, "+
			"each with a class, or %d in a spare row, and x1, y1, x2, y2", dataset.NoClass)
	}
	return nil, nil
}

// encoderFor checks a field's shape, and finds the model's class for each of its own.
func (t *Task) encoderFor(field *feed.Field) (encoder, error) {
	e := encoder{rows: field.Shape.Size() / dataset.BoxValues, names: t.namesOf(field.Classes)}
	switch {
	case !field.Flat && (len(field.Shape) != 2 || field.Shape.Last() != dataset.BoxValues):
		return e, fmt.Errorf("%s has samples of shape %v, and boxes are rows of %d values",
			field.Name, field.Shape, dataset.BoxValues)
	case e.rows > MaxBoxes:
		return e, fmt.Errorf("a photo has %d boxes, and the limit is %d: cut it into tiles", e.rows, MaxBoxes)
	}
	own := t.classes()
	if e.names == nil {
		e.classes = seq.Ints(own.Count)
		return e, nil
	}
	e.classes = own.Find(e.names)
	for i, class := range e.classes {
		if class == feed.NoClass && own.Labels == nil {
			return e, own.Lacks(e.names[i])
		}
	}
	return e, nil
}

// namesOf returns the names that a field's class indices stand for, or nil if they are the model's own.
func (t *Task) namesOf(fieldClasses []string) []string {
	if fieldClasses != nil {
		return fieldClasses
	}
	return t.options.Classes
}
