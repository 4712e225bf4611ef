package main

import (
	"fmt"
	"slices"
)

// neonInteger is the part of an integerMachine that both of NEON's share. Activations are staged as int8, since
// neither multiplies signed by unsigned bytes.
type neonInteger struct{ *neon }

func newNEONInteger(e *emitter) neonInteger { return neonInteger{newNEON(e).(*neon)} }

// instruction emits a word with the fields d, n and m, as far as there are vectors. text has a %d for each.
func (m neonInteger) instruction(base uint32, text string, vectors ...vec) {
	var numbers []any
	for i, v := range vectors {
		base |= uint32(v) << []int{0, 5, 16}[i]
		numbers = append(numbers, v)
	}
	m.emitWord(base, text, numbers...)
}

func (m neonInteger) LoadQuad(dst vec, src mem)  { m.Load([]vec{dst}, src, false) }
func (m neonInteger) StoreQuad(dst mem, src vec) { m.Store(dst, []vec{src}, false) }

func (m neonInteger) SumLanes(vectors []vec) vec { return zipAndAdd(m, m.Zipper(), vectors) }

func (m neonInteger) Stager() func(dst, src mem) { return signedStager(m) }

func (m neonInteger) LoadBytes(dst []vec, src mem) {
	for pair := range slices.Chunk(dst, 2) {
		m.emit([]string{1: "FMOVS", 2: "FMOVD"}[len(pair)], src, float(pair[0]))
		m.emit("VUXTL", lanes(pair[0], "B8"), lanes(pair[0], "H8"))
		if len(pair) == 2 {
			m.emit("VUXTL2", lanes(pair[0], "H8"), lanes(pair[1], "S4"))
		}
		m.emit("VUXTL", lanes(pair[0], "H4"), lanes(pair[0], "S4"))
		src = src.plus(8)
	}
}

func (m neonInteger) StoreBytes(dst mem, src []vec) {
	for pair := range slices.Chunk(src, 2) {
		m.instruction(0x0e614800, "sqxtn v%d.4h, v%d.4s", pair[0], pair[0])
		if len(pair) == 2 {
			m.instruction(0x4e614800, "sqxtn2 v%d.8h, v%d.4s", pair[0], pair[1])
		}
		m.instruction(0x2e212800, "sqxtun v%d.8b, v%d.8h", pair[0], pair[0])
		m.emit([]string{1: "FMOVS", 2: "FMOVD"}[len(pair)], float(pair[0]), dst)
		dst = dst.plus(8)
	}
}

func (m neonInteger) MulAddLoad(sums, factors []vec, others mem) {
	loadAndMulAdd(m, sums, factors, others)
}

func (m neonInteger) ZipQuads(unit int, low, high, a, b vec) {
	how := map[int]string{1: "B16", 2: "H8", 4: "S4"}[unit]
	m.emit("VZIP1", lanes(b, how), lanes(a, how), lanes(low, how))
	m.emit("VZIP2", lanes(b, how), lanes(a, how), lanes(high, how))
}

// LoadTable must be the first to take vectors, as each quarter of the table needs four that follow each other.
// TBX leaves a byte as it is where its index lies beyond the quarter.
func (m neonInteger) LoadTable(at mem) func(v vec) {
	table, indices, quarter := m.Vecs(16), m.Vec(), m.Vec()
	m.Load(table, at, false)
	m.Constant(quarter, 0x40404040)
	return func(v vec) {
		m.Move(indices, v)
		for start := 0; start < len(table); start += 4 {
			if start > 0 {
				m.emit("VSUB", lanes(quarter, "B16"), lanes(indices, "B16"), lanes(indices, "B16"))
			}
			text := fmt.Sprintf("tbx v%%d.16b, {v%%d.16b-v%d.16b}, v%%d.16b", table[start+3])
			m.instruction(0x4e007000, text, v, table[start], indices)
		}
	}
}

// neonDot has SDOT, as the Cortex-A55 and A76 do.
type neonDot struct{ neonInteger }

func newNEONDot(e *emitter) machine { return neonDot{newNEONInteger(e)} }

func (m neonDot) LoadWeights(dst []vec, src mem)      { m.Load(dst, src, false) }
func (m neonDot) LoadValues(dst vec, base, index reg) { m.Element(dst, base, index) }

func (m neonDot) DotAdd(sums, weights []vec, values vec) {
	for i, sum := range sums {
		m.instruction(0x4f80e000, "sdot v%d.4s, v%d.16b, v%d.4b[0]", sum, weights[i], values)
	}
}

func (m neonDot) LoadRun(dst vec, src mem) { m.LoadQuad(dst, src) }

func (m neonDot) DotAddRun(sums, weights []vec, run vec) {
	for i, sum := range sums {
		m.instruction(0x4e809400, "sdot v%d.4s, v%d.16b, v%d.16b", sum, weights[i], run)
	}
}

// neonPlain multiplies eight bytes into int16, and adds neighbouring products to the sums. The Cortex-A72 runs the two
// instructions in different pipelines, and all loads have 64 bits, as the A53 likes them.
type neonPlain struct{ neonInteger }

func newNEONPlain(e *emitter) machine { return neonPlain{newNEONInteger(e)} }

func (m neonPlain) LoadWeights(dst []vec, src mem) {
	for i, v := range dst {
		m.emit("FMOVD", indexed(src.plus(8*i)), float(v))
	}
}

func (m neonPlain) LoadValues(dst vec, base, index reg) {
	m.emit("VLD1R", m.At(base, index), "["+lanes(dst, "H4")+"]")
}

func (m neonPlain) LoadRun(dst vec, src mem)               { m.LoadWeights([]vec{dst}, src) }
func (m neonPlain) DotAddRun(sums, weights []vec, run vec) { m.DotAdd(sums, weights, run) }

// DotAdd makes all the products first, as an in-order core would wait for each.
func (m neonPlain) DotAdd(sums, weights []vec, values vec) {
	products := m.Vecs(len(sums))
	for i, product := range products {
		m.instruction(0x0e20c000, "smull v%d.8h, v%d.8b, v%d.8b", product, weights[i], values)
	}
	for i, product := range products {
		m.instruction(0x4e606800, "sadalp v%d.4s, v%d.8h", sums[i], product)
	}
	m.Release(products...)
}
