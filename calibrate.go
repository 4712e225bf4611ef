package hone

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/hone/hone/exec"
	"github.com/hone/hone/internal/ranges"
	"github.com/hone/hone/ir"
	"github.com/hone/hone/tflite"
)

const (
	// calibrationSamples fit a quantized model's ranges, and clampSamples show which of their ends it relies on.
	calibrationSamples = 256
	clampSamples       = 16
)

// calibration is the state of a quantized model's ranges.
type calibration struct {
	// clamps has the bounds that each live range trains with, and moved the new bounds of those that have moved.
	clamps, moved map[int]ir.Clamp
	// biases has, by name, those that are saved in place of the trained ones.
	biases map[string][]float32
	// stale says that the weights have changed since moved and biases were worked out.
	stale bool
	// widenOnly keeps ranges from shrinking, as the data lacks some of what the model must still take.
	widenOnly bool
	// data is what Fit trains on. Without it, the samples kept from Step serve.
	data samples
}

// calibrates reports whether saving needs samples.
func (v *view) calibrates() bool {
	return len(v.Ranges) > 0 || v.rounds && slices.ContainsFunc(v.Constants, isInteger)
}

func isInteger(c tflite.Constant) bool { return strings.Contains(c.Type, "int") }

// spread returns at most limit of the samples, evenly spaced.
func (s samples) spread(limit int) samples {
	order := make([]int32, min(s.count, limit))
	for i := range order {
		if order[i] = int32(int64(i) * int64(s.count) / int64(len(order))); s.order != nil {
			order[i] = s.order[order[i]]
		}
	}
	return samples{s.feed, len(order), order}
}

// relaxed returns v's graph as it trains.
func (t *Trainer) relaxed(v *view) *ir.Graph {
	graph := t.withWeights(v)
	if len(v.Ranges) > 0 {
		ranges.Relax(graph, v.Graph, v.trainable, t.calibration.clamps)
	}
	return graph
}

// findClamps runs once, on the model as it was shipped.
func (t *Trainer) findClamps(ctx context.Context, shown samples) error {
	v := shown.feed.view
	if t.calibration.clamps != nil {
		return nil
	}
	seen, err := t.survey(ctx, v.Clone(), shown.spread(clampSamples), true)
	if err != nil {
		return err
	}
	t.calibration.clamps = map[int]ir.Clamp{}
	for index, s := range seen {
		t.calibration.clamps[index] = ranges.Clamp(v.Ranges[index], s)
	}
	return nil
}

// calibrate fits the biases and the ranges to the current weights.
func (t *Trainer) calibrate(ctx context.Context) (err error) {
	c := &t.calibration
	shown := c.data
	if shown.feed == nil && t.stream.kept != nil {
		shown = t.stream.kept.samples()
	}
	if !c.stale {
		return nil
	}
	if c.biases = nil; shown.count == 0 {
		return nil
	}
	if c.biases, err = t.correctBiases(ctx, shown); err != nil {
		return err
	}
	v := shown.feed.view
	seen, err := t.survey(ctx, t.relaxed(v), shown, false)
	if err != nil {
		return err
	}
	earlier := c.moved
	c.moved, c.stale = map[int]ir.Clamp{}, false
	for _, index := range slices.Sorted(maps.Keys(seen)) {
		r := v.Ranges[index]
		bounds, moved := ranges.Refit(r, c.clamps[index], seen[index])
		if c.widenOnly {
			bounds = ir.Clamp{Min: min(bounds.Min, r.Bounds.Min), Max: max(bounds.Max, r.Bounds.Max)}
			moved = bounds != r.Bounds
		}
		if moved {
			c.moved[index] = bounds
		}
		if moved && r.Output && bounds != earlier[index] {
			t.config.note("the quantization of output %q changes: its range was %.4g to %.4g, and must be %.4g to %.4g. Read its scale and zero point from the file",
				r.Name, r.Bounds.Min, r.Bounds.Max, bounds.Min, bounds.Max)
		}
	}
	return nil
}

// survey runs the samples through a copy of their view's graph, and reports on its live ranges.
func (t *Trainer) survey(ctx context.Context, graph *ir.Graph, shown samples, withShares bool) (map[int]ranges.Seen, error) {
	v := shown.feed.view
	if !slices.Contains(ranges.Live(v.Graph, v.trainable), true) {
		return nil, nil
	}
	survey, err := ranges.NewSurvey(graph, v.Graph, v.trainable, withShares)
	if err != nil {
		return nil, err
	}
	if err := t.observe(ctx, survey.Graph, shown, survey.Add); err != nil {
		return nil, err
	}
	return survey.Seen(), survey.Saturation(v.Graph)
}

// observe calls visit with the one output that a graph gives for each of the samples' inputs, in order.
func (t *Trainer) observe(ctx context.Context, graph *ir.Graph, shown samples, visit func(output []float32)) error {
	if t.training != nil {
		ctx = unshared(ctx)
	}
	size := graph.Shape(graph.Outputs[0]).Size()
	p, err := t.newProgram(shown.feed.view, graph, nil, nil)
	if err != nil {
		return err
	}
	f := &feed{data: shown.feed.data, inputs: shown.feed.inputs, results: [][]float32{make([]float32, min(t.config.BatchSize, shown.count)*size)}}
	shown.feed = f
	err = t.eachBatch(ctx, shown, func() error {
		_, err := p.Run(f, exec.Outputs)
		for i := 0; err == nil && i < f.count; i++ {
			visit(f.results[0][i*size:][:size])
		}
		return err
	})
	return errors.Join(err, p.Close())
}
