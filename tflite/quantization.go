package tflite

import (
	"fmt"
	"math"
	"slices"

	"github.com/hone/hone/ir"
	"github.com/hone/hone/tflite/internal/flat"
	"github.com/hone/hone/tflite/schema"
)

// quantization is a tensor's QuantizationParameters table, unchecked.
type quantization struct {
	scales []float32
	zeros  []int64
	axis   int
	// custom marks a scheme other than scales and zero points, such as a blockwise one.
	custom bool
}

func parseQuantization(table flat.Table) quantization {
	scales := table.Elements(schema.QuantizationScale, 4)
	q := quantization{scales: asFloats(scales), axis: int(table.Int32(schema.QuantizationDimension, 0)), custom: table.Byte(schema.QuantizationDetailsType) != 0}
	zeros := table.Elements(schema.QuantizationZeroPoint, 8)
	for zero := range slices.Chunk(zeros, 8) {
		q.zeros = append(q.zeros, int64(little.Uint64(zero)))
	}
	return q
}

const (
	// A weight keeps its scale while its values fill this share of the levels, which wastes under a fifth of a bit.
	minFill = 0.88
	// minScale is the smallest normal float32. XNNPACK refuses less.
	minScale = 0x1p-126
)

// grid maps stored integers to real numbers: (level - zero) * scale, with levels from low to high.
type grid struct {
	// scales and zeros have one element, or one for each index along axis.
	scales []float32
	zeros  []int64
	axis   int
	// run is the number of consecutive elements that share a scale.
	run       int
	low, high float64
	// symmetric says that kernels count on a zero point of 0.
	symmetric bool
}

// newGrid checks a tensor's quantization. Like LiteRT's kernels, it applies a filter's scales to the output channels
// and a vector's to its elements, whatever quantized_dimension says.
func newGrid(t *tensor, element elementType) (*grid, error) {
	q := t.quantization
	g := &grid{scales: q.scales, zeros: q.zeros, run: math.MaxInt, low: element.low, high: element.high}
	if len(g.zeros) <= 1 {
		g.zeros = slices.Repeat([]int64{slices.Concat(q.zeros, []int64{0})[0]}, len(g.scales))
	}
	g.symmetric = element.low < 0 && allZero(g.zeros) && (t.constant != nil || element.bits > 8)
	switch {
	case len(g.scales) == 0 || len(g.zeros) != len(g.scales):
		return nil, fmt.Errorf("%v has %d scales and %d zero points", t, len(q.scales), len(q.zeros))
	case slices.ContainsFunc(g.scales, func(scale float32) bool { return scale < 0 || !finite(scale*float32(g.high-g.low)) }):
		return nil, fmt.Errorf("%v has a negative or non-finite scale", t)
	case float64(slices.Min(g.zeros)) < g.low || float64(slices.Max(g.zeros)) > g.high || t.hybrid && !allZero(g.zeros):
		return nil, fmt.Errorf("%v has a zero point that its type or its layer cannot have", t)
	case t.hybrid && !g.symmetric:
		return nil, fmt.Errorf("%v is %s, which the filter of a float layer cannot be", t, t.typeName)
	case len(g.scales) == 1:
		return g, nil
	case t.filterAxis != notFilter:
		g.axis = t.filterAxis
	case len(t.shape) > 1:
		g.axis = q.axis
	}
	if t.constant == nil || g.axis < 0 || g.axis >= len(t.shape) || len(g.scales) != t.shape[g.axis] {
		return nil, fmt.Errorf("%v of shape %v has %d scales, and needs one, or for a constant one for each channel", t, t.shape, len(g.scales))
	}
	g.run = t.shape[g.axis+1:].Size()
	return g, nil
}

func (g *grid) channel(position int) int { return position / g.run % len(g.scales) }

// bounds is the range of a channel's real values.
func (g *grid) bounds(channel int) ir.Clamp {
	scale, zero := float64(g.scales[channel]), float64(g.zeros[channel])
	return ir.Clamp{Min: float32((g.low - zero) * scale), Max: float32((g.high - zero) * scale)}
}

func (g *grid) clone() *grid {
	clone := *g
	clone.scales, clone.zeros = slices.Clone(g.scales), slices.Clone(g.zeros)
	return &clone
}

func (g *grid) equal(other *grid) bool {
	return slices.Equal(g.scales, other.scales) && slices.Equal(g.zeros, other.zeros)
}

// fill is the share of a channel's levels that a range takes. It is above 1 if the range does not fit.
func (g *grid) fill(channel int, r ir.Clamp) float64 {
	scale, zero := float64(g.scales[channel]), float64(g.zeros[channel])
	low, high := math.Round(float64(r.Min)/scale), math.Round(float64(r.Max)/scale)
	switch {
	case g.symmetric:
		return max(-low, high) / g.high
	case low+zero < g.low || high+zero > g.high:
		return math.Inf(1)
	default:
		return (high - low) / (g.high - g.low)
	}
}

// cover makes a channel's levels span a range, which includes 0.
func (g *grid) cover(channel int, r ir.Clamp) {
	if g.symmetric {
		g.scales[channel] = max(max(-r.Min, r.Max)/float32(g.high), minScale)
		return
	}
	g.scales[channel] = max(float32((float64(r.Max)-float64(r.Min))/(g.high-g.low)), minScale)
	g.zeros[channel] = int64(min(g.low-math.Round(float64(r.Min)/float64(g.scales[channel])), g.high))
}

// extents returns the range of each channel's values, with 0 included.
func (g *grid) extents(values []float32) []ir.Clamp {
	extents, run := make([]ir.Clamp, len(g.scales)), min(g.run, len(values))
	for start := 0; start < len(values); start += run {
		e := &extents[g.channel(start)]
		e.Min, e.Max = min(e.Min, slices.Min(values[start:][:run])), max(e.Max, slices.Max(values[start:][:run]))
	}
	return extents
}

// fit returns a grid for new values. It keeps each scale that suits them, so that values which
// training hardly moved are not rounded a second time.
func (g *grid) fit(values []float32) *grid {
	fitted := g.clone()
	for channel, extent := range g.extents(values) {
		if fill := g.fill(channel, extent); extent != (ir.Clamp{}) && !(fill >= minFill && fill <= 1) {
			fitted.cover(channel, extent)
		}
	}
	return fitted
}
