package integer

import (
	"github.com/hone/hone/backend"
	"github.com/hone/hone/dtype"
	"github.com/hone/hone/ir"
)

// embedding gathers rows of a stored table, and decodes only those.
type embedding struct{ table *ir.Stored }

func newEmbedding(g *ir.Graph, node ir.Node, op ir.Gather) implementation {
	if op.Axis != 0 {
		return nil
	}
	return embedding{g.Operands[node.In[0]].Stored}
}

func (op embedding) needs() backend.Needs { return backend.Needs{InTypes: []dtype.Type{op.table.Type}} }

func (op embedding) bind(b *backend.Binding) backend.Kernel {
	table, indices, rows := b.In[0], b.In[1], b.Out[0]
	width := table.Shape[1:].Size()
	parts := min(rows.Size*b.Samples/elementsPerPart, b.MaxParts)
	return backend.Kernel{Parts: parts, Run: func(r *backend.Run) error {
		values := indices.At(r)
		from, to := r.Range(len(values))
		for i := from; i < to; i++ {
			index, err := ir.GatherIndex(values[i], table.Shape[0])
			if err != nil {
				return err
			}
			op.table.Decode(rows.At(r)[i*width:][:width], index*width)
		}
		return nil
	}}
}
