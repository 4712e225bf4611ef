package honetest

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// Python runs a script, given by its path in the repository, and returns what it printed. It needs $HONE_PEERS to
// name the folder that tools/peers/setup prints. Without that it skips the test, or fails it where $CI is set.
func Python(t testing.TB, script string, args ...string) []byte {
	t.Helper()
	return PythonIn(t, "torch", script, args...)
}

// PythonIn is [Python] for another of the environments in that folder.
func PythonIn(t testing.TB, environment, script string, args ...string) []byte {
	t.Helper()
	peers := os.Getenv("HONE_PEERS")
	if peers == "" && os.Getenv("CI") == "" {
		t.Skip("set HONE_PEERS to the folder that tools/peers/setup prints")
	}
	var stderr strings.Builder
	command := exec.Command(filepath.Join(peers, environment, "bin/python"), filepath.Join(repository(), script))
	command.Args = append(command.Args, args...)
	command.Stderr = &stderr
	stdout, err := command.Output()
	require.NoError(t, err, "%s\n%s", stdout, &stderr)
	return stdout
}

// LiteRTScores runs a model in LiteRT over an .npz file, and returns its first output for each sample.
// The flags are those of tools/peers/litert.py.
func LiteRTScores(t testing.TB, modelPath, dataPath string, flags ...string) [][]float32 {
	t.Helper()
	scores := filepath.Join(t.TempDir(), "scores.npz")
	Python(t, "tools/peers/litert.py", append(flags, modelPath, dataPath, scores)...)
	return Rows(t, OpenData(t, scores), "y0")
}

// repository returns the folder of go.mod, relative to that of the package under test.
func repository() string {
	const deepest = 8
	folder := "."
	for range deepest {
		if _, err := os.Stat(filepath.Join(folder, "go.mod")); err == nil {
			break
		}
		folder = filepath.Join(folder, "..")
	}
	return folder
}
