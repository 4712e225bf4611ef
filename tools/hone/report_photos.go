package main

import (
	"context"
	"image"
	"math"
	"runtime"
	"slices"

	"github.com/hone/hone"
	"github.com/hone/hone/dataset"
	"github.com/hone/hone/tools/hone/internal/report"
)

const (
	// maxWorstPhotos is how many annotated photos a report shows, each twice.
	maxWorstPhotos = 12
	// drawnPhotoSide is the longer side of those, in pixels.
	drawnPhotoSide = 480
)

// annotationView is what a report shows of a detector or a segmenter.
type annotationView interface {
	// score returns the name and the value of the task's main score, which is NaN if it was not measured.
	score(hone.Metrics) (string, float64)
	classTable(hone.Metrics) report.ClassTable
	// draw draws on both copies of a photo.
	draw(ctx context.Context, photo *drawnPhoto) error
}

// newAnnotationView returns nil for the metrics of other tasks.
func newAnnotationView(trainer *hone.Trainer, m hone.Metrics) annotationView {
	switch {
	case m.Detection != nil:
		return boxView{trainer}
	case m.Segmentation != nil:
		return maskView{trainer}
	}
	return nil
}

// addAnnotations adds a view's scores and photos to a report. The history's outcomes refer to the samples of evaluated.
func addAnnotations(
	ctx context.Context, r *report.Report, view annotationView, history hone.History, evaluated dataset.Dataset,
) error {
	name, after := view.score(history.Saved)
	_, before := view.score(history.Before)
	r.AccuracyName = name
	r.Scores = append(r.Scores[:1], report.Score{Name: name, Before: before, After: after, Percent: true})
	for i, epoch := range history.Epochs {
		r.Epochs[i].Accuracy = math.NaN()
		_, r.Epochs[i].ValidationAccuracy = view.score(epoch.Validation)
	}
	r.ByClass = view.classTable(history.Saved)

	placed, arePhotos := evaluated.(dataset.Placed)
	if !arePhotos || len(history.Outcomes) == 0 {
		return nil
	}
	for _, o := range worstOutcomes(history.Outcomes, maxWorstPhotos) {
		runtime.GC() // so that a memory limit need not hold the pixels of several photos
		annotated, err := placed.Thumbnail(o.Sample, drawnPhotoSide)
		if err != nil {
			return err
		}
		predicted := &image.RGBA{Pix: slices.Clone(annotated.Pix), Stride: annotated.Stride, Rect: annotated.Rect}
		if err := view.draw(ctx, &drawnPhoto{evaluated, placed, o.Sample, annotated, predicted}); err != nil {
			return err
		}
		comparison, err := report.NewComparison(sampleName(evaluated, o.Sample), o.Loss, annotated, predicted)
		if err != nil {
			return err
		}
		r.WorstPhotos = append(r.WorstPhotos, comparison)
	}
	return nil
}

// drawnPhoto is two thumbnails of a sample of the embedded data set. It is also a data set of that sample alone, for
// the model to answer in the thumbnails' pixels.
type drawnPhoto struct {
	dataset.Dataset
	dataset.Placed
	sample               int
	annotated, predicted *image.RGBA
}

func (d *drawnPhoto) Len() int { return 1 }

func (d *drawnPhoto) Read(field, _ int, dst []float32) error {
	return d.Dataset.Read(field, d.sample, dst)
}

func (d *drawnPhoto) Placement(int) dataset.Placement {
	placement := d.Placed.Placement(d.sample)
	placement.Width = d.annotated.Rect.Dx()
	placement.Height = d.annotated.Rect.Dy()
	return placement
}
