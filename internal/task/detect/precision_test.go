package detect

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/hone/hone/dataset"
)

func TestEachTrueBoxIsFoundOnceAtEachThreshold(t *testing.T) {
	truths := []dataset.Box{
		{X2: 100, Y2: 100}, {Class: 1, X2: 100, Y2: 100}, {X1: 200, X2: 400, Y2: 100, Crowd: true},
	}
	verdicts := judge([]Object{
		{Box: box{0, 0, 100, 62}},    // passes 0.5, 0.55 and 0.6
		{Box: box{0, 0, 100, 82}},    // passes up to 0.8, of which the first three are taken
		{Box: box{210, 0, 220, 10}},  // lies in the crowd
		{Box: box{190, 0, 290, 100}}, // does so by 0.9
		{Box: box{0, 0, 100, 100}, Class: 2},
	}, truths, overlap)
	require.Equal(t, []verdict{
		{hits: 0b111}, {hits: 0b1111000}, {ignored: 0b1111111111}, {ignored: 0b111111111}, {},
	}, verdicts)
}

func TestAveragePrecision(t *testing.T) {
	hit, miss, ignored := verdict{hits: 1}, verdict{}, verdict{ignored: 1}
	require.InDelta(t, 1, averagePrecision([]verdict{hit, ignored, hit, miss}, 2, 0), 1e-12)
	require.Zero(t, averagePrecision(nil, 2, 0))
	require.Zero(t, averagePrecision([]verdict{hit}, 1, 1))
	// The recalls up to 0.25 have a precision of 1, those up to 0.75 one of 3/4, and the rest are never reached.
	require.InDelta(t, (26+50*0.75)/101, averagePrecision([]verdict{hit, miss, hit, hit, miss}, 4, 0), 1e-12)
}

func TestACellFindsTheNearestBoxThatItIsCentredOn(t *testing.T) {
	truths := []dataset.Box{{X2: 40, Y2: 40}, {X1: 10, X2: 50, Y2: 40}, {X1: 81, Y1: 81, X2: 82, Y2: 82}}
	verdicts := judge([]Object{
		{Box: box{24, 16, 32, 24}}, {Box: box{40, 16, 48, 24}}, {Box: box{0, 16, 8, 24}}, {Box: box{80, 80, 88, 88}},
	}, truths, centredness)
	const all = 1<<thresholds - 1
	require.Equal(t, []verdict{{hits: all}, {}, {hits: all}, {hits: all}}, verdicts)
}
