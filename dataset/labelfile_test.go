package dataset

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestLabelsAreWrittenInTheFormOfAnotherList(t *testing.T) {
	for _, c := range []struct{ name, old, want string }{
		{"none.txt", "", "cat\ndog, big\n"},
		{"plain.txt", "a\nb", "cat\ndog, big\n"},
		{"numbered.txt", "0 a\n1 b\n", "0 cat\n1 dog, big\n"},
		{"coral.txt", "0  0\n1  b\n", "0  cat\n1  dog, big\n"},
		{"tabs.txt", "0\ta\r\n1\tb\r\n", "0\tcat\r\n1\tdog, big\r\n"},
		{"headed.csv", "sep=,\nlabel\na\nb\n", "sep=,\nlabel\ncat\n\"dog, big\"\n"},
	} {
		path, like := filepath.Join(t.TempDir(), c.name), ""
		if c.old != "" {
			like = writeFile(t, c.name, []byte(c.old))
		}
		require.NoError(t, WriteLabels(path, []string{"cat", "dog,\nbig"}, like))
		written, err := os.ReadFile(path)
		require.NoError(t, err)
		require.Equal(t, c.want, string(written))
		labels, err := ReadLabels(path)
		require.NoError(t, err)
		require.Equal(t, []string{"cat", "dog, big"}, labels)
	}
}

func TestAModelsOwnListComesFirst(t *testing.T) {
	root := writeFiles(t, map[string][]byte{"labels.txt": nil, "a_labels.txt": nil})
	require.Equal(t, filepath.Join(root, "a_labels.txt"), LabelsBeside(filepath.Join(root, "a.tflite")))
	require.Equal(t, filepath.Join(root, "labels.txt"), LabelsBeside(filepath.Join(root, "b.tflite")))
	require.Empty(t, LabelsBeside(filepath.Join(t.TempDir(), "a.tflite")))
}
