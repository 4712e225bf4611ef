package train

import (
	"github.com/hone/hone/backend"
	"github.com/hone/hone/internal/simd"
	"github.com/hone/hone/ir"
)

// gatherOperands reads a table as [batch, outer, length, inner], its indices as [batch, count], and the gathered
// entries as [batch, outer, count, inner].
type gatherOperands struct {
	table, indices, entries     *backend.Tensor
	outer, length, count, inner int
}

func newGatherOperands(op ir.Gather, table, indices, entries *backend.Tensor) gatherOperands {
	return gatherOperands{
		table: table, indices: indices, entries: entries,
		outer:  table.Shape[op.Batch:op.Axis].Size(),
		length: table.Shape[op.Axis],
		count:  indices.Shape[op.Batch:].Size(),
		inner:  table.Shape[op.Axis+1:].Size(),
	}
}

// eachLine visits, for some samples, each [length, inner] part of the table with its entries and their indices.
func (g *gatherOperands) eachLine(
	r *backend.Run, samples span, visit func(entries, table, indices []float32) error,
) error {
	for sample := samples.from; sample < samples.to; sample++ {
		one := backend.Run{First: r.First + sample, Count: 1, Shard: r.Shard}
		table, entries := g.table.At(&one), g.entries.At(&one)
		indices := g.indices.At(&one)
		for line := 0; len(table) > 0; line++ {
			if err := visit(entries, table[:g.length*g.inner], indices[line/g.outer*g.count:][:g.count]); err != nil {
				return err
			}
			entries, table = entries[g.count*g.inner:], table[g.length*g.inner:]
		}
	}
	return nil
}

func bindGather(b *binding) []backend.Kernel {
	g := newGatherOperands(b.Op.(ir.Gather), b.In[0], b.In[1], b.Out[0])
	parts := min(b.parts(4*float64(g.entries.Size)), b.Samples)
	return []backend.Kernel{{Parts: parts, Run: func(r *backend.Run) error {
		from, to := r.Range(r.Count)
		return g.eachLine(r, span{from, to}, func(entries, table, indices []float32) (err error) {
			if done := b.isa.GatherRows(entries, table, g.inner, indices); done < len(indices) {
				_, err = ir.GatherIndex(indices[done], g.length)
			}
			return err
		})
	}}}
}

// scatter is the gradient of a gather: it adds each entry to its row of the table's gradient.
type scatter ir.Scatter

func (op scatter) needs(*simd.ISA, *ir.Graph, ir.Node) backend.Needs {
	return backend.Needs{MarksRows: op.Gather.Axis == 0}
}

func (op scatter) bind(b *binding) []backend.Kernel {
	isa, sum := b.isa, b.Out[0]
	g := newGatherOperands(op.Gather, sum, b.In[1], b.In[0])
	return []backend.Kernel{{Run: func(r *backend.Run) error {
		var touched *backend.Rows
		if sum.Touched != nil {
			touched = sum.Touched[r.Shard]
		}
		if !sum.Adds(r) {
			if touched != nil {
				touched.Clear()
			} else {
				clear(sum.At(r))
			}
		}
		return g.eachLine(r, span{0, r.Count}, func(entries, table, indices []float32) error {
			for i, value := range indices {
				index, err := ir.GatherIndex(value, g.length)
				if err != nil {
					return err
				}
				// A row holds nothing until it is first touched.
				adds := true
				if touched != nil {
					adds = touched.Add(index)
				}
				entry, row := entries[i*g.inner:][:g.inner], table[index*g.inner:][:g.inner]
				if adds && len(entry) == 1 {
					row[0] += entry[0]
				} else {
					copyOrAdd(isa, row, entry, adds)
				}
			}
			return nil
		})
	}}}
}
