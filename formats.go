package hone

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/hone/hone/internal/atomicfile"
	"github.com/hone/hone/tflite"
	"github.com/hone/hone/tflite/nnpackage"
)

// Format names a way to save a model.
type Format string

// The formats.
const (
	// AutoFormat follows a path that ends in .tflite or .circle. It is Package for one that ends in a separator or
	// names a package. Any other path gets what the model was opened from.
	AutoFormat Format = "auto"
	TFLite            = Format(tflite.TFLite)
	Circle            = Format(tflite.Circle)
	// CirclePlus is Circle with the trainer's settings, which become the defaults of whoever trains it next.
	CirclePlus Format = "circle+"
	// Package is onert's nnpackage, a folder. One that the model came from is copied with all its files.
	Package Format = "nnpackage"
)

// Save is [Trainer.SaveAs] in the format that path suggests.
func (t *Trainer) Save(path string) error { return t.SaveAs(path, AutoFormat) }

// SaveAs writes the model with the current weights to path, which may be its own. It leaves either the whole new
// file or what was there before. If the format cannot hold the model, the error names the operator or the tensor.
func (t *Trainer) SaveAs(path string, format Format) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	changes, folder, err := t.destination(path, format)
	if err != nil {
		return err
	}
	data, err := t.bytesAs(changes)
	switch {
	case err != nil:
		return err
	case folder != nil:
		return folder.Write(path, data)
	}
	return atomicfile.Write(path, data)
}

// CheckSave finds out, before the work of training, why [Trainer.SaveAs] would fail. It writes nothing.
func (t *Trainer) CheckSave(path string, format Format) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	changes, folder, err := t.destination(path, format)
	if err == nil && (changes.Format != t.model.Summary().Format || changes.Training != nil) {
		_, err = t.model.file.Save(changes)
	}
	switch {
	case err != nil:
		return err
	case folder != nil:
		return nnpackage.Check(path)
	}
	return atomicfile.Check(path)
}

// destination returns what a format changes in the model's file, and the package that the file goes in, if any.
func (t *Trainer) destination(path string, format Format) (changes tflite.Changes, folder *nnpackage.Package, err error) {
	if t.closed {
		return changes, nil, ErrClosed
	}
	if format == AutoFormat {
		format = t.model.formatFor(path)
	}
	switch format {
	case TFLite, Circle:
		changes.Format = tflite.Format(format)
	case CirclePlus:
		changes.Format = tflite.Circle
		changes.Training, err = t.settings()
	case Package:
		folder = cmp.Or(t.model.folder, nnpackage.New(t.model.Summary()))
		changes.Format = folder.Format
	default:
		err = fmt.Errorf("there is no format %q", format)
	}
	return changes, folder, err
}

func (m *Model) formatFor(path string) Format {
	if format := Format(strings.ToLower(strings.TrimPrefix(filepath.Ext(path), "."))); format == TFLite || format == Circle {
		return format
	}
	info, missing := os.Stat(path)
	_, notPackage := nnpackage.Open(path)
	if path != "" && (os.IsPathSeparator(path[len(path)-1]) || notPackage == nil || m.folder != nil && (missing != nil || info.IsDir())) {
		return Package
	}
	return Format(m.Summary().Format)
}

// openPackage opens the first model of an nnpackage.
func openPackage(path string) (*Model, error) {
	folder, err := nnpackage.Open(path)
	if err != nil {
		return nil, err
	}
	model, err := openFile(filepath.Join(path, folder.Model))
	if err == nil {
		model.folder = folder
	}
	return model, err
}
