package simd

// gatherBatch is how many indices are checked and converted for each call of the kernel.
const gatherBatch = 128

// GatherRows fills dst with the rows of a table that the indices name. Both have rows of that many columns, without
// gaps. It stops at the first value that is no index, and returns the number of rows that it has filled.
func (s *ISA) GatherRows(dst, table []float32, columns int, indices []float32) (done int) {
	var buffer [gatherBatch]int32
	for done < len(indices) {
		batch := indices[done:min(done+gatherBatch, len(indices))]
		rows := toIndices(buffer[:], batch, len(table)/columns)
		s.copyRows(dst[done*columns:], table, columns, rows)
		done += len(rows)
		if len(rows) < len(batch) {
			break
		}
	}
	return done
}

// toIndices converts the values into dst, up to the first that is not a whole number from 0 to below length.
func toIndices(dst []int32, values []float32, length int) []int32 {
	dst = dst[:len(values)]
	for i, value := range values {
		index := int32(value) // anything, for a value out of range
		if uint(index) >= uint(length) || float32(index) != value {
			return dst[:i]
		}
		dst[i] = index
	}
	return dst
}

// copyRows takes rows that are known to be in the table.
func (s *ISA) copyRows(dst, table []float32, columns int, rows []int32) {
	switch {
	case len(rows) == 0:
	case columns == 1:
		for i, row := range rows {
			dst[i] = table[row]
		}
	case s == &portable:
		for i, row := range rows {
			copy(dst[i*columns:][:columns], table[int(row)*columns:])
		}
	default:
		args := transposeArgs{
			dst: first(dst, len(rows)*columns), src: &table[0], srcStride: 4 * columns,
			indices: &rows[0], rows: len(rows),
		}
		s = s.fitted(columns)
		args.vectors, args.tail = s.split(columns)
		s.runTranspose(gatherKey, &args)
	}
}
