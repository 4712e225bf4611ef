package train

import (
	"github.com/hone/hone/backend"
	"github.com/hone/hone/internal/simd"
	"github.com/hone/hone/ir"
)

// direct is the forward pass of a dense, convolution or depthwise layer, computed as its definition reads.
type direct struct {
	lowered
	// adjoint marks a transposed convolution: the pass of an input's gradient, on a flipped filter.
	adjoint bool
}

func (op direct) String() string { return op.describe("direct") }

func (op direct) Infer(in []ir.Shape) ([]ir.Shape, error) {
	sizes := op.sizes()
	if op.adjoint {
		sizes.x, sizes.y = sizes.y, sizes.x
		sizes.bias = op.in
	}
	return op.inferForward(in, sizes)
}

func (op direct) needs(*simd.ISA, *ir.Graph, ir.Node) backend.Needs {
	needs := backend.Needs{InPlace: []int{ir.LayerResidual}}
	if !op.adjoint {
		needs.In = []ir.Layout{ir.LayerFilter: op.filterLayout(op.isa)}
	}
	return needs
}

func (op direct) bind(b *binding) []backend.Kernel {
	if !op.adjoint && op.isVectorProduct() && b.hasFixedOperands() {
		return []backend.Kernel{op.vectorProductKernel(b)}
	}
	plan, panels := b.forwardPass, op.outPanels
	sources, results := op.inImages, op.outImages
	if op.adjoint {
		plan, panels = b.inputGradPass, op.inPanels
		sources, results = results, sources
	}
	parts := b.parts(op.work())
	mayShareFilter := !b.trains && op.sharesFilterCheaply(b.Samples, parts)
	if !mayShareFilter && op.splitsPanels(b.Samples, parts, len(panels(op.isa))) {
		parts = 1 // each takes all the rows, which then fill more tiles in fewer blocks
	}
	blocks := op.blocking(b.Samples, parts)
	pass := plan(op.geometry, blocks)
	filter, bias := b.In[ir.LayerFilter], b.In[ir.LayerBias]
	return []backend.Kernel{b.layerKernel(op.work(), func(r *backend.Run) {
		epilogue := op.forwardEpilogue(b, r)
		images := r.Count * op.images
		own, panels := op.ownWork(r, blocks.count(images), pass.panels, mayShareFilter)
		x, y := b.In[ir.LayerInput].At(r), b.Out[0].At(r)
		var queue simd.PrefetchQueue
		for i := own.from; i < own.to; i++ {
			b.prefetchAfterBlock(&queue, r, blocks, own, i, images, results(y), sources(x))
			pass.run(blocks.block(i, images), panels, y, x, filter.At(r), bias.At(r), &epilogue, &queue)
		}
	}, filter, bias)}
}

// splitsPanels reports whether the filter is larger than the images, and divides evenly. Partitions then take panels,
// so that the larger of the two is read once.
func (g geometry) splitsPanels(samples, parts, panels int) bool {
	return g.taps()*g.fanIn() > samples*g.images*g.outPixels() && splitsEvenly(panels, parts)
}

// sharesFilterCheaply reports whether each partition can read all of a filter that never changes, from its cache, in
// less time than it takes to multiply. Its rows of the images then stay on its core from layer to layer.
func (g geometry) sharesFilterCheaply(samples, parts int) bool {
	const fewestRows, largestFilter = 12, 512 << 10
	return samples*g.images*g.outPixels() >= fewestRows*parts && g.sizes().filter <= largestFilter
}

// ownWork returns the blocks and the panels of a run's partition.
func (g geometry) ownWork(r *backend.Run, blocks int, panels []panel, mayShareFilter bool) (span, []panel) {
	if blocks < r.Parts || !mayShareFilter && g.splitsPanels(r.Count, r.Parts, len(panels)) {
		from, to := r.Range(len(panels))
		return span{0, blocks}, panels[from:to]
	}
	from, to := r.Range(blocks)
	return span{from, to}, panels
}

// directGrad gives the gradients of a direct layer.
type directGrad struct{ lowered }

func (op directGrad) String() string { return op.describe("direct") }

func (op directGrad) Infer(in []ir.Shape) ([]ir.Shape, error) { return op.inferGrad(in, op.sizes()) }

func (op directGrad) needs(*simd.ISA, *ir.Graph, ir.Node) backend.Needs {
	needs := backend.Needs{InPlace: []int{ir.LayerGradInput, ir.LayerGradResidual}}
	if op.partials == 0 {
		needs.Out = []ir.Layout{ir.FilterGradient: op.filterLayout(op.isa)}
	}
	return needs
}

// bind makes one kernel that finishes each block while it is in cache, where no other partition reads a block's
// input. Otherwise it makes two, as all must be done with the weights' gradients before any overwrites the input.
func (op directGrad) bind(b *binding) []backend.Kernel {
	parts := op.gradParts(b)
	both := directGradKernel{op: op, b: b, blocks: op.blocking(b.Samples, parts)}
	if b.wantsWeightGrads() {
		both.weights = b.newWeightGradPass(op.geometry, both.blocks)
	}
	if b.Out[ir.InputGradient] != nil {
		both.input = b.inputGradPass(op.geometry, both.blocks)
	}
	onePass := both.weights == nil || both.input == nil
	privateBlocks := parts == 1 || op.partials > 0 && both.blocks.bands == 1
	if onePass || privateBlocks {
		return []backend.Kernel{op.gradKernel(b, both.run)}
	}
	weights, input := both, both
	weights.input = nil
	input.weights = nil
	return []backend.Kernel{op.gradKernel(b, weights.run), op.gradKernel(b, input.run)}
}

// directGradKernel runs the weight-gradient pass, the input-gradient pass or both. The one that it skips is nil.
type directGradKernel struct {
	op      directGrad
	b       *binding
	blocks  blocking
	weights *weightGradPass
	input   *convPass
}

func (k *directGradKernel) run(r *backend.Run) {
	b := k.b
	images := r.Count * k.op.images
	x, dy := b.In[ir.LayerGradInput].At(r), b.In[ir.LayerGradUpstream].At(r)
	epilogue := k.op.backwardEpilogue(b, r)
	var (
		own    span
		panels []panel
		sums   weightSums
		queue  simd.PrefetchQueue
	)
	if k.weights == nil {
		own, panels = k.op.ownWork(r, k.blocks.count(images), k.input.panels, false)
	} else {
		own = k.op.weightBlocks(r, k.blocks.count(images))
		sums = k.op.weightSums(b, r, own.len())
		if k.input != nil {
			panels = k.input.panels
		}
	}
	for i := own.from; i < own.to; i++ {
		blk := k.blocks.block(i, images)
		b.prefetchAfterBlock(&queue, r, k.blocks, own, i, images, k.op.inImages(x), k.op.outImages(dy))
		if k.weights != nil {
			sums.sumBias(k.op.isa, k.blocks.of(blk, k.op.outImages(dy)), k.op.out)
		}
		if sums.filter != nil {
			k.weights.run(blk, &sums, x, dy, &queue)
		}
		if k.input != nil {
			dx, filter := b.Out[ir.InputGradient].At(r), b.In[ir.LayerGradFilter].At(r)
			k.input.run(blk, panels, dx, dy, filter, nil, &epilogue, &queue)
		}
	}
}
