package tuning

import (
	"github.com/hone/hone/tflite"
	"github.com/hone/hone/tflite/internal/writer"
)

// ClassChange gives other classes to the layers of a detector.
type ClassChange = writer.ClassChange

// ClassLayer names one of those layers, and its class rows.
type ClassLayer = writer.ClassLayer

// WithClasses returns a copy of the file in which some layers have other class rows. The reshapes, slices, splits and
// options that follow them change to suit. The metadata stays as it is.
func WithClasses(f *tflite.File, signature string, change ClassChange) ([]byte, error) {
	return writer.WithClasses(parsed(f), signature, change)
}

// WithMaxDetections returns a copy of the file whose TFLite_Detection_PostProcess gives up to limit detections.
func WithMaxDetections(f *tflite.File, signature string, limit int) ([]byte, error) {
	return writer.WithMaxDetections(parsed(f), signature, limit)
}
