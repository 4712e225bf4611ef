package hone_test

import (
	"bytes"
	"context"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/hone/hone"
	"github.com/hone/hone/dataset"
	"github.com/hone/hone/internal/modeltest"
	"github.com/hone/hone/ir/irtest"
)

// plannedEpochs returns the epochs that a Fit sets out to run.
func plannedEpochs(t *testing.T, file []byte, config hone.Config, data dataset.Dataset) (epochs int) {
	config.Progress = func(p hone.Progress) { epochs = p.Epochs }
	fit(t, file, config, data)
	return epochs
}

func TestLittleDataGetsMoreEpochsUnlessTheyAreGiven(t *testing.T) {
	file := line().Bytes(t)
	for _, c := range []struct {
		samples int
		config  hone.Config
		want    int
	}{
		{20, hone.Config{}, 60},
		{320, hone.Config{}, 20},
		{320, hone.Config{BatchSize: 8}, 10},
		{2000, hone.Config{}, 10},
		{20, hone.Config{Epochs: 10}, 10},
		{20, hone.Config{Optimizer: hone.Adam}, 10},
	} {
		random := irtest.NewRandom(1)
		x := floatArray("x", []int{c.samples, 2}, random.Uniform(2*c.samples, -1, 1)...)
		y := floatArray("y", []int{c.samples, 1}, random.Uniform(c.samples, -1, 1)...)
		c.config.NoValidation = true
		require.Equal(t, c.want, plannedEpochs(t, file, c.config, arrays(t, x, y)), c.samples)
	}
}

// manyClasses returns a linear model, and that many samples for each of its classes.
func manyClasses(t *testing.T, counts ...int) (*hone.Model, dataset.Dataset) {
	const width = 8
	random := irtest.NewRandom(2)
	m := &modeltest.Model{}
	head := m.Constant("head", []int{len(counts), width}, random.Uniform(len(counts)*width, -1, 1)...)
	m.Output(m.Op("FULLY_CONNECTED", nil, m.Input("x", 1, width), head))
	var labels []int
	for class, count := range counts {
		labels = append(labels, slices.Repeat([]int{class}, count)...)
	}
	x := floatArray("x", []int{len(labels), width}, random.Uniform(len(labels)*width, -1, 1)...)
	return openModel(t, m), arrays(t, x, dataset.Array{Name: "y", Shape: []int{len(labels)}, Ints: labels})
}

func TestNoneOfAFewSamplesIsHeldOut(t *testing.T) {
	tens := func(classes int) []int { return slices.Repeat([]int{10}, classes) }
	for name, c := range map[string]struct {
		counts []int
		config hone.Config
		held   int
	}{
		"ten a class":       {tens(3), hone.Config{}, 0},
		"200 in all":        {tens(20), hone.Config{}, 0},
		"201 in all":        {append(tens(20), 1), hone.Config{}, 20},
		"eleven of one":     {[]int{11, 5, 4}, hone.Config{}, 2},
		"a split":           {tens(3), hone.Config{ValidationSplit: 0.1}, 3},
		"patience":          {tens(3), hone.Config{Patience: 2}, 3},
		"a named optimizer": {tens(3), hone.Config{Optimizer: hone.Adam}, 3},
	} {
		t.Run(name, func(t *testing.T) {
			model, data := manyClasses(t, c.counts...)
			c.config.Epochs = 1
			got := tryFit(t, model, c.config, data)
			require.NoError(t, got.err)
			require.Equal(t, c.held, got.history.Saved.Samples)
			require.Equal(t, data.Len()-c.held, got.history.Epochs[0].Train.Samples)
			if c.held == 0 {
				require.Contains(t, got.notes, "the result is unchecked")
			} else {
				require.NotContains(t, got.notes, "unchecked")
			}
		})
	}
}

// nearlyRight returns a deep model with two outputs, and targets that lie just above its answers.
func nearlyRight(t *testing.T) (*hone.Model, dataset.Dataset) {
	const width, samples, shift = 32, 30, 0.002
	random := irtest.NewRandom(3)
	m := &modeltest.Model{}
	layer := func(x int, name string) int {
		filter := m.Constant(name, []int{width, width}, random.Uniform(width*width, -0.4, 0.4)...)
		bias := m.Constant(name+" bias", []int{width}, make([]float32, width)...)
		return m.Op("FULLY_CONNECTED", nil, x, filter, bias)
	}
	hidden := m.Input("x", 1, width)
	for _, name := range []string{"a", "b", "c"} {
		hidden = m.Op("RELU", nil, layer(hidden, name))
	}
	m.Output(layer(hidden, "left"), layer(hidden, "right"))

	shape := []int{samples, width}
	x := random.Uniform(samples*width, -1, 1)
	answers := must(newTrainer(t, m.Bytes(t), hone.Config{}).Predict([][]float32{x}))(t)
	for _, values := range answers {
		for i := range values {
			values[i] += shift
		}
	}
	left, right := floatArray("y0", shape, answers[0]...), floatArray("y1", shape, answers[1]...)
	return openModel(t, m), arrays(t, floatArray("x", shape, x...), left, right)
}

func TestAModelThatIsNearlyRightTakesShorterSteps(t *testing.T) {
	model, data := nearlyRight(t)
	got := tryFit(t, model, hone.Config{Epochs: 10}, data)
	require.NoError(t, got.err)
	require.Contains(t, got.notes, "a trial step overshot")
	require.Less(t, got.history.Saved.Loss, 0.5*got.history.Before.Loss)

	given := tryFit(t, model, hone.Config{Epochs: 10, LearningRate: 0.008}, data)
	require.NoError(t, given.err)
	require.NotContains(t, given.notes, "a trial step")
	require.False(t, given.history.Improved(), "the task is one on which the usual steps overshoot")
}

func TestWhatTheRecipeChoseForLittleDataOutlastsAStop(t *testing.T) {
	regression, numbers := nearlyRight(t)
	for name, c := range map[string]resumedFit{
		"shorter steps":    {regression, numbers, hone.Config{}, "a trial step"},
		"nothing held out": {stripesWithDropout(t), stripeData(t, 21), hone.Config{}, "unchecked"},
	} {
		t.Run(name, func(t *testing.T) {
			want := tryFit(t, c.model, c.config, c.data)
			require.Contains(t, want.notes, c.note)
			require.Greater(t, len(want.history.Epochs), 11)

			c.config.Checkpoint = t.TempDir()
			for _, reports := range []int{1, 40} {
				require.ErrorIs(t, tryFitUntil(t, c.model, c.config, c.data, reports).err, context.Canceled)
			}
			fewer := c.config
			fewer.Epochs = 11
			require.ErrorContains(t, tryFit(t, c.model, fewer, c.data).err, "this one has only 11")

			got := tryFit(t, c.model, c.config, c.data)
			require.Equal(t, want.history, got.history)
			require.True(t, bytes.Equal(want.saved, got.saved), "the models differ")
			require.True(t, tryFit(t, must(hone.OpenBytes(got.saved))(t), c.config, c.data).history.Unchanged)
		})
	}
}
