package hone

import (
	"context"

	"github.com/hone/hone/dataset"
	"github.com/hone/hone/exec"
)

// Predict returns the model's outputs for a batch. As in [Trainer.Step], each slice holds its samples one after another.
func (t *Trainer) Predict(inputs [][]float32) ([][]float32, error) {
	f, err := new(sliceFeed).bind(t, inputs, nil, false)
	if err != nil {
		return nil, err
	}
	f.results = t.newResults(f.count)
	if _, err := t.infer(f); err != nil {
		return nil, err
	}
	return f.results, nil
}

// PredictEach calls visit with the outputs of each sample of data, in order. They last until it returns.
func (t *Trainer) PredictEach(ctx context.Context, data dataset.Dataset, visit func(sample int, outputs [][]float32) error) error {
	f, err := t.match(data, false)
	if err != nil {
		return err
	}
	samples := min(t.config.BatchSize, data.Len())
	f.results = t.newResults(samples)
	outputs := make([][]float32, len(f.results))
	return t.eachBatch(ctx, f, data.Len(), nil, func() error {
		if _, err := t.infer(f); err != nil {
			return err
		}
		for i := range f.count {
			for j, values := range f.results {
				size := len(values) / samples
				outputs[j] = values[i*size:][:size:size]
			}
			if err := visit(f.first+i, outputs); err != nil {
				return err
			}
		}
		return nil
	})
}

// Evaluate scores the current weights on data.
func (t *Trainer) Evaluate(ctx context.Context, data dataset.Dataset) (Metrics, error) {
	f, err := t.match(data, true)
	if err != nil {
		return Metrics{}, err
	}
	return t.evaluate(ctx, f, data.Len(), nil)
}

func (t *Trainer) evaluate(ctx context.Context, f *feed, samples int, order []int32) (Metrics, error) {
	total := 0.0
	err := t.eachBatch(ctx, f, samples, order, func() error {
		loss, err := t.infer(f)
		total += loss * float64(f.count)
		return err
	})
	if err != nil {
		return Metrics{}, err
	}
	return f.metrics(samples, total), nil
}

// infer runs f's batch forward, and returns its mean loss if it has targets.
func (t *Trainer) infer(f *feed) (float64, error) {
	p, err := t.inferenceProgram(f.losses)
	if err != nil {
		return 0, err
	}
	if f.losses == nil {
		return p.Run(f, exec.Outputs)
	}
	return p.Run(f, exec.MeanLoss)
}

// eachBatch selects each batch of the samples in f, and calls run. A nil order is the data's own.
func (t *Trainer) eachBatch(ctx context.Context, f *feed, samples int, order []int32, run func() error) error {
	for f.first, f.order = 0, nil; f.first < samples; f.first += f.count {
		if f.count = min(t.config.BatchSize, samples-f.first); order != nil {
			f.order = order[f.first:]
		}
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		if err := run(); err != nil {
			return err
		}
	}
	return nil
}

func (t *Trainer) newResults(samples int) [][]float32 {
	results := make([][]float32, len(t.graph.Outputs))
	for i, id := range t.graph.Outputs {
		results[i] = make([]float32, samples*t.graph.Shape(id).Size())
	}
	return results
}
