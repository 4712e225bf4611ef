package edit

import (
	"fmt"
	"slices"

	"github.com/hone/hone/tflite/internal/flat"
	"github.com/hone/hone/tflite/schema"
)

const (
	lastSharedType      = 18 // bfloat16
	customDetailsTag    = 1
	circleDataFormat    = 5 // a slot of SubGraph
	denseOptionsTag     = 8
	denseWeightsFormat  = 1 // a slot of FullyConnectedOptions
	circleShuffledDense = 127
)

// SetIdentifier converts the model to .tflite ("TFL3") or .circle ("CIR0"). The error names something
// that the format cannot hold, and sticks.
//
// A model that is or becomes .circle also gets what onert's loader takes for granted: both fields of each
// operator code, a name for each tensor, options for each FULLY_CONNECTED, data inside the flatbuffer, and no
// empty data. Its own identifier is thus worth setting.
func (m *Model) SetIdentifier(id string) error {
	to := formats[id]
	if to == nil {
		m.fail("there is no model format with the identifier %q", id)
		return m.err
	}
	if to != m.format {
		m.convert(to)
		m.doc.Identifier = id
		m.format = to
	}
	if id == schema.CircleIdentifier {
		m.meetOnertNeeds()
	}
	return m.err
}

func (m *Model) refuse(to *format, what string, args ...any) {
	m.fail("a %s file cannot hold %s", to.name, fmt.Sprintf(what, args...))
}

func (m *Model) convert(to *format) {
	root := m.doc.Root
	for _, code := range root.Nodes(schema.ModelOperatorCodes) {
		if number := builtinCode(code); number < 0 {
			m.refuse(to, "the operator %s", schema.OperatorName(number))
		}
	}
	if err := root.CheckKnown(); err != nil {
		m.refuse(to, "this model: %v", err)
	}
	if len(root.Nodes(schema.ModelExternalBuffers)) > 0 {
		m.refuse(to, "external buffers")
	}
	if m.err != nil {
		return
	}
	root.Remove(schema.ModelExternalBuffers)
	root.Remove(schema.ModelExternalBufferGroups)
	root.SetInt(schema.ModelVersion, to.version)
	for _, graph := range root.Nodes(schema.ModelSubgraphs) {
		m.convertSubgraph(graph, to)
	}
	root.SetLayout(to.model)
	m.rewrite = true
}

func (m *Model) convertSubgraph(graph *flat.Node, to *format) {
	if m.format.debugSlot != circleDataFormat && graph.Int(circleDataFormat) != 0 {
		m.refuse(to, "the data format CHANNELS_FIRST")
	}
	debug := graph.Bytes(m.format.debugSlot)
	graph.Remove(circleDataFormat)
	graph.Remove(m.format.debugSlot)
	graph.SetLayout(to.subgraph())
	if debug != nil {
		graph.SetBytes(to.debugSlot, debug)
	}
	for _, op := range graph.Nodes(schema.SubgraphOperators) {
		if op.Member(schema.OperatorOptions, denseOptionsTag).Int(denseWeightsFormat) == circleShuffledDense {
			m.refuse(to, "the weights format SHUFFLED16x1FLOAT32")
		}
	}
	for _, tensor := range graph.Nodes(schema.SubgraphTensors) {
		m.convertTensor(tensor, to)
	}
}

func (m *Model) convertTensor(tensor *flat.Node, to *format) {
	name := tensor.Text(schema.TensorName)
	if tensor.Int(schema.TensorExternalBuffer) != 0 { // circle's compression_type
		m.refuse(to, "tensor %q, which is compressed or external", name)
	}
	tensor.Remove(schema.TensorExternalBuffer)
	tensor.SetLayout(to.tensor())
	tensor.SetInt(schema.TensorType, m.convertType(tensor, tensor.Int(schema.TensorType), m.format, to))
	switch table := tensor.Node(schema.TensorQuantization); table.Int(schema.QuantizationDetailsType) {
	case 0, customDetailsTag:
	case int(schema.BlockwiseTags[m.doc.Identifier]):
		table.SetInt(schema.QuantizationDetailsType, int(schema.BlockwiseTags[to.identifier]))
	default:
		m.refuse(to, "the MX or multi-axis quantization of tensor %q", name)
	}
}

// convertType returns a type's byte in another format.
func (m *Model) convertType(tensor *flat.Node, code int, from, to *format) int {
	switch {
	case code == from.uint4:
		return to.uint4
	case code > lastSharedType && from != to:
		m.refuse(to, "the type %s of tensor %q", schema.TypeName(int8(code)), tensor.Text(schema.TensorName))
	}
	return code
}

// FixBatch sets a dynamic batch size to the 1 that the first subgraph's shapes state.
// onert 1.30 trains no model without that.
func (m *Model) FixBatch() {
	for _, tensor := range m.subgraph(0).Nodes(schema.SubgraphTensors) {
		shape, signature := tensor.Ints(schema.TensorShape), tensor.Ints(schema.TensorShapeSignature)
		if min(len(shape), len(signature)) > 0 && shape[0] == 1 && signature[0] == -1 {
			signature[0] = 1
			tensor.SetInts(schema.TensorShapeSignature, signature)
		}
	}
}

// meetOnertNeeds gives a .circle model what onert's loader takes for granted. [Model.SetIdentifier] lists that.
func (m *Model) meetOnertNeeds() {
	root := m.doc.Root
	codes := root.Nodes(schema.ModelOperatorCodes)
	for _, code := range codes {
		// onert reads the short field alone unless the long one is past it, so an old file is fine as it is.
		if number := builtinCode(code); m.rewrite || code.Has(schema.CodeBuiltin) {
			setBuiltinCode(code, number)
		}
	}
	for _, buffer := range root.Nodes(schema.ModelBuffers) {
		if buffer.Empty(schema.BufferData) {
			buffer.Remove(schema.BufferData)
		} else if buffer.Number(schema.BufferOffset) > 1 {
			m.rewrite = true
		}
	}
	dense := slices.Index(schema.Operators, "FULLY_CONNECTED")
	for _, graph := range root.Nodes(schema.ModelSubgraphs) {
		for _, tensor := range graph.Nodes(schema.SubgraphTensors) {
			tensor.SetText(schema.TensorName, tensor.Text(schema.TensorName))
		}
		for _, op := range graph.Nodes(schema.SubgraphOperators) {
			index := op.Int(schema.OperatorCodeIndex)
			code := m.element(root, schema.ModelOperatorCodes, index, schema.OperatorCodeLayout)
			if builtinCode(code) == dense {
				op.EnsureMember(schema.OperatorOptions, denseOptionsTag)
			}
		}
	}
}
