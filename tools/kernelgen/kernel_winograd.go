package main

import (
	"fmt"
	"math"
	"slices"
)

// transform is one of the one-dimensional transforms of Winograd's algorithm, with its common terms shared.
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

// Each pair of points, 1 and -1 or 2 and -2, shares its even and its odd terms. The filter's are scaled.
var (
	pairPoints = [2]float64{1, 2}
	plain      = [3]float64{1, 1, 1}
	// filterScales is for the point 0, and then each pair.
	filterScales = [3]float64{1.0 / 4, -1.0 / 6, 1.0 / 24}
)

// term adds factor * x to sum, which may be zero, with no more instructions than that takes.
func (f *formula) term(sum value, factor float64, x value) value {
	switch {
	case sum == zero && factor == 1:
		return x
	case sum == zero:
		return f.do(mul, x, f.number(factor))
	case factor == 1:
		return f.do(add, sum, x)
	}
	return f.scaled(sum, factor, x)
}

// evaluation takes count coefficients of a polynomial to its six values.
func evaluation(name string, count int, scales [3]float64) transform {
	return transform{name, count, func(f *formula, d []value) []value {
		values := []value{f.term(zero, scales[0], d[0])}
		for pair, point := range pairPoints {
			parts := [2]value{zero, zero}
			for power, coefficient := range d {
				factor := scales[1+pair] * math.Pow(point, float64(power))
				parts[power%2] = f.term(parts[power%2], factor, coefficient)
			}
			plus, minus := f.butterfly(parts[0], parts[1])
			values = append(values, plus, minus)
		}
		return append(values, d[count-1])
	}}
}

// transposedEvaluation takes six values to count.
func transposedEvaluation(name string, count int, scales [3]float64) transform {
	return transform{name, 6, func(f *formula, d []value) []value {
		var parts [2][2]value
		for pair := range parts {
			parts[pair][0], parts[pair][1] = f.butterfly(d[1+2*pair], d[2+2*pair])
		}
		results := slices.Repeat([]value{zero}, count)
		results[0] = f.term(zero, scales[0], d[0])
		results[count-1] = d[5]
		for power := range results {
			for pair, point := range pairPoints {
				factor := scales[1+pair] * math.Pow(point, float64(power))
				results[power] = f.term(results[power], factor, parts[pair][power%2])
			}
		}
		return results
	}}
}

var inputTransform = transform{"Input", 6, func(f *formula, d []value) []value {
	even, odd := f.do(sub, d[4], d[2]), f.do(sub, d[3], d[1])
	first := f.scaled(even, 4, f.do(sub, d[0], d[2]))
	last := f.scaled(f.do(sub, d[5], d[3]), -4, odd)
	second, third := f.butterfly(f.scaled(d[4], -4, d[2]), f.scaled(d[3], -4, d[1]))
	return []value{first, second, third, f.scaled(even, 2, odd), f.scaled(even, -2, odd), last}
}}

func winogradKernels(target) []kernel {
	transforms := []transform{inputTransform}
	var kernels []kernel
	for _, taps := range []int{3, 5} {
		named := func(name string) string { return fmt.Sprint(name, taps) }
		output := transposedEvaluation(named("Output"), 7-taps, plain)
		transforms = append(transforms,
			output,
			evaluation(named("OutputGrad"), 7-taps, plain),
			evaluation(named("Filter"), taps, filterScales),
			transposedEvaluation(named("FilterGrad"), taps, filterScales))
		for with, ending := range []string{"", "_residual", "_mask", "_residual_mask"} {
			kernels = append(kernels, kernel{
				name: output.name + "_epilogue" + ending,
				key:  fmt.Sprintf("int(%s) + %d*epilogueKeys", output.name, 1+with),
				emit: func(m machine) { output.emitWithEpilogue(m, with&1 != 0, with&2 != 0) },
			})
		}
	}
	for _, t := range transforms {
		kernels = append(kernels, kernel{name: t.name, key: fmt.Sprintf("int(%s)", t.name), emit: t.emitGrid})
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
		sources = append(sources, l.load(loaded(m, argAt(m, "src", i)), l.srcIndex))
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
			l.alongRow(1, l.left, l.srcIndex, l.dstIndex)
			m.AddTo(l.srcIndex, srcSkip)
			m.AddTo(l.dstIndex, dstSkip)
		})
		m.AddTo(l.srcIndex, m.Arg("srcPlaneSkip"))
		m.AddTo(l.dstIndex, m.Arg("dstPlaneSkip"))
	})
}

// emitWithEpilogue is an output transform of one run, with the epilogue of a GEMM. At the bottom of an image it
// stores fewer lines.
func (t transform) emitWithEpilogue(m machine, residual, mask bool) {
	l := t.begin(m)
	bound := func(i int) value { return l.splat(m.Arg("bounds").plus(4 * i)) }
	floor, ceiling := bound(0), bound(1)
	beside := func(field string, used bool) (base reg) {
		if used {
			base = loaded(m, m.Arg(field))
		}
		return base
	}
	residuals, masks := beside("residual", residual), beside("mask", mask)
	var low, high value
	if mask {
		low, high = bound(2), bound(3)
	}
	var done label
	l.then(func() { done = m.NewLabel("stored") })
	l.dstLine = m.Hold(m.Arg("dstLine"))
	end := m.Hold(m.Arg("dstEnd"))
	for _, x := range l.results {
		l.then(func() { m.JumpIf(l.line, atLeast, end, done) })
		if residual {
			x = l.do(add, x, l.load(residuals, l.line))
		}
		x = l.clamp(x, floor, ceiling)
		if mask {
			x = l.mask(x, l.load(masks, l.line), low, high)
		}
		l.put(x)
	}
	l.then(func() { m.Place(done) })
	l.hoist(winogradRegisters)
	l.alongRow(1, l.left, l.srcIndex, l.dstIndex)
}
