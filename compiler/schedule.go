package compiler

import (
	"cmp"
	"slices"
	"sort"

	"github.com/hone/hone/ir"
)

// schedule sorts the nodes into sections, and the nodes outside the batch into levels.
func schedule(p *Plan) error {
	p.sortNodes()
	if err := p.sumShards(); err != nil {
		return err
	}
	p.sortNodes()
	p.findFrontier()
	return nil
}

// sectionOf tells a node's section from the scope of its inputs, and from whether training changes them.
func sectionOf(g *ir.Graph, node ir.Node, varying []bool) Section {
	varies := node.Random()
	for id := range ir.Present(node.In) {
		varies = varies || varying[id]
	}
	switch scope := g.Scope(node.In...); {
	case scope == ir.Summed:
		return Finish
	case scope == ir.Shared && varies:
		return Derive
	case scope == ir.Shared:
		return Setup
	case node.Pass == ir.Backward:
		return Backward
	case node.Pass == ir.Loss:
		return Loss
	case varies:
		return Forward
	default:
		return Prefix
	}
}

// sortNodes orders the nodes by section and level, and otherwise as they are. It sets the plan's Steps.
func (p *Plan) sortNodes() {
	g := p.Graph
	type entry struct {
		ir.Node
		Step
	}
	varying := g.Varying()
	// ready[id] is the first level, in the section that writes the operand, at which it is free to use.
	ready := make([]Step, len(g.Operands))
	entries := make([]entry, len(g.Nodes))
	for i, node := range g.Nodes {
		step := Step{Section: sectionOf(g.Graph, node, varying)}
		if !step.Section.PerSample() {
			for id := range ir.Present(slices.Concat(node.In, node.Out)) {
				if ready[id].Section == step.Section {
					step.Level = max(step.Level, ready[id].Level)
				}
			}
			for id := range ir.Present(node.Out) {
				ready[id] = Step{step.Section, step.Level + 1}
			}
		}
		entries[i] = entry{node, step}
	}
	sort.SliceStable(entries, func(i, j int) bool {
		a, b := &entries[i], &entries[j]
		return cmp.Or(cmp.Compare(a.Section, b.Section), cmp.Compare(a.Level, b.Level)) < 0
	})
	p.Steps = make([]Step, len(entries))
	for i, e := range entries {
		g.Nodes[i] = e.Node
		p.Steps[i] = e.Step
	}
}

// sumShards adds up the shards of each sum over the batch before a node reads it. The optimizer adds
// those of the weights' gradients as it goes.
func (p *Plan) sumShards() error {
	if p.Shards == 1 {
		return nil
	}
	sharded := p.sharded()
	return p.Graph.Rewrite(func(b *ir.Builder, node ir.Node) {
		for id := range ir.Present(node.In) {
			if sharded[id] {
				p.emitOnHost(b, ir.SumShards{}, id, id)
				sharded[id] = false
			}
		}
		b.Keep(node)
	})
}

// sharded marks the sums over the batch that micro-batches write. Each has one copy for each gradient shard.
func (p *Plan) sharded() []bool {
	g := p.Graph
	sharded := make([]bool, len(g.Operands))
	for i, node := range g.Nodes {
		for id := range ir.Present(node.Out) {
			if p.Steps[i].Section.PerSample() && g.Scope(id) == ir.Summed {
				sharded[id] = true
			}
		}
	}
	return sharded
}

// findFrontier sets the plan's Frontier: the inputs and the outputs of the frozen backbone that are read beyond it,
// in the order of their first readers.
func (p *Plan) findFrontier() {
	g := p.Graph
	unlisted := map[ir.OperandID]bool{}
	for _, id := range g.Inputs {
		unlisted[id] = true
	}
	list := func(ids []ir.OperandID) {
		for _, id := range ids {
			if unlisted[id] {
				p.Frontier = append(p.Frontier, id)
				delete(unlisted, id)
			}
		}
	}
	for i, node := range g.Nodes {
		if p.Steps[i].Section != Prefix {
			list(node.In)
			continue
		}
		for id := range ir.Present(node.Out) {
			unlisted[id] = true
		}
	}
	list(g.Outputs)
}
