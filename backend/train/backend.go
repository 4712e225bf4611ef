// Package train is the CPU backend: the forward and backward kernels of every op, on internal/simd.
//
// Most ops are bound as they are, through the switch in implementationOf. Layers are first lowered to an algorithm:
// direct convolution by indirect GEMM (conv*.go), Winograd's algorithm (winograd*.go), a depthwise kernel
// (depthwise*.go), or a transposed product for a dense layer's input gradient (dense_dgrad.go).
//
// Throughout, x is a layer's input and y its output, and dx and dy are their gradients. A tap is one position of a
// filter's window. A panel is a run of channels that one call of the GEMM kernel covers.
package train

import (
	"github.com/hone/hone/backend"
	"github.com/hone/hone/internal/simd"
	"github.com/hone/hone/ir"
)

// Backend runs ops on the processor, with the vector kernels of one instruction set.
type Backend struct {
	isa    *simd.ISA
	cache  cache
	device *backend.DeviceContext
}

// The compiler finds the optional interfaces by type assertion, and would not notice one that went missing.
var _ interface {
	backend.Backend
	backend.Lowerer
	backend.Tuner
	backend.Prefetcher
} = (*Backend)(nil)

// New returns the backend for an instruction set: portable, avx2, avx512, neon or rvv. The empty name picks the
// fastest that the processor has.
func New(isa string) (*Backend, error) {
	selected, err := simd.Select(isa)
	if err != nil {
		return nil, err
	}
	return &Backend{isa: selected, cache: machineCache(), device: &backend.DeviceContext{}}, nil
}

// WithDevice returns a backend like be that takes its memory and random numbers from a context of the host.
func (be *Backend) WithDevice(device *backend.DeviceContext) *Backend {
	return &Backend{isa: be.isa, cache: be.cache, device: device}
}

// Name implements [backend.Backend].
func (*Backend) Name() string { return "cpu" }

// Device implements [backend.Backend].
func (be *Backend) Device() *backend.DeviceContext { return be.device }

// Supports implements [backend.Backend].
func (be *Backend) Supports(_ *ir.Graph, node ir.Node) bool {
	_, layer := layerOf(node.Op)
	return layer || implementationOf(node.Op) != nil
}

// Needs implements [backend.Backend].
func (be *Backend) Needs(g *ir.Graph, node ir.Node) backend.Needs {
	needs := implementationOf(node.Op).needs(be.isa, g, node)
	needs.Cheap = isCheap(node.Op)
	return needs
}

// isCheap is [backend.Needs.Cheap]. A layer is if it widens few channels to many, as in MobileNetV2's first blocks.
func isCheap(op ir.Op) bool {
	const maxProducts, minWidening = 32, 4
	switch op := op.(type) {
	case ir.Unary, ir.Binary, ir.Concat, ir.Crop, ir.Pad, ir.Resample:
		return true
	case direct:
		return !op.adjoint && op.taps()*op.fanIn() <= maxProducts && op.out >= minWidening*op.in
	}
	return false
}

// NewContext implements [backend.Backend].
func (be *Backend) NewContext(
	data *backend.ContextData, registry *backend.TensorRegistry,
) backend.TrainableBackendContext {
	tables := indirectionCache{}
	passes := map[passKey]*convPass{}
	return backend.NewContext(be, data, registry, func(node *backend.Binding) ([]backend.Kernel, error) {
		hints, _ := node.Prefetch.(prefetchHints)
		b := &binding{Binding: node, isa: be.isa, tables: tables, passes: passes, filterCached: hints.filterCached}
		b.prefetchFloats = be.cache.scale(prefetchFloats)
		b.trains = len(data.Graph.Weights) > 0
		for _, id := range hints.upcoming {
			b.upcoming = append(b.upcoming, registry.Tensor(id))
		}
		return implementationOf(node.Op).bind(b), nil
	})
}

// implementation is how the backend runs one op.
type implementation interface {
	// needs returns the layouts and the memory that the kernels require.
	needs(isa *simd.ISA, g *ir.Graph, node ir.Node) backend.Needs
	// bind returns the node's kernels, in the order in which they run.
	bind(b *binding) []backend.Kernel
}

// implementationOf returns nil for an op that the backend lacks. Layers are lowered to ops that implement themselves.
func implementationOf(op ir.Op) implementation {
	switch op := op.(type) {
	case implementation:
		return op
	case ir.Pad, ir.Crop, ir.Concat:
		return bindOnly(bindMovement)
	case ir.DropoutMask:
		return bindOnly(bindDropoutMask)
	case ir.Transpose:
		return bindOnly(bindTranspose)
	case ir.Resample:
		return bindOnly(bindResample)
	case ir.Gather:
		return bindOnly(bindGather)
	case ir.Scatter:
		return scatter(op)
	case ir.MatMul, ir.Einsum:
		return matMul{}
	case ir.Attention:
		return attention(op)
	case ir.AttentionGrad:
		return attentionGrad(op.Attention)
	case ir.LSTMCell:
		return lstmCell(op)
	case ir.LSTMCellGrad:
		return lstmCellGrad(op.Cell)
	case ir.LayerNorm:
		return rowwise(layerNorm(op).run)
	case ir.LayerNormGrad:
		return rowwise(layerNormGrad(op).run)
	case ir.Softmax:
		return rowwise(softmax)
	case ir.SoftmaxGrad:
		return rowwise(softmaxGrad)
	case ir.SparseCrossEntropy:
		return sparseCrossEntropy{}
	case ir.SparseCrossEntropyGrad:
		return rowwise(sparseCrossEntropyGrad)
	case ir.TopK:
		if op.K == 1 {
			return rowwise(argMax)
		}
	case ir.Dot:
		return bindOnly(bindDot)
	case ir.Sum, ir.Max:
		return bindOnly(bindReduction)
	case ir.Accumulate:
		return bindOnly(bindAccumulate)
	case ir.SumShards:
		return bindOnly(bindSumShards)
	case ir.MaxPool2D:
		return maxPool(op)
	case ir.MaxPool2DGrad:
		return maxPoolGrad(op)
	}
	return elementwiseOf(op)
}

// bindOnly is an implementation that asks nothing of the compiler.
type bindOnly func(b *binding) []backend.Kernel

func (bindOnly) needs(*simd.ISA, *ir.Graph, ir.Node) backend.Needs { return backend.Needs{} }
func (f bindOnly) bind(b *binding) []backend.Kernel                { return f(b) }
