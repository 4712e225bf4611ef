package dataset

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
)

// maxInflated bounds what the compressed arrays of one file may unpack to, in bytes.
const maxInflated = 8 << 30

// checkInflated goes by the stated sizes, so that nothing is unpacked before the refusal.
func checkInflated(entries []*entry) error {
	var inflated int64
	for _, e := range entries {
		if e.stored == nil {
			inflated += e.dataSize()
		}
	}
	if inflated > maxInflated {
		return fmt.Errorf("the compressed arrays unpack to over the limit of %d GiB; save them with numpy.savez, which has no limit", maxInflated>>30)
	}
	return nil
}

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

func (s *numpySource) load(content *io.SectionReader) error {
	entries, err := listEntries(content)
	if err != nil {
		return err
	}
	if len(entries) == 0 {
		return errors.New("the file holds no arrays; unpack a zip of photos or sounds, and save a spreadsheet as CSV")
	}
	for _, e := range entries {
		if err := e.describe(); err != nil {
			return arrayError(e.name, err)
		}
	}
	lead := leadEntry(entries)
	if lead.unusable != nil {
		return lead.unusable
	}
	s.samples = int(lead.shape[0])
	for _, e := range entries {
		if e.unusable == nil && e.shape[0] != lead.shape[0] {
			e.unusable = sampleCountError(e.name, e.shape[0], lead.name, lead.shape[0])
		}
		s.fields = append(s.fields, e.field())
	}
	if err := checkInflated(slices.DeleteFunc(slices.Clone(entries), func(e *entry) bool { return e.unusable != nil })); err != nil {
		return err
	}
	return s.loadColumns(entries)
}

// leadEntry picks the array that sets the number of samples: the input if it has its usual name,
// or else the largest usable array.
func leadEntry(entries []*entry) *entry {
	lead := entries[0]
	for _, e := range entries {
		if e.name == "x" || e.name == "x0" {
			return e
		}
		if e.unusable == nil && (lead.unusable != nil || e.values > lead.values) {
			lead = e
		}
	}
	return lead
}

// loadColumns loads the usable arrays, smallest first, so that labels always get a place in memory.
func (s *numpySource) loadColumns(entries []*entry) error {
	bySize := make([]int, len(entries))
	for i := range bySize {
		bySize[i] = i
	}
	slices.SortStableFunc(bySize, func(a, b int) int { return cmp.Compare(entries[a].size, entries[b].size) })

	s.columns = make([]column, len(entries))
	for _, i := range bySize {
		e := entries[i]
		if e.unusable != nil {
			continue
		}
		data, err := s.rowMajorData(e)
		if err != nil {
			return arrayError(e.name, err)
		}
		s.columns[i] = e.column(data, e.width())
	}
	return nil
}

// rowMajorData returns the bytes of e's values, sample after sample.
func (s *numpySource) rowMajorData(e *entry) (io.ReaderAt, error) {
	if !e.fortran {
		return s.unpack(e, &s.scratch)
	}
	var staging scratch
	defer staging.Close()
	columnMajor, err := s.unpack(e, &staging)
	if err != nil {
		return nil, err
	}
	rowMajor, err := s.scratch.allocate(e.dataSize())
	if err != nil {
		return nil, err
	}
	return rowMajor, toRowMajor(rowMajor, columnMajor, e)
}

// unpack verifies the bytes of e's values and returns them for random access. They stay where they
// are if they are large and not compressed, and otherwise move to space.
func (s *numpySource) unpack(e *entry, space *scratch) (io.ReaderAt, error) {
	size := e.dataSize()
	if e.stored != nil && !space.fitsMemory(size) {
		inPlace := io.NewSectionReader(e.stored, e.headerSize, size)
		if !e.hasCRC {
			return inPlace, nil
		}
		return inPlace, e.copyData(io.Discard)
	}
	data, err := space.allocate(size)
	if err != nil {
		return nil, err
	}
	return data, e.copyData(io.NewOffsetWriter(data, 0))
}
