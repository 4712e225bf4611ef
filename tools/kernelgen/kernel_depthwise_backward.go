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
				emit: depthwiseBackward{rows, columns}.emit,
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
	s.pixel(f, weights, grads, low, high)
	f.hoist(depthwiseBackwardWorking)

	next := m.NewLabel("pixel")
	m.Set(s.position, imm(0))
	m.Place(next)
	m.Prefetch(mem{base: s.prefetch})
	m.AddTo(s.prefetch, s.prefetchStep)
	s.locate()
	f.emit(1, partial)
	m.AddTo(s.position, imm(4))
	m.JumpIf(s.position, less, s.limit, next)

	s.eachTap("filterGrad", func(tap int, at mem) { m.Store(at, grads[tap:tap+1], partial) })
	m.Release(grads...)
	f.release()
}

// locate sets the offsets of the pixel at position.
func (s *depthwiseBackwardState) locate() {
	m := s.m
	m.SetInt32(s.index, mem{base: inRegister(m, s.dstRows, s.index), index: s.position})
	m.SetInt32(s.dyIndex[0], mem{base: inRegister(m, s.srcRows, s.dyIndex[0]), index: s.position})
	m.MulBy(s.index, s.stride)
	m.MulBy(s.dyIndex[0], s.stride)
	for column, index := range s.dyIndex[1:] {
		m.Sum(index, s.dyIndex[column], s.columnStep)
	}
}

// pixel is the loop's body. Where registers allow, loads run ahead of their use and the taps alternate between
// several sums, for in-order cores.
func (s *depthwiseBackwardState) pixel(f *formula, weights []value, grads []vec, low, high value) {
	lead, chains := 1, 1
	if s.m.Target().vectors > 16 {
		lead, chains = 2, (len(weights)+4)/5
	}
	x := f.load(s.x, s.index)
	sums := make([]value, chains)
	var loaded []value
	for tap, weight := range weights {
		for next := len(loaded); next <= tap+lead && next < len(weights); next++ {
			loaded = append(loaded, f.load(s.dy[next/s.columns], s.dyIndex[next%s.columns]))
		}
		dy := loaded[tap]
		f.append(step{operands: []value{x, dy}, emit: func(_ []vec, v [][]vec, _ bool) {
			s.m.MulAdd(grads[tap], v[0][0], v[1][0])
		}})
		if tap < chains {
			sums[tap] = f.do(mul, dy, weight)
		} else {
			sums[tap%chains] = f.mulAdd(sums[tap%chains], dy, weight)
		}
	}
	sum := sums[0]
	for _, other := range sums[1:] {
		sum = f.do(add, sum, other)
	}
	f.append(step{operands: []value{sum}, emit: func(_ []vec, v [][]vec, partial bool) {
		s.addResidual(v[0][0], partial)
	}})
	f.store(s.dx, s.index, f.mask(sum, x, low, high))
}

func (s *depthwiseBackwardState) addResidual(sum vec, partial bool) {
	m, at := s.m, s.dyIndex[0]
	ifSet(m, at, m.Arg("residual"), func() {
		residual := m.Vecs(1)
		m.AddTo(at, m.Arg("column"))
		m.Load(residual, mem{base: at, index: s.index}, partial)
		m.Do(add, sum, sum, residual[0])
		m.Release(residual...)
	})
}
