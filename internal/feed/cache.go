package feed

import (
	"github.com/hone/hone/backend"
	"github.com/hone/hone/dataset"
	"github.com/hone/hone/dtype"
	"github.com/hone/hone/ir"
)

const (
	// maxCachedField is the most values in a sample of a field that is cached. Reading so few from a file
	// is mostly the system call, which takes longer than training a small model on them.
	maxCachedField = 128
	// maxCacheBytes is the most memory that such fields take.
	maxCacheBytes = 32 << 20
	// bytesPerCachedValue bounds what one value takes, with its share of the flags.
	bytesPerCachedValue = 5
)

// Cache keeps the small fields of a data set's first samples as they are read.
type Cache struct {
	data dataset.Dataset
	// columns has an entry for each field, which is empty for one that is not kept.
	columns   []cachedColumn
	memory    []float32
	allocator backend.Allocator
}

type cachedColumn struct {
	values []float32
	filled []bool
}

// StartCache makes l, and its later forks, read fixed data through a cache of at most limit bytes. Their samples then
// also have keys, for a cache of the frozen backbone's outputs.
func (l *Loader) StartCache(data dataset.Dataset, allocator backend.Allocator, limit int64) (*Cache, error) {
	sizes := make([]int, len(data.Fields()))
	sampleSize := 0
	for i, field := range data.Fields() {
		if size := ir.Shape(field.Shape).Size(); field.Err == nil && size > 0 && size <= maxCachedField {
			sizes[i] = size
			sampleSize += size
		}
	}
	room := int(max(0, min(limit, maxCacheBytes)))
	samples := min(data.Len(), room/(bytesPerCachedValue*max(sampleSize, 1)))
	bytes, err := allocator.Alloc(int(dtype.Float32.Bytes(samples * sampleSize)))
	if err != nil {
		return nil, err
	}
	memory := dtype.View[float32](bytes)
	c := &Cache{data: data, columns: make([]cachedColumn, len(sizes)), memory: memory, allocator: allocator}
	for i, size := range sizes {
		if size > 0 {
			c.columns[i] = cachedColumn{values: memory[:samples*size], filled: make([]bool, samples)}
			memory = memory[samples*size:]
		}
	}
	l.data = c
	l.keyed = true
	return c, nil
}

// Bytes is the memory that the cache takes.
func (c *Cache) Bytes() int64 { return bytesPerCachedValue * int64(len(c.memory)) }

// Read implements [Reader]. It relies on a batch having no sample twice, so that no two workers fill one entry.
func (c *Cache) Read(field, sample int, dst []float32) error {
	column := &c.columns[field]
	if sample >= len(column.filled) {
		return c.data.Read(field, sample, dst)
	}
	cached := column.values[sample*len(dst):][:len(dst)]
	if !column.filled[sample] {
		if err := c.data.Read(field, sample, cached); err != nil {
			return err
		}
		column.filled[sample] = true
	}
	copy(dst, cached)
	return nil
}

// Close frees the cache.
func (c *Cache) Close() error { return c.allocator.Free(dtype.AsBytes(c.memory)) }
