package tests

import (
	"bytes"
	"encoding/json"
	"flag"
	"image"
	"image/png"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/hone/hone/dataset"
	"github.com/hone/hone/internal/honetest"
	"github.com/hone/hone/internal/modeltest"
	"github.com/hone/hone/ir/irtest"
)

var fullSegmenters = flag.Bool("segmenters", false, "train real segmenters by default, a few minutes each")

// petScores is what tools/peers/masks.py prints.
type petScores struct {
	// Foreground is the IoU of the pet with its border.
	Foreground float64
	IoU        map[string]float64
}

func petsInLiteRT(t *testing.T, model, inputRange string) (scores petScores) {
	printed := honetest.Python(t, "tools/peers/masks.py", model, modeltest.Shared(t, "data/pet_masks/test"),
		"--foreground", "1,3", "--input-range="+inputRange)
	require.NoError(t, json.Unmarshal(printed, &scores))
	return scores
}

func TestSegmentationTutorial(t *testing.T) {
	s := tutorial{newShell(t), t}
	s.copyShared("deeplab.tflite", "models/deeplabv3_f32_meta.tflite")
	s.copyShared("selfie.tflite", "models/selfie_seg_f16.tflite")
	s.copyShared("pets", "data/pet_masks")
	s.copyShared("new.jpg", "data/pet_masks/test/images/Abyssinian_204.jpg")
	s.Write("classes.txt", []byte("pet\nbackground\nborder\n"))

	printed := s.follow("segmentation.md", 6, "--epochs 2")
	require.Regexp(t, `new.jpg: .*cat \(`, printed[0])
	require.Contains(t, printed[1], "head: replaced by one with 3 classes; 21 old classes are dropped\n")
	require.Contains(t, printed[1],
		"classes: 0 pet is the masks' 1, 1 background is the masks' 2, 2 border is the masks' 3\n")
	require.Contains(t, string(s.Read("run.html")), "border")
	require.Greater(t, figure(t, printed[2], "miou"), 0.6)
	require.Regexp(t, `new.jpg: .*pet \(`, printed[3])
	require.Contains(t, printed[4], "pixels: scaled to 0:1, as is usual for such a model")
	require.Contains(t, printed[4], "Its one output stands for the masks' 1, 3, and not for 2")
	require.Greater(t, figure(t, printed[5], "miou"), 0.6)

	// LiteRT's scores are those of photos at their own size, and hone's those of the model's grid.
	stock, own := petsInLiteRT(t, s.Path("pets.tflite"), "-1:1"), s.Records("eval pets.tflite --data pets/test")[0]
	require.Greater(t, stock.Foreground, 0.78)
	require.InDelta(t, own["iou"].(map[string]any)["background"], stock.IoU["2"], 0.01)
	require.Greater(t, petsInLiteRT(t, s.Path("outline.tflite"), "0:1").Foreground, 0.6)

	mask := must(png.Decode(bytes.NewReader(s.Read("masks/new.png"))))(t).(*image.Gray)
	wanted := must(png.Decode(bytes.NewReader(s.Read("pets/test/masks/Abyssinian_204.png"))))(t).(*image.Gray)
	require.Equal(t, wanted.Rect, mask.Rect)
	require.Equal(t, []uint8{1, 2, 3}, slices.Compact(slices.Sorted(slices.Values(mask.Pix))))
	require.Contains(t, s.Files(), "drawn")

	var answer struct {
		Labels []string
		Shares []float64
	}
	require.NoError(t, json.Unmarshal(
		honetest.PythonIn(t, "consumers", "tests/consumers/segment.py", s.Path("pets.tflite"), s.Path("new.jpg")), &answer))
	require.Equal(t, []string{"pet", "background", "border"}, answer.Labels)
	shares := s.Records("predict pets.tflite --data new.jpg")[0]["shares"].(map[string]any)
	for class, label := range answer.Labels {
		require.InDelta(t, shares[label], answer.Shares[class], 0.03, label)
	}
}

func TestAQuantizedSegmenterThatEndsInArgMaxLearnsUnderAMemoryLimit(t *testing.T) {
	s := newShell(t)
	require.NoError(t, os.CopyFS(s.Path("pets"), os.DirFS(modeltest.Shared(t, "data/pet_masks/train"))))
	for i, mask := range must(filepath.Glob(s.Path("pets/masks/*")))(t) {
		if i%12 != 0 { // a photo with no mask is skipped
			require.NoError(t, os.Remove(mask))
		}
	}
	records := s.Records("train --data pets --epochs 1 --memory-limit 160MiB --out tuned.tflite",
		honetest.RealModel(t, "deeplabv3_dm05_uint8"))
	require.LessOrEqual(t, records[len(records)-1].Number("peak_rss_mib"), 160.0)
	require.Greater(t, petsInLiteRT(t, s.Path("tuned.tflite"), "-1:1").Foreground, 0.7)
}

// The floors are a little below the results in docs/segmentation.md.
func TestSegmentersLearnPets(t *testing.T) {
	if !*fullSegmenters {
		t.Skip("pass -segmenters")
	}
	for _, test := range []struct {
		model, inputRange string
		least             float64
	}{
		{"deeplabv3_f32_meta", "-1:1", 0.84},
		{"deeplabv3_dm05_uint8", "-1:1", 0.84},
		{"selfie_seg_f16", "0:1", 0.78},
	} {
		t.Run(test.model, func(t *testing.T) {
			s := newShell(t)
			s.Run(0, "train --out tuned.tflite", honetest.RealModel(t, test.model),
				"--data", modeltest.Shared(t, "data/pet_masks/train"))
			scores := petsInLiteRT(t, s.Path("tuned.tflite"), test.inputRange)
			t.Logf("%+v", scores)
			require.GreaterOrEqual(t, scores.Foreground, test.least)
		})
	}
}

func TestLiteRTRunsEachFormOfNewPixelHead(t *testing.T) {
	segmenter := honetest.NewSegmenter
	for name, model := range map[string]*honetest.Segmenter{
		"resized":        segmenter().Conv(1, 5).Resize(),
		"channels first": segmenter().Conv(3, 5).Softmax().ChannelsFirst(),
		"transposed":     segmenter().TransposedConv(5).Flatten().Softmax(),
	} {
		s := newShell(t)
		s.Write("model.tflite", model.Bytes(t))
		honetest.WritePatches(t, s.Path("photos"), honetest.Greys(20, 10, 30)...)
		shape := []int{2, honetest.SegmenterHeight, honetest.SegmenterWidth, 3}
		pixels := irtest.NewRandom(1).Uniform(shape[0]*shape[1]*shape[2]*shape[3], -1, 1)
		s.WriteArrays("x.npz", dataset.Array{Name: "x", Shape: shape, Floats: pixels})
		s.Run(0, "train model.tflite --data photos --input-range -1:1 --epochs 3 --out tuned.tflite")
		s.Run(0, "predict tuned.tflite --data x.npz --out y.npz")
		stock := honetest.LiteRTScores(t, s.Path("tuned.tflite"), s.Path("x.npz"))
		for sample, own := range honetest.Rows(t, honetest.OpenData(t, s.Path("y.npz")), "y0") {
			require.NoError(t, irtest.Compare(stock[sample], own, 1e-4), name)
		}
	}
}
