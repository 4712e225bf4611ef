package hone_test

import (
	"bytes"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/hone/hone"
	"github.com/hone/hone/dataset"
	"github.com/hone/hone/internal/honetest"
	"github.com/hone/hone/internal/modeltest"
	"github.com/hone/hone/ir/irtest"
	"github.com/hone/hone/tflite"
)

const blobWidth, blobFeatures = 8, 48

// blobModel is a perceptron with that many outputs. One is a sigmoid's.
func blobModel(t *testing.T, outputs int) []byte {
	m, random := &modeltest.Model{}, irtest.NewRandom(1)
	dense := func(name string, x, in, out int, options modeltest.Options) int {
		filter := m.Constant(name, []int{out, in}, random.Uniform(out*in, -0.3, 0.3)...)
		bias := m.Constant(name+" bias", []int{out}, make([]float32, out)...)
		return m.Op("FULLY_CONNECTED", options, x, filter, bias)
	}
	relu := modeltest.Options{"fused_activation": "RELU"}
	x := dense("first", m.Input("x", 1, blobWidth), blobWidth, 128, relu)
	x = dense("head", dense("second", x, 128, blobFeatures, relu), blobFeatures, outputs, nil)
	if outputs == 1 {
		m.Output(m.Op("LOGISTIC", nil, x))
	} else {
		m.Output(m.Op("SOFTMAX", modeltest.Options{"beta": 1}, x))
	}
	return m.Bytes(t)
}

// blobs returns counts samples of each class, which lie along the axis of its number.
func blobs(seed uint64, counts ...int) (x []float32, y []int) {
	random := irtest.NewRandom(seed)
	for class, count := range counts {
		for range count {
			sample := random.Uniform(blobWidth, -0.6, 0.6)
			sample[class] += 2
			x, y = append(x, sample...), append(y, class)
		}
	}
	return x, y
}

func blobData(t *testing.T, seed uint64, counts ...int) dataset.Dataset {
	x, y := blobs(seed, counts...)
	classes := dataset.Array{Name: "y", Shape: []int{len(y)}, Ints: y}
	return arrays(t, floatArray("x", []int{len(y), blobWidth}, x...), classes)
}

// blobRecall is the accuracy on new samples of one class.
func blobRecall(t *testing.T, trainer *hone.Trainer, class int) float64 {
	return must(trainer.Evaluate(t.Context(), blobData(t, 99, append(make([]int, class), 100)...)))(t).Accuracy
}

// threeBlobs returns a model that hone has tuned on three classes.
func threeBlobs(t *testing.T, config hone.Config) []byte {
	trainer, _ := fit(t, blobModel(t, 3), config, blobData(t, 1, 60, 60, 60))
	return must(trainer.Bytes())(t)
}

func hasStatistics(file []byte) bool { return bytes.Contains(file, []byte("HONE_CLASS_STATISTICS")) }

func TestStatisticsKeepTheClassesThatDataLacks(t *testing.T) {
	tuned := threeBlobs(t, hone.Config{})
	for name, c := range map[string]struct {
		counts []int
		head   hone.Head
		absent int
	}{
		"a new class":                    {[]int{0, 0, 0, 40}, "", 3},
		"five of a new class":            {[]int{0, 0, 0, 5}, "", 3},
		"a few of each old class":        {[]int{5, 5, 5, 80}, hone.ExtendHead, 3},
		"more of some classes":           {[]int{40, 40}, "", 1},
		"a class with a stray sample":    {[]int{40, 40, 1}, "", 1},
		"two new classes and an old one": {[]int{0, 40, 0, 40, 40}, hone.ExtendHead, 2},
	} {
		t.Run(name, func(t *testing.T) {
			trainer, history := fit(t, tuned, hone.Config{Head: c.head}, blobData(t, 2, c.counts...))
			saved := must(trainer.Bytes())(t)
			require.True(t, hasStatistics(saved))
			for class := range max(len(c.counts), 3) {
				require.Greater(t, blobRecall(t, newTrainer(t, saved, hone.Config{}), class), 0.9, "class %d", class)
			}
			require.Equal(t, c.absent, history.Absent.Classes)
			require.True(t, history.Absent.Estimated)
			require.Less(t, history.Absent.Lost, 0.1)
			require.False(t, history.Improved())
		})
	}
}

func TestFewSamplesBesideANewClassAreProtectedAfterASmallRun(t *testing.T) {
	first, _ := fit(t, blobModel(t, 3), hone.Config{}, blobData(t, 1, 8, 8, 8))
	_, history := fit(t, must(first.Bytes())(t), hone.Config{Head: hone.ExtendHead}, blobData(t, 2, 5, 5, 5, 80))
	require.Equal(t, 3, history.Absent.Classes)
}

func TestTheEstimateShowsAClassThatIsOverrun(t *testing.T) {
	x, _ := blobs(2, 60) // the first class again, under a new number
	again := dataset.Array{Name: "y", Shape: []int{60}, Ints: slices.Repeat([]int{3}, 60)}
	data := arrays(t, floatArray("x", []int{60, blobWidth}, x...), again)
	trainer, history := fit(t, threeBlobs(t, hone.Config{}), hone.Config{}, data)
	lost := (1 - blobRecall(t, trainer, 0)) / 3
	require.Greater(t, lost, 0.1)
	require.InDelta(t, lost, history.Absent.Lost, 0.08)
}

func TestValidationOfAllClassesCanShowAnImprovement(t *testing.T) {
	config := hone.Config{Validation: blobData(t, 3, 20, 20, 20, 20)}
	_, history := fit(t, threeBlobs(t, hone.Config{}), config, blobData(t, 2, 0, 0, 0, 40))
	require.True(t, history.Absent.Validated)
	require.True(t, history.Improved())
}

func TestStatisticsFollowTheWeights(t *testing.T) {
	tuned := threeBlobs(t, hone.Config{})
	require.True(t, hasStatistics(tuned))
	require.True(t, bytes.Equal(tuned, must(newTrainer(t, tuned, hone.Config{}).Bytes())(t)))
	require.LessOrEqual(t, len(tuned), len(blobModel(t, 3))*11/10)
	require.False(t, hasStatistics(threeBlobs(t, hone.Config{NoStatistics: true})))
	require.False(t, hasStatistics(must(newTrainer(t, tuned, hone.Config{NoStatistics: true}).Bytes())(t)))

	unprotected, history := fit(t, tuned, hone.Config{Protect: hone.Off}, blobData(t, 2, 40, 40))
	require.False(t, hasStatistics(must(unprotected.Bytes())(t)))
	require.Equal(t, hone.Absent{Classes: 1}, history.Absent)

	written := newTrainer(t, tuned, hone.Config{})
	require.NoError(t, written.SetWeight("first bias", slices.Repeat([]float32{1}, 128)))
	require.False(t, hasStatistics(must(written.Bytes())(t)))

	// After all layers have trained again, the statistics are of the new features.
	retrained, _ := fit(t, tuned, hone.Config{Optimizer: hone.Adam, LearningRate: 0.03}, blobData(t, 2, 60, 60, 60))
	extended, _ := fit(t, must(retrained.Bytes())(t), hone.Config{}, blobData(t, 3, 0, 0, 0, 40))
	for class := range 3 {
		require.Greater(t, blobRecall(t, extended, class), 0.9)
	}

	path := filepath.Join(t.TempDir(), "model.h")
	require.NoError(t, newTrainer(t, tuned, hone.Config{}).Save(path))
	require.False(t, hasStatistics(must(trainerOf(t, must(hone.Open(path))(t), hone.Config{}).Bytes())(t)))
}

func TestDamagedStatisticsAreLeftAside(t *testing.T) {
	tuned := threeBlobs(t, hone.Config{})
	header := []byte{1, 0, 0, 0, blobFeatures, 0, 0, 0, 3, 0, 0, 0}
	tuned[bytes.Index(tuned, header)] = 9
	var notes strings.Builder
	newTrainer(t, tuned, hone.Config{Note: func(note string) { notes.WriteString(note) }})
	require.Contains(t, notes.String(), "class statistics are not used: they have version 9")
}

func TestStatisticsOfOtherWeightsAreLeftAside(t *testing.T) {
	tuned := must(tflite.Parse(threeBlobs(t, hone.Config{})))(t)
	notesOf := func(changes tflite.Changes) string {
		var notes strings.Builder
		newTrainer(t, must(tuned.Save(changes))(t), hone.Config{Note: func(note string) { notes.WriteString(note) }})
		return notes.String()
	}
	require.Empty(t, notesOf(tflite.Changes{Format: tflite.Circle}))
	trained := tflite.Changes{Values: map[string][]float32{"first bias": make([]float32, 128)}}
	require.Contains(t, notesOf(trained), "class statistics are not used: another program has changed the weights")
}

func TestFalseAlarmsNeedStatistics(t *testing.T) {
	// The third blob is unlike what the model has heard, and half like its word.
	x, _ := blobs(2, 0, 0, 8)
	for i := 1; i < len(x); i += blobWidth {
		x[i] += 1.5
	}
	alarms := arrays(t, floatArray("x", []int{8, blobWidth}, x...), floatArray("y", []int{8}, make([]float32, 8)...))
	for _, leftOut := range []bool{false, true} {
		first, _ := fit(t, blobModel(t, 1), hone.Config{NoStatistics: leftOut}, blobData(t, 1, 60, 60))
		trainer := newTrainer(t, must(first.Bytes())(t), hone.Config{})
		before := must(trainer.Evaluate(t.Context(), alarms))(t)
		require.Zero(t, before.Accuracy)
		_, err := trainer.Fit(t.Context(), alarms)
		if leftOut {
			require.ErrorContains(t, err, "no class statistics")
			require.ErrorContains(t, err, "threshold")
			continue
		}
		require.NoError(t, err)
		require.Less(t, must(trainer.Evaluate(t.Context(), alarms))(t).Loss, before.Loss/3)
		require.Greater(t, min(blobRecall(t, trainer, 0), blobRecall(t, trainer, 1)), 0.9)
	}
}

func stepEach(t *testing.T, trainer *hone.Trainer, x []float32, y []int) {
	for i, class := range y {
		must(trainer.Step([][]float32{x[i*blobWidth:][:blobWidth]}, [][]float32{{float32(class)}}))(t)
	}
}

func TestStepsOfANewClassKeepTheOldOnes(t *testing.T) {
	honetest.SkipIfShort(t)
	config := hone.Config{Classes: []string{"0", "1", "2", "3"}, Head: hone.ExtendHead}
	// The longest run overflows the replay buffer.
	for _, c := range []struct {
		steps   int
		leftOut bool
		recall  float64
	}{{5, false, 0.9}, {1100, false, 0.9}, {40, true, 0.5}} {
		tuned := threeBlobs(t, hone.Config{NoStatistics: c.leftOut})
		trainer := newTrainer(t, tuned, config)
		x, y := blobs(2, 0, 0, 0, c.steps)
		stepEach(t, trainer, x, y)
		require.Equal(t, c.steps, trainer.Steps())
		for class := range 3 {
			require.Greater(t, blobRecall(t, trainer, class), 0.9, "%+v", c)
		}
		require.Greater(t, blobRecall(t, trainer, 3), c.recall, "%+v", c)
		require.Equal(t, !c.leftOut, hasStatistics(must(trainer.Bytes())(t)))

		// Once the old classes have samples too, all layers train.
		first := must(trainer.Weight("first"))(t)
		require.Equal(t, must(newTrainer(t, tuned, config).Weight("first"))(t), first)
		x, y = blobs(3, 40, 40, 40)
		stepEach(t, trainer, x, y)
		require.NotEqual(t, first, must(trainer.Weight("first"))(t))
		require.False(t, hasStatistics(must(trainer.Bytes())(t)))
	}
}

func TestANewClassThatHasLeftTheBufferIsProtected(t *testing.T) {
	honetest.SkipIfShort(t)
	config := hone.Config{Classes: []string{"0", "1", "2", "3"}, Head: hone.ExtendHead}
	trainer := newTrainer(t, threeBlobs(t, hone.Config{}), config)
	x, y := blobs(2, 0, 0, 0, 1024)
	stepEach(t, trainer, x, y)
	x, y = blobs(3, 200, 200, 200)
	stepEach(t, trainer, x, y)
	require.True(t, hasStatistics(must(trainer.Bytes())(t)))
	require.Greater(t, blobRecall(t, trainer, 3), 0.9)
}

func TestFitsAndStepsOfOneTrainerKeepEachOthersClasses(t *testing.T) {
	trainer, _ := fit(t, blobModel(t, 3), hone.Config{}, blobData(t, 1, 60, 60, 60))
	must(trainer.Fit(t.Context(), blobData(t, 2, 0, 0, 0, 40)))(t)
	// Batches of the second class, with soft labels.
	x, _ := blobs(3, 0, 80)
	for batch := range slices.Chunk(x, 8*blobWidth) {
		must(trainer.Step([][]float32{batch}, [][]float32{slices.Repeat([]float32{0.1, 0.7, 0.1, 0.1}, 8)}))(t)
	}
	path := filepath.Join(t.TempDir(), "steps")
	require.NoError(t, trainer.SaveCheckpoint(path))
	saved := must(trainer.Bytes())(t)
	require.NoError(t, trainer.LoadCheckpoint(path))
	require.True(t, bytes.Equal(saved, must(trainer.Bytes())(t)))

	must(trainer.Fit(t.Context(), blobData(t, 4, 0, 0, 0, 0, 40)))(t)
	reopened := newTrainer(t, must(trainer.Bytes())(t), hone.Config{})
	for class := range 5 {
		require.Greater(t, blobRecall(t, reopened, class), 0.9, "class %d", class)
	}
}

func TestProtectedStepsGoOnFromACheckpoint(t *testing.T) {
	honetest.SkipIfShort(t)
	x, y := blobs(2, 0, 0, 0, 30)
	for _, leftOut := range []bool{false, true} {
		tuned := threeBlobs(t, hone.Config{NoStatistics: leftOut})
		config := hone.Config{Classes: []string{"0", "1", "2", "3"}, Head: hone.ExtendHead}
		unbroken := newTrainer(t, tuned, config)
		stepEach(t, unbroken, x, y)

		config.Checkpoint = t.TempDir()
		first := newTrainer(t, tuned, config)
		stepEach(t, first, x, y[:20])
		halfway := must(first.Bytes())(t)
		require.NoError(t, first.Close())
		second := newTrainer(t, tuned, config)
		require.True(t, bytes.Equal(halfway, must(second.Bytes())(t)))
		stepEach(t, second, x[20*blobWidth:], y[20:])
		require.True(t, bytes.Equal(must(unbroken.Bytes())(t), must(second.Bytes())(t)))
	}
}

func TestTrainedAdaptersStayWhileClassesAreProtected(t *testing.T) {
	for name, teach := range map[string]func(*testing.T, *hone.Trainer){
		"Fit": func(t *testing.T, trainer *hone.Trainer) {
			history := must(trainer.Fit(t.Context(), blobData(t, 2, 40)))(t)
			require.True(t, history.Absent.Estimated)
		},
		"Step": func(t *testing.T, trainer *hone.Trainer) {
			x, _ := blobs(3, 80)
			for batch := range slices.Chunk(x, 8*blobWidth) {
				must(trainer.Step([][]float32{batch}, [][]float32{make([]float32, 8)}))(t)
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			trainer, _ := fit(t, blobModel(t, 3), hone.Config{Train: hone.LoRA(4)}, blobData(t, 1, 60, 60, 60))
			adapted := func() []float32 {
				return must(newTrainer(t, must(trainer.Bytes())(t), hone.Config{}).Weight("second"))(t)
			}
			before := adapted()
			require.NotEqual(t, must(newTrainer(t, blobModel(t, 3), hone.Config{}).Weight("second"))(t), before)
			teach(t, trainer)
			require.True(t, slices.Equal(before, adapted()))
			require.True(t, hasStatistics(must(trainer.Bytes())(t)))
			for class := range 3 {
				require.Greater(t, blobRecall(t, trainer, class), 0.9, "class %d", class)
			}
		})
	}
}
