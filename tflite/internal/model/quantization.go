package model

import (
	"fmt"
	"math"
	"slices"

	flatbuffers "github.com/google/flatbuffers/go"

	"github.com/hone/hone/dtype"
	"github.com/hone/hone/ir"
	"github.com/hone/hone/tflite/internal/flat"
	"github.com/hone/hone/tflite/schema"
)

// quantizationTable is a tensor's QuantizationParameters table, unchecked.
type quantizationTable struct {
	scales     []float32
	zeroPoints []int64
	axis       int
	// scalesDiffer says that there are several scales, and that they are not all equal.
	scalesDiffer bool
	// blocks is nil unless the quantization is blockwise. custom marks any other scheme than that and the usual one.
	blocks *blocksTable
	custom bool
}

func parseQuantization(table flat.Table, format Format) quantizationTable {
	q := quantizationTable{
		scales: asFloats(table.Elements(schema.QuantizationScale, 4)),
		axis:   int(table.Int32(schema.QuantizationDimension, 0)),
	}
	if tag := table.Byte(schema.QuantizationDetailsType); tag == schema.BlockwiseTags[format.Identifier()] {
		q.blocks = parseBlocks(table.Table(schema.QuantizationDetails))
	} else {
		q.custom = tag != 0
	}
	q.scalesDiffer = slices.ContainsFunc(q.scales, func(scale float32) bool { return scale != q.scales[0] })
	for zeroPoint := range slices.Chunk(table.Elements(schema.QuantizationZeroPoint, 8), 8) {
		q.zeroPoints = append(q.zeroPoints, flatbuffers.GetInt64(zeroPoint))
	}
	return q
}

const (
	// A weight keeps its scale while it uses minFill of the quantized values, which wastes under a fifth of a bit.
	minFill = 0.88
	// MinScale is the smallest normal float32. XNNPACK refuses a smaller scale.
	MinScale = 0x1p-126
)

// Quantization is a tensor's checked quantization parameters: real value = (quantized value - zero point) * scale.
type Quantization struct {
	// Scales and ZeroPoints have one element, or one for each channel along Axis.
	Scales     []float32
	ZeroPoints []int64
	Axis       int
	// Blockwise says that there is a scale for each block instead, of ScaleType in the file, and no zero point.
	Blockwise bool
	ScaleType dtype.Type
	// Run is the number of consecutive elements that share a scale.
	Run int
	// low and high bound the quantized values.
	low, high float64
	// symmetric says that kernels count on a zero point of 0.
	symmetric bool
}

// newQuantization checks a tensor's quantization. Like LiteRT's kernels, it applies a filter's scales to the output
// channels and a vector's to its elements, whatever quantized_dimension says.
func newQuantization(t *Tensor, element dtype.Type) (*Quantization, error) {
	stated := t.quantization
	q := &Quantization{Scales: stated.scales, ZeroPoints: stated.zeroPoints, Run: math.MaxInt}
	q.low, q.high = element.Range()
	switch len(stated.zeroPoints) {
	case 0:
		q.ZeroPoints = make([]int64, len(q.Scales))
	case 1:
		q.ZeroPoints = slices.Repeat(stated.zeroPoints, len(q.Scales))
	}
	q.symmetric = q.low < 0 && allZero(q.ZeroPoints) && (t.Constant != nil || element.Bits() > 8)
	if err := q.checkParameters(t); err != nil {
		return nil, err
	}
	switch {
	case len(q.Scales) == 1:
		return q, nil
	case t.IsFilter():
		q.Axis = t.filterAxis
	case len(t.Shape) > 1:
		q.Axis = stated.axis
	}
	perChannel := q.Axis >= 0 && q.Axis < len(t.Shape) && len(q.Scales) == t.Shape[q.Axis]
	if t.Constant == nil || !perChannel {
		return nil, fmt.Errorf("%v of shape %v has %d scales, and needs one, or for a constant one for each channel",
			t, t.Shape, len(q.Scales))
	}
	q.Run = t.Shape[q.Axis+1:].Size()
	return q, nil
}

// checkParameters reports scales or zero points that t cannot have.
func (q *Quantization) checkParameters(t *Tensor) error {
	if len(q.Scales) == 0 || len(q.ZeroPoints) != len(q.Scales) {
		return fmt.Errorf("%v has %d scales and %d zero points", t, len(q.Scales), len(t.quantization.zeroPoints))
	}
	if err := q.checkScales(t); err != nil {
		return err
	}
	outsideType := float64(slices.Min(q.ZeroPoints)) < q.low || float64(slices.Max(q.ZeroPoints)) > q.high
	if outsideType || t.DynamicRange && !allZero(q.ZeroPoints) {
		return fmt.Errorf("%v has a zero point that its type or its layer cannot have", t)
	}
	if t.DynamicRange && !q.symmetric {
		return fmt.Errorf("%v is %s, which the filter of a float layer cannot be", t, t.Type)
	}
	return nil
}

func (q *Quantization) checkScales(t *Tensor) error {
	for _, scale := range q.Scales {
		if scale < 0 || !IsFinite(scale*float32(q.high-q.low)) {
			return fmt.Errorf("%v has a negative or non-finite scale", t)
		}
	}
	return nil
}

// channelAt returns the channel, or the block, of the element at a row-major position.
func (q *Quantization) channelAt(position int) int { return position / q.Run % len(q.Scales) }

func (q *Quantization) parameters(channel int) (scale, zeroPoint float64) {
	if q.Blockwise {
		return float64(q.Scales[channel]), 0
	}
	return float64(q.Scales[channel]), float64(q.ZeroPoints[channel])
}

// bounds is the range of a channel's real values.
func (q *Quantization) bounds(channel int) ir.Clamp {
	scale, zeroPoint := q.parameters(channel)
	return ir.Clamp{Min: float32((q.low - zeroPoint) * scale), Max: float32((q.high - zeroPoint) * scale)}
}

// Clone returns a copy that shares no memory with q.
func (q *Quantization) Clone() *Quantization {
	clone := *q
	clone.Scales = slices.Clone(q.Scales)
	clone.ZeroPoints = slices.Clone(q.ZeroPoints)
	return &clone
}

// Equal reports whether two quantizations have the same scales and zero points.
func (q *Quantization) Equal(other *Quantization) bool {
	return slices.Equal(q.Scales, other.Scales) && slices.Equal(q.ZeroPoints, other.ZeroPoints)
}

// Fill is the fraction of a channel's quantized values that a real range takes.
// It is above 1 if the range does not fit.
func (q *Quantization) Fill(channel int, r ir.Clamp) float64 {
	scale, zeroPoint := q.parameters(channel)
	low, high := math.Round(float64(r.Min)/scale), math.Round(float64(r.Max)/scale)
	switch {
	case q.symmetric:
		return max(-low, high) / q.high
	case low+zeroPoint < q.low || high+zeroPoint > q.high:
		return math.Inf(1)
	}
	return (high - low) / (q.high - q.low)
}

// cover sets a channel's parameters so that its quantized values span a real range, which includes 0.
func (q *Quantization) cover(channel int, r ir.Clamp) {
	if q.symmetric {
		q.Scales[channel] = max(max(-r.Min, r.Max)/float32(q.high), MinScale)
		if q.Blockwise {
			q.Scales[channel] = blockScale(q.Scales[channel])
		}
		return
	}
	scale := max(float32((float64(r.Max)-float64(r.Min))/(q.high-q.low)), MinScale)
	q.Scales[channel] = scale
	q.ZeroPoints[channel] = int64(min(q.low-math.Round(float64(r.Min)/float64(scale)), q.high))
}

// Extents returns the range of each channel's values, with 0 included.
func (q *Quantization) Extents(values []float32) []ir.Clamp {
	extents := make([]ir.Clamp, len(q.Scales))
	length := min(q.Run, len(values))
	for start := 0; start < len(values); start += length {
		run := values[start:][:length]
		extent := &extents[q.channelAt(start)]
		extent.Min = min(extent.Min, slices.Min(run))
		extent.Max = max(extent.Max, slices.Max(run))
	}
	return extents
}

// Fit returns quantization parameters for new values. It keeps each scale that suits them, so that values which
// training hardly moved are not rounded a second time.
func (q *Quantization) Fit(values []float32) *Quantization {
	fitted := q.Clone()
	for channel, extent := range q.Extents(values) {
		fill := q.Fill(channel, extent)
		suits := fill >= minFill && fill <= 1
		if !suits && extent != (ir.Clamp{}) {
			fitted.cover(channel, extent)
		}
	}
	return fitted
}

func allZero[T int64 | float32](values []T) bool {
	return !slices.ContainsFunc(values, func(x T) bool { return x != 0 })
}
