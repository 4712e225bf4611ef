package builtin

import (
	"github.com/hone/hone/backend"
	"github.com/hone/hone/dtype"
	"github.com/hone/hone/internal/simd/quantized"
	"github.com/hone/hone/ir"
)

// elementsPerPart is a few microseconds of converting, which repays the workers' synchronization.
const elementsPerPart = 1 << 15

// bindConvert carries values between levels and floats. That is exact, so any set of kernels serves.
func bindConvert(b *backend.Binding) backend.Kernel {
	set := quantized.Available()[0]
	dst, src := b.Out[0], b.In[0]
	scale, zeroPoint := src.Quant.Scale, float32(src.Quant.ZeroPoint)
	rounding := quantized.NewRounding(scale, src.Quant.ZeroPoint, src.Quant.Real(0), src.Quant.Real(ir.Levels-1))
	parts := min(src.Size*b.Samples/elementsPerPart, b.MaxParts)
	return backend.Kernel{Parts: parts, Run: func(r *backend.Run) error {
		from, to := r.Range(r.Count * src.Size)
		if src.Type == dtype.Float32 {
			set.Quantize(dst.Bytes(r)[from:to], src.At(r)[from:to], rounding)
		} else {
			set.Dequantize(dst.At(r)[from:to], src.Bytes(r)[from:to], scale, zeroPoint)
		}
		return nil
	}}
}
