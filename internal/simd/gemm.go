package simd

import (
	"math"
	"unsafe"
)

// Range is an interval of values.
type Range struct{ Min, Max float32 }

var everything = Range{float32(math.Inf(-1)), float32(math.Inf(1))}

// ends returns the addresses of the bounds, for assembly. A nil range has neither, and an infinite ceiling is nil too.
func (r *Range) ends() (floor, ceiling *float32) {
	switch {
	case r == nil:
		return nil, nil
	case r.Max > math.MaxFloat32:
		return &r.Min, nil
	}
	return &r.Min, &r.Max
}

// Epilogue is what happens to a result before it is stored, in the order of the fields. Nil parts are skipped.
// Residual and Mask are laid out like the destination, and may be the destination.
type Epilogue struct {
	// Residual is added to the result. Setting it to the destination accumulates.
	Residual []float32
	// Clamp limits the result, and lets NaN through.
	Clamp *Range
	// Mask is the activation mask: the result is zeroed unless Mask's element is strictly inside MaskBounds.
	Mask       []float32
	MaskBounds Range
}

// SetEpilogue makes e the epilogue of a destination that starts offset floats after that of whole.
func (e *Epilogue) SetEpilogue(whole *Epilogue, offset int) {
	e.Residual, e.Mask = nil, nil
	e.Clamp, e.MaskBounds = whole.Clamp, whole.MaskBounds
	if whole.Residual != nil {
		e.Residual = whole.Residual[offset:]
	}
	if whole.Mask != nil {
		e.Mask = whole.Mask[offset:]
	}
}

func (e *Epilogue) apply(x float32, at int) float32 {
	if e.Residual != nil {
		x += e.Residual[at]
	}
	if e.Clamp != nil {
		x = min(max(x, e.Clamp.Min), e.Clamp.Max)
	}
	if e.Mask != nil {
		x = masked(x, e.Mask[at], e.MaskBounds)
	}
	return x
}

// masked returns x if y is strictly inside the bounds, else 0.
func masked(x, y float32, maskBounds Range) float32 {
	if maskBounds.Min < y && y < maskBounds.Max {
		return x
	}
	return 0
}

// IndirectGEMM is a matrix product whose rows are found through indirection tables. It is the one kernel behind
// dense, convolution and depthwise layers, forward and both gradients:
//
//	C[CRows[m]*CStride + n] = Bias[n] + the sum, over segments s and k < Depth, of
//		A[ARows[m]*AStride + s.A + k*AStep] * B[(s.B+k)*BStep + n]
//
// for each row m and each n < Columns. A row of C may overwrite what only its own row of A reads.
type IndirectGEMM struct {
	// Depthwise adds n to A's index too, so that each column reads its own channel.
	Depthwise bool
	// Columns is at most the width of a panel.
	Columns          int
	A, B, C, Bias    []float32
	ARows, CRows     Index
	AStride, CStride int
	Segments         Segments
	Depth            int
	AStep, BStep     int
	Epilogue
	// Repeats is the number of further products, each with its operands moved on by NextA, NextB and NextC.
	// The bias and the epilogue move with C.
	Repeats             int
	NextA, NextB, NextC int
}

// Panel is a run of columns that one [IndirectGEMM] covers.
type Panel struct{ Start, Width int }

// Panels splits columns into the fewest panels, as even as whole vectors allow.
func (s *ISA) Panels(columns int) []Panel {
	var panels []Panel
	for start := 0; start < columns; {
		width := s.PanelWidth(columns - start)
		panels = append(panels, Panel{start, width})
		start += width
	}
	return panels
}

// PanelWidth is the width of the next panel when that many columns are left.
func (s *ISA) PanelWidth(left int) int {
	vectors, tail := s.split(left)
	if tail > 0 && (s.freeTail || vectors == 0) {
		vectors++
	}
	widest := len(s.tileRows[0]) - 1
	panels := (vectors + widest - 1) / widest
	return min((vectors+panels-1)/panels*s.lanes, left)
}

// tileWidth returns the width of the tile that takes a panel, and the lanes of its tail.
func (s *ISA) tileWidth(columns int) (width, tail int) {
	width, tail = s.split(columns)
	switch {
	case s.freeTail && tail == 0:
		tail = s.lanes
	case s.freeTail:
		width++
	case width > 0 && tail > 0:
		panic("simd: the columns are not a panel")
	}
	return width, tail
}

// The forms of a GEMM kernel.
const (
	matrixForm = iota
	depthwiseForm
	vectorForm
	peakForm
)

// A GEMM kernel's key is form*formKeys + width*widthKeys + rows.
const (
	widthKeys = 10
	formKeys  = 5 * widthKeys
)

// gemmArgs is an IndirectGEMM for assembly, with strides in bytes.
type gemmArgs struct {
	a, b, c, bias, residual, mask *float32
	floor, ceiling                *float32
	aRows, cRows                  *int32
	segments, lastSegment         *Segment
	aStride, cStride              int
	depth, aStep, bStep           int
	// The kernel advances position to end, both in bytes of the indices.
	position, end int
	// panels is how many a VectorProduct's kernel goes through.
	panels int
	// It may keep its current segment here.
	segment    uintptr
	prefetch   prefetchState
	tail       int
	maskBounds Range
}

// IndirectGEMM computes p, and meanwhile prefetches from queue, which may be nil.
func (s *ISA) IndirectGEMM(p *IndirectGEMM, queue *PrefetchQueue) {
	rows := p.CRows.Len()
	if rows == 0 {
		return
	}
	if s == &portable {
		for i := range p.Repeats + 1 {
			p.portable(i*p.NextA, i*p.NextB, i*p.NextC)
		}
		return
	}
	s = s.fitted(p.Columns)
	var args gemmArgs
	p.fill(&args)
	width, tail := s.tileWidth(p.Columns)
	args.tail = tail
	form := matrixForm
	if p.Depthwise {
		form = depthwiseForm
	}
	key := form*formKeys + width*widthKeys
	// The rows are spread over tiles of two neighbouring heights, so that no tile is left short. The first taller
	// tiles have one row more than height.
	tallest := s.tileRows[form][width]
	tiles := (rows + tallest - 1) / tallest
	height, taller := rows/tiles, rows%tiles
	// A tile starts its inner loop runs times. It prefetches in steps of the iterations, and lines in all.
	runs := p.Segments.Len()
	steps, lines := 0, 0
	switch {
	case p.Depthwise:
	case width > 1: // other tiles have no loads to spare within an iteration
		steps, lines = runs*p.Depth, runs*p.Depth
	case p.Repeats > 0: // no later call would see to the rest of the queue
		lines = runs * maxBurst / 2
	}
	// The tiles go in batches, each of which prefetches one stretch of memory.
	batch := 0
	for repeats := p.Repeats; ; repeats-- {
		args.position = 0
		for done := 0; done < tiles; {
			if batch == 0 {
				batch = queue.batch(lines, repeats*tiles+tiles-done)
				args.prefetch = queue.take(args.c, batch*steps, batch*runs)
			}
			end := min(done+batch, tiles)
			if done < taller {
				args.end = 4 * min(end, taller) * (height + 1)
				s.runGEMM(key+height+1, &args)
			}
			if end > taller {
				args.end = 4 * (end*height + taller)
				s.runGEMM(key+height, &args)
			}
			batch -= end - done
			done = end
		}
		if repeats == 0 {
			return
		}
		args.a = advance(args.a, p.NextA)
		args.b = advance(args.b, p.NextB)
		args.c = advance(args.c, p.NextC)
		args.bias = advance(args.bias, p.NextC)
		args.residual = advance(args.residual, p.NextC)
		args.mask = advance(args.mask, p.NextC)
	}
}

// advance moves a pointer, unless it is nil. The caller has checked the extent.
func advance(at *float32, floats int) *float32 {
	if at == nil {
		return nil
	}
	return (*float32)(unsafe.Add(unsafe.Pointer(at), 4*floats))
}

// fill checks p's extents against its slices, and sets the arguments that do not depend on the tile.
func (p *IndirectGEMM) fill(args *gemmArgs) {
	nonNegative(p.AStride | p.CStride | p.AStep | p.BStep | p.Repeats | p.NextA | p.NextB | p.NextC | (p.Columns - 1))
	rows := p.CRows.Len()
	columns := p.Repeats*p.NextC + p.Columns
	extent := p.CRows.last()*p.CStride + columns
	args.c = first(p.C, extent)
	args.bias = optional(p.Bias, columns)
	args.residual = optional(p.Residual, extent)
	args.mask, args.maskBounds = optional(p.Mask, extent), p.MaskBounds
	args.aRows, args.cRows = &p.ARows.rows[0], &p.CRows.rows[0]
	args.aStride, args.cStride = 4*p.AStride, 4*p.CStride
	lastRow := int(p.ARows.rows[rows-1])
	args.floor, args.ceiling = p.Clamp.ends()
	if last := p.Segments.Len() - 1; last >= 0 && p.Depth > 0 {
		reach := p.Segments.reach[last]
		extent = p.Repeats*p.NextA + lastRow*p.AStride + int(reach.A) + (p.Depth-1)*p.AStep + 1
		if p.Depthwise {
			extent += p.Columns - 1
		}
		args.a = first(p.A, extent)
		args.b = first(p.B, p.Repeats*p.NextB+(int(reach.B)+p.Depth-1)*p.BStep+p.Columns)
		args.segments, args.lastSegment = &p.Segments.list[0], &p.Segments.list[last]
		args.depth = p.Depth
		args.aStep, args.bStep = 4*p.AStep, 4*p.BStep
	}
}

// widestPanel is the most columns that a panel has in any instruction set.
const widestPanel = 64

// portable works on eight columns at once where it can, as the compiler keeps that many sums in registers.
func (p *IndirectGEMM) portable(aStart, bStart, cStart int) {
	var buffer [widestPanel]float32
	sums := buffer[:p.Columns]
	for m, cRow := range p.CRows.rows {
		clear(sums)
		if p.Bias != nil {
			copy(sums, p.Bias[cStart:][:len(sums)])
		}
		for _, segment := range p.Segments.list {
			a := aStart + int(p.ARows.rows[m])*p.AStride + int(segment.A)
			b := bStart + int(segment.B)*p.BStep
			if p.Depthwise {
				p.sumAny(sums, a, 1, b)
				continue
			}
			n := 0
			for ; n+8 <= len(sums); n += 8 {
				p.sumEight((*[8]float32)(sums[n:]), a, b+n)
			}
			if n < len(sums) {
				p.sumAny(sums[n:], a, 0, b+n)
			}
		}
		at := cStart + int(cRow)*p.CStride
		for n, sum := range sums {
			p.C[at+n] = p.apply(sum, at+n)
		}
	}
}

// sumAny adds one segment to any number of sums. Each column reads A columnStep further on than the one before.
func (p *IndirectGEMM) sumAny(sums []float32, a, columnStep, b int) {
	for range p.Depth {
		for j, factor := range p.B[b : b+len(sums)] {
			sums[j] += p.A[a+j*columnStep] * factor
		}
		a, b = a+p.AStep, b+p.BStep
	}
}

// sumEight adds one segment to eight sums.
func (p *IndirectGEMM) sumEight(sums *[8]float32, a, b int) {
	s0, s1, s2, s3, s4, s5, s6, s7 := sums[0], sums[1], sums[2], sums[3], sums[4], sums[5], sums[6], sums[7]
	for range p.Depth {
		x, row := p.A[a], (*[8]float32)(p.B[b:])
		s0, s1, s2, s3 = s0+x*row[0], s1+x*row[1], s2+x*row[2], s3+x*row[3]
		s4, s5, s6, s7 = s4+x*row[4], s5+x*row[5], s6+x*row[6], s7+x*row[7]
		a, b = a+p.AStep, b+p.BStep
	}
	*sums = [8]float32{s0, s1, s2, s3, s4, s5, s6, s7}
}
