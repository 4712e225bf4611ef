package integer

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/hone/hone/backend"
	"github.com/hone/hone/backend/conformance"
	"github.com/hone/hone/compiler"
	"github.com/hone/hone/dtype"
	"github.com/hone/hone/exec"
	"github.com/hone/hone/internal/simd/quantized"
	"github.com/hone/hone/ir"
	"github.com/hone/hone/ir/irtest"
	"github.com/hone/hone/ir/train"
)

func eachSet(t *testing.T, test func(t *testing.T, be *Backend)) {
	for _, set := range quantized.Available() {
		t.Run(set.Name(), func(t *testing.T) {
			be, err := New(set.Name())
			require.NoError(t, err)
			test(t, be)
		})
	}
}

func TestConformance(t *testing.T) {
	eachSet(t, func(t *testing.T, be *Backend) {
		for _, c := range irtest.QuantizedCases() {
			ran, err := conformance.CheckCases(be, []conformance.Case{c})
			require.NoError(t, err)
			require.Contains(t, ran, c.Uses, c.Name)
		}
	})
}

// OpParallel plans for large micro-batches, and so splits the ops of all but the smallest cases.
func TestOpsAgainstTheReference(t *testing.T) {
	for _, c := range irtest.QuantizedCases() {
		n := c.Net()
		if len(n.Weights) > 0 {
			continue
		}
		batch := n.Samples(2)
		reference := irtest.NewReference(n, c.LossOrDefault(), batch)
		eachSet(t, func(t *testing.T, be *Backend) {
			for _, setup := range []conformance.Setup{conformance.Serial(), conformance.OpParallel()} {
				setup.Backends = []backend.Backend{be}
				plan := setup.Compile(t, n, c.LossOrDefault(), nil)
				require.NoError(t, reference.Check(conformance.Run(t, plan, batch)), c.Name)
			}
		})
	}
}

func TestFloatModelsAreLeftAlone(t *testing.T) {
	be, err := New("")
	require.NoError(t, err)
	for _, c := range irtest.Cases() {
		plan := compile(t, be, conformance.Serial(), c.Net())
		isTaken := func(node ir.Node) bool { return node.Backend == 0 }
		require.False(t, slices.ContainsFunc(plan.Graph.Nodes, isTaken), c.Name)
	}
}

func compile(t *testing.T, be *Backend, setup conformance.Setup, n *irtest.Net) *compiler.Plan {
	setup.Backends = []backend.Backend{be}
	return setup.Compile(t, n, train.MSE, n.Weights)
}

func randomBytes(count int) []byte {
	bytes := make([]byte, count)
	_, _ = rand.NewChaCha8([32]byte{}).Read(bytes) // it never fails
	return bytes
}

const filterScale = 0.003

// addDense gives a net a frozen dynamic-range layer for its output.
func addDense(n *irtest.Net, x ir.OperandID, rounding ir.InputRounding, channels int) *ir.Stored {
	shape := ir.Shape{channels, n.Shape(x).Last()}
	stored := &ir.Stored{
		Type: dtype.Int8, Bytes: randomBytes(shape.Size()), Inputs: rounding,
		Quantization: &ir.Quantization{Scales: []float32{filterScale}, Run: shape.Size()},
	}
	n.Outputs = []ir.OperandID{n.Apply(ir.FullyConnected{}, x, n.Operand(ir.Operand{Shape: shape, Stored: stored}))}
	return stored
}

func TestLargeFilterIsReadWhereItLies(t *testing.T) {
	const side = 512
	be, err := New("")
	require.NoError(t, err)
	n := irtest.NewNet(1)
	addDense(n, n.Activation(1, side), ir.Asymmetric, side)
	for _, setup := range conformance.Setups() {
		plan := compile(t, be, setup, n)
		require.Equal(t, 1, irtest.CountOps(plan.Graph.Graph, "FullyConnectedGrad"))
		require.Less(t, plan.Memory[ir.Host].State, int64(side*side/10))
	}
}

// predict runs one sample.
func predict(t *testing.T, be *Backend, n *irtest.Net, x []float32) []float32 {
	model, err := exec.NewModel(n.Graph, 0, append([]backend.Backend{be}, conformance.HostBackends(t)...), nil)
	require.NoError(t, err)
	defer model.Close()
	state, err := model.NewRunState()
	require.NoError(t, err)
	y := make([]float32, n.Shape(n.Outputs[0]).Size())
	require.NoError(t, state.Run([][]float32{x}, [][]float32{y}))
	return y
}

func TestEachRowIsRoundedOverItsOwnRange(t *testing.T) {
	x := []float32{
		2.54, 1.009, -0.011, 0,
		-0.5, 2.05, 0.014, 1,
		0, 0, 0, 0,
	}
	for rounding, want := range map[ir.InputRounding][]float32{
		ir.Symmetric:  {2.54, 1, -0.02, 0, -31 * 2.05 / 127, 2.05, 2.05 / 127, 62 * 2.05 / 127, 0, 0, 0, 0},
		ir.Asymmetric: {254 * 2.551 / 255, 101 * 2.551 / 255, -2.551 / 255, 0, -0.5, 2.05, 0.01, 1, 0, 0, 0, 0},
		ir.Unrounded:  x,
	} {
		eachSet(t, func(t *testing.T, be *Backend) {
			n := irtest.NewNet(1)
			filter := addDense(n, n.Input("x", ir.Shape{3, 4}), rounding, 4)
			copy(filter.Bytes, []byte{1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1})
			for i, y := range predict(t, be, n, x) {
				require.InDelta(t, want[i], y/filterScale, 1e-4, "rounding %d, element %d", rounding, i)
			}
		})
	}
}

// Training finds out that it has diverged from results that are not finite.
func TestRoundingHidesNoInfinity(t *testing.T) {
	eachSet(t, func(t *testing.T, be *Backend) {
		n := irtest.NewNet(1)
		addDense(n, n.Input("x", ir.Shape{2, 40}), ir.Asymmetric, 1)
		x := make([]float32, 2*40)
		x[3] = float32(math.Inf(1))
		y := predict(t, be, n, x)
		require.True(t, math.IsNaN(float64(y[0])))
		require.Zero(t, y[1])
	})
}

func TestPanelLayoutUnpacks(t *testing.T) {
	shape := ir.Shape{42, 3, 3, 5}
	filter := randomBytes(shape.Size())
	for _, set := range quantized.Available() {
		for _, layout := range []panelLayout{{set, 1, 15, false}, {set, 2, 5, true}} {
			packed, unpacked := make([]byte, layout.Bytes(shape, dtype.Int8)), make([]byte, len(filter))
			layout.Pack(packed, filter, shape)
			layout.Unpack(unpacked, packed, shape)
			require.Equal(t, filter, unpacked)
		}
	}
}
