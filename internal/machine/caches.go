package machine

import (
	"io/fs"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
)

// Cache is a cache that holds data.
type Cache struct {
	Level int
	Bytes int64
	// Cores is how many share it.
	Cores int
}

// Caches lists the core's caches, nearest first. Many boards do not give their sizes, and then there are none.
func (c Core) Caches() []Cache { return c.caches(os.DirFS("/")) }

func (c Core) caches(root fs.FS) (list []Cache) {
	const indices = 4 // instructions, and three levels of data
	for index := range indices {
		folder := c.folder() + "/cache/index" + strconv.Itoa(index)
		kibibytes, err := strconv.ParseInt(strings.TrimSuffix(readText(root, folder+"/size"), "K"), 10, 64)
		if err != nil || readText(root, folder+"/type") == "Instruction" {
			continue
		}
		list = append(list, Cache{
			Level: int(readNumber(root, folder+"/level", "")),
			Bytes: kibibytes << 10,
			Cores: max(len(numbersIn(readText(root, folder+"/shared_cpu_list"))), 1),
		})
	}
	return list
}

var share struct {
	sync.Once
	bytes int64
}

// CacheShare is the bytes of cache that a core has to itself while all are busy, or zero if that is unknown.
func CacheShare() int64 {
	share.Do(func() { share.bytes = cacheShare(os.DirFS("/")) })
	return share.bytes
}

// cacheShare looks at the first and the last core, as cores of one kind are numbered together. It takes the larger
// share, since that is the big cores', which do most of the work.
func cacheShare(root fs.FS) (bytes int64) {
	allowed := append(allowedCores(root), 0)
	for _, number := range slices.Compact([]int{allowed[0], slices.Max(allowed)}) {
		for _, cache := range (Core{Number: number}).caches(root) {
			if cache.Level > 1 {
				bytes = max(bytes, cache.Bytes/int64(cache.Cores))
			}
		}
	}
	if bytes > 0 {
		return bytes
	}
	const largestCluster = 4
	list := cores(root, design{})
	for _, core := range list {
		bytes = max(bytes, int64(core.clusterKiB<<10/min(len(list), largestCluster)))
	}
	return bytes
}
