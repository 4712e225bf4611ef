package train_test

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/hone/hone/backend/conformance"
	"github.com/hone/hone/exec"
	"github.com/hone/hone/internal/simd"
	"github.com/hone/hone/ir/irtest"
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
