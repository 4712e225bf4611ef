package compiler_test

import (
	"errors"
	"maps"
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/hone/hone/backend"
	"github.com/hone/hone/backend/conformance"
	"github.com/hone/hone/compiler"
	"github.com/hone/hone/dtype"
	"github.com/hone/hone/exec"
	"github.com/hone/hone/ir"
	"github.com/hone/hone/ir/irtest"
	"github.com/hone/hone/ir/train"
)

// accelerator is a backend for Tanh, Mul and their gradients. It has its own layout, and memory in which every
// float is negated, so that values are wrong unless they are both copied and permuted at its boundary.
type accelerator struct {
	contexts []backend.TrainableBackendContext
	// err is what its kernels return.
	err error
}

func (*accelerator) Name() string { return "accelerator" }

func (*accelerator) Device() *backend.DeviceContext { return negatedDevice }

func (*accelerator) Supports(g *ir.Graph, node ir.Node) bool {
	switch node.Op.(type) {
	case ir.Unary, ir.UnaryGrad, ir.Binary:
		return acceleratedOps[node.Op] != nil && g.Shape(node.In[0]).Equal(g.Shape(node.In[len(node.In)-1]))
	}
	return false
}

func (*accelerator) Needs(*ir.Graph, ir.Node) backend.Needs {
	return backend.Needs{In: []ir.Layout{reversed{}}, Out: []ir.Layout{reversed{}}}
}

func (a *accelerator) NewContext(
	data *backend.ContextData, registry *backend.TensorRegistry,
) backend.TrainableBackendContext {
	context := backend.NewContext(a, data, registry, a.kernels)
	a.contexts = append(a.contexts, context)
	return context
}

func (a *accelerator) kernels(b *backend.Binding) ([]backend.Kernel, error) {
	run := func(r *backend.Run) error {
		x, y := b.In[0].At(r), b.In[len(b.In)-1].At(r)
		out := b.Out[0].At(r)
		size := b.Out[0].Size
		for i := range out {
			mirror := i/size*size + size - 1 - i%size
			out[i] = -acceleratedOps[b.Op](-x[i%len(x)], -y[mirror%len(y)])
		}
		return a.err
	}
	return []backend.Kernel{{Run: run}}, nil
}

// negated is the accelerator's stream, which negates each float that it copies.
type negated struct{}

func (negated) Wait() error { return nil }

func (negated) Copy(dst, src []byte) error {
	for i, x := range dtype.View[float32](src) {
		dtype.View[float32](dst)[i] = -x
	}
	return nil
}

var negatedDevice = &backend.DeviceContext{Place: "accelerator", Stream: negated{}}

// reversed is the layout of the first input and the result. The second input is row-major.
type reversed struct{}

func (reversed) Bytes(shape ir.Shape, elements dtype.Type) int {
	return int(elements.Bytes(shape.Size()))
}

func (reversed) Pack(dst, src []byte, _ ir.Shape) {
	copy(dst, src)
	slices.Reverse(dtype.View[float32](dst))
}

func (r reversed) Unpack(dst, src []byte, shape ir.Shape) { r.Pack(dst, src, shape) }

var acceleratedOps = map[ir.Op]func(x, y float32) float32{
	ir.Tanh:               func(x, _ float32) float32 { return float32(math.Tanh(float64(x))) },
	ir.UnaryGrad(ir.Tanh): func(grad, y float32) float32 { return grad * (1 - y*y) },
	ir.Mul:                func(x, y float32) float32 { return x * y },
}

// splitNet gives the accelerator activations, weights, a filter derived from two weights, and the output.
func splitNet() *irtest.Net {
	n := irtest.NewNet(2)
	n.Source = ir.Source{Index: 0, Name: "scale"}
	x := n.Activation(2, 9)
	n.Source = ir.Source{Index: 1, Name: "dense"}
	x = n.Apply(ir.FullyConnected{}, x, n.Apply(ir.Mul, n.Uniform(1, 20, 9), n.Uniform(1, 20, 9)))
	n.Source = ir.Source{Index: 2, Name: "tanh"}
	n.Outputs = []ir.OperandID{n.Apply(ir.Tanh, x)}
	return n
}

func TestPartitionAcrossBackends(t *testing.T) {
	n := splitNet()
	batch := n.Samples(5)
	setup := conformance.DataParallel()
	want := conformance.Run(t, setup.Compile(t, n, train.MSE, n.Weights), batch)
	device := &accelerator{}
	setup.Backends = []backend.Backend{device}
	plan := setup.Compile(t, n, train.MSE, n.Weights)
	require.NoError(t, want.Check(conformance.Run(t, plan, batch)))

	ran := map[string][]string{}
	for i, node := range plan.Graph.Nodes {
		name := plan.Backends[node.Backend].Name()
		if plan.Steps[i].Section == compiler.Backward {
			name += " backward"
		}
		ran[name] = append(ran[name], node.Op.Name())
	}
	require.Subset(t, ran["accelerator"], []string{"Mul", "Tanh"})
	require.Subset(t, ran["accelerator backward"], []string{"Mul", "TanhGrad"})
	require.Subset(t, ran["builtin"], []string{"Copy", "Permute"})
	require.Subset(t, ran["builtin backward"], []string{"Copy", "Permute"})
	require.Contains(t, ran["cpu"], "FullyConnected")
	require.NotContains(t, ran["cpu"], "Tanh")

	require.Len(t, device.contexts, 1, "a device gets one arena")
	context := device.contexts[0]
	require.Same(t, device, context.Backend())
	require.Len(t, context.TrainableGraph().Nodes, len(ran["accelerator"])+len(ran["accelerator backward"]))
	for _, node := range context.TrainableGraph().Nodes {
		require.False(t, context.ExternalOperands()[node.Out[0]])
		require.Equal(t, reversed{}, context.OperandLayouts()[node.In[0]])
		require.Equal(t, ir.Place("accelerator"), context.TensorRegistry().Tensor(node.In[0]).Place)
	}
	require.True(t, context.ExternalOperands()[context.TrainableGraph().Nodes[0].In[0]])
	require.Nil(t, context.TensorRegistry().Tensor(n.Inputs[0]), "the input itself stays on the host")
	functions, err := context.Gen()
	require.NoError(t, err)
	require.ElementsMatch(t, []int{ir.NoOp, 0, 1, 2}, slices.Collect(maps.Keys(functions)))
	require.Len(t, functions[2].Forward, 1)
	require.Len(t, functions[2].Backward, 1)
}

func TestKernelErrorReachesTheCaller(t *testing.T) {
	n := splitNet()
	device := &accelerator{}
	setup := conformance.Serial()
	setup.Backends = []backend.Backend{device}
	e, err := exec.New(setup.Compile(t, n, train.MSE, n.Weights))
	require.NoError(t, err)
	device.err = errors.New("overheated")
	_, err = e.Run(n.Samples(2), exec.Gradients)
	require.ErrorIs(t, err, device.err)
	require.NoError(t, e.Close())
}

func TestOpThatNoBackendTakes(t *testing.T) {
	n := splitNet()
	g, err := train.New(n.Graph, nil, nil)
	require.NoError(t, err)
	_, err = compiler.Compile(g, compiler.Options{Backends: []backend.Backend{&accelerator{}}, Batch: 1, Threads: 1})
	require.ErrorContains(t, err, `no backend runs FullyConnected "dense"`)
}
