package main

import (
	"cmp"
	"fmt"
)

// As in package simd.
const (
	narrowPixels     = 8
	narrowTaps       = 3
	maxNarrowStride  = 2
	narrowPrefetches = 2
)

// narrowWindow is one kernel of simd.NarrowWindow. It keeps one vector of channels of a stretch's pixels in registers.
type narrowWindow struct{ stride, pixels int }

func narrowWindowKernels() []kernel {
	var kernels []kernel
	for stride := 1; stride <= maxNarrowStride; stride++ {
		for pixels := 1; pixels <= narrowPixels; pixels++ {
			kernels = append(kernels, kernel{
				name: fmt.Sprintf("narrow_%d_stride%d", pixels, stride),
				key:  fmt.Sprintf("firstNarrowKey + %d*narrowKeys + %d", stride, pixels),
				emit: narrowWindow{stride: stride, pixels: pixels}.emit, inOrder: pixels >= 3,
			})
		}
	}
	return kernels
}

type narrowWindowState struct {
	narrowWindow
	m machine
	// src, dst, filter, first and end are the stretch's, and channel is the offset of the vector being worked on.
	stretch, src, dst, filter, first, end, channel reg
	// rows counts the window's rows, and srcRow and filterRow point to the current one. at is scratch.
	rows, srcRow, filterRow, at, prefetch reg
	pixel, filterTap, advance             scalar
	sums                                  []vec
	// firstStep follows the first position and lastStep leads to the last. Each is pixel, or zero if that position is
	// outside the source. Only an in-order machine has them.
	firstStep, lastStep reg
	// srcAt is its pointer into the source, so that those loads need not follow the filter's.
	srcAt reg
}

func (k narrowWindow) emit(m machine) {
	s := &narrowWindowState{narrowWindow: k, m: m, sums: m.Vecs(k.pixels)}
	for _, r := range []*reg{&s.src, &s.dst, &s.filter, &s.first, &s.end, &s.channel} {
		*r = m.Reg()
	}
	s.rows, s.at = m.Reg(), m.Reg()
	s.srcRow, s.filterRow = m.Reg(), m.Reg()
	s.stretch = loaded(m, m.Arg("stretches"))
	s.prefetch = loaded(m, prefetchArg(m, "at"))
	s.pixel, s.filterTap = m.Hold(m.Arg("pixel")), m.Hold(m.Arg("filterTap"))
	s.advance = m.Hold(prefetchArg(m, "step"))

	next, vector, done := m.NewLabel("stretch"), m.NewLabel("vector"), m.NewLabel("done")
	m.Place(next)
	stretchOffset(m, s.src, s.stretch, "Src", m.Arg("src"))
	stretchOffset(m, s.dst, s.stretch, "Dst", m.Arg("dst"))
	stretchOffset(m, s.filter, s.stretch, "Filter", m.Arg("filter"))
	m.SetInt32(s.first, stretchField(s.stretch, "First"))
	m.SetInt32(s.end, stretchField(s.stretch, "End"))
	if s.isInOrder() {
		s.srcAt = m.Reg()
		s.firstStep = s.stepUnless(s.first, 1)
		s.lastStep = s.stepUnless(s.end, s.lastPosition())
	}
	m.Set(s.channel, imm(0))
	m.Place(vector)
	s.vector()
	m.JumpIf(s.channel, equal, m.Arg("lastVector"), done)
	m.AddTo(s.channel, imm(m.Target().vectorBytes()))
	m.JumpIf(s.channel, atMost, m.Arg("lastVector"), vector)
	m.Set(s.channel, m.Arg("lastVector"))
	m.Jump(vector)
	m.Place(done)
	m.AddTo(s.stretch, imm(stretchBytes))
	m.JumpIf(s.stretch, atMost, m.Arg("last"), next)
}

func (k narrowWindow) lastPosition() int { return k.stride*(k.pixels-1) + narrowTaps - 1 }

func (s *narrowWindowState) isInOrder() bool { return s.m.Target().core != nil }

// stepUnless takes a register and sets it to the distance between pixels, or to zero if edge has the given value. It
// takes that value off edge.
func (s *narrowWindowState) stepUnless(edge reg, outside int) reg {
	m, step := s.m, s.m.Reg()
	m.Set(step, imm(0))
	m.AddTo(edge, imm(-outside))
	ifSet(m, edge, edge, func() { m.Set(step, s.pixel) })
	return step
}

// vector computes and stores one vector of channels of each pixel.
func (s *narrowWindowState) vector() {
	m := s.m
	m.Constant(s.sums[0], 0)
	ifSet(m, s.at, m.Arg("bias"), func() { m.Load(s.sums[:1], mem{base: s.at, index: s.channel}, false) })
	for _, sum := range s.sums[1:] {
		m.Move(sum, s.sums[0])
	}
	summed := m.NewLabel("summed")
	m.Sum(s.srcRow, s.src, s.channel)
	m.Sum(s.filterRow, s.filter, s.channel)
	m.SetInt32(s.rows, stretchField(s.stretch, "Rows"))
	if s.isInOrder() { // a square window is one run, in which each row's loads overlap the row before
		consume(m, s.rows, narrowTaps, func() {
			for range narrowTaps {
				s.row()
			}
		})
	}
	m.JumpIf(s.rows, equal, imm(0), summed)
	repeat(m, s.rows, s.rows, s.row)
	m.Place(summed)
	clampIfSet(m, s.at, s.sums)
	m.Sum(s.at, s.dst, s.channel)
	for i := range s.sums {
		m.Store(mem{base: s.at}, s.sums[i:i+1], false)
		m.AddTo(s.at, s.pixel)
	}
}

// row takes one row of the window along the stretch. Only the first and the last position may be outside the source.
func (s *narrowWindowState) row() {
	m := s.m
	window := m.Vecs(narrowTaps)
	m.Set(s.at, s.filterRow)
	for _, weight := range window {
		loadAndStep(m, weight, s.at, s.filterTap)
	}
	for range narrowPrefetches {
		m.Prefetch(mem{base: s.prefetch})
		m.AddTo(s.prefetch, s.advance)
	}
	take, at := s.branchAndTake, s.at
	if s.isInOrder() {
		take, at = s.loadAndTake, s.srcAt
	}
	m.Set(at, s.srcRow)
	for position := range s.lastPosition() + 1 {
		value := m.Vec()
		take(position, at, value, func() {
			for i, sum := range s.sums {
				if tap := position - i*s.stride; tap >= 0 && tap < narrowTaps {
					m.MulAdd(sum, value, window[tap])
				}
			}
		})
		m.Release(value)
	}
	m.AddTo(s.srcRow, m.Arg("srcRow"))
	m.AddTo(s.filterRow, m.Arg("filterRow"))
	m.Release(window...)
}

// branchAndTake loads a position's value and multiplies by it, unless it is outside the source.
func (s *narrowWindowState) branchAndTake(position int, at reg, value vec, multiply func()) {
	m, last := s.m, s.lastPosition()
	outside := m.NewLabel("outside")
	switch position {
	case 0:
		m.JumpIf(s.first, atLeast, imm(1), outside)
	case last:
		m.JumpIf(s.end, equal, imm(last), outside)
	}
	loadAndStep(m, value, at, s.pixel)
	multiply()
	if position == 0 || position == last {
		m.Place(outside)
	}
}

// loadAndTake does the same with a load that can be scheduled freely. For a position outside the source it loads the
// neighbour, and jumps over the one multiplication alone.
func (s *narrowWindowState) loadAndTake(position int, at reg, value vec, multiply func()) {
	m, last := s.m, s.lastPosition()
	steps := map[int]scalar{0: s.firstStep, last - 1: s.lastStep}
	loadAndStep(m, value, at, cmp.Or(steps[position], s.pixel))
	edge, isEdge := map[int]reg{0: s.first, last: s.end}[position]
	if !isEdge {
		multiply()
		return
	}
	outside := m.NewLabel("outside")
	m.JumpIf(edge, equal, imm(0), outside)
	multiply()
	m.Place(outside)
}
