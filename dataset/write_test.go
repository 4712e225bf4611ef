package dataset

import (
	"bytes"
	"io"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestWriterTakesInterleavedSamples(t *testing.T) {
	const samples = 300
	// y1 waits in a temporary file, and y2 in memory.
	fields := []Field{{Name: "y0", Shape: []int{2, 3}}, {Name: "y1", Shape: []int{4000}}, {Name: "y2"}}
	var arrays []Array
	for i, f := range fields {
		values := ramp(samples*len(sampleBuffer(f)), i, 1009)
		arrays = append(arrays, Array{Name: f.Name, Shape: append([]int{samples}, f.Shape...), Floats: values})
	}

	var streamed, whole bytes.Buffer
	w, err := NewWriter(&streamed, samples, fields...)
	require.NoError(t, err)
	for sample := range samples {
		for i, a := range arrays {
			width := len(a.Floats) / samples
			require.NoError(t, w.Write(i, a.Floats[sample*width:][:width]))
		}
	}
	require.NoError(t, w.Close())
	require.NoError(t, WriteArrays(&whole, arrays...))
	require.True(t, bytes.Equal(whole.Bytes(), streamed.Bytes()))

	source, _ := openFile(t, streamed.Bytes())
	for i := range fields {
		fields[i].Type = "float32"
	}
	require.Equal(t, fields, source.Fields())
	for i, a := range arrays {
		require.True(t, slices.Equal(a.Floats, readAll(t, source, i)), a.Name)
	}
}

func TestWriterRefuses(t *testing.T) {
	_, err := NewWriter(io.Discard, -1, Field{Name: "y0"})
	require.ErrorContains(t, err, "cannot have the shape [-1]")

	w, err := NewWriter(io.Discard, 2, Field{Name: "y0"})
	require.NoError(t, err)
	require.ErrorContains(t, w.Write(1, nil), "no field 1")
	require.ErrorContains(t, w.Write(0, make([]float32, 3)), "more values than its shape [2] holds")
	require.ErrorContains(t, w.Close(), "got 0 values, too few")
	require.ErrorContains(t, w.Close(), "already closed")

	require.ErrorContains(t, WriteArrays(io.Discard, Array{Name: "y", Ints: []int{1}}), "only Floats")
}

func TestWriteFailureIsReported(t *testing.T) {
	reader, broken := io.Pipe()
	require.NoError(t, reader.Close())
	require.ErrorIs(t, WriteArrays(broken, Array{Name: "y", Floats: []float32{1}}), io.ErrClosedPipe)

	w, err := NewWriter(broken, 1, Field{Name: "y0"})
	require.NoError(t, err)
	require.NoError(t, w.Write(0, []float32{1}))
	require.ErrorIs(t, w.Close(), io.ErrClosedPipe)
}
