package quant

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hone/hone/backend"
	"github.com/hone/hone/backend/builtin"
	cpu "github.com/hone/hone/backend/train"
	"github.com/hone/hone/exec"
	"github.com/hone/hone/internal/modeltest"
	"github.com/hone/hone/internal/params"
	"github.com/hone/hone/ir"
	"github.com/hone/hone/tflite"
)

var inf = float32(math.Inf(1))

func span(low, high float32) ir.Clamp { return ir.Clamp{Min: low, Max: high} }

func eightBits(low, high float32) tflite.Range {
	return tflite.Range{Bounds: span(low, high), Step: (high - low) / 255}
}

// layers has four ranges: the input's, a ReLU's from 0 to 255, the logits' and a logistic's.
// It returns the two filters.
func layers(t *testing.T) (*tflite.Graph, []ir.OperandID) {
	var m modeltest.Model
	dense := func(x, zeroPoint int) int {
		filter := m.Add(modeltest.Tensor{Type: "int8", Shape: []int{1, 1}, Data: []float32{3}, Scales: []float32{1}})
		return m.As(m.Op("FULLY_CONNECTED", nil, x, filter), "int8", 1, zeroPoint)
	}
	logits := dense(dense(m.As(m.Input("x", 4, 1), "int8", 1, 0), -128), 0)
	m.Output(m.As(m.Op("LOGISTIC", nil, logits), "int8", 1.0/256, -128))
	file, err := tflite.Parse(m.Bytes(t))
	require.NoError(t, err)
	g, err := file.Import(tflite.Options{})
	require.NoError(t, err)
	return g, []ir.OperandID{g.Constants[0].Operand, g.Constants[1].Operand}
}

func TestOnlyWhatFollowsTheTrainableWeightsLosesItsRounding(t *testing.T) {
	g, filters := layers(t)
	assert.Equal(t, []bool{false, true, true, false}, liveRanges(g, filters))
	assert.Equal(t, []bool{false, false, true, false}, liveRanges(g, filters[1:]))
	remaining := func(trainable []ir.OperandID, clamps map[int]ir.Clamp) (ops []ir.Quantize) {
		graph := g.Clone()
		removeFakeQuantization(graph, g, trainable, clamps)
		for _, node := range graph.Nodes {
			if q, ok := node.Op.(ir.Quantize); ok {
				ops = append(ops, ir.Quantize{Step: q.Step, Bounds: q.Bounds})
			}
		}
		return ops
	}
	input, free := ir.Quantize{Step: 1, Bounds: span(-128, 127)}, ir.Quantize{Bounds: ir.Unbounded()}
	assert.Equal(t, []ir.Quantize{input, {Bounds: span(0, inf)}, free, free}, remaining(filters, nil))
	assert.Equal(t, []ir.Quantize{input, {Step: 1, Bounds: span(0, 255)}, {Bounds: span(-inf, 9)}, free},
		remaining(filters[1:], map[int]ir.Clamp{2: span(-inf, 9)}))
}

func TestFrozenDenseLayersAfterATrainableOneRoundAsTheyRun(t *testing.T) {
	g, filters := layers(t)
	roundings := func(trainable ...ir.OperandID) (list []ir.InputRounding) {
		graph := g.Clone()
		removeFakeQuantization(graph, g, trainable, nil)
		setInputRoundings(graph, g.Ranges, params.Trainable{Operands: trainable})
		for _, filter := range filters {
			list = append(list, graph.Operands[filter].Stored.Inputs)
		}
		return list
	}
	assert.Equal(t, []ir.InputRounding{ir.Unrounded, ir.Asymmetric}, roundings(filters[0]))
	assert.Equal(t, []ir.InputRounding{ir.Unrounded, ir.Unrounded}, roundings(filters...))
	assert.Equal(t, []ir.InputRounding{ir.Unrounded, ir.Unrounded}, roundings())

	for _, filter := range filters {
		g.Operands[filter].Stored.Inputs = ir.Symmetric
	}
	assert.Equal(t, []ir.InputRounding{ir.Unrounded, ir.Asymmetric}, roundings(filters[0]))
	assert.Equal(t, []ir.InputRounding{ir.Symmetric, ir.Unrounded}, roundings(filters[1]))
}

func TestCalibrationSeesValuesBeforeTheyAreClamped(t *testing.T) {
	g, filters := layers(t)
	observer, err := newRangeObserver(g.Clone(), g, filters, true)
	require.NoError(t, err)
	portable, err := cpu.New("portable")
	require.NoError(t, err)
	for _, sample := range [][]float32{{-2, 0, 1, 100}, {-5, -1, 1, 2}} {
		constant := observer.graph.Clone()
		for i := range constant.Operands {
			constant.Operands[i].Scope = ir.Shared
		}
		constant.Operands[g.Inputs[0]].Data = sample
		constant.Inputs = nil
		outputs, err := exec.Fold(constant, []backend.Backend{portable, builtin.Backend{}})
		require.NoError(t, err)
		require.Len(t, outputs[0], observer.graph.Shape(observer.graph.Outputs[0]).Size())
		observer.add(outputs[0])
	}
	assert.Equal(t, map[int]rangeStats{
		1: {extent: span(-15, 300), below: 3.0 / 8, above: 1.0 / 8, inner: true, samples: 2},
		2: {extent: span(0, 765), above: 1.0 / 8, logits: true, samples: 2},
	}, observer.stats())
}

func TestASaturatedModelIsRefused(t *testing.T) {
	g, filters := layers(t)
	verdict := func(samples int, inside float32) error {
		observer, err := newRangeObserver(g.Clone(), g, filters, true)
		require.NoError(t, err)
		for range samples {
			observer.add([]float32{0, 0, 0, 1 - inside, inside, 0, 0, 0, 1, 0}) // saturated logits can still train
		}
		return observer.checkSaturation(g)
	}
	require.ErrorContains(t, verdict(8, 0), "inside its quantized range, 0 to 255")
	assert.NoError(t, verdict(8, 0.25))
	assert.NoError(t, verdict(1, 0))
}

func TestTheEndsThatStayInForce(t *testing.T) {
	for name, c := range map[string]struct {
		tflite.Range
		rangeStats
		want ir.Clamp
	}{
		"none":                     {eightBits(-3, 5), rangeStats{inner: true, above: 0.001}, span(-inf, inf)},
		"a ReLU":                   {eightBits(0, 4), rangeStats{inner: true}, span(0, inf)},
		"a final ReLU":             {eightBits(0, 4), rangeStats{below: 0.3}, span(0, inf)},
		"positive results":         {eightBits(0, 4), rangeStats{}, span(-inf, inf)},
		"positive logits":          {eightBits(0, 6), rangeStats{logits: true, below: 0.3}, span(-inf, inf)},
		"negative logits":          {eightBits(-9, 0), rangeStats{logits: true, above: 0.3}, span(-inf, inf)},
		"negative features":        {eightBits(-9, 0), rangeStats{inner: true}, span(-inf, inf)},
		"a ReLU6":                  {eightBits(0, 5.99), rangeStats{}, span(0, 5.99)},
		"a ReLU from -1 to 1":      {eightBits(-1.004, 0.996), rangeStats{}, span(-1.004, 0.996)},
		"one that is relied on":    {eightBits(-3, 5), rangeStats{inner: true, above: 0.1}, span(-inf, 5)},
		"both, if it is symmetric": {eightBits(-5, 5), rangeStats{inner: true, below: 0.1}, span(-5, 5)},
		"results may grow":         {eightBits(-3, 5), rangeStats{below: 0.5, above: 0.5}, span(-inf, inf)},
	} {
		assert.Equal(t, c.want, trainingClamp(c.Range, c.rangeStats), name)
	}
}

func TestRefit(t *testing.T) {
	free, usual := ir.Unbounded(), span(-16, 32)
	for name, c := range map[string]struct {
		extent, clamp, want ir.Clamp
		samples             int
		output              bool
	}{
		"it fits":                  {span(-10, 20), free, usual, 100, false},
		"it nearly fits":           {span(-16.5, 32.5), free, usual, 100, false},
		"it has moved":             {span(-10, 50), free, span(-11, 55), 100, false},
		"it has shrunk":            {span(-5, 10), free, span(-5.5, 11), 100, false},
		"not too far":              {span(0, 0), free, span(-1, 2), 100, false},
		"few samples only widen":   {span(-10, 50), free, span(-16, 55), 8, false},
		"an output only widens":    {span(-10, 50), free, span(-16, 55), 100, true},
		"an output does not waste": {span(-5, 10), free, usual, 100, true},
		"a clamp stays":            {span(-90, 50), span(-16, inf), span(-16, 55), 100, false},
	} {
		r := eightBits(usual.Min, usual.Max)
		r.Output = c.output
		got, moved := refit(r, c.clamp, rangeStats{extent: c.extent, samples: c.samples})
		assert.InDeltaSlice(t, []float32{c.want.Min, c.want.Max}, []float32{got.Min, got.Max}, 1e-5, name)
		assert.Equal(t, c.want != usual, moved, name)
	}
}
