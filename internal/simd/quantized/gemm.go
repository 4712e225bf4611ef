package quantized

import (
	"github.com/hone/hone/dtype"
	"github.com/hone/hone/internal/simd"
)

// Step is the number of terms that a GEMM's depth is a multiple of.
const Step = 4

// MaxDepth is the most terms whose sum cannot overflow.
const MaxDepth = 1 << 16

// MaxColumns is the width of the widest panel of any set.
const MaxColumns = 64

// GEMM multiplies rows of staged activations by one panel of a filter. With sum the integer Base[j] plus the products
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
	// B is a packed panel of that many Columns, which is a result of [Set.PanelWidth].
	B       []byte
	Columns int

	// Base is zero where it is nil.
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
	a, b, c                               *byte
	rows, lastRow, segments, lastSegment  *int32
	base                                  *int32
	scales, terms, offsets, rowParameters *float32
	clamp                                 *simd.Range
	steps                                 int
	stride, offsetStride, rowStride       int
}

var noBase [MaxColumns]int32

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
	width := p.Columns / s.lanes
	tallest := s.tileRows[width]
	// The rows that whole tiles leave over are evened out with the last of those, as a low tile is slow.
	rows := len(p.Rows)
	whole := rows / tallest * tallest
	if whole < rows && whole > 0 {
		whole -= tallest
	}
	middle := rows
	if rows-whole > tallest {
		middle = whole + (rows-whole)/2
	}
	s.runTiles(p, 0, whole, tallest)
	s.runTiles(p, whole, middle, middle-whole)
	s.runTiles(p, middle, rows, rows-middle)
}

// runTiles does the rows from..to in tiles of that height.
func (s *Set) runTiles(p *GEMM, from, to, height int) {
	if from == to {
		return
	}
	lastSegment := &p.Segments[len(p.Segments)-1]
	args := gemmArgs{
		a:    first(p.A, int(p.Rows[to-1]+*lastSegment)+p.Depth*s.ValueBytes()),
		b:    first(p.B, len(p.Segments)*p.Depth*p.Columns),
		rows: &p.Rows[from], lastRow: &p.Rows[to-1], segments: &p.Segments[0], lastSegment: lastSegment,
		base: &noBase[0], scales: first(p.Scales, p.Columns), clamp: p.Clamp, steps: p.Depth / Step,
	}
	if p.Base != nil {
		args.base = first(p.Base, p.Columns)
	}
	if p.RowParameters != nil {
		args.terms = first(p.Terms, p.Columns)
		args.rowParameters = first(p.RowParameters[from*p.RowStride:], (to-from-1)*p.RowStride+2)
		args.rowStride = 4 * p.RowStride
	}
	key := p.Columns/s.lanes*widthKeys + height
	extent := (to-from-1)*p.Stride + p.Columns
	if p.Levels != nil {
		args.c, args.stride = first(p.Levels[from*p.Stride:], extent), p.Stride
	} else {
		args.c, args.stride = first(dtype.AsBytes(p.Floats[from*p.Stride:]), 4*extent), 4*p.Stride
		key += formKeys
	}
	if p.Accumulates {
		args.offsets, args.offsetStride = &p.Floats[from*p.Stride], args.stride
	} else {
		args.offsets = first(p.Offsets, p.Columns)
	}
	s.runGEMM(key, &args)
}

func (p *GEMM) portable() {
	for i, row := range p.Rows {
		var sums [MinColumns]int32
		copy(sums[:], p.Base)
		b := dtype.View[int8](p.B)
		for _, segment := range p.Segments {
			addProducts(&sums, p.A[row+segment:][:p.Depth], b)
			b = b[p.Depth*MinColumns:]
		}
		for j, sum := range sums {
			p.store(i, j, float32(sum))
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

// store finishes the sum of row i and column j.
func (p *GEMM) store(i, j int, sum float32) {
	at := i*p.Stride + j
	if p.Levels != nil {
		if p.RowParameters != nil {
			sum = fma(p.RowParameters[i*p.RowStride+1], p.Terms[j], sum)
		}
		p.Levels[at] = level(clamped(fma(sum, p.Scales[j], p.Offsets[j]), p.Clamp))
		return
	}
	scale, term := p.RowParameters[i*p.RowStride], p.RowParameters[i*p.RowStride+1]
	offset := p.Floats[at]
	if !p.Accumulates {
		offset = p.Offsets[j]
	}
	sum = fma(term, p.Terms[j], float32(sum*p.Scales[j]))
	p.Floats[at] = clamped(fma(sum, scale, offset), p.Clamp)
}
