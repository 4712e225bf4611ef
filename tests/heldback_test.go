package tests

import (
	"flag"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/hone/hone"
	"github.com/hone/hone/dataset"
	"github.com/hone/hone/internal/honetest"
)

var grid = flag.Bool("grid", false, "compare the default recipe with head-only training and a grid of Adam rates")

// heldBackTasks are those that the default recipe is judged on. It must never be tuned on them.
var heldBackTasks = []realTask{
	{"CNN for MNIST", "mnist_cnn_f32", greyClothes, hone.Config{}},
	{"ResNet-8, int8", "resnet8_cifar_int8", flowers, hone.Config{InputRange: [2]float32{0, 255}}},
	{"LSTM for keywords", "kws_basic_lstm", flatDigits, hone.Config{Head: hone.ReplaceHead}},
	{"Arm's DS-CNN", "kws_dscnn_int16", sharedData("digit_recordings", ""), hone.Config{Frontend: "arm"}},
	{"MLP for hand signs", "hand_keypoint_mlp", turnedHands, hone.Config{}},
	{"Bag of words", sentimentModel, bankQuestions, hone.Config{Head: hone.ReplaceHead}},
	{"The MLP for hand signs", "hand_keypoint_mlp", hiddenFingertips, hone.Config{
		Outputs: []string{"sequential/dense_2/BiasAdd"}, // its logits
	}},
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

// bestRival returns the best score of head-only training and the grid.
func (task realTask) bestRival(t *testing.T, epochs int) float64 {
	rival := task
	rival.config.Train = "head"
	best, _ := rival.run(t, testScore)
	rival = task
	rival.config.Optimizer = hone.Adam
	rival.config.Epochs = epochs
	for _, rate := range adamRates {
		rival.config.LearningRate = rate
		score, _ := rival.run(t, testScore)
		best = max(best, score)
	}
	return best
}

func TestTheDefaultRecipeOnHeldBackTasks(t *testing.T) {
	var leads []float64
	for _, task := range heldBackTasks {
		t.Run(task.row, func(t *testing.T) {
			score, epochs := task.run(t, testScore)
			task.requireDocumented(t, score)
			if *grid {
				lead := score - task.bestRival(t, epochs)
				leads = append(leads, lead)
				require.GreaterOrEqual(t, lead, -0.02, "the docs admit to 1.6 points on one task")
			}
		})
	}
	if leads != nil {
		t.Logf("leads %.3f", leads)
		require.Positive(t, mean(leads))
	}
}
