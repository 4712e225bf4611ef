package main

import "fmt"

// As in package simd.
const (
	stretchPixels   = 7
	slidePrefetches = 4
	stretchBytes    = 7 * 4 // a simd.Stretch is seven int32
)

// slidingWindow is one kernel of simd.SlidingWindow, for one vector of channels. It keeps a stretch's pixels
// in registers, and a row of the window: the weights, or with grad their gradients.
type slidingWindow struct {
	taps          int
	partial, grad bool
}

func slidingWindowKernels(target) []kernel {
	var kernels []kernel
	for taps := 4; taps <= 7; taps++ {
		for key, ending := range []string{"", "_partial", "_grad", "_grad_partial"} {
			kernels = append(kernels, kernel{
				name: fmt.Sprint(taps, ending),
				key:  fmt.Sprintf("%d*slideKeys + %d", taps, key),
				emit: slidingWindow{taps: taps, partial: key&1 != 0, grad: key&2 != 0}.emit,
			})
		}
	}
	return append(kernels, narrowWindowKernels()...)
}

type slidingWindowState struct {
	slidingWindow
	m                         machine
	stretch, at, prefetch     reg
	src, filter, rows         reg
	first, end                reg
	pixel, filterTap, advance scalar
	pixels                    []vec
}

func (k slidingWindow) emit(m machine) {
	s := &slidingWindowState{slidingWindow: k, m: m, at: m.Reg()}
	if k.partial {
		m.SetTail(m.Arg("tail"), s.at)
	}
	s.src, s.filter = m.Reg(), m.Reg()
	s.rows = m.Reg()
	s.first, s.end = m.Reg(), m.Reg()
	s.stretch = loaded(m, m.Arg("stretches"))
	s.prefetch = loaded(m, prefetchArg(m, "at"))
	s.pixels = m.Vecs(stretchPixels)
	s.pixel, s.filterTap = m.Hold(m.Arg("pixel")), m.Hold(m.Arg("filterTap"))
	s.advance = m.Hold(prefetchArg(m, "step"))
	next, summed := m.NewLabel("stretch"), m.NewLabel("summed")
	m.Place(next)
	s.start()
	stretchOffset(m, s.src, s.stretch, "Src", m.Arg("src"))
	stretchOffset(m, s.filter, s.stretch, "Filter", m.Arg("filter"))
	m.SetInt32(s.first, stretchField(s.stretch, "First"))
	m.SetInt32(s.end, stretchField(s.stretch, "End"))
	m.SetInt32(s.rows, stretchField(s.stretch, "Rows"))
	m.JumpIf(s.rows, equal, imm(0), summed)
	repeat(m, s.rows, s.rows, s.row)
	m.Place(summed)
	if !k.grad {
		s.finish()
	}
	m.AddTo(s.stretch, imm(stretchBytes))
	m.JumpIf(s.stretch, atMost, m.Arg("last"), next)
}

func stretchField(stretch reg, name string) mem { return mem{base: stretch, field: "Stretch_" + name} }

// stretchOffset sets a register to base plus one of a stretch's offsets.
func stretchOffset(m machine, into, stretch reg, name string, base scalar) {
	m.SetInt32(into, stretchField(stretch, name))
	m.MulBy(into, imm(4))
	m.AddTo(into, base)
}

// eachPixel visits the stretch's pixels, with s.at at base plus the offset of each. It overwrites s.rows.
func (s *slidingWindowState) eachPixel(base scalar, visit func(pixel []vec)) {
	m, done := s.m, s.m.NewLabel("pixels")
	stretchOffset(m, s.at, s.stretch, "Dst", base)
	m.SetInt32(s.rows, stretchField(s.stretch, "Count"))
	for i := range s.pixels {
		if i > 0 {
			m.JumpIf(s.rows, equal, imm(i), done)
			m.AddTo(s.at, s.pixel)
		}
		visit(s.pixels[i : i+1])
	}
	m.Place(done)
}

func (s *slidingWindowState) start() {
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
func (s *slidingWindowState) row() {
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
		m.Prefetch(mem{base: s.prefetch})
		m.AddTo(s.prefetch, s.advance)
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

// finish applies the residual, the clamp and the activation mask, and stores the pixels.
func (s *slidingWindowState) finish() {
	m := s.m
	low, high := m.Vec(), m.Vec()
	other := m.Vecs(1)
	scratch := m.Vec()
	beside := func(field string, use func(sum vec)) {
		ifSet(m, s.src, m.Arg(field), func() {
			s.eachPixel(s.src, func(pixel []vec) {
				m.Load(other, mem{base: s.at}, s.partial)
				use(pixel[0])
			})
		})
	}
	beside("residual", func(sum vec) { m.Do(add, sum, sum, other[0]) })
	clampIfSet(m, s.at, s.pixels)
	m.Splat(low, m.Arg("maskBounds"))
	m.Splat(high, m.Arg("maskBounds").plus(4))
	beside("mask", func(sum vec) {
		m.Select(sum, scratch, low, less, other[0], sum, noVec)
		m.Select(sum, scratch, other[0], less, high, sum, noVec)
	})
	s.eachPixel(m.Arg("dst"), func(pixel []vec) { m.Store(mem{base: s.at}, pixel, s.partial) })
}
