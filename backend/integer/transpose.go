package integer

import "encoding/binary"

// side is the length of the square blocks that are transposed in general registers.
const side = 8

// transposeLevels is a pair of loops, of which across is dense in src and down is dense in dst. Each has at least side
// turns. A ragged edge is covered by one more block, moved back to end with its loop.
func transposeLevels(dst, src []uint8, across, down loop) {
	for i := 0; i < across.count; i += side {
		column := min(i, across.count-side)
		for j := 0; j < down.count; j += side {
			row := min(j, down.count-side)
			transposeBlock(dst[column*across.dstStep+row:], src[row*down.srcStep+column:], across.dstStep, down.srcStep)
		}
	}
}

// transposeBlock swaps the corners of ever smaller squares: of four levels a side, then two, then one.
func transposeBlock(dst, src []uint8, dstStride, srcStride int) {
	a, b := rowOf(src, 0), rowOf(src, srcStride)
	c, d := rowOf(src, 2*srcStride), rowOf(src, 3*srcStride)
	e, f := rowOf(src, 4*srcStride), rowOf(src, 5*srcStride)
	g, h := rowOf(src, 6*srcStride), rowOf(src, 7*srcStride)
	const lowFours, lowTwos, lowOnes = 0x00000000ffffffff, 0x0000ffff0000ffff, 0x00ff00ff00ff00ff
	a, e = swapCorners(a, e, 32, lowFours)
	b, f = swapCorners(b, f, 32, lowFours)
	c, g = swapCorners(c, g, 32, lowFours)
	d, h = swapCorners(d, h, 32, lowFours)
	a, c = swapCorners(a, c, 16, lowTwos)
	b, d = swapCorners(b, d, 16, lowTwos)
	e, g = swapCorners(e, g, 16, lowTwos)
	f, h = swapCorners(f, h, 16, lowTwos)
	a, b = swapCorners(a, b, 8, lowOnes)
	c, d = swapCorners(c, d, 8, lowOnes)
	e, f = swapCorners(e, f, 8, lowOnes)
	g, h = swapCorners(g, h, 8, lowOnes)
	setRow(dst, 0, a)
	setRow(dst, dstStride, b)
	setRow(dst, 2*dstStride, c)
	setRow(dst, 3*dstStride, d)
	setRow(dst, 4*dstStride, e)
	setRow(dst, 5*dstStride, f)
	setRow(dst, 6*dstStride, g)
	setRow(dst, 7*dstStride, h)
}

func rowOf(levels []uint8, at int) uint64 {
	return binary.LittleEndian.Uint64(levels[at : at+side : at+side])
}

func setRow(levels []uint8, at int, row uint64) {
	binary.LittleEndian.PutUint64(levels[at:at+side:at+side], row)
}

// swapCorners exchanges the upper row's high runs of that many bits with the lower row's low ones, which mask marks.
func swapCorners(upper, lower uint64, bits uint, mask uint64) (uint64, uint64) {
	difference := (upper>>bits ^ lower) & mask
	return upper ^ difference<<bits, lower ^ difference
}
