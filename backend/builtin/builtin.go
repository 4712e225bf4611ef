// Package builtin is the backend that stands between the others. It holds the graph's inputs and
// constants, carries values and gradients from one device, type or layout to another, and calls ops written in Go.
package builtin

import (
	"errors"

	"github.com/hone/hone/backend"
	"github.com/hone/hone/ir"
)

// Backend runs ir.Copy, ir.Convert, ir.Permute, views and each ir.Func.
type Backend struct{}

// host serves only a plan that has no other backend on the host.
var host backend.DeviceContext

// Name implements [backend.Backend].
func (Backend) Name() string { return "builtin" }

// Device implements [backend.Backend].
func (Backend) Device() *backend.DeviceContext { return &host }

// Supports implements [backend.Backend].
func (Backend) Supports(_ *ir.Graph, node ir.Node) bool {
	switch node.Op.(type) {
	case ir.Copy, ir.Convert, ir.Permute, ir.View, ir.Func:
		return true
	}
	return false
}

// Needs implements [backend.Backend].
func (Backend) Needs(*ir.Graph, ir.Node) backend.Needs { return backend.Needs{} }

// NewContext implements [backend.Backend].
func (b Backend) NewContext(
	data *backend.ContextData, registry *backend.TensorRegistry,
) backend.TrainableBackendContext {
	return backend.NewContext(b, data, registry, bind)
}

func bind(b *backend.Binding) ([]backend.Kernel, error) {
	switch op := b.Op.(type) {
	case ir.Func:
		return []backend.Kernel{{Run: bindFunc(op, b.Out[0], b.In)}}, nil
	case ir.Copy:
		return []backend.Kernel{{Run: bindCopy(b.Out[0], b.In[0])}}, nil
	case ir.Convert:
		if !b.In[0].Quant.IsSet() {
			return nil, errors.New("only levels can change their type")
		}
		return []backend.Kernel{bindConvert(b)}, nil
	case ir.Permute:
		return []backend.Kernel{{Run: bindPermute(b.Out[0], b.In[0])}}, nil
	}
	return nil, nil // a view shares its input's memory
}

// bindCopy transfers between the host and a device, on that device's stream.
func bindCopy(dst, src *backend.Tensor) func(*backend.Run) error {
	device := dst.Device
	if dst.Place == ir.Host {
		device = src.Device
	}
	return func(r *backend.Run) error { return device.Copy(dst.Bytes(r), src.Bytes(r)) }
}

// bindPermute converts each sample between row-major order and a backend's layout.
func bindPermute(dst, src *backend.Tensor) func(*backend.Run) error {
	var permute func(dst, src []byte, shape ir.Shape)
	if dst.Layout != nil {
		permute = dst.Layout.Pack
	} else {
		permute = src.Layout.Unpack
	}
	return func(r *backend.Run) error {
		to, from := dst.Bytes(r), src.Bytes(r)
		for sample := range len(to) / dst.Stride {
			permute(to[sample*dst.Stride:][:dst.Stride], from[sample*src.Stride:][:src.Stride], dst.Shape)
		}
		return nil
	}
}

// bindFunc calls an op that is written in Go, a sample at a time.
func bindFunc(op ir.Func, out *backend.Tensor, in []*backend.Tensor) func(*backend.Run) error {
	shapes := make([]ir.Shape, len(in))
	for i, tensor := range in {
		if tensor != nil {
			shapes[i] = tensor.Shape
		}
	}
	compute := op.Bind(shapes)
	values := make([][]float32, len(in))
	return func(r *backend.Run) error {
		for sample := range r.Count {
			one := backend.Run{First: r.First + sample, Count: 1}
			for i, tensor := range in {
				values[i] = tensor.At(&one)
			}
			if err := compute(out.At(&one), values); err != nil {
				return err
			}
		}
		return nil
	}
}
