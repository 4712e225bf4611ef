package tests

import (
	"flag"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/hone/hone"
	"github.com/hone/hone/dataset"
	"github.com/hone/hone/internal/honetest"
)

var grid = flag.Bool("grid", false, "compare the default recipe with head-only training and a grid of Adam rates")

// heldBackTask is one that the default recipe is judged on, and must never be tuned on.
type heldBackTask struct {
	name, model string
	data        dataMaker
	config      hone.Config
}

var heldBackTasks = []heldBackTask{
	{"clothes", "mnist_cnn_f32", greyClothes, hone.Config{}},
	{"flowers", "resnet8_cifar_int8", sharedData("flowers", ""), hone.Config{InputRange: [2]float32{0, 255}}},
	{"digit features", "kws_basic_lstm", flatDigits, hone.Config{Head: hone.ReplaceHead}},
	{"digit recordings", "kws_dscnn_int16", sharedData("digit_recordings", ""), hone.Config{Frontend: "arm"}},
	{"hand signs", "hand_keypoint_mlp", turnedHands, hone.Config{}},
	{"questions", sentimentModel, bankQuestions, hone.Config{Head: hone.ReplaceHead}},
	{"fingertips", "hand_keypoint_mlp", hiddenFingertips, hone.Config{Outputs: []string{"sequential/dense_2/BiasAdd"}}},
}

// adamRates is the grid. Each rate gets as many epochs as the default recipe planned.
var adamRates = []float64{1e-2, 3e-3, 1e-3, 3e-4, 1e-4}

// testScore is the accuracy of the model as saved, or for a regression the fraction of the variance that it explains.
func testScore(t *testing.T, trainer *hone.Trainer, test dataset.Dataset) float64 {
	metrics := must(trainer.Evaluate(t.Context(), test))(t)
	if metrics.Classifies {
		return metrics.Accuracy
	}
	targets := honetest.Rows(t, test, "y")
	var variances []float64
	for column := range targets[0] {
		var values, squares []float64
		for _, row := range targets {
			values = append(values, float64(row[column]))
			squares = append(squares, float64(row[column]*row[column]))
		}
		variances = append(variances, mean(squares)-mean(values)*mean(values))
	}
	return 1 - metrics.Loss/mean(variances)
}

// run trains once for each seed, and returns the mean test score and the epochs that were planned.
func (task heldBackTask) run(t *testing.T, config hone.Config) (score float64, epochs int) {
	var scores []float64
	config.Progress = func(p hone.Progress) { epochs = p.Epochs }
	for seed := range uint64(*seeds) {
		config.Seed = seed
		trainer := realTrainer(t, task.model, config)
		must(trainer.Fit(t.Context(), task.data(t, "train")))(t)
		scores = append(scores, testScore(t, trainer, task.data(t, "test")))
		require.NoError(t, trainer.Close())
	}
	t.Logf("optimizer %q at %v, train %q, %d epochs: mean %.3f, of %.3f",
		config.Optimizer, config.LearningRate, config.Train, epochs, mean(scores), scores)
	return mean(scores), epochs
}

// bestRival returns the best score of head-only training and the grid.
func (task heldBackTask) bestRival(t *testing.T, epochs int) float64 {
	config := task.config
	config.Train = "head"
	best, _ := task.run(t, config)
	for _, rate := range adamRates {
		config := task.config
		config.Optimizer = hone.Adam
		config.LearningRate = rate
		config.Epochs = epochs
		score, _ := task.run(t, config)
		best = max(best, score)
	}
	return best
}

func TestTheDefaultRecipeOnHeldBackTasks(t *testing.T) {
	if !*grid {
		t.Skip("needs -grid")
	}
	var leads []float64
	for _, task := range heldBackTasks {
		t.Run(task.name, func(t *testing.T) {
			score, epochs := task.run(t, task.config)
			lead := score - task.bestRival(t, epochs)
			leads = append(leads, lead)
			require.GreaterOrEqual(t, lead, -0.01)
		})
	}
	t.Logf("leads %.3f, the least %.3f", leads, slices.Min(leads))
	require.Positive(t, mean(leads))
}
