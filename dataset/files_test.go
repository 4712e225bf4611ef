package dataset

import (
	"archive/zip"
	"bytes"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/x448/float16"
)

// npyWithText returns a version 1 .npy file with the given header text.
func npyWithText(text string, data []byte) []byte {
	length := binary.LittleEndian.AppendUint16(nil, uint16(len(text)))
	return slices.Concat([]byte(npyMagic+"\x01\x00"), length, []byte(text), data)
}

func npy(descr string, fortran bool, shape []int, data []byte) []byte {
	sizes := strings.ReplaceAll(strings.Trim(fmt.Sprint(shape), "[]"), " ", ", ")
	order := map[bool]string{false: "False", true: "True"}[fortran]
	return npyWithText(fmt.Sprintf("{'descr': '%s', 'fortran_order': %s, 'shape': (%s), }\n", descr, order, sizes), data)
}

// numericNpy returns an .npy file of the given values, which are in row-major order.
func numericNpy(descr string, fortran bool, shape []int, values []float32) []byte {
	size := int(descr[2] - '0')
	data := make([]byte, len(values)*size)
	strides := make([]int, len(shape)) // of Fortran order
	for axis, stride := 0, 1; axis < len(shape); axis++ {
		strides[axis], stride = stride, stride*shape[axis]
	}
	for i, v := range values {
		position := i
		if fortran {
			position = 0
			for axis, rest := len(shape)-1, i; axis >= 0; axis, rest = axis-1, rest/shape[axis] {
				position += rest % shape[axis] * strides[axis]
			}
		}
		var raw [8]byte
		binary.LittleEndian.PutUint64(raw[:], bitsOf(descr[1:], v))
		if descr[0] == '>' {
			slices.Reverse(raw[:size])
		}
		copy(data[position*size:], raw[:size])
	}
	return npy(descr, fortran, shape, data)
}

func bitsOf(code string, v float32) uint64 {
	switch code {
	case "f2":
		return uint64(float16.Fromfloat32(v))
	case "f4":
		return uint64(math.Float32bits(v))
	case "f8":
		return math.Float64bits(float64(v))
	}
	return uint64(int64(v))
}

// ramp returns n values that cycle through period whole numbers from low.
func ramp(n, low, period int) []float32 {
	values := make([]float32, n)
	for i := range values {
		values[i] = float32(low + i%period)
	}
	return values
}

type member struct {
	name    string
	content []byte
}

func npz(method uint16, members ...member) []byte {
	var out bytes.Buffer
	archive := zip.NewWriter(&out)
	for _, m := range members {
		w, _ := archive.CreateHeader(&zip.FileHeader{Name: m.name, Method: method})
		_, _ = w.Write(m.content)
	}
	_ = archive.Close()
	return out.Bytes()
}

// forgedNpz returns a file whose one member, x, holds raw and is described as change leaves it.
func forgedNpz(raw []byte, change func(*zip.FileHeader)) []byte {
	size := uint64(len(raw))
	h := &zip.FileHeader{Name: "x.npy", CRC32: crc32.ChecksumIEEE(raw), CompressedSize64: size, UncompressedSize64: size}
	change(h)
	var out bytes.Buffer
	archive := zip.NewWriter(&out)
	w, _ := archive.CreateRaw(h)
	_, _ = w.Write(raw)
	_ = archive.Close()
	return out.Bytes()
}

// openFile opens content from a file on disk, and also returns that file's path.
func openFile(t testing.TB, content []byte) (Source, string) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "data")
	require.NoError(t, os.WriteFile(path, content, 0o666))
	source, err := Open(path)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, source.Close()) })
	return source, path
}

func sampleBuffer(f Field) []float32 {
	width, _ := product(f.Shape, maxSampleValues)
	return make([]float32, width)
}

// readAll returns every sample of a field, end to end.
func readAll(t require.TestingT, d Dataset, field int) []float32 {
	var all []float32
	dst := sampleBuffer(d.Fields()[field])
	for sample := range d.Len() {
		if err := d.Read(field, sample, dst); err != nil {
			require.NoError(t, err)
		}
		all = append(all, dst...)
	}
	return all
}
