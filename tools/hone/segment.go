package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/hone/hone"
	"github.com/hone/hone/dataset"
	"github.com/hone/hone/overlay"
)

// segmentationRecord is what eval adds for a segmenter. It has the classes that the masks have, by label.
type segmentationRecord struct {
	MeanIoU number            `json:"miou"`
	IoU     map[string]number `json:"iou"`
}

// newSegmentationRecord returns nil for other models.
func newSegmentationRecord(m *hone.SegmentationMetrics, classes hone.MaskClasses) *segmentationRecord {
	if m == nil {
		return nil
	}
	record := &segmentationRecord{MeanIoU: number(m.MeanIoU), IoU: map[string]number{}}
	for class, label := range maskLabels(classes, len(m.Classes)) {
		if m.Classes[class].Pixels > 0 {
			record.IoU[label] = number(m.Classes[class].IoU)
		}
	}
	return record
}

// maskLabels returns a distinct name for each of count classes: its label, or its index where that is lacking or taken.
func maskLabels(classes hone.MaskClasses, count int) []string {
	labels := make([]string, count)
	for class := range labels {
		label := fmt.Sprint(class)
		if class < len(classes) {
			label = cmp.Or(classes[class].Label, label)
		}
		for slices.Contains(labels, label) {
			label = fmt.Sprintf("%s (%d)", label, class)
		}
		labels[class] = label
	}
	return labels
}

// meanIoU is nil unless it was measured.
func meanIoU(m hone.Metrics) *number {
	if m.Segmentation == nil {
		return nil
	}
	return new(number(m.Segmentation.MeanIoU))
}

// segmentationText is a table of the classes that the masks have, on lines of its own, or "" for other models.
func segmentationText(m *hone.SegmentationMetrics, classes hone.MaskClasses) string {
	if m == nil {
		return ""
	}
	rows := []string{"class\tiou\tprecision\trecall"}
	for class, label := range maskLabels(classes, len(m.Classes)) {
		if c := m.Classes[class]; c.Pixels > 0 {
			rows = append(rows, fmt.Sprintf("%s\t%.4f\t%.4f\t%.4f", oneLine(label), c.IoU, c.Precision, c.Recall))
		}
	}
	return "\n" + table(rows)
}

func oneLine(text string) string { return strings.Join(strings.Fields(text), " ") }

// segment prints the share of each class in each sample, and writes its mask and its annotated photo if asked to.
func (j *predictJob) segment(ctx context.Context, out *output, trainer *hone.Trainer, data dataset.Dataset) error {
	classes := trainer.MaskClasses()
	labels := maskLabels(classes, len(classes))
	masks, err := newPhotoFiles(j.out, data, ".png", j.data)
	if err != nil {
		return err
	}
	drawn, err := newPhotoFiles(j.annotate, data, ".jpg", j.data)
	if err != nil {
		return err
	}
	return trainer.Segment(ctx, data, func(sample int, mask dataset.Mask) error {
		record := map[string]any{"sample": sample}
		if named, ok := data.(dataset.Named); ok {
			record["name"] = named.Name(sample)
		}
		if masks != nil {
			if err := masks.write(sample, classes.Image(mask)); err != nil {
				return err
			}
			record["mask"] = masks.paths[sample]
		}
		if drawn != nil {
			if err := drawMask(drawn, data, sample, mask, classes.Background()); err != nil {
				return err
			}
			record["annotated"] = drawn.paths[sample]
		}
		shares := classes.Shares(mask)
		byLabel := map[string]float64{}
		for class, share := range shares {
			byLabel[labels[class]] = share
		}
		record["shares"] = byLabel
		out.result(record, strings.ReplaceAll(sampleName(data, sample), "\n", " ")+": "+sharesText(labels, shares))
		return out.err
	})
}

func drawMask(files *photoFiles, data dataset.Dataset, sample int, mask dataset.Mask, background int) error {
	photo, err := photoOf(data, sample)
	if err != nil {
		return err
	}
	overlay.Mask(photo, mask, background)
	return files.write(sample, photo)
}

// sharesText lists the classes that have any pixels, the largest first.
func sharesText(labels []string, shares []float64) string {
	var classes []int
	for class, share := range shares {
		if share > 0 {
			classes = append(classes, class)
		}
	}
	slices.SortStableFunc(classes, func(a, b int) int { return cmp.Compare(shares[b], shares[a]) })
	var cells []string
	for _, class := range classes {
		cells = append(cells, fmt.Sprintf("%s (%.1f%%)", oneLine(labels[class]), 100*shares[class]))
	}
	return strings.Join(cells, ", ")
}
