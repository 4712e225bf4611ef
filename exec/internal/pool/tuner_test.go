package pool

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// serialFraction gives the tuner ten seconds of simulated steps, and returns the fraction of that time that was serial.
func serialFraction(tuner *Tuner, parallel, serial time.Duration) float64 {
	stepTime := [2]time.Duration{Parallel: parallel, Serial: serial}
	var spent [2]time.Duration
	for spent[Parallel]+spent[Serial] < 10*time.Second {
		mode := tuner.Mode()
		spent[mode] += stepTime[mode]
		tuner.Record(stepTime[mode])
	}
	return float64(spent[Serial]) / float64(spent[Parallel]+spent[Serial])
}

func TestTunerFollowsTheFasterMode(t *testing.T) {
	var tuner Tuner
	require.Less(t, serialFraction(&tuner, 160*time.Microsecond, 250*time.Microsecond), 0.01)
	require.Greater(t, serialFraction(&tuner, 500*time.Microsecond, 250*time.Microsecond), 0.85)
	require.Less(t, serialFraction(&tuner, 160*time.Microsecond, 250*time.Microsecond), 0.1)
}

func TestTunerLeavesLongStepsParallel(t *testing.T) {
	require.Zero(t, serialFraction(&Tuner{}, 40*time.Millisecond, 80*time.Millisecond))
}

func TestOnlyAnImpartialTunerMindsASmallLoss(t *testing.T) {
	const parallel, serial = 105 * time.Microsecond, 100 * time.Microsecond
	require.Less(t, serialFraction(&Tuner{}, parallel, serial), 0.01)
	require.Greater(t, serialFraction(&Tuner{Impartial: true}, parallel, serial), 0.9)
}
