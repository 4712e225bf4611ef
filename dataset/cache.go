package dataset

import (
	"errors"
	"fmt"
	"os"
	"sync"

	"github.com/hone/hone/internal/hostmem"
)

// maxDecoded bounds the bytes of a folder's decoded samples.
const maxDecoded = 64 << 30

// cache is a region for decoded samples: its start is in memory, and the rest in a temporary file.
// The memory is off the Go heap, where the collector would let as much garbage gather again.
type cache struct {
	open    sync.RWMutex // held for writing by Close, so that nothing touches memory that is gone
	memory  []byte       // nil once closed
	inFile  region
	scratch scratch
}

func newCache(samples, sampleBytes int, memoryLimit int64) (*cache, error) {
	size := int64(samples) * int64(sampleBytes)
	if size > maxDecoded {
		return nil, fmt.Errorf("the decoded samples would take %d GiB, over the limit of %d", size>>30, maxDecoded>>30)
	}
	const addressable = 1 << 30 // safe with 32 bits; beyond it, the page cache does as well
	memory, err := hostmem.Alloc(int(min(size, memoryLimit, addressable)))
	if err != nil {
		return nil, err
	}
	c := &cache{memory: memory}
	rest := size - int64(len(memory))
	if rest <= 0 {
		return c, nil
	}
	c.inFile, err = c.scratch.allocateInFile(rest)
	if err != nil {
		return nil, errors.Join(err, c.Close())
	}
	return c, nil
}

func (c *cache) ReadAt(p []byte, offset int64) (int, error) {
	return c.transfer(p, offset, memoryRegion.ReadAt, region.ReadAt)
}

func (c *cache) WriteAt(p []byte, offset int64) (int, error) {
	return c.transfer(p, offset, memoryRegion.WriteAt, region.WriteAt)
}

// transfer reads or writes the part of p that lies in memory, and then the part that lies in the file.
func (c *cache) transfer(
	p []byte, offset int64,
	withMemory func(memoryRegion, []byte, int64) (int, error),
	withFile func(region, []byte, int64) (int, error),
) (int, error) {
	c.open.RLock()
	defer c.open.RUnlock()
	if c.memory == nil {
		return 0, os.ErrClosed
	}
	memory := c.memory
	done, err := withMemory(memory, p, min(offset, int64(len(memory))))
	if done == len(p) {
		return done, err
	}
	n, err := withFile(c.inFile, p[done:], offset+int64(done-len(memory)))
	return done + n, err
}

func (c *cache) Close() error {
	c.open.Lock()
	defer c.open.Unlock()
	if c.memory == nil {
		return nil
	}
	memory := c.memory
	c.memory = nil
	return errors.Join(hostmem.Free(memory), c.scratch.Close())
}
