package main

// packKernels rearrange the bytes of filters. Each goes over a grid of blocks, whose rows have quadBytes.
func packKernels(t target) []kernel {
	return []kernel{
		integerKernel("transpose", "packTranspose", zipBlocks(quadBytes/t.dot.group, t.dot.group)),
		integerKernel("interleave", "packInterleave", zipBlocks(t.dot.group, 1)),
		integerKernel("nibbles", "packNibbles", widenNibbles),
	}
}

// eachBlock runs body with the addresses of each block of the grid, in registers that it may change.
func eachBlock(m machine, body func(from, to reg)) {
	src, dst := loaded(m, m.Arg("src")), loaded(m, m.Arg("dst"))
	srcBlock, dstBlock := m.Reg(), m.Reg()
	from, to := m.Reg(), m.Reg()
	outer, inner := m.Reg(), m.Reg()
	loop := func(which, field string) mem {
		arg := m.Arg(which)
		arg.field += "+packLoop_" + field
		return arg
	}
	repeat(m, outer, loop("outer", "count"), func() {
		m.Set(srcBlock, src)
		m.Set(dstBlock, dst)
		repeat(m, inner, loop("inner", "count"), func() {
			m.Set(from, srcBlock)
			m.Set(to, dstBlock)
			body(from, to)
			m.AddTo(srcBlock, loop("inner", "srcStep"))
			m.AddTo(dstBlock, loop("inner", "dstStep"))
		})
		m.AddTo(src, loop("outer", "srcStep"))
		m.AddTo(dst, loop("outer", "dstStep"))
	})
}

// zipBlocks returns the kernel that interleaves the rows of each block, in units of that many bytes. With as many
// rows as a row has units, that is a transpose. Each byte is also XORed with the argument flip.
func zipBlocks(rows, unit int) func(m integerMachine) {
	return func(m integerMachine) {
		srcStride, dstStride := m.Hold(m.Arg("srcStride")), m.Hold(m.Arg("dstStride"))
		flip := splatted(m, m.Arg("flip"))
		eachBlock(m, func(from, to reg) {
			block := m.Vecs(rows)
			for _, row := range block {
				m.LoadQuad(row, mem{base: from})
				m.Do(bitXor, row, row, flip)
				m.AddTo(from, srcStride)
			}
			for round := 1; round < rows; round *= 2 {
				var zipped []vec
				for i := range rows / 2 {
					low, high := m.Vec(), block[i]
					m.ZipQuads(unit, low, high, block[i], block[i+rows/2])
					m.Release(block[i+rows/2])
					zipped = append(zipped, low, high)
				}
				block = zipped
			}
			for _, row := range block {
				m.StoreQuad(mem{base: to}, row)
				m.AddTo(to, dstStride)
			}
		})
	}
}

// widenNibbles makes each int4 the high half of an int8, which keeps its sign.
func widenNibbles(m integerMachine) {
	highHalves := m.Vec()
	m.Constant(highHalves, 0xf0f0f0f0)
	even, odd, low := m.Vec(), m.Vec(), m.Vec()
	eachBlock(m, func(from, to reg) {
		m.LoadQuad(odd, mem{base: from})
		m.Shift(even, odd, 4)
		m.Do(bitAnd, even, even, highHalves)
		m.Do(bitAnd, odd, odd, highHalves)
		m.ZipQuads(1, low, odd, even, odd)
		m.StoreQuad(mem{base: to}, low)
		m.StoreQuad(mem{base: to, offset: quadBytes}, odd)
	})
}
