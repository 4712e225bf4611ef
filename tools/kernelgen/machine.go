package main

import (
	"fmt"
	"slices"
	"strings"
)

// target describes an instruction set.
type target struct {
	name, arch string
	// lanes is the number of float32 in a vector, and vectors the number of vector registers.
	lanes, vectors int
	// maxWidth is the widest product tile, in vectors; spare is how many registers it leaves for A's values.
	maxWidth, spare int
	// freeTail says that partial loads and stores cost no more than whole ones.
	freeTail bool
	machine  func(*emitter) machine
}

var targets = []target{
	{name: "avx512", arch: "amd64", lanes: 16, vectors: 32, maxWidth: 4, spare: 2, freeTail: true, machine: newAVX512},
	{name: "avx2", arch: "amd64", lanes: 8, vectors: 16, maxWidth: 3, spare: 1, machine: newAVX2},
	{name: "neon", arch: "arm64", lanes: 4, vectors: 32, maxWidth: 4, spare: 4, machine: newNEON},
}

func (t target) vectorBytes() int { return 4 * t.lanes }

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
	}
	// scalar is a 64-bit integer operand: a reg, an imm or a mem.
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
	atMost  // likewise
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
	intSub
	sqrt    // one operand
	toFloat // one operand
	toInt   // one operand, within the range of int32; it rounds towards zero
)

// machine is what a kernel is written against.
type machine interface {
	Target() target
	// Reg and Vec take a register; running out of them fails the generation, as nothing spills.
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

// emitter is the part of a machine that all instruction sets share: text, labels and free registers.
type emitter struct {
	target    target
	arguments string
	tables    *dataTables
	text      strings.Builder
	args      reg
	regs      []reg
	vecs      []vec
	labels    int
}

func (e *emitter) start(args reg, regs []reg) {
	e.args, e.regs = args, regs
	for v := range vec(e.target.vectors) {
		e.vecs = append(e.vecs, v)
	}
}

func (e *emitter) emit(mnemonic string, operands ...any) {
	texts := make([]string, len(operands))
	for i, operand := range operands {
		texts[i] = fmt.Sprint(operand)
	}
	e.text.WriteString(strings.TrimRight("\t"+mnemonic+" "+strings.Join(texts, ", "), " ") + "\n")
}

func take[T any](free *[]T) T {
	if len(*free) == 0 {
		panic("kernelgen: out of registers")
	}
	first := (*free)[0]
	*free = (*free)[1:]
	return first
}

func (e *emitter) Target() target         { return e.target }
func (e *emitter) Reg() reg               { return take(&e.regs) }
func (e *emitter) Vec() vec               { return take(&e.vecs) }
func (e *emitter) FreeVecs() int          { return len(e.vecs) }
func (e *emitter) Release(vectors ...vec) { e.vecs = append(e.vecs, vectors...) }
func (e *emitter) Arg(field string) mem   { return mem{base: e.args, field: e.arguments + "_" + field} }
func (e *emitter) Jump(to label)          { e.emit("JMP", to) }
func (e *emitter) Place(l label)          { fmt.Fprintf(&e.text, "%s:\n", l) }

func (e *emitter) Vecs(n int) []vec {
	vectors := make([]vec, n)
	for i := range vectors {
		vectors[i] = e.Vec()
	}
	return vectors
}

func (e *emitter) NewLabel(name string) label {
	e.labels++
	return label(fmt.Sprintf("%s%d", name, e.labels))
}

// dataTables collects the read-only words that a file's kernels refer to.
type dataTables struct{ tables [][]uint32 }

func (d *dataTables) symbol(words ...uint32) string {
	i := slices.IndexFunc(d.tables, func(table []uint32) bool { return slices.Equal(table, words) })
	if i < 0 {
		i, d.tables = len(d.tables), append(d.tables, words)
	}
	return fmt.Sprintf("table%d<>(SB)", i)
}

func (d *dataTables) String() string {
	var text strings.Builder
	for i, table := range d.tables {
		text.WriteString("\n")
		for j, word := range table {
			fmt.Fprintf(&text, "DATA table%d<>+%d(SB)/4, $0x%08x\n", i, 4*j, word)
		}
		fmt.Fprintf(&text, "GLOBL table%d<>(SB), RODATA|NOPTR, $%d\n", i, 4*len(table))
	}
	return text.String()
}

// loaded takes a register and sets it to a field of the arguments.
func loaded(m machine, field mem) reg {
	r := m.Reg()
	m.Set(r, field)
	return r
}

// aheadArg is a field of the arguments' simd.prefetching.
func aheadArg(m machine, field string) mem {
	arg := m.Arg("ahead")
	arg.field += "+prefetching_" + field
	return arg
}

// assign sets what Hold returned.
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

// ifSet loads a field into the register, and runs body unless it is zero.
func ifSet(m machine, into reg, field mem, body func()) {
	skip := m.NewLabel("skip")
	m.Set(into, field)
	m.JumpIf(into, equal, imm(0), skip)
	body()
	m.Place(skip)
}
