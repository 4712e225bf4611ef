package device

import "github.com/hone/hone/ir"

// columnMajor takes a tensor as a matrix whose rows lie along its last axis, and stores it column by column.
type columnMajor struct{}

// Pack implements [ir.Layout].
func (columnMajor) Pack(dst, src []float32, shape ir.Shape) { transpose(dst, src, shape.Last()) }

// Unpack implements [ir.Layout].
func (columnMajor) Unpack(dst, src []float32, shape ir.Shape) {
	transpose(dst, src, shape.Size()/shape.Last())
}

func transpose(dst, src []float32, columns int) {
	rows := len(src) / columns
	for i, x := range src {
		dst[i%columns*rows+i/columns] = x
	}
}
