package dataset

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
)

// rawFiles is the [Media] of files with no header, as onert_train reads them: every sample of the
// first tensor, then every sample of the next, in the tensors' own types.
type rawFiles struct {
	table
	paths []string // of the inputs, and of the targets if there are any
}

func openRaw(inputs, targets string) (Source, error) {
	r := &rawFiles{paths: []string{inputs}}
	r.add(Field{Name: "x", Err: errNotDecoded}, column{})
	if targets != "" {
		start, err := readStart(targets)
		if err != nil {
			return nil, fmt.Errorf("its targets: %w", err)
		}
		if bytes.HasPrefix(start, []byte(npyMagic)) {
			return nil, fmt.Errorf("its targets, %s, are a numpy file, not raw values", targets)
		}
		r.paths = append(r.paths, targets)
		r.add(Field{Name: "y", Err: errNotDecoded}, column{})
	}
	return r, nil
}

func (r *rawFiles) Kind() Kind   { return Raw }
func (r *rawFiles) Close() error { return nil }

func (r *rawFiles) Decode(_ context.Context, format Format) (Source, error) {
	s := &rawSource{}
	for i, path := range r.paths {
		tensors := [...][]Field{format.Inputs, format.Outputs}[i]
		if err := s.load(path, "xy"[i], tensors, len(r.paths) > 1); err != nil {
			_ = s.Close()
			return nil, fmt.Errorf("%s: %w", path, err)
		}
	}
	return s, nil
}

type rawSource struct {
	table
	notes
	files []io.Closer
}

func (s *rawSource) Close() (err error) {
	for _, file := range s.files {
		err = errors.Join(err, file.Close())
	}
	return err
}

// load adds a field for each tensor in one file. Bytes after the last whole sample pass only in a
// pair of files, where the two counts of samples vouch for each other.
func (s *rawSource) load(path string, letter byte, tensors []Field, paired bool) error {
	types, widths := make([]dtype, len(tensors)), make([]int, len(tensors))
	var sampleBytes int64
	for i, tensor := range tensors {
		var err error
		if types[i], err = littleEndianType(tensor.Type); err != nil {
			return err
		}
		if widths[i], err = sampleWidth(tensor.Shape); err != nil {
			return err
		}
		sampleBytes += int64(widths[i]) * int64(types[i].valueSize)
	}
	if sampleBytes == 0 {
		return errors.New("the model has no tensor for this file")
	}
	file, content, err := openRegular(path)
	if err != nil {
		return err
	}
	s.files = append(s.files, file)

	samples, spare := content.Size()/sampleBytes, content.Size()%sampleBytes
	switch {
	case samples == 0 || spare > 0 && !paired:
		return fmt.Errorf("its %d bytes are not whole samples, which take %d bytes for this model", content.Size(), sampleBytes)
	case samples > maxSamples:
		return fmt.Errorf("it holds %d samples, over the limit of %d", samples, maxSamples)
	case s.samples > 0 && samples != int64(s.samples):
		return fmt.Errorf("it holds %d samples of %d bytes, but the inputs hold %d", samples, sampleBytes, s.samples)
	case spare > 0:
		s.addf("%s: ignored the last %d bytes, as a sample takes %d", path, spare, sampleBytes)
	}
	s.samples = int(samples)
	var offset int64
	for i, t := range types {
		size := samples * int64(widths[i]) * int64(t.valueSize)
		field := Field{Name: fmt.Sprintf("%c%d", letter, i), Shape: slices.Clone(tensors[i].Shape), Integer: t.integer, Type: t.typeName}
		s.add(field, t.column(io.NewSectionReader(content, offset, size), widths[i]))
		offset += size
	}
	return nil
}

func littleEndianType(name string) (dtype, error) {
	for code, t := range dtypes {
		if t.typeName == name {
			return parseDtype("<" + code)
		}
	}
	return dtype{}, fmt.Errorf("a raw file cannot hold a tensor of type %q", name)
}
