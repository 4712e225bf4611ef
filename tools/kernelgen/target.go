package main

import (
	"fmt"
	"slices"
	"strings"
)

// target describes an instruction set.
type target struct {
	// name is that of the target's variable and of its files. The library calls it by its label, if it has one.
	name, label, arch string
	// lanes is the number of float32 in a vector, and vectors the number of vector registers.
	lanes, vectors int
	// maxWidth is the widest GEMM tile, in vectors; spare is how many registers it leaves for A's values.
	maxWidth, spare int
	// freeTail says that partial loads and stores cost no more than whole ones.
	freeTail bool
	machine  func(*emitter) machine
	// core is the in-order core that the target is a schedule for, if any. It then has only the kernels that gain from
	// that, and leaves the rest to the target that its label names.
	core *core

	// dot and loadsAhead are those of an integer target. A tile loads that many rows' values ahead of their use.
	dot        dotProduct
	loadsAhead int
	// unfused says that an integer target's multiply-add rounds twice.
	unfused bool
}

var neonTarget = target{name: "neon", arch: "arm64", lanes: 4, vectors: 32, maxWidth: 4, spare: 4, machine: newNEON}

// neonFor returns a schedule of NEON. Its tiles are the same, so it sums in the same order.
func neonFor(name string, c *core) target {
	t := neonTarget
	t.name, t.label = name, neonTarget.name
	t.core, t.machine = c, newNEONInOrder
	return t
}

var floatTargets = []target{
	{name: "avx512", arch: "amd64", lanes: 16, vectors: 32, maxWidth: 4, spare: 2, freeTail: true, machine: newAVX512},
	{name: "avx2", arch: "amd64", lanes: 8, vectors: 16, maxWidth: 3, spare: 1, machine: newAVX2},
	neonTarget,
	neonFor("a53", cortexA53),
	neonFor("a55", cortexA55),
	{name: "neon", arch: "arm", lanes: 4, vectors: 16, maxWidth: 3, spare: 1, machine: newARMv7},
	{name: "rvv256", arch: "riscv64", lanes: 8, vectors: 31, maxWidth: 4, spare: 3, machine: newRVV},
	{name: "rvv128", arch: "riscv64", lanes: 4, vectors: 31, maxWidth: 4, spare: 3, machine: newRVV},
}

var integerTargets = []target{
	{
		name: "avx512vnni", arch: "amd64", lanes: 16, vectors: 32, maxWidth: 4, spare: 2,
		machine: newAVX512VNNI, dot: dotProduct{4, stagedUnsigned},
	},
	{
		name: "avxvnni", arch: "amd64", lanes: 8, vectors: 16, maxWidth: 2, spare: 2,
		machine: newAVXVNNI, dot: dotProduct{4, stagedUnsigned},
	},
	{
		name: "avx2", arch: "amd64", lanes: 8, vectors: 16, maxWidth: 2, spare: 2,
		machine: newAVX2Integer, dot: dotProduct{2, stagedWide},
	},
	{
		name: "neondot", arch: "arm64", lanes: 4, vectors: 32, maxWidth: 4, spare: 4,
		machine: newNEONDot, dot: dotProduct{4, stagedSigned}, loadsAhead: 3,
	},
	{
		name: "neon", arch: "arm64", lanes: 4, vectors: 32, maxWidth: 4, spare: 6,
		machine: newNEONPlain, dot: dotProduct{2, stagedSigned}, loadsAhead: 1,
	},
	{
		name: "neon", arch: "arm", lanes: 4, vectors: 16, maxWidth: 4, spare: 4,
		machine: newARMv7Integer, dot: dotProduct{2, stagedSigned}, loadsAhead: 1,
	},
	{
		name: "neonvfpv3", label: "neon-vfpv3", arch: "arm", lanes: 4, vectors: 16, maxWidth: 4, spare: 4,
		machine: newARMv7Integer, dot: dotProduct{2, stagedSigned}, loadsAhead: 1, unfused: true,
	},
	{
		name: "rvv256", arch: "riscv64", lanes: 8, vectors: 31, maxWidth: 4, spare: 3,
		machine: newRVVInteger, dot: dotProduct{1, stagedUnsigned}, loadsAhead: 1,
	},
	{
		name: "rvv128", arch: "riscv64", lanes: 4, vectors: 31, maxWidth: 4, spare: 3,
		machine: newRVVInteger, dot: dotProduct{1, stagedUnsigned}, loadsAhead: 1,
	},
}

func (t target) vectorBytes() int { return 4 * t.lanes }

func (t target) pointerBytes() int {
	if t.arch == "arm" {
		return 4
	}
	return 8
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
	// frameBytes is the size of the kernel's stack frame.
	frameBytes int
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

// emitWord emits an instruction that Go's assembler lacks. Its text is as llvm-mc takes it, which a test checks.
func (e *emitter) emitWord(word uint32, format string, operands ...any) {
	e.emit("WORD", fmt.Sprintf("$0x%08x // ", word)+fmt.Sprintf(format, operands...))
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
		i = len(d.tables)
		d.tables = append(d.tables, words)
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
