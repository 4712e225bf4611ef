package modeltest

import (
	"archive/zip"
	"bytes"
	"encoding/binary"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"testing"

	flatbuffers "github.com/google/flatbuffers/go"
	"github.com/stretchr/testify/require"
	"github.com/x448/float16"

	"github.com/hone/hone/tflite/schema"
)

// Bytes returns the model as a .tflite file. It fails the test on a name that the format lacks.
func (m *Model) Bytes(t testing.TB) []byte {
	t.Helper()
	file, outside := m.flatbuffer(t, 2)
	if m.OutsideBuffers { // now that the flatbuffer's size is known
		file, outside = m.flatbuffer(t, len(file))
	}
	return appendZip(t, append(file, outside...), m.Files)
}

// fields is a table by slot. A field is a bool, uint8, int32, int64, float32 or offset, or nil if absent.
type fields []any

type offset = flatbuffers.UOffsetT

type writer struct {
	*flatbuffers.Builder
	t            testing.TB
	model        *Model
	codes        []string
	buffers      []offset
	labels       map[string]int32
	vectors      map[string]offset
	outside      []byte
	outsideStart int
}

// flatbuffer returns the flatbuffer, and the data that it expects at outsideStart.
func (m *Model) flatbuffer(t testing.TB, outsideStart int) (file, outside []byte) {
	w := &writer{Builder: flatbuffers.NewBuilder(0), t: t, model: m, outsideStart: outsideStart,
		labels: map[string]int32{}, vectors: map[string]offset{}}
	w.Prep(schema.BufferAlignment, 0) // makes the size a multiple of it
	w.buffers = []offset{w.table(nil)}
	var subgraphs, codes, metadata, signatures []offset
	graphs := append([]Model{*m}, m.Subgraphs...)
	for _, graph := range graphs {
		subgraphs = append(subgraphs, w.subgraph(graph))
	}
	for _, key := range slices.Sorted(maps.Keys(m.Signatures)) {
		signatures = append(signatures, w.signature(key, m.Signatures[key], graphs[m.Signatures[key]]))
	}
	for _, name := range w.codes {
		codes = append(codes, w.operatorCode(name))
	}
	for _, name := range slices.Sorted(maps.Keys(m.Metadata)) {
		metadata = append(metadata, w.table(fields{
			schema.MetadataName:   w.CreateString(name),
			schema.MetadataBuffer: w.labels[m.Metadata[name]],
		}))
	}
	w.FinishWithFileIdentifier(w.table(fields{
		schema.ModelVersion:       int32(schema.Version),
		schema.ModelOperatorCodes: w.CreateVectorOfTables(codes),
		schema.ModelSubgraphs:     w.CreateVectorOfTables(subgraphs),
		schema.ModelBuffers:       w.CreateVectorOfTables(w.buffers),
		schema.ModelMetadata:      w.CreateVectorOfTables(metadata),
		schema.ModelSignatures:    w.CreateVectorOfTables(signatures),
		schema.ModelSlots:         w.futureField(),
	}), []byte(m.identifier()))
	return slices.Clone(w.FinishedBytes()), w.outside
}

func (m *Model) identifier() string {
	if m.Circle {
		return schema.CircleIdentifier
	}
	return schema.Identifier
}

func (w *writer) subgraph(graph Model) offset {
	var tensors, operators []offset
	for _, tensor := range graph.Tensors {
		tensors = append(tensors, w.tensor(tensor))
	}
	for _, op := range graph.Operators {
		operators = append(operators, w.operator(op))
	}
	return w.table(fields{
		schema.SubgraphTensors:   w.CreateVectorOfTables(tensors),
		schema.SubgraphInputs:    w.ints(graph.Inputs),
		schema.SubgraphOutputs:   w.ints(graph.Outputs),
		schema.SubgraphOperators: w.CreateVectorOfTables(operators),
	})
}

func (w *writer) tensor(tensor Tensor) offset {
	typeName := strings.ToLower(tensor.Type)
	if typeName == "" {
		typeName = "float32"
	}
	table := fields{
		schema.TensorShape:      w.ints(tensor.Shape),
		schema.TensorType:       uint8(w.valueOf(schema.Types, typeName)),
		schema.TensorBuffer:     w.buffer(tensor.Buffer, encode(typeName, tensor.Data)),
		schema.TensorName:       w.CreateString(tensor.Name),
		schema.TensorIsVariable: tensor.Variable,
		schema.TensorSlots:      w.futureField(),
	}
	if tensor.Signature != nil {
		table[schema.TensorShapeSignature] = w.ints(tensor.Signature)
	}
	if tensor.Sparsity != nil {
		table[schema.TensorSparsity] = w.sparsity(tensor.Sparsity)
	}
	if tensor.Scales != nil {
		zeroPoints := slices.Repeat([]int{tensor.ZeroPoint}, len(tensor.Scales))
		table[schema.TensorQuantization] = w.table(fields{
			schema.QuantizationScale:     w.vector(encode("float32", tensor.Scales), 4),
			schema.QuantizationZeroPoint: w.vector(encode("int64", zeroPoints), 8),
			schema.QuantizationDimension: int32(tensor.QuantizedDimension),
		})
	}
	if b := tensor.Blocks; b != nil {
		table[schema.TensorQuantization] = w.table(fields{
			schema.QuantizationDetailsType: schema.BlockwiseTags[w.model.identifier()],
			schema.QuantizationDetails:     w.table(fields{int32(b.Scales), int32(b.ZeroPoints), int32(b.Size)}),
		})
	}
	return w.table(table)
}

func (w *writer) sparsity(s *Sparsity) offset {
	const compressed, int32Vector = uint8(1), uint8(1)
	var levels []offset
	for _, level := range s.Levels {
		table := fields{schema.DimensionDenseSize: int32(level.Size)}
		if level.Segments != nil {
			segments := w.table(fields{w.ints(level.Segments)})
			indices := w.table(fields{w.ints(level.Indices)})
			table = fields{compressed, nil, int32Vector, segments, int32Vector, indices}
		}
		levels = append(levels, w.table(table))
	}
	return w.table(fields{w.ints(s.Order), w.ints(s.Blocked), w.CreateVectorOfTables(levels)})
}

func (w *writer) signature(key string, index int, graph Model) offset {
	entries := func(prefix string, tensors []int) offset {
		var list []offset
		for i, tensor := range tensors {
			list = append(list, w.table(fields{w.CreateString(fmt.Sprint(prefix, i)), int32(tensor)}))
		}
		return w.CreateVectorOfTables(list)
	}
	return w.table(fields{
		schema.SignatureInputs: entries("in", graph.Inputs), schema.SignatureOutputs: entries("out", graph.Outputs),
		schema.SignatureKey: w.CreateString(key), schema.SignatureSubgraph: int32(index),
	})
}

// buffer returns the index of the buffer with the label, or of a new one, or 0 where there is no data.
func (w *writer) buffer(label string, data []byte) int32 {
	if index, ok := w.labels[label]; ok || len(data) == 0 {
		return index
	}
	index := int32(len(w.buffers))
	if label != "" {
		w.labels[label] = index
	}
	var table fields
	if w.model.OutsideBuffers {
		position := w.outsideStart + len(w.outside)
		table = fields{schema.BufferOffset: int64(position), schema.BufferSize: int64(len(data))}
		w.outside = append(w.outside, data...)
		w.outside = append(w.outside, make([]byte, -len(data)&(schema.BufferAlignment-1))...)
	} else {
		table = fields{schema.BufferData: w.vector(data, 1)}
	}
	w.buffers = append(w.buffers, w.table(table))
	return index
}

func (w *writer) operator(op Operator) offset {
	if !slices.Contains(w.codes, op.Op) {
		w.codes = append(w.codes, op.Op)
	}
	table := fields{
		schema.OperatorCodeIndex: int32(slices.Index(w.codes, op.Op)),
		schema.OperatorInputs:    w.ints(op.Inputs),
		schema.OperatorOutputs:   w.ints(op.Outputs),
		schema.OperatorOptions2:  nil,
	}
	if op.Custom != nil {
		table[schema.OperatorCustomOptions] = w.vector(op.Custom, 1)
	}
	if len(op.Options) > 0 {
		layout := schema.Options[op.Op]
		table[layout.Slot()-1] = layout.Tag
		table[layout.Slot()] = w.options(layout, op)
	}
	return w.table(table)
}

func (w *writer) operatorCode(name string) offset {
	table := make(fields, schema.CodeSlots)
	if custom, ok := strings.CutPrefix(name, schema.CustomPrefix); ok {
		name = "CUSTOM"
		table[schema.CodeCustom] = w.CreateString(custom)
	}
	code, known := schema.OperatorCode(name)
	require.True(w.t, known, "the format has no operator %q", name)
	table[schema.CodeDeprecated] = uint8(min(code, math.MaxInt8))
	table[schema.CodeBuiltin] = int32(code)
	return w.table(table)
}

func (w *writer) futureField() any {
	if w.model.FutureField == "" {
		return nil
	}
	return w.CreateString(w.model.FutureField)
}

func (w *writer) valueOf(enum schema.Enum, name string) int {
	value := slices.Index(enum, name)
	require.GreaterOrEqual(w.t, value, 0, "the format has no %q", name)
	return value
}

func (w *writer) table(table fields) offset {
	w.StartObject(len(table))
	for slot, field := range table {
		switch field := field.(type) {
		case nil:
			continue
		case bool:
			w.PrependBool(field)
		case uint8:
			w.PrependUint8(field)
		case int32:
			w.PrependInt32(field)
		case int64:
			w.PrependInt64(field)
		case float32:
			w.PrependFloat32(field)
		case offset:
			w.PrependUOffsetT(field)
		}
		w.Slot(slot)
	}
	return w.EndObject()
}

func (w *writer) ints(values []int) offset { return w.vector(encode("int32", values), 4) }

func (w *writer) vector(data []byte, elementSize int) offset {
	key := string(rune(elementSize)) + string(data)
	if known, ok := w.vectors[key]; ok && w.model.ShareVectors {
		return known
	}
	w.StartVector(1, len(data), schema.BufferAlignment)
	for _, b := range slices.Backward(data) {
		w.PlaceByte(b)
	}
	w.vectors[key] = w.EndVector(len(data) / elementSize)
	return w.vectors[key]
}

// encode stores values in a type. Any that it does not list gets one byte a value.
func encode[T int | float32](typeName string, values []T) []byte {
	var data []byte
	for i, value := range values {
		switch typeName {
		case "float32":
			data = binary.LittleEndian.AppendUint32(data, math.Float32bits(float32(value)))
		case "float16":
			data = binary.LittleEndian.AppendUint16(data, float16.Fromfloat32(float32(value)).Bits())
		case "bfloat16":
			data = binary.LittleEndian.AppendUint16(data, uint16(math.Float32bits(float32(value))>>16))
		case "float64":
			data = binary.LittleEndian.AppendUint64(data, math.Float64bits(float64(value)))
		case "int4": // the first of a pair is the low half
			data = append(data, make([]byte, 1-i%2)...)
			data[i/2] |= byte(int(value)) & 0xf << (i % 2 * 4)
		case "int16":
			data = binary.LittleEndian.AppendUint16(data, uint16(int16(value)))
		case "int32":
			data = binary.LittleEndian.AppendUint32(data, uint32(int32(value)))
		case "int64":
			data = binary.LittleEndian.AppendUint64(data, uint64(int64(value)))
		default:
			data = append(data, byte(int(value)))
		}
	}
	return data
}

func appendZip(t testing.TB, model []byte, files map[string]string) []byte {
	if len(files) == 0 {
		return model
	}
	out := bytes.NewBuffer(model)
	archive := zip.NewWriter(out)
	archive.SetOffset(int64(len(model)))
	for _, name := range slices.Sorted(maps.Keys(files)) {
		entry, err := archive.CreateHeader(&zip.FileHeader{Name: name, Method: zip.Store})
		require.NoError(t, err)
		_, err = entry.Write([]byte(files[name]))
		require.NoError(t, err)
	}
	require.NoError(t, archive.Close())
	return out.Bytes()
}
