// Package detector knows the families of object detectors. It tells one from its graph, decodes its boxes and scores,
// and changes the classes in its file. Its users see no family.
//
// A family is a function that recognises it, and a [decoder]. The class rows need no code of a family's own: each
// score is traced back to the row of a filter that gives it.
package detector

import (
	"errors"
	"fmt"

	"github.com/hone/hone/ir"
	"github.com/hone/hone/tflite"
	"github.com/hone/hone/tflite/metadata"
)

// Detector is a model that finds objects in an image. Nothing changes it.
type Detector struct {
	// Family is a name for messages.
	Family string
	// Classes never counts a background. Each of the Predictions has a box, and a score for each class.
	Classes, Predictions int
	// Grid is the rows and columns of a detector that marks the cells which hold centres, and has no sizes. It is nil
	// for the others. A small segmenter has the same graph, so only the data can tell the two apart.
	Grid ir.Shape
	// Limit is the most detections that a model which suppresses overlapping boxes itself gives. It is 0 for the others.
	Limit int
	// Pixels is the range of input that the family usually takes.
	Pixels ir.Clamp
	// Letterbox says that its applications usually pad a photo to the input's proportions, and do not stretch it.
	Letterbox bool
	// Extent is the greatest value that matters in an output of decoded boxes. It is 0 if the outputs have none.
	Extent float32
	// Layers give the class logits. Several may share a filter.
	Layers []ClassLayer

	decoder decoder
	// newBias is the bias of a class that starts afresh, and backgroundBias that of a background column.
	newBias, backgroundBias float32
	// labels says where a file that has no labels gets them.
	labels metadata.LabelPlace
}

// ClassLayer is a layer of which some rows give class logits.
type ClassLayer struct {
	// Filter and Bias are the layer's inputs, and Result is its output. Bias may be None.
	Filter, Bias, Result ir.OperandID
	// Classes has the class of each row of the filter, or NoClass.
	Classes []int

	// operator is the layer's index in the file.
	operator int
	// starts has the row of the first class for each of a cell's anchors, and backgrounds the rows of a background.
	starts, backgrounds []int
}

// NoClass marks a row that gives a box, an objectness or a background.
const NoClass = -1

// Detection is a box and its best class.
type Detection struct {
	// Box has x1, y1, x2 and y2, in fractions of the input.
	Box   [4]float32
	Class int
	Score float32
}

// decoder is a family's way from tensors to boxes. [Detector.Decode] and [Detector.Read] document its methods.
type decoder interface {
	decode(b *ir.Builder) (boxes, logits ir.OperandID)
	read(found []Detection, outputs [][]float32, least float32) []Detection
}

// Decode adds the nodes that give every prediction to a copy of the detector's graph. The boxes, [Predictions, 4], are
// as in a [Detection]. The sigmoids of the logits, [Predictions, Classes], are the scores. Both have gradients.
func (d *Detector) Decode(b *ir.Builder) (boxes, logits ir.OperandID) { return d.decoder.decode(b) }

// Read appends the predictions in one sample's outputs whose best score is at least least. Unless the model has a
// Limit, overlapping ones are all there.
func (d *Detector) Read(found []Detection, outputs [][]float32, least float32) []Detection {
	return d.decoder.read(found, outputs, least)
}

// Model is what a detector is recognised from.
type Model struct {
	Graph *tflite.Graph
	// Data is the content of the file, for anchors that lie in its metadata.
	Data []byte
	// Fold is as in [tflite.Options].
	Fold func(*ir.Graph) ([][]float32, error)
}

// errOtherFamily says that a model's outputs do not even look like a family's.
var errOtherFamily = errors.New("its outputs are not those of YOLOv5, YOLOv8 or YOLO11 exported without NMS, " +
	"of FOMO, or of an SSD or EfficientDet that has TFLite_Detection_PostProcess or MediaPipe's anchors")

// families are tried in order, until one returns something other than errOtherFamily.
var families = []func(*tracer) (*Detector, error){recogniseSSD, recogniseMediaPipe, recogniseYOLO, recogniseFOMO}

// Recognise returns the detector that a model is, or says why it is none.
func Recognise(m Model) (*Detector, error) {
	d, err := recognise(m)
	if err != nil {
		return nil, fmt.Errorf("the model is not a detector that hone knows: %w", err)
	}
	return d, nil
}

func recognise(m Model) (*Detector, error) {
	t, err := newTracer(m)
	if err != nil {
		return nil, err
	}
	for _, family := range families {
		if d, err := family(t); !errors.Is(err, errOtherFamily) {
			return d, err
		}
	}
	return nil, errOtherFamily
}

// rareBias makes a score of 1%, so that a new class starts by finding nothing.
const rareBias = -4.6

// The usual ranges of pixels.
var (
	unitPixels   = ir.Clamp{Min: 0, Max: 1}
	signedPixels = ir.Clamp{Min: -1, Max: 1}
)
