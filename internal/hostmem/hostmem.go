// Package hostmem allocates the processor's memory for tensors and caches. All of it starts as zeros, on a
// 64-byte boundary.
package hostmem

import (
	"fmt"
	"math"
	"unsafe"
)

const (
	// lineBytes is the size of a cache line.
	lineBytes = 64
	// mappedBytes is the size from which a mapping is worth its system calls.
	mappedBytes = 1 << 16
	// maxBytes leaves room to align a block.
	maxBytes = math.MaxInt - lineBytes
)

// OnHeap allocates on the Go heap, so the memory need not be freed.
func OnHeap(bytes int) ([]byte, error) {
	if err := checkSize(bytes); err != nil {
		return nil, err
	}
	memory := make([]byte, bytes+lineBytes-1)
	skip := int(-uintptr(unsafe.Pointer(&memory[0])) % lineBytes)
	return memory[skip:][:bytes:bytes], nil
}

// Alloc maps large blocks outside the Go heap where the system allows. They then do not move the garbage
// collector's target, and go back to the system at [Free].
func Alloc(bytes int) ([]byte, error) {
	if bytes < mappedBytes {
		return OnHeap(bytes)
	}
	if err := checkSize(bytes); err != nil {
		return nil, err
	}
	return mapPages(bytes)
}

// Free releases a slice just as [Alloc] returned it.
func Free(memory []byte) error {
	if cap(memory) < mappedBytes {
		return nil
	}
	return unmapPages(memory)
}

func checkSize(bytes int) error {
	if bytes < 0 || bytes > maxBytes {
		return fmt.Errorf("cannot allocate %d bytes", bytes)
	}
	return nil
}
