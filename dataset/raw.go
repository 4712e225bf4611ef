package dataset

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/hone/hone/internal/npz"
)

// rawFiles is the [Media] of files with no header, as onert_train reads them: every sample of the
// first tensor, then every sample of the next, in the tensors' own types.
type rawFiles struct {
	table
	inputs, targets string // paths; targets may be empty
}

func openRaw(inputs, targets string) (Source, error) {
	r := &rawFiles{inputs: inputs, targets: targets}
	r.add(Field{Name: "x", Err: errNotDecoded}, column{})
	if targets == "" {
		return r, nil
	}
	start, err := readStart(targets)
	if err != nil {
		return nil, fmt.Errorf("its targets: %w", err)
	}
	if npz.IsNPY(start) {
		return nil, fmt.Errorf("its targets, %s, are a numpy file, not raw values", targets)
	}
	r.add(Field{Name: "y", Err: errNotDecoded}, column{})
	return r, nil
}

func (r *rawFiles) Kind() Kind   { return Raw }
func (r *rawFiles) Close() error { return nil }

func (r *rawFiles) Decode(_ context.Context, format Format) (Source, error) {
	s := &rawSource{paired: r.targets != ""}
	if err := s.load(r.inputs, "x", format.Inputs); err != nil {
		_ = s.Close()
		return nil, fmt.Errorf("%s: %w", r.inputs, err)
	}
	if !s.paired {
		return s, nil
	}
	if err := s.load(r.targets, "y", format.Outputs); err != nil {
		_ = s.Close()
		return nil, fmt.Errorf("%s: %w", r.targets, err)
	}
	return s, nil
}

// rawSource is one or two open raw files, with a field for each tensor of a model.
type rawSource struct {
	table
	notes
	paired bool // there is a file of targets
	files  []io.Closer
}

func (s *rawSource) Close() (err error) {
	for _, file := range s.files {
		err = errors.Join(err, file.Close())
	}
	return err
}

// rawTensor says how a raw file stores one sample of a tensor.
type rawTensor struct {
	shape []int
	dtype npz.DType
	width int // values
}

func newRawTensor(tensor Field) (rawTensor, error) {
	dtype, ok := npz.LittleEndian(tensor.Type)
	if !ok {
		return rawTensor{}, fmt.Errorf("a raw file cannot hold a tensor of type %q", tensor.Type)
	}
	width, err := sampleWidth(tensor.Shape)
	return rawTensor{shape: slices.Clone(tensor.Shape), dtype: dtype, width: width}, err
}

func (t rawTensor) bytes() int64 { return t.dtype.Bytes(t.width) }

// load adds a field for each tensor in one file, named by the prefix and the tensor's index.
func (s *rawSource) load(path, prefix string, tensors []Field) error {
	var stored []rawTensor
	var sampleBytes int64
	for _, tensor := range tensors {
		t, err := newRawTensor(tensor)
		if err != nil {
			return err
		}
		stored = append(stored, t)
		sampleBytes += t.bytes()
	}
	if sampleBytes == 0 {
		return errors.New("the model has no tensor for this file")
	}
	file, content, err := openRegular(path)
	if err != nil {
		return err
	}
	s.files = append(s.files, file)
	if err := s.countSamples(path, content.Size(), sampleBytes); err != nil {
		return err
	}

	var offset int64
	for i, t := range stored {
		size := int64(s.samples) * t.bytes()
		field := Field{Name: fmt.Sprint(prefix, i), Shape: t.shape, Integer: !t.dtype.IsFloat(), Type: t.dtype.String()}
		s.add(field, storedColumn(io.NewSectionReader(content, offset, size), t.dtype, t.width))
		offset += size
	}
	return nil
}

// countSamples sets the number of samples from a file's size. Bytes after the last whole sample pass only in a pair
// of files, where the two counts of samples vouch for each other.
func (s *rawSource) countSamples(path string, fileBytes, sampleBytes int64) error {
	samples, spare := fileBytes/sampleBytes, fileBytes%sampleBytes
	switch {
	case samples == 0 || spare > 0 && !s.paired:
		return fmt.Errorf("its %d bytes are not whole samples, which take %d bytes for this model",
			fileBytes, sampleBytes)
	case samples > maxSamples:
		return fmt.Errorf("it holds %d samples, over the limit of %d", samples, maxSamples)
	case s.samples > 0 && samples != int64(s.samples):
		return fmt.Errorf("it holds %d samples of %d bytes, but the inputs hold %d", samples, sampleBytes, s.samples)
	case spare > 0:
		s.addf("%s: ignored the last %d bytes, as a sample takes %d", path, spare, sampleBytes)
	}
	s.samples = int(samples)
	return nil
}
