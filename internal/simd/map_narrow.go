package simd

// Rows of one or two floats are moved faster one float at a time than as partial vectors.
const (
	narrowColumns = 2
	narrowRows    = 4
)

// isNarrow reports whether mapNarrow should do the work.
func (op MapOp) isNarrow(rows, columns int) bool {
	return op <= Mul && columns <= narrowColumns && rows >= narrowRows
}

// mapNarrow is Map for Copy, Add, Sub and Mul, a column at a time.
func (op MapOp) mapNarrow(rows, columns int, operands []Operand) {
	dst := &operands[0]
	x, y := &operands[1], &operands[len(operands)-1]
	for column := range columns {
		op.mapColumn(rows, dst.column(column), x.column(column), y.column(column))
	}
}

// column returns the operand from one of its columns on.
func (o *Operand) column(column int) Matrix {
	if o.Splat {
		column = 0
	}
	return Matrix{o.Data[column:], o.Stride}
}

func (op MapOp) mapColumn(rows int, dst, x, y Matrix) {
	switch op {
	case Copy:
		for row := range rows {
			dst.Data[row*dst.Stride] = x.Data[row*x.Stride]
		}
	case Add:
		for row := range rows {
			dst.Data[row*dst.Stride] = x.Data[row*x.Stride] + y.Data[row*y.Stride]
		}
	case Sub:
		for row := range rows {
			dst.Data[row*dst.Stride] = x.Data[row*x.Stride] - y.Data[row*y.Stride]
		}
	default:
		for row := range rows {
			dst.Data[row*dst.Stride] = x.Data[row*x.Stride] * y.Data[row*y.Stride]
		}
	}
}
