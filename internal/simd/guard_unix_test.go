//go:build unix

package simd

import (
	"testing"
	"unsafe"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

// guarded returns floats between two pages that fault on any access.
func guarded(t *testing.T, floats int) []float32 {
	page := unix.Getpagesize()
	size := (4*floats + page - 1) / page * page
	memory, err := unix.Mmap(-1, 0, size+2*page, unix.PROT_NONE, unix.MAP_ANON|unix.MAP_PRIVATE)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, unix.Munmap(memory)) })
	require.NoError(t, unix.Mprotect(memory[page:page+size], unix.PROT_READ|unix.PROT_WRITE))
	return unsafe.Slice((*float32)(unsafe.Pointer(&memory[page])), size/4)
}
