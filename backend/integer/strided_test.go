package integer

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestEachFormOfCopyMovesWhatItsLoopsSay(t *testing.T) {
	const from = 500
	src := make([]uint8, 2*from)
	for i := range src {
		src[i] = uint8(i*7 + i/256)
	}
	for name, loops := range map[string][2]loop{
		"a transpose":          {{11, 9, 1}, {9, 1, 11}},
		"short runs":           {{5, 25, 30}, {21, 1, 1}},
		"short runs backwards": {{5, 16, -16}, {16, 1, 1}},
		"long runs":            {{3, 40, 50}, {33, 1, 1}},
		"repeats":              {{7, 12, 1}, {11, 1, 0}},
		"colours":              {{3, 1, 20}, {20, 3, 1}},
		"single levels":        {{2, 1, 1}, {9, 2, -3}},
		"no turns":             {{0, 1, 1}, {9, 1, 1}},
	} {
		outer, inner := loops[0], loops[1]
		want, got := make([]uint8, from), make([]uint8, from)
		for i := range outer.count {
			for j := range inner.count {
				want[1+i*outer.dstStep+j*inner.dstStep] = src[from+i*outer.srcStep+j*inner.srcStep]
			}
		}
		copyLoops(got, src, 1, from, outer, []loop{inner})
		require.Equal(t, want, got, name)
	}
}
