package train

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/hone/hone/backend"
	"github.com/hone/hone/internal/simd"
	"github.com/hone/hone/ir"
	"github.com/hone/hone/ir/irtest"
	"github.com/hone/hone/ir/train"
)

// pi3Cache is a quarter of 512 KiB.
const pi3Cache cache = 32 << 10

// WithSmallestCache returns a backend like be whose blocks are as small as they get.
func (be *Backend) WithSmallestCache() *Backend {
	small := *be
	small.cache = smallestCache
	return &small
}

func TestTheTimedCacheKeepsTheTimedSizes(t *testing.T) {
	for _, floats := range []int{blockFloats, bandFloats} {
		require.Equal(t, floats, timedCache.fit(floats))
	}
	require.Equal(t, prefetchFloats, timedCache.scale(prefetchFloats))
	require.Equal(t, blockPixels, timedCache.scaleRows(blockPixels))
}

func TestASmallCacheGetsSmallerBlocks(t *testing.T) {
	pointwise := geometry{images: 1024, down: point, across: point, in: 256, out: 256, groups: 1}
	image := imageSize{16, 16, 16}
	for c, want := range map[cache][2]int{timedCache: {128, 8}, pi3Cache: {45, 4}} {
		op := lowered{isa: simd.Available()[0], cache: c, geometry: pointwise}
		require.Equal(t, want[0], op.blocking(1, 1).images, "pixels")
		require.Equal(t, want[1], newTiling(op.isa, c, variants[3], image, image, 1, 1).strips, "rows of tiles")
		require.Equal(t, 32, blockTiles(c, 256), "a block that cannot fit streams its filter no more often")
	}
}

func TestASmallCacheGetsSmallerMicroBatches(t *testing.T) {
	n := irtest.NewNet(1)
	n.Outputs = []ir.OperandID{n.Dense(n.Input("x", ir.Shape{512, 16}), 16)}
	g, err := train.New(n.Graph, []train.Loss{train.MSE}, n.Weights)
	require.NoError(t, err)
	for c, want := range map[cache]int{timedCache: 16, pi3Cache: 2} {
		split := (&Backend{cache: c}).Tune(g, backend.Resources{Batch: 32, Threads: 1, MaxShards: 1})
		require.Equal(t, want, split.MicroBatch)
	}
}
