package main

import (
	"maps"
	"math"
	"slices"
)

// value is the result of a step of a formula.
type value int

// zero stands for a vector of zeros as the last operand of choose.
const zero value = -1

// step is one operation of a formula.
type step struct {
	operands []value
	// result says that the step gives a value. With fresh, that may not share a register with an operand;
	// with tied, its register starts as a copy of the first operand's.
	result, fresh, tied bool
	// invariant steps give the same vector all along a row, and in every row unless eachRow is set.
	invariant, eachRow bool
	// emit gets a register for each of the vectors that are worked on side by side, and likewise for each operand.
	emit func(dst []vec, operands [][]vec, partial bool)
}

// formula is straight-line vector code without registers, which it assigns when it is emitted.
type formula struct {
	m         machine
	steps     []step
	constants map[uint32]value
	// hoisted has the registers of the invariants that are kept out of the loop.
	hoisted map[value]vec
}

func newFormula(m machine) *formula {
	return &formula{m: m, constants: map[uint32]value{}, hoisted: map[value]vec{}}
}

// fork returns a formula that starts with the steps so far, and shares the registers of their invariants.
func (f *formula) fork() *formula {
	return &formula{m: f.m, steps: slices.Clone(f.steps), constants: maps.Clone(f.constants), hoisted: f.hoisted}
}

func (f *formula) append(s step) value {
	f.steps = append(f.steps, s)
	return value(len(f.steps) - 1)
}

// perVector appends a step that does the same to each of the vectors.
func (f *formula) perVector(s step, emit func(dst vec, operands []vec)) value {
	s.result = true
	s.emit = func(dst []vec, operands [][]vec, _ bool) {
		for i := range dst {
			var each []vec
			for _, operand := range operands {
				each = append(each, operand[i])
			}
			emit(dst[i], each)
		}
	}
	return f.append(s)
}

func (f *formula) load(base, index reg) value {
	return f.append(step{result: true, emit: func(dst []vec, _ [][]vec, partial bool) {
		f.m.Load(dst, mem{base: base, index: index}, partial)
	}})
}

func (f *formula) store(base, index reg, x value) {
	f.append(step{operands: []value{x}, emit: func(_ []vec, operands [][]vec, partial bool) {
		f.m.Store(mem{base: base, index: index}, operands[0], partial)
	}})
}

// then appends scalar code.
func (f *formula) then(emit func()) { f.append(step{emit: func([]vec, [][]vec, bool) { emit() }}) }

func (f *formula) splat(at mem) value {
	return f.perVector(step{invariant: true}, func(dst vec, _ []vec) { f.m.Splat(dst, at) })
}

func (f *formula) bits(bits uint32) value {
	if _, ok := f.constants[bits]; !ok {
		f.constants[bits] = f.perVector(step{invariant: true}, func(dst vec, _ []vec) { f.m.Constant(dst, bits) })
	}
	return f.constants[bits]
}

func (f *formula) number(x float64) value { return f.bits(math.Float32bits(float32(x))) }

// do applies op to one or two operands.
func (f *formula) do(op arithmetic, operands ...value) value {
	return f.perVector(step{operands: operands}, func(dst vec, x []vec) { f.m.Do(op, dst, x[0], x[len(x)-1]) })
}

// mulAdd is sum + a * b.
func (f *formula) mulAdd(sum, a, b value) value {
	s := step{operands: []value{sum, a, b}, fresh: true, tied: true}
	return f.perVector(s, func(dst vec, x []vec) { f.m.MulAdd(dst, x[1], x[2]) })
}

func (f *formula) shift(x value, count int) value {
	return f.perVector(step{operands: []value{x}}, func(dst vec, x []vec) { f.m.Shift(dst, x[0], count) })
}

// choose is x where a cond b, else y.
func (f *formula) choose(a value, cond condition, b, x, y value) value {
	s := step{operands: []value{a, b, x, y}, fresh: true}
	return f.perVector(s, func(dst vec, v []vec) { f.m.Select(dst, dst, v[0], cond, v[1], v[2], v[3]) })
}

// hoist computes the invariants before the loop, as many as leave reserve registers free.
// The rest are loaded again at each use.
func (f *formula) hoist(reserve int) {
	for i, s := range f.steps {
		if _, done := f.hoisted[value(i)]; s.invariant && !done && f.m.FreeVecs() > reserve {
			f.hoisted[value(i)] = f.m.Vec()
			s.emit([]vec{f.hoisted[value(i)]}, nil, false)
		}
	}
}

// refresh computes the hoisted invariants that change with the row.
func (f *formula) refresh() {
	for i, s := range f.steps {
		if register, ok := f.hoisted[value(i)]; ok && s.eachRow {
			s.emit([]vec{register}, nil, false)
		}
	}
}

// release frees the registers of the invariants, after the loop.
func (f *formula) release() { f.m.Release(slices.Sorted(maps.Values(f.hoisted))...) }

// emit writes the formula for count consecutive vectors, with their instructions interleaved.
func (f *formula) emit(count int, partial bool) {
	lastUse := f.lastUses()
	held := map[value][]vec{zero: slices.Repeat([]vec{noVec}, count)}
	for v, register := range f.hoisted {
		held[v] = slices.Repeat([]vec{register}, count)
	}
	for i, s := range f.steps {
		if s.invariant {
			continue
		}
		operands, dying := f.operands(s, held, count, func(v value) bool { return lastUse[v] == i })
		var dst []vec
		if s.result {
			dst, dying = f.destination(s, count, operands, dying)
		}
		s.emit(dst, operands, partial)
		held[value(i)] = dst
		f.m.Release(slices.Concat(dying...)...)
	}
}

// destination returns the registers for a step's result, which are a dying operand's where the step allows, and the
// dying registers that it leaves.
func (f *formula) destination(s step, count int, operands, dying [][]vec) (dst []vec, left [][]vec) {
	if i := slices.IndexFunc(dying, func(v []vec) bool { return len(v) == count }); i >= 0 {
		dst = dying[i]
		if !s.fresh || s.tied && dst[0] == operands[0][0] {
			return dst, slices.Delete(dying, i, i+1)
		}
	}
	dst = f.m.Vecs(count)
	if s.tied {
		for j := range dst {
			f.m.Move(dst[j], operands[0][j])
		}
	}
	return dst, dying
}

// peak is the most values that the formula has in registers at once, invariants aside.
func (f *formula) peak() (most int) {
	lastUse := f.lastUses()
	for i := range f.steps {
		live := 0
		for v, s := range f.steps[:i+1] {
			needed := v == i || lastUse[value(v)] >= i
			if s.result && !s.invariant && needed {
				live++
			}
		}
		most = max(most, live)
	}
	return most
}

func (f *formula) lastUses() map[value]int {
	lastUse := map[value]int{}
	for i, s := range f.steps {
		for _, operand := range s.operands {
			lastUse[operand] = i
		}
	}
	return lastUse
}

// operands returns the registers of a step's operands, and those of them that nothing needs afterwards.
func (f *formula) operands(
	s step, held map[value][]vec, count int, isLastUse func(value) bool,
) (operands, dying [][]vec) {
	for j, v := range s.operands {
		registers, ok := held[v]
		computed := v != zero && !f.steps[v].invariant
		switch {
		case !ok: // an invariant that found no register. A sum that starts from it needs one for each vector.
			loaded := f.m.Vecs(1)
			if s.tied && j == 0 {
				loaded = append(loaded, f.m.Vecs(count-1)...)
			}
			f.steps[v].emit(loaded, nil, false)
			registers = slices.Repeat(loaded, count/len(loaded))
			dying = append(dying, loaded)
		case computed && isLastUse(v) && slices.Index(s.operands, v) == j:
			dying = append(dying, registers)
		}
		operands = append(operands, registers)
	}
	return operands, dying
}

// alongRow applies the formula along a row, whose whole vectors and tail the arguments give. It advances the
// indices past the whole vectors, and overwrites left.
func (f *formula) alongRow(unroll int, left reg, indices ...reg) {
	m := f.m
	m.Set(left, m.Arg("vectors"))
	for _, count := range slices.Compact([]int{unroll, 1}) {
		consume(m, left, count, func() {
			f.emit(count, false)
			for _, index := range indices {
				m.AddTo(index, imm(count*m.Target().vectorBytes()))
			}
		})
	}
	ifSet(m, left, m.Arg("tail"), func() { f.emit(1, true) })
}
