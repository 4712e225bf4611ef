package tflite

import "github.com/hone/hone/ir"

// circleOps are those that only a .circle file can have.
var circleOps = map[string]opRow{
	"INSTANCE_NORM": {required: 3, allowed: 3, convert: instanceNorm, ranges: rescales, weights: []int{1, 2}, biases: map[int]int{2: 1}, note: "circle only"},
	"RMS_NORM":      row(2, 2, rescales, rmsNorm).weighted(1).noted("circle only"),
	"ROPE":          row(3, 3, rescales, rope).noted("circle only; both modes"),
	"GRU": {required: 6, allowed: 6, convert: gru, ranges: rescales, recurrent: true,
		weights: []int{1, 2, 3, 4}, biases: map[int]int{2: 1, 4: 3}, note: "circle only"},
}

// perChannel returns an input that has one value, or one for each channel, with that many axes of length 1 after it.
func (c *call) perChannel(i, channels, trailing int) id {
	size := c.Shape(c.x(i)).Size()
	require(size == 1 || size == channels, "%v has %d values, and needs 1 or %d", c.op.inputs[i], size, channels)
	return c.Reshape(c.x(i), append(ir.Shape{size}, ir.Shape{}.WithRank(trailing)...))
}

// instanceNorm takes [batch, height, width, channels] or [batch, channels, length], then a scale and an offset.
func instanceNorm(c *call) id {
	rank, axes, channelAxis := 4, []int{1, 2}, 3
	if len(c.shape(0)) == 3 {
		rank, axes, channelAxis = 3, []int{2}, 1
	}
	channels, trailing := c.ranked(0, rank)[channelAxis], rank-1-channelAxis
	normal := c.Normalize(c.x(0), c.finiteOption("epsilon"), axes...)
	return c.Apply(ir.Add, c.Apply(ir.Mul, normal, c.perChannel(1, channels, trailing)), c.perChannel(2, channels, trailing))
}

func rmsNorm(c *call) id {
	x := c.x(0)
	energy := c.Apply(ir.Reduce{To: ir.Mean, Axes: []int{-1}, KeepDims: true}, c.Square(x))
	normal := c.Apply(ir.Mul, x, c.Power(c.Offset(energy, c.finiteOption("epsilon")), -0.5))
	return c.Apply(ir.Mul, normal, c.perChannel(1, c.Shape(x).Last(), 0))
}

// rope rotates pairs of features by tables of sines and cosines. GPT-NeoX's mode, 0, pairs the two halves of the
// last axis, and GPT-J's pairs neighbours.
func rope(c *call) id {
	x, mode := c.x(0), option[int](c.op, "mode")
	shape := c.Shape(x)
	require(mode == 0 || mode == 1, "the mode %d is unknown", mode)
	require(shape.Last()%2 == 0, "its input has shape %v, and needs an even number of features", shape)
	apart := []int{shape.Last() / 2, 1}[mode]
	pairs := c.Reshape(x, ir.Shape{shape.Size() / (2 * apart), 2, apart})
	turned := c.Reshape(c.Concat(1, c.Scale(c.Slice(pairs, 1, 1, 2), -1), c.Slice(pairs, 1, 0, 1)), shape)
	return c.Apply(ir.Add, c.Apply(ir.Mul, x, c.x(2)), c.Apply(ir.Mul, turned, c.x(1)))
}

// gru is Keras's, with the reset gate applied after the product. It takes a sequence, a filter and a bias for that,
// a filter and a bias for the state, and the first state. The filters' rows are the update, reset and candidate gates.
func gru(c *call) id {
	activation := option[string](c.op, "fused_activation")
	require(activation == "NONE" || activation == "TANH", "the activation %s is not supported", activation)
	x, h, units := c.x(0), c.x(5), c.ranked(5, 2)[1]
	// ONE's compiler and kernel put time first whatever the option says, so that counts only where the state agrees.
	timeAxis := 0
	if c.ranked(0, 3)[1] != c.Shape(h)[0] && !option[bool](c.op, "time_major") {
		timeAxis = 1
	}
	fed := c.Apply(ir.FullyConnected{KeepDims: true}, x, c.x(1), c.optional(2))
	require(c.Shape(fed).Last() == 3*units && c.ranked(3, 2).Equal(ir.Shape{3 * units, units}) && c.Shape(x)[1-timeAxis] == c.Shape(h)[0],
		"its input %v and filters %v and %v do not suit the state %v", c.Shape(x), c.shape(1), c.shape(3), c.Shape(h))
	gate := func(gates id, i int) id { return c.Slice(gates, 1, i*units, (i+1)*units) }
	var states []id
	for step := range c.Shape(x)[timeAxis] {
		c.spend(1)
		now, past := c.At(fed, timeAxis, step), c.Apply(ir.FullyConnected{}, h, c.x(3), c.optional(4))
		gates := c.Apply(ir.Logistic, c.Apply(ir.Add, c.Slice(now, 1, 0, 2*units), c.Slice(past, 1, 0, 2*units)))
		candidate := c.Apply(ir.Tanh, c.Apply(ir.Add, gate(now, 2), c.Apply(ir.Mul, gate(gates, 1), gate(past, 2))))
		h = c.Apply(ir.Add, candidate, c.Apply(ir.Mul, gate(gates, 0), c.Apply(ir.Sub, h, candidate)))
		states = append(states, h)
	}
	if !option[bool](c.op, "return_sequences") {
		states = states[len(states)-1:]
	}
	return c.Stack(timeAxis, states...)
}
