package main

import "fmt"

// neonInOrder loads vectors in halves, the upper one through a general register. A whole load would hold up an in-order
// core's multiplications, and these parts fit between them.
type neonInOrder struct {
	*neon
	// carried counts the general registers that have been borrowed to carry such a part.
	carried int
}

func newNEONInOrder(e *emitter) machine { return &neonInOrder{neon: newNEON(e).(*neon)} }

// carrier returns the free general registers in turn, so that neighbouring loads do not depend on each other.
func (m *neonInOrder) carrier() reg {
	free := append([]reg{neonScratch}, m.regs...)
	m.carried++
	return free[m.carried%len(free)]
}

// insert moves 4 or 8 bytes of a general register to the given element of that size.
func (m *neonInOrder) insert(dst vec, bytes, element int, src reg) {
	word := 0x4e001c00 | uint32(bytes+2*bytes*element)<<16 | src.number()<<5 | uint32(dst)
	text := map[int]string{4: "ins v%d.s[%d], w%d", 8: "ins v%d.d[%d], x%d"}[bytes]
	m.emitWord(word, text, dst, element, src.number())
}

func (m *neonInOrder) LoadInHalves(dst vec, src mem) {
	upper := m.carrier()
	m.emit("FMOVD", src, float(dst))
	m.Set(upper, src.plus(8))
	m.insert(dst, 8, 1, upper)
}

func (m *neonInOrder) LoadAndStep(dst vec, at, step reg) {
	upper := m.carrier()
	m.Set(upper, mem{base: at, offset: 8})
	m.emit("VLD1.P", indexed(mem{base: at, index: step}), "["+lanes(dst, "S2")+"]")
	m.insert(dst, 8, 1, upper)
}

func (m *neonInOrder) LoadElements(dst vec, bases []reg, index reg) {
	carry := func(lane int) reg {
		r := m.carrier()
		m.emit("MOVWU", indexed(mem{base: bases[lane], index: index}), r)
		return r
	}
	m.Element(dst, bases[0], index)
	for lane := 1; lane < len(bases); lane++ {
		low := carry(lane)
		if lane == 2 && len(bases) == 4 { // one insert does for both
			m.emit("ORR", fmt.Sprint(carry(3), "<<32"), low, low)
			m.insert(dst, 8, 1, low)
			return
		}
		m.insert(dst, 4, lane, low)
	}
}

func (m *neonInOrder) PrefetchNear(base, index reg) {
	word := 0xf8a06800 | index.number()<<16 | base.number()<<5
	m.emitWord(word, "prfm pldl1keep, [x%d, x%d]", base.number(), index.number())
}
