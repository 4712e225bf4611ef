package frontend

import (
	"math"
	"math/bits"
)

// The fractional bits of the window and of the mel weights.
const windowBits, weightBits = 12, 12

// microScale turns the integers into the features that models are trained on: it is 1 / 25.6.
const microScale = 0.0390625

// micro is the stages of TFLite Micro's integer front end: a Hann window, the power of the spectrum, mel bands, their
// square root, noise reduction, per-channel amplitude normalization (PCAN) and a logarithm.
type micro struct {
	window []int32
	fft    *fixedFFT
	bins   []fixedBin
	// lostBits is what the FFT's divisions take from a band, less what its weights add.
	lostBits int
	// gains is nil without PCAN.
	gains *gainCurve

	padded   []int16
	spectrum []q15
	corners  []uint64 // the bands, with one more at each end
	// noise is the estimate for each band, which carries over from frame to frame.
	noise []uint32
}

// fixedBin is a melBin with its two weights rounded.
type fixedBin struct {
	index, corner   int
	falling, rising uint64
}

func microStages(s settings) stages {
	size := fftSize(s)
	m := &micro{
		fft: newFixedFFT(size), lostBits: bits.Len(uint(size)) - 1 - weightBits/2,
		padded: make([]int16, size), spectrum: make([]q15, size/2+1),
		corners: make([]uint64, s[bands]+2), noise: make([]uint32, s[bands]),
	}
	for _, weight := range hann(s.samples(window), 0.5) {
		m.window = append(m.window, int32(toFixed(float32(weight), windowBits)))
	}
	for _, bin := range melBins(s, firstWholeBin(s)) {
		m.bins = append(m.bins, fixedBin{
			index: bin.index, corner: bin.corner,
			falling: toFixed(bin.falling, weightBits), rising: toFixed(1-bin.falling, weightBits),
		})
	}
	if s[pcan] == 1 {
		m.gains = newGainCurve(smoothingBits - m.lostBits)
	}
	return m
}

// toFixed rounds a value, which is not negative, to that many fractional bits.
func toFixed(value float32, fractionalBits int) uint64 {
	return uint64(float32(value*float32(int(1)<<fractionalBits)) + 0.5)
}

// toPCM returns a value from -1 to 1 as a 16-bit recording holds it.
func toPCM(value float32) int32 {
	// Adding the offset leaves a positive number, which the conversion rounds down.
	const offset = 1 << 15
	level := int32(float64(value)*offset + offset + 0.5)
	if value >= 1 || level > math.MaxUint16 {
		return math.MaxInt16
	}
	if value <= -1 {
		return math.MinInt16
	}
	return level - offset
}

func (m *micro) start([]float32) { clear(m.noise) }

func (m *micro) frame(features, sound []float32) {
	clear(m.corners)
	shift := 0
	if !isSilent(sound) {
		shift = m.applyWindow(sound)
		m.sumBands()
	}
	for band := range features {
		level := m.reduceNoise(band, roundedRoot(m.corners[band+1])>>shift)
		if m.gains != nil {
			level = m.normalize(level, m.noise[band])
		}
		features[band] = float32(m.logarithm(level)) * microScale
	}
}

// applyWindow fills padded with the frame, shifted left as far as it goes, and returns that shift.
func (m *micro) applyWindow(sound []float32) (shift int) {
	frame := m.padded[:len(m.window)]
	var peak int16
	for i, weight := range m.window {
		value := int16(toPCM(sound[i]) * weight >> windowBits)
		frame[i] = value
		peak = max(peak, value, -value)
	}
	shift = 15 - bits.Len16(uint16(peak))
	for i := range frame {
		frame[i] <<= shift
	}
	return shift
}

// sumBands adds the power of padded's spectrum to the bands.
func (m *micro) sumBands() {
	m.fft.transform(m.spectrum, m.padded)
	for _, bin := range m.bins {
		value := m.spectrum[bin.index]
		power := uint64(uint32(value.re*value.re) + uint32(value.im*value.im))
		m.corners[bin.corner] += bin.falling * power
		m.corners[bin.corner+1] += bin.rising * power
	}
}

// roundedRoot is the square root, to the nearest integer that has half as many bits as the word which holds x.
func roundedRoot(x uint64) uint32 {
	root := uint64(math.Sqrt(float64(x)) + 0.5) // a band's power is far below 2⁵², where this is exact
	if x <= math.MaxUint32 {
		root = min(root, math.MaxUint16)
	}
	return uint32(root)
}

// The constants of noise reduction. Its factors have factorBits fractional bits, and its estimates smoothingBits.
const (
	factorBits, smoothingBits   = 14, 10
	evenSmoothing, oddSmoothing = 409, 983 // 0.025 and 0.06
	leastRemaining              = 819      // 0.05
)

// reduceNoise moves a band's estimate of the noise towards its level, and returns what lies above that.
func (m *micro) reduceNoise(band int, level uint32) uint32 {
	smoothing := [2]uint64{evenSmoothing, oddSmoothing}[band%2]
	scaled := level << smoothingBits
	noise := uint32((uint64(scaled)*smoothing + uint64(m.noise[band])*(1<<factorBits-smoothing)) >> factorBits)
	m.noise[band] = noise
	above := (scaled - min(noise, scaled)) >> smoothingBits
	return max(above, uint32(uint64(level)*leastRemaining>>factorBits))
}

// The constants of PCAN, whose gain is (noise + gainOffset) to the power of -gainStrength.
const (
	gainStrength, gainOffset      = 0.95, 80
	gainBits, snrBits, outputBits = 21, 12, 6
)

// normalize divides a level by about the noise, and compresses a ratio below 2.
func (m *micro) normalize(level, noise uint32) uint32 {
	snr := uint32(uint64(level) * uint64(m.gains.at(noise)) >> (gainBits - m.lostBits - snrBits))
	if snr < 2<<snrBits {
		return snr * snr >> (2 + 2*snrBits - outputBits)
	}
	return snr>>(snrBits-outputBits) - 1<<outputBits
}

// gainCurve approximates PCAN's gain by a parabola for each octave of the noise. The index is the noise's length in
// bits. The first two entries are for one value each.
type gainCurve [33]struct{ constant, linear, square int32 }

// newGainCurve takes the fractional bits of the noise.
func newGainCurve(noiseBits int) *gainCurve {
	gain := func(noise uint64) int32 {
		base := float32(noise)/float32(int(1)<<noiseBits) + gainOffset
		power := float32(math.Pow(float64(base), -float64(float32(gainStrength))))
		return int32(min(toFixed(power, gainBits), math.MaxInt16))
	}
	var curve gainCurve
	curve[0].constant = gain(0)
	curve[1].constant = gain(1)
	for octave := 2; octave < len(curve); octave++ {
		start := uint64(1) << (octave - 1)
		first := gain(start)
		toMiddle, toEnd := gain(start+start/2)-first, gain(2*start)-first
		curve[octave].constant = first
		curve[octave].linear = 4*toMiddle - toEnd
		curve[octave].square = toEnd - curve[octave].linear
	}
	return &curve
}

func (c *gainCurve) at(noise uint32) uint32 {
	parabola := c[bits.Len32(noise)]
	along := int32(mantissa(noise, 10))
	rise := (parabola.square*along>>5 + parabola.linear<<5) * along
	return uint32(parabola.constant + roundQ15(rise))
}

// mantissa returns that many of the bits after the leading one.
func mantissa(x uint32, count int) uint32 { return x << (bits.LeadingZeros32(x) + 1) >> (32 - count) }

// The logarithm has logBits fractional bits while it is computed, and resultBits in the end.
const logBits, segmentBits, resultBits = 16, 7, 6

// logCorrections has log2(1 + x) - x, at the ends of the equal segments from 0 to 1.
func logCorrections() (table [1<<segmentBits + 1]int32) {
	for i := range table {
		x := float64(i) / (1 << segmentBits)
		table[i] = int32(math.Round((math.Log2(1+x) - x) * (1 << logBits)))
	}
	return table
}

var logCorrection = logCorrections()

// logarithm returns the natural logarithm of a level that has its lost bits back.
func (m *micro) logarithm(level uint32) uint32 {
	const ln2, half = 45426, 1 << (logBits - 1)
	level = level << max(m.lostBits, 0) >> max(-m.lostBits, 0)
	if level <= 1 {
		return 0
	}
	fraction := int32(mantissa(level, logBits))
	segment, within := fraction>>(logBits-segmentBits), fraction&(1<<(logBits-segmentBits)-1)
	before, after := logCorrection[segment], logCorrection[segment+1]
	log2 := int32(bits.Len32(level)-1)<<logBits + fraction + before + (after-before)*within>>logBits
	natural := uint32((ln2*uint64(log2) + half) >> logBits)
	return (natural<<resultBits + half) >> logBits
}
