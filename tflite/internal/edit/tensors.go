package edit

import (
	"math"
	"slices"

	"github.com/hone/hone/tflite/internal/flat"
	"github.com/hone/hone/tflite/schema"
)

// Tensor names a tensor by its place in the file.
type Tensor struct{ Subgraph, Index int }

// AddTensor adds a tensor with no data. Its type is one of [schema.Types].
func (m *Model) AddTensor(subgraph int, name, typeName string, shape []int) Tensor {
	graph := m.subgraph(subgraph)
	t := Tensor{subgraph, len(graph.Nodes(schema.SubgraphTensors))}
	code := slices.Index(schema.Types, typeName)
	if code < 0 {
		m.fail("tensor %q has the unknown type %q", name, typeName)
	}
	table := graph.Append(schema.SubgraphTensors)
	table.SetText(schema.TensorName, name)
	table.SetInt(schema.TensorType, m.convertType(table, code, formats[schema.Identifier], m.format))
	if m.statesRanks(subgraph) {
		table.SetInt(schema.TensorHasRank, 1)
	}
	m.graphChanged = true
	m.SetShape(t, shape, nil)
	return t
}

// statesRanks reports whether a subgraph's tensors have the field has_rank, which older converters leave out. A new
// tensor does as the inputs do, since MediaPipe fails on a model whose output has the field and whose input lacks it.
func (m *Model) statesRanks(subgraph int) bool {
	tensors := m.subgraph(subgraph).Nodes(schema.SubgraphTensors)
	inputs := m.Inputs(subgraph)
	if len(inputs) == 0 || inputs[0] < 0 || inputs[0] >= len(tensors) {
		return true
	}
	return tensors[inputs[0]].Int(schema.TensorHasRank) != 0
}

// Name returns a tensor's name.
func (m *Model) Name(t Tensor) string { return m.tensor(t).Text(schema.TensorName) }

// Shape returns a tensor's stated shape.
func (m *Model) Shape(t Tensor) []int { return m.tensor(t).Ints(schema.TensorShape) }

// SetShape sets a tensor's shape and its signature, in which -1 is a dynamic dimension. A static shape needs none.
func (m *Model) SetShape(t Tensor, shape, signature []int) {
	table := m.tensor(t)
	if slices.ContainsFunc(slices.Concat(shape, signature), func(dim int) bool { return dim != int(int32(dim)) }) {
		m.fail("tensor %q: the shape %v does not fit in 32 bits", m.Name(t), shape)
	}
	m.graphChanged = m.graphChanged || !slices.Equal(shape, m.Shape(t))
	table.SetInts(schema.TensorShape, shape)
	if len(signature) > 0 {
		table.SetInts(schema.TensorShapeSignature, signature)
	} else {
		removeElements(table, schema.TensorShapeSignature)
	}
}

// removeElements removes a vector, unless it is empty already.
func removeElements(table *flat.Node, slot int) {
	if !table.Empty(slot) {
		table.Remove(slot)
	}
}

// quantizedLimits has the lowest and the highest quantized value of each type.
var quantizedLimits = map[string][2]int64{
	"uint8": {0, math.MaxUint8},
	"int8":  {math.MinInt8, math.MaxInt8},
	"int16": {math.MinInt16, math.MaxInt16},
}

// SetQuantization gives a tensor one scale and zero point, or one of each for every index of an axis.
// Where the file also states the real range, that becomes the range of the type's quantized values, or goes.
func (m *Model) SetQuantization(t Tensor, scales []float32, zeroPoints []int64, axis int) {
	if len(scales) != len(zeroPoints) {
		m.fail("tensor %q has %d scales and %d zero points", m.Name(t), len(scales), len(zeroPoints))
		return
	}
	tensor := m.tensor(t)
	table := tensor.Ensure(schema.TensorQuantization)
	table.SetInt(schema.QuantizationDimension, axis)
	if slices.Equal(scales, flat.Values[float32](table, schema.QuantizationScale)) &&
		slices.Equal(zeroPoints, flat.Values[int64](table, schema.QuantizationZeroPoint)) {
		return
	}
	flat.SetValues(table, schema.QuantizationScale, scales...)
	flat.SetValues(table, schema.QuantizationZeroPoint, zeroPoints...)
	ends, known := quantizedLimits[schema.Types.Name(tensor.Int(schema.TensorType))]
	for end, slot := range []int{schema.QuantizationMin, schema.QuantizationMax} {
		bounds := flat.Values[float32](table, slot)
		if !known || len(bounds) == 0 || len(bounds) != len(scales) {
			removeElements(table, slot)
			continue
		}
		for i := range bounds {
			bounds[i] = scales[i] * float32(ends[end]-zeroPoints[i])
		}
		flat.SetValues(table, slot, bounds...)
	}
}

// SetBlockwise quantizes a tensor in blocks of size elements, whose scales are the data of another in its subgraph.
func (m *Model) SetBlockwise(t, scales Tensor, size int) {
	table := m.tensor(t).Ensure(schema.TensorQuantization)
	details := table.EnsureMember(schema.QuantizationDetails, schema.BlockwiseTags[m.doc.Identifier])
	details.SetInt(schema.BlockwiseScales, scales.Index)
	details.SetInt(schema.BlockwiseZeroPoints, -1)
	details.SetInt(schema.BlockwiseSize, size)
}
