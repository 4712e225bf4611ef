package main

import (
	"cmp"
	"maps"
	"slices"
)

// spiller is a machine with fewer general registers than kernels ask for. It runs each kernel twice. The first run
// ranks the registers that the kernel took, and the second keeps all but the busiest in the stack frame.
type spiller interface {
	// Ranking lists the registers that the kernel used, busiest first.
	Ranking() []reg
	Assign(ranking []reg)
}

// usage records where a kernel uses its general registers, and where its loops are. Positions ascend with the code.
type usage struct {
	uses   map[reg][]int
	labels map[label]int
	// loopEnds has the position of the last jump back to each label.
	loopEnds map[label]int
}

func newUsage() usage {
	return usage{uses: map[reg][]int{}, labels: map[label]int{}, loopEnds: map[label]int{}}
}

func (u usage) use(r reg, position int)     { u.uses[r] = append(u.uses[r], position) }
func (u usage) place(l label, position int) { u.labels[l] = position }

func (u usage) jump(to label, position int) {
	if _, back := u.labels[to]; back {
		u.loopEnds[to] = position
	}
}

// frequency guesses how often the code at a position runs.
func (u usage) frequency(position int) int {
	const turns = 16
	times := 1
	for l, end := range u.loopEnds {
		if u.labels[l] <= position && position <= end {
			times *= turns
		}
	}
	return times
}

func (u usage) Ranking() []reg {
	counts := map[reg]int{}
	for r, positions := range u.uses {
		for _, position := range positions {
			counts[r] += u.frequency(position)
		}
	}
	return slices.SortedFunc(maps.Keys(counts), func(a, b reg) int {
		return cmp.Or(cmp.Compare(counts[b], counts[a]), cmp.Compare(a, b))
	})
}
