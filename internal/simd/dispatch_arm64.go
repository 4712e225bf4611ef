//go:build !purego

package simd

import (
	"os"
	"sync"

	"github.com/hone/hone/internal/machine"
)

// NEON is part of every processor that Go's arm64 port runs on.
func nativeISAs() []*ISA { return []*ISA{&neon} }

// Schedules returns every schedule of the instruction set.
func (s *ISA) Schedules() []*ISA {
	if s == &portable {
		return []*ISA{s}
	}
	return []*ISA{&neon, &a53, &a55}
}

// scheduled returns the schedule that this process uses.
func (s *ISA) scheduled() (*ISA, error) {
	if s == &portable {
		return s, nil
	}
	return neonSchedule()
}

var neonSchedule = sync.OnceValues(func() (*ISA, error) {
	return pickSchedule(neon.Schedules(), os.Getenv("HONE_SCHEDULE"), machine.Cores(), fastestInTrial)
})
