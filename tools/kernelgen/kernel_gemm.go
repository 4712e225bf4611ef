package main

import (
	"fmt"
	"slices"
)

// tile is one GEMM kernel: it keeps rows by width vectors of C in registers. See simd.IndirectGEMM.
type tile struct {
	depthwise   bool
	rows, width int
	// partial says that the last vector is the tail.
	partial bool
}

// maxRows is the tallest tile of a width. Each row also takes a general register, of which x86 has few;
// depthwise tiles get the ninth so that one tile holds a 3x3 filter's gradient.
func maxRows(t target, depthwise bool, width int) int {
	limit := 8
	if depthwise {
		limit = 9
	}
	return min(limit, (t.vectors-width-t.spare)/width)
}

func gemmKernels(isa target) []kernel {
	var kernels []kernel
	for form, name := range []string{"matrix", "depthwise"} {
		// Width 0 is the tail on its own, for targets where partial vectors cost more.
		for width := 0; width <= isa.maxWidth; width++ {
			if width == 0 && isa.freeTail {
				continue
			}
			t := tile{depthwise: name == "depthwise", width: max(width, 1), partial: width == 0 || isa.freeTail}
			for rows := 1; rows <= maxRows(isa, t.depthwise, t.width); rows++ {
				t.rows = rows
				kernels = append(kernels, kernel{
					name: fmt.Sprintf("%s_%dx%d", name, rows, width*isa.lanes),
					key:  fmt.Sprintf("%d*formKeys + %d*widthKeys + %d", form, width, rows),
					emit: t.emit, inOrder: t.suitsPipelining(),
				})
			}
		}
	}
	kernels = append(kernels, vectorProductKernels(isa)...)
	return append(kernels, peakKernel())
}

// tileState holds a tile's registers.
type tileState struct {
	tile
	m machine
	// row has the address of each row of A while summing, then the offset of each row of C.
	row []reg
	// aIndex, b and count drive the inner loop, and are scratch outside it.
	aIndex, b, count reg
	prefetch         reg
	// segment points to the current one.
	aStep, bStep, prefetchStep, segment scalar
	sums                                [][]vec
}

func (t tile) emit(m machine) {
	s := &tileState{tile: t, m: m, aIndex: m.Reg(), b: m.Reg(), count: m.Reg()}
	if t.partial {
		m.SetTail(m.Arg("tail"), s.count)
	}
	for range t.rows {
		s.row = append(s.row, m.Reg())
		s.sums = append(s.sums, m.Vecs(t.width))
	}
	if t.prefetches() {
		s.prefetch = loaded(m, prefetchArg(m, "at"))
	}
	s.aStep, s.bStep = m.Hold(m.Arg("aStep")), m.Hold(m.Arg("bStep"))
	s.segment = m.Hold(m.Arg("segment"))
	if t.prefetches() {
		s.prefetchStep = m.Hold(prefetchArg(m, "step"))
	}
	next := m.NewLabel("tile")
	m.Place(next)
	s.start()
	s.accumulate()
	s.finish()
	m.Set(s.count, m.Arg("position"))
	m.AddTo(s.count, imm(4*t.rows))
	m.Save(m.Arg("position"), s.count)
	m.JumpIf(s.count, less, m.Arg("end"), next)
	if t.prefetches() {
		m.Save(prefetchArg(m, "at"), s.prefetch)
	}
}

// prefetches says that the tile's steps have loads to spare.
func (t tile) prefetches() bool { return !t.depthwise && t.width > 1 }

// burst does the prefetches that the steps have no room for.
func (s *tileState) burst() {
	m := s.m
	prefetchLines := func(at reg) {
		repeat(m, s.count, s.count, func() {
			m.Prefetch(mem{base: at})
			m.AddTo(at, imm(64))
		})
	}
	ifSet(m, s.count, prefetchArg(m, "burst"), func() {
		if s.prefetches() {
			prefetchLines(s.prefetch)
			return
		}
		// The address has no register of its own.
		m.Set(s.b, prefetchArg(m, "at"))
		prefetchLines(s.b)
		m.Save(prefetchArg(m, "at"), s.b)
	})
}

// offsets sets each row's register to its index in the table times the stride.
func (s *tileState) offsets(table, stride string) {
	m := s.m
	m.Set(s.aIndex, m.Arg(table))
	m.AddTo(s.aIndex, m.Arg("position"))
	m.Set(s.count, m.Arg(stride))
	for i, row := range s.row {
		m.SetInt32(row, mem{base: s.aIndex, offset: 4 * i})
		m.MulBy(row, s.count)
	}
}

// start points the rows at A, and sets every row of sums to the bias.
func (s *tileState) start() {
	m := s.m
	s.offsets("aRows", "aStride")
	m.Set(s.b, m.Arg("a"))
	for _, row := range s.row {
		m.AddTo(row, s.b)
	}
	for _, sum := range s.sums[0] {
		m.Constant(sum, 0)
	}
	ifSet(m, s.b, m.Arg("bias"), func() { m.Load(s.sums[0], mem{base: s.b}, s.partial) })
	for _, sums := range s.sums[1:] {
		for j, sum := range sums {
			m.Move(sum, s.sums[0][j])
		}
	}
}

// accumulate goes through the segments, and through the depth of each.
func (s *tileState) accumulate() {
	m := s.m
	next := m.NewLabel("segment")
	ifSet(m, s.count, m.Arg("segments"), func() {
		m.Place(next)
		assign(m, s.segment, s.count)
		s.burst()
		m.Set(s.count, s.segment)
		m.SetInt32(s.aIndex, mem{base: s.count})
		m.SetInt32(s.b, mem{base: s.count, offset: 4})
		m.MulBy(s.aIndex, imm(4))
		m.MulBy(s.b, s.bStep)
		m.AddTo(s.b, m.Arg("b"))
		s.steps()
		m.Set(s.count, s.segment)
		m.AddTo(s.count, imm(8))
		m.JumpIf(s.count, atMost, m.Arg("lastSegment"), next)
	})
}

// steps goes through the depth of one segment.
func (s *tileState) steps() {
	if inOrder, ok := s.m.(inOrderMachine); ok {
		s.pipelinedSteps(inOrder)
		return
	}
	repeat(s.m, s.count, s.m.Arg("depth"), func() {
		s.step()
		s.advance()
	})
}

// advance moves A, B and the prefetches on by one step.
func (s *tileState) advance() {
	m := s.m
	m.AddTo(s.aIndex, s.aStep)
	m.AddTo(s.b, s.bStep)
	if s.prefetches() {
		m.Prefetch(mem{base: s.prefetch})
		m.AddTo(s.prefetch, s.prefetchStep)
	}
}

// piece is a part of A that is loaded at once, and the sums that it goes into from column on.
type piece struct {
	row, column, width int
	values             []vec
}

// step adds one row of B, times A, to the sums. A's values are loaded as far ahead of their use as
// the spare registers allow, which in-order cores need.
func (s *tileState) step() {
	m := s.m
	b := m.Vecs(s.width)
	m.Load(b, mem{base: s.b}, s.partial)
	if direct, ok := m.(splatMultiplier); ok && s.width == 1 && !s.depthwise {
		for i, row := range s.row {
			direct.MulAddSplat(s.sums[i][0], b[0], m.At(row, s.aIndex))
		}
		m.Release(b...)
		return
	}
	pieces := s.pieces()
	addresses := s.rowAddresses()
	next := 0 // the first piece that is not loaded yet
	for i := range pieces {
		for ; next < len(pieces) && next < i+4 && m.FreeVecs() >= pieces[next].width; next++ {
			p := &pieces[next]
			p.values = m.Vecs(p.width)
			if !s.depthwise {
				m.Element(p.values[0], s.row[p.row], s.aIndex)
				continue
			}
			endsRow := p.column+p.width == s.width
			m.Load(p.values, addresses(p.row).plus(p.column*m.Target().vectorBytes()), s.partial && endsRow)
		}
		s.multiply(pieces[i], b)
		m.Release(pieces[i].values...)
	}
	m.Release(b...)
}

// rowAddresses returns a function that gives the address of each row of A in turn. It works each out a row
// early, as an in-order core waits for an address that has only just been made.
func (s *tileState) rowAddresses() func(row int) mem {
	var known []mem
	return func(row int) mem {
		if s.width == 1 {
			return mem{base: s.row[row], index: s.aIndex}
		}
		for len(known) < min(row+2, s.rows) {
			known = append(known, s.m.At(s.row[len(known)], s.aIndex))
		}
		return known[row]
	}
}

func (s *tileState) pieces() []piece {
	var pieces []piece
	most := min(2, s.m.FreeVecs())
	for row := range s.rows {
		if !s.depthwise {
			pieces = append(pieces, piece{row: row, width: 1})
			continue
		}
		for column := 0; column < s.width; column += most {
			pieces = append(pieces, piece{row: row, column: column, width: min(most, s.width-column)})
		}
	}
	return pieces
}

func (s *tileState) multiply(p piece, b []vec) {
	if !s.depthwise {
		for j, sum := range s.sums[p.row] {
			s.m.MulAddElement(sum, b[j], p.values[0])
		}
		return
	}
	for j, value := range p.values {
		s.m.MulAdd(s.sums[p.row][p.column+j], b[p.column+j], value)
	}
}

// finish applies the residual, the clamp and the activation mask, and stores the tile.
func (s *tileState) finish() {
	m := s.m
	s.offsets("cRows", "cStride")
	ifSet(m, s.b, m.Arg("residual"), func() {
		s.beside(func(sum, residual vec) { m.Do(add, sum, sum, residual) })
	})
	clampIfSet(m, s.b, slices.Concat(s.sums...))
	low, high := m.Vec(), m.Vec()
	ifSet(m, s.b, m.Arg("mask"), func() {
		m.Splat(low, m.Arg("maskBounds"))
		m.Splat(high, m.Arg("maskBounds").plus(4))
		s.beside(func(sum, mask vec) {
			scratch := m.Vec()
			m.Select(sum, scratch, low, less, mask, sum, noVec)
			m.Select(sum, mask, mask, less, high, sum, noVec)
			m.Release(scratch)
		})
	})
	m.Set(s.b, m.Arg("c"))
	for i, row := range s.row {
		m.Store(m.At(s.b, row), s.sums[i], s.partial)
	}
}

// clampIfSet limits the sums by the floor and by the ceiling that the arguments point to, unless those are nil.
func clampIfSet(m machine, scratch reg, sums []vec) {
	limit := m.Vec()
	for _, bound := range []struct {
		field string
		op    arithmetic
	}{{"floor", maximum}, {"ceiling", minimum}} {
		ifSet(m, scratch, m.Arg(bound.field), func() {
			m.Splat(limit, mem{base: scratch})
			for _, sum := range sums {
				m.Do(bound.op, sum, limit, sum)
			}
		})
	}
	m.Release(limit)
}

// beside calls use with each sum and the vector at the same place of the matrix that s.b points to.
func (s *tileState) beside(use func(sum, other vec)) {
	m := s.m
	for i, row := range s.row {
		address := m.At(s.b, row)
		for j, sum := range s.sums[i] {
			other := m.Vecs(1)
			m.Load(other, address.plus(j*m.Target().vectorBytes()), s.partial && j == s.width-1)
			use(sum, other[0])
			m.Release(other...)
		}
	}
}
