// Package filetest has what the tests of tflite and its internal packages share: small model files, and short ways
// to load, save and run them through the public API.
package filetest

import (
	"runtime"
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

// Fold computes a graph's outputs with the portable kernels, for tflite.Options.
func Fold(g *ir.Graph) ([][]float32, error) {
	portable, err := cpu.New("portable")
	if err != nil {
		return nil, err
	}
	return exec.Fold(g, []backend.Backend{portable, builtin.Backend{}})
}

// TryLoad parses and imports a file. Its error is that of Parse, or of Import, or of the first output.
func TryLoad(data []byte, signature string) (*tflite.File, *tflite.Graph, error) {
	file, err := tflite.Parse(data)
	if err != nil {
		return nil, nil, err
	}
	graph, err := file.Import(tflite.Options{Signature: signature, Fold: Fold})
	if err != nil {
		return file, nil, err
	}
	return file, graph, graph.Out[0].Err
}

// Load parses and imports a file, whose first output must be supported.
func Load(t require.TestingT, data []byte) (*tflite.File, *tflite.Graph) {
	file, graph, err := TryLoad(data, "")
	require.NoError(t, err)
	return file, graph
}

// LoadError returns the error of [TryLoad] for the default signature.
func LoadError(data []byte) error {
	_, _, err := TryLoad(data, "")
	return err
}

// WeightsOf returns a copy of each of a graph's weights, by name.
func WeightsOf(graph *tflite.Graph) map[string][]float32 {
	weights := values{}
	for _, c := range graph.Constants {
		if c.Layer != tflite.NoLayer {
			weights[c.Name] = slices.Clone(graph.Operands[c.Operand].Values())
		}
	}
	return weights
}

// Tune saves changed weights, and returns the new file with all the weights that it loads with.
func Tune(t require.TestingT, data []byte, changes map[string][]float32) ([]byte, map[string][]float32) {
	before := slices.Clone(data)
	file, _ := Load(t, data)
	saved, err := file.Save(tflite.Changes{Values: changes})
	require.NoError(t, err)
	require.True(t, slices.Equal(before, data), "the source changed")
	_, graph := Load(t, saved)
	return saved, WeightsOf(graph)
}

// Predict runs a model through the public API.
func Predict(t *testing.T, m *modeltest.Model, config hone.Config, inputs ...[]float32) ([][]float32, []hone.Tensor,
	error) {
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

// Allocated returns the bytes that work allocates.
func Allocated(work func()) float64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	work()
	runtime.ReadMemStats(&after)
	return float64(after.TotalAlloc - before.TotalAlloc)
}
