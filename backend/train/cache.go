package train

import (
	"math"

	"github.com/hone/hone/internal/machine"
)

// cache is the floats that one worker can keep in the processor's caches. The backend's sizes of blocks, micro-batches
// and prefetches were timed for timedCache, and its methods adapt them to a smaller one.
type cache int

const (
	timedCache    cache = 256 << 10
	smallestCache cache = 8 << 10
)

// machineCache counts a larger cache, or one of unknown size, as timedCache. Nothing has shown that larger blocks pay.
func machineCache() cache {
	floats := machine.CacheShare() / int64(floatBytes(1))
	if floats == 0 {
		return timedCache
	}
	return max(cache(min(floats, int64(timedCache))), smallestCache)
}

// fit limits the floats of a block, so that it leaves half of the cache to the filter and its gradient.
func (c cache) fit(floats int) int { return min(floats, int(c)/2) }

// scale shrinks a number of floats in proportion to the cache.
func (c cache) scale(floats int) int { return int(int64(floats) * int64(c) / int64(timedCache)) }

// scaleRows shrinks the fewest rows that repay streaming a filter. As for any blocked matrix product, the best side of
// a block goes with the square root of the cache.
func (c cache) scaleRows(rows int) int {
	return int(float64(rows) * math.Sqrt(float64(c)/float64(timedCache)))
}
