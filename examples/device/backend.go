// Package device shows how to add an accelerator to hone from outside. This one is simulated: it has memory that
// the host cannot read, a queue that runs behind the caller, and a layout of its own. It runs dense layers and tanh,
// with their gradients, and leaves all else to the CPU.
package device

import (
	"github.com/hone/hone/backend"
	"github.com/hone/hone/dtype"
	"github.com/hone/hone/ir"
)

// Backend is the accelerator.
type Backend struct {
	context *backend.DeviceContext
	stream  *stream
}

// New starts the device.
func New() *Backend {
	s := newStream(&memory{})
	// A device that needs pinned pages for its transfers would also set HostAllocator.
	context := &backend.DeviceContext{Place: "example", Allocator: s.memory, Stream: s}
	return &Backend{context: context, stream: s}
}

// Close stops the device. Close the trainers and contexts that use it first.
func (b *Backend) Close() { close(b.stream.commands) }

// Name implements [backend.Backend].
func (*Backend) Name() string { return "example" }

// Device implements [backend.Backend].
func (b *Backend) Device() *backend.DeviceContext { return b.context }

// Supports implements [backend.Backend].
func (*Backend) Supports(g *ir.Graph, node ir.Node) bool {
	switch op := node.Op.(type) {
	case ir.Unary, ir.UnaryGrad:
		first, last := node.In[0], node.In[len(node.In)-1]
		return kernelFor(op) != nil && g.Scope(first) == ir.PerSample && g.Scope(last) == ir.PerSample
	case ir.FullyConnected:
		return plainDense(g, node) && g.Scope(node.Input(ir.LayerBias)) == ir.Shared
	case ir.LayerGrad:
		_, dense := op.Layer.(ir.FullyConnected)
		fused := op.Gate != nil || len(node.In) > ir.LayerGradResidual
		if !dense || fused {
			return false
		}
		return plainDense(g, node) && g.Scope(node.Out[ir.BiasGradient]) != ir.PerSample
	}
	return false
}

// plainDense reports whether a dense layer, or its gradient, has an input for each sample and one filter for all, and
// whether the rows that the filter takes lie along the input's last axis.
func plainDense(g *ir.Graph, node ir.Node) bool {
	x, filter := node.In[ir.LayerInput], node.In[ir.LayerFilter]
	return g.Scope(x) == ir.PerSample && g.Scope(filter) == ir.Shared && g.Shape(x).Last() == g.Shape(filter).Last()
}

// Needs implements [backend.Backend]. The compiler permutes and copies to meet it.
func (*Backend) Needs(_ *ir.Graph, node ir.Node) backend.Needs {
	layouts := []ir.Layout{columnMajor{}, columnMajor{}, columnMajor{}}
	return backend.Needs{In: layouts[:len(node.In)], Out: layouts[:len(node.Out)]}
}

// NewContext implements [backend.Backend].
func (b *Backend) NewContext(
	data *backend.ContextData, registry *backend.TensorRegistry,
) backend.TrainableBackendContext {
	return backend.NewContext(b, data, registry, func(node *backend.Binding) ([]backend.Kernel, error) {
		compute := kernelFor(node.Op)
		return []backend.Kernel{{Run: func(r *backend.Run) error {
			run := *r // it will have changed by the time that the command runs
			b.stream.enqueue(func() error {
				compute(b.matrices(node.In, &run), b.matrices(node.Out, &run))
				return nil
			})
			return nil
		}}}, nil
	})
}

// matrices finds the values of a node's tensors. Absent ones are nil.
func (b *Backend) matrices(tensors []*backend.Tensor, r *backend.Run) []*matrices {
	found := make([]*matrices, 3)
	for i, t := range tensors {
		if t == nil {
			continue
		}
		found[i] = &matrices{
			values:      dtype.View[float32](b.stream.memory.resolve(t.Bytes(r))),
			rows:        t.Size / t.Shape.Last(),
			columns:     t.Shape.Last(),
			accumulates: t.Adds(r),
		}
	}
	return found
}
