package hone_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/hone/hone"
	"github.com/hone/hone/internal/honetest"
	"github.com/hone/hone/internal/modeltest"
)

func partitionOf(t *testing.T, model *modeltest.Model, train string) hone.Partition {
	trainer := honetest.NewTrainer(t, model.Bytes(t), hone.Config{Train: train})
	return honetest.Must(trainer.Partition())(t)
}

// backendsOf lists the backends that run an op.
func backendsOf(parts []hone.BackendOps, op string) (names []string) {
	for _, part := range parts {
		if part.Ops[op] > 0 {
			names = append(names, part.Backend)
		}
	}
	return names
}

func TestWhatIsQuantizedAndFrozenRunsOnIntegers(t *testing.T) {
	integer, cpu := []string{"integer"}, []string{"cpu"}
	head := partitionOf(t, quantizedStripes(), "head")
	require.Equal(t, integer, backendsOf(head.Predict, "Conv2D"))
	require.Equal(t, integer, backendsOf(head.Predict, "FullyConnected"))
	require.Equal(t, []string{"builtin"}, backendsOf(head.Predict, "Convert"))
	require.Equal(t, integer, backendsOf(head.Train, "Conv2D"))
	require.Equal(t, cpu, backendsOf(head.Train, "FullyConnected"))

	require.Equal(t, cpu, backendsOf(partitionOf(t, quantizedStripes(), "all").Train, "Conv2D"))

	// The integer backend gives the gradient of the dense layer's input, and the CPU that of its bias.
	bias := partitionOf(t, quantizedStripes(), "bias")
	require.Equal(t, integer, backendsOf(bias.Train, "FullyConnected"))
	require.Equal(t, []string{"integer", "cpu"}, backendsOf(bias.Train, "FullyConnectedGrad"))

	require.Equal(t, cpu, backendsOf(partitionOf(t, honetest.Stripes(), "head").Predict, "Conv2D"))
}
