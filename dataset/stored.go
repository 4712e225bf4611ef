package dataset

import (
	"fmt"
	"io"
	"math"
	"slices"
)

// MaxArrayList is the most bytes that the list of entries may take in a file for [ListArrays].
const MaxArrayList = 32 << 20

// StoredArray is an array of numbers in an .npz file, to be read whole. Unlike a data set's, it can have any shape.
type StoredArray struct {
	Name  string
	Shape []int
	entry *entry
}

// ListArrays verifies an .npz file, and returns its arrays of numbers. They need content until they have been read.
func ListArrays(content *io.SectionReader) ([]StoredArray, error) {
	const searched = 1 << 20 // what package zip reads to find the list
	entries, err := listZip(content, math.MaxInt, MaxArrayList+searched)
	if err != nil {
		return nil, err
	}
	for _, e := range entries {
		if err := e.describe(); err != nil {
			return nil, arrayError(e.name, err)
		}
	}
	entries = slices.DeleteFunc(entries, func(e *entry) bool { return e.valueSize == 0 })
	if err := checkInflated(entries); err != nil {
		return nil, err
	}
	var arrays []StoredArray
	for _, e := range entries {
		a := StoredArray{Name: e.name, entry: e}
		for _, size := range e.shape {
			if max(size, e.values) > math.MaxInt32 {
				return nil, fmt.Errorf("array %q has the shape %v, over the limit of %d values", e.name, e.shape, math.MaxInt32)
			}
			a.Shape = append(a.Shape, int(size))
		}
		if err := e.copyData(io.Discard); err != nil {
			return nil, arrayError(e.name, err)
		}
		arrays = append(arrays, a)
	}
	return arrays, nil
}

// Read fills dst with all the values, in row-major order. It reports NaN and infinity.
func (a StoredArray) Read(dst []float32) error {
	if int64(len(dst)) != a.entry.values {
		return fmt.Errorf("array %q has the shape %v, which is not %d values", a.Name, a.Shape, len(dst))
	}
	stored := dst
	if a.entry.fortran {
		stored = make([]float32, len(dst))
	}
	if err := a.entry.readAll(stored); err != nil {
		return arrayError(a.Name, err)
	}
	if a.entry.fortran {
		for i := range dst {
			dst[i] = stored[fortranPosition(i, a.Shape)]
		}
	}
	if err := checkFinite(dst); err != nil {
		return arrayError(a.Name, err)
	}
	return nil
}

// readAll fills dst with the values in the order of the file.
func (e *entry) readAll(dst []float32) error {
	r, err := e.open()
	if err != nil {
		return err
	}
	defer r.Close()
	if _, err := io.CopyN(io.Discard, r, e.headerSize); err != nil {
		return err
	}
	if err := e.read(inOrder{r}, dst, 0); err != nil {
		return err
	}
	_, err = io.Copy(io.Discard, r) // the CRC is checked at the end
	return err
}

// inOrder serves a caller each of whose reads starts where the last ended.
type inOrder struct{ io.Reader }

func (r inOrder) ReadAt(p []byte, _ int64) (int, error) { return io.ReadFull(r.Reader, p) }
