package dataset

import (
	"errors"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/hone/hone/dataset/internal/speech"
)

const testRate = 1000

// copier is the extractor whose features are the sound itself.
type copier struct{ closed bool }

func (*copier) Extract(features, sound []float32) error {
	copy(features, sound)
	return nil
}

func (c *copier) Close() error {
	c.closed = true
	return nil
}

// copying returns a format whose front end copies windows of a second.
func copying(frontend Frontend) Format {
	frontend.Shape, frontend.Window = []int{testRate}, testRate
	if frontend.Open == nil {
		frontend.Open = func() (Extractor, error) { return &copier{}, nil }
	}
	return Format{Inputs: inputOf(testRate), SampleRate: testRate, Frontend: &frontend}
}

// spoken returns a recording that is silent but for a tone from each even bound to the next, in frames.
func spoken(length int, bounds ...int) []byte {
	sound := make([]float32, length)
	for word := range slices.Chunk(bounds, 2) {
		for i := word[0]; i < word[1]; i++ {
			sound[i] = float32(0.2 * math.Sin(0.5+float64(i)*math.Pi/5))
		}
	}
	return wave(3, 1, testRate, 32, sound)
}

// loudSpan returns the frames of a window from the first to the last that has a tenth of the peak.
func loudSpan(sound []float32) [2]int {
	peak := speech.Peak(sound)
	loud := func(value float32) bool { return max(value, -value) > peak/10 }
	backwards := slices.Clone(sound)
	slices.Reverse(backwards)
	return [2]int{slices.IndexFunc(sound, loud), len(sound) - slices.IndexFunc(backwards, loud)}
}

func loudSpans(t *testing.T, source Source) (spans [][2]int) {
	for window := range slices.Chunk(readAll(t, source, 0), testRate) {
		spans = append(spans, loudSpan(window))
	}
	return spans
}

func TestAKeywordIsOneSampleWhateverTheSilenceRoundIt(t *testing.T) {
	root := writeFiles(t, map[string][]byte{
		"go/a.wav": spoken(700, 100, 500), "go/b.wav": spoken(4000, 1800, 2200), "go/c.wav": spoken(2000, 0, 2000),
	})
	source, err := tryDecode(t, root, copying(Frontend{}))
	require.NoError(t, err)
	require.Equal(t, []string{"go/a.wav", "go/b.wav", "go/c.wav at 0.00 s", "go/c.wav at 1.00 s"}, names(source))
	require.Equal(t, [][2]int{{100, 500}, {300, 700}, {0, 1000}, {0, 1000}}, loudSpans(t, source))
	requireNote(t, source, "cut 1 of the 3 recordings down to the 1 s")
}

func TestAWakeWordEndsItsWindowEachTimeThatItIsSaid(t *testing.T) {
	twiceAndAClick := spoken(12000, 1000, 1500, 6000, 6020, 9000, 9400)
	root := writeFiles(t, map[string][]byte{
		"Hey/a.wav": spoken(500, 0, 400), "Hey/b.wav": twiceAndAClick, "other/c.wav": twiceAndAClick,
	})
	format := copying(Frontend{WordAtEnd: true, Hop: 250})
	format.WakeWord = "hey"
	source, err := tryDecode(t, root, format)
	require.NoError(t, err)
	require.Equal(t, [][2]int{{400, 800}, {300, 800}, {400, 800}}, loudSpans(t, source)[:3])
	require.Equal(t, []string{
		"Hey/a.wav", "Hey/b.wav at 1.70 s", "Hey/b.wav at 9.60 s", "other/c.wav at 0.50 s", "other/c.wav at 0.75 s",
	}, names(source)[:5])
	last := source.Len() - 1
	require.Equal(t, "other/c.wav at 12.00 s", names(source)[last])
	require.InDelta(t, 12, source.(Timed).Seconds(last), 0)
}

func TestFeaturesAreScaledAndTheirExtractorIsClosed(t *testing.T) {
	root := writeFiles(t, map[string][]byte{"a.wav": wave(3, 2, testRate, 32, []float32{1, 0, 1, 1})})
	extractor := &copier{}
	format := copying(Frontend{Open: func() (Extractor, error) { return extractor, nil }})
	format.Mean, format.Std = []float32{1, 0}, []float32{1, 4}
	source, err := tryDecode(t, root, format)
	require.NoError(t, err)
	require.Equal(t, []float32{-0.5, 0.25, -1, 0}, readAll(t, source, 0)[:4])
	require.NoError(t, source.Close())
	require.True(t, extractor.closed)

	format.Mean, format.Std = make([]float32, 3), make([]float32, 3)
	_, err = tryDecode(t, root, format)
	require.ErrorContains(t, err, "do not suit features of shape [1000]")

	missing := errors.New("no model")
	_, err = tryDecode(t, root, copying(Frontend{Open: func() (Extractor, error) { return nil, missing }}))
	require.ErrorIs(t, err, missing)
}

// variations returns a sample under many seeds.
func variations(t *testing.T, source Source, sample int) (all [][]float32) {
	for seed := range uint64(100) {
		dst := sampleBuffer(source.Fields()[0])
		require.NoError(t, source.(Augmenter).ReadAugmented(0, sample, Augmentation{Seed: seed}, dst))
		all = append(all, dst)
	}
	return all
}

// middle returns the frame by which half of a window's energy has passed.
func middle(sound []float32) int {
	left := speech.Power(sound) * float32(len(sound)) / 2
	return slices.IndexFunc(sound, func(value float32) bool {
		left -= value * value
		return left < 0
	})
}

func TestAugmentationKeepsAWakeWordNearTheEndAndMovesOthersAnywhere(t *testing.T) {
	root := writeFiles(t, map[string][]byte{"hey/a.wav": spoken(200, 0, 200), "other/b.wav": spoken(200, 0, 200)})
	format := copying(Frontend{WordAtEnd: true})
	format.WakeWord = "hey"
	source, err := tryDecode(t, root, format)
	require.NoError(t, err)
	var middles [2][]int
	var peaks []float32
	for sample := range middles {
		for _, sound := range variations(t, source, sample) {
			middles[sample] = append(middles[sample], middle(sound))
			peaks = append(peaks, speech.Peak(sound))
		}
	}
	// The word's middle starts 300 frames from the end. That moves by up to 100, and is then scaled by up to 1.92.
	require.InDelta(t, 450, slices.Min(middles[0]), 150)
	require.InDelta(t, 850, slices.Max(middles[0]), 100)
	require.Less(t, slices.Min(middles[1]), 200)
	require.Greater(t, slices.Max(peaks), 4*slices.Min(peaks))
	require.LessOrEqual(t, slices.Max(peaks), float32(1.0001))
	require.Equal(t, variations(t, source, 0), variations(t, source, 0), "a seed gives the same sound again")

	require.NoError(t, os.Remove(filepath.Join(root, "hey/a.wav")))
	err = source.(Augmenter).ReadAugmented(0, 0, Augmentation{}, make([]float32, testRate))
	require.ErrorContains(t, err, "a.wav")
}

func TestAugmentationMovesAShortKeywordFromTheStartToTheMiddle(t *testing.T) {
	source, err := tryDecode(t, writeFiles(t, map[string][]byte{"a.wav": spoken(200, 0, 200)}), copying(Frontend{}))
	require.NoError(t, err)
	var byThird [3]int
	for _, sound := range variations(t, source, 0) {
		byThird[middle(sound)*3/testRate]++
	}
	require.Greater(t, byThird[0], 30)
	require.Greater(t, byThird[1], 25)
	require.Positive(t, byThird[2])
}

func TestAugmentationDoesNotSlowALateKeywordOutOfItsWindow(t *testing.T) {
	root := writeFiles(t, map[string][]byte{"a.wav": spoken(testRate, 700, 950)})
	source, err := tryDecode(t, root, copying(Frontend{}))
	require.NoError(t, err)
	for seed, sound := range variations(t, source, 0) {
		require.Greater(t, speech.Peak(sound), float32(0.002), "seed %d", seed)
	}
}

func TestAFrontEndVariesItsFeaturesBeforeTheyAreScaled(t *testing.T) {
	format := copying(Frontend{Vary: func(features []float32, _ *rand.Rand) { features[0] = 9 }})
	format.Mean, format.Std = []float32{1}, []float32{2}
	source, err := tryDecode(t, writeFiles(t, map[string][]byte{"a.wav": spoken(500, 100, 400)}), format)
	require.NoError(t, err)
	require.InDelta(t, -0.5, readAll(t, source, 0)[0], 0)
	require.InDelta(t, 4, variations(t, source, 0)[0][0], 0)
}

func TestNoiseComesFromTheDatasOwnBackground(t *testing.T) {
	// The background is a constant, and shorter than a window, which no made-up noise could pass for.
	root := writeFiles(t, map[string][]byte{
		"_background_noise_/a.wav": wave(3, 1, testRate, 32, slices.Repeat([]float32{0.1}, 300)),
		"go/b.wav":                 spoken(200, 0, 200),
	})
	source, err := tryDecode(t, root, Format{Inputs: inputOf(testRate), SampleRate: testRate})
	require.NoError(t, err)
	noisy := 0
	for _, sound := range variations(t, source, 1) {
		afterWord := sound[600:]
		require.Equal(t, slices.Min(afterWord), slices.Max(afterWord))
		if afterWord[0] > 0 {
			noisy++
		}
	}
	require.Greater(t, noisy, 10)
	require.Less(t, noisy, 90)
}

func TestAugmentationTreatsChannelsAlike(t *testing.T) {
	root := writeFiles(t, map[string][]byte{"a.wav": spoken(700, 100, 500)})
	source, err := tryDecode(t, root, Format{Inputs: inputOf(2, testRate), SampleRate: testRate, Channels: 2})
	require.NoError(t, err)
	for _, sound := range variations(t, source, 0) {
		require.Equal(t, sound[:testRate], sound[testRate:])
	}
}
