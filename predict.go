package hone

import (
	"context"

	"github.com/hone/hone/dataset"
	"github.com/hone/hone/exec"
	"github.com/hone/hone/internal/feed"
	"github.com/hone/hone/internal/loop"
	"github.com/hone/hone/internal/network"
)

// Predict returns the model's outputs for a batch. As in [Trainer.Step], each slice holds its samples one after
// another. Between steps it answers from the unrounded weights, so that it costs no more than a forward pass.
func (t *Trainer) Predict(inputs [][]float32) ([][]float32, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if err := t.checkOpen(); err != nil {
		return nil, err
	}
	loader, err := t.binder.BindSlices(inputs)
	if err != nil {
		return nil, err
	}
	loader.KeepOutputs(loader.Len())
	if _, err := t.network.Run(loop.Control{}, loader, exec.Outputs, network.Unrounded); err != nil {
		return nil, err
	}
	return loader.Outputs, nil
}

// PredictEach calls visit with the outputs of each sample of data, in order. They last until it returns.
// They are those of the model as it would be saved.
func (t *Trainer) PredictEach(
	ctx context.Context, data dataset.Dataset, visit func(sample int, outputs [][]float32) error,
) error {
	return t.withSamples(ctx, data, t.binder.BindInputs, func(control loop.Control, samples feed.Subset) error {
		return t.network.EachOutput(control, samples, func(i int, outputs [][]float32) error {
			return t.callUser(func() error { return visit(samples.Loader.Sample(i), outputs) })
		})
	})
}

// Evaluate scores the model on data, as it would be saved. Of data that came with splits it takes
// [Trainer.ScoredPart].
func (t *Trainer) Evaluate(ctx context.Context, data dataset.Dataset) (Metrics, error) {
	data, _, err := t.ScoredPart(data)
	if err != nil {
		return Metrics{}, err
	}
	var metrics Metrics
	err = t.withSamples(ctx, data, t.binder.Bind, func(control loop.Control, samples feed.Subset) error {
		scores, err := t.network.Evaluate(control, samples, network.AsSaved, nil)
		metrics = metricsOf(scores, t.network.Model)
		return err
	})
	return metrics, err
}

// ScoredPart returns the part of some data that Evaluate scores: its test split, or else its validation split, or else
// all of it, which counts as dataset.Training.
func (t *Trainer) ScoredPart(data dataset.Dataset) (dataset.Dataset, dataset.Split, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if err := t.checkOpen(); err != nil {
		return nil, 0, err
	}
	data = t.binder.FilesOrRows(data)
	for _, split := range []dataset.Split{dataset.Test, dataset.Validation} {
		if part := dataset.Part(data, split); part != nil {
			return part, split, nil
		}
	}
	return data, dataset.Training, nil
}

// withSamples takes the lock, decodes and binds data, and calls use with all its samples. Their loop does not yield.
func (t *Trainer) withSamples(
	ctx context.Context, data dataset.Dataset,
	bind func(dataset.Dataset) (feed.Subset, error), use func(loop.Control, feed.Subset) error,
) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if err := t.checkOpen(); err != nil {
		return err
	}
	return t.withPrepared(ctx, data, "", func(data dataset.Dataset) error {
		samples, err := bind(data)
		if err != nil {
			return err
		}
		return use(loop.Control{Context: ctx}, samples)
	})
}
