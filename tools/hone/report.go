package main

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"image"
	"image/color"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hone/hone"
	"github.com/hone/hone/dataset"
	"github.com/hone/hone/internal/atomicfile"
	"github.com/hone/hone/internal/imagelayout"
	"github.com/hone/hone/ir"
	"github.com/hone/hone/tools/hone/internal/report"
)

const (
	// maxWorstSamples is how many of the samples with the highest loss a report shows.
	maxWorstSamples = 24
	// minThumbnailSide is the side below which an input is more likely a list of features than an image.
	minThumbnailSide = 8
)

// writeReport writes the run's HTML report. The history's outcomes refer to the samples of evaluated.
func (j *trainJob) writeReport(
	ctx context.Context, trainer *hone.Trainer, history hone.History, evaluated dataset.Dataset,
) error {
	config := trainer.Config()
	classes := trainer.Outputs()[0].Labels
	if len(classes) == 1 {
		classes = []string{"not " + classes[0], classes[0]}
	}
	notes := j.progress.notes
	if history.Absent.Unchecked() {
		notes = append(slices.Clip(notes), absentText(history.Absent))
	}
	content := report.Report{
		Title:     filepath.Base(j.model) + " on " + filepath.Base(j.data),
		Notes:     notes,
		Scores:    reportScores(history.Before, history.Saved),
		Epochs:    reportEpochs(history.Epochs),
		BestEpoch: history.Kept,
		Classes:   classes,
		Confusion: confusionCounts(history.Outcomes),
		Settings:  j.reportSettings(config, history),
	}
	if view := newAnnotationView(trainer, history.Saved); view != nil {
		if err := addAnnotations(ctx, &content, view, history, evaluated); err != nil {
			return err
		}
	} else {
		content.Worst = worstSamples(history.Outcomes, evaluated, classes)
	}
	var page bytes.Buffer
	if err := report.Write(&page, content); err != nil {
		return err
	}
	if config.Checkpoint != "" {
		// Running a finished command again gives other notes, and must leave its report alone.
		// The epochs' times tell one run from another.
		mark := fmt.Appendf(nil, "<!-- run %x -->\n", sha256.Sum256(fmt.Append(nil, history.Epochs)))
		if fileEndsWith(j.files.report, mark) {
			return nil
		}
		page.Write(mark)
	}
	return atomicfile.Write(j.files.report, page.Bytes())
}

func fileEndsWith(path string, end []byte) bool {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return false
	}
	content, err := os.ReadFile(path)
	return err == nil && bytes.HasSuffix(content, end)
}

func (j *trainJob) reportSettings(config hone.Config, history hone.History) []report.Setting {
	var losses []string
	for _, objective := range history.Objectives {
		if objective.Loss != "" {
			losses = append(losses, fmt.Sprintf("%s (%s)", objective.Loss, objective.Task))
		}
	}
	setting := func(name string, value any) report.Setting {
		return report.Setting{Name: name, Value: fmt.Sprint(value)}
	}
	return []report.Setting{
		setting("Model", j.model),
		setting("Data", j.data),
		setting("Optimizer", config.Optimizer),
		setting("Learning rate", config.LearningRate),
		setting("Schedule", config.Schedule),
		setting("Epochs", len(history.Epochs)),
		setting("Batch size", config.BatchSize),
		setting("Loss", strings.Join(losses, ", ")),
		setting("What trains", config.Train),
		setting("Head", config.Head),
		setting("Seed", config.Seed),
		setting("Threads", config.Threads),
		setting("Kernels", config.ISA),
	}
}

func reportScores(before, after hone.Metrics) []report.Score {
	if after.Samples == 0 {
		return nil
	}
	scores := []report.Score{{Name: "Validation loss", Before: before.Loss, After: after.Loss}}
	if after.Classifies {
		scores = append(scores, report.Score{
			Name: "Validation accuracy", Before: before.Accuracy, After: after.Accuracy, Percent: true,
		})
	}
	if was, is := before.Binary, after.Binary; was.HasBoth() && is.HasBoth() {
		scores = append(scores,
			report.Score{Name: "Recall", Before: was.Recall, After: is.Recall, Percent: true},
			report.Score{Name: "False alarms", Before: float64(was.FalseAlarms), After: float64(is.FalseAlarms)})
	}
	return scores
}

func reportEpochs(epochs []hone.Epoch) []report.Epoch {
	points := make([]report.Epoch, len(epochs))
	for i, epoch := range epochs {
		points[i].Loss, points[i].Accuracy = metricsOrNaN(epoch.Train)
		points[i].ValidationLoss, points[i].ValidationAccuracy = metricsOrNaN(epoch.Validation)
	}
	return points
}

// metricsOrNaN returns a loss and an accuracy for a chart. Each is NaN if it was not measured.
func metricsOrNaN(m hone.Metrics) (loss, accuracy float64) {
	loss, accuracy = math.NaN(), math.NaN()
	if m.Samples > 0 {
		loss = m.Loss
	}
	if m.Classifies {
		accuracy = m.Accuracy
	}
	return loss, accuracy
}

func confusionCounts(outcomes []hone.Outcome) map[report.Outcome]int {
	counts := map[report.Outcome]int{}
	for _, o := range outcomes {
		if o.Wanted != hone.NoClass {
			counts[report.Outcome{Label: o.Wanted, Prediction: o.Predicted}]++
		}
	}
	return counts
}

// worstOutcomes returns up to count outcomes, by falling loss.
func worstOutcomes(outcomes []hone.Outcome, count int) []hone.Outcome {
	byFallingLoss := func(a, b hone.Outcome) int { return cmp.Compare(b.Loss, a.Loss) }
	return slices.SortedStableFunc(slices.Values(outcomes), byFallingLoss)[:min(len(outcomes), count)]
}

// worstSamples returns the samples with the highest loss, the worst first.
func worstSamples(outcomes []hone.Outcome, data dataset.Dataset, classes []string) (samples []report.Sample) {
	for _, o := range worstOutcomes(outcomes, maxWorstSamples) {
		sample := report.Sample{Name: sampleName(data, o.Sample), Thumbnail: drawInput(data, o.Sample), Loss: o.Loss}
		if o.Wanted != hone.NoClass {
			sample.Label = className(classes, o.Wanted)
			sample.Prediction = className(classes, o.Predicted)
		}
		samples = append(samples, sample)
	}
	return samples
}

// drawInput draws a sample's first input, with its lowest value black and its highest white. It returns nil if the
// input is no image or spectrogram.
func drawInput(data dataset.Dataset, sample int) image.Image {
	field := slices.IndexFunc(data.Fields(), func(f dataset.Field) bool { return f.Name == "x" || f.Name == "x0" })
	if field < 0 {
		return nil
	}
	shape := data.Fields()[field].Shape
	layout, ok := imagelayout.Of(shape)
	if !ok || min(layout.Height, layout.Width) < minThumbnailSide {
		return nil
	}
	values := make([]float32, ir.Shape(shape).Size())
	if err := data.Read(field, sample, values); err != nil {
		return nil
	}
	low := slices.Min(values)
	span := cmp.Or(slices.Max(values)-low, 1)
	brightness := func(pixel, channel int) uint8 {
		value := values[pixel*layout.PixelStep+channel%layout.Channels*layout.ChannelStep]
		return uint8(255 * (value - low) / span)
	}
	drawn := image.NewRGBA(image.Rect(0, 0, layout.Width, layout.Height))
	for pixel := range layout.Height * layout.Width {
		rgb := color.RGBA{R: brightness(pixel, 0), G: brightness(pixel, 1), B: brightness(pixel, 2), A: 255}
		drawn.SetRGBA(pixel%layout.Width, pixel/layout.Width, rgb)
	}
	return drawn
}
