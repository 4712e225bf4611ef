//go:build purego || !(amd64 || arm64)

package simd

func nativeISAs() []*ISA { return nil }

func (s *ISA) fitted(int) *ISA { return s }
