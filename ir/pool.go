package ir

import (
	"errors"
	"slices"
)

// Pool is a window of Height by Width pixels over an NHWC image. Padding takes no part in the result.
type Pool struct {
	Height, Width int
	Window        Window
}

// Infer implements [Op].
func (p Pool) Infer(in []Shape) ([]Shape, error) {
	if err := arity(in, 1, 0); err != nil {
		return nil, err
	}
	if err := rank4(in[0]); err != nil {
		return nil, err
	}
	for axis, taps := range [2]int{p.Height, p.Width} {
		if slide := p.Window[axis]; slide.Dilation != 1 || max(slide.Before, slide.After) >= max(taps, 1) {
			return nil, errors.New("a pool takes no dilation, and less padding than its window")
		}
	}
	return p.Window.output(in[0], p.Height, p.Width, in[0][3])
}

// MaxPool2D takes the largest element of each window.
type MaxPool2D struct{ Pool }

// Name implements [Op].
func (MaxPool2D) Name() string { return "MaxPool2D" }

// Grad implements [Differentiable].
func (op MaxPool2D) Grad(c *GradContext) { c.Through(MaxPool2DGrad{op.Pool}, c.In[0], c.Out) }

// MaxPool2DGrad takes a gradient and a max pool's input and output. On a tie, the first maximum
// in row-major order gets the gradient.
type MaxPool2DGrad struct{ Pool Pool }

// Name implements [Op].
func (MaxPool2DGrad) Name() string { return "MaxPool2DGrad" }

// Infer implements [Op].
func (MaxPool2DGrad) Infer(in []Shape) ([]Shape, error) {
	if err := arity(in, 3, 0); err != nil {
		return nil, err
	}
	return in[1:2], nil
}

// AveragePool2D takes the mean of each window.
type AveragePool2D struct{ Pool }

// Name implements [Op].
func (AveragePool2D) Name() string { return "AveragePool2D" }

// Expand implements [Composite]: a mean where one window covers the image, else a depthwise convolution.
func (op AveragePool2D) Expand(b *Builder, in []OperandID) OperandID {
	image := b.Shape(in[0])
	shapes, _ := op.Infer([]Shape{image}) // it has passed before
	out, taps := shapes[0], op.Height*op.Width
	// shares[pixel] is one over the number of that window's taps inside the image.
	var shares []float32
	for y := range out[1] {
		top, bottom := op.Window[0].Taps(y, op.Height, image[1])
		for x := range out[2] {
			left, right := op.Window[1].Taps(x, op.Width, image[2])
			if out[1]*out[2] == 1 && bottom-top == image[1] && right-left == image[2] {
				return b.Apply(Reduce{Mean, []int{1, 2}, true}, in[0])
			}
			shares = append(shares, 1/float32((bottom-top)*(right-left)))
		}
	}
	filterShape := Shape{1, op.Height, op.Width, image[3]}
	if err := filterShape.Check(); err != nil {
		b.Fail(err)
		return None
	}
	windowSum := func(weight float32) OperandID {
		filter := b.Constant(filterShape, slices.Repeat([]float32{weight}, taps*image[3]))
		return b.Apply(DepthwiseConv2D{op.Window}, in[0], filter)
	}
	if slices.Min(shares) == slices.Max(shares) {
		return windowSum(shares[0])
	}
	return b.Apply(Mul, windowSum(1), b.Constant(Shape{out[1], out[2], 1}, shares))
}
