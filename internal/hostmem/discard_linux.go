package hostmem

import (
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Discard gives the whole pages of some memory back to the system until they are next touched. Their content is lost.
func Discard(memory []byte) {
	page := os.Getpagesize()
	skip := int(-uintptr(unsafe.Pointer(unsafe.SliceData(memory))) % uintptr(page))
	if length := (len(memory) - skip) / page * page; length > 0 {
		_ = unix.Madvise(memory[skip:][:length], unix.MADV_DONTNEED) // locked pages stay, as their owner wants
	}
}
