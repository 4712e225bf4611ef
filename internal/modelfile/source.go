package modelfile

import (
	"crypto/sha256"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"weak"

	"github.com/hone/hone/tflite"
	"github.com/hone/hone/tflite/carray"
	"github.com/hone/hone/tflite/nnpackage"
)

// Source identifies the file that a model was opened from. The model lets go of its content once it has a new head.
type Source struct {
	size int64
	// Digest is the SHA-256 of the content.
	Digest [sha256.Size]byte
}

// Source identifies the file that the model was opened from.
func (m *Model) Source() Source {
	if m.source.size == 0 {
		m.source = Source{size: int64(len(m.file.Data)), Digest: sha256.Sum256(m.file.Data)}
	}
	return m.source
}

// letGoOfSource comes before the model's first change of file.
func (m *Model) letGoOfSource() {
	m.heldBytes = m.Source().size
	if m.heldBytes > smallFile {
		m.unchecked = weak.Make(&m.file.Data[0])
	}
}

// smallFile is the size up to which a file is not worth a garbage collection.
const smallFile = 1 << 20

// SourceBytes is the memory that the source takes beside a file with a new head. It is zero unless something else, such
// as the user's program, was still holding it at the first call after the change.
func (m *Model) SourceBytes() int64 {
	if m.unchecked != (weak.Pointer[byte]{}) {
		runtime.GC()
		if m.unchecked.Value() == nil {
			m.heldBytes = 0
		}
		m.unchecked = weak.Pointer[byte]{}
	}
	return m.heldBytes
}

// IsAt reports whether a path holds this very file, or is C source or an nnpackage whose model it is.
func (s Source) IsAt(path string) bool {
	if folder, err := nnpackage.Open(path); err == nil {
		path = filepath.Join(path, folder.Model)
	}
	info, err := os.Stat(path)
	switch {
	case err != nil || !info.Mode().IsRegular():
		return false
	case carray.Names(path):
		data, _, err := readModel(path)
		return err == nil && sha256.Sum256(data) == s.Digest
	case info.Size() != s.size:
		return false
	}
	stored, err := os.Open(path)
	if err != nil {
		return false
	}
	defer stored.Close()
	digest := sha256.New()
	_, err = io.Copy(digest, stored)
	return err == nil && [sha256.Size]byte(digest.Sum(nil)) == s.Digest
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
