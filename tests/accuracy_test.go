package tests

import (
	"flag"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/hone/hone/internal/honetest"

	"github.com/hone/hone"
	"github.com/hone/hone/dataset"
	"github.com/hone/hone/internal/modeltest"
)

var (
	seeds     = flag.Int("seeds", 1, "runs of each real task")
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

// realTask is a row of a table of accuracies in docs/training.md.
type realTask struct {
	// row is how its row starts.
	row, model string
	data       dataMaker
	config     hone.Config
}

var flowers = sharedData("flowers", "")

// tunedTasks are those that the recipe's constants were tuned on.
var tunedTasks = []realTask{
	{"MobileNetV1 0.25", "mbv1_025_96_keras_f32", flowers, hone.Config{InputRange: [2]float32{-1, 1}}},
	{"MobileNetV2 0.35", "mbv2_035_96_embedder", flowers, hone.Config{InputRange: [2]float32{0, 1}}},
	{"ResNet-8 for CIFAR-10", "resnet8_cifar_f32", sharedData("fashion", ".npz"), hone.Config{}},
	{"DS-CNN for keywords", "kws_dscnn_dr", sharedData("spoken_digits", ".npz"), hone.Config{Head: hone.ReplaceHead}},
	{"MobileNetV1 for visual", "vww_mbv1_f32", flowers, hone.Config{InputRange: [2]float32{0, 1}}},
}

// scorer judges a trained model on a task's test data.
type scorer func(t *testing.T, trainer *hone.Trainer, test dataset.Dataset) float64

// run trains once for each seed, and returns the mean test score and the most epochs that a run set out with.
func (task realTask) run(t *testing.T, scoreOf scorer) (score float64, epochs int) {
	var scores []float64
	config := task.config
	config.Progress = func(p hone.Progress) { epochs = max(epochs, p.Epochs) }
	for seed := range uint64(*seeds) {
		config.Seed = task.config.Seed + seed
		trainer := realTrainer(t, task.model, config)
		must(trainer.Fit(t.Context(), task.data(t, "train")))(t)
		scores = append(scores, scoreOf(t, trainer, task.data(t, "test")))
		require.NoError(t, trainer.Close())
	}
	t.Logf("optimizer %q at %v, train %q, %d epochs: mean %.3f, of %.3f",
		config.Optimizer, config.LearningRate, config.Train, epochs, mean(scores), scores)
	return mean(scores), epochs
}

// requireDocumented holds a mean score to the docs, whose row has a mean and a range. Seeds differ, as does rounding
// between kernel sets, so one run may fall short by that range and two points, and a mean of several by less.
func (task realTask) requireDocumented(t *testing.T, score float64) {
	_, row, found := strings.Cut(string(must(os.ReadFile("../docs/training.md"))(t)), "\n| "+task.row)
	require.True(t, found, task.row)
	var figures []float64
	for _, text := range regexp.MustCompile(`0\.\d{3}`).FindAllString(row, 3) {
		figures = append(figures, must(strconv.ParseFloat(text, 64))(t))
	}
	claimed, lowest, highest := figures[0], figures[1], figures[2]
	require.Greater(t, score, claimed-(highest-lowest+0.02)/math.Sqrt(float64(*seeds)))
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
	check := func(task realTask) {
		t.Run(task.model, func(t *testing.T) {
			accuracy, _ := task.run(t, accuracyInLiteRT)
			task.requireDocumented(t, accuracy)
			accuracies = append(accuracies, accuracy)
		})
	}
	for _, task := range tunedTasks {
		check(task)
	}
	t.Run("mean", func(t *testing.T) {
		if len(accuracies) < len(tunedTasks) {
			t.Skip("not every task has run and passed")
		}
		t.Logf("mean of the tasks %.3f", mean(accuracies))
		require.GreaterOrEqual(t, mean(accuracies), 0.80)
	})
	if *largeTask {
		check(realTask{"MobileNetV2, 224x224", "mbv2_224_int8", flowers, hone.Config{}})
	}
}

func TestAFewReviewsTeachABagOfWordsAnotherTopic(t *testing.T) {
	// Six samples are held out. For some seeds, one confident miss among them makes the last epochs look harmful.
	var accuracies []float64
	for seed := range uint64(6) {
		task := realTask{model: sentimentModel, data: carsOrFood, config: hone.Config{Seed: seed}}
		accuracy, _ := task.run(t, testScore)
		accuracies = append(accuracies, accuracy)
	}
	require.Greater(t, mean(accuracies), 0.9)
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
