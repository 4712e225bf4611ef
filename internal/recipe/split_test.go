package recipe

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

func alone(int) bool { return false }

func TestCopiesStayOnOneSideAndTheCommonestAlwaysTrain(t *testing.T) {
	// Samples 0 to 59 come in pairs, 30 apart. The other 40 are all alike.
	s := splitter{count: 100, fraction: 0.2, joins: alone, originals: slices.Repeat([]int32{60}, 100)}
	for i := range int32(60) {
		s.originals[i] = i % 30
	}
	for seed := range uint64(20) {
		_, held := s.split(rand.New(rand.NewPCG(seed, 1)))
		require.Len(t, held, 12)
		for i, sample := range held[:6] {
			require.Equal(t, sample+30, held[6+i])
		}
	}
}

func TestAClassWhoseSamplesAreAllCopiesOfAnothersStillTrains(t *testing.T) {
	s := splitter{count: 5, fraction: 0.5, joins: alone, classes: []int32{0, 0, 0, 0, 1}}
	s.originals = []int32{0, 1, 2, 3, 0}
	for seed := range uint64(20) {
		trained, held := s.split(rand.New(rand.NewPCG(seed, 1)))
		require.Subset(t, trained, []int32{0, 4})
		require.NotEmpty(t, held)
	}
}

func TestEachOfTwoClassesIsValidated(t *testing.T) {
	for _, counts := range [][2]int{{5, 5}, {4, 400}, {400, 4}, {3, 2}} {
		classes := slices.Concat(make([]int32, counts[0]), slices.Repeat([]int32{1}, counts[1]))
		s := splitter{count: len(classes), fraction: 0.1, joins: alone, classes: classes, needsEachClass: true}
		_, held := s.split(rand.New(rand.NewPCG(0, 1)))
		require.Zero(t, classes[held[0]], counts)
		require.Equal(t, counts[1] >= 3, classes[held[len(held)-1]] == 1, counts)
	}
}
