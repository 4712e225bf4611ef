package dataset

import (
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/hone/hone/internal/machine"
)

// memoryBudget is how many bytes of arrays one scratch holds in memory.
const memoryBudget = 2 << 20

// region is a run of bytes, in memory or in a file.
type region interface {
	io.ReaderAt
	io.WriterAt
}

// scratch hands out regions: from memory up to memoryBudget, and beyond it from one temporary file.
// The zero value is ready to use.
type scratch struct {
	inMemory, inFile int64 // bytes handed out
	file             *os.File
	unlinked         bool
	// fileInMemory says that the file's folder is in RAM, so that its size counts against a memory limit.
	fileInMemory bool
}

func (s *scratch) fitsMemory(size int64) bool { return size <= memoryBudget-s.inMemory }

func (s *scratch) allocate(size int64) (region, error) {
	if s.fitsMemory(size) {
		s.inMemory += size
		return make(memoryRegion, size), nil
	}
	return s.allocateInFile(size)
}

func (s *scratch) allocateInFile(size int64) (region, error) {
	if s.file == nil {
		file, err := os.CreateTemp("", "hone-data-")
		if err != nil {
			return nil, temporaryFileError(err)
		}
		// Without a name, the file goes even if we are killed. Windows refuses until it is closed.
		err = os.Remove(file.Name())
		s.unlinked = err == nil
		s.file = file
		s.fileInMemory = machine.TemporaryInMemory()
	}
	if s.fileInMemory {
		machine.AddTemporaryMemory(size)
	}
	start := s.inFile
	s.inFile += size
	return fileRegion{s.file, start}, nil
}

// Close gives up every region that lies in the file.
func (s *scratch) Close() error {
	if s.file == nil {
		return nil
	}
	if s.fileInMemory {
		machine.AddTemporaryMemory(-s.inFile)
		s.fileInMemory = false
	}
	err := s.file.Close()
	if !s.unlinked {
		err = errors.Join(err, os.Remove(s.file.Name()))
	}
	return err
}

// memoryRegion is a region in memory. It trusts its callers to stay within the size that was allocated.
type memoryRegion []byte

func (m memoryRegion) ReadAt(p []byte, offset int64) (int, error)  { return copy(p, m[offset:]), nil }
func (m memoryRegion) WriteAt(p []byte, offset int64) (int, error) { return copy(m[offset:], p), nil }

// fileRegion is a region of a scratch's file. It trusts its callers to stay within the size that was allocated.
type fileRegion struct {
	file  *os.File
	start int64
}

func (f fileRegion) ReadAt(p []byte, offset int64) (int, error) {
	return f.file.ReadAt(p, f.start+offset)
}

func (f fileRegion) WriteAt(p []byte, offset int64) (int, error) {
	n, err := f.file.WriteAt(p, f.start+offset)
	if err != nil {
		err = temporaryFileError(err)
	}
	return n, err
}

// errTemporaryFile marks an error that is no fault of the file being read.
var errTemporaryFile = errors.New("set TMPDIR to keep temporary files elsewhere")

func temporaryFileError(err error) error { return fmt.Errorf("%w (%w)", err, errTemporaryFile) }
