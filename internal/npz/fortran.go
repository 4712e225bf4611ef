package npz

import "io"

// A tile of a transposition has at most tileValues values, and is square if the matrix is large enough.
const (
	tileValues = 1 << 18
	tileSide   = 1 << 9
)

// ToRowMajor copies the stored bytes of an array in Fortran order from src to dst, in row-major order. The array must
// have at least one axis and one value.
//
// Seen as a matrix whose rows are the first axis, src holds column after column, so this is a transposition. It goes
// by tiles, which keeps memory fixed and both reads and writes long.
func (a *Array) ToRowMajor(dst io.WriterAt, src io.ReaderAt) error {
	shape := a.IntShape()
	rows := shape[0]
	columns := int(a.Values / a.Shape[0])
	tileColumns := min(columns, max(tileSide, tileValues/rows))
	tileRows := min(rows, tileValues/tileColumns)
	t := transposition{
		rows:      rows,
		columns:   columns,
		rowShape:  shape[1:],
		valueSize: a.Type.Size(),
		column:    make([]byte, tileRows*a.Type.Size()),
		buffer:    make([]byte, tileRows*tileColumns*a.Type.Size()),
	}
	for left := 0; left < columns; left += tileColumns {
		for top := 0; top < rows; top += min(tileRows, rows-top) {
			at := tile{top: top, left: left, rows: min(tileRows, rows-top), columns: min(tileColumns, columns-left)}
			if err := t.readTile(src, at); err != nil {
				return err
			}
			if err := t.writeTile(dst, at); err != nil {
				return err
			}
		}
	}
	return nil
}

// transposition holds the matrix that ToRowMajor copies, and its buffers.
type transposition struct {
	rows, columns int
	rowShape      []int // the axes that the columns stand for
	valueSize     int
	column        []byte // one column of a tile
	buffer        []byte // one tile, in row-major order
}

// tile is a rectangle of the matrix.
type tile struct{ top, left, rows, columns int }

func (t *transposition) readTile(src io.ReaderAt, at tile) error {
	size := t.valueSize
	column := t.column[:at.rows*size]
	for c := range at.columns {
		first := int64(columnMajorIndex(at.left+c, t.rowShape))*int64(t.rows) + int64(at.top)
		if _, err := src.ReadAt(column, first*int64(size)); err != nil {
			return err
		}
		for r := range at.rows {
			copy(t.buffer[(r*at.columns+c)*size:], column[r*size:][:size])
		}
	}
	return nil
}

func (t *transposition) writeTile(dst io.WriterAt, at tile) error {
	rowBytes := at.columns * t.valueSize
	rowsPerWrite := 1
	if at.columns == t.columns { // whole rows lie next to each other in dst
		rowsPerWrite = at.rows
	}
	for r := 0; r < at.rows; r += rowsPerWrite {
		first := int64(at.top+r)*int64(t.columns) + int64(at.left)
		if _, err := dst.WriteAt(t.buffer[r*rowBytes:][:rowsPerWrite*rowBytes], first*int64(t.valueSize)); err != nil {
			return err
		}
	}
	return nil
}

// columnMajorIndex turns a row-major index within shape into the column-major one.
func columnMajorIndex(rowMajor int, shape []int) int {
	index := 0
	for axis := len(shape) - 1; axis >= 0; axis-- {
		index = index*shape[axis] + rowMajor%shape[axis]
		rowMajor /= shape[axis]
	}
	return index
}
