package main

import "slices"

// nearSteps is how many steps ahead an in-order tile prefetches into the first-level cache.
const nearSteps = 4

// suitsPipelining says that a tile has enough multiplications to hide its loads behind.
func (t tile) suitsPipelining() bool { return !t.depthwise && !t.partial && t.width > 1 && t.rows >= 3 }

// pipelinedTile is a tile's inner loop for an in-order core: each step loads the operands of the next. It goes column
// by column, which frees each vector of B in time for that. A's values alternate between two sets of registers.
type pipelinedTile struct {
	*tileState
	inOrder inOrderMachine
	// aAhead is the first row of A, and bAhead the offset from B, nearSteps on.
	aAhead, bAhead reg
	// perVector is how many rows' values share a register.
	perVector int
	columns   []vec
}

// pipelinedSteps goes through the depth of one segment.
func (s *tileState) pipelinedSteps(inOrder inOrderMachine) {
	m := s.m
	p := &pipelinedTile{tileState: s, inOrder: inOrder, aAhead: m.Reg(), bAhead: m.Reg(), columns: m.Vecs(s.width)}
	// Where loads and inserts can pair only with each other, there should be as many of both.
	p.perVector = 1
	if m.Target().core.sharesPort {
		p.perVector = 2
	}
	for 2*p.perSet() > m.FreeVecs() {
		p.perVector *= 2
	}
	even, odd := m.Vecs(p.perSet()), m.Vecs(p.perSet())

	m.Set(s.count, imm(nearSteps))
	m.Set(p.aAhead, s.aStep)
	m.Set(p.bAhead, s.bStep)
	m.MulBy(p.aAhead, s.count)
	m.MulBy(p.bAhead, s.count)
	m.AddTo(p.aAhead, s.row[0])
	p.loadValues(even)
	for column := range s.width - 1 {
		p.loadColumn(column)
	}
	m.Set(s.count, m.Arg("depth"))
	m.AddTo(s.count, imm(-1)) // the last step must load nothing for a next one
	consume(m, s.count, 2, func() {
		p.step(even, odd)
		p.step(odd, even)
	})
	ifSet(m, s.count, s.count, func() {
		p.step(even, odd)
		for i := range even {
			m.Move(even[i], odd[i])
		}
	})
	p.step(even, nil)
	m.Release(slices.Concat(p.columns, even, odd)...)
}

// perSet is the number of registers that hold one step's values of A.
func (p *pipelinedTile) perSet() int { return (p.rows + p.perVector - 1) / p.perVector }

func (p *pipelinedTile) loadValues(values []vec) {
	for i, rows := range slices.Collect(slices.Chunk(p.row, p.perVector)) {
		p.inOrder.LoadElements(values[i], rows, p.aIndex)
	}
}

func (p *pipelinedTile) loadColumn(column int) {
	p.inOrder.LoadInHalves(p.columns[column], mem{base: p.b, offset: column * p.m.Target().vectorBytes()})
}

// step finds its values and all but its last column loaded. Unless next is nil, it leaves the next step's so.
func (p *pipelinedTile) step(values, next []vec) {
	last := p.width - 1
	p.loadColumn(last)
	p.advance()
	if next != nil {
		p.loadValues(next)
		p.inOrder.PrefetchNear(p.aAhead, p.aIndex)
		p.inOrder.PrefetchNear(p.b, p.bAhead)
	}
	for j, column := range p.columns {
		for i, sums := range p.sums {
			p.inOrder.MulAddLane(sums[j], column, values[i/p.perVector], i%p.perVector)
		}
		if next != nil && j < last {
			p.loadColumn(j)
		}
	}
}
