package writer_test

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hone/hone"
	"github.com/hone/hone/internal/modeltest"
	"github.com/hone/hone/ir"
	"github.com/hone/hone/tflite"
	"github.com/hone/hone/tflite/internal/filetest"
)

// blocks is a filter [2, 4] in blocks of 2, which has the values of blockValues.
func blocks(name, typeName string) tensor {
	return tensor{
		Name: name, Type: typeName, Shape: dims{2, 4},
		Data: []float32{7, 1, -7, 2, 3, 7, 0, -7}, Scales: []float32{1, 0.5, 2, 4},
	}
}

var (
	blockValues = []float32{7, 1, -3.5, 1, 6, 14, 0, -28}
	// The first block hardly moves, the second outgrows its scale, the third shrinks and the last stays.
	trainedBlocks = []float32{7.2, 1.6, -14, 2.9, 1.75, 0.3, 0, -28}
	savedBlocks   = []float32{7, 2, -14, 2, 1.75, 0.25, 0, -28}
)

func denseInBlocks(filter tensor) *model {
	m := &model{}
	m.Output(m.Op("FULLY_CONNECTED", nil, m.Input("x", 1, 4), m.Blockwise(filter)))
	m.Tensors[m.Outputs[0]].Shape = dims{1, 2}
	return m
}

func TestBlocksLoad(t *testing.T) {
	for _, typeName := range []string{"int4", "int8"} {
		m := denseInBlocks(blocks("w", typeName))
		for _, m.Circle = range []bool{false, true} {
			_, graph := filetest.Load(t, m.Bytes(t))
			assert.Equal(t, values{"w": blockValues}, filetest.WeightsOf(graph))
			stored := graph.Operands[graph.Constants[0].Operand].Stored
			assert.Equal(t, &ir.Quantization{Scales: []float32{1, 0.5, 2, 4}, Run: 2}, stored.Quantization)
			assert.Equal(t, ir.Asymmetric, stored.Inputs)
		}
	}
}

func TestATableInBlocksIsLookedUp(t *testing.T) {
	var m model
	m.Output(m.Op("EMBEDDING_LOOKUP", nil, m.As(m.Input("id", 1), "int32", 0, 0), m.Blockwise(blocks("w", "int4"))))
	outputs, _, err := filetest.Predict(t, &m, hone.Config{}, []float32{1})
	require.NoError(t, err)
	assert.Equal(t, blockValues[4:], outputs[0])
}

func TestBlocksAreSavedInPlace(t *testing.T) {
	data := denseInBlocks(blocks("w", "int4")).Bytes(t)
	saved, weights := filetest.Tune(t, data, values{"w": trainedBlocks})
	assert.Equal(t, savedBlocks, weights["w"])
	assert.Len(t, saved, len(data))
	untouched, _ := filetest.Tune(t, data, values{"w": blockValues})
	assert.Equal(t, data, untouched)

	file, _ := filetest.Load(t, data)
	converted, err := file.Save(tflite.Changes{Values: values{"w": trainedBlocks}, Format: tflite.Circle})
	require.NoError(t, err)
	_, graph := filetest.Load(t, converted)
	assert.Equal(t, savedBlocks, filetest.WeightsOf(graph)["w"])

	_, err = file.Save(tflite.Changes{Values: values{"w": {1e6, 0, 0, 0, 0, 0, 0, 0}}})
	assert.ErrorContains(t, err, "element 0 is 1e+06")
}

func TestNewScalesOfBlocksAreExactInBothKindsOfHalf(t *testing.T) {
	trained := []float32{1.2345, 0, 1e-3, 0, 3e-6, 0, 1e-12, 0}
	saved, weights := filetest.Tune(t, denseInBlocks(blocks("w", "int4")).Bytes(t), values{"w": trained})
	_, graph := filetest.Load(t, saved)
	for block, scale := range graph.Operands[graph.Constants[0].Operand].Stored.Quantization.Scales {
		assert.Positive(t, scale)
		assert.Zero(t, math.Float32bits(scale)&0xffff, "bfloat16 holds it")
		assert.InDelta(t, trained[2*block], weights["w"][2*block], float64(scale)/2)
	}
}

func TestAFilterKeepsTheScalesThatItSharedWithAChangedOne(t *testing.T) {
	m := denseInBlocks(blocks("w", "int4"))
	other := m.Tensors[m.Operators[0].Inputs[1]]
	other.Name = "other"
	m.Output(m.Op("FULLY_CONNECTED", nil, m.Inputs[0], m.Add(other)))
	_, weights := filetest.Tune(t, m.Bytes(t), values{"w": trainedBlocks})
	assert.Equal(t, values{"w": savedBlocks, "other": blockValues}, weights)
}

func TestOtherSignaturesFollowBlocksAndTheirScales(t *testing.T) {
	signature := func(name string) *model {
		filter := blocks(name, "int4")
		filter.Buffer = "shared"
		return denseInBlocks(filter)
	}
	m := signature("w")
	m.Subgraphs = []model{*signature("follower")}
	m.Signatures = map[string]int{"a": 0, "b": 1}
	data := m.Bytes(t)
	saved, _ := filetest.Tune(t, data, values{"w": trainedBlocks})
	_, graph, err := filetest.TryLoad(saved, "b")
	require.NoError(t, err)
	assert.Equal(t, values{"follower": savedBlocks}, filetest.WeightsOf(graph))
	assert.Len(t, saved, len(data))
}

func TestAHeadInBlocksGetsOtherClasses(t *testing.T) {
	for _, tied := range []bool{false, true} {
		m := denseInBlocks(blocks("w", "int4"))
		if tied {
			m.Op("RELU", nil, m.Operators[0].Inputs[1])
		}
		file, _ := filetest.Load(t, m.Bytes(t))
		data, err := file.WithHead("", []int{1, tflite.NewClass, 0})
		require.NoError(t, err)
		_, graph := filetest.Load(t, data)
		filter := graph.Operands[graph.Constants[0].Operand]
		assert.Equal(t, []float32{6, 14, 0, -28, 0, 0, 0, 0, 7, 1, -3.5, 1}, filter.Values())
		assert.Equal(t, 2, filter.Stored.Quantization.Run)
	}
}

func TestDamagedBlocks(t *testing.T) {
	const input, scales, filter = 0, 1, 2
	type tensors = []modeltest.Tensor
	for want, spoil := range map[string]func(tensors){
		"blocks of 0":              func(x tensors) { x[filter].Blocks.Size = 0 },
		"blocks of -2":             func(x tensors) { x[filter].Blocks.Size = -2 },
		"blocks of 3":              func(x tensors) { x[filter].Blocks.Size = 3 },
		"2 blocks and 4 scales":    func(x tensors) { x[filter].Blocks.Size = 4 },
		"tensor -1, which is no":   func(x tensors) { x[filter].Blocks.Scales = -1 },
		"tensor 99, which is no":   func(x tensors) { x[filter].Blocks.Scales = 99 },
		"tensor 0, which is no":    func(x tensors) { x[filter].Blocks.Scales = input },
		"tensor 2, which is no":    func(x tensors) { x[filter].Blocks.Scales = filter },
		"blocks with zero points":  func(x tensors) { x[filter].Blocks.ZeroPoints = scales },
		"only a dense constant":    func(x tensors) { x[filter].Type = "int16" },
		`"x" is quantized in`:      func(x tensors) { x[input].Blocks = x[filter].Blocks },
		`"w_scales" is quantized`:  func(x tensors) { x[scales].Blocks = x[filter].Blocks },
		"is not float16[1024,2]":   func(x tensors) { x[scales].Shape = dims{1024, 2} },
		"a negative or non-finite": func(x tensors) { x[scales].Data[3] = float32(math.Inf(1)) },
	} {
		m := denseInBlocks(blocks("w", "int4"))
		spoil(m.Tensors)
		assert.ErrorContains(t, filetest.LoadError(m.Bytes(t)), want)
	}
}
