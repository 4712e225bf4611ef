package main

import "math"

// Functions on formulas. The transcendental ones are good to a few units in the last place.

func (f *formula) abs(x value) value { return f.do(bitAnd, x, f.bits(0x7fffffff)) }

func (f *formula) clamp(x, low, high value) value { return f.do(minimum, high, f.do(maximum, low, x)) }

// mask is x where y is strictly between the bounds, else 0.
func (f *formula) mask(x, y, low, high value) value {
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
func (f *formula) exp(x value) value {
	return f.choose(x, less, f.number(-87), f.number(0), f.boundedExp(x))
}

// boundedExp is 2^n * e^r with |r| <= ln(2)/2. It takes x to be at least -87.
func (f *formula) boundedExp(x value) value {
	const ln2High = 0.693359375 // few bits, so that n * ln2High is exact
	bounded := f.clamp(x, f.number(-87), f.number(88.9))
	rounded := f.mulAdd(f.number(toExponent), bounded, f.number(math.Log2E))
	n := f.do(sub, rounded, f.number(toExponent))
	r := f.mulAdd(f.mulAdd(bounded, n, f.number(-ln2High)), n, f.number(ln2High-math.Ln2))
	return f.power(rounded, r, 1)
}

// exp2 is 2^x, for x from -126 to 127.
func (f *formula) exp2(x value) value {
	rounded := f.do(add, x, f.number(toExponent))
	return f.power(rounded, f.do(sub, x, f.do(sub, rounded, f.number(toExponent))), math.Ln2)
}

// Adding toExponent rounds to an integer, which lands in the low bits, with the exponent's bias on top.
const toExponent = 1.5*(1<<23) + 127

// power is 2^n * e^(unit * r), where rounded is n plus toExponent. The polynomial is minimax, within 1e-7 up to
// ln(2)/2.
func (f *formula) power(rounded, r value, unit float64) value {
	coefficients := []float64{1, 0.9999997072, 0.4999914953, 0.166676362, 0.04189792934, 0.008290314633}
	for i := range coefficients {
		coefficients[i] *= math.Pow(unit, float64(i))
	}
	return f.do(mul, f.polynomial(r, coefficients...), f.shift(rounded, 23))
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

// sine is sin(x + phase * pi). It takes off the nearest multiple of pi, in three parts, and flips the sign if that
// multiple is odd.
func (f *formula) sine(x value, phase float64) value {
	const round, piHigh, piMiddle = 1.5 * (1 << 23), 3.140625, 0.0009675025939941406
	rounded := f.do(add, f.mulAdd(f.number(phase), x, f.number(1/math.Pi)), f.number(round))
	n := f.do(sub, f.do(sub, rounded, f.number(round)), f.number(phase))
	r := f.mulAdd(x, n, f.number(-piHigh))
	r = f.mulAdd(r, n, f.number(-piMiddle))
	r = f.mulAdd(r, n, f.number(piHigh+piMiddle-math.Pi))
	r = f.clamp(r, f.number(-2), f.number(2)) // past 10^7 the reduction fails, and the result must stay in range
	square := f.do(mul, r, r)
	series := f.polynomial(square, 1, -1.0/6, 1.0/120, -1.0/5040, 1.0/362880, -1.0/39916800, 1.0/6227020800)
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

// geluReach is where the normal distribution's tail falls to 1e-9.
const geluReach = 6

// gelu is max(x, 0) less |x| times the normal distribution's mass beyond it. That mass's logarithm is a minimax
// polynomial, which leaves an error within 2e-7.
func (f *formula) gelu(x value) value {
	size := f.do(minimum, f.number(geluReach), f.abs(x))
	tail := f.exp2(f.polynomial(size, -0.9999995463, -1.151128872, -0.4590139159, -0.05307060232, 0.007854056053,
		-0.0006992655521, 2.504884814e-05))
	return f.do(sub, f.do(maximum, f.number(0), x), f.do(mul, size, tail))
}

// geluSlope is, at -|x|, exp(-x^2 / 2) times a minimax polynomial, within 4e-7. At |x| it is 1 less that.
func (f *formula) geluSlope(x value) value {
	size := f.do(minimum, f.number(geluReach), f.abs(x))
	bell := f.exp2(f.do(mul, f.do(mul, size, size), f.number(-math.Log2E/2)))
	below := f.do(mul, bell, f.polynomial(size, 0.4999996229, -0.797857005, 0.2496686595, -0.1314402297,
		0.05885160552, -0.0215469008, 0.005968242033, -0.001128540958, 0.0001261536485, -6.167868914e-06))
	return f.choose(x, less, f.number(0), below, f.do(sub, f.number(1), below))
}

// The polynomial inside the tanh form of GELU, doubled to suit the logistic function.
const (
	geluLinear = 2 * math.Sqrt2 / math.SqrtPi
	geluCubic  = 0.044715 * geluLinear
)

func (f *formula) nearNormal(x value) value {
	return f.logistic(f.do(mul, x, f.polynomial(f.do(mul, x, x), geluLinear, geluCubic)))
}
