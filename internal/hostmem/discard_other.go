//go:build !linux

package hostmem

// Discard does nothing on this system.
func Discard([]byte) {}
