package train_test

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/hone/hone/backend"
	"github.com/hone/hone/backend/conformance"
	cpu "github.com/hone/hone/backend/train"
	"github.com/hone/hone/exec"
	"github.com/hone/hone/internal/simd"
	"github.com/hone/hone/ir"
	"github.com/hone/hone/ir/irtest"
	"github.com/hone/hone/ir/train"
)

// TestOps checks each case against the float64 reference, on every instruction set and under every strategy.
// HONE_ISA narrows that to the sets whose names start with it, as emulating the portable code takes minutes.
func TestOps(t *testing.T) {
	_, err := simd.Select(os.Getenv("HONE_ISA"))
	require.NoError(t, err)
	for _, c := range irtest.Cases() {
		t.Run(c.Name, func(t *testing.T) {
			t.Parallel()
			n := c.Net()
			require.NoError(t, n.Err())
			batch := n.Samples(3)
			reference := irtest.NewReference(n, c.LossOrDefault(), batch)
			for _, isa := range simd.Available() {
				if !strings.HasPrefix(isa.Name(), os.Getenv("HONE_ISA")) {
					continue
				}
				uses := 0
				for _, setup := range conformance.Setups() {
					setup.ISA = isa.Name()
					plan := setup.Compile(t, n, c.LossOrDefault(), n.Weights)
					uses += irtest.CountOps(plan.Graph.Graph, c.Uses)
					got := conformance.Run(t, plan, batch)
					require.NoError(t, reference.Check(got), "%s %+v", setup.ISA, setup.Strategy)
				}
				if c.Uses != "" {
					require.Positive(t, uses, "no plan on %s has a %s", isa.Name(), c.Uses)
				}
			}
		})
	}
}

func TestOpsInTheSmallestCache(t *testing.T) {
	if testing.Short() {
		t.Skip("this repeats TestOps, which is slow under emulation")
	}
	processor, err := cpu.New("")
	require.NoError(t, err)
	for _, c := range irtest.Cases() {
		t.Run(c.Name, func(t *testing.T) {
			t.Parallel()
			n := c.Net()
			batch := n.Samples(3)
			reference := irtest.NewReference(n, c.LossOrDefault(), batch)
			for _, setup := range []conformance.Setup{conformance.DataParallel(), conformance.OpParallel()} {
				setup.Backends = []backend.Backend{processor.WithSmallestCache()}
				plan := setup.Compile(t, n, c.LossOrDefault(), n.Weights)
				require.NoError(t, reference.Check(conformance.Run(t, plan, batch)), "%+v", setup.Strategy)
			}
		})
	}
}

// withoutOutputs is a batch that drops its outputs, as storing them allocates.
type withoutOutputs struct{ *irtest.Batch }

func (withoutOutputs) Output(int, int, []float32, []float32) error { return nil }

func TestNoKernelAllocates(t *testing.T) {
	for _, c := range conformance.Cases() {
		n := c.Net()
		batch := withoutOutputs{n.Samples(1)}
		for _, setup := range []conformance.Setup{conformance.DataParallel(), conformance.OpParallel()} {
			e, err := exec.New(setup.Compile(t, n, c.LossOrDefault(), n.Weights))
			require.NoError(t, err)
			require.Zero(t, testing.AllocsPerRun(2, func() { _, err = e.Run(batch, exec.Gradients) }), c.Name)
			require.NoError(t, err)
			require.NoError(t, e.Close())
		}
	}
}

// A model of a million weights transforms its Winograd filters in scratch, which no case of the op table is large
// enough for. The three layers want the filter's gradient alone, both gradients, and the input's alone.
func TestTransientWinogradFilters(t *testing.T) {
	n := irtest.NewNet(1)
	y := n.Conv(n.Input("x", ir.Shape{1, 11, 12, 64}), irtest.Same(3, 1), 72)
	y = n.Conv(n.Apply(ir.Swish, y), irtest.Same(3, 1), 64)
	firstFrozen := len(n.Weights)
	y = n.Conv(n.Apply(ir.Tanh, y), irtest.Same(3, 1), 64)
	n.Weights = n.Weights[:firstFrozen]
	n.Outputs = []ir.OperandID{n.Dense(n.Reshape(y, ir.Shape{1, 11 * 12 * 64}), 120)}
	batch := n.Samples(3)
	reference := irtest.NewReference(n, train.MSE, batch)
	for _, isa := range simd.Available() {
		for _, microBatch := range []int{1, 8} {
			setup := conformance.DataParallel()
			setup.ISA, setup.MicroBatch = isa.Name(), microBatch
			plan := setup.Compile(t, n, train.MSE, n.Weights)
			require.Equal(t, 6, strings.Count(plan.Graph.String(), "winograd-transient"), setup.ISA)
			require.NoError(t, reference.Check(conformance.Run(t, plan, batch)), "%s %+v", setup.ISA, setup.Strategy)
		}
	}
}
