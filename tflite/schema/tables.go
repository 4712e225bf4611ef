package schema

import "slices"

// The layouts of the tables that both formats have alike.
var (
	OperatorCodeLayout = &Layout{"OperatorCode", []Field{
		CodeDeprecated: Byte.Named("deprecated_builtin_code"),
		CodeCustom:     Text.Named("custom_code"),
		CodeVersion:    Int.Named("version"),
		CodeBuiltin:    Int.Named("builtin_code"),
	}}
	OperatorLayout = &Layout{"Operator", []Field{
		OperatorCodeIndex:           Int.Named("opcode_index"),
		OperatorInputs:              Ints.Named("inputs"),
		OperatorOutputs:             Ints.Named("outputs"),
		OperatorOptionsType:         Byte.Named("builtin_options_type"),
		OperatorOptions:             {Name: "builtin_options", Kind: Member, Members: builtinOptions},
		OperatorCustomOptions:       Data.Named("custom_options"),
		OperatorCustomOptionsFormat: Byte.Named("custom_options_format"),
		OperatorMutatingInputs:      Bytes.Named("mutating_variable_inputs"),
		OperatorIntermediates:       Ints.Named("intermediates"),
		OperatorLargeOptionsOffset:  Position.Named("large_custom_options_offset"),
		OperatorLargeOptionsSize:    Long.Named("large_custom_options_size"),
		OperatorOptions2Type:        Byte.Named("builtin_options_2_type"),
		OperatorOptions2:            {Name: "builtin_options_2", Kind: Member, Members: builtinOptions2},
		OperatorDebugMetadata:       Int.Named("debug_metadata_index"),
	}}
	BufferLayout = &Layout{"Buffer", []Field{
		BufferData:   Data.Named("data"),
		BufferOffset: Position.Named("offset"),
		BufferSize:   Long.Named("size"),
	}}

	metadataLayout = &Layout{"Metadata", []Field{
		MetadataName:   Text.Named("name"),
		MetadataBuffer: Int.Named("buffer"),
	}}
	signatureLayout = &Layout{"SignatureDef", []Field{
		SignatureInputs:        {Name: "inputs", Kind: Tables, Of: tensorMapLayout},
		SignatureOutputs:       {Name: "outputs", Kind: Tables, Of: tensorMapLayout},
		SignatureKey:           Text.Named("signature_key"),
		signatureDeprecatedTag: Text.Named("deprecated_tag"),
		SignatureSubgraph:      Int.Named("subgraph_index"),
	}}
	tensorMapLayout = &Layout{"TensorMap", []Field{
		TensorMapName:  Text.Named("name"),
		TensorMapIndex: Int.Named("tensor_index"),
	}}
	sparsityLayout = &Layout{"SparsityParameters", []Field{
		SparsityOrder:      Ints.Named("traversal_order"),
		SparsityBlockMap:   Ints.Named("block_map"),
		SparsityDimensions: {Name: "dim_metadata", Kind: Tables, Of: dimensionLayout},
	}}
	dimensionLayout = &Layout{"DimensionMetadata", []Field{
		DimensionFormat:       Byte.Named("format"),
		DimensionDenseSize:    Int.Named("dense_size"),
		DimensionSegmentsType: Byte.Named("array_segments_type"),
		dimensionSegments:     {Name: "array_segments", Kind: Member, Members: sparseIndexVectors},
		DimensionIndicesType:  Byte.Named("array_indices_type"),
		dimensionIndices:      {Name: "array_indices", Kind: Member, Members: sparseIndexVectors},
	}}
	sparseIndexVectors = Union{
		1: NewLayout("Int32Vector", Ints.Named("values")),
		2: NewLayout("Uint16Vector", Shorts.Named("values")),
		3: NewLayout("Uint8Vector", Bytes.Named("values")),
	}
	variantLayout = NewLayout("VariantSubType", Ints.Named("shape"), Byte.Named("type"), Bool.Named("has_rank"))
)

// TFLiteModel and CircleModel are the layouts of the root tables of the two formats.
var (
	TFLiteModel = modelLayout(formatFields{
		model: []Field{
			{Name: "external_buffer_groups", Kind: Tables, Of: NewLayout("ExternalBufferGroup", Text.Named("name"))},
			{Name: "external_buffers", Kind: Tables, Of: NewLayout("ExternalBuffer",
				Int.Named("id"), Int.Named("group"), Long.Named("offset"), Long.Named("length"),
				Text.Named("packing"))},
		},
		subgraph: []Field{debugMetadata},
		tensor:   Int.Named("external_buffer"),
		details: Union{
			1: customQuantization,
			2: blockwiseQuantization,
			3: NewLayout("MultiAxisQuantization", Int.Named("scales"), Int.Named("zero_points"),
				Int.Named("block_size"), Ints.Named("quantized_dimensions")),
		},
	})
	CircleModel = modelLayout(formatFields{
		subgraph: []Field{Byte.Named("data_format"), debugMetadata},
		tensor:   Byte.Named("compression_type"),
		details: Union{
			1: customQuantization,
			2: NewLayout("MXQuantization", Int.Named("axis")),
			3: blockwiseQuantization,
		},
	})

	debugMetadata         = Int.Named("debug_metadata_index")
	customQuantization    = NewLayout("CustomQuantization", Data.Named("custom"))
	blockwiseQuantization = NewLayout("BlockwiseQuantization",
		Int.Named("scales"), Int.Named("zero_points"), Int.Named("block_size"), Ints.Named("block_shape"))
)

// The slots of a BlockwiseQuantization table.
const (
	BlockwiseScales = iota
	BlockwiseZeroPoints
	BlockwiseSize
	BlockwiseShape
)

// BlockwiseTags has that table's tag among the QuantizationDetails, by the format's identifier.
var BlockwiseTags = map[string]uint8{Identifier: 2, CircleIdentifier: 3}

// formatFields is where .tflite and .circle differ.
type formatFields struct {
	// model, subgraph and tensor are the last fields of those tables.
	model, subgraph []Field
	tensor          Field
	// details has the members of QuantizationDetails.
	details Union
}

func modelLayout(format formatFields) *Layout {
	quantization := &Layout{"QuantizationParameters", []Field{
		QuantizationMin:         Floats.Named("min"),
		QuantizationMax:         Floats.Named("max"),
		QuantizationScale:       Floats.Named("scale"),
		QuantizationZeroPoint:   Longs.Named("zero_point"),
		QuantizationDetailsType: Byte.Named("details_type"),
		QuantizationDetails:     {Name: "details", Kind: Member, Members: format.details},
		QuantizationDimension:   Int.Named("quantized_dimension"),
	}}
	tensor := &Layout{"Tensor", []Field{
		TensorShape:          Ints.Named("shape"),
		TensorType:           Byte.Named("type"),
		TensorBuffer:         Int.Named("buffer"),
		TensorName:           Text.Named("name"),
		TensorQuantization:   {Name: "quantization", Kind: Table, Of: quantization},
		TensorIsVariable:     Bool.Named("is_variable"),
		TensorSparsity:       {Name: "sparsity", Kind: Table, Of: sparsityLayout},
		TensorShapeSignature: Ints.Named("shape_signature"),
		TensorHasRank:        Bool.Named("has_rank"),
		TensorVariants:       {Name: "variant_tensors", Kind: Tables, Of: variantLayout},
		TensorExternalBuffer: format.tensor,
	}}
	subgraph := &Layout{"SubGraph", slices.Concat([]Field{
		SubgraphTensors:   {Name: "tensors", Kind: Tables, Of: tensor},
		SubgraphInputs:    Ints.Named("inputs"),
		SubgraphOutputs:   Ints.Named("outputs"),
		SubgraphOperators: {Name: "operators", Kind: Tables, Of: OperatorLayout},
		SubgraphName:      Text.Named("name"),
	}, format.subgraph)}
	return &Layout{"Model", slices.Concat([]Field{
		ModelVersion:        Int.Named("version"),
		ModelOperatorCodes:  {Name: "operator_codes", Kind: Tables, Of: OperatorCodeLayout},
		ModelSubgraphs:      {Name: "subgraphs", Kind: Tables, Of: subgraph},
		ModelDescription:    Text.Named("description"),
		ModelBuffers:        {Name: "buffers", Kind: Tables, Of: BufferLayout},
		ModelMetadataBuffer: Ints.Named("metadata_buffer"),
		ModelMetadata:       {Name: "metadata", Kind: Tables, Of: metadataLayout},
		ModelSignatures:     {Name: "signature_defs", Kind: Tables, Of: signatureLayout},
	}, format.model)}
}
