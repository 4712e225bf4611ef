package backend_test

import (
	"math"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/require"

	"github.com/hone/hone/backend"
)

// ledger records the sizes that it allocates, and those that it frees as negative.
type ledger struct{ sizes []int }

func (l *ledger) Alloc(bytes int) ([]byte, error) {
	l.sizes = append(l.sizes, bytes)
	return backend.Heap{}.Alloc(bytes)
}

func (l *ledger) Free(memory []byte) error {
	l.sizes = append(l.sizes, -len(memory))
	return nil
}

func TestAllocatorsAlignAndZero(t *testing.T) {
	for _, allocator := range []backend.Allocator{backend.Heap{}, backend.Host{}, &backend.DeviceContext{}} {
		for _, bytes := range []int{1, 3, 17, 1000, 1<<16 - 1, 1 << 16, 1<<20 + 1} {
			memory, err := allocator.Alloc(bytes)
			require.NoError(t, err)
			require.Equal(t, make([]byte, bytes), memory)
			require.Zero(t, uintptr(unsafe.Pointer(&memory[0]))%64)
			require.NoError(t, allocator.Free(memory))
		}
		for _, bytes := range []int{-1, math.MaxInt} {
			_, err := allocator.Alloc(bytes)
			require.ErrorContains(t, err, "cannot allocate")
		}
	}
}

func TestBufferIsKeptWhileItServes(t *testing.T) {
	var own, host, zero ledger
	device := &backend.DeviceContext{Place: "npu", Allocator: &own, HostAllocator: &host, ZeroAllocator: &zero}
	var b backend.Buffer
	for _, bytes := range []int{0, 10, 4, 10, 11} {
		memory, err := device.Reserve(&b, bytes)
		require.NoError(t, err)
		require.Len(t, memory, bytes)
	}
	_, err := device.HostReserve(&b, 5)
	require.NoError(t, err)
	require.NoError(t, b.Free())
	require.NoError(t, b.Free())
	require.Equal(t, [][]int{{0, 0}, {10, -10, 11, -11}, {5, -5}}, [][]int{zero.sizes, own.sizes, host.sizes})
}
