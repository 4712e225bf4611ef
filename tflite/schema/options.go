package schema

import (
	"slices"
	"strings"
)

// OptionsTable says where an operator's options are, and what they are.
type OptionsTable struct {
	// Tag is that of a member of the union BuiltinOptions or, with Second, of BuiltinOptions2.
	Tag    uint8
	Second bool
	// Fields is indexed by slot.
	Fields []Field
}

// Slot is where an Operator table holds the options. The union's tag is in the slot before it.
func (o OptionsTable) Slot() int {
	if o.Second {
		return OperatorOptions2
	}
	return OperatorOptions
}

// FieldSlot returns the slot of the option with a name, or -1 if there is none.
func (o OptionsTable) FieldSlot(name string) int {
	return slices.IndexFunc(o.Fields, func(field Field) bool { return field.Name == name })
}

// Options gives the options table of each operator whose options we read.
var Options = optionsByOperator()

var (
	builtinOptions  = unionOf(optionMembers)
	builtinOptions2 = unionOf(optionMembers2)
)

// optionMember is a member of a union of options. The lists of them are plain literals, which the compiler stores as
// data: the code that would build them takes three times the room.
type optionMember struct {
	tag  uint8
	name string
	// operators names those for which we read it, with spaces between.
	operators string
	fields    []Field
}

func unionOf(members []optionMember) Union {
	union := Union{}
	for _, m := range members {
		union[m.tag] = NewLayout(m.name, m.fields...)
	}
	return union
}

func optionsByOperator() map[string]OptionsTable {
	tables := map[string]OptionsTable{}
	add := func(members []optionMember, second bool) {
		for _, m := range members {
			for _, name := range strings.Fields(m.operators) {
				tables[name] = OptionsTable{Tag: m.tag, Second: second, Fields: m.fields}
			}
		}
	}
	add(optionMembers, false)
	add(optionMembers2, true)
	return tables
}

// The options that several tables have, or that have named values or a default.
var (
	padding   = Field{Name: "padding", Kind: Choice, Enum: Enum{"SAME", "VALID"}}
	strideW   = Int.Named("stride_w")
	strideH   = Int.Named("stride_h")
	dilationD = Field{Name: "dilation_d", Kind: Int, Default: 1}
	dilationW = Field{Name: "dilation_w", Kind: Int, Default: 1}
	dilationH = Field{Name: "dilation_h", Kind: Int, Default: 1}

	activation = Field{
		Name: "fused_activation", Kind: Choice,
		Enum: Enum{"NONE", "RELU", "RELU_N1_TO_1", "RELU6", "TANH", "SIGN_BIT"},
	}
	weightsFormat = Field{
		Name: "weights_format", Kind: Choice,
		Enum: Enum{"DEFAULT", "SHUFFLED4x16INT8", 127: "SHUFFLED16x1FLOAT32"},
	}
	kernelType = Field{Name: "kernel_type", Kind: Choice, Enum: Enum{"FULL", "BASIC"}}
	mirrorMode = Field{Name: "mode", Kind: Choice, Enum: Enum{"REFLECT", "SYMMETRIC"}}

	asymmetricInputs = Bool.Named("asymmetric_quantize_inputs")
	biasType         = Byte.Named("quantized_bias_type")
)

// optionMembers lists the members of BuiltinOptions that have fields. Those from 249 are circle's.
var optionMembers = []optionMember{
	{1, "Conv2DOptions", "CONV_2D", []Field{padding, strideW, strideH, activation, dilationW, dilationH, biasType}},
	{2, "DepthwiseConv2DOptions", "DEPTHWISE_CONV_2D", []Field{
		padding, strideW, strideH, Int.Named("depth_multiplier"), activation, dilationW, dilationH,
	}},
	{3, "ConcatEmbeddingsOptions", "", []Field{
		Int.Named("num_channels"), Ints.Named("num_columns_per_channel"), Ints.Named("embedding_dim_per_channel"),
	}},
	{4, "LSHProjectionOptions", "", []Field{Byte.Named("type")}},
	{5, "Pool2DOptions", "AVERAGE_POOL_2D L2_POOL_2D MAX_POOL_2D", []Field{
		padding, strideW, strideH, Int.Named("filter_w"), Int.Named("filter_h"), activation,
	}},
	{6, "SVDFOptions", "SVDF", []Field{Int.Named("rank"), activation, asymmetricInputs}},
	{7, "RNNOptions", "RNN", []Field{activation, asymmetricInputs}},
	{8, "FullyConnectedOptions", "FULLY_CONNECTED", []Field{
		activation, weightsFormat, Bool.Named("keep_num_dims"), asymmetricInputs, biasType,
	}},
	{9, "SoftmaxOptions", "SOFTMAX", []Field{Float.Named("beta")}},
	{10, "ConcatenationOptions", "CONCATENATION", []Field{Int.Named("axis"), activation}},
	{11, "AddOptions", "ADD", []Field{activation, Bool.Named("pot_scale_int16")}},
	{12, "L2NormOptions", "L2_NORMALIZATION", []Field{activation}},
	{13, "LocalResponseNormalizationOptions", "LOCAL_RESPONSE_NORMALIZATION", []Field{
		Int.Named("radius"), Float.Named("bias"), Float.Named("alpha"), Float.Named("beta"),
	}},
	{14, "LSTMOptions", "LSTM", []Field{
		activation, Float.Named("cell_clip"), Float.Named("proj_clip"), kernelType, asymmetricInputs,
	}},
	{15, "ResizeBilinearOptions", "RESIZE_BILINEAR", []Field{
		Int.Named("new_height"), Int.Named("new_width"), Bool.Named("align_corners"), Bool.Named("half_pixel_centers"),
	}},
	{16, "CallOptions", "", []Field{Int.Named("subgraph")}},
	{17, "ReshapeOptions", "RESHAPE", []Field{Ints.Named("new_shape")}},
	{18, "SkipGramOptions", "", []Field{
		Int.Named("ngram_size"), Int.Named("max_skip_size"), Bool.Named("include_all_ngrams"),
	}},
	{19, "SpaceToDepthOptions", "SPACE_TO_DEPTH", []Field{Int.Named("block_size")}},
	{20, "EmbeddingLookupSparseOptions", "", []Field{Byte.Named("combiner")}},
	{21, "MulOptions", "MUL", []Field{activation}},
	{23, "GatherOptions", "GATHER", []Field{Int.Named("axis"), Int.Named("batch_dims")}},
	{27, "ReducerOptions", "MEAN REDUCE_ALL REDUCE_ANY REDUCE_MAX REDUCE_MIN REDUCE_PROD SUM", []Field{
		Bool.Named("keep_dims"),
	}},
	{28, "SubOptions", "SUB", []Field{activation, Bool.Named("pot_scale_int16")}},
	{29, "DivOptions", "DIV", []Field{activation}},
	{30, "SqueezeOptions", "SQUEEZE", []Field{Ints.Named("squeeze_dims")}},
	{31, "SequenceRNNOptions", "UNIDIRECTIONAL_SEQUENCE_RNN", []Field{
		Bool.Named("time_major"), activation, asymmetricInputs,
	}},
	{32, "StridedSliceOptions", "STRIDED_SLICE", []Field{
		Int.Named("begin_mask"), Int.Named("end_mask"), Int.Named("ellipsis_mask"), Int.Named("new_axis_mask"),
		Int.Named("shrink_axis_mask"), Bool.Named("offset"),
	}},
	{35, "SplitOptions", "SPLIT", []Field{Int.Named("num_splits")}},
	{37, "CastOptions", "", []Field{Byte.Named("in_data_type"), Byte.Named("out_data_type")}},
	{40, "ArgMaxOptions", "", []Field{Byte.Named("output_type")}},
	{49, "TransposeConvOptions", "TRANSPOSE_CONV", []Field{padding, strideW, strideH, activation, biasType}},
	{50, "SparseToDenseOptions", "", []Field{Bool.Named("validate_indices")}},
	{55, "ShapeOptions", "", []Field{Byte.Named("out_type")}},
	{57, "ArgMinOptions", "", []Field{Byte.Named("output_type")}},
	{58, "FakeQuantOptions", "FAKE_QUANT", []Field{
		Float.Named("min"), Float.Named("max"), Int.Named("num_bits"), Bool.Named("narrow_range"),
	}},
	{59, "PackOptions", "PACK", []Field{Int.Named("values_count"), Int.Named("axis")}},
	{61, "OneHotOptions", "ONE_HOT", []Field{Int.Named("axis")}},
	{64, "UnpackOptions", "UNPACK", []Field{Int.Named("num"), Int.Named("axis")}},
	{69, "BidirectionalSequenceLSTMOptions", "BIDIRECTIONAL_SEQUENCE_LSTM", []Field{
		activation, Float.Named("cell_clip"), Float.Named("proj_clip"), Bool.Named("merge_outputs"),
		{Name: "time_major", Kind: Bool, Default: 1}, asymmetricInputs,
	}},
	{70, "BidirectionalSequenceRNNOptions", "BIDIRECTIONAL_SEQUENCE_RNN", []Field{
		Bool.Named("time_major"), activation, Bool.Named("merge_outputs"), asymmetricInputs,
	}},
	{71, "UnidirectionalSequenceLSTMOptions", "UNIDIRECTIONAL_SEQUENCE_LSTM", []Field{
		activation, Float.Named("cell_clip"), Float.Named("proj_clip"), Bool.Named("time_major"), asymmetricInputs,
		Bool.Named("diagonal_recurrent_tensors"),
	}},
	{74, "ResizeNearestNeighborOptions", "RESIZE_NEAREST_NEIGHBOR", []Field{
		Bool.Named("align_corners"), Bool.Named("half_pixel_centers"),
	}},
	{75, "LeakyReluOptions", "LEAKY_RELU", []Field{Float.Named("alpha")}},
	{77, "MirrorPadOptions", "MIRROR_PAD", []Field{mirrorMode}},
	{79, "SplitVOptions", "SPLIT_V", []Field{Int.Named("num_splits")}},
	{80, "UniqueOptions", "", []Field{Byte.Named("idx_out_type")}},
	{87, "ReverseSequenceOptions", "REVERSE_SEQUENCE", []Field{Int.Named("seq_dim"), Int.Named("batch_dim")}},
	{92, "IfOptions", "IF", []Field{Int.Named("then_subgraph"), Int.Named("else_subgraph")}},
	{93, "WhileOptions", "WHILE", []Field{Int.Named("cond_subgraph"), Int.Named("body_subgraph")}},
	{94, "DepthToSpaceOptions", "DEPTH_TO_SPACE", []Field{Int.Named("block_size")}},
	{101, "BatchMatMulOptions", "BATCH_MATMUL", []Field{Bool.Named("adj_x"), Bool.Named("adj_y"), asymmetricInputs}},
	{102, "CumsumOptions", "CUMSUM", []Field{Bool.Named("exclusive"), Bool.Named("reverse")}},
	{103, "CallOnceOptions", "CALL_ONCE", []Field{Int.Named("init_subgraph")}},
	{106, "Conv3DOptions", "CONV_3D CONV_3D_TRANSPOSE", []Field{
		padding, Int.Named("stride_d"), strideW, strideH, activation, dilationD, dilationW, dilationH,
	}},
	{107, "HashtableOptions", "", []Field{Int.Named("table_id"), Byte.Named("key_dtype"), Byte.Named("value_dtype")}},
	{111, "VarHandleOptions", "VAR_HANDLE", []Field{Text.Named("container"), Text.Named("shared_name")}},
	{114, "RandomOptions", "", []Field{Long.Named("seed"), Long.Named("seed2")}},
	{115, "BucketizeOptions", "BUCKETIZE", []Field{Floats.Named("boundaries")}},
	{116, "GeluOptions", "GELU", []Field{Bool.Named("approximate")}},
	{249, "RoPEOptions", "ROPE", []Field{Int.Named("mode")}},
	{250, "RmsNormOptions", "RMS_NORM", []Field{Float.Named("epsilon")}},
	{251, "GRUOptions", "GRU", []Field{activation, Bool.Named("return_sequences"), Bool.Named("time_major")}},
	{252, "BCQGatherOptions", "", []Field{Int.Named("input_hidden_size"), Int.Named("axis")}},
	{253, "BCQFullyConnectedOptions", "", []Field{Int.Named("weights_hidden_size"), activation}},
	{254, "InstanceNormOptions", "INSTANCE_NORM", []Field{Float.Named("epsilon"), activation}},
}

// optionMembers2 lists the members of BuiltinOptions2 that have fields.
var optionMembers2 = []optionMember{
	{1, "StablehloConcatenateOptions", "", []Field{Long.Named("dimension")}},
	{2, "StablehloBroadcastInDimOptions", "", []Field{Longs.Named("broadcast_dimensions")}},
	{3, "StablehloSliceOptions", "", []Field{
		Longs.Named("start_indices"), Longs.Named("limit_indices"), Longs.Named("strides"),
	}},
	{4, "StablehloConvolutionOptions", "", []Field{
		Longs.Named("window_strides"), Longs.Named("padding"), Longs.Named("lhs_dilation"),
		Longs.Named("rhs_dilation"), Bytes.Named("window_reversal"), Long.Named("input_batch_dimension"),
		Long.Named("input_feature_dimension"), Longs.Named("input_spatial_dimensions"),
		Long.Named("kernel_input_feature_dimension"), Long.Named("kernel_output_feature_dimension"),
		Longs.Named("kernel_spatial_dimensions"), Long.Named("output_batch_dimension"),
		Long.Named("output_feature_dimension"), Longs.Named("output_spatial_dimensions"),
		Long.Named("feature_group_count"), Long.Named("batch_group_count"), Ints.Named("precision_config"),
	}},
	{5, "StablehloCustomCallOptions", "", []Field{
		Text.Named("call_target_name"), Bool.Named("has_side_effect"), Text.Named("backend_config"),
		Int.Named("api_version"), Ints.Named("called_computations"), Bytes.Named("custom_attributes"),
	}},
	{6, "StablehloReduceOptions", "", []Field{Longs.Named("dimensions"), Int.Named("body_subgraph")}},
	{7, "StablehloScatterOptions", "", []Field{
		Bool.Named("indices_are_sorted"), Longs.Named("update_window_dims"), Longs.Named("inserted_window_dims"),
		Longs.Named("scatter_dims_to_operand_dims"), Long.Named("index_vector_dim"), Bool.Named("unique_indices"),
		Int.Named("update_computation_subgraph"),
	}},
	{8, "StablehloCompareOptions", "", []Field{Int.Named("comparison_direction"), Int.Named("compare_type")}},
	{9, "StablehloDynamicSliceOptions", "", []Field{Longs.Named("slice_sizes")}},
	{10, "StablehloPadOptions", "", []Field{
		Longs.Named("edge_padding_low"), Longs.Named("edge_padding_high"), Longs.Named("interior_padding"),
	}},
	{11, "StablehloIotaOptions", "", []Field{Long.Named("iota_dimension")}},
	{12, "StablehloDotGeneralOptions", "", []Field{
		Longs.Named("lhs_batching_dimensions"), Longs.Named("rhs_batching_dimensions"),
		Longs.Named("lhs_contracting_dimensions"), Longs.Named("rhs_contracting_dimensions"),
		Ints.Named("precision_config"),
	}},
	{13, "StablehloReduceWindowOptions", "", []Field{
		Longs.Named("window_dimensions"), Longs.Named("window_strides"), Longs.Named("base_dilations"),
		Longs.Named("window_dilations"), Longs.Named("padding"), Int.Named("body_subgraph"),
	}},
	{14, "StablehloSortOptions", "", []Field{
		Long.Named("dimension"), Bool.Named("is_stable"), Int.Named("comparator_subgraph"),
	}},
	{15, "StablehloWhileOptions", "", []Field{Int.Named("cond_subgraph"), Int.Named("body_subgraph")}},
	{16, "StablehloGatherOptions", "", []Field{
		Longs.Named("offset_dims"), Longs.Named("collapsed_slice_dims"), Longs.Named("start_index_map"),
		Long.Named("index_vector_dim"), Longs.Named("slice_sizes"), Bool.Named("indices_are_sorted"),
	}},
	{17, "StablehloTransposeOptions", "", []Field{Longs.Named("permutation")}},
	{19, "StablehloRngBitGeneratorOptions", "", []Field{Byte.Named("algorithm")}},
	{20, "ReduceWindowOptions", "", []Field{Int.Named("reduce_function")}},
	{21, "StableHLOCompositeOptions", "STABLEHLO_COMPOSITE", []Field{
		Text.Named("name"), Int.Named("decomposition_subgraph"), Data.Named("composite_attributes"),
		Byte.Named("composite_attributes_format"), Int.Named("version"),
	}},
	{23, "StablehloCaseOptions", "", []Field{Ints.Named("branch_subgraph_indices")}},
}
