package writer_test

import (
	"archive/zip"
	"bytes"
	"encoding/binary"
	"flag"
	"io/fs"
	"maps"
	"math"
	"runtime"
	"slices"
	"testing"

	flatbuffers "github.com/google/flatbuffers/go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/hone/hone/tflite"
	"github.com/hone/hone/tflite/internal/filetest"
	"github.com/hone/hone/tflite/schema"
)

// stockTable reads saved files with the stock FlatBuffers library, as a second opinion.
type stockTable struct{ *flatbuffers.Table }

func stockRoot(data []byte) stockTable {
	return stockTable{&flatbuffers.Table{Bytes: data, Pos: flatbuffers.GetUOffsetT(data)}}
}

func (s stockTable) field(slot int) flatbuffers.UOffsetT {
	return flatbuffers.UOffsetT(s.Offset(flatbuffers.VOffsetT(4 + 2*slot)))
}

func (s stockTable) element(slot, i int) stockTable {
	return stockTable{&flatbuffers.Table{Bytes: s.Bytes,
		Pos: s.Indirect(s.Vector(s.field(slot)) + flatbuffers.UOffsetT(4*i))}}
}

func (s stockTable) bytes(slot int) []byte { return s.ByteVector(s.Pos + s.field(slot)) }

// buffer returns the data of the buffer that a table names in a slot, and checks its alignment.
func (s stockTable) buffer(t require.TestingT, slot int) []byte {
	buffer := stockRoot(s.Bytes).element(schema.ModelBuffers, int(s.GetUint32(s.Pos+s.field(slot))))
	var data []byte
	if buffer.field(schema.BufferData) != 0 {
		data = buffer.bytes(schema.BufferData)
	} else {
		word := func(slot int) uint64 { return buffer.GetUint64(buffer.Pos + buffer.field(slot)) }
		data = s.Bytes[word(schema.BufferOffset):][:word(schema.BufferSize)]
	}
	require.Zero(t, (cap(s.Bytes)-cap(data))%schema.BufferAlignment)
	return data
}

func floatBytes(data []float32) []byte {
	encoded, _ := binary.Append(nil, binary.LittleEndian, data) // fails only for other types
	return encoded
}

// requireLabels checks the zip of AwkwardModel, and that its offsets count from the start of the file.
func requireLabels(t require.TestingT, data []byte) {
	archive, err := zip.NewReader(bytes.NewReader(data), int64(len(data)))
	require.NoError(t, err)
	labels, err := fs.ReadFile(archive, "labels.txt")
	require.NoError(t, err)
	require.Equal(t, "cat\ndog\n", string(labels))
	directory := int(binary.LittleEndian.Uint32(data[len(data)-6:]))
	require.Equal(t, "PK\x01\x02", string(data[directory:][:4]))
}

func TestUntrainedModelSavesIdentical(t *testing.T) {
	withNaN := filetest.DenseChain(nil, tensor{Name: "w", Data: []float32{1, 2, 3, float32(math.NaN())}}).Bytes(t)
	for _, data := range [][]byte{filetest.AwkwardModel(false).Bytes(t), filetest.AwkwardModel(true).Bytes(t),
		withNaN} {
		_, graph := filetest.Load(t, data)
		saved, _ := filetest.Tune(t, data, filetest.WeightsOf(graph))
		assert.Equal(t, data, saved)
		assert.NotSame(t, &data[0], &saved[0])
	}
}

func TestSavePatchesOnlyTheWeight(t *testing.T) {
	for _, outside := range []bool{false, true} {
		build := func(w []float32) []byte {
			m := filetest.DenseChain([]float32{1, 2}, tensor{Name: "w", Data: w})
			m.OutsideBuffers = outside
			return m.Bytes(t)
		}
		saved, _ := filetest.Tune(t, build(filetest.Ramp(4)), values{"w": {4, 3, 2, 1}})
		assert.Equal(t, build([]float32{4, 3, 2, 1}), saved)
	}
}

// Whatever is trained, in whatever order, each weight keeps its own values and everything else survives.
func TestRepeatedSaves(t *testing.T) {
	models := [][]byte{filetest.AwkwardModel(false).Bytes(t), filetest.AwkwardModel(true).Bytes(t)}
	rapid.Check(t, func(t *rapid.T) {
		data := rapid.SampledFrom(models).Draw(t, "model")
		for range rapid.IntRange(1, 4).Draw(t, "saves") {
			_, graph := filetest.Load(t, data)
			want, changes := layerValues(graph), values{}
			for i, c := range graph.Constants {
				if rapid.Bool().Draw(t, "train") {
					factor := rapid.SampledFrom([]float32{0.5, 2, -4}).Draw(t, "factor")
					for j := range want[i] { // exact in int8 too
						want[i][j] *= factor
					}
					if len(want[i]) == 2 {
						want[i][0] += float32(i)
					}
					changes[c.Name] = want[i]
				}
			}
			data, _ = filetest.Tune(t, data, changes)
			_, graph = filetest.Load(t, data)
			require.Equal(t, want, layerValues(graph))

			root := stockRoot(data)
			require.Equal(t, "from the future", string(root.bytes(schema.ModelSlots)))
			filter := root.element(schema.ModelSubgraphs, 0).element(schema.SubgraphTensors, 2)
			require.Equal(t, "from the future", string(filter.bytes(schema.TensorSlots)))
			require.Equal(t, floatBytes(want[0]), filter.buffer(t, schema.TensorBuffer))
			require.Equal(t, floatBytes(filetest.Ramp(4)),
				root.element(schema.ModelMetadata, 0).buffer(t, schema.MetadataBuffer))
			requireLabels(t, data)
		}
	})
}

// layerValues lists the weights by their place in the graph, since a bias that gets its own copy can change its name.
func layerValues(graph *tflite.Graph) (list [][]float32) {
	for _, c := range graph.Constants {
		list = append(list, slices.Clone(graph.Operands[c.Operand].Values()))
	}
	return list
}

func TestACopyOfAFloat16BiasIsFloat16(t *testing.T) {
	var m model
	half := func(name string, values tensor) int {
		return m.Op("DEQUANTIZE", nil, m.Add(filetest.Named(name, filetest.Typed("float16", values))))
	}
	x, bias := m.Input("x", 1, 2), half("b", filetest.Vec(0, 0))
	for _, name := range []string{"u", "v"} {
		x = m.Op("FULLY_CONNECTED", nil, x, half(name, filetest.Counting(2, 2)), bias)
	}
	m.Output(x)
	file, _ := filetest.Load(t, m.Bytes(t))
	data, err := file.Save(tflite.Changes{
		Values:   values{"b@2": {1, 2}, "b@4": {3, 4}},
		Format:   tflite.Circle,
		Training: &tflite.Training{Optimizer: "sgd", Loss: "mse", Reduction: "mean", Operators: []int{3, 4}},
	})
	require.NoError(t, err)

	saved, graph := filetest.Load(t, data)
	assert.Equal(t, values{"u": filetest.Ramp(4), "v": filetest.Ramp(4), "b@2": {1, 2}, "b@4": {3, 4}},
		filetest.WeightsOf(graph))
	for _, c := range graph.Constants {
		assert.Equal(t, "float16", c.Type, c.Name)
	}
	assert.Equal(t, []int{4, 5, 6}, saved.Summary().Training.Operators, "the last layer and its two DEQUANTIZEs")
}

func TestFileGrowsOnlyOnce(t *testing.T) {
	data := filetest.AwkwardModel(false).Bytes(t)
	_, graph := filetest.Load(t, data)
	weights, sizes := filetest.WeightsOf(graph), map[int]bool{}
	for range 100 {
		for _, w := range weights {
			w[0] = w[0]*1.25 + 50
		}
		data, weights = filetest.Tune(t, data, weights)
		sizes[len(data)] = true
	}
	assert.Len(t, slices.Collect(maps.Keys(sizes)), 1)
}

func TestSubgraphsThatAreNoSignatureKeepTheirWeights(t *testing.T) {
	w := tensor{Name: "w", Data: filetest.Ramp(4), Buffer: "w"}
	m := filetest.DenseChain(nil, w)
	m.Subgraphs = []model{*filetest.DenseChain(nil, w)}
	saved, weights := filetest.Tune(t, m.Bytes(t), values{"w": {4, 3, 2, 1}})
	assert.Equal(t, values{"w": {4, 3, 2, 1}}, weights)
	other := stockRoot(saved).element(schema.ModelSubgraphs, 1).element(schema.SubgraphTensors, 1)
	assert.Equal(t, floatBytes(filetest.Ramp(4)), other.buffer(t, schema.TensorBuffer))
}

func TestAConcatenatedZipSurvives(t *testing.T) {
	var archive bytes.Buffer
	writer := zip.NewWriter(&archive)
	entry, err := writer.Create("labels.txt")
	require.NoError(t, err)
	_, err = entry.Write([]byte("cat\ndog\n"))
	require.NoError(t, err)
	require.NoError(t, writer.Close())

	w := tensor{Name: "w", Data: filetest.Ramp(4), Buffer: "w"}
	saved, _ := filetest.Tune(t, append(filetest.DenseChain(nil, w, w).Bytes(t), archive.Bytes()...),
		values{"w": {4, 3, 2, 1}})
	requireLabels(t, saved)
}

func TestSignaturesFollowEachOther(t *testing.T) {
	data := filetest.TwoSignatures().Bytes(t)
	trained := []float32{254, 4, 2, 0}
	file, _ := filetest.Load(t, data)
	for signature, name := range map[string]string{"first": "w", "second": "w#1"} {
		saved, err := file.Save(tflite.Changes{Signature: signature, Values: values{name: trained}})
		require.NoError(t, err)
		for _, key := range []string{"first", "second"} {
			_, graph, err := filetest.TryLoad(saved, key)
			require.NoError(t, err)
			assert.Equal(t, [][]float32{trained}, layerValues(graph))
		}
		assert.Equal(t, 1, bytes.Count(saved, []byte{127, 2, 1, 0}), "they still share their data")
	}
}

func TestSignaturesFollowReshapedAndUniformFilters(t *testing.T) {
	for _, data := range [][]float32{filetest.Ramp(4), {0, 0, 0, 0}} {
		m := filetest.DenseChain(nil, tensor{Name: "w", Data: data, Buffer: "w"})
		var other model
		filter := other.Add(tensor{Name: "v", Shape: dims{1, 4}, Data: data, Buffer: "w"})
		other.Output(other.Op("FULLY_CONNECTED", nil, other.Input("x", 1, 4), filter))
		m.Subgraphs = []model{other}
		m.Signatures = map[string]int{"first": 0, "second": 1}
		saved, _ := filetest.Tune(t, m.Bytes(t), values{"w": {4, 3, 2, 1}})
		_, graph, err := filetest.TryLoad(saved, "second")
		require.NoError(t, err)
		assert.Equal(t, values{"v": {4, 3, 2, 1}}, filetest.WeightsOf(graph))
		assert.Equal(t, 1, bytes.Count(saved, floatBytes([]float32{4, 3, 2, 1})), "they still share their data")
	}
}

func TestSaveRefusals(t *testing.T) {
	file, _ := filetest.Load(t, filetest.AwkwardModel(false).Bytes(t))
	for want, weights := range map[string]values{
		`weight "a": element 1 is +Inf`:    {"a": {1, float32(math.Inf(1)), 3, 4}},
		`weight "p": element 0 is NaN`:     {"p": {float32(math.NaN()), 2, 3, 4}},
		"3 values do not fill shape [2,2]": {"a": filetest.Ramp(3)},
		"no such constant":                 {"x": filetest.Ramp(2)},
	} {
		_, err := file.Save(tflite.Changes{Values: weights})
		assert.ErrorContains(t, err, want)
	}
}

func TestSaveAllocatesOneCopy(t *testing.T) {
	var m model
	shape := []int{512, 512}
	x := m.Op("FULLY_CONNECTED", nil, m.Input("x", 1, 512), m.Add(filetest.Named("f", filetest.Counting(shape...))))
	quantized := m.Add(tensor{Name: "q", Type: "int8", Shape: shape, Data: make([]float32, 512*512),
		Scales: filetest.Ramp(1)})
	m.Output(m.Op("FULLY_CONNECTED", nil, x, quantized))
	data := m.Bytes(t)
	file, _ := filetest.Load(t, data)
	trained := slices.Repeat([]float32{7}, 512*512)
	changes := tflite.Changes{Values: values{"f": trained, "q": trained}}

	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	_, err := file.Save(changes)
	runtime.ReadMemStats(&after)
	require.NoError(t, err)
	assert.Less(t, int(after.TotalAlloc-before.TotalAlloc), len(data)*11/10)
}

func TestMain(m *testing.M) {
	if err := flag.Set("rapid.seed", "1"); err != nil { // unless the command line gives another
		panic(err)
	}
	m.Run()
}
