package hone

import (
	"context"
	"image"
	"slices"

	"github.com/hone/hone/dataset"
	"github.com/hone/hone/internal/feed"
	"github.com/hone/hone/internal/loop"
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

func (t *Trainer) newDetector(headIsTuned bool) (*detect.Task, error) {
	c := &t.config
	if _, err := t.network.Model.Base().Detector(); err != nil && c.Detection.MinScore != 0 {
		return nil, setting.Invalidf("%v is for detectors, and %w", setting.Config("Detection.MinScore"), err)
	}
	return detect.New(t.network, detect.Options{
		Chosen: c.Task == ObjectDetection, Choice: c.lossChoice(), Head: task.HeadChoice(c.Head), Classes: c.Classes,
		LabelFile: t.labelFile, HeadIsTuned: headIsTuned, MinScore: float32(c.Detection.MinScore),
		Protect: c.Protect == On || c.Protect == "" && c.Optimizer == AutoOptimizer,
	})
}

// Object is something that a detector has found in a photo.
type Object struct {
	// Class counts no background. Label is its name, or its number if the model has no names.
	Class int
	Label string
	Score float32
	// Box has x1, y1, x2 and y2 in the pixels of the upright photo, within its edges. For data that is no photo they are
	// fractions of the input's sides. FOMO gives the cell that holds the object's centre.
	Box [4]float32
}

// DetectionMetrics scores a detector as COCO does. For FOMO, an object is right if its cell is centred on a true box,
// whatever their overlap.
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

// ObjectClasses returns the labels of a detector's classes, as an [Object] has them. It is nil if the model is no
// detector that hone knows. A small segmenter may pass for FOMO.
func (t *Trainer) ObjectClasses() []string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Clone(detect.ClassNames(t.network.Model))
}

// ForDetection marks photos that have no annotations as meant for [Trainer.DetectObjects]. [Trainer.Decode] then gives
// them the input's size in the way that the detector's family expects, unless the model or the Config states one.
func ForDetection(photos dataset.Media) dataset.Media { return detect.Photos{Media: photos} }

// DetectObjects calls visit with the objects in each photo of data, in order and best first. Of boxes of one class that
// overlap, only the best is among them. They are those of the model as it would be saved.
func (t *Trainer) DetectObjects(
	ctx context.Context, data dataset.Dataset, visit func(sample int, objects []Object) error,
) error {
	if photos, encoded := data.(dataset.Media); encoded {
		data = ForDetection(photos)
	}
	bind := func(decoded dataset.Dataset) (feed.Subset, error) {
		data = decoded
		return t.binder.BindInputs(data)
	}
	return t.withSamples(ctx, data, bind, func(control loop.Control, samples feed.Subset) error {
		d, err := samples.Loader.Variant.Detector()
		if err != nil {
			return err
		}
		finder, names := detect.NewFinder(d, float32(t.config.Detection.MinScore)), detect.ClassNames(t.network.Model)
		return t.network.EachOutput(control, samples, func(i int, outputs [][]float32) error {
			sample := samples.Loader.Sample(i)
			objects := objectsOf(finder.Find(outputs, detect.PlacementOf(data, sample)), names)
			return t.callUser(func() error { return visit(sample, objects) })
		})
	})
}

func objectsOf(found []detect.Object, names []string) []Object {
	objects := make([]Object, len(found))
	for i, o := range found {
		objects[i] = Object{Class: o.Class, Label: names[o.Class], Score: o.Score, Box: o.Box}
	}
	return objects
}

// objectOutput is a predictor's outputs as a detector's. The error of its photos says why they cannot be.
type objectOutput struct {
	photos photoInput
	finder detect.Finder
	names  []string
}

func newObjectOutput(model *modelfile.Model, c *Config, photos photoInput) objectOutput {
	d, err := model.Base().Detector()
	if err != nil {
		return objectOutput{photos: photoInput{err: err}}
	}
	photos = photos.completed(func(format *dataset.Format) { detect.CompleteFormat(d, format) })
	return objectOutput{
		photos: photos, finder: detect.NewFinder(d, float32(c.Detection.MinScore)), names: detect.ClassNames(model),
	}
}

// DetectObjects returns the objects in an upright photo of any size, as [Trainer.DetectObjects] gives them. The photo
// is resized and scaled as the Config, the model's metadata or else the detector's family says.
func (p *Predictor) DetectObjects(photo image.Image) ([]Object, error) {
	outputs, placement, err := p.predictPhoto(photo, p.objects.photos)
	if err != nil {
		return nil, err
	}
	return objectsOf(p.objects.finder.Find(outputs, placement), p.objects.names), nil
}
