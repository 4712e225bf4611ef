package importer_test

import (
	"maps"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hone/hone"
	"github.com/hone/hone/internal/modeltest"
	"github.com/hone/hone/tflite"
	"github.com/hone/hone/tflite/internal/filetest"
)

// opCase is a model of one operator. The model's inputs are those marked by fed, and a first one of
// real numbers or truth values. The others are constants.
type opCase struct {
	op       string
	options  options
	in, want []tensor
}

func given(tensors ...tensor) []tensor { return tensors }

func fed(t tensor) tensor { return named("fed", t) }

var (
	leftOut = tensor{Name: "left out"}
	state   = tensor{Shape: dims{1, 1}, Variable: true}
)

// oneOutput is a case with one output.
func oneOutput(op string, o options, want tensor, in ...tensor) opCase {
	return opCase{op, o, in, given(want)}
}

// mapping is a row for a function of one number.
func mapping(op string, o options, f func(float64) float64, at ...float32) opCase {
	want := vec(slices.Clone(at)...)
	for i, x := range at {
		want.Data[i] = float32(f(float64(x)))
	}
	return oneOutput(op, o, want, vec(at...))
}

func window(padding string, more options) options {
	all := options{"padding": padding, "stride_h": 1, "stride_w": 1}
	maps.Copy(all, more)
	return all
}

func image(height, width int, data ...float32) tensor {
	return floats(dims{1, height, width, 1}, data...)
}

func sigmoid(x float64) float64 { return 1 / (1 + math.Exp(-x)) }

func (c opCase) model() (m *model, inputs [][]float32) {
	m = &model{Circle: slices.Contains([]string{"INSTANCE_NORM", "RMS_NORM", "ROPE", "GRU"}, c.op)}
	var operands []int
	for i, in := range c.in {
		if in.Name == leftOut.Name {
			operands = append(operands, modeltest.Absent)
			continue
		}
		if i == 0 && in.Type != "int32" || in.Name == "fed" {
			m.Inputs = append(m.Inputs, len(m.Tensors))
			inputs = append(inputs, in.Data)
			in.Data = nil
		}
		operands = append(operands, m.Add(in))
	}
	if inputs == nil { // a model needs one
		m.Input("unused")
		inputs = [][]float32{{0}}
	}
	m.Output(m.Ops(len(c.want), c.op, c.options, operands...)...)
	for i, want := range c.want {
		out := &m.Tensors[m.Outputs[i]]
		out.Type = want.Type
		out.Scales = want.Scales
		out.ZeroPoint = want.ZeroPoint
		out.Shape = want.Shape
	}
	m.Operators[0].Custom = customOptions[c.op]
	return m, inputs
}

var customOptions = map[string][]byte{
	"CUSTOM:Convolution2DTransposeBias": {1, 0, 0, 0, 2, 0, 0, 0, 1, 0, 0, 0},
	"CUSTOM:TFLite_Detection_PostProcess": modeltest.FlexMap(map[string]any{
		"num_classes":               2,
		"max_detections":            2,
		"max_classes_per_detection": 1,
		"nms_score_threshold":       0.1,
		"nms_iou_threshold":         0.5,
		"y_scale":                   1, "x_scale": 1, "h_scale": 1, "w_scale": 1}),
}

var (
	signed = []float32{-7, -0.6, 0, 0.4, 2.5, 7}
	table  = counting(2, 3)
	square = counting(1, 2, 2, 1)
	pool2  = options{"filter_h": 2, "filter_w": 2}
	int8s  = tensor{Type: "int8", Shape: dims{3}, Data: []float32{-2, 0.5, 63.5}, Scales: []float32{0.5}}
)

func clamp(low, high float64) func(float64) float64 {
	return func(x float64) float64 { return min(max(x, low), high) }
}

var mathCases = []opCase{
	oneOutput("ADD", fused("RELU"), floats(dims{2, 3}, 0, 2, 4, 0, 5, 7), table, vec(-5, 0, 1)),
	oneOutput("SUB", fused("RELU_N1_TO_1"), vec(-1, 0.5, 1), vec(-3, 1, 3), scalar(0.5)),
	oneOutput("MUL", fused("RELU6"), floats(dims{2, 2}, 2, 4, 4, 6), counting(2, 1), fed(vec(2, 4))),
	oneOutput("DIV", nil, vec(3.5, -3.5), vec(7, -7), scalar(2)),
	oneOutput("DIV", nil, ints(3, -3), ints(7, -7), integer(2)),
	oneOutput("FLOOR_DIV", nil, ints(3, -4), ints(7, -7), integer(2)),
	oneOutput("FLOOR_MOD", nil, vec(1, 2, -2), vec(7, -7, 7), vec(3, 3, -3)),
	oneOutput("ADD_N", nil, vec(9, 12), vec(1, 2), vec(3, 4), fed(vec(5, 6))),
	oneOutput("MAXIMUM", nil, vec(2, 3), vec(1, 3), scalar(2)),
	oneOutput("MINIMUM", nil, vec(1, 2), vec(1, 3), scalar(2)),
	oneOutput("POW", nil, vec(-8, 27), vec(-2, 3), scalar(3)),
	oneOutput("POW", nil, vec(-8, 2, 1), vec(-2, 4, 0), fed(vec(3, 0.5, 0))),
	oneOutput("ATAN2", nil, vec(math.Pi/4, 3*math.Pi/4, -3*math.Pi/4, math.Pi/2, 0), vec(1, 1, -1, 1, 0),
		vec(1, -1, -1, 0, 0)),
	oneOutput("SQUARED_DIFFERENCE", nil, vec(4, 9), vec(1, 6), scalar(3)),
	oneOutput("PRELU", nil, vec(-1, 3), vec(-2, 3), vec(0.5, 0.25)),

	mapping("ABS", nil, math.Abs, signed...),
	mapping("EXP", nil, math.Exp, -3, 0, 2),
	mapping("LOG", nil, math.Log, 0.1, 1, 9),
	mapping("SIN", nil, math.Sin, signed...),
	mapping("COS", nil, math.Cos, signed...),
	mapping("SQRT", nil, math.Sqrt, 0, 2),
	mapping("FLOOR", nil, math.Floor, signed...),
	mapping("CEIL", nil, math.Ceil, signed...),
	mapping("ROUND", nil, math.RoundToEven, signed...),
	mapping("TANH", nil, math.Tanh, signed...),
	mapping("LOGISTIC", nil, sigmoid, signed...),
	mapping("RELU", nil, clamp(0, 9), signed...),
	mapping("RELU6", nil, clamp(0, 6), signed...),
	mapping("RELU_N1_TO_1", nil, clamp(-1, 1), signed...),
	mapping("RELU_0_TO_1", nil, clamp(0, 1), signed...),
	mapping("LEAKY_RELU", options{"alpha": 0.25}, func(x float64) float64 { return max(x, x/4) }, signed...),
	mapping("ELU", nil, func(x float64) float64 { return max(x, math.Expm1(min(x, 0))) }, signed...),
	oneOutput("CUSTOM:hone.Dropout", nil, vec(1, -2), vec(1, -2), vec(0.5)),
	mapping("HARD_SWISH", nil, func(x float64) float64 { return x * clamp(0, 6)(x+3) / 6 }, signed...),
	mapping("GELU", nil, func(x float64) float64 { return x * math.Erfc(-x/math.Sqrt2) / 2 }, signed...),
	mapping("GELU", options{"approximate": true}, func(x float64) float64 {
		return x * (1 + math.Tanh(math.Sqrt(2/math.Pi)*(x+0.044715*x*x*x))) / 2
	}, signed...),
	oneOutput("RSQRT", nil, vec(0.5), vec(4)),
	oneOutput("SQUARE", nil, vec(9), vec(-3)),
	oneOutput("NEG", nil, vec(3), vec(-3)),
	oneOutput("SIGN", nil, vec(-1, 0, 1), vec(-3, 0, 0.1)),
	oneOutput("SOFTMAX", options{"beta": 0.5}, vec(0.25, 0.75), vec(0, float32(math.Log(9)))),
	oneOutput("LOG_SOFTMAX", nil, vec(-math.Ln2, -math.Ln2), vec(5, 5)),

	oneOutput("EQUAL", nil, truths(0, 1, 0), counting(3), scalar(2)),
	oneOutput("NOT_EQUAL", nil, truths(1, 0, 1), counting(3), scalar(2)),
	oneOutput("LESS", nil, truths(1, 0, 0), counting(3), scalar(2)),
	oneOutput("LESS_EQUAL", nil, truths(1, 1, 0), counting(3), scalar(2)),
	oneOutput("GREATER", nil, truths(0, 0, 1), counting(3), scalar(2)),
	oneOutput("GREATER_EQUAL", nil, truths(0, 1, 1), counting(3), scalar(2)),
	oneOutput("LOGICAL_AND", nil, truths(0, 0, 1), truths(0, 1, 1), truths(1, 0, 1)),
	oneOutput("LOGICAL_OR", nil, truths(0, 1, 1), truths(0, 1, 0), truths(0, 0, 1)),
	oneOutput("LOGICAL_NOT", nil, truths(1, 0), truths(0, 1)),
	oneOutput("SELECT", nil, floats(dims{2, 2}, 0, 0, 3, 4), truths(0, 1), fed(counting(2, 2)),
		floats(dims{2, 2}, 0, 0, 0, 0)),
	oneOutput("SELECT_V2", nil, floats(dims{2, 2}, 9, 2, 9, 4), truths(0, 1), fed(counting(2, 2)), scalar(9)),
	oneOutput("BUCKETIZE", options{"boundaries": []float32{0, 2}}, ints(0, 1, 1, 2), vec(-1, 0, 1, 5)),

	oneOutput("SUM", nil, vec(5, 7, 9), table, integer(0)),
	oneOutput("MEAN", options{"keep_dims": true}, floats(dims{2, 1}, 2, 5), table, typed("int64", vec(-1, 1))),
	oneOutput("MEAN", nil, integer(2), ints(1, 4), ints(0)),
	oneOutput("REDUCE_PROD", nil, vec(6, 120), table, ints(1)),
	oneOutput("REDUCE_MAX", nil, scalar(6), table, ints(0, 1)),
	oneOutput("REDUCE_MIN", nil, vec(1, 4), table, ints(1)),
	oneOutput("REDUCE_ANY", nil, typed("bool", scalar(1)), truths(0, 1), ints(0)),
	oneOutput("REDUCE_ALL", nil, typed("bool", scalar(0)), truths(0, 1), ints(0)),
	oneOutput("CUMSUM", nil, vec(1, 3, 6), counting(3), integer(0)),
	oneOutput("CUMSUM", options{"exclusive": true, "reverse": true}, vec(5, 3, 0), counting(3), integer(-1)),

	oneOutput("CAST", nil, ints(-1, 2), vec(-1.9, 2.9)),
	oneOutput("CAST", nil, truths(1, 0), vec(-0.5, 0)),
	oneOutput("CAST", nil, typed("uint8", vec(255, 4)), ints(-1, 260)),
	oneOutput("QUANTIZE", nil, int8s, vec(-2.1, 0.6, 100)),
	oneOutput("DEQUANTIZE", nil, vec(int8s.Data...), int8s),
	oneOutput("FAKE_QUANT", options{"min": 0, "max": 3, "num_bits": 2}, vec(0, 1, 3), vec(-1, 1.2, 5)),
}

var layerCases = []opCase{
	oneOutput("CONV_2D", window("SAME", options{"stride_h": 2, "dilation_w": 2, "fused_activation": "RELU"}),
		image(1, 3, 0, 1, 0),
		counting(1, 2, 3, 1), image(1, 2, 1, 2), vec(-6)),
	oneOutput("CONV_2D", window("VALID", nil), floats(dims{1, 1, 1, 2}, 5, 25), counting(1, 1, 1, 4),
		counting(2, 1, 1, 2)),
	oneOutput("DEPTHWISE_CONV_2D", window("VALID", nil), floats(dims{1, 1, 1, 4}, 2, 4, 9, 12), counting(1, 1, 1, 2),
		counting(1, 1, 1, 4), counting(4)),
	oneOutput("FULLY_CONNECTED", nil, floats(dims{2, 1}, 15, 33), counting(1, 2, 3), counting(1, 3), vec(1)),
	oneOutput("FULLY_CONNECTED", options{"keep_num_dims": true}, floats(dims{1, 2, 1}, 14, 32), counting(1, 2, 3),
		fed(counting(1, 3))),
	oneOutput("TRANSPOSE_CONV", window("SAME", options{"stride_w": 2}), image(1, 4, 11, 12, 15, 14),
		ints(1, 1, 4, 1), counting(1, 1, 3, 1), fed(counting(1, 1, 2, 1)), vec(10)),
	oneOutput("CUSTOM:Convolution2DTransposeBias", nil, image(1, 4, 11, 12, 12, 14), counting(1, 1, 2, 1),
		counting(1, 1, 2, 1), vec(10)),
	oneOutput("CONV_3D", window("VALID", options{"stride_d": 1}), floats(dims{1, 2, 1, 1, 1}, 6, 9),
		counting(1, 3, 1, 1, 1), counting(2, 1, 1, 1, 1), vec(1)),
	oneOutput("CONV_3D_TRANSPOSE", window("VALID", options{"stride_d": 1}), floats(dims{1, 3, 1, 1, 1}, 1, 4, 4),
		ints(1, 3, 1, 1, 1), counting(2, 1, 1, 1, 1), fed(counting(1, 2, 1, 1, 1))),
	oneOutput("BATCH_MATMUL", options{"adj_y": true}, floats(dims{2, 1, 1}, 5, 11), counting(2, 1, 2), counting(1, 2)),
	oneOutput("BATCH_MATMUL", options{"adj_x": true}, floats(dims{2, 1}, 7, 10), counting(2, 2), fed(counting(2, 1))),
	oneOutput("MAX_POOL_2D", window("VALID", options{"filter_h": 1, "filter_w": 2}), image(2, 1, 2, 4), square),
	oneOutput("MAX_POOL_2D", window("SAME", options{"filter_h": 1, "filter_w": 1 << 28}), image(2, 2, 2, 2, 4, 4),
		square),
	oneOutput("AVERAGE_POOL_2D", window("SAME", pool2), image(2, 2, 2.5, 3, 3.5, 4), square),
	oneOutput("AVERAGE_POOL_2D", window("SAME", options{"filter_h": 1 << 20, "filter_w": 1}), image(2, 2, 2, 3, 2, 3),
		square),
	oneOutput("L2_POOL_2D", window("VALID", pool2), image(1, 1, 2.5), image(2, 2, 3, 4, 0, 0)),
	oneOutput("RESIZE_BILINEAR", options{"half_pixel_centers": true}, image(1, 4, 1, 1.25, 1.75, 2), image(1, 2, 1, 2),
		ints(1, 4)),
	oneOutput("RESIZE_BILINEAR", options{"align_corners": true}, image(1, 3, 1, 1.5, 2), image(1, 2, 1, 2), ints(1, 3)),
	oneOutput("RESIZE_NEAREST_NEIGHBOR", nil, image(1, 4, 1, 1, 2, 2), square, ints(1, 4)),
	oneOutput("L2_NORMALIZATION", nil, vec(0.6, 0.8), vec(3, 4)),
	oneOutput("LOCAL_RESPONSE_NORMALIZATION", options{"radius": 1, "bias": 1, "alpha": 1, "beta": 1},
		floats(dims{1, 1, 1, 3}, 1.0/6, 2.0/15, 3.0/14), counting(1, 1, 1, 3)),
	oneOutput("INSTANCE_NORM", nil, image(1, 2, 8, 12), image(1, 2, 1, 5), vec(2), vec(10)),
	oneOutput("RMS_NORM", nil, vec(0.2, 2.8), vec(1, 7), vec(1, 2)),
	oneOutput("ROPE", nil, vec(-2, 1), vec(1, 2), vec(1, 1), vec(0, 0)),
	// The first two anchors overlap, and the better one stays.
	{"CUSTOM:TFLite_Detection_PostProcess", nil,
		given(floats(dims{1, 3, 4}, make([]float32, 12)...), fed(floats(dims{1, 3, 2}, 0.8, 0, 0, 0.9, 0.3, 0)),
			floats(dims{3, 4}, 1, 1, 2, 2, 1, 1.1, 2, 2, 9, 9, 2, 2)),
		given(floats(dims{1, 2, 4}, 0, 0.1, 2, 2.1, 8, 8, 10, 10), floats(dims{1, 2}, 1, 0),
			floats(dims{1, 2}, 0.9, 0.3), vec(2))},
}

var shapeCases = []opCase{
	oneOutput("SHAPE", nil, ints(2, 3), table),
	oneOutput("RANK", nil, integer(2), table),
	oneOutput("ZEROS_LIKE", nil, vec(0, 0), vec(1, 2)),
	oneOutput("RANGE", nil, ints(5, 3), integer(5), integer(1), integer(-2)),
	oneOutput("BROADCAST_ARGS", nil, ints(2, 3), ints(2, 1), ints(3)),
	oneOutput("FILL", nil, vec(7, 7), ints(2), fed(scalar(7))),
	oneOutput("BROADCAST_TO", nil, floats(dims{2, 2}, 1, 2, 1, 2), counting(2), ints(2, 2)),
	oneOutput("RESHAPE", options{"new_shape": dims{6}}, counting(3, 2), table, ints(-1, 2)),
	oneOutput("RESHAPE", options{"new_shape": dims{1, -1}}, counting(1, 6), table),
	oneOutput("RESHAPE", options{"new_shape": dims{6}}, counting(6), table, pairs(1, 2)),
	oneOutput("RESHAPE", options{"new_shape": dims{0}}, scalar(1), counting(1, 1)),
	oneOutput("RESHAPE", nil, scalar(1), counting(1), ints()),
	oneOutput("SQUEEZE", nil, counting(3), counting(1, 3, 1)),
	oneOutput("SQUEEZE", options{"squeeze_dims": dims{-1}}, counting(1, 3), counting(1, 3, 1)),
	oneOutput("EXPAND_DIMS", nil, counting(2, 3, 1), table, integer(-1)),
	oneOutput("TRANSPOSE", nil, floats(dims{3, 2}, 1, 4, 2, 5, 3, 6), table, ints(-1, 0)),
	oneOutput("TILE", nil, floats(dims{2, 4}, 1, 2, 1, 2, 1, 2, 1, 2), counting(1, 2), ints(2, 2)),
	oneOutput("REVERSE_V2", nil, floats(dims{2, 3}, 6, 5, 4, 3, 2, 1), table, ints(0, -1)),
	oneOutput("CONCATENATION", options{"axis": -1}, floats(dims{2, 2}, 1, 7, 2, 8), counting(2, 1), floats(dims{2, 0}),
		floats(dims{2, 1}, 7, 8)),
	oneOutput("PACK", options{"axis": 1}, floats(dims{2, 2}, 1, 7, 2, 8), counting(2), vec(7, 8)),
	oneOutput("PAD", nil, vec(0, 1, 2, 0, 0), counting(2), pairs(1, 2)),
	oneOutput("PADV2", nil, vec(9, 1, 2), counting(2), pairs(1, 0), scalar(9)),
	oneOutput("MIRROR_PAD", options{"mode": "REFLECT"}, vec(3, 2, 1, 2, 3, 2), counting(3), pairs(2, 1)),
	oneOutput("MIRROR_PAD", options{"mode": "SYMMETRIC"}, vec(2, 1, 1, 2, 3, 3), counting(3), pairs(2, 1)),
	oneOutput("SPACE_TO_DEPTH", options{"block_size": 2}, floats(dims{1, 1, 2, 4}, 1, 2, 5, 6, 3, 4, 7, 8),
		counting(1, 2, 4, 1)),
	oneOutput("DEPTH_TO_SPACE", options{"block_size": 2}, image(2, 4, 1, 2, 5, 6, 3, 4, 7, 8), counting(1, 1, 2, 4)),
	oneOutput("SPACE_TO_BATCH_ND", nil, floats(dims{2, 2, 1}, 0, 2, 1, 3), counting(1, 3, 1), ints(2), pairs(1, 0)),
	oneOutput("BATCH_TO_SPACE_ND", nil, image(1, 3, 3, 2, 4), counting(2, 1, 2, 1), ints(1, 2), pairs(0, 0, 1, 0)),
	oneOutput("MATRIX_DIAG", nil, floats(dims{2, 2}, 1, 0, 0, 2), counting(2)),
	oneOutput("MATRIX_SET_DIAG", nil, floats(dims{2, 3}, 8, 2, 3, 4, 9, 6), table, vec(8, 9)),

	oneOutput("SLICE", nil, floats(dims{1, 2}, 5, 6), table, ints(1, 1), ints(1, -1)),
	oneOutput("SLICE", nil, floats(dims{1, 2}, 5, 6), table, fed(ints(1, 1)), ints(1, 2)),
	oneOutput("STRIDED_SLICE", options{"shrink_axis_mask": 1, "end_mask": 2}, vec(6, 4), table, ints(-1, 9), ints(0, 0),
		ints(1, -2)),
	oneOutput("STRIDED_SLICE", options{"ellipsis_mask": 1, "new_axis_mask": 4}, floats(dims{2, 1, 1}, 2, 5), table,
		ints(0, 1, 0), ints(0, 2, 0), ints(1, 1, 1)),
	oneOutput("STRIDED_SLICE", options{"offset": true}, vec(2, 3), counting(4), ints(1), ints(2), ints(1)),
	oneOutput("STRIDED_SLICE", options{"shrink_axis_mask": 1}, vec(4, 5, 6), table, fed(ints(-1)), ints(0), ints(1)),
	{"SPLIT", nil, given(integer(0), fed(counting(4))), given(vec(1, 2), vec(3, 4))},
	{"SPLIT_V", nil, given(counting(4), ints(1, -1), integer(0)), given(vec(1), vec(2, 3, 4))},
	{"UNPACK", options{"axis": -1}, given(counting(2, 2)), given(vec(1, 3), vec(2, 4))},
	oneOutput("GATHER", options{"axis": 1}, floats(dims{2, 2}, 3, 1, 6, 4), table, ints(2, 0)),
	oneOutput("GATHER", options{"axis": 1, "batch_dims": 1}, vec(3, 4), table, fed(ints(2, 0))),
	oneOutput("GATHER_ND", nil, vec(6, 2), table, fed(pairs(1, 2, 0, 1))),
	oneOutput("EMBEDDING_LOOKUP", nil, floats(dims{1, 3}, 4, 5, 6), fed(ints(1)), table),
	oneOutput("SCATTER_ND", nil, floats(dims{2, 2}, 0, 0, 3, 0), fed(pairs(1, 0, 1, 0)), fed(counting(2)), ints(2, 2)),
	oneOutput("SEGMENT_SUM", nil, vec(3, 0, 3), counting(3), ints(0, 0, 2)),
	oneOutput("UNSORTED_SEGMENT_SUM", nil, vec(3, 1), counting(3), fed(ints(1, -1, 0)), integer(2)),
	oneOutput("REVERSE_SEQUENCE", options{"seq_dim": 1}, floats(dims{2, 3}, 2, 1, 3, 6, 5, 4), table, fed(ints(2, 3))),
	oneOutput("DYNAMIC_UPDATE_SLICE", nil, floats(dims{2, 3}, 1, 8, 9, 4, 5, 6), table, floats(dims{1, 2}, 8, 9),
		ints(0, 2)),
	oneOutput("DYNAMIC_UPDATE_SLICE", nil, floats(dims{2, 3}, 1, 8, 9, 4, 5, 6), table, floats(dims{1, 2}, 8, 9),
		fed(ints(0, 2))),
	oneOutput("ONE_HOT", options{"axis": 0}, floats(dims{3, 2}, -1, -1, -1, -1, 5, -1), fed(ints(2, 7)), integer(3),
		scalar(5), scalar(-1)),
	oneOutput("ARG_MAX", nil, ints(1, 1, 1), table, integer(0)),
	oneOutput("ARG_MIN", nil, integer(1), vec(3, 1, 1), integer(0)),
	{"TOPK_V2", nil, given(vec(4, 9, 1, 9), integer(3)), given(vec(9, 9, 4), ints(1, 3, 0))},
}

// one is a weight of a cell that has one input and one unit.
func one(x float32) tensor { return floats(dims{1, 1}, x) }

// lstmWeights has filters for the input and for the state, no peepholes, biases, and no projection.
var lstmWeights = given(one(0.1), one(0.2), one(0.3), one(0.4), one(0.5), one(0.6), one(0.7), one(0.8),
	leftOut, leftOut, leftOut, vec(-0.1), vec(-0.2), vec(-0.3), vec(-0.4), leftOut, leftOut)

// lstmOutputs runs such a cell.
func lstmOutputs(inputs ...float64) (outputs []float32) {
	var h, c float64
	for _, x := range inputs {
		gate := func(i float64) float64 { return i/10*(x-1) + (i+4)/10*h }
		c = sigmoid(gate(2))*c + sigmoid(gate(1))*math.Tanh(gate(3))
		h = sigmoid(gate(4)) * math.Tanh(c)
		outputs = append(outputs, float32(h))
	}
	return outputs
}

func recurrentCases() []opCase {
	sequence := floats(dims{1, 2, 1}, 2, 3)
	there := lstmOutputs(2, 3)
	back := lstmOutputs(3, 2)
	rnn := given(one(2), one(10), vec(1), state)
	relu := fused("RELU")
	cellState := sigmoid(1) * math.Tanh(2)
	return []opCase{
		oneOutput("LSTM", fused("TANH"), one(there[0]),
			slices.Concat(given(one(2)), lstmWeights, given(state, state))...),
		{"LSTM", options{"kernel_type": "BASIC"},
			given(one(1), state, floats(dims{4, 2}, 1, 0, 2, 0, 3, 0, 4, 0), vec(0, 0, 0, 0), state),
			given(one(float32(sigmoid(4)*math.Tanh(cellState))), one(float32(cellState)), floats(dims{1, 2}, 1, 0),
				counting(1, 4))},
		oneOutput("UNIDIRECTIONAL_SEQUENCE_LSTM", fused("TANH"), floats(dims{1, 2, 1}, there...),
			slices.Concat(given(sequence), lstmWeights, given(state, state))...),
		oneOutput("BIDIRECTIONAL_SEQUENCE_LSTM",
			options{"fused_activation": "TANH", "merge_outputs": true, "time_major": false},
			floats(dims{1, 2, 2}, there[0], back[1], there[1], back[0]),
			slices.Concat(given(sequence), lstmWeights, lstmWeights, given(state, state, state, state))...),
		oneOutput("RNN", relu, one(5), slices.Concat(given(one(2)), rnn)...),
		oneOutput("UNIDIRECTIONAL_SEQUENCE_RNN", relu, floats(dims{1, 2, 1}, 5, 57),
			slices.Concat(given(sequence), rnn)...),
		{"BIDIRECTIONAL_SEQUENCE_RNN", relu, slices.Concat(given(sequence), rnn, rnn),
			given(floats(dims{1, 2, 1}, 5, 57), floats(dims{1, 2, 1}, 75, 7))},
		oneOutput("SVDF", options{"rank": 2}, one(31), one(3), counting(2, 1), counting(2, 2), vec(1),
			floats(dims{1, 4}, 0, 0, 0, 0)),
		oneOutput("GRU", nil, floats(dims{1, 1, 1}, float32((1-sigmoid(1))*math.Tanh(3))), counting(1, 1, 1),
			counting(3, 1), leftOut, counting(3, 1), leftOut, one(0)),
	}
}

func opCases() []opCase { return slices.Concat(mathCases, layerCases, shapeCases, recurrentCases()) }

func TestOperators(t *testing.T) {
	for _, c := range opCases() {
		t.Run(c.op, func(t *testing.T) {
			m, inputs := c.model()
			got, outputs, err := filetest.Predict(t, m, hone.Config{}, inputs...)
			require.NoError(t, err)
			for i, want := range c.want {
				assert.Equal(t, append(dims{}, want.Shape...), outputs[i].Shape)
				assert.InDeltaSlice(t, want.Data, got[i], 1e-5)
			}
		})
	}
}

func spectrum() *model {
	m := &model{}
	waves := m.As(m.Op("RFFT2D", nil, m.Input("x", 2, 3), m.Add(ints(2, 4))), "complex64", 0, 0)
	flat := m.As(m.Op("RESHAPE", nil, waves, m.Add(ints(6))), "complex64", 0, 0)
	m.Output(m.Op("REAL", nil, flat), m.Op("IMAG", nil, flat), m.Op("COMPLEX_ABS", nil, flat))
	return m
}

func TestFourierTransform(t *testing.T) {
	got, _, err := filetest.Predict(t, spectrum(), hone.Config{}, []float32{1, 2, 4, 1, 2, 0})
	require.NoError(t, err)
	for i, want := range [][]float32{{10, -2, 2, 4, -4, 4}, {0, -4, 0, 0, 0, 0},
		{10, float32(math.Sqrt(20)), 2, 4, 4, 4}} {
		assert.InDeltaSlice(t, want, got[i], 1e-5)
	}
}

func TestEveryOperatorIsTested(t *testing.T) {
	tested := map[string]bool{}
	for _, m := range validModels() {
		for _, graph := range append(m.Subgraphs, *m) {
			for _, op := range graph.Operators {
				tested[op.Op] = true
			}
		}
	}
	for _, op := range tflite.Operators() {
		assert.True(t, tested[op.Name], op.Name)
	}
}

func TestBadOperators(t *testing.T) {
	for want, c := range map[string]opCase{
		"the option stride_h is 0": oneOutput("CONV_2D", nil, vec(), square, square),
		"needs 4 axes":             oneOutput("CONV_2D", window("SAME", nil), vec(), square, vec(1)),
		"cannot take 1 inputs":     oneOutput("CONV_2D", nil, vec(), square),
		"input 1 is missing":       oneOutput("ADD", nil, vec(), square, leftOut),
		"shuffled": oneOutput("FULLY_CONNECTED", options{"weights_format": "SHUFFLED4x16INT8"},
			vec(), table, table),
		"SIGN_BIT":                       oneOutput("ADD", fused("SIGN_BIT"), vec(), table, table),
		"do not broadcast":               oneOutput("ADD", nil, vec(), table, vec(1, 2)),
		"axis 2 is outside":              oneOutput("MEAN", nil, vec(), table, ints(2)),
		"has 2 values, and needs 4":      oneOutput("PAD", nil, vec(), table, ints(0, 0)),
		"more than one -1":               oneOutput("RESHAPE", nil, vec(), table, ints(-1, -1)),
		"below 1":                        oneOutput("RESHAPE", nil, vec(), table, ints(-1, 0)),
		"another number of elements":     oneOutput("RESHAPE", nil, vec(), table, ints(-1, 4)),
		`"fed" depends on the data`:      oneOutput("RESHAPE", nil, vec(), table, fed(ints(6))),
		"does not have length 1":         oneOutput("SQUEEZE", options{"squeeze_dims": dims{1}}, vec(), table),
		"is outside shape [2,3]":         oneOutput("SLICE", nil, vec(), table, ints(0, 2), ints(1, 2)),
		"index 3 is outside axis 1":      oneOutput("GATHER", options{"axis": 1}, vec(), table, ints(3)),
		"cannot mirror 3":                oneOutput("MIRROR_PAD", nil, vec(), counting(3), pairs(3, 0)),
		"the option block_size is 0":     oneOutput("DEPTH_TO_SPACE", nil, vec(), square),
		"is string, which is not":        oneOutput("ABS", nil, typed("string", vec()), table),
		"is not complex":                 oneOutput("REAL", nil, vec(), table),
		"has 2 outputs and must have 1":  {"ABS", nil, given(table), given(vec(), vec())},
		"the model has no subgraph 3":    oneOutput("WHILE", options{"cond_subgraph": 3}, vec(), table),
		"cannot count from 0 to 1 by 0":  oneOutput("RANGE", nil, vec(), integer(0), integer(1), integer(0)),
		"cannot take the largest 4 of 3": {"TOPK_V2", nil, given(table, integer(4)), given(vec(), vec())},
	} {
		m, _ := c.model()
		err := filetest.LoadError(m.Bytes(t))
		if assert.ErrorContains(t, err, want) {
			assert.True(t, strings.HasPrefix(err.Error(), "operator 0 ("+c.op+"): "), err)
		}
	}
}

func TestIndicesFromDataAreChecked(t *testing.T) {
	m, _ := oneOutput("EMBEDDING_LOOKUP", nil, vec(), fed(ints(0)), table).model()
	for _, index := range []float32{-1, 2, 0.5} {
		_, _, err := filetest.Predict(t, m, hone.Config{}, []float32{index})
		assert.ErrorContains(t, err, "is not an index of a table of 2 entries")
	}
}

func TestDepthwiseScalesRunAlongTheLastAxis(t *testing.T) {
	filter := filetest.Stored("int8", 0, []float32{1, 10}, 1, -2, 3, -4)
	filter.Shape = dims{1, 2, 1, 2}
	m, _ := oneOutput("DEPTHWISE_CONV_2D", window("VALID", nil), vec(), counting(1, 2, 1, 2), filter).model()
	got, _, err := filetest.Predict(t, m, hone.Config{}, []float32{1, 1, 1, 1})
	assert.NoError(t, err)
	assert.Equal(t, [][]float32{{4, -60}}, got)
}

// Boxes 0 and 1 overlap. Each is the best of another class, so suppression within each class keeps both.
func TestRegularSuppressionKeepsOverlappingClasses(t *testing.T) {
	encodings := floats(dims{1, 3, 4}, make([]float32, 12)...)
	scores := fed(floats(dims{1, 3, 3}, 1, 0.8, 0.2, 1, 0.3, 0.9, 1, 0.05, 0)) // the first class is the background
	anchors := floats(dims{3, 4}, 1, 1, 2, 2, 1, 1.5, 2, 2, 9, 9, 2, 2)
	outputs := given(vec(), vec(), vec(), vec())
	m, inputs := opCase{"CUSTOM:TFLite_Detection_PostProcess", nil, given(encodings, scores, anchors), outputs}.model()
	m.Operators[0].Custom = modeltest.FlexMap(map[string]any{
		"use_regular_nms": 1, "num_classes": 2, "max_detections": 3, "max_classes_per_detection": 1,
		"nms_score_threshold": 0.1, "nms_iou_threshold": 0.5, "y_scale": 1, "x_scale": 1, "h_scale": 1, "w_scale": 1,
	})
	got, _, err := filetest.Predict(t, m, hone.Config{}, inputs...)
	require.NoError(t, err)
	assert.Equal(t, [][]float32{{0, 0.5, 2, 2.5, 0, 0, 2, 2, 0, 0, 0, 0}, {1, 0, 0}, {0.9, 0.8, 0}, {2}}, got)
}
