package tflite

import (
	"fmt"
	"iter"
	"math"
	"slices"

	"github.com/hone/hone/tflite/internal/flat"
	"github.com/hone/hone/tflite/schema"
)

// quantization is a tensor's QuantizationParameters table, unchecked.
type quantization struct {
	scales, zeroPoints flat.Span
	// custom marks a scheme other than scales and zero points, such as a blockwise one.
	custom bool
}

func parseQuantization(table flat.Table) quantization {
	q := quantization{custom: table.Byte(schema.QuantizationDetailsType) != 0}
	_, q.scales = table.Elements(schema.QuantizationScale, 4)
	_, q.zeroPoints = table.Elements(schema.QuantizationZeroPoint, 8)
	return q
}

const (
	// maxLevel bounds the stored values on both sides: LiteRT's hybrid kernels overflow on -128.
	maxLevel = 127
	// A scale is kept while the largest value reaches minPeakLevel, which wastes under a fifth of a bit.
	minPeakLevel = 112
	// minScale is the smallest normal float32. XNNPACK refuses less.
	minScale = 0x1p-126
)

// grid is the symmetric 8-bit quantization of a filter: a value is its level times its channel's scale.
type grid struct {
	// scales has one element, or one for each index along axis.
	scales []float32
	axis   int
	// run is the number of consecutive elements that share a scale.
	run int
}

// filterGrid checks the quantization of a filter in a float graph, whose shape has been checked.
// It follows LiteRT's hybrid kernels: they apply the scales to the output channels whatever
// quantized_dimension says, and read uint8, which the first converter wrote, as int8.
func filterGrid(file []byte, t *tensor, channelAxis int) (*grid, error) {
	q := t.quantization
	g := &grid{scales: asFloats(q.scales.Of(file)), run: t.shape.Size()}
	switch {
	case q.custom:
		return nil, fmt.Errorf("%v has blockwise or custom quantization, which is not supported yet", t)
	case !allZero(q.zeroPoints.Of(file)):
		return nil, fmt.Errorf("%v has a zero point other than 0, which a filter of a float model cannot have", t)
	case slices.ContainsFunc(g.scales, func(scale float32) bool { return scale < 0 || !finite(scale) }):
		return nil, fmt.Errorf("%v has a negative or non-finite scale", t)
	case len(g.scales) == 1:
	case channelAxis < len(t.shape) && len(g.scales) == t.shape[channelAxis]:
		g.axis, g.run = channelAxis, t.shape[channelAxis+1:].Size()
	default:
		return nil, fmt.Errorf("%v of shape %v has %d scales, and needs one, or one for each output channel",
			t, t.shape, len(g.scales))
	}
	return g, nil
}

// channels yields the index of each of size elements and that of its scale.
func (g *grid) channels(size int) iter.Seq2[int, int] {
	return func(yield func(element, channel int) bool) {
		for start := 0; start < size; start += g.run {
			channel := start / g.run % len(g.scales)
			for element := start; element < start+g.run; element++ {
				if !yield(element, channel) {
					return
				}
			}
		}
	}
}

func (g *grid) decode(levels []byte) []float32 {
	values := make([]float32, len(levels))
	for i, channel := range g.channels(len(values)) {
		values[i] = float32(int8(levels[i])) * g.scales[channel]
	}
	return values
}

// encode rounds values, which the grid must fit, to their levels.
func (g *grid) encode(levels []byte, values []float32) {
	for i, channel := range g.channels(len(values)) {
		levels[i] = 0
		if values[i] != 0 { // the scale of a channel of zeros may be zero
			levels[i] = byte(int8(level(values[i], g.scales[channel])))
		}
	}
}

// fit returns a grid for new values. It keeps each scale that suits them, so that values which
// training hardly moved are not rounded a second time.
func (g *grid) fit(values []float32) *grid {
	peaks := make([]float32, len(g.scales))
	for i, channel := range g.channels(len(values)) {
		peaks[channel] = max(peaks[channel], values[i], -values[i])
	}
	fitted := &grid{slices.Clone(g.scales), g.axis, g.run}
	for channel, peak := range peaks {
		if top := level(peak, g.scales[channel]); peak > 0 && (top < minPeakLevel || top > maxLevel) {
			fitted.scales[channel] = max(peak/maxLevel, minScale)
		}
	}
	return fitted
}

func level(value, scale float32) float64 { return math.Round(float64(value) / float64(scale)) }

// table returns a new QuantizationParameters table for the grid.
func (g *grid) table() flat.Fields {
	return flat.Fields{
		schema.QuantizationScale:     flat.Vector{Len: len(g.scales), ElementSize: 4, Fill: fillFloats(g.scales)},
		schema.QuantizationZeroPoint: flat.Vector{Len: len(g.scales), ElementSize: 8},
		schema.QuantizationDimension: flat.Word(g.axis),
	}
}
