package tests

import (
	"encoding/json"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/hone/hone/internal/honetest"
	"github.com/hone/hone/internal/modeltest"
)

// copyCells copies the first photos of a split of the blood cells, with their annotations.
func (s tutorial) copyCells(split string, photos int) {
	folder := filepath.Join("data", "blood_cells", split)
	for _, entry := range must(os.ReadDir(modeltest.Shared(s.t, folder)))(s.t)[:2*photos] {
		s.copyShared(filepath.Join("cells", split, entry.Name()), filepath.Join(folder, entry.Name()))
	}
}

// cocoScores has pycocotools score a model, or a file of predictions, on the test photos.
func (s tutorial) cocoScores(source string, flags ...string) (scores honetest.Record) {
	args := append([]string{s.Path(source), s.Path("cells/test")}, flags...)
	require.NoError(s.t, json.Unmarshal(honetest.Python(s.t, "tools/peers/detection.py", args...), &scores))
	return scores
}

func TestDetectionTutorial(t *testing.T) {
	s := tutorial{newShell(t), t}
	s.copyShared("yolov8n.tflite", "detectors/yolov8n_224_dr.tflite")
	s.copyShared("ssd.tflite", "models/ssd_mbv1_uint8_meta.tflite")
	s.copyShared("photo.jpg", "data/blood_cells/test/BloodImage_00007.jpg")
	s.copyCells("train", 80)
	s.copyCells("test", 24)
	honetest.WriteBlocks(t, s.Path("raccoons"), 8, "red")

	printed := s.follow("detection.md", 6, "--epochs 3")
	require.Regexp(t, `family +YOLOv8`, printed[0])
	require.Contains(t, printed[1], "pixels: scaled to 0:1, as is usual for such a model; resized by letterbox\n"+
		"head: replaced by one with 3 classes; 80 old classes are dropped\n"+
		"classes: 0 Platelets, 1 RBC, 2 WBC\n")
	require.Contains(t, string(s.Read("run.html")), "Platelets")
	require.Greater(t, figure(t, printed[2], "map50"), 0.75)
	require.Regexp(t, `(?s)photo.jpg: \d+ objects\n.* WBC +0\.\d+ +\[`, printed[3])
	require.FileExists(t, s.Path("drawn/photo.jpg"))
	require.Contains(t, printed[5], "head: extended from 80 classes to 81")

	t.Run("eval equals pycocotools", func(t *testing.T) {
		s := tutorial{s.Shell, t}
		for _, model := range []string{"cells.tflite", "ssd-cells.tflite"} {
			found, _ := s.Run(0, "predict --data cells/test --min-score 0.001 --json", model)
			s.Write("found.jsonl", []byte(found))
			own, wanted := s.Records("eval --data cells/test", model)[0], s.cocoScores("found.jsonl")
			require.InDelta(t, wanted.Number("map50"), own.Number("map50"), 1e-6, model)
			require.InDelta(t, wanted.Number("map"), own.Number("map"), 1e-6, model)
		}
	})
	t.Run("LiteRT finds the cells", func(t *testing.T) {
		s := tutorial{s.Shell, t}
		s.Run(0, "export cells.tflite --labels-out labels.txt")
		scores := s.cocoScores("cells.tflite", "--labels", s.Path("labels.txt"), "--letterbox")
		require.InDelta(t, figure(t, printed[2], "map50"), scores.Number("map50"), 0.03)
	})
	t.Run("MediaPipe finds the cells", func(t *testing.T) {
		s := tutorial{s.Shell, t}
		s.Write("found.jsonl", honetest.PythonIn(t, "consumers", "tools/peers/detection_mediapipe.py",
			s.Path("ssd-cells.tflite"), s.Path("cells/test")))
		require.Greater(t, s.cocoScores("found.jsonl").Number("map50"), 0.6)
	})
}

func TestStrayBoxesDoNotCoarsenAYOLOsOutput(t *testing.T) {
	s := tutorial{newShell(t), t}
	s.copyShared("yolo.tflite", "detectors/yolov8n_224_fullint8.tflite")
	honetest.WriteBlocks(t, s.Path("photos"), 10, "red")
	// Such long steps throw the boxes that nothing trains to twice the image's size.
	records := s.Records("train yolo.tflite --data photos --epochs 2 --val-split 0 --lr 0.05 --threads 1 --out out.tflite")
	require.NotContains(t, records[len(records)-1], "requantized_outputs")
}
