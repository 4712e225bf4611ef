package device

import (
	"github.com/hone/hone/dtype"
	"github.com/hone/hone/ir"
)

// columnMajor takes a tensor as a matrix whose rows lie along its last axis, and stores it column by column.
type columnMajor struct{}

// Bytes implements [ir.Layout]. The layout has no padding.
func (columnMajor) Bytes(shape ir.Shape, elements dtype.Type) int {
	return int(elements.Bytes(shape.Size()))
}

// Pack implements [ir.Layout].
func (columnMajor) Pack(dst, src []byte, shape ir.Shape) { transpose(dst, src, shape.Last()) }

// Unpack implements [ir.Layout].
func (columnMajor) Unpack(dst, src []byte, shape ir.Shape) {
	transpose(dst, src, shape.Size()/shape.Last())
}

func transpose(dstBytes, srcBytes []byte, columns int) {
	dst, src := dtype.View[float32](dstBytes), dtype.View[float32](srcBytes)
	rows := len(src) / columns
	for i, x := range src {
		dst[i%columns*rows+i/columns] = x
	}
}
