package main

import "fmt"

// As in package simd.
const (
	stretchPixels   = 7
	slidePrefetches = 4
)

// slide is one kernel of simd.Slide, for one vector of channels. It keeps a stretch's pixels in registers, and a row of
// the window: the weights, or with grad their gradients.
type slide struct {
	taps          int
	partial, grad bool
}

func slideKernels(target) []kernel {
	var kernels []kernel
	for taps := 4; taps <= 7; taps++ {
		for key, ending := range []string{"", "_partial", "_grad", "_grad_partial"} {
			kernels = append(kernels, kernel{fmt.Sprint(taps, ending), fmt.Sprintf("%d*slideKeys + %d", taps, key), slide{taps, key&1 != 0, key&2 != 0}.emit})
		}
	}
	return kernels
}

type slideState struct {
	slide
	m                         machine
	stretch, at, ahead        reg
	src, filter, rows         reg
	first, end                reg
	pixel, filterTap, advance scalar
	pixels                    []vec
}

func (k slide) emit(m machine) {
	s := &slideState{slide: k, m: m, at: m.Reg()}
	if k.partial {
		m.SetTail(m.Arg("tail"), s.at)
	}
	s.src, s.filter, s.rows, s.first, s.end = m.Reg(), m.Reg(), m.Reg(), m.Reg(), m.Reg()
	s.stretch, s.ahead, s.pixels = loaded(m, m.Arg("stretches")), loaded(m, aheadArg(m, "at")), m.Vecs(stretchPixels)
	s.pixel, s.filterTap, s.advance = m.Hold(m.Arg("pixel")), m.Hold(m.Arg("filterTap")), m.Hold(aheadArg(m, "step"))
	next, summed := m.NewLabel("stretch"), m.NewLabel("summed")
	m.Place(next)
	s.start()
	s.offset(s.src, "Src", m.Arg("src"))
	s.offset(s.filter, "Filter", m.Arg("filter"))
	m.SetInt32(s.first, s.field("First"))
	m.SetInt32(s.end, s.field("End"))
	m.SetInt32(s.rows, s.field("Rows"))
	m.JumpIf(s.rows, equal, imm(0), summed)
	repeat(m, s.rows, s.rows, s.row)
	m.Place(summed)
	if !k.grad {
		s.finish()
	}
	m.AddTo(s.stretch, imm(4*7))
	m.JumpIf(s.stretch, atMost, m.Arg("last"), next)
}

func (s *slideState) field(name string) mem { return mem{base: s.stretch, field: "Stretch_" + name} }

// offset sets a register to base plus one of the stretch's offsets.
func (s *slideState) offset(into reg, name string, base scalar) {
	s.m.SetInt32(into, s.field(name))
	s.m.MulBy(into, imm(4))
	s.m.AddTo(into, base)
}

// eachPixel visits the stretch's pixels, with s.at at base plus the offset of each. It overwrites s.rows.
func (s *slideState) eachPixel(base scalar, visit func(pixel []vec)) {
	m, done := s.m, s.m.NewLabel("pixels")
	s.offset(s.at, "Dst", base)
	m.SetInt32(s.rows, s.field("Count"))
	for i := range s.pixels {
		if i > 0 {
			m.JumpIf(s.rows, equal, imm(i), done)
			m.AddTo(s.at, s.pixel)
		}
		visit(s.pixels[i : i+1])
	}
	m.Place(done)
}

func (s *slideState) start() {
	m := s.m
	m.Constant(s.pixels[0], 0)
	if !s.grad {
		ifSet(m, s.at, m.Arg("bias"), func() { m.Load(s.pixels[:1], mem{base: s.at}, s.partial) })
	}
	for _, pixel := range s.pixels[1:] {
		m.Move(pixel, s.pixels[0])
	}
	if s.grad {
		s.eachPixel(m.Arg("dst"), func(pixel []vec) { m.Load(pixel, mem{base: s.at}, s.partial) })
	}
}

// row takes one row of the window along the stretch.
func (s *slideState) row() {
	m := s.m
	window, value := m.Vecs(s.taps), m.Vecs(1)
	eachTap := func(visit func(tap []vec)) {
		m.Set(s.at, s.filter)
		for tap := range window {
			visit(window[tap : tap+1])
			m.AddTo(s.at, s.filterTap)
		}
	}
	eachTap(func(tap []vec) { m.Load(tap, mem{base: s.at}, s.partial) })
	for range slidePrefetches {
		m.Prefetch(mem{base: s.ahead})
		m.AddTo(s.ahead, s.advance)
	}
	m.Set(s.at, s.src)
	done := m.NewLabel("row")
	for position := range stretchPixels + s.taps - 1 {
		outside := m.NewLabel("outside")
		if position < s.taps-1 {
			m.JumpIf(s.first, atLeast, imm(position+1), outside)
		}
		m.Load(value, mem{base: s.at}, s.partial)
		for i := max(position-s.taps+1, 0); i <= min(position, stretchPixels-1); i++ {
			if s.grad {
				m.MulAdd(window[position-i], value[0], s.pixels[i])
			} else {
				m.MulAdd(s.pixels[i], value[0], window[position-i])
			}
		}
		m.AddTo(s.at, s.pixel)
		m.JumpIf(s.end, equal, imm(position+1), done)
		m.Place(outside)
	}
	m.Place(done)
	if s.grad {
		eachTap(func(tap []vec) { m.Store(mem{base: s.at}, tap, s.partial) })
	}
	m.AddTo(s.src, m.Arg("srcRow"))
	m.AddTo(s.filter, m.Arg("filterRow"))
	m.Release(append(window, value...)...)
}

// finish applies the addend, the clamp and the gate, and stores the pixels.
func (s *slideState) finish() {
	m := s.m
	low, high, other, scratch := m.Vec(), m.Vec(), m.Vecs(1), m.Vec()
	beside := func(field string, use func(sum vec)) {
		ifSet(m, s.src, m.Arg(field), func() {
			s.eachPixel(s.src, func(pixel []vec) {
				m.Load(other, mem{base: s.at}, s.partial)
				use(pixel[0])
			})
		})
	}
	bounds := func(pair int) {
		m.Splat(low, m.Arg("bounds").plus(8*pair))
		m.Splat(high, m.Arg("bounds").plus(8*pair+4))
	}
	beside("addend", func(sum vec) { m.Do(add, sum, sum, other[0]) })
	bounds(0)
	for _, sum := range s.pixels {
		m.Do(maximum, sum, low, sum)
		m.Do(minimum, sum, high, sum)
	}
	bounds(1)
	beside("gate", func(sum vec) {
		m.Select(sum, scratch, low, less, other[0], sum, noVec)
		m.Select(sum, scratch, other[0], less, high, sum, noVec)
	})
	s.eachPixel(m.Arg("dst"), func(pixel []vec) { m.Store(mem{base: s.at}, pixel, s.partial) })
}
