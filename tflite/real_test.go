package tflite_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hone/hone/internal/modeltest"
	"github.com/hone/hone/tflite"
)

// mustImport names real models that have only supported operators and types.
var mustImport = []string{
	"hand_keypoint_mlp", "kws_dscnn_dr", "mbv2_035_96_embedder", "mnist_cnn_f32", "mobilenet_v2_random",
	"resnet8_cifar_f32", "resnet_large_cifar_f32", "sine_f32", "toycar_ae_f32", "vww_mbv1_f32",
}

func TestRealModels(t *testing.T) {
	paths, err := filepath.Glob(modeltest.Shared(t, "*", "*.tflite"))
	require.NoError(t, err)
	var imported []string
	for _, path := range paths {
		name := filepath.Base(path[:len(path)-len(".tflite")])
		t.Run(name, func(t *testing.T) {
			data, err := os.ReadFile(path)
			require.NoError(t, err)
			file, err := tflite.Parse(data)
			require.NoError(t, err)
			summary := file.Summary()
			assert.NotEmpty(t, summary.Ops)
			assert.NotEmpty(t, summary.Inputs)
			assert.Empty(t, summary.StaleShapes)

			graph, err := file.Graph()
			if err != nil {
				if _, lacksOps := errors.AsType[*tflite.UnsupportedOpsError](err); !lacksOps {
					assert.Regexp(t, `tensor \d+.* not supported yet`, err.Error())
				}
				return
			}
			imported = append(imported, name)
			weights := weightsOf(graph)
			assert.Len(t, summary.WeightTypes, len(weights))
			saved, _ := tune(t, data, weights)
			assert.True(t, bytes.Equal(data, saved))

			for _, w := range weights {
				for i := range w {
					w[i] *= -2 // exact in int8 too
				}
			}
			_, reloaded := tune(t, data, weights)
			for name, w := range weights {
				assert.InDeltaSlice(t, w[:min(len(w), 500)], reloaded[name][:min(len(w), 500)], 1e-5, name)
			}
		})
	}
	assert.Empty(t, slices.DeleteFunc(slices.Clone(mustImport), func(name string) bool { return slices.Contains(imported, name) }))
}

func TestOnertGraphs(t *testing.T) {
	text, err := os.ReadFile(modeltest.Shared(t, "onert", "cases.json"))
	require.NoError(t, err)
	var all struct {
		Cases []struct {
			Name  string
			Graph model
		}
	}
	require.NoError(t, json.Unmarshal(text, &all))
	require.NotEmpty(t, all.Cases)
	for _, c := range all.Cases {
		t.Run(c.Name, func(t *testing.T) {
			file, _ := load(t, c.Graph.Bytes(t))
			assert.Empty(t, file.Summary().StaleShapes)
		})
	}
}
