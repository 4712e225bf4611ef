package segment

import (
	"slices"
	"sort"

	"github.com/hone/hone/tflite/metadata"
)

// This file records in the model which level stands for which class, so that later masks are read alike.

// remember records the classes of some levels in the model, beside those of other levels that it has. If the levels are
// the numbers of their classes, so are those of the classes that they lack.
func (t *Task) remember(ls levels, classes []int) {
	model := t.network.Model
	earlier := model.MaskLevels(0)
	if earlier == nil {
		earlier = t.ownLevels(ls, classes)
	}
	var record []metadata.MaskLevel
	for i, l := range ls {
		record = append(record, l.record(classes[i]))
	}
	for _, r := range earlier {
		if !slices.ContainsFunc(ls, func(l level) bool { return l.isRecordedAs(r) }) {
			record = append(record, r)
		}
	}
	sort.SliceStable(record, func(a, b int) bool { return record[a].Class < record[b].Class })
	model.SetMaskLevels(0, record)
}

// ownLevels returns each class's own number as its level, unless the levels show that the masks number them otherwise.
func (t *Task) ownLevels(ls levels, classes []int) (record []metadata.MaskLevel) {
	m, _ := ClassMapOf(t.network.Model.Base()) // the levels have been matched to it
	var hasPalette bool
	for i, l := range ls {
		if classes[i] < m.Channels && classes[i] != l.Value && !t.isNewClass(classes[i]) {
			return nil
		}
		hasPalette = hasPalette || l.Level != greyLevel(l.Value)
	}
	for class := range m.Channels {
		own := level{Level: greyLevel(class)}
		if hasPalette {
			own.Colour = paletteColour(class)
		}
		if !t.isNewClass(class) && m.Channels > 1 {
			record = append(record, own.record(class))
		}
	}
	return record
}

func (t *Task) isNewClass(class int) bool {
	added := t.network.Model.NewClasses()
	return class >= 0 && class < len(added) && added[class]
}
