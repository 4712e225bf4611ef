package hone_test

import (
	"fmt"
	"math"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/hone/hone"
	"github.com/hone/hone/dataset"
	"github.com/hone/hone/internal/honetest"
	"github.com/hone/hone/internal/modeltest"
	"github.com/hone/hone/ir"
	"github.com/hone/hone/ir/irtest"
)

// keywordModel is a single sigmoid over an input of some shape.
func keywordModel(shape ...int) *modeltest.Model {
	m, size := &modeltest.Model{}, ir.Shape(shape).Size()
	filter := m.Constant("head", []int{1, size}, irtest.NewRandom(1).Uniform(size, -0.001, 0.001)...)
	logit := m.Op("FULLY_CONNECTED", nil, m.Input("features", shape...), filter, m.Constant("bias", []int{1}, 0))
	m.Output(m.Op("LOGISTIC", nil, logit))
	return m
}

// beepsAndHums has ten recordings of each, a tenth of a second long.
func beepsAndHums(t *testing.T) dataset.Dataset {
	root := t.TempDir()
	for class, hertz := range map[string]float64{"beep": 2000, "hum": 200} {
		for take := range 10 {
			sound := irtest.NewRandom(uint64(take)).Uniform(800, -0.01, 0.01)
			for i := range sound {
				sound[i] += float32(0.3 * math.Sin(2*math.Pi*hertz*(1+float64(take)/50)*float64(i)/8000))
			}
			honetest.WriteFile(t, filepath.Join(root, class, fmt.Sprint(take, ".wav")), honetest.WAV(t, 8000, sound))
		}
	}
	return honetest.OpenData(t, root)
}

func TestTheFrontEndIsSavedInTheModel(t *testing.T) {
	words := beepsAndHums(t)
	for frontend, shape := range map[string][]int{
		"mlperf": {1, 4, 10, 1}, "arm:coefficients=13,step=10": {1, 91}, "micro_speech": {1, 160},
		"waveform:rate=8000": {1, 490},
	} {
		config := hone.Config{Frontend: frontend, Positive: "beep", Epochs: 2}
		saved, notes := fitAndSave(t, keywordModel(shape...).Bytes(t), config, words)
		require.Contains(t, notes, ", as given")
		if frontend == "waveform:rate=8000" {
			require.Len(t, firstOutputs(t, honetest.NewTrainer(t, saved, hone.Config{}), words), 40)
			continue
		}
		require.Contains(t, notes, "through the front end "+frontend)
		for _, config := range []hone.Config{{}, {SampleRate: 16000}} {
			scores := must(honetest.NewTrainer(t, saved, config).Evaluate(t.Context(), words))(t).Binary
			require.Equal(t, hone.Decisions{Precision: 1, Recall: 1}, scores.Decisions, frontend)
			require.InDelta(t, 1, scores.AUC, 0)
		}
	}
}

func TestAFrontEndHasItsOwnNumberOfEpochs(t *testing.T) {
	honetest.SkipIfShort(t)
	words := beepsAndHums(t)
	for _, c := range []struct {
		config hone.Config
		epochs int
	}{
		{hone.Config{Frontend: "micro_speech"}, 90},
		{hone.Config{Frontend: "micro_speech", NoValidation: true}, 90},
		{hone.Config{Frontend: "microwakeword", NoValidation: true, BatchSize: 2}, 30}, // enough steps for little data
		{hone.Config{Frontend: "micro_speech", Optimizer: hone.SGD}, 10},
	} {
		c.config.Positive = "beep"
		_, history := fit(t, keywordModel(1, 160).Bytes(t), c.config, words)
		require.Len(t, history.Epochs, c.epochs, "%+v", c.config)
	}
}

func TestTheFrontEndIsNeverGuessed(t *testing.T) {
	words := beepsAndHums(t)
	for want, shape := range map[string][]int{
		"these fit its shape: mlperf, arm":                         {1, 49, 10, 1},
		"these fit its shape: micro_speech, microwakeword, wavefo": {1, 1960},
		"these fit its shape: openwakeword:DIR":                    {1, 16, 96},
		"no front end fits it without settings":                    {1, 49, 13},
		"these fit its shape: waveform":                            {1, 637},
	} {
		for _, rate := range []int{0, 16000} {
			err := fitError(t, keywordModel(shape...).Bytes(t), hone.Config{Positive: "beep", SampleRate: rate}, words)
			require.ErrorContains(t, err, "Pass Config.Frontend")
			require.ErrorContains(t, err, want)
		}
	}
}

func TestFrontEndsThatAreRefused(t *testing.T) {
	model := openModel(t, keywordModel(1, 49, 10))
	for want, config := range map[string]hone.Config{
		"must be one of waveform, mlperf":       {Frontend: "mfcc"},
		"[1 49 10]; these fit its shape: mlper": {Frontend: "micro_speech"},
		"takes 16000 Hz":                        {Frontend: "arm", SampleRate: 8000},
		"does not state its sample rate":        {Frontend: "waveform"},
	} {
		_, err := hone.NewTrainer(model, config)
		require.ErrorIs(t, err, hone.ErrConfig)
		require.ErrorContains(t, err, want)
	}

	config := hone.Config{Frontend: "openwakeword:" + t.TempDir(), Positive: "beep"}
	err := fitError(t, keywordModel(1, 16, 96).Bytes(t), config, beepsAndHums(t))
	require.ErrorContains(t, err, "melspectrogram.tflite")
	require.ErrorContains(t, err, "give their folder in Config.Frontend")
}

func TestARunWithAFrontEndGoesOnFromItsCheckpoint(t *testing.T) {
	model, words := openModel(t, keywordModel(1, 4, 10)), beepsAndHums(t)
	config := hone.Config{Frontend: "mlperf", Positive: "beep", Epochs: 3, BatchSize: 8, Threads: 1}
	whole := tryFit(t, model, config, words)
	require.NoError(t, whole.err)

	config.Checkpoint = t.TempDir()
	require.Error(t, tryFitUntil(t, model, config, words, 6).err)
	resumed := tryFit(t, model, config, words)
	require.NoError(t, resumed.err)
	require.Equal(t, whole.history.Before, resumed.history.Before)
	require.Equal(t, whole.history.Saved, resumed.history.Saved)
	require.Equal(t, whole.history.Epochs[2].Train, resumed.history.Epochs[2].Train)

	config.Frontend = "mlperf:high=3000"
	require.ErrorContains(t, tryFit(t, model, config, words).err, "this run's is")
}

func TestFindingARareWordIsAnImprovement(t *testing.T) {
	scores := func(accuracy, recall float64, falseAlarms int) hone.Metrics {
		decisions := hone.Decisions{Recall: recall, FalseAlarms: falseAlarms}
		binary := hone.BinaryMetrics{Positives: 2, Negatives: 98, Decisions: decisions}
		return hone.Metrics{Loss: 1, Accuracy: accuracy, Binary: binary}
	}
	require.True(t, hone.History{Before: scores(0.98, 0, 0), Saved: scores(0.97, 1, 3)}.Improved())
	require.False(t, hone.History{Before: scores(0.9, 1, 10), Saved: scores(0.98, 0, 0)}.Improved())
}
