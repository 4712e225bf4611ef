package hone_test

import (
	"runtime"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hone/hone"
	"github.com/hone/hone/exec"
	"github.com/hone/hone/ir/irtest"
	"github.com/hone/hone/tensor"
)

func TestManyGoroutinesPredictOnOneModel(t *testing.T) {
	file := stripes().Bytes(t)
	x, _ := stripeArrays(16)
	want := must(newTrainer(t, file, hone.Config{}).Predict([][]float32{x.Floats}))(t)[0]
	predictor := must(hone.NewPredictor(must(hone.OpenBytes(file))(t), hone.Config{}))(t)
	var running sync.WaitGroup
	for pair := range 8 {
		running.Go(func() {
			for range 20 {
				got, err := predictor.Predict([][]float32{x.Floats[pair*128:][:128]})
				if assert.NoError(t, err) {
					assert.InDeltaSlice(t, want[pair*6:][:6], got[0], 1e-6)
				}
			}
		})
	}
	running.Wait()

	_, err := predictor.Predict([][]float32{x.Floats[:65]})
	require.ErrorContains(t, err, `input "image" has shape [1,8,8,1], so 65 values are not 1 samples`)
	_, err = predictor.Predict(nil)
	require.ErrorContains(t, err, "1 inputs, not 0")
	for range 4 {
		running.Go(func() {
			var err error
			for err == nil {
				_, err = predictor.Predict([][]float32{x.Floats})
			}
			assert.ErrorIs(t, err, exec.ErrClosed)
		})
	}
	require.NoError(t, predictor.Close())
	running.Wait()
}

func TestPredictingIntoEarlierOutputsAllocatesNothing(t *testing.T) {
	x, _ := stripeArrays(3)
	predictor := must(hone.NewPredictor(must(hone.OpenBytes(stripes().Bytes(t)))(t), hone.Config{}))(t)
	defer predictor.Close()
	outputs := must(predictor.Predict([][]float32{x.Floats}))(t)
	inputs := [][]float32{x.Floats[64:]}
	want := must(predictor.Predict(inputs))(t)
	require.Zero(t, testing.AllocsPerRun(5, func() { outputs, _ = predictor.PredictInto(outputs, inputs) }))
	require.Equal(t, want, outputs)
}

func TestThreadsChangeNoPrediction(t *testing.T) {
	const width = 512
	random := irtest.NewRandom(1)
	filter := random.Uniform(width*width, -0.1, 0.1)
	model := modelOf(func(c *tensor.Context, x *tensor.Tensor) *tensor.Tensor {
		return c.Tanh(c.MatMul(x, tensor.From(c, filter, width, width)))
	}, 1, 4, width)
	inputs := [][]float32{random.Uniform(4*width, -1, 1)}
	var monitor exec.Monitor
	var profile exec.Profile
	monitor.Observe(profile.Record)
	alone := must(hone.NewPredictor(model, hone.Config{Monitor: &monitor}))(t)
	defer alone.Close()
	want := must(alone.Predict(inputs))(t)
	require.Equal(t, 1, profile.Stats().Timings[0].Calls, "by default no op is split")

	spread := must(hone.NewPredictor(model, hone.Config{Threads: 2, Monitor: &monitor}))(t)
	defer spread.Close()
	require.Equal(t, want, must(spread.Predict(inputs))(t))
	require.Equal(t, 1+min(2, runtime.GOMAXPROCS(0), runtime.NumCPU()), profile.Stats().Timings[0].Calls)
	var running sync.WaitGroup
	for range 3 {
		running.Go(func() {
			for range 20 {
				got, err := spread.Predict(inputs)
				assert.NoError(t, err)
				assert.Equal(t, want, got)
			}
		})
	}
	running.Wait()
}

func TestStreamsKeepTheirOwnState(t *testing.T) {
	predictor := must(hone.NewPredictor(openModel(t, runningSum()), hone.Config{}))(t)
	defer predictor.Close()
	first := must(predictor.NewStream())(t)
	second := must(predictor.NewStream())(t)
	ones := [][]float32{{1, 1}}
	require.Equal(t, [][]float32{{2, 4}}, must(first.Predict(ones))(t))
	require.Equal(t, [][]float32{{2, 4}}, must(second.Predict(ones))(t))
	require.Equal(t, [][]float32{{2, 2}}, must(predictor.Predict(ones))(t))
	require.Equal(t, [][]float32{{6, 8}}, must(first.Predict(ones))(t))
	first.Reset()
	require.Equal(t, [][]float32{{2, 4}}, must(first.Predict(ones))(t))
	require.NoError(t, first.Close())
	_, err := first.Predict(ones)
	require.ErrorIs(t, err, exec.ErrClosed)
}
