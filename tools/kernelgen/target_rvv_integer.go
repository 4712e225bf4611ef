package main

// rvvInteger has no dot product. It widens the weights to int16, and multiplies them by one level from a general
// register into the int32 sums.
type rvvInteger struct {
	*rvv
	// levels has the registers that LoadValues takes turns with, and held says which one stands for a vector.
	levels []reg
	held   map[vec]reg
}

func newRVVInteger(e *emitter) machine {
	m := &rvvInteger{rvv: newRVV(e).(*rvv), held: map[vec]reg{}}
	for range 1 + e.target.loadsAhead {
		m.levels = append(m.levels, m.Reg())
	}
	return m
}

// narrow is the shape with an int16 for each lane, and narrowest that with a byte.
func (m *rvvInteger) narrow() shape    { return shape{imm(m.target.lanes), 16, "MF2"} }
func (m *rvvInteger) narrowest() shape { return shape{imm(m.target.lanes), 8, "MF4"} }

var quadShape = shape{imm(quadBytes), 8, "M1"}

func (m *rvvInteger) LoadQuad(dst vec, src mem)  { m.in(quadShape, "VLE8V", m.pointer(src), dst) }
func (m *rvvInteger) StoreQuad(dst mem, src vec) { m.in(quadShape, "VSE8V", src, m.pointer(dst)) }

func (m *rvvInteger) ZipQuads(unit int, low, high, a, b vec) { m.zip(unit, quadBytes, low, high, a, b) }

// Stager returns nil, as the activations are taken as they lie.
func (*rvvInteger) Stager() func(dst, src mem) { return nil }

func (m *rvvInteger) MulAddLoad(sums, factors []vec, others mem) {
	loadAndMulAdd(m, sums, factors, others)
}

// widen loads a byte for each lane of the vectors, and extends it to the shape's bits.
func (m *rvvInteger) widen(s shape, extend string, dst []vec, src mem) {
	m.each(dst, src, m.target.lanes, func(i int, at mem) {
		m.in(s, "VLE8V", at, rvvMask)
		m.in(s, extend, rvvMask, dst[i])
	})
}

func (m *rvvInteger) LoadWeights(dst []vec, src mem) { m.widen(m.narrow(), "VSEXTVF2", dst, src) }
func (m *rvvInteger) LoadRun(dst vec, src mem)       { m.widen(m.narrow(), "VZEXTVF2", []vec{dst}, src) }
func (m *rvvInteger) LoadBytes(dst []vec, src mem)   { m.widen(m.plain(), "VZEXTVF4", dst, src) }

func (m *rvvInteger) LoadValues(dst vec, base, index reg) {
	level := take(&m.levels)
	m.levels = append(m.levels, level)
	m.held[dst] = level
	m.emit("MOVBU", m.unindexed(m.At(base, index)), level)
}

func (m *rvvInteger) DotAdd(sums, weights []vec, values vec) {
	for i, sum := range sums {
		m.in(m.narrow(), "VWMACCVX", weights[i], m.held[values], sum)
	}
}

func (m *rvvInteger) DotAddRun(sums, weights []vec, run vec) {
	for i, sum := range sums {
		m.in(m.narrow(), "VWMACCVV", weights[i], run, sum)
	}
}

func (m *rvvInteger) SumLanes(vectors []vec) vec { return zipAndAdd(m, m.Zipper(), vectors) }

func (m *rvvInteger) StoreBytes(dst mem, src []vec) {
	for _, v := range src {
		m.vector("VMAXVX", rvvZero, v, v)
	}
	for _, s := range []shape{m.narrow(), m.narrowest()} {
		for _, v := range src {
			m.in(s, "VNCLIPUWI", imm(0), v, v)
		}
	}
	m.each(src, dst, m.target.lanes, func(i int, at mem) { m.in(m.narrowest(), "VSE8V", src[i], at) })
}

// LoadTable leaves the table in memory, where an indexed load reads it.
func (m *rvvInteger) LoadTable(at mem) func(v vec) {
	return func(v vec) { m.in(m.bytes(), "VLUXEI8V", at, v, v) }
}
