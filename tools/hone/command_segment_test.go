package main_test

import (
	"bytes"
	"image"
	"image/jpeg"
	"image/png"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/hone/hone/internal/honetest"
)

// withSegmenter returns a shell with model.tflite, and the folder photos.
func withSegmenter(t *testing.T) honetest.Shell {
	s := newShell(t)
	s.Write("model.tflite", honetest.NewSegmenter().Conv(1, 5).Resize().ArgMax(3).Bytes(t))
	honetest.WritePatches(t, s.Path("photos"), honetest.Greys(20, 10, 30)...)
	return s
}

// withTunedSegmenter adds tuned.tflite, which has trained on those photos.
func withTunedSegmenter(t *testing.T) (honetest.Shell, []honetest.Record) {
	s := withSegmenter(t)
	return s, s.Records("train model.tflite --data photos --input-range -1:1 --epochs 10 --out tuned.tflite")
}

func TestASegmenterIsScoredByIoU(t *testing.T) {
	s, records := withTunedSegmenter(t)
	done := records[len(records)-1]
	require.Equal(t, []any{"10", "20", "30"}, done["labels"])
	require.Equal(t, []any{"segment"}, done["tasks"])
	require.Greater(t, records[0].Number("val_miou"), done.Number("before_val_miou"))
	require.Greater(t, done.Number("val_miou"), 0.9)

	scores := s.Records("eval tuned.tflite --data photos")[0]
	var total float64
	for _, label := range []string{"10", "20", "30"} {
		total += scores["iou"].(map[string]any)[label].(float64)
	}
	require.InDelta(t, total/3, scores.Number("miou"), 1e-12)
	text, _ := s.Run(0, "eval tuned.tflite --data photos")
	require.Regexp(t, `miou [.\d]+\nclass +iou +precision +recall\n10 `, text)
}

func TestPredictWritesMasksAtThePhotosSize(t *testing.T) {
	s, _ := withTunedSegmenter(t)
	for range 2 { // it may replace its own files
		records := s.Records("predict tuned.tflite --data photos --out found --annotate drawn")
		require.Len(t, records, 20)
		require.NotContains(t, records[3], "y0")
		require.InDelta(t, 16*20./(32*48), records[3]["shares"].(map[string]any)["10"], 0.02)
	}
	mask := honetest.Must(png.Decode(bytes.NewReader(s.Read("found/03.png"))))(t).(*image.Gray)
	photo, classes := honetest.Patches(3)
	require.Equal(t, photo.Rect, mask.Rect)
	wrong := 0
	for i, class := range classes {
		if mask.Pix[i] != []uint8{20, 10, 30}[class] {
			wrong++
		}
	}
	require.Less(t, wrong, len(classes)/20)
	require.Equal(t, photo.Rect, honetest.Must(jpeg.Decode(bytes.NewReader(s.Read("drawn/03.jpg"))))(t).Bounds())

	// A crop leaves the sides of a wider photo out.
	honetest.WritePNG(t, s.Path("wide.png"), image.NewRGBA(image.Rect(0, 0, 96, 32)))
	s.Run(0, "predict tuned.tflite --data wide.png --resize crop --out found")
	mask = honetest.Must(png.Decode(bytes.NewReader(s.Read("found/wide.png"))))(t).(*image.Gray)
	require.Equal(t, 48*32, bytes.Count(mask.Pix, []byte{255}))
	require.NotContains(t, mask.Pix[24:72], uint8(255))

	text, _ := s.Run(0, "predict model.tflite --data photos/images/03.png --input-range -1:1")
	require.Regexp(t, `^[\w/]*03.png: (\d \([.\d]+%\),? ?)+\n$`, text)
}

func TestPredictKeepsTheUsersPhotosAndMasks(t *testing.T) {
	s, _ := withTunedSegmenter(t)
	before := honetest.ReadTree(t, s.Path("photos"))
	for line, message := range map[string]string{
		"--data photos --out photos/masks":                   "would mix them with the data",
		"--data photos --annotate photos/images":             "would mix them with the data",
		"--data photos/images --out photos/images/":          "would mix them with the data",
		"--data photos/images --out photos/masks":            "would overwrite a file that hone did not make",
		"--data photos/images/03.png --out photos/images":    "would overwrite a file that hone did not make",
		"--data photos/images/03.png --out mask.png":         "names a file",
		"--data photos/images/03.png --out tuned.tflite":     "names a file",
		"--data photos/images/03.png --out tuned.tflite/sub": "not a directory",
	} {
		_, stderr := s.Run(1, "predict tuned.tflite "+line)
		require.Contains(t, stderr, message, line)
	}
	require.Equal(t, before, honetest.ReadTree(t, s.Path("photos")))
	require.Equal(t, []string{"model.tflite", "photos", "tuned.tflite"}, s.Files())
}

func TestASegmentersReportHasItsClassesAndWorstPhotos(t *testing.T) {
	s := withSegmenter(t)
	s.Write("names.txt", []byte("red <b>\ngrey\nblue\n"))
	s.Run(0, "train model.tflite --data photos --input-range -1:1 --classes names.txt --epochs 2 --out x.tflite "+
		"--report run.html")
	page := string(s.Read("run.html"))
	for _, text := range []string{"Mean IoU", "precision", "recall", "red &lt;b&gt;"} {
		require.True(t, strings.Contains(page, text), text)
	}
	require.Equal(t, 2*2, strings.Count(page, "data:image/"), "each held-out photo is drawn twice")
}

// These are the commands of a round of Flower. The server has no masks, so only their order ties levels to names.
func TestABoardAndAServerShareASegmentersNewHead(t *testing.T) {
	s := newShell(t)
	s.Write("model.tflite", honetest.NewSegmenter().Conv(1, 5).Resize().Bytes(t))
	s.Write("names.txt", []byte("red\ngrey\nblue\n"))
	honetest.WritePatches(t, s.Path("photos"), honetest.Greys(20, 10, 30)...)
	const model = " model.tflite --classes names.txt --input-range -1:1 "
	s.Run(0, "export"+model+"--weights-out first.npz")
	s.Run(0, "train"+model+"--data photos --weights-in first.npz --weights-out mine.npz --epochs 40 --val-split 0 "+
		"--class-weights none")
	s.Run(0, "export"+model+"--weights-in mine.npz --out tuned.tflite")
	onBoard := s.Records("eval" + model + "--weights-in mine.npz --data photos")[0]
	require.Greater(t, onBoard.Number("miou"), 0.85)
	require.Equal(t, onBoard["iou"], s.Records("eval tuned.tflite --data photos")[0]["iou"])
}
