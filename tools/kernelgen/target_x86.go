package main

import "fmt"

// x86 is what AVX2 and AVX-512 share. Go's assembler lists operands in the reverse of Intel's order.
type x86 struct {
	*emitter
	// prefix names the vector registers: Y or Z.
	prefix string
}

func newX86(e *emitter, prefix string) x86 {
	// BP is the frame pointer. R15 comes last because position-independent code loads globals through it.
	e.start("DI", []reg{"AX", "BX", "CX", "DX", "SI", "R8", "R9", "R10", "R11", "R12", "R13", "R14", "R15"})
	return x86{e, prefix}
}

func (m x86) name(v vec) string { return fmt.Sprint(m.prefix, int(v)) }

func (m x86) Enter() { m.emit("MOVQ", "args+0(FP)", m.args) }

func (m x86) Return() {
	m.emit("VZEROUPPER")
	m.emit("RET")
}

func (m x86) Hold(field mem) scalar {
	if len(m.regs) == 0 {
		return field
	}
	r := m.Reg()
	m.Set(r, field)
	return r
}

func (m x86) At(base, index reg) mem    { return mem{base: base, index: index} }
func (m x86) Set(dst reg, src scalar)   { m.emit("MOVQ", src, dst) }
func (m x86) SetInt32(dst reg, src mem) { m.emit("MOVLQSX", src, dst) }
func (m x86) Save(dst mem, src reg)     { m.emit("MOVQ", src, dst) }
func (m x86) AddTo(dst reg, src scalar) { m.emit("ADDQ", src, dst) }
func (m x86) MulBy(dst reg, src scalar) { m.emit("IMULQ", src, dst) }
func (m x86) Prefetch(at mem)           { m.emit("PREFETCHT1", at) }

func (m x86) Sum(dst, a reg, b scalar) {
	m.Set(dst, a)
	m.AddTo(dst, b)
}

func (m x86) JumpIf(a reg, cond condition, b scalar, to label) {
	m.emit("CMPQ", a, b)
	m.emit(map[condition]string{less: "JLT", equal: "JEQ", atLeast: "JGE", atMost: "JLE"}[cond], to)
}

func (m x86) Countdown(counter reg, to label) {
	m.emit("DECQ", counter)
	m.emit("JNE", to)
}

// each calls whole or tail with the name and address of each of the consecutive vectors.
func (m x86) each(vectors []vec, at mem, partial bool, whole, tail func(name string, at mem)) {
	for i, v := range vectors {
		move := whole
		if partial && i == len(vectors)-1 {
			move = tail
		}
		move(m.name(v), at.plus(i*m.target.vectorBytes()))
	}
}

func (m x86) loadWhole(name string, at mem)  { m.emit("VMOVUPS", at, name) }
func (m x86) storeWhole(name string, at mem) { m.emit("VMOVUPS", name, at) }

func (m x86) Splat(dst vec, src mem)           { m.emit("VBROADCASTSS", src, m.name(dst)) }
func (m x86) Element(dst vec, base, index reg) { m.Splat(dst, m.At(base, index)) }
func (m x86) MulAddElement(sum, vector, e vec) { m.MulAdd(sum, vector, e) }
func (m x86) MulAdd(sum, a, b vec)             { m.emit("VFMADD231PS", m.name(b), m.name(a), m.name(sum)) }
func (m x86) Move(dst, src vec)                { m.emit("VMOVAPS", m.name(src), m.name(dst)) }

func (m x86) Constant(dst vec, bits uint32) {
	if bits == 0 {
		m.emit("VXORPS", m.name(dst), m.name(dst), m.name(dst))
		return
	}
	m.emit("VBROADCASTSS", m.tables.symbol(bits), m.name(dst))
}

var x86Mnemonics = map[arithmetic]string{
	add: "VADDPS", sub: "VSUBPS", mul: "VMULPS", div: "VDIVPS", minimum: "VMINPS", maximum: "VMAXPS",
	bitAnd: "VANDPS", bitXor: "VXORPS", intAdd: "VPADDD", intSub: "VPSUBD", byteMax: "VPMAXUB",
	sqrt: "VSQRTPS", toFloat: "VCVTDQ2PS", toInt: "VCVTTPS2DQ",
}

func (m x86) Do(op arithmetic, dst, a, b vec) {
	if op >= sqrt {
		m.emit(x86Mnemonics[op], m.name(a), m.name(dst))
		return
	}
	m.emit(x86Mnemonics[op], m.name(b), m.name(a), m.name(dst))
}

func (m x86) Shift(dst, src vec, count int) {
	if count < 0 {
		m.emit("VPSRAD", imm(-count), m.name(src), m.name(dst))
		return
	}
	m.emit("VPSLLD", imm(count), m.name(src), m.name(dst))
}

// compare is ordered and quiet: NaN makes it false.
func (m x86) compare(a vec, cond condition, b vec, mask string) {
	m.emit("VCMPPS", map[condition]imm{less: 0x11, equal: 0}[cond], m.name(b), m.name(a), mask)
}

// reduceAndStore combines src with each of the shuffles of itself in turn, and stores its first lane.
func (m x86) reduceAndStore(op arithmetic, dst mem, src vec, swapHalves func(dst string)) {
	other := m.Vec()
	swapHalves(m.name(other))
	m.Do(op, src, src, other)
	for _, order := range []imm{0x4e, 0xb1} {
		m.emit("VPERMILPS", order, m.name(src), m.name(other))
		m.Do(op, src, src, other)
	}
	m.emit("VMOVSS", fmt.Sprint("X", int(src)), dst)
	m.Release(other)
}

// avx512 keeps the tail's mask in K1 and comparisons in K2.
type avx512 struct{ x86 }

func newAVX512(e *emitter) machine { return avx512{newX86(e, "Z")} }

func (m avx512) SetTail(lanes mem, scratch reg) {
	mask := m.Reg()
	m.Set(scratch, lanes)
	m.Set(mask, imm(-1))
	m.emit("BZHIQ", scratch, mask, mask)
	m.emit("KMOVW", mask, "K1")
	m.regs = append([]reg{mask}, m.regs...)
}

func (m avx512) Load(dst []vec, src mem, partial bool) {
	m.each(dst, src, partial, m.loadWhole, func(name string, at mem) { m.emit("VMOVUPS.Z", at, "K1", name) })
}

func (m avx512) Store(dst mem, src []vec, partial bool) {
	m.each(src, dst, partial, m.storeWhole, func(name string, at mem) { m.emit("VMOVUPS", name, "K1", at) })
}

func (m avx512) MulAddSplat(sum, vector vec, element mem) {
	m.emit("VFMADD231PS.BCST", element, m.name(vector), m.name(sum))
}

func (m avx512) LoadOver(dst vec, src mem) { m.emit("VMOVUPS", src, "K1", m.name(dst)) }

func (m avx512) Select(dst, _, a vec, cond condition, b, x, y vec) {
	m.compare(a, cond, b, "K2")
	if y == noVec {
		m.emit("VMOVAPS.Z", m.name(x), "K2", m.name(dst))
		return
	}
	m.emit("VBLENDMPS", m.name(x), m.name(y), "K2", m.name(dst))
}

func (m avx512) StoreAcross(op arithmetic, dst mem, src vec) {
	m.reduceAndStore(op, dst, src, func(other string) {
		m.emit("VSHUFF32X4", imm(0x4e), m.name(src), m.name(src), other)
		m.emit(x86Mnemonics[op], other, m.name(src), m.name(src))
		m.emit("VSHUFF32X4", imm(0xb1), m.name(src), m.name(src), other)
	})
}

func (m avx512) Zipper() func(low, high, a, b vec) {
	orders := m.Vecs(2)
	for half, order := range orders {
		var lanes []uint32
		for i := range uint32(8) {
			lanes = append(lanes, uint32(half)*8+i, uint32(half)*8+i+16)
		}
		m.emit("VMOVUPS", m.tables.symbol(lanes...), m.name(order))
	}
	return func(low, high, a, b vec) {
		for half, dst := range []vec{low, high} {
			m.Move(dst, a)
			m.emit("VPERMT2PS", m.name(b), m.name(orders[half]), m.name(dst))
		}
	}
}

// avx2 gives up a vector register for the tail's mask.
type avx2 struct {
	x86
	mask string
}

func newAVX2(e *emitter) machine { return &avx2{x86: newX86(e, "Y")} }

func (m *avx2) SetTail(lanes mem, _ reg) {
	m.mask = m.name(m.Vec())
	m.emit("VPBROADCASTD", lanes, m.mask)
	m.emit("VPCMPGTD", m.tables.symbol(0, 1, 2, 3, 4, 5, 6, 7), m.mask, m.mask)
}

func (m *avx2) Load(dst []vec, src mem, partial bool) {
	m.each(dst, src, partial, m.loadWhole, func(name string, at mem) { m.emit("VMASKMOVPS", at, m.mask, name) })
}

func (m *avx2) Store(dst mem, src []vec, partial bool) {
	m.each(src, dst, partial, m.storeWhole, func(name string, at mem) { m.emit("VMASKMOVPS", name, m.mask, at) })
}

func (m *avx2) LoadOver(dst vec, src mem) {
	tail := m.Vecs(1)
	m.Load(tail, src, true)
	m.emit("VBLENDVPS", m.mask, m.name(tail[0]), m.name(dst), m.name(dst))
	m.Release(tail...)
}

func (m *avx2) Select(dst, scratch, a vec, cond condition, b, x, y vec) {
	m.compare(a, cond, b, m.name(scratch))
	if y == noVec {
		m.Do(bitAnd, dst, scratch, x)
		return
	}
	m.emit("VBLENDVPS", m.name(scratch), m.name(x), m.name(y), m.name(dst))
}

func (m *avx2) StoreAcross(op arithmetic, dst mem, src vec) {
	m.reduceAndStore(op, dst, src, func(other string) {
		m.emit("VPERM2F128", imm(1), m.name(src), m.name(src), other)
	})
}

func (m *avx2) Zipper() func(low, high, a, b vec) {
	return func(low, high, a, b vec) {
		m.emit("VUNPCKLPS", m.name(b), m.name(a), m.name(high))
		m.emit("VUNPCKHPS", m.name(b), m.name(a), m.name(b))
		m.emit("VPERM2F128", imm(0x20), m.name(b), m.name(high), m.name(low))
		m.emit("VPERM2F128", imm(0x31), m.name(b), m.name(high), m.name(high))
	}
}
