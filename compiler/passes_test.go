package compiler_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/hone/hone/backend"
	"github.com/hone/hone/backend/builtin"
	cpu "github.com/hone/hone/backend/train"
	"github.com/hone/hone/compiler"
	"github.com/hone/hone/ir"
	"github.com/hone/hone/ir/irtest"
	"github.com/hone/hone/ir/train"
)

// sketch builds a small graph. Its weights are zeros, as no test of a pass runs it.
type sketch struct {
	*ir.Builder
	weights []ir.OperandID
}

func newSketch() *sketch { return &sketch{Builder: ir.NewBuilder(&ir.Graph{})} }

func (s *sketch) weight(shape ...int) ir.OperandID {
	id := s.Weight("", shape, make([]float32, ir.Shape(shape).Size()))
	s.weights = append(s.weights, id)
	return id
}

func (s *sketch) dense(x ir.OperandID, units int) ir.OperandID {
	return s.Apply(ir.FullyConnected{}, x, s.weight(units, s.Shape(x).Last()))
}

// inference returns the graph that computes y, with no loss.
func (s *sketch) inference(t *testing.T, y ir.OperandID) *train.TrainableGraph {
	s.Outputs = []ir.OperandID{y}
	require.NoError(t, s.Err())
	return &train.TrainableGraph{Graph: s.Graph, Loss: ir.None, SampleWeight: ir.None}
}

// training returns the graph that fits y to a target with the given weights.
func (s *sketch) training(t *testing.T, y ir.OperandID, trainable ...ir.OperandID) *train.TrainableGraph {
	g, err := train.New(s.inference(t, y).Graph, []train.Loss{train.MSE}, trainable)
	require.NoError(t, err)
	return g
}

// portableOptions gives the same plans on every processor. The backends in first come before the CPU's.
func portableOptions(t *testing.T, first ...backend.Backend) compiler.Options {
	portable, err := cpu.New("portable")
	require.NoError(t, err)
	return compiler.Options{Backends: append(first, portable, builtin.Backend{}), Batch: 2, Threads: 1, Verify: true}
}

var oneAtATime = compiler.Strategy{MicroBatch: 1, Arenas: 1, Shards: 1}

// graphAfter returns the graph as a pass leaves it.
func graphAfter(t *testing.T, pass string, g *train.TrainableGraph, first ...backend.Backend) string {
	plan, err := compiler.CompileThrough(pass, g, portableOptions(t, first...), oneAtATime)
	require.NoError(t, err)
	return plan.Graph.String()
}

// requireText compares text with a literal that starts on a line of its own.
func requireText(t *testing.T, want, got string) {
	t.Helper()
	require.Equal(t, strings.TrimPrefix(want, "\n"), got)
}

// backwardOf returns the lines of a printed graph's backward pass.
func backwardOf(text string) string {
	_, backward, _ := strings.Cut(text, "backward:\n")
	backward, _, _ = strings.Cut(backward, "output ")
	return backward
}

func TestPruneDropsWhatNoResultNeeds(t *testing.T) {
	s := newSketch()
	x := s.Input("x", ir.Shape{1, 4})
	s.Apply(ir.Exp, s.dense(x, 3))
	requireText(t, `
input %0 "x" [1,4]
%4 [1,4] = Tanh(%0)
output %4
`, graphAfter(t, "prune", s.inference(t, s.Apply(ir.Tanh, x))))
}

func TestFuseMergesAResidualAndAClampIntoTheLayerAndItsGradient(t *testing.T) {
	s := newSketch()
	x := s.Apply(ir.Relu(), s.dense(s.Input("x", ir.Shape{1, 4}), 3))
	y := s.Apply(ir.Relu(), s.Apply(ir.Add, x, s.dense(x, 3)))
	requireText(t, `
input %0 "x" [1,4]
weight %1 [3,4]
weight %4 [3,3]
fed %8 "target" [1,3]
const %12 [] = [0.33333334]
fed %15 "sample weight" []
const %19 [] = [2]
%3 [1,3] = FusedLayer{Layer:FullyConnected Clamp:{Max:+Inf}}(%0, %1, _, _)
%7 [1,3] = FusedLayer{Layer:FullyConnected Clamp:{Max:+Inf}}(%3, %4, _, %3)
loss:
%9 [1,3] = Sub(%7, %8)
%11 [1,1] = Dot{To:2}(%9, %9)
%13 [1,1] = Mul(%11, %12)
%14 [] = Reshape{Shape:[]}(%13)
backward:
%16 [1,1] = Reshape{Shape:[1,1]}(%15)
%17 [1,1] = Mul(%16, %12)
%18 [1,3] = Broadcast{Shape:[1,3]}(%17)
%20 [1,3] = Mul(%18, %19)
%21 [1,3] = Mul(%20, %9)
%22 [1,3] = ClampGrad{Range:{Max:+Inf}}(%21, %7)
%26 [1,3], %24 [3,3] summed, _ = LayerGrad{Layer:FullyConnected Gate:{Max:+Inf}}(%3, %4, %22, %22)
_, %27 [3,4] summed, _ = LayerGrad{Layer:FullyConnected}(%0, %1, %26)
output %7
`, graphAfter(t, "fuse", s.training(t, y, s.weights...)))
}

func TestFuseLeavesALayerWithTwoReaders(t *testing.T) {
	s := newSketch()
	x := s.dense(s.Input("x", ir.Shape{1, 4}), 3)
	y := s.Apply(ir.Sub, x, s.Apply(ir.Relu(), x))
	requireText(t, `
input %0 "x" [1,4]
weight %1 [3,4]
%2 [1,3] = FullyConnected(%0, %1)
%3 [1,3] = Clamp{Max:+Inf}(%2)
%4 [1,3] = Sub(%2, %3)
output %4
`, graphAfter(t, "fuse", s.inference(t, y)))
}

func TestFuseAddsNothingAfterAClamp(t *testing.T) {
	s := newSketch()
	x := s.Input("x", ir.Shape{1, 4})
	y := s.Apply(ir.Add, x, s.Apply(ir.Relu(), s.dense(x, 4)))
	requireText(t, `
input %0 "x" [1,4]
weight %1 [4,4]
%3 [1,4] = FusedLayer{Layer:FullyConnected Clamp:{Max:+Inf}}(%0, %1, _, _)
%4 [1,4] = Add(%0, %3)
output %4
`, graphAfter(t, "fuse", s.inference(t, y)))
}

func TestFuseMakesDotProductsAndDropsBroadcasts(t *testing.T) {
	s := newSketch()
	x := s.Input("x", ir.Shape{2, 4})
	squares := s.Apply(ir.Sum{From: 1, To: 2}, s.Apply(ir.Mul, x, x))
	y := s.Apply(ir.Div, x, s.Apply(ir.Broadcast{Shape: ir.Shape{2, 4}}, squares))
	requireText(t, `
input %0 "x" [2,4]
%2 [2,1] = Dot{From:1 To:2}(%0, %0)
%4 [2,4] = Div(%0, %2)
output %4
`, graphAfter(t, "fuse", s.inference(t, y)))
}

func TestWeightGradientsAreBatchedAcrossTimeSteps(t *testing.T) {
	s := newSketch()
	state := s.Input("x", ir.Shape{1, 32})
	filter := s.weight(32, 32)
	for range 3 {
		state = s.Apply(ir.FullyConnected{}, state, filter)
	}
	requireText(t, `
%13 [1,1] = Reshape{Shape:[1,1]}(%12)
%14 [1,1] = Mul(%13, %9)
%15 [1,32] = Broadcast{Shape:[1,32]}(%14)
%17 [1,32] = Mul(%15, %16)
%18 [1,32] = Mul(%17, %6)
%19 [1,32], _, _ = LayerGrad{Layer:FullyConnected}(%3, %1, %18)
%21 [1,32], _, _ = LayerGrad{Layer:FullyConnected}(%2, %1, %19)
%22 [3,32] = Concat(%3, %2, %0)
%23 [3,32] = Concat(%18, %19, %21)
_, %20 [32,32] summed, _ = LayerGrad{Layer:FullyConnected}(%22, %1, %23)
`, backwardOf(graphAfter(t, "batch weight gradients", s.training(t, state, filter))))
}

// tanhDevice is a backend that takes only ir.Tanh, on a device of its own. It cannot be run.
type tanhDevice struct {
	backend.Backend
	device backend.DeviceContext
}

func (*tanhDevice) Name() string                            { return "npu" }
func (d *tanhDevice) Device() *backend.DeviceContext        { return &d.device }
func (*tanhDevice) Supports(_ *ir.Graph, node ir.Node) bool { return node.Op == ir.Tanh }
func (*tanhDevice) Needs(*ir.Graph, ir.Node) backend.Needs  { return backend.Needs{} }

func newTanhDevice() *tanhDevice { return &tanhDevice{device: backend.DeviceContext{Place: "npu"}} }

func TestPlaceCopiesOnlyBetweenDevices(t *testing.T) {
	s := newSketch()
	x := s.dense(s.Input("x", ir.Shape{1, 4}), 3)
	y := s.Apply(ir.Exp, s.Apply(ir.Tanh, s.Apply(ir.Tanh, x)))
	requireText(t, `
input %0 "x" [1,4]
weight %1 [3,4] as panelLayout
%2 [1,3] = FullyConnected/direct(%0, %1, _, _)
%6 [1,3] on npu = Copy(%2)
%3 [1,3] on npu = Tanh(%6)
%4 [1,3] on npu = Tanh(%3)
%7 [1,3] = Copy(%4)
%5 [1,3] = Exp(%7)
output %5
`, graphAfter(t, "place", s.inference(t, y), newTanhDevice()))
}

func TestRecomputeClonesForwardNodesIntoTheBackwardPass(t *testing.T) {
	s := newSketch()
	y := s.Apply(ir.Add, s.Input("x", ir.Shape{8}), s.weight(8))
	for range 5 {
		y = s.Apply(ir.Tanh, y)
	}
	strategy := oneAtATime
	strategy.CheckpointSegments = 2
	plan, err := compiler.CompileThrough("recompute", s.training(t, y, s.weights...), portableOptions(t), strategy)
	require.NoError(t, err)
	requireText(t, `
%16 [1] = Reshape{Shape:[1]}(%15)
%17 [1] = Mul(%16, %12)
%18 [8] = Broadcast{Shape:[8]}(%17)
%20 [8] = Mul(%18, %19)
%21 [8] = Mul(%20, %9)
%22 [8] = TanhGrad(%21, %7)
%23 [8] = TanhGrad(%22, %6)
%24 [8] = TanhGrad(%23, %5)
%25 [8] = TanhGrad(%24, %4)
%28 [8] = Add(%0, %1)
%29 [8] = Tanh(%28)
%26 [8] = TanhGrad(%25, %29)
%27 [8] summed = Accumulate(%26)
`, backwardOf(plan.Graph.String()))
}

func TestCheapResultsAreRestoredOnlyWhereThatSavesMuch(t *testing.T) {
	for width, wantsSwishes := range map[int]int{8: 1, 1 << 20: 2} {
		s := newSketch()
		y := s.Apply(ir.Swish, s.Apply(ir.Add, s.Input("x", ir.Shape{1, width}), s.weight(width)))
		y = s.Apply(ir.Tanh, s.dense(s.Concat(1, y, y), 1))
		plan, err := compiler.CompileThrough("recompute", s.training(t, y, s.weights...), portableOptions(t), oneAtATime)
		require.NoError(t, err)
		require.Equal(t, wantsSwishes, irtest.CountOps(plan.Graph.Graph, "Swish"))
		require.Equal(t, wantsSwishes, irtest.CountOps(plan.Graph.Graph, "Concat"))
		require.Equal(t, 1, irtest.CountOps(plan.Graph.Graph, "Tanh"), "its input is not kept")
	}
}

func TestPlanHasSectionsAndSlots(t *testing.T) {
	s := newSketch()
	frozen := s.dense(s.Input("x", ir.Shape{1, 4}), 20)
	y := s.dense(s.Apply(ir.Tanh, s.dense(frozen, 6)), 3)
	options := portableOptions(t)
	options.Threads = 2
	strategy := compiler.Strategy{MicroBatch: 1, Arenas: 2, Shards: 2}
	plan, err := compiler.CompileWith(s.training(t, y, s.weights[1:]...), options, strategy)
	require.NoError(t, err)
	require.Equal(t, []ir.OperandID{frozen}, plan.Frontier)
	requireText(t, `
micro-batch 1, arenas 2, shards 2
weight repacking:
  %26 = cpu.FlipFilter(%6) level 0
frozen backbone:
  %2 = cpu.FullyConnected(%0, %1, _, _)
forward:
  %4 = cpu.FullyConnected(%2, %3, _, _)
  %5 = cpu.Tanh(%4)
  %7 = cpu.FullyConnected(%5, %6, _, _)
loss:
  %9 = cpu.Sub(%7, %8)
  %11 = cpu.Dot(%9, %9)
  %13 = cpu.Mul(%11, %12)
  %14 = builtin.Reshape(%13)
backward:
  %16 = builtin.Reshape(%15)
  %17 = cpu.Mul(%16, %12)
  %18 = cpu.Broadcast(%17)
  %20 = cpu.Mul(%18, %19)
  %21 = cpu.Mul(%20, %9)
  %22, %23, _ = cpu.FullyConnectedGrad(%5, %26, %21, _)
  %24 = cpu.TanhGrad(%22, %5)
  _, %25, _ = cpu.FullyConnectedGrad(%2, _, %24, _)
memory: state 2496, arena 512, scratch 4096
  %0 [1,4] arena 0+64
  %1 [20,4] state 0+320
  %2 [1,20] arena 64+128
  %3 [6,20] state 320+512
  %4 [1,6] arena 0+64
  %5 [1,6] arena 0+64
  %6 [3,6] state 832+128
  %7 [1,3] arena 192+64
  %8 [1,3] arena 256+64
  %9 [1,3] arena 320+64
  %11 [1,1] arena 384+64
  %12 [] state 960+64
  %13 [1,1] arena 384+64
  %14 [] arena 384+64
  %15 [] arena 448+64
  %16 [1,1] arena 448+64
  %17 [1,1] arena 448+64
  %18 [1,3] arena 192+64
  %19 [] state 1024+64
  %20 [1,3] arena 192+64
  %21 [1,3] arena 192+64
  %22 [1,6] arena 256+64
  %23 [3,6] state 1088+256 sharded
  %24 [1,6] arena 256+64
  %25 [6,20] state 1344+1024 sharded
  %26 [3,6] state 2368+128
`, plan.String())
}

func TestPlanShowsTheMemoryOfEachDevice(t *testing.T) {
	s := newSketch()
	y := s.Apply(ir.Exp, s.Apply(ir.Tanh, s.Input("x", ir.Shape{4})))
	plan, err := compiler.CompileWith(s.inference(t, y), portableOptions(t, newTanhDevice()), oneAtATime)
	require.NoError(t, err)
	requireText(t, `
micro-batch 1, arenas 1, shards 1
frozen backbone:
  %3 = builtin.Copy(%0)
  %1 = npu.Tanh(%3)
  %4 = builtin.Copy(%1)
  %2 = cpu.Exp(%4)
memory: state 0, arena 64, scratch 4096
  %0 [4] arena 0+64
  %2 [4] arena 0+64
  %4 [4] arena 0+64
memory on npu: state 0, arena 128
  %1 [4] arena 64+64
  %3 [4] arena 0+64
`, plan.String())
}

func TestOnlyATableWithFewRowsInUseIsSparse(t *testing.T) {
	// A batch looks up 2 * 3 rows.
	for rows, sparse := range map[int]bool{23: false, 24: true} {
		s := newSketch()
		table := s.weight(rows, 4)
		y := s.Apply(ir.Gather{}, table, s.Input("tokens", ir.Shape{3}))
		plan, err := compiler.CompileWith(s.training(t, y, table), portableOptions(t), oneAtATime)
		require.NoError(t, err)
		require.Equal(t, sparse, plan.Slots[plan.Graph.Weights[0].Grad].Sparse, "%d rows", rows)
	}
}

// carelessDevice lowers each of its nodes to one that reads its own output.
type carelessDevice struct{ *tanhDevice }

func (carelessDevice) Lowering(backend.Workload) func(*ir.Builder, ir.Node) {
	return func(b *ir.Builder, node ir.Node) { b.Emit(node.Op, node.Out, node.Out...) }
}

func TestVerifyNamesThePassThatBrokeTheGraph(t *testing.T) {
	s := newSketch()
	g := s.inference(t, s.Apply(ir.Tanh, s.Input("x", ir.Shape{4})))
	_, err := compiler.CompileWith(g, portableOptions(t, carelessDevice{newTanhDevice()}), oneAtATime)
	require.ErrorContains(t, err, "after lower: node 0")
}
