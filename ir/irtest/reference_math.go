package irtest

import (
	"math"
	"slices"

	"github.com/hone/hone/ir"
)

var unaries = map[ir.Unary]func(float64) float64{
	ir.Abs:       math.Abs,
	ir.Atan:      math.Atan,
	ir.Cos:       math.Cos,
	ir.Elu:       func(x float64) float64 { return max(x, 0) + math.Expm1(min(x, 0)) },
	ir.Exp:       math.Exp,
	ir.Floor:     math.Floor,
	ir.Flush:     identity,
	ir.Gelu:      func(x float64) float64 { return x * (1 + math.Erf(x/math.Sqrt2)) / 2 },
	ir.GeluTanh:  geluTanh,
	ir.HardSwish: func(x float64) float64 { return x * min(max(x+3, 0), 6) / 6 },
	ir.Log:       math.Log,
	ir.Logistic:  logistic,
	ir.Round:     math.RoundToEven,
	ir.Sign:      func(x float64) float64 { return x / math.Abs(x) },
	ir.Sin:       math.Sin,
	ir.Softplus:  func(x float64) float64 { return math.Log(1 + math.Exp(x)) },
	ir.Sqrt:      math.Sqrt,
	ir.Swish:     func(x float64) float64 { return x * logistic(x) },
	ir.Tanh:      math.Tanh,
}

var binaries = map[ir.Binary]func(a, b float64) float64{
	ir.Add:     func(a, b float64) float64 { return a + b },
	ir.Sub:     func(a, b float64) float64 { return a - b },
	ir.Mul:     func(a, b float64) float64 { return a * b },
	ir.Div:     func(a, b float64) float64 { return a / b },
	ir.Maximum: math.Max,
	ir.Minimum: math.Min,
	ir.Less:    func(a, b float64) float64 { return zeroUnless(a < b, 1) },
	ir.Equal:   func(a, b float64) float64 { return zeroUnless(a == b, 1) },
	ir.Mask:    func(a, b float64) float64 { return zeroUnless(b != 0, a) },
}

var reductions = map[ir.Reduction]func([]float64) float64{
	ir.Total:   total,
	ir.Mean:    mean,
	ir.Product: product,
	ir.Highest: slices.Max[[]float64],
	ir.Lowest:  slices.Min[[]float64],
}

func identity(x float64) float64 { return x }

func logistic(x float64) float64 { return 1 / (1 + math.Exp(-x)) }

func geluTanh(x float64) float64 {
	return x * (1 + math.Tanh(math.Sqrt(2/math.Pi)*(x+0.044715*x*x*x))) / 2
}

func zeroUnless(condition bool, x float64) float64 {
	if condition {
		return x
	}
	return 0
}

// sumTo sums over the axes on which out has length 1.
func sumTo(x array, out ir.Shape) array {
	y := zeros(out)
	for offset, index := range indices(x.shape) {
		y.values[y.offset(index)] += x.values[offset]
	}
	return y
}

func reduce(op ir.Reduce, x array, out ir.Shape) array {
	rank := len(x.shape)
	y := zeros(out)
	withAllAxes := array{shape: x.shape.Clone()}
	for _, axis := range op.Axes {
		withAllAxes.shape[(axis+rank)%rank] = 1
	}
	groups := make([][]float64, out.Size())
	for offset, index := range indices(x.shape) {
		group := withAllAxes.offset(index)
		groups[group] = append(groups[group], x.values[offset])
	}
	for i, group := range groups {
		y.values[i] = reductions[op.To](group)
	}
	return y
}

func softmax(x array, beta float64) array {
	powers := x.mapped(x.shape, func(x float64) float64 { return math.Exp(beta * x) })
	sums := sumTo(powers, x.shape.With(len(x.shape)-1, 1))
	return tabulate(x.shape, func(i []int) float64 { return powers.at(i...) / sums.at(i...) })
}

func sparseCrossEntropy(logits, indices array) array {
	probabilities, classes := softmax(logits, 1), logits.shape.Last()
	losses := zeros(indices.shape)
	for row, index := range indices.values {
		if index >= 0 {
			losses.values[row] = -math.Log(probabilities.values[row*classes+int(index)])
		}
	}
	return losses
}
