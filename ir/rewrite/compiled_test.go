package rewrite_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/hone/hone/backend/conformance"
	"github.com/hone/hone/dtype"
	"github.com/hone/hone/ir"
	"github.com/hone/hone/ir/irtest"
	"github.com/hone/hone/ir/train"
)

// These tests look at the plans of graphs with patterns to fuse. The values and gradients of such graphs are
// checked by the cases of ir/irtest, which backend/train runs.

func TestAttentionNeedsNoTransposes(t *testing.T) {
	n := irtest.NewNet(1)
	queries := n.Activation(1, 4, 2, 3)
	keys := n.Activation(1, 7, 2, 3)
	values := n.Activation(1, 7, 2, 5)
	n.Outputs = []ir.OperandID{n.Attention(queries, keys, values, ir.None)}
	plan := conformance.Serial().Compile(t, n, train.MSE, n.Weights)
	require.Zero(t, irtest.CountOps(plan.Graph.Graph, "Transpose"))
}

func TestAttentionThatDoesNotTrainKeepsNoSoftmax(t *testing.T) {
	const length, heads = 50, 3
	n := irtest.NewNet(1)
	x := n.Input("x", ir.Shape{1, length, heads, 4})
	n.Outputs = []ir.OperandID{n.Dense(n.Attention(x, x, x, ir.None), 2)}
	batch := n.Samples(3)
	reference := irtest.NewReference(n, train.MSE, batch)
	for _, setup := range conformance.Setups() {
		plan := setup.Compile(t, n, train.MSE, n.Weights)
		require.Less(t, plan.Memory[ir.Host].Arena, dtype.Float32.Bytes(setup.MicroBatch*heads*length*length))
		require.NoError(t, reference.Check(conformance.Run(t, plan, batch)))
	}
}

func TestRecurrentStepsShareTheirWeightGradients(t *testing.T) {
	const steps = 24
	n := irtest.NewNet(1)
	n.Outputs = []ir.OperandID{n.KerasLSTM(n.Input("x", ir.Shape{steps, 1, 16}), 32)}
	g := conformance.DataParallel().Compile(t, n, train.MSE, n.Weights).Graph
	writers := 0
	for _, node := range g.Nodes {
		if node.Op.Name() == "FullyConnectedGrad" && node.Out[1] != ir.None {
			writers++
		}
	}
	require.Equal(t, 6, writers, "two for each filter, and one for its first step, whose state is a constant")
	require.Equal(t, steps, irtest.CountOps(g.Graph, "LSTMCell"))
	require.Zero(t, irtest.CountOps(g.Graph, "Logistic"))
}

func TestANormalizationWithATrainedEpsilonIsNotFused(t *testing.T) {
	n := irtest.NewNet(1)
	x := n.Activation(2, 9)
	epsilon := n.Scalar(0.5)
	n.Weights = append(n.Weights, epsilon)
	rootMeanSquare := n.Apply(ir.Sqrt, n.Apply(ir.Add, n.RowMeans(n.Square(x)), epsilon))
	n.Outputs = []ir.OperandID{n.Apply(ir.Div, x, rootMeanSquare)}
	batch := n.Samples(2)
	got := conformance.Run(t, conformance.Serial().Compile(t, n, train.MSE, n.Weights), batch)
	require.NoError(t, irtest.NewReference(n, train.MSE, batch).Check(got))
}

func TestFrozenLayersSkipCopies(t *testing.T) {
	afterPooling := func(pooledFirst bool) func(n *irtest.Net) ir.OperandID {
		return func(n *irtest.Net) ir.OperandID {
			spread := n.Apply(ir.Resize{Height: 4, Width: 5, HalfPixel: true}, n.Activation(1, 1, 1, 3))
			parts := []ir.OperandID{n.Activation(1, 4, 5, 2), spread}
			if pooledFirst {
				slices.Reverse(parts)
			}
			return n.Apply(ir.Conv2D{Window: unitStride}, n.Concat(3, parts...), n.Random(6, 1, 1, 5), n.Random(6))
		}
	}
	for _, c := range []struct {
		name, dropped string
		build         func(n *irtest.Net) ir.OperandID
	}{
		{"pooled features first", "Resample", afterPooling(true)},
		{"pooled features last", "Resample", afterPooling(false)},
		{"depth multiplier", "DepthwiseConv2D", func(n *irtest.Net) ir.OperandID {
			x := n.Activation(2, 5, 6, 1)
			return n.Apply(ir.DepthwiseConv2D{Window: unitStride}, x, n.Random(1, 3, 2, 4), n.Random(4))
		}},
	} {
		n := irtest.NewNet(1)
		n.Outputs = []ir.OperandID{c.build(n)}
		batch := n.Samples(3)
		allTrain := conformance.Serial().Compile(t, n, train.MSE, n.Weights)
		require.Positive(t, irtest.CountOps(allTrain.Graph.Graph, c.dropped), c.name)

		n.Weights = slices.Delete(n.Weights, len(n.Weights)-2, len(n.Weights)-1) // the filter
		reference := irtest.NewReference(n, train.MSE, batch)
		for _, setup := range conformance.Setups() {
			plan := setup.Compile(t, n, train.MSE, n.Weights)
			require.Zero(t, irtest.CountOps(plan.Graph.Graph, c.dropped), c.name)
			require.NoError(t, reference.Check(conformance.Run(t, plan, batch)), c.name)
		}
	}
}

// litert-torch flattens the heads for each product, and the rows for a normalization's statistics.
func TestFlattenedTransformerBlocksFuse(t *testing.T) {
	const length, heads, width = 5, 2, 3
	n := irtest.NewNet(1)
	flatHeads := func(order ...int) ir.OperandID {
		x := n.Transpose(n.Activation(1, length, heads, width), order...)
		return n.Reshape(x, n.Shape(x)[1:])
	}
	scores := n.Apply(ir.MatMul{}, flatHeads(0, 2, 1, 3), flatHeads(0, 2, 3, 1))
	weights := n.Apply(ir.Softmax{Beta: 1}, n.Apply(ir.Add, scores, n.Activation(1, 1, 1, length)))
	mixed := n.Apply(ir.MatMul{}, n.Reshape(weights, n.Shape(scores)), flatHeads(0, 2, 1, 3))
	x := n.Transpose(n.Reshape(mixed, ir.Shape{1, heads, length, width}), 0, 2, 1, 3)
	x = n.Reshape(x, ir.Shape{1, length, heads * width})

	rowMeans := func(x ir.OperandID) ir.OperandID {
		return n.Reshape(n.Apply(ir.Reduce{To: ir.Mean, Axes: []int{2}}, x), ir.Shape{length})
	}
	perRow := func(list ir.OperandID) ir.OperandID { return n.Reshape(list, ir.Shape{1, length, 1}) }
	mean := rowMeans(x)
	variance := rowMeans(n.Square(n.Apply(ir.Sub, x, perRow(mean))))
	factor := n.Apply(ir.Div, n.Scalar(1), n.Apply(ir.Sqrt, n.Offset(variance, 0.001)))
	shift := n.Apply(ir.Sub, n.Scalar(0), n.Apply(ir.Mul, factor, mean))
	n.Outputs = []ir.OperandID{n.Apply(ir.Add, n.Apply(ir.Mul, x, perRow(factor)), perRow(shift))}

	batch := n.Samples(3)
	reference := irtest.NewReference(n, train.MSE, batch)
	for _, setup := range conformance.Setups() {
		plan := setup.Compile(t, n, train.MSE, n.Weights)
		for op, present := range map[string]bool{"Attention": true, "LayerNorm": true, "Transpose": false} {
			require.Equal(t, present, irtest.CountOps(plan.Graph.Graph, op) > 0, op)
		}
		require.NoError(t, reference.Check(conformance.Run(t, plan, batch)))
	}
}

// Grouped-query attention, as it is converted from einsums: the keys are the rows of both products.
func TestAttentionWithAnInnerSoftmaxFuses(t *testing.T) {
	const heads, keys, queries, group, width = 2, 5, 4, 3, 2
	n := irtest.NewNet(1)
	scores := n.Apply(ir.MatMul{}, n.Activation(heads, keys, width), n.Activation(heads, width, queries*group))
	byQuery := n.Transpose(n.Reshape(scores, ir.Shape{heads, keys, queries, group}), 2, 0, 3, 1)
	weights := n.Apply(ir.Softmax{Beta: 1}, n.Reshape(byQuery, ir.Shape{queries, heads * group, keys}))
	byKey := n.Transpose(n.Reshape(weights, n.Shape(byQuery)), 1, 3, 0, 2)
	values := n.Activation(heads, width, keys)
	n.Outputs = []ir.OperandID{n.Apply(ir.MatMul{}, values, n.Reshape(byKey, n.Shape(scores)))}

	batch := n.Samples(3)
	reference := irtest.NewReference(n, train.MSE, batch)
	for _, setup := range conformance.Setups() {
		plan := setup.Compile(t, n, train.MSE, n.Weights)
		require.Positive(t, irtest.CountOps(plan.Graph.Graph, "Attention"))
		require.NoError(t, reference.Check(conformance.Run(t, plan, batch)))
	}
}
