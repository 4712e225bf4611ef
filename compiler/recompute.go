package compiler

import (
	"slices"

	"github.com/hone/hone/ir"
)

// recompute drops some results of the forward section, which the backward pass then computes again where it first
// needs them. That changes no value.
func recompute(p *Plan) error {
	r := recomputer{clones: map[ir.OperandID]ir.OperandID{}}
	if p.CheckpointSegments >= 2 {
		r.dropped = p.insideSegments()
	} else {
		r.dropped = p.cheapToRestore()
	}
	if len(r.dropped) == 0 {
		return nil
	}
	err := p.Graph.Rewrite(func(b *ir.Builder, node ir.Node) {
		if node.Pass == ir.Backward {
			node.In = r.restore(b, node.In)
		}
		b.Keep(node)
	})
	if err != nil {
		return err
	}
	p.sortNodes()
	return nil
}

// minCheapSaving is the bytes of an arena that cheapToRestore must save. A smaller arena lies in a cache, where
// keeping a result costs less than computing it again.
const minCheapSaving = 8 << 20

// cheapToRestore returns the writers of the operands that follow, by cheap nodes alone, from those that the
// backward pass keeps anyway. A swish is one, since its gradient keeps its input.
func (p *Plan) cheapToRestore() map[ir.OperandID]ir.Node {
	g := p.Graph
	needed := make([]bool, len(g.Operands))
	for _, node := range g.Nodes[p.start(Backward):p.start(Backward+1)] {
		for id := range ir.Present(node.In) {
			needed[id] = true
		}
	}
	dropped := map[ir.OperandID]ir.Node{}
	isLost := func(id ir.OperandID) bool {
		_, restorable := dropped[id]
		return id != ir.None && g.Scope(id) == ir.PerSample && !needed[id] && !restorable
	}
	var saving int64
	for _, node := range g.Nodes[p.start(Forward):p.start(Forward+1)] {
		isCheap := isView(node) || p.needs(node).Cheap
		if !isCheap || slices.ContainsFunc(node.In, isLost) {
			continue
		}
		result := node.Out[0]
		dropped[result] = node
		if needed[result] && !isView(node) {
			saving += int64(g.Operands[result].SampleBytes())
		}
	}
	if saving*int64(p.MicroBatch) < minCheapSaving && !p.LowMemory {
		return nil
	}
	return dropped
}

// insideSegments is gradient checkpointing. It cuts the forward section into segments, and returns the writers of the
// operands that do not cross from one segment to another. The last segment keeps all.
func (p *Plan) insideSegments() map[ir.OperandID]ir.Node {
	start := p.start(Forward)
	lastUse := p.lastForwardUses()
	dropped := map[ir.OperandID]ir.Node{}
	for _, end := range p.segmentEnds(start, p.start(Forward+1), lastUse) {
		for _, node := range p.Graph.Nodes[start:end] {
			for id := range ir.Present(node.Out) {
				if lastUse[id] < end {
					dropped[id] = node
				}
			}
		}
		start = end
	}
	return dropped
}

// lastForwardUses returns, for each operand, the last position before the backward pass at which it is needed.
func (p *Plan) lastForwardUses() []int {
	g := p.Graph
	lastUse := make([]int, len(g.Operands))
	for i, node := range g.Nodes[:p.start(Backward)] {
		for id := range ir.Present(node.In) {
			lastUse[id] = i
		}
	}
	for id := range ir.Present(g.Outputs) {
		lastUse[id] = p.start(Loss)
	}
	return lastUse
}

// segmentEnds returns the end of each segment but the last. The ends divide the bytes written by the nodes from..to
// about evenly. Each lies where the least is live, among the positions that leave its segment at least half full.
func (p *Plan) segmentEnds(from, to int, lastUse []int) []int {
	g := p.Graph
	count := to - from
	// written[i] is the bytes that the first i nodes write, and live[i] those of them that are needed later.
	written := make([]int64, count+1)
	live := make([]int64, count+2)
	for i, node := range g.Nodes[from:to] {
		written[i+1] = written[i]
		for id := range ir.Present(node.Out) {
			size := int64(g.Operands[id].SampleBytes())
			last := min(max(lastUse[id]-from, i), count)
			written[i+1] += size
			live[i+1] += size
			live[last+1] -= size
		}
	}
	for i := range count {
		live[i+1] += live[i] // from changes to totals
	}
	var ends []int
	budget := written[count] / int64(p.CheckpointSegments)
	start := 0
	for written[count]-written[start] > budget && start < count-1 {
		best := start + 1
		for i := best + 1; written[i]-written[start] <= budget; i++ {
			if written[best]-written[start] < budget/2 || live[i] <= live[best] {
				best = i
			}
		}
		ends = append(ends, from+best)
		start = best
	}
	return ends
}

// recomputer emits copies of forward nodes into the backward pass.
type recomputer struct {
	// dropped has the node that writes each operand which the forward pass does not keep.
	dropped map[ir.OperandID]ir.Node
	// clones has the backward pass's copy of each such operand, once it is computed.
	clones map[ir.OperandID]ir.OperandID
}

// restore returns ids with each dropped operand replaced by its clone, which it computes if need be.
func (r recomputer) restore(b *ir.Builder, ids []ir.OperandID) []ir.OperandID {
	restored := slices.Clone(ids)
	for i, id := range ids {
		node, ok := r.dropped[id]
		if !ok {
			continue
		}
		if _, done := r.clones[id]; !done {
			r.clone(b, node)
		}
		restored[i] = r.clones[id]
	}
	return restored
}

// clone emits a copy of a forward node, after those of the nodes that it depends on.
func (r recomputer) clone(b *ir.Builder, node ir.Node) {
	node.In = r.restore(b, node.In)
	node.Out = slices.Clone(node.Out)
	node.Pass = ir.Backward
	for i, id := range node.Out {
		if id != ir.None {
			node.Out[i] = b.Operand(b.Operands[id])
			r.clones[id] = node.Out[i]
		}
	}
	b.Nodes = append(b.Nodes, node)
}
