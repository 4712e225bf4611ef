// Package quant keeps a quantized model true to its weights as they train.
//
// Training runs on floats, with the fake quantization removed from all that follows a trainable weight. An activation's
// range also clamps: the ends that the model relies on stay in force, and the others are let go, so that values can
// grow. A model that would then compute something else keeps its fake quantization. Before the model is saved,
// calibration fits the ranges to the trained weights, and rounds the filters so that what they have learnt survives.
package quant

import (
	"maps"
	"slices"
	"strings"

	"github.com/hone/hone/internal/engine"
	"github.com/hone/hone/internal/feed"
	"github.com/hone/hone/internal/loop"
	"github.com/hone/hone/internal/modelfile"
	"github.com/hone/hone/internal/params"
	"github.com/hone/hone/ir"
	"github.com/hone/hone/tflite"
)

const (
	// CalibrationSamples fit the ranges.
	CalibrationSamples = 256
	// clampSamples show which ends of its ranges a model relies on.
	clampSamples = 16
	// roundingSamples give the mean input of each layer, and the loss under each way of rounding the filters.
	roundingSamples = 64
)

// Calibrator holds what has been worked out about a model's quantization.
type Calibrator struct {
	model   *modelfile.Model
	weights *params.Store
	engine  *engine.Engine
	note    func(format string, args ...any)

	// clamps has the bounds that each live range trains with, under the selection of clampsVersion.
	clamps        map[int]ir.Clamp
	clampsVersion params.Version

	// moved has the new bounds of the ranges that have moved, and rounded, by name, the weights that are saved in the
	// place of the trained ones. Both were worked out for the weights of version.
	moved   map[int]ir.Clamp
	rounded params.Computed
	version params.Version
	// adopted says that the weights of version were imported with their ranges, and have seen no sample.
	adopted bool

	widenOnly bool
}

// NewCalibrator starts from the file's ranges.
func NewCalibrator(
	model *modelfile.Model, weights *params.Store, e *engine.Engine, note func(string, ...any),
) *Calibrator {
	return &Calibrator{model: model, weights: weights, engine: e, note: note, version: weights.Version()}
}

// NeedsSamples reports whether saving a variant after training takes samples to calibrate on.
func NeedsSamples(v *modelfile.Variant) bool {
	isInteger := func(c tflite.Constant) bool { return strings.Contains(c.Type, "int") }
	return len(v.Ranges) > 0 || slices.ContainsFunc(v.Constants, isInteger)
}

// SetWidenOnly keeps ranges from shrinking, for data that lacks some of what the model must still take.
func (c *Calibrator) SetWidenOnly(widenOnly bool) { c.widenOnly = widenOnly }

// Clamps returns the bounds that each live range trains with, or nil if they have not been found for what trains now.
func (c *Calibrator) Clamps() map[int]ir.Clamp {
	if c.clampsVersion != c.weights.SelectionVersion() {
		return nil
	}
	return c.clamps
}

// SetClamps fixes the bounds that each live range trains with, until what trains is chosen again.
func (c *Calibrator) SetClamps(clamps map[int]ir.Clamp) {
	c.clamps = clamps
	c.clampsVersion = c.weights.SelectionVersion()
}

// FindClamps runs some samples through the model as it was shipped, unless the clamps are known already.
func (c *Calibrator) FindClamps(control loop.Control, samples feed.Subset) error {
	if c.Clamps() != nil {
		return nil
	}
	v := samples.Loader.Variant
	samples = samples.Spread(clampSamples)
	stats, err := c.observe(control, v.Clone(), samples, true)
	if err != nil {
		return err
	}
	clamps := map[int]ir.Clamp{}
	for index, s := range stats {
		clamps[index] = trainingClamp(v.Ranges[index], s)
	}
	clamps, err = c.agreeingClamps(control, samples, clamps)
	if err != nil {
		return err
	}
	c.SetClamps(clamps)
	return nil
}

// TrainingGraph returns a copy of a variant's graph as it trains: with the current weights, and without the fake
// quantization of what follows a trainable one.
func (c *Calibrator) TrainingGraph(v *modelfile.Variant) *ir.Graph {
	return c.unrounded(v, c.weights.Graph(v))
}

// UnadaptedGraph is [Calibrator.TrainingGraph] with no adapters, for the program that trains them.
func (c *Calibrator) UnadaptedGraph(v *modelfile.Variant) *ir.Graph {
	return c.unrounded(v, c.weights.UnadaptedGraph(v))
}

func (c *Calibrator) unrounded(v *modelfile.Variant, graph *ir.Graph) *ir.Graph {
	if v.Quantized {
		trainable := c.weights.Trainable(v)
		removeFakeQuantization(graph, v.Graph, trainable.Operands, c.Clamps())
		setInputRoundings(graph, v.Ranges, trainable)
	}
	return graph
}

// Varying marks the operands of a variant that may change as it trains: those that follow a trainable weight, a live
// range or a random op.
func (c *Calibrator) Varying(v *modelfile.Variant) []bool {
	sources := c.weights.Trainable(v).Operands
	live := liveRanges(v.Graph, sources)
	for _, node := range v.Nodes {
		if q, ok := storedRange(node); ok && live[q.Range] || node.Random() {
			sources = append(sources, node.Out[0])
		}
	}
	return v.Downstream(sources)
}

// Calibrate fits the ranges to the current weights and rounds those, unless it has done so. With no samples it cannot,
// and leaves the ranges as they are.
func (c *Calibrator) Calibrate(control loop.Control, samples feed.Subset) error {
	version := c.weights.Version()
	if c.version == version {
		return nil
	}
	c.rounded = nil
	c.adopted = false
	if samples.Count == 0 {
		return nil
	}
	v := samples.Loader.Variant
	stats, err := c.observe(control, c.TrainingGraph(v), samples, false)
	if err != nil {
		return err
	}
	moved := c.refitRanges(v, stats)
	rounded, err := c.roundWeights(control, samples, moved)
	if err != nil {
		return err
	}
	c.moved = moved
	c.rounded = rounded
	c.version = version
	return nil
}

// refitRanges returns the new bounds of the ranges that have moved, and tells the user of an output's.
func (c *Calibrator) refitRanges(v *modelfile.Variant, stats map[int]rangeStats) map[int]ir.Clamp {
	moved := map[int]ir.Clamp{}
	for _, index := range slices.Sorted(maps.Keys(stats)) {
		r := v.Ranges[index]
		clamp := liveClamp(c.Clamps(), index, r)
		if clamp == asStored || c.holdsBoxes(r) {
			continue
		}
		bounds, hasMoved := refit(r, clamp, stats[index])
		if c.widenOnly {
			bounds = union(bounds, r.Bounds)
			hasMoved = bounds != r.Bounds
		}
		if !hasMoved {
			continue
		}
		moved[index] = bounds
		if r.Output && bounds != c.moved[index] {
			c.note("the quantization of output %q changes: its range was %.4g to %.4g, and must be %.4g to %.4g. "+
				"Read its scale and zero point from the file",
				r.Name, r.Bounds.Min, r.Bounds.Max, bounds.Min, bounds.Max)
		}
	}
	return moved
}

// holdsBoxes reports whether a range is that of a detector's output, and holds every box that lies in the image. Boxes
// that no object trains may go far beyond that, and a range for those would coarsen all the others.
func (c *Calibrator) holdsBoxes(r tflite.Range) bool {
	d, err := c.model.Base().Detector()
	givesBoxes := err == nil && r.Output && d.Extent > 0
	return givesBoxes && r.Bounds.Min <= 0 && r.Bounds.Max >= d.Extent
}

// observe runs samples through a copy of their variant's graph, and reports on its live ranges.
func (c *Calibrator) observe(
	control loop.Control, graph *ir.Graph, samples feed.Subset, withFractions bool,
) (map[int]rangeStats, error) {
	v := samples.Loader.Variant
	trainable := c.weights.Trainable(v).Operands
	if !slices.Contains(liveRanges(v.Graph, trainable), true) {
		return nil, nil
	}
	observer, err := newRangeObserver(graph, v.Graph, trainable, withFractions)
	if err != nil {
		return nil, err
	}
	if err := c.engine.Probe(control, observer.graph, samples, observer.add); err != nil {
		return nil, err
	}
	return observer.stats(), observer.checkSaturation(v.Graph)
}

// MovedRanges has the new bounds of the ranges that the last calibration has moved, by their indices.
func (c *Calibrator) MovedRanges() map[int]ir.Clamp { return c.moved }

// RoundedWeights has, by name, the values that are saved in the place of the trained ones: corrected biases, and the
// filters that the last calibration has rounded with them.
func (c *Calibrator) RoundedWeights() params.Computed {
	if c.adopted {
		// With no samples to try anything on, the filters move as far along their updates as the weights did.
		base := c.model.Base()
		return c.roundFilters(base, c.changedFilters(base), nil, 1)
	}
	return c.rounded
}

// AdoptRanges takes ranges that were calibrated elsewhere for the current weights.
func (c *Calibrator) AdoptRanges(moved map[int]ir.Clamp) {
	c.Restore(moved, nil)
	c.adopted = c.weights.Imported()
}

// Restore takes the results of an earlier calibration of the current weights.
func (c *Calibrator) Restore(moved map[int]ir.Clamp, rounded params.Computed) {
	c.moved = moved
	c.rounded = rounded
	c.adopted = false
	c.version = c.weights.Version()
}
