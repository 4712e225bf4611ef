package exec_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/hone/hone/backend"
	"github.com/hone/hone/backend/integer"
	"github.com/hone/hone/exec"
	"github.com/hone/hone/ir"
)

func TestObserversSeeTheRealValuesOfLevels(t *testing.T) {
	b := ir.NewBuilder(&ir.Graph{})
	rounding := ir.Quantize{Step: 0.5, Bounds: ir.Clamp{Min: -64, Max: 63.5}}
	b.Source = ir.Source{Index: 0, Name: "first"}
	levels := b.Apply(rounding, b.Input("x", ir.Shape{3}))
	b.Source = ir.Source{Index: 1, Name: "second"}
	doubled := b.Apply(rounding, b.Apply(ir.Add, levels, levels))
	b.Source = ir.Source{Index: 2, Name: "third"}
	b.Outputs = []ir.OperandID{b.Apply(ir.Abs, doubled)}

	integers, err := integer.New("")
	require.NoError(t, err)
	var monitor exec.Monitor
	var first exec.Event
	monitor.Observe(func(event exec.Event) {
		if event.Kind == exec.LayerEnded && event.Source.Name == "first" {
			first = event
			first.Values = slices.Clone(event.Values)
		}
	})
	model, err := exec.NewModel(b.Graph, 0, slices.Concat([]backend.Backend{integers}, onTheCPU), &monitor)
	require.NoError(t, err)
	defer model.Close()
	state, err := model.NewRunState()
	require.NoError(t, err)
	require.NoError(t, state.Run([][]float32{{-1.1, 0.2, 100}}, [][]float32{nil}))
	require.Equal(t, "integer", first.Backend)
	require.Equal(t, []float32{-1, 0, 63.5}, first.Values)
}
