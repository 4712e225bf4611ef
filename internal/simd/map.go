package simd

import (
	"math"
	"slices"
)

// MapOp is a function applied to each element of its operands. The first operand takes the result, and may be the
// same memory as any of the others. Below, x and y are the second and the third. The portable code defines each op.
type MapOp int

// The map ops. Those up to Mask can take one Splat operand.
const (
	Copy MapOp = iota
	Add
	Sub
	Mul
	Div
	Max
	Min
	// Less and Equal give 1 or 0.
	Less
	Equal
	// MulAdd is x * y plus a third operand.
	MulAdd
	// SubMul is x - y, times the parameter and a third operand.
	SubMul
	// ExpSub is exp((x - y) times the parameter), flushed. That product must be below 88.
	ExpSub
	// Mask is x where y is not zero, else 0.
	Mask
	Sqrt
	// Round takes ties to even.
	Round
	Floor
	Sin
	Cos
	Atan
	Exp
	Log
	Abs
	Sign
	Logistic
	Tanh
	Softplus
	Elu
	Swish
	HardSwish
	Gelu
	GeluTanh
	// Flush gives 0 for magnitudes so small that their squares could be denormal.
	Flush
	// Quantize multiplies by its first parameter, clamps to the next two, rounds ties up, and multiplies by the last.
	Quantize
	// Clamp takes its bounds as parameters.
	Clamp
	// ActivationMask is x where y is strictly between the two parameters, else 0: the gradient of a clamp.
	ActivationMask
	// Leak multiplies x by the parameter where y is not positive.
	Leak
	// Blend weights x and y by its two parameters.
	Blend
	// LogisticGrad, TanhGrad and EluGrad take a gradient and the function's output.
	LogisticGrad
	TanhGrad
	EluGrad
	// SwishGrad, HardSwishGrad, GeluGrad and GeluTanhGrad take a gradient and the function's input.
	SwishGrad
	HardSwishGrad
	GeluGrad
	GeluTanhGrad
	// RouteAdd and Route are the gradient of a max pool. They take (dx, dy, input, maximum), and move dy to dx where
	// the input equals the maximum, leaving 0 in dy. RouteAdd adds to dx, and Route overwrites it.
	RouteAdd
	Route
	// SGD, Momentum and Adam take (weight, gradient, gradient, moments...). Their parameters are the factor
	// on the two gradients' sum, the factor on the weight, and minus the learning rate. Momentum adds its decay;
	// Adam adds 1 - beta1, 1 - beta2 and epsilon. A gradient that is tiny, huge or NaN counts as zero.
	SGD
	Momentum
	Adam
	// ScaledAdam multiplies each step by one more operand.
	ScaledAdam
	// ToInt32 gives the bits of an int32. It rounds towards zero and saturates, and takes NaN to 0.
	ToInt32
)

// Bounds that keep denormals out: the square of a larger gradient is normal, and so is a larger moment times a
// learning rate.
const (
	tinyGradient = 1e-18
	tinyMoment   = 1e-30
)

// hugeGradient is as large as Adam can square.
const hugeGradient = 1e18

// Params are an op's numbers.
type Params [6]float32

// Operand is a matrix for Map.
type Operand struct {
	Data   []float32
	Stride int
	// Splat says that the operand has one float a row, which stands for all its columns.
	Splat bool
}

const (
	maxOperands = 6
	// A map kernel's key is op*splatKeys, plus the number of the operand that is a splat.
	splatKeys = 3
)

type mapArgs struct {
	pointers            [maxOperands]*float32
	strides             [maxOperands]int
	rows, vectors, tail int
	params              Params
	// total is where an optimizer adds up the magnitudes of its gradients.
	total float32
}

// Map applies op to rows by columns elements. params may be nil for an op that has none.
// It returns false only if an optimizer's gradients are not finite, or are huge together.
func (s *ISA) Map(op MapOp, params *Params, rows, columns int, operands ...Operand) bool {
	if rows <= 0 || columns <= 0 {
		return true
	}
	args := mapArgs{rows: rows}
	if params != nil {
		args.params = *params
	}
	if s == &portable {
		return op.portable(&args.params, rows, columns, operands)
	}
	if op.isNarrow(rows, columns) {
		op.mapNarrow(rows, columns, operands)
		return true
	}
	for i := range operands {
		args.pointers[i], args.strides[i] = operands[i].address(rows, columns)
	}
	s = s.fitted(columns)
	args.vectors, args.tail = s.split(columns)
	s.runMap(op.key(operands), &args)
	return args.total < hugeGradient
}

// Call is a kernel whose arguments have been checked, and stay the same. One goroutine at a time may call it.
type Call func()

// PrepareMap returns a call of [ISA.Map].
func (s *ISA) PrepareMap(op MapOp, params Params, rows, columns int, operands ...Operand) Call {
	if s == &portable || min(rows, columns) <= 0 || op.isNarrow(rows, columns) {
		kept := slices.Clone(operands)
		return func() { s.Map(op, &params, rows, columns, kept...) }
	}
	args := mapArgs{rows: rows, params: params}
	for i := range operands {
		args.pointers[i], args.strides[i] = operands[i].address(rows, columns)
	}
	native, key := s.fitted(columns), op.key(operands)
	args.vectors, args.tail = native.split(columns)
	return func() { native.runMap(key, &args) }
}

// key picks the kernel for the operands.
func (op MapOp) key(operands []Operand) int {
	splat := 0
	for i := range operands {
		if !operands[i].Splat {
			continue
		}
		if i == 0 || i >= splatKeys || splat != 0 {
			panic("simd: only one of the first two inputs may be a splat")
		}
		splat = i
	}
	return int(op)*splatKeys + splat
}

// address is [Matrix.address] for an operand that may be a splat.
func (o *Operand) address(rows, columns int) (*float32, int) {
	if o.Splat {
		columns = 1
	}
	nonNegative(o.Stride)
	return first(o.Data, (rows-1)*o.Stride+columns), 4 * o.Stride
}

func (op MapOp) portable(params *Params, rows, columns int, operands []Operand) bool {
	var values [maxOperands]float32
	var total float32
	for row := range rows {
		for column := range columns {
			for i := range operands {
				values[i] = *operands[i].at(row, column)
			}
			if op >= SGD {
				total += float32(math.Abs(float64((values[1] + values[2]) * params[0])))
			}
			before := values
			op.apply(&values, params)
			for i := range operands {
				if i == 0 || math.Float32bits(values[i]) != math.Float32bits(before[i]) {
					*operands[i].at(row, column) = values[i]
				}
			}
		}
	}
	return total < hugeGradient
}

func (o *Operand) at(row, column int) *float32 {
	if o.Splat {
		column = 0
	}
	return &o.Data[row*o.Stride+column]
}

// apply updates one element of each operand.
func (op MapOp) apply(v *[maxOperands]float32, p *Params) {
	switch op {
	case MulAdd:
		v[0] = v[1]*v[2] + v[3]
	case SubMul:
		v[0] = (v[1] - v[2]) * p[0] * v[3]
	case RouteAdd, Route:
		v[0] = where(op == RouteAdd, v[0], 0)
		if v[2] == v[3] {
			v[0] += v[1]
			v[1] = 0
		}
	case SGD:
		v[0] = v[0]*p[1] + gradient(v, p)*p[2]
	case Momentum:
		v[3] = flush(gradient(v, p)+v[3]*p[3], tinyMoment)
		v[0] = v[0]*p[1] + v[3]*p[2]
	case Adam, ScaledAdam:
		g := gradient(v, p)
		v[3] = flush(v[3]+(g-v[3])*p[3], tinyMoment)
		v[4] = max(v[4]+(g*g-v[4])*p[4], tinyMoment)
		v[0] = v[0]*p[1] + v[3]/(float32(math.Sqrt(float64(v[4])))+p[5])*where(op == Adam, 1, v[5])*p[2]
	default:
		v[0] = op.value(v[1], v[2], p)
	}
}

// gradient is the one that an optimizer follows.
func gradient(v *[maxOperands]float32, p *Params) float32 {
	g := (v[1] + v[2]) * p[0]
	return masked(g, max(g, -g), Range{tinyGradient, hugeGradient})
}
