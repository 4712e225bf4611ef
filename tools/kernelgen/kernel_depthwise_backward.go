package main

import "fmt"

// depthwiseBackward is one kernel of simd.DepthwiseBackward: a window of rows by columns taps, whose weights
// and gradients stay in registers while pixels stream past.
type depthwiseBackward struct{ rows, columns int }

func depthwiseBackwardKernels(target) []kernel {
	var kernels []kernel
	for rows := 1; rows <= 3; rows++ {
		for columns := 1; columns <= 3; columns++ {
			kernels = append(kernels, kernel{
				name: fmt.Sprintf("%dx%d", rows, columns),
				key:  fmt.Sprintf("%d*MaxWindow + %d", rows, columns),
				emit: depthwiseBackward{rows, columns}.emit, inOrder: rows*columns >= 2,
			})
		}
	}
	return kernels
}

type depthwiseBackwardState struct {
	depthwiseBackward
	m machine
	// dy has the address of each row of the window, and dyIndex the offset of each column.
	dy, dyIndex                           []reg
	x, dx, index, position, prefetch      reg
	stride, columnStep                    scalar
	srcRows, dstRows, limit, prefetchStep scalar
}

// emit takes the channels a vector at a time.
func (k depthwiseBackward) emit(m machine) {
	s := &depthwiseBackwardState{depthwiseBackward: k, m: m, index: m.Reg(), position: m.Reg()}
	m.SetTail(m.Arg("tail"), s.index)
	s.x, s.dx = loaded(m, m.Arg("x")), loaded(m, m.Arg("dx"))
	for row := range k.rows {
		s.dy = append(s.dy, loaded(m, argAt(m, "dy", row)))
	}
	for range k.columns {
		s.dyIndex = append(s.dyIndex, m.Reg())
	}
	s.prefetch = loaded(m, prefetchArg(m, "at"))
	s.stride, s.columnStep = m.Hold(m.Arg("stride")), m.Hold(m.Arg("columnStep"))
	s.srcRows, s.dstRows = m.Hold(m.Arg("srcRows")), m.Hold(m.Arg("dstRows"))
	s.limit = m.Hold(m.Arg("end"))
	s.prefetchStep = m.Hold(prefetchArg(m, "step"))

	next, tail := m.NewLabel("vector"), m.NewLabel("tail")
	m.Place(next)
	m.Set(s.index, m.Arg("column"))
	m.JumpIf(s.index, atLeast, m.Arg("whole"), tail)
	s.vector(false)
	bytes := imm(m.Target().vectorBytes())
	for _, pointer := range append([]reg{s.x, s.dx}, s.dy...) {
		m.AddTo(pointer, bytes)
	}
	m.Set(s.index, m.Arg("column"))
	m.AddTo(s.index, bytes)
	m.Save(m.Arg("column"), s.index)
	m.Jump(next)
	m.Place(tail)
	ifSet(m, s.index, m.Arg("tail"), func() { s.vector(true) })
}

// eachTap gives visit the address of each tap's vector in the filter or its gradient.
func (s *depthwiseBackwardState) eachTap(field string, visit func(tap int, at mem)) {
	m := s.m
	m.Set(s.position, m.Arg(field))
	m.AddTo(s.position, m.Arg("column"))
	for tap := range s.rows * s.columns {
		m.Set(s.index, argAt(m, "taps", tap))
		visit(tap, mem{base: s.position, index: s.index})
	}
}

// depthwiseBackwardWorking is the number of registers that one pixel needs.
const depthwiseBackwardWorking = 5

// vector takes one vector of channels through all the pixels.
func (s *depthwiseBackwardState) vector(partial bool) {
	m, taps := s.m, s.rows*s.columns
	grads := m.Vecs(taps)
	s.eachTap("filterGrad", func(tap int, at mem) { m.Load(grads[tap:tap+1], at, partial) })

	// Invariants that find no register wait in the arguments.
	f := newFormula(m)
	low, high := f.splat(m.Arg("maskBounds")), f.splat(m.Arg("maskBounds").plus(4))
	weights := make([]value, taps)
	s.eachTap("filter", func(tap int, at mem) {
		weight := m.Vecs(1)
		parked := m.Arg("parked").plus(32 * tap)
		m.Load(weight, at, partial)
		weights[tap] = f.perVector(step{invariant: true}, func(dst vec, _ []vec) { m.Load([]vec{dst}, parked, false) })
		if m.FreeVecs() >= depthwiseBackwardWorking {
			f.hoisted[weights[tap]] = weight[0]
			return
		}
		m.Store(parked, weight, false)
		m.Release(weight...)
	})
	f.hoist(depthwiseBackwardWorking)

	v := &backwardVector{
		depthwiseBackwardState: s, weights: weights, grads: grads, low: low, high: high, partial: partial,
	}
	m.Set(s.position, imm(0))
	if _, ok := m.(inOrderMachine); ok && !partial {
		v.inPairs(f)
	} else {
		v.oneByOne(f)
	}

	s.eachTap("filterGrad", func(tap int, at mem) { m.Store(at, grads[tap:tap+1], partial) })
	m.Release(grads...)
	f.release()
}

// backwardVector is the loop over the pixels, for one vector of channels.
type backwardVector struct {
	*depthwiseBackwardState
	weights   []value
	grads     []vec
	low, high value
	partial   bool
}

// oneByOne takes the pixels from position on, of which there is at least one.
func (v *backwardVector) oneByOne(invariants *formula) {
	m, next := v.m, v.m.NewLabel("pixel")
	m.Place(next)
	v.pixels(invariants, v.index).emit(1, v.partial)
	m.AddTo(v.position, imm(4))
	m.JumpIf(v.position, less, v.limit, next)
}

// inPairs takes two pixels at a time, so that an in-order core can work on one while it waits for the other.
func (v *backwardVector) inPairs(invariants *formula) {
	m := v.m
	next, last, done := m.NewLabel("pair"), m.NewLabel("last"), m.NewLabel("done")
	pairsEnd := m.Reg()
	m.Sum(pairsEnd, inRegister(m, v.limit, pairsEnd), imm(-4))
	m.JumpIf(v.position, atLeast, pairsEnd, last)
	m.Place(next)
	v.pixels(invariants, v.index, m.Reg()).emit(1, false)
	m.AddTo(v.position, imm(4))
	m.JumpIf(v.position, less, pairsEnd, next)
	m.Place(last)
	m.JumpIf(v.position, atLeast, v.limit, done)
	v.oneByOne(invariants)
	m.Place(done)
}

// pixels returns the formula for consecutive pixels from position on, each with a register for its offset in x. It
// leaves position at the last of them.
func (v *backwardVector) pixels(invariants *formula, indices ...reg) *formula {
	f := invariants.fork()
	xs, sums := make([]value, len(indices)), make([]value, len(indices))
	for i, index := range indices {
		if i > 0 {
			f.then(func() { v.m.AddTo(v.position, imm(4)) })
		}
		f.then(func() { v.locate(index) })
		xs[i], sums[i] = v.products(f, index)
	}
	f.append(step{operands: sums, emit: func(_ []vec, sums [][]vec, _ bool) { v.addResidual(indices, sums) }})
	for i, index := range indices {
		f.store(v.dx, index, f.mask(sums[i], xs[i], v.low, v.high))
	}
	return f
}

// halves returns the machine if it should load this vector in halves.
func (v *backwardVector) halves() (inOrderMachine, bool) {
	inOrder, ok := v.m.(inOrderMachine)
	return inOrder, ok && !v.partial
}

// locate prefetches once, and sets the offsets of the pixel at position.
func (v *backwardVector) locate(index reg) {
	m := v.m
	m.Prefetch(mem{base: v.prefetch})
	m.AddTo(v.prefetch, v.prefetchStep)
	m.SetInt32(index, mem{base: inRegister(m, v.dstRows, index), index: v.position})
	m.SetInt32(v.dyIndex[0], mem{base: inRegister(m, v.srcRows, v.dyIndex[0]), index: v.position})
	m.MulBy(index, v.stride)
	m.MulBy(v.dyIndex[0], v.stride)
	if _, ok := v.halves(); ok {
		return // the loads step from column to column
	}
	for column, offset := range v.dyIndex[1:] {
		m.Sum(offset, v.dyIndex[column], v.columnStep)
	}
}

// loaders return the functions that load a pixel's x, and its dy for each tap in turn.
func (v *backwardVector) loaders(f *formula, index reg) (x func() value, dy func(row, column int) value) {
	inOrder, ok := v.halves()
	if !ok {
		return func() value { return f.load(v.x, index) },
			func(row, column int) value { return f.load(v.dy[row], v.dyIndex[column]) }
	}
	x = func() value {
		return f.perVector(step{}, func(dst vec, _ []vec) { inOrder.LoadInHalves(dst, v.m.At(v.x, index)) })
	}
	var at mem
	return x, func(row, column int) value {
		return f.perVector(step{}, func(dst vec, _ []vec) {
			if column == 0 {
				at = v.m.At(v.dy[row], v.dyIndex[0])
			}
			loadAndStep(v.m, dst, at.base, v.columnStep)
		})
	}
}

// products adds a pixel to the filter's gradient, and returns its x and its sum over the taps. Where registers allow,
// loads run ahead of their use and the taps alternate between several sums, for in-order cores.
func (v *backwardVector) products(f *formula, index reg) (x, sum value) {
	lead, chains := 1, 1
	if v.m.Target().vectors > 16 {
		lead, chains = 2, (len(v.weights)+4)/5
	}
	loadX, loadDY := v.loaders(f, index)
	x = loadX()
	sums := make([]value, chains)
	var loaded []value
	for tap, weight := range v.weights {
		for next := len(loaded); next <= tap+lead && next < len(v.weights); next++ {
			loaded = append(loaded, loadDY(next/v.columns, next%v.columns))
		}
		dy := loaded[tap]
		f.append(step{operands: []value{x, dy}, emit: func(_ []vec, operands [][]vec, _ bool) {
			v.m.MulAdd(v.grads[tap], operands[0][0], operands[1][0])
		}})
		if tap < chains {
			sums[tap] = f.do(mul, dy, weight)
		} else {
			sums[tap%chains] = f.mulAdd(sums[tap%chains], dy, weight)
		}
	}
	sum = sums[0]
	for _, other := range sums[1:] {
		sum = f.do(add, sum, other)
	}
	return x, sum
}

func (v *backwardVector) addResidual(indices []reg, sums [][]vec) {
	m, at := v.m, v.dyIndex[0]
	ifSet(m, at, m.Arg("residual"), func() {
		m.AddTo(at, m.Arg("column"))
		for i, index := range indices {
			residual := m.Vecs(1)
			m.Load(residual, mem{base: at, index: index}, v.partial)
			m.Do(add, sums[i][0], sums[i][0], residual[0])
			m.Release(residual...)
		}
	})
}
