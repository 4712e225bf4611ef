package main

import "fmt"

// rvv is RISC-V's vector extension, version 1.0. It always sets the number of elements, and never touches a whole
// register, so its code also runs on hardware with longer vectors.
type rvv struct {
	*emitter
	tailLanes reg
	// current is the shape that the processor has been set to.
	current shape
	// truncating says that floats round towards zero, which they do only for a run of conversions.
	truncating bool
}

// Registers that the allocator never hands out. V0 is the only one that can hold a mask, and is scratch otherwise.
const (
	rvvAddress reg = "X29"
	rvvScratch reg = "X30"
	rvvZero    reg = "X0"
	rvvMask    vec = -1
)

func newRVV(e *emitter) machine {
	var regs []reg
	for i := 6; i <= 28; i++ {
		if i != 27 { // Go's, as are X31 and those below X5
			regs = append(regs, reg(fmt.Sprint("X", i)))
		}
	}
	e.start("X5", regs)
	return &rvv{emitter: e}
}

// shape is what vector instructions work on: count elements of some bits, in a part of a register.
type shape struct {
	count scalar
	bits  int
	// part is M1 for a whole register, MF2 for its first half, or MF4.
	part string
}

func (m *rvv) plain() shape { return shape{imm(m.target.lanes), 32, "M1"} }
func (m *rvv) bytes() shape { return shape{imm(m.target.vectorBytes()), 8, "M1"} }
func (m *rvv) tail() shape  { return shape{m.tailLanes, 32, "M1"} }

// truncate sets the rounding. There is a conversion that always truncates, but qemu 7.2 aborts on it.
func (m *rvv) truncate(on bool) {
	if on != m.truncating {
		mode := map[bool]uint32{false: 0, true: 1}[on]
		m.emitWord(0x00205073|mode<<15, "csrwi frm, %d", mode)
	}
	m.truncating = on
}

// settle makes the state the one that holds at every label and jump.
func (m *rvv) settle() {
	m.truncate(false)
	m.reshape(m.plain())
}

func (m *rvv) reshape(s shape) {
	if s == m.current {
		return
	}
	m.current = s
	element, beyond := fmt.Sprint("E", s.bits), "TA"
	if s == m.tail() {
		beyond = "TU" // the other lanes keep their values
	}
	if count, ok := s.count.(imm); ok && count < 32 {
		m.emit("VSETIVLI", count, element, s.part, beyond, "MA", rvvZero)
		return
	}
	m.emit("VSETVLI", m.register(s.count), element, s.part, beyond, "MA", rvvZero)
}

// in emits a vector instruction for a shape. Go's assembler lists operands in the reverse of the manual's order.
func (m *rvv) in(s shape, mnemonic string, operands ...any) {
	m.reshape(s)
	m.truncate(mnemonic == rvvMnemonics[toInt])
	for i, operand := range operands {
		if v, ok := operand.(vec); ok {
			operands[i] = fmt.Sprint("V", int(v-rvvMask))
		}
	}
	m.emit(mnemonic, operands...)
}

func (m *rvv) vector(mnemonic string, operands ...any) { m.in(m.plain(), mnemonic, operands...) }

// register returns src in a register.
func (m *rvv) register(src scalar) reg {
	if r, ok := src.(reg); ok {
		return r
	}
	if src == imm(0) {
		return rvvZero
	}
	m.Set(rvvScratch, src)
	return rvvScratch
}

// unindexed returns the same address without an index, which no load takes.
func (m *rvv) unindexed(at mem) mem {
	if at.index != "" {
		m.Sum(rvvAddress, at.base, at.index)
		at.base, at.index = rvvAddress, ""
	}
	return at
}

// pointer returns the same address as a register alone, which is all that a vector's load takes.
func (m *rvv) pointer(at mem) mem {
	at = m.unindexed(at)
	if at.field != "" || at.offset != 0 {
		m.emit("MOV", "$"+at.String(), rvvAddress)
		at = mem{base: rvvAddress, unaligned: at.unaligned}
	}
	return at
}

func (m *rvv) Enter()                    { m.emit("MOV", "args+0(FP)", m.args) }
func (m *rvv) Return()                   { m.emit("RET") }
func (m *rvv) Hold(field mem) scalar     { return loaded(m, field) }
func (m *rvv) At(base, index reg) mem    { return mem{base: base, index: index} }
func (m *rvv) Set(dst reg, src scalar)   { m.emit("MOV", src, dst) }
func (m *rvv) SetInt32(dst reg, src mem) { m.emit("MOVW", m.unindexed(src), dst) }
func (m *rvv) Save(dst mem, src reg)     { m.emit("MOV", src, dst) }
func (m *rvv) AddTo(dst reg, src scalar) { m.Sum(dst, dst, src) }
func (m *rvv) MulBy(dst reg, src scalar) { m.emit("MUL", m.register(src), dst) }
func (m *rvv) SetTail(lanes mem, _ reg)  { m.tailLanes = loaded(m, lanes) }

func (m *rvv) Sum(dst, a reg, b scalar) {
	if _, ok := b.(imm); !ok {
		b = m.register(b)
	}
	m.emit("ADD", b, a, dst)
}

func (m *rvv) Place(l label) {
	m.settle()
	m.emitter.Place(l)
}

func (m *rvv) Jump(to label) {
	m.settle()
	m.emitter.Jump(to)
}

func (m *rvv) JumpIf(a reg, cond condition, b scalar, to label) {
	m.settle()
	m.emit(map[condition]string{less: "BLT", equal: "BEQ", atLeast: "BGE", atMost: "BLE"}[cond], a, m.register(b), to)
}

func (m *rvv) Countdown(counter reg, to label) {
	m.AddTo(counter, imm(-1))
	m.settle()
	m.emit("BNEZ", counter, to)
}

// Prefetch is Zicbop's prefetch.r. That is an ORI into the zero register, so other cores ignore it.
func (m *rvv) Prefetch(at mem) {
	base := m.pointer(at).base.number()
	m.emitWord(0x00106013|base<<15, "ori x0, x%d, 1", base)
}

// each visits consecutive vectors with their addresses, which are stride bytes apart.
func (m *rvv) each(vectors []vec, at mem, stride int, visit func(i int, at mem)) {
	for i := range vectors {
		at = m.pointer(at)
		visit(i, at)
		at = at.plus(stride)
	}
}

// transferShape moves unaligned vectors as bytes, since a core may fault on an element that is not aligned.
func (m *rvv) transferShape(at mem, isTail bool) shape {
	switch {
	case isTail:
		return m.tail()
	case at.unaligned:
		return m.bytes()
	}
	return m.plain()
}

func (m *rvv) Load(dst []vec, src mem, partial bool) {
	last := len(dst) - 1
	if partial {
		m.Constant(dst[last], 0)
	}
	m.each(dst, src, m.target.vectorBytes(), func(i int, at mem) {
		s := m.transferShape(at, partial && i == last)
		m.in(s, fmt.Sprintf("VLE%dV", s.bits), at, dst[i])
	})
}

func (m *rvv) Store(dst mem, src []vec, partial bool) {
	m.each(src, dst, m.target.vectorBytes(), func(i int, at mem) {
		s := m.transferShape(at, partial && i == len(src)-1)
		m.in(s, fmt.Sprintf("VSE%dV", s.bits), src[i], at)
	})
}

func (m *rvv) LoadOver(dst vec, src mem) { m.in(m.tail(), "VLE32V", m.pointer(src), dst) }

func (m *rvv) Splat(dst vec, src mem) {
	m.SetInt32(rvvAddress, src)
	m.vector("VMVVX", rvvAddress, dst)
}

func (m *rvv) Constant(dst vec, bits uint32) {
	m.vector("VMVVX", m.register(imm(int32(bits))), dst)
}

// Element loads the float register that has the vector's number, as a multiply-add can take its factor from there.
func (m *rvv) Element(dst vec, base, index reg) {
	m.emit("MOVF", m.unindexed(m.At(base, index)), float(dst))
}

func (m *rvv) MulAddElement(sum, vector, e vec) { m.vector("VFMACCVF", vector, float(e), sum) }
func (m *rvv) MulAdd(sum, a, b vec)             { m.vector("VFMACCVV", b, a, sum) }
func (m *rvv) Move(dst, src vec)                { m.vector("VMVVV", src, dst) }

var rvvMnemonics = map[arithmetic]string{
	add: "VFADDVV", sub: "VFSUBVV", mul: "VFMULVV", div: "VFDIVVV", bitAnd: "VANDVV", bitXor: "VXORVV",
	intAdd: "VADDVV", intSub: "VSUBVV", sqrt: "VFSQRTV", toFloat: "VFCVTFXV", toInt: "VFCVTXFV",
}

// Do compares and selects for a minimum or a maximum, as the instructions for those hide NaN.
func (m *rvv) Do(op arithmetic, dst, a, b vec) {
	switch {
	case op == minimum:
		m.merge(dst, a, less, b, a, b)
	case op == maximum:
		m.merge(dst, b, less, a, a, b)
	case op == byteMax:
		m.in(m.bytes(), "VMAXUVV", b, a, dst)
	case op >= sqrt:
		m.vector(rvvMnemonics[op], a, dst)
	default:
		m.vector(rvvMnemonics[op], b, a, dst)
	}
}

func (m *rvv) Shift(dst, src vec, count int) {
	if count < 0 {
		m.vector("VSRAVI", imm(-count), src, dst)
		return
	}
	m.vector("VSLLVI", imm(count), src, dst)
}

func (m *rvv) compare(a vec, cond condition, b vec) {
	m.vector(map[condition]string{less: "VMFLTVV", equal: "VMFEQVV"}[cond], b, a, rvvMask)
}

// merge is dst = x where a cond b, else y.
func (m *rvv) merge(dst, a vec, cond condition, b, x, y vec) {
	m.compare(a, cond, b)
	m.vector("VMERGEVVM", x, y, rvvMask, dst)
}

func (m *rvv) Select(dst, _, a vec, cond condition, b, x, y vec) {
	if y != noVec {
		m.merge(dst, a, cond, b, x, y)
		return
	}
	m.compare(a, cond, b)
	m.vector("VMNANDMM", rvvMask, rvvMask, rvvMask)
	m.vector("VMERGEVIM", imm(0), x, rvvMask, dst)
}

func (m *rvv) StoreAcross(op arithmetic, dst mem, src vec) {
	if op == maximum {
		m.vector("VFREDMAXVS", src, src, src)
	} else {
		m.Constant(rvvMask, 0)
		m.vector("VFREDUSUMVS", rvvMask, src, src)
	}
	m.vector("VMVXS", src, rvvScratch)
	m.emit("MOVW", rvvScratch, dst)
}

func (m *rvv) Zipper() func(low, high, a, b vec) {
	return func(low, high, a, b vec) { m.zip(4, m.target.vectorBytes(), low, high, a, b) }
}

// zip interleaves the units of the first bytes of a and b. high may be a or b. A pair of units is one integer of twice
// the size, a + b + (2^bits - 1) * b, which is faster than a gather.
func (m *rvv) zip(unit, bytes int, low, high, a, b vec) {
	count := imm(bytes / unit / 2)
	halves, upper := shape{count, 8 * unit, "MF2"}, m.Vec()
	interleave := func(dst, a, b vec) {
		m.in(halves, "VWADDUVV", b, a, dst)
		m.in(halves, "VWMACCUVX", b, rvvScratch, dst)
	}
	m.in(shape{count, 8 * unit, "M1"}, "VSLIDEDOWNVI", count, a, rvvMask)
	m.in(shape{count, 8 * unit, "M1"}, "VSLIDEDOWNVI", count, b, upper)
	m.Set(rvvScratch, imm(-1))
	interleave(low, a, b)
	interleave(high, rvvMask, upper)
	m.Release(upper)
}
