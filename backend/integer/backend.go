// Package integer is the backend of all that is quantized and does not train, on internal/simd/quantized.
//
// Its activations are levels: uint8 with [ir.QuantParams]. It runs:
//
//   - dense and convolution layers whose filters are [ir.Stored] integers (lower.go, product*.go). An input of floats
//     is first rounded by its own range, as LiteRT does in a dynamic-range layer (round.go);
//   - the gradient of such a dense layer's input, from the same bytes;
//   - depthwise layers, max pooling, elementwise ops and movement, from levels to levels;
//   - lookups in a stored embedding table.
//
// The compiler gives all else to the next backend, and has builtin convert between levels and floats.
package integer

import (
	"github.com/hone/hone/backend"
	"github.com/hone/hone/dtype"
	"github.com/hone/hone/internal/simd/quantized"
	"github.com/hone/hone/ir"
)

// Backend runs quantized ops on the processor, with one set of integer kernels.
type Backend struct {
	set    *quantized.Set
	device *backend.DeviceContext
}

// The compiler finds the optional interface by type assertion, and would not notice if it went missing.
var _ interface {
	backend.Backend
	backend.Lowerer
} = (*Backend)(nil)

// New returns the backend for a set of kernels: avx512vnni, avxvnni, avx2, neondot, neon or portable. The empty name
// picks the fastest that the processor has.
func New(kernels string) (*Backend, error) {
	set, err := quantized.Select(kernels)
	if err != nil {
		return nil, err
	}
	return &Backend{set: set, device: &backend.DeviceContext{}}, nil
}

// WithDevice returns a backend like be that takes its memory from a context of the host.
func (be *Backend) WithDevice(device *backend.DeviceContext) *Backend {
	return &Backend{set: be.set, device: device}
}

// Name implements [backend.Backend].
func (*Backend) Name() string { return "integer" }

// Device implements [backend.Backend].
func (be *Backend) Device() *backend.DeviceContext { return be.device }

// Supports implements [backend.Backend].
func (be *Backend) Supports(g *ir.Graph, node ir.Node) bool {
	if _, isLayer := layerOf(g, node); isLayer {
		return true
	}
	return be.implementationOf(g, node) != nil
}

// Needs implements [backend.Backend].
func (be *Backend) Needs(g *ir.Graph, node ir.Node) backend.Needs {
	return be.implementationOf(g, node).needs()
}

// NewContext implements [backend.Backend].
func (be *Backend) NewContext(
	data *backend.ContextData, registry *backend.TensorRegistry,
) backend.TrainableBackendContext {
	nodes := map[int]ir.Node{}
	for i, node := range data.Graph.Nodes {
		nodes[data.Schedule[i].Position] = node
	}
	return backend.NewContext(be, data, registry, func(b *backend.Binding) ([]backend.Kernel, error) {
		return []backend.Kernel{be.implementationOf(data.Graph.Graph, nodes[b.Position]).bind(b)}, nil
	})
}

// implementation is how the backend runs one node.
type implementation interface {
	// needs returns the types, the layouts and the memory that the kernel requires.
	needs() backend.Needs
	bind(b *backend.Binding) backend.Kernel
}

// implementationOf returns nil for a node that the backend does not run as it is. Dense and convolution layers are
// lowered to ops that implement themselves.
func (be *Backend) implementationOf(g *ir.Graph, node ir.Node) implementation {
	switch op := node.Op.(type) {
	case implementation:
		return op
	case ir.Quantize:
		return newQuantize(be.set, g, node, op)
	case ir.Lookup:
		return lookup{be.set}
	case ir.MaxPool2D:
		return newMaxPool(be.set, g, node, op)
	case ir.Gather:
		if g.Operands[node.In[0]].Stored != nil {
			return newEmbedding(g, node, op)
		}
	case ir.Quantized:
		switch inner := op.Op.(type) {
		case ir.DepthwiseConv2D:
			return newDepthwise(be.set, g, node, inner.Window, op.Bounds)
		case ir.Binary:
			return newPairwise(be.set, g, node, inner, op.Bounds)
		}
	}
	return newMovement(g, node)
}

// hasLevels reports whether all the operands are levels that differ from sample to sample.
func hasLevels(g *ir.Graph, ids ...ir.OperandID) bool {
	for _, id := range ids {
		if !g.Operands[id].Quant.IsSet() || g.Scope(id) != ir.PerSample {
			return false
		}
	}
	return true
}

// The types of up to two operands that are levels.
var (
	oneOfLevels = []dtype.Type{dtype.Uint8}
	twoOfLevels = []dtype.Type{dtype.Uint8, dtype.Uint8}
)

// roundingOf returns the rounding of real values within bounds to the levels of an operand.
func roundingOf(params ir.QuantParams, bounds ir.Clamp) quantized.Rounding {
	return quantized.NewRounding(params.Scale, params.ZeroPoint, bounds.Min, bounds.Max)
}
