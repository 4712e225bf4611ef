package ir

import (
	"fmt"
	"math"
)

// Binary is arithmetic on two operands, with NumPy's broadcasting.
type Binary string

// The binary ops.
const (
	Add Binary = "Add"
	Sub Binary = "Sub"
	Mul Binary = "Mul"
	Div Binary = "Div"
)

// Name implements [Op].
func (op Binary) Name() string { return string(op) }

// Infer implements [Op].
func (Binary) Infer(in []Shape) ([]Shape, error) {
	if err := arity(in, 2, 0); err != nil {
		return nil, err
	}
	out, err := broadcast(in[0], in[1])
	return []Shape{out}, err
}

// Grad implements [Differentiable].
func (op Binary) Grad(c *GradContext) {
	for i, in := range c.In {
		c.Set(i, func() OperandID {
			grad := c.Grad
			switch op {
			case Mul:
				grad = c.Apply(Mul, grad, c.In[1-i])
			case Div:
				grad = c.Apply(Div, grad, c.In[1])
				if i == 1 {
					grad = c.Apply(Mul, grad, c.Out)
				}
			}
			grad = unbroadcast(c.Builder, grad, c.Shape(in))
			if i == 1 && (op == Sub || op == Div) {
				grad = c.Scale(grad, -1)
			}
			return grad
		})
	}
}

// Unary is a function of each element.
type Unary string

// The unary ops.
const (
	Exp      Unary = "Exp"
	Log      Unary = "Log"
	Abs      Unary = "Abs"
	Sign     Unary = "Sign"
	Logistic Unary = "Logistic"
	Tanh     Unary = "Tanh"
	// Softplus is log(1 + exp(x)).
	Softplus Unary = "Softplus"
	// Flush zeroes magnitudes so small that their products would be denormal.
	Flush Unary = "Flush"
)

// Name implements [Op].
func (op Unary) Name() string { return string(op) }

// Infer implements [Op].
func (Unary) Infer(in []Shape) ([]Shape, error) { return sameShape(in, 1) }

// Grad implements [Differentiable].
func (op Unary) Grad(c *GradContext) {
	switch op {
	case Exp:
		c.Through(Mul, c.Out)
	case Log:
		c.Through(Div, c.In[0])
	case Abs:
		c.Through(Mul, c.Apply(Sign, c.In[0]))
	case Softplus:
		c.Through(Mul, c.Apply(Logistic, c.In[0]))
	case Logistic:
		c.Through(LogisticGrad, c.Out)
	case Tanh:
		c.Through(TanhGrad, c.Out)
	case Flush:
		c.Through(Flush)
	case Sign: // constant wherever it has a gradient
	}
}

// UnaryGrad takes a gradient and the output of a unary op, and gives the gradient of its input.
type UnaryGrad string

// The fused gradients of unary ops.
const (
	LogisticGrad UnaryGrad = "LogisticGrad"
	TanhGrad     UnaryGrad = "TanhGrad"
)

// Name implements [Op].
func (op UnaryGrad) Name() string { return string(op) }

// Infer implements [Op].
func (UnaryGrad) Infer(in []Shape) ([]Shape, error) { return sameShape(in, 2) }

// Clamp limits each element to a range. It is the ReLU family, and NaN passes through it.
type Clamp struct{ Min, Max float32 }

// Relu is max(x, 0).
func Relu() Clamp { return Clamp{0, float32(math.Inf(1))} }

// Name implements [Op].
func (Clamp) Name() string { return "Clamp" }

// Infer implements [Op].
func (op Clamp) Infer(in []Shape) ([]Shape, error) {
	if !(op.Min < op.Max) {
		return nil, fmt.Errorf("the range %g to %g is empty", op.Min, op.Max)
	}
	return sameShape(in, 1)
}

// Grad implements [Differentiable].
func (op Clamp) Grad(c *GradContext) { c.Through(ClampGrad{op}, c.Out) }

// ClampGrad takes a gradient and a Clamp's output, and keeps the gradient where that is strictly inside the range.
type ClampGrad struct{ Range Clamp }

// Name implements [Op].
func (ClampGrad) Name() string { return "ClampGrad" }

// Infer implements [Op].
func (ClampGrad) Infer(in []Shape) ([]Shape, error) { return sameShape(in, 2) }

// LeakyRelu multiplies the elements that are not positive by Slope.
type LeakyRelu struct{ Slope float32 }

// Name implements [Op].
func (LeakyRelu) Name() string { return "LeakyRelu" }

// Infer implements [Op].
func (LeakyRelu) Infer(in []Shape) ([]Shape, error) { return sameShape(in, 1) }

// Grad implements [Differentiable].
func (op LeakyRelu) Grad(c *GradContext) { c.Through(LeakyReluGrad(op), c.In[0]) }

// LeakyReluGrad takes a gradient and a LeakyRelu's input.
type LeakyReluGrad struct{ Slope float32 }

// Name implements [Op].
func (LeakyReluGrad) Name() string { return "LeakyReluGrad" }

// Infer implements [Op].
func (LeakyReluGrad) Infer(in []Shape) ([]Shape, error) { return sameShape(in, 2) }
