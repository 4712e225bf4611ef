// Package detectortest makes tiny detectors of each family, laid out as their exporters lay out the real ones. Their
// weights are random, and they can learn to find plain shapes.
package detectortest

import (
	"cmp"
	"testing"

	"github.com/hone/hone/internal/modeltest"
)

// Family names a layout of a detector's head.
type Family string

// The families.
const (
	// YOLOv8 joins each level's boxes and classes, and parts them again. YOLO11 keeps them apart.
	YOLOv8 Family = "YOLOv8"
	YOLO11 Family = "YOLO11"
	YOLOv5 Family = "YOLOv5"
	// SSD has a background column, and TensorFlow 1's order of outputs. EfficientDet has neither, and its levels share
	// their filters.
	SSD          Family = "SSD"
	EfficientDet Family = "EfficientDet"
	// MediaPipe has its anchors in its metadata, and a background column if it has labels.
	MediaPipe Family = "MediaPipe"
	FOMO      Family = "FOMO"
)

// Families lists them all.
var Families = []Family{YOLOv8, YOLO11, YOLOv5, SSD, EfficientDet, MediaPipe, FOMO}

// Limit is the most detections that SSD and EfficientDet give.
const Limit = 10

// Spec describes a detector. Its input is [1, Size, Size, 3], and its grids have strides of 8 and 16.
type Spec struct {
	Family Family
	// Classes is the number of Labels by default, and Size is 64.
	Classes, Size int
	// Labels are stored as the family stores them. With none, the file has none.
	Labels []string
	// Int8 quantizes all tensors.
	Int8 bool

	// These are for the YOLOs. InPixels gives boxes in pixels, Corners gives x1, y1, x2 and y2, and Transposed swaps the
	// output's axes. Keypoints adds columns that are no scores, as a pose model has.
	InPixels, Corners, Transposed, Keypoints bool
	// Cut is the operator that parts a YOLO's columns: "STRIDED_SLICE", which is the default, "SLICE" or "SPLIT_V".
	// That makes a SPLIT of equal parts.
	Cut string
	// Softmax takes the place of an SSD's sigmoid.
	Softmax bool
}

// Bytes returns the detector's file.
func (s Spec) Bytes(t testing.TB) []byte { return s.Model().Bytes(t) }

// Model returns the detector, for a test to change.
func (s Spec) Model() *modeltest.Model {
	s.Classes = cmp.Or(s.Classes, len(s.Labels))
	s.Size = cmp.Or(s.Size, 64)
	b := newBuilder(s)
	levels := b.backbone()
	switch s.Family {
	case YOLOv8, YOLO11:
		b.finishYOLO(b.yolov8(levels))
	case YOLOv5:
		b.finishYOLO(b.yolov5(levels))
	case SSD, EfficientDet:
		b.ssd(levels)
	case MediaPipe:
		b.mediaPipe(levels)
	case FOMO:
		b.fomo(levels[0])
	}
	return b.Model
}

// backbone returns the features of each grid.
func (b *builder) backbone() []int {
	x := b.Input("image", 1, b.Size, b.Size, 3)
	b.quantize(x, span{-1, 1})
	var levels []int
	for _, channels := range []int{8, 16, 16, 16} {
		x = b.convolve(x, b.filter(channels, 3, b.shape(x)[3], 1.4), 2, "RELU6", span{0, 6})
		levels = append(levels, x)
	}
	return levels[2:]
}

func (b *builder) fomo(features int) {
	logits := b.pointwise(features, 1+b.Classes)
	b.Output(b.op("SOFTMAX", modeltest.Options{"beta": 1}, b.shape(logits), scoreSpan, logits))
	if b.Labels != nil {
		b.describe(1, 0, axisLabels, append([]string{"background"}, b.Labels...), nil)
	}
}
