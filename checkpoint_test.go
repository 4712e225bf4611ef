package hone_test

import (
	"bytes"
	"context"
	"math"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/hone/hone"
	"github.com/hone/hone/dataset"
	"github.com/hone/hone/internal/honetest"
	"github.com/hone/hone/internal/modeltest"
	"github.com/hone/hone/ir/irtest"
)

// embeddingTask looks up two tokens of 40, so that a step touches few rows.
func embeddingTask(t *testing.T) (*hone.Model, dataset.Dataset) {
	m := &modeltest.Model{}
	random := irtest.NewRandom(6)
	table := m.Constant("table", []int{40, 4}, random.Uniform(160, -1, 1)...)
	rows := m.Op("GATHER", nil, table, m.As(m.Input("tokens", 1, 2), "int32", 0, 0))
	m.Output(m.Op("FULLY_CONNECTED", nil, rows, m.Constant("head", []int{1, 8}, random.Uniform(8, -1, 1)...)))
	x := dataset.Array{Name: "x", Shape: []int{20, 2}}
	for i := range 40 {
		x.Ints = append(x.Ints, i*i%37)
	}
	return openModel(t, m), arrays(t, x, floatArray("y", []int{20, 1}, random.Uniform(20, -1, 1)...))
}

// resumedFit is a Fit that is stopped after each step. It has 2 epochs and batches of 8, unless config has more.
type resumedFit struct {
	model  *hone.Model
	data   dataset.Dataset
	config hone.Config
	// note is a part of one that the run must give.
	note string
}

func resumedFits(t *testing.T) map[string]resumedFit {
	float := openModel(t, stripes())
	quantized := openModel(t, quantizedStripes())
	data := stripeData(t, 21)
	twoClasses := relabelled(t, 21, 0, 1, 1)
	tuned := must(hone.OpenBytes(goodStripes(t, quantizedStripes())))(t)
	images := stripeImages(t, "across", "down")
	pixels := [2]float32{-0.3, 1.4}
	table, tokens := embeddingTask(t)
	return map[string]resumedFit{
		"default":           {float, data, hone.Config{}, ""},
		"no validation":     {float, data, hone.Config{NoValidation: true, Threads: 1}, ""},
		"adamw":             {float, data, hone.Config{Optimizer: hone.AdamW, Validation: stripeData(t, 9)}, ""},
		"int8":              {quantized, data, hone.Config{}, ""},
		"images":            {float, images, hone.Config{InputRange: pixels, Augment: hone.On}, "head: replaced"},
		"int8 images":       {quantized, images, hone.Config{InputRange: pixels}, "head: replaced"},
		"replaced head":     {float, twoClasses, hone.Config{Head: hone.ReplaceHead}, "head: replaced"},
		"absent class":      {float, twoClasses, hone.Config{}, "their rows of the head stay"},
		"int8 absent class": {tuned, twoClasses, hone.Config{}, "the head is solved"},
		"adapters":          {float, data, hone.Config{Train: "lora:2"}, ""},
		"last layers":       {float, data, hone.Config{Train: "last:2"}, ""},
		"dropout":           {stripesWithDropout(t), data, hone.Config{NoValidation: true}, ""},
		"embedding":         {table, tokens, hone.Config{Optimizer: hone.Adam}, ""},
		"back-off": {float, data, hone.Config{
			LearningRate: 1e15, NoValidation: true, Epochs: 4,
		}, "going back"},
		"one-step epochs": {float, data, hone.Config{LearningRate: 1e15, BatchSize: 32}, "going back"},
		"momentum": {float, data, hone.Config{
			Optimizer: hone.SGD, Momentum: 0.9, ClipNorm: 0.1, Schedule: hone.Cosine,
		}, ""},
		"int8 adam": {quantized, data, hone.Config{Optimizer: hone.Adam, LearningRate: 0.05, NoValidation: true}, ""},
		// Pseudo-rehearsal adds many samples, so the batches are large.
		"extended head": {float, images, hone.Config{
			InputRange: pixels, Labels: []string{"a", "b", "down"}, Train: "all", BatchSize: 64,
		}, "head: extended"},
		"early stop": {float, data, hone.Config{
			Optimizer: hone.Adam, LearningRate: 0.02, Validation: relabelled(t, 9, 1, 2, 0), Patience: 2, Epochs: 50,
		}, ""},
	}
}

func (c resumedFit) check(t *testing.T) {
	config := c.config
	config.Epochs = max(config.Epochs, 2)
	config.BatchSize = max(config.BatchSize, 8)
	want := tryFit(t, c.model, config, c.data)
	require.NoError(t, want.err)
	require.Contains(t, want.notes, c.note)
	require.Less(t, len(want.history.Epochs), 50)

	config.Checkpoint = t.TempDir()
	stops := 0
	got := tryFitUntil(t, c.model, config, c.data, 1)
	for got.err != nil {
		require.ErrorIs(t, got.err, context.Canceled)
		stops++
		got = tryFitUntil(t, c.model, config, c.data, 1)
	}
	require.GreaterOrEqual(t, stops, 2)
	require.Equal(t, want.history, got.history)
	require.True(t, bytes.Equal(want.saved, got.saved), "the models differ")

	// A finished run does nothing more, from the original model or from the one that it saved.
	files := honetest.ReadTree(t, config.Checkpoint)
	require.Len(t, files, 3, "two generations and the lock")
	for _, model := range []*hone.Model{c.model, must(hone.OpenBytes(got.saved))(t)} {
		again := tryFitUntil(t, model, config, c.data, 1)
		require.NoError(t, again.err)
		require.Equal(t, model != c.model, again.history.Unchanged)
		require.True(t, bytes.Equal(want.saved, again.saved), "a finished run has changed the model")
		require.Equal(t, files, honetest.ReadTree(t, config.Checkpoint))
	}
}

func TestAFitStoppedAtEachStepEndsTheSame(t *testing.T) {
	for name, c := range resumedFits(t) {
		t.Run(name, func(t *testing.T) {
			if testing.Short() && name != "int8" {
				t.Skip("compiles for each step")
			}
			c.check(t)
		})
	}
}

// twoOutputs is a model with a weight for each of its outputs.
func twoOutputs(t *testing.T) *hone.Model {
	m := &modeltest.Model{}
	random := irtest.NewRandom(7)
	x := m.Input("x", 1, 64)
	for _, name := range []string{"left", "right"} {
		m.Output(m.Op("FULLY_CONNECTED", nil, x, m.Constant(name, []int{1, 64}, random.Uniform(64, -0.1, 0.1)...)))
	}
	return openModel(t, m)
}

// stepAndMeddle is stripeStep, but sets the last weight after the fifth step.
func stepAndMeddle(t *testing.T, trainer *hone.Trainer) float64 {
	loss := stripeStep(t, trainer)
	if trainer.Steps() == 5 {
		weights := trainer.Weights()
		last := weights[len(weights)-1]
		values := irtest.NewRandom(1).Uniform(hone.Tensor{Shape: last.Shape}.Size(), 0, 0.1)
		require.NoError(t, trainer.SetWeight(last.Name, values))
	}
	return loss
}

// requireLoadingGoesBack saves a checkpoint, trains on, and loads it.
func requireLoadingGoesBack(t *testing.T, trainer *hone.Trainer) {
	path := filepath.Join(t.TempDir(), "steps.npz")
	want := must(trainer.Bytes())(t)
	require.NoError(t, trainer.SaveCheckpoint(path))
	nextLoss := stripeStep(t, trainer)
	stripeStep(t, trainer)
	require.NoError(t, trainer.LoadCheckpoint(path))
	require.True(t, bytes.Equal(want, must(trainer.Bytes())(t)), "the models differ")
	require.InDelta(t, nextLoss, stripeStep(t, trainer), 0)
}

func TestStepsStoppedAfterEachEndTheSame(t *testing.T) {
	float := openModel(t, stripes())
	quantized := openModel(t, quantizedStripes())
	for name, c := range map[string]struct {
		model  *hone.Model
		config hone.Config
	}{
		"default":     {float, hone.Config{}},
		"adam":        {float, hone.Config{Optimizer: hone.Adam}},
		"new classes": {float, hone.Config{Classes: []string{"a", "b", "c", "d"}, Train: "lora:2"}},
		"int8":        {quantized, hone.Config{}},
		"int8 sgd":    {quantized, hone.Config{Optimizer: hone.SGD, LearningRate: 0.3}},
		"dropout":     {stripesWithDropout(t), hone.Config{}},
		"two outputs": {twoOutputs(t), hone.Config{Optimizer: hone.Adam}},
	} {
		t.Run(name, func(t *testing.T) {
			if testing.Short() && name != "int8" {
				t.Skip("compiles for each step")
			}
			unbroken := trainerOf(t, c.model, c.config)
			config := c.config
			config.Checkpoint = t.TempDir()
			for step := range 9 {
				resumed := must(hone.NewTrainer(c.model, config))(t)
				require.Equal(t, step, resumed.Steps())
				require.InDelta(t, stepAndMeddle(t, unbroken), stepAndMeddle(t, resumed), 0, "step %d", step)
				require.True(t, bytes.Equal(must(unbroken.Bytes())(t), must(resumed.Bytes())(t)), "step %d", step)
				require.NoError(t, resumed.Close())
			}
			requireLoadingGoesBack(t, unbroken)
		})
	}
}

func TestStepsGoOnUnderAnotherMemoryLimit(t *testing.T) {
	if testing.Short() {
		t.Skip("has large samples")
	}
	const width = 1 << 18 // so that the replay buffer takes half of the limit
	m := &modeltest.Model{}
	mean := m.Op("MEAN", modeltest.Options{"keep_dims": true}, m.Input("x", 1, width), m.Ints([]int{1}, 1))
	m.Output(m.Op("FULLY_CONNECTED", nil, mean, m.Constant("w", []int{1, 1}, 1)))
	inputs := [][]float32{slices.Repeat([]float32{1}, 10*width)}
	targets := [][]float32{make([]float32, 10)}

	config := hone.Config{Checkpoint: t.TempDir(), BatchSize: 12, Threads: 1}
	lastLoss := math.Inf(1)
	for _, limit := range []int64{0, 64 << 20, 0} {
		config.MemoryLimit = limit
		trainer := newTrainer(t, m.Bytes(t), config)
		loss := must(trainer.Step(inputs, targets))(t)
		require.Less(t, loss, lastLoss)
		lastLoss = loss
		require.NoError(t, trainer.Close())
	}
}

func TestAnotherRunsCheckpointIsRefused(t *testing.T) {
	model := openModel(t, stripes())
	data := stripeData(t, 21)
	base := hone.Config{Checkpoint: t.TempDir(), Epochs: 3}
	require.ErrorIs(t, tryFitUntil(t, model, base, data, 1).err, context.Canceled)
	files := honetest.ReadTree(t, base.Checkpoint)
	for _, c := range []struct {
		change  func(*hone.Config)
		message string
	}{
		{func(c *hone.Config) { c.Optimizer = hone.Adam }, "fit: its optimizer is auto, and this run's is adam. "},
		{func(c *hone.Config) { c.Seed = 7 }, "its seed is not set, and this run's is 7"},
		{func(c *hone.Config) { c.Train = "head" }, "its choice of weights is all, and this run's is head"},
		{func(c *hone.Config) { c.Head = hone.ReplaceHead }, "its head is auto, and this run's is replace"},
		{func(c *hone.Config) { c.Validation = data }, "its validation split is 0.1, and this run's is not"},
		{func(c *hone.Config) { c.Epochs = 2 }, "a run of 3 epochs, and this one has only 2"},
		{func(c *hone.Config) {
			c.BatchSize = 4
			c.LearningRate = 0.5
		}, "its batch size is 16, and this run's is 4; its learn"},
	} {
		config := base
		c.change(&config)
		require.ErrorContains(t, tryFit(t, model, config, data).err, c.message)
	}
	x, y := stripeArrays(21)
	x.Floats[700] += 1e-6
	require.ErrorContains(t, tryFit(t, model, base, arrays(t, x, y)).err, "its data is 21 samples with the digest")
	require.ErrorContains(t, tryFit(t, model, base, stripeData(t, 22)).err, "this run's is 22 samples")
	require.ErrorContains(t, tryFit(t, openModel(t, quantizedStripes()), base, data).err, "another model")

	trainer := must(hone.NewTrainer(model, base))(t)
	_, err := hone.NewTrainer(model, base)
	require.ErrorContains(t, err, "another training run is using")
	_, err = trainer.Step(stripeBatch(21))
	require.ErrorContains(t, err, "that of a Fit")
	require.NoError(t, trainer.SetWeight("head bias", []float32{1, 2, 3}))
	_, err = trainer.Fit(t.Context(), data)
	require.ErrorContains(t, err, "other weights")
	require.NoError(t, trainer.Close())
	require.Equal(t, files, honetest.ReadTree(t, base.Checkpoint))
}

func TestACheckpointKnowsItsValidationDataAndDataThatIsNotFixed(t *testing.T) {
	model := openModel(t, stripes())
	data := &countedReads{Dataset: stripeData(t, 21)}
	config := hone.Config{Checkpoint: t.TempDir(), Validation: stripeData(t, 6)}
	require.ErrorIs(t, tryFitUntil(t, model, config, data, 1).err, context.Canceled)

	otherLabels := &countedReads{Dataset: relabelled(t, 21, 1, 0, 2)}
	require.ErrorContains(t, tryFit(t, model, config, otherLabels).err, "its data is")
	config.Validation = stripeData(t, 7)
	require.ErrorContains(t, tryFit(t, model, config, data).err, "its validation data is 6 samples")
}

func TestACheckpointOfStepsServesOnlyTheSameSteps(t *testing.T) {
	model := openModel(t, stripes())
	config := hone.Config{Checkpoint: t.TempDir()}
	trainer := must(hone.NewTrainer(model, config))(t)
	stripeStep(t, trainer)
	require.NoError(t, trainer.Close())

	require.ErrorContains(t, tryFit(t, model, config, stripeData(t, 21)).err, "of a run of Steps")
	config.Train = "head"
	_, err := hone.NewTrainer(model, config)
	require.ErrorContains(t, err, "its choice of weights")
}

func TestMoreEpochsGoOnFromEitherModel(t *testing.T) {
	data := relabelled(t, 21, 0, 1, 1)
	for _, savedInPlace := range []bool{false, true} {
		config := hone.Config{
			Checkpoint:   t.TempDir(),
			Epochs:       2,
			Head:         hone.ReplaceHead,
			Classes:      []string{"a", "b"},
			Optimizer:    hone.Adam,
			LearningRate: 0.01,
		}
		model := openModel(t, stripes())
		first := tryFit(t, model, config, data)
		if savedInPlace {
			model = must(hone.OpenBytes(first.saved))(t)
		}

		config.Epochs = 5
		require.ErrorIs(t, tryFitUntil(t, model, config, data, 1).err, context.Canceled)
		more := tryFit(t, model, config, data)
		require.NoError(t, more.err)
		require.Len(t, more.history.Epochs, 5)
		require.Equal(t, first.history.Epochs, more.history.Epochs[:2])
		require.Less(t, more.history.Epochs[2].Train.Loss, first.history.Epochs[1].Train.Loss)
		require.Equal(t, more.saved, tryFit(t, must(hone.OpenBytes(more.saved))(t), config, data).saved)
	}
}

func TestAProgramThatSetsWeightsAndSavesInPlaceCanRunTwice(t *testing.T) {
	config := hone.Config{Checkpoint: t.TempDir(), Epochs: 1}
	run := func(file []byte) []byte {
		trainer := newTrainer(t, file, config)
		require.NoError(t, trainer.SetWeight("head", make([]float32, 48)))
		must(trainer.Fit(t.Context(), stripeData(t, 21)))(t)
		defer func() { require.NoError(t, trainer.Close()) }()
		return must(trainer.Bytes())(t)
	}
	tuned := run(stripes().Bytes(t))
	require.Equal(t, tuned, run(tuned))
}

func TestADamagedGenerationFallsBack(t *testing.T) {
	model := openModel(t, stripes())
	data := stripeData(t, 21)
	config := hone.Config{Epochs: 3}
	want := tryFit(t, model, config, data)

	config.Checkpoint = t.TempDir()
	config.CheckpointEvery = 1
	require.ErrorIs(t, tryFitUntil(t, model, config, data, 4).err, context.Canceled)
	newest := slices.Max(must(filepath.Glob(filepath.Join(config.Checkpoint, "*.npz")))(t))
	content := must(os.ReadFile(newest))(t)
	content[len(content)/2] ^= 1
	require.NoError(t, os.WriteFile(newest, content, 0o600))
	got := tryFit(t, model, config, data)
	require.Contains(t, got.notes, filepath.Base(newest)+": the file is damaged")
	require.Equal(t, want.saved, got.saved)
}

func TestPreparingAloneLeavesTheDirectoryFree(t *testing.T) {
	model := openModel(t, stripes())
	config := hone.Config{Checkpoint: t.TempDir(), Epochs: 1}
	trainer := trainerOf(t, model, config)
	require.NoError(t, trainer.Prepare(stripeBatch(4)))
	require.NoError(t, trainer.Close())
	require.NoError(t, tryFit(t, model, config, stripeData(t, 20)).err)
}

// Nothing has been replayed yet, so there are no samples to calibrate on again.
func TestLoadingACheckpointKeepsTheCalibratedRanges(t *testing.T) {
	trainer, _ := fit(t, quantizedStripes().Bytes(t), hone.Config{}, stripeData(t, 60))
	require.NoError(t, trainer.Prepare(stripeBatch(4)))
	steps, weights := filepath.Join(t.TempDir(), "steps.npz"), filepath.Join(t.TempDir(), "weights.npz")
	exported := func() []byte {
		require.NoError(t, trainer.ExportWeights(weights))
		return must(os.ReadFile(weights))(t)
	}
	require.NoError(t, trainer.SaveCheckpoint(steps))
	want := exported()
	require.NoError(t, trainer.LoadCheckpoint(steps))
	require.Equal(t, want, exported())
}
