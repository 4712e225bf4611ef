package main

// core models an in-order AArch64 core whose data is in its first-level cache. It issues up to two instructions a
// cycle, of which one may access memory and one may compute a vector. It loads 64 bits a cycle, and nothing issues
// beside the two cycles of a 128-bit access. The latencies are estimates.
type core struct {
	name string
	// sharesPort says that a vector's load or an insert takes a cycle in which no vector is computed, and that this
	// cannot be blockedAfter cycles after a multiplication. A 64-bit load and an insert can share that cycle.
	sharesPort bool
	// mulAddLatency is the cycles until anything but another multiply-add's sum can use a multiply-add's result.
	mulAddLatency int
}

const blockedAfter = 4

var (
	cortexA53 = &core{name: "cortex-a53", sharesPort: true, mulAddLatency: 8}
	cortexA55 = &core{name: "cortex-a55", mulAddLatency: 4}
)

var latencies = [...]int{
	integerOp: 1, integerMultiply: 4, integerAccess: 3, halfLoad: 3, wholeAccess: 4, insert: 3,
	vectorMultiply: 4, vectorFloat: 4, vectorLogic: 2,
}

func (c *core) latency(in *instruction) int {
	if in.unit == vectorMultiply && in.accumulates {
		return c.mulAddLatency
	}
	return latencies[in.unit]
}

// pairs reports whether two instructions can issue in one cycle.
func (c *core) pairs(a, b unit) bool {
	switch {
	case a == wholeAccess || b == wholeAccess, a == b && a != integerOp:
		return false
	case a.accessesMemory() && b.accessesMemory(), a.computesVector() && b.computesVector():
		return false
	}
	mixed := a.transfers() && b.computesVector() || a.computesVector() && b.transfers()
	return !c.sharesPort || !mixed
}

// pipeline counts the cycles of the instructions that a core is given.
type pipeline struct {
	*core
	// cycle is the first with a free slot. With halfFull, an instruction of the unit taken has the other.
	cycle    int
	halfFull bool
	taken    unit
	// Each register is ready in some cycle as an operand, as an address, and as a multiply-add's sum.
	asOperand, asAddress, asSum [flags + 1]int
	// blocked has, by their remainder, the latest cycles that a multiplication has closed to transfers.
	blocked [2 * blockedAfter]int
}

// earliest returns the cycle in which an instruction would issue if it came next.
func (p *pipeline) earliest(in *instruction) int {
	cycle := p.cycle
	if p.halfFull && !p.pairs(p.taken, in.unit) {
		cycle++
	}
	for _, r := range in.operands {
		cycle = max(cycle, p.asOperand[r])
	}
	for _, r := range in.addresses {
		cycle = max(cycle, p.asAddress[r])
	}
	if in.accumulates {
		cycle = max(cycle, p.asSum[in.results[0]])
	}
	for p.sharesPort && in.unit.transfers() && cycle > 0 && p.blocked[cycle%len(p.blocked)] == cycle {
		cycle++
	}
	return cycle
}

func (p *pipeline) issue(in *instruction) {
	cycle := p.earliest(in)
	switch {
	case in.unit == wholeAccess:
		p.cycle, p.halfFull = cycle+2*max(len(in.results), len(in.operands)), false
	case p.halfFull && cycle == p.cycle:
		p.cycle, p.halfFull = cycle+1, false
	default:
		p.cycle, p.halfFull, p.taken = cycle, true, in.unit
	}
	for i, r := range in.results {
		ready := cycle + p.latency(in)
		if in.unit == wholeAccess {
			ready += 2 * i
		}
		p.asOperand[r] = ready
		p.asAddress[r] = max(ready, cycle+2) // an address is needed a stage earlier
		p.asSum[r] = min(ready, cycle+latencies[vectorMultiply])
	}
	if in.advances {
		p.asOperand[in.addresses[0]], p.asAddress[in.addresses[0]] = cycle+1, cycle+1
	}
	if in.unit == vectorMultiply {
		p.blocked[(cycle+blockedAfter)%len(p.blocked)] = cycle + blockedAfter
	}
}

// endCycle leaves the current cycle's other slot empty, as a branch does that is taken.
func (p *pipeline) endCycle() {
	if p.halfFull {
		p.cycle, p.halfFull = p.cycle+1, false
	}
}

// loopCycles returns the cycles that one iteration takes, once the loop is under way.
func (c *core) loopCycles(body []*instruction) float64 {
	const warmUp, counted = 4, 4
	p, start := pipeline{core: c}, 0
	for i := range warmUp + counted {
		if i == warmUp {
			start = p.cycle
		}
		for _, in := range body {
			p.issue(in)
		}
		p.endCycle()
	}
	return float64(p.cycle-start) / counted
}
