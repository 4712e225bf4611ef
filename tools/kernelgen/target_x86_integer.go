package main

import (
	"fmt"
	"slices"
)

// x86Integer is the part of an integerMachine that all of x86's share.
type x86Integer struct {
	machine
	x x86
}

func quad(v vec) string { return fmt.Sprint("X", int(v)) }

func (m x86Integer) LoadWeights(dst []vec, src mem)      { m.Load(dst, src, false) }
func (m x86Integer) LoadValues(dst vec, base, index reg) { m.Element(dst, base, index) }
func (m x86Integer) LoadRun(dst vec, src mem)            { m.Load([]vec{dst}, src, false) }
func (m x86Integer) LoadQuad(dst vec, src mem)           { m.x.emit("VMOVUPS", src, quad(dst)) }
func (m x86Integer) StoreQuad(dst mem, src vec)          { m.x.emit("VMOVUPS", quad(src), dst) }

// Stager returns nil, as VNNI takes activations as they lie.
func (x86Integer) Stager() func(dst, src mem) { return nil }

func (m x86Integer) LoadBytes(dst []vec, src mem) {
	for i, v := range dst {
		m.x.emit("VPMOVZXBD", src.plus(i*m.Target().lanes), m.x.name(v))
	}
}

func (m x86Integer) MulAddLoad(sums, factors []vec, others mem) {
	for i, sum := range sums {
		m.x.emit("VFMADD231PS", others.plus(i*m.Target().vectorBytes()), m.x.name(factors[i]), m.x.name(sum))
	}
}

func (m x86Integer) ZipQuads(unit int, low, high, a, b vec) {
	suffix := map[int]string{1: "BW", 2: "WD", 4: "DQ"}[unit]
	m.x.emit("VPUNPCKL"+suffix, quad(b), quad(a), quad(low))
	m.x.emit("VPUNPCKH"+suffix, quad(b), quad(a), quad(high))
}

// avx512VNNI has VPDPBUSD on 512 bits.
type avx512VNNI struct{ x86Integer }

func newAVX512VNNI(e *emitter) machine { return avx512VNNI{x86Integer{newAVX512(e), x86{e, "Z"}}} }

func (m avx512VNNI) DotAddRun(sums, weights []vec, run vec) { m.DotAdd(sums, weights, run) }

func (m avx512VNNI) DotAdd(sums, weights []vec, values vec) {
	for i, sum := range sums {
		m.x.emit("VPDPBUSD", m.x.name(weights[i]), m.x.name(values), m.x.name(sum))
	}
}

func (m avx512VNNI) SumLanes(vectors []vec) vec { return zipAndAdd(m, m.Zipper(), vectors) }

func (m avx512VNNI) StoreBytes(dst mem, src []vec) {
	for i, v := range src {
		m.x.emit("VPMAXSD.BCST", m.x.tables.symbol(0), m.x.name(v), m.x.name(v))
		m.x.emit("VPMOVUSDB", m.x.name(v), dst.plus(i*m.Target().lanes))
	}
}

// LoadTable needs VBMI. Each half of the table takes seven bits of an index, and its top bit picks between them.
func (m avx512VNNI) LoadTable(at mem) func(v vec) {
	table, upper := m.Vecs(4), m.Vec()
	m.Load(table, at, false)
	name := m.x.name
	return func(v vec) {
		m.x.emit("VPMOVB2M", name(v), "K2")
		m.Move(upper, v)
		m.x.emit("VPERMI2B", name(table[1]), name(table[0]), name(v))
		m.x.emit("VPERMI2B", name(table[3]), name(table[2]), name(upper))
		m.x.emit("VMOVDQU8", name(upper), "K2", name(v))
	}
}

// ymmInteger is what the two targets of 256 bits share.
type ymmInteger struct{ x86Integer }

func newYMMInteger(e *emitter) ymmInteger { return ymmInteger{x86Integer{newAVX2(e), x86{e, "Y"}}} }

// SumLanes works within each half of the vectors, where shuffles are fast, and adds the halves last.
func (m ymmInteger) SumLanes(vectors []vec) vec {
	zipHalves := func(low, high, a, b vec) {
		m.x.emit("VPUNPCKLDQ", m.x.name(b), m.x.name(a), m.x.name(low))
		m.x.emit("VPUNPCKHDQ", m.x.name(b), m.x.name(a), m.x.name(high))
	}
	first, second := zipAndAdd(m, zipHalves, vectors[:4]), zipAndAdd(m, zipHalves, vectors[4:])
	crossed := m.Vec()
	m.x.emit("VPERM2I128", imm(0x21), m.x.name(second), m.x.name(first), m.x.name(crossed))
	m.x.emit("VPBLENDD", imm(0xf0), m.x.name(second), m.x.name(first), m.x.name(first))
	m.Do(intAdd, first, first, crossed)
	m.Release(second, crossed)
	return first
}

// StoreBytes packs two vectors at a time. The packs work within each half, so the quarters are put in order last.
func (m ymmInteger) StoreBytes(dst mem, src []vec) {
	const middleSwapped = imm(0xd8)
	upper := m.Vec()
	for pair := range slices.Chunk(src, 2) {
		first, last := pair[0], pair[len(pair)-1]
		m.x.emit("VPACKSSDW", m.x.name(last), m.x.name(first), m.x.name(first))
		m.x.emit("VEXTRACTI128", imm(1), m.x.name(first), quad(upper))
		m.x.emit("VPACKUSWB", quad(upper), quad(first), quad(first))
		m.x.emit("VPSHUFD", middleSwapped, quad(first), quad(first))
		if len(pair) == 2 {
			m.StoreQuad(dst, first)
		} else {
			m.x.emit("VMOVQ", quad(first), dst)
		}
		dst = dst.plus(quadBytes)
	}
	m.Release(upper)
}

// avxVNNI has VPDPBUSD on 256 bits.
type avxVNNI struct{ ymmInteger }

func newAVXVNNI(e *emitter) machine { return avxVNNI{newYMMInteger(e)} }

func (m avxVNNI) DotAddRun(sums, weights []vec, run vec) { m.DotAdd(sums, weights, run) }

// DotAdd emits bytes, as Go's assembler has only the encoding that needs AVX-512. A VEX prefix holds register numbers
// inverted.
func (m avxVNNI) DotAdd(sums, weights []vec, values vec) {
	const vex, map0F38, wide66, opcode, registers = 0xc4, 0x02, 0x05, 0x50, 0xc0
	for i, sum := range sums {
		dst, unsigned, signed := int(sum), int(values), int(weights[i])
		extensions := (^dst>>3&1)<<7 | 1<<6 | (^signed>>3&1)<<5
		prefix := vex | (extensions|map0F38)<<8 | ((^unsigned&15)<<3|wide66)<<16
		text := fmt.Sprintf("vpdpbusd ymm%d, ymm%d, ymm%d", dst, unsigned, signed)
		m.x.emit("LONG", fmt.Sprintf("$0x%02x%06x; BYTE $0x%02x // %s",
			opcode, prefix, registers|dst&7<<3|signed&7, text))
	}
}

// avx2Integer multiplies pairs of int16. VPMADDUBSW would take bytes, but its sums saturate.
type avx2Integer struct{ ymmInteger }

func newAVX2Integer(e *emitter) machine { return avx2Integer{newYMMInteger(e)} }

func (m avx2Integer) LoadWeights(dst []vec, src mem) {
	for i, v := range dst {
		m.x.emit("VPMOVSXBW", src.plus(i*quadBytes), m.x.name(v))
	}
}

func (m avx2Integer) DotAddRun(sums, weights []vec, run vec) { m.DotAdd(sums, weights, run) }

func (m avx2Integer) DotAdd(sums, weights []vec, values vec) {
	products := m.Vec()
	for i, sum := range sums {
		m.x.emit("VPMADDWD", m.x.name(weights[i]), m.x.name(values), m.x.name(products))
		m.x.emit("VPADDD", m.x.name(products), m.x.name(sum), m.x.name(sum))
	}
	m.Release(products)
}

func (m avx2Integer) Stager() func(dst, src mem) {
	wide := m.Vecs(1)
	return func(dst, src mem) {
		m.x.emit("VPMOVZXBW", src, m.x.name(wide[0]))
		m.Store(dst, wide, false)
	}
}
