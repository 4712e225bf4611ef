package importer

import (
	"math"

	"github.com/hone/hone/dtype"
	"github.com/hone/hone/ir"
	"github.com/hone/hone/tflite/internal/model"
)

var mathOps = map[string]*opRow{
	"ADD":                affineRow(applying(ir.Add)),
	"SUB":                affineRow(applying(ir.Sub)),
	"MUL":                affineRow(applying(ir.Mul)),
	"DIV":                affineRow(divide),
	"ADD_N":              newRow(1, unlimited, fixedRanges, convertAddN),
	"MAXIMUM":            binaryRow(keepsRange, applying(ir.Maximum)),
	"MINIMUM":            binaryRow(keepsRange, applying(ir.Minimum)),
	"POW":                binaryRow(fixedRanges, convertPower),
	"ATAN2":              binaryRow(fixedRanges, convertAtan2),
	"SQUARED_DIFFERENCE": binaryRow(requantizes, convertSquaredDifference),
	"FLOOR_DIV":          binaryRow(fixedRanges, floorDivide).withoutGradient(),
	"FLOOR_MOD":          binaryRow(fixedRanges, modulo),

	"ABS":    unaryRow(keepsRange, ir.Abs),
	"EXP":    unaryRow(requantizes, ir.Exp),
	"LOG":    unaryRow(requantizes, ir.Log),
	"SIN":    unaryRow(requantizes, ir.Sin),
	"COS":    unaryRow(requantizes, ir.Cos),
	"SQRT":   unaryRow(requantizes, ir.Sqrt).withNote("The gradient at 0 counts as 0"),
	"RSQRT":  unaryFuncRow(func(c *call, x id) id { return c.Power(x, -0.5) }),
	"SQUARE": unaryFuncRow(func(c *call, x id) id { return c.Square(x) }),
	"NEG":    newRow(1, 1, fixedRanges, func(c *call) id { return c.Scale(c.input(0), -1) }),
	"SIGN":   unaryRow(fixedRanges, ir.Sign).withoutGradient(),
	"FLOOR":  unaryRow(fixedRanges, ir.Floor).withoutGradient(),
	"ROUND":  unaryRow(fixedRanges, ir.Round).withoutGradient(),
	"CEIL":   unaryFuncRow(convertCeil).withoutGradient(),

	"RELU":         unaryRow(keepsRange, model.Activations["RELU"]),
	"RELU6":        unaryRow(keepsRange, model.Activations["RELU6"]),
	"RELU_N1_TO_1": unaryRow(keepsRange, model.Activations["RELU_N1_TO_1"]),
	"RELU_0_TO_1":  unaryRow(keepsRange, ir.Clamp{Min: 0, Max: 1}),
	"LOGISTIC":     unaryRow(fixedOutput, ir.Logistic),
	"TANH":         unaryRow(fixedOutput, ir.Tanh),
	"SOFTMAX":      newRow(1, 1, fixedOutput, convertSoftmax),
	"LOG_SOFTMAX":  unaryRow(fixedOutput, ir.LogSoftmax{}),
	"ELU":          unaryRow(requantizes, ir.Elu),
	"HARD_SWISH":   unaryRow(requantizes, ir.HardSwish),
	"GELU":         unaryFuncRow(convertGelu),
	"LEAKY_RELU":   unaryFuncRow(convertLeakyRelu),
	"PRELU":        binaryRow(requantizes, convertPrelu).withWeights(1),

	"EQUAL":         predicateRow(applying(ir.Equal)),
	"NOT_EQUAL":     predicateRow(func(c *call, x, y id) id { return c.Not(c.Apply(ir.Equal, x, y)) }),
	"LESS":          predicateRow(applying(ir.Less)),
	"GREATER":       predicateRow(func(c *call, x, y id) id { return c.Apply(ir.Less, y, x) }),
	"LESS_EQUAL":    predicateRow(lessOrEqual),
	"GREATER_EQUAL": predicateRow(func(c *call, x, y id) id { return lessOrEqual(c, y, x) }),
	"LOGICAL_AND":   predicateRow(logicalAnd),
	"LOGICAL_OR":    predicateRow(applying(ir.Maximum)),
	"LOGICAL_NOT":   unaryFuncRow(func(c *call, x id) id { return c.Not(x) }).withoutGradient(),
	"SELECT":        newRow(3, 3, movesValues, convertSelect),
	"SELECT_V2":     newRow(3, 3, movesValues, convertSelectV2),
	"BUCKETIZE":     unaryFuncRow(convertBucketize).withoutGradient(),

	"SUM":         reduceRow(keepsRange, ir.Total),
	"MEAN":        reduceRow(keepsRange, ir.Mean),
	"REDUCE_PROD": reduceRow(fixedRanges, ir.Product),
	"REDUCE_MAX":  reduceRow(movesValues, ir.Highest),
	"REDUCE_MIN":  reduceRow(movesValues, ir.Lowest),
	"REDUCE_ANY":  reduceRow(fixedRanges, ir.Highest).withoutGradient(),
	"REDUCE_ALL":  reduceRow(fixedRanges, ir.Lowest).withoutGradient(),
	"CUMSUM":      newRow(2, 2, fixedRanges, convertCumsum),

	"CAST":       newRow(1, 1, fixedRanges, convertCast).withNote("No gradient passes into integers"),
	"QUANTIZE":   newRow(1, 1, movesValues, convertIdentity).withNote("Gradients pass straight through"),
	"DEQUANTIZE": newRow(1, 1, requantizes, convertIdentity),
	"DENSIFY":    newRow(1, 1, movesValues, convertIdentity),
	"FAKE_QUANT": unaryFuncRow(convertFakeQuant),

	model.DropoutOperator: binaryRow(fixedRanges, convertDropout).withNote("In a traced model, until it is saved"),
}

func convertIdentity(c *call) id { return c.input(0) }

// affineRow is the row of arithmetic of which a constant input may be a scale or an offset that trains.
func affineRow(f binaryFunc) *opRow {
	row := binaryRow(requantizes, f)
	row.Affine = true
	return row
}

// predicateRow is the row of an operator that gives truth values, as 0 and 1.
func predicateRow(f binaryFunc) *opRow { return binaryRow(fixedRanges, f).withoutGradient() }

// divide rounds towards zero for integers. It recognizes a softmax that a converter has spelled out, so that a loss
// can work from its logits.
func divide(c *call, x, y id) id {
	if logits := c.spelledOutSoftmax(x, y); logits != ir.None {
		return c.Apply(ir.Softmax{Beta: 1}, logits)
	}
	if c.outputIsInteger() {
		return c.Truncate(c.Apply(ir.Div, x, y))
	}
	return c.Apply(ir.Div, x, y)
}

// spelledOutSoftmax returns the logits if x is their exponential and y is x's sum over the last axis, or else ir.None.
func (c *call) spelledOutSoftmax(x, y id) id {
	exp, sum := c.producer(x), c.producer(y)
	reduce, isReduce := sum.Op.(ir.Reduce)
	if !isReduce || sum.In[0] != x || exp.Op != ir.Op(ir.Exp) {
		return ir.None
	}
	shape := c.Shape(x)
	sumsOneAxis := reduce.To == ir.Total && reduce.KeepDims && len(reduce.Axes) == 1
	if !sumsOneAxis || axisOf(shape, reduce.Axes[0]) != len(shape)-1 {
		return ir.None
	}
	// Subtracting one number from a row, usually its maximum, changes nothing.
	shift := c.producer(exp.In[0])
	if shift.Op == ir.Op(ir.Sub) && c.Shape(shift.In[1]).Last() == 1 && c.Shape(shift.In[0]).Equal(shape) {
		return shift.In[0]
	}
	return exp.In[0]
}

func convertSquaredDifference(c *call, x, y id) id { return c.Square(c.Apply(ir.Sub, x, y)) }

func convertCeil(c *call, x id) id { return c.Scale(c.Apply(ir.Floor, c.Scale(x, -1)), -1) }

func convertSoftmax(c *call) id { return c.Apply(ir.Softmax{Beta: c.finiteOption("beta")}, c.input(0)) }

func convertLeakyRelu(c *call, x id) id {
	return c.Apply(ir.LeakyRelu{Slope: c.finiteOption("alpha")}, x)
}

func floorDivide(c *call, x, y id) id { return c.Apply(ir.Floor, c.Apply(ir.Div, x, y)) }

func modulo(c *call, x, y id) id { return c.Apply(ir.Sub, x, c.Apply(ir.Mul, floorDivide(c, x, y), y)) }

func convertAddN(c *call) id {
	sum := c.input(0)
	for i := 1; i < len(c.in); i++ {
		sum = c.Apply(ir.Add, sum, c.input(i))
	}
	return sum
}

func convertPower(c *call, x, y id) id {
	if c.isStatic(y) && c.Shape(y).Size() == 1 {
		return c.Power(c.Reshape(x, c.Shape(x).WithRank(len(c.Shape(y)))), c.staticValues(y)[0])
	}
	if c.outputIsInteger() {
		return c.Apply(ir.Round, c.Pow(x, y))
	}
	return c.Pow(x, y)
}

// convertAtan2 is atan(y/x), and half a turn more or less where x is negative. It is 0 at the origin.
func convertAtan2(c *call, y, x id) id {
	zero := c.Scalar(0)
	ratio := c.Apply(ir.Div, y, x)
	distance := c.Apply(ir.Add, c.Apply(ir.Abs, x), c.Apply(ir.Abs, y))
	angle := c.Apply(ir.Atan, c.Apply(ir.Mask, ratio, distance))
	halfTurn := c.Offset(c.Scale(c.Apply(ir.Less, y, zero), -2*math.Pi), math.Pi)
	return c.Apply(ir.Add, angle, c.Apply(ir.Mask, halfTurn, c.Apply(ir.Less, x, zero)))
}

func convertGelu(c *call, x id) id {
	if c.boolOption("approximate") {
		return c.Apply(ir.GeluTanh, x)
	}
	return c.Apply(ir.Gelu, x)
}

func convertPrelu(c *call, x, slopes id) id {
	positive := c.Apply(ir.Relu(), x)
	return c.Apply(ir.Add, positive, c.Apply(ir.Mul, c.Apply(ir.Sub, x, positive), slopes))
}

func lessOrEqual(c *call, x, y id) id {
	return c.Apply(ir.Maximum, c.Apply(ir.Less, x, y), c.Apply(ir.Equal, x, y))
}

// logicalAnd is statically false if either side is, which ends a loop that also depends on the data.
func logicalAnd(c *call, x, y id) id {
	both := c.Apply(ir.Minimum, x, y)
	for _, side := range []id{x, y} {
		if !c.isStatic(side) || c.Shape(side).Size() != 1 {
			continue
		}
		c.staticCondition = true
		if c.staticValues(side)[0] == 0 {
			return c.Full(c.Shape(both), 0)
		}
	}
	return both
}

// convertSelect lets a vector of conditions stand for the first axis.
func convertSelect(c *call) id {
	condition := c.input(0)
	if shape, rank := c.shape(0), len(c.shape(1)); len(shape) == 1 && rank > 1 {
		condition = c.Reshape(condition, withTrailingOnes(shape, rank-1))
	}
	return c.Select(condition, c.input(1), c.input(2))
}

func convertSelectV2(c *call) id { return c.Select(c.input(0), c.input(1), c.input(2)) }

// convertBucketize counts the boundaries that each element has reached.
func convertBucketize(c *call, x id) id {
	values := model.Option[[]float32](c.op, "boundaries")
	if len(values) == 0 {
		return c.Full(c.Shape(x), 0)
	}
	boundaries := c.Constant(ir.Shape{len(values)}, values)
	reached := lessOrEqual(c, boundaries, c.Reshape(x, append(c.shape(0), 1)))
	return c.Apply(ir.Reduce{To: ir.Total, Axes: []int{-1}}, reached)
}

// reduceRow is the row of an operator that reduces its first input over the axes in its second.
func reduceRow(ranges model.RangeRule, to ir.Reduction) *opRow {
	return newRow(2, 2, ranges, func(c *call) id { return c.reduce(to) })
}

func (c *call) reduce(to ir.Reduction) id {
	op := ir.Reduce{To: to, Axes: c.staticInts(1), KeepDims: c.boolOption("keep_dims")}
	shape := c.shape(0)
	switch {
	case len(shape) == 0: // a scalar is its own result, whatever the axes
		return c.input(0)
	case shape.Equal(ir.Shape{0}) && to == ir.Product: // the size of a scalar, from its shape
		return c.Apply(op, c.Full(ir.Shape{1}, 1))
	case to == ir.Mean && c.outputIsInteger():
		op.To = ir.Total
		sum := c.Apply(op, c.input(0))
		return divide(c, sum, c.Scalar(float32(shape.Size()/c.Shape(sum).Size())))
	}
	return c.Apply(op, c.input(0))
}

func convertCumsum(c *call) id {
	x := c.input(0)
	axis := axisOf(c.shape(0), c.staticInt(1))
	backwards := c.boolOption("reverse")
	if backwards {
		x = c.reversed(x, axis)
	}
	if c.boolOption("exclusive") {
		x = c.Slice(c.PadAlong(x, axis, 1, 0), axis, 0, c.shape(0)[axis])
	}
	x = c.Cumsum(x, axis)
	if backwards {
		x = c.reversed(x, axis)
	}
	return x
}

// convertCast works on the stored numbers, as LiteRT does.
func convertCast(c *call) id {
	abortUnless(len(c.op.Outputs) == 1, "it must have one output")
	from, to := c.op.Input(0), c.op.Outputs[0]
	if v := c.value(0); v.empty != nil || v.imaginary != ir.None && to.Type == "complex64" {
		return c.setOutputValues(v)
	}
	c.in[0].imaginary = ir.None
	x := c.input(0)
	if from.Quantized {
		x = c.Apply(ir.Round, c.reinterpret(x, from, nil))
	}
	source, _ := dtype.Named(from.Type)
	target, _ := dtype.Named(to.Type)
	sourceLow, sourceHigh := source.Range()
	low, high := target.Range()
	switch {
	case to.Type == "complex64":
		c.setOutputValues(value{id: x, imaginary: c.Full(c.Shape(x), 0)})
	case to.Type == "bool":
		x = c.Not(c.Not(x))
	case target.IsFloat():
	case source.IsFloat():
		x = c.Truncate(c.Apply(ir.Clamp{Min: float32(low), Max: float32(high)}, x))
	case target.Bits() <= 16 && (sourceLow < low || sourceHigh > high): // it wraps around
		wrapped := modulo(c, c.Offset(x, float32(-low)), c.Scalar(float32(high-low+1)))
		x = c.Offset(wrapped, float32(low))
	}
	return c.reinterpret(x, nil, to)
}

// convertFakeQuant moves the stated range so that 0 is one of its values, as LiteRT does.
func convertFakeQuant(c *call, x id) id {
	low, high := c.finiteOption("min"), c.finiteOption("max")
	bits := c.intOption("num_bits")
	abortUnless(low < high && bits >= 2 && bits <= 16, "it cannot put %g to %g in %d bits", low, high, bits)
	highest := float32(int(1)<<bits - 1) // of the quantized values, which start at 0
	if c.boolOption("narrow_range") {
		highest--
	}
	scale := (high - low) / highest
	abortUnless(model.IsFinite(scale) && scale >= model.MinScale, "its scale is %g", scale)
	zeroPoint := min(max(float32(math.Round(float64(-low/scale))), 0), highest)
	bounds := ir.Clamp{Min: -zeroPoint * scale, Max: (highest - zeroPoint) * scale}
	return c.Apply(ir.Quantize{Step: scale, Bounds: bounds, Range: model.NoRange}, x)
}

func convertDropout(c *call, x, rate id) id {
	abortUnless(c.isStatic(rate) && !c.isStatic(x), "it takes values that depend on the data, and a rate that does not")
	return c.Apply(ir.Dropout{Rate: c.staticValues(rate)[0]}, x)
}
