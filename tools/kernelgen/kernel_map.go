package main

import (
	"fmt"
	"math"
)

// mapping is what the body of a map kernel works with. Operand 0 is the result. See simd.MapOp for each meaning.
type mapping struct {
	*formula
	pointers []reg
	index    reg
	// splatOperand is the input that has one float a row, or 0 for none.
	splatOperand int
	// total is the register that count has taken, or noVec.
	total *vec
}

// in loads an operand.
func (k mapping) in(i int) value {
	if i > 0 && i == k.splatOperand {
		splat := k.splat(mem{base: k.pointers[i]})
		k.steps[splat].eachRow = true
		return splat
	}
	return k.load(k.pointers[i], k.index)
}

func (k mapping) out(i int, x value) { k.store(k.pointers[i], k.index, x) }
func (k mapping) param(i int) value  { return k.splat(k.m.Arg("params").plus(4 * i)) }

// mapOp is one simd.MapOp, by its name.
type mapOp struct {
	name     string
	operands int
	// splats lists the inputs that may be a splat. Each gets a kernel of its own.
	splats []int
	body   func(k mapping)
}

func unary(name string, function func(f *formula, x value) value) mapOp {
	return mapOp{name, 2, nil, func(k mapping) { k.out(0, function(k.formula, k.in(1))) }}
}

func binary(name string, op arithmetic) mapOp {
	return mapOp{name, 3, []int{1, 2}, func(k mapping) { k.out(0, k.do(op, k.in(1), k.in(2))) }}
}

func comparison(name string, cond condition) mapOp {
	return mapOp{name, 3, []int{1, 2}, func(k mapping) {
		k.out(0, k.choose(k.in(1), cond, k.in(2), k.number(1), zero))
	}}
}

// timesInput is x times a function of x.
func timesInput(name string, factor func(f *formula, x value) value) mapOp {
	return unary(name, func(f *formula, x value) value { return f.do(mul, x, factor(f, x)) })
}

// gradient is the first input times a function of the second.
func gradient(name string, slope func(f *formula, x value) value) mapOp {
	return mapOp{name, 3, nil, func(k mapping) {
		factor := slope(k.formula, k.in(2))
		k.out(0, k.do(mul, k.in(1), factor))
	}}
}

// routing moves its first input into the result where the other two are equal. Without adds, the result starts as zero.
func routing(name string, adds bool) mapOp {
	return mapOp{name, 4, nil, func(k mapping) {
		left := k.in(1)
		taken := k.choose(k.in(2), equal, k.in(3), left, zero)
		k.out(1, k.do(sub, left, taken))
		if adds {
			taken = k.do(add, k.in(0), taken)
		}
		k.out(0, taken)
	}}
}

var mapOps = []mapOp{
	{"Copy", 2, []int{1}, func(k mapping) { k.out(0, k.in(1)) }},
	binary("Add", add), binary("Sub", sub), binary("Mul", mul), binary("Div", div), binary("Max", maximum),
	binary("Min", minimum), comparison("Less", less), comparison("Equal", equal),
	{"Mask", 3, []int{1, 2}, func(k mapping) {
		k.out(0, k.choose(k.in(2), equal, k.number(0), k.number(0), k.in(1)))
	}},
	unary("Sqrt", func(f *formula, x value) value { return f.do(sqrt, x) }),
	unary("Round", (*formula).round), unary("Floor", (*formula).floor), unary("Atan", (*formula).atan),
	unary("Sin", func(f *formula, x value) value { return f.sine(x, 0) }),
	unary("Cos", func(f *formula, x value) value { return f.sine(x, 0.5) }),
	timesInput("Swish", (*formula).logistic), timesInput("HardSwish", (*formula).hardSigmoid),
	unary("Gelu", (*formula).gelu), timesInput("GeluTanh", (*formula).nearNormal),
	gradient("SwishGrad", func(f *formula, x value) value {
		s := f.logistic(x)
		return f.mulAdd(s, f.do(mul, x, s), f.do(sub, f.number(1), s))
	}),
	gradient("HardSwishGrad", func(f *formula, x value) value {
		return f.do(add, f.hardSigmoid(x), f.mask(f.do(mul, x, f.number(1.0/6)), x, f.number(-3), f.number(3)))
	}),
	gradient("GeluGrad", (*formula).geluSlope),
	gradient("GeluTanhGrad", func(f *formula, x value) value {
		s := f.nearNormal(x)
		slope := f.do(mul, x, f.polynomial(f.do(mul, x, x), geluLinear, 3*geluCubic))
		return f.mulAdd(s, f.do(mul, slope, s), f.do(sub, f.number(1), s))
	}),
	unary("Elu", func(f *formula, x value) value {
		return f.choose(x, less, f.number(0), f.do(sub, f.exp(x), f.number(1)), x)
	}),
	gradient("EluGrad", func(f *formula, y value) value {
		return f.do(minimum, f.number(1), f.do(add, y, f.number(1)))
	}),
	{"Quantize", 2, nil, func(k mapping) {
		level := k.clamp(k.do(mul, k.in(1), k.param(0)), k.param(1), k.param(2))
		k.out(0, k.do(mul, k.floor(k.do(add, level, k.number(0.5))), k.param(3)))
	}},
	{"MulAdd", 4, []int{1, 2}, func(k mapping) { k.out(0, k.mulAdd(k.in(3), k.in(1), k.in(2))) }},
	{"SubMul", 4, []int{1, 2}, func(k mapping) { k.out(0, k.do(mul, k.scaledDifference(), k.in(3))) }},
	{"ExpSub", 3, []int{1, 2}, func(k mapping) {
		x := k.do(mul, k.scaledDifference(), k.number(math.Log2E))
		k.out(0, k.choose(x, less, k.number(math.Log2(tinyGradient)), k.number(0), k.exp2(x)))
	}},
	{"Blend", 3, nil, func(k mapping) { k.out(0, k.mulAdd(k.do(mul, k.in(1), k.param(0)), k.in(2), k.param(1))) }},
	unary("Exp", (*formula).exp), unary("Log", (*formula).log), unary("Abs", (*formula).abs),
	unary("Logistic", (*formula).logistic), unary("Tanh", (*formula).tanh), unary("Softplus", (*formula).softplus),
	unary("Flush", func(f *formula, x value) value { return f.flush(x, tinyGradient) }),
	unary("Sign", func(f *formula, x value) value {
		return f.choose(x, less, f.number(0), f.number(-1), f.choose(f.number(0), less, x, f.number(1), zero))
	}),
	unary("ToInt32", func(f *formula, x value) value {
		x = f.do(maximum, f.choose(x, equal, x, x, zero), f.number(math.MinInt32))
		return f.choose(x, less, f.number(1<<31), f.do(toInt, x), f.bits(math.MaxInt32))
	}),
	{"Clamp", 2, nil, func(k mapping) { k.out(0, k.clamp(k.in(1), k.param(0), k.param(1))) }},
	{"ActivationMask", 3, nil, func(k mapping) {
		k.out(0, k.mask(k.in(1), k.in(2), k.param(0), k.param(1)))
	}},
	{"Leak", 3, nil, func(k mapping) {
		x := k.in(1)
		k.out(0, k.choose(k.number(0), less, k.in(2), x, k.do(mul, x, k.param(0))))
	}},
	gradient("LogisticGrad", func(f *formula, y value) value { return f.do(mul, y, f.do(sub, f.number(1), y)) }),
	gradient("TanhGrad", func(f *formula, y value) value { return f.do(sub, f.number(1), f.do(mul, y, y)) }),
	routing("RouteAdd", true), routing("Route", false),
	{"SGD", 3, nil, func(k mapping) { k.descend(k.gradient()) }},
	{"Momentum", 4, nil, func(k mapping) {
		velocity := k.flush(k.mulAdd(k.gradient(), k.in(3), k.param(3)), tinyMoment)
		k.out(3, velocity)
		k.descend(velocity)
	}},
	{"Adam", 5, nil, func(k mapping) { k.descend(k.adam()) }},
	{"ScaledAdam", 6, nil, func(k mapping) { k.descend(k.do(mul, k.adam(), k.in(5))) }},
}

// adam updates both moments, and returns the direction of the step.
func (k mapping) adam() value {
	g := k.gradient()
	first, second := k.in(3), k.in(4)
	first = k.flush(k.mulAdd(first, k.do(sub, g, first), k.param(3)), tinyMoment)
	second = k.do(maximum, k.number(tinyMoment), k.mulAdd(second, k.do(sub, k.do(mul, g, g), second), k.param(4)))
	k.out(3, first)
	k.out(4, second)
	return k.do(div, first, k.do(add, k.do(sqrt, second), k.param(5)))
}

// gradient is the gradient that an optimizer follows: the scaled sum of two shards, or 0 if that is unsound.
func (k mapping) gradient() value {
	g := k.do(mul, k.do(add, k.in(1), k.in(2)), k.param(0))
	size := k.abs(g)
	k.count(size)
	return k.mask(g, size, k.number(tinyGradient), k.number(hugeGradient))
}

// descend decays the weight, and moves it in a direction.
func (k mapping) descend(direction value) {
	k.out(0, k.mulAdd(k.do(mul, k.in(0), k.param(1)), direction, k.param(2)))
}

// As in package simd.
const (
	tinyGradient = 1e-18
	tinyMoment   = 1e-30
	hugeGradient = 1e18
)

func (k mapping) scaledDifference() value { return k.do(mul, k.do(sub, k.in(1), k.in(2)), k.param(0)) }

// count adds to the total that the kernel leaves in its arguments.
func (k mapping) count(x value) {
	total := k.m.Vec()
	k.m.Constant(total, 0)
	*k.total = total
	k.append(step{operands: []value{x}, emit: func(_ []vec, operands [][]vec, _ bool) {
		for _, term := range operands[0] {
			k.m.Do(add, total, total, term)
		}
	}})
}

func mapKernels(target) []kernel {
	var kernels []kernel
	for _, op := range mapOps {
		for _, splat := range append([]int{0}, op.splats...) {
			kernels = append(kernels, kernel{
				name: op.name + []string{"", "_splat1", "_splat2"}[splat],
				key:  fmt.Sprintf("int(%s)*splatKeys + %d", op.name, splat),
				emit: func(m machine) { op.emit(m, splat) },
			})
		}
	}
	return kernels
}

func (op mapOp) emit(m machine, splat int) {
	k := mapping{formula: newFormula(m), index: m.Reg(), splatOperand: splat, total: new(noVec)}
	rows, left := m.Reg(), m.Reg()
	m.SetTail(m.Arg("tail"), left)
	var strides []scalar
	for i := range op.operands {
		k.pointers = append(k.pointers, loaded(m, argAt(m, "pointers", i)))
	}
	for i := range op.operands {
		strides = append(strides, m.Hold(argAt(m, "strides", i)))
	}
	op.body(k)
	// Long chains need several vectors side by side to fill the pipelines. A step may load a few invariants.
	const mostUnrolled, loadedInvariants = 2, 3
	unroll := mostUnrolled
	for unroll > 1 && unroll*k.peak()+loadedInvariants > m.FreeVecs() {
		unroll /= 2
	}
	k.hoist(unroll*k.peak() + loadedInvariants)
	repeat(m, rows, m.Arg("rows"), func() {
		k.refresh()
		m.Set(k.index, imm(0))
		k.alongRow(unroll, left, k.index)
		for i, pointer := range k.pointers {
			m.AddTo(pointer, strides[i])
		}
	})
	if *k.total != noVec {
		m.StoreAcross(add, m.Arg("total"), *k.total)
	}
}
