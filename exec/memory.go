package exec

import (
	"errors"
	"fmt"

	"github.com/hone/hone/backend"
	"github.com/hone/hone/compiler"
	"github.com/hone/hone/ir"
)

// block is all that an executor holds in one place. One allocation gets the most out of huge pages.
type block struct {
	device *backend.DeviceContext
	// state is the plan's lasting operands, and rest what has not been handed out.
	whole, state, rest []float32
}

type memory map[ir.Place]*block

func (m *memory) allocate(plan *compiler.Plan) error {
	*m = memory{}
	for _, b := range plan.Backends {
		device := b.Device()
		place := device.Place
		switch earlier := (*m)[place]; {
		case place == ir.Host && device.Stream != nil:
			return fmt.Errorf("backend %s has a stream, and so needs a place other than the host", b.Name())
		case place != ir.Host && earlier != nil && earlier.device != device:
			return fmt.Errorf("backend %s has a second context for the place %q", b.Name(), place)
		case plan.Memory[place] != nil && earlier == nil:
			if err := m.add(device, plan.Floats(place)); err != nil {
				return err
			}
			(*m)[place].state = m.take(place, plan.Memory[place].State)
		}
	}
	if (*m)[ir.Host] == nil {
		return errors.New("one of the backends must be on the host")
	}
	return nil
}

// share allocates all but the lasting operands, for which it uses another executor's.
func (m *memory) share(other memory, plan *compiler.Plan) error {
	*m = memory{}
	for place, b := range other {
		if err := m.add(b.device, plan.Floats(place)-plan.Memory[place].State); err != nil {
			return err
		}
		(*m)[place].state = b.state
	}
	return nil
}

func (m memory) add(device *backend.DeviceContext, floats int64) error {
	whole, err := device.Alloc(int(floats))
	if err != nil {
		return err
	}
	if len(whole) != int(floats) {
		return errors.Join(fmt.Errorf("the allocator gave %d floats for %d", len(whole), floats), device.Free(whole))
	}
	m[device.Place] = &block{device: device, whole: whole, rest: whole}
	return nil
}

// wait returns when no device has work queued. The host's results need no wait, as copies bring them.
func (m memory) wait() (err error) {
	if len(m) == 1 {
		return nil
	}
	for _, b := range m {
		err = errors.Join(err, b.device.Wait())
	}
	return err
}

func (m memory) take(place ir.Place, floats int64) []float32 {
	b := m[place]
	taken := b.rest[:floats:floats]
	b.rest = b.rest[floats:]
	return taken
}

func (m memory) free() error {
	err := m.wait()
	for _, b := range m {
		err = errors.Join(err, b.device.Free(b.whole))
	}
	return err
}

// pack fills a tensor on the host with row-major values.
func pack(t *backend.Tensor, values []float32) {
	if t.Layout == nil {
		copy(t.Shard(0), values)
	} else {
		t.Layout.Pack(t.Shard(0), values, t.Shape)
	}
}

// unpack takes values in a tensor's layout to row-major order.
func unpack(t *backend.Tensor, dst, src []float32) {
	if t.Layout == nil {
		copy(dst, src)
	} else {
		t.Layout.Unpack(dst, src, t.Shape)
	}
}
