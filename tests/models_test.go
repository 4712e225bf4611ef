package tests

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/hone/hone"
	"github.com/hone/hone/dataset"
	"github.com/hone/hone/internal/modeltest"
	"github.com/hone/hone/tflite"
)

// oneStep trains once on all the data, with gradients that can be worked out on paper.
var oneStep = hone.Config{Optimizer: hone.SGD, LearningRate: 0.01, Loss: hone.MSE, Epochs: 1, NoValidation: true}

func samplesNamed(name string, shape []int, values ...float32) dataset.Array {
	return dataset.Array{Name: name, Shape: shape, Floats: values}
}

// doubled multiplies each of x's elements by the weight "w", which is 2.
func doubled(m *modeltest.Model, x int) int {
	return m.Op("FULLY_CONNECTED", nil, x, m.Constant("w", []int{1, 1}, 2))
}

// firstOutputs lists the first output of all samples.
func firstOutputs(t *testing.T, trainer *hone.Trainer, data dataset.Dataset) (all []float32) {
	require.NoError(t, trainer.PredictEach(t.Context(), data, func(_ int, outputs [][]float32) error {
		all = append(all, outputs[0]...)
		return nil
	}))
	return all
}

func requireWeight(t *testing.T, want float32, trainer *hone.Trainer) {
	t.Helper()
	require.InDeltaSlice(t, []float32{want}, must(trainer.Weight("w"))(t), 1e-6)
}

func TestADynamicDimensionComesFromTheData(t *testing.T) {
	m := &modeltest.Model{}
	x := m.Input("x", 1, 1, 1)
	m.Tensors[x].Signature = []int{-1, -1, 1}
	m.Output(m.Op("RESHAPE", nil, doubled(m, x), m.As(m.Op("SHAPE", nil, x), "int32", 0, 0)))
	trainer, _ := fit(t, m.Bytes(t), oneStep, arrays(t, samplesNamed("x", []int{1, 2, 1}, 1, 3), samplesNamed("y", []int{1, 2}, 0, 0)))
	requireWeight(t, 1.8, trainer) // the gradient is the mean of 4 x²
	require.InDeltaSlice(t, []float32{1.8, 3.6, 5.4}, firstOutputs(t, trainer, arrays(t, samplesNamed("x", []int{1, 3}, 1, 2, 3))), 1e-5)

	trainer = newTrainer(t, m.Bytes(t), hone.Config{InputShapes: [][]int{{1, 4, 1}}})
	require.Equal(t, []int{1, 4, 1}, trainer.Outputs()[0].Shape)
	_, err := trainer.OutputsFor(arrays(t, samplesNamed("x", []int{1, 3, 2}, 1, 2, 3, 4, 5, 6)))
	require.ErrorContains(t, err, `samples of shape [3,2], but input "x" has shape [-1,-1,1]`)
}

func TestABakedBatchTakesSingleRows(t *testing.T) {
	m := &modeltest.Model{}
	m.Output(m.Op("RESHAPE", nil, doubled(m, m.Input("x", 4, 2, 1)), m.Ints([]int{2}, 4, 2)))
	trainer := newTrainer(t, m.Bytes(t), hone.Config{})
	for _, shape := range [][]int{{4, 2, 1}, {1, 4, 2, 1}} {
		require.Equal(t, []float32{2, 4, 6, 8, 10, 12, 14, 16}, firstOutputs(t, trainer, arrays(t, samplesNamed("x", shape, 1, 2, 3, 4, 5, 6, 7, 8))))
	}
}

func TestSignaturesShareWhatTrains(t *testing.T) {
	var graphs [2]modeltest.Model
	for i, op := range []string{"ABS", "NEG"} {
		g := &graphs[i]
		filter := g.Add(modeltest.Tensor{Name: op, Shape: []int{1, 2}, Data: []float32{1, 2}, Buffer: "one"})
		g.Output(g.Op(op, nil, g.Op("FULLY_CONNECTED", nil, g.Input("x", 1, 2), filter)))
	}
	graphs[0].Subgraphs, graphs[0].Signatures = graphs[1:], map[string]int{"plus": 0, "minus": 1}
	config, x := oneStep, samplesNamed("in0", []int{1, 2}, 1, 0)
	config.Signature = "minus"
	trainer, _ := fit(t, graphs[0].Bytes(t), config, arrays(t, x, samplesNamed("out0", []int{1, 1}, -6)))
	for signature, want := range map[string]float32{"minus": -1.1, "plus": 1.1, "": 1.1} {
		tuned := newTrainer(t, must(trainer.Bytes())(t), hone.Config{Signature: signature})
		require.InDeltaSlice(t, []float32{want}, firstOutputs(t, tuned, arrays(t, x)), 1e-6)
	}
	_, err := hone.NewTrainer(must(hone.OpenBytes(graphs[0].Bytes(t)))(t), hone.Config{Signature: "times"})
	require.ErrorIs(t, err, hone.ErrConfig)
}

func TestAnInnerTensorTakesTheLoss(t *testing.T) {
	data := arrays(t, samplesNamed("x", []int{1, 1}, 1), samplesNamed("y", []int{1, 1}, 7))
	for _, tail := range []string{"FLOOR", "CUSTOM:Mine"} {
		m := &modeltest.Model{}
		m.Output(m.Op(tail, nil, doubled(m, m.Input("x", 1, 1))))
		trainer, err := hone.NewTrainer(must(hone.OpenBytes(m.Bytes(t)))(t), oneStep)
		if err == nil {
			_, err = trainer.Fit(t.Context(), data)
			require.NoError(t, trainer.Close())
		}
		require.ErrorContains(t, err, "--output FULLY_CONNECTED_0")
		for _, name := range []string{"FULLY_CONNECTED_0", "2"} {
			config := oneStep
			config.Outputs = []string{name}
			trainer, _ := fit(t, m.Bytes(t), config, data)
			requireWeight(t, 2.1, trainer)
			require.Equal(t, 1, must(tflite.Parse(must(trainer.Bytes())(t)))(t).Summary().Ops[tail])
		}
	}
}

func TestSequencesRunThroughAStreamingModel(t *testing.T) {
	m := runningSum()
	x := samplesNamed("x", []int{2, 3, 1}, 1, 1, 1, 1, 1, 1)
	require.Equal(t, []float32{2, 4, 6, 2, 4, 6}, firstOutputs(t, newTrainer(t, m.Bytes(t), oneStep), arrays(t, x)))

	// With a target of 0, the gradient at step n is 4 n².
	trainer, _ := fit(t, m.Bytes(t), oneStep, arrays(t, x, samplesNamed("y", []int{2, 3, 1}, 0, 0, 0, 0, 0, 0)))
	requireWeight(t, 2-0.01*(4+16+36)/3.0, trainer)
	trainer, _ = fit(t, m.Bytes(t), oneStep, arrays(t, x, samplesNamed("y", []int{2, 1}, 0, 0)))
	requireWeight(t, 2-0.01*36, trainer)
}

func TestAQuantizedInputTakesStoredOrRealValues(t *testing.T) {
	m := &modeltest.Model{}
	m.Output(m.Op("DEQUANTIZE", nil, m.As(m.Input("x", 1, 2), "uint8", 0.125, 8)))
	trainer := newTrainer(t, m.Bytes(t), hone.Config{})
	header := "\x93NUMPY\x01\x00\x3c\x00{'descr': '|u1', 'fortran_order': False, 'shape': (1, 2), }\n"
	path := filepath.Join(t.TempDir(), "x.npy")
	require.NoError(t, os.WriteFile(path, append([]byte(header), 0, 200), 0o600))
	stored := must(dataset.Open(path))(t)
	defer stored.Close()
	require.Equal(t, []float32{-1, 24}, firstOutputs(t, trainer, stored))
	require.Equal(t, []float32{0.25, 24}, firstOutputs(t, trainer, arrays(t, samplesNamed("x", []int{1, 2}, 0.3, 24))))
	require.Equal(t, []float32{0, 24}, firstOutputs(t, trainer, arrays(t, dataset.Array{Name: "x", Shape: []int{1, 2}, Ints: []int{0, 24}})))

	_, err := trainer.Predict([][]float32{{0, 100, 20, 255}})
	require.ErrorContains(t, err, `input "x" is quantized to the range -1 to 30.88, but the data runs from 0 to 255`)
}

func TestAnEmbeddingUpdatesTheRowsThatItLooksUp(t *testing.T) {
	const width = 3
	start := newNet(1).uniform(1000*width, -1, 1)
	// A table of four rows is swept whole, and one of a thousand goes row by row.
	train := func(rows int, config hone.Config) []float32 {
		m := &modeltest.Model{}
		table := m.Constant("table", []int{rows, width}, start[:rows*width]...)
		m.Output(m.Op("GATHER", nil, table, m.As(m.Input("x", 2), "int32", 0, 0)))
		trainer := newTrainer(t, m.Bytes(t), config)
		for _, batch := range [][]float32{{0, 2, 2, 2}, {3, 0, 3, 0}, {2, 2}} {
			must(trainer.Step([][]float32{batch}, [][]float32{slices.Repeat([]float32{1}, len(batch)*width)}))(t)
		}
		return must(trainer.Weight("table"))(t)
	}
	config := hone.Config{Optimizer: hone.SGD, LearningRate: 0.5, BatchSize: 2}
	require.InDeltaSlice(t, train(4, config), train(1000, config)[:4*width], 1e-6)

	config.Optimizer, config.WeightDecay = hone.AdamW, 0.1
	trained := train(1000, config)
	for row := range 1000 {
		require.Equal(t, row == 1 || row > 3, slices.Equal(start[row*width:][:width], trained[row*width:][:width]), "row %d", row)
	}
}
