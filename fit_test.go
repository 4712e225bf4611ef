package hone_test

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/hone/hone"
	"github.com/hone/hone/dataset"
)

func TestEachOptimizerLearnsAndSaves(t *testing.T) {
	data := stripeData(t, 50)
	for _, config := range []hone.Config{
		{LearningRate: 0.02, Epochs: 10},
		{Optimizer: hone.SGD, LearningRate: 0.1, Momentum: 0.8},
		{Optimizer: hone.Adam, LearningRate: 0.01},
		{Optimizer: hone.AdamW, LearningRate: 0.01},
	} {
		trainer, history := fit(t, stripes().Bytes(t), config, data)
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

func TestThreadsChangeOnlyRounding(t *testing.T) {
	file := stripes().Bytes(t)
	data := stripeData(t, 37)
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

// wrongLabels is data on which a model scores the worse, the better it has learnt stripeData.
func wrongLabels(t *testing.T) dataset.Dataset { return relabelled(t, 12, 1, 2, 0) }

func TestBestEpochIsKept(t *testing.T) {
	config := hone.Config{Validation: wrongLabels(t), Optimizer: hone.Adam, LearningRate: 0.01}
	trainer, history := fit(t, stripes().Bytes(t), config, stripeData(t, 30))
	require.Less(t, history.Kept, 5)
	best := history.Epochs[history.Kept-1].Validation.Loss
	require.InDelta(t, best, must(trainer.Evaluate(t.Context(), config.Validation))(t).Loss, 0)
	for _, epoch := range history.Epochs {
		require.GreaterOrEqual(t, epoch.Validation.Loss, best)
	}
}

func TestFitStopsEarlyAndSaysThatItGotNoBetter(t *testing.T) {
	config := hone.Config{Validation: wrongLabels(t), Epochs: 60, Patience: 3}
	_, history := fit(t, stripes().Bytes(t), config, stripeData(t, 30))
	require.Less(t, len(history.Epochs), 30)
	require.False(t, history.Improved())
}

func TestTheValidationSplitIsStratified(t *testing.T) {
	_, history := fit(t, stripes().Bytes(t), hone.Config{}, stripeData(t, 90))
	require.True(t, history.Improved())
	labels := map[int]int{}
	for _, outcome := range history.Outcomes {
		labels[outcome.Wanted]++
	}
	require.Equal(t, map[int]int{0: 3, 1: 3, 2: 3}, labels)
}

func TestOnlyFixedDataIsCached(t *testing.T) {
	const samples, epochs, batch = 20, 3, 16
	const scored = 2 * samples // before and after training, in the place of validation data
	config := hone.Config{Train: "last:1", Epochs: epochs, Optimizer: hone.Adam, NoValidation: true}

	fixed := &countedReads{Dataset: stripeData(t, samples), fixed: true}
	cached, _ := fit(t, stripes().Bytes(t), config, fixed)
	require.EqualValues(t, scored+2*samples, fixed.reads.Load(), "once to validate it, and once to fill the cache")

	augmented := &countedReads{Dataset: stripeData(t, samples)}
	uncached, _ := fit(t, stripes().Bytes(t), config, augmented)
	require.EqualValues(t, scored+epochs*(samples+batch)+samples, augmented.reads.Load(),
		"each epoch, a batch after it, and once for the class statistics")
	require.Equal(t, must(uncached.Bytes())(t), must(cached.Bytes())(t))
}

func TestBadDataIsNamed(t *testing.T) {
	x, y := stripeArrays(4)
	for _, c := range []struct {
		inputs, targets dataset.Array
		message         string
	}{
		{
			floatArray("x", []int{4, 4, 16}, x.Floats...), y,
			`array "x" has samples of shape [4,16], but input "image" has shape [1,8,8,1]`,
		},
		{
			x, dataset.Array{Name: "y", Shape: []int{4, 2}, Ints: make([]int, 8)},
			`array "y" has samples of shape [2], but output "SOFTMAX_4" has shape [1,3]`,
		},
		{
			x, dataset.Array{Name: "y", Shape: []int{4}, Ints: []int{0, 1, 3, 0}},
			`array "y", sample 2: 3 is not a class index; the model has classes 0 to 2`,
		},
		{
			x, dataset.Array{Name: "labels", Shape: y.Shape, Ints: y.Ints},
			`there are no targets: name their array y (the data has "x", "labels")`,
		},
		{
			floatArray("pixels", x.Shape, x.Floats...), y,
			`the data has no array for input "image": name it x (the data has "pixels", "y")`,
		},
	} {
		require.EqualError(t, fitError(t, stripes().Bytes(t), hone.Config{}, arrays(t, c.inputs, c.targets)), c.message)
	}
	_, err := newTrainer(t, stripes().Bytes(t), hone.Config{}).Step([][]float32{x.Floats[:65]}, [][]float32{{0}})
	require.ErrorContains(t, err, "[1,8,8,1]")
}

func TestClassWeightsDecideWhatAnUnclearSampleGets(t *testing.T) {
	labels := slices.Concat(make([]int, 90), slices.Repeat([]int{1}, 10))
	x := floatArray("x", []int{100, 1}, make([]float32, 100)...)
	data := arrays(t, x, dataset.Array{Name: "y", Shape: []int{100}, Ints: labels})
	for _, c := range []struct {
		config hone.Config
		// rare is the probability that the rare class should get.
		rare float64
	}{
		{hone.Config{}, 0.5},
		{hone.Config{Balance: hone.Off}, 0.1},
		{hone.Config{Optimizer: hone.SGD, LearningRate: 1}, 0.1},
		{hone.Config{Optimizer: hone.SGD, LearningRate: 1, ClassWeights: []float64{1, 3}}, 0.25},
	} {
		c.config.NoValidation = true
		c.config.BatchSize = 100
		c.config.Epochs = 50
		trainer, _ := fit(t, twoScores(1, 1).Bytes(t), c.config, data)
		require.InDelta(t, c.rare, must(trainer.Predict([][]float32{{0}}))(t)[0][1], 0.01, "%+v", c.config)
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

func TestTheDefaultRecipeBacksOffAfterDivergence(t *testing.T) {
	data := stripeData(t, 50)
	got := tryFit(t, openModel(t, stripes()), hone.Config{LearningRate: 1e15}, data)
	require.NoError(t, got.err)
	require.Contains(t, got.notes, "going back to the best weights")
	saved := newTrainer(t, got.saved, hone.Config{})
	require.Less(t, must(saved.Evaluate(t.Context(), data))(t).Loss, got.history.Before.Loss)
}

func TestTheFinalScoreIsOfTheRoundedWeights(t *testing.T) {
	data := arrays(t, floatArray("x", []int{1, 2}, 0, 1), floatArray("y", []int{1}, 3))
	// One step takes the second weight to 1.2, which is stored as 1.
	config := hone.Config{Optimizer: hone.SGD, LearningRate: 0.2, Epochs: 1, Validation: data}
	trainer, history := fit(t, int8Line().Bytes(t), config, data)
	require.InDelta(t, 1.8*1.8, history.Epochs[0].Validation.Loss, 1e-5)
	require.InDelta(t, 4, history.Saved.Loss, 0)
	require.InDelta(t, 4, must(savedCopy(t, trainer).Evaluate(t.Context(), data))(t).Loss, 0)
	require.InDeltaSlice(t, []float32{127, 1.2}, must(trainer.Weight("w"))(t), 1e-6, "master weights are not rounded")
}
