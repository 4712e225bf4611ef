//go:build unix

package hostmem

import (
	"fmt"

	"golang.org/x/sys/unix"
)

func mapPages(bytes int) ([]byte, error) {
	memory, err := unix.Mmap(-1, 0, bytes, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_ANON|unix.MAP_PRIVATE)
	if err != nil {
		return nil, fmt.Errorf("allocating %d MiB: %w", bytes>>20, err)
	}
	preferHugePages(memory)
	return memory, nil
}

func unmapPages(memory []byte) error {
	return unix.Munmap(memory[:cap(memory)])
}
