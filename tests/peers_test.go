package tests

import (
	"encoding/json"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/hone/hone/dataset"
	"github.com/hone/hone/internal/modeltest"
)

// python runs a script of tools/peers in its torch environment, which $HONE_PEERS holds.
// Without that it skips the test, or in CI fails it.
func python(t *testing.T, script string, args ...string) []byte {
	root := os.Getenv("HONE_PEERS")
	if root == "" && os.Getenv("CI") == "" {
		t.Skip("set HONE_PEERS to the folder that tools/peers/setup prints")
	}
	var stderr strings.Builder
	command := exec.Command(filepath.Join(root, "torch/bin/python"), append([]string{"../tools/peers/" + script}, args...)...)
	command.Stderr = &stderr
	stdout, err := command.Output()
	require.NoError(t, err, &stderr)
	return stdout
}

func realModel(t *testing.T, name string) string {
	return modeltest.Shared(t, "models", name+".tflite")
}

func TestLossesMatchPyTorch(t *testing.T) {
	for _, name := range []string{"toycar_ae_f32", "resnet8_cifar_f32", "vww_mbv1_f32", "kws_dscnn_dr"} {
		t.Run(name, func(t *testing.T) {
			s, model := newShell(t), realModel(t, name)
			var want struct{ Losses []float64 }
			require.NoError(t, json.Unmarshal(python(t, "losses.py", model, "--data", s.path("batch.npz")), &want))
			require.Len(t, want.Losses, 5)
			got := s.records("train --data batch.npz --optimizer adam --lr 1e-5 --batch-size 32 --epochs 5 --val-split 0 --out out.tflite", model)
			for step, loss := range want.Losses {
				t.Logf("step %d: %.7f, off by %.1e", step+1, loss, got[step].number("loss")/loss-1)
				require.InEpsilon(t, loss, got[step].number("loss"), 1e-4, "step %d", step+1)
			}
		})
	}
}

// rows reads a field of each sample.
func rows(t *testing.T, path, name string) (all [][]float32) {
	data := must(dataset.OpenBytes(must(os.ReadFile(path))(t)))(t)
	field := slices.IndexFunc(data.Fields(), func(f dataset.Field) bool { return f.Name == name })
	size := 1
	for _, dim := range data.Fields()[field].Shape {
		size *= dim
	}
	for sample := range data.Len() {
		all = append(all, make([]float32, size))
		require.NoError(t, data.Read(field, sample, all[sample]))
	}
	require.NoError(t, data.Close())
	return all
}

func TestLiteRTScoresTunedModelsAsWeDo(t *testing.T) {
	for _, c := range []struct {
		model, data, rate string
		// LiteRT rounds the activations of a layer with int8 weights, so its scores are only near ours:
		// about 0.02 apart, more or less with the kernel set that trained the model.
		least, scoreTolerance, accuracyTolerance float64
	}{
		{"resnet8_cifar_f32", "fashion", "3e-4", 0.7, 1e-4, 0.0011},
		{"kws_dscnn_dr", "spoken_digits", "1e-3", 0.93, 0.04, 0.011},
	} {
		t.Run(c.model, func(t *testing.T) {
			s, test := newShell(t), modeltest.Shared(t, "data", c.data, "test.npz")
			s.run(0, "train --optimizer adam --out tuned.tflite --lr", c.rate, "--data", modeltest.Shared(t, "data", c.data, "train.npz"), realModel(t, c.model))
			require.Len(t, s.read("tuned.tflite"), len(must(os.ReadFile(realModel(t, c.model)))(t)))
			accuracy := s.records("eval tuned.tflite --data", test)[0].number("accuracy")
			s.run(0, "predict tuned.tflite --out ours.npz --data", test)
			python(t, "litert.py", s.path("tuned.tflite"), test, s.path("theirs.npz"))

			ours, labels, hits, gap := rows(t, s.path("ours.npz"), "y0"), rows(t, test, "y"), 0.0, 0.0
			for sample, theirs := range rows(t, s.path("theirs.npz"), "y0") {
				if slices.Index(theirs, slices.Max(theirs)) == int(labels[sample][0]) {
					hits++
				}
				for class, score := range theirs {
					gap += math.Abs(float64(score - ours[sample][class]))
				}
			}
			samples := float64(len(labels))
			t.Logf("accuracy %.4f, in LiteRT %.4f; a sample's scores differ by %.1e in all", accuracy, hits/samples, gap/samples)
			require.Greater(t, hits/samples, c.least)
			require.InDelta(t, accuracy, hits/samples, c.accuracyTolerance)
			require.Less(t, gap/samples, c.scoreTolerance)
		})
	}
}
