package dataset

import (
	"archive/zip"
	"bytes"
	"encoding/binary"
	"io"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestRawFiles(t *testing.T) {
	inputs, _ := binary.Append(nil, binary.LittleEndian, ramp(6, 0, 6))
	targets, _ := binary.Append(nil, binary.LittleEndian, []int32{7, -8})
	root := writeFiles(t, map[string][]byte{
		"x.bin": append(inputs, 0xff, 2), "y": targets, "spare": append(targets, 0), "short": targets[:4],
	})
	format := Format{
		Inputs:  []Field{{Shape: []int{1, 3}, Type: "float32"}, {Shape: []int{1}, Type: "int8"}},
		Outputs: []Field{{Type: "int32"}},
	}
	decode := func(targets string) (Source, error) {
		return tryDecode(t, filepath.Join(root, "x.bin"), format, Targets(filepath.Join(root, targets)))
	}
	for name, note := range map[string]string{"y": "", "spare": "ignored the last 1 bytes"} {
		source, err := decode(name)
		require.NoError(t, err)
		require.Equal(t, []Field{
			{Name: "x0", Shape: []int{1, 3}, Type: "float32"},
			{Name: "x1", Shape: []int{1}, Integer: true, Type: "int8"},
			{Name: "y0", Integer: true, Type: "int32"},
		}, source.Fields())
		for i, want := range [][]float32{ramp(6, 0, 6), {-1, 2}, {7, -8}} {
			require.Equal(t, want, readAll(t, source, i))
		}
		requireNote(t, source, note)
	}

	_, err := decode("short")
	require.ErrorContains(t, err, "holds 1 samples of 4 bytes, but the inputs hold 2")
	_, err = tryDecode(t, filepath.Join(root, "x.bin"), Format{Inputs: format.Inputs[:1]})
	require.ErrorContains(t, err, "26 bytes are not whole samples, which take 12")
	format.Outputs[0].Type = "string"
	_, err = decode("y")
	require.ErrorContains(t, err, `cannot hold a tensor of type "string"`)
}

// FuzzWholeFiles reads the same bytes as stored arrays, and after a zero as a raw file for two tensors.
func FuzzWholeFiles(f *testing.F) {
	for _, file := range damagedFiles() {
		f.Add(file, byte(0), byte(1))
	}
	f.Add(npz(zip.Deflate, member{"w.npy", numericNpy(">i2", true, []int{2, 3, 2}, ramp(12, 0, 12))}), byte(3), byte(2))
	types := []string{"float32", "float16", "float64", "bool", "int8", "uint16", "int64"}
	f.Fuzz(func(t *testing.T, file []byte, kind, width byte) {
		arrays, _ := ListArrays(io.NewSectionReader(bytes.NewReader(file), 0, int64(len(file))))
		for _, a := range arrays {
			if err := a.Read(sampleBuffer(Field{Shape: a.Shape})); a.entry.integer {
				require.NoError(t, err)
			}
		}
		format := Format{Inputs: []Field{{Shape: []int{int(width)}, Type: types[kind%7]}, {Type: types[kind/7%7]}}}
		source, err := tryDecode(t, filepath.Join(writeFiles(t, map[string][]byte{"x.bin": append([]byte{0}, file...)}), "x.bin"), format)
		for i := 0; err == nil && i < len(source.Fields()); i++ {
			if err := source.Read(i, source.Len()-1, sampleBuffer(source.Fields()[i])); source.Fields()[i].Integer {
				require.NoError(t, err)
			}
		}
	})
}
