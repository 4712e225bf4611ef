package train

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/hone/hone/backend"
	"github.com/hone/hone/backend/builtin"
	"github.com/hone/hone/compiler"
	"github.com/hone/hone/ir"
	"github.com/hone/hone/ir/irtest"
	"github.com/hone/hone/ir/train"
)

// portablePlan compiles the training of all of a net's weights for the portable kernels, with one arena.
func portablePlan(t *testing.T, n *irtest.Net, threads int, lowMemory bool) *compiler.Plan {
	g, err := train.New(n.Graph, []train.Loss{train.MSE}, n.Weights)
	require.NoError(t, err)
	portable, err := New("portable")
	require.NoError(t, err)
	options := compiler.Options{Backends: []backend.Backend{portable, builtin.Backend{}}, Batch: 32, Threads: threads}
	options.Verify = true
	strategy := compiler.Strategy{MicroBatch: 8, Arenas: 1, Shards: 1, LowMemory: lowMemory}
	plan, err := compiler.CompileWith(g, options, strategy)
	require.NoError(t, err)
	return plan
}

// loweredNodes returns the nodes whose ops the backend has made.
func loweredNodes(plan *compiler.Plan) []ir.Node {
	return slices.DeleteFunc(slices.Clone(plan.Graph.Nodes), func(node ir.Node) bool {
		_, own := node.Op.(implementation)
		return !own
	})
}

// loweringCase is one layer with a gradient for its input, and the ops that it is lowered to, in the plan's order.
type loweringCase struct {
	name      string
	build     func(n *irtest.Net) ir.OperandID
	threads   int
	lowMemory bool
	want      []string
}

func (c loweringCase) plan(t *testing.T) *compiler.Plan {
	n := irtest.NewNet(1)
	n.Outputs = []ir.OperandID{c.build(n)}
	return portablePlan(t, n, max(c.threads, 1), c.lowMemory)
}

func wideConv(n *irtest.Net) ir.OperandID {
	return n.Relu(n.Conv(n.Activation(1, 16, 16, 32), irtest.Same(3, 1), 32))
}

func depthwiseOf(size int) func(n *irtest.Net) ir.OperandID {
	return func(n *irtest.Net) ir.OperandID {
		return n.Depthwise(n.Activation(1, 16, 16, 8), irtest.Same(size, 1), 1)
	}
}

var loweringCases = []loweringCase{
	{
		name: "wide convolution", build: wideConv,
		want: []string{
			"WinogradFilter", "FlipFilter", "WinogradFilter", "Conv2D/winograd{clamp:[0,+Inf]}",
			"Conv2DGrad/winograd", "WinogradFilterGrad",
		},
	},
	{
		name: "wide convolution in little memory", build: wideConv, lowMemory: true,
		want: []string{"FlipFilter", "Conv2D/direct{clamp:[0,+Inf]}", "Conv2DGrad/direct"},
	},
	{
		name:  "narrow convolution",
		build: func(n *irtest.Net) ir.OperandID { return n.Conv(n.Activation(1, 8, 37, 1), irtest.Same(7, 1), 1) },
		want: []string{
			"PackWeights", "PackWeights", "PackWeights", "Conv2D/direct", "CropRows", "PadRows",
			"Conv2DGrad/direct", "Conv2DGrad/direct", "CropRows", "PackWeightsGrad", "PackWeightsGrad",
		},
	},
	{
		name: "small depthwise window on two threads", build: depthwiseOf(3), threads: 2,
		want: []string{"DepthwiseConv2D/sliding", "DepthwiseConv2DGrad/depthwise", "SumPartials", "SumPartials"},
	},
	{
		name: "wide depthwise window", build: depthwiseOf(5),
		want: []string{"DepthwiseConv2D/sliding", "DepthwiseConv2DGrad/depthwise"},
	},
	{
		name:  "large dense layer",
		build: func(n *irtest.Net) ir.OperandID { return n.Dense(n.Activation(1, 256), 256) },
		want: []string{
			"FullyConnected/direct", "FullyConnectedGrad/direct", "FullyConnectedGradInput/transposed",
		},
	},
}

func TestLoweringPicksAnAlgorithm(t *testing.T) {
	for _, c := range loweringCases {
		var got []string
		for _, node := range loweredNodes(c.plan(t)) {
			text := node.Op.Name()
			if stringer, ok := node.Op.(fmt.Stringer); ok {
				text = stringer.String()
			}
			got = append(got, text)
		}
		require.Equal(t, c.want, got, c.name)
	}
}

func TestLoweredOpsRefuseOtherShapes(t *testing.T) {
	for _, c := range loweringCases {
		plan := c.plan(t)
		for _, node := range loweredNodes(plan) {
			shapes := plan.Graph.Shapes(node.In)
			_, err := node.Op.Infer(shapes[1:])
			require.Error(t, err, "%s: %s without an input", c.name, node.Op.Name())
			_, err = node.Op.Infer(make([]ir.Shape, len(shapes)))
			require.Error(t, err, "%s: %s with absent inputs", c.name, node.Op.Name())
			for slot, shape := range shapes {
				wrong := slices.Clone(shapes)
				wrong[slot] = ir.Shape{shape.Size() + 1}
				_, err = node.Op.Infer(wrong)
				require.Error(t, err, "%s: %s with a longer input %d", c.name, node.Op.Name(), slot)
			}
		}
	}
}
