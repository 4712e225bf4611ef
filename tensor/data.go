package tensor

import (
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"unsafe"

	"github.com/hone/hone/backend"
	"github.com/hone/hone/exec"
)

// Data is the elements of a tensor without their shape. See [Tensor.Data] and [Context.FromData].
type Data struct {
	first unsafe.Pointer
	count int
	dtype DType
	// holders counts the tensors that share the data, and that have not been released.
	holders atomic.Int32
	// block is nil for memory that is borrowed, or too small to be worth an account.
	block   *block
	cleanup runtime.Cleanup
}

// block is an allocation. It does not refer to its Data, so it can be freed once that is collected.
type block struct {
	floats int
	// memory and allocator are nil on the Go heap, whose memory must go in the same collection as its Data.
	memory    []float32
	allocator backend.Allocator
	monitor   *exec.Monitor
}

func (b *block) bytes() int64 { return 4 * int64(b.floats) }

func (b *block) free(use exec.Use) error {
	if b.monitor.Hold(use, -b.bytes()); b.allocator == nil {
		return nil
	}
	return b.allocator.Free(b.memory)
}

// elements lasts as long as d is alive and held.
func elements[T Element](d *Data) []T { return unsafe.Slice((*T)(d.first), d.count) }

func (d *Data) bytes() int64 { return int64(d.count) * int64(elementTypes[d.dtype].bytes) }

// part borrows a range of the elements.
func (d *Data) part(from, to int) *Data {
	if to-from == d.count {
		return d
	}
	return &Data{first: unsafe.Add(d.first, from*elementTypes[d.dtype].bytes), count: to - from, dtype: d.dtype}
}

// floats returns a copy of the elements, or an error for integers that float32 would round.
func (d *Data) floats() ([]float32, error) {
	values := make([]float32, d.count)
	elementTypes[d.dtype].load(values, d)
	if runtime.KeepAlive(d); d.dtype == Float32 {
		return values, nil
	}
	return values, d.dtype.holds(values)
}

const (
	// countedFloats is the size from which tensors on the Go heap are counted and reused. Below it, hearing from
	// the garbage collector would cost more than the op.
	countedFloats = 256
	// maxIdleBytes bounds the memory of released tensors that waits for reuse.
	maxIdleBytes = 64 << 20
)

// store hands out the memory of tensors.
type store struct {
	// allocator is nil for the Go heap.
	allocator backend.Allocator
	monitor   *exec.Monitor
	// idle has the data of released tensors by its floats.
	idle      map[int][]*Data
	idleBytes int64
}

// take returns data that may hold anything, with one holder.
func (s *store) take(dtype DType, count int) (d *Data, err error) {
	floats := (count*elementTypes[dtype].bytes + 3) / 4
	switch {
	case floats < countedFloats && s.allocator == nil && !s.monitor.Observed():
		d = &Data{first: unsafe.Pointer(&make([]float32, floats)[0])}
	case len(s.idle[floats]) > 0:
		list := s.idle[floats]
		d, list[len(list)-1], s.idle[floats] = list[len(list)-1], nil, list[:len(list)-1]
		s.move(d.block, exec.ForReuse, exec.ForTensors)
		s.idleBytes -= d.block.bytes()
	default:
		if d, err = s.allocate(floats); err != nil {
			return nil, err
		}
	}
	d.dtype, d.count = dtype, count
	d.holders.Store(1)
	return d, nil
}

func (s *store) allocate(floats int) (d *Data, err error) {
	b := &block{floats: floats, allocator: s.allocator, monitor: s.monitor}
	if d = (&Data{block: b}); s.allocator == nil {
		d.first = unsafe.Pointer(&make([]float32, floats)[0])
	} else if b.memory, err = s.allocator.Alloc(floats); err != nil {
		return nil, err
	} else if len(b.memory) != floats {
		return nil, fmt.Errorf("the allocator gave %d floats for %d", len(b.memory), floats)
	} else {
		d.first = unsafe.Pointer(&b.memory[0])
	}
	s.monitor.Hold(exec.ForTensors, b.bytes())
	d.cleanup = runtime.AddCleanup(d, func(b *block) { _ = b.free(exec.ForTensors) }, b) // nobody is left to tell
	return d, nil
}

func (s *store) move(b *block, from, to exec.Use) {
	s.monitor.Hold(from, -b.bytes())
	s.monitor.Hold(to, b.bytes())
}

// give takes back one holder's share. With keep, the memory waits for reuse.
func (s *store) give(d *Data, keep bool) (err error) {
	if d.holders.Add(-1) > 0 || d.block == nil {
		return nil
	}
	if !keep || d.block.monitor != s.monitor || d.block.bytes() > maxIdleBytes {
		d.cleanup.Stop()
		return d.block.free(exec.ForTensors)
	}
	if s.idleBytes+d.block.bytes() > maxIdleBytes {
		err = s.dropIdle()
	}
	s.move(d.block, exec.ForTensors, exec.ForReuse)
	s.idle[d.block.floats], s.idleBytes = append(s.idle[d.block.floats], d), s.idleBytes+d.block.bytes()
	return err
}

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

// Release says that the tensors will not be used again, so that later results can take their memory while it is
// still in cache. Without it the garbage collector frees them, which makes ops on large tensors slower.
// Tensors that share their data, such as a reshaped one, are not affected. No other goroutine may be using them.
func (c *Context) Release(tensors ...*Tensor) (err error) {
	k := c.core
	k.mutex.Lock()
	defer k.mutex.Unlock()
	for _, t := range tensors {
		if t.concrete() == nil {
			err = errors.Join(err, k.store.give(t.data, !k.closed))
			t.data, t.err = nil, errReleased
		}
	}
	return err
}

// Data returns the tensor's elements, which from then on no Release frees. It is nil for a tensor that has none.
func (t *Tensor) Data() *Data {
	if t.concrete() != nil {
		return nil
	}
	t.data.holders.Add(1)
	return t.data
}

// Tidy calls f, and then releases the results of all the ops that it ran on its context, but for the one that it returns.
func (c *Context) Tidy(f Func, x *Tensor) *Tensor {
	if f == nil {
		return failed(errors.New("there is no function to tidy after"))
	}
	var (
		mutex sync.Mutex
		made  []*Tensor
	)
	y := f(c.WithSink(func(r Record) {
		mutex.Lock()
		defer mutex.Unlock()
		made = append(made, r.Out)
	}), x)
	if err := c.Release(slices.DeleteFunc(made, func(t *Tensor) bool { return t == y })...); err != nil {
		return failed(err)
	}
	return y
}
