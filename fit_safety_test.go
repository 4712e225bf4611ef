package hone_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/hone/hone"
	"github.com/hone/hone/dataset"
	"github.com/hone/hone/internal/honetest"
	"github.com/hone/hone/internal/modeltest"
	"github.com/hone/hone/ir/irtest"
)

// goodStripes returns a model that knows all three classes.
func goodStripes(t *testing.T, m *modeltest.Model) []byte {
	tuned, _ := fitAndSave(t, m.Bytes(t), hone.Config{Epochs: 20}, stripeData(t, 90))
	require.Greater(t, accuracyOf(t, tuned, stripeData(t, 90)), 0.95)
	return tuned
}

func TestTheDefaultRecipeNeverSavesAWorseModel(t *testing.T) {
	mislabelled, validation := relabelled(t, 60, 1, 2, 0), stripeData(t, 30)
	for _, m := range []*modeltest.Model{stripes(), quantizedStripes()} {
		source := goodStripes(t, m)
		config := hone.Config{Validation: validation, Epochs: 2, Checkpoint: t.TempDir()}
		model := must(hone.OpenBytes(source))(t)
		for run := range 2 { // the second goes on from the first's checkpoint
			result := tryFit(t, model, config, mislabelled)
			require.NoError(t, result.err)
			require.True(t, result.history.Reverted || run > 0)
			require.Equal(t, result.history.Before, result.history.Saved)
			require.Equal(t, source, result.saved)
		}
	}
}

func TestASecondFitGoesBackToTheFirstsResult(t *testing.T) {
	config := hone.Config{Validation: stripeData(t, 30), Epochs: 20}
	trainer, _ := fit(t, quantizedStripes().Bytes(t), config, stripeData(t, 90))
	first := must(trainer.Bytes())(t)
	require.True(t, must(trainer.Fit(t.Context(), relabelled(t, 60, 1, 2, 0)))(t).Reverted)
	require.Equal(t, first, must(trainer.Bytes())(t))
}

func TestAWorseModelDoesNotReplaceItsSource(t *testing.T) {
	source := goodStripes(t, stripes())
	dir := t.TempDir()
	path := filepath.Join(dir, "model.tflite")
	honetest.WriteFile(t, path, source)
	config := hone.Config{Optimizer: hone.Adam, LearningRate: 0.03, Validation: stripeData(t, 30)}
	trainer, _ := fit(t, source, config, relabelled(t, 60, 1, 2, 0))
	require.ErrorIs(t, trainer.Save(path), hone.ErrWorse)
	require.Equal(t, source, must(os.ReadFile(path))(t))
	require.NoError(t, trainer.Save(filepath.Join(dir, "other.tflite")))
}

func TestAWreckedModelDoesNotReplaceItsSourceWithoutValidation(t *testing.T) {
	source := goodStripes(t, stripes())
	path := filepath.Join(t.TempDir(), "model.tflite")
	honetest.WriteFile(t, path, source)
	config := hone.Config{Optimizer: hone.Adam, LearningRate: 30, Epochs: 1, NoValidation: true}
	wrecked, _ := fit(t, source, config, stripeData(t, 30))
	require.ErrorIs(t, wrecked.Save(path), hone.ErrWorse)
	require.Equal(t, source, must(os.ReadFile(path))(t))

	sound, _ := fit(t, source, hone.Config{NoValidation: true}, stripeData(t, 30))
	require.NoError(t, sound.Save(path))
}

func TestASecondFitProtectsWhatTheFirstTaught(t *testing.T) {
	trainer, _ := fit(t, stripes().Bytes(t), hone.Config{Head: hone.ReplaceHead, Epochs: 20}, stripeData(t, 90))
	fresh := newTrainer(t, must(trainer.Bytes())(t), hone.Config{Epochs: 20})
	x, y := stripeArrays(60)
	twoClasses := dataset.Array{Name: "x", Shape: []int{0, 8, 8, 1}}
	labels := dataset.Array{Name: "y", Shape: []int{0}}
	for i, class := range y.Ints {
		if class < 2 {
			twoClasses.Floats = append(twoClasses.Floats, x.Floats[i*64:][:64]...)
			labels.Ints = append(labels.Ints, class)
		}
	}
	twoClasses.Shape[0], labels.Shape[0] = len(labels.Ints), len(labels.Ints)
	for _, each := range []*hone.Trainer{trainer, fresh} {
		history := must(each.Fit(t.Context(), arrays(t, twoClasses, labels)))(t)
		require.Len(t, history.Epochs, 1, "only the head's rows for the two train")
	}
	require.Equal(t, must(fresh.Bytes())(t), must(trainer.Bytes())(t))
}

func TestOneOddFirstSampleDoesNotWreckAModel(t *testing.T) {
	source, test := goodStripes(t, stripes()), stripeData(t, 90)
	for _, level := range []float32{0, 1e-5, 1e-3, 1e3} {
		for _, protect := range []hone.Switch{"", hone.Off} {
			trainer := newTrainer(t, source, hone.Config{Protect: protect})
			must(trainer.Step([][]float32{irtest.NewRandom(1).Uniform(64, -level, level)}, [][]float32{{0}}))(t)
			require.Greater(t, must(trainer.Evaluate(t.Context(), test))(t).Accuracy, 0.9, "noise of %g", level)
		}
	}
}

func TestSavedOutputsHaveTheScaleOfTheSavedFile(t *testing.T) {
	m := &modeltest.Model{}
	x := m.As(m.Input("x", 1, 2), "int8", 1./64, 0)
	m.Output(m.As(m.Op("FULLY_CONNECTED", nil, x, int8Filter(m)), "int8", 1./64, 0))
	inputs := irtest.NewRandom(1).Uniform(2*40, -1, 1)
	var targets []float32
	for i := 0; i < len(inputs); i += 2 {
		targets = append(targets, 100*inputs[i])
	}
	data := arrays(t, floatArray("x", []int{40, 2}, inputs...), floatArray("y", []int{40, 1}, targets...))
	trainer, _ := fit(t, m.Bytes(t), hone.Config{}, data)
	saved := must(trainer.SavedOutputs())(t)
	require.Equal(t, savedCopy(t, trainer).Outputs(), saved)
	require.Greater(t, saved[0].Scale, 10*trainer.Outputs()[0].Scale)
}
