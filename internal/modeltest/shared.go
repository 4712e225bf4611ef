package modeltest

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

// Shared returns a path inside the folder "shared" beside the repository, which holds real models and data.
// Without that folder it skips the test, or fails it where the environment variable CI is set.
func Shared(t testing.TB, path ...string) string {
	t.Helper()
	root, err := os.Getwd()
	require.NoError(t, err)
	for !exists(filepath.Join(root, "go.mod")) && root != filepath.Dir(root) {
		root = filepath.Dir(root)
	}
	shared := filepath.Join(filepath.Dir(root), "shared")
	if !exists(shared) {
		if os.Getenv("CI") != "" {
			t.Fatalf("%s is missing, and CI must have it", shared)
		}
		t.Skipf("%s is missing", shared)
	}
	return filepath.Join(append([]string{shared}, path...)...)
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
