package hone_test

import (
	"fmt"
	"image"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/hone/hone"
	"github.com/hone/hone/dataset"
	"github.com/hone/hone/internal/honetest"
	"github.com/hone/hone/internal/modeltest"
	"github.com/hone/hone/tflite/metadata"
)

// quantizedInput is a classifier of 8x8 images whose input is int8.
func quantizedInput(t *testing.T, scale float32, zeroPoint int) []byte {
	m := &modeltest.Model{}
	x := m.Op("DEQUANTIZE", nil, m.As(m.Input("image", 1, 8, 8, 1), "int8", scale, zeroPoint))
	logits := m.Op("FULLY_CONNECTED", nil, x, m.Constant("head", []int{2, 64}, make([]float32, 128)...))
	m.Output(m.Op("SOFTMAX", modeltest.Options{"beta": 1}, logits))
	return m.Bytes(t)
}

func TestSourcesOfPixelScaling(t *testing.T) {
	images := stripeImages(t, "across", "down", "plain")
	unit := quantizedInput(t, 1./255, -128)
	described := must(metadata.Write(unit, metadata.Info{
		Inputs:  []metadata.Input{{Kind: metadata.Image, Mean: []float32{0}, Std: []float32{510}}},
		Outputs: make([]metadata.Output, 1),
	}))(t)
	for _, c := range []struct {
		file      []byte
		config    hone.Config
		note      string
		mean, std float32
	}{
		{unit, hone.Config{}, "0:1, from the input's quantization", 0, 255},
		{quantizedInput(t, 1./128, 0), hone.Config{}, "-1:1, from the input's quantization", 127.5, 127.5},
		{quantizedInput(t, 1, -128), hone.Config{}, "0:255, from the input's quantization", 0, 1},
		{described, hone.Config{}, "0:0.5, from the model's metadata", 0, 510},
		{described, hone.Config{InputRange: [2]float32{0, 0.25}}, "0:0.25, as given", 0, 1020},
		{stripes().Bytes(t), hone.Config{Mean: []float32{51}, Std: []float32{102}}, "-0.5:2, as given", 51, 102},
	} {
		c.config.Epochs = 1
		saved, notes := fitAndSave(t, c.file, c.config, images)
		require.Contains(t, notes, "pixels: scaled to "+c.note)
		info := must(metadata.Read(saved))(t)
		require.Equal(t, [][]float32{{c.mean}, {c.std}}, [][]float32{info.Inputs[0].Mean, info.Inputs[0].Std})
		require.Equal(t, []string{"across", "down", "plain"}, info.Outputs[0].Labels)
	}
	for _, file := range [][]byte{stripes().Bytes(t), quantizedInput(t, 0.0186, -14)} {
		require.ErrorContains(t, fitError(t, file, hone.Config{}, images), "does not say how its pixels are scaled")
	}
	tooWide := hone.Config{InputRange: [2]float32{0, 255}}
	require.ErrorContains(t, fitError(t, unit, tooWide, images), "lies mostly outside")
}

func TestBadImagesAreNamedBeforeTraining(t *testing.T) {
	root := honetest.WriteStripeImages(t, t.TempDir(), "across", "down")
	config := hone.Config{InputRange: [2]float32{0, 1}, Progress: func(hone.Progress) { t.Error("it trains") }}
	unlabelled := honetest.OpenData(t, filepath.Join(root, "down"))
	require.ErrorContains(t, fitError(t, stripes().Bytes(t), config, unlabelled), "need a folder for each class")
	path := filepath.Join(root, "down", "1.png")
	require.NoError(t, os.Truncate(path, 60))
	require.ErrorContains(t, fitError(t, stripes().Bytes(t), config, honetest.OpenData(t, root)), path)
}

// litImages has 40 dark 8x8 images, which take turns at being lit in one of the areas. Each area is a class.
func litImages(t *testing.T, areas [2]image.Rectangle) dataset.Dataset {
	root := t.TempDir()
	for i := range 40 {
		gray := image.NewGray(image.Rect(0, 0, 8, 8))
		for pixel := range gray.Pix {
			if image.Pt(pixel%8, pixel/8).In(areas[i%2]) {
				gray.Pix[pixel] = uint8(200 + i)
			}
		}
		honetest.WritePNG(t, filepath.Join(root, fmt.Sprint("side ", i%2), fmt.Sprint(i, ".png")), gray)
	}
	return honetest.OpenData(t, root)
}

func TestImagesAreNotMirroredIntoAnotherClass(t *testing.T) {
	leftAndRight := [2]image.Rectangle{image.Rect(0, 0, 4, 8), image.Rect(4, 0, 8, 8)}
	topAndBottom := [2]image.Rectangle{image.Rect(0, 0, 8, 4), image.Rect(0, 4, 8, 8)}
	for areas, mirrored := range map[[2]image.Rectangle]bool{leftAndRight: false, topAndBottom: true} {
		config := hone.Config{InputRange: [2]float32{0, 1}}
		got := tryFit(t, openModel(t, twoScores(1, 8, 8, 1)), config, litImages(t, areas))
		require.NoError(t, got.err)
		require.Equal(t, mirrored, !strings.Contains(got.notes, "not mirrored"), got.notes)
		require.InDelta(t, 1, got.history.Epochs[len(got.history.Epochs)-1].Train.Accuracy, 0)
	}
}

func TestAudioNeedsASampleRate(t *testing.T) {
	file := honetest.WakeWord().Bytes(t)
	words := honetest.OpenData(t, honetest.WriteTones(t, t.TempDir(), "hey", "other"))
	require.ErrorContains(t, fitError(t, file, hone.Config{Positive: "hey"}, words), "if it takes features")
	saved, notes := fitAndSave(t, file, hone.Config{Positive: "hey", SampleRate: 16000}, words)
	require.Contains(t, notes, "resampled to 16000 Hz, as given")
	require.InDelta(t, 1, accuracyOf(t, saved, words), 0, "the saved model has its sample rate and its word")
	require.ErrorContains(t, fitError(t, saved, hone.Config{}, stripeImages(t, "hey", "other")), "the model takes ")
}
