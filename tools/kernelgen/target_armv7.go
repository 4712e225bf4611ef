package main

import (
	"fmt"
	"slices"
	"strings"
)

// armv7 is the NEON of 32-bit ARM, all of which Go's assembler lacks. It takes denormals for zero.
type armv7 struct {
	*armScalar
	tailLanes reg
	// mulAdd is VMLA, unless the machine may use VFMA, which the Cortex-A8 and A9 lack.
	mulAdd encoding
}

var (
	armUnfused = encoding{"vmla.f32", 0xf2000d50}
	armFused   = encoding{"vfma.f32", 0xf2000c50}
)

func newARMv7(e *emitter) machine { return &armv7{armScalar: newARMScalar(e), mulAdd: armUnfused} }

// view is a vector register, or a half or a lane of one, as an operand. An instruction holds its number in a field
// of four bits and a field of one.
type view struct {
	name      string
	four, one uint32
}

func half(v vec, i int) view {
	number := uint32(2*int(v) + i)
	return view{fmt.Sprint("d", number), number & 15, number >> 4}
}

func whole(v vec) view {
	operand := half(v, 0)
	operand.name = fmt.Sprint("q", int(v))
	return operand
}

// singleVectors is the number of vectors whose lanes scalar instructions can name.
const singleVectors = 8

func single(v vec, lane int) view {
	number := uint32(4*int(v) + lane)
	return view{fmt.Sprint("s", number), number >> 1, number & 1}
}

func (v view) asDestination() uint32 { return v.four<<12 | v.one<<22 }
func (v view) asFirst() uint32       { return v.four<<16 | v.one<<7 }
func (v view) asLast() uint32        { return v.four | v.one<<5 }

// word emits an instruction of two or three operands.
func (m *armv7) word(op encoding, operands ...view) {
	word := op.base | operands[0].asDestination() | operands[len(operands)-1].asLast()
	if len(operands) == 3 {
		word |= operands[1].asFirst()
	}
	var names []string
	for _, operand := range operands {
		names = append(names, operand.name)
	}
	m.emitWord(word, "%s %s", op.mnemonic, strings.Join(names, ", "))
}

// access is a load or a store of some bytes, to or from the registers in list, of which first is the first.
type access struct {
	encoding
	list  string
	first view
	bytes int
}

// halves accesses count consecutive halves, from a vector's first on.
func halves(v vec, count int) access {
	var names []string
	for i := range count {
		names = append(names, half(v, i).name)
	}
	base := map[int]uint32{1: 0xf4000780, 2: 0xf4000a80, 4: 0xf4000280}[count]
	return access{encoding{"1.32", base}, strings.Join(names, ", "), half(v, 0), 8 * count}
}

func oneLane(v vec, lane int) access {
	h := half(v, lane/2)
	return access{encoding{"1.32", 0xf4800800 | uint32(lane%2)<<7}, fmt.Sprintf("%s[%d]", h.name, lane%2), h, 4}
}

// The two directions of an access.
var (
	armLoad  = encoding{"vld", 1 << 21}
	armStore = encoding{"vst", 0}
)

func (m *armv7) move(way encoding, a access, at mem) {
	const stays, advances = 15, 13
	pointer, moves := m.pointer(at, a.bytes)
	word, ending := way.base|a.base|a.first.asDestination()|pointer.number()<<16, ""
	if moves {
		word, ending = word|advances, "!"
	} else {
		word |= stays
	}
	m.emitWord(word, "%s%s {%s}, [r%d]%s", way.mnemonic, a.mnemonic, a.list, pointer.number(), ending)
}

// transfer moves consecutive vectors, two at once where their registers are neighbours.
func (m *armv7) transfer(way encoding, vectors []vec, at mem) {
	for len(vectors) > 0 {
		count := 1
		if len(vectors) > 1 && vectors[1] == vectors[0]+1 {
			count = 2
		}
		m.move(way, halves(vectors[0], 2*count), at)
		vectors, at = vectors[count:], at.plus(16*count)
	}
}

// transferTail moves the one to three lanes of the tail.
func (m *armv7) transferTail(way encoding, v vec, at mem) {
	done := m.NewLabel("tail")
	for lane := range 3 {
		if lane > 0 {
			m.JumpIf(m.tailLanes, equal, imm(lane), done)
		}
		m.move(way, oneLane(v, lane), at.plus(4*lane))
	}
	m.Place(done)
}

func (m *armv7) SetTail(lanes mem, _ reg)  { m.tailLanes = loaded(m, lanes) }
func (m *armv7) LoadOver(dst vec, src mem) { m.transferTail(armLoad, dst, src) }

func (m *armv7) Load(dst []vec, src mem, partial bool) {
	if !partial {
		m.transfer(armLoad, dst, src)
		return
	}
	last := len(dst) - 1
	m.transfer(armLoad, dst[:last], src)
	m.Constant(dst[last], 0)
	m.LoadOver(dst[last], src.plus(16*last))
}

func (m *armv7) Store(dst mem, src []vec, partial bool) {
	if !partial {
		m.transfer(armStore, src, dst)
		return
	}
	last := len(src) - 1
	m.transfer(armStore, src[:last], dst)
	m.transferTail(armStore, src[last], dst.plus(16*last))
}

func (m *armv7) Splat(dst vec, src mem) {
	list := half(dst, 0).name + "[], " + half(dst, 1).name + "[]"
	m.move(armLoad, access{encoding{"1.32", 0xf4800ca0}, list, half(dst, 0), 4}, src)
}

func (m *armv7) Constant(dst vec, bits uint32) {
	if bits == 0 {
		m.emitWord(0xf2800050|whole(dst).asDestination(), "vmov.i32 q%d, #0", dst)
		return
	}
	r := m.read(imm(int32(bits)), armScratch).number()
	m.emitWord(0xeea00b10|whole(dst).asFirst()|r<<12, "vdup.32 q%d, r%d", dst, r)
}

// Element fills all lanes, as only half of the vectors can give a multiplication a single one.
func (m *armv7) Element(dst vec, base, index reg) { m.Splat(dst, m.At(base, index)) }
func (m *armv7) MulAddElement(sum, vector, e vec) { m.MulAdd(sum, vector, e) }
func (m *armv7) MulAdd(sum, a, b vec)             { m.word(m.mulAdd, whole(sum), whole(a), whole(b)) }

func (m *armv7) Move(dst, src vec) {
	if dst != src {
		m.word(encoding{"vorr", 0xf2200150}, whole(dst), whole(src), whole(src))
	}
}

var (
	armArithmetic = map[arithmetic]encoding{
		add: {"vadd.f32", 0xf2000d40}, sub: {"vsub.f32", 0xf2200d40}, mul: {"vmul.f32", 0xf3000d50},
		minimum: {"vmin.f32", 0xf2200f40}, maximum: {"vmax.f32", 0xf2000f40},
		bitAnd: {"vand", 0xf2000150}, bitXor: {"veor", 0xf3000150},
		intAdd: {"vadd.i32", 0xf2200840}, intSub: {"vsub.i32", 0xf3200840}, byteMax: {"vmax.u8", 0xf3000640},
		toFloat: {"vcvt.f32.s32", 0xf3bb0640}, toInt: {"vcvt.s32.f32", 0xf3bb0740},
	}
	armPairwise = map[arithmetic]encoding{add: {"vpadd.f32", 0xf3000d00}, maximum: {"vpmax.f32", 0xf3000f00}}
	// Both take their operands in reverse: a < b is b > a.
	armCompare = map[condition]encoding{less: {"vcgt.f32", 0xf3200e40}, equal: {"vceq.f32", 0xf2000e40}}
)

func (m *armv7) Do(op arithmetic, dst, a, b vec) {
	switch {
	case op == div:
		m.laneByLane(encoding{"vdiv.f32", 0xee800a00}, dst, a, b)
	case op == sqrt:
		m.laneByLane(encoding{"vsqrt.f32", 0xeeb10ac0}, dst, a)
	case op > sqrt:
		m.word(armArithmetic[op], whole(dst), whole(a))
	default:
		m.word(armArithmetic[op], whole(dst), whole(a), whole(b))
	}
}

// laneByLane applies a scalar instruction, for what NEON can only estimate: a quotient that should be whole must be.
// A vector whose lanes have no names changes places with one whose lanes do.
func (m *armv7) laneByLane(op encoding, vectors ...vec) {
	places := map[vec]vec{}
	var swaps [][2]vec
	low := vec(0)
	for _, v := range slices.Compact(slices.Sorted(slices.Values(vectors))) {
		places[v] = v
		if v >= singleVectors {
			for slices.Contains(vectors, low) {
				low++
			}
			places[v] = low
			swaps = append(swaps, [2]vec{v, low})
			low++
		}
	}
	swap := func() {
		for _, pair := range swaps {
			m.word(encoding{"vswp", 0xf3b20040}, whole(pair[0]), whole(pair[1]))
		}
	}
	swap()
	for lane := range m.target.lanes {
		var operands []view
		for _, v := range vectors {
			operands = append(operands, single(places[v], lane))
		}
		m.word(op, operands...)
	}
	swap()
}

func (m *armv7) Shift(dst, src vec, count int) {
	registers := whole(dst).asDestination() | whole(src).asLast()
	if count < 0 {
		m.emitWord(0xf2800050|uint32(64+count)<<16|registers, "vshr.s32 q%d, q%d, #%d", dst, src, -count)
		return
	}
	m.emitWord(0xf2a00550|uint32(count)<<16|registers, "vshl.i32 q%d, q%d, #%d", dst, src, count)
}

func (m *armv7) Select(dst, scratch, a vec, cond condition, b, x, y vec) {
	m.word(armCompare[cond], whole(scratch), whole(b), whole(a))
	if y == noVec {
		m.Do(bitAnd, dst, scratch, x)
		return
	}
	m.word(encoding{"vbsl", 0xf3100150}, whole(scratch), whole(x), whole(y))
	m.Move(dst, scratch)
}

func (m *armv7) StoreAcross(op arithmetic, dst mem, src vec) {
	m.word(armPairwise[op], half(src, 0), half(src, 0), half(src, 1))
	m.word(armPairwise[op], half(src, 0), half(src, 0), half(src, 0))
	m.move(armStore, oneLane(src, 0), dst)
}

func (m *armv7) Zipper() func(low, high, a, b vec) {
	return func(low, high, a, b vec) { m.ZipQuads(4, low, high, a, b) }
}

// ZipQuads copies the vectors first, as VZIP works in place.
func (m *armv7) ZipQuads(unit int, low, high, a, b vec) {
	m.Move(low, a)
	m.Move(high, b)
	m.word(encoding{fmt.Sprint("vzip.", 8*unit), 0xf3b201c0 | uint32(unit/2)<<18}, whole(low), whole(high))
}
