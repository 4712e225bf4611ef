package hone_test

import (
	"context"
	"image"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/hone/hone"
	"github.com/hone/hone/dataset"
	"github.com/hone/hone/internal/atomicfile"
	"github.com/hone/hone/internal/checkpoint"
	"github.com/hone/hone/internal/honetest"
	"github.com/hone/hone/internal/modeltest"
	"github.com/hone/hone/tflite/metadata"
)

// byteInput is a classifier of 8x8 images whose input is uint8, and whose metadata says that pixels become -1:1.
func byteInput(t *testing.T, scale float32, zeroPoint int) []byte {
	m := &modeltest.Model{}
	x := m.Op("DEQUANTIZE", nil, m.As(m.Input("image", 1, 8, 8, 1), "uint8", scale, zeroPoint))
	logits := m.Op("FULLY_CONNECTED", nil, x, m.Constant("head", []int{2, 64}, make([]float32, 128)...))
	m.Output(m.Op("SOFTMAX", modeltest.Options{"beta": 1}, logits))
	return withCentredPixels(t, m.Bytes(t))
}

// withCentredPixels gives a model the metadata which says that pixels become -1:1.
func withCentredPixels(t *testing.T, file []byte) []byte {
	input := metadata.Input{Kind: metadata.Image, Mean: []float32{127.5}, Std: []float32{127.5}}
	return must(metadata.Write(file, metadata.Info{Inputs: []metadata.Input{input}}))(t)
}

func inputOf(t *testing.T, file []byte) metadata.Input { return must(metadata.Read(file))(t).Inputs[0] }

func TestAUint8InputTrainsOnRawBytes(t *testing.T) {
	images := stripeImages(t, "across", "down", "plain")
	for _, c := range []struct {
		scale     float32
		zeroPoint int
		mean, std float32
	}{{1. / 255, 0, 0, 255}, {1. / 64, 100, 100, 64}, {1. / 128, 128, 127.5, 127.5}} {
		saved, _ := fitAndSave(t, byteInput(t, c.scale, c.zeroPoint), hone.Config{Epochs: 1}, images)
		input := inputOf(t, saved)
		require.InDeltaSlice(t, []float32{c.mean, c.std}, slices.Concat(input.Mean, input.Std), 1e-3)
	}
	contrary := hone.Config{Mean: []float32{0}, Std: []float32{255}}
	require.ErrorContains(t, fitError(t, byteInput(t, 1./128, 128), contrary, images), "own bytes")
}

// typed is a data set whose first field claims to be stored in another type.
type typed struct {
	dataset.Dataset
	fields []dataset.Field
}

func (d typed) Fields() []dataset.Field { return d.fields }
func (d typed) Fixed() bool             { return true }

// typedData is a data set of arrays that passes for one with inputs of the given type.
func typedData(t *testing.T, kind string, list ...dataset.Array) dataset.Dataset {
	data := arrays(t, list...)
	fields := slices.Clone(data.Fields())
	fields[0].Type = kind
	return typed{Dataset: data, fields: fields}
}

// stripePixels has the pixels of [stripeImages] as an array of the given type, each divided by the divisor.
func stripePixels(t *testing.T, kind string, divisor float32) dataset.Dataset {
	x, y := stripeArrays(21)
	for i, value := range x.Floats {
		x.Floats[i] = float32(uint8(50+150*value)) / divisor
	}
	return typedData(t, kind, x, y)
}

func lossOn(t *testing.T, file []byte, config hone.Config, data dataset.Dataset) float64 {
	return must(newTrainer(t, file, config).Evaluate(t.Context(), data))(t).Loss
}

func TestPixelsInAnArrayAreScaledAsAnImagesAre(t *testing.T) {
	images, plain := stripeImages(t, "0", "1", "2"), stripes().Bytes(t)
	centred := hone.Config{Epochs: 1, InputRange: [2]float32{-1, 1}}
	want := lossOn(t, plain, centred, images)
	require.InDelta(t, want, lossOn(t, withCentredPixels(t, plain), hone.Config{}, stripePixels(t, "uint8", 1)), 1e-6)
	for _, kind := range []string{"uint8", "float32"} {
		pixels := stripePixels(t, kind, 1)
		require.InDelta(t, want, lossOn(t, plain, centred, pixels), 1e-6)
		saved, _ := fitAndSave(t, plain, centred, pixels)
		require.InDelta(t, lossOn(t, saved, hone.Config{}, images), lossOn(t, saved, hone.Config{}, pixels), 1e-6)
		require.Equal(t, kind != "uint8", inputOf(t, saved).ScalesArrays)
	}
	unit, ready := hone.Config{InputRange: [2]float32{0, 1}}, stripePixels(t, "float32", 255)
	require.InDelta(t, lossOn(t, plain, unit, images), lossOn(t, plain, unit, ready), 1e-6, "they are not scaled twice")
	unscaled := lossOn(t, plain, hone.Config{InputRange: [2]float32{0, 255}}, images)
	require.InEpsilon(t, unscaled, lossOn(t, plain, hone.Config{}, stripePixels(t, "uint8", 1)), 1e-6)
}

func TestValuesOnAnotherScaleDoNotTrain(t *testing.T) {
	centred, bytes := withCentredPixels(t, stripes().Bytes(t)), quantizedInput(t, 1, -128)
	config := hone.Config{Epochs: 1}
	require.ErrorContains(t, fitError(t, centred, config, stripePixels(t, "float32", 1)), "only uint8 arrays")
	require.NoError(t, fitError(t, centred, config, stripePixels(t, "float32", 255)))
	require.ErrorContains(t, fitError(t, bytes, config, stripePixels(t, "float32", 255)), "only 2 of its levels")
	_, notes := fitAndSave(t, bytes, config, stripePixels(t, "float32", 25))
	require.Contains(t, notes, "only 11 of its levels")

	config.InputRange = [2]float32{0, 255}
	require.ErrorContains(t, fitError(t, bytes, config, stripePixels(t, "int8", 2)), "stored integers")
	config.InputRange = [2]float32{-1, 1}
	require.ErrorContains(t, fitError(t, centred, config, stripePixels(t, "float32", 255)), "has neither pixels")
}

// identity is a model whose output is its input.
func identity(t *testing.T, shape ...int) []byte {
	m := &modeltest.Model{}
	size := hone.Tensor{Shape: shape}.Size()
	filter := make([]float32, size*size)
	for i := range size {
		filter[i*size+i] = 1
	}
	x := m.Input("x", shape...)
	m.Output(m.Op("FULLY_CONNECTED", nil, x, m.Constant("filter", []int{size, size}, filter...)))
	return m.Bytes(t)
}

func tableOf(t *testing.T, text string) dataset.Dataset {
	path := filepath.Join(t.TempDir(), "table.csv")
	honetest.WriteFile(t, path, []byte(text))
	return honetest.OpenData(t, path)
}

func TestAMeanForEachChannel(t *testing.T) {
	config := hone.Config{Mean: []float32{1, 2, 3}, Std: []float32{0.5}}
	ones := slices.Repeat([]float32{1}, 75)
	for channelStep, shape := range map[int][]int{1: {1, 5, 5, 3}, 25: {1, 3, 5, 5}} {
		trainer := newTrainer(t, identity(t, shape...), config)
		for i, got := range firstOutputs(t, trainer, arrays(t, floatArray("x", shape, ones...))) {
			require.InDelta(t, -2*(i/channelStep%3), got, 0)
		}
		require.Equal(t, ones, must(trainer.Predict([][]float32{ones}))(t)[0], "slices are the model's own values")
	}
	_, err := newTrainer(t, identity(t, 1, 4), config).Evaluate(t.Context(), tableOf(t, "1,2,3,4\n"))
	require.ErrorContains(t, err, "have 3 values")
}

func TestColumnsAreTakenByName(t *testing.T) {
	// The model already reconstructs its input, so it stays as it is.
	config := hone.Config{Optimizer: hone.SGD, NoValidation: true, Mean: []float32{1, 2, 3, 4}, Std: []float32{2}}
	rows := strings.Repeat("1,2,3,4\n", 300)
	saved, _ := fitAndSave(t, identity(t, 1, 4), config, tableOf(t, "a,b,c,d\n"+rows))
	trainer := newTrainer(t, saved, hone.Config{})
	require.Equal(t, []string{"a", "b", "c", "d"}, trainer.Inputs()[0].Preprocessing.Columns)
	for _, text := range []string{
		"a,b,c,d\n3,6,9,12\n", "b,c,d,a\n6,9,12,3\n", "d,C,b,A\n12,9,6,3\n", "c,a,d,b\n9,3,12,6\n", "3,6,9,12\n",
	} {
		require.Equal(t, []float32{1, 2, 3, 4}, firstOutputs(t, trainer, tableOf(t, text)), text)
	}
	_, err := trainer.Evaluate(t.Context(), tableOf(t, "a,b,c,e\n3,6,9,12\n"))
	require.ErrorContains(t, err, `lacks the columns ["d"], and also has the columns ["e"]`)
}

func TestACopyOfTheInputIsScaledWithIt(t *testing.T) {
	x, y := floatArray("x", []int{1, 2}, 10, 20), floatArray("y", []int{1, 2}, 10, 20)
	config := hone.Config{Mean: []float32{5}, Std: []float32{5}}
	require.Zero(t, lossOn(t, identity(t, 1, 2), config, arrays(t, x, y)))
}

func TestSettingsAreSavedWithoutTraining(t *testing.T) {
	config := hone.Config{InputRange: [2]float32{0, 1}, Resize: dataset.Crop, Labels: []string{"a", "b", "c"}}
	saved := savedCopy(t, newTrainer(t, stripes().Bytes(t), config))
	want := hone.Preprocessing{Mean: []float32{0}, Std: []float32{255}, Resize: dataset.Crop}
	require.Equal(t, want, saved.Inputs()[0].Preprocessing)
	require.Equal(t, config.Labels, saved.Outputs()[0].Labels)

	_, err := hone.NewTrainer(openModel(t, line()), hone.Config{Resize: dataset.Crop})
	require.ErrorContains(t, err, "is for images")
}

func TestTheSavedWayToResizeIsUsed(t *testing.T) {
	path := filepath.Join(t.TempDir(), "wide.png")
	white := image.NewGray(image.Rect(0, 0, 25, 5))
	copy(white.Pix, slices.Repeat([]byte{255}, len(white.Pix)))
	honetest.WritePNG(t, path, white)
	config := hone.Config{InputRange: [2]float32{0, 1}, Resize: dataset.Letterbox}
	saved := savedCopy(t, newTrainer(t, identity(t, 1, 5, 5), config))
	bar, row := make([]float32, 10), slices.Repeat([]float32{1}, 5)
	require.Equal(t, slices.Concat(bar, row, bar), firstOutputs(t, saved, honetest.OpenData(t, path)))
}

func TestARunKeepsTheScalingOfItsCheckpoint(t *testing.T) {
	model := must(hone.OpenBytes(withCentredPixels(t, stripes().Bytes(t))))(t)
	config := hone.Config{Epochs: 3, Checkpoint: t.TempDir()}
	// A data set that is decoded trains as it is, as any array did in the first revision.
	unscaled := stripePixels(t, "uint8", 1)
	unscaled.Fields()[0].Decoded = true
	require.ErrorIs(t, tryFitUntil(t, model, config, unscaled, 3).err, context.Canceled)
	dropRevision(t, config.Checkpoint)

	pixels := stripePixels(t, "uint8", 1)
	require.ErrorIs(t, tryFitUntil(t, model, config, pixels, 2).err, context.Canceled)
	resumed := tryFit(t, model, config, pixels)
	require.NoError(t, resumed.err)
	require.Equal(t, tryFit(t, model, hone.Config{Epochs: 3}, unscaled).history, resumed.history)
	trained := lossOn(t, resumed.saved, hone.Config{}, unscaled)
	require.InDelta(t, trained, lossOn(t, resumed.saved, hone.Config{}, pixels), 0)
}

func TestARunKeepsTheClassFoldersOfItsCheckpoint(t *testing.T) {
	model := must(hone.OpenBytes(stripes().Bytes(t)))(t)
	config := hone.Config{Epochs: 3, Checkpoint: t.TempDir(), InputRange: [2]float32{0, 1}}
	folder := honetest.OpenData(t, honetest.WriteStripeImages(t, t.TempDir(), "a.class", "b.class"))
	asFirstRead := folder.(interface{ ByTopFolders() dataset.Dataset }).ByTopFolders()
	require.ErrorIs(t, tryFitUntil(t, model, config, asFirstRead, 3).err, context.Canceled)
	dropRevision(t, config.Checkpoint)

	resumed := tryFit(t, model, config, folder)
	require.NoError(t, resumed.err)
	require.Equal(t, []string{"a.class", "b.class"}, newTrainer(t, resumed.saved, hone.Config{}).Outputs()[0].Labels)
}

// dropRevision makes a directory's checkpoint one that names no revision of the preprocessing.
func dropRevision(t *testing.T, dir string) {
	manager := must(checkpoint.OpenManager(atomicfile.OS{}, dir, time.Hour))(t)
	stored := manager.Found().Arrays()
	for i, array := range stored {
		stored[i].Floats = make([]float32, hone.Tensor{Shape: array.Shape}.Size())
		require.NoError(t, manager.Found().Read(array.Name, stored[i].Floats))
	}
	delete(manager.State().Identity.Defaults, "preprocessing")
	require.NoError(t, manager.Save(manager.State(), slices.Values(stored)))
	require.NoError(t, manager.Close())
}
