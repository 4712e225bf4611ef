package hone

import (
	"context"
	"errors"
	"image"

	"github.com/hone/hone/dataset"
	"github.com/hone/hone/internal/feed"
	"github.com/hone/hone/internal/modelfile"
)

// photoInput is how a predictor's model takes a photo. err says why it takes none.
type photoInput struct {
	format dataset.Format
	err    error
}

func newPhotoInput(model *modelfile.Model, c *Config) photoInput {
	preprocessing := c.preprocessing(feed.CurrentRevision)
	if err := preprocessing.Adopt(model); err != nil {
		return photoInput{err: err}
	}
	decoder := feed.Decoder{Model: model, Preprocessing: preprocessing, Threads: 1}
	format, err := decoder.ImageFormat()
	return photoInput{format: format, err: err}
}

// completed returns the input with what a task adds to its format, which may be the scaling that it has lacked.
func (in photoInput) completed(complete func(*dataset.Format)) photoInput {
	complete(&in.format)
	if errors.Is(in.err, ErrNoPixelScaling) && len(in.format.Mean) > 0 {
		in.err = nil
	}
	return in
}

// predictPhoto resizes and scales an upright photo as training does, and returns the model's outputs for it.
func (p *Predictor) predictPhoto(
	photo image.Image, as photoInput,
) (outputs [][]float32, _ dataset.Placement, err error) {
	if as.err != nil {
		return nil, dataset.Placement{}, as.err
	}
	media, err := dataset.FromPhotos([]dataset.Photo{{Image: photo}}, 0, nil)
	if err != nil {
		return nil, dataset.Placement{}, err
	}
	decoded, err := media.Decode(context.Background(), as.format)
	if err != nil {
		return nil, dataset.Placement{}, err
	}
	defer func() { err = errors.Join(err, decoded.Close()) }()
	input := make([]float32, p.inputs[0].Size())
	if err := decoded.Read(0, 0, input); err != nil {
		return nil, dataset.Placement{}, err
	}
	outputs, err = p.Predict([][]float32{input})
	return outputs, decoded.(dataset.Placed).Placement(0), err
}
