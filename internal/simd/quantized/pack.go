package quantized

// A packed panel has, for each group of consecutive terms, that group of each column in turn. A GEMM so reads it from
// start to end.

// quadBytes is the length of the rows that the packing kernels move.
const quadBytes = 16

// The keys of the packing kernels.
const (
	packTranspose = iota
	packInterleave
	packNibbles
)

// packLoop is one of a packing kernel's two loops over its blocks.
type packLoop struct{ count, srcStep, dstStep int }

type packArgs struct {
	dst, src             *byte
	outer, inner         packLoop
	srcStride, dstStride int
	flip                 uint32
}

// Weights is a matrix of bytes, with rows Stride apart. They are int8, or if Unsigned uint8 that count 128 less.
type Weights struct {
	Data                  []byte
	Rows, Columns, Stride int
	Unsigned              bool
}

// Flip is what a weight is XORed with to make it an int8.
func (w Weights) Flip() byte {
	if w.Unsigned {
		return 0x80
	}
	return 0
}

// start returns the arguments that all packing kernels share, for a dst that is written up to extent.
func (w Weights) start(dst []byte, extent int) packArgs {
	return packArgs{
		dst: first(dst, extent), src: first(w.Data, (w.Rows-1)*w.Stride+w.Columns),
		srcStride: w.Stride, flip: 0x01010101 * uint32(w.Flip()),
	}
}

// PanelBytes is the size of a packed panel of that many terms.
func PanelBytes(terms, width int) int { return (terms + Step - 1) / Step * Step * width }

// PackedAt returns where a panel of that width has a term of a column.
func (s *Set) PackedAt(term, column, width int) int {
	return term/s.group*s.group*width + column*s.group + term%s.group
}

// PackRows makes a panel of that width whose columns are the rows of w, as a layer's forward pass needs.
// What w lacks of the panel is zero.
func (s *Set) PackRows(dst []byte, width int, w Weights) {
	var done area
	if side := quadBytes / s.group; s != &portable && w.Rows >= side && w.Columns >= quadBytes {
		done = area{terms: w.Columns / quadBytes * quadBytes, columns: w.Rows / side * side}
		args := w.start(dst, done.terms*width)
		args.outer = packLoop{count: done.columns / side, srcStep: side * w.Stride, dstStep: quadBytes}
		args.inner = packLoop{count: done.terms / quadBytes, srcStep: quadBytes, dstStep: quadBytes * width}
		args.dstStride = s.group * width
		s.runPack(packTranspose, &args)
	}
	source := packSource{data: w.Data, flip: w.Flip(), area: area{w.Columns, w.Rows}, termStep: 1, columnStep: w.Stride}
	s.packRest(dst, width, source, done)
}

// PackColumns makes a panel of that width whose columns are those of w, as the gradient of a layer's input needs.
func (s *Set) PackColumns(dst []byte, width int, w Weights) {
	var done area
	if s != &portable && w.Rows >= s.group && w.Columns >= quadBytes {
		done = area{terms: w.Rows / s.group * s.group, columns: w.Columns / quadBytes * quadBytes}
		args := w.start(dst, done.terms*width)
		args.outer = packLoop{count: done.terms / s.group, srcStep: s.group * w.Stride, dstStep: s.group * width}
		args.inner = packLoop{count: done.columns / quadBytes, srcStep: quadBytes, dstStep: s.group * quadBytes}
		args.dstStride = quadBytes
		s.runPack(packInterleave, &args)
	}
	source := packSource{data: w.Data, flip: w.Flip(), area: area{w.Rows, w.Columns}, termStep: w.Stride, columnStep: 1}
	s.packRest(dst, width, source, done)
}

// area is the first terms of the first columns of a panel.
type area struct{ terms, columns int }

// packSource is weights as a panel sees them.
type packSource struct {
	data []byte
	flip byte
	area
	termStep, columnStep int
}

// packRest packs what lies outside the area that is done, which has whole groups, and pads with zeros.
func (s *Set) packRest(dst []byte, width int, src packSource, done area) {
	depth := PanelBytes(src.terms, 1)
	start := 0
	if done.columns == width {
		start = done.terms
	}
	for ; start < depth; start += s.group {
		from := 0
		if start < done.terms {
			from = done.columns
		}
		groups := dst[start*width:][:s.group*width]
		clear(groups[from*s.group:])
		for term := start; term < min(start+s.group, src.terms); term++ {
			for column := from; column < src.columns; column++ {
				groups[column*s.group+term-start] = src.data[term*src.termStep+column*src.columnStep] ^ src.flip
			}
		}
	}
}

// NibbleScale is the factor between an int4 and the int8 that [Set.WidenNibbles] makes of it.
const NibbleScale = 16

// WidenNibbles writes each int4 of w as an int8, row after row, and returns those. w counts bytes, of two columns each.
func (s *Set) WidenNibbles(dst []byte, w Weights) Weights {
	wide := Weights{Data: dst, Rows: w.Rows, Columns: 2 * w.Columns, Stride: 2 * w.Columns}
	done := 0
	if s != &portable && w.Columns >= quadBytes {
		done = w.Columns / quadBytes * quadBytes
		args := w.start(dst, wide.Rows*wide.Stride)
		args.outer = packLoop{count: w.Rows, srcStep: w.Stride, dstStep: wide.Stride}
		args.inner = packLoop{count: done / quadBytes, srcStep: quadBytes, dstStep: 2 * quadBytes}
		s.runPack(packNibbles, &args)
	}
	for row := 0; row < w.Rows && done < w.Columns; row++ {
		line := dst[row*wide.Stride+2*done:]
		for i, pair := range w.Data[row*w.Stride:][done:w.Columns] {
			line[2*i], line[2*i+1] = pair<<4, pair&0xf0
		}
	}
	return wide
}
