package schema

// Kind is how an option is stored.
type Kind uint8

// The kinds of option.
const (
	Int    Kind = iota // int32
	Float              // float32
	Bool               // one byte
	Choice             // one byte, a value of the option's Enum
	Ints               // a vector of int32
	Floats             // a vector of float32
	Text               // a string
)

// Option is a field of an operator's options table.
type Option struct {
	Name string
	Kind Kind
	// Default is an Int's or a Bool's value where the file has none. The other kinds default to zero.
	Default int32
	Enum    Enum
}

// OptionsTable describes one member of the BuiltinOptions union.
type OptionsTable struct {
	Tag uint8
	// Second says that the table is a member of BuiltinOptions2 instead.
	Second bool
	// Fields are in slot order, up to the last that matters to float arithmetic.
	Fields []Option
}

// Slot is where an Operator table holds the options. The union's tag is in the slot before it.
func (o OptionsTable) Slot() int {
	if o.Second {
		return OperatorOptions2
	}
	return OperatorOptions
}

var (
	padding    = Option{Name: "padding", Kind: Choice, Enum: Enum{"SAME", "VALID"}}
	strideW    = Option{Name: "stride_w"}
	strideH    = Option{Name: "stride_h"}
	dilationW  = Option{Name: "dilation_w", Default: 1}
	dilationH  = Option{Name: "dilation_h", Default: 1}
	activation = Option{Name: "fused_activation", Kind: Choice,
		Enum: Enum{"NONE", "RELU", "RELU_N1_TO_1", "RELU6", "TANH", "SIGN_BIT"}}
	weightsFormat = Option{Name: "weights_format", Kind: Choice, Enum: Enum{"DEFAULT", "SHUFFLED4x16INT8", 127: "SHUFFLED16x1FLOAT32"}}

	axis      = Option{Name: "axis"}
	timeMajor = Option{Name: "time_major", Kind: Bool}
	merge     = Option{Name: "merge_outputs", Kind: Bool}
	cellClip  = Option{Name: "cell_clip", Kind: Float}
	projClip  = Option{Name: "proj_clip", Kind: Float}
	corners   = Option{Name: "align_corners", Kind: Bool}
	halfPixel = Option{Name: "half_pixel_centers", Kind: Bool}

	poolOptions    = options(5, padding, strideW, strideH, Option{Name: "filter_w"}, Option{Name: "filter_h"}, activation)
	reducerOptions = options(27, flag("keep_dims"))
	volumeOptions  = options(106, padding, Option{Name: "stride_d"}, strideW, strideH, activation,
		Option{Name: "dilation_d", Default: 1}, dilationW, dilationH)
)

func options(tag uint8, fields ...Option) OptionsTable { return OptionsTable{Tag: tag, Fields: fields} }

func integer(name string) Option { return Option{Name: name} }
func number(name string) Option  { return Option{Name: name, Kind: Float} }
func flag(name string) Option    { return Option{Name: name, Kind: Bool} }

// Options gives the options table of each operator whose options we read.
var Options = map[string]OptionsTable{
	"ADD":               options(11, activation),
	"AVERAGE_POOL_2D":   poolOptions,
	"BATCH_MATMUL":      options(101, flag("adj_x"), flag("adj_y")),
	"BUCKETIZE":         options(115, Option{Name: "boundaries", Kind: Floats}),
	"CALL_ONCE":         options(103, integer("init_subgraph")),
	"CONCATENATION":     options(10, axis, activation),
	"CONV_2D":           options(1, padding, strideW, strideH, activation, dilationW, dilationH),
	"CONV_3D":           volumeOptions,
	"CONV_3D_TRANSPOSE": volumeOptions,
	"CUMSUM":            options(102, flag("exclusive"), flag("reverse")),
	"DEPTHWISE_CONV_2D": options(2, padding, strideW, strideH, integer("depth_multiplier"), activation, dilationW, dilationH),
	"DEPTH_TO_SPACE":    options(94, integer("block_size")),
	"DIV":               options(29, activation),
	"FAKE_QUANT":        options(58, number("min"), number("max"), integer("num_bits"), flag("narrow_range")),
	"FULLY_CONNECTED":   options(8, activation, weightsFormat, flag("keep_num_dims")),
	"GATHER":            options(23, axis, integer("batch_dims")),
	"GELU":              options(116, flag("approximate")),
	"IF":                options(92, integer("then_subgraph"), integer("else_subgraph")),
	"L2_NORMALIZATION":  options(12, activation),
	"L2_POOL_2D":        poolOptions,
	"LEAKY_RELU":        options(75, number("alpha")),
	"LSTM":              options(14, activation, cellClip, projClip, Option{Name: "kernel_type", Kind: Choice, Enum: Enum{"FULL", "BASIC"}}),
	"MAX_POOL_2D":       poolOptions,
	"MEAN":              reducerOptions,
	"MIRROR_PAD":        options(77, Option{Name: "mode", Kind: Choice, Enum: Enum{"REFLECT", "SYMMETRIC"}}),
	"MUL":               options(21, activation),
	"ONE_HOT":           options(61, axis),
	"PACK":              options(59, integer("values_count"), axis),
	"REDUCE_ALL":        reducerOptions,
	"REDUCE_ANY":        reducerOptions,
	"REDUCE_MAX":        reducerOptions,
	"REDUCE_MIN":        reducerOptions,
	"REDUCE_PROD":       reducerOptions,
	"RESHAPE":           options(17, Option{Name: "new_shape", Kind: Ints}),
	"RESIZE_BILINEAR":   options(15, integer("new_height"), integer("new_width"), corners, halfPixel),
	"REVERSE_SEQUENCE":  options(87, integer("seq_dim"), integer("batch_dim")),
	"RNN":               options(7, activation),
	"SOFTMAX":           options(9, number("beta")),
	"SPACE_TO_DEPTH":    options(19, integer("block_size")),
	"SPLIT":             options(35, integer("num_splits")),
	"SPLIT_V":           options(79, integer("num_splits")),
	"SQUEEZE":           options(30, Option{Name: "squeeze_dims", Kind: Ints}),
	"SUB":               options(28, activation),
	"SUM":               reducerOptions,
	"SVDF":              options(6, integer("rank"), activation),
	"TRANSPOSE_CONV":    options(49, padding, strideW, strideH, activation),
	"UNPACK":            options(64, integer("num"), axis),
	"VAR_HANDLE":        options(111, Option{Name: "container", Kind: Text}, Option{Name: "shared_name", Kind: Text}),
	"WHILE":             options(93, integer("cond_subgraph"), integer("body_subgraph")),

	"BIDIRECTIONAL_SEQUENCE_LSTM":  options(69, activation, cellClip, projClip, merge, Option{Name: "time_major", Kind: Bool, Default: 1}),
	"BIDIRECTIONAL_SEQUENCE_RNN":   options(70, timeMajor, activation, merge),
	"LOCAL_RESPONSE_NORMALIZATION": options(13, integer("radius"), number("bias"), number("alpha"), number("beta")),
	"RESIZE_NEAREST_NEIGHBOR":      options(74, corners, halfPixel),
	"UNIDIRECTIONAL_SEQUENCE_LSTM": options(71, activation, cellClip, projClip, timeMajor),
	"UNIDIRECTIONAL_SEQUENCE_RNN":  options(31, timeMajor, activation),

	"GRU":           options(251, activation, flag("return_sequences"), timeMajor),
	"INSTANCE_NORM": options(254, number("epsilon"), activation),
	"RMS_NORM":      options(250, number("epsilon")),
	"ROPE":          options(249, integer("mode")),

	"STABLEHLO_COMPOSITE": {21, true, []Option{{Name: "name", Kind: Text}, integer("decomposition_subgraph")}},
	"STRIDED_SLICE": options(32, integer("begin_mask"), integer("end_mask"), integer("ellipsis_mask"),
		integer("new_axis_mask"), integer("shrink_axis_mask"), flag("offset")),
}
