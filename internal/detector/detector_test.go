package detector_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/hone/hone/internal/detector/detectortest"
	"github.com/hone/hone/internal/modelfile"
	"github.com/hone/hone/internal/modeltest"
	"github.com/hone/hone/internal/network/networktest"
	"github.com/hone/hone/ir"
	"github.com/hone/hone/ir/train"
	"github.com/hone/hone/tflite"
)

type spec = detectortest.Spec

const fresh = tflite.NewClass

// eachSpec runs a test on each family and each of its forms. The numbers of classes equal those of a box's columns, of
// its bins, of the features, of a grid's cells and of a YOLOv8's predictions.
func eachSpec(t *testing.T, test func(*testing.T, spec)) {
	var specs []spec
	for _, family := range detectortest.Families {
		for _, classes := range []int{1, 2, 4, 16, 64, 80} {
			specs = append(specs, spec{Family: family, Classes: classes})
		}
		specs = append(specs, spec{Family: family, Classes: 1, Int8: true})
		specs = append(specs, spec{Family: family, Labels: []string{"a", "b", "c"}, Size: 48, Int8: true})
	}
	for _, family := range []detectortest.Family{detectortest.YOLOv8, detectortest.YOLOv5} {
		specs = append(specs,
			spec{Family: family, Classes: 3, InPixels: true, Cut: "SLICE"},
			spec{Family: family, Classes: 76, Transposed: true},
			spec{Family: family, Classes: 1, Cut: "SPLIT_V"},
			spec{Family: family, Classes: 16, Cut: "SPLIT_V", Int8: true})
	}
	specs = append(specs,
		spec{Family: detectortest.YOLOv8, Classes: 76},
		spec{Family: detectortest.YOLO11, Classes: 2, Corners: true},
		spec{Family: detectortest.YOLO11, Classes: 2, Corners: true, InPixels: true},
		spec{Family: detectortest.SSD, Classes: 3, Softmax: true},
		spec{Family: detectortest.SSD, Classes: 3, Size: 16})
	for _, s := range specs {
		t.Run(fmt.Sprintf("%v", s), func(t *testing.T) { test(t, s) })
	}
}

func TestTheDecoderAgreesWithTheOutputs(t *testing.T) {
	eachSpec(t, func(t *testing.T, s spec) {
		model := open(t, s.Bytes(t))
		d := detectorOf(t, model)
		require.Equal(t, max(s.Classes, len(s.Labels)), d.Classes)
		require.Equal(t, s.Labels, model.DetectorLabels())
		r := run(t, model, noise(model))
		require.Len(t, r.boxes, 4*d.Predictions)
		tolerance := 1e-4
		if s.Int8 {
			tolerance = 0.015
		}
		requireDecoded(t, d, r, d.Read(nil, r.outputs, 0), tolerance)
		// The first prediction is near the top left, and the last near the bottom right.
		first, last := r.boxes[:4], r.boxes[len(r.boxes)-4:]
		for axis := range 2 {
			require.InDelta(t, 0.1, (first[axis]+first[2+axis])/2, 0.4)
			require.InDelta(t, 0.8, (last[axis]+last[2+axis])/2, 0.4)
			require.Less(t, first[axis], first[2+axis])
		}
	})
}

func TestEveryFormOfAYOLOGivesTheSameBoxes(t *testing.T) {
	plain := open(t, spec{Family: detectortest.YOLOv8, Classes: 2}.Bytes(t))
	want := run(t, plain, noise(plain))
	for _, s := range []spec{{InPixels: true}, {Corners: true}, {Corners: true, InPixels: true}, {Transposed: true}} {
		s.Family, s.Classes = detectortest.YOLOv8, 2
		requireKept(t, want, run(t, open(t, s.Bytes(t)), noise(plain)), []int{0, 1})
	}
}

func TestOnlyLayersTrainAndTheClassLayersAreTheHead(t *testing.T) {
	eachSpec(t, func(t *testing.T, s spec) {
		model := open(t, s.Bytes(t))
		v, d := model.Base(), detectorOf(t, model)
		var weights, head, want []ir.OperandID
		last := slices.MaxFunc(v.Constants, func(a, b tflite.Constant) int { return a.Layer - b.Layer }).Layer
		for _, c := range v.Constants {
			if c.Layer != tflite.NoLayer {
				require.Regexp(t, "^(filter|bias)_", c.Name)
				weights = append(weights, c.Operand)
			}
			if c.Layer == last {
				head = append(head, c.Operand)
			}
		}
		for _, l := range d.Layers {
			want = append(want, l.Filter, l.Bias)
		}
		slices.Sort(want)
		require.ElementsMatch(t, slices.Compact(want), head)

		b := ir.NewBuilder(v.Clone())
		boxes, logits := d.Decode(b)
		b.Outputs = []ir.OperandID{boxes, logits}
		trainable, err := train.New(b.Graph, []train.Loss{train.MSE, train.MSE}, weights)
		require.NoError(t, err)
		require.Len(t, trainable.Weights, len(weights))
	})
}

func TestOtherModelsAreRefused(t *testing.T) {
	rawBoxes := spec{Family: detectortest.MediaPipe, Classes: 2}.Model()
	rawBoxes.Metadata = nil
	segmenter := &modeltest.Model{}
	options := modeltest.Options{"stride_w": 1, "stride_h": 1}
	logits := segmenter.Op("CONV_2D", options,
		segmenter.Input("x", 1, 8, 8, 3), segmenter.Constant("w", []int{2, 1, 1, 3}, 1, 2, 3, 4, 5, 6))
	segmenter.Output(segmenter.Op("SOFTMAX", modeltest.Options{"beta": 1}, logits))
	for reason, model := range map[string]*modeltest.Model{
		"does not take one image":     networktest.Identity(8),
		"are not those of YOLOv5":     segmenter,
		"keypoints":                   spec{Family: detectortest.YOLOv8, Classes: 1, Keypoints: true}.Model(),
		"its metadata has no anchors": rawBoxes,
	} {
		_, err := open(t, model.Bytes(t)).Base().Detector()
		require.ErrorContains(t, err, reason)
	}
}

func TestChangedClassesKeepTheirScores(t *testing.T) {
	eachSpec(t, func(t *testing.T, s spec) {
		model := open(t, s.Bytes(t))
		image := noise(model)
		before := run(t, model, image)
		last := detectorOf(t, model).Classes - 1
		// Each step starts from the file of the one before.
		for _, rows := range [][]int{{last, fresh, 0, fresh, fresh}, {2}, {fresh, 0}, {fresh, fresh, fresh}} {
			d := detectorOf(t, model)
			require.NoError(t, model.ReplaceHead(model.File(), d.HeadRows(rows)))
			model = open(t, saved(t, model))
			d = detectorOf(t, model)
			require.Equal(t, len(rows), d.Classes)
			after := run(t, model, image)
			requireDecoded(t, d, after, d.Read(nil, after.outputs, 0), 0.015)
			if d.Grid == nil && !s.Softmax { // or else each score depends on the others
				requireKept(t, before, after, rows)
			}
			before = after
		}
	})
}

func TestNewClassesStartRare(t *testing.T) {
	for _, family := range []detectortest.Family{detectortest.YOLOv8, detectortest.SSD, detectortest.MediaPipe} {
		model := open(t, spec{Family: family, Labels: []string{"a", "b", "c"}}.Bytes(t))
		require.NoError(t, model.ReplaceHead(model.File(), []int{fresh, fresh}))
		require.Equal(t, []bool{true, true}, model.NewClasses())
		r := run(t, model, noise(model))
		require.InDelta(t, 0.01, slices.Min(r.scores), 1e-3)
		require.InDelta(t, 0.01, slices.Max(r.scores), 1e-3)
		if family == detectortest.MediaPipe {
			require.Less(t, r.outputs[1][0], float32(1e-3), "MediaPipe would report the background")
		}
	}
}

func TestLevelsGoOnSharingTheirFilter(t *testing.T) {
	for _, quantized := range []bool{false, true} {
		model := open(t, spec{Family: detectortest.EfficientDet, Classes: 3, Int8: quantized}.Bytes(t))
		require.NoError(t, model.ReplaceHead(model.File(), []int{0, fresh}))
		layers := detectorOf(t, model).Layers
		require.Equal(t, layers[0].Filter, layers[1].Filter)
		require.NotEqual(t, layers[0].Bias, layers[1].Bias)
		require.Equal(t, []int{0, 1, 0, 1}, layers[0].Classes)
	}
}

func TestLabelsAreSavedAsText(t *testing.T) {
	labels := []string{`it's "big"`, "names', 0: {x}", `back\slash`, "赤血球", "o'clock"}
	for _, family := range detectortest.Families {
		for _, old := range [][]string{nil, {"a", "b"}} {
			model := open(t, spec{Family: family, Classes: 2, Labels: old}.Bytes(t))
			rows := detectorOf(t, model).HeadRows([]int{1, fresh, fresh, fresh, fresh})
			require.NoError(t, model.ReplaceHead(model.File(), rows))
			model.SetDetectorLabels(labels)
			require.Equal(t, labels, open(t, saved(t, model)).DetectorLabels(), "%s had %q", family, old)
		}
	}
}

func TestTheLimitChanges(t *testing.T) {
	for _, family := range []detectortest.Family{detectortest.SSD, detectortest.EfficientDet} {
		data := spec{Family: family, Classes: 2}.Bytes(t)
		require.Equal(t, detectortest.Limit, detectorOf(t, open(t, data)).Limit)
		model, err := openWith(t, data, modelfile.Options{MaxDetections: 25})
		require.NoError(t, err)
		require.Equal(t, open(t, data).Source(), model.Source())
		require.Nil(t, model.NewClasses())

		model = open(t, saved(t, model))
		d := detectorOf(t, model)
		require.Equal(t, 25, d.Limit)
		require.Len(t, d.Read(nil, run(t, model, noise(model)).outputs, 0), 25)
		if family == detectortest.EfficientDet {
			require.Equal(t, []int{1, 25, 4}, model.Base().Out[1].Shape)
		}
		for _, limit := range []int{-1, modelfile.MaxDetections + 1} {
			_, err = openWith(t, data, modelfile.Options{MaxDetections: limit})
			require.ErrorContains(t, err, "Config.Detection.MaxDetections")
		}
	}
	_, err := openWith(t, networktest.Identity(2).Bytes(t), modelfile.Options{MaxDetections: 5})
	require.ErrorContains(t, err, "is for detectors")
}

func TestReshapesThatComputeTheirBatchAreFollowed(t *testing.T) {
	m := spec{Family: detectortest.SSD, Classes: 2}.Model()
	operators := m.Operators
	m.Operators = nil
	for _, op := range operators {
		if result := &m.Tensors[op.Outputs[0]]; op.Op == "RESHAPE" {
			result.Signature = append([]int{-1}, result.Shape[1:]...)
			rest := m.Ints([]int{2}, result.Shape[1:]...)
			shape := m.As(m.Op("SHAPE", nil, op.Inputs[0]), "int32", 0, 0)
			batch := m.As(m.Op("SLICE", nil, shape, m.Ints([]int{1}, 0), m.Ints([]int{1}, 1)), "int32", 0, 0)
			op.Inputs[1] = m.As(m.Op("CONCATENATION", nil, batch, rest), "int32", 0, 0)
		}
		m.Operators = append(m.Operators, op)
	}
	model := open(t, m.Bytes(t))
	before, rows := run(t, model, noise(model)), []int{1, fresh, 0}
	require.NoError(t, model.ReplaceHead(model.File(), rows))
	requireKept(t, before, run(t, model, noise(model)), rows)
	require.Equal(t, 2, model.File().Parsed.Summary().Ops["SHAPE"], "only the boxes' are left")
}
