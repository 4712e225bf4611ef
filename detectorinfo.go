package hone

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
