package tests

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/hone/hone/internal/recipe"
	"github.com/hone/hone/ir/train"
)

// A narrow convolution takes its adapter into its filter, and a wide one beside it.
func TestAdaptedConvolutionsActAsMerged(t *testing.T) {
	for _, channels := range []int{16, 80} {
		adapted, merged := newNet(1), newNet(1)
		for _, n := range []*net{adapted, merged} {
			n.Outputs = []id{n.conv(n.Input("x", []int{1, 5, 5, 4}), same(3, 1), channels)}
		}
		filter, bias := merged.weights[0], merged.weights[1]
		a := recipe.Adapter{Filter: filter, Name: "w", Shape: merged.Shape(filter), Rank: 2}
		down, up := merged.uniform(2*36, -1, 1), merged.uniform(2*channels, -1, 1)
		merged.Operands[filter].Data = a.Merge(merged.Operands[filter].Data, down, up)
		matrices := must(recipe.Attach(adapted.Graph, []recipe.Adapter{a}, map[string][]float32{a.Down(): down, a.Up(): up}))(t)

		batch := merged.samples(3)
		want := runPlan(t, plainSetup.compile(t, merged, train.MSE, []id{filter, bias}), batch)
		got := runPlan(t, plainSetup.compile(t, adapted, train.MSE, []id{matrices[a.Down()], matrices[a.Up()]}), batch)
		require.InEpsilon(t, want.loss, got.loss, 1e-5)
		dDown, dUp := make([]float64, len(down)), make([]float64, len(up))
		for i, slope := range want.gradients[filter] {
			for rank := range 2 {
				inDown, inUp := rank*36+i%36, i/36*2+rank
				dDown[inDown] += float64(slope * up[inUp])
				dUp[inUp] += float64(slope * down[inDown])
			}
		}
		requireClose(t, dDown, got.gradients[matrices[a.Down()]], 1e-4, "down")
		requireClose(t, dUp, got.gradients[matrices[a.Up()]], 1e-4, "up")
	}
}
