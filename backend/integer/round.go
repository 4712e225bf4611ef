package integer

import (
	"math"

	"github.com/hone/hone/backend"
	"github.com/hone/hone/dtype"
	"github.com/hone/hone/internal/simd"
	"github.com/hone/hone/internal/simd/quantized"
	"github.com/hone/hone/ir"
)

// round is dynamic quantization. It cuts floats into spans, and rounds each to levels over its own range. Its outputs
// are the levels, and the parameters of each span.
type round struct {
	set  *quantized.Set
	mode ir.InputRounding
	// span is the length of a dense layer's row, or the size of an image.
	span int
	// factors is nil except for a gradient. It gives what each element of a span is first multiplied by.
	factors func() []float32
}

// The parameters of a span. The first two are those of a GEMM's row.
const (
	spanScale = iota
	spanTerm
	spanZeroPoint
	spanParameters
)

func (*round) Name() string { return "DynamicQuantize" }

func (op *round) Infer(in []ir.Shape) ([]ir.Shape, error) {
	return []ir.Shape{in[0], {in[0].Size() / op.span, spanParameters}}, nil
}

func (op *round) needs() backend.Needs {
	needs := backend.Needs{OutTypes: oneOfLevels}
	if op.factors != nil {
		needs.Scratch = int(dtype.Float32.Bytes(op.span))
	}
	return needs
}

func (op *round) bind(b *backend.Binding) backend.Kernel {
	x, levels, parameters := b.In[0], b.Out[0], b.Out[1]
	var factors []float32
	if op.factors != nil {
		factors = op.factors()
	}
	return newKernel(b, float64(x.Size), elementsPerPart/2, func(r *backend.Run) {
		from, to := r.Range(r.Count * x.Size / op.span)
		for i := from; i < to; i++ {
			values := x.At(r)[i*op.span:][:op.span]
			if factors != nil {
				op.set.Multiply(r.FloatScratch()[:op.span], values, factors)
				values = r.FloatScratch()[:op.span]
			}
			params := op.quantize(levels.Bytes(r)[i*op.span:], values)
			describeSpan(op.set, parameters.At(r)[i*spanParameters:], params)
		}
	})
}

// quantize rounds one span, and returns the parameters of its levels.
func (op *round) quantize(dst []uint8, values []float32) ir.QuantParams {
	extent := op.set.Extent(values)
	if op.factors != nil && isOneSided(values) {
		spare := (extent.Max - extent.Min) / (ir.Levels - 3)
		params := op.paramsFor(simd.Range{Min: extent.Min - spare, Max: extent.Max + spare})
		diffuseErrors(dst, values, params)
		return params
	}
	params := op.paramsFor(extent)
	op.set.Quantize(dst, values, quantized.Rounding{
		Factor: 1 / params.Scale, Offset: float32(params.ZeroPoint) + 0.5, Bounds: simd.Range{Max: ir.Levels - 1},
	})
	return params
}

// isOneSided judges from a sample whether nearly all values have one sign. So it is in the gradient of many classes'
// logits, where the small ones together weigh as much as the right class, and would each round to zero.
func isOneSided(values []float32) bool {
	const samples = 32
	step := len(values) / samples
	if step == 0 {
		return false
	}
	// The signs are added up without branches, which would be mispredicted.
	nonzero, negative := 0, 0
	for i := range samples {
		bits := math.Float32bits(values[i*step])
		isNonzero := int(min(bits<<1, 1))
		nonzero += isNonzero
		negative += int(bits>>31) & isNonzero
	}
	return nonzero >= samples/2 && min(negative, nonzero-negative) <= 1
}

// diffuseErrors rounds each value together with the error of the one before, so that their sum is kept. The
// parameters must have a level to spare at each end.
func diffuseErrors(dst []uint8, values []float32, params ir.QuantParams) {
	const fractionBits = 22
	const one = 1 << fractionBits
	factor := one / params.Scale
	carried := int32(one / 2)
	for i, x := range values {
		carried += int32(x * factor)
		dst[i] = uint8(carried>>fractionBits) + params.ZeroPoint
		carried &= one - 1
	}
}

// describeSpan writes the parameters of a span whose levels have those.
func describeSpan(set *quantized.Set, dst []float32, params ir.QuantParams) {
	dst[spanScale] = params.Scale
	dst[spanTerm] = float32(-set.Staged(int32(params.ZeroPoint)))
	dst[spanZeroPoint] = float32(params.ZeroPoint)
}

// minScale keeps the results that a scale is multiplied into, and its reciprocal, away from denormals and infinity.
const minScale = 0x1p-90

// paramsFor covers a range that includes zero. A range of NaN gives that scale, which then reaches the layer's results.
func (op *round) paramsFor(extent simd.Range) ir.QuantParams {
	const symmetricLevels, middle = 127, 128
	if op.mode == ir.Symmetric {
		return ir.QuantParams{Scale: max(max(-extent.Min, extent.Max)/symmetricLevels, minScale), ZeroPoint: middle}
	}
	scale := max((float64(extent.Max)-float64(extent.Min))/(ir.Levels-1), minScale)
	return ir.QuantParams{Scale: float32(scale), ZeroPoint: uint8(math.Round(-float64(extent.Min) / scale))}
}
