package detect

import (
	"github.com/hone/hone/internal/feed"
	"github.com/hone/hone/internal/loop"
	"github.com/hone/hone/internal/setting"
	"github.com/hone/hone/internal/task"
)

// Check implements [task.Task]. It tells the user what will hold the result back.
func (t *Task) Check(control loop.Control, samples feed.Subset, _ task.Histogram) error {
	if samples.Loader.Losses[0] != Loss {
		return nil
	}
	d, _ := t.detector()
	var empty, crowded, most int
	hasBoxes := make([]bool, d.Classes)
	target := make(truths, targetSize)
	for i := range samples.Count {
		if err := control.Err(); err != nil {
			return err
		}
		if err := samples.Loader.ReadTarget(int(samples.Sample(i)), 0, target); err != nil {
			return err
		}
		count := target.count()
		for row := range count {
			hasBoxes[target.class(row)] = true
		}
		most = max(most, count)
		if count == 0 {
			empty++
		}
		if d.Limit > 0 && count > d.Limit {
			crowded++
		}
	}
	if crowded > 0 {
		t.network.Note("the model gives at most %d detections, and %d of the %d photos have more boxes, up to %d. "+
			"It will miss the rest unless you raise the limit, as with %v = %d, which changes the shapes of its outputs",
			d.Limit, crowded, samples.Count, most, setting.Config("Detection.MaxDetections"), suggestedLimit(most))
	}
	t.noteClasses(hasBoxes, empty)
	return nil
}

// suggestedLimit is a round number that leaves room for as many false detections as there are boxes.
func suggestedLimit(boxes int) int {
	const step = 100
	return (2*boxes + step - 1) / step * step
}

// noteClasses tells the user of the classes that have no boxes, given the number of photos that have none.
func (t *Task) noteClasses(hasBoxes []bool, empty int) {
	var unlearned []string
	var forgotten, distilled, added int
	for class, name := range t.classes().Names() {
		switch {
		case t.distilled != nil && t.distilled[class] == 1:
			distilled++
		case t.isNew(class) && hasBoxes[class]:
			added++
		case t.isNew(class):
			unlearned = append(unlearned, name)
		case !hasBoxes[class]:
			forgotten++
		}
	}
	note := t.network.Note
	if unlearned != nil {
		note("no training photo has a box of the new classes %q, so this run teaches nothing of them", unlearned)
	}
	if forgotten > 0 {
		note("no training photo has a box of %d of the model's classes, so it will learn not to find them", forgotten)
	}
	if distilled == 0 {
		return
	}
	note("protecting the classes that the data lacks (%d), by distillation from the model as it was. No score covers "+
		"them. If they are not needed, %v learns more", distilled, setting.Config("Head", string(task.Replace)))
	if added > 0 {
		note("a new class is also found in whatever looks like it and is in none of the photos, as a raccoon is in "+
			"cats. Add photos of such things with no box on them; %d photos have no boxes now", empty)
	}
}
