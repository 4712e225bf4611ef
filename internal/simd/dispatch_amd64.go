//go:build !purego

package simd

import "golang.org/x/sys/cpu"

func nativeISAs() []*ISA {
	switch {
	case !cpu.X86.HasAVX2 || !cpu.X86.HasFMA:
		return nil
	case cpu.X86.HasAVX512F && cpu.X86.HasAVX512DQ && cpu.X86.HasBMI2:
		return []*ISA{&avx512, &avx2}
	default:
		return []*ISA{&avx2}
	}
}

// fitted returns the instruction set for rows of that many columns. Rows of half an AVX-512 vector go to AVX2: a
// masked access counts as a whole vector when it is checked against cache lines and earlier stores, so neighbouring
// rows would stall each other.
func (s *ISA) fitted(columns int) *ISA {
	if columns == avx2.lanes {
		return &avx2
	}
	return s
}
