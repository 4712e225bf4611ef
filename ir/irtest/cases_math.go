package irtest

import (
	"fmt"

	"github.com/hone/hone/ir"
	"github.com/hone/hone/ir/train"
)

func elementwiseCases() []Case {
	cases := []Case{
		{Name: "logarithm", Build: func(n *Net) id { return n.Apply(ir.Log, n.positive(3, 37)) }},
		{Name: "sqrt", Build: func(n *Net) id { return n.Apply(ir.Sqrt, n.positive(3, 37)) }},
		{Name: "relu", Build: unary(ir.Relu())},
		{Name: "clamp", Build: unary(ir.Clamp{Min: -1, Max: 1})},
		{Name: "leaky relu", Build: unary(ir.LeakyRelu{Slope: 0.2})},
		{Name: "square", Build: func(n *Net) id {
			x := n.Activation(50)
			return n.Apply(ir.Mul, x, x)
		}},
		{Name: "large elementwise", Build: func(n *Net) id {
			return n.Apply(ir.Tanh, n.Apply(ir.Sub, n.Activation(301, 131), n.Activation(131)))
		}},
		{Name: "select", Build: func(n *Net) id {
			condition := n.Apply(ir.Less, n.Input("c", ir.Shape{3, 1}), n.Scalar(0))
			return n.Select(condition, n.Activation(3, 21), n.Activation(21))
		}},
		{Name: "powers", Build: func(n *Net) id {
			x := n.positive(19)
			return n.Concat(0,
				n.Power(x, -1.5),
				n.Power(n.Activation(5), 3),
				n.Power(x, 0.3),
				n.Pow(x, n.Activation(19)),
				n.Pow(n.Scale(x, -1), n.Scalar(3)),
			)
		}},
	}
	for _, op := range []ir.Unary{
		ir.Exp, ir.Abs, ir.Logistic, ir.Tanh, ir.Softplus, ir.Flush, ir.Sin, ir.Cos, ir.Atan, ir.Elu, ir.Swish,
		ir.Gelu, ir.GeluTanh,
	} {
		cases = append(cases, Case{Name: op.Name(), Build: unary(op)})
	}
	// These need a wide range of inputs, and a factor that has a gradient where they have none.
	for _, op := range []ir.Unary{ir.Sign, ir.Floor, ir.Round, ir.HardSwish} {
		cases = append(cases, Case{Name: op.Name(), Build: func(n *Net) id {
			return n.Apply(ir.Mul, n.Apply(op, n.Scale(n.Activation(37), 3)), n.Activation(37))
		}})
	}
	return cases
}

func binaryCases() []Case {
	cases := []Case{
		{Name: "short rows", Build: func(n *Net) id {
			return n.Apply(ir.Sub, n.Uniform(1, 3), n.Apply(ir.Mul, n.Activation(2, 83, 3), n.Activation(2, 1, 3)))
		}},
	}
	broadcasts := [][2]ir.Shape{
		{{2, 19}, {2, 19}},
		{{3, 2, 21}, {21}},
		{{3, 37}, {3, 1}},
		{{3, 1}, {2, 3, 17}},
		{{2, 1, 3, 1}, {4, 1, 5}},
		{{5}, {}},
		{{}, {}},
	}
	for _, op := range []ir.Binary{ir.Add, ir.Sub, ir.Mul, ir.Div, ir.Maximum, ir.Minimum} {
		for _, shapes := range broadcasts {
			cases = append(cases, Case{Name: fmt.Sprint(op, shapes), Build: func(n *Net) id {
				if op == ir.Maximum || op == ir.Minimum {
					return n.Apply(op, n.Activation(shapes[0]...), n.Activation(shapes[1]...))
				}
				return n.Apply(op, n.Activation(shapes[0]...), n.positive(shapes[1]...))
			}})
		}
	}
	return cases
}

func reductionCases() []Case {
	cases := []Case{
		{Name: "sum", Build: unary(ir.Sum{From: 0, To: 1})},
		{Name: "mean of pixels", Build: on(ir.Reduce{To: ir.Mean, Axes: []int{1, 2}}, 2, 5, 3, 117)},
		{Name: "mean of scattered axes", Build: func(n *Net) id {
			return n.Apply(ir.Reduce{To: ir.Mean, Axes: []int{-1, 0, 0}, KeepDims: true}, n.Activation(3, 4, 70))
		}},
		{Name: "mean of all", Build: unary(ir.Reduce{To: ir.Mean, Axes: []int{0, 1}})},
		{Name: "mean of nothing", Build: unary(ir.Reduce{To: ir.Mean})},
		{Name: "cumsum", Build: func(n *Net) id { return n.Cumsum(n.Activation(2, 11, 3), 1) }},
		{Name: "softmax", Build: unary(ir.Softmax{Beta: 0.7})},
		{Name: "softmax of many rows", Build: on(ir.Softmax{Beta: 1}, 70, 67)},
		{Name: "log softmax", Build: unary(ir.LogSoftmax{})},
	}
	for _, to := range []ir.Reduction{ir.Total, ir.Product, ir.Highest, ir.Lowest} {
		for _, axes := range [][]int{{1}, {0, 2}, {-1}} {
			cases = append(cases, Case{Name: fmt.Sprint(to, axes), Build: on(ir.Reduce{To: to, Axes: axes}, 2, 5, 3)})
		}
	}
	return cases
}

func classifier(activation ir.Op) func(*Net) id {
	return func(n *Net) id {
		return n.Reshape(n.Apply(activation, n.Dense(n.Activation(2, 3, 5), 7)), ir.Shape{1, 42})
	}
}

// sparseLosses builds the losses of rows of logits, some of which are ignored.
func sparseLosses(rows, classes int) func(*Net) id {
	return func(n *Net) id {
		indices := n.Offset(n.indices(classes+1, rows, 1), train.Ignored)
		return n.ApplyMulti(2, ir.SparseCrossEntropy{}, n.Activation(rows, classes), indices)[0]
	}
}

func lossCases() []Case {
	return []Case{
		{Name: "sparse cross-entropy of few classes", Build: sparseLosses(750, 3)},
		{Name: "sparse cross-entropy", Build: sparseLosses(40, 21)},
		{Name: "sparse cross-entropy of many classes", Build: sparseLosses(2, 2100)},
		{Name: "mae", Loss: train.MAE, Build: unary(ir.Tanh)},
		{Name: "huber", Loss: train.Huber, Build: func(n *Net) id { return n.Activation(3, 37) }},
		{Name: "cce through a softmax", Loss: train.CCE, Build: classifier(ir.Softmax{Beta: 1.5})},
		{Name: "cce of logits", Loss: train.CCE, Build: func(n *Net) id { return n.Activation(4, 21) }},
		{Name: "bce through a logistic", Loss: train.BCE, Build: classifier(ir.Logistic)},
		{Name: "bce of a softmax", Loss: train.BCE, Build: classifier(ir.Softmax{Beta: 1})},
		{Name: "bce of logits", Loss: train.BCE, Build: func(n *Net) id { return n.Activation(4, 21) }},
	}
}
