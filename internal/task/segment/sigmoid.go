package segment

import (
	"fmt"
	"slices"
	"strings"

	"github.com/hone/hone/dataset"
	"github.com/hone/hone/internal/feed"
	"github.com/hone/hone/internal/modelfile"
	"github.com/hone/hone/internal/setting"
	"github.com/hone/hone/internal/task"
)

// This file is for a model with a single channel, to which each level is positive or negative.

const (
	// negativeLabel and positiveLabel name its two classes where nothing else does.
	negativeLabel, positiveLabel = "background", "foreground"
	// edgeSamples masks show which level lies along the edges.
	edgeSamples = 64
)

// matchSigmoid gives each level the class 0 or 1: as the user says, as in training, by the model's label, or else 1 to
// all but the background.
func (t *Task) matchSigmoid(m modelfile.ClassMap, ls levels) ([]int, error) {
	head, chosen := t.head(m), t.options.Positive
	if chosen != "" {
		classes, err := t.positives(ls, chosen)
		if err == nil || !t.positiveIsOwnLabel {
			return classes, err
		}
	}
	if t.network.Model.MaskLevels(0) != nil {
		classes := t.recorded(head, ls)
		if at := slices.Index(classes, unmatched); at >= 0 {
			return nil, setting.Errorf("the masks have a class %q, which the model was not trained on: "+
				"name the classes that its one output stands for with %v", ls[at].name, setting.Config("Positive"))
		}
		return classes, nil
	}
	if head.Labels != nil {
		if classes, err := t.positives(ls, head.Labels[0]); err == nil {
			return classes, nil
		}
	}
	classes := slices.Repeat([]int{1}, len(ls))
	if background := ls.background(); background >= 0 {
		classes[background] = 0
	}
	return classes, nil
}

// positives gives the class 1 to the levels in a list, which has names, numbers or colours with commas between them.
func (t *Task) positives(ls levels, list string) ([]int, error) {
	classes := make([]int, len(ls))
	wanted := []string{list}
	if ls.find(list) < 0 { // a name may have a comma
		wanted = strings.Split(list, ",")
	}
	for _, name := range wanted {
		at := ls.find(name)
		if at >= 0 {
			classes[at] = 1
		} else if !slices.Contains(t.options.Classes, name) {
			return nil, setting.Invalidf("%v names %q, which is none of the masks' classes %.200s",
				setting.Config("Positive"), name, fmt.Sprintf("%q", ls.names()))
		}
	}
	return classes, nil
}

// find returns the place of the level with a name, a number or a colour, or -1.
func (ls levels) find(name string) int {
	byName := task.ClassSet{Count: len(ls), Labels: ls.names()}.Find([]string{name})[0]
	if byName != feed.NoClass {
		return byName
	}
	return slices.IndexFunc(ls, func(l level) bool { return strings.EqualFold(l.String(), strings.TrimSpace(name)) })
}

// background returns the place of the level that is named so, or is blank, or else has most of the masks' edges. A
// lone level that is not blank gives -1.
func (ls levels) background() int {
	if named := ls.find(negativeLabel); named >= 0 {
		return named
	}
	if blank := slices.IndexFunc(ls, level.isBlank); blank >= 0 || len(ls) < 2 {
		return blank
	}
	return slices.Index(ls, slices.MaxFunc(ls, func(a, b level) int { return a.onEdges - b.onEdges }))
}

// countEdges counts each level's pixels in the outermost rows and columns of some of a field's masks.
func (ls levels) countEdges(m modelfile.ClassMap, data dataset.Dataset, field *feed.Field) error {
	mask := make([]float32, m.Pixels())
	counts := map[float32]int{}
	samples := min(data.Len(), edgeSamples)
	for i := range samples {
		sample := int(int64(i) * int64(data.Len()) / int64(samples))
		if err := data.Read(field.Source.Field, sample, mask); err != nil {
			return err
		}
		for x := range m.Width {
			counts[mask[x]]++
			counts[mask[len(mask)-1-x]]++
		}
		for row := range slices.Chunk(mask, m.Width) {
			counts[row[0]]++
			counts[row[m.Width-1]]++
		}
	}
	for i := range ls {
		ls[i].onEdges = counts[float32(ls[i].value)]
	}
	return nil
}

// adaptSigmoid keeps a head that is one sigmoid, and labels it with the classes that it stands for.
func (t *Task) adaptSigmoid(m modelfile.ClassMap, ls levels) error {
	if t.headChoice() == task.Extend {
		return setting.Errorf("a head that is one sigmoid cannot be extended: give each class a channel with %v",
			setting.Config("Head", string(task.Replace)))
	}
	classes, err := t.matchSigmoid(m, ls)
	if err != nil {
		return err
	}
	var positive, negative levels
	for i, l := range ls {
		switch classes[i] {
		case 0:
			negative = append(negative, l)
		case 1:
			positive = append(positive, l)
		}
	}
	model := t.network.Model
	isFirstTuning := model.MaskLevels(0) == nil && t.options.Classes == nil
	if isFirstTuning && (positive == nil || negative == nil) {
		return fmt.Errorf("the model's one output needs pixels that it stands for and others, but the masks' classes "+
			"%q are all of one kind", ls.names())
	}
	isRenamed := isFirstTuning && t.options.Positive == "" && slices.ContainsFunc(positive, level.isNamed)
	if positive != nil && (t.head(m).Labels == nil || isRenamed) {
		model.NameFromMasks([]string{strings.Join(positive.names(), ",")})
	}
	t.remember(ls, classes)
	if !t.adapted {
		t.network.Note("head: kept. Its one output stands for the masks' %s, and not for %s",
			listed(positive.names()), listed(negative.names()))
	}
	t.adapted = true
	return nil
}

// adoptPositive labels a segmenter's single channel as the user says, which needs no data.
func (t *Task) adoptPositive() {
	model, chosen := t.network.Model, t.options.Positive
	m, err := ClassMapOf(model.Base())
	if err != nil || chosen == "" || m.Channels > 1 {
		return
	}
	t.positiveIsOwnLabel = slices.Contains(t.head(m).Labels, chosen)
	model.SetLabels(0, []string{chosen})
}
