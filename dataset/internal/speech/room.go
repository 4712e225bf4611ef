package speech

import "math"

// Room is the reverberation of a room, as Schroeder models it: feedback combs side by side, and then all-pass filters.
// Its lengths are in frames.
type Room struct {
	// Echoes has the delay of each comb, and Diffusions that of each all-pass filter. All are at least 1.
	Echoes     [4]int
	Diffusions [2]int
	// Decay is the time in which the reverberation falls by 60 dB.
	Decay float64
	// Ratio is the reverberation's power over that of the direct sound.
	Ratio float32
}

// Apply adds the reverberation to sound. wet and scratch need room for as many frames.
func (r Room) Apply(sound, wet, scratch []float32) {
	wet, scratch = wet[:len(sound)], scratch[:len(sound)]
	clear(wet)
	for comb, delay := range r.Echoes {
		gain := float32(math.Pow(1e-3, float64(delay)/r.Decay))
		if comb%2 == 1 { // or else all would ring at the lowest frequencies
			gain = -gain
		}
		clear(scratch)
		for i := delay; i < len(sound); i++ {
			scratch[i] = gain * (sound[i-delay] + scratch[i-delay])
			wet[i] += scratch[i]
		}
	}
	for _, delay := range r.Diffusions {
		diffuse(scratch, wet, delay)
		wet, scratch = scratch, wet
	}
	AddNoise(sound, wet, r.Ratio*Power(sound))
}

// diffuse fills dst with the source through an all-pass filter.
func diffuse(dst, source []float32, delay int) {
	const gain = 0.7
	for i, value := range source {
		dst[i] = -gain * value
		if i >= delay {
			dst[i] += source[i-delay] + gain*dst[i-delay]
		}
	}
}
