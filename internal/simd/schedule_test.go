package simd

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/hone/hone/internal/machine"
)

var madeUpSchedules = []*ISA{{}, {schedule: "small"}, {schedule: "smaller"}}

func TestPickSchedule(t *testing.T) {
	little, big := machine.Core{InOrder: true}, machine.Core{}
	last := func(schedules []*ISA) *ISA { return schedules[len(schedules)-1] }
	for _, c := range []struct {
		name  string
		cores []machine.Core
		want  string
	}{
		{"", nil, outOfOrder},
		{"", []machine.Core{big, big}, outOfOrder},
		{"", []machine.Core{little, big}, outOfOrder},
		{"", []machine.Core{little, little}, "smaller"},
		{"small", []machine.Core{big}, "small"},
		{outOfOrder, []machine.Core{little}, outOfOrder},
	} {
		got, err := pickSchedule(madeUpSchedules, c.name, c.cores, last)
		require.NoError(t, err)
		require.Equal(t, c.want, got.Schedule(), "%+v", c)
	}
	_, err := pickSchedule(madeUpSchedules, "large", nil, last)
	require.EqualError(t, err, `HONE_SCHEDULE is "large", and must be one of out-of-order, small, smaller`)
}

func TestATrialIgnoresInterruptions(t *testing.T) {
	for want, times := range [][]time.Duration{
		{5, 5, 5, 5, 5, 5}, // a clock too coarse to tell
		{9, 900, 8, 9, 7, 8},
		{20, 19, 18, 10, 9, 8},
	} {
		call := -1
		got := fastestOf(madeUpSchedules, 2, func(*ISA) time.Duration {
			call++
			return times[call]
		})
		require.Same(t, madeUpSchedules[want], got)
	}
}

func TestProbesRun(t *testing.T) {
	for _, isa := range Available() {
		require.Contains(t, isa.Schedules(), fastestInTrial(isa.Schedules()))
		require.Equal(t, isa != &portable, isa.PeakGFLOPS(1) > 0, isa.name)
		for _, rate := range isa.Rates(1) {
			require.Positive(t, rate.GFLOPS, "%s, %s", isa.name, rate.Kernel)
		}
	}
}
