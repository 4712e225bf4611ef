package detect

import (
	"errors"
	"slices"

	"github.com/hone/hone/dataset"
	"github.com/hone/hone/internal/detector"
	"github.com/hone/hone/internal/feed"
	"github.com/hone/hone/internal/modelfile"
	"github.com/hone/hone/internal/setting"
	"github.com/hone/hone/internal/task"
	"github.com/hone/hone/ir"
)

var errNothingToLearn = errors.New("no photo has a box, so there is nothing to learn")

// classesOf returns a detector's classes. Any other model has none.
func classesOf(model *modelfile.Model) task.ClassSet {
	d, err := model.Base().Detector()
	if err != nil {
		return task.ClassSet{}
	}
	return task.ClassSet{Count: d.Classes, Labels: model.DetectorLabels()}
}

// ClassNames returns a detector's labels, or else the numbers of its classes. It is nil for any other model.
func ClassNames(model *modelfile.Model) []string {
	if classes := classesOf(model); classes.Count > 0 {
		return classes.Names()
	}
	return nil
}

func (t *Task) classes() task.ClassSet { return classesOf(t.network.Model) }

func (t *Task) headChoice() task.HeadChoice { return t.options.Head.Remaining(t.adapted) }

// Adapt implements [task.Task]. It keeps, extends or replaces the classes, and distils those that the data lacks.
func (t *Task) Adapt(data dataset.Dataset) error {
	index := boxesField(data)
	if index < 0 {
		if choice := t.headChoice(); t.certain && (choice == task.Replace || choice == task.Extend) {
			return errNoBoxes
		}
		return nil
	}
	if err := CheckModel(t.network.Model, data); err != nil {
		return err
	}
	if t.options.Classes != nil {
		if !t.certain {
			return setting.Invalidf("this model may be a segmenter too, so %v needs %v",
				setting.Config("Classes"), setting.Config("Task", Name))
		}
		return nil
	}
	names := data.Fields()[index].Classes
	present, err := presentClasses(data, index)
	if err != nil {
		return err
	}
	if names == nil {
		err = t.adaptToNumbers(present)
	} else {
		err = t.adaptToNames(names)
	}
	if err != nil {
		return err
	}
	if names != nil {
		classes := t.classes().Find(names)
		for i, class := range present {
			present[i] = classes[class]
		}
	}
	t.distil(present)
	return nil
}

// presentClasses lists the class indices of which a field has boxes, in order. Before photos are decoded, any of their
// classes may have some.
func presentClasses(data dataset.Dataset, index int) (present []int, err error) {
	field := data.Fields()[index]
	if _, encoded := data.(dataset.Media); encoded {
		for class := range field.Classes {
			present = append(present, class)
		}
		return present, nil
	}
	limit := task.MaxClasses
	if field.Classes != nil {
		limit = len(field.Classes)
	}
	isPresent := make([]bool, limit)
	rows := make(truths, ir.Shape(field.Shape).Size())
	for sample := range data.Len() {
		if err := data.Read(index, sample, rows); err != nil {
			return nil, err
		}
		for row := range len(rows) / dataset.BoxValues {
			if class := rows.class(row); class >= 0 && class < limit { // binding names any other
				isPresent[class] = true
			}
		}
	}
	for class, has := range isPresent {
		if has {
			present = append(present, class)
		}
	}
	if present == nil {
		return nil, errNothingToLearn
	}
	return present, nil
}

// adaptToNames adapts the head to classes that have names.
func (t *Task) adaptToNames(names []string) error {
	if len(names) == 0 {
		return errNothingToLearn
	}
	t.adoptLabelFile(names)
	plan, err := t.classes().PlanForNames(t.headChoice(), names)
	if err != nil {
		return err
	}
	isNews := plan.Choice != task.Keep || !t.adapted
	if err := t.changeHead(plan); err != nil {
		return err
	}
	if isNews {
		t.network.Note("%s", t.classes().Describe(names))
	}
	return nil
}

// adaptToNumbers keeps the head for class indices that have no names, unless the user has said otherwise.
func (t *Task) adaptToNumbers(present []int) (err error) {
	old, count := t.classes(), slices.Max(present)+1
	plan := task.HeadPlan{Choice: task.Keep}
	switch choice := t.headChoice(); {
	case choice == task.Replace:
		plan, err = task.Replacement(count, task.ClassSet{Count: count}.Names())
	case choice == task.Extend && count > old.Count:
		added := task.ClassSet{Count: count}.Names()[old.Count:]
		plan, err = old.Extension(len(added), slices.Concat(old.Names(), added))
	}
	if err != nil {
		return err
	}
	return t.changeHead(plan)
}

// adoptLabelFile gives the names in the list beside the model to a head that has none, if they are as many as its
// classes and the data has one of them.
func (t *Task) adoptLabelFile(names []string) {
	own, file := t.classes(), t.options.LabelFile
	_, file.Names = detector.CutBackground(file.Names, own.Count)
	if t.adapted || own.Labels != nil || len(file.Names) != own.Count {
		return
	}
	listed := task.ClassSet{Count: own.Count, Labels: file.Names}
	if slices.Max(listed.Find(names)) != feed.NoClass {
		t.network.Model.SetDetectorLabels(file.Names)
		t.network.Note("labels: from %s, beside the model", file.Path)
	}
}

// changeHead carries out a plan, and tells the user.
func (t *Task) changeHead(plan task.HeadPlan) error {
	old := t.classes()
	if plan.Rows != nil {
		d, _ := t.detector()
		if err := t.network.ReplaceHead(d.HeadRows(plan.Rows)); err != nil {
			return err
		}
	}
	if plan.Labels != nil {
		t.network.Model.SetDetectorLabels(plan.Labels)
	}
	if plan.Choice != task.Keep || !t.adapted {
		t.network.Note("%s", plan.Describe(old))
	}
	t.adapted = true
	return nil
}

// isNew reports whether the model's file has learned nothing of a class.
func (t *Task) isNew(class int) bool {
	marks := t.network.Model.NewClasses() // which may start with a background
	return marks != nil && marks[len(marks)-t.classes().Count+class]
}

// distil gives the model a view that distils the classes which it knows, and which are not among those that the data
// has. With nil for those, it distils none.
func (t *Task) distil(present []int) {
	distilled := make([]float32, t.classes().Count)
	for class := range distilled {
		if t.options.Protect && present != nil && !t.isNew(class) && !slices.Contains(present, class) {
			distilled[class] = 1
		}
	}
	if !slices.Contains(distilled, 1) {
		distilled = nil
	}
	if model := t.network.Model; model.View() == nil || !slices.Equal(distilled, t.distilled) {
		t.distilled = distilled
		model.SetView(newView(distilled))
	}
}
