package hone

import (
	"context"
	"errors"
	"fmt"

	"github.com/hone/hone/dataset"
	"github.com/hone/hone/internal/engine"
	"github.com/hone/hone/internal/feed"
	"github.com/hone/hone/internal/loop"
	"github.com/hone/hone/internal/modelfile"
	"github.com/hone/hone/internal/network"
	"github.com/hone/hone/internal/recipe"
	"github.com/hone/hone/internal/task/detect"
	"github.com/hone/hone/ir"
	"github.com/hone/hone/ir/train"
)

// Decode returns images, audio or raw files as the model takes them. Close the result, and the media too.
// Fit, Evaluate and PredictEach decode for themselves, so this only saves doing it twice.
func (t *Trainer) Decode(ctx context.Context, media dataset.Media) (dataset.Source, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if err := t.checkOpen(); err != nil {
		return nil, err
	}
	if media == nil {
		return nil, errors.New("there is nothing to decode")
	}
	decoded, _, err := t.decode(ctx, media)
	return decoded, err
}

// withDecoded calls use with the data as the model takes it.
func (t *Trainer) withDecoded(ctx context.Context, data dataset.Dataset, use func(dataset.Dataset) error) error {
	media, encoded := data.(dataset.Media)
	if !encoded {
		return use(data)
	}
	decoded, bytes, err := t.decode(ctx, media)
	if err != nil {
		return err
	}
	defer t.decoder.Release(bytes)
	err = t.checkOpen() // another goroutine may have closed it meanwhile
	if err == nil {
		err = use(decoded)
	}
	return errors.Join(err, decoded.Close())
}

// decode lets other goroutines in while it reads the files. It also returns the memory that the samples may take.
func (t *Trainer) decode(ctx context.Context, media dataset.Media) (dataset.Source, int64, error) {
	room := func(estimate func() (dataset.Demand, error)) (feed.Allowance, error) {
		if !t.network.Engine.Tight() {
			return feed.Allowance{Samples: engine.MaxCacheBytes}, nil
		}
		demand, err := estimate()
		if err != nil {
			return feed.Allowance{}, err
		}
		if err := t.checkOpen(); err != nil {
			return feed.Allowance{}, err
		}
		return t.network.RoomToDecode(demand, t.forecast(media, demand))
	}
	decoded, bytes, err := t.decoder.Decode(loop.Control{Context: ctx, Yield: t.yield}, media, room)
	if unsuited := detect.CheckModel(t.network.Model, media); unsuited != nil && errors.Is(err, ErrNoPixelScaling) {
		err = fmt.Errorf("%w. It can only give its outputs as they are, and for that %w", unsuited, err)
	}
	return decoded, bytes, err
}

// forecast bounds the memory of a Fit on media.
func (t *Trainer) forecast(media dataset.Media, demand dataset.Demand) network.Forecast {
	var classes int
	for _, field := range media.Fields() {
		classes = max(classes, len(field.Classes), len(t.config.Classes))
	}
	forecast := recipe.Forecast(t.recipe, t.network, demand.Samples, classes)
	forecast.Training = t.usage
	if len(demand.Shape) > len(t.network.Model.Base().InputShape(0)) {
		forecast.Training = func() (engine.Usage, error) { return t.sequenceUsage(demand.Shape[0], demand.Shape[1:]) }
	}
	return forecast
}

// sequenceUsage predicts what training a streaming model takes, on sequences with a target at their end.
func (t *Trainer) sequenceUsage(timeSteps int, shape ir.Shape) (engine.Usage, error) {
	v, err := t.network.Model.Variant(modelfile.Layout{Shapes: []ir.Shape{shape}, TimeSteps: timeSteps, LastStep: true})
	if err != nil {
		return engine.Usage{}, err
	}
	losses := make([]train.Loss, len(v.Outputs))
	losses[0] = t.tasks.Loss(v, 0)
	return t.recipe.Usage(t.network, v, losses)
}
