package engine_test

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/hone/hone/exec"
	"github.com/hone/hone/internal/engine"
	"github.com/hone/hone/internal/feed"
	"github.com/hone/hone/internal/network"
	"github.com/hone/hone/internal/network/networktest"
	"github.com/hone/hone/internal/task/regress"
	"github.com/hone/hone/ir"
)

// training returns the network y = w * x with w = 1, compiled to train on the one sample (1, 3).
func training(t *testing.T) (*network.Network, *feed.Loader) {
	n := networktest.New(t, networktest.Identity(1))
	loader, err := new(feed.Slices).Bind(networktest.Binder(n, regress.Task{}), [][]float32{{1}}, [][]float32{{3}})
	require.NoError(t, err)
	require.NoError(t, n.StartTraining(loader.First(0), nil))
	return n, loader
}

func TestEachWriteOfTheTrainingProgramReachesTheStore(t *testing.T) {
	n, loader := training(t)
	version := n.Weights.Version()
	requireWritten := func(value float32) {
		t.Helper()
		require.Equal(t, []float32{value}, n.Weights.Get("w"))
		require.NotEqual(t, version, n.Weights.Version())
		version = n.Weights.Version()
	}
	snapshot, err := n.Engine.Training().NewSnapshot()
	require.NoError(t, err)
	defer snapshot.Close()

	require.NoError(t, n.Engine.Step(loader, loader, 0.25)) // the gradient is 2 * (1 - 3)
	requireWritten(2)
	require.NoError(t, n.Weights.Set("w", []float32{5}))
	requireWritten(5)
	require.NoError(t, snapshot.Restore())
	requireWritten(1)

	require.NoError(t, n.Engine.Step(loader, loader, 0.125))
	require.NoError(t, n.Engine.Stop())
	requireWritten(1.5)
	require.Equal(t, 2, n.Engine.Steps())
}

func TestInferenceIsCompiledOnceForEachVersion(t *testing.T) {
	n, loader := training(t)
	compiled := 0
	lossNow := func() float64 {
		program, err := n.Engine.Inference(loader, func() (*ir.Graph, error) {
			compiled++
			return n.Weights.Graph(loader.Variant), nil
		})
		require.NoError(t, err)
		loss, err := program.Run(loader, exec.MeanLoss)
		require.NoError(t, err)
		return loss
	}
	require.Equal(t, []float64{4, 4}, []float64{lossNow(), lossNow()})
	require.Equal(t, 1, compiled)
	require.NoError(t, n.Weights.Set("w", []float32{2}))
	require.InDelta(t, 1, lossNow(), 0)
	require.Equal(t, 2, compiled)
}

func TestALossThatIsNotFiniteChangesNothing(t *testing.T) {
	n, loader := training(t)
	require.NoError(t, n.Weights.Set("w", []float32{1e30}))
	version := n.Weights.Version()
	diverged, ok := errors.AsType[*engine.DivergedError](n.Engine.Step(loader, loader, 1))
	require.True(t, ok)
	require.Equal(t, 1, diverged.Step)
	require.Equal(t, version, n.Weights.Version())
}
