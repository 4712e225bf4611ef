package integer

import (
	"github.com/hone/hone/backend"
	"github.com/hone/hone/internal/simd/quantized"
	"github.com/hone/hone/ir"
)

// quantize rounds floats to levels.
type quantize struct {
	set      *quantized.Set
	rounding quantized.Rounding
}

func newQuantize(set *quantized.Set, g *ir.Graph, node ir.Node, op ir.Quantize) implementation {
	params := g.Operands[node.Out[0]].Quant
	if !params.IsSet() {
		return nil
	}
	return quantize{set, roundingOf(params, op.Bounds)}
}

func (quantize) needs() backend.Needs { return backend.Needs{OutTypes: oneOfLevels} }

func (op quantize) bind(b *backend.Binding) backend.Kernel {
	x, y := b.In[0], b.Out[0]
	return newKernel(b, float64(y.Size), elementsPerPart, func(r *backend.Run) {
		levels := y.Bytes(r)
		from, to := ownLines(r, len(levels))
		op.set.Quantize(levels[from:to], x.At(r)[from:to], op.rounding)
	})
}

// lookup implements [ir.Lookup].
type lookup struct{ set *quantized.Set }

func (lookup) needs() backend.Needs {
	return backend.Needs{InTypes: twoOfLevels, OutTypes: oneOfLevels, InPlace: []int{0}}
}

func (op lookup) bind(b *backend.Binding) backend.Kernel {
	x, y := b.In[0], b.Out[0]
	table := (*[ir.Levels]uint8)(b.In[1].Memory)
	return newKernel(b, float64(y.Size), elementsPerPart/2, func(r *backend.Run) {
		levels := y.Bytes(r)
		from, to := ownLines(r, len(levels))
		op.set.LookUp(levels[from:to], x.Bytes(r)[from:to], table)
	})
}

// pairwise adds, subtracts or multiplies levels of one shape.
type pairwise struct {
	set      *quantized.Set
	function quantized.Bilinear
}

func newPairwise(set *quantized.Set, g *ir.Graph, node ir.Node, op ir.Binary, bounds ir.Clamp) implementation {
	x, y := &g.Operands[node.In[0]], &g.Operands[node.In[1]]
	size := g.Shape(node.Out[0]).Size()
	if !hasLevels(g, node.In...) || x.Shape.Size() != size || y.Shape.Size() != size {
		return nil
	}
	out := g.Operands[node.Out[0]].Quant
	xScale, yScale := float64(x.Quant.Scale)/float64(out.Scale), float64(y.Quant.Scale)/float64(out.Scale)
	xZero, yZero := float64(x.Quant.ZeroPoint), float64(y.Quant.ZeroPoint)
	var ofBoth, ofX, ofY float64
	switch op {
	case ir.Add:
		ofX, ofY = xScale, yScale
	case ir.Sub:
		ofX, ofY = xScale, -yScale
	case ir.Mul:
		ofBoth = xScale * float64(y.Quant.Scale)
		ofX, ofY = -ofBoth*yZero, -ofBoth*xZero
	default:
		return nil
	}
	rounding := roundingOf(out, bounds)
	// The two zero points together must give the result's.
	offset := float64(rounding.Offset) - ofBoth*xZero*yZero - ofX*xZero - ofY*yZero
	return &pairwise{set, quantized.Bilinear{
		OfBoth: float32(ofBoth), OfA: float32(ofX), OfB: float32(ofY), Offset: float32(offset), Bounds: rounding.Bounds,
	}}
}

func (*pairwise) needs() backend.Needs {
	return backend.Needs{InTypes: twoOfLevels, OutTypes: oneOfLevels, InPlace: []int{0, 1}}
}

func (op *pairwise) bind(b *backend.Binding) backend.Kernel {
	x, y, out := b.In[0], b.In[1], b.Out[0]
	return newKernel(b, float64(out.Size), elementsPerPart, func(r *backend.Run) {
		levels := out.Bytes(r)
		from, to := ownLines(r, len(levels))
		op.set.Bilinear(levels[from:to], x.Bytes(r)[from:to], y.Bytes(r)[from:to], &op.function)
	})
}
