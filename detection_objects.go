package hone

import (
	"context"
	"image"

	"github.com/hone/hone/dataset"
	"github.com/hone/hone/internal/feed"
	"github.com/hone/hone/internal/loop"
	"github.com/hone/hone/internal/modelfile"
	"github.com/hone/hone/internal/task/detect"
)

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
