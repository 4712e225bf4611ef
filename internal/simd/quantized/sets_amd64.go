//go:build !purego

package quantized

import (
	"sync"

	"golang.org/x/sys/cpu"
)

var nativeSets = sync.OnceValue(func() (sets []*Set) {
	x86 := &cpu.X86
	if !x86.HasAVX2 || !x86.HasFMA {
		return nil
	}
	hasAVX512 := x86.HasAVX512F && x86.HasAVX512DQ && x86.HasAVX512BW && x86.HasAVX512VL
	if hasAVX512 && x86.HasAVX512VNNI {
		sets = append(sets, &avx512vnni)
	}
	if x86.HasAVXVNNI {
		sets = append(sets, &avxvnni)
	}
	sets = append(sets, &avx2)
	return sets[:len(sets):len(sets)]
})

// looksUp reports whether the set has a kernel for tables. Without VBMI, a vector takes as long as plain loads.
func (s *Set) looksUp() bool { return s == &avx512vnni && cpu.X86.HasAVX512VBMI }
