package importer

import (
	flatbuffers "github.com/google/flatbuffers/go"

	"github.com/hone/hone/ir"
	"github.com/hone/hone/tflite/internal/model"
)

var layerOps = map[string]*opRow{
	"CONV_2D": layerRow(0, convertConv2D).withNote("Any stride, dilation and groups"),
	"DEPTHWISE_CONV_2D": layerRow(3, convertDepthwiseConv).
		withNote("The shapes decide the multiplier, as in LiteRT"),
	"FULLY_CONNECTED":   layerRow(0, convertFullyConnected).withNote("Also in blocks. Not with shuffled weights"),
	"TRANSPOSE_CONV":    transposedLayerRow(0, convertTransposeConv),
	"CONV_3D":           layerRow(4, convertConv3D),
	"CONV_3D_TRANSPOSE": transposedLayerRow(3, convertTransposeConv3D),
	"BATCH_MATMUL":      binaryRow(requantizes, convertBatchMatMul).withWeights(0, 1),

	"CUSTOM:Convolution2DTransposeBias": layerRow(0, convertMediaPipeTransposeConv).withNote("MediaPipe's"),

	"MAX_POOL_2D":             newRow(1, 1, movesValues, convertMaxPool),
	"AVERAGE_POOL_2D":         newRow(1, 1, keepsRange, convertAveragePool),
	"L2_POOL_2D":              unaryFuncRow(convertL2Pool),
	"RESIZE_BILINEAR":         newRow(2, 2, keepsRange, func(c *call) id { return c.resize(false) }),
	"RESIZE_NEAREST_NEIGHBOR": newRow(2, 2, movesValues, func(c *call) id { return c.resize(true) }),

	"L2_NORMALIZATION":             newRow(1, 1, fixedOutput, convertL2Norm),
	"LOCAL_RESPONSE_NORMALIZATION": unaryFuncRow(convertLocalResponseNorm),
}

// layerRow is the row of a layer that takes an input, a filter and an optional bias. channelAxis is the filter's axis
// of output channels.
func layerRow(channelAxis int, convert converter) *opRow {
	return newLayerRow(model.LayerSlots{Input: 0, Filter: 1, Bias: 2, ChannelAxis: channelAxis}, convert)
}

// transposedLayerRow is layerRow for a layer that takes its result's shape, a filter, an input and an optional bias.
func transposedLayerRow(channelAxis int, convert converter) *opRow {
	return newLayerRow(model.LayerSlots{Filter: 1, Input: 2, Bias: 3, ChannelAxis: channelAxis}, convert)
}

func newLayerRow(slots model.LayerSlots, convert converter) *opRow {
	row := newRow(slots.Bias, slots.Bias+1, requantizes, convert).withWeights(slots.Filter, slots.Bias)
	row.Layer = &slots
	return row
}

// layerOperands returns a layer's input, its filter, and its bias or ir.None.
func (c *call) layerOperands() (x, filter, bias id) {
	slots := c.op.Traits.Layer
	return c.input(slots.Input), c.input(slots.Filter), c.optional(slots.Bias)
}

// applyLayer applies op to the layer's own operands.
func (c *call) applyLayer(op ir.Op) id {
	x, filter, bias := c.layerOperands()
	return c.Apply(op, x, filter, bias)
}

func convertConv2D(c *call) id {
	image, filter := c.shapeOfRank(0, 4), c.shapeOfRank(1, 4)
	return c.applyLayer(ir.Conv2D{Window: c.window(image[1:], filter[1:])})
}

func convertDepthwiseConv(c *call) id {
	image, filter := c.shapeOfRank(0, 4), c.shapeOfRank(1, 4)
	return c.applyLayer(ir.DepthwiseConv2D{Window: c.window(image[1:], filter[1:])})
}

func convertFullyConnected(c *call) id {
	format := c.stringOption("weights_format")
	abortUnless(format == "DEFAULT",
		"%v has the shuffled weights format %s, which is not supported", c.op.Inputs[1], format)
	return c.applyLayer(ir.FullyConnected{KeepDims: c.boolOption("keep_num_dims")})
}

func convertBatchMatMul(c *call, x, y id) id {
	return c.Apply(ir.MatMul{TransposeA: c.boolOption("adj_x"), TransposeB: c.boolOption("adj_y")}, x, y)
}

// axisWindow reads the stride, dilation and padding of the axis "d", "h" or "w", along which that many taps go over
// size pixels.
func (c *call) axisWindow(axis string, size, taps int) ir.AxisWindow {
	window := ir.AxisWindow{Stride: c.sizeOption("stride_" + axis), Dilation: c.sizeOption("dilation_" + axis)}
	padding := c.stringOption("padding")
	if padding == "SAME" {
		return model.SamePadding(window, size, taps)
	}
	abortUnless(padding == "VALID", "the padding %s is unknown", padding)
	return window
}

// window reads the options of both axes of an image. It takes lists that start with the height and the width.
func (c *call) window(image, taps []int) ir.Window {
	return ir.Window{c.axisWindow("h", image[0], taps[0]), c.axisWindow("w", image[1], taps[1])}
}

// pool reads a pool's options. It leaves out the taps that lie in the padding at every position.
func (c *call) pool() ir.Pool {
	image := c.shapeOfRank(0, 4)[1:]
	taps := []int{c.sizeOption("filter_h"), c.sizeOption("filter_w")}
	window := c.window(image, taps)
	for axis, stated := range window {
		travel := (image[axis] - 1) / stated.Stride * stated.Stride
		window[axis].Before, window[axis].After = min(stated.Before, travel), min(stated.After, travel)
		taps[axis] -= stated.Before - window[axis].Before + stated.After - window[axis].After
	}
	return ir.Pool{Height: taps[0], Width: taps[1], Window: window}
}

func convertMaxPool(c *call) id { return c.Apply(ir.MaxPool2D{Pool: c.pool()}, c.input(0)) }

func convertAveragePool(c *call) id { return c.Apply(ir.AveragePool2D{Pool: c.pool()}, c.input(0)) }

func convertL2Pool(c *call, x id) id {
	return c.Apply(ir.Sqrt, c.Apply(ir.AveragePool2D{Pool: c.pool()}, c.Square(x)))
}

// fitTransposedAxis makes an axis of a transposed convolution's input x as long as the convolution of size pixels
// would be, by setting the window's padding after or else by padding x. LiteRT lets the two lengths differ: what falls
// outside the result is dropped.
func (c *call) fitTransposedAxis(x id, axis int, window *ir.AxisWindow, size, taps int) id {
	length := c.Shape(x)[axis]
	room := size + window.Before - checkedProduct(window.Dilation, taps) + window.Dilation - 1
	window.After = checkedProduct(length, window.Stride) - window.Stride - room
	if window.After >= 0 {
		return x
	}
	window.After = 0
	return c.PadAlong(x, axis, 0, room/window.Stride+1-length)
}

// transposeConv2D applies a layer as a transposed convolution whose result has the given height and width.
// Its filter is [out, height, width, in].
func (c *call) transposeConv2D(window ir.Window, size []int) id {
	x, filter, bias := c.layerOperands()
	for axis := range window {
		x = c.fitTransposedAxis(x, 1+axis, &window[axis], size[axis], c.Shape(filter)[1+axis])
	}
	op := ir.TransposeConv2D{Window: window, Height: size[0], Width: size[1]}
	return c.Apply(op, x, c.Transpose(filter, 3, 1, 2, 0), bias)
}

func convertTransposeConv(c *call) id {
	c.shapeOfRank(2, 4)
	size := checkedShape(c.staticList(0, 4)[1:3])
	return c.transposeConv2D(c.window(size, c.shapeOfRank(1, 4)[1:]), size)
}

// convertMediaPipeTransposeConv reads three int32 for options: 1 for SAME padding, and the strides across and down.
func convertMediaPipeTransposeConv(c *call) id {
	abortUnless(len(c.op.CustomOptions) >= 12, "its options are cut short")
	option := func(i int) int { return int(flatbuffers.GetInt32(c.op.CustomOptions[4*i:])) }
	abortUnless(len(c.op.Outputs) == 1 && len(c.op.Outputs[0].Shape) == 4, "the file must state its result's shape")
	result := c.op.Outputs[0].Shape
	size := checkedShape(result[1:3])
	filter := c.shapeOfRank(1, 4)
	window := ir.Window{
		{Stride: checkedProduct(option(2)), Dilation: 1},
		{Stride: checkedProduct(option(1)), Dilation: 1},
	}
	c.shapeOfRank(0, 4)
	if option(0) == 1 {
		window = window.Same(result, filter[1], filter[2])
	}
	return c.transposeConv2D(window, size)
}

// conv3DOp reads the options of all three axes. It takes lists that start with the depth, the height and the width.
func (c *call) conv3DOp(size, taps []int) ir.Conv3D {
	return ir.Conv3D{Depth: c.axisWindow("d", size[0], taps[0]), Window: c.window(size[1:], taps[1:])}
}

func convertConv3D(c *call) id {
	volume, filter := c.shapeOfRank(0, 5), c.shapeOfRank(1, 5)
	return c.applyLayer(c.conv3DOp(volume[1:], filter))
}

func convertTransposeConv3D(c *call) id {
	c.shapeOfRank(2, 5)
	size := checkedShape(c.staticList(0, 5)[1:4])
	taps := c.shapeOfRank(1, 5)
	op := c.conv3DOp(size, taps)
	op.Size = size
	x, filter, bias := c.layerOperands()
	for axis, window := range []*ir.AxisWindow{&op.Depth, &op.Window[0], &op.Window[1]} {
		x = c.fitTransposedAxis(x, 1+axis, window, size[axis], taps[axis])
	}
	return c.Apply(op, x, filter, bias)
}

func (c *call) resize(nearest bool) id {
	size := c.staticList(1, 2)
	return c.Apply(ir.Resize{
		Height: size[0], Width: size[1], Nearest: nearest,
		AlignCorners: c.boolOption("align_corners"), HalfPixel: c.boolOption("half_pixel_centers"),
	}, c.input(0))
}

func convertL2Norm(c *call) id {
	const minNorm = 1e-6 // LiteRT's
	norm := c.Apply(ir.Sqrt, c.Apply(ir.Reduce{To: ir.Total, Axes: []int{-1}, KeepDims: true}, c.Square(c.input(0))))
	return c.Apply(ir.Div, c.input(0), c.Apply(ir.Maximum, norm, c.Scalar(minNorm)))
}

func convertLocalResponseNorm(c *call, x id) id {
	channels := c.shapeOfRank(0, 4)[3]
	alpha := c.finiteOption("alpha")
	radius := min(max(c.intOption("radius"), 0), channels)
	c.chargeEntries(tapEntries, channels, 2*radius+1)
	neighbours := ir.Resample{Axis: 3, Size: channels}
	for to := range channels {
		for from := max(to-radius, 0); from < min(to+radius+1, channels); from++ {
			neighbours.Taps = append(neighbours.Taps, ir.Tap{To: to, From: from, Weight: alpha})
		}
	}
	energy := c.Offset(c.Apply(neighbours, c.Square(x)), c.finiteOption("bias"))
	return c.Apply(ir.Mul, x, c.Power(energy, -c.finiteOption("beta")))
}
