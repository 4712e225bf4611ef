package compiler

import "github.com/hone/hone/ir"

// sparseShare is the most of a table that a batch may look up for its update to go row by row.
// Beyond it, one sweep over the table is about as quick.
const sparseShare = 0.25

// markSparse finds the tables whose gradients come from lookups alone.
func markSparse(p *Plan) error {
	g := p.Graph
	dense, floats := map[ir.OperandID]bool{}, map[ir.OperandID]float64{}
	for i, node := range g.Nodes {
		marks := p.Steps[i].Section == Backward && p.needs(node).MarksRows
		for id := range ir.Present(node.Out) {
			if dense[id] = dense[id] || !marks; marks {
				floats[id] += float64(p.Batch) * float64(g.Shape(node.In[0]).Size())
			}
		}
	}
	for _, weight := range g.Weights {
		id := weight.Grad
		p.Slots[id].Sparse = !dense[id] && floats[id] <= sparseShare*float64(g.Shape(id).Size())
	}
	return nil
}
