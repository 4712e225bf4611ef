package tests

import (
	"errors"
	"math"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hone/hone/backend"
	"github.com/hone/hone/backend/builtin"
	cpu "github.com/hone/hone/backend/train"
	"github.com/hone/hone/exec"
	"github.com/hone/hone/ir"
	"github.com/hone/hone/ir/train"
)

func hostBackends(t *testing.T) []backend.Backend {
	return []backend.Backend{must(cpu.New(""))(t), builtin.Backend{}}
}

// recurrence scans a tanh cell over x [steps, features] from the state h, and returns the last state and all of them.
func recurrence(b *ir.Builder, h, x, onInput, onState id) (last, all id) {
	carry, joined := b.Scan(ir.Scan{
		Carry: []id{h}, Inputs: []ir.ScanInput{{Sequence: x, Chunk: 1}}, Outputs: []ir.ScanOutput{{}},
		Body: func(carry, chunks []id) (next, results []id) {
			dense := ir.FullyConnected{}
			h := b.Apply(ir.Tanh, b.Apply(ir.Add, b.Apply(dense, chunks[0], onInput), b.Apply(dense, carry[0], onState)))
			return []id{h}, []id{h}
		},
	})
	return carry[0], joined[0]
}

func TestScanTrains(t *testing.T) {
	n := newNet(1)
	last, all := recurrence(n.Builder, n.weight(1, 1, 4), n.x(6, 3), n.weight(1, 4, 3), n.weight(0.5, 4, 4))
	n.Outputs = []id{last, all}
	require.NoError(t, n.Err())
	batch := n.samples(3)
	want := newOracle(n, train.MSE, batch)
	for _, s := range setups {
		want.check(t, runPlan(t, s.compile(t, n, train.MSE, n.weights), batch), "scan")
	}
}

// runningSums scans over 1 to 5, and gives each chunk plus those before it.
func runningSums(in ir.ScanInput, out ir.ScanOutput, carried ir.Shape) *ir.Builder {
	b := ir.NewBuilder(&ir.Graph{})
	in.Sequence = b.Numbers(ir.Shape{1, 5}, []int{1, 2, 3, 4, 5})
	carry, joined := b.Scan(ir.Scan{
		Carry: []id{b.Full(carried, 0)}, Inputs: []ir.ScanInput{in}, Outputs: []ir.ScanOutput{out},
		Body: func(carry, chunks []id) (next, results []id) {
			sum := []id{b.Apply(ir.Add, carry[0], chunks[0])}
			return sum, sum
		},
	})
	b.Outputs = []id{carry[0], joined[0]}
	return b
}

func TestScanChunks(t *testing.T) {
	for _, c := range []struct {
		chunk int
		out   ir.ScanOutput
		want  [][]float32
	}{
		{2, ir.ScanOutput{}, [][]float32{{9, 6}, {1, 2, 4, 6, 9, 6}}},
		{2, ir.ScanOutput{Axis: 1, Length: 5}, [][]float32{{9, 6}, {1, 2, 4, 6, 9}}},
		{-2, ir.ScanOutput{Axis: 1, Length: 5, Backwards: true}, [][]float32{{6, 9}, {9, 6, 8, 4, 5}}},
	} {
		b := runningSums(ir.ScanInput{Axis: 1, Chunk: c.chunk}, c.out, ir.Shape{1, 2})
		require.NoError(t, b.Err())
		require.Equal(t, c.want, must(exec.Fold(b.Graph, hostBackends(t)))(t))
	}
	for want, b := range map[string]*ir.Builder{
		"Scan: cannot take chunks of 0 along axis 1 of [1,5]": runningSums(ir.ScanInput{Axis: 1}, ir.ScanOutput{}, nil),
		"along axis 2": runningSums(ir.ScanInput{Axis: 2, Chunk: 1}, ir.ScanOutput{}, nil),
		"Scan: it carries shapes [[1]], and goes on with [[1,2]]": runningSums(ir.ScanInput{Axis: 1, Chunk: 2}, ir.ScanOutput{}, ir.Shape{1}),
		"cannot join": runningSums(ir.ScanInput{Axis: 1, Chunk: 2}, ir.ScanOutput{Axis: -1}, ir.Shape{1, 2}),
		"Crop":        runningSums(ir.ScanInput{Axis: 1, Chunk: 2}, ir.ScanOutput{Length: 9}, ir.Shape{1, 2}),
	} {
		require.ErrorContains(t, b.Err(), want)
	}
}

// streamed is recurrence with its state kept. Its inputs are the first state, x and the two filters.
type streamed struct{}

func (streamed) Name() string                      { return "Streamed" }
func (streamed) Start(_ *ir.Builder, in []id) []id { return in[:1] }

func (streamed) Infer(in []ir.Shape) ([]ir.Shape, error) {
	return []ir.Shape{{in[1][0], in[0][1]}}, nil
}

func (streamed) Step(b *ir.Builder, state, in []id) (id, []id) {
	last, all := recurrence(b, state[0], in[1], in[2], in[3])
	return all, []id{last}
}

// delay gives its input of the run before, and 7 at first.
type delay struct{}

func (delay) Name() string                                  { return "Delay" }
func (delay) Infer(in []ir.Shape) ([]ir.Shape, error)       { return in[:1], nil }
func (delay) Start(b *ir.Builder, in []id) []id             { return []id{b.Full(b.Shape(in[0]), 7)} }
func (delay) Step(_ *ir.Builder, state, in []id) (id, []id) { return state[0], in[:1] }

func streamedNet(steps int) *net {
	n := newNet(5)
	n.Outputs = []id{n.Apply(streamed{}, n.weight(1, 1, 4), n.Input("x", ir.Shape{steps, 3}), n.weight(1, 4, 3), n.weight(0.5, 4, 4))}
	return n
}

func TestRunStatesGoOnApart(t *testing.T) {
	whole := streamedNet(8)
	batch := whole.samples(6)
	want := runPlan(t, plainSetup.compile(t, whole, train.MSE, whole.weights), batch)
	require.Len(t, want.gradients, 3, "a stateful op trains, and so does its first state")

	model := must(exec.NewModel(streamedNet(2).Graph, 0, hostBackends(t), nil))(t)
	defer model.Close()
	var running sync.WaitGroup
	for sample, inputs := range batch.inputs {
		state := must(model.NewRunState())(t)
		running.Go(func() {
			for range 20 {
				got := make([]float32, 8*4)
				for run := range 4 {
					assert.NoError(t, state.Run([][]float32{inputs[0][6*run:][:6]}, [][]float32{got[8*run:][:8]}))
				}
				assert.InDeltaSlice(t, want.outputs[sample][0], got, 1e-5)
				state.Reset()
			}
			assert.NoError(t, state.Close())
		})
	}
	running.Wait()
}

func TestRunStateSurvivesFailures(t *testing.T) {
	b := ir.NewBuilder(&ir.Graph{})
	x := b.Input("x", ir.Shape{1})
	earlier := b.Apply(delay{}, b.Apply(delay{}, x))
	b.Outputs = []id{b.Apply(ir.Require{Message: "negative"}, earlier, b.Apply(ir.Less, x, b.Scalar(0)))}
	model := must(exec.NewModel(b.Graph, 0, hostBackends(t), nil))(t)
	state, got := must(model.NewRunState())(t), make([]float32, 4)
	for i := range got {
		require.NoError(t, state.Run([][]float32{{float32(i)}}, [][]float32{got[i:][:1]}))
		require.ErrorContains(t, state.Run([][]float32{{-1}}, [][]float32{nil}), "negative")
	}
	require.Equal(t, []float32{7, 7, 0, 1}, got)
	in, out := [][]float32{{1}}, [][]float32{{0}}
	require.Zero(t, testing.AllocsPerRun(3, func() { _ = state.Run(in, out) }))

	require.ErrorContains(t, state.Run([][]float32{nil}, out), "input 0 has shape [1], which is not 0 values")
	require.ErrorContains(t, state.Run(in, nil), "1 outputs, not 0")
	require.NoError(t, model.Close())
	state.Reset()
	require.ErrorIs(t, state.Run(in, out), exec.ErrClosed)
	require.NoError(t, errors.Join(state.Close(), model.Close()))

	first := &net{Builder: b, random: newNet(0).random}
	batch := first.samples(2)
	batch.inputs = [][][]float32{{{1}}, {{2}}}
	require.Equal(t, [][][]float32{{{7}}, {{7}}}, runPlan(t, setups[1].compile(t, first, train.MSE, nil), batch).outputs)

	b.Outputs = []id{b.Apply(delay{}, b.Scalar(1))}
	_, err := exec.NewModel(b.Graph, 0, hostBackends(t), nil)
	require.ErrorContains(t, err, "Delay of [[]]: a stateful op needs an input that is not constant")
}

// sineOfProduct is sin(x * y), for inputs of one shape.
func sineOfProduct() *ir.Custom {
	return &ir.Custom{
		Code: "SineOfProduct",
		Kernel: func(c *ir.Call) error {
			for i := range c.Out {
				c.Out[i] = float32(math.Sin(float64(c.In[0][i] * c.In[1][i])))
			}
			return nil
		},
		Gradient: func(c *ir.Call, input int, dst []float32) error {
			for i := range dst {
				dst[i] += c.Grad[i] * c.In[1-input][i] * float32(math.Cos(float64(c.In[0][i]*c.In[1][i])))
			}
			return nil
		},
	}
}

// customNet applies f to two activations, to one twice, to one and a weight, and to two weights.
func customNet(f func(n *net, x, y id) id) *net {
	n := newNet(6)
	x := f(n, n.x(2, 5), n.x(2, 5))
	x = f(n, f(n, x, x), n.weight(2, 2, 5))
	n.Outputs = []id{n.Apply(ir.FullyConnected{}, x, f(n, n.weight(2, 3, 5), n.weight(2, 3, 5)))}
	return n
}

func TestCustomOpTrainsLikeItsComposition(t *testing.T) {
	op := sineOfProduct()
	custom := customNet(func(n *net, x, y id) id { return n.Apply(op, x, y) })
	composed := customNet(func(n *net, x, y id) id { return n.Apply(ir.Sin, n.Apply(ir.Mul, x, y)) })
	batch := custom.samples(5)
	want := runPlan(t, plainSetup.compile(t, composed, train.MSE, composed.weights), batch)
	renumbered := map[id][]float32{}
	for i, weight := range custom.weights {
		renumbered[weight] = want.gradients[composed.weights[i]]
	}
	want.gradients = renumbered
	for _, s := range setups {
		requireSame(t, want, runPlan(t, s.compile(t, custom, train.MSE, custom.weights), batch))
	}

	op.Gradient = nil
	_, err := train.New(custom.Graph, []train.Loss{train.MSE}, custom.weights)
	require.ErrorContains(t, err, `SineOfProduct "" has no gradient`)
}
