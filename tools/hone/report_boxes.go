package main

import (
	"context"
	"math"

	"github.com/hone/hone"
	"github.com/hone/hone/dataset"
	"github.com/hone/hone/internal/task"
	"github.com/hone/hone/overlay"
	"github.com/hone/hone/tools/hone/internal/report"
)

// boxView is the [annotationView] of a detector.
type boxView struct{ trainer *hone.Trainer }

func (boxView) score(m hone.Metrics) (string, float64) {
	const name = "mAP50"
	if m.Detection == nil {
		return name, math.NaN()
	}
	return name, m.Detection.MAP50
}

func (boxView) classTable(m hone.Metrics) report.ClassTable {
	table := report.ClassTable{
		Caption: "Precision and recall are of the boxes that predict would give for the validation photos. " +
			"AP50 sums them up over all scores.",
		Counted: "boxes", Scored: "AP50",
	}
	orNaN := func(figure *float64) float64 {
		if figure == nil {
			return math.NaN()
		}
		return *figure
	}
	for i, c := range newDetectionRecord(m.Detection).Classes {
		table.Rows = append(table.Rows, report.ClassRow{
			Name: c.Label, Colour: overlay.Colour(m.Detection.Classes[i].Class), Count: int64(c.Boxes),
			Score: orNaN(c.AP50), Precision: orNaN(c.Precision), Recall: orNaN(c.Recall),
		})
	}
	return table
}

func (v boxView) draw(ctx context.Context, photo *drawnPhoto) error {
	if annotated, hasBoxes := photo.Dataset.(dataset.Boxed); hasBoxes {
		v.drawAnnotations(photo, annotated)
	}
	return v.trainer.DetectObjects(ctx, photo, func(_ int, objects []hone.Object) error {
		overlay.Boxes(photo.predicted, captioned(objects))
		return nil
	})
}

// drawAnnotations gives each true box the colour of the model's class of its name.
func (v boxView) drawAnnotations(photo *drawnPhoto, annotated dataset.Boxed) {
	var names []string
	for _, field := range photo.Fields() {
		if field.Annotation == dataset.Boxes {
			names = field.Classes
		}
	}
	labels := v.trainer.ObjectClasses()
	modelClassOf := task.ClassSet{Count: len(labels), Labels: labels}.Find(names)
	whole := photo.Placed.Placement(photo.sample)
	across := float32(photo.annotated.Rect.Dx()) / float32(whole.Width)
	down := float32(photo.annotated.Rect.Dy()) / float32(whole.Height)
	var boxes []overlay.Box
	for _, box := range annotated.Boxes(photo.sample) {
		caption := names[box.Class]
		if box.Crowd {
			caption += " (crowd)"
		}
		boxes = append(boxes, overlay.Box{
			Class: modelClassOf[box.Class], Caption: caption,
			X1: box.X1 * across, Y1: box.Y1 * down, X2: box.X2 * across, Y2: box.Y2 * down,
		})
	}
	overlay.Boxes(photo.annotated, boxes)
}
