package detector_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/hone/hone/internal/modelfile"
	"github.com/hone/hone/internal/modeltest"
	"github.com/hone/hone/tflite"
)

// realDetector is a shared file, and what it should be recognised as.
type realDetector struct {
	path, family, firstLabel     string
	classes, predictions, layers int
	inMediaPipe                  bool
}

var realDetectors = []realDetector{
	{"detectors/yolov8n_224_dr", "YOLOv8/YOLO11", "person", 80, 1029, 3, false},
	{"detectors/yolov8n_224_fullint8", "YOLOv8/YOLO11", "person", 80, 1029, 3, false},
	{"detectors/yolo11n_320_dr", "YOLOv8/YOLO11", "person", 80, 2100, 3, false},
	{"detectors/yolov5n_f16", "YOLOv5", "", 80, 25200, 3, false},
	{"detectors/ssd_mbv2_fpnlite_int8", "SSD", "", 2, 12804, 5, false},
	{"detectors/mediapipe_mbv2_int8", "MediaPipe", "psu", 9, 12276, 5, true},
	{"detectors/fomo_face_int8", "FOMO", "", 1, 144, 1, false},
	{"models/ssd_mbv1_uint8_meta", "SSD", "person", 90, 1917, 6, true},
}

func (c realDetector) read(t *testing.T) []byte {
	data, err := os.ReadFile(modeltest.Shared(t, c.path+".tflite"))
	require.NoError(t, err)
	return data
}

func TestRealDetectorsAreRecognisedAndExtended(t *testing.T) {
	for _, c := range realDetectors {
		t.Run(filepath.Base(c.path), func(t *testing.T) {
			model := open(t, c.read(t))
			d := detectorOf(t, model)
			require.Equal(t, c.family, d.Family)
			require.Equal(t, []int{c.classes, c.predictions, c.layers}, []int{d.Classes, d.Predictions, len(d.Layers)})
			require.Equal(t, c.firstLabel, append(model.DetectorLabels(), "")[0])
			v := model.Base()
			for _, constant := range v.Constants {
				if constant.Layer != tflite.NoLayer && !constant.Bias {
					require.Greater(t, v.Shape(constant.Operand).Size(), 16, "%s decodes, and must not train", constant.Name)
					require.Len(t, v.Shape(constant.Operand), 4, constant.Name)
				}
			}

			image := noise(model)
			before := run(t, model, image)
			rows := []int{fresh, c.classes - 1, 0}
			require.NoError(t, model.ReplaceHead(model.File(), d.HeadRows(rows)))
			labels := []string{"new", "last", "first"}
			model.SetDetectorLabels(labels)
			model = open(t, saved(t, model))
			require.Equal(t, labels, model.DetectorLabels())
			if d.Grid == nil {
				requireKept(t, before, run(t, model, image), rows)
			}
		})
	}
}

func TestNoOtherRealModelIsTakenForADetector(t *testing.T) {
	paths, err := filepath.Glob(modeltest.Shared(t, "models", "*.tflite"))
	require.NoError(t, err)
	for _, path := range paths {
		data, err := os.ReadFile(path)
		require.NoError(t, err)
		model, err := openWith(t, data, modelfile.Options{})
		if err != nil || filepath.Base(path) == "ssd_mbv1_uint8_meta.tflite" {
			continue
		}
		_, err = model.Base().Detector()
		require.Error(t, err, path)
	}
}
