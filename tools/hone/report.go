package main

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"fmt"
	"image"
	"image/color"
	"math"
	"os"
	"path/filepath"
	"slices"

	"github.com/hone/hone"
	"github.com/hone/hone/dataset"
	"github.com/hone/hone/internal/atomicfile"
	"github.com/hone/hone/internal/recipe"
	"github.com/hone/hone/internal/report"
	"github.com/hone/hone/ir"
)

// worstSamples is how many a report shows.
const worstSamples = 24

// writeReport takes the data that the history's outcomes refer to.
func writeReport(path, model, data string, trainer *hone.Trainer, history hone.History, held dataset.Dataset, notes []string) error {
	c, classes := trainer.Config(), trainer.Outputs()[0].Labels
	if len(classes) == 1 {
		classes = []string{"not " + classes[0], classes[0]}
	}
	r := report.Report{
		Title: filepath.Base(model) + " on " + filepath.Base(data), Notes: notes, Kept: history.Kept, Classes: classes, Confusion: map[report.Outcome]int{},
	}
	for pair := range slices.Chunk([]any{
		"Model", model, "Data", data, "Optimizer", c.Optimizer, "Learning rate", c.LearningRate, "Schedule", c.Schedule, "Epochs", c.Epochs,
		"Batch size", c.BatchSize, "Loss", c.Loss, "What trains", c.Train, "Head", c.Head, "Seed", c.Seed, "Threads", c.Threads, "Kernels", c.ISA,
	}, 2) {
		r.Settings = append(r.Settings, report.Setting{Name: fmt.Sprint(pair[0]), Value: fmt.Sprint(pair[1])})
	}
	for _, epoch := range history.Epochs {
		var e report.Epoch
		e.Loss, e.Accuracy = measured(epoch.Train)
		e.ValidationLoss, e.ValidationAccuracy = measured(epoch.Validation)
		r.Epochs = append(r.Epochs, e)
	}
	if before, after := history.Before, history.Saved; after.Samples > 0 {
		if r.Scores = []report.Score{{Name: "Validation loss", Before: before.Loss, After: after.Loss}}; after.Classifies {
			r.Scores = append(r.Scores, report.Score{Name: "Validation accuracy", Before: before.Accuracy, After: after.Accuracy, Percent: true})
		}
	}
	for _, o := range history.Outcomes {
		if o.Wanted != hone.NoClass {
			r.Confusion[report.Outcome{Wanted: o.Wanted, Predicted: o.Predicted}]++
		}
	}
	worst := slices.SortedStableFunc(slices.Values(history.Outcomes), func(a, b hone.Outcome) int { return cmp.Compare(b.Loss, a.Loss) })
	for _, o := range worst[:min(len(worst), worstSamples)] {
		sample := report.Sample{Name: sampleName(held, o.Sample), Thumbnail: picture(held, o.Sample), Loss: o.Loss}
		if o.Wanted != hone.NoClass {
			sample.Wanted, sample.Predicted = className(classes, o.Wanted), className(classes, o.Predicted)
		}
		r.Worst = append(r.Worst, sample)
	}
	var page bytes.Buffer
	if err := report.Write(&page, r); err != nil {
		return err
	}
	if c.Checkpoint != "" {
		// The epochs' times tell one run from another. Running a finished command again has other notes, and leaves its report alone.
		mark := fmt.Appendf(nil, "<!-- run %x -->\n", sha256.Sum256(fmt.Append(nil, history.Epochs)))
		if endsIn(path, mark) {
			return nil
		}
		page.Write(mark)
	}
	return atomicfile.Write(path, page.Bytes())
}

func endsIn(path string, end []byte) bool {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return false
	}
	content, _ := os.ReadFile(path)
	return bytes.HasSuffix(content, end)
}

// measured gives NaN for what m lacks.
func measured(m hone.Metrics) (loss, accuracy float64) {
	loss, accuracy = math.NaN(), math.NaN()
	if m.Samples > 0 {
		loss = m.Loss
	}
	if m.Classifies {
		accuracy = m.Accuracy
	}
	return loss, accuracy
}

// picture draws a sample's input from its lowest value to its highest, or returns nil if that is no image or spectrogram.
func picture(data dataset.Dataset, sample int) image.Image {
	field := slices.IndexFunc(data.Fields(), func(f dataset.Field) bool { return f.Name == "x" || f.Name == "x0" })
	if field < 0 {
		return nil
	}
	p, ok := recipe.PictureOf(data.Fields()[field].Shape)
	if !ok || min(p.Height, p.Width) < 8 {
		return nil
	}
	values := make([]float32, ir.Shape(data.Fields()[field].Shape).Size())
	if data.Read(field, sample, values) != nil {
		return nil
	}
	low, high := slices.Min(values), slices.Max(values)
	drawn := image.NewRGBA(image.Rect(0, 0, p.Width, p.Height))
	for pixel := range p.Height * p.Width {
		level := func(c int) uint8 {
			return uint8(255 * (values[pixel*p.PixelStep+c%p.Channels*p.ChannelStep] - low) / cmp.Or(high-low, 1))
		}
		drawn.SetRGBA(pixel%p.Width, pixel/p.Width, color.RGBA{level(0), level(1), level(2), 255})
	}
	return drawn
}
