package hone

import (
	"github.com/hone/hone/internal/feed"
	"github.com/hone/hone/internal/modelfile"
	"github.com/hone/hone/internal/task/detect"
)

// DetectionMetrics scores a detector as COCO does. For FOMO, an object is right if its cell and a true box
// overlap so that one holds the other's centre.
type DetectionMetrics struct {
	// MAP50 and MAP are the means of AP50 and AP, over the classes that have true boxes.
	MAP50, MAP float64
	// Classes has those with true boxes, or with objects that were found, in the model's order.
	Classes []ClassMetrics
}

// ClassMetrics is the part of [DetectionMetrics] for one class.
type ClassMetrics struct {
	// Class and Label are as in an [Object].
	Class int
	Label string
	// Boxes counts the true ones, and Found the objects that reach Detection.MinScore.
	Boxes, Found int
	// AP50 is the average precision where an object must overlap a true box by an IoU of 0.5. AP is its mean over the
	// IoUs from 0.5 to 0.95.
	AP50, AP float64
	// Precision and Recall are those of the Found objects, at an IoU of 0.5. A fraction of none is zero.
	Precision, Recall float64
}

// detectionOf returns nil unless the scores are a detector's.
func detectionOf(s feed.Scores, model *modelfile.Model) *DetectionMetrics {
	scores, detects := detect.ScoresIn(s.Metrics)
	if !detects {
		return nil
	}
	names := detect.ClassNames(model)
	metrics := &DetectionMetrics{MAP50: scores.MAP50, MAP: scores.MAP}
	for _, c := range scores.Classes {
		if c.Class < len(names) {
			metrics.Classes = append(metrics.Classes, ClassMetrics{
				Class: c.Class, Label: names[c.Class], Boxes: c.Boxes, Found: c.Found,
				AP50: c.AP50, AP: c.AP, Precision: c.Precision, Recall: c.Recall,
			})
		}
	}
	return metrics
}
