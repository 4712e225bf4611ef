// Package modelfile is the model that a trainer works on: its file, the graphs imported from that for each shape of
// input, its metadata, changes to its head, and saving. It knows the weights only as the file has them.
package modelfile

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/hone/hone/tflite"
	"github.com/hone/hone/tflite/nnpackage"
)

// File is a parsed model file. Nothing changes it, so any number of goroutines may share one.
type File struct {
	Parsed *tflite.File
	Data   []byte
	// Package is the nnpackage that the file came from, or nil.
	Package *nnpackage.Package
	// LabelFile is the list of classes beside the file, if there is one.
	LabelFile LabelFile

	source *cSource // nil unless it came from one
}

// LabelFile is a text file that names a model's classes. Err says why it has no Names.
type LabelFile struct {
	Path  string
	Names []string
	Err   error
}

// Open reads a .tflite or .circle file, C source that holds one, or the first model of an nnpackage folder.
func Open(path string) (*File, error) {
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		return openPackage(path)
	}
	return openFile(path)
}

func openPackage(path string) (*File, error) {
	folder, err := nnpackage.Open(path)
	if err != nil {
		return nil, err
	}
	file, err := openFile(filepath.Join(path, folder.Model))
	if err != nil {
		return nil, err
	}
	file.Package = folder
	return file, nil
}

func openFile(path string) (*File, error) {
	data, source, err := readModel(path)
	if err != nil {
		return nil, err
	}
	file, err := Parse(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	file.source = source
	return file, nil
}

// Parse checks a file's content. The result keeps data.
func Parse(data []byte) (*File, error) {
	parsed, err := tflite.Parse(data)
	if err != nil {
		return nil, err
	}
	return &File{Parsed: parsed, Data: data}, nil
}
