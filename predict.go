package hone

import (
	"context"

	"github.com/hone/hone/dataset"
	"github.com/hone/hone/exec"
)

// Predict returns the model's outputs for a batch. As in [Trainer.Step], each slice holds its samples one after another.
// Between steps it answers from the unrounded weights, so that it costs no more than a forward pass.
func (t *Trainer) Predict(inputs [][]float32) ([][]float32, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	f, err := new(sliceFeed).bind(t, inputs, nil, false)
	if err != nil {
		return nil, err
	}
	p, err := t.inferenceProgram(context.Background(), f, false)
	if err != nil {
		return nil, err
	}
	f.results = f.view.newResults(f.count)
	if _, err := p.Run(f, exec.Outputs); err != nil {
		return nil, err
	}
	return f.results, nil
}

// PredictEach calls visit with the outputs of each sample of data, in order. They last until it returns.
// They are those of the model as it would be saved.
func (t *Trainer) PredictEach(ctx context.Context, data dataset.Dataset, visit func(sample int, outputs [][]float32) error) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.withDecoded(ctx, data, func(data dataset.Dataset) error {
		f, err := t.match(data, false)
		if err != nil {
			return err
		}
		return t.eachOutput(ctx, samples{f, data.Len(), nil}, func(i int, outputs [][]float32) (err error) {
			t.unlocked(func() { err = visit(f.sample(i), outputs) })
			return err
		})
	})
}

// eachOutput runs the model as it would be saved, and gives visit each sample's place in its batch.
func (t *Trainer) eachOutput(ctx context.Context, s samples, visit func(i int, outputs [][]float32) error) error {
	f, count := s.feed, min(t.config.BatchSize, s.count)
	f.results = f.view.newResults(count)
	outputs := make([][]float32, len(f.results))
	return t.eachBatch(ctx, s, func() error {
		p, err := t.inferenceProgram(ctx, f, true)
		if err == nil {
			_, err = p.Run(f, exec.Outputs)
		}
		for i := 0; err == nil && i < f.count; i++ {
			for j, values := range f.results {
				size := len(values) / count
				outputs[j] = values[i*size:][:size:size]
			}
			err = visit(i, outputs)
		}
		return err
	})
}

// Evaluate scores the model on data, as it would be saved.
func (t *Trainer) Evaluate(ctx context.Context, data dataset.Dataset) (metrics Metrics, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	err = t.withDecoded(ctx, data, func(data dataset.Dataset) error {
		f, err := t.match(data, true)
		if err == nil {
			metrics, err = t.evaluate(ctx, samples{f, data.Len(), nil}, true, func(Outcome) {})
		}
		return err
	})
	return metrics, err
}

func (t *Trainer) evaluate(ctx context.Context, s samples, asSaved bool, visit func(Outcome)) (Metrics, error) {
	total := 0.0
	err := t.eachBatch(ctx, s, func() error {
		p, err := t.inferenceProgram(ctx, s.feed, asSaved)
		if err == nil {
			_, err = p.Run(s.feed, exec.MeanLoss)
		}
		for i := 0; err == nil && i < s.feed.count; i++ {
			total += s.feed.each[i].Loss
			visit(s.feed.each[i])
		}
		return err
	})
	if err != nil {
		return Metrics{}, err
	}
	return s.feed.metrics(s.count, total), nil
}

// samples is some of a feed's data: the first count of an order, or of the data's own if that is nil.
type samples struct {
	feed  *feed
	count int
	order []int32
}

// samplesOf is the batch that f has selected from slices.
func samplesOf(f *feed) samples { return samples{f, f.count, nil} }

// eachBatch selects each batch of the samples in their feed, and calls run.
func (t *Trainer) eachBatch(ctx context.Context, s samples, run func() error) error {
	f := s.feed
	for f.first, f.order = 0, nil; f.first < s.count; f.first += f.count {
		if f.setCount(min(t.config.BatchSize, s.count-f.first)); s.order != nil {
			f.order = s.order[f.first:]
		}
		if err := t.pause(ctx); err != nil {
			return err
		}
		if err := run(); err != nil {
			return err
		}
	}
	return nil
}

func (v *view) newResults(count int) [][]float32 {
	results := make([][]float32, len(v.Outputs))
	for i, id := range v.Outputs {
		results[i] = make([]float32, count*v.Shape(id).Size())
	}
	return results
}
