package main

import (
	"fmt"
	"math"
)

// integerElementwiseKernels go through rows of whole vectors. Package quantized has the formula of each.
func integerElementwiseKernels(t target) []kernel {
	kernels := []kernel{
		integerKernel("quantize", "quantizeKey", quantize),
		integerKernel("dequantize", "dequantizeKey", dequantize),
		integerKernel("bilinear", "bilinearKey", bilinear),
		integerKernel("maximum", "maximumKey", pairwise(byteMax)),
		integerKernel("multiply", "multiplyKey", pairwise(mul)),
		integerKernel("extent", "extentKey", extent),
	}
	for width := 1; width <= maxDepthwiseWidth; width++ {
		kernels = append(kernels, integerKernel(
			fmt.Sprint("dequantize_", width*t.lanes), fmt.Sprintf("dequantizeImageKey + %d", width),
			dequantizeImage(width),
		))
	}
	if t.dot.staging != stagedUnsigned {
		kernels = append(kernels, integerKernel("stage", "stageKey", stage))
	}
	if _, looksUp := t.machine(&emitter{target: t}).(tableMachine); looksUp {
		kernels = append(kernels, integerKernel("lookUp", "lookUpKey", lookUp))
	}
	return kernels
}

// cursor is a pointer that moves by elementBytes for each element.
type cursor struct {
	reg
	elementBytes int
}

func newCursor(m machine, field string, elementBytes int) cursor {
	return cursor{loaded(m, m.Arg(field)), elementBytes}
}

func (c cursor) here() mem { return mem{base: c.reg} }

// levels is the address of a cursor that takes four levels for an element.
func (c cursor) levels() mem { return mem{base: c.reg, unaligned: true} }

// eachVector runs body on the argument's count of elements, as many vectors at a time as it is given the number of.
func eachVector(m machine, cursors []cursor, body func(vectors int)) {
	left := loaded(m, m.Arg("count"))
	for _, vectors := range []int{4, 1} {
		elements := vectors * m.Target().lanes
		consume(m, left, elements, func() {
			body(vectors)
			for _, c := range cursors {
				m.AddTo(c.reg, imm(elements*c.elementBytes))
			}
		})
	}
}

// parameters loads the first count of the argument's numbers.
func parameters(m machine, count int) []vec {
	var vectors []vec
	for i := range count {
		vectors = append(vectors, splatted(m, m.Arg("parameters").plus(4*i)))
	}
	return vectors
}

// clampLevel limits a level. NaN ends as some level.
func clampLevel(m machine, v, low, high vec) {
	m.Do(maximum, v, v, low)
	m.Do(minimum, v, v, high)
}

func quantize(m integerMachine) {
	dst, src := newCursor(m, "dst", 1), newCursor(m, "a", 4)
	p := parameters(m, 4)
	factor, offset, low, high := p[0], p[1], p[2], p[3]
	eachVector(m, []cursor{dst, src}, func(vectors int) {
		values := m.Vecs(vectors)
		m.Load(values, src.here(), false)
		for _, v := range values {
			m.Do(mul, v, v, factor)
			m.Do(add, v, v, offset)
			clampLevel(m, v, low, high)
		}
		storeLevels(m, dst.here(), values)
		m.Release(values...)
	})
}

// dequantizeVectors writes the real values of that many vectors of levels. p has the scale and the zero point.
func dequantizeVectors(m integerMachine, dst, src mem, vectors int, p []vec) {
	values := m.Vecs(vectors)
	m.LoadBytes(values, src)
	for _, v := range values {
		m.Do(toFloat, v, v, noVec)
		m.Do(sub, v, v, p[1])
		m.Do(mul, v, v, p[0])
	}
	m.Store(dst, values, false)
	m.Release(values...)
}

func dequantize(m integerMachine) {
	dst, src := newCursor(m, "dst", 4), newCursor(m, "a", 1)
	p := parameters(m, 2)
	eachVector(m, []cursor{dst, src}, func(vectors int) { dequantizeVectors(m, dst.here(), src.here(), vectors, p) })
}

// dequantizeImage returns the kernel that takes width vectors from each pixel of an image, and packs them together.
func dequantizeImage(width int) func(m integerMachine) {
	return func(m integerMachine) {
		dstRow, srcRow := loaded(m, m.Arg("dst")), loaded(m, m.Arg("a"))
		dst, src := m.Reg(), m.Reg()
		rows, pixels := m.Reg(), m.Reg()
		pixelStride := m.Hold(m.Arg("pixelStride"))
		p := parameters(m, 2)
		repeat(m, rows, m.Arg("rows"), func() {
			m.Set(dst, dstRow)
			m.Set(src, srcRow)
			repeat(m, pixels, m.Arg("count"), func() {
				dequantizeVectors(m, mem{base: dst}, mem{base: src}, width, p)
				m.AddTo(dst, imm(width*m.Target().vectorBytes()))
				m.AddTo(src, pixelStride)
			})
			m.AddTo(dstRow, m.Arg("dstStride"))
			m.AddTo(srcRow, m.Arg("srcStride"))
		})
	}
}

func bilinear(m integerMachine) {
	dst, a, b := newCursor(m, "dst", 1), newCursor(m, "a", 1), newCursor(m, "b", 1)
	p := parameters(m, 6)
	ofBoth, ofA, ofB, offset, low, high := p[0], p[1], p[2], p[3], p[4], p[5]
	eachVector(m, []cursor{dst, a, b}, func(vectors int) {
		xs, ys := m.Vecs(vectors), m.Vecs(vectors)
		m.LoadBytes(xs, a.here())
		m.LoadBytes(ys, b.here())
		for i, x := range xs {
			y, slope, result := ys[i], m.Vec(), m.Vec()
			m.Do(toFloat, x, x, noVec)
			m.Do(toFloat, y, y, noVec)
			m.Move(slope, ofB)
			m.MulAdd(slope, x, ofBoth)
			m.Move(result, offset)
			m.MulAdd(result, x, ofA)
			m.MulAdd(result, y, slope)
			clampLevel(m, result, low, high)
			m.Release(x, y, slope)
			xs[i] = result
		}
		storeLevels(m, dst.here(), xs)
		m.Release(xs...)
	})
}

// pairwise returns the kernel of one operation, whose count is of whole lanes.
func pairwise(op arithmetic) func(m integerMachine) {
	return func(m integerMachine) {
		dst, a, b := newCursor(m, "dst", 4), newCursor(m, "a", 4), newCursor(m, "b", 4)
		at := cursor.here
		if op == byteMax {
			at = cursor.levels
		}
		eachVector(m, []cursor{dst, a, b}, func(vectors int) {
			xs, ys := m.Vecs(vectors), m.Vecs(vectors)
			m.Load(xs, at(a), false)
			m.Load(ys, at(b), false)
			for i, x := range xs {
				m.Do(op, x, x, ys[i])
			}
			m.Store(at(dst), xs, false)
			m.Release(xs...)
			m.Release(ys...)
		})
	}
}

// lookUp takes a count of whole lanes.
func lookUp(m integerMachine) {
	dst, src := newCursor(m, "dst", 4), newCursor(m, "a", 4)
	replace := m.(tableMachine).LoadTable(mem{base: loaded(m, m.Arg("b"))})
	eachVector(m, []cursor{dst, src}, func(vectors int) {
		levels := m.Vecs(vectors)
		m.Load(levels, src.levels(), false)
		for _, v := range levels {
			replace(v)
		}
		m.Store(dst.levels(), levels, false)
		m.Release(levels...)
	})
}

// extent leaves in the parameters the highest value, the highest of the negated values, and a sum that is NaN if any
// value is not finite. Each starts from zero.
func extent(m integerMachine) {
	src := newCursor(m, "a", 4)
	highs, lows, poisons := m.Vecs(2), m.Vecs(2), m.Vecs(2)
	zero := m.Vec()
	for _, v := range []vec{highs[0], highs[1], lows[0], lows[1], poisons[0], poisons[1], zero} {
		m.Constant(v, 0)
	}
	eachVector(m, []cursor{src}, func(vectors int) {
		values := m.Vecs(vectors)
		m.Load(values, src.here(), false)
		for i, v := range values {
			m.Do(maximum, highs[i%2], highs[i%2], v)
			m.Do(minimum, lows[i%2], lows[i%2], v)
			m.MulAdd(poisons[i%2], v, zero)
		}
		m.Release(values...)
	})
	minusOne := m.Vec()
	m.Constant(minusOne, math.Float32bits(-1))
	for _, low := range lows {
		m.Do(mul, low, low, minusOne)
	}
	for i, result := range []struct {
		op   arithmetic
		pair []vec
	}{{maximum, highs}, {maximum, lows}, {add, poisons}} {
		m.Do(result.op, result.pair[0], result.pair[0], result.pair[1])
		m.StoreAcross(result.op, m.Arg("parameters").plus(4*i), result.pair[0])
	}
}

// stage takes a count that is a multiple of quadBytes.
func stage(m integerMachine) {
	valueBytes := m.Target().dot.staging.valueBytes()
	dst, src := newCursor(m, "dst", valueBytes), newCursor(m, "a", 1)
	left := loaded(m, m.Arg("count"))
	stageQuad := m.Stager()
	for _, quads := range []int{4, 1} {
		consume(m, left, quads*quadBytes, func() {
			for i := range quads {
				stageQuad(dst.here().plus(i*quadBytes*valueBytes), src.here().plus(i*quadBytes))
			}
			m.AddTo(dst.reg, imm(quads*quadBytes*valueBytes))
			m.AddTo(src.reg, imm(quads*quadBytes))
		})
	}
}
