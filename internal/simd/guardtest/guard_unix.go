//go:build unix

package guardtest

import (
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

// Memory returns at least that many bytes, between two pages that fault on any access.
func Memory(t *testing.T, bytes int) []byte {
	page := unix.Getpagesize()
	size := (bytes + page - 1) / page * page
	memory, err := unix.Mmap(-1, 0, size+2*page, unix.PROT_NONE, unix.MAP_ANON|unix.MAP_PRIVATE)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, unix.Munmap(memory)) })
	require.NoError(t, unix.Mprotect(memory[page:page+size], unix.PROT_READ|unix.PROT_WRITE))
	return memory[page : page+size]
}
