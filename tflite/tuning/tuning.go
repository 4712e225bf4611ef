// Package tuning has the edits and queries of a model file that hone's trainer needs beyond importing and saving.
package tuning

import (
	"strconv"

	"github.com/hone/hone/ir"
	"github.com/hone/hone/tflite"
	"github.com/hone/hone/tflite/internal/model"
	"github.com/hone/hone/tflite/internal/writer"
)

func parsed(f *tflite.File) *model.File { return (*model.Handle)(f).File() }

// HasHead reports whether an entry point ends in a layer that gives classes, and not in an embedding.
func HasHead(f *tflite.File, signature string) bool { return writer.HasHead(parsed(f), signature) }

// WithPixelHead is [tflite.File.WithHead] for a segmenter, whose last layer may be any convolution.
func WithPixelHead(f *tflite.File, signature string, rows []int) ([]byte, error) {
	return writer.WithPixelHead(parsed(f), signature, rows)
}

// IsQuantized reports whether saving rounds the named constant to narrow integers, with scales that follow its own
// values alone. Those are the constants of which [RoundingError] knows the error.
func IsQuantized(f *tflite.File, name string) bool { return writer.IsQuantized(parsed(f), name) }

// RoundingError returns new values of a constant less those that saving would store. It is nil unless the constant
// [IsQuantized] and has that many values.
func RoundingError(f *tflite.File, name string, values []float32) []float32 {
	return writer.RoundingError(parsed(f), name, values)
}

// Grid is the real values that a quantized constant can be saved with. Step gives their spacing at a row-major
// position, and Round the nearest one to the new value there plus an offset. Saving stores what Round returns as it is,
// and Store keeps that at its size in the file.
type Grid = model.Grid

// GridOf returns the grid that saving would fit to a constant's new values. It is nil unless the constant
// [IsQuantized], is dense and has that many values.
func GridOf(f *tflite.File, name string, values []float32) *Grid {
	return writer.GridOf(parsed(f), name, values)
}

// Graft returns a copy of the file whose first subgraph ends in a new head.
//
// at is the name or index of the tensor that the head takes, by default the input of the last layer. head is given
// that tensor's shape, and returns a graph with that one input. The graph is written as by [tflite.Export], its
// outputs replace the model's, and the operators that only those needed are left out. fold is as in [tflite.Options].
func Graft(
	f *tflite.File, at string, fold func(*ir.Graph) ([][]float32, error), head func(ir.Shape) (*ir.Graph, error),
) ([]byte, error) {
	features, err := writer.FindFeatures(parsed(f), at)
	if err != nil {
		return nil, err
	}
	// A file need not state an inner shape, but that is all there is to go by after an operator that hone lacks.
	shape := features.Shape
	body, err := f.Import(tflite.Options{Outputs: []string{strconv.Itoa(features.Index)}, Fold: fold})
	if err == nil && body.Out[0].Err == nil {
		shape = body.Shape(body.Outputs[0])
	}
	graph, err := head(shape.Clone())
	if err != nil {
		return nil, err
	}
	return writer.Graft(parsed(f), features, shape, graph)
}
