package dataset

import (
	"archive/zip"
	"bytes"
	"compress/flate"
	"errors"
	"fmt"
	"io"
	"math"
	"path"
	"strings"
)

const (
	maxEntries   = 4096    // files in one .npz
	maxDirectory = 2 << 20 // bytes that list them

	// maxDeflateRatio is the most that deflate can shrink anything by.
	maxDeflateRatio = 1032
)

// entry is one array's .npy file: a member of an .npz, or a bare file.
type entry struct {
	name   string
	size   int64                         // uncompressed, with the header
	open   func() (io.ReadCloser, error) // from the start; a zip member verifies its CRC at the end
	stored *io.SectionReader             // the same bytes in place; nil if they are compressed
	hasCRC bool

	// Set by describe.
	header
	dtype
	values   int64
	unusable error
}

// listEntries finds the arrays of an .npz or .npy file, which it tells apart by content.
func listEntries(file *io.SectionReader) ([]*entry, error) {
	start := make([]byte, len(npyMagic))
	if _, err := file.ReadAt(start, 0); err != nil && err != io.EOF {
		return nil, err
	}
	switch {
	case string(start) == npyMagic:
		open := func() (io.ReadCloser, error) { return io.NopCloser(io.NewSectionReader(file, 0, file.Size())), nil }
		return []*entry{{name: "x", size: file.Size(), open: open, stored: file}}, nil
	case isZip(start):
		return listZip(file, maxEntries, maxDirectory)
	}
	return nil, errors.New("not an .npz or .npy file")
}

// isZip reports whether a file starts like a zip archive, empty or not.
func isZip(start []byte) bool {
	return bytes.HasPrefix(start, []byte("PK\x03\x04")) || bytes.HasPrefix(start, []byte("PK\x05\x06"))
}

func listZip(file *io.SectionReader, maxEntries int, maxDirectory int64) ([]*entry, error) {
	directory := &rationed{file, maxDirectory}
	archive, err := zip.NewReader(directory, file.Size())
	if errors.Is(err, errLargeDirectory) {
		return nil, fmt.Errorf("%w of %d MiB", err, maxDirectory>>20)
	} else if err != nil {
		return nil, fmt.Errorf("the .npz file is cut short or damaged: %w", err)
	}
	directory.left = math.MaxInt64
	if len(archive.File) > maxEntries {
		return nil, fmt.Errorf("the .npz file has %d entries, over the limit of %d", len(archive.File), maxEntries)
	}
	var entries []*entry
	seen := nameSet{}
	unclaimed := uint64(file.Size()) // bounds the work that overlapping members can cause
	for _, member := range archive.File {
		name, isArray := strings.CutSuffix(member.Name, ".npy")
		if !isArray || strings.HasPrefix(path.Base(name), "._") { // macOS adds ._ files to archives
			continue
		}
		if err := seen.add(name); err != nil {
			return nil, err
		}
		e, err := zipEntry(file, member, unclaimed)
		if err != nil {
			return nil, arrayError(name, err)
		}
		e.name = name
		entries = append(entries, e)
		unclaimed -= member.CompressedSize64
	}
	return entries, nil
}

var errLargeDirectory = errors.New("the zip file's list of entries is over the limit")

// rationed stops package zip, which lists every entry before we can count them.
type rationed struct {
	file io.ReaderAt
	left int64 // bytes
}

func (r *rationed) ReadAt(p []byte, offset int64) (int, error) {
	if r.left -= int64(len(p)); r.left < 0 {
		return 0, errLargeDirectory
	}
	return r.file.ReadAt(p, offset)
}

// zipEntry checks the sizes of member, which may take up at most room bytes of file.
func zipEntry(file io.ReaderAt, member *zip.File, room uint64) (*entry, error) {
	packed, size := member.CompressedSize64, member.UncompressedSize64
	const encryptedFlag = 1
	switch {
	case member.Flags&encryptedFlag != 0:
		return nil, errors.New("it is encrypted")
	case member.Method != zip.Store && member.Method != zip.Deflate:
		return nil, fmt.Errorf("it is compressed by zip method %d; only deflate is supported", member.Method)
	case packed > room, size/maxDeflateRatio > packed, member.Method == zip.Store && size != packed:
		return nil, fmt.Errorf("the file is damaged: it cannot hold %d bytes packed into %d", size, packed)
	}
	e := &entry{size: int64(size), open: member.Open, hasCRC: true}
	if member.Method == zip.Store {
		offset, err := member.DataOffset()
		if err != nil {
			return nil, err
		}
		e.stored = io.NewSectionReader(file, offset, e.size)
	}
	return e, nil
}

// describe reads the header. Damage is an error; a sound array that cannot serve as samples is only
// marked unusable.
func (e *entry) describe() error {
	r, err := e.open()
	if err != nil {
		return err
	}
	defer r.Close()
	if e.header, err = readHeader(r); err != nil {
		return err
	}
	if e.dtype, err = parseDtype(e.descr); err != nil {
		e.unusable = fmt.Errorf("array %q %w", e.name, err)
		return nil
	}

	var ok bool
	e.values, ok = product(e.shape, math.MaxInt64/int64(e.valueSize))
	if !ok || e.values*int64(e.valueSize) != e.dataSize() {
		return fmt.Errorf("the file is cut short or damaged: %d bytes do not make the shape %v of type %s",
			e.dataSize(), e.shape, e.descr)
	}
	switch {
	case len(e.shape) == 0 || e.values == 0:
		e.unusable = noSamplesError(e.name, e.shape)
	case e.shape[0] > maxSamples || e.values/e.shape[0] > maxSampleValues:
		e.unusable = fmt.Errorf("array %q has the shape %v, over the limit of %d samples of %d values",
			e.name, e.shape, maxSamples, maxSampleValues)
	}
	return nil
}

func (e *entry) dataSize() int64 { return e.size - e.headerSize }

// width returns the number of values in one sample of a usable array.
func (e *entry) width() int { return int(e.values / e.shape[0]) }

func (e *entry) field() Field {
	f := Field{Name: e.name, Err: e.unusable}
	if f.Err == nil {
		f.Integer, f.Type = e.integer, e.typeName
		for _, size := range e.shape[1:] {
			f.Shape = append(f.Shape, int(size))
		}
	}
	return f
}

// copyData sends the values to w, and so verifies a zip member's length and CRC.
func (e *entry) copyData(w io.Writer) error {
	r, err := e.open()
	if err != nil {
		return err
	}
	defer r.Close()
	if _, err := io.CopyN(io.Discard, r, e.headerSize); err != nil {
		return err
	}
	// The wrapper hides io.Discard's own ReadFrom, whose small buffer costs many more system calls.
	_, err = io.CopyBuffer(struct{ io.Writer }{w}, r, make([]byte, min(e.size, 128<<10)))
	return err
}

func arrayError(name string, err error) error {
	return fmt.Errorf("array %q: %w", name, explain(err))
}

// explain adds plain words to the errors that damage causes in the standard readers.
func explain(err error) error {
	_, corrupt := errors.AsType[flate.CorruptInputError](err)
	switch {
	case errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF):
		return fmt.Errorf("the file is cut short: %w", io.ErrUnexpectedEOF)
	case errors.Is(err, zip.ErrChecksum) || errors.Is(err, zip.ErrFormat) || corrupt:
		return fmt.Errorf("the file is damaged: %w", err)
	}
	return err
}
