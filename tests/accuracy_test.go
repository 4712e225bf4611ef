package tests

import (
	"cmp"
	"flag"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/hone/hone"
	"github.com/hone/hone/dataset"
	"github.com/hone/hone/internal/modeltest"
)

var (
	seeds     = flag.Int("seeds", 1, "runs of each task of TestTheDefaultRecipeOnRealTasks")
	largeTask = flag.Bool("large", false, "add MobileNetV2 at 224x224, which takes half a minute a run")
)

func realTrainer(t *testing.T, name string, config hone.Config) *hone.Trainer {
	if testing.Short() {
		t.Skip("trains a real model")
	}
	return newTrainer(t, must(os.ReadFile(realModel(t, name)))(t), config)
}

func realData(t *testing.T, path string) dataset.Dataset {
	return openedData(t, modeltest.Shared(t, "data", path))
}

// inMemory returns the inputs and classes as the trainer's model takes them.
func inMemory(t *testing.T, trainer *hone.Trainer, data dataset.Dataset) (x dataset.Array, classes []float32) {
	if media, ok := data.(dataset.Media); ok {
		decoded := must(trainer.Decode(t.Context(), media))(t)
		defer func() { require.NoError(t, decoded.Close()) }()
		data = decoded
	}
	field := func(name string) int {
		return slices.IndexFunc(data.Fields(), func(f dataset.Field) bool { return f.Name == name })
	}
	input := trainer.Inputs()[0]
	x = dataset.Array{Name: "x", Shape: slices.Concat([]int{data.Len()}, input.Shape[1:]), Floats: make([]float32, data.Len()*input.Size())}
	classes = make([]float32, data.Len())
	for i := range classes {
		require.NoError(t, cmp.Or(data.Read(field("x"), i, x.Floats[i*input.Size():][:input.Size()]), data.Read(field("y"), i, classes[i:i+1])))
	}
	return x, classes
}

func bestOf(scores []float32) float32 { return float32(slices.Index(scores, slices.Max(scores))) }

func predictedClasses(t *testing.T, trainer *hone.Trainer, inputs []float32) (classes []float32) {
	for scores := range slices.Chunk(must(trainer.Predict([][]float32{inputs}))(t)[0], trainer.Outputs()[0].Size()) {
		classes = append(classes, bestOf(scores))
	}
	return classes
}

func agreement(a, b []float32) (share float64) {
	for i := range a {
		if a[i] == b[i] {
			share += 1 / float64(len(a))
		}
	}
	return share
}

func accuracyInLiteRT(t *testing.T, trainer *hone.Trainer, test dataset.Dataset) float64 {
	s := newShell(t)
	x, classes := inMemory(t, trainer, test)
	s.writeArrays("test.npz", x)
	require.NoError(t, trainer.Save(s.path("tuned.tflite")))
	python(t, "litert.py", s.path("tuned.tflite"), s.path("test.npz"), s.path("scores.npz"))
	var given []float32
	for _, scores := range rows(t, s.path("scores.npz"), "y0") {
		given = append(given, bestOf(scores))
	}
	return agreement(given, classes)
}

func TestTheDefaultRecipeOnRealTasks(t *testing.T) {
	type task struct {
		model, data, ending string
		config              hone.Config
		goal                float64
	}
	tasks := []task{
		{"mbv1_025_96_keras_f32", "flowers", "", hone.Config{InputRange: [2]float32{-1, 1}}, 0.74},
		{"mbv2_035_96_embedder", "flowers", "", hone.Config{InputRange: [2]float32{0, 1}}, 0.84},
		{"resnet8_cifar_f32", "fashion", ".npz", hone.Config{}, 0.83},
		{"kws_dscnn_dr", "spoken_digits", ".npz", hone.Config{Head: hone.ReplaceHead}, 0.97},
		{"vww_mbv1_f32", "flowers", "", hone.Config{InputRange: [2]float32{0, 1}}, 0.46},
	}
	if *largeTask {
		tasks = append(tasks, task{"mbv2_224_int8", "flowers", "", hone.Config{}, 0.88})
	}
	// One run is good to about this much, and rounding differs between kernel sets. The goals are for the mean of many.
	const spread = 0.03
	for _, task := range tasks {
		t.Run(task.model, func(t *testing.T) {
			var runs []float64
			mean := 0.0
			for task.config.Seed = range uint64(*seeds) {
				trainer := realTrainer(t, task.model, task.config)
				must(trainer.Fit(t.Context(), realData(t, filepath.Join(task.data, "train"+task.ending))))(t)
				runs = append(runs, accuracyInLiteRT(t, trainer, realData(t, filepath.Join(task.data, "test"+task.ending))))
				mean += runs[len(runs)-1] / float64(*seeds)
				require.NoError(t, trainer.Close())
			}
			t.Logf("mean %.3f, of %.3f", mean, runs)
			require.Greater(t, mean, task.goal-spread)
		})
	}
}

func TestSingleStepsOrderedByClassDoNotCollapse(t *testing.T) {
	accuracy := map[hone.Optimizer]float64{}
	for _, optimizer := range []hone.Optimizer{hone.AutoOptimizer, hone.Adam} {
		trainer := realTrainer(t, "resnet8_cifar_f32", hone.Config{Optimizer: optimizer})
		x, classes := inMemory(t, trainer, realData(t, "fashion/train.npz"))
		size := trainer.Inputs()[0].Size()
		for class := range 10 {
			for i := range classes {
				if int(classes[i]) == class {
					must(trainer.Step([][]float32{x.Floats[i*size:][:size]}, [][]float32{classes[i : i+1]}))(t)
				}
			}
		}
		require.Equal(t, 1000, trainer.Steps())
		accuracy[optimizer] = must(trainer.Evaluate(t.Context(), realData(t, "fashion/test.npz")))(t).Accuracy
	}
	t.Log(accuracy)
	require.Greater(t, accuracy[hone.AutoOptimizer], 0.75)
	require.Less(t, accuracy[hone.Adam], 0.3, "the task is one on which a model does collapse")
}

func TestANewClassLeavesTheOldOnes(t *testing.T) {
	const sunflowers, added = 3, 10
	config := hone.Config{InputRange: [2]float32{0, 255}, Head: hone.ExtendHead}
	original := realTrainer(t, "resnet8_cifar_f32", config)
	folder := t.TempDir()
	require.NoError(t, os.CopyFS(filepath.Join(folder, "sunflowers"), os.DirFS(modeltest.Shared(t, "data", "flowers", "train", "sunflowers"))))
	clothes, _ := inMemory(t, original, realData(t, "fashion/test.npz"))
	flowers, kinds := inMemory(t, original, realData(t, "flowers/test"))
	size := original.Inputs()[0].Size()
	first, count := slices.Index(kinds, sunflowers), 40
	own, others := flowers.Floats[first*size:][:count*size], slices.Concat(flowers.Floats[:first*size], flowers.Floats[(first+count)*size:])

	kept := map[hone.Switch]float64{}
	for _, config.Protect = range []hone.Switch{"", hone.Off} {
		trainer := realTrainer(t, "resnet8_cifar_f32", config)
		must(trainer.Fit(t.Context(), openedData(t, folder)))(t)
		recall := agreement(predictedClasses(t, trainer, own), slices.Repeat([]float32{added}, count))
		kept[config.Protect] = agreement(predictedClasses(t, trainer, clothes.Floats), predictedClasses(t, original, clothes.Floats))
		t.Logf("protection %q: finds %.2f of new sunflowers, and agrees with the original on %.2f of the clothes and %.2f of the other flowers",
			config.Protect, recall, kept[config.Protect], agreement(predictedClasses(t, trainer, others), predictedClasses(t, original, others)))
		require.Greater(t, recall, 0.65)
	}
	require.Greater(t, kept[""], 0.85)
	require.Less(t, kept[hone.Off], 0.3)
}
