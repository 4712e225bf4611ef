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
	// Maximum and Minimum give the gradient to their first input on a tie.
	Maximum Binary = "Maximum"
	Minimum Binary = "Minimum"
	// Less and Equal give 1 or 0.
	Less  Binary = "Less"
	Equal Binary = "Equal"
	// Mask is its first input where the second is not zero, and elsewhere 0, even for NaN.
	Mask Binary = "Mask"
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
	if op == Mul && c.In[0] == c.In[1] {
		c.Set(0, func() OperandID { return c.Apply(Mul, c.Scale(c.Grad, 2), c.In[0]) })
		return
	}
	for i, in := range c.In[:op.differentiableInputs()] {
		c.Set(i, func() OperandID {
			grad := unbroadcast(c.Builder, op.partial(c, i), c.Shape(in))
			if i == 1 && (op == Sub || op == Div) {
				grad = c.Scale(grad, -1)
			}
			return grad
		})
	}
}

// differentiableInputs is the number of the op's inputs, counted from the first, that have a gradient.
func (op Binary) differentiableInputs() int {
	switch op {
	case Less, Equal:
		return 0
	case Mask:
		return 1
	default:
		return 2
	}
}

// partial is the gradient of the i-th input, in the output's shape and without its sign.
func (op Binary) partial(c *GradContext, i int) OperandID {
	switch op {
	case Mul, Mask:
		return c.Apply(op, c.Grad, c.In[1-i])
	case Div:
		if i == 1 {
			return c.Apply(Mul, c.Apply(Div, c.Grad, c.In[1]), c.Out)
		}
		return c.Apply(Div, c.Grad, c.In[1])
	case Maximum, Minimum:
		first := c.Apply(Mask, c.Grad, c.Apply(Equal, c.In[0], c.Out))
		if i == 1 {
			return c.Apply(Sub, c.Grad, first)
		}
		return first
	default:
		return c.Grad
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
	Sqrt     Unary = "Sqrt"
	Floor    Unary = "Floor"
	Sin      Unary = "Sin"
	Cos      Unary = "Cos"
	Atan     Unary = "Atan"
	// Round takes ties to even.
	Round Unary = "Round"
	// Elu is exp(x) - 1 below zero.
	Elu Unary = "Elu"
	// Swish is x * logistic(x), and HardSwish is x * relu6(x + 3) / 6.
	Swish     Unary = "Swish"
	HardSwish Unary = "HardSwish"
	// Gelu is x times the normal distribution function, which GeluTanh approximates.
	Gelu     Unary = "Gelu"
	GeluTanh Unary = "GeluTanh"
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
	case Sqrt:
		// The slope at 0 counts as 0, so that the magnitude of a silent signal does not give NaN.
		c.Through(Mul, c.Apply(Mask, c.Apply(Div, c.Scalar(0.5), c.Out), c.Out))
	case Sin:
		c.Through(Mul, c.Apply(Cos, c.In[0]))
	case Cos:
		c.Through(Mul, c.Scale(c.Apply(Sin, c.In[0]), -1))
	case Atan:
		c.Through(Div, c.Offset(c.Square(c.In[0]), 1))
	case Logistic, Tanh, Elu:
		c.Through(UnaryGrad(op), c.Out)
	case Swish, HardSwish, Gelu, GeluTanh:
		c.Through(UnaryGrad(op), c.In[0])
	case Flush:
		c.Through(Flush)
	case Sign, Floor, Round: // constant wherever they have a gradient
	}
}

// UnaryGrad is the fused gradient of a [Unary] op. Its inputs are the gradient of that op's output, and for Logistic,
// Tanh and Elu the output itself, or for the others the input.
type UnaryGrad Unary

// Name implements [Op].
func (op UnaryGrad) Name() string { return string(op) + "Grad" }

// Infer implements [Op].
func (UnaryGrad) Infer(in []Shape) ([]Shape, error) { return sameShape(in, 2) }

// Clamp limits each element to a range. It is the ReLU family, and NaN passes through it.
type Clamp struct{ Min, Max float32 }

// Relu is max(x, 0).
func Relu() Clamp { return Clamp{0, float32(math.Inf(1))} }

// Unbounded is the clamp that does nothing.
func Unbounded() Clamp { return Clamp{float32(math.Inf(-1)), float32(math.Inf(1))} }

// Apply clamps one value.
func (op Clamp) Apply(x float32) float32 { return min(max(x, op.Min), op.Max) }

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

// ClampGrad is an activation mask. It takes a gradient and a [Clamp]'s output, and zeroes the gradient wherever that
// output is not strictly inside Range.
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

// LeakyReluGrad is the gradient of a [LeakyRelu]. It takes the gradient of that op's output, and that op's input.
type LeakyReluGrad struct{ Slope float32 }

// Name implements [Op].
func (LeakyReluGrad) Name() string { return "LeakyReluGrad" }

// Infer implements [Op].
func (LeakyReluGrad) Infer(in []Shape) ([]Shape, error) { return sameShape(in, 2) }

// Quantize is fake quantization: it does to float32 values what storing them as integers would. It clamps to Bounds,
// and rounds to a multiple of Step, the quantization scale, with ties going up. With no Step it only clamps.
// Its gradient is the straight-through estimator, which ignores the rounding.
type Quantize struct {
	Step   float32
	Bounds Clamp
	// Range is the index of the model's activation range that the tensor is quantized to.
	Range int
}

// Name implements [Op].
func (Quantize) Name() string { return "Quantize" }

// Infer implements [Op].
func (op Quantize) Infer(in []Shape) ([]Shape, error) { return op.Bounds.Infer(in) }

// Expand implements [Composite].
func (op Quantize) Expand(b *Builder, in []OperandID) OperandID {
	switch {
	case op.Step > 0:
		return None
	case op.Bounds == Unbounded():
		return in[0]
	default:
		return b.Apply(op.Bounds, in[0])
	}
}

// Grad implements [Differentiable].
func (op Quantize) Grad(c *GradContext) {
	c.Through(ClampGrad{Clamp{op.Bounds.Min - op.Step/2, op.Bounds.Max + op.Step/2}}, c.In[0])
}
