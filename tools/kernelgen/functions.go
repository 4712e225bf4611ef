package main

import "math"

// Functions on formulas. The transcendental ones are good to a few units in the last place.

func (f *formula) abs(x value) value { return f.do(bitAnd, x, f.bits(0x7fffffff)) }

func (f *formula) clamp(x, low, high value) value { return f.do(minimum, high, f.do(maximum, low, x)) }

// gate is x where y is strictly between the bounds, else 0.
func (f *formula) gate(x, y, low, high value) value {
	return f.choose(y, less, high, f.choose(low, less, y, x, zero), zero)
}

// flush zeroes magnitudes below the bound, and keeps NaN.
func (f *formula) flush(x value, bound float64) value {
	return f.choose(f.abs(x), less, f.number(bound), f.number(0), x)
}

// polynomial takes its coefficients from the constant term up.
func (f *formula) polynomial(x value, coefficients ...float64) value {
	last := len(coefficients) - 1
	sum := f.number(coefficients[last])
	for i := last - 1; i >= 0; i-- {
		sum = f.mulAdd(f.number(coefficients[i]), sum, x)
	}
	return sum
}

// exp gives 0 below -87, where the result would be denormal, and infinity from 88.4.
func (f *formula) exp(x value) value { return f.expFrom(x, -87) }

// expFrom gives 0 below least.
func (f *formula) expFrom(x value, least float64) value {
	return f.choose(x, less, f.number(least), f.number(0), f.boundedExp(x))
}

// boundedExp is 2^n * e^r with |r| <= ln(2)/2. It takes x to be at least -87.
func (f *formula) boundedExp(x value) value {
	// Adding 1.5 * 2^23 rounds to an integer, which lands in the low bits, with the exponent's bias on top.
	const round = 1.5*(1<<23) + 127
	const ln2High = 0.693359375 // few bits, so that n * ln2High is exact
	bounded := f.clamp(x, f.number(-87), f.number(88.9))
	rounded := f.mulAdd(f.number(round), bounded, f.number(math.Log2E))
	n := f.do(sub, rounded, f.number(round))
	r := f.mulAdd(f.mulAdd(bounded, n, f.number(-ln2High)), n, f.number(ln2High-math.Ln2))
	series := f.polynomial(r, 1, 0.9999997072, 0.4999914953, 0.166676362, 0.04189792934, 0.008290314633) // minimax, within 1e-7
	return f.do(mul, series, f.shift(rounded, 23))
}

// log1p is 2 * atanh(t / (2 + t)), by its series, for t from -0.3 to 1.
func (f *formula) log1p(t value) value {
	s := f.do(div, t, f.do(add, t, f.number(2)))
	return f.do(mul, s, f.polynomial(f.do(mul, s, s), 2, 2.0/3, 2.0/5, 2.0/7, 2.0/9, 2.0/11, 2.0/13))
}

// log splits x into 2^n * m with m between sqrt(1/2) and sqrt(2). Denormals count as zero.
func (f *formula) log(x value) value {
	n := f.shift(f.do(intSub, x, f.number(math.Sqrt2/2)), -23)
	m := f.do(intSub, x, f.shift(n, 23))
	result := f.mulAdd(f.log1p(f.do(sub, m, f.number(1))), f.do(toFloat, n), f.number(math.Ln2))
	result = f.choose(x, less, f.number(math.Inf(1)), result, x)
	result = f.choose(x, less, f.number(0x1p-126), f.number(math.Inf(-1)), result)
	return f.choose(x, less, f.number(0), f.bits(0x7fc00000), result)
}

func (f *formula) logistic(x value) value {
	one := f.number(1)
	return f.do(div, one, f.do(add, one, f.boundedExp(f.negate(x))))
}

// tanh is a minimax ratio of polynomials, within 2e-8 up to where it rounds to 1.
func (f *formula) tanh(x value) value {
	x = f.clamp(x, f.number(-10), f.number(10))
	square := f.do(mul, x, x)
	above := f.do(mul, x, f.polynomial(square, 1, 0.1338102678, 0.003495589471, 2.060910353e-05, 1.335468894e-08))
	below := f.polynomial(square, 1, 0.4671434238, 0.02587698736, 0.0003285636979, 7.776569959e-07)
	return f.clamp(f.do(div, above, below), f.number(-1), f.number(1))
}

// softplus is max(x, 0) + log(1 + e^-|x|), which cannot overflow.
func (f *formula) softplus(x value) value {
	rest := f.log1p(f.exp(f.negate(f.abs(x))))
	return f.do(add, f.do(maximum, f.number(0), x), rest)
}

func (f *formula) negate(x value) value { return f.do(sub, f.number(0), x) }

// round takes ties to even. Adding 2^23 leaves no bits for a fraction, and larger numbers have none.
func (f *formula) round(x value) value {
	size, whole := f.abs(x), f.number(1<<23)
	size = f.choose(size, less, whole, f.do(sub, f.do(add, size, whole), whole), size)
	return f.choose(x, less, f.number(0), f.negate(size), size)
}

func (f *formula) floor(x value) value {
	nearest := f.round(x)
	return f.do(sub, nearest, f.choose(x, less, nearest, f.number(1), zero))
}

// sine is sin(x + phase * pi): it takes off the nearest multiple of pi, in three parts, and flips the sign if that is odd.
func (f *formula) sine(x value, phase float64) value {
	const round, piHigh, piMiddle = 1.5 * (1 << 23), 3.140625, 0.0009675025939941406
	rounded := f.do(add, f.mulAdd(f.number(phase), x, f.number(1/math.Pi)), f.number(round))
	n := f.do(sub, f.do(sub, rounded, f.number(round)), f.number(phase))
	r := f.mulAdd(f.mulAdd(f.mulAdd(x, n, f.number(-piHigh)), n, f.number(-piMiddle)), n, f.number(piHigh+piMiddle-math.Pi))
	r = f.clamp(r, f.number(-2), f.number(2)) // past 10^7 the reduction fails, and the result must stay in range
	series := f.polynomial(f.do(mul, r, r), 1, -1.0/6, 1.0/120, -1.0/5040, 1.0/362880, -1.0/39916800, 1.0/6227020800)
	return f.do(intSub, f.do(mul, r, series), f.shift(rounded, 31))
}

// atan halves the angle twice, which leaves a tangent below 0.42 for the series.
func (f *formula) atan(x value) value {
	one := f.number(1)
	t := f.clamp(x, f.number(-1e18), f.number(1e18))
	for range 2 {
		t = f.do(div, t, f.do(add, one, f.do(sqrt, f.mulAdd(one, t, t))))
	}
	return f.do(mul, t, f.polynomial(f.do(mul, t, t), 4, -4.0/3, 4.0/5, -4.0/7, 4.0/9, -4.0/11, 4.0/13, -4.0/15))
}

func (f *formula) hardSigmoid(x value) value {
	return f.clamp(f.polynomial(x, 0.5, 1.0/6), f.number(0), f.number(1))
}

// normalTail gives the normal distribution's mass beyond |x|, within 1e-7 by formula 7.1.26 of Abramowitz and
// Stegun, and exp(-x^2 / 2).
func (f *formula) normalTail(x value) (tail, bell value) {
	bell = f.exp(f.do(mul, f.do(mul, x, x), f.number(-0.5)))
	t := f.do(div, f.number(1), f.polynomial(f.abs(x), 1, 0.3275911/math.Sqrt2))
	series := f.polynomial(t, 0.254829592/2, -0.284496736/2, 1.421413741/2, -1.453152027/2, 1.061405429/2)
	return f.do(mul, f.do(mul, t, series), bell), bell
}

// reflect takes the mass beyond |x| to that below x.
func (f *formula) reflect(tail, x value) value {
	return f.choose(x, less, f.number(0), tail, f.do(sub, f.number(1), tail))
}

func (f *formula) normal(x value) value {
	tail, _ := f.normalTail(x)
	return f.reflect(tail, x)
}

// The polynomial inside the tanh form of GELU, doubled to suit the logistic function.
const (
	geluLinear = 2 * math.Sqrt2 / math.SqrtPi
	geluCubic  = 0.044715 * geluLinear
)

func (f *formula) nearNormal(x value) value {
	return f.logistic(f.do(mul, x, f.polynomial(f.do(mul, x, x), geluLinear, geluCubic)))
}
