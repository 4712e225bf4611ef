package compiler

// BackendOps is the part of a plan that one backend runs for each micro-batch.
type BackendOps struct {
	Backend string
	// Ops counts its nodes by the names of their ops. Views do no work, and are left out.
	Ops map[string]int
}

// Partition returns the part of each backend that has one, in the backends' order.
func (p *Plan) Partition() (parts []BackendOps) {
	for index, b := range p.Backends {
		ops := map[string]int{}
		for position, node := range p.Graph.Nodes {
			if node.Backend == index && p.Steps[position].Section.PerSample() && !isView(node) {
				ops[node.Op.Name()]++
			}
		}
		if len(ops) > 0 {
			parts = append(parts, BackendOps{Backend: b.Name(), Ops: ops})
		}
	}
	return parts
}
