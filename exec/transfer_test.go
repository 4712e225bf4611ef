package exec_test

import (
	"errors"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/hone/hone/backend"
	"github.com/hone/hone/exec"
	"github.com/hone/hone/ir"
	"github.com/hone/hone/ir/train"
)

// pinnedPages is a host allocator, and a stream that copies only to and from the start of its blocks.
type pinnedPages struct {
	blocks [][]byte
	// allocErr and copyErr, if set, make those calls fail.
	allocErr, copyErr error
}

func (p *pinnedPages) Alloc(bytes int) ([]byte, error) {
	if p.allocErr != nil {
		return nil, p.allocErr
	}
	block := make([]byte, bytes)
	p.blocks = append(p.blocks, block)
	return block, nil
}

func (p *pinnedPages) find(memory []byte) int {
	return slices.IndexFunc(p.blocks, func(block []byte) bool { return &block[0] == &memory[0] })
}

func (p *pinnedPages) Free(memory []byte) error {
	i := p.find(memory)
	p.blocks = slices.Delete(p.blocks, i, i+1)
	return nil
}

func (p *pinnedPages) bytes() (bytes int64) {
	for _, block := range p.blocks {
		bytes += int64(len(block))
	}
	return bytes
}

func (*pinnedPages) Wait() error { return nil }

func (p *pinnedPages) Copy(dst, src []byte) error {
	if p.find(dst) < 0 && p.find(src) < 0 {
		return errors.New("the host's memory is not pinned")
	}
	copy(dst, src)
	return p.copyErr
}

// absDevice is an accelerator that runs only ir.Abs.
type absDevice struct{ device *backend.DeviceContext }

func (absDevice) Name() string                           { return "abs" }
func (d absDevice) Device() *backend.DeviceContext       { return d.device }
func (absDevice) Supports(_ *ir.Graph, n ir.Node) bool   { return n.Op == ir.Abs }
func (absDevice) Needs(*ir.Graph, ir.Node) backend.Needs { return backend.Needs{} }

func (d absDevice) NewContext(
	data *backend.ContextData, registry *backend.TensorRegistry,
) backend.TrainableBackendContext {
	return backend.NewContext(d, data, registry, func(b *backend.Binding) ([]backend.Kernel, error) {
		return []backend.Kernel{{Run: func(r *backend.Run) error {
			out := b.Out[0].At(r)
			for i, x := range b.In[0].At(r) {
				out[i] = max(x, -x)
			}
			return nil
		}}}, nil
	})
}

// withAbsDevice puts an absDevice whose transfers need pages before the CPU. A nil allocator gives it none.
func withAbsDevice(pages *pinnedPages, allocator backend.Allocator) []backend.Backend {
	device := &backend.DeviceContext{Place: "npu", HostAllocator: allocator, Stream: pages}
	return append([]backend.Backend{absDevice{device}}, onTheCPU...)
}

// absGraph returns the graph of |x|, an input for it, and the result.
func absGraph(size int) (g *ir.Graph, in, want []float32) {
	b := ir.NewBuilder(&ir.Graph{})
	b.Outputs = []ir.OperandID{b.Apply(ir.Abs, b.Input("x", ir.Shape{size}))}
	for i := range size {
		in = append(in, -float32(i+1))
		want = append(want, float32(i+1))
	}
	return b.Graph, in, want
}

func TestTransfersGoThroughTheHostAllocator(t *testing.T) {
	const mebibyte = 1 << 20
	for size, stagingBytes := range map[int]int64{5: 20, mebibyte/2 + 3: mebibyte} {
		g, in, want := absGraph(size)
		var pages pinnedPages
		var monitor exec.Monitor
		model, err := exec.NewModel(g, 0, withAbsDevice(&pages, &pages), &monitor)
		require.NoError(t, err)
		require.Equal(t, stagingBytes, pages.bytes())
		require.GreaterOrEqual(t, monitor.Memory().Held[exec.ForScratch], stagingBytes)

		state, err := model.NewRunState()
		require.NoError(t, err)
		got := make([]float32, size)
		require.NoError(t, state.Run([][]float32{in}, [][]float32{got}))
		require.True(t, slices.Equal(want, got))

		require.NoError(t, model.Close())
		require.Empty(t, pages.blocks)
		require.Zero(t, monitor.Memory().Used)
	}
}

func TestEagerTransfersGoThroughTheHostAllocator(t *testing.T) {
	g, in, want := absGraph(7)
	forward, err := train.New(g, nil, nil)
	require.NoError(t, err)
	var pages pinnedPages
	var monitor exec.Monitor
	eager := exec.NewEager(withAbsDevice(&pages, &pages), 1, &monitor)
	function, err := eager.Bind(forward)
	require.NoError(t, err)
	arguments := [][]float32{in, make([]float32, len(in))}
	require.NoError(t, function.Call(arguments))
	require.Equal(t, want, arguments[1])

	pages.copyErr = errors.New("the bus failed")
	require.ErrorIs(t, function.Call(arguments), pages.copyErr)

	require.NoError(t, eager.Close())
	require.Empty(t, pages.blocks)
	require.Zero(t, monitor.Memory().Used)
}

func TestWithoutAHostAllocatorTransfersUseTheExecutorsMemory(t *testing.T) {
	g, in, _ := absGraph(5)
	model, err := exec.NewModel(g, 0, withAbsDevice(&pinnedPages{}, nil), nil)
	require.NoError(t, err)
	defer model.Close()
	state, err := model.NewRunState()
	require.NoError(t, err)
	require.ErrorContains(t, state.Run([][]float32{in}, [][]float32{nil}), "not pinned")
}

func TestAFailingHostAllocatorFailsTheCompilation(t *testing.T) {
	g, _, _ := absGraph(5)
	pages := &pinnedPages{allocErr: errors.New("no pages are left")}
	_, err := exec.NewModel(g, 0, withAbsDevice(pages, pages), nil)
	require.ErrorIs(t, err, pages.allocErr)
}
