package irtest

import (
	"fmt"
	"slices"

	"github.com/hone/hone/dtype"
	"github.com/hone/hone/ir"
	"github.com/hone/hone/ir/train"
)

// All scales here are powers of two, and all sums stay below 2^24 steps. Floats then compute these models exactly, and
// a backend that works on integers must give the very same levels. No window is one that Winograd's algorithm
// takes, as that is not exact.

// QuantizedCases returns models with fake quantization and stored filters. A straight-through estimator is not a
// derivative, so finite differences cannot check them: backend/conformance compares them with the CPU's floats.
func QuantizedCases() []Case {
	return slices.Concat(
		quantizedLayerCases(), quantizedElementwiseCases(), quantizedMovementCases(), dynamicRangeCases())
}

// rounded adds fake quantization to 256 levels.
func (n *Net) rounded(x id, step float32, zeroPoint int) id {
	params := ir.QuantParams{Scale: step, ZeroPoint: uint8(zeroPoint)}
	return n.Apply(ir.Quantize{Step: step, Bounds: ir.Clamp{Min: params.Real(0), Max: params.Real(ir.Levels - 1)}}, x)
}

// levels adds an input that takes nearly all 256 levels.
func (n *Net) levels(shape ...int) id { return n.rounded(n.Input("x", shape), 1.0/128, 120) }

// storage says how a frozen filter is stored.
type storage struct {
	elements dtype.Type
	// block is the number of elements that share a scale: zero for a row, and negative for all.
	block     int
	zeroPoint int32
	inputs    ir.InputRounding
}

var (
	int8Rows  = storage{elements: dtype.Int8}
	int4Rows  = storage{elements: dtype.Int4}
	uint8Once = storage{elements: dtype.Uint8, block: -1, zeroPoint: 133}
)

// stored adds a frozen constant that takes all values of its type, up to about a quarter in magnitude.
func (n *Net) stored(s storage, shape ...int) id {
	size := ir.Shape(shape).Size()
	q := &ir.Quantization{Run: s.block}
	switch {
	case s.block < 0:
		q.Run = size
	case s.block == 0:
		q.Run = size / shape[0]
	}
	for i := range size / q.Run {
		q.Scales = append(q.Scales, 1/float32(int(2)<<(s.elements.Bits()+i%3)))
		q.ZeroPoints = append(q.ZeroPoints, s.zeroPoint)
	}
	bytes := make([]byte, s.elements.Bytes(size))
	for i, x := range n.random.Uniform(len(bytes), 0, 256) {
		bytes[i] = byte(int(x))
	}
	stored := &ir.Stored{Type: s.elements, Bytes: bytes, Quantization: q, Inputs: s.inputs}
	return n.Operand(ir.Operand{Name: "stored", Shape: shape, Stored: stored, Weight: true})
}

// frozenBias adds a constant of multiples of 1/256.
func (n *Net) frozenBias(channels int) id {
	values := n.random.Uniform(channels, -64, 64)
	for i, x := range values {
		values[i] = float32(int(x)) / 256
	}
	return n.Constant(ir.Shape{channels}, values)
}

func (n *Net) storedDense(x id, s storage, channels int) id {
	filter := n.stored(s, channels, n.Shape(x).Last())
	return n.Apply(ir.FullyConnected{KeepDims: true}, x, filter, n.frozenBias(channels))
}

func (n *Net) storedConv(x id, s storage, w Window, channels, groups int) id {
	filter := n.stored(s, channels, w.Height, w.Width, n.Shape(x).Last()/groups)
	return n.Apply(ir.Conv2D{Window: w.over(n.Shape(x))}, x, filter, n.frozenBias(channels))
}

func (n *Net) storedDepthwise(x id, s storage, w Window, multiplier int) id {
	channels := n.Shape(x).Last() * multiplier
	filter := n.stored(s, 1, w.Height, w.Width, channels)
	return n.Apply(ir.DepthwiseConv2D{Window: w.over(n.Shape(x))}, x, filter, n.frozenBias(channels))
}

// quantizedCase rounds the result of build.
func quantizedCase(name, uses string, build func(n *Net) id) Case {
	return Case{Name: "quantized " + name, Uses: uses, Build: func(n *Net) id {
		return n.rounded(build(n), 1.0/64, 100)
	}}
}

func quantizedLayerCases() (cases []Case) {
	for _, s := range []storage{int8Rows, int4Rows, uint8Once} {
		for _, size := range [][3]int{{1, 2, 1}, {1, 30, 9}, {7, 64, 72}, {13, 200, 90}, {1, 330, 67}} {
			name := fmt.Sprint("dense ", s.elements, size)
			cases = append(cases, quantizedCase(name, "FullyConnected", func(n *Net) id {
				return n.storedDense(n.levels(size[0], size[1]), s, size[2])
			}))
		}
	}
	for _, c := range []struct {
		image            ir.Shape
		window           Window
		channels, groups int
		storage
	}{
		{ir.Shape{1, 9, 8, 3}, Same(3, 2), 16, 1, int8Rows},
		{ir.Shape{2, 7, 6, 1}, Window{5, 2, 1, 1, true}, 5, 1, int8Rows},
		{ir.Shape{1, 22, 37, 8}, Window{3, 2, 1, 1, true}, 24, 1, int8Rows},
		{ir.Shape{1, 8, 8, 20}, Window{2, 3, 1, 1, false}, 130, 1, uint8Once},
		{ir.Shape{2, 20, 15, 12}, Same(1, 1), 40, 1, int8Rows},
		{ir.Shape{1, 9, 9, 8}, Same(1, 2), 8, 1, int4Rows},
		{ir.Shape{1, 6, 7, 5}, Window{3, 3, 1, 4, true}, 9, 1, uint8Once},
		{ir.Shape{1, 6, 5, 12}, Same(3, 1), 30, 3, int8Rows},
		{ir.Shape{1, 4, 5, 6}, Same(1, 1), 16, 2, uint8Once},
	} {
		name := fmt.Sprint("convolution ", c.image, c.window, c.channels, c.groups, c.elements)
		cases = append(cases, quantizedCase(name, "Conv2D", func(n *Net) id {
			return n.Relu(n.storedConv(n.levels(c.image...), c.storage, c.window, c.channels, c.groups))
		}))
	}
	for _, c := range []struct {
		image      ir.Shape
		window     Window
		multiplier int
	}{
		{ir.Shape{1, 7, 7, 8}, Same(3, 1), 1},
		{ir.Shape{2, 9, 16, 44}, Same(3, 2), 1},
		{ir.Shape{1, 16, 50, 16}, Same(3, 1), 1},
		{ir.Shape{1, 6, 9, 17}, Valid(5, 1), 1},
		{ir.Shape{1, 5, 4, 32}, Window{3, 3, 1, 6, true}, 1},
		{ir.Shape{1, 8, 6, 2}, Same(3, 2), 4},
	} {
		cases = append(cases, quantizedCase(fmt.Sprint("depthwise ", c), "DepthwiseConv2D", func(n *Net) id {
			perChannel := storage{elements: dtype.Int8, block: 1}
			y := n.storedDepthwise(n.levels(c.image...), perChannel, c.window, c.multiplier)
			return n.Apply(ir.Clamp{Max: 0.5}, y)
		}))
	}
	cases = append(cases, quantizedCase("convolution that strides over its one pixel", "Conv2D", func(n *Net) id {
		axis := ir.AxisWindow{Stride: 3, Dilation: 1, Before: 1, After: 1}
		return n.Apply(ir.Conv2D{Window: ir.Window{axis, axis}}, n.levels(2, 1, 1, 5), n.stored(int8Rows, 4, 1, 1, 5))
	}))
	return append(cases, Case{Name: "quantized backbone under a head", Uses: "Conv2D", Build: func(n *Net) id {
		features := n.rounded(n.Relu(n.storedConv(n.levels(1, 5, 5, 4), int8Rows, Same(3, 1), 8, 1)), 1.0/64, 0)
		unrounded := n.storedDense(features, int8Rows, 10)
		return n.Dense(n.Concat(3, features, unrounded), 3)
	}}, Case{Name: "quantized classifier", Uses: "FullyConnected", Loss: train.CCE, Build: func(n *Net) id {
		logits := n.rounded(n.storedDense(n.levels(1, 20), int8Rows, 5), 1.0/64, 100)
		return n.Apply(ir.Softmax{Beta: 1}, logits)
	}})
}

func quantizedElementwiseCases() (cases []Case) {
	for _, op := range []ir.Binary{ir.Add, ir.Sub, ir.Mul} {
		cases = append(cases, quantizedCase(op.Name(), op.Name(), func(n *Net) id {
			other := n.rounded(n.Input("y", ir.Shape{3, 37}), 1.0/32, 10)
			return n.Apply(ir.Clamp{Min: -0.7, Max: 1}, n.Apply(op, n.levels(3, 37), other))
		}))
	}
	return append(cases,
		quantizedCase("to another scale", "Lookup", func(n *Net) id { return n.levels(5, 9) }),
		quantizedCase("tanh", "Lookup", func(n *Net) id { return n.Apply(ir.Tanh, n.Scale(n.levels(70), 3)) }),
		quantizedCase("swish", "Lookup", func(n *Net) id {
			x := n.levels(2, 21)
			return n.Apply(ir.Mul, x, n.rounded(n.Apply(ir.Logistic, x), 1.0/256, 0))
		}),
		quantizedCase("sum with a broadcast", "Quantize", func(n *Net) id {
			return n.Apply(ir.Add, n.levels(4, 6), n.levels(1, 6))
		}),
		Case{Name: "fake quantization between weights", Uses: "Quantize", Build: func(n *Net) id {
			rounded := n.Apply(ir.Quantize{Step: 0.125, Bounds: ir.Clamp{Min: -1, Max: 1}}, n.Activation(1, 7, 6, 3))
			return n.Dense(n.Transpose(rounded, 0, 3, 1, 2), 4)
		}},
	)
}

func quantizedMovementCases() (cases []Case) {
	margins := ir.Pad{Before: []int{0, 1, 0, 2}, After: []int{0, 2, 1, 0}}
	moves := map[string]func(n *Net, x id) id{
		"Transpose": func(n *Net, x id) id {
			return n.Transpose(n.Concat(0, n.Transpose(x, 0, 3, 1, 2), n.levels(1, 11, 9, 8)), 3, 2, 1, 0)
		},
		"Pad":    func(n *Net, x id) id { return n.Apply(margins, x) },
		"Crop":   func(n *Net, x id) id { return n.Apply(ir.Crop(margins), x) },
		"Concat": func(n *Net, x id) id { return n.Concat(3, x, n.levels(2, 9, 8, 3), x) },
		"Resample": func(n *Net, x id) id {
			return n.Apply(ir.Resize{Height: 18, Width: 11, Nearest: true, HalfPixel: true}, x)
		},
		"Gather": func(n *Net, x id) id {
			return n.Apply(ir.Gather{Axis: 3}, x, n.Constant(ir.Shape{7}, []float32{0, 2, 4, 9, 8, 7, 1}))
		},
		"MaxPool2D": func(n *Net, x id) id { return n.maxPool(n.maxPool(x, Same(3, 2)), Valid(2, 1)) },
	}
	for _, op := range []string{"Transpose", "Pad", "Crop", "Concat", "Resample", "Gather", "MaxPool2D"} {
		cases = append(cases, Case{Name: "quantized " + op, Uses: op, Build: func(n *Net) id {
			return moves[op](n, n.levels(2, 9, 8, 11))
		}})
	}
	tables := []storage{int8Rows, uint8Once, {elements: dtype.Int4, block: 4}, {elements: dtype.Int8, block: 1}}
	for _, s := range tables {
		cases = append(cases, Case{Name: fmt.Sprint("stored table ", s), Uses: "Gather", Build: func(n *Net) id {
			return n.Apply(ir.Gather{}, n.stored(s, 9, 12), n.indices(9, 2, 3))
		}})
	}
	return cases
}

// onItsOwnGrid adds floats that dynamic rounding leaves as they are. The last axis, of that length, starts with the two
// ends of the range. The first axis has two entries, which differ in scale.
func (n *Net) onItsOwnGrid(rounding ir.InputRounding, shape ...int) id {
	ends := map[ir.InputRounding][]float32{ir.Symmetric: {-127.0 / 128, 0}, ir.Asymmetric: {-40.0 / 128, 215.0 / 128}}
	bounds := ir.Clamp{Min: ends[rounding][0], Max: min(ends[rounding][1]+0.5, 1)}
	last := len(shape) - 1
	input := n.Input("x", ir.Shape(shape).With(last, shape[last]-2))
	rest := n.Apply(ir.Quantize{Step: 1.0 / 128, Bounds: bounds}, input)
	x := n.Concat(last, n.Broadcast(n.Constant(ir.Shape{2}, ends[rounding]), ir.Shape(shape).With(last, 2)), rest)
	scales := slices.Repeat([]int{1}, len(shape))
	scales[0] = 2
	return n.Apply(ir.Mul, x, n.Constant(scales, []float32{1, 0.25}))
}

// shifted adds a weight of zeros to each row, whose gradient shows the one that comes back.
func (n *Net) shifted(x id) id {
	length := n.Shape(x).Last()
	zeros := n.Weight("shift", ir.Shape{length}, make([]float32, length))
	n.Weights = append(n.Weights, zeros)
	return n.Apply(ir.Add, x, zeros)
}

// gradientTolerance allows a fiftieth of the largest element for each factor that is rounded to 8 bits. One is the
// output's gradient. A filter in blocks is another, as it must get one scale for each row.
func (s storage) gradientTolerance() float64 {
	const perFactor = 0.02
	if s.block > 0 {
		return 2 * perFactor
	}
	return perFactor
}

func dynamicRangeCases() (cases []Case) {
	for _, s := range []storage{
		{elements: dtype.Int8, inputs: ir.Asymmetric},
		{elements: dtype.Int8, block: -1, inputs: ir.Symmetric},
		{elements: dtype.Int4, inputs: ir.Asymmetric},
		{elements: dtype.Int4, block: 32, inputs: ir.Asymmetric},
		{elements: dtype.Int8, block: 16, inputs: ir.Asymmetric},
	} {
		for _, size := range [][3]int{{1, 32, 3}, {4, 96, 174}} {
			rows, in, out := size[0], size[1], size[2]
			cases = append(cases, Case{
				Name: fmt.Sprint("dynamic-range dense ", s, size), Uses: "FullyConnected",
				Build: func(n *Net) id { return n.Relu(n.storedDense(n.onItsOwnGrid(s.inputs, 2, rows, in), s, out)) },
			}, Case{
				Name: fmt.Sprint("dynamic-range dense between weights ", s, size), Uses: "FullyConnectedGrad",
				Build: func(n *Net) id {
					x := n.shifted(n.onItsOwnGrid(s.inputs, 2, rows, in))
					return n.Apply(ir.FullyConnected{}, x, n.stored(s, out, in), n.Random(out))
				},
				GradientTolerance: s.gradientTolerance(),
			})
		}
	}
	cases = append(cases, manyClassesCase(), prunedCase(0), prunedCase(16))
	for _, w := range []Window{Same(1, 1), Same(3, 2)} {
		name := fmt.Sprint("dynamic-range convolution ", w)
		cases = append(cases, Case{Name: name, Uses: "Conv2D", Build: func(n *Net) id {
			s := storage{elements: dtype.Int8, inputs: ir.Asymmetric}
			return n.storedConv(n.onItsOwnGrid(s.inputs, 2, 7, 6, 10), s, w, 20, 1)
		}})
	}
	return cases
}

// manyClassesCase has a frozen head whose rows share a large part. That part cancels in the input's gradient only if
// the wrong classes count, although each one's probability is below half a level.
func manyClassesCase() Case {
	const classes, features = 1024, 8
	s := storage{elements: dtype.Int8, block: -1, inputs: ir.Asymmetric}
	return Case{
		Name: "dynamic-range head of many classes", Uses: "FullyConnectedGrad", GradientTolerance: 0.2,
		Build: func(n *Net) id {
			filter := n.stored(s, classes, features)
			bytes := n.Operands[filter].Stored.Bytes
			for i := range bytes {
				bytes[i] |= 0xc0 // from -64 to -1
			}
			logits := n.Apply(ir.FullyConnected{}, n.shifted(n.onItsOwnGrid(s.inputs, 2, features)), filter)
			// They get a multiple of the cross-entropy's gradient, with equal probabilities and the last class right.
			slopes := slices.Repeat([]float32{1.0 / classes}, classes)
			slopes[classes-1]--
			return n.Apply(ir.FullyConnected{}, logits, n.Constant(ir.Shape{1, classes}, slopes))
		},
	}
}

// prunedCase has a filter whose first row or block is zeros with the scale 1, as some converters write it.
func prunedCase(block int) Case {
	s := storage{elements: dtype.Int8, block: block, inputs: ir.Asymmetric}
	return Case{
		Name: fmt.Sprint("dynamic-range dense with zeros ", s), Uses: "FullyConnectedGrad",
		GradientTolerance: s.gradientTolerance(),
		Build: func(n *Net) id {
			filter := n.stored(s, 5, 32)
			stored := n.Operands[filter].Stored
			clear(stored.Bytes[:stored.Quantization.Run])
			stored.Quantization.Scales[0] = 1
			return n.Apply(ir.FullyConnected{}, n.shifted(n.onItsOwnGrid(s.inputs, 2, 32)), filter)
		},
	}
}
