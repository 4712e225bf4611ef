package tests

import (
	"bytes"
	"fmt"
	"image"
	"image/png"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/hone/hone"
	"github.com/hone/hone/dataset"
	"github.com/hone/hone/internal/modeltest"
)

// twoScores is a dense layer of zeros from some values to a softmax of two classes.
func twoScores(shape ...int) *modeltest.Model {
	m, width := &modeltest.Model{}, hone.Tensor{Shape: shape}.Size()
	x := m.Op("FULLY_CONNECTED", nil, m.Input("x", shape...), m.Constant("filter", []int{2, width}, make([]float32, 2*width)...), m.Constant("bias", []int{2}, 0, 0))
	m.Output(m.Op("SOFTMAX", modeltest.Options{"beta": 1}, x))
	return m
}

func TestClassWeightsDecideWhatAnUnclearSampleGets(t *testing.T) {
	y := dataset.Array{Name: "y", Shape: []int{100}, Ints: slices.Concat(make([]int, 90), slices.Repeat([]int{1}, 10))}
	data := arrays(t, dataset.Array{Name: "x", Shape: []int{100, 1}, Floats: make([]float32, 100)}, y)
	for _, c := range []struct {
		config hone.Config
		rare   float64
	}{
		{hone.Config{}, 0.5},
		{hone.Config{Balance: hone.Off}, 0.1},
		{hone.Config{Optimizer: hone.SGD, LearningRate: 1}, 0.1},
		{hone.Config{Optimizer: hone.SGD, LearningRate: 1, ClassWeights: []float64{1, 3}}, 0.25},
	} {
		c.config.NoValidation, c.config.BatchSize, c.config.Epochs = true, 100, 50
		trainer, _ := fit(t, twoScores(1, 1).Bytes(t), c.config, data)
		require.InDelta(t, c.rare, must(trainer.Predict([][]float32{{0}}))(t)[0][1], 0.01, "%+v", c.config)
	}
}

func TestClippingBoundsAStep(t *testing.T) {
	trainer := newTrainer(t, twoScores(1, 1).Bytes(t), hone.Config{Optimizer: hone.SGD, LearningRate: 1, ClipNorm: 0.1})
	must(trainer.Step([][]float32{{100, 100, 100}}, [][]float32{{0, 0, 0}}))(t)
	squares := 0.0
	for _, x := range slices.Concat(must(trainer.Weight("filter"))(t), must(trainer.Weight("bias"))(t)) {
		squares += float64(x * x)
	}
	require.InDelta(t, 0.1, math.Sqrt(squares), 1e-6)
}

func TestFitStopsEarlyAndSaysThatItGotNoBetter(t *testing.T) {
	x, y := stripeArrays(12)
	y.Ints = append(y.Ints[1:], 0) // so that the better the model learns, the worse it scores
	_, history := fit(t, stripes().Bytes(t), hone.Config{Validation: arrays(t, x, y), Epochs: 60, Patience: 3}, stripeData(t, 30))
	require.Less(t, len(history.Epochs), 30)
	require.False(t, history.Improved())

	_, history = fit(t, stripes().Bytes(t), hone.Config{}, stripeData(t, 90))
	require.True(t, history.Improved())
	wanted := map[int]int{}
	for _, o := range history.Outcomes {
		wanted[o.Wanted]++
	}
	require.Equal(t, map[int]int{0: 3, 1: 3, 2: 3}, wanted, "the split is stratified")
}

func TestEachModeTrainsItsWeightsAndSavesThem(t *testing.T) {
	file := stripes().Bytes(t)
	x, _ := stripeArrays(6)
	for train, want := range map[string]string{
		"all":         "first,first bias,second,second bias,head,head bias",
		"head":        "head,head bias",
		"bias":        "first bias,second bias,head bias",
		"lora:2":      "first,second,head,head bias",
		"match:^sec":  "second,second bias",
		"match:first": "first,first bias",
	} {
		trainer, _ := fit(t, file, hone.Config{Train: train, Epochs: 2, NoValidation: true}, stripeData(t, 30))
		original, saved := newTrainer(t, file, hone.Config{}), newTrainer(t, must(trainer.Bytes())(t), hone.Config{})
		var changed []string
		for _, w := range saved.Weights() {
			if !slices.Equal(must(saved.Weight(w.Name))(t), must(original.Weight(w.Name))(t)) {
				changed = append(changed, w.Name)
			}
		}
		require.Equal(t, want, strings.Join(changed, ","), train)
		inputs := [][]float32{x.Floats}
		require.InDeltaSlice(t, must(trainer.Predict(inputs))(t)[0], must(saved.Predict(inputs))(t)[0], 1e-5, "%s: merged and uncentred", train)
	}
}

func TestPhotosAreNotMirroredIntoAnotherClass(t *testing.T) {
	for _, c := range []struct {
		lit     [2]image.Rectangle
		mirrors bool
	}{
		{[2]image.Rectangle{image.Rect(0, 0, 4, 8), image.Rect(4, 0, 8, 8)}, false},
		{[2]image.Rectangle{image.Rect(0, 0, 8, 4), image.Rect(0, 4, 8, 8)}, true},
	} {
		root := t.TempDir()
		for i := range 40 {
			photo, folder := image.NewGray(image.Rect(0, 0, 8, 8)), filepath.Join(root, fmt.Sprint("side ", i%2))
			for at := range photo.Pix {
				if image.Pt(at%8, at/8).In(c.lit[i%2]) {
					photo.Pix[at] = uint8(200 + i)
				}
			}
			var file bytes.Buffer
			require.NoError(t, png.Encode(&file, photo))
			require.NoError(t, os.MkdirAll(folder, 0o700))
			require.NoError(t, os.WriteFile(filepath.Join(folder, fmt.Sprint(i, ".png")), file.Bytes(), 0o600))
		}
		notes := ""
		config := hone.Config{InputRange: [2]float32{0, 1}, Note: func(note string) { notes += note }}
		_, history := fit(t, twoScores(1, 8, 8, 1).Bytes(t), config, openedData(t, root))
		require.Equal(t, c.mirrors, !strings.Contains(notes, "not mirrored"), notes)
		require.InDelta(t, 1, history.Epochs[len(history.Epochs)-1].Train.Accuracy, 0)
	}
}
