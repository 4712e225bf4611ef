package tflite_test

import (
	"encoding/binary"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"sync"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hone/hone/internal/modeltest"
	"github.com/hone/hone/ir"
	"github.com/hone/hone/tflite"
)

func TestInputsAndOutputsKeepOrderAndNames(t *testing.T) {
	var m model
	a, b := m.Input("a", 1, 2), m.Input("b", 1, 1)
	sum := m.Op("ADD", fused("RELU"), a, b)
	m.Output(m.Op("MUL", nil, sum, rampConstant(&m, "scale", 2)), sum)
	m.Inputs = []int{b, a}
	_, graph := load(t, m.Bytes(t))
	var names []string
	for _, id := range slices.Concat(graph.Inputs, graph.Outputs) {
		names = append(names, graph.Operands[id].Name)
	}
	assert.Equal(t, []string{"b", "a", "MUL_1", "ADD_0"}, names)
	assert.Empty(t, weightsOf(graph))
}

func TestWeightNamesAreUnique(t *testing.T) {
	w := tensor{Name: "w", Data: ramp(4)}
	_, graph := load(t, denseChain(nil, w, w, tensor{Data: ramp(4)}).Bytes(t))
	assert.ElementsMatch(t, []string{"w", "w#3", "tensor_5"}, slices.Collect(maps.Keys(weightsOf(graph))))
}

func TestTiedWeightsAreOneOperand(t *testing.T) {
	var m model
	x, w, b := m.Input("x", 1, 2), rampConstant(&m, "w", 2, 2), m.Constant("b", []int{2}, 0, 0)
	x = m.Op("ADD", nil, x, w) // a use as a plain constant comes first
	m.Output(m.Op("FULLY_CONNECTED", nil, m.Op("FULLY_CONNECTED", nil, x, w, b), w, b))
	_, graph := load(t, m.Bytes(t))
	assert.Equal(t, values{"w": ramp(4), "b": {0, 0}}, weightsOf(graph))
	assert.Equal(t, graph.Nodes[1].In[1:], graph.Nodes[2].In[1:])
	assert.Equal(t, graph.Nodes[0].In[1], graph.Nodes[1].In[1])
}

func TestOnlyZeroBiasesAreSeparated(t *testing.T) {
	u, v := tensor{Name: "u", Data: ramp(4)}, tensor{Name: "v", Data: ramp(4)}
	_, graph := load(t, denseChain([]float32{0, 0}, u, v).Bytes(t))
	assert.Equal(t, values{"u": ramp(4), "v": ramp(4), "b@0": {0, 0}, "b@1": {0, 0}}, weightsOf(graph))
	_, graph = load(t, denseChain([]float32{0, 1}, u, v).Bytes(t))
	assert.Equal(t, values{"u": ramp(4), "v": ramp(4), "b": {0, 1}}, weightsOf(graph))
}

func TestFloatsAliasTheFileWhenAligned(t *testing.T) {
	aligned := denseChain(nil, tensor{Name: "w", Data: ramp(4)}).Bytes(t)
	shifted := append([]byte{0}, aligned...)[1:]
	for _, data := range [][]byte{aligned, shifted} {
		_, graph := load(t, data)
		w := graph.Operands[graph.Nodes[0].In[1]].Data
		assert.Equal(t, ramp(4), w)
		inside := uintptr(unsafe.Pointer(&w[0]))-uintptr(unsafe.Pointer(&data[0])) < uintptr(len(data))
		assert.Equal(t, &data[0] == &aligned[0], inside)
	}
}

func TestQuantizedFiltersLoadAsFloat(t *testing.T) {
	levels := []float32{1, -2, 3, -4}
	_, graph := load(t, denseChain(nil,
		tensor{Name: "whole", Type: "int8", Data: levels, Scales: []float32{0.5}},
		tensor{Name: "legacy", Type: "uint8", Data: []float32{1, 254, 3, 252}, Scales: []float32{0.5}},
		tensor{Name: "rows", Type: "int8", Data: levels, Scales: []float32{1, 10}, QuantizedDimension: 3}).Bytes(t))
	halves := []float32{0.5, -1, 1.5, -2}
	assert.Equal(t, values{"whole": halves, "legacy": halves, "rows": {1, -2, 30, -40}}, weightsOf(graph))

	filter := tensor{Name: "w", Type: "int8", Shape: []int{1, 2, 1, 2}, Data: levels, Scales: []float32{1, 10}, QuantizedDimension: 3}
	_, graph = load(t, opCase{op: "DEPTHWISE_CONV_2D", options: window("SAME", nil), input: ir.Shape{1, 2, 2, 2},
		others: []tensor{filter}}.bytes(t))
	assert.Equal(t, values{"w": {1, -20, 3, -40}}, weightsOf(graph))
}

func TestUnsupportedOpsAreListedFirstAndOnce(t *testing.T) {
	var m model
	x := m.Add(tensor{Name: "x", Type: "int8", Shape: []int{1, 2}, Signature: []int{-1, 2}})
	m.Inputs = []int{x}
	filter := m.Add(tensor{Name: "w", Type: "int8", Shape: []int{1, 2}, Data: ramp(2)})
	x = m.Op("FULLY_CONNECTED", nil, x, filter)
	for _, op := range []string{"GELU", "CUSTOM:Mine", "ABS", "GELU"} {
		x = m.Op(op, nil, x)
	}
	m.Output(x)
	file, err := tflite.Parse(m.Bytes(t))
	require.NoError(t, err)
	_, err = file.Graph()
	var unsupported *tflite.UnsupportedOpsError
	require.ErrorAs(t, err, &unsupported)
	assert.Equal(t, []string{"ABS", "CUSTOM:Mine", "GELU"}, unsupported.Ops)
	assert.Equal(t, tflite.Summary{
		Inputs:      []tflite.TensorInfo{{Name: "x", Type: "int8", Shape: []int{1, 2}, Signature: []int{-1, 2}}},
		Outputs:     []tflite.TensorInfo{{Name: "GELU_4", Type: "float32", Shape: []int{}, Signature: []int{}}},
		Ops:         map[string]int{"FULLY_CONNECTED": 1, "GELU": 2, "ABS": 1, "CUSTOM:Mine": 1},
		WeightTypes: map[string]string{"w": "int8"},
	}, file.Summary())
}

func TestStaleShapesAreNotedNotRefused(t *testing.T) {
	var m model
	x := m.Input("x", 1, 2)
	for _, stated := range []tensor{{Shape: []int{1, 2}}, {Shape: []int{7}}, {}, {Shape: []int{1, 1}, Signature: []int{1, -1}}} {
		x = m.Op("RELU", nil, x)
		m.Tensors[x].Shape, m.Tensors[x].Signature = stated.Shape, stated.Signature
	}
	m.Output(x)
	file, graph := load(t, m.Bytes(t))
	assert.Equal(t, ir.Shape{1, 2}, graph.Shape(graph.Outputs[0]))
	assert.Equal(t, []string{"RELU_1"}, file.Summary().StaleShapes)
}

func TestBadModels(t *testing.T) {
	const x, w, y = 0, 1, 2
	quantize := func(zeroPoint int, scales ...float32) func(*model) {
		return func(m *model) {
			m.Tensors[w].Type, m.Tensors[w].Scales, m.Tensors[w].ZeroPoint = "int8", scales, zeroPoint
		}
	}
	for want, spoil := range map[string]func(*model){
		`input: tensor 0 "x" is quantized to int8`: func(m *model) { m.Tensors[x].Type, m.Tensors[x].Scales = "int8", ramp(1) },
		`"FULLY_CONNECTED_0" is int32`:             func(m *model) { m.Tensors[y].Type = "int32" },
		`"w" is float16`:                           func(m *model) { m.Tensors[w].Type = "float16" },
		`"w" is sparse`:                            func(m *model) { m.Tensors[w].Sparse = true },
		`"w" is a variable`:                        func(m *model) { m.Tensors[w].Variable, m.Tensors[w].Data = true, nil },
		`"w" has 12 bytes of data`:                 func(m *model) { m.Tensors[w].Data = ramp(3) },
		`"w" is read before`:                       func(m *model) { m.Tensors[w].Data = nil },
		`"w" is written`:                           func(m *model) { m.Operators[0].Outputs[0] = w },
		`"x" is written`:                           func(m *model) { m.Operators[0].Outputs[0] = x },
		`"w" has a zero point`:                     quantize(3, 1),
		"negative or non-finite scale":             quantize(0, float32(math.NaN())),
		"has 0 scales":                             quantize(0),
		"has 3 scales":                             quantize(0, 1, 1, 1),
		"input 1 is missing":                       func(m *model) { m.Operators[0].Inputs[1] = modeltest.Absent },
		"0 outputs":                                func(m *model) { m.Operators[0].Outputs = nil },
		"has no outputs":                           func(m *model) { m.Outputs = nil },
		"refers to tensor 9":                       func(m *model) { m.Operators[0].Inputs[0] = 9 },
		"refers to tensor -1":                      func(m *model) { m.Inputs[0] = -1 },
		"below 1":                                  func(m *model) { m.Tensors[x].Shape = []int{-1, 2} },
		"elements":                                 func(m *model) { m.Tensors[w].Shape = []int{1 << 30, 1 << 30} },
		"has rank 40":                              func(m *model) { m.Tensors[y].Shape = make([]int, 40) },
	} {
		m := denseChain(nil, tensor{Name: "w", Data: ramp(4)})
		spoil(m)
		assert.ErrorContains(t, loadError(m.Bytes(t)), want)
	}
}

func TestBadFiles(t *testing.T) {
	good := awkwardModel(t, false)
	withIdentifier := func(identifier string) []byte { return slices.Concat(good[:4], []byte(identifier), good[8:]) }
	assert.ErrorContains(t, loadError(nil), "not a .tflite model")
	assert.ErrorContains(t, loadError(withIdentifier("JFIF")), "not a .tflite model")
	assert.EqualError(t, loadError(withIdentifier("CIR0")), "circle files are not supported yet")
	assert.ErrorContains(t, loadError(good[:len(good)/2]), "cut short")

	// Point the root's slot for external buffers at its list of ordinary ones.
	root := int(binary.LittleEndian.Uint32(good))
	slots := good[root-int(int32(binary.LittleEndian.Uint32(good[root:])))+4:]
	copy(slots[2*9:2*10], slots[2*4:])
	assert.ErrorContains(t, loadError(good), "external buffers")
}

func TestSharingIsBounded(t *testing.T) {
	var m model
	x := m.Input("x", 1, 512)
	for range 200 {
		x = m.Op("FULLY_CONNECTED", nil, x, m.Add(tensor{Shape: []int{512, 512}, Buffer: "one"}))
	}
	m.Tensors[1].Data = ramp(512 * 512)
	m.Output(x)
	assert.ErrorContains(t, loadError(m.Bytes(t)), "out of proportion")

	m = model{ShareVectors: true}
	inputs := slices.Repeat([]int{m.Input("x", 1)}, 5000)
	for range 200 {
		m.Output(m.Op("CONCATENATION", nil, inputs...))
	}
	assert.ErrorContains(t, loadError(m.Bytes(t)), "too many times")
}

func TestLongModel(t *testing.T) {
	var filters []tensor
	for i := range 10_000 {
		filters = append(filters, tensor{Name: fmt.Sprint("w", i), Data: ramp(4), Buffer: "one"})
	}
	data := denseChain([]float32{0, 0}, filters...).Bytes(t)
	_, graph := load(t, data)
	changes := weightsOf(graph)
	for name, w := range changes {
		w[0] = float32(strings.Count(name, "1")) + 0.5
	}
	_, reloaded := tune(t, data, changes)
	assert.Equal(t, changes, reloaded)
}

func TestConcurrentUse(t *testing.T) {
	file, err := tflite.Parse(awkwardModel(t, false))
	require.NoError(t, err)
	graphs := make([]*ir.Graph, 4)
	var group sync.WaitGroup
	for i := range graphs {
		group.Go(func() {
			file.Summary()
			graphs[i], _ = file.Graph()
			_, err := file.Save(byID(graphs[i], values{"a": {4, 3, 2, 1}}))
			assert.NoError(t, err)
		})
	}
	group.Wait()
	assert.Len(t, slices.Compact(graphs), 1)
}
