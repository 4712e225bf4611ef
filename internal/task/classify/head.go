package classify

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/hone/hone/dataset"
	"github.com/hone/hone/internal/feed"
	"github.com/hone/hone/internal/setting"
	"github.com/hone/hone/internal/task"
	"github.com/hone/hone/ir"
)

var errLabelledAnomalies = setting.Errorf("the model detects anomalies, and has no classes: "+
	"give it normal samples without labels, or make a classifier of it with %v", headSetting(task.Replace))

func (t *Task) headChoice() task.HeadChoice { return t.options.Head.Remaining(t.adapted) }

// choiceFor is [Task.headChoice] for data of that many classes. One alone can only be meant to join the others, where
// there are statistics to keep those by.
func (t *Task) choiceFor(classes int) task.HeadChoice {
	if t.headChoice() == task.Auto && classes == 1 && t.network.Statistics() != nil {
		return task.Extend
	}
	return t.headChoice()
}

// checkOneHead says why the model has no head that could change, or returns nil.
func (t *Task) checkOneHead() error {
	model := t.network.Model
	if len(model.Base().Out) != 1 || model.HasInnerOutputs() {
		return setting.Invalidf("only the head of a model with one output, and with no %v, can change",
			setting.Config("Outputs"))
	}
	return model.Base().CheckOutput(0)
}

// oldHead returns the classes of the model's one output. It has none if the model ends in an embedding.
func (t *Task) oldHead() task.ClassSet {
	model := t.network.Model
	classes := t.classesOf(model.Base(), 0)
	classifies := t.options.Head == task.Keep || classes.Labels != nil || model.Base().Final[0].Activation != nil
	if !classifies && !model.HasHead() {
		return task.ClassSet{}
	}
	return classes
}

// Adapt implements [task.Task]. It keeps, extends or replaces the head.
func (t *Task) Adapt(data dataset.Dataset) error {
	choice := t.headChoice()
	changeAsked := choice == task.Replace || choice == task.Extend
	if err := t.checkOneHead(); err != nil {
		if changeAsked {
			return err
		}
		return t.checkClassesHaveOutput(data.Fields())
	}
	if t.options.Classes != nil || t.options.Choice.TargetShape != nil {
		return nil
	}
	v := t.network.Model.Base()
	field, err := feed.TargetField(v, data.Fields(), 0)
	if field == nil || err != nil {
		return err
	}

	logits := v.LogitsShape(0)
	onePerSample := field.Shape.Size() == 1
	onePerPosition := !onePerSample && len(logits) > 1 && field.Fits(logits[:len(logits)-1])
	vectors := !onePerSample && !onePerPosition
	speaksOfClasses := field.Integer || v.Final[0].Activation != nil || t.options.Kind != AnyKind
	mayBeRegression := logits.Size() == 1 || !speaksOfClasses
	mayNeedNewHead := choice != task.Keep && onePerSample && !mayBeRegression
	hasClasses := field.Classes != nil || changeAsked || mayNeedNewHead
	if onePerSample && hasClasses {
		if err := t.checkClassifier(); err != nil {
			return err
		}
	}
	switch {
	case field.Classes != nil:
		return t.adaptToNamedField(field)
	case t.options.Positive != "" && !changeAsked: // 1 stands for that class
		return t.adaptToNames([]string{t.options.Positive})
	case vectors && choice == task.Replace:
		return t.adaptToCounts(slices.Repeat([]int{1}, field.Shape.Last()))
	case vectors:
		return nil
	case !changeAsked && byNumeral(t.oldHead()) != nil: // binding checks the numbers against the labels
		return t.changeHead(task.HeadPlan{Choice: task.Keep}, nil)
	case changeAsked || mayNeedNewHead:
		return t.adaptToNumbers(data, field)
	}
	return nil
}

// adaptToNamedField adapts the head to a field whose classes have names.
func (t *Task) adaptToNamedField(field *feed.Field) error {
	if err := cmp.Or(t.checkNoThreshold(), t.checkNoAutoencoder()); err != nil {
		return err
	}
	t.adoptLabelFile(field.Classes)
	if t.isMultiLabel(0) {
		return t.adaptToNames(allLabels(field.Classes, t.oldHead()))
	}
	return t.adaptToNames(field.Classes)
}

// adaptToNumbers adapts the head to a field of class indices.
func (t *Task) adaptToNumbers(data dataset.Dataset, field *feed.Field) error {
	choice := t.headChoice()
	if err := t.checkNoThreshold(); err != nil {
		return err
	}
	counts, err := countClasses(data, field)
	if err != nil {
		return err
	}
	if err := t.checkNoAutoencoder(); err != nil && len(counts) <= 2 {
		return err
	}
	if choice != task.Extend || byNumeral(t.oldHead()) == nil {
		return t.adaptToCounts(counts)
	}
	var numerals []string
	for number, count := range counts {
		if count > 0 {
			numerals = append(numerals, strconv.Itoa(number))
		}
	}
	return t.adaptToNames(numerals)
}

func (t *Task) adaptToCounts(counts []int) error {
	present := slices.DeleteFunc(slices.Clone(counts), func(count int) bool { return count == 0 })
	plan, err := planForNumbers(t.oldHead(), t.choiceFor(len(present)), counts)
	if err != nil {
		return err
	}
	return t.changeHead(plan, nil)
}

// checkNoThreshold refuses labels for an anomaly detector, unless its head is to be replaced.
func (t *Task) checkNoThreshold() error {
	if t.headChoice() != task.Replace && t.network.Model.Threshold(0) > 0 {
		return errLabelledAnomalies
	}
	return nil
}

// countClasses returns how often each class index occurs in a field.
func countClasses(data dataset.Dataset, field *feed.Field) (counts []int, err error) {
	numbers := make([]float32, field.Shape.Size())
	names, _ := data.(dataset.Named)
	for sample := range data.Len() {
		if err := data.Read(field.Source.Field, sample, numbers); err != nil {
			return nil, err
		}
		for _, number := range numbers {
			if !isIndex(number, ir.MaxElements) {
				return nil, fmt.Errorf("%s: %v is not a class index", feed.Place(names, field.Name, sample), number)
			}
			class := min(int(number), task.MaxClasses) // which is past any new head
			for len(counts) <= class {
				counts = append(counts, 0)
			}
			counts[class]++
		}
	}
	return counts, nil
}

// adaptToNames adapts the head to classes that have names.
func (t *Task) adaptToNames(names []string) error {
	if err := t.checkNoThreshold(); err != nil {
		return err
	}
	if t.headChoice() != task.Replace && t.network.Model.Base().IsOneSigmoid(0) {
		return t.adaptSigmoid(names)
	}
	if t.options.Positive != "" {
		return setting.Invalidf("a positive class is for a head that is one sigmoid")
	}
	plan, err := t.oldHead().PlanForNames(t.choiceFor(len(names)), t.inListedOrder(names))
	if err != nil {
		return err
	}
	return t.changeHead(plan, names)
}

// adaptSigmoid keeps a head that is one sigmoid, and labels it with the class that it stands for.
func (t *Task) adaptSigmoid(names []string) error {
	old := t.oldHead()
	positive, err := t.findPositive(old, names)
	if err != nil {
		return err
	}
	// The class that the model is labelled with may be absent, as it is from false alarms. Check has the last word.
	keepsLabel := old.Labels != nil && cmp.Or(t.options.Positive, old.Labels[0]) == old.Labels[0]
	mayBeFalseAlarms := len(names) == 1 || t.network.Statistics() != nil
	if positive < 0 && keepsLabel && mayBeFalseAlarms {
		t.network.Note("head: kept. Its one output stands for %q, which is none of the classes %s: all are negatives",
			old.Labels[0], quoted(names))
		return nil
	}
	if positive < 0 {
		return setting.Errorf("the model's one output stands for %q, which is none of the classes %s: name one with %v",
			cmp.Or(t.options.Positive, old.Names()[0]), quoted(names), setting.Config("Positive"))
	}
	if !t.adapted {
		t.network.Note("head: kept. Its one output stands for %q, and all other classes are negatives", names[positive])
		t.network.Model.SetLabels(0, []string{names[positive]})
		t.adapted = true
	}
	return nil
}

// changeHead carries out a plan, and tells the user. names are the data's classes, if they have any.
func (t *Task) changeHead(plan task.HeadPlan, names []string) error {
	if err := checkPlan(plan); err != nil {
		return err
	}
	model, old := t.network.Model, t.oldHead()
	if plan.Choice == task.Extend && !model.HasHead() {
		return errors.New("the head cannot be extended, as no dense layer or 1x1 convolution gives the model's classes")
	}
	if plan.Rows != nil && !model.HasHead() {
		if err := t.checkClassifier(); err != nil {
			return err
		}
	}
	if plan.Rows != nil {
		if err := t.network.ReplaceHead(plan.Rows); err != nil {
			return err
		}
	}
	if plan.Rows != nil || plan.Labels != nil {
		model.SetLabels(0, plan.Labels)
	}
	if plan.Choice != task.Keep || !t.adapted {
		t.network.Note("%s", plan.Describe(old))
		if len(names) > 0 {
			t.network.Note("%s", t.classesOf(model.Base(), 0).Describe(names))
		}
	}
	t.adapted = true
	return nil
}
