package main

import (
	"context"
	"image"
	"math"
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
	// draw draws on both copies of each photo.
	draw(ctx context.Context, photos *drawnPhotos) error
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
	photos := &drawnPhotos{Dataset: evaluated, Placed: placed}
	for _, o := range worstOutcomes(history.Outcomes, maxWorstPhotos) {
		annotated, err := placed.Thumbnail(o.Sample, drawnPhotoSide)
		if err != nil {
			return err
		}
		predicted := &image.RGBA{Pix: slices.Clone(annotated.Pix), Stride: annotated.Stride, Rect: annotated.Rect}
		photos.photos = append(photos.photos, drawnPhoto{o.Sample, annotated, predicted})
		r.WorstPhotos = append(r.WorstPhotos, report.Comparison{
			Name: sampleName(evaluated, o.Sample), Loss: o.Loss, Annotated: annotated, Predicted: predicted,
		})
	}
	r.Worst = nil
	return view.draw(ctx, photos)
}

// drawnPhotos is a data set of some samples of another, for the model to answer in their thumbnails' pixels. The
// embedded fields are the other.
type drawnPhotos struct {
	dataset.Dataset
	dataset.Placed
	photos []drawnPhoto
}

// drawnPhoto is two thumbnails of a sample.
type drawnPhoto struct {
	sample               int
	annotated, predicted *image.RGBA
}

func (d *drawnPhotos) Len() int { return len(d.photos) }

func (d *drawnPhotos) Read(field, sample int, dst []float32) error {
	return d.Dataset.Read(field, d.photos[sample].sample, dst)
}

func (d *drawnPhotos) Placement(sample int) dataset.Placement {
	photo := d.photos[sample]
	placement := d.Placed.Placement(photo.sample)
	placement.Width = photo.annotated.Rect.Dx()
	placement.Height = photo.annotated.Rect.Dy()
	return placement
}
