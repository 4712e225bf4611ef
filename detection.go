package hone

import (
	"slices"

	"github.com/hone/hone/internal/modelfile"
	"github.com/hone/hone/internal/setting"
	"github.com/hone/hone/internal/task"
	"github.com/hone/hone/internal/task/detect"
)

// Detection holds the settings of object detectors.
type Detection struct {
	// MaxDetections replaces the limit in the file of a detector that has one, and so changes the shapes of its outputs.
	MaxDetections int
	// MinScore is the score from which an object counts: in DetectObjects, and in precision and recall. It is 0.25 by
	// default, or 0.5 for FOMO. Average precision counts all from 0.001.
	MinScore float64
}

func (c *Config) validateDetection(r *rules) {
	r.require(c.Detection.MinScore >= 0 && c.Detection.MinScore <= 1,
		"the least score must be from 0 to 1, not %v", c.Detection.MinScore)
}

// detects reports whether a model is to be taken for a detector, before any data is known.
func (c *Config) detects(model *modelfile.Model) bool {
	return (c.Task == AutoTask || c.Task == ObjectDetection) && detect.IsCertain(model, c.Task == ObjectDetection)
}

func (t *Trainer) newDetector(head task.HeadChoice) (*detect.Task, error) {
	c := &t.config
	if _, err := t.network.Model.Base().Detector(); err != nil && c.Detection.MinScore != 0 {
		return nil, setting.Invalidf("%v is for detectors, and %w", setting.Config("Detection.MinScore"), err)
	}
	return detect.New(t.network, detect.Options{
		Chosen: c.Task == ObjectDetection, Choice: c.lossChoice(), Head: head, Classes: c.Classes,
		LabelFile: t.labelFile, MinScore: float32(c.Detection.MinScore),
		Protect: c.Protect == On || c.Protect == "" && c.Optimizer == AutoOptimizer,
	})
}

// ObjectClasses returns the labels of a detector's classes, as an [Object] has them. It is nil if the model is no
// detector that hone knows. A small segmenter may pass for FOMO.
func (t *Trainer) ObjectClasses() []string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Clone(detect.ClassNames(t.network.Model))
}

// DetectorInfo describes a model that finds objects.
type DetectorInfo struct {
	// Family names the kind of detector that its graph shows it to be.
	Family string
	// Classes counts no background.
	Classes int
	// MaxDetections is the most objects that its outputs hold. It is 0 for a model that leaves suppression to the
	// application.
	MaxDetections int
}

// Detector returns nil unless the model is a detector. FOMO's graph is also a segmenter's, so it counts as one only if
// the Task is ObjectDetection.
func (t *Trainer) Detector() *DetectorInfo {
	t.mu.Lock()
	defer t.mu.Unlock()
	model := t.network.Model
	d, err := model.Base().Detector()
	if err != nil || !t.config.detects(model) {
		return nil
	}
	return &DetectorInfo{Family: d.Family, Classes: d.Classes, MaxDetections: d.Limit}
}
