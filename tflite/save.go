package tflite

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"maps"
	"slices"

	"github.com/hone/hone/ir"
	"github.com/hone/hone/tflite/internal/flat"
	"github.com/hone/hone/tflite/schema"
)

// Save returns a new file in which the given weights of [File.Graph] have the given row-major values.
// They are stored in the file's own types. A weight that is left out or equal to what was loaded changes
// no byte, and neither does anything else in the file, such as metadata and fields that hone does not know.
func (f *File) Save(weights map[ir.OperandID][]float32) ([]byte, error) {
	if _, err := f.Graph(); err != nil {
		return nil, err
	}
	s := &saver{Edit: flat.NewEdit(f.data, f.usage), file: f}
	for _, id := range slices.Sorted(maps.Keys(weights)) {
		w := f.imported.weights[id]
		if w == nil {
			return nil, fmt.Errorf("operand %d is not a weight of the model", id)
		}
		if err := s.weight(w, weights[id]); err != nil {
			return nil, fmt.Errorf("weight %q: %w", w.name, err)
		}
	}
	return s.finish()
}

// saver patches weights where they lie. One whose bytes have another user gets bytes of its own instead,
// which later saves can patch, so a file grows at most once for each weight.
type saver struct {
	*flat.Edit
	file                   *File
	newBuffers, newTensors flat.List
}

func (s *saver) weight(w *weight, values []float32) error {
	if len(values) != len(w.values) {
		return fmt.Errorf("%d values do not fill shape %v", len(values), w.tensor.shape)
	}
	// Equal bytes cover a NaN that the file came with, and equal values a zero that changed its sign.
	if bytes.Equal(asBytes(values), asBytes(w.values)) || slices.Equal(values, w.values) {
		return nil
	}
	if i := slices.IndexFunc(values, func(value float32) bool { return !finite(value) }); i >= 0 {
		return fmt.Errorf("element %d is %g, and only finite values are saved", i, values[i])
	}
	t, fill := w.tensor, fillFloats(values)
	if w.grid != nil {
		fitted := w.grid.fit(values)
		fill = func(dst []byte) { fitted.encode(dst, values) }
		if !slices.Equal(fitted.scales, w.grid.scales) {
			s.setScales(t, fitted)
		}
	}
	switch {
	case w.separatedAt != nil:
		index := s.addTensor(w, s.addBuffer(t.data.Len(), fill))
		for _, input := range w.separatedAt {
			s.Set(input, index)
		}
	case s.file.usage.Shared(t.data):
		s.Set(t.bufferField, s.addBuffer(t.data.Len(), fill))
	default:
		s.Patch(t.data, fill)
	}
	return nil
}

func (s *saver) setScales(t *tensor, g *grid) {
	if s.file.usage.Shared(t.quantization.scales) {
		s.Set(t.quantizationField, g.table())
	} else {
		s.Patch(t.quantization.scales, fillFloats(g.scales))
	}
}

// addBuffer returns the index of a new buffer.
func (s *saver) addBuffer(size int, fill func([]byte)) flat.Word {
	data := flat.Vector{Len: size, ElementSize: 1, Align: schema.BufferAlignment, Fill: fill}
	s.newBuffers = append(s.newBuffers, s.Append(flat.Fields{schema.BufferData: data}))
	return flat.Word(len(s.file.buffers) + len(s.newBuffers) - 1)
}

// addTensor returns the index of a new float32 tensor for w.
func (s *saver) addTensor(w *weight, buffer flat.Word) flat.Word {
	shape := w.tensor.shape
	dims := flat.Vector{Len: len(shape), ElementSize: 4, Fill: func(dst []byte) {
		for axis, dim := range shape {
			binary.LittleEndian.PutUint32(dst[4*axis:], uint32(dim))
		}
	}}
	s.newTensors = append(s.newTensors, s.Append(flat.Fields{
		schema.TensorShape:  dims,
		schema.TensorBuffer: buffer,
		schema.TensorName:   flat.String(w.name),
	}))
	return flat.Word(len(s.file.main.tensors) + len(s.newTensors) - 1)
}

func (s *saver) finish() ([]byte, error) {
	if len(s.newBuffers) > 0 {
		s.SetRoot(s.root(), s.file.absolute)
	}
	if !s.Grows() {
		return s.Apply(0)
	}
	zip, err := findZip(s.file.data, s.file.usage.Extent)
	if err != nil {
		return nil, err
	}
	out, err := s.Apply(zip.size)
	if err != nil {
		return nil, err
	}
	zip.relocate(out, len(out)-len(s.file.data))
	return out, nil
}

// root returns a Model table that lists the new buffers and tensors after the old, whose indices stay.
func (s *saver) root() flat.Fields {
	f := s.file
	root := f.root.With(schema.ModelBuffers, slices.Concat(f.buffers, s.newBuffers))
	if len(s.newTensors) == 0 {
		return root
	}
	var tensors flat.List
	for _, t := range f.main.tensors {
		tensors = append(tensors, t.table)
	}
	main := f.main.fields.With(schema.SubgraphTensors, append(tensors, s.newTensors...))
	return root.With(schema.ModelSubgraphs, append(flat.List{main}, f.subgraphs[1:]...))
}

func fillFloats(values []float32) func([]byte) {
	return func(dst []byte) { copy(dst, asBytes(values)) }
}
