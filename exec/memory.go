package exec

import (
	"errors"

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
		if plan.Memory[place] == nil || (*m)[place] != nil {
			continue
		}
		whole, err := device.Alloc(int(plan.Floats(place)))
		if err != nil {
			return err
		}
		state := plan.Memory[place].State
		(*m)[place] = &block{device, whole, whole[:state], whole[state:]}
	}
	return nil
}

func (m memory) take(place ir.Place, floats int64) []float32 {
	b := m[place]
	taken := b.rest[:floats:floats]
	b.rest = b.rest[floats:]
	return taken
}

func (m memory) free() (err error) {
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
