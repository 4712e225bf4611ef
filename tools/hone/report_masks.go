package main

import (
	"context"
	"math"

	"github.com/hone/hone"
	"github.com/hone/hone/dataset"
	"github.com/hone/hone/overlay"
	"github.com/hone/hone/tools/hone/internal/report"
)

// maskView is the [annotationView] of a segmenter.
type maskView struct{ trainer *hone.Trainer }

func (maskView) score(m hone.Metrics) (string, float64) {
	const name = "Mean IoU"
	if m.Segmentation == nil {
		return name, math.NaN()
	}
	return name, m.Segmentation.MeanIoU
}

func (v maskView) classTable(m hone.Metrics) report.ClassTable {
	table := report.ClassTable{
		Caption: "The pixels of all validation photos are counted together, on the model's own grid.",
		Counted: "pixels", Scored: "IoU",
	}
	classes := v.trainer.MaskClasses()
	for class, label := range maskLabels(classes, len(m.Segmentation.Classes)) {
		c := m.Segmentation.Classes[class]
		row := report.ClassRow{Name: label, Count: c.Pixels, Score: c.IoU, Precision: c.Precision, Recall: c.Recall}
		if class != classes.Background() {
			row.Colour = overlay.Colour(class)
		}
		if c.Pixels > 0 {
			table.Rows = append(table.Rows, row)
		}
	}
	return table
}

func (v maskView) draw(ctx context.Context, photo *drawnPhoto) error {
	modelClassOf, err := v.trainer.MaskClassesFor(ctx, photo.Dataset)
	if err != nil {
		return err
	}
	background := v.trainer.MaskClasses().Background()
	masks, hasMasks := photo.Dataset.(dataset.Masked)
	return v.trainer.Segment(ctx, photo, func(_ int, predicted dataset.Mask) error {
		overlay.Mask(photo.predicted, predicted, background)
		if !hasMasks {
			return nil
		}
		annotated, err := masks.Mask(photo.sample)
		for i, class := range annotated.Classes {
			if class != dataset.NoClass {
				annotated.Classes[i] = int16(modelClassOf[class])
			}
		}
		overlay.Mask(photo.annotated, annotated, background)
		return err
	})
}
