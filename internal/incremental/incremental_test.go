package incremental

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/hone/hone/internal/simd"
)

func kernels(t testing.TB) *simd.ISA {
	isa, err := simd.Select("")
	require.NoError(t, err)
	return isa
}

// clouds draws counts samples of each class. Class k lies along feature k, and all share one strong direction of noise.
func clouds(seed uint64, width int, counts ...int) (samples Samples) {
	random := rand.New(rand.NewPCG(seed, 0))
	for class, count := range counts {
		for range count {
			features, shared := make([]float32, width), 3*random.NormFloat64()
			for i := range features {
				features[i] = float32(1 + shared*float64(i%3) + random.NormFloat64()/2)
			}
			features[class] += 3
			samples.Add(features, class)
		}
	}
	return samples
}

func blankHead(classes, width int) Head {
	untrained := slices.Repeat([]bool{true}, classes)
	return Head{Filter: newMatrix(classes, width), Bias: make([]float32, classes), Untrained: untrained}
}

// scatter is the whole matrix that the statistics stand for.
func (s *Statistics) scatter() *mat.Dense {
	scatter := mat.NewDense(s.Width(), s.Width(), nil)
	scatter.Copy(mat.NewDiagDense(s.Width(), s.residualSquares()))
	for i := range s.directions.Rows() {
		direction := mat.NewVecDense(s.Width(), widen(s.directions.row(i)))
		scatter.RankOne(scatter, 1, direction, direction)
	}
	return scatter
}

func TestMergedStatisticsAreThoseOfAllTheSamples(t *testing.T) {
	const width = 8
	isa := kernels(t)
	first, second := clouds(1, width, 40, 30, 0), clouds(2, width, 50, 0, 60)
	merged := Summarize(isa, first, 3).Merge(isa, Summarize(isa, second, 3), 1)

	first.Features.Values = append(first.Features.Values, second.Features.Values...)
	first.Classes = append(first.Classes, second.Classes...)
	want := mat.NewDense(width, width, nil)
	for class, list := range first.byClass(3) {
		mean := average(list)
		require.Equal(t, len(list), merged.Count(class))
		require.InDeltaSlice(t, mean, merged.classes[class].mean, 1e-9)
		for _, features := range list {
			offset := mat.NewVecDense(width, difference(widen(features), mean))
			want.RankOne(want, 1, offset, offset)
		}
	}
	require.EqualValues(t, 180-3, merged.freedom)
	require.InDeltaSlice(t, want.RawMatrix().Data, merged.scatter().RawMatrix().Data, 0.05)
}

func TestPrecisionInvertsTheShrunkCovariance(t *testing.T) {
	const width = 50
	s := Summarize(kernels(t), clouds(1, width, 60, 60), 2)
	require.Equal(t, maxDirections, s.directions.Rows())
	var covariance, shrunk, product mat.Dense
	covariance.Scale(1/s.freedom, s.scatter())
	shrinkage := width / (width + s.freedom)
	shrunk.Scale(1-shrinkage, &covariance)
	for i := range width {
		shrunk.Set(i, i, shrunk.At(i, i)+shrinkage*mat.Trace(&covariance)/width)
	}
	require.NoError(t, product.Solve(&shrunk, &covariance))

	p := s.precision()
	require.InDelta(t, mat.Trace(&product), p.noise, 1e-3)
	require.InDeltaSlice(t, mat.Col(nil, 7, &product), p.times(mat.Col(nil, 7, &covariance)), 1e-4)
}

func TestAClassOfFewSamplesGetsItsShare(t *testing.T) {
	const width = 300
	isa := kernels(t)
	earlier := Summarize(isa, clouds(1, width, 200, 200), 4)
	merged := earlier.Merge(isa, Summarize(isa, clouds(2, width, 0, 0, 5), 4), 1)
	head := merged.Solve(isa, blankHead(4, width), earlier)
	require.Equal(t, []bool{false, false, false, true}, head.Untrained)

	head.Untrained = nil // as on a device
	recalls := head.recalls(isa, clouds(3, width, 200, 200, 200, 200))
	require.Greater(t, slices.Min(recalls[:3]), 0.75, "%.2f", recalls)
	require.Zero(t, recalls[3], "a class with no samples is never the answer")
}

func TestNoSingleSampleIsGivenAway(t *testing.T) {
	const width = 200
	isa, samples := kernels(t), clouds(1, width, 20, 20, 2, 1)
	outlier := samples.Features.row(0)
	outlier[100] += 60
	for range 9 {
		samples.Add(slices.Repeat([]float32{2}, width), 4)
	}
	s := Summarize(isa, samples, 5)
	stored, err := Decode(s.Anonymous().Encode(AnyRoom), 5, width)
	require.NoError(t, err)
	require.Equal(t, []int{0, 1}, stored.known(), "not a pair, one sample or copies of one")

	require.Positive(t, stored.directions.Rows())
	offset := normalize(difference(widen(outlier), stored.classes[0].mean))
	for i := range stored.directions.Rows() {
		require.Less(t, math.Abs(floats.Dot(offset, normalize(widen(stored.directions.row(i))))), 0.7)
	}
	require.Nil(t, Summarize(isa, clouds(1, width, 20, 2), 2).Anonymous())
}

// A feature that only one sample has picks out what the directions hold of that sample.
func TestRareFeaturesDoNotPickOutASample(t *testing.T) {
	const width, count = 400, 15
	samples, random := Samples{}, rand.New(rand.NewPCG(1, 0))
	for sample := range 2 * count {
		features := make([]float32, width)
		for i := 2 * count; i < width; i++ {
			features[i] = random.Float32()
		}
		features[sample] = 1
		samples.Add(features, sample/count)
	}
	told := Summarize(kernels(t), samples, 2).Anonymous()
	for sample, class := range samples.Classes {
		guess := make([]float64, width)
		for i := range told.directions.Rows() {
			direction := widen(told.directions.row(i))
			floats.AddScaled(guess, direction[sample], direction)
		}
		offset := difference(widen(samples.Features.row(sample)), told.classes[class].mean)
		require.Less(t, floats.Dot(normalize(guess), normalize(offset)), 0.8)
	}
}

func TestTamingSparesALoudClassBesideASilentOne(t *testing.T) {
	samples := clouds(1, 8, 60, 30)
	for i := range 60 * 8 {
		samples.Features.Values[i] /= 1000
	}
	want := samples.Features.clone()
	samples.Features.row(89)[0] = 1e6
	(*Statistics)(nil).Tame(samples)
	require.Equal(t, want.Values[:89*8], samples.Features.Values[:89*8])
	require.Less(t, samples.Features.row(89)[0], float32(1000))
}

func TestRoundsOfFalseAlarmsDoNotOverflow(t *testing.T) {
	isa := kernels(t)
	s, alarms := Summarize(isa, clouds(1, 4, 50, 50), 2), Summarize(isa, clouds(2, 4, 5, 0), 2)
	for range 200 {
		s = s.Merge(isa, alarms, s.WeightAgainst(alarms, 0))
	}
	_, err := Decode(s.Encode(AnyRoom), 2, 4)
	require.NoError(t, err)
}

func TestAHeadThatKnowsMoreThanItsStatisticsIsNotLost(t *testing.T) {
	const width = 100
	isa, test := kernels(t), clouds(4, width, 300, 300, 300, 300)
	old := Summarize(isa, clouds(1, width, 500, 500, 500), 4).discriminant(isa, blankHead(4, width))
	few := Summarize(isa, clouds(2, width, 6, 6, 6), 4)
	merged := few.Merge(isa, Summarize(isa, clouds(3, width, 0, 0, 0, 5), 4), 1)
	alone, leaning := merged.discriminant(isa, old).recalls(isa, test), merged.Solve(isa, old, few).recalls(isa, test)
	require.Greater(t, floats.Sum(leaning[:3])/3, floats.Sum(alone[:3])/3+0.05, "%.2f %.2f", alone, leaning)
	require.Greater(t, leaning[3], alone[3]-0.1)
}

func TestOneSampleTakesLittleOfAClassNearby(t *testing.T) {
	const width = 100
	isa, test := kernels(t), clouds(3, width, 300, 300)
	earlier := Summarize(isa, clouds(1, width, 200, 200), 3)
	old := earlier.discriminant(isa, blankHead(3, width))
	near := clouds(2, width, 1)
	near.Classes[0] = 2
	head := earlier.Merge(isa, Summarize(isa, near, 3), 1).Solve(isa, old, earlier)
	require.Greater(t, head.recalls(isa, test)[0], 0.9)
	require.Equal(t, 1.0, head.recalls(isa, near)[2])
}

func TestAClassWithoutStatisticsKeepsItsPlace(t *testing.T) {
	const width = 20
	isa := kernels(t)
	all := Summarize(isa, clouds(1, width, 100, 100, 2), 4)
	head, stored := all.Solve(isa, blankHead(4, width), all), all.Anonymous()
	merged := stored.Merge(isa, Summarize(isa, clouds(2, width, 0, 0, 0, 100), 4), 1)
	test := clouds(3, width, 200, 200, 200)
	was, is := head.recalls(isa, test), merged.Solve(isa, head, stored).recalls(isa, test)
	require.Greater(t, was[2], 0.9)
	require.InDeltaSlice(t, was, is, 0.1)
}

func TestImprintingKeepsTheOldRowsAndConcedesAThird(t *testing.T) {
	const width = 40
	isa := kernels(t)
	s := Summarize(isa, clouds(1, width, 100, 100, 100), 4)
	old := s.Solve(isa, blankHead(4, width), s)
	unrelated := clouds(2, width, 50, 50, 50).Features
	head := Imprint(isa, old, clouds(3, width, 0, 0, 0, 300), unrelated)
	require.Equal(t, old.Filter.Values[:3*width], head.Filter.Values[:3*width])
	require.Equal(t, old.Bias[:3], head.Bias[:3])
	require.InDelta(t, 1-conceded, head.recalls(isa, clouds(4, width, 0, 0, 0, 1000))[3], 0.07)

	one := clouds(5, width, 0, 0, 0, 1)
	require.Equal(t, 1.0, Imprint(isa, old, one, unrelated).recalls(isa, one)[3])
}

func TestStoredStatistics(t *testing.T) {
	const width = 64
	s := Summarize(kernels(t), clouds(1, width, 60, 60, 0), 3).WithErrorRate(0.25)
	stored := s.Encode(AnyRoom)
	read, err := Decode(stored, 3, width)
	require.NoError(t, err)
	require.Equal(t, stored, read.Encode(AnyRoom))
	require.InDeltaSlice(t, s.classes[1].mean, read.classes[1].mean, 1e-3)
	require.InEpsilonSlice(t, s.squares, read.squares, 1e-3)

	small := s.Encode(1000)
	require.LessOrEqual(t, len(small), 1000)
	fewer, err := Decode(small, 3, width)
	require.NoError(t, err)
	require.Equal(t, read.directions.Values[:8*width], fewer.directions.Values, "the strongest are kept")

	_, err = Decode(stored, 4, width)
	require.ErrorContains(t, err, "of 3 classes and 64 features")
	_, err = Decode(slices.Concat([]byte{2}, stored[1:]), 3, width)
	require.ErrorContains(t, err, "version 2")
	for _, damaged := range [][]byte{stored[:10], stored[:len(stored)-1], append(stored, 0)} {
		_, err = Decode(damaged, 3, width)
		require.ErrorIs(t, err, errDamaged)
	}
}

// Files hold this form, so the test must never change.
func TestVersion1OfTheStoredForm(t *testing.T) {
	one, two := []byte{0, 0, 0x80, 0x3f}, []byte{0, 0, 0, 0x40}
	four := []byte{0, 0, 0x80, 0x40}
	s, err := Decode(slices.Concat(
		[]byte{1, 0, 0, 0, 2, 0, 0, 0, 3, 0, 0, 0, 1, 0, 0, 0}, four, []byte{0, 0, 0, 0x3f},
		one, []byte{3, 0, 5, 0},
		four, one, two, []byte{1, 0, 0xff, 0xff},
		make([]byte, 8),
		two, four, one, []byte{0, 1, 7, 0},
		two, []byte{1, 0xfe},
	), 3, 2)
	require.NoError(t, err)
	require.Equal(t, &Statistics{
		classes: []class{
			{count: 4, spread: 1, mean: []float64{2, -2}}, {}, {count: 2, spread: 4, mean: []float64{256, 7}},
		},
		squares: []float64{9, 25}, freedom: 4, errorRate: 0.5,
		directions: Matrix{Width: 2, Values: []float32{2, -4}},
	}, s)
}

func FuzzDecode(f *testing.F) {
	isa := kernels(f)
	f.Add(Summarize(isa, clouds(1, 4, 9, 9, 0), 3).Encode(AnyRoom))
	f.Fuzz(func(t *testing.T, data []byte) {
		s, err := Decode(data, 3, 4)
		if err != nil {
			return
		}
		head := s.Merge(isa, Summarize(isa, clouds(2, 4, 0, 3, 3), 3), 1).Solve(isa, blankHead(3, 4), s)
		require.Len(t, s.Draw(isa, head, s.known()).Classes, StandIns)
	})
}
