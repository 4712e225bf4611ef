package hone_test

import (
	"image"
	"image/color"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/hone/hone"
	"github.com/hone/hone/dataset"
	"github.com/hone/hone/internal/honetest"
)

var segmenter = honetest.NewSegmenter

// patches is photos whose masks have those grey levels for the background, the red patch and the blue one.
func patches(t *testing.T, levels ...uint8) dataset.Dataset {
	return honetest.OpenData(t, honetest.WritePatches(t, t.TempDir(), honetest.Greys(levels...)...))
}

// onPhotos completes the settings for a short run of a segmenter.
func onPhotos(config hone.Config) hone.Config {
	config.InputRange, config.Threads = [2]float32{-1, 1}, 1
	if config.Epochs == 0 {
		config.Epochs = 25
	}
	return config
}

func scoreMasks(t *testing.T, trainer *hone.Trainer, data dataset.Dataset) *hone.SegmentationMetrics {
	t.Helper()
	return must(trainer.Evaluate(t.Context(), data))(t).Segmentation
}

func maskLabels(trainer *hone.Trainer) (labels []string) {
	for _, class := range trainer.MaskClasses() {
		labels = append(labels, class.Label)
	}
	return labels
}

// agreement is the fraction of a mask's pixels that have the class which stands for theirs among the patches.
func agreement(mask dataset.Mask, wanted []int, classes ...int) float64 {
	right := 0
	for i, class := range mask.Classes {
		if int(class) == classes[wanted[i]] {
			right++
		}
	}
	return float64(right) / float64(len(wanted))
}

func TestEachFormOfSegmenterGetsTheClassesOfTheMasks(t *testing.T) {
	honetest.SkipIfShort(t)
	for name, test := range map[string]struct {
		model *honetest.Segmenter
		shape []int
	}{
		"resized logits":         {segmenter().Conv(1, 5).Resize(), []int{1, 16, 24, 3}},
		"a smaller softmax":      {segmenter().Conv(1, 5).Softmax(), []int{1, 8, 12, 3}},
		"a resized softmax":      {segmenter().Conv(1, 5).Softmax().Resize(), []int{1, 16, 24, 3}},
		"a flat softmax":         {segmenter().Conv(1, 5).Flatten().Softmax(), []int{1, 96, 3}},
		"sigmoids":               {segmenter().Conv(1, 5).Sigmoid(), []int{1, 8, 12, 3}},
		"arg max":                {segmenter().Conv(1, 5).Resize().ArgMax(3), []int{1, 16, 24}},
		"channels first":         {segmenter().Conv(1, 5).Resize().Softmax().ChannelsFirst(), []int{1, 3, 16, 24}},
		"channels first arg max": {segmenter().Conv(1, 5).ChannelsFirst().ArgMax(1), []int{1, 8, 12}},
		"a 3x3 head":             {segmenter().Conv(3, 5).Softmax(), []int{1, 8, 12, 3}},
		"a transposed head":      {segmenter().TransposedConv(5), []int{1, 16, 24, 3}},
	} {
		t.Run(name, func(t *testing.T) {
			data := patches(t, 20, 10, 30)
			trainer, history := fit(t, test.model.Bytes(t), onPhotos(hone.Config{}), data)
			require.Equal(t, hone.Segment, history.Objectives[0].Task)
			require.True(t, history.Improved())

			saved := savedCopy(t, trainer)
			require.Equal(t, test.shape, saved.Outputs()[0].Shape)
			require.Equal(t, []string{"10", "20", "30"}, saved.Outputs()[0].Labels)
			require.Greater(t, scoreMasks(t, saved, data).MeanIoU, 0.9)

			var first dataset.Mask
			require.NoError(t, saved.Segment(t.Context(), data, func(sample int, mask dataset.Mask) error {
				_, wanted := honetest.Patches(sample)
				require.Greater(t, agreement(mask, wanted, 1, 0, 2), 0.93)
				if sample == 0 {
					first = mask
				}
				return nil
			}))
			predictor := must(hone.NewPredictor(must(hone.OpenBytes(must(saved.Bytes())(t)))(t), hone.Config{}))(t)
			defer predictor.Close()
			photo, _ := honetest.Patches(0)
			require.Equal(t, first, must(predictor.Segment(photo))(t))
			require.Equal(t, saved.MaskClasses(), predictor.MaskClasses())
		})
	}
}

func TestTheProbeStartsANewPixelHead(t *testing.T) {
	config := onPhotos(hone.Config{Epochs: 1, LearningRate: 1e-9})
	_, history := fit(t, segmenter().Conv(1, 5).Resize().ArgMax(3).Bytes(t), config, patches(t, 20, 10, 30))
	require.InDelta(t, math.Log(3), history.Before.Loss, 1e-5)
	require.Greater(t, history.Saved.Segmentation.MeanIoU, 0.9)
}

func TestOneSigmoidStandsForAllButTheBackground(t *testing.T) {
	honetest.SkipIfShort(t)
	for name, test := range map[string]struct {
		model    *honetest.Segmenter
		levels   []uint8
		positive string
		classes  []int
		label    string
	}{
		"black and white":     {segmenter().Conv(1, 1).Sigmoid(), []uint8{0, 255, 0}, "", []int{0, 1, 0}, "255"},
		"along the edges":     {segmenter().TransposedConv(1).Sigmoid().Flatten(), []uint8{2, 1, 3}, "", []int{0, 1, 1}, "1,3"},
		"as the user says":    {segmenter().Conv(1, 1).Sigmoid().Resize(), []uint8{2, 1, 3}, "3", []int{0, 0, 1}, "3"},
		"a logit, transposed": {segmenter().Conv(1, 1).ChannelsFirst(), []uint8{0, 1, 2}, "0,2", []int{1, 0, 1}, "0,2"},
	} {
		t.Run(name, func(t *testing.T) {
			data := patches(t, test.levels...)
			trainer, _ := fit(t, test.model.Bytes(t), onPhotos(hone.Config{Positive: test.positive, Epochs: 60}), data)
			saved := savedCopy(t, trainer)
			require.Equal(t, []string{"background", test.label}, maskLabels(saved))
			require.Greater(t, scoreMasks(t, saved, data).MeanIoU, 0.85)
			require.NoError(t, saved.Segment(t.Context(), data, func(sample int, mask dataset.Mask) error {
				_, wanted := honetest.Patches(sample)
				require.Greater(t, agreement(mask, wanted, test.classes...), 0.9)
				return nil
			}))
		})
	}
}

var fiveLabels = []string{"background", "plane", "bike", "cat", "dog"}

// adapted returns the labels and the notes of a model whose head has been adapted to some masks.
func adapted(t *testing.T, file []byte, config hone.Config, data dataset.Dataset) ([]string, string) {
	var notes strings.Builder
	config.Note = func(note string) { notes.WriteString(note + "\n") }
	trainer := newTrainer(t, file, onPhotos(config))
	require.NoError(t, trainer.AdaptHead(data))
	return maskLabels(trainer), notes.String()
}

func TestLevelsIndexTheModelsOwnLabels(t *testing.T) {
	honetest.SkipIfShort(t)
	// This model calls the red patches cats, and the blue ones dogs.
	trainer, _ := fit(t, segmenter().Conv(1, 5).Resize().Bytes(t),
		onPhotos(hone.Config{Labels: fiveLabels, Epochs: 60}), patches(t, 0, 3, 4))
	require.Equal(t, fiveLabels, maskLabels(trainer))
	require.Greater(t, scoreMasks(t, trainer, patches(t, 0, 3, 4)).MeanIoU, 0.9)

	// The same weights, in a file that was never tuned on masks.
	shipped := newTrainer(t, segmenter().Conv(1, 5).Resize().Bytes(t), hone.Config{Labels: fiveLabels})
	for _, weight := range trainer.Weights() {
		require.NoError(t, shipped.SetWeight(weight.Name, must(trainer.Weight(weight.Name))(t)))
	}
	file := must(shipped.Bytes())(t)

	labels, notes := adapted(t, file, hone.Config{}, patches(t, 2, 1, 3))
	require.Equal(t, []string{"1", "2", "3"}, labels)
	require.Contains(t, notes, "the model does not find its own classes plane, bike, cat")
	for name, test := range map[string]struct {
		config hone.Config
		levels []uint8
		labels []string
	}{
		"classes that it finds": {hone.Config{}, []uint8{2, 3, 1}, fiveLabels},
		"levels with a gap":     {hone.Config{}, []uint8{0, 2, 2}, fiveLabels},
		"kept on request":       {hone.Config{Head: hone.KeepHead}, []uint8{2, 1, 3}, fiveLabels},
		"replaced on request":   {hone.Config{Head: hone.ReplaceHead}, []uint8{0, 3, 4}, []string{"0", "3", "4"}},
		"past the head":         {hone.Config{}, []uint8{0, 255, 255}, []string{"0", "255"}},
		"extended":              {hone.Config{Head: hone.ExtendHead}, []uint8{0, 3, 9}, append(fiveLabels[:5:5], "9")},
		"named by the user":     {hone.Config{Classes: []string{"a", "b", "c"}}, []uint8{2, 1, 3}, []string{"a", "b", "c"}},
	} {
		labels, _ := adapted(t, file, test.config, patches(t, test.levels...))
		require.Equal(t, test.labels, labels, name)
	}
}

func TestANamedLevelIsTheModelsClassOfThatName(t *testing.T) {
	file := must(newTrainer(t, segmenter().Conv(1, 5).Resize().Bytes(t), hone.Config{Labels: fiveLabels}).Bytes())(t)
	for legend, test := range map[string]struct {
		labels  []string
		classes []int
	}{
		"_background_\ndog\ncat": {fiveLabels, []int{0, 4, 3}},
		"background\ndog\nfox":   {append(fiveLabels[:5:5], "fox"), []int{0, 4, 5}},
		"background\nnut\nbolt":  {[]string{"background", "nut", "bolt"}, []int{0, 1, 2}},
	} {
		root := honetest.WritePatches(t, t.TempDir(), honetest.Greys(0, 1, 2)...)
		require.NoError(t, os.WriteFile(filepath.Join(root, "class_names.txt"), []byte(legend), 0o600))
		data, trainer := honetest.OpenData(t, root), newTrainer(t, file, onPhotos(hone.Config{}))
		require.NoError(t, trainer.AdaptHead(data))
		require.Equal(t, test.labels, maskLabels(trainer))
		require.Equal(t, test.classes, must(trainer.MaskClassesFor(t.Context(), data))(t))
	}
}

func TestMediaPipesSegmenterNeedsNoRangeOfPixels(t *testing.T) {
	model := must(hone.Open(honetest.RealModel(t, "selfie_seg_f16")))(t)
	photo, _ := honetest.Patches(0)
	maskWith := func(config hone.Config) dataset.Mask {
		predictor := must(hone.NewPredictor(model, config))(t)
		defer predictor.Close()
		return must(predictor.Segment(photo))(t)
	}
	require.Equal(t, maskWith(hone.Config{InputRange: [2]float32{0, 1}}), maskWith(hone.Config{}))

	other := must(hone.OpenBytes(segmenter().Conv(1, 1).Sigmoid().Bytes(t)))(t)
	predictor := must(hone.NewPredictor(other, hone.Config{}))(t)
	defer predictor.Close()
	_, err := predictor.Segment(photo)
	require.ErrorIs(t, err, hone.ErrNoPixelScaling)
}

func TestATunedSegmenterRemembersItsLevels(t *testing.T) {
	honetest.SkipIfShort(t)
	trainer, _ := fit(t, segmenter().Conv(1, 5).Resize().Bytes(t), onPhotos(hone.Config{}), patches(t, 0, 10, 20))
	saved := savedCopy(t, trainer)

	lacking := scoreMasks(t, saved, patches(t, 0, 0, 20))
	require.Zero(t, lacking.Classes[1].Pixels)
	require.Greater(t, lacking.Classes[2].IoU, 0.9, "20 is still the third class")
	require.InDelta(t, (lacking.Classes[0].IoU+lacking.Classes[2].IoU)/2, lacking.MeanIoU, 1e-12)

	ignoring := scoreMasks(t, saved, patches(t, 0, 255, 255))
	require.Greater(t, ignoring.MeanIoU, 0.95)
	require.Equal(t, []int{0, dataset.NoClass}, must(saved.MaskClassesFor(t.Context(), patches(t, 0, 255, 255)))(t))

	_, err := saved.Evaluate(t.Context(), patches(t, 0, 10, 30))
	require.ErrorContains(t, err, `the masks have a class "30", which is none of the model's 3`)

	more, _ := fit(t, must(saved.Bytes())(t), onPhotos(hone.Config{Epochs: 60}), patches(t, 0, 10, 5))
	require.Equal(t, []string{"0", "10", "20", "5"}, maskLabels(savedCopy(t, more)))
	require.Greater(t, scoreMasks(t, more, patches(t, 0, 10, 5)).MeanIoU, 0.85)
}

func TestMasksAreWrittenInTheColoursOfTheTrainingMasks(t *testing.T) {
	colours := []color.Color{color.RGBA{A: 255}, color.RGBA{R: 250, G: 50, A: 255}, color.RGBA{B: 200, A: 255}}
	data := honetest.OpenData(t, honetest.WritePatches(t, t.TempDir(), colours...))
	trainer, _ := fit(t, segmenter().Conv(1, 5).Bytes(t), onPhotos(hone.Config{Epochs: 1}), data)
	classes := savedCopy(t, trainer).MaskClasses()
	require.Equal(t, 0, classes.Background())
	mask := dataset.Mask{Width: 2, Height: 2, Classes: []int16{0, 2, 1, 2}}
	require.Equal(t, []uint8{0, 0, 0, 255, 250, 50, 0, 255, 0, 0, 200, 255, 250, 50, 0, 255},
		classes.Image(mask).(*image.RGBA).Pix)
	require.Equal(t, []float64{0.25, 0.25, 0.5}, classes.Shares(mask))

	indexed := hone.MaskClasses{{Level: dataset.Level{Colour: color.RGBA{A: 255}}}, {Level: classes[2].Level}}
	indexed[1].Level.Value = 7
	picture := indexed.Image(dataset.Mask{Width: 3, Height: 1, Classes: []int16{1, dataset.NoClass, 0}}).(*image.Paletted)
	require.Equal(t, []uint8{7, 255, 0}, picture.Pix)
	require.Equal(t, colours[1], picture.Palette[7])
}

// patchArrays is some of the patches at the size of a segmenter's input.
func patchArrays(count int) (x, y dataset.Array) {
	x = dataset.Array{Name: "x", Shape: []int{count, honetest.SegmenterHeight, honetest.SegmenterWidth, 3}}
	y = dataset.Array{Name: "y", Shape: x.Shape[:3]}
	for seed := range count {
		photo, classes := honetest.Patches(seed)
		for i, class := range classes {
			if i%2 == 0 && i/honetest.PatchesWidth%2 == 0 {
				y.Ints = append(y.Ints, class)
				for _, value := range photo.Pix[4*i:][:3] {
					x.Floats = append(x.Floats, float32(value)/128-1)
				}
			}
		}
	}
	return x, y
}

func TestSparseLossesEqualTheDenseOnes(t *testing.T) {
	x, y := patchArrays(3)
	inputs := [][]float32{x.Floats}
	lossOf := func(model *honetest.Segmenter, task hone.Task, target []float32) float64 {
		trainer := newTrainer(t, model.Bytes(t), hone.Config{Task: task})
		return must(trainer.EvalStep(inputs, [][]float32{target}))(t)
	}
	logits := func(classes int) *honetest.Segmenter { return segmenter().Conv(1, classes).Resize() }
	indices := honetest.Floats(y.Ints)
	var oneHot, isRed []float32
	for _, class := range y.Ints {
		row := make([]float32, 3)
		row[class] = 1
		oneHot = append(oneHot, row...)
		isRed = append(isRed, row[1])
	}
	dense := lossOf(logits(3).Softmax(), hone.Classify, oneHot)
	for _, model := range []*honetest.Segmenter{
		logits(3), logits(3).Softmax(), logits(3).ArgMax(3), logits(3).ChannelsFirst(),
		logits(3).Softmax().ChannelsFirst(), logits(3).Flatten().Softmax(),
	} {
		require.InDelta(t, dense, lossOf(model, hone.Segment, indices), 1e-5)
	}
	require.InDelta(t, lossOf(logits(3).Sigmoid(), hone.AutoTask, oneHot),
		lossOf(logits(3).Sigmoid().ChannelsFirst(), hone.Segment, indices), 1e-5)
	require.InDelta(t, lossOf(logits(1).Sigmoid(), hone.AutoTask, isRed),
		lossOf(logits(1).Sigmoid(), hone.Segment, isRed), 1e-5)

	// Each sample's two halves have as many pixels, so their losses average to that of the whole.
	for classes, target := range map[int][]float32{3: indices, 1: isRed} {
		even, odd := slices.Clone(target), slices.Clone(target)
		for i := 0; i < len(target); i += 2 {
			even[i+1], odd[i] = 255, -1
		}
		halves := lossOf(logits(classes), hone.Segment, even) + lossOf(logits(classes), hone.Segment, odd)
		require.InDelta(t, lossOf(logits(classes), hone.Segment, target), halves/2, 1e-5)
		require.Zero(t, lossOf(logits(classes), hone.Segment, slices.Repeat([]float32{-1}, len(target))))
	}
}

func TestArraysOfClassIndicesStillClassifyUnlessTheTaskIsChosen(t *testing.T) {
	x, y := patchArrays(20)
	file := segmenter().Conv(1, 3).Resize().Softmax().Bytes(t)
	_, history := fit(t, file, hone.Config{Epochs: 40}, arrays(t, x, y))
	require.Equal(t, hone.Objective{Task: hone.Classify, Loss: hone.CCE}, history.Objectives[0])
	require.Greater(t, history.Saved.Accuracy, 0.95)

	_, history = fit(t, file, hone.Config{Epochs: 40, Task: hone.Segment}, arrays(t, x, y))
	require.Equal(t, hone.Objective{Task: hone.Segment, Loss: "sparse_cce"}, history.Objectives[0])
	require.Greater(t, history.Saved.Segmentation.MeanIoU, 0.9)
}

func TestStepsTrainASegmenterAndResume(t *testing.T) {
	x, y := patchArrays(4)
	file := segmenter().Conv(1, 5).Resize().ArgMax(3).Bytes(t)
	config := hone.Config{Classes: []string{"grey", "red", "blue"}, Threads: 1}
	steps := func(config hone.Config, count int) (loss float64) {
		trainer := newTrainer(t, file, config)
		batch := hone.Batch{
			Inputs:  map[string][]float32{"image": x.Floats},
			Classes: map[string][]int{trainer.Outputs()[0].Name: y.Ints},
		}
		inputs, targets, err := trainer.Slices(batch)
		require.NoError(t, err)
		for range count {
			loss = must(trainer.Step(inputs, targets))(t)
		}
		require.NoError(t, trainer.Close())
		return loss
	}
	whole := steps(config, 200)
	require.Less(t, whole, 0.3)
	config.Checkpoint = t.TempDir()
	steps(config, 90)
	require.InDelta(t, whole, steps(config, 110), 0)

	trainer := newTrainer(t, file, hone.Config{Optimizer: hone.Adam})
	requireNoAllocation(t, trainer, 3, [][]float32{x.Floats}, [][]float32{honetest.Floats(y.Ints)})
}

func TestASegmentersFitResumes(t *testing.T) {
	data, file := patches(t, 20, 10, 30), segmenter().Conv(1, 5).Resize().ArgMax(3).Bytes(t)
	config := onPhotos(hone.Config{Epochs: 4})
	whole, wanted := fit(t, file, config, data)

	config.Checkpoint = t.TempDir()
	tryFitUntil(t, must(hone.OpenBytes(file))(t), config, data, 9)
	resumed, history := fit(t, file, config, data)
	require.Equal(t, must(whole.Bytes())(t), must(resumed.Bytes())(t))
	require.Equal(t, wanted.Epochs[0].Validation, history.Epochs[0].Validation)
	require.NoError(t, resumed.Close())

	_, history = fit(t, must(whole.Bytes())(t), config, data)
	require.True(t, history.Unchanged)
}

func TestASegmentersHeadTravelsInAFileOfWeights(t *testing.T) {
	data, file := patches(t, 20, 10, 30), segmenter().Conv(1, 5).Resize().ArgMax(3).Bytes(t)
	config := onPhotos(hone.Config{Train: "head", Classes: []string{"10", "20", "30"}})
	trainer, _ := fit(t, file, config, data)
	path := filepath.Join(t.TempDir(), "weights.npz")
	require.NoError(t, trainer.ExportWeights(path))

	// A server has no data, and the file that it saves has only its labels to go by.
	server := newTrainer(t, file, config)
	require.NoError(t, server.ImportWeights(path))
	scores := scoreMasks(t, savedCopy(t, server), data)
	require.Equal(t, scoreMasks(t, trainer, data), scores)
	require.Greater(t, scores.MeanIoU, 0.9)
	require.Equal(t, trainer.MaskClasses(), savedCopy(t, server).MaskClasses())
}

func TestBoardsAndAServerAgreeOnAHeadThatStays(t *testing.T) {
	for name, test := range map[string]struct {
		model  *honetest.Segmenter
		config hone.Config
	}{
		"one sigmoid":         {segmenter().Conv(1, 1).Sigmoid(), hone.Config{}},
		"a positive class":    {segmenter().Conv(1, 1).Sigmoid(), hone.Config{Positive: "3"}},
		"classes of no names": {segmenter().Conv(1, 5).ArgMax(3), hone.Config{Head: hone.KeepHead}},
	} {
		data, file, config := patches(t, 2, 1, 3), test.model.Bytes(t), onPhotos(test.config)
		board, _ := fit(t, file, config, data)
		path := filepath.Join(t.TempDir(), "weights.npz")
		require.NoError(t, board.ExportWeights(path))
		server := newTrainer(t, file, config)
		require.NoError(t, server.ImportWeights(path), name)
		require.Equal(t, scoreMasks(t, board, data), scoreMasks(t, savedCopy(t, server), data), name)
	}
}

func TestSegmentersAreRecognisedFromTheirGraphs(t *testing.T) {
	for name, test := range map[string]struct {
		model   *honetest.Segmenter
		classes int
	}{
		"arg max":             {segmenter().Conv(1, 3).ArgMax(3), 3},
		"softmax":             {segmenter().Conv(1, 3).Softmax().ChannelsFirst(), 3},
		"one sigmoid":         {segmenter().Conv(1, 1).Sigmoid(), 2},
		"logits of full size": {segmenter().Conv(1, 5).Resize(), 5},
		"an image":            {segmenter().TransposedConv(3).Sigmoid(), 0},
		"a depth map":         {segmenter().Conv(1, 1).Resize(), 0},
		"a feature map":       {segmenter(), 0},
	} {
		require.Len(t, newTrainer(t, test.model.Bytes(t), hone.Config{}).MaskClasses(), test.classes, name)
	}
	require.Len(t, newTrainer(t, segmenter().TransposedConv(3).Bytes(t), hone.Config{Task: hone.Segment}).MaskClasses(), 3)
}

func TestSegmentationNamesWhatIsWrong(t *testing.T) {
	many, one := segmenter().Conv(1, 5).Resize().Bytes(t), segmenter().Conv(1, 1).Sigmoid().Bytes(t)
	data := patches(t, 20, 10, 30)
	for message, test := range map[string]struct {
		file   []byte
		config hone.Config
		data   dataset.Dataset
	}{
		"the model is no segmenter":              {stripes().Bytes(t), hone.Config{}, data},
		"the data has no masks":                  {many, hone.Config{Task: hone.Segment}, stripeImages(t, "a", "b", "c")},
		"no convolution without an activation":   {segmenter().Bytes(t), hone.Config{}, data},
		"the masks have a single class":          {many, hone.Config{}, patches(t, 9, 9, 9)},
		"are all of one kind":                    {one, hone.Config{}, patches(t, 0, 0, 0)},
		`class "10", which is none of the model`: {many, hone.Config{Head: hone.KeepHead}, data},
		`names "4", which is none of the masks'`: {one, hone.Config{Positive: "10,4"}, data},
		"is for a head that is one sigmoid":      {many, hone.Config{Positive: "10"}, data},
		"cannot be extended":                     {one, hone.Config{Head: hone.ExtendHead}, data},
		"with the loss cce, and not mse":         {many, hone.Config{Loss: hone.MSE}, data},
		"none of the 2 in Config.Classes":        {many, hone.Config{Classes: []string{"a", "b"}}, data},
	} {
		require.ErrorContains(t, fitError(t, test.file, onPhotos(test.config), test.data), message)
	}
}
