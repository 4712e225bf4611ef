package dataset

import (
	"archive/zip"
	"bytes"
	"compress/flate"
	"maps"
	"math"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

// containers holds the ways to make a file of one .npy.
var containers = map[string]func([]byte) []byte{
	"bare":       func(x []byte) []byte { return x },
	"stored":     func(x []byte) []byte { return npz(zip.Store, member{"x.npy", x}) },
	"compressed": func(x []byte) []byte { return npz(zip.Deflate, member{"x.npy", x}) },
}

func TestEveryTypeOrderAndContainer(t *testing.T) {
	for code := range dtypes {
		t.Run(code, rapid.MakeCheck(func(t *rapid.T) {
			descr := rapid.SampledFrom([]string{"<", ">"}).Draw(t, "byte order") + code
			shape := rapid.SliceOfN(rapid.IntRange(1, 5), 1, 4).Draw(t, "shape")
			container := rapid.SampledFrom([]string{"bare", "stored", "compressed"}).Draw(t, "container")
			n, _ := product(shape, math.MaxInt)
			values := map[byte][]float32{
				'b': ramp(int(n), 0, 2), 'u': ramp(int(n), 120, 131), 'i': ramp(int(n), -9, 131), 'f': ramp(int(n), -9, 631),
			}[code[0]]

			source, err := OpenBytes(containers[container](numericNpy(descr, rapid.Bool().Draw(t, "fortran"), shape, values)))
			require.NoError(t, err)
			require.Equal(t, []Field{{Name: "x", Shape: append([]int(nil), shape[1:]...), Integer: code[0] != 'f', Type: dtypes[code].typeName}}, source.Fields())
			require.Equal(t, values, readAll(t, source, 0))
			require.NoError(t, source.Close())
		}))
	}
}

func TestLargeArraysStayOutOfMemory(t *testing.T) {
	for name, c := range map[string]struct {
		container, descr string
		fortran          bool
		shape            []int
		temporary        bool
	}{
		"bare":            {"bare", ">f4", false, []int{1100, 1000}, false},
		"stored":          {"stored", "<f8", false, []int{60, 9001}, false},
		"compressed":      {"compressed", "<i8", false, []int{60, 9001}, true},
		"fortran, square": {"compressed", "<f8", true, []int{700, 29, 27}, true},
		"fortran, narrow": {"stored", "<i8", true, []int{180_000, 3}, true},
	} {
		t.Run(name, func(t *testing.T) {
			n, _ := product(c.shape, math.MaxInt)
			values := ramp(int(n), 0, 1009)
			source, _ := openFile(t, containers[c.container](numericNpy(c.descr, c.fortran, c.shape, values)))
			space := source.(*numpySource).scratch
			require.Zero(t, space.inMemory)
			require.Equal(t, c.temporary, space.file != nil)

			var readers sync.WaitGroup
			for range 2 {
				readers.Go(func() { assert.True(t, slices.Equal(values, readAll(t, source, 0))) })
			}
			readers.Wait()
			dst := sampleBuffer(source.Fields()[0])
			require.Zero(t, testing.AllocsPerRun(100, func() { _ = source.Read(0, 7, dst) }))
		})
	}
}

func TestFileTruncatedWhileOpen(t *testing.T) {
	source, path := openFile(t, npy("|u1", false, []int{5000, 1000}, make([]byte, 5_000_000)))
	require.NoError(t, os.Truncate(path, 2000))
	require.ErrorContains(t, source.Read(0, 9, make([]float32, 1000)), `array "x", sample 9: the file is cut short`)
}

func TestUnusableArraysFailOnlyWhenRead(t *testing.T) {
	source, err := OpenBytes(npz(zip.Deflate,
		member{"names.npy", npy("<U1", false, []int{2}, make([]byte, 8))},
		member{"notes.txt", []byte("not an array")},
		member{"__MACOSX/._image.npy", []byte("nor this")},
		member{"mean.npy", numericNpy("<f4", false, []int{3}, ramp(3, 0, 3))},
		member{"image.npy", numericNpy("<f4", false, []int{2, 3}, ramp(6, 0, 6))},
		member{"info.npy", npy("|O", false, nil, []byte("a pickle"))},
		member{"spectrum.npy", npy("<c8", false, []int{2}, make([]byte, 16))},
		member{"rows.npy", npyWithText("{'descr': [('a', '<i4', (1,))], 'fortran_order': False, 'shape': (2,)}", make([]byte, 8))},
		member{"rate.npy", numericNpy("<i8", false, nil, []float32{8000})},
	))
	require.NoError(t, err)
	require.Equal(t, 2, source.Len())
	problems := map[string]string{}
	for i, f := range source.Fields() {
		if f.Err != nil {
			require.Equal(t, f.Err, source.Read(i, 0, nil))
			problems[f.Name] = f.Err.Error()
		} else {
			require.Equal(t, ramp(6, 0, 6), readAll(t, source, i))
		}
	}
	require.Equal(t, map[string]string{
		"names":    `array "names" holds strings; save it as integers or float32`,
		"mean":     `array "mean" has 3 samples, but array "image" has 2`,
		"info":     `array "info" holds Python objects; save it as integers or float32`,
		"spectrum": `array "spectrum" holds complex numbers; save it as integers or float32`,
		"rows":     `array "rows" holds records; save it as integers or float32`,
		"rate":     `array "rate" has no samples: its shape is []`,
	}, problems)
}

func TestHeadersOfOtherWriters(t *testing.T) {
	const text = "{'descr': '|u1', 'fortran_order': False, 'shape': (2,), }"
	for _, file := range [][]byte{
		npyWithText(`{"shape":(2L,),"fortran_order":False,"descr":"u1"}`, []byte{4, 5}),
		slices.Concat([]byte(npyMagic), []byte{3, 0, byte(len(text)), 0, 0, 0}, []byte(text), []byte{4, 5}),
	} {
		source, err := OpenBytes(file)
		require.NoError(t, err)
		require.Equal(t, []float32{4, 5}, readAll(t, source, 0))
	}
}

func deflate(data []byte) []byte {
	var out bytes.Buffer
	w, _ := flate.NewWriter(&out, flate.BestSpeed)
	_, _ = w.Write(data)
	_ = w.Close()
	return out.Bytes()
}

// damagedFiles returns small files that cannot be opened, by the error that each should give.
func damagedFiles() map[string][]byte {
	x := numericNpy("<f4", false, []int{2, 3}, ramp(6, 0, 6))
	withShape := func(shape string) []byte {
		return npyWithText("{'descr': '<f4', 'fortran_order': False, 'shape': "+shape+"}", nil)
	}
	deflated := func(size int) func(*zip.FileHeader) {
		return func(h *zip.FileHeader) { h.Method, h.UncompressedSize64 = zip.Deflate, uint64(size) }
	}
	return map[string][]byte{
		`not an .npz or .npy file`:                    []byte("1,2\n"),
		`the .npz file is cut short`:                  npz(zip.Store, member{"x.npy", x})[:100],
		`the file holds no arrays`:                    npz(zip.Store),
		`two arrays are named "x"`:                    npz(zip.Store, member{"x.npy", x}, member{"x.npy", x}),
		`"y": not in numpy's .npy format`:             npz(zip.Store, member{"x.npy", x}, member{"y.npy", x[1:]}),
		`"x": the file is cut short: unexpected EOF`:  x[:20],
		`23 bytes do not make the shape [2 3]`:        x[:len(x)-1],
		`"x": unknown .npy version 9`:                 []byte(npyMagic + "\x09\x00"),
		`"x": its header has 4294967295 bytes`:        []byte(npyMagic + "\x02\x00\xff\xff\xff\xff"),
		`"x": its header is damaged`:                  withShape("(-1,)"),
		`the shape [4294967296 4294967296]`:           withShape("(4294967296, 4294967296)"),
		`"x" has no samples`:                          withShape("(0, 3)"),
		`"x" holds strings`:                           npy("|S1", false, []int{1}, []byte("a")),
		`"x": the file is damaged: zip: checksum`:     forgedNpz(x, func(h *zip.FileHeader) { h.CRC32++ }),
		`"x": the file is damaged: zip: not a valid`:  forgedNpz(deflate(slices.Concat(x, x)), deflated(len(x))),
		`"x": the file is damaged: flate`:             forgedNpz([]byte{7, 7}, deflated(len(x))),
		`"x": the file is cut short`:                  forgedNpz(deflate(x[:len(x)-4]), deflated(len(x))),
		`it cannot hold 1000000000 bytes packed into`: forgedNpz(deflate(x), deflated(1e9)),
		`"x": it is encrypted`:                        forgedNpz(x, func(h *zip.FileHeader) { h.Flags |= 1 }),
		`"x": it is compressed by zip method 12`:      forgedNpz(x, func(h *zip.FileHeader) { h.Method = 12 }),
	}
}

func TestDamagedFiles(t *testing.T) {
	files := damagedFiles()
	large := npy("|u1", false, []int{5000, 1000}, make([]byte, 5_000_000))
	files["checksum error"] = forgedNpz(large, func(h *zip.FileHeader) { h.CRC32++ })
	files["list of entries is over the limit"] = npz(zip.Store, slices.Repeat([]member{{name: strings.Repeat("x", 60_000)}}, 40)...)
	claim := func(samples, width int) []byte {
		header := npy("|u1", false, []int{samples, width}, nil)
		return forgedNpz(append(deflate(append(header, 0)), make([]byte, 10<<20)...), func(h *zip.FileHeader) {
			h.Method, h.UncompressedSize64 = zip.Deflate, uint64(len(header))+uint64(samples)*uint64(width)
		})
	}
	files["over the limit of 8 GiB"] = claim(9<<10, 1<<20)
	files["over the limit of 67108864 samples"] = claim(1<<26+1, 1)
	for want, file := range files {
		_, err := OpenBytes(file)
		assert.ErrorContains(t, err, want)
	}
}

func FuzzOpenBytes(f *testing.F) {
	for file := range maps.Values(damagedFiles()) {
		f.Add(file)
	}
	for _, contain := range containers {
		f.Add(contain(numericNpy(">i2", true, []int{2, 3, 2}, ramp(12, 0, 12))))
	}
	f.Fuzz(func(t *testing.T, file []byte) {
		source, err := OpenBytes(file)
		if err != nil {
			return
		}
		defer source.Close()
		for i, field := range source.Fields() {
			if err := source.Read(i, source.Len()-1, sampleBuffer(field)); field.Integer {
				require.NoError(t, err)
			}
		}
	})
}

func BenchmarkRead(b *testing.B) {
	shape := []int{200, 96, 96, 3}
	for _, descr := range []string{"|u1", "<f2", "<f4", "<f8"} {
		b.Run(descr[1:], func(b *testing.B) {
			source, _ := openFile(b, numericNpy(descr, false, shape, ramp(200*96*96*3, 0, 251)))
			dst := sampleBuffer(source.Fields()[0])
			for i := 0; b.Loop(); i++ {
				_ = source.Read(0, i*37%source.Len(), dst)
			}
		})
	}
}
