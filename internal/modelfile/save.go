package modelfile

import (
	"os"
	"path/filepath"
	"strings"

	"github.com/hone/hone/internal/atomicfile"
	"github.com/hone/hone/tflite"
	"github.com/hone/hone/tflite/carray"
	"github.com/hone/hone/tflite/nnpackage"
)

// Changes is what saving changes in a model's file.
type Changes = tflite.Changes

// Encode returns the content of the model's file with the changes, and with the metadata that it had.
func (m *Model) Encode(changes tflite.Changes) ([]byte, error) {
	changes.Signature = m.options.Signature
	return m.file.Parsed.Save(changes)
}

// Destination is where and how a model is saved.
type Destination struct {
	Path   string
	Format tflite.Format
	// Training, if not nil, makes the file circle+.
	Training *tflite.Training
	// Package, if not nil, makes Path the folder of an nnpackage.
	Package *nnpackage.Package

	frame *carray.Frame // if not nil, it makes the file C source
}

// AsPackage returns the destination for an nnpackage at path. One that the file came from is copied whole.
func (f *File) AsPackage(path string) Destination {
	folder := f.Package
	if folder == nil {
		folder = nnpackage.New(f.Parsed.Summary())
	}
	return Destination{Path: path, Format: folder.Format, Package: folder}
}

// DestinationFor works the format out from a path: by its extension, by its naming a folder, or else as the file's.
func (f *File) DestinationFor(path string) (Destination, error) {
	extension := tflite.Format(strings.ToLower(strings.TrimPrefix(filepath.Ext(path), ".")))
	switch {
	case extension == tflite.TFLite || extension == tflite.Circle:
		return Destination{Path: path, Format: extension}, nil
	case carray.Names(path):
		return f.AsCSource(path)
	case f.meansPackage(path):
		return f.AsPackage(path), nil
	}
	return Destination{Path: path, Format: f.Parsed.Summary().Format}, nil
}

func (f *File) meansPackage(path string) bool {
	if path == "" {
		return false
	}
	if _, err := nnpackage.Open(path); err == nil || os.IsPathSeparator(path[len(path)-1]) {
		return true
	}
	info, err := os.Stat(path)
	isFile := err == nil && !info.IsDir()
	return f.Package != nil && !isFile
}

// IsCSource reports whether the model is written as a C array.
func (d Destination) IsCSource() bool { return d.frame != nil }

// Changes returns what the destination's format changes in a file.
func (d Destination) Changes() tflite.Changes {
	return tflite.Changes{Format: d.Format, Training: d.Training}
}

// Check finds out why saving a file there would fail. It writes nothing.
func (d Destination) Check(f *File) error {
	converts := d.Format != f.Parsed.Summary().Format || d.Training != nil
	if converts {
		if _, err := f.Parsed.Save(d.Changes()); err != nil {
			return err
		}
	}
	if d.Package != nil {
		return nnpackage.Check(d.Path)
	}
	return atomicfile.Check(d.Path)
}

// Write leaves either the whole new file or what was there before.
func (d Destination) Write(data []byte) error {
	if d.Package != nil {
		return d.Package.Write(d.Path, data)
	}
	if d.frame != nil {
		data = d.frame.Fill(data)
	}
	return atomicfile.Write(d.Path, data)
}
