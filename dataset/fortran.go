package dataset

import "io"

// toRowMajor copies the values of e, which are in Fortran order, from src to dst in row-major
// order. In src, each position within a sample has a run holding its value in every sample, so this
// is a transposition. It goes by tiles, which keeps memory fixed and both reads and writes long.
func toRowMajor(dst io.WriterAt, src io.ReaderAt, e *entry) error {
	samples, sampleShape, width, size := int(e.shape[0]), e.field().Shape, e.width(), e.valueSize
	const tileValues, tileSide = 1 << 18, 1 << 9
	tileWidth := min(width, max(tileSide, tileValues/samples))
	tileSamples := min(samples, tileValues/tileWidth)
	run := make([]byte, tileSamples*size)
	tile := make([]byte, tileSamples*tileWidth*size) // [tileSamples, tileWidth]

	for left := 0; left < width; left += tileWidth {
		columns := min(tileWidth, width-left)
		for top := 0; top < samples; top += min(tileSamples, samples-top) {
			rows := min(tileSamples, samples-top)
			for c := range columns {
				first := int64(fortranPosition(left+c, sampleShape))*int64(samples) + int64(top)
				if _, err := src.ReadAt(run[:rows*size], first*int64(size)); err != nil {
					return err
				}
				for r := range rows {
					copy(tile[(r*columns+c)*size:], run[r*size:][:size])
				}
			}
			rowsPerWrite := 1
			if columns == width { // whole samples lie next to each other in dst
				rowsPerWrite = rows
			}
			for r := 0; r < rows; r += rowsPerWrite {
				first := int64(top+r)*int64(width) + int64(left)
				if _, err := dst.WriteAt(tile[r*columns*size:][:rowsPerWrite*columns*size], first*int64(size)); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

// fortranPosition turns a row-major position within shape into the column-major one.
func fortranPosition(rowMajor int, shape []int) int {
	position := 0
	for axis := len(shape) - 1; axis >= 0; axis-- {
		position = position*shape[axis] + rowMajor%shape[axis]
		rowMajor /= shape[axis]
	}
	return position
}
