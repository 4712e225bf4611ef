package recipe

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/hone/hone/internal/feed"
)

func TestFindingARareWordIsWorthAFewFalseAlarms(t *testing.T) {
	scores := func(loss, found, falseAlarms float64) feed.Scores {
		return feed.Scores{Samples: 41, Loss: loss, Metrics: map[string]float64{
			feed.Accuracy:  (found + 40 - falseAlarms) / 41,
			feed.Positives: 1, feed.Negatives: 40, feed.Found: found, feed.FalseAlarms: falseAlarms,
		}}
	}
	deaf, eager := scores(0.1, 0, 0), scores(0.2, 1, 3)
	require.False(t, isWorse(deaf, eager))
	require.True(t, isWorse(eager, deaf))
}
