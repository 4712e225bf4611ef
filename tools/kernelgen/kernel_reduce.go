package main

import "slices"

func reduceKernels(target) []kernel {
	return []kernel{
		{name: "columnSum", key: "columnSumKey", emit: func(m machine) { columnSum(m, false) }},
		{name: "columnDot", key: "columnDotKey", emit: func(m machine) { columnSum(m, true) }},
		{name: "rowSum", key: "rowSumKey", emit: func(m machine) { rowReduce(m, add, false) }},
		{name: "rowDot", key: "rowDotKey", emit: func(m machine) { rowReduce(m, add, true) }},
		{name: "rowMax", key: "rowMaxKey", emit: func(m machine) { rowReduce(m, maximum, false) }},
	}
}

// chains is the number of independent sums that hide an addition's latency.
const chains = 4

// combine applies op to a sum and a value, or with dot adds the value times the factor.
func combine(m machine, op arithmetic, dot bool, sum, value, factor vec) {
	if dot {
		m.MulAdd(sum, value, factor)
	} else {
		m.Do(op, sum, sum, value)
	}
}

// columnSum adds up the rows, a strip of columns at a time. With dot, it multiplies them by those of another matrix.
func columnSum(m machine, dot bool) {
	column, left := m.Reg(), m.Reg()
	row, other := m.Reg(), m.Reg()
	rows := m.Reg()
	m.SetTail(m.Arg("tail"), left)
	dst := loaded(m, m.Arg("dst"))
	stride := m.Hold(m.Arg("stride"))
	sums := m.Vecs(chains)
	values, factors := m.Vecs(chains), m.Vecs(chains)

	// A narrow strip takes several rows at once instead.
	strip := func(width int, partial bool) {
		for _, sum := range sums {
			m.Constant(sum, 0)
		}
		ifSet(m, row, m.Arg("accumulate"), func() { m.Load(sums[:width], m.At(dst, column), partial) })
		m.Set(row, m.Arg("src"))
		m.AddTo(row, column)
		m.Sum(other, column, m.Arg("other"))
		m.Set(rows, m.Arg("rows"))
		for _, count := range slices.Compact([]int{chains / width, 1}) {
			consume(m, rows, count, func() {
				for i := range count {
					m.Load(values[i*width:][:width], mem{base: row}, partial)
					m.AddTo(row, stride)
					if dot {
						m.Load(factors[i*width:][:width], mem{base: other}, partial)
						m.AddTo(other, m.Arg("otherStride"))
					}
				}
				for i := range count * width {
					combine(m, add, dot, sums[i], values[i], factors[i])
				}
			})
		}
		for i := width; i < chains; i++ {
			m.Do(add, sums[i%width], sums[i%width], sums[i])
		}
		m.Store(m.At(dst, column), sums[:width], partial)
		m.AddTo(column, imm(width*m.Target().vectorBytes()))
	}
	m.Set(column, imm(0))
	m.Set(left, m.Arg("vectors"))
	for _, width := range []int{chains, 2, 1} {
		consume(m, left, width, func() { strip(width, false) })
	}
	ifSet(m, left, m.Arg("tail"), func() { strip(1, true) })
}

// rowReduce gives one float for each row. With dot, it adds up the products with another matrix's elements.
func rowReduce(m machine, op arithmetic, dot bool) {
	at, left := m.Reg(), m.Reg()
	rows := m.Reg()
	m.SetTail(m.Arg("tail"), left)
	row, other := loaded(m, m.Arg("src")), loaded(m, m.Arg("other"))
	dst := loaded(m, m.Arg("dst"))
	sums := m.Vecs(chains)
	values, factors := m.Vecs(chains), m.Vecs(chains)
	neutral := m.Vec()
	m.Constant(neutral, map[arithmetic]uint32{add: 0, maximum: 0xff800000}[op])
	take := func(count int, partial bool) {
		if dot {
			m.Load(factors[:count], m.At(other, at), partial)
		}
		for i := range count {
			combine(m, op, dot, sums[i], values[i], factors[i])
		}
	}
	repeat(m, rows, m.Arg("rows"), func() {
		for _, sum := range sums {
			m.Move(sum, neutral)
		}
		m.Set(at, imm(0))
		m.Set(left, m.Arg("vectors"))
		for _, count := range []int{chains, 1} {
			consume(m, left, count, func() {
				m.Load(values[:count], m.At(row, at), false)
				take(count, false)
				m.AddTo(at, imm(count*m.Target().vectorBytes()))
			})
		}
		ifSet(m, left, m.Arg("tail"), func() {
			m.Move(values[0], neutral)
			m.LoadOver(values[0], m.At(row, at))
			take(1, true)
		})
		for _, sum := range sums[1:] {
			m.Do(op, sums[0], sums[0], sum)
		}
		m.StoreAcross(op, mem{base: dst}, sums[0])
		m.AddTo(dst, imm(4))
		m.AddTo(row, m.Arg("stride"))
		m.AddTo(other, m.Arg("otherStride"))
	})
}
