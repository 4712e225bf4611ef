package tests

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/hone/hone"
	"github.com/hone/hone/internal/modeltest"
	"github.com/hone/hone/tflite"
)

func stripeBatch(count int) (inputs, targets [][]float32) {
	x, y := stripeArrays(count)
	return [][]float32{x.Floats}, [][]float32{floats(y.Ints)}
}

func trainedNames(trainer *hone.Trainer) (names []string) {
	for _, weight := range trainer.Weights() {
		if weight.Trains {
			names = append(names, weight.Name)
		}
	}
	return names
}

// circlePlus is stripes, whose operators are two convolutions, a mean, the head and a softmax, with settings.
func circlePlus(t *testing.T, settings tflite.Training) []byte {
	return must(must(tflite.Parse(stripes().Bytes(t)))(t).Save(tflite.Changes{Format: tflite.Circle, Training: &settings}))(t)
}

func TestSelectionByOperator(t *testing.T) {
	file := stripes().Bytes(t)
	for train, want := range map[string][]string{
		"last-ops:1": nil,
		"last-ops:3": {"head", "head bias"},
		"ops:0,2-3":  {"first", "first bias", "head", "head bias"},
	} {
		require.Equal(t, want, trainedNames(newTrainer(t, file, hone.Config{Train: train})), train)
	}
	for _, train := range []string{"last-ops:6", "last-ops:-1", "ops:5", "ops:", "ops:3-1", "ops:-1", "ops:1,,2"} {
		_, err := hone.NewTrainer(must(hone.OpenBytes(file))(t), hone.Config{Train: train})
		require.ErrorIs(t, err, hone.ErrConfig, train)
	}

	// A filter belongs to the layer that uses it, and not to the operator that prepares it.
	m := &modeltest.Model{}
	filter := m.Op("TRANSPOSE", nil, m.Constant("w", []int{2, 2}, 1, 2, 3, 4), m.Ints([]int{2}, 1, 0))
	m.Output(m.Op("FULLY_CONNECTED", nil, m.Input("x", 1, 2), filter))
	require.Equal(t, []string{"w"}, trainedNames(newTrainer(t, m.Bytes(t), hone.Config{Train: "last-ops:1"})))
}

func TestCirclePlusSettingsAreDefaults(t *testing.T) {
	file := circlePlus(t, tflite.Training{Optimizer: "sgd", LearningRate: 0.003, Loss: "mse", Reduction: "sum", Epochs: 2, BatchSize: 5, Operators: []int{3, 0}})
	var notes []string
	c := newTrainer(t, file, hone.Config{BatchSize: 3, Note: func(text string) { notes = append(notes, text) }}).Config()
	require.Equal(t, []any{hone.SGD, 0.003, hone.MSE, hone.Sum, 2, 3, "ops:0,3"}, []any{c.Optimizer, c.LearningRate, c.Loss, c.Reduction, c.Epochs, c.BatchSize, c.Train})
	require.Equal(t, []string{"using the model's own training settings: optimizer sgd, learning rate 0.003, loss mse, reduction sum, epochs 2, train ops:0,3"}, notes)

	plain := newTrainer(t, stripes().Bytes(t), hone.Config{}).Config()
	c = newTrainer(t, file, hone.Config{Optimizer: hone.AutoOptimizer}).Config()
	require.Equal(t, plain.LearningRate, c.LearningRate)
	c = newTrainer(t, circlePlus(t, tflite.Training{Optimizer: "adam", Loss: "cce", Reduction: "mean"}), hone.Config{}).Config()
	require.Equal(t, []any{plain.Epochs, plain.BatchSize, "all"}, []any{c.Epochs, c.BatchSize, c.Train})
}

func TestCirclePlusSetsAdamsConstants(t *testing.T) {
	// With no memory and a huge epsilon, Adam is SGD at its rate over epsilon.
	settings := tflite.Training{Optimizer: "adam", Loss: "cce", Reduction: "mean", LearningRate: 1e5, Beta1: 1e-9, Beta2: 1e-9, Epsilon: 1e6}
	adam := newTrainer(t, circlePlus(t, settings), hone.Config{})
	sgd := newTrainer(t, stripes().Bytes(t), hone.Config{Optimizer: hone.SGD, LearningRate: 0.1})
	for range 3 {
		require.InEpsilon(t, must(sgd.Step(stripeBatch(6)))(t), must(adam.Step(stripeBatch(6)))(t), 1e-5)
	}
	settings.Beta2 = 1
	_, err := hone.NewTrainer(must(hone.OpenBytes(circlePlus(t, settings)))(t), hone.Config{})
	require.ErrorContains(t, err, "betas")
}

func TestSavingAsCirclePlus(t *testing.T) {
	path := filepath.Join(t.TempDir(), "plus.circle")
	config := hone.Config{Optimizer: hone.Adam, Train: "last:2", Epochs: 3}
	require.NoError(t, newTrainer(t, stripes().Bytes(t), config).SaveAs(path, hone.CirclePlus))
	require.Equal(t, &tflite.Training{Optimizer: "adam", LearningRate: 1e-3, Loss: "cce", Reduction: "mean", Epochs: 3, BatchSize: 16, Operators: []int{1, 2, 3, 4}},
		must(hone.Open(path))(t).Summary().Training)
	for want, config := range map[string]hone.Config{
		`"auto"`: {}, `"bias"`: {Optimizer: hone.SGD, Train: "bias"}, `"mae"`: {Optimizer: hone.SGD, Loss: hone.MAE}, "momentum": {Optimizer: hone.SGD, Momentum: 0.9},
	} {
		require.ErrorContains(t, newTrainer(t, stripes().Bytes(t), config).CheckSave(path, hone.CirclePlus), want)
	}
}

func TestStepsWithAndWithoutAnUpdate(t *testing.T) {
	mean := newTrainer(t, stripes().Bytes(t), hone.Config{Optimizer: hone.SGD, LearningRate: 0.06})
	sum := newTrainer(t, stripes().Bytes(t), hone.Config{Optimizer: hone.SGD, LearningRate: 0.01, Reduction: hone.Sum, KeepOutputs: true})
	inputs, targets := stripeBatch(6)
	for range 3 {
		outputs, loss := widen(must(sum.Predict(inputs))(t)[0]), 6*must(mean.Step(inputs, targets))(t)
		for _, step := range []func(inputs, targets [][]float32) (float64, error){sum.EvalStep, sum.Step} {
			must(sum.EvalStep(stripeBatch(2)))(t)
			require.InEpsilon(t, loss, must(step(inputs, targets))(t), 1e-5)
			requireClose(t, outputs, sum.StepOutputs()[0], 1e-5, "outputs")
		}
	}
	require.Nil(t, mean.StepOutputs())
}

func TestThePathChoosesTheFormat(t *testing.T) {
	dir := t.TempDir()
	trainer := newTrainer(t, stripes().Bytes(t), hone.Config{Optimizer: hone.SGD})
	inputs, targets := stripeBatch(3)
	must(trainer.Step(inputs, targets))(t)
	want := must(trainer.Predict(inputs))(t)
	for _, c := range []struct {
		name   string
		format tflite.Format
	}{{"a.circle", tflite.Circle}, {"b", tflite.Circle}, {"c.TFLITE", tflite.TFLite}, {"d/", tflite.TFLite}, {"e", tflite.TFLite}} {
		require.NoError(t, trainer.Save(dir+"/"+c.name))
		model := must(hone.Open(dir + "/" + c.name))(t)
		require.Equal(t, c.format, model.Summary().Format, c.name)
		require.NoError(t, trainer.Close())
		trainer = must(hone.NewTrainer(model, hone.Config{}))(t)
		requireClose(t, widen(want[0]), must(trainer.Predict(inputs))(t)[0], 1e-6, c.name)
	}
	require.NoError(t, trainer.Close())
	require.FileExists(t, dir+"/e/model.tflite")
	require.JSONEq(t, `{"major-version": "1", "minor-version": "3", "patch-version": "0", "models": ["model.tflite"],
		"model-types": ["tflite"], "pkg-inputs": ["0:0:0"], "pkg-outputs": ["0:0:0"]}`, string(must(os.ReadFile(dir+"/e/metadata/MANIFEST"))(t)))

	m, _ := circleCases()["rms"].build()
	trainer = newTrainer(t, m.Bytes(t), hone.Config{})
	require.ErrorContains(t, trainer.CheckSave(dir+"/f.tflite", hone.AutoFormat), "cannot hold the operator RMS_NORM")
	require.ErrorContains(t, trainer.Save(dir+"/f.tflite"), "cannot hold the operator RMS_NORM")
	require.NoFileExists(t, dir+"/f.tflite")
}

func writeTree(t *testing.T, files map[string]string) string {
	dir := t.TempDir()
	for name, content := range files {
		require.NoError(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o700))
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600))
	}
	return dir
}

func TestPackagesKeepTheirOtherFiles(t *testing.T) {
	others := map[string]string{
		"metadata/MANIFEST":   "\ufeff" + `{"models": ["./nets/first.bin", "second.tvn"], "model-types": ["circle", "tvn"], "configs": ["config.cfg"],} // note`,
		"metadata/config.cfg": "BACKENDS=cpu\n", "second.tvn": "second", "custom_op/op.so": "code",
	}
	files := maps.Clone(others)
	files["nets/first.bin"] = string(stripes().Bytes(t))
	source := writeTree(t, files)
	linked := t.TempDir()
	for name, target := range map[string]string{"a link to nothing": "absent", "a link to a copy": linked} {
		if err := os.Symlink(target, filepath.Join(source, name)); err != nil {
			t.Log(err) // Windows may forbid it
		}
	}
	trainer := must(hone.NewTrainer(must(hone.Open(source))(t), hone.Config{Optimizer: hone.SGD}))(t)
	must(trainer.Step(stripeBatch(3)))(t)
	for _, dir := range []string{linked, source + "/inner", source + "/inner", source} {
		require.NoError(t, trainer.Save(dir))
		for name, content := range others {
			require.Equal(t, content, string(must(os.ReadFile(filepath.Join(dir, name)))(t)))
		}
		require.Equal(t, tflite.Circle, must(hone.Open(dir))(t).Summary().Format) // as the manifest says
		saved := newTrainer(t, must(os.ReadFile(dir+"/nets/first.bin"))(t), hone.Config{})
		require.Equal(t, must(trainer.Weight("head"))(t), must(saved.Weight("head"))(t))
	}
	require.NoDirExists(t, source+"/inner/inner")
	require.ErrorContains(t, trainer.Save(writeTree(t, map[string]string{"letter.txt": ""})), "other things")
	require.NoError(t, trainer.Close())
}

func TestBadPackages(t *testing.T) {
	for want, manifest := range map[string]string{
		"unexpected EOF": `{`,
		`lacks "models"`: `{"models": []}`,
		"lies outside":   `{"models": ["../m.circle"], "model-types": ["circle"]}`,
		`type "tvn"`:     `{"models": ["m.tvn"], "model-types": ["tvn"]}`,
		"m.circle":       `{"models": ["m.circle"], "model-types": ["circle"]}`,
	} {
		_, err := hone.Open(writeTree(t, map[string]string{"metadata/MANIFEST": manifest}))
		require.ErrorContains(t, err, want)
	}
	_, err := hone.Open(t.TempDir())
	require.ErrorContains(t, err, "metadata/MANIFEST")
	_, err = hone.OpenBytes([]byte("PK\x03\x04\x14\x00\x00\x00"))
	require.ErrorContains(t, err, "unpack it first")
}

func TestRealCircleFiles(t *testing.T) {
	paths := must(filepath.Glob(modeltest.Shared(t, "models", "*.circle")))(t)
	require.NotEmpty(t, paths)
	for _, path := range paths {
		model := must(hone.Open(path))(t)
		trainer, err := hone.NewTrainer(model, hone.Config{})
		switch filepath.Base(path) {
		case "vscode_wiki40b.circle":
			require.ErrorContains(t, err, "FlexSentencepieceTokenizeOp")
			continue
		case "one_sample_tparam.circle":
			require.Equal(t, &tflite.Training{Optimizer: "sgd", LearningRate: 0.001, Loss: "cce", Reduction: "mean", Epochs: 2, BatchSize: 64}, model.Summary().Training)
		}
		require.NoError(t, err, path)
		var inputs [][]float32
		for _, input := range trainer.Inputs() {
			inputs = append(inputs, slices.Repeat([]float32{1}, input.Size()))
		}
		_, err = trainer.Predict(inputs)
		require.NoError(t, err, path)
		require.NoError(t, trainer.Close())
	}
}
