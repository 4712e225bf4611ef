package model_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hone/hone/internal/modeltest"
	"github.com/hone/hone/ir"
	"github.com/hone/hone/tflite/internal/filetest"
)

func TestNarrowMatricesStayInTheFile(t *testing.T) {
	for name, c := range filetest.StorageCases() {
		data := c.Model().Bytes(t)
		_, graph := filetest.Load(t, data)
		filter := graph.Operands[graph.Constants[0].Operand]
		if c.Filter.Sparsity != nil || name == "float64" {
			assert.Nil(t, filter.Stored, name)
			continue
		}
		require.Nil(t, filter.Data, name)
		clear(data)
		assert.Equal(t, make([]byte, len(filter.Stored.Bytes)), filter.Stored.Bytes, name)
	}
}

func TestHowLayersRoundTheirInputs(t *testing.T) {
	window := modeltest.Options{"stride_w": 1, "stride_h": 1}
	asymmetric := modeltest.Options{"asymmetric_quantize_inputs": true}
	type scales = []float32
	for name, c := range map[string]struct {
		op, through, input string
		options            modeltest.Options
		x, filter          dims
		scales             scales
		want               ir.InputRounding
	}{
		"dense":        {"FULLY_CONNECTED", "", "", nil, dims{1, 2}, dims{2, 2}, scales{1, 2}, ir.Symmetric},
		"its option":   {"FULLY_CONNECTED", "", "", asymmetric, dims{1, 2}, dims{2, 2}, scales{1}, ir.Asymmetric},
		"int8 input":   {"FULLY_CONNECTED", "", "int8", nil, dims{1, 2}, dims{2, 2}, scales{1}, ir.Unrounded},
		"int16 input":  {"FULLY_CONNECTED", "", "int16", nil, dims{1, 2}, dims{2, 2}, scales{1}, ir.Unrounded},
		"weights only": {"FULLY_CONNECTED", "DEQUANTIZE", "", nil, dims{1, 2}, dims{2, 2}, scales{1}, ir.Unrounded},
		"product":      {"BATCH_MATMUL", "", "", asymmetric, dims{1, 2}, dims{2, 2}, scales{1}, ir.Asymmetric},
		"equal scales": {"CONV_2D", "", "", window, dims{1, 1, 1, 2}, dims{2, 1, 1, 2}, scales{1, 1}, ir.Symmetric},
		"per channel":  {"CONV_2D", "", "", window, dims{1, 1, 1, 2}, dims{2, 1, 1, 2}, scales{1, 2}, ir.Asymmetric},
		"groups":       {"CONV_2D", "", "", window, dims{1, 1, 1, 4}, dims{2, 1, 1, 2}, scales{1}, ir.Asymmetric},
		"depthwise": {
			"DEPTHWISE_CONV_2D", "", "", window, dims{1, 1, 1, 4}, dims{1, 1, 1, 4}, scales{1}, ir.Asymmetric},
	} {
		var m modeltest.Model
		x := m.Input("x", c.x...)
		if c.input != "" {
			m.As(x, c.input, 1, 0)
		}
		filter := m.Add(modeltest.Tensor{Type: "int8", Shape: c.filter, Data: filetest.Ramp(4), Scales: c.scales})
		if c.through != "" {
			filter = m.Op(c.through, nil, filter)
		}
		m.Output(m.Op(c.op, c.options, x, filter))
		_, graph := filetest.Load(t, m.Bytes(t))
		assert.Equal(t, c.want, graph.Operands[graph.Constants[0].Operand].Stored.Inputs, name)
	}
}
