package recipe

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/hone/hone/internal/simd"
	"github.com/hone/hone/ir/train"
)

func TestSplitKeepsGroupsWholeAndEveryClassInTraining(t *testing.T) {
	classes := slices.Concat(make([]int32, 40), []int32{1, 1})
	trained, held := Split(len(classes), 0.5, classes, func(sample int) int { return sample / 2 }, rand.New(rand.NewPCG(1, 1)))
	require.Len(t, held, 20)
	require.Len(t, trained, 22)
	require.Subset(t, trained, []int32{40, 41})
	for pair := range slices.Chunk(held, 2) {
		require.Equal(t, pair[0]+1, pair[1])
	}
}

func TestBalanceIsBounded(t *testing.T) {
	require.InDeltaSlice(t, []float32{2.0 / 3, 2}, Balance([]int{30, 10}), 1e-6)
	weights := Balance([]int{1000, 1})
	require.InDelta(t, mostWeight, weights[1]/weights[0], 1e-4)
}

func TestLinearFindsAPlaneWhateverTheFeaturesScales(t *testing.T) {
	set, err := simd.Select("")
	require.NoError(t, err)
	random, p := rand.New(rand.NewPCG(2, 2)), Linear{Loss: train.MSE, Width: 2, Outputs: 1}
	for range 50 {
		a, b := 100+random.Float32(), 20*random.Float32()
		p.Features, p.Targets = append(p.Features, a, b), append(p.Targets, 3*(a-100)-b/4+7)
		p.Logits, p.Weights = append(p.Logits, 0), append(p.Weights, 1)
	}
	filter, bias := p.Solve(t.Context(), set)
	require.InDeltaSlice(t, []float32{3, -0.25}, filter, 1e-2)
	require.InDelta(t, 7, bias[0]+100*filter[0], 1e-2)
	require.InDeltaSlice(t, p.Targets, p.Logits, 1e-2)
}

func TestScrambleKeepsTokensValid(t *testing.T) {
	tokens := []float32{3, 9, 4, 4, 7, 5, 8, 3}
	for seed := range uint64(20) {
		values := slices.Clone(tokens)
		Scramble(values, []int{1, len(tokens)}, seed)
		require.NotEqual(t, tokens, values)
		require.Subset(t, []float32{3, 4, 5, 6, 7, 8, 9}, values)
	}
}
