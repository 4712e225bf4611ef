package frontend

import (
	"math"
	"math/cmplx"
	"math/rand/v2"
	"slices"

	"gonum.org/v1/gonum/dsp/fourier"

	"github.com/hone/hone/internal/simd"
)

var kernels = simd.Available()[0]

// mfcc is the stages in floating point: a Hann window, the magnitude of the spectrum, mel bands, their logarithm, and
// a cosine transform.
type mfcc struct {
	// normalizes says that a clip is divided by its highest value, which gives gain.
	normalizes bool
	gain       float64
	window     []float64
	bins       []melBin
	// A band's logarithm is that of max(band + offset, floor).
	offset, floor float64
	cosines       []float64 // [coefficients, bands]

	// The even and odd samples are transformed as one complex sequence, in packed. parting has the factor for each bin
	// that parts them again. That is four times as fast as gonum's real transform.
	packed, parting []complex128
	corners         []float64 // the bands, with one more at each end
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
		window: hann(s.samples(window), 0), bins: melBins(s, firstBin),
		packed: make([]complex128, size/2), corners: make([]float64, s[bands]+2),
	}
	for bin := range size/2 + 1 {
		m.parting = append(m.parting, cmplx.Rect(1, -2*math.Pi*(float64(bin)/float64(size)+0.25)))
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
	var highest [1]float32
	kernels.RowMax(highest[:], simd.Matrix{Data: clip}, len(clip))
	if highest[0] > 0 {
		m.gain = 1 / float64(highest[0])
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
	m.pack(sound)
	fourier.CoefficientsRadix2(m.packed)
	wrap := len(m.packed) - 1
	for _, bin := range m.bins {
		a, b := m.packed[bin.index&wrap], cmplx.Conj(m.packed[-bin.index&wrap])
		twice := a + b + (a-b)*m.parting[bin.index]
		magnitude := math.Sqrt(real(twice)*real(twice)+imag(twice)*imag(twice)) / 2
		falling := magnitude * float64(bin.falling)
		m.corners[bin.corner] += falling
		m.corners[bin.corner+1] += magnitude - falling
	}
	return bands
}

// pack fills packed with a frame under the window, and then zeros.
func (m *mfcc) pack(sound []float32) {
	pairs := len(sound) / 2
	for i := range pairs {
		m.packed[i] = complex(m.window[2*i]*float64(sound[2*i]), m.window[2*i+1]*float64(sound[2*i+1]))
	}
	clear(m.packed[pairs:])
	if last := len(sound) - 1; last%2 == 0 {
		m.packed[pairs] = complex(m.window[last]*float64(sound[last]), 0)
	}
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

// How far augmentation varies MFCCs, as standard deviations. A shift is in nepers, as the root mean square over the
// bands: one is for the whole clip, and one for each frame. contrast is that of each coefficient's factor.
const clipShift, frameShift, contrast = 0.35, 0.35, 0.3

// vary scales and shifts each coefficient of a clip, which reshapes its spectrum as another voice would. The first,
// which is the level, is only shifted. Silent frames stay as they are. It changes nothing in m.
func (m *mfcc) vary(features []float32, random *rand.Rand) {
	bands := float64(len(m.corners) - 2)
	width := len(m.cosines) / int(bands)
	unit := math.Sqrt(bands / float64(width))
	silence := float32(math.Sqrt(2*bands)*math.Log(max(m.offset, m.floor))) + 1
	// The level comes last, as it shows the silent frames.
	for i := width - 1; i >= 0; i-- {
		factor, shift := 1.0, clipShift*random.NormFloat64()
		if i > 0 {
			factor += contrast * random.NormFloat64()
		}
		for frame := range slices.Chunk(features, width) {
			if frame[0] > silence {
				frame[i] = float32(factor*float64(frame[i]) + unit*(shift+frameShift*random.NormFloat64()))
			}
		}
	}
}

// isSilent reports whether a frame is all zeros, as those that pad a short recording are. It then needs no FFT.
func isSilent(sound []float32) bool {
	return !slices.ContainsFunc(sound, func(value float32) bool { return value != 0 })
}
