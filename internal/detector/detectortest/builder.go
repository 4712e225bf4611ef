package detectortest

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/hone/hone/internal/modeltest"
	"github.com/hone/hone/ir"
)

// span is the real values that a quantized tensor can hold.
type span struct{ low, high float32 }

var (
	logitSpan = span{-12, 12}
	// scoreSpan is what the kernels of a sigmoid and a softmax prescribe.
	scoreSpan = span{0, 255.0 / 256}
)

// builder adds operators whose results have stated shapes and, in an int8 model, ranges.
type builder struct {
	*modeltest.Model
	Spec
	random *rand.Rand
	spans  map[int]span
}

func newBuilder(s Spec) *builder {
	return &builder{Model: &modeltest.Model{}, Spec: s, random: rand.New(rand.NewPCG(1, 2)), spans: map[int]span{}}
}

func (b *builder) shape(x int) ir.Shape { return b.Tensors[x].Shape }

// quantize gives a tensor of an int8 model a range, and rounds any values that it has.
func (b *builder) quantize(x int, s span) int {
	b.spans[x] = s
	if !b.Int8 {
		return x
	}
	scale := (s.high - s.low) / 255
	zeroPoint := int(math.Round(float64(-s.low/scale))) - 128
	b.round(x, scale, zeroPoint)
	for i, level := range b.Tensors[x].Data {
		b.Tensors[x].Data[i] = min(level, math.MaxInt8)
	}
	return b.As(x, "int8", scale, zeroPoint)
}

func (b *builder) round(x int, scale float32, zeroPoint int) {
	for i, value := range b.Tensors[x].Data {
		b.Tensors[x].Data[i] = float32(math.Round(float64(value/scale))) + float32(zeroPoint)
	}
}

// constant adds values that arithmetic takes.
func (b *builder) constant(shape ir.Shape, values ...float32) int {
	x := b.Constant(fmt.Sprint("constant_", len(b.Tensors)), shape, slices.Clone(values)...)
	return b.quantize(x, span{min(slices.Min(values), 0), slices.Max(values)})
}

func (b *builder) list(values ...int) int { return b.Ints([]int{len(values)}, values...) }

func (b *builder) op(name string, options modeltest.Options, shape ir.Shape, s span, inputs ...int) int {
	x := b.Op(name, options, inputs...)
	b.Tensors[x].Shape = shape
	return b.quantize(x, s)
}

// arithmetic adds a binary operator whose result has the shape of the larger operand.
func (b *builder) arithmetic(name string, x, y int, s span) int {
	shape := b.shape(x)
	if b.shape(y).Size() > shape.Size() {
		shape = b.shape(y)
	}
	return b.op(name, nil, shape, s, x, y)
}

// filter adds random weights that multiply the deviation of their input by about gain.
func (b *builder) filter(rows, size, channels int, gain float64) int {
	shape := ir.Shape{rows, size, size, channels}
	values := make([]float32, shape.Size())
	var largest float32
	for i := range values {
		values[i] = float32(b.random.NormFloat64() * gain / math.Sqrt(float64(shape[1:].Size())))
		largest = max(largest, values[i], -values[i])
	}
	return b.weights(fmt.Sprint("filter_", len(b.Tensors)), shape, values, largest)
}

func (b *builder) weights(name string, shape ir.Shape, values []float32, largest float32) int {
	x := b.Constant(name, shape, values...)
	if b.Int8 {
		b.round(x, largest/127, 0)
		b.As(x, "int8", largest/127, 0)
	}
	return x
}

// convolve adds a layer with a small random bias, unless it has only one channel.
func (b *builder) convolve(x, filter, stride int, activation string, s span) int {
	in, rows := b.shape(x), b.shape(filter)[0]
	values := make([]float32, rows)
	for i := range values[1:] {
		values[1+i] = float32(b.random.NormFloat64()) / 10
	}
	bias := b.Constant(fmt.Sprint("bias_", len(b.Tensors)), []int{rows}, values...)
	if b.Int8 {
		scale := b.Tensors[x].Scales[0] * b.Tensors[filter].Scales[0]
		b.round(bias, scale, 0)
		b.As(bias, "int32", scale, 0)
	}
	options := modeltest.Options{"padding": "SAME", "stride_w": stride, "stride_h": stride, "fused_activation": activation}
	shape := ir.Shape{1, (in[1] + stride - 1) / stride, (in[2] + stride - 1) / stride, rows}
	return b.op("CONV_2D", options, shape, s, x, filter, bias)
}

// pointwise adds a last layer.
func (b *builder) pointwise(x, rows int) int {
	return b.convolve(x, b.filter(rows, 1, b.shape(x)[3], 1), 1, "NONE", logitSpan)
}

func (b *builder) sigmoid(x int) int { return b.op("LOGISTIC", nil, b.shape(x), scoreSpan, x) }

func (b *builder) reshape(x int, shape ...int) int {
	return b.op("RESHAPE", nil, shape, b.spans[x], x, b.list(shape...))
}

func (b *builder) transpose(x int, order ...int) int {
	return b.op("TRANSPOSE", nil, ir.Transpose{Order: order}.Of(b.shape(x)), b.spans[x], x, b.list(order...))
}

// concatenate gives all parts one range first, as the int8 kernel demands.
func (b *builder) concatenate(axis int, s span, parts ...int) int {
	shape := b.shape(parts[0]).With(axis, 0)
	for i, part := range parts {
		shape[axis] += b.shape(part)[axis]
		if b.Int8 && b.spans[part] != s {
			parts[i] = b.op("QUANTIZE", nil, b.shape(part), s, part)
		}
	}
	return b.op("CONCATENATION", modeltest.Options{"axis": axis}, shape, s, parts...)
}

// cut parts x along an axis, with the operator that the Spec names.
func (b *builder) cut(x, axis int, sizes ...int) (parts []int) {
	shape := b.shape(x)
	if b.Cut == "SPLIT_V" {
		return b.split(x, axis, sizes)
	}
	begins := make([]int, len(shape))
	for _, size := range sizes {
		part := shape.With(axis, size)
		if b.Cut == "SLICE" {
			parts = append(parts, b.op("SLICE", nil, part, b.spans[x], x, b.list(begins...), b.list(part...)))
		} else {
			ends := b.list(shape.With(axis, begins[axis]+size)...)
			strides := b.list(slices.Repeat([]int{1}, len(shape))...)
			parts = append(parts, b.op("STRIDED_SLICE", nil, part, b.spans[x], x, b.list(begins...), ends, strides))
		}
		begins[axis] += size
	}
	return parts
}

func (b *builder) split(x, axis int, sizes []int) (parts []int) {
	options := modeltest.Options{"num_splits": len(sizes)}
	if slices.Min(sizes) == slices.Max(sizes) {
		parts = b.Ops(len(sizes), "SPLIT", options, b.Ints([]int{}, axis), x)
	} else {
		parts = b.Ops(len(sizes), "SPLIT_V", options, x, b.list(sizes...), b.Ints([]int{}, axis))
	}
	for i, part := range parts {
		b.Tensors[part].Shape = b.shape(x).With(axis, sizes[i])
		b.quantize(part, b.spans[x])
	}
	return parts
}

// cells calls visit with the centre and the width of each cell of the grids, in fractions of the input.
func (b *builder) cells(levels []int, visit func(x, y, width float32)) {
	for _, level := range levels {
		side := b.shape(level)[1]
		width := 1 / float32(side)
		for i := range side * side {
			visit((float32(i%side)+0.5)*width, (float32(i/side)+0.5)*width, width)
		}
	}
}
