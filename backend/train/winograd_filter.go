package train

import (
	"github.com/hone/hone/backend"
	"github.com/hone/hone/internal/simd"
	"github.com/hone/hone/ir"
)

// winogradFilter transforms a filter in panels, which keep their order: [tap][in][width] becomes
// [position][in][width].
type winogradFilter struct {
	isa *simd.ISA
	variant
	in, out int
	// layout is the untransformed filter's.
	layout ir.Layout
}

// forwardWinogradFilter returns the op that transforms a layer's filter.
func forwardWinogradFilter(isa *simd.ISA, g geometry) winogradFilter {
	return winogradFilter{isa: isa, variant: g.variant(), in: g.in, out: g.out, layout: g.filterLayout(isa)}
}

// backwardWinogradFilter returns the op that transforms a layer's flipped filter, which is in panels already.
func backwardWinogradFilter(isa *simd.ISA, g geometry) winogradFilter {
	return winogradFilter{isa: isa, variant: g.variant(), in: g.out, out: g.in}
}

// filterRun is how many weights of each tap are transformed at once, so that the first pass stays in cache.
const filterRun = 256

func (winogradFilter) Name() string { return "WinogradFilter" }

func (op winogradFilter) Infer(in []ir.Shape) ([]ir.Shape, error) {
	return []ir.Shape{{positions, op.in, op.out}}, checkOnlyInput(in, op.taps*op.taps*op.in*op.out)
}

func (op winogradFilter) needs(*simd.ISA, *ir.Graph, ir.Node) backend.Needs {
	return backend.Needs{In: []ir.Layout{op.layout}, Scratch: floatBytes(patchSize * op.taps * filterRun)}
}

// weightRun is length consecutive weights of the first tap. They start at plain in the filter, and at transformed in
// its transform. In both, the same weights of the next tap or position lie apart floats further on.
type weightRun struct{ plain, transformed, apart, length int }

// kernel makes a kernel that calls transform for each run of the filter.
func (op winogradFilter) kernel(b *binding, transform func(r *backend.Run, run weightRun)) []backend.Kernel {
	var runs []weightRun
	for _, panel := range op.isa.Panels(op.out) {
		start, apart := panel.Start*op.in, panel.Width*op.in
		for at := 0; at < apart; at += filterRun {
			runs = append(runs, weightRun{
				plain:       start*op.taps*op.taps + at,
				transformed: start*positions + at,
				apart:       apart,
				length:      min(filterRun, apart-at),
			})
		}
	}
	return []backend.Kernel{b.kernel(4*positions*float64(op.in*op.out), func(r *backend.Run) {
		from, to := r.Range(len(runs))
		for _, run := range runs[from:to] {
			transform(r, run)
		}
	})}
}

func (op winogradFilter) bind(b *binding) []backend.Kernel {
	return op.kernel(b, func(r *backend.Run, run weightRun) {
		src, dst := b.In[0].At(r)[run.plain:], b.Out[0].At(r)[run.transformed:]
		transformSquare(op.isa, op.filter, dst, run.apart, src, run.apart, run.length, r.FloatScratch())
	})
}

// winogradFilterGrad takes the sum that winogradGrad leaves, which is of the flipped filter, to the filter's gradient.
type winogradFilterGrad winogradFilter

func (winogradFilterGrad) Name() string { return "WinogradFilterGrad" }

func (op winogradFilterGrad) Infer(in []ir.Shape) ([]ir.Shape, error) {
	return []ir.Shape{{op.out, op.taps, op.taps, op.in}}, checkOnlyInput(in, positions*op.in*op.out)
}

func (op winogradFilterGrad) needs(*simd.ISA, *ir.Graph, ir.Node) backend.Needs {
	scratch := (op.taps*op.taps + patchSize*op.taps) * filterRun
	return backend.Needs{Out: []ir.Layout{op.layout}, Scratch: floatBytes(scratch)}
}

func (op winogradFilterGrad) bind(b *binding) []backend.Kernel {
	taps := op.taps * op.taps
	return winogradFilter(op).kernel(b, func(r *backend.Run, run weightRun) {
		flipped, between := r.FloatScratch()[:taps*filterRun], r.FloatScratch()[taps*filterRun:]
		sum := b.In[0].At(r)[run.transformed:]
		transformSquare(op.isa, op.filterGrad, flipped, filterRun, sum, run.apart, run.length, between)
		grad := b.Out[0].At(r)[run.plain:]
		for tap := range taps {
			mirrored := flipped[(taps-1-tap)*filterRun:][:run.length]
			copyOrAdd(op.isa, grad[tap*run.apart:][:run.length], mirrored, b.Out[0].Adds(r))
		}
	})
}

// transformSquare applies kind along both axes of a square of runs, which lie srcApart and dstApart floats apart.
// between holds the square after the first axis.
func transformSquare(
	isa *simd.ISA, kind simd.Transform,
	dst []float32, dstApart int, src []float32, srcApart, length int, between []float32,
) {
	in, out := kind.Sizes()
	down := simd.Lines{
		Dst: between, DstLine: in * filterRun, Planes: 1, Rows: in, Length: length,
		SrcRow: srcApart, DstRow: filterRun,
	}
	across := simd.Lines{
		Dst: dst, DstLine: dstApart, Planes: 1, Rows: out, Length: length,
		SrcRow: in * filterRun, DstRow: out * dstApart,
	}
	for i := range in {
		down.Src[i] = src[i*in*srcApart:]
		across.Src[i] = between[i*filterRun:]
	}
	isa.Transform(kind, &down)
	isa.Transform(kind, &across)
}
