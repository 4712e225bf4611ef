package exec

import (
	"errors"
	"fmt"

	"github.com/hone/hone/backend"
	"github.com/hone/hone/compiler"
	"github.com/hone/hone/ir"
)

// block is all that an executor holds on one device. One allocation gets the most out of huge pages.
type block struct {
	device *backend.DeviceContext
	// whole is the allocation, and rest the part of it that has not been handed out.
	whole, rest []byte
	// state holds the operands that outlast a micro-batch: constants, weights and their gradients.
	state []byte
	// staging is nil unless the device has a host allocator and the plan has transfers to or from it.
	staging *stagingBuffer
}

// memory is an executor's block on each device.
type memory map[ir.Place]*block

// allocate gets all that the plan needs from its backends' devices. After an error, m must still be freed.
func (m *memory) allocate(plan *compiler.Plan) error {
	*m = memory{}
	for _, b := range plan.Backends {
		device := b.Device()
		place := device.Place
		earlier := (*m)[place]
		switch {
		case place == ir.Host && device.Stream != nil:
			return fmt.Errorf("backend %s has a stream, and so needs a place other than the host", b.Name())
		case place != ir.Host && earlier != nil && earlier.device != device:
			return fmt.Errorf("backend %s has a second context for the place %q", b.Name(), place)
		case plan.Memory[place] != nil && earlier == nil:
			if err := m.addBlock(plan, device, plan.BytesIn(place)); err != nil {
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

// allocateBeside is allocate for an executor that uses the state of another one of the same plan.
func (m *memory) allocateBeside(other memory, plan *compiler.Plan) error {
	*m = memory{}
	for place, b := range other {
		if err := m.addBlock(plan, b.device, plan.BytesIn(place)-plan.Memory[place].State); err != nil {
			return err
		}
		(*m)[place].state = b.state
	}
	return nil
}

// addBlock allocates bytes on a device, and the staging buffer for its transfers.
func (m memory) addBlock(plan *compiler.Plan, device *backend.DeviceContext, bytes int64) error {
	whole, err := device.Alloc(int(bytes))
	if err != nil {
		return err
	}
	if len(whole) != int(bytes) {
		wrongSize := fmt.Errorf("the allocator gave %d bytes for %d", len(whole), bytes)
		return errors.Join(wrongSize, device.Free(whole))
	}
	b := &block{device: device, whole: whole, rest: whole}
	m[device.Place] = b
	b.staging, err = newStagingBuffer(plan, device)
	return err
}

// stagingBytes is the size of all staging buffers, which the plan does not count.
func (m memory) stagingBytes() (bytes int64) {
	for _, b := range m {
		if b.staging != nil {
			bytes += int64(len(b.staging.memory))
		}
	}
	return bytes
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

// take hands out the next bytes of a device's block.
func (m memory) take(place ir.Place, bytes int64) []byte {
	b := m[place]
	taken := b.rest[:bytes:bytes]
	b.rest = b.rest[bytes:]
	return taken
}

// free waits for the devices, and frees their blocks.
func (m memory) free() error {
	err := m.wait()
	for _, b := range m {
		err = errors.Join(err, b.device.Free(b.whole))
		if b.staging != nil {
			err = errors.Join(err, b.staging.buffer.Free())
		}
	}
	return err
}
