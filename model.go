// Package hone fine-tunes a shipped .tflite or .circle model on the device, and saves a plain model that the stock
// runtime loads.
//
// [Open] a model, make a [Trainer], [Trainer.Fit] it to a data set or [Trainer.Step] through batches of your
// own, and [Trainer.Save] it.
package hone

import (
	"bytes"
	"errors"

	"github.com/hone/hone/dataset"
	"github.com/hone/hone/internal/modelfile"
	"github.com/hone/hone/ir"
	"github.com/hone/hone/tensor"
	"github.com/hone/hone/tflite"
)

// Model is an opened model file. Nothing changes it, so any number of trainers and goroutines may share one.
type Model struct{ file *modelfile.File }

// Open reads a .tflite or .circle file, a C array of one in a file such as model.h, or the first model of an nnpackage
// folder. It accepts one with ops that hone lacks: they are an error only where they are needed.
//
// If the model carries no labels, a list that lies beside it names and orders its classes, for data that has some of
// those names. See [dataset.LabelsBeside].
func Open(path string) (*Model, error) {
	file, err := modelfile.Open(path)
	if err != nil {
		return nil, err
	}
	if list := dataset.LabelsBeside(path); list != "" {
		names, err := dataset.ReadLabels(list)
		file.LabelFile = modelfile.LabelFile{Path: list, Names: names, Err: err}
	}
	return &Model{file: file}, nil
}

// OpenBytes is [Open] for a .tflite or .circle file's content, which it copies.
func OpenBytes(data []byte) (*Model, error) { return modelOf(modelfile.Parse(bytes.Clone(data))) }

// NewModel makes a model of a graph, such as that of [tensor.Context.Trace]. Its weights are the graph's parameters.
// It trains like an opened model, and is saved as a .tflite file without its dropout.
func NewModel(graph *ir.Graph) (*Model, error) {
	data, err := tflite.Export(graph)
	if err != nil {
		return nil, err
	}
	return modelOf(modelfile.Parse(data))
}

func modelOf(file *modelfile.File, err error) (*Model, error) {
	if err != nil {
		return nil, err
	}
	return &Model{file: file}, nil
}

// Summary gives the model's inputs, outputs and ops as the file states them.
func (m *Model) Summary() tflite.Summary { return m.file.Parsed.Summary() }

// WithHead returns a model whose one output is head's result, traced in c. head is given the tensor with that name or
// index, or for "" the input of the model's last layer: one sample of it, in floats, with an image's channels last.
// What only the old outputs needed is left out, and so are their labels.
func (m *Model) WithHead(c *tensor.Context, features string, head tensor.Func) (*Model, error) {
	if m == nil || m.file == nil || c == nil {
		return nil, errors.New("a head needs a model and a context")
	}
	devices, err := openDevices(Config{})
	if err != nil {
		return nil, err
	}
	trace := func(shape ir.Shape) (*ir.Graph, error) { return c.Trace(head, shape...) }
	return modelOf(m.file.Graft(features, devices.fold, trace))
}
