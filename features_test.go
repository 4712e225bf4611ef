package hone_test

import (
	"errors"
	"runtime"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/hone/hone"
	"github.com/hone/hone/internal/modeltest"
)

// deepStripes is quantizedStripes with enough layers before its head that they are most of the model.
func deepStripes() *modeltest.Model {
	m := quantizedStripes()
	rest := slices.Clone(m.Operators[1:])
	m.Operators = m.Operators[:1]
	x := m.Operators[0].Outputs[0]
	for range 3 {
		x = m.As(m.Op("RELU", nil, x), "int8", 1./64, -128)
	}
	rest[0].Inputs[0] = x
	m.Operators = append(m.Operators, rest...)
	return m
}

func TestAFrozenBackboneRunsOnceForEachSample(t *testing.T) {
	const samples = 60
	file := deepStripes().Bytes(t)
	config := hone.Config{Train: "head", Epochs: 3}
	fixed := &countedReads{Dataset: stripeData(t, samples), fixed: true}
	// The data is read to check it, before any program runs.
	checks := &countedReads{Dataset: fixed.Dataset, fixed: true}
	require.Error(t, fitError(t, file, hone.Config{Train: "head", MemoryLimit: 1}, checks))
	cached, history := fit(t, file, config, fixed)
	require.Equal(t, checks.reads.Load()+samples, fixed.reads.Load())

	changing := &countedReads{Dataset: stripeData(t, samples)}
	uncached, want := fit(t, file, config, changing)
	require.Greater(t, changing.reads.Load(), fixed.reads.Load())
	require.InEpsilon(t, want.Epochs[2].Train.Loss, history.Epochs[2].Train.Loss, 1e-4)
	other := stripeData(t, 5)
	require.Equal(t, firstOutputs(t, uncached, other), firstOutputs(t, cached, other))
	stripeStep(t, cached)
}

func TestTheSourceOfANewHeadCountsOnlyWhileItIsKept(t *testing.T) {
	const unusedBytes = 4 << 20
	m := stripes()
	m.Constant("unused", []int{unusedBytes / 4}, make([]float32, unusedBytes/4)...)
	least := func(keep bool) int64 {
		model := openModel(t, m)
		trainer := trainerOf(t, model, hone.Config{Head: hone.ReplaceHead, MemoryLimit: 1})
		if keep {
			defer runtime.KeepAlive(model)
		}
		require.NoError(t, trainer.AdaptHead(stripeData(t, 9)))
		_, err := trainer.Usage()
		tight, ok := errors.AsType[*hone.MemoryError](err)
		require.True(t, ok, err)
		return tight.Least
	}
	require.GreaterOrEqual(t, least(true)-least(false), int64(unusedBytes))
}
