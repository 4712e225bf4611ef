package simd

// The kernels that only move floats.
const (
	transposeKey = iota
	gatherKey
)

// transposeArgs counts rows and columns in blocks of lanes by lanes. A gather has single rows, of vectors and a tail.
type transposeArgs struct {
	dst, src                            *float32
	dstStride, srcStride, rows, columns int
	indices                             *int32
	vectors, tail                       int
}

// Transpose writes src, which is rows by columns, into dst as columns by rows. They must not overlap.
func (s *ISA) Transpose(dst, src Matrix, rows, columns int) {
	if s != &portable && min(rows, columns) < s.lanes {
		s = s.fitted(s.lanes / 2)
	}
	if s == &portable || min(rows, columns) < s.lanes {
		for column := range columns {
			line := dst.Data[column*dst.Stride:][:rows]
			for row := range line {
				line[row] = src.Data[row*src.Stride+column]
			}
		}
		return
	}
	// A ragged edge is covered by one more strip of blocks, moved back to end with the matrix.
	for _, down := range s.strips(rows) {
		for _, across := range s.strips(columns) {
			if down.Width == 0 || across.Width == 0 {
				continue
			}
			var args transposeArgs
			args.rows, _ = s.split(down.Width)
			args.columns, _ = s.split(across.Width)
			from := Matrix{src.Data[down.Start*src.Stride+across.Start:], src.Stride}
			to := Matrix{dst.Data[across.Start*dst.Stride+down.Start:], dst.Stride}
			args.src, args.srcStride = from.address(down.Width, across.Width)
			args.dst, args.dstStride = to.address(across.Width, down.Width)
			s.runTranspose(transposeKey, &args)
		}
	}
}

// strips covers a length with whole vectors: those from its start, and if need be one that ends with it.
func (s *ISA) strips(length int) [2]Panel {
	if _, tail := s.split(length); tail > 0 {
		return [2]Panel{{0, length - tail}, {length - s.lanes, s.lanes}}
	}
	return [2]Panel{{0, length}}
}
