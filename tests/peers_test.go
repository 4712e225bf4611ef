package tests

import (
	"encoding/json"
	"math"
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/hone/hone/internal/honetest"

	"github.com/hone/hone/internal/modeltest"
)

func TestLossesMatchPyTorch(t *testing.T) {
	const train = "train --data batch.npz --optimizer adam --lr 1e-5 --batch-size 32 --epochs 5 --val-split 0"
	for _, name := range []string{"toycar_ae_f32", "resnet8_cifar_f32", "vww_mbv1_f32", "kws_dscnn_dr"} {
		t.Run(name, func(t *testing.T) {
			s := newShell(t)
			model := honetest.RealModel(t, name)
			var want struct{ Losses []float64 }
			printed := honetest.Python(t, "tools/peers/losses.py", model, "--data", s.Path("batch.npz"))
			require.NoError(t, json.Unmarshal(printed, &want))
			require.Len(t, want.Losses, 5)
			got := s.Records(train+" --out out.tflite", model)
			for step, loss := range want.Losses {
				t.Logf("step %d: %.7f, off by %.1e", step+1, loss, got[step].Number("loss")/loss-1)
				require.InEpsilon(t, loss, got[step].Number("loss"), 1e-4, "step %d", step+1)
			}
		})
	}
}

// meanDistance is the mean over the samples of the L1 distance between their scores.
func meanDistance(a, b [][]float32) float64 {
	total := 0.0
	for sample, scores := range a {
		for class, score := range scores {
			total += math.Abs(float64(score - b[sample][class]))
		}
	}
	return total / float64(len(a))
}

func TestLiteRTScoresTunedModelsAsWeDo(t *testing.T) {
	for _, c := range []struct {
		model, data, learningRate string
		// The scores are compared with those of LiteRT's reference kernels, since XNNPACK rounds the activations of a
		// layer with int8 weights in a way of its own. The accuracy is XNNPACK's.
		leastAccuracy, scoreTolerance, accuracyTolerance float64
	}{
		{"resnet8_cifar_f32", "fashion", "3e-4", 0.7, 1e-4, 0.0011},
		{"kws_dscnn_dr", "spoken_digits", "1e-3", 0.93, 1e-3, 0.011},
	} {
		t.Run(c.model, func(t *testing.T) {
			s := newShell(t)
			model := honetest.RealModel(t, c.model)
			train := modeltest.Shared(t, "data", c.data, "train.npz")
			test := modeltest.Shared(t, "data", c.data, "test.npz")
			s.Run(0, "train --optimizer adam --no-statistics --out tuned.tflite --lr", c.learningRate, "--data", train, model)
			require.Len(t, s.Read("tuned.tflite"), len(must(os.ReadFile(model))(t)))

			s.Run(0, "predict tuned.tflite --out ours.npz --data", test)
			ourScores := honetest.Rows(t, honetest.OpenData(t, s.Path("ours.npz")), "y0")
			theirScores := honetest.LiteRTScores(t, s.Path("tuned.tflite"), test)
			distance := meanDistance(ourScores, honetest.LiteRTScores(t, s.Path("tuned.tflite"), test, "--reference"))

			labels := honetest.Labels(t, honetest.OpenData(t, test))
			ours := s.Records("eval tuned.tflite --data", test)[0].Number("accuracy")
			theirs := honetest.Agreement(honetest.TopClasses(theirScores), labels)
			t.Logf("accuracy %.4f, in LiteRT %.4f; a sample's scores differ by %.1e in all", ours, theirs, distance)
			require.Greater(t, theirs, c.leastAccuracy)
			require.InDelta(t, ours, theirs, c.accuracyTolerance)
			require.Less(t, distance, c.scoreTolerance)
		})
	}
}
