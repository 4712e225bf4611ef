package backend

import (
	"fmt"
	"math"
	"unsafe"
)

// Allocator is a source of memory. Many goroutines may use it at once.
type Allocator interface {
	// Alloc returns zeroed memory. That of the host should start on a 64-byte boundary, for speed.
	Alloc(floats int) ([]float32, error)
	// Free is given a slice just as Alloc returned it.
	Free(memory []float32) error
}

const (
	// lineFloats is the floats in 64 bytes.
	lineFloats = 16
	// mappedFloats is the size from which a mapping is worth its system calls.
	mappedFloats = 1 << 14
)

// Heap allocates on the Go heap, so its memory need not be freed.
type Heap struct{}

// Alloc implements [Allocator].
func (Heap) Alloc(floats int) ([]float32, error) {
	if err := checkSize(floats); err != nil {
		return nil, err
	}
	memory := make([]float32, floats+lineFloats-1)
	skip := int(-uintptr(unsafe.Pointer(&memory[0])) / 4 % lineFloats)
	return memory[skip:][:floats:floats], nil
}

// Free implements [Allocator].
func (Heap) Free([]float32) error { return nil }

// Host is the default allocator. Its large blocks are off the Go heap where the system allows,
// so they do not move the garbage collector's target, and go back to the system when they are freed.
type Host struct{}

// Alloc implements [Allocator].
func (Host) Alloc(floats int) ([]float32, error) {
	if floats < mappedFloats {
		return Heap{}.Alloc(floats)
	}
	if err := checkSize(floats); err != nil {
		return nil, err
	}
	return mapPages(floats)
}

// Free implements [Allocator].
func (Host) Free(memory []float32) error {
	if cap(memory) < mappedFloats {
		return nil
	}
	return unmapPages(memory)
}

func checkSize(floats int) error {
	if floats < 0 || floats > math.MaxInt/4-lineFloats {
		return fmt.Errorf("cannot allocate %d floats", floats)
	}
	return nil
}
