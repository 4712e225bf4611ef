// Package speech finds the words in a recording, and varies sound for data augmentation.
package speech

import "slices"

// Span is the frames from Start up to End.
type Span struct{ Start, End int64 }

// BlocksPerSecond is how finely words are found.
const BlocksPerSecond = 50

// The lengths are in blocks, and the ratios are of power.
const (
	// A pause of shortestPause parts two words. A sound below shortestWord is a click, unless there is no other.
	shortestPause, shortestWord = 20, 6
	// A block is loud at aboveNoise times the noise, but never further below the peak than faintest, and always
	// within surelyLoud of it.
	aboveNoise, faintest, surelyLoud = 6, 1e-3, 0.03
)

// Power is the mean square of some sound.
func Power(sound []float32) float32 {
	var sum float32
	for _, value := range sound {
		sum += value * value
	}
	return sum / float32(max(len(sound), 1))
}

// Words returns the loud parts of a recording, given the power of each block of that many frames.
func Words(powers []float32, block int64) []Span {
	sorted := slices.Sorted(slices.Values(powers))
	noise, peak := sorted[len(sorted)/10], sorted[len(sorted)-1]
	threshold := min(max(aboveNoise*noise, faintest*peak), surelyLoud*peak)
	var loud []Span
	for i, power := range powers {
		start := int64(i) * block
		switch last := len(loud) - 1; {
		case power <= threshold:
		case last >= 0 && start-loud[last].End < shortestPause*block:
			loud[last].End = start + block
		default:
			loud = append(loud, Span{Start: start, End: start + block})
		}
	}
	words := slices.DeleteFunc(slices.Clone(loud), func(s Span) bool { return s.End-s.Start < shortestWord*block })
	if len(words) == 0 {
		return loud
	}
	return words
}
