package main

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/hone/hone"
	"github.com/hone/hone/dataset"
	"github.com/hone/hone/overlay"
)

// objectRecord is something that a detector has found.
type objectRecord struct {
	Label string     `json:"label"`
	Class int        `json:"class"`
	Score float32    `json:"score"`
	Box   [4]float32 `json:"box"`
}

// detect prints the objects in each photo, and writes the photo with their boxes if asked to. Other data gets the
// model's outputs as they are, unless the user has named the task.
func (j *predictJob) detect(ctx context.Context, out *output, trainer *hone.Trainer, data dataset.Dataset) error {
	_, arePhotos := data.(dataset.Placed)
	if !arePhotos && j.config.Task != hone.ObjectDetection {
		if err := j.checkArrays(); err != nil {
			return err
		}
		return predict(ctx, out, trainer, data, j.out)
	}
	if j.out != "" && j.annotate != "" {
		return fmt.Errorf("%w: --out and --annotate both write a detector's photos: give one of them", hone.ErrConfig)
	}
	drawn, err := newPhotoFiles(cmp.Or(j.out, j.annotate), data, ".jpg", j.data)
	if err != nil {
		return err
	}
	return trainer.DetectObjects(ctx, data, func(sample int, objects []hone.Object) error {
		boxes := []objectRecord{} // not null in JSON
		for _, o := range objects {
			boxes = append(boxes, objectRecord{Label: o.Label, Class: o.Class, Score: o.Score, Box: o.Box})
		}
		record := map[string]any{"sample": sample, "boxes": boxes}
		if named, ok := data.(dataset.Named); ok {
			record["name"] = named.Name(sample)
		}
		if drawn != nil {
			if err := drawObjects(drawn, data, sample, objects); err != nil {
				return err
			}
			record["annotated"] = drawn.paths[sample]
		}
		out.result(record, strings.ReplaceAll(sampleName(data, sample), "\n", " ")+": "+objectsText(objects, arePhotos))
		return out.err
	})
}

func drawObjects(files *photoFiles, data dataset.Dataset, sample int, objects []hone.Object) error {
	photo, err := photoOf(data, sample)
	if err != nil {
		return err
	}
	overlay.Boxes(photo, captioned(objects))
	return files.write(sample, photo)
}

// captioned returns objects as they are drawn, with their labels and scores.
func captioned(objects []hone.Object) (boxes []overlay.Box) {
	for _, o := range objects {
		boxes = append(boxes, overlay.Box{
			Class: o.Class, Caption: fmt.Sprintf("%s %.2f", o.Label, o.Score),
			X1: o.Box[0], Y1: o.Box[1], X2: o.Box[2], Y2: o.Box[3],
		})
	}
	return boxes
}

// objectsText counts the objects, and gives each a line. Their boxes are in pixels, or else in fractions.
func objectsText(objects []hone.Object, inPixels bool) string {
	format := "  %s\t%.4f\t%.3f"
	if inPixels {
		format = "  %s\t%.4f\t%.0f"
	}
	var rows []string
	for _, o := range objects {
		rows = append(rows, fmt.Sprintf(format, oneLine(o.Label), o.Score, o.Box))
	}
	switch len(objects) {
	case 0:
		return "no objects"
	case 1:
		return "1 object\n" + table(rows)
	}
	return fmt.Sprintf("%d objects\n%s", len(objects), table(rows))
}
