package tflite_test

import (
	"math"
	"testing"

	flatbuffers "github.com/google/flatbuffers/go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hone/hone/ir"
	"github.com/hone/hone/tflite"
	"github.com/hone/hone/tflite/schema"
)

// integerModel is a dense layer, a reshape, a second layer and a softmax. The layers' biases may be one tensor.
func integerModel(typeName string, sharedBias []float32) *model {
	m := &model{}
	biasType := map[string]string{"int8": "int32", "int16": "int64"}[typeName]
	bias := func(name string, data ...float32) int {
		return m.Add(tensor{Name: name, Type: biasType, Shape: dims{2}, Data: data, Scales: []float32{0.5, 1}})
	}
	dense := func(x int, name string, bias int) int {
		filter := tensor{Name: name, Type: "int8", Shape: dims{2, 2}, Data: []float32{127, 0, 0, 127}, Scales: []float32{1, 2}}
		return m.As(m.Op("FULLY_CONNECTED", nil, x, m.Add(filter), bias), typeName, 0.5, 0)
	}
	biases := []int{bias("b", 2, 2), bias("c", 4, 4)}
	if sharedBias != nil {
		m.Tensors[biases[0]].Data, biases[1] = sharedBias, biases[0]
	}
	x := dense(m.As(m.Input("x", 1, 2), typeName, 0.5, 0), "v", biases[0])
	x = dense(m.As(m.Op("RESHAPE", nil, x, m.Add(ints(1, 2))), typeName, 0.5, 0), "w", biases[1])
	m.Output(m.As(m.Op("SOFTMAX", options{"beta": 1}, x), typeName, 1.0/256, -128))
	return m
}

// The ranges of an integerModel.
const (
	inputRange = iota
	hiddenRange
	logitsRange
	outputRange
)

// scalesAt reads the scales of one of an operator's inputs with the stock library.
func scalesAt(data []byte, operator, input int) (scales []float32) {
	graph := stockRoot(data).element(schema.ModelSubgraphs, 0)
	op := graph.element(schema.SubgraphOperators, operator)
	t := graph.element(schema.SubgraphTensors, int(op.GetInt32(op.Vector(op.field(schema.OperatorInputs))+flatbuffers.UOffsetT(4*input))))
	q := stockTable{&flatbuffers.Table{Bytes: data, Pos: t.Indirect(t.Pos + t.field(schema.TensorQuantization))}}
	for i := range q.VectorLen(q.field(schema.QuantizationScale)) {
		scales = append(scales, q.GetFloat32(q.Vector(q.field(schema.QuantizationScale))+flatbuffers.UOffsetT(4*i)))
	}
	return scales
}

// requantized saves changes to an integerModel, and checks what its kernels require.
func requantized(t *testing.T, m *model, changes tflite.Changes) *tflite.Graph {
	file, _ := load(t, m.Bytes(t))
	saved, err := file.Save(changes)
	require.NoError(t, err)
	for _, layer := range []int{0, 2} {
		input, filter := scalesAt(saved, layer, 0)[0], scalesAt(saved, layer, 1)
		assert.InEpsilonSlice(t, []float32{input * filter[0], input * filter[1]}, scalesAt(saved, layer, 2), 1e-6)
	}
	assert.Equal(t, scalesAt(saved, 1, 0), scalesAt(saved, 2, 0), "across the reshape")
	_, graph := load(t, saved)
	return graph
}

func TestRangesAreGroupedByWhatKernelsRequire(t *testing.T) {
	_, graph := load(t, integerModel("int8", nil).Bytes(t))
	half := ir.Clamp{Min: -64, Max: 63.5}
	assert.Equal(t, []tflite.Range{
		{Name: "x", Bounds: half, Step: 0.5, Fixed: true},
		{Name: "FULLY_CONNECTED_0", Bounds: half, Step: 0.5},
		{Name: "FULLY_CONNECTED_2", Bounds: half, Step: 0.5},
		{Name: "SOFTMAX_3", Bounds: ir.Clamp{Max: 255.0 / 256}, Step: 1.0 / 256, Fixed: true, Output: true},
	}, graph.Ranges)

	// Two layers' results go into an operator, and the input is one more range.
	for _, c := range []struct {
		op            string
		scale         float32
		ranges, fixed int
	}{{"CONCATENATION", 1, 2, 1}, {"MAXIMUM", 1, 2, 1}, {"CONCATENATION", 2, 3, 1}, {"ADD", 1, 4, 1}, {"CUSTOM:Mine", 1, 4, 4}} {
		var m model
		x := m.As(m.Input("x", 2), "int8", 1, 0)
		a, b := m.As(m.Op("EXP", nil, x), "int8", 1, 0), m.As(m.Op("EXP", nil, x), "int8", c.scale, 0)
		m.Output(x, m.As(m.Op(c.op, nil, a, b), "int8", 1, 0))
		_, graph := load(t, m.Bytes(t))
		fixed := 0
		for _, r := range graph.Ranges {
			fixed += map[bool]int{true: 1}[r.Fixed]
		}
		assert.Equal(t, []int{c.ranges, c.fixed}, []int{len(graph.Ranges), fixed}, c.op)
	}
}

func TestOnlyFreeRangesMove(t *testing.T) {
	wide := ir.Clamp{Min: -10, Max: 500}
	graph := requantized(t, integerModel("int8", nil), tflite.Changes{Ranges: map[int]ir.Clamp{inputRange: wide, hiddenRange: wide, outputRange: wide}})
	assert.Equal(t, wide, graph.Ranges[hiddenRange].Bounds)
	assert.Equal(t, []float32{0.5, 2, 0.5, 1.0 / 256}, []float32{graph.Ranges[0].Step, graph.Ranges[1].Step, graph.Ranges[2].Step, graph.Ranges[3].Step})
	assert.Equal(t, []float32{2, 4}, weightsOf(graph)["c"], "the bias keeps its values")

	graph = requantized(t, integerModel("int16", nil), tflite.Changes{Ranges: map[int]ir.Clamp{logitsRange: {Min: -10, Max: 40000}}})
	assert.Equal(t, ir.Clamp{Min: -65536, Max: 65534}, graph.Ranges[logitsRange].Bounds, "symmetric, and by a power of two")

	file, _ := load(t, integerModel("int8", nil).Bytes(t))
	_, err := file.Save(tflite.Changes{Ranges: map[int]ir.Clamp{hiddenRange: {Max: float32(math.Inf(1))}}})
	assert.ErrorContains(t, err, "cannot have the range")
}

func TestBiasesFollowTheirLayers(t *testing.T) {
	small := []float32{31.75, 0, 0, 63.5}
	for name, c := range map[string]struct {
		typeName string
		shared   []float32
		changes  values
		want     [2][]float32
	}{
		"a filter shrinks":     {"int8", nil, values{"v": small}, [2][]float32{{1, 2}, {2, 4}}},
		"a bias trains":        {"int8", nil, values{"c": {3.2, -7.4}}, [2][]float32{{1, 2}, {3, -7}}},
		"64 bits":              {"int16", nil, values{"v": small, "b": {1e12, 0.25}}, [2][]float32{{1e12, 0.25}, {2, 4}}},
		"a dead channel":       {"int8", nil, values{"v": {1e-12, 0, 0, 254}, "b": {1024, 2}}, [2][]float32{{1024, 2}, {2, 4}}},
		"tied, at two scales":  {"int8", []float32{2, 3}, values{"w": small}, [2][]float32{{1, 3}, {1, 3}}},
		"de-duplicated":        {"int8", []float32{0, 0}, values{"b@2": {5, 6}}, [2][]float32{{0, 0}, {5, 6}}},
		"de-duplicated, still": {"int8", []float32{0, 0}, values{"v": small}, [2][]float32{{0, 0}, {0, 0}}},
	} {
		t.Run(name, func(t *testing.T) {
			weights := layerValues(requantized(t, integerModel(c.typeName, c.shared), tflite.Changes{Values: c.changes}))
			require.Len(t, weights, 4)
			assert.Equal(t, c.want, [2][]float32{weights[1], weights[3]})
		})
	}
}
