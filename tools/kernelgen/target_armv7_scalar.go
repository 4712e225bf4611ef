package main

import (
	"fmt"
	"math/bits"
)

// armScalar is the integer half of 32-bit ARM. The registers that it hands out are virtual: see spiller.
type armScalar struct {
	*emitter
	usage
	// homes has the real register or the stack slot of each virtual register.
	homes map[reg]scalar
	// pointed is the address that armAddress is known to hold. It has no base if there is none.
	pointed mem
}

// Registers that no virtual one gets. Go's assembler also takes R11, for constants that no instruction can hold.
const (
	armScratch reg = "R11"
	armAddress reg = "R12"
)

// armRegisters leaves out R10, which is Go's. The link register is free, as a function with a frame saves it.
var armRegisters = []reg{"R0", "R1", "R2", "R3", "R4", "R5", "R6", "R7", "R8", "R9", "R14"}

func newARMScalar(e *emitter) *armScalar {
	const virtualRegisters = 32
	var regs []reg
	for i := range virtualRegisters {
		regs = append(regs, reg(fmt.Sprintf("X%02d", i)))
	}
	e.start(regs[0], regs[1:])
	return &armScalar{emitter: e, usage: newUsage()}
}

func (m *armScalar) Assign(ranking []reg) {
	m.homes = map[reg]scalar{}
	for i, r := range ranking {
		slot := i - len(armRegisters)
		if slot < 0 {
			m.homes[r] = armRegisters[i]
		} else {
			m.homes[r] = mem{base: "R13", offset: 4 + 4*slot} // the return address comes first
		}
	}
	if len(ranking) >= len(armRegisters) {
		m.frameBytes = 4 * max(len(ranking)-len(armRegisters), 1)
	}
}

// home returns where a virtual register lives. In the first run that is the register itself.
func (m *armScalar) home(r reg) scalar {
	m.use(r, m.text.Len())
	if home, ok := m.homes[r]; ok {
		return home
	}
	return r
}

// read returns src in a real register, which is scratch unless src lives in one.
func (m *armScalar) read(src scalar, scratch reg) reg {
	switch operand := src.(type) {
	case reg:
		src = m.home(operand)
		if r, ok := src.(reg); ok {
			return r
		}
	case mem:
		operand.base = m.read(operand.base, scratch)
		src = operand
	}
	m.emit("MOVW", src, m.clobbered(scratch))
	return scratch
}

// clobbered notes that a real register is about to change, and returns it.
func (m *armScalar) clobbered(r reg) reg {
	if r == armAddress {
		m.pointed = mem{}
	}
	return r
}

// write sets a virtual register to the real one that compute returns. compute is told which is best.
func (m *armScalar) write(dst reg, compute func(into reg) reg) {
	home := m.home(dst)
	into, ok := home.(reg)
	if !ok {
		into = armScratch
	}
	if result := compute(into); result != home {
		m.emit("MOVW", result, home)
	}
	if dst == m.pointed.base || dst == m.pointed.index {
		m.pointed = mem{}
	}
}

// operand returns src in a form that ADD and CMP take: a register, or eight bits at an even position.
func (m *armScalar) operand(src scalar, scratch reg) scalar {
	if value, ok := src.(imm); ok && value>>(bits.TrailingZeros32(uint32(value))&^1)>>8 == 0 {
		return src
	}
	return m.read(src, scratch)
}

// addReal is dst = a + b, where dst and a are real registers.
func (m *armScalar) addReal(dst, a reg, b scalar, scratch reg) {
	mnemonic := "ADD"
	if value, ok := b.(imm); ok && value < 0 {
		mnemonic, b = "SUB", -value
	}
	m.emit(mnemonic, m.operand(b, scratch), a, dst)
}

func (m *armScalar) Enter() {
	m.write(m.args, func(into reg) reg {
		m.emit("MOVW", "args+0(FP)", into)
		return into
	})
}

func (m *armScalar) Return()                   { m.emit("RET") }
func (m *armScalar) At(base, index reg) mem    { return mem{base: base, index: index} }
func (m *armScalar) AddTo(dst reg, src scalar) { m.Sum(dst, dst, src) }

func (m *armScalar) Hold(field mem) scalar {
	r := m.Reg()
	m.Set(r, field)
	return r
}

func (m *armScalar) Set(dst reg, src scalar) {
	m.write(dst, func(into reg) reg { return m.read(src, into) })
}

func (m *armScalar) SetInt32(dst reg, src mem) {
	if src.index == "" {
		m.Set(dst, src)
		return
	}
	m.write(dst, func(into reg) reg {
		m.emit("MOVW", fmt.Sprintf("%s<<0(%s)", m.read(src.index, armAddress), m.read(src.base, armScratch)), into)
		return into
	})
}

func (m *armScalar) Save(dst mem, src reg) {
	dst.base = m.read(dst.base, armAddress)
	m.emit("MOVW", m.read(src, armScratch), dst)
}

func (m *armScalar) Sum(dst, a reg, b scalar) {
	m.write(dst, func(into reg) reg {
		m.addReal(into, m.read(a, armScratch), b, armAddress)
		return into
	})
}

func (m *armScalar) MulBy(dst reg, src scalar) {
	m.write(dst, func(into reg) reg {
		m.emit("MUL", m.read(src, armAddress), m.read(dst, armScratch), into)
		return into
	})
}

func (m *armScalar) Place(l label) {
	m.pointed = mem{}
	m.place(l, m.text.Len())
	m.emitter.Place(l)
}

func (m *armScalar) branch(mnemonic string, to label) {
	m.jump(to, m.text.Len())
	m.emit(mnemonic, to)
}

func (m *armScalar) Jump(to label) { m.branch("JMP", to) }

// JumpIf compares addresses without a sign, as an array may straddle 2 GiB.
func (m *armScalar) JumpIf(a reg, cond condition, b scalar, to label) {
	m.emit("CMP", m.operand(b, armAddress), m.read(a, armScratch))
	m.branch(map[condition]string{less: "BLT", equal: "BEQ", atLeast: "BGE", atMost: "BLS"}[cond], to)
}

func (m *armScalar) Countdown(counter reg, to label) {
	m.write(counter, func(into reg) reg {
		m.emit("SUB.S", imm(1), m.read(counter, armScratch), into)
		return into
	})
	m.branch("BNE", to)
}

func (m *armScalar) Prefetch(at mem) {
	at.base = m.read(at.base, armScratch)
	m.emit("PLD", at)
}

// point puts an address into armAddress.
func (m *armScalar) point(at mem) {
	from, distance := armAddress, at.offset-m.pointed.offset
	if m.pointed.plus(distance) != at {
		from, distance = m.read(at.base, armAddress), at.offset
		if at.index != "" {
			m.addReal(armAddress, from, at.index, armScratch)
			from = armAddress
		}
		if at.field != "" {
			m.emit("ADD", "$"+at.field, from, armAddress)
			from = armAddress
		}
	}
	if distance != 0 || from != armAddress {
		m.addReal(armAddress, from, imm(distance), armScratch)
	}
	m.pointed = at
}

// pointer returns the real register through which NEON, which takes no offsets, accesses that many bytes. With moves,
// the access must advance it past them.
func (m *armScalar) pointer(at mem, bytes int) (r reg, moves bool) {
	if at.index == "" && at.field == "" && at.offset == 0 {
		return m.read(at.base, armScratch), false
	}
	m.point(at)
	m.pointed = at.plus(bytes)
	return armAddress, true
}
