package train

import (
	"github.com/hone/hone/backend"
	"github.com/hone/hone/internal/simd"
	"github.com/hone/hone/ir"
)

// transposesRows reports whether a dense layer's input gradient should come from transposing its few rows,
// rather than from flipping its large filter after each update. That also saves the flipped copy.
func (g geometry) transposesRows(isa *simd.ISA, load backend.Workload) bool {
	const (
		maxRows            = 256
		minLowMemoryFilter = 64 << 10 // from this size, a low-memory plan does without the copy at any price
	)
	rows := g.images * load.MicroBatch
	dense := g.mixesAllChannels() && g.taps()*g.inPixels()*g.outPixels() == 1
	if !dense || rows > maxRows {
		return false
	}
	if load.LowMemory && g.in*g.out >= minLowMemoryFilter {
		return true
	}
	fillsVectors := 8*rows >= 7*roundUp(rows, isa.Lanes())
	transposing := 1.5 * float64(g.images) * float64(load.Batch) * float64(g.in+g.out)
	return fillsVectors && transposing < float64(g.in*g.out)
}

// transposedGrad gives only the input's gradient of a dense layer, from the filter as it is stored:
// transpose(dx) = filter * transpose(dy).
type transposedGrad struct {
	lowered
	// pitch is the most rows in a micro-batch, rounded up to whole cache lines.
	pitch int
}

func (op transposedGrad) String() string { return op.describe("transposed") }

func (op transposedGrad) Infer(in []ir.Shape) ([]ir.Shape, error) {
	return op.inferGrad(in, op.sizes())
}

// needs asks for scratch for the transposed dy, the transposed dx, and dx before its epilogue.
func (op transposedGrad) needs(*simd.ISA, *ir.Graph, ir.Node) backend.Needs {
	return backend.Needs{
		In:      []ir.Layout{ir.LayerGradFilter: op.filterLayout(op.isa)},
		InPlace: []int{ir.LayerGradInput, ir.LayerGradResidual},
		Scratch: floatBytes(op.pitch * (op.out + 2*op.in)),
	}
}

// bind gives each partition some of the input's channels.
func (op transposedGrad) bind(b *binding) []backend.Kernel {
	panels := op.outPanels(op.isa)
	sequence := simd.Sequence(op.in)
	return []backend.Kernel{b.kernel(op.work(), func(r *backend.Run) {
		from, to := ownLines(r, op.in)
		if from == to {
			return
		}
		rows := r.Count * op.images
		filter := b.In[ir.LayerGradFilter].At(r)
		dy := simd.Matrix{Data: r.FloatScratch(), Stride: op.pitch}
		dx := simd.Matrix{Data: r.FloatScratch()[op.pitch*op.out:], Stride: op.pitch}
		op.isa.Transpose(dy, simd.Matrix{Data: b.In[ir.LayerGradUpstream].At(r), Stride: op.out}, rows, op.out)
		var queue simd.PrefetchQueue
		b.prefetchUpcoming(&queue, r)
		gemm := simd.IndirectGEMM{
			ARows: sequence, AStep: 1, BStep: op.pitch,
			CRows: sequence.Slice(0, to-from), CStride: op.pitch, Segments: oneSegment,
		}
		for i, panel := range panels {
			if i+1 < len(panels) {
				next := panels[i+1]
				queue.Urgent = filter[next.offset:][from*next.stride : to*next.stride]
			}
			gemm.A, gemm.AStride = filter[panel.offset+from*panel.stride:], panel.stride
			gemm.Depth = panel.width
			for row := 0; row < rows; row += gemm.Columns {
				gemm.Columns = op.isa.PanelWidth(rows - row)
				gemm.B, gemm.C = dy.Data[panel.start*op.pitch+row:], dx.Data[row:]
				if i > 0 {
					gemm.Residual = gemm.C
				}
				op.isa.IndirectGEMM(&gemm, &queue)
			}
		}
		result := simd.Matrix{Data: r.FloatScratch()[op.pitch*(op.out+op.in):], Stride: op.in}
		op.isa.Transpose(result, dx, to-from, rows)
		op.store(b, r, simd.Operand{Data: result.Data, Stride: op.in}, rows, span{from, to})
	})}
}

// store adds the residual to some channels of the gradient, applies the activation mask, and writes them to dx.
func (op transposedGrad) store(b *binding, r *backend.Run, sum simd.Operand, rows int, channels span) {
	of := func(t *backend.Tensor) simd.Operand {
		return simd.Operand{Data: t.At(r)[channels.from:], Stride: op.in}
	}
	if residual := b.In[ir.LayerGradResidual]; residual != nil {
		op.isa.Map(simd.Add, nil, rows, channels.len(), sum, sum, of(residual))
	}
	dx := of(b.Out[ir.InputGradient])
	if op.clamp == nil {
		op.isa.Map(simd.Copy, nil, rows, channels.len(), dx, sum)
		return
	}
	bounds := simd.Params{op.clamp.Min, op.clamp.Max}
	op.isa.Map(simd.ActivationMask, &bounds, rows, channels.len(), dx, sum, of(b.In[ir.LayerGradInput]))
}
