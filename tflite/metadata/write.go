package metadata

import (
	"errors"
	"fmt"
	"go/version"
	"math"
	"slices"

	"github.com/hone/hone/tflite/internal/edit"
	"github.com/hone/hone/tflite/internal/flat"
)

// Write returns a copy of the model whose metadata says what info does, and creates metadata where there is none.
// Each entry is taken whole, so a zero field removes what was there. Inputs and outputs past the end of info's
// lists stay as they are, like all else in the metadata. Writing what is there gives the same bytes.
//
// When an output's labels change, its calibration goes, and each other locale keeps its names for the classes that
// stay, or goes if none does. Write can drop a calibration but cannot add one. A score threshold goes with the
// calibration, as it applies to calibrated scores.
func Write(model []byte, info Info) ([]byte, error) {
	d, err := open(model)
	if err != nil {
		return nil, err
	}
	return d.write(info)
}

func (d *document) write(info Info) ([]byte, error) {
	if len(info.Inputs) > len(d.inputs) || len(info.Outputs) > len(d.outputs) {
		return nil, fmt.Errorf("the metadata describes %d inputs and %d outputs, and the model has %d and %d",
			len(info.Inputs), len(info.Outputs), len(d.inputs), len(d.outputs))
	}
	old, err := d.info()
	if err != nil {
		return nil, err
	}
	w := &writer{document: d}
	for i, in := range info.Inputs {
		if err := w.setInput(i, old.Inputs[i], in); err != nil {
			return nil, fmt.Errorf("input %d: %w", i, err)
		}
	}
	for i, out := range info.Outputs {
		if err := w.setOutput(i, old.Outputs[i], out); err != nil {
			return nil, fmt.Errorf("output %d: %w", i, err)
		}
	}
	return w.finish()
}

type writer struct {
	*document
	changed bool
	users   map[string]int // of each associated file
}

// begin comes before each change. It makes the lists as long as the model's, which the stock tools demand.
func (w *writer) begin() {
	if w.changed {
		return
	}
	w.changed = true
	graph := w.Root.Ensure(modelSubgraphs)
	w.countUsers()
	w.resizeList(graph, graphInputs, w.inputs)
	w.resizeList(graph, graphOutputs, w.outputs)
	w.requireVersion(firstVersion)
}

// finish returns the model with the changes.
func (w *writer) finish() ([]byte, error) {
	if w.changed {
		data, err := w.Plan().Rewrite(len(w.model.Metadata(entryName)), 0)
		if err != nil {
			return nil, fmt.Errorf("the model's metadata: %w", err)
		}
		w.model.SetMetadata(entryName, data)
	}
	return w.model.Bytes()
}

// entry returns the table of an input or output, for a change.
func (w *writer) entry(slot, index int) *flat.Node {
	w.begin()
	return w.graph().Nodes(slot)[index]
}

// ensureCustom returns the custom metadata of that name, for a change.
func (w *writer) ensureCustom(name string) *flat.Node {
	w.begin()
	w.requireVersion(customVersion)
	custom := w.custom(name)
	if custom == nil {
		custom = w.graph().Append(graphCustom)
		custom.SetText(customName, name)
	}
	return custom
}

// resizeList gives a list of the metadata one entry for each of the tensors.
func (w *writer) resizeList(graph *flat.Node, slot int, tensors []int) {
	kept := atMost(graph.Nodes(slot), len(tensors))
	for _, dropped := range graph.Nodes(slot)[len(kept):] {
		w.removeFiles(dropped, func(*flat.Node) bool { return true })
	}
	graph.SetNodes(slot, kept)
	for _, index := range tensors[len(kept):] {
		// Cut short, since a file can list one long name any number of times.
		graph.Append(slot).SetText(tensorName, fmt.Sprintf("%.200s", w.model.Name(edit.Tensor{Index: index})))
	}
}

// requireVersion raises the version of the schema that a reader needs.
func (w *writer) requireVersion(least string) {
	if version.Compare("go"+w.Root.Text(modelParserVersion), "go"+least) < 0 { // which orders any 1.2.3
		w.Root.SetText(modelParserVersion, least)
	}
}

func (w *writer) setInput(i int, old, in Input) error {
	if in.Kind != old.Kind || in.SampleRate != old.SampleRate || in.Channels != old.Channels {
		if err := w.setContent(i, in); err != nil {
			return err
		}
	}
	if err := w.setInputExtras(i, old, in); err != nil {
		return err
	}
	if identical(in.Mean, old.Mean) && identical(in.Std, old.Std) {
		return nil
	}
	if err := checkScaling(in); err != nil {
		return err
	}
	tensor := w.entry(graphInputs, i)
	tensor.Remove(tensorStats) // the range under the old scaling
	if len(in.Mean) == 0 {
		removeUnits(tensor, normalizationTag)
		return nil
	}
	scaling := findUnit(tensor, normalizationTag)
	if scaling == nil {
		scaling = tensor.Append(tensorUnits).EnsureMember(unitOptions, normalizationTag)
	}
	flat.SetValues(scaling, normalizationMean, in.Mean...)
	flat.SetValues(scaling, normalizationStd, in.Std...)
	return nil
}

func checkScaling(in Input) error {
	if len(in.Mean) != len(in.Std) || slices.Contains(in.Std, 0) ||
		slices.ContainsFunc(slices.Concat(in.Mean, in.Std), func(value float32) bool { return !finite(value) }) {
		return fmt.Errorf("the mean %v and std %v must be as many and finite, and no std can be 0", in.Mean, in.Std)
	}
	return nil
}

func (w *writer) setContent(i int, in Input) error {
	content := w.entry(graphInputs, i).Ensure(tensorContent)
	switch {
	case in.Kind == Audio:
		if in.SampleRate <= 0 || in.Channels < 0 || max(in.SampleRate, in.Channels) > math.MaxInt32 {
			return fmt.Errorf("audio cannot have a sample rate of %d and %d channels", in.SampleRate, in.Channels)
		}
		audio := content.EnsureMember(contentProperties, audioTag)
		audio.SetInt(audioSampleRate, in.SampleRate)
		audio.SetInt(audioChannels, max(in.Channels, 1))
		w.requireVersion(audioVersion)
	case in.SampleRate != 0 || in.Channels != 0:
		return errors.New("only audio has a sample rate and channels")
	case in.Kind == Image:
		image := content.EnsureMember(contentProperties, imageTag)
		image.SetInt(imageColorSpace, colorSpace(w.model.Shape(edit.Tensor{Index: w.inputs[i]})))
	default:
		content.EnsureMember(contentProperties, featureTag)
	}
	return nil
}

// colorSpace tells colour from grey, with the channels last or first.
func colorSpace(shape []int) int {
	rank := len(shape)
	if rank < 3 {
		return grayscale
	}
	last, first := shape[rank-1], shape[rank-3]
	if last == 3 || last != 1 && first == 3 {
		return rgb
	}
	return grayscale
}

func (w *writer) setOutput(i int, old, out Output) error {
	relabel := !slices.Equal(out.Labels, old.Labels)
	if relabel {
		tensor := w.entry(graphOutputs, i)
		if err := w.setLabels(tensor, axisLabels, old.Labels, out.Labels); err != nil {
			return err
		}
		if !tensor.Has(tensorContent) {
			tensor.Ensure(tensorContent).EnsureMember(contentProperties, featureTag)
		}
	}
	if old.Calibrated && (relabel || !out.Calibrated) {
		tensor := w.entry(graphOutputs, i)
		removeUnits(tensor, calibrationTag)
		removeUnits(tensor, thresholdingTag)
		w.removeFiles(tensor, func(file *flat.Node) bool { return file.Int(fileType) == scoreCalibration })
	}
	if err := w.setOutputExtras(i, old, out); err != nil {
		return err
	}
	if out.Threshold != old.Threshold {
		return w.setThreshold(i, out.Threshold)
	}
	return nil
}

func (w *writer) setThreshold(output int, threshold float32) error {
	if !finite(threshold) {
		return fmt.Errorf("the threshold is %g", threshold)
	}
	all := make([]float32, len(w.outputs))
	copy(all, w.thresholds())
	all[output] = threshold
	flat.SetValues(w.ensureCustom(thresholdsName), customData, all...)
	return nil
}

func removeUnits(tensor *flat.Node, tag uint8) {
	tensor.Delete(tensorUnits, func(u *flat.Node) bool { return u.Member(unitOptions, tag) != nil })
}

// identical reports whether two lists have the same bits, which also holds for a NaN that a file came with.
func identical(a, b []float32) bool {
	return slices.EqualFunc(a, b, func(x, y float32) bool { return math.Float32bits(x) == math.Float32bits(y) })
}
