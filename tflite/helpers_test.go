package tflite_test

import (
	"flag"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/hone/hone"
	"github.com/hone/hone/backend"
	"github.com/hone/hone/backend/builtin"
	cpu "github.com/hone/hone/backend/train"
	"github.com/hone/hone/exec"
	"github.com/hone/hone/internal/modeltest"
	"github.com/hone/hone/ir"
	"github.com/hone/hone/tflite"
)

type (
	model   = modeltest.Model
	options = modeltest.Options
	tensor  = modeltest.Tensor
	dims    = []int
	// values holds constants by name.
	values = map[string][]float32
)

func TestMain(m *testing.M) {
	if err := flag.Set("rapid.seed", "1"); err != nil { // unless the command line gives another
		panic(err)
	}
	m.Run()
}

func fold(g *ir.Graph) ([][]float32, error) {
	portable, err := cpu.New("portable")
	if err != nil {
		return nil, err
	}
	return exec.Fold(g, []backend.Backend{portable, builtin.Backend{}})
}

// tryLoad returns the error of Parse, or of Import, or of the first output.
func tryLoad(data []byte, signature string) (*tflite.File, *tflite.Graph, error) {
	file, err := tflite.Parse(data)
	if err != nil {
		return nil, nil, err
	}
	graph, err := file.Import(tflite.Options{Signature: signature, Fold: fold})
	if err != nil {
		return file, nil, err
	}
	return file, graph, graph.Out[0].Err
}

func load(t require.TestingT, data []byte) (*tflite.File, *tflite.Graph) {
	file, graph, err := tryLoad(data, "")
	require.NoError(t, err)
	return file, graph
}

func loadError(data []byte) error {
	_, _, err := tryLoad(data, "")
	return err
}

func weightsOf(graph *tflite.Graph) values {
	weights := values{}
	for _, c := range graph.Constants {
		if c.Layer != tflite.NoLayer {
			weights[c.Name] = slices.Clone(graph.Operands[c.Operand].Data)
		}
	}
	return weights
}

// tune saves changed weights, and returns the new file with all the weights that it loads with.
func tune(t require.TestingT, data []byte, changes values) ([]byte, values) {
	before := slices.Clone(data)
	file, _ := load(t, data)
	saved, err := file.Save(tflite.Changes{Values: changes})
	require.NoError(t, err)
	require.True(t, slices.Equal(before, data), "the source changed")
	_, graph := load(t, saved)
	return saved, weightsOf(graph)
}

// predict runs a model through the public API.
func predict(t *testing.T, m *model, config hone.Config, inputs ...[]float32) ([][]float32, []hone.Tensor, error) {
	opened, err := hone.OpenBytes(m.Bytes(t))
	require.NoError(t, err)
	trainer, err := hone.NewTrainer(opened, config)
	if err != nil {
		return nil, nil, err
	}
	defer trainer.Close()
	outputs, err := trainer.Predict(inputs)
	return outputs, trainer.Outputs(), err
}

func ramp(size int) []float32 {
	data := make([]float32, size)
	for i := range data {
		data[i] = float32(i + 1)
	}
	return data
}

// These write tensors briefly: floats of a shape, a vector, a scalar and a ramp; then int32 likewise.
func floats(shape dims, data ...float32) tensor { return tensor{Shape: shape, Data: data} }
func vec(data ...float32) tensor                { return floats(dims{len(data)}, data...) }
func scalar(x float32) tensor                   { return floats(nil, x) }
func counting(shape ...int) tensor              { return floats(shape, ramp(ir.Shape(shape).Size())...) }
func ints(data ...float32) tensor               { return typed("int32", vec(data...)) }
func integer(x float32) tensor                  { return typed("int32", scalar(x)) }
func pairs(data ...float32) tensor              { return typed("int32", floats(dims{len(data) / 2, 2}, data...)) }
func truths(data ...float32) tensor             { return typed("bool", vec(data...)) }

func typed(name string, t tensor) tensor {
	t.Type = name
	return t
}

func named(name string, t tensor) tensor {
	t.Name = name
	return t
}

func fused(name string) options { return options{"fused_activation": name} }

// denseChain has one FULLY_CONNECTED for each filter, of two inputs and two outputs, all with the given bias.
func denseChain(bias []float32, filters ...tensor) *model {
	m := &model{}
	x, b := m.Input("x", 1, 2), modeltest.Absent
	if bias != nil {
		b = m.Constant("b", dims{2}, bias...)
	}
	for _, filter := range filters {
		filter.Shape = dims{2, 2}
		x = m.Op("FULLY_CONNECTED", nil, x, m.Add(filter), b)
	}
	m.Output(x)
	return m
}

// awkwardModel has everything that makes saving move bytes.
func awkwardModel(outside bool) *model {
	m := denseChain([]float32{0, 0},
		tensor{Name: "a", Data: ramp(4), Buffer: "ab"},
		tensor{Name: "c", Data: ramp(4), Buffer: "ab"},
		tensor{Name: "p", Type: "int8", Data: []float32{127, 1, -127, 2}, Scales: []float32{1, 2}},
		tensor{Name: "q", Type: "int8", Data: []float32{127, 3, -127, 4}, Scales: []float32{1, 2}})
	m.Metadata = map[string]string{"note": "ab"}
	m.Files = map[string]string{"labels.txt": "cat\ndog\n", "vocabulary.txt": "a\n"}
	m.OutsideBuffers, m.ShareVectors, m.FutureField = outside, true, "from the future"
	return m
}
