package exec

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// shareAlone feeds p ten seconds of made-up steps, and returns the share of the time that it spent alone.
func shareAlone(p *pacer, perStep [2]time.Duration) float64 {
	var spent [2]time.Duration
	for spent[together]+spent[alone] < 10*time.Second {
		spent[p.way] += perStep[p.way]
		p.record(perStep[p.way])
	}
	return float64(spent[alone]) / float64(spent[together]+spent[alone])
}

func TestPacerFollowsTheFasterWay(t *testing.T) {
	const microsecond = time.Microsecond
	var p pacer
	require.Less(t, shareAlone(&p, [2]time.Duration{together: 160 * microsecond, alone: 250 * microsecond}), 0.01)
	require.Greater(t, shareAlone(&p, [2]time.Duration{together: 500 * microsecond, alone: 250 * microsecond}), 0.85)
	require.Less(t, shareAlone(&p, [2]time.Duration{together: 160 * microsecond, alone: 250 * microsecond}), 0.1)
	require.Zero(t, shareAlone(&pacer{}, [2]time.Duration{together: 40 * time.Millisecond, alone: 80 * time.Millisecond}))
}
