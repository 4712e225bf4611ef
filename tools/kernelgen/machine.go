package main

import (
	"fmt"
	"strings"
)

type (
	// reg is a general register.
	reg string
	// imm is an integer constant.
	imm int64
	// mem is the address base + index + field + offset, where field is an offset that go_asm.h names.
	mem struct {
		base, index reg
		field       string
		offset      int
		// unaligned says that the address may be that of any byte, and not only of a float.
		unaligned bool
	}
	// scalar is an integer operand of a pointer's size: a reg, an imm or a mem.
	scalar interface{ String() string }
	// vec is a vector register.
	vec int
	// label is a place to jump to.
	label string
)

const noVec vec = -1

func (r reg) String() string { return string(r) }
func (i imm) String() string { return fmt.Sprintf("$%d", int64(i)) }

func (a mem) String() string {
	text := a.field
	if a.offset != 0 {
		text = strings.TrimPrefix(fmt.Sprintf("%s%+d", text, a.offset), "+")
	}
	text += "(" + string(a.base) + ")"
	if a.index != "" {
		text += "(" + string(a.index) + "*1)"
	}
	return text
}

func (a mem) plus(bytes int) mem {
	a.offset += bytes
	return a
}

// condition compares two scalars, or two vectors lane by lane.
type condition int

const (
	less condition = iota
	equal
	atLeast // scalars only
	atMost  // likewise, and neither negative. Only this one compares addresses
)

// arithmetic is a lane-wise operation.
type arithmetic int

const (
	add arithmetic = iota
	sub
	mul
	div
	minimum // gives NaN where its second operand is NaN
	maximum // likewise
	bitAnd
	bitXor
	intAdd
	intSub
	byteMax // of each of a lane's four uint8
	sqrt    // one operand
	toFloat // one operand
	toInt   // one operand, within the range of int32; it rounds towards zero
)

// machine is what a kernel is written against.
type machine interface {
	Target() target
	// Reg and Vec take a register. Running out of them fails the generation, unless the machine is a spiller.
	Reg() reg
	Vec() vec
	Vecs(n int) []vec
	FreeVecs() int
	Release(vectors ...vec)
	// Arg is a field of the kernel's argument struct.
	Arg(field string) mem
	// Hold makes a field cheap to use in a loop. It takes a register if one is free, so it comes after
	// those that a kernel cannot do without.
	Hold(field mem) scalar
	NewLabel(name string) label
	Place(l label)

	Enter()
	Return()
	// At addresses base + index for several accesses at different offsets. It lasts until the next call but one.
	At(base, index reg) mem
	Set(dst reg, src scalar)
	SetInt32(dst reg, src mem)
	Save(dst mem, src reg)
	AddTo(dst reg, src scalar)
	Sum(dst, a reg, b scalar)
	MulBy(dst reg, src scalar)
	Jump(to label)
	JumpIf(a reg, cond condition, b scalar, to label)
	// Countdown subtracts one from counter, and jumps unless that leaves zero.
	Countdown(counter reg, to label)
	// Prefetch asks for a line to be brought into the second-level cache.
	Prefetch(at mem)

	// SetTail fixes the number of lanes that partial loads and stores touch. It may use scratch.
	SetTail(lanes mem, scratch reg)
	// Load and Store move consecutive vectors. With partial, the last is the tail; its other lanes load as zero.
	Load(dst []vec, src mem, partial bool)
	Store(dst mem, src []vec, partial bool)
	// LoadOver loads the tail and leaves dst's other lanes as they are.
	LoadOver(dst vec, src mem)
	// Splat loads one float into every lane, and Constant puts the same bits in each.
	Splat(dst vec, src mem)
	Constant(dst vec, bits uint32)
	// Element loads the float at base + index, for MulAddElement alone.
	Element(dst vec, base, index reg)
	MulAddElement(sum, vector, element vec)
	MulAdd(sum, a, b vec)
	Move(dst, src vec)
	// Do is dst = a op b. An operation of one operand ignores b.
	Do(op arithmetic, dst, a, b vec)
	// Shift moves each lane's bits left, or for a negative count right, keeping the sign.
	Shift(dst, src vec, count int)
	// Select is dst = x where a cond b, else y, or zero for noVec. It overwrites scratch, which may be a, b or dst.
	Select(dst, scratch, a vec, cond condition, b, x, y vec)
	// StoreAcross combines all lanes of src, which it overwrites, with add or maximum, and stores the one float.
	StoreAcross(op arithmetic, dst mem, src vec)
	// Zipper returns a function that interleaves a's lanes with b's into low and high. It overwrites a and b.
	Zipper() func(low, high, a, b vec)
}

// splatMultiplier is a machine whose multiply-add can take one float from memory for all its lanes.
type splatMultiplier interface {
	MulAddSplat(sum, vector vec, element mem)
}

// inOrderMachine is a machine for a core that runs its instructions in order. Kernels give it long runs without
// branches, and loads in parts, which schedule.go then spreads between the multiplications.
type inOrderMachine interface {
	// LoadInHalves takes no index. LoadAndStep loads likewise, and then adds step to at.
	LoadInHalves(dst vec, src mem)
	LoadAndStep(dst vec, at, step reg)
	// LoadElements fills one lane from each of the bases plus index, for MulAddLane.
	LoadElements(dst vec, bases []reg, index reg)
	MulAddLane(sum, vector, elements vec, lane int)
	// PrefetchNear asks for a line to be brought into the first-level cache.
	PrefetchNear(base, index reg)
}

// loadAndStep loads one vector, and moves its address on.
func loadAndStep(m machine, dst vec, at reg, step scalar) {
	if inOrder, ok := m.(inOrderMachine); ok {
		inOrder.LoadAndStep(dst, at, step.(reg))
		return
	}
	m.Load([]vec{dst}, mem{base: at}, false)
	m.AddTo(at, step)
}

// loaded takes a register and sets it to a field of the arguments.
func loaded(m machine, field mem) reg {
	r := m.Reg()
	m.Set(r, field)
	return r
}

// argAt is an element of an array of pointers or of int in the arguments.
func argAt(m machine, field string, i int) mem {
	return m.Arg(field).plus(i * m.Target().pointerBytes())
}

// prefetchArg is a field of the arguments' simd.prefetchState.
func prefetchArg(m machine, field string) mem {
	arg := m.Arg("prefetch")
	arg.field += "+prefetchState_" + field
	return arg
}

// assign sets a scalar that Hold returned.
func assign(m machine, held scalar, src reg) {
	if field, ok := held.(mem); ok {
		m.Save(field, src)
	} else {
		m.Set(held.(reg), src)
	}
}

// inRegister returns what Hold returned if that is a register, and else loads it into scratch.
func inRegister(m machine, held scalar, scratch reg) reg {
	if r, ok := held.(reg); ok {
		return r
	}
	m.Set(scratch, held)
	return scratch
}

// repeat runs body count times, which is at least once.
func repeat(m machine, counter reg, count scalar, body func()) {
	again := m.NewLabel("repeat")
	m.Set(counter, count)
	m.Place(again)
	body()
	m.Countdown(counter, again)
}

// consume runs body while at least step is left in the register, taking step off each time.
func consume(m machine, left reg, step int, body func()) {
	again, done := m.NewLabel("consume"), m.NewLabel("done")
	m.JumpIf(left, less, imm(step), done)
	m.Place(again)
	body()
	m.AddTo(left, imm(-step))
	m.JumpIf(left, atLeast, imm(step), again)
	m.Place(done)
}

// ifSet loads a value into the register, and runs body unless it is zero.
func ifSet(m machine, into reg, value scalar, body func()) {
	skip := m.NewLabel("skip")
	if value != into {
		m.Set(into, value)
	}
	m.JumpIf(into, equal, imm(0), skip)
	body()
	m.Place(skip)
}
