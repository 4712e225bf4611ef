package main

import "slices"

// armv7Integer multiplies as neonPlain does: eight bytes into int16, whose neighbours it adds to the sums.
type armv7Integer struct{ *armv7 }

func newARMv7Integer(e *emitter) machine {
	m := armv7Integer{newARMv7(e).(*armv7)}
	if !e.target.unfused {
		m.mulAdd = armFused
	}
	return m
}

func (m armv7Integer) LoadQuad(dst vec, src mem)              { m.Load([]vec{dst}, src, false) }
func (m armv7Integer) StoreQuad(dst mem, src vec)             { m.Store(dst, []vec{src}, false) }
func (m armv7Integer) SumLanes(vectors []vec) vec             { return zipAndAdd(m, m.Zipper(), vectors) }
func (m armv7Integer) Stager() func(dst, src mem)             { return signedStager(m) }
func (m armv7Integer) LoadRun(dst vec, src mem)               { m.LoadWeights([]vec{dst}, src) }
func (m armv7Integer) DotAddRun(sums, weights []vec, run vec) { m.DotAdd(sums, weights, run) }

func (m armv7Integer) MulAddLoad(sums, factors []vec, others mem) {
	loadAndMulAdd(m, sums, factors, others)
}

func (m armv7Integer) LoadWeights(dst []vec, src mem) {
	for i, v := range dst {
		m.move(armLoad, halves(v, 1), src.plus(8*i))
	}
}

func (m armv7Integer) LoadValues(dst vec, base, index reg) {
	m.move(armLoad, access{encoding{"1.16", 0xf4800c40}, half(dst, 0).name + "[]", half(dst, 0), 2}, m.At(base, index))
}

// DotAdd makes as many products at once as there are registers for, as an in-order core would wait for each.
func (m armv7Integer) DotAdd(sums, weights []vec, values vec) {
	for len(sums) > 0 {
		products := m.Vecs(min(len(sums), max(m.FreeVecs(), 1)))
		for i, product := range products {
			m.word(encoding{"vmull.s8", 0xf2800c00}, whole(product), half(weights[i], 0), half(values, 0))
		}
		for i, product := range products {
			m.word(encoding{"vpadal.s16", 0xf3b40640}, whole(sums[i]), whole(product))
		}
		m.Release(products...)
		sums, weights = sums[len(products):], weights[len(products):]
	}
}

// levelsOf accesses the four levels of one vector, or the eight of two, at the start of the first.
func levelsOf(pair []vec) access {
	if len(pair) == 1 {
		return oneLane(pair[0], 0)
	}
	return halves(pair[0], 1)
}

func (m armv7Integer) LoadBytes(dst []vec, src mem) {
	for pair := range slices.Chunk(dst, 2) {
		m.move(armLoad, levelsOf(pair), src)
		m.word(encoding{"vmovl.u8", 0xf3880a10}, whole(pair[0]), half(pair[0], 0))
		for i, v := range slices.Backward(pair) {
			m.word(encoding{"vmovl.u16", 0xf3900a10}, whole(v), half(pair[0], i))
		}
		src = src.plus(8)
	}
}

func (m armv7Integer) StoreBytes(dst mem, src []vec) {
	for pair := range slices.Chunk(src, 2) {
		for i, v := range pair {
			m.word(encoding{"vqmovn.s32", 0xf3b60280}, half(pair[0], i), whole(v))
		}
		m.word(encoding{"vqmovun.s16", 0xf3b20240}, half(pair[0], 0), whole(pair[0]))
		m.move(armStore, levelsOf(pair), dst)
		dst = dst.plus(8)
	}
}
