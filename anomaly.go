package hone

import (
	"context"
	"errors"
	"math"
	"slices"

	"github.com/hone/hone/dataset"
)

// Verdict is an autoencoder's judgement of a sample.
type Verdict struct {
	// Error is the mean squared difference between the input and what the model makes of it.
	Error float64
	// Anomalous says that it is above the threshold, which Fit sets to the 99th percentile of the held-out errors.
	Anomalous bool
}

var errLabelledAnomalies = errors.New("the model detects anomalies, and has no classes: give it normal samples without labels, " +
	"or make a classifier of it with --head replace")

// Detect is [Trainer.PredictEach] for an autoencoder that has a threshold, with each sample's verdict.
func (t *Trainer) Detect(ctx context.Context, data dataset.Dataset, visit func(sample int, outputs [][]float32, verdict Verdict) error) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.withDecoded(ctx, data, func(data dataset.Dataset) error {
		f, err := t.match(data, false)
		if err != nil {
			return err
		}
		output := f.view.autoencodes()
		if output < 0 || t.info.Outputs[output].Threshold == 0 {
			return errors.New("the model has no threshold for anomalies: train it as an autoencoder, on normal data without targets")
		}
		threshold := t.info.Outputs[output].Threshold
		return t.eachError(ctx, samples{f, data.Len(), nil}, func(i int, outputs [][]float32, miss float32) (err error) {
			t.unlocked(func() { err = visit(f.sample(i), outputs, Verdict{float64(miss), !(miss <= threshold)}) })
			return err
		})
	})
}

func (t *Trainer) eachError(ctx context.Context, s samples, visit func(i int, outputs [][]float32, miss float32) error) error {
	v := s.feed.view
	input, output := make([]float32, v.Shape(v.Inputs[0]).Size()), v.autoencodes()
	return t.eachOutput(ctx, s, func(i int, outputs [][]float32) error {
		if err := s.feed.Input(i, 0, input); err != nil {
			return err
		}
		squares := 0.0
		for j, x := range outputs[output] {
			squares += float64(x-input[j]) * float64(x-input[j])
		}
		return visit(i, outputs, float32(squares/float64(len(input))))
	})
}

const (
	// normalShare of the held-out samples lie at or below the threshold.
	normalShare = 0.99
	// Fewer than fewNormal samples cannot show that percentile.
	fewNormal = 100
)

// ownTargets reports whether each sample's target for an output is its input, be it for want of another or as a copy.
func (t *Trainer) ownTargets(ctx context.Context, s samples, output int) (bool, error) {
	f := s.feed
	if f.targets[output].source == f.inputs[0] {
		return true, nil
	}
	input, target := make([]float32, f.view.Shape(f.view.Inputs[0]).Size()), make([]float32, t.targetShape(f.view, output).Size())
	same := true
	err := t.eachBatch(ctx, s, func() (err error) {
		for i := 0; same && i < f.count; i++ {
			err = errors.Join(f.Input(i, 0, input), f.Target(i, output, target))
			same = err == nil && slices.Equal(input, target)
		}
		return err
	})
	return same, err
}

// setThreshold sets one if the samples are their own targets. Training towards others voids an old one.
func (t *Trainer) setThreshold(ctx context.Context, normal samples) error {
	f := normal.feed.fork()
	output := f.view.autoencodes()
	if output < 0 || f.losses[output] == "" {
		return nil
	}
	normal.feed = f
	if own, err := t.ownTargets(ctx, normal, output); !own || err != nil {
		t.dropThreshold(output)
		return err
	}
	var misses []float32
	if err := t.eachError(ctx, normal, func(_ int, _ [][]float32, miss float32) error {
		misses = append(misses, miss)
		return nil
	}); err != nil {
		return err
	}
	slices.Sort(misses)
	threshold := max(misses[int(math.Ceil(normalShare*float64(len(misses))))-1], math.SmallestNonzeroFloat32)
	t.info.Outputs[output].Threshold, t.described = threshold, true
	t.config.note("anomalies: the threshold is an error of %.5g, the 99th percentile of %d normal samples", threshold, len(misses))
	if len(misses) < fewNormal {
		t.config.note("anomalies: that is just the highest of their errors, which about 1 in %d new normal samples will pass; "+
			"hold out %d or more, with --val or --val-split", len(misses)+1, fewNormal)
	}
	return nil
}

func (t *Trainer) dropThreshold(output int) {
	if info := &t.info.Outputs[output]; info.Threshold != 0 {
		info.Threshold, t.described = 0, true
	}
}

// labelsNormality reports whether labels of 0 and 1 meet what looks like an autoencoder, which they would turn into a
// classifier with a class for each of its inputs.
func (t *Trainer) labelsNormality(counts []int) bool {
	const fewestInputs = 8 // a classifier may well have as few classes as inputs
	v, head := t.base, t.oldHead()
	return t.config.Loss == AutoLoss && v.autoencodes() == 0 && v.heads[0].Activation == nil && head.Labels == nil &&
		head.Count >= fewestInputs && len(counts) <= 2
}
