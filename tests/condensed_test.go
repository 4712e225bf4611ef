package tests

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/hone/hone/ir"
	"github.com/hone/hone/ir/train"
)

// lstm runs a cell over a sequence [steps, rows, features]. gates gives what goes into the input, forget, candidate
// and output gates.
func (n *net) lstm(x id, units int, clip ir.Clamp, gates func(step int, h id) [4]id) id {
	zeros := n.Full(ir.Shape{n.Dim(x, 1), units}, 0)
	h, memory := zeros, n.Apply(ir.Add, zeros, n.weight(1, units))
	var outputs []id
	for step := range n.Dim(x, 0) {
		z := gates(step, h)
		added := n.Apply(ir.Mul, n.Apply(ir.Tanh, z[2]), n.Apply(ir.Logistic, z[0]))
		if memory = n.Apply(ir.Add, added, n.Apply(ir.Mul, n.Apply(ir.Logistic, z[1]), memory)); clip != ir.Unbounded() {
			memory = n.Apply(clip, memory)
		}
		h = n.Apply(ir.Mul, n.Apply(ir.Logistic, z[3]), n.Apply(ir.Tanh, memory))
		outputs = append(outputs, h)
	}
	return n.Concat(0, append(outputs, memory)...)
}

// kerasLSTM has one layer for all gates.
func (n *net) kerasLSTM(x id, units int) id {
	features := n.Dim(x, 2)
	fed, carried, bias := n.filter(features, 4*units, features), n.filter(units, 4*units, units), n.weight(1, 4*units)
	return n.lstm(x, units, ir.Unbounded(), func(step int, h id) (gates [4]id) {
		z := n.Apply(ir.Add, n.Apply(ir.FullyConnected{}, n.At(x, 0, step), fed), n.Apply(ir.FullyConnected{}, h, carried))
		z = n.Apply(ir.Add, z, bias)
		for gate, place := range []int{3, 0, 1, 2} {
			gates[gate] = n.Slice(z, 1, place*units, (place+1)*units)
		}
		return gates
	})
}

// gatewiseLSTM has layers for each gate, as the fused operator does.
func (n *net) gatewiseLSTM(x id, units int) id {
	var fed, carried [4]id
	for gate := range fed {
		fed[gate], carried[gate] = n.dense(x, units), n.filter(units, units, units)
	}
	return n.lstm(x, units, ir.Clamp{Min: -0.4, Max: 0.5}, func(step int, h id) (gates [4]id) {
		for gate := range gates {
			gates[gate] = n.Apply(ir.Add, n.At(fed[gate], 0, step), n.Apply(ir.FullyConnected{}, h, carried[gate]))
		}
		return gates
	})
}

func (n *net) rowMeans(x id) id {
	return n.Apply(ir.Reduce{To: ir.Mean, Axes: []int{-1}, KeepDims: true}, x)
}

func (n *net) rootMeanSquare(x id) id {
	return n.Apply(ir.Sqrt, n.Offset(n.rowMeans(n.Square(x)), 1e-3))
}

// kerasNorm is a layer normalisation in the form that the converter gives it.
func (n *net) kerasNorm(x id, shift func(mean, factor, offset id) id) id {
	mean, width := n.rowMeans(x), n.Shape(x).Last()
	factor := n.Apply(ir.Mul, n.Apply(ir.Div, n.Scalar(1), n.rootMeanSquare(n.Apply(ir.Sub, x, mean))), n.weight(1, width))
	return n.Apply(ir.Add, n.Apply(ir.Mul, x, factor), shift(mean, factor, n.weight(1, width)))
}

// attention takes queries, keys and values [1, length, heads, width].
func (n *net) attention(queries, keys, values id, mask id) id {
	scores := n.Scale(n.Apply(ir.MatMul{}, n.Transpose(queries, 0, 2, 1, 3), n.Transpose(keys, 0, 2, 3, 1)), 0.3)
	if mask != ir.None {
		scores = n.Apply(ir.Add, scores, mask)
	}
	return n.Transpose(n.Apply(ir.MatMul{}, n.Apply(ir.Softmax{Beta: 1}, scores), n.Transpose(values, 0, 2, 1, 3)), 0, 2, 1, 3)
}

// condensedCases are the rows of TestOps for what ir.Condense finds, and for what only looks like it.
func condensedCases() []opCase {
	cases := []opCase{
		{name: "lstm", uses: "CellGrad", build: func(n *net) id { return n.kerasLSTM(n.x(9, 1, 14), 21) }},
		{name: "lstm of many rows", uses: "CellGrad", build: func(n *net) id { return n.kerasLSTM(n.x(3, 31, 3), 19) }},
		{name: "lstm gate by gate", uses: "CellGrad", build: func(n *net) id { return n.gatewiseLSTM(n.x(5, 2, 4), 18) }},
		{name: "a derived filter after a clamp", build: func(n *net) id {
			x := n.relu(n.dense(n.x(2, 5), 6))
			filter := n.Concat(0, n.filter(6, 2, 6), n.filter(6, 4, 6))
			return n.Apply(ir.FullyConnected{}, n.Apply(ir.FullyConnected{}, x, filter), filter)
		}},
		{name: "layer norm", uses: "NormalizeGrad", build: func(n *net) id { return n.Normalize(n.x(2, 40, 67), 1e-3, 2) }},
		{name: "layer norm, folded", uses: "NormalizeGrad", build: func(n *net) id {
			return n.kerasNorm(n.x(3, 21), func(mean, factor, offset id) id {
				return n.Apply(ir.Add, n.Apply(ir.Mul, n.Scale(mean, -1), factor), offset)
			})
		}},
		{name: "layer norm, folded by subtracting", uses: "NormalizeGrad", build: func(n *net) id {
			return n.kerasNorm(n.x(3, 21), func(mean, factor, offset id) id { return n.Apply(ir.Sub, offset, n.Apply(ir.Mul, factor, mean)) })
		}},
		{name: "layer norm with the wrong sign", build: func(n *net) id {
			return n.kerasNorm(n.x(3, 21), func(mean, factor, offset id) id { return n.Apply(ir.Add, offset, n.Apply(ir.Mul, factor, mean)) })
		}},
		{name: "rms norm", uses: "NormalizeGrad", build: func(n *net) id { x := n.x(4, 33); return n.Apply(ir.Div, x, n.rootMeanSquare(x)) }},
		{name: "norm by the rows' deviations down the columns", build: func(n *net) id {
			x := n.x(5, 5)
			return n.Apply(ir.Div, x, n.Reshape(n.rootMeanSquare(x), ir.Shape{5}))
		}},
		{name: "norm of columns", build: func(n *net) id { return n.Normalize(n.x(5, 5), 1e-3, 0) }},
		{name: "attention", uses: "AttentionGrad", build: func(n *net) id {
			return n.attention(n.x(1, 37, 4, 18), n.x(1, 70, 4, 18), n.x(1, 70, 4, 5), ir.None)
		}},
		{name: "masked attention", uses: "AttentionGrad", build: func(n *net) id {
			return n.attention(n.x(1, 4, 2, 3), n.x(1, 7, 2, 3), n.x(1, 7, 2, 17), n.Input("mask", ir.Shape{7}))
		}},
		{name: "attention with learned queries and offsets", uses: "AttentionGrad", build: func(n *net) id {
			return n.attention(n.weight(1, 2, 4, 2, 3), n.x(2, 7, 2, 3), n.Input("v", ir.Shape{2, 7, 2, 6}), n.weight(1, 2, 4, 7))
		}},
		{name: "attention turned about", uses: "AttentionGrad", build: func(n *net) id {
			scores := n.Transpose(n.Apply(ir.MatMul{TransposeA: true}, n.x(6, 5, 19), n.x(6, 5, 33)), 0, 2, 1)
			weights := n.Reshape(n.Apply(ir.Softmax{Beta: 1}, n.Reshape(scores, ir.Shape{3, 2, 33, 19})), ir.Shape{2, 3, 33, 19})
			return n.Transpose(n.Apply(ir.MatMul{TransposeB: true}, weights, n.x(2, 3, 4, 19)), 1, 3, 0, 2)
		}},
		{name: "attention over the queries", build: func(n *net) id {
			weights := n.Apply(ir.Softmax{Beta: 1}, n.Apply(ir.MatMul{}, n.x(2, 6, 3), n.x(2, 3, 6)))
			return n.Apply(ir.MatMul{TransposeA: true}, weights, n.x(2, 6, 4))
		}},
		{name: "attention whose scores broadcast", build: func(n *net) id {
			scores := n.Apply(ir.Add, n.Apply(ir.MatMul{}, n.x(2, 1, 3), n.x(2, 3, 6)), n.x(5, 6))
			return n.Apply(ir.MatMul{}, n.Apply(ir.Softmax{Beta: 1}, scores), n.x(2, 6, 4))
		}},
	}
	for _, order := range [][]int{{0, 2, 1}, {1, 0, 2}, {1, 2, 0}, {2, 0, 1}, {2, 1, 0}} {
		cases = append(cases, opCase{name: fmt.Sprint("matmul between transposes ", order), build: func(n *net) id {
			turned := func(shape ...int) id {
				source := make([]int, 3)
				for axis, from := range order {
					source[from] = shape[axis]
				}
				return n.Transpose(n.x(source...), order...)
			}
			return n.Transpose(n.Apply(ir.MatMul{TransposeA: true}, turned(3, 17, 20), turned(3, 17, 35)), order...)
		}})
	}
	return cases
}

func countOps(g *ir.Graph, name string) int {
	return len(slices.DeleteFunc(slices.Clone(g.Nodes), func(node ir.Node) bool { return node.Op.Name() != name }))
}

func TestAttentionNeedsNoTransposes(t *testing.T) {
	n := newNet(1)
	n.Outputs = []id{n.attention(n.x(1, 4, 2, 3), n.x(1, 7, 2, 3), n.x(1, 7, 2, 5), ir.None)}
	require.Zero(t, countOps(plainSetup.compile(t, n, train.MSE, n.weights).Graph.Graph, "Transpose"))
}

func TestAttentionThatDoesNotTrainKeepsNoSoftmax(t *testing.T) {
	n := newNet(1)
	x := n.Input("x", ir.Shape{1, 50, 3, 4})
	n.Outputs = []id{n.dense(n.attention(x, x, x, ir.None), 2)}
	batch := n.samples(3)
	for _, s := range setups {
		plan := s.compile(t, n, train.MSE, n.weights)
		require.Less(t, plan.Memory[ir.Host].Arena, int64(s.MicroBatch*3*50*50))
		newOracle(n, train.MSE, batch).check(t, runPlan(t, plan, batch), "")
	}
}

func TestRecurrentStepsShareTheirWeightGradients(t *testing.T) {
	const steps = 24
	n := newNet(1)
	n.Outputs = []id{n.kerasLSTM(n.Input("x", ir.Shape{steps, 1, 16}), 32)}
	g := setups[1].compile(t, n, train.MSE, n.weights).Graph
	writers := 0
	for _, node := range g.Nodes {
		if node.Op.Name() == "FullyConnectedGrad" && node.Out[1] != ir.None {
			writers++
		}
	}
	require.Equal(t, 6, writers, "two for each filter, and one for its first step, whose state is a constant")
	require.Equal(t, steps, countOps(g.Graph, "Cell"))
	require.Zero(t, countOps(g.Graph, "Logistic"))
}

func TestATrainedEpsilonIsNotCondensed(t *testing.T) {
	n := newNet(1)
	x, epsilon := n.x(2, 9), n.Scalar(0.5)
	n.Outputs = []id{n.Apply(ir.Div, x, n.Apply(ir.Sqrt, n.Apply(ir.Add, n.rowMeans(n.Square(x)), epsilon)))}
	n.weights = append(n.weights, epsilon)
	batch := n.samples(2)
	newOracle(n, train.MSE, batch).check(t, runPlan(t, plainSetup.compile(t, n, train.MSE, n.weights), batch), "")
}
