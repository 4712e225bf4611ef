package tflite_test

import (
	"bytes"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/hone/hone/tflite"
)

func FuzzParseGraphSave(f *testing.F) {
	f.Add(awkwardModel(f, false))
	f.Add(awkwardModel(f, true))
	for _, c := range opCases {
		f.Add(c.bytes(f))
	}
	f.Fuzz(func(t *testing.T, data []byte) { exercise(t, data) })
}

// Every truncation, and several values for every byte, reach more offsets than a short fuzz run does.
func TestDamagedFiles(t *testing.T) {
	for _, good := range [][]byte{awkwardModel(t, false), awkwardModel(t, true)} {
		for i, b := range good {
			exercise(t, good[:i:i])
			for _, damage := range []byte{0, 0xff, b + 4, b - 4} {
				bad := slices.Clone(good)
				bad[i] = damage
				exercise(t, bad)
			}
		}
	}
}

// exercise takes any bytes as far as they go. Whatever loads must save unchanged, and whatever
// saves with new weights must load again.
func exercise(t *testing.T, data []byte) {
	file, err := tflite.Parse(data)
	if err != nil {
		return
	}
	file.Summary()
	graph, err := file.Graph()
	if err != nil {
		return
	}
	weights := weightsOf(graph)
	saved, err := file.Save(byID(graph, weights))
	require.NoError(t, err)
	require.True(t, bytes.Equal(data, saved))

	for _, w := range weights {
		copy(w, ramp(len(w) + 1)[1:])
	}
	if saved, err = file.Save(byID(graph, weights)); err == nil {
		_, reloaded := load(t, saved)
		require.Len(t, reloaded.Nodes, len(graph.Nodes))
	}
}
