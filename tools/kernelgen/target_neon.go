package main

import (
	"fmt"
	"strconv"
	"strings"
)

// neon is AArch64's Advanced SIMD. Go's assembler lacks most of its float arithmetic, so that is
// emitted as words, each with its assembly beside it.
type neon struct {
	*emitter
	tailLanes reg
	addresses [2]reg
}

// Registers that the allocator never hands out. At alternates between the first two.
const (
	neonAddress reg = "R15"
	neonEarlier reg = "R16"
	neonScratch reg = "R17"
)

func newNEON(e *emitter) machine {
	var regs []reg
	for i := 1; i <= 26; i++ {
		if i < 15 || i > 18 { // R18 is the platform's; R27 and above are Go's
			regs = append(regs, reg(fmt.Sprint("R", i)))
		}
	}
	e.start("R0", regs)
	return &neon{emitter: e, addresses: [2]reg{neonAddress, neonEarlier}}
}

func (m *neon) Enter()                { m.emit("MOVD", "args+0(FP)", m.args) }
func (m *neon) Return()               { m.emit("RET") }
func (m *neon) Hold(field mem) scalar { return loaded(m, field) }

func (m *neon) At(base, index reg) mem {
	m.addresses[0], m.addresses[1] = m.addresses[1], m.addresses[0]
	m.Sum(m.addresses[0], base, index)
	return mem{base: m.addresses[0]}
}

// reachable returns an address that a load or store of the vectors can use. Only the access of one whole vector
// takes an index.
func (m *neon) reachable(at mem, vectors []vec, partial bool) mem {
	takesIndex := len(vectors) == 1 && !partial && at.offset == 0
	if at.index == "" || takesIndex {
		return at
	}
	return m.At(at.base, at.index).plus(at.offset)
}

// indexed is how this assembler writes base + index.
func indexed(at mem) string { return strings.Replace(at.String(), "*1", "", 1) }

// register returns src in a register.
func (m *neon) register(src scalar) reg {
	if r, ok := src.(reg); ok {
		return r
	}
	m.Set(neonScratch, src)
	return neonScratch
}

// operand returns src in a form that ADD and CMP take.
func (m *neon) operand(src scalar) scalar {
	if _, ok := src.(imm); ok {
		return src
	}
	return m.register(src)
}

func (m *neon) Set(dst reg, src scalar)   { m.emit("MOVD", src, dst) }
func (m *neon) SetInt32(dst reg, src mem) { m.emit("MOVW", indexed(src), dst) }
func (m *neon) Sum(dst, a reg, b scalar)  { m.emit("ADD", m.operand(b), a, dst) }
func (m *neon) Save(dst mem, src reg)     { m.emit("MOVD", src, dst) }
func (m *neon) MulBy(dst reg, src scalar) { m.emit("MUL", m.register(src), dst) }
func (m *neon) Prefetch(at mem)           { m.emit("PRFM", at, "PLDL2KEEP") }

func (m *neon) AddTo(dst reg, src scalar) {
	if value, ok := src.(imm); ok && value < 0 {
		m.emit("SUB", -value, dst)
		return
	}
	m.emit("ADD", m.operand(src), dst)
}

func (m *neon) JumpIf(a reg, cond condition, b scalar, to label) {
	if cond == equal && b == imm(0) {
		m.emit("CBZ", a, to)
		return
	}
	m.emit("CMP", m.operand(b), a)
	m.emit(map[condition]string{less: "BLT", equal: "BEQ", atLeast: "BGE", atMost: "BLE"}[cond], to)
}

func (m *neon) Countdown(counter reg, to label) {
	m.emit("SUBS", imm(1), counter)
	m.emit("BNE", to)
}

func (m *neon) SetTail(lanes mem, _ reg) { m.tailLanes = loaded(m, lanes) }

// pointer returns a register that holds the address.
func (m *neon) pointer(at mem) mem {
	if at.field == "" && at.offset == 0 {
		return at
	}
	m.emit("MOVD", "$"+at.String(), neonScratch)
	return mem{base: neonScratch}
}

func float(v vec) string             { return fmt.Sprint("F", int(v)) }
func lanes(v vec, how string) string { return fmt.Sprintf("V%d.%s", v, how) }

// transfer moves whole vectors, in pairs where it can.
func (m *neon) transfer(vectors []vec, at mem, way direction) {
	if at.index != "" {
		base, index := at.base.number(), at.index.number()
		word := way.indexed.base | index<<16 | base<<5 | uint32(vectors[0])
		m.emitWord(word, "%s q%d, [x%d, x%d]", way.indexed.mnemonic, vectors[0], base, index)
		return
	}
	for len(vectors) >= 2 {
		m.emit(way.pair, way.order("("+float(vectors[0])+", "+float(vectors[1])+")", at)...)
		vectors = vectors[2:]
		at = at.plus(32)
	}
	if len(vectors) == 1 {
		m.emit("FMOVQ", way.order(float(vectors[0]), at)...)
	}
}

func (r reg) number() uint32 {
	number, _ := strconv.Atoi(string(r[1:])) // the machine named it
	return uint32(number)
}

// transferTail moves the one to three lanes of the tail.
func (m *neon) transferTail(v vec, at mem, way direction) {
	done := m.NewLabel("tail")
	for lane := range 3 {
		if lane > 0 {
			m.JumpIf(m.tailLanes, equal, imm(lane), done)
		}
		m.emit(way.lane, way.order(lanes(v, fmt.Sprintf("S[%d]", lane)), m.pointer(at.plus(4*lane)))...)
	}
	m.Place(done)
}

// direction has the instructions that load, or those that store.
type direction struct {
	pair, lane string
	indexed    encoding
	order      func(register string, at mem) []any
}

var (
	loading = direction{
		pair: "FLDPQ", lane: "VLD1", indexed: encoding{"ldr", 0x3ce06800},
		order: func(register string, at mem) []any { return []any{at, register} },
	}
	storing = direction{
		pair: "FSTPQ", lane: "VST1", indexed: encoding{"str", 0x3ca06800},
		order: func(register string, at mem) []any { return []any{register, at} },
	}
)

func (m *neon) Load(dst []vec, src mem, partial bool) {
	src = m.reachable(src, dst, partial)
	if partial {
		last := len(dst) - 1
		m.Constant(dst[last], 0)
		m.LoadOver(dst[last], src.plus(16*last))
		dst = dst[:last]
	}
	m.transfer(dst, src, loading)
}

func (m *neon) LoadOver(dst vec, src mem) { m.transferTail(dst, src, loading) }

func (m *neon) Store(dst mem, src []vec, partial bool) {
	dst = m.reachable(dst, src, partial)
	if partial {
		last := len(src) - 1
		m.transferTail(src[last], dst.plus(16*last), storing)
		src = src[:last]
	}
	m.transfer(src, dst, storing)
}

func (m *neon) Splat(dst vec, src mem) { m.emit("VLD1R", m.pointer(src), "["+lanes(dst, "S4")+"]") }

func (m *neon) Constant(dst vec, bits uint32) {
	if bits == 0 {
		m.emit("VMOVI", imm(0), lanes(dst, "B16"))
		return
	}
	m.emit("VDUP", m.register(imm(bits)), lanes(dst, "S4"))
}

func (m *neon) Element(dst vec, base, index reg) {
	m.emit("FMOVS", indexed(mem{base: base, index: index}), float(dst))
}

// encoding is an instruction whose word is base | m<<16 | n<<5 | d for "op Vd, Vn, Vm".
type encoding struct {
	mnemonic string
	base     uint32
}

var (
	neonArithmetic = map[arithmetic]encoding{
		add: {"fadd", 0x4e20d400}, sub: {"fsub", 0x4ea0d400}, mul: {"fmul", 0x6e20dc00}, div: {"fdiv", 0x6e20fc00},
		minimum: {"fmin", 0x4ea0f400}, maximum: {"fmax", 0x4e20f400},
		intAdd: {"add", 0x4ea08400}, intSub: {"sub", 0x6ea08400},
		sqrt: {"fsqrt", 0x6ea1f800}, toFloat: {"scvtf", 0x4e21d800}, toInt: {"fcvtzs", 0x4ea1b800},
	}
	neonBytewise = map[arithmetic]string{bitAnd: "VAND", bitXor: "VEOR", byteMax: "VUMAX"}
	neonPairwise = map[arithmetic]encoding{add: {"faddp", 0x6e20d400}, maximum: {"fmaxp", 0x6e20f400}}
	// Both take their operands in reverse: a < b is b > a.
	neonCompare = map[condition]encoding{less: {"fcmgt", 0x6ea0e400}, equal: {"fcmeq", 0x4e20e400}}
)

// word emits op on the vectors. last, if given, stands in the text for the final operand.
func (m *neon) word(op encoding, last string, vectors ...vec) {
	word := op.base
	var names []string
	for i, v := range vectors {
		word |= uint32(v) << []int{0, 5, 16}[i]
		names = append(names, fmt.Sprintf("v%d.4s", v))
	}
	if last != "" {
		names = append(names[:2], last)
	}
	m.emitWord(word, "%s %s", op.mnemonic, strings.Join(names, ", "))
}

func (m *neon) MulAddElement(sum, vector, element vec) { m.MulAddLane(sum, vector, element, 0) }

func (m *neon) MulAddLane(sum, vector, elements vec, lane int) {
	op := encoding{"fmla", 0x4f801000 | uint32(lane%2)<<21 | uint32(lane/2)<<11}
	m.word(op, fmt.Sprintf("v%d.s[%d]", elements, lane), sum, vector, elements)
}

func (m *neon) MulAdd(sum, a, b vec) {
	m.emit("VFMLA", lanes(b, "S4"), lanes(a, "S4"), lanes(sum, "S4"))
}
func (m *neon) Move(dst, src vec) { m.emit("VMOV", lanes(src, "B16"), lanes(dst, "B16")) }

func (m *neon) Do(op arithmetic, dst, a, b vec) {
	switch {
	case neonBytewise[op] != "":
		m.emit(neonBytewise[op], lanes(b, "B16"), lanes(a, "B16"), lanes(dst, "B16"))
	case op >= sqrt:
		m.word(neonArithmetic[op], "", dst, a)
	default:
		m.word(neonArithmetic[op], "", dst, a, b)
	}
}

func (m *neon) Shift(dst, src vec, count int) {
	if count < 0 {
		m.word(encoding{"sshr", 0x4f000400 | uint32(64+count)<<16}, fmt.Sprint("#", -count), dst, src)
		return
	}
	m.emit("VSHL", imm(count), lanes(src, "S4"), lanes(dst, "S4"))
}

func (m *neon) Select(dst, scratch, a vec, cond condition, b, x, y vec) {
	m.word(neonCompare[cond], "", scratch, b, a)
	if y == noVec {
		m.Do(bitAnd, dst, scratch, x)
		return
	}
	m.emit("VBSL", lanes(y, "B16"), lanes(x, "B16"), lanes(scratch, "B16"))
	if dst != scratch {
		m.Move(dst, scratch)
	}
}

func (m *neon) StoreAcross(op arithmetic, dst mem, src vec) {
	for range 2 {
		m.word(neonPairwise[op], "", src, src, src)
	}
	m.emit("FMOVS", float(src), dst)
}

func (m *neon) Zipper() func(low, high, a, b vec) {
	return func(low, high, a, b vec) {
		m.emit("VZIP1", lanes(b, "S4"), lanes(a, "S4"), lanes(low, "S4"))
		m.emit("VZIP2", lanes(b, "S4"), lanes(a, "S4"), lanes(high, "S4"))
	}
}
