package backend

import "github.com/hone/hone/internal/hostmem"

// Allocator is a source of memory. Many goroutines may use it at once.
type Allocator interface {
	// Alloc returns zeroed memory. That of the host should start on a 64-byte boundary, for speed.
	Alloc(bytes int) ([]byte, error)
	// Free is given a slice just as Alloc returned it.
	Free(memory []byte) error
}

// Heap allocates on the Go heap, so its memory need not be freed.
type Heap struct{}

// Alloc implements [Allocator].
func (Heap) Alloc(bytes int) ([]byte, error) { return hostmem.OnHeap(bytes) }

// Free implements [Allocator].
func (Heap) Free([]byte) error { return nil }

// Host is the default allocator. Its large blocks are off the Go heap where the system allows,
// so they do not move the garbage collector's target, and go back to the system when they are freed.
type Host struct{}

// Alloc implements [Allocator].
func (Host) Alloc(bytes int) ([]byte, error) { return hostmem.Alloc(bytes) }

// Free implements [Allocator].
func (Host) Free(memory []byte) error { return hostmem.Free(memory) }
