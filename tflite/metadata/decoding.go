package metadata

import (
	"fmt"
	"math"

	"github.com/hone/hone/tflite/internal/flat"
	"github.com/hone/hone/tflite/schema"
)

// decodingName is the custom metadata that tells MediaPipe how to make boxes of a detector's two outputs.
const decodingName = "DETECTOR_METADATA"

// The slots of that flatbuffer, a table a line.
const (
	detectorAnchors, detectorDecoding                              = 1, 2
	anchorsFixed                                                   = 0
	fixedList                                                      = 0
	anchorX, anchorY, anchorWidth, anchorHeight                    = 0, 1, 2, 3
	decodingClasses, decodingExponential, decodingSigmoid          = 0, 10, 11
	decodingXScale, decodingYScale, decodingWScale, decodingHScale = 6, 7, 8, 9
)

var (
	detectorLayout = schema.NewLayout("ObjectDetectorOptions",
		schema.Text.Named("min_parser_version"),
		table("ssd_anchors_options", schema.NewLayout("SsdAnchorsOptions",
			table("fixed_anchors_schema", schema.NewLayout("FixedAnchorsSchema", tables("anchors", anchorLayout))))),
		table("tensors_decoding_options", decodingLayout))
	anchorLayout = schema.NewLayout("FixedAnchor",
		schema.Float.Named("x_center"), schema.Float.Named("y_center"),
		schema.Float.Named("width"), schema.Float.Named("height"))
	decodingLayout = schema.NewLayout("TensorsDecodingOptions",
		schema.Int.Named("num_classes"), schema.Int.Named("num_boxes"), schema.Int.Named("num_coords"),
		schema.Int.Named("keypoint_coord_offset"), schema.Int.Named("num_keypoints"),
		schema.Int.Named("num_values_per_keypoint"),
		schema.Float.Named("x_scale"), schema.Float.Named("y_scale"),
		schema.Float.Named("w_scale"), schema.Float.Named("h_scale"),
		schema.Byte.Named("apply_exponential_on_box_size"), schema.Byte.Named("sigmoid_score"))
)

// Decoding is how MediaPipe makes boxes of a detector's two outputs: offsets from anchors, and scores.
type Decoding struct {
	// Scores is the index of that output, and Columns the length of its last axis.
	Scores, Columns int
	// Anchors has a centre's y and x, a height and a width for each prediction, in fractions of the input. The offsets
	// are in the same order, and Scales divide them.
	Anchors []float32
	Scales  [4]float32
	// Exponential says that the sizes' offsets are logarithms, and Sigmoid that the scores are logits.
	Exponential, Sigmoid bool
}

// ReadDecoding returns nil for a model whose metadata has no anchors.
func ReadDecoding(model []byte) (*Decoding, error) {
	d, err := open(model)
	if err != nil {
		return nil, err
	}
	detector, err := d.openDetector()
	if detector == nil {
		return nil, err
	}
	number := func(table *flat.Node, slot int) float32 { return math.Float32frombits(uint32(table.Number(slot))) }
	options := detector.Root.Node(detectorDecoding)
	decoding := &Decoding{
		Scores:      1,
		Columns:     options.Int(decodingClasses),
		Exponential: options.Int(decodingExponential) != 0,
		Sigmoid:     options.Int(decodingSigmoid) != 0,
	}
	for i, slot := range []int{decodingYScale, decodingXScale, decodingHScale, decodingWScale} {
		decoding.Scales[i] = number(options, slot)
	}
	// MediaPipe takes the offsets to come first, unless the metadata has these two names.
	outputs := d.graph().Nodes(graphOutputs)
	if len(outputs) == 2 && outputs[0].Text(tensorName) == "score" && outputs[1].Text(tensorName) == "location" {
		decoding.Scores = 0
	}
	for _, anchor := range detector.Root.Node(detectorAnchors).Node(anchorsFixed).Nodes(fixedList) {
		for _, slot := range []int{anchorY, anchorX, anchorHeight, anchorWidth} {
			decoding.Anchors = append(decoding.Anchors, number(anchor, slot))
		}
	}
	return decoding, nil
}

// openDetector returns nil if the metadata has no such flatbuffer.
func (d *document) openDetector() (*flat.Document, error) {
	data := d.custom(decodingName).Bytes(customData)
	if len(data) == 0 {
		return nil, nil
	}
	detector, err := flat.Open(data, detectorLayout)
	if err != nil {
		return nil, fmt.Errorf("the model's metadata %s: %w", decodingName, err)
	}
	return detector, nil
}

// AddDecodedColumns returns the model with [Decoding.Columns] raised by a number, which may be negative. A model that
// has no decoding is returned itself.
func AddDecodedColumns(model []byte, added int) ([]byte, error) {
	d, err := open(model)
	if err != nil {
		return model, nil //nolint:nilerr // metadata that cannot be read has nothing to keep true
	}
	detector, err := d.openDetector()
	if detector == nil {
		return model, err
	}
	options := detector.Root.Ensure(detectorDecoding)
	options.SetInt(decodingClasses, options.Int(decodingClasses)+added)
	w := &writer{document: d}
	custom := w.ensureCustom(decodingName)
	data, err := detector.Plan().Rewrite(len(custom.Bytes(customData)), 0)
	if err != nil {
		return nil, err
	}
	custom.SetBytes(customData, data)
	return w.finish()
}
