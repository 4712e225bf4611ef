package main

import (
	"bytes"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
)

var generated = sync.OnceValues(generate)

func TestGeneratedFilesAreCurrent(t *testing.T) {
	const dir = "../../internal/simd"
	files, err := generated()
	require.NoError(t, err)
	committed, err := filepath.Glob(dir + "/gen_*")
	require.NoError(t, err)
	inner, err := filepath.Glob(dir + "/*/gen_*")
	require.NoError(t, err)
	require.Len(t, append(committed, inner...), len(files))
	for name, want := range files {
		got, err := os.ReadFile(filepath.Join(dir, name))
		require.NoError(t, err)
		require.True(t, bytes.Equal(want, got), "%s is stale: run go generate ./...", name)
	}
}
