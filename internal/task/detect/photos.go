package detect

import (
	"context"

	"github.com/hone/hone/dataset"
	"github.com/hone/hone/internal/detector"
)

// Photos marks media in which objects are to be found, although it may have no boxes.
type Photos struct{ dataset.Media }

// Estimate implements [dataset.Estimator].
func (p Photos) Estimate(ctx context.Context, format dataset.Format) (dataset.Demand, error) {
	if estimator, ok := p.Media.(dataset.Estimator); ok {
		return estimator.Estimate(ctx, format)
	}
	return dataset.Demand{}, nil
}

// CompleteFormat implements [task.Task]. Photos for a detector's raw outputs are resized as any model's are.
func (t *Task) CompleteFormat(media dataset.Media, format *dataset.Format) {
	d, err := t.detector()
	if err != nil || media.Kind() != dataset.Images {
		return
	}
	_, marked := media.(Photos)
	switch {
	case marked || t.options.Chosen || boxesField(media) >= 0:
		CompleteFormat(d, format)
	case t.certain:
		completePixels(d, format)
	}
}

// CompleteFormat scales and resizes photos as the applications of a detector's family do, where the format leaves that
// open. It trains for both stretching and letterboxing.
func CompleteFormat(d *detector.Detector, format *dataset.Format) {
	completePixels(d, format)
	format.AnyResize = true
	switch {
	case format.Resize != "":
	case d.Letterbox:
		format.Resize = dataset.Letterbox
	default:
		format.Resize = dataset.Stretch
	}
}

// completePixels sets the padding, and the family's scaling unless the format has one.
func completePixels(d *detector.Detector, format *dataset.Format) {
	if len(format.Mean) == 0 {
		std := 255 / (d.Pixels.Max - d.Pixels.Min)
		format.Mean, format.Std = []float32{0 - d.Pixels.Min*std}, []float32{std}
	}
	format.Padding = dataset.DetectorPadding
}
