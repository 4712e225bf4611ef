package hone_test

import (
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/hone/hone"
	"github.com/hone/hone/dataset"
	"github.com/hone/hone/internal/checkpoint"
	"github.com/hone/hone/internal/honetest"
	"github.com/hone/hone/internal/modeltest"
)

const fingerprintArray, rangesArray = "hone/fingerprint", "hone/ranges"

// weightFile is the content of a file of weights.
type weightFile []dataset.Array

func (f weightFile) importInto(t *testing.T, trainer *hone.Trainer) error {
	path := filepath.Join(t.TempDir(), "weights.npz")
	honetest.WriteFile(t, path, honetest.NPZ(t, f...))
	return trainer.ImportWeights(path)
}

// trainer returns a new trainer that has imported these weights.
func (f weightFile) trainer(t *testing.T, model []byte, config hone.Config) *hone.Trainer {
	trainer := newTrainer(t, model, config)
	require.NoError(t, f.importInto(t, trainer))
	return trainer
}

// trained returns the weights after a Fit that starts from these.
func (f weightFile) trained(t *testing.T, model []byte, config hone.Config, data dataset.Dataset) weightFile {
	board := f.trainer(t, model, config)
	must(board.Fit(t.Context(), data))(t)
	return exported(t, board)
}

func (f weightFile) names() (names []string) {
	for _, a := range f {
		names = append(names, a.Name)
	}
	return names
}

func (f weightFile) array(name string) *dataset.Array { return &f[slices.Index(f.names(), name)] }

func exported(t *testing.T, trainer *hone.Trainer) (list weightFile) {
	path := filepath.Join(t.TempDir(), "weights.npz")
	require.NoError(t, trainer.ExportWeights(path))
	file := must(checkpoint.ReadFile(path))(t)
	for _, a := range file.Arrays() {
		values := make([]float32, hone.Tensor{Shape: a.Shape}.Size())
		require.NoError(t, file.Read(a.Name, values))
		list = append(list, dataset.Array{Name: a.Name, Shape: a.Shape, Floats: values})
	}
	require.NoError(t, file.Close())
	return list
}

// averaged adds up in float32, as FedAvg does.
func averaged(files ...weightFile) weightFile {
	mean := slices.Clone(files[0])
	for i := range mean {
		mean[i].Floats = make([]float32, len(mean[i].Floats))
		for _, file := range files {
			for j, x := range file[i].Floats {
				mean[i].Floats[j] += x / float32(len(files))
			}
		}
	}
	return mean
}

// federate returns the weights after some rounds of FedAvg.
func federate(t *testing.T, model []byte, config hone.Config, rounds int, boards ...dataset.Dataset) weightFile {
	weights := exported(t, newTrainer(t, model, config))
	config.NoValidation = true
	for range rounds {
		var replies []weightFile
		for _, data := range boards {
			replies = append(replies, weights.trained(t, model, config, data))
		}
		weights = averaged(replies...)
		config.Seed++
	}
	return weights
}

// classesOf returns the samples of x whose labels keep accepts.
func classesOf(t *testing.T, x dataset.Array, labels []int, keep func(class int) bool) dataset.Dataset {
	size := len(x.Floats) / len(labels)
	var values []float32
	y := dataset.Array{Name: "y"}
	for sample, label := range labels {
		if keep(label) {
			values = append(values, x.Floats[sample*size:][:size]...)
			y.Ints = append(y.Ints, label)
		}
	}
	y.Shape = []int{len(y.Ints)}
	return arrays(t, floatArray("x", slices.Concat(y.Shape, x.Shape[1:]), values...), y)
}

func TestOnlyWeightsThatTrainTravel(t *testing.T) {
	model := stripes().Bytes(t)
	data := stripeData(t, 30)
	for train, names := range map[string][]string{
		"all":    {"first", "first bias", "second", "second bias", "head", "head bias"},
		"head":   {"head", "head bias"},
		"lora:2": {"first/lora_down", "first/lora_up", "second/lora_down", "second/lora_up", "head", "head bias"},
	} {
		t.Run(train, func(t *testing.T) {
			config := hone.Config{Train: train, Epochs: 2, NoValidation: true, NoStatistics: true}
			sender, _ := fit(t, model, config, data)
			sent := exported(t, sender)
			require.ElementsMatch(t, append(names, fingerprintArray), sent.names())
			first := exported(t, newTrainer(t, model, config))
			for _, name := range names {
				require.Equal(t, must(sender.Weight(name))(t), sent.array(name).Floats, name)
				require.NotEqual(t, first.array(name).Floats, sent.array(name).Floats, name)
			}

			config.Seed++ // from which adapters start
			receiver := sent.trainer(t, model, config)
			require.Equal(t, sent, exported(t, receiver))
			require.Equal(t, must(sender.Bytes())(t), must(receiver.Bytes())(t))
			if train != "all" {
				original := must(newTrainer(t, model, config).Weight("second"))(t)
				require.Equal(t, original, must(receiver.Weight("second"))(t), "no adapter is merged")
			}
		})
	}
}

// A linear probe would replace the head that was sent.
func TestTrainingStartsFromImportedWeights(t *testing.T) {
	model := stripes().Bytes(t)
	data := stripeData(t, 30)
	classes := []string{"a", "b", "c", "d"}
	for _, train := range []string{"all", "head", "lora:2"} {
		config := hone.Config{Train: train, Epochs: 1, NoValidation: true, Head: hone.ReplaceHead, Classes: classes}
		sender, _ := fit(t, model, config, data)
		sent := exported(t, sender)
		config.LearningRate = 1e-9
		config.Seed = 1
		got := sent.trained(t, model, config, data)
		for _, a := range sent {
			require.InDeltaSlice(t, a.Floats, got.array(a.Name).Floats, 1e-4, "%s of %s", a.Name, train)
		}
	}
}

func TestWeightsTravelUnrounded(t *testing.T) {
	model := int8Line().Bytes(t)
	config := hone.Config{Optimizer: hone.SGD, Loss: hone.MSE, LearningRate: 0.01}
	weights := exported(t, newTrainer(t, model, config))
	for range 5 { // each step is less than half the quantization scale
		board := weights.trainer(t, model, config)
		must(board.Step([][]float32{{0, 1}}, [][]float32{{10}}))(t)
		weights = exported(t, board)
	}
	require.InDelta(t, 10*(1-math.Pow(0.98, 5)), weights.array("w").Floats[1], 1e-5)
	saved := must(weights.trainer(t, model, config).Bytes())(t)
	require.Equal(t, []float32{127, 1}, must(newTrainer(t, saved, config).Weight("w"))(t))
}

func TestWeightsThatDoNotFitAreRefused(t *testing.T) {
	other := stripes()
	other.Tensors[1].Data[0]++
	sender := hone.Config{Classes: []string{"a", "b", "c"}, Head: hone.ReplaceHead, Train: "lora:2"}
	keepHead := func(c *hone.Config) {
		c.Head = hone.KeepHead
		c.Labels = c.Classes
	}
	for name, c := range map[string]struct {
		message string
		// Each case has one of these: the receiver's model, a change to its settings, or a change to the file.
		model  *modeltest.Model
		config func(*hone.Config)
		file   func(weightFile)
	}{
		"model":       {message: "another model", model: other},
		"class names": {message: "other classes", config: func(c *hone.Config) { c.Classes = []string{"a", "c", "b"} }},
		"class count": {message: "other classes", config: func(c *hone.Config) { c.Classes = []string{"a", "b"} }},
		"kept head":   {message: "another head", config: keepHead},
		"selection":   {message: "what trains", config: func(c *hone.Config) { c.Train = "head" }},
		"rank":        {message: "what trains", config: func(c *hone.Config) { c.Train = "lora:3" }},

		"no fingerprint": {message: "has a fingerprint", file: func(f weightFile) { f[0].Name = "other" }},
		"missing array":  {message: "no array", file: func(f weightFile) { f[len(f)-1].Name = "other" }},
		"shape":          {message: "has shape", file: func(f weightFile) { f[len(f)-1].Shape = []int{3, 1} }},
		"NaN":            {message: "is NaN", file: func(f weightFile) { f[len(f)-1].Floats[0] = float32(math.NaN()) }},
	} {
		t.Run(name, func(t *testing.T) {
			sent := exported(t, newTrainer(t, stripes().Bytes(t), sender))
			sent[1].Floats[0]++
			if c.file != nil {
				c.file(sent)
			}
			config := sender
			if c.config != nil {
				c.config(&config)
			}
			model := stripes()
			if c.model != nil {
				model = c.model
			}
			receiver := newTrainer(t, model.Bytes(t), config)
			before := exported(t, receiver)
			require.ErrorContains(t, sent.importInto(t, receiver), c.message)
			require.Equal(t, before, exported(t, receiver))
		})
	}
}

func TestBoardsWithAbsentClassesLearnThemAll(t *testing.T) {
	x, y := stripeArrays(60)
	var boards []dataset.Dataset
	for absent := range 3 {
		boards = append(boards, classesOf(t, x, y.Ints, func(class int) bool { return class != absent }))
	}
	model := stripes().Bytes(t)
	classes := []string{"rows", "columns", "plain"}
	config := hone.Config{Head: hone.ReplaceHead, Classes: classes, Epochs: 3, BatchSize: 4}
	saved := savedCopy(t, federate(t, model, config, 5, boards...).trainer(t, model, config))
	require.Equal(t, classes, saved.Outputs()[0].Labels)
	require.Greater(t, must(saved.Evaluate(t.Context(), arrays(t, x, y)))(t).Accuracy, 0.95)
}

func TestAveragingMovesNoRange(t *testing.T) {
	m := &modeltest.Model{}
	x := m.As(m.Input("x", 1, 2), "int16", 0.0123, 0)
	m.Output(m.As(m.Op("FULLY_CONNECTED", nil, x, int8Filter(m)), "int16", 0.456, 0))
	model := m.Bytes(t)
	first := exported(t, newTrainer(t, model, hone.Config{}))
	ranges := first.array(rangesArray)
	mean := averaged(slices.Repeat([]weightFile{first}, 1000)...)
	require.NotEqual(t, ranges, mean.array(rangesArray))
	require.Equal(t, ranges, exported(t, mean.trainer(t, model, hone.Config{})).array(rangesArray))

	for rule, bounds := range map[string][]float32{
		"an input's range is fixed": {-1, 1, -1, 1},
		"no range is empty":         {ranges.Floats[0], ranges.Floats[1], 1, -1},
	} {
		mean.array(rangesArray).Floats = bounds
		require.ErrorContains(t, mean.importInto(t, newTrainer(t, model, hone.Config{})), "cannot be", rule)
	}
}

func TestQuantizedModelIsCalibratedByTheBoards(t *testing.T) {
	if testing.Short() {
		t.Skip("trains a real model")
	}
	model := must(os.ReadFile(honetest.RealModel(t, "kws_dscnn_int8")))(t)
	train := honetest.OpenData(t, modeltest.Shared(t, "data", "spoken_digits", "train.npz"))
	test := honetest.OpenData(t, modeltest.Shared(t, "data", "spoken_digits", "test.npz"))
	x := floatArray("x", []int{train.Len(), 49, 10, 1}, slices.Concat(honetest.Rows(t, train, "x")...)...)
	digits := honetest.Labels(t, train)
	var boards []dataset.Dataset
	for board := range 3 {
		boards = append(boards, classesOf(t, x, digits, func(class int) bool { return class%3 != board }))
	}
	config := hone.Config{Head: hone.ReplaceHead, Classes: strings.Split("0123456789", ""), Epochs: 2}
	weights := federate(t, model, config, 3, boards...)
	scoreSaved := func() hone.Metrics {
		return must(savedCopy(t, weights.trainer(t, model, config)).Evaluate(t.Context(), test))(t)
	}

	// An epoch's scores are those of the master weights, so one that changes nothing measures them.
	still := config
	still.Epochs = 1
	still.Optimizer = hone.SGD
	still.LearningRate = 1e-12
	still.NoValidation = true
	unrounded := must(weights.trainer(t, model, still).Fit(t.Context(), test))(t).Epochs[0].Train
	calibrated := scoreSaved()
	require.Greater(t, unrounded.Accuracy, 0.85)
	require.InDelta(t, unrounded.Accuracy, calibrated.Accuracy, 0.02)
	require.InDelta(t, unrounded.Loss, calibrated.Loss, 0.03)

	original := exported(t, newTrainer(t, model, config)).array(rangesArray)
	require.NotEqual(t, original, weights.array(rangesArray))
	*weights.array(rangesArray) = *original
	require.Greater(t, scoreSaved().Loss, calibrated.Loss, "the boards' ranges fit better than the file's")
}
