package train

import (
	"fmt"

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
// Indices come from data, so it checks them first.
func (g *gatherOperands) eachLine(r *backend.Run, samples span, visit func(entries, table, indices []float32)) error {
	for sample := samples.from; sample < samples.to; sample++ {
		one := backend.Run{First: r.First + sample, Count: 1, Shard: r.Shard}
		table, entries := g.table.At(&one), g.entries.At(&one)
		indices := g.indices.At(&one)
		if err := checkIndices(indices, g.length); err != nil {
			return err
		}
		for line := 0; len(table) > 0; line++ {
			visit(entries, table[:g.length*g.inner], indices[line/g.outer*g.count:][:g.count])
			entries, table = entries[g.count*g.inner:], table[g.length*g.inner:]
		}
	}
	return nil
}

func checkIndices(indices []float32, length int) error {
	end := float32(length)
	for _, value := range indices {
		inRange := value >= 0 && value < end // false for NaN
		if !inRange || value != float32(int32(value)) {
			return fmt.Errorf("%v is not an index of a table of %d entries", value, length)
		}
	}
	return nil
}

// copyRows fills the entries with their rows of the table.
func (g *gatherOperands) copyRows(entries, table, indices []float32) {
	inner := g.inner
	if inner == 1 {
		for i, index := range indices {
			entries[i] = table[int(index)]
		}
		return
	}
	for i, index := range indices {
		copy(entries[i*inner:], table[int(index)*inner:][:inner])
	}
}

func bindGather(b *binding) []backend.Kernel {
	g := newGatherOperands(b.Op.(ir.Gather), b.In[0], b.In[1], b.Out[0])
	parts := min(b.parts(4*float64(g.entries.Size)), b.Samples)
	return []backend.Kernel{{Parts: parts, Run: func(r *backend.Run) error {
		from, to := r.Range(r.Count)
		return g.eachLine(r, span{from, to}, g.copyRows)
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
		return g.eachLine(r, span{0, r.Count}, func(entries, table, indices []float32) {
			for i, index := range indices {
				// A row holds nothing until it is first touched.
				adds := true
				if touched != nil {
					adds = touched.Add(int(index))
				}
				entry, row := entries[i*g.inner:][:g.inner], table[int(index)*g.inner:][:g.inner]
				if adds && len(entry) == 1 {
					row[0] += entry[0]
				} else {
					copyOrAdd(isa, row, entry, adds)
				}
			}
		})
	}}}
}
