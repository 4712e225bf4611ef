package modelfile

import (
	"bytes"
	"crypto/sha256"
	"io"
	"os"
	"path/filepath"

	"github.com/hone/hone/tflite"
	"github.com/hone/hone/tflite/carray"
	"github.com/hone/hone/tflite/nnpackage"
)

// IsAt reports whether a path holds this very file, or is C source or an nnpackage whose model it is.
func (f *File) IsAt(path string) bool {
	if folder, err := nnpackage.Open(path); err == nil {
		path = filepath.Join(path, folder.Model)
	}
	info, err := os.Stat(path)
	switch {
	case err != nil || !info.Mode().IsRegular():
		return false
	case carray.Names(path):
		data, _, err := readModel(path)
		return err == nil && bytes.Equal(data, f.Data)
	case info.Size() != int64(len(f.Data)):
		return false
	}
	stored, err := os.Open(path)
	if err != nil {
		return false
	}
	defer stored.Close()
	digest := sha256.New()
	_, err = io.Copy(digest, stored)
	return err == nil && [sha256.Size]byte(digest.Sum(nil)) == sha256.Sum256(f.Data)
}

// PortsIn returns the outputs of a variant as they are in a file that [Model.Encode] has returned.
func (m *Model) PortsIn(data []byte, v *Variant) ([]tflite.Port, error) {
	saved, err := Parse(data)
	if err != nil {
		return nil, err
	}
	imported, err := m.importVariant(saved, v.Layout)
	if err != nil {
		return nil, err
	}
	return imported.Out, nil
}
