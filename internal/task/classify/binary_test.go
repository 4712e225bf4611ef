package classify

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/hone/hone/dataset"
	"github.com/hone/hone/internal/feed"
)

func summarize(positives, negatives []float32, recordings dataset.Timed) map[string]float64 {
	var answers []feed.Answer
	for i, score := range slices.Concat(negatives, positives) {
		answers = append(answers, feed.Answer{Sample: int32(i), Score: score, Positive: i >= len(negatives)})
	}
	metrics := map[string]float64{}
	newLabelAccuracy(true).Summarize(metrics, answers, recordings)
	return metrics
}

func TestRecallFalseAlarmsAndTheAreaUnderTheCurve(t *testing.T) {
	// Of the 12 pairs, the positive wins 8 and ties 1.
	require.Equal(t, map[string]float64{
		feed.Positives: 3, feed.Negatives: 4, feed.Found: 2, feed.FalseAlarms: 2, feed.AUC: 8.5 / 12,
		feed.Threshold: 0.875, feed.FoundAtThreshold: 1, feed.FalseAlarmsAtThreshold: 0,
	}, summarize([]float32{1, 0.625, 0.25}, []float32{0.75, 0.625, 0.125, 0}, nil))

	require.Equal(t, map[string]float64{feed.Positives: 0, feed.Negatives: 2, feed.Found: 0, feed.FalseAlarms: 1},
		summarize(nil, []float32{0.75, 0}, nil))
}

func TestTheSuggestedThreshold(t *testing.T) {
	for _, c := range []struct {
		why                  string
		positives, negatives []float32
		want                 float64
	}{
		{"the usual one does as well as any", []float32{1, 0.875}, []float32{0.25}, 0.5},
		{"the model is shy", []float32{0.75, 0.25}, []float32{0.125, 0}, 0.1875},
		{"one that finds nothing is no use", []float32{0.25}, []float32{0.375, 0}, 0.125},
		{"all scores are alike", []float32{0}, []float32{0}, 0.5},
		{"a rare false alarm beats a miss", []float32{1, 0.25}, append(make([]float32, 99), 0.75), 0.125},
	} {
		require.InDelta(t, c.want, summarize(c.positives, c.negatives, nil)[feed.Threshold], 0, c.why)
	}
}

// fourWindowsEach is recordings of the given lengths.
type fourWindowsEach []float64

func (fourWindowsEach) Group(sample int) int         { return sample / 4 }
func (r fourWindowsEach) Seconds(sample int) float64 { return r[sample/4] }

func TestNeighbouringWindowsMakeOneFalseAlarm(t *testing.T) {
	negatives := []float32{0.75, 0.75, 0, 0.75, 0.75, 0, 0, 0, 0.75, 0, 0, 0}
	metrics := summarize([]float32{1}, negatives, fourWindowsEach{900, 900, 2, 900})
	require.InDelta(t, 0.5, metrics[feed.Hours], 0, "neither the short recording nor the positive one counts")
	require.InDelta(t, 3, metrics[feed.Wakes], 0)
	require.Zero(t, metrics[feed.WakesAtThreshold])
}
