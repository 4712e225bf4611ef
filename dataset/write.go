package dataset

import (
	"archive/zip"
	"bufio"
	"errors"
	"fmt"
	"io"
	"math"
)

// WriteArrays writes float32 arrays of any shapes to w as an uncompressed .npz file.
// The same arrays always give the same bytes.
func WriteArrays(w io.Writer, arrays ...Array) error {
	if err := checkArrays(arrays); err != nil {
		return err
	}
	archive := zip.NewWriter(w)
	for _, a := range arrays {
		if err := AddArray(archive, a); err != nil {
			return err
		}
	}
	return archive.Close()
}

// AddArray writes one float32 array to an .npz file that the caller puts together.
func AddArray(archive *zip.Writer, a Array) error {
	if len(a.Ints) > 0 {
		return fmt.Errorf("array %q has Ints, but only Floats can be written", a.Name)
	}
	if err := checkArrays([]Array{a}); err != nil {
		return err
	}
	member, err := startArray(archive, a.Name, a.Shape)
	if err == nil {
		_, err = member.Write(view[byte](a.Floats))
	}
	return err
}

// startArray adds an array to archive, and returns the writer for its values.
func startArray(archive *zip.Writer, name string, shape []int) (io.Writer, error) {
	if len(shape) > maxRank {
		return nil, fmt.Errorf("array %q has %d axes, over the limit of %d", name, len(shape), maxRank)
	}
	const firstZipDate = 1<<5 | 1 // 1 January 1980
	member, err := archive.CreateHeader(&zip.FileHeader{Name: name + ".npy", Method: zip.Store, ModifiedDate: firstZipDate})
	if err != nil {
		return nil, err
	}
	_, err = member.Write(float32Header(shape))
	return member, err
}

// Writer writes float32 arrays to an uncompressed .npz file as their samples arrive, in memory
// that does not grow with them. A zip holds its arrays one after another, so the first goes
// straight out and the others wait for Close, in a temporary file if they are large.
type Writer struct {
	archive *zip.Writer
	arrays  []growingArray
	scratch scratch
}

// growingArray is an array of a Writer.
type growingArray struct {
	name          string
	shape         []int // samples first
	size, written int64 // bytes
	out           *bufio.Writer
	waiting       region // where out leads; nil for the first array
}

// NewWriter starts a file with one array for each field, of the given number of samples. Only the
// fields' names and shapes count. The caller must call Close, also after a failure.
func NewWriter(w io.Writer, samples int, fields ...Field) (*Writer, error) {
	writer := &Writer{archive: zip.NewWriter(w)}
	seen := nameSet{}
	for _, f := range fields {
		err := seen.add(f.Name)
		if err == nil {
			err = writer.addArray(f.Name, append([]int{samples}, f.Shape...))
		}
		if err != nil {
			_ = writer.scratch.Close()
			return nil, err
		}
	}
	return writer, nil
}

func (w *Writer) addArray(name string, shape []int) (err error) {
	values, ok := product(shape, math.MaxInt64/4)
	if !ok {
		return fmt.Errorf("array %q cannot have the shape %v", name, shape)
	}
	a := growingArray{name: name, shape: shape, size: 4 * values}
	var out io.Writer
	if len(w.arrays) == 0 {
		out, err = startArray(w.archive, name, shape)
	} else {
		a.waiting, err = w.scratch.allocate(a.size)
		out = io.NewOffsetWriter(a.waiting, 0)
	}
	a.out = bufio.NewWriterSize(out, 64<<10)
	w.arrays = append(w.arrays, a)
	return err
}

// Write appends values, usually one sample or a batch of them, to the array of a field.
// The fields may take turns in any order.
func (w *Writer) Write(field int, values []float32) error {
	if field < 0 || field >= len(w.arrays) {
		return fmt.Errorf("no field %d in a file of %d arrays", field, len(w.arrays))
	}
	a, raw := &w.arrays[field], view[byte](values)
	if int64(len(raw)) > a.size-a.written {
		return fmt.Errorf("array %q got more values than its shape %v holds", a.name, a.shape)
	}
	n, err := a.out.Write(raw)
	a.written += int64(n)
	return err
}

// Close finishes the file, and fails if an array lacks samples. It does not close the underlying
// writer. Calling it again returns an error and does no harm.
func (w *Writer) Close() error {
	if w.archive == nil {
		return errors.New("the .npz writer is already closed")
	}
	defer func() { w.archive = nil }()
	defer w.scratch.Close()
	for _, a := range w.arrays {
		if err := w.finishArray(a); err != nil {
			return err
		}
	}
	return w.archive.Close()
}

func (w *Writer) finishArray(a growingArray) error {
	if err := a.out.Flush(); err != nil {
		return err
	}
	if a.written < a.size {
		return fmt.Errorf("array %q got %d values, too few for its shape %v", a.name, a.written/4, a.shape)
	}
	if a.waiting == nil {
		return nil
	}
	member, err := startArray(w.archive, a.name, a.shape)
	if err != nil {
		return err
	}
	_, err = io.Copy(member, io.NewSectionReader(a.waiting, 0, a.size))
	return err
}
