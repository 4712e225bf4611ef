package hone

import (
	"context"
	"errors"
	"image"

	"github.com/hone/hone/dataset"
	"github.com/hone/hone/internal/feed"
	"github.com/hone/hone/internal/modelfile"
	"github.com/hone/hone/internal/task/detect"
)

// objectFinder is what a [Predictor] needs around a detector, to go from a photo to its objects.
type objectFinder struct {
	// err says why the model is no detector. The rest is then zero.
	err     error
	decoder feed.Decoder
	finder  detect.Finder
	names   []string
}

func newObjectFinder(model *modelfile.Model, c *Config) objectFinder {
	d, err := model.Base().Detector()
	if err != nil {
		return objectFinder{err: err}
	}
	preprocessing := c.preprocessing(feed.CurrentRevision)
	if err := preprocessing.Adopt(model); err != nil {
		return objectFinder{err: err}
	}
	complete := func(_ dataset.Media, format *dataset.Format) { detect.CompleteFormat(d, format) }
	return objectFinder{
		decoder: feed.Decoder{Model: model, Preprocessing: preprocessing, Threads: 1, Complete: complete},
		finder:  detect.NewFinder(d, float32(c.Detection.MinScore)),
		names:   detect.ClassNames(model),
	}
}

// DetectObjects returns the objects in an upright photo of any size, as [Trainer.DetectObjects] gives them. It resizes
// and scales the photo as the model, the Config or else the detector's family says.
func (p *Predictor) DetectObjects(photo image.Image) ([]Object, error) {
	f := &p.objects
	if f.err != nil {
		return nil, f.err
	}
	input := make([]float32, p.inputs[0].Size())
	placement, err := f.fill(input, photo)
	if err != nil {
		return nil, err
	}
	outputs, err := p.Predict([][]float32{input})
	if err != nil {
		return nil, err
	}
	return objectsOf(f.finder.Find(outputs, placement), f.names), nil
}

// fill makes the model's input of a photo.
func (f *objectFinder) fill(input []float32, photo image.Image) (_ dataset.Placement, err error) {
	media, err := dataset.FromPhotos([]dataset.Photo{{Image: photo}}, 0, nil)
	if err != nil {
		return dataset.Placement{}, err
	}
	defer func() { err = errors.Join(err, media.Close()) }()
	format, err := f.decoder.Format(media)
	if err != nil {
		return dataset.Placement{}, err
	}
	decoded, err := media.Decode(context.Background(), format)
	if err != nil {
		return dataset.Placement{}, err
	}
	defer func() { err = errors.Join(err, decoded.Close()) }()
	return detect.PlacementOf(decoded, 0), decoded.Read(0, 0, input)
}
