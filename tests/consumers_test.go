package tests

import (
	"bytes"
	"encoding/json"
	"fmt"
	"image"
	"image/color"
	"maps"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/hone/hone/internal/honetest"
	"github.com/hone/hone/ir/irtest"
	"github.com/hone/hone/tflite/metadata"
)

// The runtimes, as consumers/score.py names them.
const liteRT, mediaPipe, micro = "LiteRT", "MediaPipe", "TFLite Micro"

// storages has, for each type of model, the runtimes that take it, and how far a photo's scores may be from hone's.
// That is the sum over the classes, averaged over the photos. Integer kernels round where hone does not.
var storages = map[string]struct {
	runtimes  []string
	tolerance float64
}{
	"float":         {[]string{liteRT, mediaPipe, micro}, 1e-4},
	"float16":       {[]string{liteRT, mediaPipe}, 1e-4},
	"dynamic-range": {[]string{liteRT, mediaPipe}, 0.02},
	"int8":          {[]string{liteRT, micro}, 0.04},
	"uint8":         {[]string{liteRT, mediaPipe}, 0.04},
}

// tints has the mean colour of each class of photos.
var tints = map[string][3]float32{
	"blue": {70, 70, 190}, "green": {70, 190, 70}, "grey": {128, 128, 128}, "red": {190, 70, 70},
	"yellow": {190, 190, 70},
}

const photosPerClass = 12

// deployment is a tuned file. Its exported fields are a job for consumers/score.py.
type deployment struct {
	Name, Model, Pixels string
	Side                int
	Mean, Std           []float32
	Labels, Runtimes    []string

	// classes has each photo's class in the model. scores and accuracy are those of hone predict and hone eval.
	classes             []int
	scores              [][]float32
	accuracy, tolerance float64
}

// writePhotos fills the folder "photos" with noisy squares of the tints, and returns their pixels in the same order.
func writePhotos(t *testing.T, s honetest.Shell, side int, names []string) (pixels []byte) {
	random := irtest.NewRandom(6)
	for _, name := range names {
		for number := range photosPerClass {
			photo := image.NewRGBA(image.Rect(0, 0, side, side))
			for at := range side * side {
				for channel, noise := range random.Uniform(3, -60, 60) {
					pixels = append(pixels, uint8(tints[name][channel]+noise))
				}
				last := pixels[len(pixels)-3:]
				photo.SetRGBA(at%side, at/side, color.RGBA{last[0], last[1], last[2], 255})
			}
			honetest.WritePNG(t, s.Path(fmt.Sprintf("photos/%s/%02d.png", name, number)), photo)
		}
	}
	return pixels
}

// tune trains a model on photos of its own input size, so that resizing plays no part. names is in sorted order.
func tune(t *testing.T, name, storage string, model []byte, side int, names []string, flags string) deployment {
	s := newShell(t)
	s.Write("model.tflite", model)
	s.Write("labels.txt", []byte("red\ngreen\nblue\n"))
	s.Write("pixels", writePhotos(t, s, side, names))
	s.Run(0, "train model.tflite --data photos --out tuned.tflite --threads 1 "+flags)
	s.Run(0, "predict tuned.tflite --data photos --out scores.npz")
	info := must(metadata.Read(s.Read("tuned.tflite")))(t)
	d := deployment{
		Name: name, Model: s.Path("tuned.tflite"), Pixels: s.Path("pixels"), Side: side,
		Mean: info.Inputs[0].Mean, Std: info.Inputs[0].Std,
		Labels: info.Outputs[0].Labels, Runtimes: storages[storage].runtimes,
		scores:    honetest.Rows(t, honetest.OpenData(t, s.Path("scores.npz")), "y0"),
		accuracy:  s.Records("eval tuned.tflite --data photos")[0].Number("accuracy"),
		tolerance: storages[storage].tolerance,
	}
	for _, name := range names {
		d.classes = append(d.classes, slices.Repeat([]int{slices.Index(d.Labels, name)}, photosPerClass)...)
	}
	return d
}

// consumersPython returns the Python that has the runtimes. Without it the test is skipped, or fails under CI.
func consumersPython(t *testing.T) string {
	peers := os.Getenv("HONE_PEERS")
	if peers == "" && os.Getenv("CI") == "" {
		t.Skip("set HONE_PEERS to the folder that tools/peers/setup prints")
	}
	return filepath.Join(peers, "consumers/bin/python")
}

// checkDeployments runs each file in its runtimes, which must score it as hone does.
func checkDeployments(t *testing.T, python string, deployments []deployment) {
	var stderr strings.Builder
	command := exec.Command(python, "consumers/score.py")
	command.Stdin = bytes.NewReader(must(json.Marshal(deployments))(t))
	command.Stderr = &stderr
	printed, err := command.Output()
	require.NoError(t, err, &stderr)
	var results []map[string][][]float32
	require.NoError(t, json.Unmarshal(printed, &results))
	for i, d := range deployments {
		for _, runtime := range d.Runtimes {
			t.Run(d.Name+" in "+runtime, func(t *testing.T) {
				scores := results[i][runtime]
				distance := meanDistance(d.scores, scores)
				accuracy := honetest.Agreement(honetest.TopClasses(scores), d.classes)
				t.Logf("accuracy %.3f, in hone %.3f; a photo's scores differ by %.1e", accuracy, d.accuracy, distance)
				require.Greater(t, accuracy, 0.9)
				require.LessOrEqual(t, math.Abs(accuracy-d.accuracy)*float64(len(scores)), 1.001, "photos that differ")
				require.Less(t, distance, d.tolerance)
			})
		}
	}
}

func TestConsumersScoreEachTypeAndHeadAsWeDo(t *testing.T) {
	python := consumersPython(t)
	all, old := slices.Sorted(maps.Keys(tints)), []string{"blue", "green", "red"}
	var deployments []deployment
	for _, storage := range slices.Sorted(maps.Keys(storages)) {
		for _, head := range []struct {
			change, flags string
			names         []string
		}{
			{"kept", "--head keep --labels labels.txt", old},
			{"extended", "--head extend --labels labels.txt", all},
			{"replaced", "--head replace", all},
			{"added", "", all},
		} {
			model := newSmallCNN(storage, head.change != "added").Bytes(t)
			name, flags := storage+" "+head.change, head.flags+" --mean 128 --std 128"
			deployments = append(deployments, tune(t, name, storage, model, smallSide, head.names, flags))
		}
	}
	checkDeployments(t, python, deployments)
}

func TestConsumersTakeAScalingByChannel(t *testing.T) {
	const scaling = " --mean 150,110,90 --std 50,60,80 --no-statistics" // whose size varies
	python := consumersPython(t)
	names := []string{"blue", "green", "red"}
	var deployments []deployment
	for _, storage := range []string{"float", "float16", "dynamic-range"} {
		first := tune(t, storage, storage, newSmallCNN(storage, true).Bytes(t), smallSide, names, scaling)
		tuned := must(os.ReadFile(first.Model))(t)
		again := tune(t, storage+" again", storage, tuned, smallSide, names, scaling)
		require.Len(t, must(os.ReadFile(again.Model))(t), len(tuned), "the scaling is built in once")
		deployments = append(deployments, first, again)
	}
	checkDeployments(t, python, deployments)
}

func TestConsumersScoreRealModelsAsWeDo(t *testing.T) {
	python := consumersPython(t)
	var deployments []deployment
	for _, c := range []struct {
		model, storage, flags string
		side                  int
	}{
		{"mbv2_035_96_embedder", "dynamic-range", "--train head", 96},
		{"resnet8_cifar_f32", "float", "--input-range 0:255", 32},
		{"resnet8_cifar_int8", "int8", "", 32},
	} {
		model := must(os.ReadFile(honetest.RealModel(t, c.model)))(t)
		names, flags := []string{"blue", "green", "red"}, c.flags+" --epochs 2"
		deployments = append(deployments, tune(t, c.model, c.storage, model, c.side, names, flags))
	}
	checkDeployments(t, python, deployments)
}
