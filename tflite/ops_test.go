package tflite_test

import (
	"encoding/binary"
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

// check is a row with one output.
func check(op string, o options, want tensor, in ...tensor) opCase {
	return opCase{op, o, in, given(want)}
}

// mapping is a row for a function of one number.
func mapping(op string, o options, f func(float64) float64, at ...float32) opCase {
	want := vec(slices.Clone(at)...)
	for i, x := range at {
		want.Data[i] = float32(f(float64(x)))
	}
	return check(op, o, want, vec(at...))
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
			m.Inputs, inputs, in.Data = append(m.Inputs, len(m.Tensors)), append(inputs, in.Data), nil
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
		out.Type, out.Scales, out.ZeroPoint, out.Shape = want.Type, want.Scales, want.ZeroPoint, want.Shape
	}
	m.Operators[0].Custom = customOptions[c.op]
	return m, inputs
}

var customOptions = map[string][]byte{
	"CUSTOM:Convolution2DTransposeBias": {1, 0, 0, 0, 2, 0, 0, 0, 1, 0, 0, 0},
	"CUSTOM:TFLite_Detection_PostProcess": flexMap(map[string]float32{
		"num_classes": 2, "max_detections": 2, "max_classes_per_detection": 1, "nms_score_threshold": 0.1, "nms_iou_threshold": 0.5,
		"y_scale": 1, "x_scale": 1, "h_scale": 1, "w_scale": 1}),
}

// flexMap writes a FlexBuffers map of floats: its keys, their offsets, the values and their types, and the root.
func flexMap(numbers map[string]float32) (data []byte) {
	word := func(value int) { data = binary.LittleEndian.AppendUint32(data, uint32(value)) }
	keys, starts := slices.Sorted(maps.Keys(numbers)), []int{}
	for _, key := range keys {
		starts, data = append(starts, len(data)), append(data, key+"\x00"...)
	}
	word(len(keys))
	offsets := len(data)
	for _, start := range starts {
		word(len(data) - start)
	}
	word(len(data) - offsets)
	word(4)
	word(len(keys))
	first := len(data)
	for _, key := range keys {
		data = binary.LittleEndian.AppendUint32(data, math.Float32bits(numbers[key]))
	}
	data = append(data, slices.Repeat([]byte{3<<2 | 2}, len(keys))...)
	return append(data, byte(len(data)-first), 9<<2|2, 1)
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
	check("ADD", fused("RELU"), floats(dims{2, 3}, 0, 2, 4, 0, 5, 7), table, vec(-5, 0, 1)),
	check("SUB", fused("RELU_N1_TO_1"), vec(-1, 0.5, 1), vec(-3, 1, 3), scalar(0.5)),
	check("MUL", fused("RELU6"), floats(dims{2, 2}, 2, 4, 4, 6), counting(2, 1), fed(vec(2, 4))),
	check("DIV", nil, vec(3.5, -3.5), vec(7, -7), scalar(2)),
	check("DIV", nil, ints(3, -3), ints(7, -7), integer(2)),
	check("FLOOR_DIV", nil, ints(3, -4), ints(7, -7), integer(2)),
	check("FLOOR_MOD", nil, vec(1, 2, -2), vec(7, -7, 7), vec(3, 3, -3)),
	check("ADD_N", nil, vec(9, 12), vec(1, 2), vec(3, 4), fed(vec(5, 6))),
	check("MAXIMUM", nil, vec(2, 3), vec(1, 3), scalar(2)),
	check("MINIMUM", nil, vec(1, 2), vec(1, 3), scalar(2)),
	check("POW", nil, vec(-8, 27), vec(-2, 3), scalar(3)),
	check("POW", nil, vec(-8, 2, 1), vec(-2, 4, 0), fed(vec(3, 0.5, 0))),
	check("ATAN2", nil, vec(math.Pi/4, 3*math.Pi/4, -3*math.Pi/4, math.Pi/2, 0), vec(1, 1, -1, 1, 0), vec(1, -1, -1, 0, 0)),
	check("SQUARED_DIFFERENCE", nil, vec(4, 9), vec(1, 6), scalar(3)),
	check("PRELU", nil, vec(-1, 3), vec(-2, 3), vec(0.5, 0.25)),

	mapping("ABS", nil, math.Abs, signed...), mapping("EXP", nil, math.Exp, -3, 0, 2), mapping("LOG", nil, math.Log, 0.1, 1, 9),
	mapping("SIN", nil, math.Sin, signed...), mapping("COS", nil, math.Cos, signed...), mapping("SQRT", nil, math.Sqrt, 0, 2),
	mapping("FLOOR", nil, math.Floor, signed...), mapping("CEIL", nil, math.Ceil, signed...), mapping("ROUND", nil, math.RoundToEven, signed...),
	mapping("TANH", nil, math.Tanh, signed...), mapping("LOGISTIC", nil, sigmoid, signed...),
	mapping("RELU", nil, clamp(0, 9), signed...), mapping("RELU6", nil, clamp(0, 6), signed...),
	mapping("RELU_N1_TO_1", nil, clamp(-1, 1), signed...), mapping("RELU_0_TO_1", nil, clamp(0, 1), signed...),
	mapping("LEAKY_RELU", options{"alpha": 0.25}, func(x float64) float64 { return max(x, x/4) }, signed...),
	mapping("ELU", nil, func(x float64) float64 { return max(x, math.Expm1(min(x, 0))) }, signed...),
	check("CUSTOM:hone.Dropout", nil, vec(1, -2), vec(1, -2), vec(0.5)),
	mapping("HARD_SWISH", nil, func(x float64) float64 { return x * clamp(0, 6)(x+3) / 6 }, signed...),
	mapping("GELU", nil, func(x float64) float64 { return x * math.Erfc(-x/math.Sqrt2) / 2 }, signed...),
	mapping("GELU", options{"approximate": true}, func(x float64) float64 {
		return x * (1 + math.Tanh(math.Sqrt(2/math.Pi)*(x+0.044715*x*x*x))) / 2
	}, signed...),
	check("RSQRT", nil, vec(0.5), vec(4)), check("SQUARE", nil, vec(9), vec(-3)), check("NEG", nil, vec(3), vec(-3)),
	check("SIGN", nil, vec(-1, 0, 1), vec(-3, 0, 0.1)),
	check("SOFTMAX", options{"beta": 0.5}, vec(0.25, 0.75), vec(0, float32(math.Log(9)))),
	check("LOG_SOFTMAX", nil, vec(-math.Ln2, -math.Ln2), vec(5, 5)),

	check("EQUAL", nil, truths(0, 1, 0), counting(3), scalar(2)), check("NOT_EQUAL", nil, truths(1, 0, 1), counting(3), scalar(2)),
	check("LESS", nil, truths(1, 0, 0), counting(3), scalar(2)), check("LESS_EQUAL", nil, truths(1, 1, 0), counting(3), scalar(2)),
	check("GREATER", nil, truths(0, 0, 1), counting(3), scalar(2)), check("GREATER_EQUAL", nil, truths(0, 1, 1), counting(3), scalar(2)),
	check("LOGICAL_AND", nil, truths(0, 0, 1), truths(0, 1, 1), truths(1, 0, 1)),
	check("LOGICAL_OR", nil, truths(0, 1, 1), truths(0, 1, 0), truths(0, 0, 1)),
	check("LOGICAL_NOT", nil, truths(1, 0), truths(0, 1)),
	check("SELECT", nil, floats(dims{2, 2}, 0, 0, 3, 4), truths(0, 1), fed(counting(2, 2)), floats(dims{2, 2}, 0, 0, 0, 0)),
	check("SELECT_V2", nil, floats(dims{2, 2}, 9, 2, 9, 4), truths(0, 1), fed(counting(2, 2)), scalar(9)),
	check("BUCKETIZE", options{"boundaries": []float32{0, 2}}, ints(0, 1, 1, 2), vec(-1, 0, 1, 5)),

	check("SUM", nil, vec(5, 7, 9), table, integer(0)),
	check("MEAN", options{"keep_dims": true}, floats(dims{2, 1}, 2, 5), table, typed("int64", vec(-1, 1))),
	check("MEAN", nil, integer(2), ints(1, 4), ints(0)),
	check("REDUCE_PROD", nil, vec(6, 120), table, ints(1)),
	check("REDUCE_MAX", nil, scalar(6), table, ints(0, 1)), check("REDUCE_MIN", nil, vec(1, 4), table, ints(1)),
	check("REDUCE_ANY", nil, typed("bool", scalar(1)), truths(0, 1), ints(0)), check("REDUCE_ALL", nil, typed("bool", scalar(0)), truths(0, 1), ints(0)),
	check("CUMSUM", nil, vec(1, 3, 6), counting(3), integer(0)),
	check("CUMSUM", options{"exclusive": true, "reverse": true}, vec(5, 3, 0), counting(3), integer(-1)),

	check("CAST", nil, ints(-1, 2), vec(-1.9, 2.9)), check("CAST", nil, truths(1, 0), vec(-0.5, 0)),
	check("CAST", nil, typed("uint8", vec(255, 4)), ints(-1, 260)),
	check("QUANTIZE", nil, int8s, vec(-2.1, 0.6, 100)),
	check("DEQUANTIZE", nil, vec(int8s.Data...), int8s),
	check("FAKE_QUANT", options{"min": 0, "max": 3, "num_bits": 2}, vec(0, 1, 3), vec(-1, 1.2, 5)),
}

var layerCases = []opCase{
	check("CONV_2D", window("SAME", options{"stride_h": 2, "dilation_w": 2, "fused_activation": "RELU"}), image(1, 3, 0, 1, 0),
		counting(1, 2, 3, 1), image(1, 2, 1, 2), vec(-6)),
	check("CONV_2D", window("VALID", nil), floats(dims{1, 1, 1, 2}, 5, 25), counting(1, 1, 1, 4), counting(2, 1, 1, 2)),
	check("DEPTHWISE_CONV_2D", window("VALID", nil), floats(dims{1, 1, 1, 4}, 2, 4, 9, 12), counting(1, 1, 1, 2), counting(1, 1, 1, 4), counting(4)),
	check("FULLY_CONNECTED", nil, floats(dims{2, 1}, 15, 33), counting(1, 2, 3), counting(1, 3), vec(1)),
	check("FULLY_CONNECTED", options{"keep_num_dims": true}, floats(dims{1, 2, 1}, 14, 32), counting(1, 2, 3), fed(counting(1, 3))),
	check("TRANSPOSE_CONV", window("SAME", options{"stride_w": 2}), image(1, 4, 11, 12, 15, 14),
		ints(1, 1, 4, 1), counting(1, 1, 3, 1), fed(counting(1, 1, 2, 1)), vec(10)),
	check("CUSTOM:Convolution2DTransposeBias", nil, image(1, 4, 11, 12, 12, 14), counting(1, 1, 2, 1), counting(1, 1, 2, 1), vec(10)),
	check("CONV_3D", window("VALID", options{"stride_d": 1}), floats(dims{1, 2, 1, 1, 1}, 6, 9), counting(1, 3, 1, 1, 1), counting(2, 1, 1, 1, 1), vec(1)),
	check("CONV_3D_TRANSPOSE", window("VALID", options{"stride_d": 1}), floats(dims{1, 3, 1, 1, 1}, 1, 4, 4),
		ints(1, 3, 1, 1, 1), counting(2, 1, 1, 1, 1), fed(counting(1, 2, 1, 1, 1))),
	check("BATCH_MATMUL", options{"adj_y": true}, floats(dims{2, 1, 1}, 5, 11), counting(2, 1, 2), counting(1, 2)),
	check("BATCH_MATMUL", options{"adj_x": true}, floats(dims{2, 1}, 7, 10), counting(2, 2), fed(counting(2, 1))),
	check("MAX_POOL_2D", window("VALID", options{"filter_h": 1, "filter_w": 2}), image(2, 1, 2, 4), square),
	check("MAX_POOL_2D", window("SAME", options{"filter_h": 1, "filter_w": 1 << 28}), image(2, 2, 2, 2, 4, 4), square),
	check("AVERAGE_POOL_2D", window("SAME", pool2), image(2, 2, 2.5, 3, 3.5, 4), square),
	check("AVERAGE_POOL_2D", window("SAME", options{"filter_h": 1 << 20, "filter_w": 1}), image(2, 2, 2, 3, 2, 3), square),
	check("L2_POOL_2D", window("VALID", pool2), image(1, 1, 2.5), image(2, 2, 3, 4, 0, 0)),
	check("RESIZE_BILINEAR", options{"half_pixel_centers": true}, image(1, 4, 1, 1.25, 1.75, 2), image(1, 2, 1, 2), ints(1, 4)),
	check("RESIZE_BILINEAR", options{"align_corners": true}, image(1, 3, 1, 1.5, 2), image(1, 2, 1, 2), ints(1, 3)),
	check("RESIZE_NEAREST_NEIGHBOR", nil, image(1, 4, 1, 1, 2, 2), square, ints(1, 4)),
	check("L2_NORMALIZATION", nil, vec(0.6, 0.8), vec(3, 4)),
	check("LOCAL_RESPONSE_NORMALIZATION", options{"radius": 1, "bias": 1, "alpha": 1, "beta": 1},
		floats(dims{1, 1, 1, 3}, 1.0/6, 2.0/15, 3.0/14), counting(1, 1, 1, 3)),
	check("INSTANCE_NORM", nil, image(1, 2, 8, 12), image(1, 2, 1, 5), vec(2), vec(10)),
	check("RMS_NORM", nil, vec(0.2, 2.8), vec(1, 7), vec(1, 2)),
	check("ROPE", nil, vec(-2, 1), vec(1, 2), vec(1, 1), vec(0, 0)),
	// The first two anchors overlap, and the better one stays.
	{"CUSTOM:TFLite_Detection_PostProcess", nil,
		given(floats(dims{1, 3, 4}, make([]float32, 12)...), fed(floats(dims{1, 3, 2}, 0.8, 0, 0, 0.9, 0.3, 0)), floats(dims{3, 4}, 1, 1, 2, 2, 1, 1.1, 2, 2, 9, 9, 2, 2)),
		given(floats(dims{1, 2, 4}, 0, 0.1, 2, 2.1, 8, 8, 10, 10), floats(dims{1, 2}, 1, 0), floats(dims{1, 2}, 0.9, 0.3), vec(2))},
}

var shapeCases = []opCase{
	check("SHAPE", nil, ints(2, 3), table), check("RANK", nil, integer(2), table), check("ZEROS_LIKE", nil, vec(0, 0), vec(1, 2)),
	check("RANGE", nil, ints(5, 3), integer(5), integer(1), integer(-2)),
	check("BROADCAST_ARGS", nil, ints(2, 3), ints(2, 1), ints(3)),
	check("FILL", nil, vec(7, 7), ints(2), fed(scalar(7))),
	check("BROADCAST_TO", nil, floats(dims{2, 2}, 1, 2, 1, 2), counting(2), ints(2, 2)),
	check("RESHAPE", options{"new_shape": dims{6}}, counting(3, 2), table, ints(-1, 2)),
	check("RESHAPE", options{"new_shape": dims{1, -1}}, counting(1, 6), table),
	check("RESHAPE", options{"new_shape": dims{6}}, counting(6), table, pairs(1, 2)),
	check("RESHAPE", options{"new_shape": dims{0}}, scalar(1), counting(1, 1)),
	check("RESHAPE", nil, scalar(1), counting(1), ints()),
	check("SQUEEZE", nil, counting(3), counting(1, 3, 1)), check("SQUEEZE", options{"squeeze_dims": dims{-1}}, counting(1, 3), counting(1, 3, 1)),
	check("EXPAND_DIMS", nil, counting(2, 3, 1), table, integer(-1)),
	check("TRANSPOSE", nil, floats(dims{3, 2}, 1, 4, 2, 5, 3, 6), table, ints(-1, 0)),
	check("TILE", nil, floats(dims{2, 4}, 1, 2, 1, 2, 1, 2, 1, 2), counting(1, 2), ints(2, 2)),
	check("REVERSE_V2", nil, floats(dims{2, 3}, 6, 5, 4, 3, 2, 1), table, ints(0, -1)),
	check("CONCATENATION", options{"axis": -1}, floats(dims{2, 2}, 1, 7, 2, 8), counting(2, 1), floats(dims{2, 0}), floats(dims{2, 1}, 7, 8)),
	check("PACK", options{"axis": 1}, floats(dims{2, 2}, 1, 7, 2, 8), counting(2), vec(7, 8)),
	check("PAD", nil, vec(0, 1, 2, 0, 0), counting(2), pairs(1, 2)),
	check("PADV2", nil, vec(9, 1, 2), counting(2), pairs(1, 0), scalar(9)),
	check("MIRROR_PAD", options{"mode": "REFLECT"}, vec(3, 2, 1, 2, 3, 2), counting(3), pairs(2, 1)),
	check("MIRROR_PAD", options{"mode": "SYMMETRIC"}, vec(2, 1, 1, 2, 3, 3), counting(3), pairs(2, 1)),
	check("SPACE_TO_DEPTH", options{"block_size": 2}, floats(dims{1, 1, 2, 4}, 1, 2, 5, 6, 3, 4, 7, 8), counting(1, 2, 4, 1)),
	check("DEPTH_TO_SPACE", options{"block_size": 2}, image(2, 4, 1, 2, 5, 6, 3, 4, 7, 8), counting(1, 1, 2, 4)),
	check("SPACE_TO_BATCH_ND", nil, floats(dims{2, 2, 1}, 0, 2, 1, 3), counting(1, 3, 1), ints(2), pairs(1, 0)),
	check("BATCH_TO_SPACE_ND", nil, image(1, 3, 3, 2, 4), counting(2, 1, 2, 1), ints(1, 2), pairs(0, 0, 1, 0)),
	check("MATRIX_DIAG", nil, floats(dims{2, 2}, 1, 0, 0, 2), counting(2)),
	check("MATRIX_SET_DIAG", nil, floats(dims{2, 3}, 8, 2, 3, 4, 9, 6), table, vec(8, 9)),

	check("SLICE", nil, floats(dims{1, 2}, 5, 6), table, ints(1, 1), ints(1, -1)),
	check("SLICE", nil, floats(dims{1, 2}, 5, 6), table, fed(ints(1, 1)), ints(1, 2)),
	check("STRIDED_SLICE", options{"shrink_axis_mask": 1, "end_mask": 2}, vec(6, 4), table, ints(-1, 9), ints(0, 0), ints(1, -2)),
	check("STRIDED_SLICE", options{"ellipsis_mask": 1, "new_axis_mask": 4}, floats(dims{2, 1, 1}, 2, 5), table, ints(0, 1, 0), ints(0, 2, 0), ints(1, 1, 1)),
	check("STRIDED_SLICE", options{"offset": true}, vec(2, 3), counting(4), ints(1), ints(2), ints(1)),
	check("STRIDED_SLICE", options{"shrink_axis_mask": 1}, vec(4, 5, 6), table, fed(ints(-1)), ints(0), ints(1)),
	{"SPLIT", nil, given(integer(0), fed(counting(4))), given(vec(1, 2), vec(3, 4))},
	{"SPLIT_V", nil, given(counting(4), ints(1, -1), integer(0)), given(vec(1), vec(2, 3, 4))},
	{"UNPACK", options{"axis": -1}, given(counting(2, 2)), given(vec(1, 3), vec(2, 4))},
	check("GATHER", options{"axis": 1}, floats(dims{2, 2}, 3, 1, 6, 4), table, ints(2, 0)),
	check("GATHER", options{"axis": 1, "batch_dims": 1}, vec(3, 4), table, fed(ints(2, 0))),
	check("GATHER_ND", nil, vec(6, 2), table, fed(pairs(1, 2, 0, 1))),
	check("EMBEDDING_LOOKUP", nil, floats(dims{1, 3}, 4, 5, 6), fed(ints(1)), table),
	check("SCATTER_ND", nil, floats(dims{2, 2}, 0, 0, 3, 0), fed(pairs(1, 0, 1, 0)), fed(counting(2)), ints(2, 2)),
	check("SEGMENT_SUM", nil, vec(3, 0, 3), counting(3), ints(0, 0, 2)),
	check("UNSORTED_SEGMENT_SUM", nil, vec(3, 1), counting(3), fed(ints(1, -1, 0)), integer(2)),
	check("REVERSE_SEQUENCE", options{"seq_dim": 1}, floats(dims{2, 3}, 2, 1, 3, 6, 5, 4), table, fed(ints(2, 3))),
	check("DYNAMIC_UPDATE_SLICE", nil, floats(dims{2, 3}, 1, 8, 9, 4, 5, 6), table, floats(dims{1, 2}, 8, 9), ints(0, 2)),
	check("DYNAMIC_UPDATE_SLICE", nil, floats(dims{2, 3}, 1, 8, 9, 4, 5, 6), table, floats(dims{1, 2}, 8, 9), fed(ints(0, 2))),
	check("ONE_HOT", options{"axis": 0}, floats(dims{3, 2}, -1, -1, -1, -1, 5, -1), fed(ints(2, 7)), integer(3), scalar(5), scalar(-1)),
	check("ARG_MAX", nil, ints(1, 1, 1), table, integer(0)), check("ARG_MIN", nil, integer(1), vec(3, 1, 1), integer(0)),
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
	sequence, there, back := floats(dims{1, 2, 1}, 2, 3), lstmOutputs(2, 3), lstmOutputs(3, 2)
	rnn, relu := given(one(2), one(10), vec(1), state), fused("RELU")
	memory := sigmoid(1) * math.Tanh(2)
	return []opCase{
		check("LSTM", fused("TANH"), one(there[0]), slices.Concat(given(one(2)), lstmWeights, given(state, state))...),
		{"LSTM", options{"kernel_type": "BASIC"}, given(one(1), state, floats(dims{4, 2}, 1, 0, 2, 0, 3, 0, 4, 0), vec(0, 0, 0, 0), state),
			given(one(float32(sigmoid(4)*math.Tanh(memory))), one(float32(memory)), floats(dims{1, 2}, 1, 0), counting(1, 4))},
		check("UNIDIRECTIONAL_SEQUENCE_LSTM", fused("TANH"), floats(dims{1, 2, 1}, there...), slices.Concat(given(sequence), lstmWeights, given(state, state))...),
		check("BIDIRECTIONAL_SEQUENCE_LSTM", options{"fused_activation": "TANH", "merge_outputs": true, "time_major": false},
			floats(dims{1, 2, 2}, there[0], back[1], there[1], back[0]), slices.Concat(given(sequence), lstmWeights, lstmWeights, given(state, state, state, state))...),
		check("RNN", relu, one(5), slices.Concat(given(one(2)), rnn)...),
		check("UNIDIRECTIONAL_SEQUENCE_RNN", relu, floats(dims{1, 2, 1}, 5, 57), slices.Concat(given(sequence), rnn)...),
		{"BIDIRECTIONAL_SEQUENCE_RNN", relu, slices.Concat(given(sequence), rnn, rnn), given(floats(dims{1, 2, 1}, 5, 57), floats(dims{1, 2, 1}, 75, 7))},
		check("SVDF", options{"rank": 2}, one(31), one(3), counting(2, 1), counting(2, 2), vec(1), floats(dims{1, 4}, 0, 0, 0, 0)),
		check("GRU", nil, floats(dims{1, 1, 1}, float32((1-sigmoid(1))*math.Tanh(3))), counting(1, 1, 1), counting(3, 1), leftOut, counting(3, 1), leftOut, one(0)),
	}
}

func opCases() []opCase { return slices.Concat(mathCases, layerCases, shapeCases, recurrentCases()) }

func TestOperators(t *testing.T) {
	for _, c := range opCases() {
		t.Run(c.op, func(t *testing.T) {
			m, inputs := c.model()
			got, outputs, err := predict(t, m, hone.Config{}, inputs...)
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
	got, _, err := predict(t, spectrum(), hone.Config{}, []float32{1, 2, 4, 1, 2, 0})
	require.NoError(t, err)
	for i, want := range [][]float32{{10, -2, 2, 4, -4, 4}, {0, -4, 0, 0, 0, 0}, {10, float32(math.Sqrt(20)), 2, 4, 4, 4}} {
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
		"the option stride_h is 0":       check("CONV_2D", nil, vec(), square, square),
		"needs 4 axes":                   check("CONV_2D", window("SAME", nil), vec(), square, vec(1)),
		"cannot take 1 inputs":           check("CONV_2D", nil, vec(), square),
		"input 1 is missing":             check("ADD", nil, vec(), square, leftOut),
		"shuffled":                       check("FULLY_CONNECTED", options{"weights_format": "SHUFFLED4x16INT8"}, vec(), table, table),
		"SIGN_BIT":                       check("ADD", fused("SIGN_BIT"), vec(), table, table),
		"do not broadcast":               check("ADD", nil, vec(), table, vec(1, 2)),
		"axis 2 is outside":              check("MEAN", nil, vec(), table, ints(2)),
		"has 2 values, and needs 4":      check("PAD", nil, vec(), table, ints(0, 0)),
		"more than one -1":               check("RESHAPE", nil, vec(), table, ints(-1, -1)),
		"below 1":                        check("RESHAPE", nil, vec(), table, ints(-1, 0)),
		"another number of elements":     check("RESHAPE", nil, vec(), table, ints(-1, 4)),
		`"fed" depends on the data`:      check("RESHAPE", nil, vec(), table, fed(ints(6))),
		"does not have length 1":         check("SQUEEZE", options{"squeeze_dims": dims{1}}, vec(), table),
		"is outside shape [2,3]":         check("SLICE", nil, vec(), table, ints(0, 2), ints(1, 2)),
		"index 3 is outside axis 1":      check("GATHER", options{"axis": 1}, vec(), table, ints(3)),
		"cannot mirror 3":                check("MIRROR_PAD", nil, vec(), counting(3), pairs(3, 0)),
		"the option block_size is 0":     check("DEPTH_TO_SPACE", nil, vec(), square),
		"is string, which is not":        check("ABS", nil, typed("string", vec()), table),
		"is not complex":                 check("REAL", nil, vec(), table),
		"has 2 outputs and must have 1":  {"ABS", nil, given(table), given(vec(), vec())},
		"the model has no subgraph 3":    check("WHILE", options{"cond_subgraph": 3}, vec(), table),
		"cannot count from 0 to 1 by 0":  check("RANGE", nil, vec(), integer(0), integer(1), integer(0)),
		"cannot take the largest 4 of 3": {"TOPK_V2", nil, given(table, integer(4)), given(vec(), vec())},
	} {
		m, _ := c.model()
		err := loadError(m.Bytes(t))
		if assert.ErrorContains(t, err, want) {
			assert.True(t, strings.HasPrefix(err.Error(), "operator 0 ("+c.op+"): "), err)
		}
	}
}

func TestIndicesFromDataAreChecked(t *testing.T) {
	m, _ := check("EMBEDDING_LOOKUP", nil, vec(), fed(ints(0)), table).model()
	for _, index := range []float32{-1, 2, 0.5} {
		_, _, err := predict(t, m, hone.Config{}, []float32{index})
		assert.ErrorContains(t, err, "is not an index of a table of 2 entries")
	}
}
