//go:build !unix

package backend

func mapPages(floats int) ([]float32, error) { return Heap{}.Alloc(floats) }

func unmapPages([]float32) error { return nil }
