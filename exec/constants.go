package exec

import (
	"errors"
	"fmt"

	"github.com/hone/hone/backend"
	"github.com/hone/hone/dtype"
)

// loadConstants fills the slots of the plan's constants, all of which are on the host.
func (e *Executor) loadConstants() (err error) {
	var decoded backend.Buffer
	defer func() { err = errors.Join(err, decoded.Free()) }()
	for id, tensor := range e.arenas[0].tensors {
		if tensor == nil || !tensor.IsConstant() || e.plan.Slots[id].External {
			continue
		}
		if err := loadConstant(tensor, &decoded); err != nil {
			return err
		}
	}
	return nil
}

// loadConstant fills one slot. Values that must be both decoded and packed pass through the buffer, so that loading
// a model leaves no garbage.
func loadConstant(t *backend.Tensor, decoded *backend.Buffer) error {
	switch {
	case t.Stored != nil && t.Stored.Type == t.Type:
		pack(t, t.Memory, t.Stored.Bytes)
	case t.Type != dtype.Float32:
		return fmt.Errorf("the constant %q is not stored as %v", t.Name, t.Type)
	case t.Stored == nil:
		pack(t, t.Memory, dtype.AsBytes(t.Data))
	case t.Layout == nil:
		t.Stored.Decode(t.Shard(0), 0)
	default:
		rowMajor, err := t.Device.Reserve(decoded, int(t.Type.Bytes(t.Size)))
		if err != nil {
			return err
		}
		t.Stored.Decode(dtype.View[float32](rowMajor), 0)
		pack(t, t.Memory, rowMajor)
	}
	return nil
}

// pack writes row-major elements into dst, in a tensor's layout.
func pack(like *backend.Tensor, dst, rowMajor []byte) {
	if like.Layout == nil {
		copy(dst[:like.Stride], rowMajor)
	} else {
		like.Layout.Pack(dst[:like.Stride], rowMajor, like.Shape)
	}
}

// unpack takes elements in a tensor's layout to row-major order.
func unpack(like *backend.Tensor, rowMajor, src []byte) {
	if like.Layout == nil {
		copy(rowMajor, src[:like.Stride])
	} else {
		like.Layout.Unpack(rowMajor, src[:like.Stride], like.Shape)
	}
}
