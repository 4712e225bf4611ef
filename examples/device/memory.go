package device

import (
	"errors"
	"slices"
	"sync"
	"unsafe"
)

// memory is the device's own. What it hands out are addresses: slices that stand for its real blocks, and
// read as NaN, so any code but the device's that reads or writes one gets wrong results.
type memory struct {
	mu     sync.Mutex
	blocks []block
}

type block struct{ address, values []byte }

// Alloc implements backend.Allocator.
func (m *memory) Alloc(bytes int) ([]byte, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	b := block{slices.Repeat([]byte{0xff}, bytes), make([]byte, bytes)}
	m.blocks = append(m.blocks, b)
	return b.address, nil
}

// Free implements backend.Allocator.
func (m *memory) Free(address []byte) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	i := slices.IndexFunc(m.blocks, func(b block) bool { return &b.address[0] == &address[0] })
	if i < 0 {
		return errors.New("the device did not allocate that")
	}
	m.blocks = slices.Delete(m.blocks, i, i+1)
	return nil
}

// resolve returns the values behind an address of the device's, and any other slice as it is.
func (m *memory) resolve(address []byte) []byte {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, b := range m.blocks {
		// An address below the block wraps round to a huge offset.
		offset := startOf(address) - startOf(b.address)
		if offset < uintptr(len(b.values)) {
			return b.values[offset:][:len(address)]
		}
	}
	return address
}

func startOf(bytes []byte) uintptr { return uintptr(unsafe.Pointer(unsafe.SliceData(bytes))) }
