package task

import (
	"encoding/binary"
	"io"
	"strconv"

	"github.com/hone/hone/dataset"
	"github.com/hone/hone/internal/feed"
	"github.com/hone/hone/internal/loop"
)

// Histogram is the classes of a data set whose samples each have exactly one. Of other data it is empty.
// Training splits, weighs and protects by it.
type Histogram struct {
	// Classes has each sample's class, and Counts each class's samples.
	Classes []int32
	Counts  []int
	// Untrained, if not nil, marks the classes of a new head that have learned nothing yet.
	Untrained []bool
	// Remembered says that the run has class statistics, which stand in for the samples that the data lacks.
	Remembered bool
}

// Scan validates all samples of the data that a loader is bound to, and counts their classes if its only target gives
// them. digest, if not nil, takes all that is known of the data: the values if they are fixed, the classes and their
// names.
func Scan(control loop.Control, l *feed.Loader, data dataset.Dataset, digest io.Writer) (Histogram, error) {
	var h Histogram
	var visit func(targets [][]float32)
	if target := l.Targets[0]; len(l.Targets) == 1 && target.ClassOf != nil {
		h = Histogram{Classes: make([]int32, 0, data.Len()), Counts: make([]int, target.Classes)}
		visit = func(targets [][]float32) {
			class := target.ClassOf(targets[0])
			h.Classes = append(h.Classes, int32(class))
			h.Counts[class]++
		}
	}
	if err := l.Validate(control, data, digest, visit); err != nil || digest == nil {
		return h, err
	}
	if err := binary.Write(digest, binary.LittleEndian, h.Classes); err != nil {
		return h, err
	}
	for _, field := range data.Fields() {
		for _, name := range field.Classes {
			if _, err := io.WriteString(digest, strconv.Quote(name)); err != nil {
				return h, err
			}
		}
	}
	return h, nil
}

// Empty reports whether the data's samples do not each have one class.
func (h Histogram) Empty() bool { return h.Counts == nil }

// IsUntrained reports whether a class has learned nothing yet.
func (h Histogram) IsUntrained(class int) bool { return h.Untrained != nil && h.Untrained[class] }

// IsAbsent reports whether the model knows a class, and the data has no sample of it.
func (h Histogram) IsAbsent(class int) bool { return h.Counts[class] == 0 && !h.IsUntrained(class) }

// Absent counts the classes that the model knows, and of which the data has no sample.
func (h Histogram) Absent() (count int) {
	for class := range h.Counts {
		if h.IsAbsent(class) {
			count++
		}
	}
	return count
}
