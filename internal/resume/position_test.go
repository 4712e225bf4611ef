package resume

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/hone/hone/internal/feed"
	"github.com/hone/hone/internal/recipe"
)

func TestAPositionComesBackFromItsRecord(t *testing.T) {
	classified := feed.Scores{Samples: 1, Loss: 2, Metrics: map[string]float64{feed.Accuracy: 0}}
	regressed := feed.Scores{Samples: 3, Loss: 4, Metrics: map[string]float64{}}
	position := recipe.Position{
		Epochs:  []recipe.Epoch{{Train: classified, Validation: regressed, StepTime: 5}},
		Current: recipe.Partial{Steps: 6, Samples: 7, Loss: 8, Elapsed: 9},
		Best:    recipe.Best{Score: 10, Epoch: 11, EpochScore: 12, Waited: 13},
		Backoff: recipe.Backoff{Halvings: 14},
		Before:  feed.Scores{Samples: 15, Loss: 16, Metrics: map[string]float64{"iou": 0.25}},
		Saved:   feed.Scores{Samples: 17, Loss: 18, Metrics: map[string]float64{feed.Accuracy: 0.5}},
	}
	require.Equal(t, position, positionOf(recordOf(position)))
}

func TestASplitIsABitForEachSample(t *testing.T) {
	bits := bitsFromSplit([]int32{1, 8}, 7)
	require.Equal(t, []byte{0b10, 0b1}, bits)
	trained, held := splitFromBits(bits, 9)
	require.Equal(t, []int32{0, 2, 3, 4, 5, 6, 7}, trained)
	require.Equal(t, []int32{1, 8}, held)
}
