//go:build purego || !arm64

package simd

// Schedules returns every schedule of the instruction set.
func (s *ISA) Schedules() []*ISA { return []*ISA{s} }

func (s *ISA) scheduled() (*ISA, error) { return s, nil }
