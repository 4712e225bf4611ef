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
)

// Option is a field of an operator's options table.
type Option struct {
	Name string
	Kind Kind
	// Default is an Int's value where the file has none. The other kinds default to zero.
	Default int32
	Enum    Enum
}

// OptionsTable describes one member of the BuiltinOptions union.
type OptionsTable struct {
	Tag uint8
	// Fields are in slot order, up to the last that matters to float arithmetic.
	Fields []Option
}

var (
	padding    = Option{Name: "padding", Kind: Choice, Enum: Enum{"SAME", "VALID"}}
	strideW    = Option{Name: "stride_w"}
	strideH    = Option{Name: "stride_h"}
	dilationW  = Option{Name: "dilation_w", Default: 1}
	dilationH  = Option{Name: "dilation_h", Default: 1}
	activation = Option{Name: "fused_activation", Kind: Choice,
		Enum: Enum{"NONE", "RELU", "RELU_N1_TO_1", "RELU6", "TANH", "SIGN_BIT"}}
	weightsFormat = Option{Name: "weights_format", Kind: Choice, Enum: Enum{"DEFAULT", "SHUFFLED4x16INT8"}}

	poolOptions = OptionsTable{5, []Option{padding, strideW, strideH, {Name: "filter_w"}, {Name: "filter_h"}, activation}}
)

// Options gives the options table of each operator whose options we read.
var Options = map[string]OptionsTable{
	"ADD":               {11, []Option{activation}},
	"AVERAGE_POOL_2D":   poolOptions,
	"CONCATENATION":     {10, []Option{{Name: "axis"}, activation}},
	"CONV_2D":           {1, []Option{padding, strideW, strideH, activation, dilationW, dilationH}},
	"DEPTHWISE_CONV_2D": {2, []Option{padding, strideW, strideH, {Name: "depth_multiplier"}, activation, dilationW, dilationH}},
	"DIV":               {29, []Option{activation}},
	"FULLY_CONNECTED":   {8, []Option{activation, weightsFormat, {Name: "keep_num_dims", Kind: Bool}}},
	"LEAKY_RELU":        {75, []Option{{Name: "alpha", Kind: Float}}},
	"MAX_POOL_2D":       poolOptions,
	"MEAN":              {27, []Option{{Name: "keep_dims", Kind: Bool}}},
	"MUL":               {21, []Option{activation}},
	"RESHAPE":           {17, []Option{{Name: "new_shape", Kind: Ints}}},
	"SOFTMAX":           {9, []Option{{Name: "beta", Kind: Float}}},
	"SQUEEZE":           {30, []Option{{Name: "squeeze_dims", Kind: Ints}}},
	"SUB":               {28, []Option{activation}},
}
