package recipe

import (
	"slices"

	"github.com/hone/hone/internal/modelfile"
	"github.com/hone/hone/internal/params"
	"github.com/hone/hone/ir"
)

// pooledTable is an embedding table whose rows are reduced to one as soon as they are looked up, as in a bag of words.
type pooledTable struct {
	weight, indices ir.OperandID
	rows            int
	// uses counts the lookups of each row in the samples that were measured.
	uses    map[int]int
	samples int
}

// pooledTables finds those that train.
func pooledTables(g *ir.Graph, producers []int, trainable params.Trainable) (tables []*pooledTable) {
	keepsOrMasks := func(node ir.Node) bool { return ir.KeepsElements(node.Op) || node.Op == ir.Op(ir.Mul) }
	for _, node := range g.Nodes {
		reduce, reduces := node.Op.(ir.Reduce)
		if !reduces || slices.Contains(reduce.Axes, len(g.Shape(node.In[0]))-1) { // as a normalization does
			continue
		}
		_, lookup := g.TraceBack(producers, node.In[0], keepsOrMasks)
		if lookup == nil || lookup.Op != ir.Op(ir.Gather{}) || g.Scope(lookup.In[1]) != ir.PerSample {
			continue
		}
		if weight := modelfile.WeightBehind(g, producers, lookup.In[0]); trainable.Has(weight) {
			tables = append(tables, &pooledTable{
				weight: weight, indices: lookup.In[1], rows: g.Shape(weight)[0], uses: map[int]int{},
			})
		}
	}
	return tables
}

// count takes the indices of one sample.
func (t *pooledTable) count(indices []float32) {
	t.samples++
	for _, row := range indices {
		t.uses[int(row)]++
	}
}

// fillScales fills in the factors on the steps of a table whose values have that size. A row that a sample has many
// times, as it has padding, moves the pooled vector that many times as far, and so takes shorter steps.
func (t *pooledTable) fillScales(scales []float32, size float64) {
	width := len(scales) / t.rows
	for row := range t.rows {
		repeats := float64(t.uses[row]) / float64(max(t.samples, 1))
		fill(scales[row*width:][:width], pooledTableStep*size/max(repeats, 1))
	}
}
