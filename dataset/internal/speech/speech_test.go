package speech

import (
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

func tone(length int, frequency float64) []float32 {
	sound := make([]float32, length)
	for i := range sound {
		sound[i] = float32(math.Sin(2 * math.Pi * frequency * float64(i-Margin)))
	}
	return sound
}

func TestWordsStandOutOfNoise(t *testing.T) {
	powers := slices.Repeat([]float32{0.002}, 200)
	for _, loud := range [][2]int{{10, 20}, {30, 40}, {80, 81}, {150, 170}} {
		for i := loud[0]; i < loud[1]; i++ {
			powers[i] = 1
		}
	}
	require.Equal(t, []Span{{100, 400}, {1500, 1700}}, Words(powers, 10))
	require.Equal(t, []Span{{100, 110}}, Words(powers[70:100], 10), "a click, where there is nothing else")
	require.Equal(t, []Span{{0, 300}}, Words(powers[40:70], 10), "steady noise")
	require.Empty(t, Words(make([]float32, 30), 10))
}

func TestStretchingRaisesATone(t *testing.T) {
	got := make([]float32, 100)
	Stretch(got, tone(130, 0.02), 1.2)
	require.InDeltaSlice(t, tone(100+Margin, 0.024)[Margin:], got, 1e-4)

	click := make([]float32, 130)
	click[Margin+25] = 1
	Stretch(got, click, 0.5)
	require.Equal(t, []float32{0, -0.0625, 0, 0.5625, 1, 0.5625, 0, -0.0625, 0}, got[46:55])
	require.Zero(t, Peak(got[:46]))
}

func TestRetimingKeepsThePitch(t *testing.T) {
	const piece, frequency = 160, 0.023
	for _, tempo := range []float64{0.6, 1.65} {
		source := make([]float32, RetimeSource(8000, tempo, piece))
		copy(source, tone(4000, frequency))
		got := make([]float32, 8000)
		Retime(got, source, tempo, piece, make([]float32, piece))
		start, end := Unpadded(got)
		got = got[start:end]
		require.InDelta(t, 4000/tempo, len(got), 2*piece)
		require.InDelta(t, 0.5, Power(got), 0.02)
		rises := 0
		for i := range len(got) - 1 {
			if got[i] < 0 && got[i+1] >= 0 {
				rises++
			}
		}
		require.InDelta(t, frequency*float64(len(got)), rises, 2)
	}
}

func TestABandChangesOnlyItsOwnFrequencies(t *testing.T) {
	for frequency, want := range map[float64]float64{0.1: 0.25, 0.005: 1, 0.45: 1} {
		sound := tone(2000, frequency)
		Band{Centre: 0.1, Quality: 2, Gain: 0.25}.Apply(sound)
		require.InDelta(t, want, math.Sqrt(2*float64(Power(sound[1000:]))), 0.01)
	}
}

func TestNoiseIsAddedAtItsPower(t *testing.T) {
	sound := make([]float32, 100)
	AddNoise(sound, make([]float32, 100), 0.01)
	require.Zero(t, Peak(sound))
	AddNoise(sound, tone(100, 0.1), 0.01)
	require.InDelta(t, 0.01, Power(sound), 1e-6)
}

func TestReverberationFollowsASoundAndDiesAway(t *testing.T) {
	sound := make([]float32, 4000)
	sound[100] = 1
	room := Room{Echoes: [4]int{31, 43, 59, 71}, Diffusions: [2]int{5, 11}, Decay: 3000, Ratio: 0.5}
	room.Apply(sound, make([]float32, 4000), make([]float32, 4000))
	require.Zero(t, Peak(sound[:100]))
	require.InDelta(t, 1, sound[100], 0)
	require.InDelta(t, 1.5/4000, Power(sound), 1e-7)
	fall := 10 * math.Log10(float64(Power(sound[500:1000])/Power(sound[2000:2500])))
	require.InDelta(t, 30, fall, 2, "decibels in half of the decay")
}
