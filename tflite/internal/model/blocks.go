package model

import (
	"fmt"
	"math"

	"github.com/hone/hone/dtype"
	"github.com/hone/hone/tflite/internal/flat"
	"github.com/hone/hone/tflite/schema"
)

// Blockwise quantization cuts each row of a constant into blocks of one size, and gives each a scale and no zero point.
// The scales are the data of another tensor.

// blocksTable is a tensor's BlockwiseQuantization table, unchecked.
type blocksTable struct {
	size, scalesIndex int
	// unsupported names a feature that hone lacks, if the table has one.
	unsupported string
	// scales is nil if the subgraph has no such tensor.
	scales *Tensor
}

func parseBlocks(table flat.Table) *blocksTable {
	b := &blocksTable{
		size:        int(table.Int32(schema.BlockwiseSize, 0)),
		scalesIndex: int(table.Int32(schema.BlockwiseScales, 0)),
	}
	switch {
	case table.Int32(schema.BlockwiseZeroPoints, 0) > 0: // writers put -1 for none, or leave the field out
		b.unsupported = "zero points"
	case table.Vector(schema.BlockwiseShape, 4).Len() > 0:
		b.unsupported = "a shape"
	}
	return b
}

// linkBlockScales finds the tensor that has the scales of each blockwise one.
func (g *Subgraph) linkBlockScales() {
	for _, t := range g.Tensors {
		b := t.quantization.blocks
		if b != nil && b.scalesIndex >= 0 && b.scalesIndex < len(g.Tensors) {
			b.scales = g.Tensors[b.scalesIndex]
			b.scales.Readers++
		}
	}
}

// BlockScales returns the tensor that has the scales of t's blocks, or nil.
func (t *Tensor) BlockScales() *Tensor {
	if t.quantization.blocks == nil {
		return nil
	}
	return t.quantization.blocks.scales
}

// checkBlocks reports a blockwise quantization that does not suit its tensor, whose elements are of that type.
func (t *Tensor) checkBlocks(element dtype.Type) error {
	b := t.quantization.blocks
	isInteger := element == dtype.Int4 || element == dtype.Int8
	switch {
	case b.unsupported != "":
		return fmt.Errorf("%v has blocks with %s, which is not supported", t, b.unsupported)
	case !isInteger || t.Constant == nil || t.IsSparse():
		return fmt.Errorf("%v is quantized in blocks, which only a dense constant of int4 or int8 can be", t)
	case b.size < 1 || t.Shape.Last()%b.size != 0:
		return fmt.Errorf("%v has shape %v, whose rows do not divide into blocks of %d", t, t.Shape, b.size)
	case b.scales == nil || b.scales.Constant == nil || !b.scales.isFloat():
		return fmt.Errorf("%v takes its scales from tensor %d, which is no constant of floats", t, b.scalesIndex)
	}
	return nil
}

// readBlocks returns the quantization of a tensor that has passed [Tensor.checkBlocks].
func (f *File) readBlocks(t *Tensor, element dtype.Type) (*Quantization, error) {
	b := t.quantization.blocks
	scales, err := f.decode(b.scales.Constant)
	if err != nil {
		return nil, err
	}
	if blocks := t.Shape.Size() / b.size; scales.Size() != blocks {
		return nil, fmt.Errorf("%v has %d blocks and %d scales", t, blocks, scales.Size())
	}
	q := &Quantization{Scales: scales.Values(), Run: b.size, Blockwise: true, ScaleType: scales.Type, symmetric: true}
	q.low, q.high = element.Range()
	return q, q.checkScales(t)
}

// blockScale returns the least scale from wanted up that a block can have. It is exact in float16, which LiteRT's
// kernels read, and in bfloat16, to which XNNPACK cuts it.
func blockScale(wanted float32) float32 {
	const bfloat16Digits, float16Step = 8, -24
	_, exponent := math.Frexp(float64(wanted))
	step := math.Ldexp(1, max(exponent-bfloat16Digits, float16Step))
	return min(float32(math.Ceil(float64(wanted)/step)*step), maxBlockScale)
}

// maxBlockScale is the largest number that both those types have.
const maxBlockScale = 0x1.fep15
