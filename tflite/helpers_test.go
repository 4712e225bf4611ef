package tflite_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/hone/hone/internal/modeltest"
	"github.com/hone/hone/ir"
	"github.com/hone/hone/tflite"
)

type (
	model   = modeltest.Model
	options = modeltest.Options
	tensor  = modeltest.Tensor
	// values holds weights by name.
	values = map[string][]float32
)

func load(t require.TestingT, data []byte) (*tflite.File, *ir.Graph) {
	file, err := tflite.Parse(data)
	require.NoError(t, err)
	graph, err := file.Graph()
	require.NoError(t, err)
	return file, graph
}

// loadError returns the error of Parse or else of Graph.
func loadError(data []byte) error {
	file, err := tflite.Parse(data)
	if err == nil {
		_, err = file.Graph()
	}
	return err
}

func weightsOf(graph *ir.Graph) values {
	weights := values{}
	for _, operand := range graph.Operands {
		if operand.Weight {
			weights[operand.Name] = slices.Clone(operand.Data)
		}
	}
	return weights
}

func byID(graph *ir.Graph, weights values) map[ir.OperandID][]float32 {
	ids := map[ir.OperandID][]float32{}
	for id, operand := range graph.Operands {
		if data, ok := weights[operand.Name]; ok && operand.Weight {
			ids[ir.OperandID(id)] = data
		}
	}
	return ids
}

// tune saves changed weights, and returns the new file with all the weights that it loads with.
func tune(t require.TestingT, data []byte, changes values) ([]byte, values) {
	before := slices.Clone(data)
	file, graph := load(t, data)
	ids := byID(graph, changes)
	require.Len(t, ids, len(changes))
	saved, err := file.Save(ids)
	require.NoError(t, err)
	require.True(t, slices.Equal(before, data), "the source changed")
	_, graph = load(t, saved)
	return saved, weightsOf(graph)
}

func ramp(size int) []float32 {
	data := make([]float32, size)
	for i := range data {
		data[i] = float32(i + 1)
	}
	return data
}

func rampConstant(m *model, name string, shape ...int) int {
	return m.Constant(name, shape, ramp(ir.Shape(shape).Size())...)
}

// denseChain has one FULLY_CONNECTED for each filter, of two inputs and two outputs, all with the given bias.
func denseChain(bias []float32, filters ...tensor) *model {
	m := &model{}
	x, b := m.Input("x", 1, 2), modeltest.Absent
	if bias != nil {
		b = m.Constant("b", []int{2}, bias...)
	}
	for _, filter := range filters {
		filter.Shape = []int{2, 2}
		x = m.Op("FULLY_CONNECTED", nil, x, m.Add(filter), b)
		m.Tensors[x].Shape = []int{1, 2}
	}
	m.Output(x)
	return m
}

// awkwardModel has everything that makes saving move bytes.
func awkwardModel(t testing.TB, outside bool) []byte {
	m := denseChain([]float32{0, 0},
		tensor{Name: "a", Data: ramp(4), Buffer: "ab"},
		tensor{Name: "c", Data: ramp(4), Buffer: "ab"},
		tensor{Name: "p", Type: "int8", Data: []float32{127, 1, -127, 2}, Scales: []float32{1, 2}},
		tensor{Name: "q", Type: "int8", Data: []float32{127, 3, -127, 4}, Scales: []float32{1, 2}})
	m.Metadata = map[string]string{"note": "ab"}
	m.Files = map[string]string{"labels.txt": "cat\ndog\n", "vocabulary.txt": "a\n"}
	m.OutsideBuffers, m.ShareVectors, m.FutureField = outside, true, "from the future"
	return m.Bytes(t)
}
