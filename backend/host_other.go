//go:build !unix

package backend

// Alloc implements [DeviceContext].
func (Host) Alloc(floats int) ([]float32, error) {
	const wholePages = 1 << 14 // Go gives an object of this many floats pages of its own
	return make([]float32, floats, max(floats, wholePages)), nil
}

// Free implements [DeviceContext].
func (Host) Free([]float32) error { return nil }
