// Package classify is the task of telling classes apart: one for each sample, one for each position in an array of
// class indices, or several independent labels. It adapts the model's head to the data's classes, and scores by
// accuracy.
package classify

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/hone/hone/internal/feed"
	"github.com/hone/hone/internal/loop"
	"github.com/hone/hone/internal/modelfile"
	"github.com/hone/hone/internal/network"
	"github.com/hone/hone/internal/setting"
	"github.com/hone/hone/internal/task"
	"github.com/hone/hone/ir"
	"github.com/hone/hone/ir/train"
)

// Kind is the user's word on what the classes are.
type Kind int

// The kinds.
const (
	// AnyKind leaves that to the model and the data, which may also show that an output has no classes.
	AnyKind Kind = iota
	// SingleLabel gives a sample one class, and MultiLabel any number of independent labels.
	SingleLabel
	MultiLabel
)

// Options is what the user says of classes.
type Options struct {
	Choice task.LossChoice
	Kind   Kind
	Head   task.HeadChoice
	// Classes, if not nil, fixes the data's classes in order.
	Classes []string
	// LabelFile is the list of classes that lies beside the model.
	LabelFile modelfile.LabelFile
	// Positive names the class that a single sigmoid stands for.
	Positive string
}

// Task is classification.
type Task struct {
	task.Base
	network *network.Network
	options Options
	// adapted says that the head has been adapted to some data, so that it is not replaced a second time.
	adapted bool
}

// New returns the task. If the options fix the classes, it adapts the head to them at once.
func New(n *network.Network, options Options) (*Task, error) {
	t := &Task{network: n, options: options}
	if options.Classes == nil {
		return t, nil
	}
	if err := t.checkOneHead(); err != nil {
		return nil, err
	}
	return t, t.adaptToNames(options.Classes)
}

// Loss implements [task.Task]: categorical cross-entropy after a softmax, and binary after a sigmoid or for
// independent labels.
func (t *Task) Loss(v *modelfile.Variant, output int) train.Loss {
	choice := t.options.Choice
	switch {
	case v.EndsInSoftmax(output):
		return choice.Or(train.CCE)
	case v.Final[output].Activation != nil, t.isMultiLabel(output):
		return choice.Or(train.BCE)
	case t.options.Kind == SingleLabel && v.Classes(output) == 1:
		return choice.Or(train.BCE)
	case t.options.Kind == SingleLabel:
		return choice.Or(train.CCE)
	case choice.Loss.IsCrossEntropy():
		return choice.Loss
	}
	return ""
}

// Bind implements [task.Task]. It takes an output if its final activation, the user's loss or its field speaks of
// classes.
func (t *Task) Bind(binding *feed.Binding) error {
	v := binding.Variant
	for output, field := range binding.Open {
		t.adoptLabelFile(field.Classes)
		var err error
		switch {
		case t.options.Kind == MultiLabel && v.EndsInSoftmax(output):
			err = fmt.Errorf("output %q ends in a softmax, which gives a sample one class and never several labels",
				v.Out[output].Name)
		case field.Fits(t.options.Choice.ShapeOf(v, output)):
			if t.Loss(v, output) != "" || field.Classes != nil {
				binding.Targets[output], err = t.scoresTarget(v, output, field)
			}
		case t.holdsClassIndices(v, output, field):
			binding.Targets[output], err = t.classIndicesTarget(v, output, field)
		}
		if err != nil {
			return err
		}
		if target := &binding.Targets[output]; target.Loss != "" {
			target.Task = task.NameFor(field, kindName(target, v.Classes(output)))
			markOneClass(target, len(v.Outputs) == 1)
		}
	}
	return nil
}

func kindName(target *feed.Target, classes int) string {
	if target.Loss == train.BCE && classes > 1 {
		return "multilabel"
	}
	return "classify"
}

// markOneClass says so in a target that is one row of scores. The images of a model that gives nothing else are
// augmented by default.
func markOneClass(target *feed.Target, onlyOutput bool) {
	if metric, scored := target.Metric.(*accuracy); scored && target.Size == metric.classes {
		target.ClassOf = trueClass
		target.Classes = max(metric.classes, 2) // a single sigmoid has a negative and a positive class
		target.Augment = onlyOutput
	}
}

// Check implements [task.Task]. It refuses data for a single sigmoid that has only positives, or only negatives, unless
// something stands for the rest: class statistics, or the other boards that imported weights come from.
func (t *Task) Check(control loop.Control, samples feed.Subset, histogram task.Histogram) error {
	t.noteGuess(samples.Loader)
	absent := slices.Index(histogram.Counts, 0)
	isMadeUpFor := histogram.Remembered || t.network.Weights.Imported()
	switch {
	case absent < 0 || !samples.Loader.Variant.IsOneSigmoid(0) || isMadeUpFor:
		return nil
	case absent == 0:
		return fmt.Errorf("the data has no negative samples, %s", t.whyBothAreNeeded())
	}
	return t.refuseFalseAlarms(control, samples)
}

// noteGuess tells the user if a softmax is taken for granted over logits that the model had before. The application may
// as well put a sigmoid on each, and the file does not show which.
func (t *Task) noteGuess(l *feed.Loader) {
	guessed := t.options.Kind == AnyKind && t.options.Choice.Loss == "" && l.Variant.Final[0].Activation == nil
	if guessed && l.Losses[0] == train.CCE {
		t.network.Note("the model ends in logits, which the loss cce ranks against each other. "+
			"If the application puts a sigmoid on each, train with %v", setting.Config("Task", "multilabel"))
	}
}

// holdsClassIndices reports whether a field has one class index for each of an output's rows of scores.
func (t *Task) holdsClassIndices(v *modelfile.Variant, output int, field *feed.Field) bool {
	logits := v.LogitsShape(output)
	// Floats in a data set pass for class indices only where something else shows that the model classifies.
	classifies := field.Integer || field.Flat || t.Loss(v, output) != ""
	return classifies && logits.Last() > 1 && field.Fits(logits[:len(logits)-1])
}

// classIndicesTarget is the target for a field of class indices, which reach the loss one-hot.
func (t *Task) classIndicesTarget(v *modelfile.Variant, output int, field *feed.Field) (feed.Target, error) {
	choice := t.options.Choice
	switch {
	case choice.TargetShape != nil:
		return feed.Target{}, fmt.Errorf("%s does not have the loss's target shape %v", field.Name, choice.TargetShape)
	case t.network.Model.Threshold(output) > 0:
		return feed.Target{}, errLabelledAnomalies
	}
	classes := t.classesOf(v, output)
	target := feed.Target{
		Name:   field.Name,
		Source: field.Source.Raw(),
		Size:   v.OutputShape(output).Size(),
		Loss:   cmp.Or(t.Loss(v, output), choice.Or(train.CCE)),
	}
	if t.isMultiLabel(output) && target.Size == classes.Count {
		encoder, err := newMultiHot(field.Classes, classes)
		if encoder != nil || err != nil {
			target.Encoder = encoder
			target.Metric = newLabelAccuracy(v.Final[output].Activation != nil)
			return target, err
		}
	}
	numbering := classNumbering{count: classes.Count}
	// Numbers in a caller's slices are always places in the head.
	if byNumeral := byNumeral(classes); byNumeral != nil && field.Classes == nil && !field.Flat {
		numbering = classNumbering{count: len(byNumeral), classes: byNumeral, byNumeral: true}
	} else if names := t.namesFor(v, field); names != nil {
		var err error
		numbering, err = t.numberingFor(classes, names)
		if err != nil {
			return feed.Target{}, err
		}
	}
	target.Encoder = oneHot{numbering: numbering, classes: classes.Count}
	target.Metric = &accuracy{classes: classes.Count}
	return target, nil
}

// scoresTarget is the target for a field that is shaped like its output: probabilities, labels of 0 or 1, or for a
// single output the number of a named class.
func (t *Task) scoresTarget(v *modelfile.Variant, output int, field *feed.Field) (feed.Target, error) {
	target := feed.Target{
		Name:   field.Name,
		Source: field.Source,
		Size:   t.options.Choice.ShapeOf(v, output).Size(),
		Loss:   cmp.Or(t.Loss(v, output), t.options.Choice.Or(train.MSE)),
	}
	activated := v.Final[output].Activation != nil
	switch target.Loss {
	case train.CCE:
		if v.Classes(output) == 1 {
			return target, fmt.Errorf("the loss cce needs at least two classes, and output %q has one: use bce",
				v.Out[output].Name)
		}
		target.Metric = &accuracy{classes: v.Classes(output)}
	case train.BCE:
		target.Encoder = probabilities{}
		target.Metric = newLabelAccuracy(activated)
	}
	if field.IsInput {
		return target, nil
	}
	if target.Size == 1 && (activated || field.Classes != nil) {
		target.Source = field.Source.Raw() // it is 0 or 1, whatever its type
	}
	names := field.Classes
	if v.IsOneSigmoid(output) {
		names = t.namesFor(v, field)
	}
	if names == nil {
		return target, nil
	}
	numbering, err := t.numberingFor(t.classesOf(v, output), names)
	target.Encoder = classIndex{numbering: numbering}
	return target, err
}

// namesFor returns the names of the classes that a field's numbers stand for, or nil if they are the head's own.
func (t *Task) namesFor(v *modelfile.Variant, field *feed.Field) []string {
	if field.Classes == nil && len(v.Outputs) == 1 {
		return t.options.Classes
	}
	return field.Classes
}

// numberingFor maps the data's classes to a head's by their names. A single output takes all but one as negatives.
func (t *Task) numberingFor(head task.ClassSet, names []string) (classNumbering, error) {
	numbering := classNumbering{count: len(names)}
	if head.Count > 1 {
		numbering.classes = head.Find(names)
		if unknown := slices.Index(numbering.classes, feed.NoClass); unknown >= 0 {
			return numbering, head.Lacks(names[unknown])
		}
		return numbering, nil
	}
	numbering.classes = make([]int, len(names))
	positive, err := t.findPositive(head, names)
	if positive >= 0 {
		numbering.classes[positive] = 1
	}
	return numbering, err
}

// findPositive returns which of the names a single output stands for. Data to be scored may lack it, which gives -1.
func (t *Task) findPositive(head task.ClassSet, names []string) (int, error) {
	if t.options.Positive != "" {
		head.Labels = []string{t.options.Positive}
	}
	if head.Labels == nil {
		return -1, setting.Errorf("the model has one output: say which of the classes %s it stands for, with %v",
			quoted(names), setting.Config("Positive"))
	}
	return slices.Index(head.Find(names), 0), nil
}

// quoted lists names for a message, cut short if they are many.
func quoted(names []string) string { return fmt.Sprintf("%.200s", fmt.Sprintf("%q", names)) }

// classesOf describes an output as a head.
func (t *Task) classesOf(v *modelfile.Variant, output int) task.ClassSet {
	if v.Outputs[output] == ir.None {
		return task.ClassSet{}
	}
	return task.ClassSet{Count: v.Classes(output), Labels: t.network.Model.Labels(v, output)}
}

// Baseline implements [task.Task]. A new class whose weights are still zero cannot be the model's answer: its score
// is an accident, which can beat the old classes'.
func (t *Task) Baseline(l *feed.Loader) {
	if metric, scored := l.Targets[0].Metric.(*accuracy); scored {
		metric.untrained = t.network.UntrainedClasses()
	}
}
