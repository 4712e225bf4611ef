package quantized

import "github.com/hone/hone/dtype"

// dotArgs has a GEMM's fields under the same names, since the kernels finish alike. b is the first row of the filter,
// and steps the number of its whole chunks before the tail.
type dotArgs = gemmArgs

// maxChunkBytes is the size of the activations that the widest vector multiplies at once.
const maxChunkBytes = 64

// dotBlock is the number of columns that a dot kernel does at once, and dotChunk its terms.
func (s *Set) dotBlock() int { return max(s.lanes, MinColumns) }
func (s *Set) dotChunk() int { return s.lanes * s.group }

// HasDot reports whether [Set.Dot] takes that many terms and columns.
func (s *Set) HasDot(terms, columns int) bool {
	return terms >= s.dotChunk() && columns >= s.dotBlock()
}

// Dot is [Set.GEMM] for a filter as it is stored, which suits a few rows as it needs no packing. B has a row of Depth
// int8 for each of the Columns, and neither need be a multiple of anything. The terms of a row of A lie together.
// It takes no Segments, Panels, Prefetch or Accumulates.
func (s *Set) Dot(p *GEMM) {
	if s == &portable {
		p.portableDot()
		return
	}
	block := s.dotBlock()
	whole := p.Columns &^ (block - 1)
	// Where there are several rows, they all take some columns while those are in the first-level cache.
	const cachedBytes = 16 << 10
	step := whole
	if len(p.Rows) > 1 {
		step = max(cachedBytes/p.Depth&^(block-1), block)
	}
	for from := 0; from < whole; from += step {
		s.runDots(p, from, min(step, whole-from))
	}
	if whole < p.Columns { // one more block, moved back to end with the columns
		s.runDots(p, p.Columns-block, block)
	}
}

// runDots does whole blocks of columns. The last chunk of a row is moved back to end with it, and multiplied by a
// copy of the activations in which those that have been counted are zero.
func (s *Set) runDots(p *GEMM, column, columns int) {
	chunk, size := s.dotChunk(), s.ValueBytes()
	counted := (p.Depth - 1) &^ (chunk - 1)
	var tail [maxChunkBytes]byte
	weights := p.B[column*p.Depth:][:columns*p.Depth]
	for i, row := range p.Rows {
		values := p.A[row:][:p.Depth*size]
		args := dotArgs{
			a: &values[0], tail: &values[counted*size], b: &weights[0], prefetch: &weights[0],
			panels: columns >> log2(s.dotBlock()),
			steps:  counted >> log2(chunk), tailOffset: p.Depth - chunk, filterStride: p.Depth,
		}
		if overlap := counted + chunk - p.Depth; overlap > 0 {
			copy(tail[overlap*size:], values[counted*size:])
			args.tail = &tail[0]
		}
		if next := (column + s.dotBlock()) * p.Depth; next < len(p.B) && i == 0 {
			args.prefetch = &p.B[next]
		}
		key := p.setResults(&args, i, 1, column, columns)
		s.runDot(key, &args)
	}
}

func (p *GEMM) portableDot() {
	for j := range p.Columns {
		weights := dtype.View[int8](p.B[j*p.Depth:][:p.Depth])
		for i, row := range p.Rows {
			sum := p.Base[j]
			for term, level := range p.A[row:][:len(weights)] {
				sum += int32(level) * int32(weights[term])
			}
			p.store(&portable, i, j, float32(sum))
		}
	}
}
