package metadata

import (
	"slices"

	"github.com/hone/hone/tflite/internal/flat"
)

// taskOptions names the custom metadata in which MediaPipe's tasks say how to decode a model's outputs.
var taskOptions = []string{decodingName, "SEGMENTER_METADATA"}

// ForgetClasses returns the model without what its metadata says of the first output's old classes and their scores:
// its description, score threshold, calibration, statistics and files. The labels stay, for [Write] to replace, and
// so does what the output's axes mean. A model with no metadata is returned itself.
func ForgetClasses(model []byte) ([]byte, error) {
	return forget(model, func(w *writer) error {
		for _, tensor := range atMost(w.graph().Nodes(graphOutputs), 1) {
			tensor.Remove(tensorDescription)
			tensor.Remove(tensorUnits)
			tensor.Remove(tensorStats)
			w.removeFiles(tensor, func(file *flat.Node) bool { return !isLabelFile(file) })
		}
		return nil
	})
}

// ForgetOutputs returns a model that has been given other outputs, without anything that its metadata says of the old
// ones. A model with no metadata is returned itself.
func ForgetOutputs(model []byte) ([]byte, error) {
	return forget(model, func(w *writer) error {
		graph := w.graph()
		w.resizeList(graph, graphOutputs, nil)
		w.resizeList(graph, graphOutputs, w.outputs)
		graph.Remove(graphOutputUnits)
		graph.Remove(graphOutputGroups)
		graph.Delete(graphCustom, func(custom *flat.Node) bool {
			name := custom.Text(customName)
			return name == thresholdsName || slices.Contains(taskOptions, name)
		})
		if w.custom(extrasName) == nil {
			return nil
		}
		return w.changeExtras(func(extras *flat.Node) { extras.Remove(extrasOutputs) })
	})
}

func forget(model []byte, change func(*writer) error) ([]byte, error) {
	d, err := open(model)
	if err != nil {
		return nil, err
	}
	if !d.found {
		return model, nil
	}
	w := &writer{document: d}
	w.begin()
	if err := change(w); err != nil {
		return nil, err
	}
	return w.finish()
}
