package modelfile

import (
	"fmt"
	"slices"

	"github.com/hone/hone/ir"
	"github.com/hone/hone/tflite/metadata"
)

// usesMetadata reports whether the file's metadata, which describes its first entry point, fits the one in use.
func (m *Model) usesMetadata() bool {
	return m.options.Signature == "" || len(m.file.Parsed.Summary().Signatures) == 1
}

func (m *Model) readMetadata() {
	base := m.Base()
	m.info.Inputs = make([]metadata.Input, len(base.In))
	m.info.Outputs = make([]metadata.Output, len(base.Out))
	if !m.usesMetadata() {
		return
	}
	found, err := metadata.Read(m.file.Data)
	if err != nil {
		m.options.Note("the model's metadata is not used: %v", err)
	}
	copy(m.info.Inputs, found.Inputs)
	if !m.HasInnerOutputs() {
		copy(m.info.Outputs, found.Outputs)
	}
	if d := base.boxDetector(); d != nil {
		m.readDetectorLabels(d)
	}
}

// IsWhole reports whether the model is used as its file describes it: by its first entry point, and with its own outputs.
func (m *Model) IsWhole() bool { return m.usesMetadata() && !m.HasInnerOutputs() }

// MetadataChanged reports whether saving must write new metadata.
func (m *Model) MetadataChanged() bool { return m.infoChanged }

// Preprocessing describes how an input's values are made from images or audio.
func (m *Model) Preprocessing(input int) metadata.Input { return m.info.Inputs[input] }

// SetPreprocessing replaces that description, which is then saved with the model.
func (m *Model) SetPreprocessing(input int, preprocessing metadata.Input) {
	m.info.Inputs[input] = preprocessing
	m.infoChanged = true
}

// Labels returns the names of an output's classes. It is nil if there are none, or not one for each class.
func (m *Model) Labels(v *Variant, output int) []string {
	labels := m.info.Outputs[output].Labels
	if v.Outputs[output] == ir.None || len(labels) == 0 || len(labels) != v.labelCount(output) {
		return nil
	}
	return labels
}

// SetLabels names an output's classes. Other names void a calibration of its scores.
func (m *Model) SetLabels(output int, labels []string) {
	info := &m.info.Outputs[output]
	if slices.Equal(info.Labels, labels) {
		return
	}
	info.Labels = slices.Clone(labels)
	info.Calibrated = false
	m.infoChanged = true
}

// AdoptLabels gives labels to the first output that has as many classes.
func (m *Model) AdoptLabels(labels []string) error {
	base := m.Base()
	if d := base.boxDetector(); d != nil {
		return m.adoptDetectorLabels(d, labels)
	}
	for output, port := range base.Out {
		if port.Err == nil && base.labelCount(output) == len(labels) {
			m.SetLabels(output, labels)
			return nil
		}
	}
	return fmt.Errorf("there are %d labels, but the model's output has shape %v", len(labels), base.OutputShape(0))
}

// Threshold is the reconstruction error above which a sample is anomalous, or zero if the output has none.
func (m *Model) Threshold(output int) float32 { return m.info.Outputs[output].Threshold }

// SetThreshold replaces an output's anomaly threshold. Zero removes it.
func (m *Model) SetThreshold(output int, threshold float32) {
	if m.Threshold(output) != threshold {
		m.info.Outputs[output].Threshold = threshold
		m.infoChanged = true
	}
}

// MultiLabel reports whether the model was trained so that a sample can have several of an output's labels.
func (m *Model) MultiLabel(output int) bool { return m.info.Outputs[output].MultiLabel }

// SetMultiLabel records whether a sample can have several of an output's labels.
func (m *Model) SetMultiLabel(output int, multiLabel bool) {
	if m.MultiLabel(output) != multiLabel {
		m.info.Outputs[output].MultiLabel = multiLabel
		m.infoChanged = true
	}
}

// noteBuiltInScaling tells the user, once, what the saved model's input takes.
func (m *Model) noteBuiltInScaling() {
	if m.notedScaling {
		return
	}
	m.notedScaling = true
	left := m.info.Inputs[0].Averaged()
	m.options.Note("pixels: MediaPipe refuses a scaling by channel, so the saved model does that part itself. "+
		"Give it (pixel - %.5g) / %.5g in every channel, as its metadata says", left.Mean[0], left.Std[0])
}

// WithMetadata gives the content of a trained model's file its metadata. A calibration of the old scores is dropped.
// The result is for saving only: with a scaling by channel, it takes other input than the model that trains.
func (m *Model) WithMetadata(data []byte) ([]byte, error) {
	info := metadata.Info{Inputs: m.info.Inputs, Outputs: slices.Clone(m.info.Outputs)}
	d := m.Base().boxDetector()
	if m.HasInnerOutputs() || d != nil {
		stated, _ := metadata.Read(data) // readMetadata has told the user of an error
		info.Outputs = stated.Outputs
	}
	differs := m.infoChanged
	for i := range info.Outputs {
		differs = differs || info.Outputs[i].Calibrated
		info.Outputs[i].Calibrated = false
	}
	if !differs || !m.usesMetadata() {
		return data, nil
	}
	data, builtIn, err := metadata.WritePortable(data, info)
	if labels := m.Labels(m.Base(), 0); err == nil && d != nil && labels != nil {
		data, err = d.WithLabels(data, labels)
	}
	if err != nil {
		return nil, fmt.Errorf("the model's metadata: %w", err)
	}
	if builtIn {
		m.noteBuiltInScaling()
	}
	return data, nil
}
