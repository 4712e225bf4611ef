package main

import (
	"math"
	"math/rand/v2"
	"slices"
	"strings"
)

// This file is a list scheduler. It reorders the instructions between a kernel's labels and branches for an in-order
// core. Every register and every address still sees the same operations in the same order, so no result changes.

// operation is what the scheduler moves: one instruction, or a multiplication with the branch that may skip it.
type operation struct {
	*instruction
	guard *instruction
	// successors are the later operations that depend on it, and predecessors counts those that it depends on.
	successors   []dependence
	predecessors int
	// deadline ranks it: it is about the last cycle in which it can issue without holding up a multiplication.
	deadline int
}

type dependence struct{ operation, latency int }

// scheduled returns a kernel's text with each basic block reordered for a core.
func scheduled(c *core, text string) string {
	var out strings.Builder
	var block []*operation
	flush := func() {
		writeBlock(&out, bestOrder(c, block))
		block = nil
	}
	lines := slices.Collect(strings.Lines(text))
	for i := 0; i < len(lines); i++ {
		in, known := parseInstruction(lines[i])
		guarded, isGuard := guardedBy(in, lines[i+1:])
		switch {
		case !known:
			flush()
			out.WriteString(lines[i])
		case isGuard:
			block = append(block, &operation{instruction: &guarded, guard: &in})
			i += 2
		case in.unit == branch:
			block = append(block, &operation{instruction: &in})
			flush()
		default:
			block = append(block, &operation{instruction: &in})
		}
	}
	flush()
	return out.String()
}

// guardedBy returns the next instruction, if that is a multiplication and all that the given one jumps over.
func guardedBy(in instruction, following []string) (instruction, bool) {
	if in.unit != branch || len(following) < 2 || following[1] != string(in.target)+":\n" {
		return instruction{}, false
	}
	next, known := parseInstruction(following[0])
	return next, known && next.unit == vectorMultiply
}

func writeBlock(out *strings.Builder, block []*operation) {
	for _, o := range block {
		if o.guard != nil {
			out.WriteString(o.guard.text + o.text + string(o.guard.target) + ":\n")
		} else {
			out.WriteString(o.text)
		}
	}
}

func (o *operation) instructions() []*instruction {
	if o.guard != nil {
		return []*instruction{o.guard, o.instruction}
	}
	return []*instruction{o.instruction}
}

// footprint returns the registers that an operation reads, and those that it writes.
func (o *operation) footprint() (reads, writes []register) {
	for _, in := range o.instructions() {
		reads = slices.Concat(reads, in.operands, in.addresses)
	}
	if o.accumulates {
		reads = append(reads, o.results...)
	}
	if o.advances {
		return reads, append(slices.Clone(o.results), o.addresses[0])
	}
	return reads, o.results
}

func overlap(a, b []register) bool {
	return slices.ContainsFunc(a, func(r register) bool { return slices.Contains(b, r) })
}

// link finds the dependences within a block. Any store may touch what any other access does.
func link(block []*operation) {
	reads, writes := make([][]register, len(block)), make([][]register, len(block))
	for j, later := range block {
		reads[j], writes[j] = later.footprint()
		for i, earlier := range block[:j] {
			aliases := earlier.unit.accessesMemory() && later.unit.accessesMemory() && (earlier.stores || later.stores)
			keepsOrder := aliases || later.unit == branch || overlap(writes[i], reads[j]) ||
				overlap(writes[j], reads[i]) || overlap(writes[j], writes[i])
			if !keepsOrder {
				continue
			}
			d := dependence{operation: j}
			if overlap(earlier.results, reads[j]) {
				d.latency = latencies[earlier.unit]
			}
			earlier.successors = append(earlier.successors, d)
			later.predecessors++
		}
	}
}

// rank sets the deadlines, for multiplications that are spacing cycles apart in the order in which they were written.
func rank(block []*operation, spacing int) {
	end := 0
	for _, o := range block {
		o.deadline = math.MaxInt
		if o.unit == vectorMultiply {
			o.deadline = end
			end += spacing
		}
	}
	for _, o := range slices.Backward(block) {
		o.deadline = min(o.deadline, end)
		for _, d := range o.successors {
			o.deadline = min(o.deadline, block[d.operation].deadline-d.latency)
		}
	}
}

// reservation keeps multiplications out of some of every blockedAfter cycles. On a core that shares its port, that is
// what leaves cycles in which vectors can be loaded.
type reservation struct {
	// phases has a bit for each of those cycles.
	phases uint
	// lasts says that it holds after a block's last transfer too, for the sake of the next iteration.
	lasts bool
}

// bestOrder makes shuffles attempts in which an operation may move by up to shuffleReach places.
const (
	shuffles     = 60
	shuffleReach = 24
)

// bestOrder tries a few ways to schedule a block, and returns the one that would be the fastest loop.
func bestOrder(c *core, block []*operation) []*operation {
	if !slices.ContainsFunc(block, func(o *operation) bool { return o.unit >= insert }) {
		return block
	}
	cycles := func(order []*operation) float64 {
		var body []*instruction
		for _, o := range order {
			body = append(body, o.instructions()...)
		}
		return c.loopCycles(body)
	}
	reservations := []reservation{{}}
	if c.sharesPort && slices.ContainsFunc(block, func(o *operation) bool { return o.unit == vectorMultiply }) {
		for phases := uint(1); phases < 1<<blockedAfter-1; phases++ {
			reservations = append(reservations, reservation{phases, false}, reservation{phases, true})
		}
	}
	link(block)
	best, fewest := block, cycles(block)
	var bestReservation reservation
	try := func(r reservation) {
		order := listSchedule(c, block, r)
		if count := cycles(order); count < fewest {
			best, fewest, bestReservation = order, count, r
		}
	}
	for spacing := range 3 {
		rank(block, spacing)
		for _, r := range reservations {
			try(r)
		}
	}
	if !slices.ContainsFunc(block, func(o *operation) bool { return o.unit == insert }) {
		return best
	}
	// A greedy order is seldom the best, so others are tried by ranking from the best one with some noise.
	random := rand.NewPCG(0, 0)
	for range shuffles {
		for position, o := range best {
			o.deadline = position + int(random.Uint64()%shuffleReach)
		}
		try(bestReservation)
	}
	return best
}

// scheduler is the state of one attempt.
type scheduler struct {
	pipeline
	reservation
	// ready has the operations whose predecessors have all issued, and transfersLeft counts the transfers to come.
	ready         []*operation
	transfersLeft int
}

var padding = &operation{instruction: &instruction{text: "\tNOOP\n"}}

func listSchedule(c *core, block []*operation, r reservation) (order []*operation) {
	s := scheduler{pipeline: pipeline{core: c}, reservation: r}
	waiting := make([]int, len(block))
	for i, o := range block {
		waiting[i] = o.predecessors
		if o.predecessors == 0 {
			s.ready = append(s.ready, o)
		}
		if o.unit.transfers() {
			s.transfersLeft++
		}
	}
	for len(s.ready) > 0 {
		next := s.pick()
		order = append(order, next)
		for _, in := range next.instructions() {
			s.issue(in)
		}
		if next.unit.transfers() {
			s.transfersLeft--
		}
		s.ready = slices.DeleteFunc(s.ready, func(o *operation) bool { return o == next })
		for _, d := range next.successors {
			waiting[d.operation]--
			if waiting[d.operation] == 0 {
				s.ready = append(s.ready, block[d.operation])
			}
		}
	}
	return order
}

func (s *scheduler) reserves(cycle int) bool {
	return (s.lasts || s.transfersLeft > 0) && s.phases>>(cycle%blockedAfter)&1 == 1
}

// pick returns the operation that can issue first. Among equals it takes what the cycle is meant for, and then the
// most urgent. It pads a reserved cycle that a multiplication would otherwise take.
func (s *scheduler) pick() *operation {
	var best *operation
	var bestKey [3]int
	for _, o := range s.ready {
		cycle := s.earliest(o.instruction)
		if o.guard != nil && s.halfFull && cycle == s.cycle {
			cycle++ // the guard takes this cycle's last slot
		}
		reserved, preference := s.reserves(cycle), 1
		switch {
		case reserved && o.unit == vectorMultiply:
			o, preference = padding, 2
		case reserved && o.unit.transfers(), o.unit == vectorMultiply:
			preference = 0
		}
		key := [3]int{cycle, preference, o.deadline}
		if best == nil || slices.Compare(key[:], bestKey[:]) < 0 {
			best, bestKey = o, key
		}
	}
	return best
}
