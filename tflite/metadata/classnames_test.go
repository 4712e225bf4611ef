package metadata_test

import (
	"archive/zip"
	"bytes"
	"io/fs"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/hone/hone/tflite/metadata"
)

func withFiles(t *testing.T, files map[string]string) []byte {
	m := embedder()
	m.Files = files
	return m.Bytes(t)
}

func packedFile(t *testing.T, model []byte, name string) string {
	packed, err := zip.NewReader(bytes.NewReader(model), int64(len(model)))
	require.NoError(t, err)
	text, err := fs.ReadFile(packed, name)
	require.NoError(t, err)
	return string(text)
}

func TestClassNamesAreRewrittenInTheirOwnForm(t *testing.T) {
	old, names := []string{"café", "it's"}, []string{`a"b'c\`, "o'clock", "é"}
	for _, c := range []struct{ file, before, after string }{
		{"labelmap.txt", "???\r\ncafé\r\nit's\r\n", "???\na\"b'c\\\no'clock\né\n"},
		{"coco.names", "\uFEFFcafé\nit's", "a\"b'c\\\no'clock\né\n"},
		{
			"temp_meta.txt",
			`{'about': "'names': {", 'args': {'names': 1}, 'names': {1: "it's", 0: 'caf\xe9'}, 'nms': False}`,
			`{'about': "'names': {", 'args': {'names': 1}, 'names': {0: 'a"b\'c\\', 1: "o'clock", 2: 'é'}, 'nms': False}`,
		},
		{"meta.txt", `{'names': ['café', 'it\'s']}`, `{'names': ['a"b\'c\\', "o'clock", 'é']}`},
		{
			"metadata.json",
			"{\n  \"names\": {\n    \"0\": \"caf\\u00e9\",\n    \"1\": \"it's\"\n  },\n  \"half\": false\n}",
			"{\n  \"names\": {\"0\": \"a\\\"b'c\\\\\", \"1\": \"o'clock\", \"2\": \"é\"},\n  \"half\": false\n}",
		},
	} {
		t.Run(c.file, func(t *testing.T) {
			const notes = "two\nlines\n"
			model := withFiles(t, map[string]string{c.file: c.before, "README.txt": notes})
			require.Equal(t, old, metadata.ReadClassNames(model, 2))
			require.Nil(t, metadata.ReadClassNames(model, 4))

			written, err := metadata.WriteClassNames(model, 2, names, metadata.LabelPlace{})
			require.NoError(t, err)
			require.Equal(t, c.after, packedFile(t, written, c.file))
			require.Equal(t, notes, packedFile(t, written, "README.txt"))
			require.Equal(t, names, metadata.ReadClassNames(written, 3))
		})
	}
}

func TestABrokenDictionaryGivesNoNames(t *testing.T) {
	const whole = `{'names': {0: 'a', 1: 'b'}}`
	broken := []string{`{'names': {0: 'a', 2: 'b'}}`, `{'names': {0: 'a', 0: 'b'}}`, `{'names': 2}`, `{'names': [x, y]}`}
	for end := range len(whole) - 1 {
		broken = append(broken, whole[:end])
	}
	for _, text := range broken {
		require.Nil(t, metadata.ReadClassNames(withFiles(t, map[string]string{"meta.txt": text}), 2), text)
	}
}

func TestALineBreakIsRefusedInAFileOfLines(t *testing.T) {
	model := withFiles(t, map[string]string{"labels.txt": "a\n"})
	_, err := metadata.WriteClassNames(model, 1, []string{"two\nlines"}, metadata.LabelPlace{})
	require.ErrorContains(t, err, "line break")
}
