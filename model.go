// Package hone fine-tunes a shipped .tflite or .circle model on the device, and saves a plain model that the stock
// runtime loads.
//
// [Open] a model, make a [Trainer], [Trainer.Fit] it to a data set or [Trainer.Step] through batches of your
// own, and [Trainer.Save] it.
package hone

import (
	"bytes"
	"fmt"
	"os"

	"github.com/hone/hone/internal/machine"
	"github.com/hone/hone/tflite"
	"github.com/hone/hone/tflite/nnpackage"
)

// Model is an opened model file. Nothing changes it, so any number of trainers and goroutines may share one.
type Model struct {
	file *tflite.File
	data []byte
	// folder is the package that the file came from, if any.
	folder *nnpackage.Package
}

// Open reads a .tflite or .circle file, or the first model of an nnpackage folder. It accepts one with ops that hone
// lacks: they are an error only where they are needed.
func Open(path string) (*Model, error) {
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		return openPackage(path)
	}
	return openFile(path)
}

func openFile(path string) (*Model, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	var model *Model
	data, err := tflite.Read(file, machine.AvailableMemory())
	if err == nil {
		model, err = parse(data)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return model, nil
}

// OpenBytes is [Open] for a file's content, which it copies.
func OpenBytes(data []byte) (*Model, error) { return parse(bytes.Clone(data)) }

func parse(data []byte) (*Model, error) {
	file, err := tflite.Parse(data)
	if err != nil {
		return nil, err
	}
	return &Model{file: file, data: data}, nil
}

// Summary gives the model's inputs, outputs and ops as the file states them.
func (m *Model) Summary() tflite.Summary { return m.file.Summary() }
