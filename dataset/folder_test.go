package dataset

import (
	"context"
	"image/color"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hone/hone/internal/npz/npztest"
)

// writeFiles returns a new folder of the given files. A name that ends in a slash is a folder.
func writeFiles(t testing.TB, files map[string][]byte) string {
	t.Helper()
	root := t.TempDir()
	for name, content := range files {
		folder, file := filepath.Split(name)
		require.NoError(t, os.MkdirAll(filepath.Join(root, folder), 0o777))
		if file != "" {
			require.NoError(t, os.WriteFile(filepath.Join(root, name), content, 0o666))
		}
	}
	return root
}

func inputOf(shape ...int) []Field { return []Field{{Shape: shape}} }

func tryDecode(t testing.TB, path string, format Format, options ...Option) (Source, error) {
	media, err := Open(path, options...)
	if err != nil {
		return nil, err
	}
	defer media.Close()
	source, err := media.(Media).Decode(t.Context(), format)
	if err == nil {
		t.Cleanup(func() { require.NoError(t, source.Close()) })
	}
	return source, err
}

// decodeFile decodes one file of the given content.
func decodeFile(t testing.TB, content []byte, format Format) Source {
	t.Helper()
	source, err := tryDecode(t, writeFile(t, "file", content), format)
	require.NoError(t, err)
	return source
}

func names(source Source) (all []string) {
	for sample := range source.Len() {
		all = append(all, source.(Named).Name(sample))
	}
	return all
}

func TestClassFolders(t *testing.T) {
	shade := func(level byte) []byte { return encode("png", filled(color.Gray{level})) }
	root := writeFiles(t, map[string][]byte{
		"cat/b.PNG": shade(1), "cat/more/no extension": shade(2), "Dog/a.jpg": shade(0), "cover.png": shade(9),
		"cat/._b.png": nil, "cat/Thumbs.db": nil, ".git/a.png": nil, "__MACOSX/a.png": nil,
		"cat/notes.txt": []byte("BMW"),
	})
	elsewhere := writeFiles(t, map[string][]byte{"e.png": shade(3)})
	links := map[string]string{"cat/more/up": "..", "cat/top": "../..", "emu": elsewhere}
	for name, target := range links {
		require.NoError(t, os.Symlink(target, filepath.Join(root, name)))
	}

	source, err := Open(root)
	require.NoError(t, err)
	require.Equal(t, Images, source.(Media).Kind())
	require.Error(t, source.Fields()[0].Err)
	require.Equal(t, []string{"Dog", "cat", "emu"}, source.Fields()[1].Classes)
	require.Equal(t, []float32{0, 1, 1, 2}, readAll(t, source, 1))

	decoded, err := tryDecode(t, root, Format{Inputs: inputOf(1, 6, 6)})
	require.NoError(t, err)
	require.Equal(t, []string{"Dog/a.jpg", "cat/b.PNG", "cat/more/no extension", "emu/e.png"}, names(decoded))
	require.Equal(t, []float32{0, 1, 1, 2}, readAll(t, decoded, 1))
	for i, v := range readAll(t, decoded, 0) {
		require.EqualValues(t, i/36, v)
	}
	require.Equal(t, []string{
		`skipped what is in no class folder: "cover.png"`,
		`skipped what is neither an image nor a WAV file: "cat/notes.txt"`,
		`skipped folders that links lead to again: "cat/more/up", "cat/top"`,
	}, decoded.(Noted).Notes())

	flat, err := Open(filepath.Join(root, "Dog"))
	require.NoError(t, err)
	require.Len(t, flat.Fields(), 1)

	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err = source.(Media).Decode(ctx, Format{Inputs: inputOf(6, 6)})
	require.ErrorIs(t, err, context.Canceled)
}

func TestFoldersThatAreRefused(t *testing.T) {
	good := encode("png", filled(color.White))
	for want, files := range map[string]map[string][]byte{
		`holds no images, WAV files or tables`:     {"notes.txt": nil},
		`the class folder "b" holds no images`:     {"a/1.png": good, "b/": nil},
		`a/2.HEIC: .heic images are not supported`: {"a/1.png": good, "a/2.HEIC": nil},
		`a/1.mp3: .mp3 audio is not supported`:     {"a/1.mp3": nil},
		`are one of each`:                          {"a/1.png": good, "b/1.wav": nil},
		`look like parts of a data set`:            {"fold1/train/a/1.png": good, "fold2/test/a/1.png": good},
		`lie outside the class folders ("old")`:    {"1.png": good, "2.png": good, "old/1.png": good},
		`2.png: cannot decode this PNG`:            {"1.png": good, "2.png": good[:len(good)-20], "3.png": nil},
		`1.png: the file is empty`:                 {"1.png": nil},
		`1.jpg: it is not a JPEG`:                  {"1.jpg": []byte("<html>")},
		`1.jpg: it is a HEIC or AVIF image`:        {"1.jpg": []byte("\x00\x00\x00\x18ftypheic")},
		`65535×65535 pixels, over the limit`:       {"1.gif": []byte("GIF89a\xff\xff\xff\xff\x00\x00\x00")},
	} {
		_, err := tryDecode(t, writeFiles(t, files), Format{Inputs: inputOf(8, 8, 3)})
		assert.ErrorContains(t, err, want)
	}
}

func TestFilesThatAreRefused(t *testing.T) {
	root := writeFiles(t, map[string][]byte{
		"empty.csv": nil,
		"model":     {0, 1, 2},
		"text.npz":  []byte("1,2"),
		"x.npy":     npztest.Numeric("<f4", false, []int{1}, ramp(1, 0, 1)),
	})
	for want, names := range map[string]string{
		"the file is empty":            "empty.csv",
		"name a file of raw values":    "model",
		"not an .npz or .npy file":     "text.npz",
		"only with a raw file":         "x.npy model",
		"are a numpy file":             "model x.npy",
		"not with a folder":            ". model",
		"its targets: expected a file": "model .",
	} {
		inputs, targets, paired := strings.Cut(names, " ")
		if paired {
			targets = filepath.Join(root, targets)
		}
		_, err := Open(filepath.Join(root, inputs), Targets(targets))
		assert.ErrorContains(t, err, want)
	}
}
