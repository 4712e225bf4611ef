package classify

import (
	"slices"
	"strings"

	"github.com/hone/hone/internal/feed"
	"github.com/hone/hone/internal/loop"
	"github.com/hone/hone/internal/task"
	"github.com/hone/hone/ir/train"
)

// labelSeparators part the labels of a sample that has several, as in "cat;dog".
const labelSeparators = ";,|"

// isMultiLabel reports whether an output's classes are independent: by the user's word, or else by the model's.
func (t *Task) isMultiLabel(output int) bool {
	if t.options.Kind != AnyKind {
		return t.options.Kind == MultiLabel
	}
	return t.network.Model.MultiLabel(output)
}

// labelsIn returns the labels that the name of one of the data's classes stands for. A name that is a label of the
// head stands for that alone, whatever it holds.
func labelsIn(name string, head task.ClassSet) (labels []string) {
	if head.Labels != nil && head.Find([]string{name})[0] != feed.NoClass {
		return []string{name}
	}
	separates := func(r rune) bool { return strings.ContainsRune(labelSeparators, r) }
	for part := range strings.FieldsFuncSeq(name, separates) {
		if label := strings.TrimSpace(part); label != "" {
			labels = append(labels, label)
		}
	}
	return labels
}

// allLabels returns, sorted, the labels that the names of the data's classes stand for.
func allLabels(names []string, head task.ClassSet) (labels []string) {
	for _, name := range names {
		labels = append(labels, labelsIn(name, head)...)
	}
	slices.Sort(labels)
	return slices.Compact(labels)
}

// newMultiHot returns the encoder for names of which some stand for several labels, or nil if none does.
func newMultiHot(names []string, head task.ClassSet) (*multiHot, error) {
	encoder := &multiHot{}
	several := false
	for _, name := range names {
		labels := labelsIn(name, head)
		classes := head.Find(labels)
		if unknown := slices.Index(classes, feed.NoClass); unknown >= 0 {
			return nil, head.Lacks(labels[unknown])
		}
		encoder.classes = append(encoder.classes, classes)
		several = several || !slices.Equal(labels, []string{name})
	}
	if !several {
		return nil, nil
	}
	return encoder, nil
}

// multiHot is the encoder that turns the index of a name into a row with a 1 for each of its labels.
type multiHot struct{ classes [][]int }

func (*multiHot) FieldSize(int) int { return 1 }

func (e *multiHot) Encode(target []float32) error {
	index, err := classNumbering{count: len(e.classes)}.classOf(target[0])
	if err != nil {
		return err
	}
	clear(target)
	for _, class := range e.classes[index] {
		target[class] = 1
	}
	return nil
}

// Finish implements [task.Task]. A model that ends in logits does not show that they are independent labels, so its
// metadata says whether it was trained as such.
func (t *Task) Finish(_ loop.Control, split task.Split) error {
	loader, model := split.Trained.Loader, t.network.Model
	for output, target := range loader.Targets {
		if target.Metric != nil && loader.Variant.Final[output].Activation == nil && !model.HasInnerOutputs() {
			model.SetMultiLabel(output, target.Loss == train.BCE && loader.Variant.Classes(output) > 1)
		}
	}
	return nil
}
