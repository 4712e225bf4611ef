package conformance_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/hone/hone/backend"
	"github.com/hone/hone/backend/builtin"
	"github.com/hone/hone/backend/conformance"
	cpu "github.com/hone/hone/backend/train"
	"github.com/hone/hone/ir"
)

func TestPortableKernelsConform(t *testing.T) {
	portable, err := cpu.New("portable")
	require.NoError(t, err)
	ran, err := conformance.Check(portable)
	require.NoError(t, err)
	require.Subset(t, ran, []string{"Tanh", "TanhGrad", "MatMul", "Gather", "Scatter", "MaxPool2DGrad"})
}

// flawed runs one op with a kernel of its own.
type flawed struct {
	builtin.Backend
	op     ir.Op
	kernel func(b *backend.Binding, r *backend.Run)
}

func (f flawed) Supports(_ *ir.Graph, node ir.Node) bool { return node.Op == f.op }

func (f flawed) NewContext(data *backend.ContextData, registry *backend.TensorRegistry) backend.TrainableBackendContext {
	return backend.NewContext(f, data, registry, func(b *backend.Binding) ([]backend.Kernel, error) {
		return []backend.Kernel{{Run: func(r *backend.Run) error { f.kernel(b, r); return nil }}}, nil
	})
}

func TestFlawsAreFound(t *testing.T) {
	for want, b := range map[string]flawed{
		"takes no op": {},
		"Abs: .*MicroBatch:3.*the outputs of batch 1": {op: ir.Abs, kernel: func(b *backend.Binding, r *backend.Run) {
			for i, x := range b.In[0].At(r)[:b.In[0].Size] { // only the first sample
				b.Out[0].At(r)[i] = max(x, -x)
			}
		}},
		"the gradient of weight 0 .* in batch 2": {op: ir.Accumulate{}, kernel: func(b *backend.Binding, r *backend.Run) {
			for i, x := range b.In[0].At(r) { // never starts afresh
				b.Out[0].At(r)[i%b.Out[0].Size] += x
			}
		}},
	} {
		_, err := conformance.Check(b)
		require.Regexp(t, want, err)
	}
}

// onePass takes the nodes of one pass, as an accelerator for inference does.
type onePass struct {
	*cpu.Backend
	pass ir.Pass
}

func (b onePass) Supports(g *ir.Graph, node ir.Node) bool {
	return node.Pass == b.pass && b.Backend.Supports(g, node)
}

func TestPassesOnDifferentBackends(t *testing.T) {
	portable, err := cpu.New("portable")
	require.NoError(t, err)
	for _, pass := range []ir.Pass{ir.Forward, ir.Backward} {
		_, err := conformance.Check(onePass{portable.WithDevice(&backend.DeviceContext{Place: "elsewhere"}), pass})
		require.NoError(t, err)
	}
}
