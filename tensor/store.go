package tensor

import (
	"errors"
	"fmt"
	"runtime"
	"unsafe"

	"github.com/hone/hone/backend"
	"github.com/hone/hone/exec"
)

const (
	// countedBytes is the size from which tensors on the Go heap are counted and reused. Below it, hearing from
	// the garbage collector would cost more than the op.
	countedBytes = 1 << 10
	// wordBytes is what sizes are rounded up to, so that memory suits any type that reuses it.
	wordBytes = 4
	// maxIdleBytes bounds the memory of released tensors that waits for reuse.
	maxIdleBytes = 64 << 20
)

// store hands out the memory of tensors, and keeps that of released ones for reuse.
type store struct {
	// allocator is nil for the Go heap.
	allocator backend.Allocator
	monitor   *exec.Monitor
	// idle has the data of released tensors by its size in bytes.
	idle      map[int][]*Data
	idleBytes int64
}

// take returns data that may hold anything, with one holder.
func (s *store) take(dtype DType, count int) (d *Data, err error) {
	size := (int(dtype.Bytes(count)) + wordBytes - 1) / wordBytes * wordBytes
	switch {
	case size < countedBytes && s.allocator == nil && !s.monitor.Observed():
		d = &Data{first: onHeap(size)}
	case len(s.idle[size]) > 0:
		d = s.takeIdle(size)
	default:
		d, err = s.allocate(size)
		if err != nil {
			return nil, err
		}
	}
	d.dtype, d.count = dtype, count
	d.holders.Store(1)
	return d, nil
}

// onHeap returns aligned memory of the Go heap.
func onHeap(size int) unsafe.Pointer { return unsafe.Pointer(&make([]float32, size/wordBytes)[0]) }

// takeIdle returns the data of that size that was released last, and so is likeliest to be in cache.
func (s *store) takeIdle(size int) *Data {
	list := s.idle[size]
	last := len(list) - 1
	d := list[last]
	list[last] = nil
	s.idle[size] = list[:last]
	s.idleBytes -= d.block.bytes()
	s.move(d.block, exec.ForReuse, exec.ForTensors)
	return d
}

// allocate returns new data, which stays in the account until it is released or collected.
func (s *store) allocate(size int) (*Data, error) {
	b := &block{size: size, allocator: s.allocator, monitor: s.monitor}
	d := &Data{block: b}
	if s.allocator == nil {
		d.first = onHeap(size)
	} else {
		memory, err := s.allocator.Alloc(size)
		if err != nil {
			return nil, err
		}
		if len(memory) != size {
			return nil, fmt.Errorf("the allocator gave %d bytes for %d", len(memory), size)
		}
		b.memory = memory
		d.first = unsafe.Pointer(&memory[0])
	}
	s.monitor.Hold(exec.ForTensors, b.bytes())
	d.cleanup = runtime.AddCleanup(d, func(b *block) { _ = b.free(exec.ForTensors) }, b) // nobody is left to tell
	return d, nil
}

// move enters a block under another use in the account.
func (s *store) move(b *block, from, to exec.Use) {
	s.monitor.Hold(from, -b.bytes())
	s.monitor.Hold(to, b.bytes())
}

// release takes one holder from d. After the last, the memory is freed, or with keep it may wait for reuse.
func (s *store) release(d *Data, keep bool) (err error) {
	holders := d.holders.Add(-1)
	if holders > 0 || d.block == nil {
		return nil
	}
	ofAnotherContext := d.block.monitor != s.monitor
	if !keep || ofAnotherContext || d.block.bytes() > maxIdleBytes {
		d.cleanup.Stop()
		return d.block.free(exec.ForTensors)
	}
	if s.idleBytes+d.block.bytes() > maxIdleBytes {
		err = s.dropIdle()
	}
	s.move(d.block, exec.ForTensors, exec.ForReuse)
	s.idle[d.block.size] = append(s.idle[d.block.size], d)
	s.idleBytes += d.block.bytes()
	return err
}

// dropIdle frees all the memory that waits for reuse.
func (s *store) dropIdle() (err error) {
	for _, list := range s.idle {
		for _, d := range list {
			d.cleanup.Stop()
			err = errors.Join(err, d.block.free(exec.ForReuse))
		}
	}
	clear(s.idle)
	s.idleBytes = 0
	return err
}
