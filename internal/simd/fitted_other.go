//go:build purego || !amd64

package simd

func (s *ISA) fitted(int) *ISA { return s }
