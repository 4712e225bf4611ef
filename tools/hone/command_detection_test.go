package main_test

import (
	"bytes"
	"fmt"
	"image/jpeg"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/hone/hone/internal/detector/detectortest"
	"github.com/hone/hone/internal/honetest"
)

func TestADetectorTrainsScoresAndPredicts(t *testing.T) {
	s := newShell(t)
	s.Write("ssd.tflite", detectortest.Spec{Family: detectortest.SSD, Labels: []string{"cat"}}.Bytes(t))
	honetest.WriteBlocks(t, s.Path("photos"), 40, "red", "blue")

	records := s.Records("train ssd.tflite --data photos --threads 1 --report run.html --out tuned.tflite")
	done := records[len(records)-1]
	require.Equal(t, []any{"blue", "red"}, done["labels"])
	require.Greater(t, done.Number("val_map50"), 0.9)
	require.Regexp(t, `(?s)AP50.*blue.*red.*data:image/`, string(s.Read("run.html")))

	scores := s.Records("eval tuned.tflite --data photos")[0]
	require.Greater(t, scores.Number("map50"), 0.9)
	require.Less(t, scores.Number("map"), scores.Number("map50"))
	printed, _ := s.Run(0, "eval tuned.tflite --data photos")
	require.Regexp(t, `class +boxes +found +precision +recall +ap50 +ap\s+blue +40 `, printed)

	boxes := s.Records("predict tuned.tflite --data photos/00.png --out drawn")[0]["boxes"].([]any)
	best := honetest.Record(boxes[0].(map[string]any))
	block := honetest.Blocks(0, "red", "blue").Boxes[1-int(best.Number("class"))]
	require.InDeltaSlice(t, []float32{block.X1, block.Y1, block.X2, block.Y2}, best["box"], 5)
	drawn, err := jpeg.Decode(bytes.NewReader(s.Read("drawn/00.jpg")))
	require.NoError(t, err)
	require.Equal(t, honetest.BlocksWidth, drawn.Bounds().Dx())

	printed, _ = s.Run(0, "predict tuned.tflite --data photos/00.png")
	require.Regexp(t, fmt.Sprintf(`00.png: %d objects\n +%s +0\.\d{4} +\[\d+ \d+ \d+ \d+\]`, len(boxes), best["label"]), printed)
	printed, _ = s.Run(0, "predict tuned.tflite --data photos/00.png --min-score 1")
	require.Contains(t, printed, "no objects")
}

func TestALimitThatIsTooLowSuggestsTheFlag(t *testing.T) {
	s := newShell(t)
	s.Write("ssd.tflite", detectortest.Spec{Family: detectortest.SSD, Classes: 1}.Bytes(t))
	honetest.WriteBlocks(t, s.Path("photos"), 4, "red")
	_, notes := s.Run(0, "train ssd.tflite --data photos --max-detections 1 --epochs 1 --out tuned.tflite")
	require.Contains(t, notes, "as with --max-detections 100")
}

func TestInspectDescribesADetector(t *testing.T) {
	s := newShell(t)
	s.Write("ssd.tflite", detectortest.Spec{Family: detectortest.SSD, Labels: []string{"cat", "dog"}}.Bytes(t))
	printed, _ := s.Run(0, "inspect ssd.tflite")
	require.Regexp(t, `family +SSD\s+classes +2\s+max detections +10\s+Labels\s+cat, dog`, printed)
}

func TestADetectorsLabelMapKeepsItsBackgroundLine(t *testing.T) {
	s := newShell(t)
	s.Write("app/detect.tflite", detectortest.Spec{Family: detectortest.SSD, Classes: 2}.Bytes(t))
	s.Write("app/labelmap.txt", []byte("???\r\ncat\r\ndog\r\n"))
	s.Write("classes.txt", []byte("dog\nowl\n"))
	const export = "export app/detect.tflite --classes classes.txt --labels-out new.txt"
	for _, flags := range []string{"", " --labels app/labelmap.txt"} {
		s.Run(0, export+flags)
		require.Equal(t, "???\r\ncat\r\ndog\r\nowl\r\n", string(s.Read("new.txt")))
	}
	_, message := s.Run(1, export+" --labels new.txt")
	require.Contains(t, message, "there are 4 labels, but the detector has 2 classes")
}

func TestBenchTimesADetectorsOwnLoss(t *testing.T) {
	s := newShell(t)
	s.Write("ssd.tflite", detectortest.Spec{Family: detectortest.SSD, Classes: 2}.Bytes(t))
	printed, _ := s.Run(0, "bench ssd.tflite --steps 2 --profile")
	require.Contains(t, printed, "BoxLoss")
}
