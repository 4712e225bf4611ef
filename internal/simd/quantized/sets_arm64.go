//go:build !purego

package quantized

import (
	"sync"

	"golang.org/x/sys/cpu"
)

var nativeSets = sync.OnceValue(func() []*Set {
	if cpu.ARM64.HasASIMDDP {
		return []*Set{&neondot, &neon}
	}
	return []*Set{&neon}
})

// looksUp reports whether the set has a kernel for tables.
func (s *Set) looksUp() bool { return s != &portable }
