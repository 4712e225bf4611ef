package exec_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/hone/hone/backend"
	"github.com/hone/hone/dtype"
	"github.com/hone/hone/exec"
	"github.com/hone/hone/ir"
)

// bytesAdder runs only ir.Add, and reads its second input as int8.
type bytesAdder struct {
	backend.Backend
	// seen is the memory that it was given for that input.
	seen *[]byte
}

func (bytesAdder) Supports(_ *ir.Graph, n ir.Node) bool { return n.Op == ir.Add }

func (bytesAdder) Needs(*ir.Graph, ir.Node) backend.Needs {
	return backend.Needs{InTypes: []dtype.Type{dtype.Float32, dtype.Int8}}
}

func (a bytesAdder) NewContext(
	data *backend.ContextData, registry *backend.TensorRegistry,
) backend.TrainableBackendContext {
	return backend.NewContext(a, data, registry, func(b *backend.Binding) ([]backend.Kernel, error) {
		return []backend.Kernel{{Run: func(r *backend.Run) error {
			*a.seen = b.In[1].Bytes(r)
			for i, x := range dtype.View[int8](*a.seen) {
				b.Out[0].At(r)[i] = b.In[0].At(r)[i] + float32(x)
			}
			return nil
		}}}, nil
	})
}

func storedConstant(b *ir.Builder, shape ir.Shape, elements ...int8) ir.OperandID {
	stored := &ir.Stored{
		Type:         dtype.Int8,
		Bytes:        dtype.AsBytes(elements),
		Quantization: &ir.Quantization{Scales: []float32{0.5}, Run: 1},
	}
	b.Operands = append(b.Operands, ir.Operand{Shape: shape, Stored: stored})
	return ir.OperandID(len(b.Operands) - 1)
}

func runOnce(t *testing.T, g *ir.Graph, backends []backend.Backend, input ...float32) []float32 {
	t.Helper()
	model, err := exec.NewModel(g, 0, backends, nil)
	require.NoError(t, err)
	state, err := model.NewRunState()
	require.NoError(t, err)
	output := make([]float32, g.Shape(g.Outputs[0]).Size())
	require.NoError(t, state.Run([][]float32{input}, [][]float32{output}))
	require.NoError(t, model.Close())
	return output
}

func TestStoredConstantsAreDecodedForFloatKernels(t *testing.T) {
	b := ir.NewBuilder(&ir.Graph{})
	filter := storedConstant(b, ir.Shape{2, 3}, 2, 4, 6, -2, 0, 8)
	dense := b.Apply(ir.FullyConnected{}, b.Input("x", ir.Shape{1, 3}), filter)
	b.Outputs = []ir.OperandID{b.Apply(ir.Add, dense, storedConstant(b, ir.Shape{1, 2}, 1, -1))}
	require.Equal(t, []float32{321.5, 398.5}, runOnce(t, b.Graph, onTheCPU, 1, 10, 100))
}

func TestConstantOfItsStoredTypeIsReadWhereItLies(t *testing.T) {
	b := ir.NewBuilder(&ir.Graph{})
	constant := storedConstant(b, ir.Shape{3}, 1, -2, 3)
	b.Outputs = []ir.OperandID{b.Apply(ir.Add, b.Input("x", ir.Shape{3}), constant)}
	var seen []byte
	backends := append([]backend.Backend{bytesAdder{onTheCPU[0], &seen}}, onTheCPU...)
	require.Equal(t, []float32{11, 18, 33}, runOnce(t, b.Graph, backends, 10, 20, 30))
	require.Same(t, &b.Operands[constant].Stored.Bytes[0], &seen[0])
}
