package npz

import (
	"archive/zip"
	"fmt"
	"io"
	"math"
)

// Array is one array of an open file, with its header read and checked against its size.
type Array struct {
	Name  string
	Shape []int64
	// Fortran says that the values are stored in column-major order, where the first axis varies fastest.
	Fortran bool

	// TypeErr, if not nil, says that the array holds something other than numbers, such as strings.
	// Type and Values are then zero.
	TypeErr error
	Type    DType
	Values  int64 // the product of Shape

	member       *zip.File         // nil for a bare .npy file
	uncompressed *io.SectionReader // the array's .npy file where it lies; nil if it is compressed
	fileSize     int64             // of that .npy file, uncompressed
	headerSize   int64
}

// open reads the array's .npy file from its start. A zip member verifies its CRC at the end.
func (a *Array) open() (io.ReadCloser, error) {
	if a.member != nil {
		return a.member.Open()
	}
	return io.NopCloser(io.NewSectionReader(a.uncompressed, 0, a.fileSize)), nil
}

// openData reads the array's .npy file from its first value.
func (a *Array) openData() (io.ReadCloser, error) {
	r, err := a.open()
	if err != nil {
		return nil, err
	}
	if _, err := io.CopyN(io.Discard, r, a.headerSize); err != nil {
		_ = r.Close() // only read
		return nil, err
	}
	return r, nil
}

// readHeader fills in the fields that the header gives. Damage is an error, and a type that is no number is not.
func (a *Array) readHeader() error {
	r, err := a.open()
	if err != nil {
		return err
	}
	defer r.Close()
	h, err := readHeader(r)
	if err != nil {
		return err
	}
	a.Shape = h.shape
	a.Fortran = h.fortran
	a.headerSize = h.size
	a.Type, err = parseDType(h.descr)
	if err != nil {
		a.TypeErr = fmt.Errorf("array %q %w", a.Name, err)
		return nil
	}
	valueSize := int64(a.Type.Size())
	values, ok := Count(a.Shape, math.MaxInt64/valueSize)
	if !ok || values*valueSize != a.DataSize() {
		return fmt.Errorf("the file is cut short or damaged: %d bytes do not make the shape %v of type %s",
			a.DataSize(), a.Shape, h.descr)
	}
	a.Values = values
	return nil
}

// IntShape returns a copy of Shape. The caller must know that each size fits an int.
func (a *Array) IntShape() []int {
	var shape []int
	for _, size := range a.Shape {
		shape = append(shape, int(size))
	}
	return shape
}

// DataSize returns the bytes that the values take, uncompressed.
func (a *Array) DataSize() int64 { return a.fileSize - a.headerSize }

// Compressed reports whether the values are deflated, and so cannot be read at random where they lie.
func (a *Array) Compressed() bool { return a.uncompressed == nil }

// DataInPlace returns the stored bytes of the values where they lie in the file, for random access. It first verifies
// their checksum, if they have one. The array must not be compressed.
func (a *Array) DataInPlace() (io.ReaderAt, error) {
	if a.member != nil {
		if err := a.CopyData(io.Discard); err != nil {
			return nil, err
		}
	}
	return io.NewSectionReader(a.uncompressed, a.headerSize, a.DataSize()), nil
}

// CopyData writes the stored bytes of the values to w, uncompressed, and verifies a zip member's length and checksum.
func (a *Array) CopyData(w io.Writer) error {
	r, err := a.openData()
	if err != nil {
		return err
	}
	defer r.Close()
	// The wrapper hides io.Discard's own ReadFrom, whose small buffer costs many more system calls.
	_, err = io.CopyBuffer(struct{ io.Writer }{w}, r, make([]byte, min(a.fileSize, 128<<10)))
	return err
}

// ReadAll fills dst with all the values, in row-major order.
func (a *Array) ReadAll(dst []float32) error {
	if a.TypeErr != nil {
		return a.TypeErr
	}
	if int64(len(dst)) != a.Values {
		return fmt.Errorf("array %q has the shape %v, which is not %d values", a.Name, a.Shape, len(dst))
	}
	stored := dst
	if a.Fortran {
		stored = make([]float32, len(dst))
	}
	if err := a.readAsStored(stored); err != nil {
		return ArrayError(a.Name, err)
	}
	if a.Fortran {
		shape := a.IntShape()
		for i := range dst {
			dst[i] = stored[columnMajorIndex(i, shape)]
		}
	}
	return nil
}

// readAsStored fills dst with the values in the order of the file.
func (a *Array) readAsStored(dst []float32) error {
	r, err := a.openData()
	if err != nil {
		return err
	}
	defer r.Close()
	if err := a.Type.Read(sequential{r}, dst, 0); err != nil {
		return err
	}
	_, err = io.Copy(io.Discard, r) // the CRC is checked at the end
	return err
}

// sequential is an io.ReaderAt for a caller each of whose reads starts where the last ended.
type sequential struct{ io.Reader }

func (r sequential) ReadAt(p []byte, _ int64) (int, error) { return io.ReadFull(r.Reader, p) }
