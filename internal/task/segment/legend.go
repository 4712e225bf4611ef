package segment

import (
	"slices"
	"strconv"
	"strings"

	"github.com/hone/hone/dataset"
	"github.com/hone/hone/internal/modelfile"
	"github.com/hone/hone/internal/task"
	"github.com/hone/hone/tflite/metadata"
)

// Class is one of a segmenter's classes, and what stands for it in a file.
type Class struct {
	Label string
	Level dataset.Level
}

// Classes returns those of a model that [ClassMapOf] accepts, with the levels of the masks that it was tuned on. An
// untuned model's are its class indices, or 0 and 255 for a single channel.
func Classes(model *modelfile.Model, m modelfile.ClassMap) []Class {
	head := task.ClassSet{Count: m.Channels, Labels: model.Labels(model.Base(), 0)}
	labels, record := head.Names(), model.MaskLevels(0)
	if m.Channels == 1 {
		labels = []string{negativeLabel, positiveLabel}
		copy(labels[1:], head.Labels)
	}
	if record == nil && m.Channels > 1 {
		record = levelsNamedBy(head.Labels)
	}
	if m.Channels == 1 && record == nil {
		return []Class{{labels[0], greyLevel(0)}, {labels[1], greyLevel(255)}}
	}
	classes := make([]Class, len(labels))
	spare := spareLevels{record: record}
	for class, label := range labels {
		classes[class].Label = label
		at := slices.IndexFunc(record, func(r metadata.MaskLevel) bool { return r.Class == class })
		if at >= 0 {
			classes[class].Level = dataset.Level{Value: record[at].Value, Colour: unpacked(record[at].Colour)}
		} else {
			classes[class].Level = spare.take()
		}
	}
	return classes
}

// levelsNamedBy returns the levels that labels spell, as those of a model that was put together from other boards'
// weights do. It is nil unless each is a number or a colour.
func levelsNamedBy(labels []string) (record []metadata.MaskLevel) {
	for class, label := range labels {
		var l level
		if value, err := strconv.ParseUint(label, 10, 15); err == nil {
			l.Level = greyLevel(int(value))
		} else if rgb, err := strconv.ParseUint(strings.TrimPrefix(label, "#"), 16, 24); err == nil {
			l.Level = dataset.Level{Value: -1, Colour: unpacked(int(rgb))}
		}
		if l.String() != label {
			return nil
		}
		record = append(record, l.record(class))
	}
	return record
}

// spareLevels gives out levels that a record lacks, of its kind.
type spareLevels struct {
	record []metadata.MaskLevel
	next   int
}

func (s *spareLevels) take() dataset.Level {
	for {
		l := level{Level: greyLevel(s.next)}
		if len(s.record) > 0 && s.record[0].Value < 0 {
			l.Level = dataset.Level{Value: -1, Colour: paletteColour(s.next)}
		}
		s.next++
		if !slices.ContainsFunc(s.record, l.isRecordedAs) {
			return l.Level
		}
	}
}
