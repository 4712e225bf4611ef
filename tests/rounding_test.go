package tests

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/hone/hone"
	"github.com/hone/hone/internal/modeltest"
	"github.com/hone/hone/ir"
)

// Updates of less than half a level are all rounded away, and the bias must then do their work.
func TestBiasesMakeUpForRoundedFilters(t *testing.T) {
	window := map[string]any{"padding": "SAME", "stride_h": 1, "stride_w": 1}
	image := []int{1, 3, 3, 2}
	for op, shape := range map[string][]int{
		"FULLY_CONNECTED": {2, 18}, "CONV_2D": {2, 3, 3, 2}, "DEPTHWISE_CONV_2D": {1, 3, 3, 2}, "TRANSPOSE_CONV": {2, 3, 3, 2},
	} {
		t.Run(op, func(t *testing.T) {
			var m modeltest.Model
			levels := make([]float32, ir.Shape(shape).Size())
			levels[0] = 127
			filter := m.Add(modeltest.Tensor{Name: "w", Type: "int8", Shape: shape, Data: levels, Scales: []float32{1}})
			x, bias := m.Input("x", image...), m.Add(modeltest.Tensor{Name: "b", Shape: []int{2}, Data: []float32{1, 2}})
			ints := func(values ...float32) int {
				return m.Add(modeltest.Tensor{Type: "int32", Shape: []int{len(values)}, Data: values})
			}
			switch op {
			case "FULLY_CONNECTED":
				m.Output(m.Op(op, nil, x, filter, bias))
			case "TRANSPOSE_CONV":
				m.Output(m.Op("MEAN", nil, m.Op(op, window, ints(1, 3, 3, 2), filter, x, bias), ints(1, 2)))
			default:
				m.Output(m.Op("MEAN", nil, m.Op(op, window, x, filter, bias), ints(1, 2)))
			}
			inputs := [][]float32{slices.Repeat([]float32{1, 3}, 9)}
			// The convolutions' biases are frozen.
			trainer := newTrainer(t, m.Bytes(t), hone.Config{Optimizer: hone.Adam, Loss: hone.MSE, LearningRate: 0.1, Train: []string{"all", "match:^w$"}[len(shape)/4]})
			targets := [][]float32{{-50, 50}}
			before := must(trainer.Step(inputs, targets))(t)
			saved := newTrainer(t, must(trainer.Bytes())(t), hone.Config{Optimizer: hone.Adam, Loss: hone.MSE})
			require.Equal(t, levels, must(saved.Weight("w"))(t))
			unrounded := must(trainer.Step(inputs, targets))(t)
			require.Less(t, unrounded, 0.99*before)
			require.InEpsilon(t, unrounded, must(saved.Step(inputs, targets))(t), 1e-5)
		})
	}
}
