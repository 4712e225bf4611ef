package edit

import (
	"maps"

	"github.com/hone/hone/tflite/internal/flat"
	"github.com/hone/hone/tflite/schema"
)

type (
	tables = map[int]*flat.Layout
	unions = map[int]flat.Union
)

// optionSlots holds the members of BuiltinOptions that have fields. Those from 249 are circle's.
var optionSlots = map[uint8]string{
	1: "biibiib", 2: "biiibii", 3: "iII", 4: "b", 5: "biiiib", 6: "ibb", 7: "bb", 8: "bbbbb", 9: "i", 10: "ib",
	11: "bb", 12: "b", 13: "iiii", 14: "biibb", 15: "iibb", 16: "i", 17: "I", 18: "iib", 19: "i", 20: "b",
	21: "b", 23: "ii", 27: "b", 28: "bb", 29: "b", 30: "I", 31: "bbb", 32: "iiiiib", 35: "i", 37: "bb", 40: "b",
	49: "biibb", 50: "b", 55: "b", 57: "b", 58: "iiib", 59: "ii", 61: "i", 64: "ii", 69: "biibbb", 70: "bbbb",
	71: "biibbb", 74: "bb", 75: "i", 77: "b", 79: "i", 80: "b", 87: "ii", 92: "ii", 93: "ii", 94: "i",
	101: "bbb", 102: "bb", 103: "i", 106: "biiibiii", 107: "ibb", 111: "ss", 114: "ll", 115: "I", 116: "b",
	249: "i", 250: "i", 251: "bbb", 252: "ii", 253: "ib", 254: "ib",
}

// option2Slots holds those of BuiltinOptions2.
var option2Slots = map[uint8]string{
	1: "l", 2: "L", 3: "LLL", 4: "LLLLBllLllLllLllI", 5: "sbsiIB", 6: "Li", 7: "bLLLlbi", 8: "ii", 9: "L",
	10: "LLL", 11: "l", 12: "LLLLI", 13: "LLLLLi", 14: "lbi", 15: "ii", 16: "LLLlLb", 17: "L", 19: "b", 20: "i",
	21: "siDbi", 23: "I",
}

var (
	sparseIndices  = flat.Leaves("SparseIndexVector", map[uint8]string{1: "I", 2: "H", 3: "B"})
	sparsityLayout = &flat.Layout{Name: "SparsityParameters", Slots: "IIT", Tables: tables{
		2: {Name: "DimensionMetadata", Slots: "bibubu", Unions: unions{3: sparseIndices, 5: sparseIndices}},
	}}
	operatorLayout = &flat.Layout{Name: "Operator", Slots: "iIIbuDbBIplbui", Unions: unions{
		schema.OperatorOptions:  flat.Leaves("BuiltinOptions", optionSlots),
		schema.OperatorOptions2: flat.Leaves("BuiltinOptions2", option2Slots),
	}}
	tensorMapLayout = &flat.Layout{Name: "TensorMap", Slots: "si"}
	sharedTables    = tables{
		schema.ModelOperatorCodes: {Name: "OperatorCode", Slots: "bsii"},
		schema.ModelBuffers:       {Name: "Buffer", Slots: "Dpl"},
		schema.ModelMetadata:      {Name: "Metadata", Slots: "si"},
		schema.ModelSignatures: {Name: "SignatureDef", Slots: "TTssi",
			Tables: tables{schema.SignatureInputs: tensorMapLayout, schema.SignatureOutputs: tensorMapLayout}},
		schema.ModelExternalBufferGroups: {Name: "ExternalBufferGroup", Slots: "s"},
		schema.ModelExternalBuffers:      {Name: "ExternalBuffer", Slots: "iills"},
	}
)

// format holds what differs between .tflite and .circle.
type format struct {
	name                                  string
	version                               int
	model, subgraph, tensor, quantization *flat.Layout
	// The numbers of things that both have: a slot of SubGraph, a tag of QuantizationDetails and a tensor type.
	debugSlot, blockwiseTag, uint4 int
}

var formats = map[string]*format{
	schema.Identifier: format{name: ".tflite", version: schema.Version, debugSlot: 5, blockwiseTag: 2, uint4: 20}.
		withLayouts("TT", "i", "i", map[uint8]string{1: "D", 2: "iii", 3: "iiiI"}),
	schema.CircleIdentifier: format{name: ".circle", debugSlot: 6, blockwiseTag: 3, uint4: 255}.
		withLayouts("", "bi", "b", map[uint8]string{1: "D", 2: "i", 3: "iii"}),
}

// withLayouts takes the last slots of Model, SubGraph and Tensor, and the members of QuantizationDetails.
func (f format) withLayouts(model, subgraph, tensor string, details map[uint8]string) *format {
	f.quantization = &flat.Layout{Name: "QuantizationParameters", Slots: "IIILbui",
		Unions: unions{schema.QuantizationDetails: flat.Leaves("QuantizationDetails", details)}}
	f.tensor = &flat.Layout{Name: "Tensor", Slots: "IbistbtIbT" + tensor, Tables: tables{
		schema.TensorQuantization: f.quantization,
		schema.TensorSparsity:     sparsityLayout,
		schema.TensorVariants:     {Name: "VariantSubType", Slots: "Ibb"},
	}}
	f.subgraph = &flat.Layout{Name: "SubGraph", Slots: "TIITs" + subgraph,
		Tables: tables{schema.SubgraphTensors: f.tensor, schema.SubgraphOperators: operatorLayout}}
	f.model = &flat.Layout{Name: "Model", Slots: "iTTsTITT" + model, Tables: maps.Clone(sharedTables)}
	f.model.Tables[schema.ModelSubgraphs] = f.subgraph
	return &f
}
