package integer

import "github.com/hone/hone/backend"

// lineBytes is the length of a cache line. Partitions meet on its multiples, so that no two workers write one line.
const lineBytes = 64

// The work that repays a partition: a few microseconds of each kind, since its data may lie in another core's cache.
const (
	productsPerPart = 1 << 18
	tapsPerPart     = 1 << 16
	elementsPerPart = 1 << 14
)

// newKernel makes a kernel of run, with as many partitions as its work pays for. work counts what one sample takes,
// in the unit of perPart.
func newKernel(b *backend.Binding, work, perPart float64, run func(r *backend.Run)) backend.Kernel {
	parts := min(work*float64(b.Samples)/perPart, float64(b.MaxParts))
	return backend.Kernel{Parts: int(parts), Run: func(r *backend.Run) error {
		run(r)
		return nil
	}}
}

// ownLines returns the range of length bytes, in whole cache lines, that belongs to a run's partition.
func ownLines(r *backend.Run, length int) (from, to int) {
	from, to = r.Range(ceilDiv(length, lineBytes))
	return min(from*lineBytes, length), min(to*lineBytes, length)
}

// scratchPlan lays out the parts of a worker's scratch memory, each on a cache line of its own.
type scratchPlan struct{ bytes int }

// region is one such part.
type region struct{ offset, length int }

func (p *scratchPlan) take(bytes int) region {
	taken := region{offset: p.bytes, length: bytes}
	p.bytes += roundUp(bytes, lineBytes)
	return taken
}

func (s region) in(r *backend.Run) []byte { return r.Scratch[s.offset:][:s.length] }

func ceilDiv(a, b int) int { return (a + b - 1) / b }
func roundUp(a, b int) int { return ceilDiv(a, b) * b }
