package quantized

import (
	"github.com/hone/hone/dtype"
	"github.com/hone/hone/internal/simd"
)

// Step is the number of terms that a GEMM's depth is a multiple of.
const Step = 4

// MaxDepth is the most terms whose sum cannot overflow.
const MaxDepth = 1 << 16

// GEMM multiplies rows of staged activations by panels of a filter. With sum the integer Base[j] plus the products
// of row i and column j, it stores either a level or a float:
//
//	level: (sum + term[i]*Terms[j]) * Scales[j] + Offsets[j]
//	float: (sum*Scales[j] + term[i]*Terms[j]) * scale[i] + Offsets[j]
type GEMM struct {
	// A row's terms are the Depth values that start at each of the Segments, counted from the row's entry in Rows.
	// Both lists ascend, and count bytes of A.
	A              []byte
	Rows, Segments []int32
	Depth          int
	// B is that many packed Panels, each of Columns, which is a result of [Set.PanelWidth].
	B               []byte
	Columns, Panels int
	// Prefetch may have the weights that will be packed next. About a panel of them is brought into cache.
	Prefetch []byte

	Base                   []int32
	Scales, Terms, Offsets []float32
	// RowParameters has each row's scale and term, RowStride floats apart. Levels may do without them.
	RowParameters []float32
	RowStride     int
	// Accumulates makes floats add to what they hold, in place of the Offsets.
	Accumulates bool
	// Clamp may be nil, if no level can pass the range of int32.
	Clamp *simd.Range

	// The rows go to Levels or else to Floats, Stride elements apart.
	Levels []uint8
	Floats []float32
	Stride int
}

type gemmArgs struct {
	a, b, c                                 *byte
	rows, lastRow, segments, lastSegment    *int32
	base                                    *int32
	scales, terms, offsets, rowParameters   *float32
	clamp                                   *simd.Range
	steps                                   int
	panels, stride, offsetStride, rowStride int
	prefetch                                *byte
	// These are a dot kernel's.
	tail                     *byte
	tailOffset, filterStride int
	// These are the kernel's own variables.
	nextB, cRow, offsetRow, parameterRow uintptr
}

// PanelWidth returns the columns of the next panel, when that many are left. It may be more than those.
func (s *Set) PanelWidth(left int) int {
	for width, rows := range s.tileRows {
		if rows > 0 && width*s.lanes >= left {
			return width * s.lanes
		}
	}
	return (len(s.tileRows) - 1) * s.lanes
}

// TileRows is the number of rows that the widest panel is best given a multiple of.
func (s *Set) TileRows() int { return s.tileRows[len(s.tileRows)-1] }

// GEMM runs p.
func (s *Set) GEMM(p *GEMM) {
	if s == &portable {
		p.portable()
		return
	}
	_, height, taller := evenTiles(len(p.Rows), s.tileRows[s.vectors(p.Columns)])
	done := taller * (height + 1)
	if done > 0 {
		s.runTiles(p, 0, done, height+1)
	}
	s.runTiles(p, done, len(p.Rows), height)
}

// runTiles does the rows from..to in tiles of that height.
func (s *Set) runTiles(p *GEMM, from, to, height int) {
	lastSegment := &p.Segments[len(p.Segments)-1]
	args := gemmArgs{
		a:    first(p.A, int(p.Rows[to-1]+*lastSegment)+p.Depth*s.ValueBytes()),
		b:    first(p.B, len(p.Segments)*p.Depth*p.Columns*p.Panels),
		rows: &p.Rows[from], lastRow: &p.Rows[to-1], segments: &p.Segments[0], lastSegment: lastSegment,
		steps: p.Depth / Step, panels: p.Panels,
	}
	args.prefetch = args.b
	if len(p.Prefetch) > 0 {
		args.prefetch = &p.Prefetch[0]
	}
	form := p.setResults(&args, from, to-from, 0, p.Columns*p.Panels)
	s.runGEMM(form+s.vectors(p.Columns)*widthKeys+height, &args)
}

// setResults points the arguments at all that finishes some rows and columns, and returns the form's part of the key.
func (p *GEMM) setResults(args *gemmArgs, row, rows, column, columns int) (form int) {
	args.base, args.scales = first(p.Base[column:], columns), first(p.Scales[column:], columns)
	args.clamp = p.Clamp
	if p.RowParameters != nil {
		args.terms = first(p.Terms[column:], columns)
		args.rowParameters = first(p.RowParameters[row*p.RowStride:], (rows-1)*p.RowStride+2)
		args.rowStride = 4 * p.RowStride
	}
	start, extent := row*p.Stride+column, (rows-1)*p.Stride+columns
	if p.Levels != nil {
		args.c, args.stride = first(p.Levels[start:], extent), p.Stride
	} else {
		args.c, args.stride = first(dtype.AsBytes(p.Floats[start:]), 4*extent), 4*p.Stride
		form = formKeys
	}
	if p.Accumulates {
		args.offsets, args.offsetStride = &p.Floats[start], args.stride
	} else {
		args.offsets = first(p.Offsets[column:], columns)
	}
	return form
}

func (p *GEMM) portable() {
	for panel := range p.Panels {
		column := panel * MinColumns
		for i, row := range p.Rows {
			sums := [MinColumns]int32(p.Base[column:])
			b := dtype.View[int8](p.B[column*len(p.Segments)*p.Depth:])
			for _, segment := range p.Segments {
				addProducts(&sums, p.A[row+segment:][:p.Depth], b)
				b = b[p.Depth*MinColumns:]
			}
			for j, sum := range sums {
				p.store(&portable, i, column+j, float32(sum))
			}
		}
	}
}

// addProducts adds the products of a run of levels with a portable panel's weights.
func addProducts(sums *[MinColumns]int32, levels []uint8, weights []int8) {
	for ; len(levels) >= Step; levels = levels[Step:] {
		x0, x1, x2, x3 := int32(levels[0]), int32(levels[1]), int32(levels[2]), int32(levels[3])
		w := (*[Step * MinColumns]int8)(weights)
		for j := range sums {
			sums[j] += x0*int32(w[4*j]) + x1*int32(w[4*j+1]) + x2*int32(w[4*j+2]) + x3*int32(w[4*j+3])
		}
		weights = weights[len(w):]
	}
}

// store finishes the sum of row i and column j, as a set does.
func (p *GEMM) store(s *Set, i, j int, sum float32) {
	at := i*p.Stride + j
	if p.Levels != nil {
		if p.RowParameters != nil {
			sum = s.mulAdd(p.RowParameters[i*p.RowStride+1], p.Terms[j], sum)
		}
		p.Levels[at] = level(clamped(s.mulAdd(sum, p.Scales[j], p.Offsets[j]), p.Clamp))
		return
	}
	scale, term := p.RowParameters[i*p.RowStride], p.RowParameters[i*p.RowStride+1]
	offset := p.Floats[at]
	if !p.Accumulates {
		offset = p.Offsets[j]
	}
	sum = s.mulAdd(term, p.Terms[j], float32(sum*p.Scales[j]))
	p.Floats[at] = clamped(s.mulAdd(sum, scale, offset), p.Clamp)
}
