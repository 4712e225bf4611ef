// Package segment is the task of giving each pixel of an image a class. It learns from masks, which reach the loss as
// one class index a pixel, and scores by intersection over union (IoU).
package segment

import (
	"errors"
	"fmt"
	"slices"

	"github.com/hone/hone/dataset"
	"github.com/hone/hone/internal/feed"
	"github.com/hone/hone/internal/imagelayout"
	"github.com/hone/hone/internal/modelfile"
	"github.com/hone/hone/internal/network"
	"github.com/hone/hone/internal/setting"
	"github.com/hone/hone/internal/task"
	"github.com/hone/hone/ir"
	"github.com/hone/hone/ir/train"
)

// The default recipe's constants for this task. They were tuned on the models and photos of docs/segmentation.md.
const (
	// BatchSize is small, as each photo has thousands of labelled pixels.
	BatchSize = 4
	// A run sees about photosPerRun, within the bounds on its epochs. Of photos that have more pixels than
	// pixelsPerPhoto it sees fewer, in proportion, so that it takes no longer.
	photosPerRun, pixelsPerPhoto = 5400, 257 * 257
	minEpochs, maxEpochs         = 5, 100
	rateFactor                   = 0.3
)

// Options is what the user says of the task.
type Options struct {
	Choice task.LossChoice
	// Chosen says that the user has asked for this task.
	Chosen bool
	Head   task.HeadChoice
	// Classes, if not nil, fixes the data's classes in order.
	Classes []string
	// Positive names the classes that a single sigmoid stands for, with commas between them.
	Positive  string
	BatchSize int
	// BindInputs returns all of a data set's samples, for the model to answer.
	BindInputs func(dataset.Dataset) (feed.Subset, error)
}

// Task is semantic segmentation.
type Task struct {
	task.Base
	network *network.Network
	options Options
	// adapted says that the head has been adapted to some data, so that it is not replaced a second time.
	adapted bool
	// positiveIsOwnLabel says that the options name what the model's single channel stood for already.
	positiveIsOwnLabel bool
}

// New returns the task. If the options fix the classes and [Task.TakesClasses], it adapts the head to them at once.
func New(n *network.Network, options Options) (*Task, error) {
	t := &Task{network: n, options: options}
	if options.Chosen {
		if _, err := ClassMapOf(n.Model.Base()); err != nil {
			return nil, err
		}
	}
	t.adoptPositive()
	if options.Classes == nil || !t.TakesClasses() {
		return t, nil
	}
	return t, t.adaptToFixedClasses()
}

// ClassMapOf returns a model's only output as a class map, or says why it is none.
func ClassMapOf(v *modelfile.Variant) (modelfile.ClassMap, error) {
	if len(v.Out) != 1 {
		return modelfile.ClassMap{}, setting.Errorf("a segmenter has one output, and the model has %d: "+
			"if one of them is a mask, choose it with %v", len(v.Out), setting.Config("Outputs"))
	}
	if err := v.CheckOutput(0); err != nil {
		return modelfile.ClassMap{}, err
	}
	m, found := v.ClassMap(0)
	if !found {
		return m, fmt.Errorf("the model is no segmenter: its output has shape %v, which is no grid of classes over "+
			"an input of shape %v", v.OutputShape(0), v.InputShape(0))
	}
	return m, nil
}

// TakesClasses reports whether class indices and fixed classes are for this task even with no masks to show it. Package
// classify serves them where the classes lie along the output's last axis, unless the model was tuned on masks.
func (t *Task) TakesClasses() bool {
	model := t.network.Model
	m, err := ClassMapOf(model.Base())
	if err != nil {
		return false
	}
	unlikeClassifier := m.ArgMax || m.ChannelsFirst || m.Channels == 1 && t.options.Classes != nil
	return t.options.Chosen || model.MaskLevels(0) != nil || unlikeClassifier && Recognizes(model)
}

// CompleteFormat implements [task.Task].
func (t *Task) CompleteFormat(media dataset.Media, format *dataset.Format) {
	if media.Kind() == dataset.Images {
		CompleteFormat(t.network.Model, format)
	}
}

// CompleteFormat gives masks the size of a model's grid. Where the format leaves the scaling open, MediaPipe's
// segmenters get pixels from 0 to 1, as all its graphs give them.
func CompleteFormat(model *modelfile.Model, format *dataset.Format) {
	m, err := ClassMapOf(model.Base())
	if err != nil {
		return
	}
	format.MaskHeight, format.MaskWidth = m.Height, m.Width
	if len(format.Mean) == 0 && isMediaPipes(model) {
		format.Mean, format.Std = []float32{0}, []float32{255}
	}
}

// Owns implements [task.Task].
func (t *Task) Owns(data dataset.Dataset) bool {
	if t.options.Chosen || HasMasks(data) {
		return true
	}
	v := t.network.Model.Base()
	field, err := feed.TargetField(v, data.Fields(), 0)
	return err == nil && field != nil && t.takes(v, field)
}

// HasMasks reports whether a data set says that its targets are masks.
func HasMasks(data dataset.Dataset) bool {
	return slices.ContainsFunc(data.Fields(), func(f dataset.Field) bool { return f.Annotation == dataset.Masks })
}

// takes reports whether a field that is not marked as masks holds them. Fractions for a single channel do not.
func (t *Task) takes(v *modelfile.Variant, field *feed.Field) bool {
	m, err := ClassMapOf(v)
	if err != nil || field.IsInput || !field.Fits(ir.Shape{m.Height, m.Width}) {
		return false
	}
	holdsClasses := t.options.Chosen || field.Integer || m.Channels > 1
	return holdsClasses && t.TakesClasses()
}

// Loss implements [task.Task].
func (t *Task) Loss(v *modelfile.Variant, _ int) train.Loss {
	m, err := ClassMapOf(v)
	if err != nil || !t.options.Chosen && !Recognizes(t.network.Model) {
		return ""
	}
	loss, _ := t.lossFor(m) // binding reports the error
	return loss
}

// lossFor returns the sparse form of the user's cross-entropy, or of the one that suits the model's activation.
func (t *Task) lossFor(m modelfile.ClassMap) (train.Loss, error) {
	own := train.CCE
	if m.Channels == 1 || m.Final.Activation == ir.Op(ir.Logistic) {
		own = train.BCE
	}
	choice := t.options.Choice
	loss := choice.Or(own)
	switch {
	case loss == train.Custom && choice.TargetShape != nil && choice.TargetShape.Size() == m.Pixels():
		return loss, nil
	case loss == train.Custom:
		return "", fmt.Errorf("a custom loss on masks needs the target shape %v", ir.Shape{m.Height, m.Width})
	case loss != own && (loss != train.BCE || m.Final.Activation != nil):
		return "", setting.Invalidf("this model trains on masks with the loss %s, and not %s: leave out %v",
			own, loss, setting.Config("Loss"))
	}
	return loss.Sparse(m.ChannelsFirst), nil
}

// Bind implements [task.Task].
func (t *Task) Bind(binding *feed.Binding) error {
	v, field := binding.Variant, binding.Fields[0]
	areMasks := binding.Data != nil && HasMasks(binding.Data)
	if !areMasks && (field == nil || !t.options.Chosen && !t.takes(v, field)) {
		return nil
	}
	m, err := ClassMapOf(v)
	if err != nil {
		return err
	}
	if err := checkField(m, field); err != nil {
		return err
	}
	loss, err := t.lossFor(m)
	if err != nil {
		return err
	}
	encoder := indexEncoder(m.Classes())
	if binding.Data != nil {
		encoder, err = t.encoderFor(m, binding.Data, field)
		if err != nil {
			return err
		}
	}
	binding.Targets[0] = feed.Target{
		Name: field.Name, Source: field.Source.Raw(), Size: m.Pixels(),
		Task: "segment", Loss: loss, Encoder: encoder, Augment: true,
		NewScorer: func() feed.Scorer { return newOverlap(m) },
		Tuning:    t.tuning(v),
	}
	return nil
}

func (t *Task) tuning(v *modelfile.Variant) feed.Tuning {
	image, _ := imagelayout.Of(v.InputShape(0)) // as the model has a class map
	photos := photosPerRun * pixelsPerPhoto / max(image.Height*image.Width, pixelsPerPhoto)
	return feed.Tuning{
		Steps: max(photos/t.options.BatchSize, 1), MinEpochs: minEpochs, MaxEpochs: maxEpochs, RateFactor: rateFactor,
	}
}

var errNoMasks = errors.New("the data has no masks: a segmenter needs the folders images and masks, " +
	"or an array y with a class for each pixel")

// checkField says why a field, which may be nil, holds no masks for a class map.
func checkField(m modelfile.ClassMap, field *feed.Field) error {
	grid := ir.Shape{m.Height, m.Width}
	switch {
	case field == nil || field.Shape.Size() == 1:
		return errNoMasks
	case !field.Fits(grid):
		return fmt.Errorf("%s has samples of shape %v, but the model's masks have shape %v", field.Name, field.Shape, grid)
	}
	return nil
}

// encoderFor maps a field's levels to the head's classes as they are.
func (t *Task) encoderFor(m modelfile.ClassMap, data dataset.Dataset, field *feed.Field) (encoder, error) {
	levels, err := t.levelsOf(m, data, field)
	if err != nil {
		return nil, err
	}
	classes, err := t.match(m, levels)
	if err != nil {
		return nil, err
	}
	return levels.encoder(classes), nil
}

// ClassesFor returns the head's class, or dataset.NoClass, for each class of a data set of masks.
func (t *Task) ClassesFor(data dataset.Dataset) ([]int, error) {
	m, levels, err := t.masksOf(data)
	if err != nil {
		return nil, err
	}
	classes, err := t.match(m, levels)
	var byValue []int
	for i, class := range classes {
		for len(byValue) < levels[i].value {
			byValue = append(byValue, dataset.NoClass)
		}
		byValue = append(byValue, class)
	}
	return byValue, err
}

// masksOf returns the model's class map, and the levels of a data set's masks.
func (t *Task) masksOf(data dataset.Dataset) (modelfile.ClassMap, levels, error) {
	v, err := t.variantFor(data)
	if err != nil {
		return modelfile.ClassMap{}, nil, err
	}
	m, err := ClassMapOf(v)
	if err != nil {
		return m, nil, err
	}
	field, err := feed.TargetField(v, data.Fields(), 0)
	if err != nil {
		return m, nil, err
	}
	if err := checkField(m, field); err != nil {
		return m, nil, err
	}
	found, err := t.levelsOf(m, data, field)
	return m, found, err
}

// levelsOf returns the levels of a field, with all that is needed to match them.
func (t *Task) levelsOf(m modelfile.ClassMap, data dataset.Dataset, field *feed.Field) (levels, error) {
	ls, err := readLevels(data, field)
	if err != nil {
		return nil, err
	}
	if t.options.Classes != nil {
		if err := nameByFixed(ls, t.options.Classes); err != nil {
			return nil, err
		}
	}
	if m.Channels == 1 {
		err = ls.countEdges(m, data, field)
	}
	return ls, err
}

// variantFor returns the model's graph for a data set, whose samples may decide its shapes.
func (t *Task) variantFor(data dataset.Dataset) (*modelfile.Variant, error) {
	if _, err := ClassMapOf(t.network.Model.Base()); err != nil {
		return nil, err
	}
	samples, err := t.options.BindInputs(data)
	if err != nil {
		return nil, err
	}
	return samples.Loader.Variant, nil
}
