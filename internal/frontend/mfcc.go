package frontend

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/dsp/fourier"
)

// mfcc is the stages in floating point: a Hann window, the magnitude of the spectrum, mel bands, their logarithm, and
// a cosine transform.
type mfcc struct {
	// normalizes says that a clip is divided by its highest value, which gives gain.
	normalizes bool
	gain       float64
	window     []float64
	fft        *fourier.FFT
	bins       []melBin
	// A band's logarithm is that of max(band + offset, floor).
	offset, floor float64
	cosines       []float64 // [coefficients, bands]

	padded   []float64
	spectrum []complex128
	corners  []float64 // the bands, with one more at each end
}

// mlperfStages are those of MLPerf Tiny's keyword spotting, which uses tf.signal.
func mlperfStages(s settings) stages {
	m := newMFCC(s, firstBinAbove(s))
	m.normalizes = true
	m.offset = 1e-6
	return m
}

// armStages are those of Arm's keyword models, which use TensorFlow's ops AudioSpectrogram and Mfcc.
func armStages(s settings) stages {
	m := newMFCC(s, firstWholeBin(s))
	m.floor = 1e-12
	return m
}

func newMFCC(s settings, firstBin int) *mfcc {
	size := fftSize(s)
	m := &mfcc{
		window: hann(s.samples(window), 0), fft: fourier.NewFFT(size), bins: melBins(s, firstBin),
		padded: make([]float64, size), spectrum: make([]complex128, size/2+1), corners: make([]float64, s[bands]+2),
	}
	count := float64(s[bands])
	for coefficient := range s[coefficients] {
		for band := range s[bands] {
			angle := math.Pi / count * float64(coefficient) * (float64(band) + 0.5)
			m.cosines = append(m.cosines, math.Sqrt(2/count)*math.Cos(angle))
		}
	}
	return m
}

func (m *mfcc) start(clip []float32) {
	m.gain = 1
	if !m.normalizes {
		return
	}
	if highest := slices.Max(clip); highest > 0 {
		m.gain = 1 / float64(highest)
	}
}

func (m *mfcc) frame(features, sound []float32) {
	logs := m.melBands(sound)
	for i, band := range logs {
		logs[i] = math.Log(max(band*m.gain+m.offset, m.floor))
	}
	for i := range features {
		features[i] = float32(m.coefficient(i, logs))
	}
}

// melBands returns the magnitude of a frame in each band.
func (m *mfcc) melBands(sound []float32) []float64 {
	clear(m.corners)
	bands := m.corners[1 : len(m.corners)-1]
	if isSilent(sound) {
		return bands
	}
	for i, weight := range m.window {
		m.padded[i] = weight * float64(sound[i])
	}
	m.fft.Coefficients(m.spectrum, m.padded)
	for _, bin := range m.bins {
		value := m.spectrum[bin.index]
		magnitude := math.Sqrt(real(value)*real(value) + imag(value)*imag(value))
		falling := magnitude * float64(bin.falling)
		m.corners[bin.corner] += falling
		m.corners[bin.corner+1] += magnitude - falling
	}
	return bands
}

// coefficient returns one value of the cosine transform, or without one the band's own.
func (m *mfcc) coefficient(index int, logs []float64) (sum float64) {
	if m.cosines == nil {
		return logs[index]
	}
	for band, cosine := range m.cosines[index*len(logs):][:len(logs)] {
		sum += cosine * logs[band]
	}
	return sum
}

// isSilent reports whether a frame is all zeros, as those that pad a short recording are. It then needs no FFT.
func isSilent(sound []float32) bool {
	return !slices.ContainsFunc(sound, func(value float32) bool { return value != 0 })
}
