package classify

import (
	"slices"
	"sort"

	"github.com/hone/hone/internal/feed"
	"github.com/hone/hone/internal/task"
)

// This file follows the list of classes that lies beside a model. An application reads the scores in its order.

// placesInLabelFile returns where the list has each of the data's classes, or NoClass. It is nil if the list does not
// apply: the user has fixed the classes, the model has other labels, or the list has none of the data's.
func (t *Task) placesInLabelFile(names []string) []int {
	model := t.network.Model
	listed, own := t.options.LabelFile.Names, model.Labels(model.Base(), 0)
	hasOtherLabels := own != nil && !slices.Equal(own, listed)
	if t.adapted || t.options.Classes != nil || hasOtherLabels {
		return nil
	}
	places := task.ClassSet{Count: len(listed), Labels: listed}.Find(names)
	if !slices.ContainsFunc(places, func(place int) bool { return place != feed.NoClass }) {
		return nil
	}
	return places
}

// adoptLabelFile gives the list's names to a head that has none, if they are as many as its classes.
func (t *Task) adoptLabelFile(names []string) {
	if names == nil || t.adapted || t.checkOneHead() != nil {
		return
	}
	model, head := t.network.Model, t.oldHead()
	switch file := t.options.LabelFile; {
	case head.Labels != nil:
	case file.Err != nil:
		t.network.Note("labels: the list beside the model is not used: %v", file.Err)
	case len(file.Names) == head.Count && t.placesInLabelFile(names) != nil:
		model.SetLabels(0, file.Names)
		t.network.Note("labels: from %s, beside the model", file.Path)
	}
}

// inListedOrder sorts the classes of a new head as the list has them. Those that it lacks come last.
func (t *Task) inListedOrder(names []string) []string {
	places := t.placesInLabelFile(names)
	if places == nil {
		return names
	}
	rank := map[string]int{}
	for i, place := range places {
		rank[names[i]] = place
		if place == feed.NoClass {
			rank[names[i]] = len(t.options.LabelFile.Names) + i
		}
	}
	ranked := slices.Clone(names)
	sort.Slice(ranked, func(a, b int) bool { return rank[ranked[a]] < rank[ranked[b]] })
	return ranked
}
