package simd

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/hone/hone/internal/machine"
)

// An instruction set may come in several schedules, which order the same arithmetic for different cores. They give
// the same bits, so only speed depends on the choice.

// outOfOrder names the schedule that every instruction set has.
const outOfOrder = "out-of-order"

// Schedule names the cores that the kernels are ordered for: out-of-order, cortex-a53 or cortex-a55.
func (s *ISA) Schedule() string { return cmp.Or(s.schedule, outOfOrder) }

// pickSchedule returns the schedule of that name. Without a name, in-order cores take the fastest. All workers share
// it, so the first is kept if any core is out of order: those do most of the work, and would lose by another.
func pickSchedule(schedules []*ISA, name string, cores []machine.Core, fastest func([]*ISA) *ISA) (*ISA, error) {
	if name == "" {
		if len(cores) == 0 || slices.ContainsFunc(cores, func(c machine.Core) bool { return !c.InOrder }) {
			return schedules[0], nil
		}
		return fastest(schedules), nil
	}
	var names []string
	for _, s := range schedules {
		if s.Schedule() == name {
			return s, nil
		}
		names = append(names, s.Schedule())
	}
	return nil, fmt.Errorf("HONE_SCHEDULE is %q, and must be one of %s", name, strings.Join(names, ", "))
}

// fastestInTrial runs the probes a few times on each schedule.
func fastestInTrial(schedules []*ISA) *ISA {
	const rounds = 8
	probes := schedules[0].probes()
	return fastestOf(schedules, rounds, func(s *ISA) time.Duration {
		start := time.Now()
		for _, p := range probes {
			p.run(s)
		}
		return time.Since(start)
	})
}

// fastestOf returns the schedule with the shortest time in any round, or the first of equals. They take turns, so
// that a rising clock rate or an interruption favours none.
func fastestOf(schedules []*ISA, rounds int, measure func(*ISA) time.Duration) *ISA {
	times := make([]time.Duration, rounds*len(schedules))
	for i := range times {
		times[i] = measure(schedules[i%len(schedules)])
	}
	return schedules[slices.Index(times, slices.Min(times))%len(schedules)]
}
