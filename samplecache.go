package hone

import (
	"github.com/hone/hone/backend"
	"github.com/hone/hone/dataset"
	"github.com/hone/hone/ir"
)

const (
	// smallField is the most values in a sample of a field that is cached. Reading so few from a file
	// is mostly the system call, which takes longer than training a small model on them.
	smallField = 128
	// maxSampleCacheBytes is the most of the caches' memory that such fields take.
	maxSampleCacheBytes = 32 << 20
)

// sampleCache keeps the small fields of a data set's first samples as they are read.
type sampleCache struct {
	data dataset.Dataset
	// columns has an entry for each field, which is empty for one that is not kept.
	columns []cachedColumn
	memory  []float32
	host    backend.Allocator
}

type cachedColumn struct {
	values []float32
	filled []bool
}

// newSampleCache takes at most limit bytes, which bytes then returns.
func newSampleCache(data dataset.Dataset, host backend.Allocator, limit int64) (*sampleCache, error) {
	sizes, floats := make([]int, len(data.Fields())), 0
	for i, field := range data.Fields() {
		if size := ir.Shape(field.Shape).Size(); field.Err == nil && size > 0 && size <= smallField {
			sizes[i], floats = size, floats+size
		}
	}
	samples := min(data.Len(), int(max(0, min(limit, maxSampleCacheBytes)))/(sampleCacheBytes*max(floats, 1)))
	memory, err := host.Alloc(samples * floats)
	if err != nil {
		return nil, err
	}
	c := &sampleCache{data, make([]cachedColumn, len(sizes)), memory, host}
	for i, size := range sizes {
		if size > 0 {
			c.columns[i], memory = cachedColumn{memory[:samples*size], make([]bool, samples)}, memory[samples*size:]
		}
	}
	return c, nil
}

// sampleCacheBytes bounds what one value takes, with its share of the flags.
const sampleCacheBytes = 5

func (c *sampleCache) bytes() int64 { return sampleCacheBytes * int64(len(c.memory)) }

// Read relies on a batch having no sample twice, so that no two workers fill one entry.
func (c *sampleCache) Read(field, sample int, dst []float32) error {
	column := &c.columns[field]
	if sample >= len(column.filled) {
		return c.data.Read(field, sample, dst)
	}
	kept := column.values[sample*len(dst):][:len(dst)]
	if !column.filled[sample] {
		if err := c.data.Read(field, sample, kept); err != nil {
			return err
		}
		column.filled[sample] = true
	}
	copy(dst, kept)
	return nil
}

func (c *sampleCache) close() error { return c.host.Free(c.memory) }
