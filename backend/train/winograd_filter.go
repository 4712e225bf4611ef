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
	return backend.Needs{In: []ir.Layout{op.layout}, Scratch: floatBytes(op.scratch())}
}

// size is the floats of the transformed filter.
func (op winogradFilter) size() int { return positions * op.in * op.out }

// scratch is the floats that a transform works in, either way.
func (op winogradFilter) scratch() int { return (op.taps + patchSize) * op.taps * filterRun }

// weightRun is length consecutive weights of the first tap. They start at plain in the filter, and at transformed in
// its transform. In both, the same weights of the next tap or position lie apart floats further on.
type weightRun struct{ plain, transformed, apart, length int }

// runs cuts the filter into runs.
func (op winogradFilter) runs() (runs []weightRun) {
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
	return runs
}

// kernel makes a kernel that calls transform with its partition's runs of the filter.
func (op winogradFilter) kernel(b *binding, transform func(r *backend.Run, runs []weightRun)) []backend.Kernel {
	runs := op.runs()
	return []backend.Kernel{b.kernel(4*float64(op.size()), func(r *backend.Run) {
		from, to := r.Range(len(runs))
		transform(r, runs[from:to])
	})}
}

func (op winogradFilter) bind(b *binding) []backend.Kernel {
	return op.kernel(b, func(r *backend.Run, runs []weightRun) {
		op.transform(b.Out[0].At(r), b.In[0].At(r), runs, r.FloatScratch())
	})
}

// transform takes some runs of a filter to the transformed one.
func (op *winogradFilter) transform(transformed, filter []float32, runs []weightRun, scratch []float32) {
	for _, run := range runs {
		src, dst := filter[run.plain:], transformed[run.transformed:]
		transformSquare(op.isa, op.filter, dst, run.apart, src, run.apart, run.length, scratch)
	}
}

// transformGrad takes some runs of the sum that winogradGrad leaves, which is of the flipped filter, to the filter's
// gradient. It overwrites that unless adds is set.
func (op *winogradFilter) transformGrad(grad, sum []float32, adds bool, runs []weightRun, scratch []float32) {
	taps := op.taps * op.taps
	flipped, between := scratch[:taps*filterRun], scratch[taps*filterRun:]
	for _, run := range runs {
		transformSquare(op.isa, op.filterGrad, flipped, filterRun, sum[run.transformed:], run.apart, run.length, between)
		for tap := range taps {
			mirrored := flipped[(taps-1-tap)*filterRun:][:run.length]
			copyOrAdd(op.isa, grad[run.plain+tap*run.apart:][:run.length], mirrored, adds)
		}
	}
}

// winogradFilterGrad takes the sum that winogradGrad leaves to the filter's gradient.
type winogradFilterGrad winogradFilter

func (winogradFilterGrad) Name() string { return "WinogradFilterGrad" }

func (op winogradFilterGrad) Infer(in []ir.Shape) ([]ir.Shape, error) {
	return []ir.Shape{{op.out, op.taps, op.taps, op.in}}, checkOnlyInput(in, positions*op.in*op.out)
}

func (op winogradFilterGrad) needs(*simd.ISA, *ir.Graph, ir.Node) backend.Needs {
	return backend.Needs{Out: []ir.Layout{op.layout}, Scratch: floatBytes(winogradFilter(op).scratch())}
}

func (op winogradFilterGrad) bind(b *binding) []backend.Kernel {
	filter := winogradFilter(op)
	return filter.kernel(b, func(r *backend.Run, runs []weightRun) {
		filter.transformGrad(b.Out[0].At(r), b.In[0].At(r), b.Out[0].Adds(r), runs, r.FloatScratch())
	})
}

// transientFilter is a transformed filter, or the sum for its gradient, that lives in a worker's scratch for one
// micro-batch. A nil one takes no room.
type transientFilter struct {
	winogradFilter
	runs []weightRun
}

// room is the floats of scratch that it takes.
func (f *transientFilter) room() int {
	if f == nil {
		return 0
	}
	return roundUp(f.size(), lineFloats) + f.scratch()
}

// cut divides its room, at the start of scratch, into the transformed form and what the transform works in.
func (f *transientFilter) cut(scratch []float32) (transformed, work []float32) {
	return scratch[:f.size()], scratch[f.room()-f.scratch() : f.room()]
}

// of returns the transformed form of a layer's filter, and the scratch that is left. Without f, the filter is that
// form already.
func (f *transientFilter) of(filter, scratch []float32) (transformed, rest []float32) {
	if f == nil {
		return filter, scratch
	}
	transformed, work := f.cut(scratch)
	f.transform(transformed, filter, f.runs, work)
	return transformed, scratch[f.room():]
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
