package params

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/hone/hone/backend/conformance"
	"github.com/hone/hone/ir"
	"github.com/hone/hone/ir/irtest"
	"github.com/hone/hone/ir/train"
)

// A narrow convolution takes its LoRA adapter into its filter, and a wide one beside it.
func TestAdaptedConvolutionsActAsMerged(t *testing.T) {
	const rank, fanIn = 2, 3 * 3 * 4
	for _, c := range []struct {
		channels int
		scale    float32
	}{{16, 1}, {80, 1}, {16, 0.25}, {80, 4}} {
		channels := c.channels
		convolution := func() *irtest.Net {
			n := irtest.NewNet(1)
			n.Outputs = []ir.OperandID{n.Conv(n.Input("x", ir.Shape{1, 5, 5, 4}), irtest.Same(3, 1), channels)}
			return n
		}
		random := irtest.NewRandom(2)
		down := random.Uniform(rank*fanIn, -1, 1)
		up := random.Uniform(channels*rank, -1, 1)

		merged := convolution()
		filter := merged.Weights[0]
		a := Adapter{
			Filter: filter, Name: "w", Rank: rank,
			frozen: merged.Operands[filter], scale: c.scale,
		}
		merged.Operands[filter].Data = a.merge(down, up)
		batch := merged.Samples(3)
		want := conformance.Run(t, conformance.Serial().Compile(t, merged, train.MSE, merged.Weights), batch)

		adapted := convolution()
		values := map[string][]float32{a.Down(): down, a.Up(): up}
		matrices, err := attach(adapted.Graph, []Adapter{a}, func(name string) []float32 { return values[name] })
		require.NoError(t, err)
		trainable := []ir.OperandID{matrices[a.Down()], matrices[a.Up()]}
		got := conformance.Run(t, conformance.Serial().Compile(t, adapted, train.MSE, trainable), batch)
		require.InEpsilon(t, want.Loss, got.Loss, 1e-5)

		// The filter is W + scale × up × down, so the chain rule gives the matrices' gradients.
		downGradient := make([]float64, len(down))
		upGradient := make([]float64, len(up))
		for i, gradient := range want.Gradients[filter] {
			channel, input := i/fanIn, i%fanIn
			for r := range rank {
				downGradient[r*fanIn+input] += float64(c.scale * gradient * up[channel*rank+r])
				upGradient[channel*rank+r] += float64(c.scale * gradient * down[r*fanIn+input])
			}
		}
		require.NoError(t, irtest.Compare(downGradient, got.Gradients[matrices[a.Down()]], 1e-4), "down")
		require.NoError(t, irtest.Compare(upGradient, got.Gradients[matrices[a.Up()]], 1e-4), "up")
	}
}
