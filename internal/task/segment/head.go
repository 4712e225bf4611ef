package segment

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/hone/hone/dataset"
	"github.com/hone/hone/internal/feed"
	"github.com/hone/hone/internal/loop"
	"github.com/hone/hone/internal/modelfile"
	"github.com/hone/hone/internal/seq"
	"github.com/hone/hone/internal/setting"
	"github.com/hone/hone/internal/task"
)

const (
	// Levels are not the model's own classes if it finds less than minRecall of their pixels in trialSamples photos.
	minRecall, trialSamples = 0.05, 16
	// maxClasses bounds a new head. A mask of more is a photo, or has one level for each object.
	maxClasses = 1024
)

func (t *Task) headChoice() task.HeadChoice { return t.options.Head.Remaining(t.adapted) }

// adaptToFixedClasses adapts the head to the user's classes, before any data is known.
func (t *Task) adaptToFixedClasses() error {
	m, err := ClassMapOf(t.network.Model.Base())
	if err != nil || m.Channels == 1 && t.headChoice() != task.Replace {
		return err
	}
	plan, err := t.head(m).PlanForNames(t.headChoice(), t.options.Classes)
	if err != nil {
		return err
	}
	return t.changeHead(m, plan)
}

// Adapt implements [task.Task]. It keeps, extends or replaces the head, and records the class of each level.
func (t *Task) Adapt(data dataset.Dataset) error {
	if !t.Owns(data) {
		return nil
	}
	m, ls, err := t.masksOf(data)
	switch {
	case err != nil:
		return err
	case len(ls) == 0:
		return errors.New("all pixels of the masks are ignored")
	case m.Channels == 1 && t.headChoice() != task.Replace:
		return t.adaptSigmoid(m, ls)
	case t.options.Positive != "":
		return setting.Invalidf("%v is for a head that is one sigmoid", setting.Config("Positive"))
	}
	choice, err := t.choose(m, data, ls)
	if err != nil {
		return err
	}
	plan, classes, err := t.planFor(choice, m, ls)
	if err != nil {
		return err
	}
	isFirst, recorded := !t.adapted, t.network.Model.MaskLevels(0)
	if err := t.changeHead(m, plan); err != nil {
		return err
	}
	labels := t.completeLabels(ls, classes)
	t.remember(ls, classes)
	if isFirst || !slices.Equal(recorded, t.network.Model.MaskLevels(0)) {
		t.noteClasses(labels, ls, classes)
	}
	return nil
}

// completeLabels names the classes of a head that has no labels: as the masks do, or else by their numbers. It returns
// the head's labels.
func (t *Task) completeLabels(ls levels, classes []int) []string {
	m, _ := ClassMapOf(t.network.Model.Base()) // the levels have been matched to it
	head := t.head(m)
	if head.Labels != nil {
		return head.Labels
	}
	labels := head.Names()
	for i, class := range classes {
		if class >= 0 {
			labels[class] = ls[i].name
		}
	}
	t.network.Model.NameFromMasks(labels)
	return labels
}

// choose settles what becomes of a head of several channels.
func (t *Task) choose(m modelfile.ClassMap, data dataset.Dataset, ls levels) (task.HeadChoice, error) {
	switch {
	case t.options.Classes != nil: // the head has been adapted to those
		t.adapted = true
		return task.Keep, nil
	case t.headChoice() != task.Auto:
		return t.headChoice(), nil
	}
	head, classes := t.head(m), t.known(m, ls)
	var unknown, objects int
	for _, class := range classes {
		if class == unmatched {
			unknown++
		} else if class > 0 { // nearly all models know a background, which makes none worth extending
			objects++
		}
	}
	tuned, named := t.network.Model.MaskLevels(0) != nil, slices.ContainsFunc(ls, level.isNamed)
	byNumber := !tuned && ls.indexBelow(head.Count) && (!named || head.Labels == nil)
	isBinary := !tuned && !named && head.Count == 2 && len(ls) == 2 && ls[0].isBlank()
	switch {
	case isBinary, byNumber && len(ls) == head.Count:
		return task.Keep, nil
	case byNumber && unknown == 0 && ls.countUp() && objects > 0:
		return t.chooseByTrial(m, data, ls)
	case unknown == 0:
		return task.Keep, nil
	case (tuned || named) && objects >= unknown:
		return task.Extend, nil
	}
	return task.Replace, nil
}

// chooseByTrial is for levels such as 1, 2 and 3, which may be the model's first classes or the user's own numbers. The
// head is kept unless the model all but never gives those pixels those classes.
func (t *Task) chooseByTrial(m modelfile.ClassMap, data dataset.Dataset, ls levels) (task.HeadChoice, error) {
	samples, err := t.options.BindInputs(data)
	if err != nil {
		return "", err
	}
	field, err := feed.TargetField(samples.Loader.Variant, data.Fields(), 0)
	if err != nil {
		return "", err
	}
	counts, encoder := newOverlap(m), ls.encoder(t.known(m, ls))
	mask := make([]float32, m.Pixels())
	err = t.network.EachOutput(loop.Control{}, samples.Spread(trialSamples), func(i int, outputs [][]float32) error {
		sample := samples.Loader.Sample(i)
		if err := data.Read(field.Source.Field, sample, mask); err != nil {
			return err
		}
		if err := encoder.Encode(mask); err != nil {
			return err
		}
		counts.Add(sample, outputs[0], mask)
		return nil
	})
	var objects Counts
	for _, class := range counts.classes[1:] {
		objects.add(class)
	}
	if err != nil || objects.Wanted == 0 || objects.Recall() >= minRecall {
		return task.Keep, err
	}
	var meanings []string
	for _, class := range t.known(m, ls) {
		meanings = append(meanings, t.head(m).Names()[class])
	}
	t.network.Note("the masks' levels %s are taken for new classes, as the model does not find its own classes %s "+
		"in them. If they are those, train with %v",
		listed(ls.names()), listed(meanings), setting.Config("Head", string(task.Keep)))
	return task.Replace, nil
}

// planFor returns the plan for a choice, and each level's class under it.
func (t *Task) planFor(choice task.HeadChoice, m modelfile.ClassMap, ls levels) (task.HeadPlan, []int, error) {
	head := t.head(m)
	if choice == task.Replace {
		plan, err := task.Replacement(len(ls), ls.names())
		return plan, seq.Ints(len(ls)), err
	}
	labels, classes := slices.Clone(head.Names()), t.known(m, ls)
	if choice == task.Keep || !slices.Contains(classes, unmatched) {
		classes, err := t.match(m, ls)
		return task.HeadPlan{Choice: task.Keep}, classes, err
	}
	for i, class := range classes {
		if class == unmatched {
			classes[i] = len(labels)
			labels = append(labels, ls[i].name)
		}
	}
	plan, err := head.Extension(len(labels)-head.Count, labels)
	return plan, classes, err
}

// changeHead carries out a plan, and tells the user.
func (t *Task) changeHead(m modelfile.ClassMap, plan task.HeadPlan) error {
	model, old := t.network.Model, t.head(m)
	if plan.Rows != nil {
		if err := t.replaceRows(m, plan.Rows); err != nil {
			return err
		}
	}
	if plan.Choice == task.Replace {
		model.SetMaskLevels(0, nil)
	}
	if plan.Labels != nil {
		model.SetLabels(0, plan.Labels)
	}
	if plan.Choice != task.Keep || !t.adapted {
		t.network.Note("%s", plan.Describe(old))
	}
	t.adapted = true
	return nil
}

func (t *Task) replaceRows(old modelfile.ClassMap, rows []int) error {
	model := t.network.Model
	switch {
	case len(rows) < 2:
		return errors.New("the masks have a single class: a segmenter needs a second, such as the background")
	case len(rows) > maxClasses:
		return fmt.Errorf("the masks' %d classes are past the limit of %d", len(rows), maxClasses)
	case model.HasInnerOutputs():
		return setting.Invalidf("the head cannot get the masks' classes with %v", setting.Config("Outputs"))
	}
	if err := t.network.ReplacePixelHead(rows); err != nil {
		return err
	}
	m, err := ClassMapOf(model.Base())
	if err != nil || m.Pixels() != old.Pixels() || m.Channels != len(rows) {
		return fmt.Errorf("the model cannot get %d classes, as they cannot be followed to its output", len(rows))
	}
	return nil
}

// noteClasses tells the user which level is which class, and of the classes that the masks lack.
func (t *Task) noteClasses(labels []string, ls levels, classes []int) {
	var texts []string
	for i, l := range ls {
		if class := classes[i]; class >= 0 && labels[class] == l.String() {
			texts = append(texts, fmt.Sprintf("%d is the masks' %v", class, l))
		} else if class >= 0 {
			texts = append(texts, fmt.Sprintf("%d %s is the masks' %v", class, labels[class], l))
		}
	}
	t.network.Note("classes: %s", listed(texts))
	if absent := len(labels) - len(texts); absent > 0 {
		t.network.Note("the masks lack %d of the model's classes, which it will partly forget", absent)
	}
}

// listed joins names for a note, cut short if they are many.
func listed(names []string) string {
	if len(names) == 0 {
		return "nothing"
	}
	return fmt.Sprintf("%.200s", strings.Join(names, ", "))
}
