package tflite

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/hone/hone/ir"
)

// opRow says how one builtin operator becomes an ir op. Its options are listed in schema.Options,
// and the importer applies any fused activation.
type opRow struct {
	// The operator has from required to allowed inputs. The first operands of them are inputs of the
	// ir op; convert turns the rest into attributes.
	required, allowed, operands int
	convert                     func(*call) (ir.Op, error)
	// layer marks an operator whose inputs 1 and 2 are a filter and a bias, and channelAxis is then
	// the filter's axis of output channels.
	layer       bool
	channelAxis int
}

// Where a layer has its weights.
const (
	filterInput = 1
	biasInput   = 2
)

var opTable = map[string]opRow{
	"ADD":               binaryRow(ir.Add),
	"AVERAGE_POOL_2D":   unaryRow(averagePool),
	"CONCATENATION":     {required: 1, allowed: math.MaxInt, operands: math.MaxInt, convert: concatenation},
	"CONV_2D":           layerRow(conv, 0),
	"DEPTHWISE_CONV_2D": layerRow(depthwiseConv, 3),
	"DIV":               binaryRow(ir.Div),
	"FULLY_CONNECTED":   layerRow(fullyConnected, 0),
	"LEAKY_RELU":        unaryRow(leakyRelu),
	"LOGISTIC":          unaryRow(always(ir.Logistic)),
	"MAX_POOL_2D":       unaryRow(maxPool),
	"MEAN":              {required: 2, allowed: 2, operands: 1, convert: mean},
	"MUL":               binaryRow(ir.Mul),
	"PAD":               {required: 2, allowed: 2, operands: 1, convert: pad},
	"RELU":              unaryRow(always(activations["RELU"])),
	"RELU6":             unaryRow(always(activations["RELU6"])),
	"RELU_0_TO_1":       unaryRow(always(ir.Clamp{Min: 0, Max: 1})),
	"RELU_N1_TO_1":      unaryRow(always(activations["RELU_N1_TO_1"])),
	"RESHAPE":           {required: 1, allowed: 2, operands: 1, convert: reshape},
	"SOFTMAX":           unaryRow(softmax),
	"SQUEEZE":           unaryRow(squeeze),
	"SUB":               binaryRow(ir.Sub),
	"TANH":              unaryRow(always(activations["TANH"])),
}

// activations holds the functions that an operator can have fused.
var activations = map[string]ir.Op{
	"RELU":         ir.Relu(),
	"RELU6":        ir.Clamp{Min: 0, Max: 6},
	"RELU_N1_TO_1": ir.Clamp{Min: -1, Max: 1},
	"TANH":         ir.Tanh,
}

// SupportedOps returns the sorted names of the builtin operators that [File.Graph] takes.
func SupportedOps() []string { return slices.Sorted(maps.Keys(opTable)) }

func unaryRow(convert func(*call) (ir.Op, error)) opRow {
	return opRow{required: 1, allowed: 1, operands: 1, convert: convert}
}

func binaryRow(op ir.Binary) opRow {
	return opRow{required: 2, allowed: 2, operands: 2, convert: always(op)}
}

func layerRow(convert func(*call) (ir.Op, error), channelAxis int) opRow {
	return opRow{required: 2, allowed: 3, operands: 3, convert: convert, layer: true, channelAxis: channelAxis}
}

func always(op ir.Op) func(*call) (ir.Op, error) {
	return func(*call) (ir.Op, error) { return op, nil }
}

// checkArity allows only the last input that an operator can have to be absent, and only if it is optional.
func (row opRow) checkArity(op *operator) error {
	if len(op.inputs) < row.required || len(op.inputs) > row.allowed {
		return fmt.Errorf("it cannot take %d inputs", len(op.inputs))
	}
	if i := slices.Index(op.inputs, nil); i >= 0 && i < max(row.required, row.allowed-1) {
		return fmt.Errorf("input %d is missing", i)
	}
	return nil
}

// call is what a row's convert sees. Whatever it leaves unchecked, the ir op's shape rule checks.
type call struct {
	op *operator
	// shapes are the inferred shapes of the operands.
	shapes    []ir.Shape
	constants *constants
}

func conv(c *call) (ir.Op, error) {
	window, err := c.filterWindow()
	return ir.Conv2D{Window: window}, err
}

// depthwiseConv ignores the depth_multiplier option, as LiteRT does: the shapes decide.
func depthwiseConv(c *call) (ir.Op, error) {
	window, err := c.filterWindow()
	return ir.DepthwiseConv2D{Window: window}, err
}

func fullyConnected(c *call) (ir.Op, error) {
	if format := option[string](c.op, "weights_format"); format != "DEFAULT" {
		return nil, fmt.Errorf("%v has the shuffled weights format %s, which is not supported", c.op.inputs[filterInput], format)
	}
	return ir.FullyConnected{KeepDims: option[bool](c.op, "keep_num_dims")}, nil
}

func maxPool(c *call) (ir.Op, error) {
	pool, err := c.pool()
	return ir.MaxPool2D{Pool: pool}, err
}

func averagePool(c *call) (ir.Op, error) {
	pool, err := c.pool()
	return ir.AveragePool2D{Pool: pool}, err
}

func (c *call) pool() (ir.Pool, error) {
	height, width := option[int](c.op, "filter_h"), option[int](c.op, "filter_w")
	window, err := c.window(height, width)
	return ir.Pool{Height: height, Width: width, Window: window}, err
}

func (c *call) filterWindow() (ir.Window, error) {
	filter := c.shapes[filterInput].WithRank(4) // the shape rule refuses any other rank
	return c.window(filter[1], filter[2])
}

func (c *call) window(height, width int) (ir.Window, error) {
	window := ir.Window{
		{Stride: option[int](c.op, "stride_h"), Dilation: optionOr(c.op, "dilation_h", 1)},
		{Stride: option[int](c.op, "stride_w"), Dilation: optionOr(c.op, "dilation_w", 1)},
	}
	switch padding := option[string](c.op, "padding"); padding {
	case "SAME":
		return window.Same(c.shapes[0], height, width), nil
	case "VALID":
		return window, nil
	default:
		return window, fmt.Errorf("the padding %s is unknown", padding)
	}
}

func softmax(c *call) (ir.Op, error) {
	beta, err := c.finiteOption("beta")
	return ir.Softmax{Beta: beta}, err
}

func leakyRelu(c *call) (ir.Op, error) {
	alpha, err := c.finiteOption("alpha")
	return ir.LeakyRelu{Slope: alpha}, err
}

func (c *call) finiteOption(name string) (float32, error) {
	value := option[float32](c.op, name)
	if !finite(value) {
		return 0, fmt.Errorf("the option %s is %g", name, value)
	}
	return value, nil
}

func concatenation(c *call) (ir.Op, error) { return ir.Concat{Axis: option[int](c.op, "axis")}, nil }

func mean(c *call) (ir.Op, error) {
	axes, err := c.constants.ints(c.op.inputs[1])
	if len(c.shapes[0]) == 0 {
		axes = nil // a scalar is its own mean, whatever the axes
	}
	return ir.Reduce{To: ir.Mean, Axes: axes, KeepDims: option[bool](c.op, "keep_dims")}, err
}

func pad(c *call) (ir.Op, error) {
	t := c.op.inputs[1]
	margins, err := c.constants.ints(t)
	if err != nil {
		return nil, err
	}
	if want := (ir.Shape{len(c.shapes[0]), 2}); !t.shape.Equal(want) {
		return nil, fmt.Errorf("the paddings, %v, have shape %v and not %v", t, t.shape, want)
	}
	var op ir.Pad
	for pair := range slices.Chunk(margins, 2) {
		op.Before, op.After = append(op.Before, pair[0]), append(op.After, pair[1])
	}
	return op, nil
}

func reshape(c *call) (ir.Op, error) {
	shape, err := c.newShape()
	if err != nil {
		return nil, err
	}
	if free := slices.Index(shape, -1); free >= 0 {
		if slices.Contains(shape[free+1:], -1) {
			return nil, errors.New("the new shape has more than one -1")
		}
		shape[free] = 1
		if err := shape.Check(); err != nil {
			return nil, err
		}
		shape[free] = max(c.shapes[0].Size()/shape.Size(), 1)
	}
	return ir.Reshape{Shape: shape}, nil
}

// newShape takes a RESHAPE's shape from its second input if that is an int32 vector, as LiteRT does,
// and else from its options. A vector of another type serves where the options say nothing.
func (c *call) newShape() (ir.Shape, error) {
	shape := option[[]int](c.op, "new_shape")
	if t := c.op.input(1); t != nil && len(t.shape) == 1 && (t.typeName == "int32" || len(shape) == 0) {
		return c.constants.ints(t)
	}
	if slices.Equal(shape, []int{0}) { // how the first converter wrote a scalar's shape
		return ir.Shape{}, nil
	}
	return ir.Shape(shape).Clone(), nil
}

// squeeze drops the listed axes, or with none listed every axis of length 1.
func squeeze(c *call) (ir.Op, error) {
	in, axes := c.shapes[0], option[[]int](c.op, "squeeze_dims")
	listed := make([]bool, len(in))
	for _, axis := range axes {
		axis, err := in.Axis(axis)
		if err != nil {
			return nil, err
		}
		if in[axis] != 1 {
			return nil, fmt.Errorf("axis %d of shape %v does not have length 1", axis, in)
		}
		listed[axis] = true
	}
	out := ir.Shape{}
	for axis, dim := range in {
		if dim != 1 || len(axes) > 0 && !listed[axis] {
			out = append(out, dim)
		}
	}
	return ir.Reshape{Shape: out}, nil
}
