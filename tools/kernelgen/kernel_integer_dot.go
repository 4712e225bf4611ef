package main

import "slices"

// dotBlock is the number of columns that a dot kernel sums at once: whole vectors of them, and at least 8.
func dotBlock(t target) int { return max(t.lanes, 8) }

// dotKernels multiply one row by a filter as it is stored. See quantized.Dot.
func dotKernels(t target) (kernels []kernel) {
	for form, name := range []string{"bytes", "floats"} {
		tile := integerTile{rows: 1, width: dotBlock(t) / t.lanes, toFloats: name == "floats"}
		kernels = append(kernels, integerKernel(name, []string{"0", "formKeys"}[form], tile.emitDot))
	}
	return kernels
}

// emitDot gives each column a vector of partial sums, which run along its row of the filter. It then adds up their
// lanes, and finishes as a GEMM's tile does.
func (t integerTile) emitDot(m integerMachine) {
	s := newIntegerTileState(t, m)
	weights, column := m.Reg(), m.Reg()
	// The rows of four columns lie at column plus these, and the next four at the last.
	const together = 4
	offsets := make([]reg, together+1)
	for i := 1; i <= together; i++ {
		offsets[i] = loaded(m, m.Arg("filterStride"))
		m.MulBy(offsets[i], imm(i))
	}
	target := m.Target()
	chunk := target.lanes * target.dot.group
	s.eachPanel(func() {
		partials := m.Vecs(dotBlock(target))
		for _, partial := range partials {
			m.Constant(partial, 0)
		}
		addChunk := func(a reg) {
			values := m.Vec()
			m.LoadRun(values, mem{base: a})
			m.Set(column, weights)
			for sums := range slices.Chunk(partials, together) {
				rows := m.Vecs(len(sums))
				for i := range rows {
					m.LoadWeights(rows[i:i+1], mem{base: column, index: offsets[i]})
				}
				m.AddTo(column, offsets[together])
				m.DotAddRun(sums, rows, values)
				m.Release(rows...)
			}
			m.Release(values)
		}
		m.Set(weights, m.Arg("b"))
		m.Set(s.aIndex, m.Arg("a"))
		ifSet(m, s.count, m.Arg("steps"), func() {
			repeat(m, s.count, s.count, func() {
				addChunk(s.aIndex)
				s.prefetchNext(chunk * len(partials))
				m.AddTo(s.aIndex, imm(chunk*target.dot.staging.valueBytes()))
				m.AddTo(weights, imm(chunk))
			})
		})
		m.Set(weights, m.Arg("b"))
		m.AddTo(weights, m.Arg("tailOffset"))
		m.Set(s.aIndex, m.Arg("tail"))
		addChunk(s.aIndex)
		m.Set(s.b, offsets[1])
		m.MulBy(s.b, imm(len(partials)))
		m.AddTo(s.b, m.Arg("b"))
		m.Save(m.Arg("b"), s.b)

		s.sums = [][]vec{nil}
		for ofVector := range slices.Chunk(partials, target.lanes) {
			s.sums[0] = append(s.sums[0], m.SumLanes(ofVector))
		}
		s.eachColumn("base", func(column int, base vec) { m.Do(intAdd, s.sums[0][column], s.sums[0][column], base) })
		s.finish()
	})
}

// zipAndAdd folds vectors into one, as a transpose would move them but adding the two halves of each zip. With as many
// vectors as a zip has lanes, the i-th lane is then the sum of the i-th vector's. It releases the others.
func zipAndAdd(m machine, zip func(low, high, a, b vec), vectors []vec) vec {
	for len(vectors) > 1 {
		half := len(vectors) / 2
		var folded []vec
		for i, a := range vectors[:half] {
			low, high := m.Vec(), m.Vec()
			zip(low, high, a, vectors[half+i])
			m.Do(intAdd, low, low, high)
			m.Release(high, a, vectors[half+i])
			folded = append(folded, low)
		}
		vectors = folded
	}
	return vectors[0]
}
