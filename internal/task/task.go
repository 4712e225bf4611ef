// Package task says what a kind of job decides: the model's head, the targets, the loss and the metrics. Each kind is
// a package below this one, and a row of the table in package hone's tasks.go.
//
// A model with several outputs may serve several tasks at once, such as a class and a position. So every task is
// asked, in the table's order, and takes the outputs that are its own.
package task

import (
	"cmp"
	"slices"

	"github.com/hone/hone/dataset"
	"github.com/hone/hone/internal/feed"
	"github.com/hone/hone/internal/loop"
	"github.com/hone/hone/internal/modelfile"
	"github.com/hone/hone/ir"
	"github.com/hone/hone/ir/train"
)

// Task is one kind of job.
type Task interface {
	// CompleteFormat adds what the task needs to the format that some media is decoded to.
	CompleteFormat(media dataset.Media, format *dataset.Format)
	// Owns reports whether a data set is for this task alone. No other then adapts the head to it.
	Owns(data dataset.Dataset) bool
	// Adapt changes the model's head to suit a data set, if that is this task's kind of data.
	Adapt(data dataset.Dataset) error
	// Loss returns the loss that the task would give an output before any data is known, or "" if it is not its own.
	Loss(v *modelfile.Variant, output int) train.Loss
	// Bind takes those of a binding's open outputs that are its own, and gives each a target, a loss and a metric.
	Bind(binding *feed.Binding) error
	// Check refuses training data from which the task cannot be learned, and tells the user of any guess it has made.
	Check(control loop.Control, samples feed.Subset, histogram Histogram) error
	// Baseline adjusts the metrics of a loader that is about to score the model before training.
	Baseline(l *feed.Loader)
	// Finish comes after a Fit, and may add to the model's metadata.
	Finish(control loop.Control, split Split) error
}

// Split is the two parts of a Fit's data. Validation may be empty.
type Split struct{ Trained, Validation feed.Subset }

// Base has the methods of a [Task] that does nothing, for a task to embed.
type Base struct{}

// CompleteFormat implements [Task].
func (Base) CompleteFormat(dataset.Media, *dataset.Format) {}

// Owns implements [Task].
func (Base) Owns(dataset.Dataset) bool { return false }

// Adapt implements [Task].
func (Base) Adapt(dataset.Dataset) error { return nil }

// Loss implements [Task].
func (Base) Loss(*modelfile.Variant, int) train.Loss { return "" }

// Bind implements [Task].
func (Base) Bind(*feed.Binding) error { return nil }

// Check implements [Task].
func (Base) Check(loop.Control, feed.Subset, Histogram) error { return nil }

// Baseline implements [Task].
func (Base) Baseline(*feed.Loader) {}

// Finish implements [Task].
func (Base) Finish(loop.Control, Split) error { return nil }

// Table is a [Task] that asks each of its own in order.
type Table []Task

// CompleteFormat implements [Task].
func (t Table) CompleteFormat(media dataset.Media, format *dataset.Format) {
	for _, task := range t {
		task.CompleteFormat(media, format)
	}
}

// Owns implements [Task].
func (t Table) Owns(data dataset.Dataset) bool {
	return slices.ContainsFunc(t, func(task Task) bool { return task.Owns(data) })
}

// Adapt implements [Task].
func (t Table) Adapt(data dataset.Dataset) error {
	for _, task := range t {
		if task.Owns(data) {
			return task.Adapt(data)
		}
	}
	return t.each(func(task Task) error { return task.Adapt(data) })
}

// Loss implements [Task].
func (t Table) Loss(v *modelfile.Variant, output int) train.Loss {
	for _, task := range t {
		if loss := task.Loss(v, output); loss != "" {
			return loss
		}
	}
	return ""
}

// Bind implements [Task].
func (t Table) Bind(binding *feed.Binding) error {
	return t.each(func(task Task) error { return task.Bind(binding) })
}

// Check implements [Task].
func (t Table) Check(control loop.Control, samples feed.Subset, histogram Histogram) error {
	return t.each(func(task Task) error { return task.Check(control, samples, histogram) })
}

// Baseline implements [Task].
func (t Table) Baseline(l *feed.Loader) {
	for _, task := range t {
		task.Baseline(l)
	}
}

// Finish implements [Task].
func (t Table) Finish(control loop.Control, split Split) error {
	return t.each(func(task Task) error { return task.Finish(control, split) })
}

func (t Table) each(call func(Task) error) error {
	for _, task := range t {
		if err := call(task); err != nil {
			return err
		}
	}
	return nil
}

// NameFor returns a task's own name for a target, unless its field is the input: the job is then to find anomalies.
func NameFor(field *feed.Field, own string) string {
	if field.IsInput {
		return "anomaly"
	}
	return own
}

// LossChoice is what the user has said of the loss. Its zero value leaves all to the tasks.
type LossChoice struct {
	// Loss, if not empty, is the loss of every output.
	Loss train.Loss
	// TargetShape, if not nil, is the shape of a custom loss's targets.
	TargetShape ir.Shape
}

// Or returns the user's loss, or else a task's own.
func (c LossChoice) Or(own train.Loss) train.Loss { return cmp.Or(c.Loss, own) }

// ShapeOf returns the shape of one sample's target for an output.
func (c LossChoice) ShapeOf(v *modelfile.Variant, output int) ir.Shape {
	if c.TargetShape != nil {
		return c.TargetShape
	}
	if v.View != nil {
		return train.TargetShapeOf(v.Graph.Graph, v.Outputs[output])
	}
	return v.OutputShape(output)
}
