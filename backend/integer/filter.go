package integer

import (
	"slices"
	"sync"

	"github.com/hone/hone/dtype"
	"github.com/hone/hone/internal/simd/quantized"
	"github.com/hone/hone/ir"
)

// filter is a stored matrix of integers with a row for each output channel. A weight is its element as the kernels
// see it: an int8. An int4 is shifted up to one, and a uint8 counts 128 less.
type filter struct {
	*ir.Stored
	rows, columns int
	// block is the number of a row's columns that share a scale.
	block int
}

// newFilter reports false unless the kernels can read the operand as it is stored.
func newFilter(operand *ir.Operand) (filter, bool) {
	stored := operand.Stored
	if stored == nil || stored.Quantization == nil {
		return filter{}, false
	}
	f := filter{Stored: stored, rows: operand.Shape[0], columns: operand.Shape[1:].Size()}
	f.block = stored.Quantization.Run
	scalesFollowRows := stored.Quantization.Run%f.columns == 0 || len(stored.Quantization.Scales) == 1
	if scalesFollowRows {
		f.block = f.columns
	}
	hasWholeBlocks := f.columns%f.block == 0 && f.block%quantized.Step == 0 && !f.hasZeroPoints()
	readable := f.Type == dtype.Int8 || f.Type == dtype.Uint8 || f.Type == dtype.Int4 && f.columns%2 == 0
	return f, readable && f.columns <= quantized.MaxDepth/2 && (scalesFollowRows || hasWholeBlocks)
}

func (f filter) blocks() int { return f.columns / f.block }

// parameters returns the scale and the zero point of the weights in a block of a row.
func (f filter) parameters(row, block int) (scale float32, zeroPoint int32) {
	scale, zeroPoint = f.Quantization.At(row*f.columns + block*f.block)
	switch f.Type {
	case dtype.Int4:
		return scale / quantized.NibbleScale, zeroPoint * quantized.NibbleScale
	case dtype.Uint8:
		return scale, zeroPoint - 128
	}
	return scale, zeroPoint
}

// hasZeroPoints reports whether the weights may have zero points other than 0.
func (f filter) hasZeroPoints() bool {
	isSet := func(zeroPoint int32) bool { return zeroPoint != 0 }
	return f.Type == dtype.Uint8 || slices.ContainsFunc(f.Quantization.ZeroPoints, isSet)
}

// part is a rectangle of a filter.
type part struct{ row, rows, column, columns int }

// weights returns a part of the filter. One of int4 is widened into the scratch, and has even bounds.
func (f filter) weights(set *quantized.Set, p part, scratch []byte) quantized.Weights {
	w := quantized.Weights{Rows: p.rows, Columns: p.columns, Stride: f.columns, Unsigned: f.Type == dtype.Uint8}
	start := p.row*f.columns + p.column
	if f.Type != dtype.Int4 {
		w.Data = f.Bytes[start:]
		return w
	}
	w.Data = f.Bytes[start/2:]
	w.Columns /= 2
	w.Stride /= 2
	return set.WidenNibbles(scratch, w)
}

// blockSums returns the sum of the weights in each block of a row. scratch has room for a row.
func (f filter) blockSums(set *quantized.Set, dst []int32, row int, scratch []byte) []int32 {
	w := f.weights(set, part{row: row, rows: 1, columns: f.columns}, scratch)
	dst = dst[:0]
	for block := range slices.Chunk(w.Data[:f.columns], f.block) {
		dst = append(dst, sumWeights(block, w.Unsigned))
	}
	return dst
}

func sumWeights(bytes []byte, unsigned bool) (sum int32) {
	if unsigned {
		for _, x := range bytes {
			sum += int32(x) - 128
		}
		return sum
	}
	for _, x := range bytes {
		sum += int32(int8(x))
	}
	return sum
}

// transposedFilter is a filter as the gradient of its layer's input reads it. The sums then run down its columns, so
// the rows' scales must be multiplied into the other factor. A row in blocks is first rounded again, to the scale of
// its coarsest block.
type transposedFilter struct {
	filter
	// rowScales and columnSums are worked out once, when a kernel is first bound.
	rowScales  func() []float32
	columnSums func() []float32
}

func newTransposedFilter(set *quantized.Set, f filter) *transposedFilter {
	t := &transposedFilter{filter: f}
	t.rowScales = sync.OnceValue(func() []float32 {
		scales := make([]float32, f.rows)
		for row := range scales {
			scales[row] = f.coarsestScale(row)
		}
		return scales
	})
	t.columnSums = sync.OnceValue(func() []float32 {
		sums := make([]float32, f.columns) // exact, as a column's sum is below 2^24
		scratch := make([]byte, f.columns)
		for row := range f.rows {
			for i, x := range t.weights(set, part{row: row, rows: 1, columns: f.columns}, scratch).Data[:f.columns] {
				sums[i] += float32(int8(x))
			}
		}
		return sums
	})
	return t
}

// coarsestScale is the largest of a row's scales. Those of zeros do not count, as a converter may make them 1.
func (f filter) coarsestScale(row int) (coarsest float32) {
	isSet := func(x byte) bool { return x != 0 }
	for block := range f.blocks() {
		bytes := f.Bytes[f.Type.Bytes(row*f.columns+block*f.block):][:f.Type.Bytes(f.block)]
		if slices.ContainsFunc(bytes, isSet) {
			scale, _ := f.parameters(row, block)
			coarsest = max(coarsest, scale)
		}
	}
	return coarsest
}

// weights is [filter.weights], with each row under its one scale.
func (t *transposedFilter) weights(set *quantized.Set, p part, scratch []byte) quantized.Weights {
	w := t.filter.weights(set, p, scratch)
	if t.blocks() == 1 {
		return w
	}
	rowScales := t.rowScales()
	for i := range p.rows {
		dst, src := scratch[i*p.columns:][:p.columns], w.Data[i*w.Stride:]
		for at := 0; at < p.columns; {
			block := (p.column + at) / t.block
			end := min((block+1)*t.block-p.column, p.columns)
			scale, _ := t.parameters(p.row+i, block)
			rescale(dst[at:end], src[at:end], min(scale/max(rowScales[p.row+i], minScale), 1))
			at = end
		}
	}
	return quantized.Weights{Data: scratch, Rows: p.rows, Columns: p.columns, Stride: p.columns}
}

// rescale multiplies int8 by a factor from 0 to 1, in fixed point. dst may be src.
func rescale(dst, src []byte, factor float32) {
	const fractionBits = 16
	fixed := int32(factor * (1 << fractionBits))
	for i, x := range src {
		dst[i] = byte((int32(int8(x))*fixed + 1<<(fractionBits-1)) >> fractionBits)
	}
}
