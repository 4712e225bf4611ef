package main

import "fmt"

// transform is one of the one-dimensional transforms of Winograd's F(4, 3), with its common terms shared.
// simd.Transform has the matrices.
type transform struct {
	name   string
	inputs int
	apply  func(f *formula, d []value) []value
}

// scaled is sum + factor * x.
func (f *formula) scaled(sum value, factor float64, x value) value {
	return f.mulAdd(sum, x, f.number(factor))
}

func (f *formula) butterfly(a, b value) (sum, difference value) {
	return f.do(add, a, b), f.do(sub, a, b)
}

var outputTransform = transform{"Output", 6, func(f *formula, d []value) []value {
	sum1, diff1 := f.butterfly(d[1], d[2])
	sum2, diff2 := f.butterfly(d[3], d[4])
	first, last := f.do(add, f.do(add, d[0], sum1), sum2), f.scaled(f.do(add, d[5], diff1), 8, diff2)
	return []value{first, f.scaled(diff1, 2, diff2), f.scaled(sum1, 4, sum2), last}
}}

var transforms = []transform{
	{"Input", 6, func(f *formula, d []value) []value {
		even, odd := f.do(sub, d[4], d[2]), f.do(sub, d[3], d[1])
		first, last := f.scaled(even, 4, f.do(sub, d[0], d[2])), f.scaled(f.do(sub, d[5], d[3]), -4, odd)
		second, third := f.butterfly(f.scaled(d[4], -4, d[2]), f.scaled(d[3], -4, d[1]))
		return []value{first, second, third, f.scaled(even, 2, odd), f.scaled(even, -2, odd), last}
	}},
	outputTransform,
	{"OutputGrad", 4, func(f *formula, d []value) []value {
		second, third := f.butterfly(f.do(add, d[0], d[2]), f.do(add, d[1], d[3]))
		even, odd := f.scaled(d[0], 4, d[2]), f.scaled(d[1], 4, d[3])
		return []value{d[0], second, third, f.scaled(even, 2, odd), f.scaled(even, -2, odd), d[3]}
	}},
	{"Filter", 3, func(f *formula, d []value) []value {
		ends, outer := f.do(mul, f.do(add, d[0], d[2]), f.number(-1.0/6)), f.do(mul, f.scaled(d[0], 4, d[2]), f.number(1.0/24))
		return []value{
			f.do(mul, d[0], f.number(1.0/4)), f.scaled(ends, -1.0/6, d[1]), f.scaled(ends, 1.0/6, d[1]),
			f.scaled(outer, 1.0/12, d[1]), f.scaled(outer, -1.0/12, d[1]), d[2],
		}
	}},
	{"FilterGrad", 6, func(f *formula, d []value) []value {
		sum1, diff1 := f.butterfly(d[1], d[2])
		sum2, diff2 := f.butterfly(d[3], d[4])
		inner := f.do(mul, sum1, f.number(-1.0/6))
		return []value{
			f.scaled(f.scaled(inner, 1.0/4, d[0]), 1.0/24, sum2),
			f.scaled(f.do(mul, diff1, f.number(-1.0/6)), 1.0/12, diff2),
			f.scaled(f.do(add, inner, d[5]), 1.0/6, sum2),
		}
	}},
}

func winogradKernels(target) []kernel {
	var kernels []kernel
	for _, t := range transforms {
		kernels = append(kernels, kernel{t.name, fmt.Sprintf("int(%s)", t.name), t.emitGrid})
	}
	for with, name := range []string{"Finish", "Finish_addend", "Finish_gate", "Finish_addend_gate"} {
		kernels = append(kernels, kernel{name, fmt.Sprint("finishKeys + ", with), func(m machine) {
			emitFinish(m, with&1 != 0, with&2 != 0)
		}})
	}
	return kernels
}

// lines is a transform that has loaded its source lines, and the registers that walk the destination's.
type lines struct {
	*formula
	results                             []value
	dst, srcIndex, dstIndex, line, left reg
	dstLine                             scalar
}

// winogradRegisters is the most that a transform needs at once.
const winogradRegisters = 11

func (t transform) begin(m machine) lines {
	l := lines{formula: newFormula(m), srcIndex: m.Reg(), dstIndex: m.Reg(), line: m.Reg(), left: m.Reg()}
	m.SetTail(m.Arg("tail"), l.left)
	l.dst = loaded(m, m.Arg("dst"))
	m.Set(l.srcIndex, imm(0))
	m.Set(l.dstIndex, imm(0))
	var sources []value
	for i := range t.inputs {
		sources = append(sources, l.load(loaded(m, m.Arg("src").plus(8*i)), l.srcIndex))
	}
	l.results = t.apply(l.formula, sources)
	l.then(func() { m.Set(l.line, l.dstIndex) })
	return l
}

func (l lines) put(x value) {
	l.store(l.dst, l.line, x)
	l.then(func() { l.m.AddTo(l.line, l.dstLine) })
}

// emitGrid transforms planes by rows of runs.
func (t transform) emitGrid(m machine) {
	l := t.begin(m)
	planes, rows := m.Reg(), m.Reg()
	l.dstLine = m.Hold(m.Arg("dstLine"))
	for _, result := range l.results {
		l.put(result)
	}
	l.hoist(winogradRegisters)
	srcSkip, dstSkip := m.Hold(m.Arg("srcRowSkip")), m.Hold(m.Arg("dstRowSkip"))
	repeat(m, planes, m.Arg("planes"), func() {
		repeat(m, rows, m.Arg("rows"), func() {
			l.sweep(1, l.left, l.srcIndex, l.dstIndex)
			m.AddTo(l.srcIndex, srcSkip)
			m.AddTo(l.dstIndex, dstSkip)
		})
		m.AddTo(l.srcIndex, m.Arg("srcPlaneSkip"))
		m.AddTo(l.dstIndex, m.Arg("dstPlaneSkip"))
	})
}

// emitFinish is the output transform of one run with the epilogue of a product. At the bottom of an
// image it stores fewer than four lines.
func emitFinish(m machine, addend, gate bool) {
	l := outputTransform.begin(m)
	bound := func(i int) value { return l.splat(m.Arg("bounds").plus(4 * i)) }
	floor, ceiling := bound(0), bound(1)
	beside := func(field string, used bool) (base reg) {
		if used {
			base = loaded(m, m.Arg(field))
		}
		return base
	}
	addends, gates := beside("addend", addend), beside("gate", gate)
	var low, high value
	if gate {
		low, high = bound(2), bound(3)
	}
	var done label
	l.then(func() { done = m.NewLabel("stored") })
	l.dstLine = m.Hold(m.Arg("dstLine"))
	end := m.Hold(m.Arg("dstEnd"))
	for _, x := range l.results {
		l.then(func() { m.JumpIf(l.line, atLeast, end, done) })
		if addend {
			x = l.do(add, x, l.load(addends, l.line))
		}
		x = l.clamp(x, floor, ceiling)
		if gate {
			x = l.gate(x, l.load(gates, l.line), low, high)
		}
		l.put(x)
	}
	l.then(func() { m.Place(done) })
	l.hoist(winogradRegisters)
	l.sweep(1, l.left, l.srcIndex, l.dstIndex)
}
