package rewrite

import (
	"math"
	"slices"

	"github.com/hone/hone/ir"
)

// hasFrozenFloats reports whether a filter is a constant of floats that never trains. Rearranging it is then done once,
// and changes no arithmetic that the model's file asks for.
func (f *fuser) hasFrozenFloats(filter ir.OperandID) bool {
	operand := &f.Operands[filter]
	return operand.IsConstant() && !f.isKept(filter) && (operand.Stored == nil || operand.Stored.Type.IsFloat())
}

// fuseMultiplier makes a convolution of a depthwise layer whose channels are all copies of one.
func (f *fuser) fuseMultiplier(op ir.DepthwiseConv2D, node ir.Node) ir.OperandID {
	x, filter := node.In[ir.LayerInput], node.In[ir.LayerFilter]
	image := f.Shape(x)
	repeat := f.producer[f.skipReshapes(x)]
	broadcast, ok := repeat.Op.(ir.Broadcast)
	if !ok || !f.hasFrozenFloats(filter) {
		return ir.None
	}
	source := f.Shape(repeat.In[0])
	fillsChannels := source.Last() == 1 && broadcast.Shape.Last() == image.Last()
	if !fillsChannels || source.Size()*image.Last() != image.Size() {
		return ir.None
	}
	channel := f.Reshape(repeat.In[0], image.With(3, 1))
	return f.Apply(ir.Conv2D(op), channel, f.Transpose(filter, 3, 1, 2, 0), node.Input(ir.LayerBias))
}

// fuseUniformChannels finds a 1x1 convolution of concatenated channels, the first or last of which are one pixel spread
// over the image, as a segmenter's pooled features are. Their part of the result is computed once, as a bias.
func (f *fuser) fuseUniformChannels(op ir.Conv2D, node ir.Node) ir.OperandID {
	x, filter := node.In[ir.LayerInput], node.In[ir.LayerFilter]
	image, joined := f.Shape(x), f.soleProducer(x)
	concat, ok := joined.Op.(ir.Concat)
	joinsChannels := ok && concatAxis(concat, image) == 3 && len(joined.In) > 1
	if !joinsChannels || image[0] != 1 || !f.hasFrozenFloats(filter) {
		return ir.None
	}
	pointwise := f.Shape(filter)[1:].Equal(ir.Shape{1, 1, image[3]})
	padded := slices.ContainsFunc(op.Window[:], func(axis ir.AxisWindow) bool { return axis.Before+axis.After > 0 })
	if !pointwise || padded {
		return ir.None
	}
	for _, part := range []int{0, len(joined.In) - 1} {
		pixel := f.pixelBehind(joined.In[part])
		if pixel == ir.None {
			continue
		}
		channels := f.Dim(pixel, 3)
		uniform, rest := [2]int{0, channels}, [2]int{channels, image[3]}
		if part > 0 {
			uniform, rest = [2]int{image[3] - channels, image[3]}, [2]int{0, image[3] - channels}
		}
		bias := f.Apply(op, pixel, f.Slice(filter, 3, uniform[0], uniform[1]), node.Input(ir.LayerBias))
		others := f.Concat(3, slices.Delete(slices.Clone(joined.In), part, part+1)...)
		return f.Apply(op, others, f.Slice(filter, 3, rest[0], rest[1]), f.Reshape(bias, f.Shape(filter)[:1]))
	}
	return ir.None
}

// pixelBehind returns the image of one pixel that an image was resized from, or None.
func (f *fuser) pixelBehind(image ir.OperandID) ir.OperandID {
	for {
		node := f.producer[image]
		resample, ok := node.Op.(ir.Resample)
		spreads := ok && resample.Axis != 3 && f.Dim(node.In[0], resample.Axis) == 1
		if !spreads || !keepsConstants(resample) {
			return ir.None
		}
		image = node.In[0]
		if f.Shape(image)[:3].Size() == 1 {
			return image
		}
	}
}

// keepsConstants reports whether each output's weights add up to 1, but for rounding.
func keepsConstants(op ir.Resample) bool {
	sums := make([]float64, op.Size)
	for _, tap := range op.Taps {
		sums[tap.To] += float64(tap.Weight)
	}
	return !slices.ContainsFunc(sums, func(sum float64) bool { return math.Abs(sum-1) > 1e-6 })
}
