package ir

import (
	"errors"
	"fmt"
)

// Layer is an op that takes an input, a filter and an optional bias for each output channel,
// and is linear in each of them.
type Layer interface {
	Differentiable
	layer()
}

// Conv2D convolves an NHWC image with a filter [out, height, width, in / groups].
// The number of groups follows from the shapes.
type Conv2D struct{ Window Window }

// Name implements [Op].
func (Conv2D) Name() string { return "Conv2D" }

func (Conv2D) layer() {}

// Infer implements [Op].
func (op Conv2D) Infer(in []Shape) ([]Shape, error) {
	if err := imageAndFilter(in, 0); err != nil {
		return nil, err
	}
	image, filter := in[0], in[1]
	if image[3]%filter[3] != 0 || filter[0]%(image[3]/filter[3]) != 0 {
		return nil, errors.New("the filter's channels do not divide the image's into groups")
	}
	return op.Window.output(image, filter[1], filter[2], filter[0])
}

// Grad implements [Differentiable].
func (op Conv2D) Grad(c *GradContext) { layerGrad(op, c) }

// DepthwiseConv2D convolves each channel of an NHWC image on its own, with a filter
// [1, height, width, in * multiplier]. The multiplier follows from the shapes.
type DepthwiseConv2D struct{ Window Window }

// Name implements [Op].
func (DepthwiseConv2D) Name() string { return "DepthwiseConv2D" }

func (DepthwiseConv2D) layer() {}

// Infer implements [Op].
func (op DepthwiseConv2D) Infer(in []Shape) ([]Shape, error) {
	if err := imageAndFilter(in, 3); err != nil {
		return nil, err
	}
	image, filter := in[0], in[1]
	if filter[0] != 1 || filter[3]%image[3] != 0 {
		return nil, errors.New("the filter is not [1, height, width, a multiple of the image's channels]")
	}
	return op.Window.output(image, filter[1], filter[2], filter[3])
}

// Expand implements [Composite]: a multiplier becomes a repeat of each input channel.
func (op DepthwiseConv2D) Expand(b *Builder, in []OperandID) OperandID {
	image, channels := b.Shape(in[0]), b.Shape(in[1])[3]
	if channels == image[3] {
		return None
	}
	column := b.Reshape(in[0], Shape{image.Size(), 1})
	repeated := b.Apply(Broadcast{Shape{image.Size(), channels / image[3]}}, column)
	wide := b.Reshape(repeated, Shape{image[0], image[1], image[2], channels})
	return b.Apply(op, append([]OperandID{wide}, in[1:]...)...)
}

// Grad implements [Differentiable].
func (op DepthwiseConv2D) Grad(c *GradContext) { layerGrad(op, c) }

// TransposeConv2D is the adjoint of a [Conv2D] on an image of Height by Width. It takes that convolution's
// filter, which from here is [in, height, width, out].
type TransposeConv2D struct {
	Window        Window
	Height, Width int
}

// Name implements [Op].
func (TransposeConv2D) Name() string { return "TransposeConv2D" }

func (TransposeConv2D) layer() {}

// Infer implements [Op].
func (op TransposeConv2D) Infer(in []Shape) ([]Shape, error) {
	if err := imageAndFilter(in, 3); err != nil {
		return nil, err
	}
	out := Shape{in[0][0], op.Height, op.Width, in[1][3]}
	if err := out.Check(); err != nil {
		return nil, err
	}
	back, err := Conv2D{op.Window}.Infer([]Shape{out, in[1]})
	if err == nil && !back[0].Equal(in[0]) {
		err = fmt.Errorf("the filter would take an image of shape %v to %v", out, back[0])
	}
	return []Shape{out}, err
}

// Grad implements [Differentiable].
func (op TransposeConv2D) Grad(c *GradContext) {
	conv, swapped := Conv2D{op.Window}, *c
	c.Through(conv, c.In[1])
	c.Set(2, func() OperandID { return c.Reshape(c.Apply(Sum{0, 3}, c.Grad), c.Shape(c.In[2])) })
	if swapped.In = []OperandID{None, c.In[1]}; c.Wanted(1) {
		emitLayerGrad(conv, &swapped, c.Grad, c.In[0])
	}
}

// FullyConnected multiplies rows by a filter [out, in]. An input of any rank is read as rows of in elements.
type FullyConnected struct {
	// KeepDims keeps the input's leading axes. Without it the output is [rows, out].
	KeepDims bool
}

// Name implements [Op].
func (FullyConnected) Name() string { return "FullyConnected" }

func (FullyConnected) layer() {}

// Infer implements [Op].
func (op FullyConnected) Infer(in []Shape) ([]Shape, error) {
	if err := arity(in, 2, 1); err != nil {
		return nil, err
	}
	x, filter := in[0], in[1]
	if len(filter) != 2 || x.Size()%filter[1] != 0 || op.KeepDims && (len(x) == 0 || x.Last() != filter[1]) {
		return nil, errors.New("the filter is not [out, the length of the input's rows]")
	}
	out := Shape{x.Size() / filter[1], filter[0]}
	if op.KeepDims {
		out = append(x[:len(x)-1].Clone(), filter[0])
	}
	return []Shape{out}, checkBias(in, filter[0])
}

// Grad implements [Differentiable].
func (op FullyConnected) Grad(c *GradContext) { layerGrad(op, c) }

func imageAndFilter(in []Shape, outAxis int) error {
	if err := arity(in, 2, 1); err != nil {
		return err
	}
	if err := rank4(in[:2]...); err != nil {
		return err
	}
	return checkBias(in, in[1][outAxis])
}

func checkBias(in []Shape, channels int) error {
	if len(in) > 2 && in[2] != nil && in[2].Size() != channels {
		return fmt.Errorf("the bias does not have one element for each of %d channels", channels)
	}
	return nil
}

// FusedLayer is a layer whose result has a residual added and is clamped before it is stored.
// Its inputs are the layer's three and the residual; the last two may be None.
type FusedLayer struct {
	Layer Layer
	Clamp *Clamp
}

// Name implements [Op].
func (op FusedLayer) Name() string { return op.Layer.Name() }

// Infer implements [Op].
func (op FusedLayer) Infer(in []Shape) ([]Shape, error) {
	if err := arity(in, 2, 2); err != nil {
		return nil, err
	}
	return op.Layer.Infer(in[:min(len(in), 3)])
}

// LayerGrad gives the gradients of a layer's input, filter and bias, any of which may be None.
// Its inputs are the layer's input and filter, the output's gradient, and optionally an addend
// for the input's gradient.
type LayerGrad struct {
	Layer Layer
	// Gate, if set, is the clamp that made the layer's input. The input's gradient is passed back through it.
	Gate *Clamp
}

// Name implements [Op].
func (op LayerGrad) Name() string { return op.Layer.Name() + "Grad" }

// Infer implements [Op].
func (LayerGrad) Infer(in []Shape) ([]Shape, error) {
	if err := arity(in, 3, 1); err != nil {
		return nil, err
	}
	return []Shape{in[0], in[1], {in[2].Last()}}, nil
}

func layerGrad(op Layer, c *GradContext) { emitLayerGrad(op, c, c.In[0], c.Grad) }

func emitLayerGrad(op Layer, c *GradContext, x, dy OperandID) {
	grads := []OperandID{None, None, None}
	var contributions []int
	for i, in := range c.In {
		switch {
		case !c.Wanted(i):
		case i > 0 && c.Scope(in) == Shared:
			grads[i] = c.Gradients.Sum(in) // the kernel sums over the samples as it goes
		default:
			grads[i] = c.operandFor(i)
			contributions = append(contributions, i)
		}
	}
	c.Emit(LayerGrad{Layer: op}, []OperandID{x, c.In[1], dy}, grads...)
	for _, i := range contributions {
		c.Gradients.Add(c.In[i], grads[i])
	}
}
