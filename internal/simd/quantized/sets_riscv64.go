//go:build !purego

package quantized

import (
	"slices"
	"sync"

	"github.com/hone/hone/internal/simd"
)

// nativeSets has the set of each instruction set that package simd has found.
var nativeSets = sync.OnceValue(func() []*Set {
	return slices.Clip(slices.DeleteFunc([]*Set{&rvv256, &rvv128}, func(set *Set) bool {
		_, err := simd.Select(set.name)
		return err != nil
	}))
})

// looksUp reports whether the set has a kernel for tables.
func (s *Set) looksUp() bool { return s != &portable }
