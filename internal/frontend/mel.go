package frontend

import (
	"math"
	"math/bits"
)

// fftSize is the least power of two that holds a frame.
func fftSize(s settings) int { return 1 << bits.Len(uint(s.samples(window)-1)) }

// hann returns a periodic Hann window, whose first value lies offset samples into the period.
func hann(size int, offset float64) []float64 {
	weights := make([]float64, size)
	for i := range weights {
		weights[i] = 0.5 - 0.5*math.Cos(2*math.Pi*(float64(i)+offset)/float64(size))
	}
	return weights
}

// melBin is a bin of the spectrum in a bank of triangular filters, whose corners are evenly spaced in mels.
// It lies between the corners numbered corner and corner+1. Band b peaks at corner b+1.
type melBin struct {
	index, corner int
	// falling is its weight in the band that peaks at the corner below it. The next band has the rest.
	falling float32
}

// melBins returns the bins from first on that lie in some band. Its arithmetic is that of TFLite Micro, in float32 and
// with no fused operation, as the integer front end rounds these weights.
func melBins(s settings, first int) (bins []melBin) {
	mel := func(hertz float32) float32 { return float32(1127 * float32(math.Log1p(float64(hertz/700)))) }
	bottom := mel(float32(s[low]))
	spacing := (mel(float32(s[high])) - bottom) / float32(s[bands]+1)
	cornerAt := func(corner int) float32 { return bottom + float32(spacing*float32(corner)) }
	corner := 0
	for index := first; index <= fftSize(s)/2; index++ {
		at := mel(float32(index) * binWidth(s))
		for at > cornerAt(corner+1) {
			corner++
		}
		if corner > s[bands] {
			break
		}
		below, above := cornerAt(corner), cornerAt(corner+1)
		bins = append(bins, melBin{index: index, corner: corner, falling: (above - at) / (above - below)})
	}
	return bins
}

// binWidth is in hertz.
func binWidth(s settings) float32 { return float32(s[rate]) / float32(fftSize(s)) }

// firstBinAbove is the first bin above the lowest frequency, where tf.signal starts.
func firstBinAbove(s settings) int { return int(float32(s[low])/binWidth(s)) + 1 }

// firstWholeBin is the first bin that lies wholly above it, where TensorFlow's Mfcc op and TFLite Micro start.
func firstWholeBin(s settings) int { return int(1.5 + float32(s[low])/binWidth(s)) }
