package tests

import (
	"context"
	"errors"
	"math"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/hone/hone"
	"github.com/hone/hone/dataset"
	"github.com/hone/hone/internal/modeltest"
	"github.com/hone/hone/tflite"
)

// stripes is a CNN for 8x8 images in three classes.
func stripes() *modeltest.Model {
	m, n := &modeltest.Model{}, newNet(3)
	weight := func(name string, scale float32, shape ...int) int {
		return m.Constant(name, shape, n.uniform(hone.Tensor{Shape: shape}.Size(), -scale, scale)...)
	}
	options := modeltest.Options{"padding": "SAME", "stride_w": 1, "stride_h": 1, "fused_activation": "RELU"}
	x := m.Op("CONV_2D", options, m.Input("image", 1, 8, 8, 1), weight("first", 0.6, 16, 3, 3, 1), weight("first bias", 0.1, 16))
	x = m.Op("CONV_2D", options, x, weight("second", 0.15, 16, 3, 3, 16), weight("second bias", 0.1, 16))
	x = m.Op("FULLY_CONNECTED", nil, m.Op("MEAN", nil, x, m.Ints([]int{2}, 1, 2)), weight("head", 0.3, 3, 16), weight("head bias", 0.1, 3))
	m.Output(m.Op("SOFTMAX", modeltest.Options{"beta": 1}, x))
	return m
}

// stripeArrays has noisy images with horizontal stripes, vertical ones, or none.
func stripeArrays(count int) (x, y dataset.Array) {
	x = dataset.Array{Name: "x", Shape: []int{count, 8, 8, 1}, Floats: newNet(4).uniform(count*64, -0.3, 0.3)}
	y = dataset.Array{Name: "y", Shape: []int{count}, Ints: make([]int, count)}
	for i := range x.Floats {
		y.Ints[i/64] = i / 64 % 3
		x.Floats[i] += float32([]int{i / 8 % 2, i % 2, 0}[i/64%3])
	}
	return x, y
}

func arrays(t *testing.T, list ...dataset.Array) dataset.Dataset {
	data, err := dataset.FromArrays(list...)
	require.NoError(t, err)
	return data
}

func stripeData(t *testing.T, count int) dataset.Dataset {
	x, y := stripeArrays(count)
	return arrays(t, x, y)
}

func newTrainer(t *testing.T, file []byte, config hone.Config) *hone.Trainer {
	model, err := hone.OpenBytes(file)
	require.NoError(t, err)
	trainer, err := hone.NewTrainer(model, config)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, trainer.Close()) })
	return trainer
}

func fit(t *testing.T, file []byte, config hone.Config, data dataset.Dataset) (*hone.Trainer, hone.History) {
	trainer := newTrainer(t, file, config)
	history, err := trainer.Fit(t.Context(), data)
	require.NoError(t, err)
	return trainer, history
}

// must(f())(t) is f's result, which may not come with an error.
func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		require.NoError(t, err)
		return value
	}
}

func floats(ints []int) []float32 {
	values := make([]float32, len(ints))
	for i, x := range ints {
		values[i] = float32(x)
	}
	return values
}

func TestEachOptimizerLearnsAndSaves(t *testing.T) {
	file, data := stripes().Bytes(t), stripeData(t, 50)
	for _, config := range []hone.Config{
		{LearningRate: 0.02}, {Optimizer: hone.SGD, LearningRate: 0.1, Momentum: 0.8},
		{Optimizer: hone.Adam, LearningRate: 0.01}, {Optimizer: hone.AdamW, LearningRate: 0.01},
	} {
		trainer, history := fit(t, file, config, data)
		require.Len(t, history.Epochs, 10)
		require.Equal(t, 45, history.Epochs[0].Train.Samples, "a short last batch trains")
		require.Equal(t, 5, history.Epochs[0].Validation.Samples)
		tuned := must(trainer.Evaluate(t.Context(), data))(t)
		require.Greater(t, tuned.Accuracy, 0.95, config.Optimizer)

		path := filepath.Join(t.TempDir(), "tuned.tflite")
		require.NoError(t, trainer.Save(path))
		saved := must(newTrainer(t, must(os.ReadFile(path))(t), hone.Config{}).Evaluate(t.Context(), data))(t)
		require.InDelta(t, tuned.Loss, saved.Loss, 1e-6)
	}
}

func TestUntrainedModelSavesIdentically(t *testing.T) {
	file := stripes().Bytes(t)
	require.Equal(t, file, must(newTrainer(t, file, hone.Config{}).Bytes())(t))
	frozen, _ := fit(t, file, hone.Config{Train: "last:0", Epochs: 2}, stripeData(t, 9))
	require.Equal(t, file, must(frozen.Bytes())(t))
	// The weights go into the kernels' layout and back.
	still, _ := fit(t, file, hone.Config{Optimizer: hone.SGD, LearningRate: 1e-30, Epochs: 1}, stripeData(t, 9))
	require.Equal(t, file, must(still.Bytes())(t))
}

func TestLastLayersAloneChange(t *testing.T) {
	file := stripes().Bytes(t)
	before := newTrainer(t, file, hone.Config{})
	after, _ := fit(t, file, hone.Config{Train: "last:2", Epochs: 3}, stripeData(t, 20))
	var changed []string
	for _, weight := range after.Weights() {
		if !slices.Equal(must(before.Weight(weight.Name))(t), must(after.Weight(weight.Name))(t)) {
			require.True(t, weight.Trains)
			changed = append(changed, weight.Name)
		}
	}
	require.Equal(t, []string{"second", "second bias", "head", "head bias"}, changed)
	require.ErrorContains(t, after.SetWeight("first bias", make([]float32, 16)), "frozen")
}

func TestSharedBuffersPartAndTiedWeightsStayTied(t *testing.T) {
	m := &modeltest.Model{}
	tensor := modeltest.Tensor{Name: "a", Shape: []int{1, 1}, Data: []float32{1}, Buffer: "both"}
	tied := m.Add(tensor)
	tensor.Name = "b"
	x := m.Input("x", 1, 1)
	for _, weight := range []int{tied, m.Add(tensor), tied} {
		x = m.Op("FULLY_CONNECTED", nil, x, weight)
	}
	m.Output(x)
	trainer := newTrainer(t, m.Bytes(t), hone.Config{Optimizer: hone.SGD, LearningRate: 0.125})
	// The loss is (a*b*a)^2, whose gradients are 4 and 2.
	require.InDelta(t, 1, must(trainer.Step([][]float32{{1}}, [][]float32{{0}}))(t), 0)
	saved := newTrainer(t, must(trainer.Bytes())(t), hone.Config{})
	require.Len(t, saved.Weights(), 2)
	require.Equal(t, []float32{0.5}, must(saved.Weight("a"))(t))
	require.Equal(t, []float32{0.75}, must(saved.Weight("b"))(t))
	require.Equal(t, [][]float32{{0.1875}}, must(saved.Predict([][]float32{{1}}))(t))
}

func TestSetWeightBeforeAndDuringTraining(t *testing.T) {
	trainer := newTrainer(t, stripes().Bytes(t), hone.Config{})
	x, y := stripeArrays(1)
	for _, odds := range []float64{2, 6} {
		require.NoError(t, trainer.SetWeight("head", make([]float32, 48)))
		require.NoError(t, trainer.SetWeight("head bias", []float32{float32(math.Log(odds)), 0, 0}))
		require.InDelta(t, odds/(odds+2), must(trainer.Predict([][]float32{x.Floats}))(t)[0][0], 1e-6)
		require.InDelta(t, -math.Log(odds/(odds+2)), must(trainer.Step([][]float32{x.Floats}, [][]float32{floats(y.Ints)}))(t), 1e-6)
	}
	require.ErrorContains(t, trainer.SetWeight("head", []float32{1}), "[3,16]")
	require.ErrorContains(t, trainer.SetWeight("tail", nil), `no weight "tail"`)
}

func TestStepAllocatesNothing(t *testing.T) {
	for _, config := range []hone.Config{{BatchSize: 32}, {BatchSize: 1}, {BatchSize: 32, Threads: 1, Train: "last:1"}} {
		x, y := stripeArrays(config.BatchSize)
		config.Optimizer = hone.Adam
		trainer, inputs, targets := newTrainer(t, stripes().Bytes(t), config), [][]float32{x.Floats}, [][]float32{floats(y.Ints)}
		var err error
		require.Zero(t, testing.AllocsPerRun(10, func() { _, err = trainer.Step(inputs, targets) }))
		require.NoError(t, err)
	}
}

func TestDefaultStepAllocatesOnlyToMeasure(t *testing.T) {
	x, y := stripeArrays(1)
	trainer, inputs, targets := newTrainer(t, stripes().Bytes(t), hone.Config{}), [][]float32{x.Floats}, [][]float32{floats(y.Ints)}
	for range 64 {
		must(trainer.Step(inputs, targets))(t)
	}
	var err error
	require.Zero(t, testing.AllocsPerRun(1, func() {
		for range 30 {
			_, err = trainer.Step(inputs, targets)
		}
	}))
	require.NoError(t, err)
}

func TestThreadsChangeOnlyRounding(t *testing.T) {
	file, data := stripes().Bytes(t), stripeData(t, 37)
	var want hone.History
	for threads := 1; threads <= 4; threads++ {
		config := hone.Config{Threads: threads, Epochs: 2, Optimizer: hone.SGD}
		first, history := fit(t, file, config, data)
		again, _ := fit(t, file, config, data)
		require.Equal(t, must(first.Bytes())(t), must(again.Bytes())(t), "a run repeats bit for bit")
		if threads == 1 {
			want = history
		}
		require.InEpsilon(t, want.Epochs[1].Train.Loss, history.Epochs[1].Train.Loss, 1e-5)
	}
}

func TestBestEpochIsKept(t *testing.T) {
	// The validation labels are wrong, so the better the model learns the worse it scores.
	x, y := stripeArrays(12)
	y.Ints = append(y.Ints[1:], 0)
	validation := arrays(t, x, y)
	trainer, history := fit(t, stripes().Bytes(t), hone.Config{Validation: validation, Optimizer: hone.Adam, LearningRate: 0.01}, stripeData(t, 30))
	require.Less(t, history.Kept, 5)
	require.InDelta(t, history.Epochs[history.Kept-1].Validation.Loss, must(trainer.Evaluate(t.Context(), validation))(t).Loss, 0)
	for _, epoch := range history.Epochs {
		require.GreaterOrEqual(t, epoch.Validation.Loss, history.Epochs[history.Kept-1].Validation.Loss)
	}
}

// watched counts the reads of a data set's first field.
type watched struct {
	dataset.Dataset
	fixed bool
	reads atomic.Int64
}

func (w *watched) Fixed() bool { return w.fixed }

func (w *watched) Read(field, sample int, dst []float32) error {
	if field == 0 {
		w.reads.Add(1)
	}
	return w.Dataset.Read(field, sample, dst)
}

func TestOnlyFixedDataIsCached(t *testing.T) {
	file, config := stripes().Bytes(t), hone.Config{Train: "last:1", Epochs: 3, Optimizer: hone.Adam, NoValidation: true}
	fixed, augmented := &watched{Dataset: stripeData(t, 20), fixed: true}, &watched{Dataset: stripeData(t, 20)}
	cached, _ := fit(t, file, config, fixed)
	uncached, _ := fit(t, file, config, augmented)
	// Fixed data is read to check it and to fill the cache; the other in each epoch, and for the batch that is scored after it.
	require.Equal(t, []int64{2 * 20, 3 * (20 + 16)}, []int64{fixed.reads.Load(), augmented.reads.Load()})
	require.Equal(t, must(uncached.Bytes())(t), must(cached.Bytes())(t))
}

func TestTargetForms(t *testing.T) {
	trainer := newTrainer(t, stripes().Bytes(t), hone.Config{})
	x, y := stripeArrays(3)
	want := must(trainer.Evaluate(t.Context(), arrays(t, x, y)))(t)
	x.Name, x.Shape = "image", []int{3, 1, 8, 8}
	for _, y := range []dataset.Array{
		{Name: "y0", Shape: []int{3, 1}, Floats: []float32{0, 1, 2}},
		{Name: "SOFTMAX_4", Shape: []int{3, 3}, Ints: []int{1, 0, 0, 0, 1, 0, 0, 0, 1}},
	} {
		require.Equal(t, want, must(trainer.Evaluate(t.Context(), arrays(t, x, y)))(t))
	}
}

func TestSeveralOutputsAndAutoencoding(t *testing.T) {
	m := &modeltest.Model{}
	x := m.Op("FULLY_CONNECTED", nil, m.Input("x", 1, 2), m.Constant("w", []int{2, 2}, 2, 0, 0, 2))
	m.Output(x, m.Op("LOGISTIC", nil, x))
	trainer := newTrainer(t, m.Bytes(t), hone.Config{})
	array := func(name string, values ...float32) dataset.Array {
		return dataset.Array{Name: name, Shape: []int{1, 2}, Floats: values}
	}
	input, entropy := array("x", 0, 1), (math.Log(2)-math.Log(logistic(2)))/2
	for want, data := range map[float64]dataset.Dataset{
		0.5:         arrays(t, input),
		entropy:     arrays(t, input, array("y1", 0, 1)),
		2 + entropy: arrays(t, input, array("y0", 0, 0), array("y1", 0, 1)),
	} {
		require.InDelta(t, want, must(trainer.Evaluate(t.Context(), data))(t).Loss, 1e-6)
	}
	_, err := trainer.Evaluate(t.Context(), arrays(t, input, array("y1", 0, 255)))
	require.ErrorContains(t, err, "from 0 to 1")
	_, err = trainer.Evaluate(t.Context(), arrays(t, input, array("Y", 0, 1)))
	require.ErrorContains(t, err, `no targets: name their array y0 (the data has "x", "Y")`)
}

func TestBadDataIsNamed(t *testing.T) {
	x, y := stripeArrays(4)
	for message, data := range map[string][]dataset.Array{
		`array "x" has samples of shape [4,16], but input "image" has shape [1,8,8,1]`:    {{Name: "x", Shape: []int{4, 4, 16}, Floats: x.Floats}, y},
		`array "y" has samples of shape [2], but output "SOFTMAX_4" has shape [1,3]`:      {x, {Name: "y", Shape: []int{4, 2}, Ints: make([]int, 8)}},
		`array "y", sample 2: 3 is not a class number; the model has classes 0 to 2`:      {x, {Name: "y", Shape: []int{4}, Ints: []int{0, 1, 3, 0}}},
		`there are no targets: name their array y (the data has "x", "labels")`:           {x, {Name: "labels", Shape: y.Shape, Ints: y.Ints}},
		`the data has no array for input "image": name it x (the data has "pixels", "y")`: {{Name: "pixels", Shape: x.Shape, Floats: x.Floats}, y},
	} {
		_, err := newTrainer(t, stripes().Bytes(t), hone.Config{}).Fit(t.Context(), arrays(t, data...))
		require.EqualError(t, err, message)
	}
	_, err := newTrainer(t, stripes().Bytes(t), hone.Config{}).Step([][]float32{x.Floats[:65]}, [][]float32{{0}})
	require.ErrorContains(t, err, "[1,8,8,1]")
}

func TestAMissingOpIsNamed(t *testing.T) {
	m := &modeltest.Model{}
	m.Output(m.Op("CUSTOM:Blur", nil, m.Op("WHERE", nil, m.Op("RELU", nil, m.Op("WHERE", nil, m.Input("x", 1, 2))))))
	_, err := hone.NewTrainer(must(hone.OpenBytes(m.Bytes(t)))(t), hone.Config{})
	missing, ok := errors.AsType[*tflite.UnsupportedOpError](err)
	require.True(t, ok, err)
	require.Equal(t, "WHERE", missing.Op)
}

func TestBadSettings(t *testing.T) {
	model := must(hone.OpenBytes(stripes().Bytes(t)))(t)
	for _, config := range []hone.Config{
		{Epochs: -1}, {BatchSize: -1}, {Threads: -1}, {Optimizer: "lion"}, {LearningRate: math.NaN()}, {Momentum: 0.9},
		{WeightDecay: -1}, {Loss: "hinge"}, {Train: "last:"}, {ValidationSplit: 1}, {NoValidation: true, ValidationSplit: 0.2}, {ISA: "mmx"},
	} {
		_, err := hone.NewTrainer(model, config)
		require.ErrorIs(t, err, hone.ErrConfig, "%+v", config)
	}
}

func TestDivergenceStopsTraining(t *testing.T) {
	trainer := newTrainer(t, stripes().Bytes(t), hone.Config{Optimizer: hone.SGD, LearningRate: 1e30})
	_, err := trainer.Fit(t.Context(), stripeData(t, 50))
	require.ErrorContains(t, err, "at step 2: lower the learning rate")
	for _, noValidation := range []bool{false, true} {
		config := hone.Config{Optimizer: hone.SGD, LearningRate: 1e30, Epochs: 1, NoValidation: noValidation}
		_, err = newTrainer(t, stripes().Bytes(t), config).Fit(t.Context(), stripeData(t, 16))
		require.ErrorContains(t, err, "after the update at step 1")
	}
}

func TestClosingScoreIsOfTheRoundedWeights(t *testing.T) {
	m := &modeltest.Model{}
	filter := m.Add(modeltest.Tensor{Name: "w", Type: "int8", Shape: []int{1, 2}, Data: []float32{127, 0}, Scales: []float32{1}})
	m.Output(m.Op("FULLY_CONNECTED", nil, m.Input("x", 1, 2), filter))
	data := arrays(t, dataset.Array{Name: "x", Shape: []int{1, 2}, Floats: []float32{0, 1}}, dataset.Array{Name: "y", Shape: []int{1}, Floats: []float32{3}})
	// One step takes the second weight to 1.2, which is stored as 1.
	trainer, history := fit(t, m.Bytes(t), hone.Config{Optimizer: hone.SGD, LearningRate: 0.2, Epochs: 1, Validation: data}, data)
	require.InDelta(t, 1.8*1.8, history.Epochs[0].Validation.Loss, 1e-5)
	require.InDelta(t, 4, history.Saved.Loss, 0)
	require.InDelta(t, 4, must(newTrainer(t, must(trainer.Bytes())(t), hone.Config{}).Evaluate(t.Context(), data))(t).Loss, 0)
	require.InDeltaSlice(t, []float32{127, 1.2}, must(trainer.Weight("w"))(t), 1e-6, "the masters keep their precision")
}

func TestCancelAndClose(t *testing.T) {
	goroutines, steps := runtime.NumGoroutine(), 0
	ctx, cancel := context.WithCancel(t.Context())
	var trainer *hone.Trainer
	trainer = newTrainer(t, stripes().Bytes(t), hone.Config{Progress: func(hone.Progress) {
		require.Error(t, trainer.Close())
		steps++
		cancel()
	}})
	_, err := trainer.Fit(ctx, stripeData(t, 50))
	require.ErrorIs(t, err, context.Canceled)
	require.Equal(t, 1, steps)
	require.NoError(t, trainer.Close())
	_, err = trainer.Evaluate(t.Context(), stripeData(t, 3))
	require.ErrorIs(t, err, hone.ErrClosed)
	require.ErrorIs(t, trainer.Save(filepath.Join(t.TempDir(), "never")), hone.ErrClosed)
	for runtime.NumGoroutine() > goroutines { // a leak times the test out
		runtime.Gosched()
	}
}

func TestMemoryLimit(t *testing.T) {
	file, data := stripes().Bytes(t), stripeData(t, 40)
	config := hone.Config{Epochs: 2, Optimizer: hone.SGD, BatchSize: 32, MemoryLimit: 1}
	_, err := newTrainer(t, file, config).Fit(t.Context(), data)
	tight, ok := errors.AsType[*hone.MemoryError](err)
	require.True(t, ok, err)

	config.MemoryLimit = tight.Least
	lean, leanHistory := fit(t, file, config, data)
	config.MemoryLimit = 0
	ample, history := fit(t, file, config, data)
	require.LessOrEqual(t, must(lean.Usage())(t).Peak, tight.Least)
	require.Greater(t, must(ample.Usage())(t).Peak, must(lean.Usage())(t).Peak)
	require.InEpsilon(t, history.Epochs[1].Train.Loss, leanHistory.Epochs[1].Train.Loss, 1e-5)
}
