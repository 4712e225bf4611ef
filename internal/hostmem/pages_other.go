//go:build !unix

package hostmem

func mapPages(bytes int) ([]byte, error) { return OnHeap(bytes) }

func unmapPages([]byte) error { return nil }
