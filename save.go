package hone

import (
	"fmt"

	"github.com/hone/hone/internal/modelfile"
	"github.com/hone/hone/tflite"
)

// Format names a way to save a model.
type Format string

// The formats.
const (
	// AutoFormat follows a path that ends in .tflite or .circle. It is CSource for .h, .c, .cc, .cpp and the like, and
	// Package for a path that ends in a separator or names a package. Any other gets the model's own format.
	AutoFormat Format = "auto"
	TFLite            = Format(tflite.TFLite)
	Circle            = Format(tflite.Circle)
	// CirclePlus is Circle with the trainer's settings, which become the defaults of whoever trains it next.
	CirclePlus Format = "circle+"
	// Package is onert's nnpackage, a folder. One that the model came from is copied with all its files.
	Package Format = "nnpackage"
	// CSource is a C array of the model's bytes, for a microcontroller's project. A file that holds a model already
	// keeps its names and its other text. A new model.h defines g_model and g_model_len.
	CSource Format = "c"
)

// Bytes returns the model's file with the current weights. All that training did not change is kept, so an
// untrained model gives the bytes that it was opened from. The ranges of a quantized model are fitted to
// samples that it has trained on.
func (t *Trainer) Bytes() ([]byte, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if err := t.checkOpen(); err != nil {
		return nil, err
	}
	return t.network.Encode()
}

// SavedOutputs describes the outputs as the saved file has them. Calibration may give a quantized one another Scale and
// ZeroPoint than [Trainer.Outputs] has, and an application that has the old ones built in must take the new.
func (t *Trainer) SavedOutputs() ([]Tensor, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if err := t.checkOpen(); err != nil {
		return nil, err
	}
	model := t.network.Model
	outputs := outputsOf(model, model.Base())
	ports, err := t.network.SavedPorts()
	for i, port := range ports {
		outputs[i].Scale, outputs[i].ZeroPoint = port.Scale, port.ZeroPoint
	}
	return outputs, err
}

// Save is [Trainer.SaveAs] in the format that path suggests.
func (t *Trainer) Save(path string) error { return t.SaveAs(path, AutoFormat) }

// SaveAs writes the model with the current weights to path, which may be its own. It leaves either the whole new
// file or what was there before. If the format cannot hold the model, the error names the operator or the tensor.
// A model that Fit has made worse does not replace its source: see [ErrWorse].
func (t *Trainer) SaveAs(path string, format Format) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	destination, err := t.destination(path, format)
	if err != nil {
		return err
	}
	data, err := t.network.EncodeFor(destination)
	if err != nil {
		return err
	}
	return destination.Write(data)
}

// CheckSave finds out, before the work of training, why [Trainer.SaveAs] would fail. It writes nothing.
func (t *Trainer) CheckSave(path string, format Format) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	destination, err := t.destination(path, format)
	if err != nil {
		return err
	}
	return destination.Check(t.network.Model.File())
}

func (t *Trainer) destination(path string, format Format) (modelfile.Destination, error) {
	if err := t.checkOpen(); err != nil {
		return modelfile.Destination{}, err
	}
	if t.network.IsWorse() && t.network.Model.Source().IsAt(path) {
		return modelfile.Destination{}, fmt.Errorf("%s: %w. Save it under another name", path, ErrWorse)
	}
	file := t.network.Model.File()
	switch format {
	case AutoFormat:
		return file.DestinationFor(path)
	case TFLite, Circle:
		return modelfile.Destination{Path: path, Format: tflite.Format(format)}, nil
	case CirclePlus:
		training, err := t.circleSettings()
		return modelfile.Destination{Path: path, Format: tflite.Circle, Training: training}, err
	case CSource:
		return file.AsCSource(path)
	case Package:
		return file.AsPackage(path), nil
	}
	return modelfile.Destination{}, fmt.Errorf("there is no format %q", format)
}
