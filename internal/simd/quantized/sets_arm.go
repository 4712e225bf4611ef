//go:build !purego

package quantized

import (
	"sync"

	"golang.org/x/sys/cpu"
)

var nativeSets = sync.OnceValue(func() []*Set {
	switch {
	case !cpu.ARM.HasNEON:
		return nil
	case cpu.ARM.HasVFPv4:
		return []*Set{&neon, &neonvfpv3}
	}
	return []*Set{&neonvfpv3}
})

// looksUp is false, as a table would take all the vector registers.
func (*Set) looksUp() bool { return false }
