package compiler_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/hone/hone/backend"
	"github.com/hone/hone/backend/integer"
	"github.com/hone/hone/compiler"
	"github.com/hone/hone/dtype"
	"github.com/hone/hone/exec"
	"github.com/hone/hone/ir"
	"github.com/hone/hone/ir/train"
)

// int8Range rounds to the levels of an int8 tensor with a scale of 1 and a zero point of 0.
var int8Range = ir.Quantize{Step: 1, Bounds: ir.Clamp{Min: -128, Max: 127}}

func portableIntegers(t *testing.T) backend.Backend {
	be, err := integer.New("portable")
	require.NoError(t, err)
	return be
}

// quantizedSketch has a rounded input, a frozen layer with a ReLU, and a tanh.
func quantizedSketch() (*sketch, ir.OperandID) {
	s := newSketch()
	x := s.Apply(int8Range, s.Input("x", ir.Shape{1, 4}))
	stored := &ir.Stored{
		Type: dtype.Int8, Bytes: make([]byte, 8), Quantization: &ir.Quantization{Scales: []float32{1}, Run: 8},
	}
	x = s.Apply(ir.FullyConnected{}, x, s.Operand(ir.Operand{Shape: ir.Shape{2, 4}, Stored: stored}))
	x = s.Apply(int8Range, s.Apply(ir.Relu(), x))
	return s, s.Apply(int8Range, s.Apply(ir.Tanh, x))
}

func TestQuantizationIsFusedForABackendThatTakesIt(t *testing.T) {
	s, y := quantizedSketch()
	requireText(t, `
input %0 "x" [1,4]
const %2 [2,4]
const %8 [256]
%1 [1,4] = Quantize{Step:1 Bounds:{Min:-128 Max:127}}(%0)
%5 [1,2] = Quantized{Op:FullyConnected Bounds:{Max:127}}(%1, %2)
%9 [256] shared = Tanh(%8)
%10 [256] shared = Quantize{Step:1 Bounds:{Min:-128 Max:127}}(%9)
%7 [1,2] = Lookup(%5, %10)
output %7
`, graphAfter(t, "fuse quantization", s.inference(t, y), portableIntegers(t)))
}

// An accelerator that works in floats is offered its ops before the integer backend can fuse them away.
func TestEarlierBackendKeepsItsOps(t *testing.T) {
	s, y := quantizedSketch()
	g := s.inference(t, y)
	floats := portableOptions(t).Backends[0]
	require.Equal(t, graphAfter(t, "prune", g), graphAfter(t, "fuse quantization", g, floats, portableIntegers(t)))
}

func TestQuantizationStaysFakeForFloatBackends(t *testing.T) {
	s, y := quantizedSketch()
	g := s.inference(t, y)
	require.Equal(t, graphAfter(t, "prune", g), graphAfter(t, "fuse quantization", g))
}

func TestStateIsKeptAsLevels(t *testing.T) {
	b := ir.NewBuilder(&ir.Graph{})
	x := b.Apply(int8Range, b.Input("x", ir.Shape{100}))
	sum := b.Apply(int8Range, b.Apply(ir.Add, x, b.Apply(int8Range, b.Input("state", ir.Shape{100}))))
	b.Outputs = []ir.OperandID{sum, sum}
	options := portableOptions(t, portableIntegers(t))
	options.States = 1
	plan, err := compiler.Compile(&train.TrainableGraph{Graph: b.Graph, Loss: ir.None, SampleWeight: ir.None}, options)
	require.NoError(t, err)
	require.Equal(t, dtype.Uint8, plan.Graph.Operands[plan.Graph.Inputs[1]].Type)

	model, err := exec.NewModel(b.Graph, 1, options.Backends, nil)
	require.NoError(t, err)
	defer model.Close()
	state, err := model.NewRunState()
	require.NoError(t, err)
	in, out := make([]float32, 100), make([]float32, 100)
	in[0] = -50
	for _, sums := range [][]float32{{-50, -100, -128}, {-50}} {
		for _, want := range sums {
			require.NoError(t, state.Run([][]float32{in}, [][]float32{out}))
			require.Equal(t, []float32{want, 0}, out[:2])
		}
		state.Reset()
	}
}
