package tests

import (
	"os"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/hone/hone"
	"github.com/hone/hone/dataset"
	"github.com/hone/hone/internal/modeltest"
	"github.com/hone/hone/tensor"
	"github.com/hone/hone/tflite/metadata"
)

func eagerContext(t *testing.T) *tensor.Context {
	c := must(tensor.NewContext(tensor.Options{}))(t)
	t.Cleanup(func() { require.NoError(t, c.Close()) })
	return c
}

func trainerOf(t *testing.T, model *hone.Model, config hone.Config) *hone.Trainer {
	trainer := must(hone.NewTrainer(model, config))(t)
	t.Cleanup(func() { require.NoError(t, trainer.Close()) })
	return trainer
}

// embed takes rows of 6 features to rows of 4.
func embed(c *tensor.Context, x, first, second *tensor.Tensor, dropout float32) *tensor.Tensor {
	return c.Linear(c.Dropout(c.Tanh(c.Linear(x, first, nil)), dropout), second, nil)
}

var firstFilter, secondFilter = newNet(1).uniform(20*6, -0.5, 0.5), newNet(2).uniform(4*20, -0.5, 0.5)

func embedder(t *testing.T, dropout float32) *hone.Model {
	return must(hone.NewModel(must(eagerContext(t).Trace(func(c *tensor.Context, x *tensor.Tensor) *tensor.Tensor {
		return embed(c, x, c.Parameter("first", tensor.From(c, firstFilter, 20, 6)), c.Parameter("second", tensor.From(c, secondFilter, 4, 20)), dropout)
	}, 1, 6))(t)))(t)
}

func logCosh(c *tensor.Context, output, target *tensor.Tensor) *tensor.Tensor {
	diff := c.Subtract(output, target)
	return c.Log(c.Add(c.Exp(diff), c.Exp(c.MulScalar(diff, -1))))
}

// contrastive takes outputs [n, 4] and labels [n, 1].
func contrastive(c *tensor.Context, outputs, labels *tensor.Tensor) *tensor.Tensor {
	alike := c.LT(c.Abs(c.Subtract(labels, c.Transpose(labels))), 0.5)
	return c.MulScalar(c.Multiply(alike, c.LogSoftmax(c.MatMul(outputs, c.Transpose(outputs)), 1)), -1)
}

var byLabel = hone.CustomLoss{Func: contrastive, TargetShape: []int{1, 1}, OverBatch: true}

// descend is a step of SGD at the rate 1, so that the weights move by their gradients.
func descend(loss hone.CustomLoss, batch, threads int) hone.Config {
	return hone.Config{Optimizer: hone.SGD, LearningRate: 1, CustomLoss: loss, BatchSize: batch, Threads: threads}
}

func TestCustomLossesGiveTheGradientsOfTheWholeBatch(t *testing.T) {
	const samples = 37
	c, x, labels := eagerContext(t), newNet(3).uniform(samples*6, -1, 1), make([]float32, samples)
	for i := range labels {
		labels[i] = float32(i % 9) // more classes than the output is wide
	}
	vectors := newNet(4).uniform(samples*4, -1, 1)
	for name, test := range map[string]struct {
		loss    hone.CustomLoss
		targets []float32
	}{
		"of a sample":            {hone.CustomLoss{Func: logCosh}, vectors},
		"of a sample, one value": {hone.CustomLoss{Func: logCosh, TargetShape: []int{1}}, labels},
		"the same over a batch":  {hone.CustomLoss{Func: logCosh, OverBatch: true}, vectors},
		"contrastive":            {byLabel, labels},
	} {
		t.Run(name, func(t *testing.T) {
			loss, gradients := c.Gradients(func(c *tensor.Context, in ...*tensor.Tensor) *tensor.Tensor {
				targets := tensor.From(c, test.targets, samples, len(test.targets)/samples)
				return c.Mean(test.loss.Func(c, embed(c, tensor.From(c, x, samples, 6), in[0], in[1], 0), targets))
			}, tensor.From(c, firstFilter, 20, 6), tensor.From(c, secondFilter, 4, 20))
			want := must(tensor.Values[float32](c, loss))(t)[0]
			moved := must(tensor.Values[float32](c, c.Subtract(tensor.From(c, firstFilter, 20, 6), gradients[0])))(t)
			// The batch size that a trainer is made for bounds its micro-batch.
			for _, config := range []hone.Config{descend(test.loss, 1, 1), descend(test.loss, 8, 2), descend(test.loss, samples, 1)} {
				trainer := trainerOf(t, embedder(t, 0), config)
				require.InEpsilon(t, want, must(trainer.EvalStep([][]float32{x}, [][]float32{test.targets}))(t), 1e-5)
				require.InEpsilon(t, want, must(trainer.Step([][]float32{x}, [][]float32{test.targets}))(t), 1e-5)
				require.InDeltaSlice(t, moved, must(trainer.Weight("first"))(t), 1e-6)
				var err error
				inputs, targets := [][]float32{x}, [][]float32{test.targets}
				require.Zero(t, testing.AllocsPerRun(2, func() { _, err = trainer.Step(inputs, targets) }))
				require.NoError(t, err)
			}
		})
	}
}

func TestAReplayHasTheSameDropout(t *testing.T) {
	x, y := [][]float32{newNet(3).uniform(10*6, -1, 1)}, [][]float32{newNet(4).uniform(10*4, -1, 1)}
	after := func(overBatch bool, batch int, seed uint64) []float32 {
		config := descend(hone.CustomLoss{Func: logCosh, OverBatch: overBatch}, batch, 1)
		config.Seed = seed
		trainer := trainerOf(t, embedder(t, 0.5), config)
		must(trainer.Step(x, y))(t)
		return must(trainer.Weight("first"))(t)
	}
	require.InDeltaSlice(t, after(false, 10, 0), after(true, 3, 0), 1e-6)
	require.NotEqual(t, after(false, 10, 0), after(false, 10, 1))
}

func TestFitTakesCustomLosses(t *testing.T) {
	x, y := stripeArrays(100)
	focal := hone.CustomLoss{Func: func(c *tensor.Context, p, wanted *tensor.Tensor) *tensor.Tensor {
		right := c.Sum(c.Multiply(p, wanted))
		return c.Multiply(c.SubScalar(right, 1), c.Log(right))
	}}
	for _, optimizer := range []hone.Optimizer{hone.Adam, hone.AutoOptimizer} {
		_, history := fit(t, stripes().Bytes(t), hone.Config{Optimizer: optimizer, LearningRate: 0.01, CustomLoss: focal}, arrays(t, x, y))
		require.Greater(t, history.Saved.Accuracy, 0.85, optimizer)

		_, history = fit(t, stripes().Bytes(t), hone.Config{Optimizer: optimizer, LearningRate: 0.01, CustomLoss: byLabel}, arrays(t, x, y))
		require.Less(t, history.Saved.Loss, history.Epochs[0].Validation.Loss, optimizer)
	}
}

func TestBadCustomLossesAreNamed(t *testing.T) {
	type T = tensor.Tensor
	for want, loss := range map[string]hone.CustomLoss{
		"the custom loss: MatMul of [1,4], [1,4]": {Func: (*tensor.Context).MatMul},
		"the custom loss: MatMul of [2,4], [2,4]": {Func: (*tensor.Context).MatMul, OverBatch: true},
		"a tensor is missing":                     {Func: func(*tensor.Context, *T, *T) *T { return nil }},
		"no gradient leads":                       {Func: func(_ *tensor.Context, _, target *T) *T { return target }},
		"it has a parameter": {Func: func(c *tensor.Context, output, _ *T) *T {
			return c.Multiply(output, c.Parameter("scale", c.Ones(tensor.Float32)))
		}},
		"are not the targets of 2 samples": {Func: logCosh, TargetShape: []int{3}},
		"bad setting: the target shape":    {Func: logCosh, TargetShape: []int{-4}},
		"bad setting: the custom loss has": {OverBatch: true},
	} {
		trainer, err := hone.NewTrainer(embedder(t, 0), hone.Config{CustomLoss: loss})
		if err == nil {
			_, err = trainer.Step([][]float32{make([]float32, 2*6)}, [][]float32{make([]float32, 2*4)})
			require.NoError(t, trainer.Close())
		}
		require.ErrorContains(t, err, want)
	}
}

// twoLayers is a head for features of any shape.
func twoLayers(classes int) tensor.Func {
	return func(c *tensor.Context, x *tensor.Tensor) *tensor.Tensor {
		x = c.Reshape(x, 1, -1)
		x = c.ReLU(c.Linear(x, c.Parameter("hidden", c.HeNormal(32, x.Dim(1))), c.Parameter("bias", c.Zeros(tensor.Float32, 32))))
		return c.Softmax(c.Linear(c.Dropout(x, 0.1), c.Parameter("scores", c.GlorotUniform(classes, 32)), nil), -1)
	}
}

func TestATracedHeadTakesTheOldOnesPlace(t *testing.T) {
	c, old := eagerContext(t), must(hone.OpenBytes(stripes().Bytes(t)))(t)
	trainer := trainerOf(t, must(old.WithHead(c, "", twoLayers(5)))(t), hone.Config{})
	var names []string
	for _, weight := range trainer.Weights() {
		names = append(names, weight.Name)
	}
	require.Equal(t, []string{"first", "first bias", "second", "second bias", "hidden", "bias", "scores"}, names)
	require.Equal(t, 5, trainer.Outputs()[0].Classes)

	onPixels := trainerOf(t, must(old.WithHead(c, "image", twoLayers(5)))(t), hone.Config{})
	require.Equal(t, hone.Weight{Name: "hidden", Shape: []int{32, 64}, Type: "float32", Trains: true}, onPixels.Weights()[0])

	_, err := old.WithHead(c, "nowhere", twoLayers(5))
	require.ErrorContains(t, err, "nowhere")
	_, err = old.WithHead(c, "first", twoLayers(5))
	require.ErrorContains(t, err, "real numbers that the model computes")
	_, err = old.WithHead(c, "", func(c *tensor.Context, x *tensor.Tensor) *tensor.Tensor { return c.MatMul(x, x) })
	require.ErrorContains(t, err, "the new head: MatMul of [1,16], [1,16]")
	_, err = old.WithHead(c, "", nil)
	require.ErrorContains(t, err, "no function")
	_, err = hone.NewModel(nil)
	require.Error(t, err)
}

func TestATracedHeadDropsTheOldLabels(t *testing.T) {
	model := must(must(hone.Open(realModel(t, "yamnet_meta")))(t).WithHead(eagerContext(t), "", twoLayers(3)))(t)
	info := must(metadata.Read(must(trainerOf(t, model, hone.Config{}).Bytes())(t)))(t)
	require.Empty(t, info.Outputs[0].Labels)
	require.Equal(t, must(metadata.Read(must(os.ReadFile(realModel(t, "yamnet_meta")))(t)))(t).Inputs, info.Inputs)
}

func TestLiteRTScoresTracedHeadsAsWeDo(t *testing.T) {
	s, test := newShell(t), modeltest.Shared(t, "data", "fashion", "test.npz")
	open := func(path string) dataset.Dataset { return must(dataset.OpenBytes(must(os.ReadFile(path))(t)))(t) }
	model := must(must(hone.Open(realModel(t, "resnet8_cifar_f32")))(t).WithHead(eagerContext(t), "", twoLayers(10)))(t)
	trainer := trainerOf(t, model, hone.Config{Optimizer: hone.Adam, LearningRate: 0.01, Train: "last:2"})
	must(trainer.Fit(t.Context(), open(modeltest.Shared(t, "data", "fashion", "train.npz"))))(t)
	require.NoError(t, trainer.Save(s.path("tuned.tflite")))
	python(t, "litert.py", s.path("tuned.tflite"), test, s.path("theirs.npz"))

	labels, hits := rows(t, test, "y"), 0.0
	for sample, scores := range rows(t, s.path("theirs.npz"), "y0") {
		if slices.Index(scores, slices.Max(scores)) == int(labels[sample][0]) {
			hits++
		}
	}
	ours := must(trainer.Evaluate(t.Context(), open(test)))(t).Accuracy
	t.Logf("accuracy %.4f, in LiteRT %.4f", ours, hits/float64(len(labels)))
	require.Greater(t, ours, 0.65)
	require.InDelta(t, ours, hits/float64(len(labels)), 0.0011)
}
