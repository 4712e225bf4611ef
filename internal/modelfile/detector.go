package modelfile

import (
	"errors"
	"fmt"
	"slices"

	"github.com/hone/hone/internal/detector"
	"github.com/hone/hone/internal/setting"
	"github.com/hone/hone/tflite"
	"github.com/hone/hone/tflite/tuning"
)

// MaxDetections bounds [Options.MaxDetections].
const MaxDetections = 10_000

// Detector returns the detector that a variant is, or says why it is none. One that has a Grid may be a segmenter.
func (v *Variant) Detector() (*detector.Detector, error) { return v.detector, v.noDetector }

// boxDetector returns nil unless the variant is certainly a detector.
func (v *Variant) boxDetector() *detector.Detector {
	if v.detector == nil || v.detector.Grid != nil {
		return nil
	}
	return v.detector
}

// recogniseDetector finds out whether a variant that is being imported is a detector.
func (m *Model) recogniseDetector(v *Variant) {
	if m.HasInnerOutputs() {
		v.noDetector = setting.Errorf("a detector trains with its own outputs, and not with %v", setting.Config("Outputs"))
		return
	}
	v.detector, v.noDetector = detector.Recognise(detector.Model{Graph: v.Graph, Data: v.File.Data, Fold: m.options.Fold})
	if d := v.boxDetector(); d != nil {
		v.joinClassLayers(d)
	}
}

// joinClassLayers makes a detector's class layers one, and the last, so that they are its head.
func (v *Variant) joinClassLayers(d *detector.Detector) {
	producers := v.Producers()
	var head []string
	for _, l := range d.Layers {
		head = append(head, v.NameOf(WeightBehind(v.Graph.Graph, producers, l.Filter)))
		head = append(head, v.NameOf(WeightBehind(v.Graph.Graph, producers, l.Bias)))
	}
	var others []int
	for _, c := range v.Constants {
		if c.Layer != tflite.NoLayer && !slices.Contains(head, c.Name) {
			others = append(others, c.Layer)
		}
	}
	slices.Sort(others)
	others = slices.Compact(others)
	for i, c := range v.Constants {
		switch {
		case c.Layer == tflite.NoLayer:
		case slices.Contains(head, c.Name):
			v.Constants[i].Layer = len(others)
		default:
			v.Constants[i].Layer, _ = slices.BinarySearch(others, c.Layer)
		}
	}
}

// DetectorLabels returns the names of a detector's classes, without a background's. It is nil if there are none.
func (m *Model) DetectorLabels() []string {
	base := m.Base()
	labels := m.Labels(base, 0)
	if labels != nil && base.boxDetector() == nil {
		return labels[1:]
	}
	return labels
}

// SetDetectorLabels names a detector's classes.
func (m *Model) SetDetectorLabels(labels []string) {
	if m.Base().boxDetector() == nil {
		background := "background"
		if old := m.info.Outputs[0].Labels; len(old) > 0 {
			background = old[0]
		}
		labels = append([]string{background}, labels...)
	}
	m.SetLabels(0, labels)
}

func (m *Model) adoptDetectorLabels(d *detector.Detector, labels []string) error {
	_, names := detector.CutBackground(labels, d.Classes)
	if len(names) != d.Classes {
		return fmt.Errorf("there are %d labels, but the detector has %d classes", len(labels), d.Classes)
	}
	m.SetLabels(0, names)
	return nil
}

// readDetectorLabels gives a detector's class names to its first output, wherever the file has them.
func (m *Model) readDetectorLabels(d *detector.Detector) {
	for i := range m.info.Outputs {
		m.info.Outputs[i].Labels = nil
	}
	m.info.Outputs[0].Labels = d.Labels(m.file.Data)
}

// replaceClasses is [Model.ReplaceHead] for a detector with boxes. It takes the new file only if that is the same
// detector with the new classes.
func (m *Model) replaceClasses(d *detector.Detector, from *File, rows []int) error {
	data, err := d.WithClasses(from.Parsed, from.Data, m.options.Signature, rows)
	if err != nil {
		return err
	}
	changed, err := m.importChanged(data)
	if err == nil {
		err = checkSameDetector(d, changed, len(rows))
	}
	if err != nil {
		return fmt.Errorf("the detector's classes cannot be changed: %w", err)
	}
	m.adopt(changed)
	m.markNewClasses(rows)
	m.SetLabels(0, changed.detector.Labels(data))
	return nil
}

// importChanged imports the base variant of a changed copy of the model's file.
func (m *Model) importChanged(data []byte) (*Variant, error) {
	file, err := Parse(data)
	if err != nil {
		return nil, err
	}
	file.Package, file.source = m.file.Package, m.file.source
	return m.importVariant(file, m.options.Layout)
}

func checkSameDetector(old *detector.Detector, changed *Variant, classes int) error {
	d, err := changed.Detector()
	if err != nil {
		return err
	}
	if d.Family != old.Family || d.Predictions != old.Predictions || d.Classes != classes {
		return errors.New("the result would not be the same kind of detector")
	}
	return nil
}

// setMaxDetections goes on with a copy of the file that has the limit of the options.
func (m *Model) setMaxDetections() error {
	limit, name := m.options.MaxDetections, setting.Config("Detection.MaxDetections")
	d, err := m.Base().Detector()
	switch {
	case limit < 0 || limit > MaxDetections:
		return setting.Invalidf("%v is %d, and must be from 1 to %d", name, limit, MaxDetections)
	case err != nil:
		return setting.Invalidf("%v is for detectors, and %w", name, err)
	case d.Limit == 0:
		m.options.Note("this detector's file has no limit on detections, so none is set")
		return nil
	case d.Limit == limit:
		return nil
	}
	data, err := tuning.WithMaxDetections(m.file.Parsed, m.options.Signature, limit)
	if err != nil {
		return setting.Errorf("%v: %w", name, err)
	}
	changed, err := m.importChanged(data)
	if err == nil {
		err = checkSameDetector(d, changed, d.Classes)
	}
	if err != nil {
		return setting.Errorf("%v: %w", name, err)
	}
	m.adopt(changed)
	m.options.Note("the model's outputs now hold %d detections, not %d: an application that fixes their shapes "+
		"must change too", limit, d.Limit)
	return nil
}
