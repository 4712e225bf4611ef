package backend

import (
	"cmp"

	"github.com/hone/hone/ir"
)

// DeviceContext is the memory, the queue of work and the random numbers of one place. Its zero value is the host's.
// Set its fields before it is first used; from then on, many goroutines may use it at once.
type DeviceContext struct {
	// Place names the device's memory.
	Place ir.Place
	// Allocator gives the place's memory; nil is [Host]. Away from the host, only the device's
	// own kernels and its stream may touch the elements.
	Allocator Allocator
	// HostAllocator gives memory that the processor can read, such as pinned pages for transfers.
	// Nil is [Host]. The host's own context has no need of it, and uses Allocator.
	HostAllocator Allocator
	// ZeroAllocator serves the requests for no bytes, which the others never see. Nil gives an empty slice.
	ZeroAllocator Allocator
	// Stream is nil for a device whose kernels have finished when they return, and whose memory Go can copy.
	Stream Stream
	// Generator gives the random numbers that kernels use, and HostGenerator those that the host uses around them.
	Generator, HostGenerator Generator
}

// Stream is a device's queue of work, which runs in order. A backend's kernels add to it in their own way.
type Stream interface {
	// Wait returns when all the work that is queued has run, with the first error since the last Wait.
	Wait() error
	// Copy moves bytes between the device and the host, in either direction. It comes after all
	// the work that is queued, and has finished when it returns.
	Copy(dst, src []byte) error
}

// Wait returns when the device's queued work has run, with its first error. Without a stream it returns at once.
func (d *DeviceContext) Wait() error {
	if d.Stream == nil {
		return nil
	}
	return d.Stream.Wait()
}

// Copy moves bytes between the device and the host with [Stream.Copy], or with Go's copy where there is no stream.
func (d *DeviceContext) Copy(dst, src []byte) error {
	if d.Stream == nil {
		copy(dst, src)
		return nil
	}
	return d.Stream.Copy(dst, src)
}

// Alloc returns zeroed memory of the place.
func (d *DeviceContext) Alloc(bytes int) ([]byte, error) {
	return d.allocator(d.Place, bytes).Alloc(bytes)
}

// Free releases what Alloc returned. Queued work must have done with it.
func (d *DeviceContext) Free(memory []byte) error {
	return d.allocator(d.Place, len(memory)).Free(memory)
}

// Buffer is memory that is used again and again, at changing sizes. Its zero value holds none.
type Buffer struct {
	memory []byte
	device *DeviceContext
	place  ir.Place
}

// Reserve returns that many bytes of the place's memory, held by b. What b holds is kept, with its values, if it is
// large enough and came from here; otherwise it is freed, and the result is zeroed.
func (d *DeviceContext) Reserve(b *Buffer, bytes int) ([]byte, error) {
	return d.reserve(b, d.Place, bytes)
}

// HostReserve returns that many bytes of memory that the processor can read, held by b. It keeps or frees what b
// holds by the same rule as [DeviceContext.Reserve].
func (d *DeviceContext) HostReserve(b *Buffer, bytes int) ([]byte, error) {
	return d.reserve(b, ir.Host, bytes)
}

func (d *DeviceContext) reserve(b *Buffer, place ir.Place, bytes int) ([]byte, error) {
	reusable := b.device == d && b.place == place
	if !reusable || bytes < 0 || bytes > len(b.memory) {
		if err := b.Free(); err != nil {
			return nil, err
		}
		memory, err := d.allocator(place, bytes).Alloc(bytes)
		if err != nil {
			return nil, err
		}
		*b = Buffer{memory: memory, device: d, place: place}
	}
	return b.memory[:bytes:bytes], nil
}

// Free releases what the buffer holds.
func (b *Buffer) Free() error {
	held := *b
	*b = Buffer{}
	if held.device == nil {
		return nil
	}
	return held.device.allocator(held.place, len(held.memory)).Free(held.memory)
}

func (d *DeviceContext) allocator(place ir.Place, bytes int) Allocator {
	switch {
	case bytes == 0:
		return cmp.Or[Allocator](d.ZeroAllocator, Heap{})
	case place == d.Place:
		return cmp.Or[Allocator](d.Allocator, Host{})
	default:
		return cmp.Or[Allocator](d.HostAllocator, Host{})
	}
}
