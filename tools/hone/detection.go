package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/hone/hone"
	"github.com/hone/hone/dataset"
	"github.com/hone/hone/overlay"
)

// This file has the flags, the scores and the predictions of detectors.

func maxDetectionsFlag(command *cobra.Command, config *hone.Config) {
	countFlag(command.Flags(), &config.Detection.MaxDetections, "max-detections",
		"at most `N` detections a photo, in the place of the limit in a detector's file")
}

func minScoreFlag(command *cobra.Command, config *hone.Config) {
	parsedFlag(command.Flags(), &config.Detection.MinScore, parseMinScore, "min-score",
		"`SCORE` from which a detector's boxes count (default 0.25, or 0.5 for FOMO)")
}

// parseMinScore reads zero, which a Config would take for the default, as the least score above it.
func parseMinScore(text string) (float64, error) {
	const least = 1e-30
	score, err := parseFloat64(text)
	if inRange := score >= 0 && score <= 1; err != nil || !inRange {
		return 0, errors.New("it must be a number from 0 to 1")
	}
	return max(score, least), nil
}

// detectionRecord scores a detector.
type detectionRecord struct {
	MAP50   float64       `json:"map50"`
	MAP     float64       `json:"map"`
	Classes []classRecord `json:"classes"`
}

// classRecord scores one of a detector's classes. What the data cannot show is nil.
type classRecord struct {
	Label     string   `json:"label"`
	Boxes     int      `json:"boxes"`
	Found     int      `json:"found"`
	AP50      *float64 `json:"ap50"`
	AP        *float64 `json:"ap"`
	Precision *float64 `json:"precision"`
	Recall    *float64 `json:"recall"`
}

// newDetectionRecord returns nil for any other model.
func newDetectionRecord(m *hone.DetectionMetrics) *detectionRecord {
	if m == nil {
		return nil
	}
	record := &detectionRecord{MAP50: m.MAP50, MAP: m.MAP, Classes: []classRecord{}}
	for _, c := range m.Classes {
		class := classRecord{Label: c.Label, Boxes: c.Boxes, Found: c.Found}
		if c.Boxes > 0 {
			class.AP50, class.AP, class.Recall = &c.AP50, &c.AP, &c.Recall
		}
		if c.Found > 0 {
			class.Precision = &c.Precision
		}
		record.Classes = append(record.Classes, class)
	}
	return record
}

// jsonMAP returns a detector's two means for a record, or nil twice.
func jsonMAP(m hone.Metrics) (at50, overall *float64) {
	if m.Detection == nil {
		return nil, nil
	}
	return &m.Detection.MAP50, &m.Detection.MAP
}

// mapText formats a detector's two means, each after two spaces and with a prefix to its name.
func mapText(prefix string, m *hone.DetectionMetrics) string {
	if m == nil {
		return ""
	}
	return fmt.Sprintf("  %smap50 %.4f  %smap %.4f", prefix, m.MAP50, prefix, m.MAP)
}

// detectionText is the table of a detector's classes, after a line break.
func detectionText(m *hone.DetectionMetrics) string {
	if m == nil || m.Classes == nil {
		return ""
	}
	rows := []string{"class\tboxes\tfound\tprecision\trecall\tap50\tap"}
	for _, c := range newDetectionRecord(m).Classes {
		row := fmt.Sprintf("%s\t%d\t%d", oneLine(c.Label), c.Boxes, c.Found)
		for _, figure := range []*float64{c.Precision, c.Recall, c.AP50, c.AP} {
			if figure == nil {
				row += "\t-"
			} else {
				row += fmt.Sprintf("\t%.4f", *figure)
			}
		}
		rows = append(rows, row)
	}
	return "\n" + table(rows)
}

// detects reports whether a trainer's model is to be taken for a detector, before any data is known.
func detects(trainer *hone.Trainer) bool {
	task := trainer.Config().Task
	mayDetect := task == hone.AutoTask && trainer.MaskClasses() == nil || task == hone.ObjectDetection
	return mayDetect && trainer.ObjectClasses() != nil
}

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
