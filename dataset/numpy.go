package dataset

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/hone/hone/internal/npz"
)

// OpenBytes is like [Open] for the content of an .npz or .npy file. It borrows data until the
// source is closed.
func OpenBytes(data []byte) (Source, error) {
	return openNumpy(io.NewSectionReader(bytes.NewReader(data), 0, int64(len(data))), io.NopCloser(nil))
}

// numpySource is an open .npz or .npy file.
type numpySource struct {
	table
	file    io.Closer
	scratch scratch
}

// openNumpy reads content. It takes over file, which it closes on failure.
func openNumpy(content *io.SectionReader, file io.Closer) (Source, error) {
	s := &numpySource{file: file}
	if err := s.load(content); err != nil {
		_ = s.Close()
		return nil, err
	}
	return s, nil
}

func (s *numpySource) Close() error { return errors.Join(s.file.Close(), s.scratch.Close()) }

// numpyField is an array of the file, seen as samples along its first axis.
type numpyField struct {
	array    *npz.Array
	unusable error // why the array cannot serve as samples, or nil
}

func (s *numpySource) load(content *io.SectionReader) error {
	arrays, err := npz.List(content)
	if err != nil {
		return err
	}
	if len(arrays) == 0 {
		return errors.New("the file holds no arrays; unpack a zip of images or audio, and save a spreadsheet as CSV")
	}
	fields := make([]numpyField, len(arrays))
	for i, a := range arrays {
		fields[i] = numpyField{array: a, unusable: checkSamples(a)}
	}
	lead := leadField(fields)
	if lead.unusable != nil {
		return lead.unusable
	}
	samples := lead.array.Shape[0]
	s.samples = int(samples)
	var usable []*npz.Array
	for _, f := range fields {
		if f.unusable == nil && f.array.Shape[0] != samples {
			f.unusable = sampleCountError(f.array.Name, f.array.Shape[0], lead.array.Name, samples)
		}
		if f.unusable == nil {
			usable = append(usable, f.array)
		}
		s.fields = append(s.fields, f.describe())
	}
	if err := npz.CheckInflatedSize(usable); err != nil {
		return err
	}
	return s.loadColumns(arrays)
}

// checkSamples says why an intact array cannot serve as samples, or returns nil if it can.
func checkSamples(a *npz.Array) error {
	switch {
	case a.TypeErr != nil:
		return a.TypeErr
	case len(a.Shape) == 0 || a.Values == 0:
		return noSamplesError(a.Name, a.Shape)
	case a.Shape[0] > maxSamples || a.Values/a.Shape[0] > maxSampleValues:
		return fmt.Errorf("array %q has the shape %v, over the limit of %d samples of %d values",
			a.Name, a.Shape, maxSamples, maxSampleValues)
	}
	return nil
}

func (f numpyField) describe() Field {
	a := f.array
	if f.unusable != nil {
		return Field{Name: a.Name, Err: f.unusable}
	}
	field := Field{Name: a.Name, Integer: !a.Type.IsFloat(), Type: a.Type.String()}
	if len(a.Shape) > 1 {
		field.Shape = a.IntShape()[1:]
	}
	return field
}

// leadField picks the field that sets the number of samples: the input if it has its usual name, or else the largest
// usable array.
func leadField(fields []numpyField) numpyField {
	lead := fields[0]
	for _, f := range fields {
		if f.array.Name == "x" || f.array.Name == "x0" {
			return f
		}
		if f.unusable == nil && (lead.unusable != nil || f.array.Values > lead.array.Values) {
			lead = f
		}
	}
	return lead
}

// loadColumns loads the arrays of the usable fields, smallest first, so that labels always get a place in memory.
func (s *numpySource) loadColumns(arrays []*npz.Array) error {
	bySize := make([]int, len(arrays))
	for i := range bySize {
		bySize[i] = i
	}
	slices.SortStableFunc(bySize, func(a, b int) int { return cmp.Compare(arrays[a].DataSize(), arrays[b].DataSize()) })

	s.columns = make([]column, len(arrays))
	for _, i := range bySize {
		if s.fields[i].Err != nil {
			continue
		}
		a := arrays[i]
		data, err := s.rowMajorData(a)
		if err != nil {
			return npz.ArrayError(a.Name, err)
		}
		s.columns[i] = storedColumn(data, a.Type, int(a.Values/a.Shape[0]))
	}
	return nil
}

// rowMajorData returns the bytes of an array's values, sample after sample.
func (s *numpySource) rowMajorData(a *npz.Array) (io.ReaderAt, error) {
	if !a.Fortran {
		return unpack(a, &s.scratch)
	}
	var staging scratch
	defer staging.Close()
	columnMajor, err := unpack(a, &staging)
	if err != nil {
		return nil, err
	}
	rowMajor, err := s.scratch.allocate(a.DataSize())
	if err != nil {
		return nil, err
	}
	return rowMajor, a.ToRowMajor(rowMajor, columnMajor)
}

// unpack verifies the bytes of an array's values and returns them for random access. They stay where they are if they
// are large and not compressed, and otherwise move to space.
func unpack(a *npz.Array, space *scratch) (io.ReaderAt, error) {
	if !a.Compressed() && !space.fitsMemory(a.DataSize()) {
		return a.DataInPlace()
	}
	data, err := space.allocate(a.DataSize())
	if err != nil {
		return nil, err
	}
	return data, a.CopyData(io.NewOffsetWriter(data, 0))
}
