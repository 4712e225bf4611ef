package tests

import (
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hone/hone"
	"github.com/hone/hone/backend"
	"github.com/hone/hone/compiler"
	"github.com/hone/hone/exec"
	"github.com/hone/hone/internal/modeltest"
)

// ledger is an allocator that knows the bytes that are out.
type ledger struct {
	backend.Heap
	out atomic.Int64
}

func (l *ledger) Alloc(floats int) ([]float32, error) {
	l.out.Add(4 * int64(floats))
	return l.Heap.Alloc(floats)
}

func (l *ledger) Free(memory []float32) error {
	l.out.Add(-4 * int64(len(memory)))
	return nil
}

func TestTheAccountOfMemoryIsWhatTheAllocatorGave(t *testing.T) {
	for _, optimizer := range []hone.Optimizer{hone.Adam, hone.AutoOptimizer} {
		memory, monitor := &ledger{}, &exec.Monitor{}
		config := hone.Config{Optimizer: optimizer, Epochs: 2, Train: "last:2", Device: &backend.DeviceContext{Allocator: memory}, Monitor: monitor}
		config.Progress = func(hone.Progress) { require.Equal(t, memory.out.Load(), monitor.Memory().Used) }
		trainer, _ := fit(t, stripes().Bytes(t), config, stripeData(t, 40))
		require.Greater(t, monitor.Memory().Peak, monitor.Memory().Used, "Fit has let go of its caches")
		require.NoError(t, trainer.Close())
		require.Zero(t, memory.out.Load())
		require.Zero(t, monitor.Memory().Used)
	}

	memory, monitor := &ledger{}, &exec.Monitor{}
	config := hone.Config{Optimizer: hone.Adam, Device: &backend.DeviceContext{Allocator: memory}, Monitor: monitor}
	trainer := trainerOf(t, embedder(t, 0), config)
	must(trainer.Step([][]float32{make([]float32, 6)}, [][]float32{make([]float32, 4)}))(t)
	held, weights := monitor.Memory().Held, int64(4*(len(firstFilter)+len(secondFilter)))
	require.GreaterOrEqual(t, min(held[exec.ForWeights], held[exec.ForGradients], held[exec.ForOptimizer]/2), weights)
	require.NoError(t, trainer.Close())

	predictor := must(hone.NewPredictor(must(hone.OpenBytes(runningSum().Bytes(t)))(t), config))(t)
	must(predictor.NewStream())(t)
	require.Equal(t, memory.out.Load(), monitor.Memory().Used)
	require.NoError(t, predictor.Close())
	require.Zero(t, memory.out.Load())
	require.Zero(t, monitor.Memory().Used)
}

func TestObserversSeeCompiledTraining(t *testing.T) {
	monitor := &exec.Monitor{}
	trainer := trainerOf(t, embedder(t, 0), hone.Config{Optimizer: hone.SGD, Monitor: monitor, Threads: 1})
	x, y := [][]float32{newNet(1).uniform(3*6, -1, 1)}, [][]float32{make([]float32, 3*4)}
	want := must(trainer.Predict(x))(t)[0]

	var (
		layers   []string
		last     []float32
		sections = map[compiler.Section]bool{}
		open     int
	)
	remove := monitor.Observe(func(e exec.Event) {
		switch e.Kind {
		case exec.LayerEnded:
			layers, last = append(layers, e.Source.Name), slices.Clone(e.Values)
		case exec.OpBegan:
			open++
		case exec.OpEnded:
			open, sections[e.Section] = open-1, true
		}
	})
	must(trainer.Step(x, y))(t)
	require.Len(t, layers, 3)
	require.InDeltaSlice(t, want, last, 1e-6)
	require.Zero(t, open)
	require.True(t, sections[compiler.Forward] && sections[compiler.Loss] && sections[compiler.Backward] && sections[compiler.Finish])

	remove()
	var err error
	require.Zero(t, testing.AllocsPerRun(3, func() { _, err = trainer.Step(x, y) }))
	require.NoError(t, err)
	require.Len(t, layers, 3)
}

func TestADevicesGeneratorRepeatsDropout(t *testing.T) {
	device := &backend.DeviceContext{}
	trainer := trainerOf(t, embedder(t, 0.5), hone.Config{Optimizer: hone.SGD, Train: "last:1", LearningRate: 1e-30, Device: device})
	step := func() float64 {
		return must(trainer.Step([][]float32{newNet(1).uniform(6, -1, 1)}, [][]float32{make([]float32, 4)}))(t)
	}
	state, first := device.Generator.State(), step()
	require.NotEqual(t, first, step())
	device.Generator.Restore(state)
	require.Equal(t, first, step())
}

func TestBadDevicesAreRefused(t *testing.T) {
	for _, config := range []hone.Config{{Backends: []backend.Backend{nil}}, {Device: negatedDevice}} {
		_, err := hone.NewTrainer(embedder(t, 0), config)
		require.ErrorIs(t, err, hone.ErrConfig)
	}
}

func TestManyGoroutinesPredictOnOneModel(t *testing.T) {
	file := stripes().Bytes(t)
	x, _ := stripeArrays(16)
	want := must(newTrainer(t, file, hone.Config{}).Predict([][]float32{x.Floats}))(t)[0]
	predictor := must(hone.NewPredictor(must(hone.OpenBytes(file))(t), hone.Config{}))(t)
	var running sync.WaitGroup
	for pair := range 8 {
		running.Go(func() {
			for range 20 {
				if got, err := predictor.Predict([][]float32{x.Floats[pair*128:][:128]}); assert.NoError(t, err) {
					assert.InDeltaSlice(t, want[pair*6:][:6], got[0], 1e-6)
				}
			}
		})
	}
	running.Wait()

	_, err := predictor.Predict([][]float32{x.Floats[:65]})
	require.ErrorContains(t, err, `input "image" has shape [1 8 8 1], so 65 values are not 1 samples`)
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

// runningSum is that of twice its input.
func runningSum() *modeltest.Model {
	m := &modeltest.Model{}
	m.Output(m.Op("RNN", nil, m.Input("x", 1, 1), m.Constant("w", []int{1, 1}, 2), m.Constant("carry", []int{1, 1}, 1),
		m.Constant("bias", []int{1}, 0), m.Add(modeltest.Tensor{Shape: []int{1, 1}, Variable: true})))
	return m
}

func TestStreamsKeepTheirOwnState(t *testing.T) {
	predictor := must(hone.NewPredictor(must(hone.OpenBytes(runningSum().Bytes(t)))(t), hone.Config{}))(t)
	defer predictor.Close()
	first, second, ones := must(predictor.NewStream())(t), must(predictor.NewStream())(t), [][]float32{{1, 1}}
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
