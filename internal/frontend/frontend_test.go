package frontend

import (
	"bytes"
	"io"
	"math"
	"math/rand/v2"
	"os"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/dsp/fourier"

	"github.com/hone/hone/dataset"
	"github.com/hone/hone/internal/modeltest"
	"github.com/hone/hone/internal/npz"
	"github.com/hone/hone/ir"
)

func frontendFor(t testing.TB, text string, in Input) *dataset.Frontend {
	spec, err := Parse(text)
	require.NoError(t, err)
	f, err := spec.For(in, nil)
	require.NoError(t, err)
	return f
}

// goldens returns the features that TensorFlow has computed, by name.
func goldens(t *testing.T) map[string][]float32 {
	content, err := os.ReadFile(modeltest.Shared(t, "data/keyword_features/golden_features.npz"))
	require.NoError(t, err)
	arrays, err := npz.List(io.NewSectionReader(bytes.NewReader(content), 0, int64(len(content))))
	require.NoError(t, err)
	found := map[string][]float32{}
	for _, array := range arrays {
		found[array.Name] = make([]float32, ir.Shape(array.IntShape()).Size())
		require.NoError(t, array.ReadAll(found[array.Name]))
	}
	return found
}

// featuresOfFile decodes a recording of one second.
func featuresOfFile(t *testing.T, path string, f *dataset.Frontend) []float32 {
	file, err := dataset.Open(path)
	require.NoError(t, err)
	defer file.Close()
	format := dataset.Format{Inputs: []dataset.Field{{Shape: f.Shape}}, SampleRate: 16000, Frontend: f}
	decoded, err := file.(dataset.Media).Decode(t.Context(), format)
	require.NoError(t, err)
	defer decoded.Close()
	require.Equal(t, 1, decoded.Len())
	features := make([]float32, ir.Shape(f.Shape).Size())
	require.NoError(t, decoded.Read(0, 0, features))
	return features
}

func TestFeaturesAreTensorFlows(t *testing.T) {
	want := goldens(t)
	for _, c := range []struct {
		spec, golden string
		shape        []int
		tolerance    float64
	}{
		{"mlperf", "mlperf", []int{1, 49, 10, 1}, 5e-4},
		{"arm", "arm", []int{1, 490}, 5e-4},
		{"micro_speech", "micro_speech", []int{1, 1960}, 0},
		{"microwakeword", "mww", []int{1, 98, 40}, 0},
	} {
		f := frontendFor(t, c.spec, Input{Shape: c.shape})
		f.WordAtEnd = false // the goldens are of the clips as they are
		require.Equal(t, 16000, f.Window)
		for _, clip := range []string{"yes", "no", "noise", "silence"} {
			got := featuresOfFile(t, modeltest.Shared(t, "data/keyword_features", clip+"_1000ms.wav"), f)
			require.InDeltaSlice(t, want[clip+"_"+c.golden], got, c.tolerance, "%s of %s", c.spec, clip)
		}
	}
}

func TestFixedFFTIsCloseToTheRealOne(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for size := 8; size <= 2048; size *= 2 {
		samples, floats := make([]int16, size), make([]float64, size)
		for i := range samples {
			samples[i] = int16(random.IntN(40000) - 20000)
			floats[i] = float64(samples[i]) / float64(size)
		}
		got := make([]q15, size/2+1)
		newFixedFFT(size).transform(got, samples)
		for bin, want := range fourier.NewFFT(size).Coefficients(nil, floats)[1:] {
			require.InDelta(t, real(want), got[bin+1].re, 4, "bin %d of %d", bin+1, size)
			require.InDelta(t, imag(want), got[bin+1].im, 4, "bin %d of %d", bin+1, size)
		}
	}
}

func TestAToneIsLoudestInItsBand(t *testing.T) {
	// 1000 Hz is 1000 mels, and the 22 corners from 0 to 4000 Hz are 102.2 mels apart.
	const bank, wanted = ":rate=8000,low=0,high=4000,bands=20", 9
	for _, text := range []string{
		"mlperf" + bank + ",coefficients=0", "arm" + bank + ",coefficients=0",
		"micro_speech" + bank + ",pcan=0", "microwakeword" + bank + ",pcan=0,window=8",
	} {
		f := frontendFor(t, text, Input{Shape: []int{1, 5, 20}})
		extractor, err := f.Open()
		require.NoError(t, err)
		sound, features := make([]float32, f.Window), make([]float32, 5*20)
		require.NoError(t, extractor.Extract(features, sound))
		require.Equal(t, slices.Min(features), slices.Max(features), "silence through %s", text)
		require.Greater(t, features[0], float32(-30))

		for i := range sound {
			sound[i] = float32(0.5 * math.Sin(2*math.Pi*float64(i)/8))
		}
		require.NoError(t, extractor.Extract(features, sound))
		require.Equal(t, wanted, slices.Index(features, slices.Max(features[:20])), text)
	}
}

func TestSoundIsRoundedAndClippedTo16Bits(t *testing.T) {
	for value, want := range map[float32]int32{
		0: 0, 0.6 / 32768: 1, -0.6 / 32768: -1, -0.4 / 32768: 0, 0.999999: 32767, 1e12: 32767,
		-1: -32768, -1e12: -32768,
	} {
		require.Equal(t, want, toPCM(value), value)
	}
}

func TestSpecsAreWrittenAsTheyAreRead(t *testing.T) {
	for text, want := range map[string]string{
		"MLPerf":                           "mlperf",
		"arm,window=30, step=20":           "arm:window=30",
		"micro_speech:step=10,bands=32":    "micro_speech:bands=32,step=10",
		`openwakeword:C:\a,b=c\d,hop=80`:   `openwakeword:C:\a,b=c\d,hop=80`,
		"openwakeword:models,v2/,hop=240":  "openwakeword:models,v2/",
		"waveform:rate=8000":               "waveform:rate=8000",
		"microwakeword:length=1500,step=5": "microwakeword:length=1500,step=5",
	} {
		spec, err := Parse(text)
		require.NoError(t, err)
		require.Equal(t, want, spec.String())
	}
	for text, want := range map[string]string{
		"mfcc":                `one of waveform, mlperf, arm, micro_speech, microwakeword, openwakeword:DIR, not`,
		"openwakeword":        "DIR holds melspectrogram.tflite and embedding_model.tflite",
		"openwakeword:a,b=1":  `has no setting "b"; it has hop`,
		"arm:pcan=1":          `has no setting "pcan"`,
		"arm:window=0.03":     "window must be a whole number from 8 to 256",
		"arm:rate=4000":       "end by half of rate=4000",
		"arm:coefficients=41": "more coefficients than bands",
		"arm:hop=1":           "at least 10",
	} {
		_, err := Parse(text)
		require.ErrorContains(t, err, want)
	}
}

func TestTheInputDecidesTheLengthOfASample(t *testing.T) {
	streaming := frontendFor(t, "microwakeword", Input{Shape: []int{1, 3, 40}, Streaming: true})
	require.Equal(t, []int{66, 1, 3, 40}, streaming.Shape)
	require.Equal(t, 32000, streaming.Window)
	require.True(t, streaming.WordAtEnd)

	recurrent := frontendFor(t, "arm", Input{Shape: []int{1, 49, 10}, Streaming: true})
	require.Equal(t, []int{1, 49, 10}, recurrent.Shape)
	require.False(t, recurrent.WordAtEnd)

	require.Equal(t, 31712, frontendFor(t, "openwakeword:.", Input{Shape: []int{1, 16, 96}}).Window)

	spec, err := Parse("arm")
	require.NoError(t, err)
	_, err = spec.For(Input{Shape: []int{1, 49, 13}}, nil)
	require.ErrorContains(t, err, "makes frames of 10 values, which do not fit the model's input [1 49 13]")
	_, err = spec.For(Input{Shape: []int{1, 1 << 20, 10}}, nil)
	require.ErrorContains(t, err, "over 60 s")
}

func TestWhichFrontEndsFit(t *testing.T) {
	require.Equal(t, []string{"mlperf", "arm"}, Fitting(Input{Shape: []int{1, 490}}))
	require.Equal(t, []string{"micro_speech", "microwakeword"}, Fitting(Input{Shape: []int{1, 1960}}))
	require.Equal(t, []string{"openwakeword:DIR"}, Fitting(Input{Shape: []int{1, 16, 96}}))
	require.Empty(t, Fitting(Input{Shape: []int{15600}}))
}

// BenchmarkFrontEnds takes a second of noise through each.
func BenchmarkFrontEnds(b *testing.B) {
	for text, size := range map[string]int{"mlperf": 490, "arm": 490, "micro_speech": 1960, "microwakeword": 3920} {
		f := frontendFor(b, text, Input{Shape: []int{size}})
		extractor, err := f.Open()
		require.NoError(b, err)
		sound, features := make([]float32, f.Window), make([]float32, size)
		for i := range sound {
			sound[i] = rand.Float32() - 0.5
		}
		b.Run(text, func(b *testing.B) {
			for b.Loop() {
				_ = extractor.Extract(features, sound) // frames cannot fail
			}
		})
	}
}

func TestVaryingChangesEachCoefficientButNoSilentFrame(t *testing.T) {
	const width, loudFrames = 10, 25
	random := rand.New(rand.NewPCG(1, 1))
	sound := make([]float32, 16000)
	for i := range loudFrames * 320 {
		sound[i] = random.Float32() - 0.5
	}
	for _, name := range []string{"mlperf", "arm"} {
		f := frontendFor(t, name, Input{Shape: []int{49, width}})
		extractor, err := f.Open()
		require.NoError(t, err)
		plain := make([]float32, 49*width)
		require.NoError(t, extractor.Extract(plain, sound))
		varied := slices.Clone(plain)
		f.Vary(varied, random)
		require.Equal(t, plain[loudFrames*width:], varied[loudFrames*width:], name)
		for i, value := range plain[:loudFrames*width] {
			require.NotEqual(t, value, varied[i], name)
			require.InDelta(t, value, varied[i], 4+math.Abs(float64(value)), name)
		}
	}
	for _, name := range []string{"mlperf:coefficients=0", "micro_speech"} {
		require.Nil(t, frontendFor(t, name, Input{Shape: []int{49, 40}}).Vary, name)
	}
}
