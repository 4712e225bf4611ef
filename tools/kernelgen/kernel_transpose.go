package main

func transposeKernels(target) []kernel {
	return []kernel{
		{name: "blocks", key: "transposeKey", emit: transposeBlocks},
		{name: "gather", key: "gatherKey", emit: gatherRows},
	}
}

// gatherRows copies the rows that the indices name, one after another.
func gatherRows(m machine) {
	from, index := m.Reg(), m.Reg()
	rows, left := m.Reg(), m.Reg()
	m.SetTail(m.Arg("tail"), left)
	dst, indices := loaded(m, m.Arg("dst")), loaded(m, m.Arg("indices"))
	src, stride := m.Hold(m.Arg("src")), m.Hold(m.Arg("srcStride"))
	f := newFormula(m)
	f.store(dst, index, f.load(from, index))
	repeat(m, rows, m.Arg("rows"), func() {
		m.SetInt32(from, mem{base: indices})
		m.MulBy(from, stride)
		m.AddTo(from, src)
		m.Set(index, imm(0))
		f.alongRow(2, left, index)
		m.AddTo(indices, imm(4))
		m.AddTo(dst, stride)
	})
}

// transposeBlocks transposes a grid of square blocks, each as wide as a vector. It finishes a block
// row of the destination before the next, so that stores run along lines.
func transposeBlocks(m machine) {
	t := m.Target()
	src, dst := loaded(m, m.Arg("src")), loaded(m, m.Arg("dst"))
	from, to := m.Reg(), m.Reg()
	dstColumn := m.Reg()
	rows, columns := m.Reg(), m.Reg()
	srcStride, dstStride := m.Hold(m.Arg("srcStride")), m.Hold(m.Arg("dstStride"))
	zip := m.Zipper()
	repeat(m, columns, m.Arg("columns"), func() {
		m.Set(from, src)
		m.Set(dstColumn, dst)
		repeat(m, rows, m.Arg("rows"), func() {
			block := m.Vecs(t.lanes)
			for i := range block {
				m.Load(block[i:i+1], mem{base: from}, false)
				m.AddTo(from, srcStride)
			}
			// Interleaving the two halves log2(lanes) times is a transpose.
			for round := 1; round < t.lanes; round *= 2 {
				var zipped []vec
				for i := range t.lanes / 2 {
					pair := m.Vecs(2)
					zip(pair[0], pair[1], block[i], block[i+t.lanes/2])
					m.Release(block[i], block[i+t.lanes/2])
					zipped = append(zipped, pair...)
				}
				block = zipped
			}
			m.Set(to, dstColumn)
			for i := range block {
				m.Store(mem{base: to}, block[i:i+1], false)
				m.AddTo(to, dstStride)
			}
			m.AddTo(dstColumn, imm(t.vectorBytes()))
		})
		m.AddTo(src, imm(t.vectorBytes()))
		m.Set(to, dstStride)
		m.MulBy(to, imm(t.lanes))
		m.AddTo(dst, to)
	})
}
