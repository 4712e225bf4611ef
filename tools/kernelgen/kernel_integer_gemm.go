package main

import (
	"fmt"
	"slices"
)

// integerTile is one kernel of quantized.GEMM: it keeps rows by width vectors of int32 sums in registers.
type integerTile struct {
	rows, width int
	// toFloats says that it stores floats, and not uint8.
	toFloats bool
}

// stepTerms is the number of terms of each sum that a turn of the inner loop adds.
const stepTerms = 4

// integerTileWidths lists the widths, in vectors, whose columns are a multiple of 8.
func integerTileWidths(t target) (widths []int) {
	for width := 1; width <= t.maxWidth; width++ {
		if width*t.lanes%8 == 0 {
			widths = append(widths, width)
		}
	}
	return widths
}

// integerTileRows is the tallest tile of a width. Each row also takes a general register, of which x86 has few.
func integerTileRows(t target, width int) int { return min(7, (t.vectors-width-t.spare)/width) }

func integerGEMMKernels(t target) (kernels []kernel) {
	for form, name := range []string{"bytes", "floats"} {
		for _, width := range integerTileWidths(t) {
			for rows := 1; rows <= integerTileRows(t, width); rows++ {
				kernels = append(kernels, integerKernel(
					fmt.Sprintf("%s_%dx%d", name, rows, width*t.lanes),
					fmt.Sprintf("%d*formKeys + %d*widthKeys + %d", form, width, rows),
					integerTile{rows: rows, width: width, toFloats: name == "floats"}.emit,
				))
			}
		}
	}
	return kernels
}

// integerTileState holds a tile's registers.
type integerTileState struct {
	integerTile
	m integerMachine
	// row has the address of each row of A. table points to their offsets.
	row   []reg
	table reg
	// aIndex, b, count and segment drive the inner loops, and are scratch outside them.
	aIndex, b, count, segment reg
	// prefetch runs through memory that will be needed next, as fast as the tile reads weights.
	prefetch reg
	sums     [][]vec
}

func newIntegerTileState(t integerTile, m integerMachine) *integerTileState {
	s := &integerTileState{integerTile: t, m: m, aIndex: m.Reg(), b: m.Reg(), count: m.Reg(), segment: m.Reg()}
	s.prefetch = loaded(m, m.Arg("prefetch"))
	return s
}

func (t integerTile) emit(m integerMachine) {
	s := newIntegerTileState(t, m)
	s.table = m.Reg()
	for range t.rows {
		s.row = append(s.row, m.Reg())
		s.sums = append(s.sums, m.Vecs(t.width))
	}
	s.eachPanel(func() {
		next := m.NewLabel("tile")
		m.Set(s.table, m.Arg("rows"))
		m.Place(next)
		s.start()
		s.accumulate()
		m.Save(m.Arg("nextB"), s.b)
		s.finish()
		m.AddTo(s.table, imm(4*t.rows))
		m.JumpIf(s.table, atMost, m.Arg("lastRow"), next)
		s.copyArg("b", "nextB", 0)
	})
}

// copyArg sets a pointer of the arguments to another plus some bytes.
func (s *integerTileState) copyArg(dst, src string, bytes int) {
	m := s.m
	m.Set(s.b, m.Arg(src))
	if bytes != 0 {
		m.AddTo(s.b, imm(bytes))
	}
	m.Save(m.Arg(dst), s.b)
}

// eachPanel runs body for each panel. Its tiles move the arguments that end in Row down the rows.
func (s *integerTileState) eachPanel(body func()) {
	m := s.m
	next := m.NewLabel("panel")
	m.Place(next)
	s.copyArg("cRow", "c", 0)
	s.copyArg("offsetRow", "offsets", 0)
	s.copyArg("parameterRow", "rowParameters", 0)
	body()
	columns := s.width * m.Target().lanes
	for _, field := range []string{"base", "scales", "terms", "offsets"} {
		s.copyArg(field, field, 4*columns)
	}
	if s.toFloats {
		columns *= 4
	}
	s.copyArg("c", "c", columns)
	s.copyArg("panels", "panels", -1)
	m.JumpIf(s.b, atLeast, imm(1), next)
}

// prefetchNext asks for the lines of the next bytes.
func (s *integerTileState) prefetchNext(bytes int) {
	const line = 64
	for offset := 0; offset < bytes; offset += line {
		s.m.Prefetch(mem{base: s.prefetch, offset: offset})
	}
	s.m.AddTo(s.prefetch, imm(bytes))
}

// finish turns the sums into results, and stores those.
func (s *integerTileState) finish() {
	for _, sum := range slices.Concat(s.sums...) {
		s.m.Do(toFloat, sum, sum, noVec)
	}
	if s.toFloats {
		s.finishFloats()
	} else {
		s.finishBytes()
	}
}

// start points the rows at A, and sets every row of sums to the base.
func (s *integerTileState) start() {
	m := s.m
	m.Set(s.b, m.Arg("a"))
	for i, row := range s.row {
		m.SetInt32(row, mem{base: s.table, offset: 4 * i})
		m.AddTo(row, s.b)
	}
	m.Set(s.b, m.Arg("base"))
	for _, sums := range s.sums {
		m.Load(sums, mem{base: s.b}, false)
	}
}

// accumulate goes through the segments, and through the depth of each. B runs on from one to the next.
func (s *integerTileState) accumulate() {
	m := s.m
	next := m.NewLabel("segment")
	m.Set(s.b, m.Arg("b"))
	m.Set(s.prefetch, m.Arg("prefetch"))
	m.Set(s.segment, m.Arg("segments"))
	m.Place(next)
	m.SetInt32(s.aIndex, mem{base: s.segment})
	repeat(m, s.count, m.Arg("steps"), s.step)
	m.AddTo(s.segment, imm(4))
	m.JumpIf(s.segment, atMost, m.Arg("lastSegment"), next)
}

// step adds stepTerms terms to each sum. A row's values are loaded a row ahead where there is a register for them.
func (s *integerTileState) step() {
	m, t := s.m, s.m.Target()
	groupBytes := t.dot.group * t.lanes * s.width
	for group := range stepTerms / t.dot.group {
		weights := m.Vecs(s.width)
		m.LoadWeights(weights, mem{base: s.b, offset: group * groupBytes})
		var values []vec
		for row, sums := range s.sums {
			for len(values) < min(row+1+t.loadsAhead, s.rows) {
				v := m.Vec()
				m.LoadValues(v, s.row[len(values)], s.aIndex)
				values = append(values, v)
			}
			m.DotAdd(sums, weights, values[row])
			m.Release(values[row])
		}
		m.Release(weights...)
		m.AddTo(s.aIndex, imm(t.dot.group*t.dot.staging.valueBytes()))
	}
	m.AddTo(s.b, imm(stepTerms*t.lanes*s.width))
	// Only the widest panel has another after it, and a single row has no loads to spare.
	if s.width == t.maxWidth && s.rows > 1 {
		s.prefetchNext(stepTerms * t.lanes * s.width)
	}
}

// eachColumn calls use with the sums of each column of vectors, and with that column's vector of an argument.
func (s *integerTileState) eachColumn(field string, use func(column int, vector vec)) {
	m := s.m
	m.Set(s.b, m.Arg(field))
	for column := range s.width {
		vector := m.Vecs(1)
		m.Load(vector, mem{base: s.b, offset: column * m.Target().vectorBytes()}, false)
		use(column, vector[0])
		m.Release(vector...)
	}
}

// eachRowParameter calls use with the sums of each row, and with the float at an offset into its RowParameters.
func (s *integerTileState) eachRowParameter(offset int, use func(sums []vec, parameter vec)) {
	m := s.m
	m.Set(s.count, m.Arg("parameterRow"))
	for _, sums := range s.sums {
		parameter := splatted(m, mem{base: s.count, offset: offset})
		use(sums, parameter)
		m.Release(parameter)
		m.AddTo(s.count, m.Arg("rowStride"))
	}
}

// The offsets of the two floats that each row has.
const (
	rowScale = 0
	rowTerm  = 4
)

// addTerms adds the product of each row's term and each column's.
func (s *integerTileState) addTerms() {
	m := s.m
	m.Set(s.b, m.Arg("terms"))
	s.eachRowParameter(rowTerm, func(sums []vec, term vec) {
		m.MulAddLoad(sums, slices.Repeat([]vec{term}, s.width), mem{base: s.b})
	})
}

// scaleOnto replaces a sum by the vector at an address plus the sum times a factor.
func (s *integerTileState) scaleOnto(sum *vec, factor vec, onto mem) {
	m := s.m
	result := m.Vecs(1)
	m.Load(result, onto, false)
	m.MulAdd(result[0], *sum, factor)
	m.Release(*sum)
	*sum = result[0]
}

// finishBytes requantizes the tile, and stores it.
func (s *integerTileState) finishBytes() {
	m := s.m
	ifSet(m, s.count, m.Arg("parameterRow"), func() {
		s.addTerms()
		m.Save(m.Arg("parameterRow"), s.count)
	})
	m.Set(s.aIndex, m.Arg("offsetRow"))
	s.eachColumn("scales", func(column int, scales vec) {
		for _, sums := range s.sums {
			s.scaleOnto(&sums[column], scales, mem{base: s.aIndex, offset: column * m.Target().vectorBytes()})
		}
	})
	s.clampAndStore(func(at mem, sums []vec) { storeLevels(m, at, sums) })
}

// finishFloats scales the tile, adds it to the offsets, and stores it.
func (s *integerTileState) finishFloats() {
	m := s.m
	s.eachColumn("scales", func(column int, scales vec) {
		for _, sums := range s.sums {
			m.Do(mul, sums[column], sums[column], scales)
		}
	})
	s.addTerms()
	m.Set(s.aIndex, m.Arg("offsetRow"))
	s.eachRowParameter(rowScale, func(sums []vec, scale vec) {
		for column := range sums {
			s.scaleOnto(&sums[column], scale, mem{base: s.aIndex, offset: column * m.Target().vectorBytes()})
		}
		m.AddTo(s.aIndex, m.Arg("offsetStride"))
	})
	m.Save(m.Arg("parameterRow"), s.count)
	m.Save(m.Arg("offsetRow"), s.aIndex)
	s.clampAndStore(func(at mem, sums []vec) { m.Store(at, sums, false) })
}

func (s *integerTileState) clampAndStore(store func(at mem, sums []vec)) {
	m := s.m
	ifSet(m, s.b, m.Arg("clamp"), func() { clampAll(m, slices.Concat(s.sums...), mem{base: s.b}) })
	m.Set(s.b, m.Arg("cRow"))
	m.Set(s.count, m.Arg("stride"))
	for _, sums := range s.sums {
		store(mem{base: s.b}, sums)
		m.AddTo(s.b, s.count)
	}
	m.Save(m.Arg("cRow"), s.b)
}
