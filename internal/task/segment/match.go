package segment

import (
	"fmt"
	"slices"

	"github.com/hone/hone/dataset"
	"github.com/hone/hone/internal/feed"
	"github.com/hone/hone/internal/modelfile"
	"github.com/hone/hone/internal/seq"
	"github.com/hone/hone/internal/setting"
	"github.com/hone/hone/internal/task"
)

// This file finds the head's classes for the levels of some masks. It changes nothing.

// head returns the model's classes.
func (t *Task) head(m modelfile.ClassMap) task.ClassSet {
	model := t.network.Model
	return task.ClassSet{Count: m.Channels, Labels: model.Labels(model.Base(), 0)}
}

// match returns the class, or dataset.NoClass, that each level stands for.
func (t *Task) match(m modelfile.ClassMap, ls levels) ([]int, error) {
	if m.Channels == 1 {
		return t.matchSigmoid(m, ls)
	}
	classes := t.known(m, ls)
	if !slices.Contains(classes, unmatched) {
		return classes, nil
	}
	namesDiffer := t.head(m).Labels != nil && slices.ContainsFunc(ls, level.isNamed)
	if len(ls) == m.Channels && t.network.Model.MaskLevels(0) == nil && !namesDiffer {
		return seq.Ints(len(ls)), nil
	}
	return nil, fmt.Errorf("the masks have a class %q, which is none of the model's %d",
		ls[slices.Index(classes, unmatched)].name, m.Channels)
}

// known is [Task.match] with no guess from the number of levels. It gives unmatched for a level that has no class.
func (t *Task) known(m modelfile.ClassMap, ls levels) []int {
	head := t.head(m)
	if t.network.Model.MaskLevels(0) != nil {
		return t.recorded(head, ls)
	}
	classes := slices.Repeat([]int{unmatched}, len(ls))
	byName := head.Find(ls.names())
	labelsAreLevels := head.Labels != nil && !slices.Contains(byName, feed.NoClass)
	for i, l := range ls {
		switch {
		case labelsAreLevels, head.Labels != nil && l.isNamed():
			classes[i] = orUnmatched(byName[i])
		case l.Value >= 0 && l.Value < head.Count && !l.isNamed():
			classes[i] = l.Value
		}
	}
	return classes
}

func orUnmatched(class int) int {
	if class == feed.NoClass {
		return unmatched
	}
	return class
}

// recorded is [Task.known] for a model that was tuned on masks. A name counts for more than a level, as tools number
// the classes anew in each export.
func (t *Task) recorded(head task.ClassSet, ls levels) []int {
	record := t.network.Model.MaskLevels(0)
	byName := head.Find(ls.names())
	classes := slices.Repeat([]int{unmatched}, len(ls))
	for i, l := range ls {
		at := slices.IndexFunc(record, l.isRecordedAs)
		switch {
		case head.Count > 1 && l.isNamed() && byName[i] != feed.NoClass:
			classes[i] = byName[i]
		case at >= 0 && (head.Count == 1 || !l.isNamed() || !hasOwnName(head, record[at].Class, l)):
			classes[i] = record[at].Class
		case at < 0 && l.Value == ignoreLevel:
			classes[i] = dataset.NoClass
		}
	}
	return classes
}

// hasOwnName reports whether a class is labelled otherwise than by a level's number or colour.
func hasOwnName(head task.ClassSet, class int, l level) bool {
	return class >= 0 && class < len(head.Labels) && head.Labels[class] != l.String()
}

// nameByFixed gives the levels the names of the classes that the user has fixed. Those are the levels' own names, or
// the levels count among them, or else they name all the levels in ascending order.
func nameByFixed(ls levels, fixed []string) error {
	places := task.ClassSet{Count: len(fixed), Labels: fixed}.Find(ls.names())
	switch {
	case !slices.Contains(places, feed.NoClass), slices.ContainsFunc(ls, level.isNamed):
	case ls.indexBelow(len(fixed)):
		places = ls.numbers()
	case len(ls) == len(fixed):
		places = seq.Ints(len(ls))
	}
	for i, place := range places {
		if place == feed.NoClass {
			return setting.Errorf("the masks have a class %q, which is none of the %d in %v",
				ls[i].name, len(fixed), setting.Config("Classes"))
		}
		ls[i].name = fixed[place]
	}
	return nil
}
