package main

import "fmt"

// vectorProduct is one kernel of simd.VectorProduct, for panels of width vectors. With partial, the last is the tail.
type vectorProduct struct {
	width   int
	partial bool
}

func vectorProductKernels(isa target) []kernel {
	var kernels []kernel
	for width := 0; width <= isa.maxWidth; width++ {
		if width == 0 && isa.freeTail {
			continue
		}
		kernels = append(kernels, kernel{
			name: fmt.Sprint("vector_", width*isa.lanes),
			key:  fmt.Sprintf("vectorForm*formKeys + %d*widthKeys", width),
			emit: vectorProduct{width: max(width, 1), partial: width == 0 || isa.freeTail}.emit,
		})
	}
	return kernels
}

// productLookahead is how many bytes ahead of its use the filter is prefetched.
const productLookahead = 2048

func (k vectorProduct) emit(m machine) {
	at, left, panels := m.Reg(), m.Reg(), m.Reg()
	index, column := m.Reg(), m.Reg()
	if k.partial {
		m.SetTail(m.Arg("tail"), at)
	}
	x, filter := loaded(m, m.Arg("a")), loaded(m, m.Arg("b"))
	step := m.Hold(m.Arg("bStep"))
	// Each of the chains sums every so many rows of the panel.
	sums := make([][]vec, chains)
	for i := range sums {
		sums[i] = m.Vecs(k.width)
	}
	addRow := func(sums []vec) {
		weights, element := m.Vecs(k.width), m.Vec()
		m.Element(element, x, index)
		m.Load(weights, mem{base: filter}, k.partial)
		for j, sum := range sums {
			m.MulAddElement(sum, weights[j], element)
		}
		m.AddTo(index, imm(4))
		m.AddTo(filter, step)
		m.Release(append(weights, element)...)
	}
	m.Set(column, imm(0))
	repeat(m, panels, m.Arg("panels"), func() {
		for _, chain := range sums {
			for _, sum := range chain {
				m.Constant(sum, 0)
			}
		}
		for i, field := range []string{"bias", "residual"} {
			ifSet(m, at, m.Arg(field), func() { m.Load(sums[i], m.At(at, column), k.partial) })
		}
		m.Set(index, imm(0))
		m.Set(left, m.Arg("depth"))
		consume(m, left, chains, func() {
			for line := 0; line < chains*k.width*m.Target().vectorBytes(); line += 64 {
				m.Prefetch(mem{base: filter, offset: productLookahead + line})
			}
			for _, chain := range sums {
				addRow(chain)
			}
		})
		consume(m, left, 1, func() { addRow(sums[0]) })
		addChains(m, sums)
		clampIfSet(m, at, sums[0])
		m.Set(at, m.Arg("c"))
		m.Store(m.At(at, column), sums[0], k.partial)
		m.AddTo(column, step)
	})
}

// addChains adds the chains into the first.
func addChains(m machine, sums [][]vec) {
	for half := len(sums) / 2; half > 0; half /= 2 {
		for i, chain := range sums[:half] {
			for j, sum := range chain {
				m.Do(add, sum, sum, sums[half+i][j])
			}
		}
	}
}
