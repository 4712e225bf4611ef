package tflite_test

import (
	"maps"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hone/hone/ir"
	"github.com/hone/hone/tflite"
)

// opCase is a model of one operator. Its first input is the model's, and the others follow.
type opCase struct {
	op      string
	options options
	input   ir.Shape
	others  []tensor

	want  []ir.Op
	shape ir.Shape
	err   string
}

func floats(shape ...int) tensor { return tensor{Shape: shape, Data: ramp(ir.Shape(shape).Size())} }

func vector(typeName string, data ...float32) []tensor {
	return []tensor{{Name: "v", Type: typeName, Shape: []int{len(data)}, Data: data}}
}

func window(padding string, more options) options {
	all := options{"padding": padding, "stride_h": 1, "stride_w": 1}
	maps.Copy(all, more)
	return all
}

func fused(name string) options { return options{"fused_activation": name} }

var (
	image     = ir.Shape{1, 6, 8, 4}
	row       = ir.Shape{1, 3}
	unitSlide = ir.Slide{Stride: 1, Dilation: 1}
	relu6     = ir.Clamp{Min: 0, Max: 6}
)

func reshaped(op string, o options, input ir.Shape, others []tensor, shape ...int) opCase {
	want := ir.Shape(shape).Clone()
	return opCase{op: op, options: o, input: input, others: others, want: []ir.Op{ir.Reshape{Shape: want}}, shape: want}
}

func elementwise(op string, o options, others []tensor, want ...ir.Op) opCase {
	return opCase{op: op, options: o, input: row, others: others, want: want, shape: row}
}

var opCases = []opCase{
	{op: "CONV_2D", input: image, others: []tensor{floats(6, 3, 2, 2), floats(6)},
		options: window("SAME", options{"stride_h": 2, "dilation_w": 3, "fused_activation": "RELU6"}),
		want: []ir.Op{ir.Conv2D{Window: ir.Window{
			{Stride: 2, Dilation: 1, After: 1}, {Stride: 1, Dilation: 3, Before: 1, After: 2}}}, relu6},
		shape: ir.Shape{1, 3, 8, 6}},
	{op: "DEPTHWISE_CONV_2D", input: image, others: []tensor{floats(1, 2, 3, 8), floats(8)},
		options: window("VALID", options{"stride_w": 2, "dilation_h": 2, "depth_multiplier": 0, "fused_activation": "RELU"}),
		want: []ir.Op{ir.DepthwiseConv2D{Window: ir.Window{
			{Stride: 1, Dilation: 2}, {Stride: 2, Dilation: 1}}}, ir.Relu()},
		shape: ir.Shape{1, 4, 3, 8}},
	{op: "FULLY_CONNECTED", input: image, others: []tensor{floats(5, 8)},
		want: []ir.Op{ir.FullyConnected{}}, shape: ir.Shape{24, 5}},
	{op: "FULLY_CONNECTED", input: image, others: []tensor{floats(5, 4), floats(5)}, options: options{"keep_num_dims": true},
		want: []ir.Op{ir.FullyConnected{KeepDims: true}}, shape: ir.Shape{1, 6, 8, 5}},
	{op: "MAX_POOL_2D", input: image, options: window("VALID", options{"filter_h": 2, "filter_w": 3}),
		want:  []ir.Op{ir.MaxPool2D{Pool: ir.Pool{Height: 2, Width: 3, Window: ir.Window{unitSlide, unitSlide}}}},
		shape: ir.Shape{1, 5, 6, 4}},
	{op: "AVERAGE_POOL_2D", input: image, options: window("SAME", options{"filter_h": 1, "filter_w": 2, "fused_activation": "RELU6"}),
		want: []ir.Op{ir.AveragePool2D{Pool: ir.Pool{Height: 1, Width: 2,
			Window: ir.Window{unitSlide, {Stride: 1, Dilation: 1, After: 1}}}}, relu6},
		shape: image},
	{op: "MEAN", input: image, others: vector("int64", 1, -2), options: options{"keep_dims": true},
		want: []ir.Op{ir.Reduce{To: ir.Mean, Axes: []int{1, -2}, KeepDims: true}}, shape: ir.Shape{1, 1, 1, 4}},
	{op: "MEAN", input: row, others: []tensor{{Type: "int32", Data: []float32{1}}},
		want: []ir.Op{ir.Reduce{To: ir.Mean, Axes: []int{1}}}, shape: ir.Shape{1}},
	{op: "PAD", input: row, others: []tensor{{Type: "int32", Shape: []int{2, 2}, Data: []float32{0, 1, 2, 3}}},
		want: []ir.Op{ir.Pad{Before: []int{0, 2}, After: []int{1, 3}}}, shape: ir.Shape{2, 8}},
	{op: "CONCATENATION", input: row, others: []tensor{floats(1, 2), floats(1, 1)}, options: options{"axis": -1},
		want: []ir.Op{ir.Concat{Axis: -1}}, shape: ir.Shape{1, 6}},

	elementwise("ADD", fused("TANH"), []tensor{floats(3)}, ir.Add, ir.Tanh),
	elementwise("SUB", fused("RELU_N1_TO_1"), []tensor{floats()}, ir.Sub, ir.Clamp{Min: -1, Max: 1}),
	elementwise("MUL", fused("RELU6"), []tensor{floats(1, 1)}, ir.Mul, relu6),
	elementwise("DIV", fused("RELU"), []tensor{floats(3)}, ir.Div, ir.Relu()),
	elementwise("SOFTMAX", options{"beta": 0.5}, nil, ir.Softmax{Beta: 0.5}),
	elementwise("LEAKY_RELU", options{"alpha": 0.25}, nil, ir.LeakyRelu{Slope: 0.25}),
	elementwise("LOGISTIC", nil, nil, ir.Logistic),
	elementwise("TANH", nil, nil, ir.Tanh),
	elementwise("RELU", nil, nil, ir.Relu()),
	elementwise("RELU6", nil, nil, relu6),
	elementwise("RELU_0_TO_1", nil, nil, ir.Clamp{Min: 0, Max: 1}),
	elementwise("RELU_N1_TO_1", nil, nil, ir.Clamp{Min: -1, Max: 1}),

	reshaped("RESHAPE", options{"new_shape": []int{192}}, image, vector("int32", -1, 8), 24, 8),
	reshaped("RESHAPE", nil, image, vector("int64", 2, -1), 2, 96),
	reshaped("RESHAPE", options{"new_shape": []int{1, -1}}, image, nil, 1, 192),
	reshaped("RESHAPE", options{"new_shape": []int{3}}, row, []tensor{{Type: "int32", Shape: []int{1, 2}, Data: ramp(2)}}, 3),
	reshaped("RESHAPE", options{"new_shape": []int{0}}, ir.Shape{1, 1}, nil),
	reshaped("RESHAPE", nil, ir.Shape{1}, vector("int32")),
	reshaped("SQUEEZE", nil, ir.Shape{1, 3, 1}, nil, 3),
	reshaped("SQUEEZE", options{"squeeze_dims": []int{-1}}, ir.Shape{1, 3, 1}, nil, 1, 3),

	{op: "CONV_2D", input: image, others: []tensor{floats(1, 1, 1, 4)}, err: "stride 0"},
	{op: "CONV_2D", input: image, others: []tensor{floats(4)}, options: window("SAME", nil), err: "rank 4"},
	{op: "CONV_2D", input: image, err: "cannot take 1 inputs"},
	{op: "FULLY_CONNECTED", input: row, others: []tensor{floats(2, 3)},
		options: options{"weights_format": "SHUFFLED4x16INT8"}, err: "shuffled"},
	{op: "ADD", input: row, others: []tensor{floats(3)}, options: fused("SIGN_BIT"), err: "SIGN_BIT"},
	{op: "ADD", input: row, others: []tensor{floats(2)}, err: "do not broadcast"},
	{op: "MEAN", input: row, others: vector("int32", 2), err: "axis 2"},
	{op: "MEAN", input: row, others: vector("int64", 1<<32), err: "does not fit 32 bits"},
	{op: "MEAN", input: row, others: vector("float32", 1), err: "must be int32 or int64"},
	{op: "PAD", input: row, others: vector("int32", 0, 0, 0, 0), err: "not [2,2]"},
	{op: "RESHAPE", input: row, others: vector("int32", -1, -1), err: "more than one -1"},
	{op: "RESHAPE", input: row, others: vector("int32", -1, 0), err: "below 1"},
	{op: "RESHAPE", input: row, others: vector("int32", -1, 2), err: "another number of elements"},
	{op: "RESHAPE", input: row, others: []tensor{{Name: "v", Type: "int32", Shape: []int{2}}}, err: `"v" is not a constant`},
	{op: "SQUEEZE", input: row, options: options{"squeeze_dims": []int{1}}, err: "does not have length 1"},
}

func (c opCase) bytes(t testing.TB) []byte {
	var m model
	inputs := []int{m.Input("x", c.input...)}
	for _, other := range c.others {
		inputs = append(inputs, m.Add(other))
	}
	m.Output(m.Op(c.op, c.options, inputs...))
	return m.Bytes(t)
}

func TestOps(t *testing.T) {
	covered := map[string]bool{}
	for _, c := range opCases {
		t.Run(c.op, func(t *testing.T) {
			if c.err != "" {
				err := loadError(c.bytes(t))
				require.ErrorContains(t, err, c.err)
				assert.ErrorContains(t, err, "operator 0 ("+c.op+")")
				return
			}
			_, graph := load(t, c.bytes(t))
			var ops []ir.Op
			for _, node := range graph.Nodes {
				ops = append(ops, node.Op)
				assert.Equal(t, ir.Source{Index: 0, Name: c.op + "_0"}, node.Source)
			}
			assert.Equal(t, c.want, ops)
			assert.Equal(t, c.shape, graph.Shape(graph.Outputs[0]))
		})
		covered[c.op] = true
	}
	assert.Equal(t, tflite.SupportedOps(), slices.Sorted(maps.Keys(covered)))
}
