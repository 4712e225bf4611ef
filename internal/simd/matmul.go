package simd

// Strided is a matrix whose rows lie RowStride apart, and whose columns lie Step apart.
type Strided struct {
	Data            []float32
	RowStride, Step int
}

var oneSegment = NewSegments(make([]Segment, 1))

// MatMul sets dst, [rows, columns], to a times b, [depth, columns]. It is for code outside a compiled graph, and
// allocates.
func (s *ISA) MatMul(dst []float32, a Strided, b []float32, columns int) {
	if len(dst) == 0 {
		return
	}
	rows := Sequence(len(dst) / columns)
	for _, panel := range s.Panels(columns) {
		s.IndirectGEMM(&IndirectGEMM{
			A: a.Data, ARows: rows, AStride: a.RowStride, AStep: a.Step,
			B: b[panel.Start:], BStep: columns,
			C: dst[panel.Start:], CRows: rows, CStride: columns,
			Columns: panel.Width, Depth: len(b) / columns, Segments: oneSegment,
		}, nil)
	}
}
