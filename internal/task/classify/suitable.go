package classify

import (
	"errors"
	"fmt"
	"slices"

	"github.com/hone/hone/dataset"
	"github.com/hone/hone/internal/feed"
	"github.com/hone/hone/internal/setting"
	"github.com/hone/hone/internal/task"
	"github.com/hone/hone/ir/train"
)

// This file keeps a model that is no classifier from becoming one by accident.

// checkClassifier refuses to give one class a sample to a model that answers for each pixel, box or step. The user may
// still ask for a head on top of such an output.
func (t *Task) checkClassifier() error {
	model := t.network.Model
	v := model.Base()
	shape := v.OutputShape(0)
	isVector := shape.Size() == 1 || slices.Contains(shape, shape.Size())
	takesHead := !model.HasHead()
	wantsHead := t.headChoice() == task.Replace || t.endsInFeatureMap()
	if isVector || takesHead && wantsHead {
		return nil
	}
	problem := fmt.Sprintf("the model is no classifier: output %q has shape %v, with values for each pixel, box or "+
		"step. It trains on masks, boxes or arrays of such targets, and not on a class for each sample", v.Out[0].Name, shape)
	if !takesHead {
		return errors.New(problem)
	}
	return setting.Errorf("%s. To put a classifier on top of that output all the same, pass %v",
		problem, headSetting(task.Replace))
}

// checkClassesHaveOutput refuses named classes for a model with several outputs, such as a detector, unless the data
// has targets for one of them.
func (t *Task) checkClassesHaveOutput(fields []dataset.Field) error {
	v := t.network.Model.Base()
	hasClasses := slices.ContainsFunc(fields, func(field dataset.Field) bool { return field.Classes != nil })
	if len(v.Out) == 1 || !hasClasses {
		return nil
	}
	for output := range v.Out {
		if field, err := feed.TargetField(v, fields, output); field != nil || err != nil {
			return err
		}
	}
	return fmt.Errorf("the model is no classifier: it has %d outputs. It trains on an array of targets for each, "+
		"and not on a class for each sample", len(v.Out))
}

// endsInFeatureMap reports whether the model is a backbone without its pooling, as Keras's include_top=False gives.
// Such a map is deeper than it is wide, and its channels are a multiple of 8. A detector's grid has 5 or so more than
// its classes, and a segmenter's is far wider than deep.
func (t *Task) endsInFeatureMap() bool {
	const channelStep = 8
	v := t.network.Model.Base()
	shape := v.OutputShape(0)
	if t.oldHead().Count > 0 || len(shape) != 4 || slices.Contains(shape[1:], 1) {
		return false
	}
	channelsLast, channelsFirst := shape[3] > max(shape[1], shape[2]), shape[1] > max(shape[2], shape[3])
	return (channelsLast || channelsFirst) && slices.Max(shape[1:])%channelStep == 0
}

// checkNoAutoencoder refuses labels that would more likely mean "normal" and "anomalous", than the classes of a head
// that has one for each of the model's inputs.
func (t *Task) checkNoAutoencoder() error {
	v, head := t.network.Model.Base(), t.oldHead()
	builtInLoss := t.options.Choice.Loss != "" && t.options.Choice.Loss != train.Custom
	speaksOfClasses := builtInLoss || v.Final[0].Activation != nil || head.Labels != nil
	isAutoencoder := !speaksOfClasses && v.MayBeAutoencoder(head.Count)
	if t.headChoice() != task.Auto || !isAutoencoder {
		return nil
	}
	return setting.Errorf("the model looks like an autoencoder, which learns from normal samples without labels: "+
		"remove them, or make a classifier of it with %v or keep", headSetting(task.Replace))
}
