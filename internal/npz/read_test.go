package npz

import (
	"archive/zip"
	"bytes"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/hone/hone/dtype"
	"github.com/hone/hone/internal/npz/npztest"
)

func section(file []byte) *io.SectionReader {
	return io.NewSectionReader(bytes.NewReader(file), 0, int64(len(file)))
}

// readFirst returns a file's first array and its values.
func readFirst(file []byte) (*Array, []float32, error) {
	arrays, err := List(section(file))
	if err != nil {
		return nil, nil, err
	}
	values := make([]float32, arrays[0].Values)
	return arrays[0], values, arrays[0].ReadAll(values)
}

func TestEveryTypeOrderAndContainer(t *testing.T) {
	for elements, format := range formats {
		if format.code != "" {
			require.Equal(t, dtype.Type(elements).String(), npztest.TypeNames[format.code])
		}
	}
	for code, name := range npztest.TypeNames {
		t.Run(code, rapid.MakeCheck(func(t *rapid.T) {
			descr := rapid.SampledFrom([]string{"<", ">"}).Draw(t, "byte order") + code
			shape := rapid.SliceOfN(rapid.IntRange(1, 5), 0, 4).Draw(t, "shape")
			fortran := rapid.Bool().Draw(t, "fortran")
			container := rapid.SampledFrom([]string{"bare", "stored", "compressed"}).Draw(t, "container")
			want := npztest.ValuesFor(code, shape)

			a, got, err := readFirst(npztest.Containers[container](npztest.Numeric(descr, fortran, shape, want)))
			require.NoError(t, err)
			require.Equal(t, want, got)
			require.True(t, slices.Equal(shape, a.IntShape()))
			require.Equal(t, name, a.Type.String())
			require.Equal(t, code[0] == 'f', a.Type.IsFloat())
			require.Equal(t, container == "compressed", a.Compressed())
		}))
	}
}

func TestHeadersOfOtherWriters(t *testing.T) {
	const text = "{'descr': '|u1', 'fortran_order': False, 'shape': (2,), }"
	for _, file := range [][]byte{
		npztest.WithHeaderText(`{"shape":(2L,),"fortran_order":False,"descr":"u1"}`, []byte{4, 5}),
		slices.Concat([]byte(npztest.Magic), []byte{3, 0, byte(len(text)), 0, 0, 0}, []byte(text), []byte{4, 5}),
	} {
		_, values, err := readFirst(file)
		require.NoError(t, err)
		require.Equal(t, []float32{4, 5}, values)
	}
}

func TestToRowMajor(t *testing.T) {
	// One tile, tiles that span whole rows, and tiles that do not.
	for _, shape := range [][]int{{2, 3, 4}, {180_000, 3}, {700, 29, 27}} {
		want := npztest.ValuesFor("i2", shape)
		arrays, err := List(section(npztest.Numeric(">i2", true, shape, want)))
		require.NoError(t, err)
		columnMajor, err := arrays[0].DataInPlace()
		require.NoError(t, err)
		rowMajor, err := os.Create(filepath.Join(t.TempDir(), "values"))
		require.NoError(t, err)

		require.NoError(t, arrays[0].ToRowMajor(rowMajor, columnMajor))
		got := make([]float32, len(want))
		require.NoError(t, arrays[0].Type.Read(rowMajor, got, 0))
		require.True(t, slices.Equal(want, got), shape)
		require.NoError(t, rowMajor.Close())
	}
}

func TestDamagedFiles(t *testing.T) {
	for want, file := range npztest.Damaged() {
		_, _, err := readFirst(file)
		assert.ErrorContains(t, err, want)
	}
}

func TestListVerifiedTakesMoreThanList(t *testing.T) {
	members := []npztest.Member{{Name: "words.npy", Content: npztest.Raw("|S1", false, []int{1}, []byte("a"))}}
	for i := range 40 {
		name := strings.Repeat("x", 60_000+i) + ".npy"
		members = append(members, npztest.Member{Name: name, Content: npztest.Raw("|u1", false, nil, []byte{1})})
	}
	file := npztest.Zip(zip.Store, members...)
	_, err := List(section(file))
	require.ErrorContains(t, err, "list of entries is over the limit")
	arrays, err := ListVerified(section(file))
	require.NoError(t, err)
	require.Len(t, arrays, 40, "the strings are left out")
	require.ErrorContains(t, arrays[0].ReadAll(make([]float32, 2)), "which is not 2 values")
}

func TestListVerifiedRefuses(t *testing.T) {
	x := npztest.Raw("|u1", false, []int{2}, []byte{1, 2})
	for want, file := range map[string][]byte{
		"checksum error":                      npztest.Forged(x, func(h *zip.FileHeader) { h.CRC32++ }),
		"over the limit of 8 GiB":             npztest.Claiming(9<<10, 1<<20),
		"over the limit of 2147483647 values": npztest.Claiming(3<<10, 1<<20),
	} {
		_, err := ListVerified(section(file))
		assert.ErrorContains(t, err, want)
	}
}

func FuzzListVerified(f *testing.F) {
	for file := range maps.Values(npztest.Damaged()) {
		f.Add(file)
	}
	f.Add(npztest.Containers["compressed"](npztest.Numeric(">i2", true, []int{2, 3, 2}, npztest.Ramp(12, 0, 12))))
	f.Fuzz(func(t *testing.T, file []byte) {
		arrays, _ := ListVerified(section(file))
		for _, a := range arrays {
			require.NoError(t, a.ReadAll(make([]float32, a.Values)))
		}
	})
}
