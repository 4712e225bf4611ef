package backend

import "github.com/hone/hone/ir"

// DeviceContext owns the memory of one place.
type DeviceContext interface {
	Place() ir.Place
	// Alloc returns zeroed memory that starts on a 64-byte boundary. Away from the host,
	// only the device's own kernels and Copy may touch its elements.
	Alloc(floats int) ([]float32, error)
	// Free releases what Alloc returned.
	Free(memory []float32) error
	// Copy moves floats between this device and the host, in either direction. It comes after all
	// the work that kernels have queued, and has finished when it returns.
	Copy(dst, src []float32) error
}

// Host is the device of the processor's own memory. Its allocations are off the Go heap where the
// system allows, so they do not move the garbage collector's target.
type Host struct{}

// Place implements [DeviceContext].
func (Host) Place() ir.Place { return ir.Host }

// Copy implements [DeviceContext].
func (Host) Copy(dst, src []float32) error {
	copy(dst, src)
	return nil
}
