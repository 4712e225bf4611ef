package modelfile

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/hone/hone/internal/machine"
	"github.com/hone/hone/tflite"
	"github.com/hone/hone/tflite/carray"
)

// This file reads and writes models that are arrays in C source.

// cSource is the C file that a model came from.
type cSource struct {
	extension string
	frame     *carray.Frame
}

// IsCSource reports whether the file was read from a C array.
func (f *File) IsCSource() bool { return f.source != nil }

// readModel returns the bytes of the model at a path. For C source it also returns the text around them.
func readModel(path string) ([]byte, *cSource, error) {
	handle, err := os.Open(path)
	if err != nil {
		return nil, nil, err
	}
	defer handle.Close()
	var start [8]byte
	_, _ = handle.ReadAt(start[:], 0) // reading it all reports any failure
	var data []byte
	var source *cSource
	if carray.Names(path) && !carray.IsModel(start[:]) {
		source = &cSource{extension: filepath.Ext(path)}
		data, source.frame, err = readArray(handle)
	} else {
		data, err = tflite.Read(handle, machine.AvailableMemory())
	}
	if err != nil {
		return nil, nil, fmt.Errorf("%s: %w", path, err)
	}
	return data, source, nil
}

func readArray(file *os.File) ([]byte, *carray.Frame, error) {
	const maxBytes, copies = 256 << 20, 4
	limit := int64(maxBytes)
	if available := machine.AvailableMemory(); available > 0 {
		limit = min(limit, available/copies)
	}
	info, err := file.Stat()
	switch {
	case err != nil:
		return nil, nil, err
	case !info.Mode().IsRegular():
		return nil, nil, errors.New("it is not a regular file")
	case info.Size() > limit:
		return nil, nil, fmt.Errorf("it is over the limit of %d MiB for C source: open the .tflite file", limit>>20)
	}
	text := make([]byte, info.Size())
	if _, err := io.ReadFull(file, text); err != nil {
		return nil, nil, err
	}
	return carray.Parse(text)
}

// AsCSource returns the destination for a C array at path. So that a project still builds, it keeps the names and all
// other text of a model's file that is there already, or else of the one that f came from, if that is of the same kind.
func (f *File) AsCSource(path string) (Destination, error) {
	d := Destination{Path: path, Format: f.Parsed.Summary().Format, frame: carray.NewFrame(path)}
	if f.source != nil && strings.EqualFold(f.source.extension, filepath.Ext(path)) {
		d.frame = f.source.frame
	}
	if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() {
		_, replaced, err := readModel(path)
		if errors.Is(err, carray.ErrOtherCode) {
			return d, fmt.Errorf("%s has code that is no model, which saving would erase: name the file that defines "+
				"the model's array, or a new one", path)
		}
		if errors.Is(err, carray.ErrSeveral) {
			return d, err
		}
		if replaced != nil {
			d.frame = replaced.frame
		}
	}
	return d, nil
}
