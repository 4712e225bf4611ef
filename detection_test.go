package hone_test

import (
	"fmt"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/hone/hone"
	"github.com/hone/hone/dataset"
	"github.com/hone/hone/internal/detector/detectortest"
	"github.com/hone/hone/internal/honetest"
)

type detectorSpec = detectortest.Spec

var (
	animals    = []string{"cat", "dog", "owl"}
	redAndBlue = []string{"red", "blue"}
	tinyYOLO   = detectorSpec{Family: detectortest.YOLOv8, Labels: animals}
	tinySSD    = detectorSpec{Family: detectortest.SSD, Labels: animals}
)

// The first seeds of the photos that train, and of those that test.
const seen, unseen = 0, 100

func blockPhotos(firstSeed int, colours ...string) (photos []dataset.Photo) {
	for i := range 32 {
		photos = append(photos, honetest.Blocks(firstSeed+i, colours...))
	}
	return photos
}

func boxed(t *testing.T, photos []dataset.Photo, classes ...string) dataset.Dataset {
	return must(dataset.FromPhotos(photos, dataset.Boxes, classes))(t)
}

func blocks(t *testing.T, firstSeed int, colours ...string) dataset.Dataset {
	return boxed(t, blockPhotos(firstSeed, colours...), colours...)
}

func scoreBoxes(t *testing.T, file []byte, data dataset.Dataset) *hone.DetectionMetrics {
	t.Helper()
	return must(newTrainer(t, file, hone.Config{}).Evaluate(t.Context(), data))(t).Detection
}

// countObjects returns how many objects of each label a model finds in some photos.
func countObjects(t *testing.T, file []byte, data dataset.Dataset) map[string]int {
	counts := map[string]int{}
	err := newTrainer(t, file, hone.Config{}).DetectObjects(t.Context(), data, func(_ int, objects []hone.Object) error {
		for _, object := range objects {
			counts[object.Label]++
		}
		return nil
	})
	require.NoError(t, err)
	return counts
}

func skipLongRun(t *testing.T) {
	if testing.Short() {
		t.Skip("it trains a detector from random weights")
	}
}

func TestEachFamilyOfDetectorsLearnsNewClasses(t *testing.T) {
	skipLongRun(t)
	for _, family := range detectortest.Families {
		for _, quantized := range []bool{false, true} {
			t.Run(fmt.Sprint(family, " int8=", quantized), func(t *testing.T) {
				file := detectorSpec{Family: family, Labels: animals, Int8: quantized}.Bytes(t)
				trainer, history := fit(t, file, hone.Config{Threads: 1}, blocks(t, seen, redAndBlue...))
				require.Equal(t, hone.ObjectDetection, history.Objectives[0].Task)
				require.True(t, history.Improved())

				saved := must(trainer.Bytes())(t)
				require.Equal(t, redAndBlue, newTrainer(t, saved, hone.Config{}).ObjectClasses())
				require.Greater(t, scoreBoxes(t, saved, blocks(t, unseen, redAndBlue...)).MAP50, 0.9)
				requireFindsBlocks(t, saved)
			})
		}
	}
}

// requireFindsBlocks checks that a Predictor and a Trainer give the same objects, which lie on a photo's blocks.
func requireFindsBlocks(t *testing.T, file []byte) {
	photo := honetest.Blocks(unseen, redAndBlue...)
	predictor := must(hone.NewPredictor(must(hone.OpenBytes(file))(t), hone.Config{}))(t)
	defer predictor.Close()
	objects := must(predictor.DetectObjects(photo.Image))(t)
	for _, block := range photo.Boxes {
		best := slices.IndexFunc(objects, func(o hone.Object) bool { return o.Label == redAndBlue[block.Class] })
		require.GreaterOrEqual(t, best, 0)
		box := objects[best].Box
		require.InDelta(t, (block.X1+block.X2)/2, (box[0]+box[2])/2, 12)
		require.InDelta(t, (block.Y1+block.Y2)/2, (box[1]+box[3])/2, 12)
	}

	unannotated := must(dataset.FromPhotos([]dataset.Photo{{Image: photo.Image}}, 0, nil))(t)
	err := newTrainer(t, file, hone.Config{}).DetectObjects(t.Context(), unannotated, func(_ int, same []hone.Object) error {
		require.Len(t, same, len(objects))
		for i, object := range objects {
			require.Equal(t, object.Label, same[i].Label)
			require.InDeltaSlice(t, object.Box[:], same[i].Box[:], 0.01)
		}
		return nil
	})
	require.NoError(t, err)
}

func TestADetectorKeepsTheClassesThatItsDataLacks(t *testing.T) {
	skipLongRun(t)
	for _, family := range []detectortest.Family{detectortest.YOLOv8, detectortest.SSD, detectortest.FOMO} {
		t.Run(string(family), func(t *testing.T) {
			file := detectorSpec{Family: family, Labels: animals}.Bytes(t)
			file, _ = fitAndSave(t, file, hone.Config{Threads: 1}, blocks(t, seen, redAndBlue...))
			old := blocks(t, unseen, redAndBlue...)

			green := onlyFirstAnnotated(t, "green", "red", "blue")
			config := hone.Config{Threads: 1, Head: hone.ExtendHead}
			extended, notes := fitAndSave(t, file, config, green)
			require.Contains(t, notes, "head: extended from 2 classes to 3")
			require.Contains(t, notes, "protecting the classes that the data lacks (2), by distillation")
			require.Greater(t, scoreBoxes(t, extended, old).MAP50, 0.9)
			require.Greater(t, scoreBoxes(t, extended, blocks(t, unseen, "green")).MAP50, 0.9)

			config.Protect = hone.Off
			forgetful, notes := fitAndSave(t, file, config, green)
			require.Contains(t, notes, "it will learn not to find them")
			require.Zero(t, countObjects(t, forgetful, old)["red"])

			kept, notes := fitAndSave(t, file, hone.Config{Threads: 1}, onlyFirstAnnotated(t, "blue", "red"))
			require.Contains(t, notes, "head: kept, with its 2 classes")
			require.Greater(t, scoreBoxes(t, kept, old).MAP50, 0.9)
		})
	}
}

// onlyFirstAnnotated is photos of blocks in which those of the other colours have no boxes.
func onlyFirstAnnotated(t *testing.T, colours ...string) dataset.Dataset {
	photos := blockPhotos(seen, colours...)
	for i := range photos {
		photos[i].Boxes = slices.DeleteFunc(photos[i].Boxes, func(b dataset.Box) bool { return b.Class > 0 })
	}
	return boxed(t, photos, colours[0])
}

func TestPhotosWithNoBoxesTeachTheBackground(t *testing.T) {
	skipLongRun(t)
	falseAlarms := func(photos []dataset.Photo) int {
		file, _ := fitAndSave(t, tinyYOLO.Bytes(t), hone.Config{Threads: 1}, boxed(t, photos, "red"))
		require.Greater(t, scoreBoxes(t, file, blocks(t, unseen, "red")).MAP50, 0.9)
		return countObjects(t, file, blocks(t, unseen, "yellow"))["red"]
	}
	photos := blockPhotos(seen, "red")
	require.Greater(t, falseAlarms(photos), 32)
	for _, photo := range blockPhotos(seen, "yellow")[:8] {
		photos = append(photos, dataset.Photo{Image: photo.Image})
	}
	require.Zero(t, falseAlarms(photos))
}

func TestADetectorsLimitIsNamedAndRaised(t *testing.T) {
	photos := blockPhotos(seen, "red")[:4]
	photos[0].Boxes = slices.Repeat(photos[0].Boxes, 6)
	data, config := boxed(t, photos, "red"), hone.Config{Epochs: 1, NoValidation: true}
	_, notes := fitAndSave(t, tinySSD.Bytes(t), config, data)
	require.Contains(t, notes, "the model gives at most 10 detections, and 1 of the 4 photos have more boxes, up to 12")
	require.Contains(t, notes, "Config.Detection.MaxDetections = 100")

	config.Detection.MaxDetections = 100
	file, notes := fitAndSave(t, tinySSD.Bytes(t), config, data)
	require.NotContains(t, notes, "at most")
	require.Contains(t, notes, "now hold 100 detections, not 10")
	saved := newTrainer(t, file, hone.Config{})
	require.Equal(t, &hone.DetectorInfo{Family: "SSD", Classes: 1, MaxDetections: 100}, saved.Detector())
	require.Equal(t, []int{1, 100, 4}, saved.Outputs()[0].Shape)
}

func TestADetectorsFitResumes(t *testing.T) {
	honetest.SkipIfShort(t)
	for name, test := range map[string]struct {
		spec   detectorSpec
		config hone.Config
	}{
		"replaced":       {tinyYOLO, hone.Config{}},
		"distilled":      {tinyYOLO, hone.Config{Head: hone.ExtendHead}},
		"a higher limit": {tinySSD, hone.Config{Detection: hone.Detection{MaxDetections: 20}}},
		"int8":           {detectorSpec{Family: detectortest.MediaPipe, Labels: animals, Int8: true}, hone.Config{}},
		"FOMO":           {detectorSpec{Family: detectortest.FOMO, Classes: 1}, hone.Config{}},
	} {
		t.Run(name, func(t *testing.T) {
			data, file, config := blocks(t, seen, redAndBlue...), test.spec.Bytes(t), test.config
			config.Epochs = 3
			config.Threads = 1
			whole := tryFit(t, must(hone.OpenBytes(file))(t), config, data)
			require.NoError(t, whole.err)

			config.Checkpoint = t.TempDir()
			require.Error(t, tryFitUntil(t, must(hone.OpenBytes(file))(t), config, data, 7).err)
			resumed := tryFit(t, must(hone.OpenBytes(file))(t), config, data)
			require.NoError(t, resumed.err)
			require.Equal(t, whole.history, resumed.history)
			require.Equal(t, whole.saved, resumed.saved)

			again := tryFit(t, must(hone.OpenBytes(whole.saved))(t), config, data)
			require.NoError(t, again.err)
			require.True(t, again.history.Unchanged)
		})
	}
}

func TestBoardsThatLackAClassShareADetectorsWeights(t *testing.T) {
	honetest.SkipIfShort(t)
	for _, family := range detectortest.Families {
		t.Run(string(family), func(t *testing.T) {
			file := detectorSpec{Family: family, Labels: animals, Int8: true}.Bytes(t)
			config := hone.Config{Classes: []string{"blue", "green", "red"}, Epochs: 2, NoValidation: true}
			if family == detectortest.FOMO { // a server has no data to tell it from a segmenter by
				config.Task = hone.ObjectDetection
			}
			path := filepath.Join(t.TempDir(), "weights.npz")
			require.NoError(t, newTrainer(t, file, config).ExportWeights(path))

			data, board := blocks(t, seen, redAndBlue...), newTrainer(t, file, config)
			require.NoError(t, board.ImportWeights(path))
			must(board.Fit(t.Context(), data))(t)
			require.NoError(t, board.ExportWeights(path))

			server := newTrainer(t, file, config)
			require.NoError(t, server.ImportWeights(path))
			saved := savedCopy(t, server)
			require.Equal(t, config.Classes, saved.ObjectClasses())
			wanted := must(board.Evaluate(t.Context(), data))(t).Loss
			require.InEpsilon(t, wanted, must(saved.Evaluate(t.Context(), data))(t).Loss, 0.05)
		})
	}
}

func TestADetectorStepsOnRowsOfBoxes(t *testing.T) {
	trainer := newTrainer(t, tinyYOLO.Bytes(t), hone.Config{Classes: redAndBlue, Optimizer: hone.Adam, LearningRate: 0.01})
	decoded := must(trainer.Decode(t.Context(), blocks(t, seen, redAndBlue...).(dataset.Media)))(t)
	defer decoded.Close()
	inputs := [][]float32{slices.Concat(honetest.Rows(t, decoded, "x")[:2]...)}
	targets := [][]float32{slices.Concat(honetest.Rows(t, decoded, "y")[:2]...)}
	for range 100 {
		must(trainer.Step(inputs, targets))(t)
	}
	learned := boxed(t, blockPhotos(seen, redAndBlue...)[:2], redAndBlue...)
	require.Greater(t, must(trainer.Evaluate(t.Context(), learned))(t).Detection.MAP50, 0.9)

	targets[0][3] = 40
	_, err := trainer.Step(inputs, targets)
	require.ErrorContains(t, err, "as fractions of the input's width and height")
}

func TestDetectionNamesWhatIsWrong(t *testing.T) {
	yolo, data := tinyYOLO.Bytes(t), blocks(t, seen, redAndBlue...)
	pose := detectorSpec{Family: detectortest.YOLOv8, Classes: 1, Keypoints: true}.Bytes(t)
	empty := boxed(t, []dataset.Photo{{Image: honetest.Blocks(seen, "red").Image}}, "red")
	for message, test := range map[string]struct {
		file   []byte
		config hone.Config
		data   dataset.Dataset
	}{
		"the model is not a detector that hone knows": {stripes().Bytes(t), hone.Config{}, data},
		"keypoints":                      {pose, hone.Config{}, data},
		"the data has no boxes":          {yolo, hone.Config{}, stripeImages(t, "a", "b", "c")},
		"no photo has a box":             {yolo, hone.Config{}, empty},
		"not among the model's 3 labels": {yolo, hone.Config{Head: hone.KeepHead}, data},
		`"blue", which the model lacks`:  {yolo, hone.Config{Classes: []string{"red"}}, data},
		"has a loss of its own":          {yolo, hone.Config{Loss: hone.MSE}, data},
	} {
		require.ErrorContains(t, fitError(t, test.file, test.config, test.data), message)
	}
}
