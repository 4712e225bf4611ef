package detector_test

import (
	"cmp"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"image"
	_ "image/jpeg"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/hone/hone/dtype"
	"github.com/hone/hone/internal/detector"
	"github.com/hone/hone/internal/detector/detectortest"
	"github.com/hone/hone/internal/honetest"
	"github.com/hone/hone/internal/modelfile"
	"github.com/hone/hone/internal/modeltest"
)

// deployment is a detector with more classes and a higher limit. Its exported fields are a job for
// tests/consumers/detectors.py.
type deployment struct {
	Model, Values, Pixels string
	Side                  int

	detector *detector.Detector
	labels   []string
	result   result
	// tolerance is how far a box's side or a score may be from hone's. Integer kernels round where hone does not.
	tolerance float64
}

// deploy puts a new class in front of a detector's own, and runs it on a photo.
func deploy(t *testing.T, name string, data []byte, photo image.Image, inMediaPipe bool) deployment {
	model := open(t, data)
	d := detectorOf(t, model)
	if d.Limit > 0 {
		var err error
		model, err = openWith(t, data, modelfile.Options{MaxDetections: 25})
		require.NoError(t, err)
	}
	rows, labels := []int{fresh}, []string{`it's "new" \ 新`}
	for class := range d.Classes {
		rows, labels = append(rows, class), append(labels, fmt.Sprint("old ", class))
	}
	require.NoError(t, model.ReplaceHead(model.File(), d.HeadRows(rows)))
	model.SetDetectorLabels(labels)

	path := filepath.Join(t.TempDir(), name)
	job := deployment{
		Model: path + ".tflite", Values: path + ".values", Side: model.Base().InputShape(0)[1],
		detector: detectorOf(t, model), labels: labels, tolerance: 1e-3,
	}
	pixels := sample(photo, job.Side)
	values := make([]float32, len(pixels))
	for i, pixel := range pixels {
		values[i] = d.Pixels.Min + float32(pixel)/255*(d.Pixels.Max-d.Pixels.Min)
	}
	job.result = run(t, model, values)
	if model.Base().Quantized {
		job.tolerance = 0.08
	}
	require.NoError(t, os.WriteFile(job.Model, saved(t, model), 0o600))
	require.NoError(t, os.WriteFile(job.Values, dtype.AsBytes(values), 0o600))
	if inMediaPipe {
		job.Pixels = path + ".pixels"
		require.NoError(t, os.WriteFile(job.Pixels, pixels, 0o600))
	}
	return job
}

// sample returns the nearest pixels of a photo, for a square input.
func sample(photo image.Image, side int) (pixels []byte) {
	size := photo.Bounds().Size()
	for i := range side * side {
		r, g, b, _ := photo.At(i%side*size.X/side, i/side*size.Y/side).RGBA()
		pixels = append(pixels, byte(r>>8), byte(g>>8), byte(b>>8))
	}
	return pixels
}

// outputsIn reads the outputs that a runtime has given.
func (job deployment) outputsIn(t *testing.T, runtime string) (outputs [][]float32) {
	for i, own := range job.result.outputs {
		data, err := os.ReadFile(fmt.Sprintf("%s.%s.%d", job.Model, runtime, i))
		require.NoError(t, err)
		require.Len(t, data, 4*len(own))
		values := make([]float32, len(own))
		_, err = binary.Decode(data, binary.LittleEndian, values)
		require.NoError(t, err)
		outputs = append(outputs, values)
	}
	return outputs
}

func TestConsumersRunChangedDetectorsAsWeDecodeThem(t *testing.T) {
	stored, err := os.Open(modeltest.Shared(t, "data/pet_masks/test/images/Abyssinian_204.jpg"))
	require.NoError(t, err)
	defer stored.Close()
	photo, _, err := image.Decode(stored)
	require.NoError(t, err)

	var jobs []deployment
	for _, c := range realDetectors {
		jobs = append(jobs, deploy(t, filepath.Base(c.path), c.read(t), photo, c.inMediaPipe))
	}
	// These have what no real file does: a TRANSPOSE to restore, a SPLIT to make unequal, and outputs of stated shapes.
	for _, s := range []spec{
		{Family: detectortest.YOLO11, Classes: 1, Int8: true},
		{Family: detectortest.YOLOv8, Classes: 16, Cut: "SPLIT_V", Int8: true},
		{Family: detectortest.YOLOv5, Labels: []string{"a"}, Cut: "SLICE"},
		{Family: detectortest.EfficientDet, Classes: 2},
	} {
		jobs = append(jobs, deploy(t, "tiny "+string(s.Family), s.Bytes(t), photo, false))
	}
	list, err := json.Marshal(jobs)
	require.NoError(t, err)
	path := filepath.Join(t.TempDir(), "jobs.json")
	require.NoError(t, os.WriteFile(path, list, 0o600))
	var answers []struct {
		Names []string
		Found []struct {
			Label string
			detector.Detection
		}
	}
	require.NoError(t, json.Unmarshal(honetest.PythonIn(t, "consumers", "tests/consumers/detectors.py", path), &answers))

	for i, job := range jobs {
		t.Run(filepath.Base(job.Model), func(t *testing.T) {
			d := job.detector
			for _, runtime := range []string{"xnnpack", "builtin"} {
				found := d.Read(nil, job.outputsIn(t, runtime), 0)
				slices.SortFunc(found, func(a, b detector.Detection) int { return cmp.Compare(b.Score, a.Score) })
				requireDecoded(t, d, job.result, found[:5], job.tolerance)
			}
			if d.Letterbox {
				require.Equal(t, job.labels, answers[i].Names)
			}
			if job.Pixels == "" {
				return
			}
			var found []detector.Detection
			for _, f := range answers[i].Found {
				f.Class = slices.Index(job.labels, f.Label)
				require.GreaterOrEqual(t, f.Class, 0, f.Label)
				found = append(found, f.Detection)
			}
			requireDecoded(t, d, job.result, found, job.tolerance)
		})
	}
}
