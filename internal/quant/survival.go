package quant

import (
	"errors"
	"maps"
	"slices"

	"github.com/hone/hone/exec"
	"github.com/hone/hone/internal/feed"
	"github.com/hone/hone/internal/loop"
	"github.com/hone/hone/internal/modelfile"
	"github.com/hone/hone/internal/params"
	"github.com/hone/hone/ir"
	"github.com/hone/hone/tflite"
	"github.com/hone/hone/tflite/tuning"
)

// wantedSurvival is the fraction of the loss's fall that saving must keep, for a way of rounding to need no other.
const wantedSurvival = 0.97

// shares are those of [roundFilter] that are tried, in order.
var shares = []float32{0, 0.5, 1, 2, 4}

// rounder finds the way to round the changed filters that keeps the most of what training has gained.
type rounder struct {
	*Calibrator
	control loop.Control
	variant *modelfile.Variant
	// samples give the losses and the mean inputs.
	samples feed.Subset
	// filters names the quantized filters that have changed, and ranges has the bounds that they are saved with.
	filters map[ir.OperandID]string
	ranges  map[int]ir.Clamp
	// means is nil if none of the filters has a bias.
	means *inputObserver
}

// roundWeights returns, by name, the values that are saved in the place of trained ones. They are corrected biases and,
// if the nearest quantized values lose too much on the samples, filters that are rounded in a better way.
func (c *Calibrator) roundWeights(
	control loop.Control, samples feed.Subset, ranges map[int]ir.Clamp,
) (params.Computed, error) {
	if err := c.engine.MakeWay(); err != nil {
		return nil, err
	}
	r := &rounder{
		Calibrator: c,
		control:    control.Exclusive(), // another goroutine would replace the engine's program
		variant:    samples.Loader.Variant,
		samples:    samples.Spread(roundingSamples),
		filters:    c.changedFilters(samples.Loader.Variant),
		ranges:     ranges,
	}
	if len(r.filters) == 0 {
		return nil, nil
	}
	var err error
	r.means, err = c.observeMeans(r.control, r.samples, r.filters)
	if err != nil {
		return nil, err
	}
	nearest, err := r.withCorrectedBiases(params.Computed{})
	if err != nil || samples.Loader.Losses == nil {
		return nearest, err
	}
	goal, fell, err := r.goal()
	if err != nil || !fell {
		return nearest, err
	}
	loss, err := r.savedLoss(nearest)
	if err != nil || loss <= goal {
		return nearest, err
	}
	better, err := r.search(samples, goal, loss)
	if better == nil {
		return nearest, err
	}
	return better, err
}

// changedFilters names the quantized weights, biases aside, that differ from the file's.
func (c *Calibrator) changedFilters(v *modelfile.Variant) map[ir.OperandID]string {
	changed := c.weights.Differing()
	filters := map[ir.OperandID]string{}
	for _, constant := range v.Constants {
		if !constant.Bias && changed[constant.Name] != nil && tuning.IsQuantized(v.File.Parsed, constant.Name) {
			filters[constant.Operand] = constant.Name
		}
	}
	return filters
}

// goal returns the loss that the saved model should reach, and whether training has lowered the loss at all.
func (r *rounder) goal() (goal float64, fell bool, err error) {
	start, err := r.loss(r.variant.Clone())
	if err != nil {
		return 0, false, err
	}
	trained, err := r.loss(r.TrainingGraph(r.variant))
	return start - wantedSurvival*(start-trained), trained < start, err
}

// search tries the shares until one reaches the goal. It returns the values of the best, or nil if none has less than
// the lowest loss. It keeps one set of values at a time, as each is as large as the model's file.
func (r *rounder) search(sketched feed.Subset, goal, lowest float64) (params.Computed, error) {
	sketches, err := r.sketchInputs(r.control, sketched, r.filters)
	if err != nil {
		return nil, err
	}
	release := r.engine.Hold(sketchBytes(sketches))
	defer release()
	best := -1
	for i, share := range shares {
		values, err := r.round(sketches, share)
		if err != nil {
			return nil, err
		}
		loss, err := r.savedLoss(values)
		if err != nil || loss <= goal {
			return values, err
		}
		if loss < lowest {
			best, lowest = i, loss
		}
	}
	if best < 0 {
		return nil, nil
	}
	return r.round(sketches, shares[best])
}

// round returns the filters as [roundFilter] gives them, with their corrected biases.
func (r *rounder) round(sketches map[string]*inputSketch, share float32) (params.Computed, error) {
	if err := r.control.Err(); err != nil {
		return nil, err
	}
	if err := r.engine.MakeWay(); err != nil {
		return nil, err
	}
	return r.withCorrectedBiases(r.roundFilters(r.variant, r.filters, sketches, share))
}

// roundFilters applies [roundFilter] to each of some filters of a variant that has a grid.
func (c *Calibrator) roundFilters(
	v *modelfile.Variant, filters map[ir.OperandID]string, sketches map[string]*inputSketch, share float32,
) params.Computed {
	trained := c.engine.Paced(c.weights.Merged())
	rounded := params.Computed{}
	for id, name := range filters {
		values := trained[name]()
		if grid := tuning.GridOf(v.File.Parsed, name, values); grid != nil {
			rounded[name] = grid.Store(roundFilter(grid, v.Operands[id].Values(), values, sketches[name], share)).Values
		}
	}
	return rounded
}

// withCorrectedBiases adds the biases to some rounded filters. The other filters get their nearest values.
func (r *rounder) withCorrectedBiases(rounded params.Computed) (params.Computed, error) {
	if r.means == nil {
		return rounded, nil
	}
	trained := r.engine.Paced(r.weights.Merged())
	roundingError := func(filter ir.OperandID) []float32 {
		name := r.filters[filter]
		if rounded[name] == nil {
			return tuning.RoundingError(r.variant.File.Parsed, name, trained[name]())
		}
		difference := slices.Clone(trained[name]())
		addScaled(difference, -1, rounded[name]())
		return difference
	}
	biases, err := r.means.correctedBiases(roundingError, r.model.Fold)
	for id, values := range biases {
		rounded[r.variant.NameOf(id)] = params.Given(values)
	}
	return rounded, err
}

// savedLoss is the loss of the file that has some values in the place of the trained ones.
func (r *rounder) savedLoss(values params.Computed) (float64, error) {
	changes := tflite.Changes{Computed: r.weights.Merged(), Ranges: r.ranges}
	maps.Copy(changes.Computed, values)
	data, err := r.engine.Encode(changes)
	if err != nil {
		return 0, err
	}
	graph, err := r.model.ImportSaved(data, r.variant)
	if err != nil {
		return 0, err
	}
	return r.loss(graph)
}

// loss is the samples' mean loss under a graph, which it changes.
func (r *rounder) loss(graph *ir.Graph) (float64, error) {
	samples := r.samples.Fork()
	if err := r.engine.ReleaseInference(); err != nil {
		return 0, err
	}
	total := 0.0
	err := samples.EachBatch(r.control, func() error {
		program, err := r.engine.Inference(samples.Loader, func() (*ir.Graph, error) { return graph, nil })
		if err != nil {
			return err
		}
		mean, err := program.Run(samples.Loader, exec.MeanLoss)
		total += mean * float64(samples.Loader.Len())
		return err
	})
	return total / float64(samples.Count), errors.Join(err, r.engine.ReleaseInference())
}
