// Package metadata reads and writes what the standard TFLite metadata says about a model's inputs and outputs:
// pixel scaling, audio format and labels. It works on the bytes of a .tflite or .circle file.
package metadata

import (
	"errors"
	"fmt"
	"io/fs"
	"math"

	"github.com/hone/hone/tflite/internal/edit"
	"github.com/hone/hone/tflite/internal/flat"
)

// Info describes the inputs and outputs of a model's first subgraph, in that subgraph's order,
// which need not be a signature's.
type Info struct {
	Inputs  []Input
	Outputs []Output
}

// Kind is what an input holds.
type Kind uint8

// The kinds of input.
const (
	Other Kind = iota
	Image
	Audio
)

// Input describes an input. Its zero value says nothing.
type Input struct {
	Kind Kind
	// The model takes (x - Mean) / Std, before any quantization. Each has one value, or one for each channel or column.
	Mean, Std []float32
	// SampleRate, in hertz, and Channels are for audio.
	SampleRate, Channels int

	// Only hone reads the fields below.

	// Columns names the columns of a table, in the order in which the input takes them.
	Columns []string
	// LabelColumn is the heading of the column that held a table's targets, or its place such as "1 of 43", or "".
	LabelColumn string
	// Frontend names the front end that makes the input's features from sound, with its settings, or is "".
	Frontend string
	// Resize is how a photo gets the input's size: "stretch", "crop", "letterbox", or "" if that is not stated.
	Resize string
	// ScalesArrays says that Mean and Std apply to arrays and tables too, whatever the type of their values.
	ScalesArrays bool
	// ChannelMean and ChannelStd are the scaling that the model's first operators complete. See [WritePortable].
	ChannelMean, ChannelStd []float32
}

// Output describes an output. Its zero value says nothing.
type Output struct {
	// Labels names the classes, in the default locale.
	Labels []string
	// Calibrated says that the model has a calibration of its scores, which training makes stale.
	Calibrated bool
	// Threshold is the reconstruction error above which an anomaly model's sample is anomalous, or 0.
	// Only hone reads it.
	Threshold float32
	// MultiLabel says that each score stands alone, so that a sample can have several labels. Only hone reads it.
	MultiLabel bool
	// MaskLevels says what stood for each class in the masks that a segmenter was trained on. Only hone reads it.
	MaskLevels []MaskLevel
}

// MaskLevel is a grey level, an index into a palette or a colour, and the class that it stands for.
type MaskLevel struct {
	// Value is the level or the index, or -1 in a mask of colours. Colour is 0xRRGGBB.
	Value, Colour int
	// Class is -1 for pixels that are ignored.
	Class int
}

// Read returns one entry for each input and output, or an empty Info if the model has no metadata.
// A label file that the metadata names but the model lacks gives no labels.
func Read(model []byte) (Info, error) {
	d, err := open(model)
	if err != nil || !d.found {
		return Info{}, err
	}
	return d.info()
}

// document is a model with its metadata, which is empty if none was found.
type document struct {
	*flat.Document
	model           *edit.Model
	found           bool
	inputs, outputs []int // tensors
	budget          int   // of label files that may still be read
}

func open(model []byte) (*document, error) {
	m, err := edit.Open(model)
	if err != nil {
		return nil, err
	}
	d := &document{model: m, inputs: m.Inputs(0), outputs: m.Outputs(0), budget: labelBudget}
	data := m.Metadata(entryName)
	if len(data) == 0 {
		d.Document = flat.New(identifier, modelLayout)
		return d, nil
	}
	d.Document, err = flat.Open(data, modelLayout)
	if err != nil {
		return nil, fmt.Errorf("the model's metadata: %w", err)
	}
	if d.Identifier != identifier {
		return nil, fmt.Errorf("the model's metadata has the identifier %q, not %q", d.Identifier, identifier)
	}
	d.found = true
	return d, nil
}

// graph returns the metadata of the first subgraph, or nil.
func (d *document) graph() *flat.Node { return d.Root.Node(modelSubgraphs) }

func (d *document) info() (Info, error) {
	info := Info{make([]Input, len(d.inputs)), make([]Output, len(d.outputs))}
	for i, tensor := range atMost(d.graph().Nodes(graphInputs), len(d.inputs)) {
		info.Inputs[i] = readInput(tensor)
	}
	for i, tensor := range atMost(d.graph().Nodes(graphOutputs), len(d.outputs)) {
		info.Outputs[i].Calibrated = findUnit(tensor, calibrationTag) != nil
		if files := labelFiles(tensor, axisLabels); len(files) > 0 {
			labels, err := d.labels(files[0])
			if err != nil && !errors.Is(err, fs.ErrNotExist) {
				return Info{}, err
			}
			info.Outputs[i].Labels = labels
		}
	}
	for i, threshold := range atMost(d.thresholds(), len(d.outputs)) {
		if finite(threshold) {
			info.Outputs[i].Threshold = threshold
		}
	}
	if err := d.readExtras(info); err != nil {
		return Info{}, err
	}
	return info, nil
}

func readInput(tensor *flat.Node) Input {
	scaling := findUnit(tensor, normalizationTag)
	in := Input{
		Mean: flat.Values[float32](scaling, normalizationMean),
		Std:  flat.Values[float32](scaling, normalizationStd),
	}
	content := tensor.Node(tensorContent)
	if content.Member(contentProperties, imageTag) != nil {
		in.Kind = Image
	}
	if audio := content.Member(contentProperties, audioTag); audio != nil {
		in.Kind = Audio
		in.SampleRate = audio.Int(audioSampleRate)
		in.Channels = audio.Int(audioChannels)
	}
	return in
}

// findUnit returns the options of a tensor's first process unit that has the tag, or nil.
func findUnit(tensor *flat.Node, tag uint8) *flat.Node {
	for _, u := range tensor.Nodes(tensorUnits) {
		if options := u.Member(unitOptions, tag); options != nil {
			return options
		}
	}
	return nil
}

func (d *document) thresholds() []float32 {
	return flat.Values[float32](d.custom(thresholdsName), customData)
}

// custom returns the custom metadata of that name, or nil.
func (d *document) custom(name string) *flat.Node {
	for _, custom := range d.graph().Nodes(graphCustom) {
		if custom.Text(customName) == name {
			return custom
		}
	}
	return nil
}

// atMost returns the first n elements of a list, or all if it has fewer.
func atMost[T any](list []T, n int) []T { return list[:min(n, len(list))] }

func finite(value float32) bool { return math.Abs(float64(value)) <= math.MaxFloat32 }
