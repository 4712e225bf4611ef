package classify

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/hone/hone/dataset"
	"github.com/hone/hone/internal/feed"
	"github.com/hone/hone/internal/setting"
	"github.com/hone/hone/ir"
)

var errLabelledAnomalies = setting.Errorf("the model detects anomalies, and has no classes: "+
	"give it normal samples without labels, or make a classifier of it with %v", headSetting(Replace))

// headChoice is the user's choice as it stands now. A head is replaced on request only once.
func (t *Task) headChoice() HeadChoice {
	switch {
	case t.options.HeadIsTuned:
		return Keep
	case t.adapted && t.options.Head == Replace:
		return Auto
	}
	return t.options.Head
}

// choiceFor is [Task.headChoice] for data of that many classes. One alone can only be meant to join the others, where
// there are statistics to keep those by.
func (t *Task) choiceFor(classes int) HeadChoice {
	if t.headChoice() == Auto && classes == 1 && t.network.Statistics() != nil {
		return Extend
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
func (t *Task) oldHead() classSet {
	model := t.network.Model
	classes := t.classesOf(model.Base(), 0)
	classifies := t.options.Head == Keep || classes.labels != nil || model.Base().Final[0].Activation != nil
	if !classifies && !model.HasHead() {
		return classSet{}
	}
	return classes
}

// Adapt implements [task.Task]. It keeps, extends or replaces the head.
func (t *Task) Adapt(data dataset.Dataset) error {
	choice := t.headChoice()
	changeAsked := choice == Replace || choice == Extend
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
	mayNeedNewHead := choice != Keep && onePerSample && !mayBeRegression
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
	case vectors && choice == Replace:
		return t.adaptToCounts(slices.Repeat([]int{1}, field.Shape.Last()))
	case vectors:
		return nil
	case !changeAsked && t.oldHead().byNumeral() != nil: // binding checks the numbers against the labels
		return t.changeHead(headPlan{choice: Keep}, nil)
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
	if choice != Extend || t.oldHead().byNumeral() == nil {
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
	plan, err := t.oldHead().planForNumbers(t.choiceFor(len(present)), counts)
	if err != nil {
		return err
	}
	return t.changeHead(plan, nil)
}

// checkNoThreshold refuses labels for an anomaly detector, unless its head is to be replaced.
func (t *Task) checkNoThreshold() error {
	if t.headChoice() != Replace && t.network.Model.Threshold(0) > 0 {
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
			class := min(int(number), maxClasses) // which is past any new head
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
	if t.headChoice() != Replace && t.network.Model.Base().IsOneSigmoid(0) {
		return t.adaptSigmoid(names)
	}
	if t.options.Positive != "" {
		return setting.Invalidf("a positive class is for a head that is one sigmoid")
	}
	plan, err := t.oldHead().planForNames(t.choiceFor(len(names)), t.inListedOrder(names))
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
	keepsLabel := old.labels != nil && cmp.Or(t.options.Positive, old.labels[0]) == old.labels[0]
	mayBeFalseAlarms := len(names) == 1 || t.network.Statistics() != nil
	if positive < 0 && keepsLabel && mayBeFalseAlarms {
		t.network.Note("head: kept. Its one output stands for %q, which is none of the classes %s: all are negatives",
			old.labels[0], quoted(names))
		return nil
	}
	if positive < 0 {
		return setting.Errorf("the model's one output stands for %q, which is none of the classes %s: name one with %v",
			cmp.Or(t.options.Positive, old.names()[0]), quoted(names), setting.Config("Positive"))
	}
	if !t.adapted {
		t.network.Note("head: kept. Its one output stands for %q, and all other classes are negatives", names[positive])
		t.network.Model.SetLabels(0, []string{names[positive]})
		t.adapted = true
	}
	return nil
}

// changeHead carries out a plan, and tells the user. names are the data's classes, if they have any.
func (t *Task) changeHead(plan headPlan, names []string) error {
	model, old := t.network.Model, t.oldHead()
	if plan.choice == Extend && !model.HasHead() {
		return errors.New("the head cannot be extended, as no dense layer or 1x1 convolution gives the model's classes")
	}
	if plan.rows != nil && !model.HasHead() {
		if err := t.checkClassifier(); err != nil {
			return err
		}
	}
	if plan.rows != nil {
		if err := t.network.ReplaceHead(plan.rows); err != nil {
			return err
		}
	}
	if plan.rows != nil || plan.labels != nil {
		model.SetLabels(0, plan.labels)
	}
	if plan.choice != Keep || !t.adapted {
		t.noteHead(old, plan)
		t.noteClasses(names)
	}
	t.adapted = true
	return nil
}

func (t *Task) noteHead(old classSet, plan headPlan) {
	note, count := t.network.Note, len(plan.rows)
	switch {
	case plan.choice == Keep:
		note("head: kept, with its %d classes", old.count)
	case plan.choice == Extend:
		note("head: extended from %d classes to %d; no old class is dropped", old.count, count)
	case old.count == 0:
		note("head: added to the model's embedding, with %d classes", count)
	default:
		note("head: replaced by one with %d classes; %d old classes are dropped", count, old.count)
	}
}

// noteClasses tells the user which of the head's classes the data's are.
func (t *Task) noteClasses(names []string) {
	head := t.classesOf(t.network.Model.Base(), 0)
	labels := head.names()
	var listed []string
	for _, class := range slices.Sorted(slices.Values(head.find(names))) {
		listed = append(listed, fmt.Sprint(class, " ", labels[class]))
	}
	if listed != nil {
		t.network.Note("classes: %s", strings.Join(listed, ", "))
	}
}
