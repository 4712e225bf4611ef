package tests

import (
	"flag"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/hone/hone/internal/honetest"

	"github.com/hone/hone"
	"github.com/hone/hone/dataset"
	"github.com/hone/hone/internal/modeltest"
)

var (
	seeds     = flag.Int("seeds", 1, "runs of each task of TestTheDefaultRecipeOnRealTasks")
	largeTask = flag.Bool("large", false, "add MobileNetV2 at 224x224, which takes half a minute a run")
)

func realTrainer(t *testing.T, name string, config hone.Config) *hone.Trainer {
	if testing.Short() {
		t.Skip("trains a real model")
	}
	return honetest.TrainerOf(t, must(hone.Open(honetest.RealModel(t, name)))(t), config)
}

func realData(t *testing.T, path string) dataset.Dataset {
	return honetest.OpenData(t, modeltest.Shared(t, "data", path))
}

// inMemory returns each sample's input, as the trainer's model takes it, and its label.
func inMemory(t *testing.T, trainer *hone.Trainer, data dataset.Dataset) (inputs [][]float32, labels []int) {
	if media, ok := data.(dataset.Media); ok {
		decoded := must(trainer.Decode(t.Context(), media))(t)
		defer func() { require.NoError(t, decoded.Close()) }()
		data = decoded
	}
	return honetest.Rows(t, data, "x"), honetest.Labels(t, data)
}

func predictedClasses(t *testing.T, trainer *hone.Trainer, inputs [][]float32) []int {
	scores := must(trainer.Predict([][]float32{slices.Concat(inputs...)}))(t)[0]
	return honetest.TopClasses(slices.Collect(slices.Chunk(scores, trainer.Outputs()[0].Size())))
}

func accuracyInLiteRT(t *testing.T, trainer *hone.Trainer, test dataset.Dataset) float64 {
	dir := t.TempDir()
	modelPath := filepath.Join(dir, "tuned.tflite")
	require.NoError(t, trainer.Save(modelPath))

	inputs, labels := inMemory(t, trainer, test)
	shape := slices.Concat([]int{len(inputs)}, trainer.Inputs()[0].Shape[1:])
	x := dataset.Array{Name: "x", Shape: shape, Floats: slices.Concat(inputs...)}
	dataPath := filepath.Join(dir, "test.npz")
	honetest.WriteFile(t, dataPath, honetest.NPZ(t, x))
	return honetest.Agreement(honetest.TopClasses(honetest.LiteRTScores(t, modelPath, dataPath)), labels)
}

// realTask is a row of the table of accuracies in docs/training.md.
type realTask struct {
	// data is a folder of the shared data, which holds "train" and "test" with that ending.
	model, data, ending string
	config              hone.Config
	// goal is the accuracy that the mean of many seeds should reach.
	goal float64
}

// reportedTasks are those whose mean accuracy the README gives.
var reportedTasks = []realTask{
	{"mbv1_025_96_keras_f32", "flowers", "", hone.Config{InputRange: [2]float32{-1, 1}}, 0.74},
	{"mbv2_035_96_embedder", "flowers", "", hone.Config{InputRange: [2]float32{0, 1}}, 0.84},
	{"resnet8_cifar_f32", "fashion", ".npz", hone.Config{}, 0.83},
	{"kws_dscnn_dr", "spoken_digits", ".npz", hone.Config{Head: hone.ReplaceHead}, 0.97},
	{"vww_mbv1_f32", "flowers", "", hone.Config{InputRange: [2]float32{0, 1}}, 0.46},
}

const (
	// spread is how far one run may fall below its task's goal. Seeds differ, as does rounding between kernel sets.
	spread = 0.03
	// leastMeanAccuracy bounds the mean of the reported tasks, which is 0.797 over six seeds. The worst of those
	// seeds on each task (0.730, 0.830, 0.855, 0.980 and 0.510) average 0.781, so a single run falls below this
	// only if it is, on average, worse than the worst seed of every task.
	leastMeanAccuracy = 0.78
)

// check trains once for each seed, and returns the mean test accuracy.
func (task realTask) check(t *testing.T) float64 {
	var runs []float64
	for seed := range uint64(*seeds) {
		config := task.config
		config.Seed = seed
		trainer := realTrainer(t, task.model, config)
		must(trainer.Fit(t.Context(), realData(t, filepath.Join(task.data, "train"+task.ending))))(t)
		test := realData(t, filepath.Join(task.data, "test"+task.ending))
		runs = append(runs, accuracyInLiteRT(t, trainer, test))
		require.NoError(t, trainer.Close())
	}
	t.Logf("mean %.3f, of %.3f", mean(runs), runs)
	require.Greater(t, mean(runs), task.goal-spread)
	return mean(runs)
}

func mean(values []float64) float64 {
	total := 0.0
	for _, x := range values {
		total += x
	}
	return total / float64(len(values))
}

func TestTheDefaultRecipeOnRealTasks(t *testing.T) {
	var accuracies []float64
	for _, task := range reportedTasks {
		t.Run(task.model, func(t *testing.T) { accuracies = append(accuracies, task.check(t)) })
	}
	t.Run("mean", func(t *testing.T) {
		if len(accuracies) < len(reportedTasks) {
			t.Skip("not every task has run and passed")
		}
		t.Logf("mean of the tasks %.3f", mean(accuracies))
		require.Greater(t, mean(accuracies), leastMeanAccuracy)
	})
	if *largeTask {
		task := realTask{"mbv2_224_int8", "flowers", "", hone.Config{}, 0.88}
		t.Run(task.model, func(t *testing.T) { task.check(t) })
	}
}

func TestSingleStepsOrderedByClassDoNotCollapse(t *testing.T) {
	accuracy := map[hone.Optimizer]float64{}
	for _, optimizer := range []hone.Optimizer{hone.AutoOptimizer, hone.Adam} {
		trainer := realTrainer(t, "resnet8_cifar_f32", hone.Config{Optimizer: optimizer})
		inputs, labels := inMemory(t, trainer, realData(t, "fashion/train.npz"))
		for class := range 10 {
			for sample, label := range labels {
				if label == class {
					must(trainer.Step([][]float32{inputs[sample]}, [][]float32{{float32(label)}}))(t)
				}
			}
		}
		require.Equal(t, 1000, trainer.Steps())
		accuracy[optimizer] = must(trainer.Evaluate(t.Context(), realData(t, "fashion/test.npz")))(t).Accuracy
	}
	t.Log(accuracy)
	require.Greater(t, accuracy[hone.AutoOptimizer], 0.75)
	require.Less(t, accuracy[hone.Adam], 0.3, "the task is one on which a model does collapse")
}
