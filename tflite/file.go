// Package tflite reads .tflite and .circle models into an [ir.Graph] and writes trained weights back.
//
// Files are untrusted: a bad one gives an error, in time and memory that are bounded by its size and the stated limits.
// [Parse] checks the file's structure, and [File.Import] its meaning.
//
// This package declares the public types. Its internal packages do the work: model parses a file, importer turns its
// operators into a graph, and writer makes new files.
package tflite

import (
	"io/fs"

	"github.com/hone/hone/tflite/internal/edit"
	"github.com/hone/hone/tflite/internal/importer"
	"github.com/hone/hone/tflite/internal/model"
)

// File is a parsed model. It is safe for concurrent use.
type File model.Handle

func (f *File) parsed() *model.File { return (*model.Handle)(f).File() }

// Format is a kind of model file, by its usual extension. A file's content tells which it is, and its name does not.
type Format string

// The formats.
const (
	TFLite Format = "tflite"
	Circle Format = "circle"
)

// Read returns a model file's content, for [Parse]. Before it takes the memory, it refuses a file that is no model,
// is past the format's limit or, unless memory is zero, has more bytes than that. A pipe is read as far as those allow.
func Read(file fs.File, memory int64) ([]byte, error) { return model.Read(file, memory) }

// Parse checks the structure of a .tflite or .circle file. The File and its graph keep data and never write it;
// the caller must not either.
func Parse(data []byte) (*File, error) {
	parsed, err := model.Parse(data, importer.TraitsOf)
	if err != nil {
		return nil, err
	}
	return (*File)(model.NewHandle(parsed)), nil
}

// Metadata returns the data of an entry in the model's list of metadata, or nil. It must not be written.
func (f *File) Metadata(name string) []byte {
	opened, err := edit.Open(f.parsed().Data)
	if err != nil {
		return nil
	}
	return opened.Metadata(name)
}
