// Package report writes the outcome of a training run as one HTML page, with no scripts and no requests.
//
// It runs no template: one that looks methods up by name makes the linker keep 4 MB of dead code.
package report

import (
	"bufio"
	"fmt"
	"image"
	"io"
	"math"
	"strconv"
)

// Report is what a page shows. Any part may be left out, and a NaN is a number that is not known.
type Report struct {
	Title string
	// Notes go at the top, such as that the model got no better.
	Notes  []string
	Scores []Score
	// Epochs are numbered from 1.
	Epochs []Epoch
	// BestEpoch is the number of the epoch whose weights were saved, or 0.
	BestEpoch int
	// Classes names the classes of Confusion. One with no name shows its number.
	Classes []string
	// Confusion counts the samples of each outcome.
	Confusion map[Outcome]int
	// AccuracyName says what the epochs' accuracies are, if it is something else, such as mAP50.
	AccuracyName string
	// ByClass scores each class of a detector or a segmenter.
	ByClass ClassTable
	// WorstPhotos are those of a detector or a segmenter, the worst first.
	WorstPhotos []Comparison
	// Worst lists samples, the worst first.
	Worst    []Sample
	Settings []Setting
}

// Score is a measure of the model before and after training.
type Score struct {
	Name          string
	Before, After float64
	// Percent shows a fraction of 1 as a percentage.
	Percent bool
}

// Epoch holds an epoch's scores. Accuracies are fractions of 1. Set those that were not measured to NaN.
type Epoch struct{ Loss, Accuracy, ValidationLoss, ValidationAccuracy float64 }

// Outcome is a sample's true class and the class that the model predicted.
type Outcome struct{ Label, Prediction int }

// Sample is one that the model did badly on. Label and Prediction are empty where there are no classes.
type Sample struct {
	Name string
	// Thumbnail may be nil, and may have any size.
	Thumbnail         image.Image
	Label, Prediction string
	Loss              float64
}

// Setting is one that the run used.
type Setting struct{ Name, Value string }

// Write writes the page.
func Write(w io.Writer, r Report) error {
	thumbnails := make([]string, len(r.Worst))
	for i, sample := range r.Worst {
		url, err := thumbnail(sample.Thumbnail)
		if err != nil {
			return err
		}
		thumbnails[i] = url
	}
	buffered := bufio.NewWriter(w)
	if err := document(r, thumbnails).Render(buffered); err != nil {
		return err
	}
	return buffered.Flush()
}

func number(value float64) string {
	if math.IsNaN(value) {
		return "–"
	}
	if size := math.Abs(value); size >= 1e4 && size < 1e7 {
		return strconv.FormatFloat(value, 'f', 0, 64)
	}
	return strconv.FormatFloat(value, 'g', 4, 64)
}

func percent(fraction float64) string {
	if math.IsNaN(fraction) {
		return number(fraction)
	}
	return fmt.Sprintf("%.1f%%", 100*fraction)
}
