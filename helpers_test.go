package hone_test

import (
	"context"
	"fmt"
	"math"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/hone/hone"
	"github.com/hone/hone/backend"
	"github.com/hone/hone/dataset"
	"github.com/hone/hone/internal/honetest"
	"github.com/hone/hone/internal/modeltest"
	"github.com/hone/hone/ir/irtest"
	"github.com/hone/hone/tensor"
)

// Short names for the shared helpers that most tests use.
var (
	newTrainer   = honetest.NewTrainer
	trainerOf    = honetest.TrainerOf
	stripes      = honetest.Stripes
	stripeArrays = honetest.StripeArrays
	stripeBatch  = honetest.StripeBatch
)

func must[T any](value T, err error) func(testing.TB) T { return honetest.Must(value, err) }

// requireClose compares within tolerance times the largest magnitude in want.
func requireClose[T float32 | float64](t *testing.T, want []T, got []float32, tolerance float64, what string) {
	t.Helper()
	require.NoError(t, irtest.Compare(want, got, tolerance), what)
}

func arrays(t *testing.T, list ...dataset.Array) dataset.Dataset {
	t.Helper()
	return must(dataset.FromArrays(list...))(t)
}

func floatArray(name string, shape []int, values ...float32) dataset.Array {
	return dataset.Array{Name: name, Shape: shape, Floats: values}
}

func stripeData(t *testing.T, count int) dataset.Dataset {
	x, y := stripeArrays(count)
	return arrays(t, x, y)
}

// relabelled is stripeData with each label replaced by classes[label].
func relabelled(t *testing.T, count int, classes ...int) dataset.Dataset {
	x, y := stripeArrays(count)
	for i, class := range y.Ints {
		y.Ints[i] = classes[class]
	}
	return arrays(t, x, y)
}

// stripeImages is 21 of the stripes as image files, in a folder for each class.
func stripeImages(t *testing.T, classes ...string) dataset.Dataset {
	return honetest.OpenData(t, honetest.WriteStripeImages(t, t.TempDir(), classes...))
}

// countedReads counts the reads of a data set's first field. Unless it is fixed, each pass over the data reads it.
type countedReads struct {
	dataset.Dataset
	fixed bool
	reads atomic.Int64
}

func (w *countedReads) Fixed() bool { return w.fixed }

func (w *countedReads) Read(field, sample int, dst []float32) error {
	if field == 0 {
		w.reads.Add(1)
	}
	return w.Dataset.Read(field, sample, dst)
}

func openModel(t *testing.T, m *modeltest.Model) *hone.Model {
	t.Helper()
	return must(hone.OpenBytes(m.Bytes(t)))(t)
}

// savedCopy returns a trainer of the model that the given one would save.
func savedCopy(t *testing.T, trainer *hone.Trainer) *hone.Trainer {
	t.Helper()
	return newTrainer(t, must(trainer.Bytes())(t), hone.Config{})
}

// waitForGoroutines returns once no more than count are left. A leak times the test out.
func waitForGoroutines(count int) {
	for runtime.NumGoroutine() > count {
		runtime.Gosched()
	}
}

// requireNoAllocation checks that a number of training steps allocate nothing.
func requireNoAllocation(t *testing.T, trainer *hone.Trainer, steps int, inputs, targets [][]float32) {
	t.Helper()
	var err error
	require.Zero(t, testing.AllocsPerRun(steps, func() { _, err = trainer.Step(inputs, targets) }))
	require.NoError(t, err)
}

func fit(t *testing.T, file []byte, config hone.Config, data dataset.Dataset) (*hone.Trainer, hone.History) {
	trainer := newTrainer(t, file, config)
	history, err := trainer.Fit(t.Context(), data)
	require.NoError(t, err)
	return trainer, history
}

func fitError(t *testing.T, file []byte, config hone.Config, data dataset.Dataset) error {
	_, err := newTrainer(t, file, config).Fit(t.Context(), data)
	return err
}

// fitAndSave returns the saved model, and the notes on the way.
func fitAndSave(t *testing.T, file []byte, config hone.Config, data dataset.Dataset) ([]byte, string) {
	var notes strings.Builder
	config.Note = func(note string) { fmt.Fprintln(&notes, note) }
	trainer, _ := fit(t, file, config, data)
	return must(trainer.Bytes())(t), notes.String()
}

func accuracyOf(t *testing.T, file []byte, data dataset.Dataset) float64 {
	return must(newTrainer(t, file, hone.Config{}).Evaluate(t.Context(), data))(t).Accuracy
}

// attempt is the outcome of a Fit that may have failed.
type attempt struct {
	// saved is the model's file, if err is nil.
	saved []byte
	// history has no step times, so that those of two runs can be equal.
	history hone.History
	notes   string
	err     error
}

// tryFit runs a Fit on a trainer of its own, and closes that.
func tryFit(t *testing.T, model *hone.Model, config hone.Config, data dataset.Dataset) attempt {
	return tryFitUntil(t, model, config, data, math.MaxInt)
}

// tryFitUntil is tryFit, cancelled once it has reported its progress so many times.
func tryFitUntil(t *testing.T, model *hone.Model, config hone.Config, data dataset.Dataset, reports int) attempt {
	var a attempt
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	config.Note = func(note string) { a.notes += note + "\n" }
	config.Progress = func(hone.Progress) {
		reports--
		if reports == 0 {
			cancel()
		}
	}
	trainer := must(hone.NewTrainer(model, config))(t)
	a.history, a.err = trainer.Fit(ctx, data)
	if a.err == nil {
		a.saved = must(trainer.Bytes())(t)
	}
	require.NoError(t, trainer.Close())
	a.history.Epochs = slices.Clone(a.history.Epochs)
	for i := range a.history.Epochs {
		a.history.Epochs[i].StepTime = 0
	}
	return a
}

// stripeStep trains on two samples, which follow from the number of the step, and returns the loss. If the model has
// several outputs, each gets the target for three steps in turn.
func stripeStep(t *testing.T, trainer *hone.Trainer) float64 {
	const samples, pixels = 40, 64
	x, y := stripeArrays(samples)
	step := trainer.Steps()
	first := 2 * step % samples
	targets := make([][]float32, len(trainer.Outputs()))
	targets[step/3%len(targets)] = honetest.Floats(y.Ints[first:][:2])
	return must(trainer.Step([][]float32{x.Floats[first*pixels:][:2*pixels]}, targets))(t)
}

// firstOutputs lists the first output of all samples.
func firstOutputs(t *testing.T, trainer *hone.Trainer, data dataset.Dataset) (all []float32) {
	require.NoError(t, trainer.PredictEach(t.Context(), data, func(_ int, outputs [][]float32) error {
		all = append(all, outputs[0]...)
		return nil
	}))
	return all
}

func eagerContext(t *testing.T) *tensor.Context {
	c := must(tensor.NewContext(tensor.Options{}))(t)
	t.Cleanup(func() { require.NoError(t, c.Close()) })
	return c
}

// countingAllocator knows how many bytes it has given out and not got back.
type countingAllocator struct {
	backend.Heap
	bytes atomic.Int64
}

func (a *countingAllocator) Alloc(bytes int) ([]byte, error) {
	a.bytes.Add(int64(bytes))
	return a.Heap.Alloc(bytes)
}

func (a *countingAllocator) Free(memory []byte) error {
	a.bytes.Add(-int64(len(memory)))
	return nil
}

func (a *countingAllocator) device() *backend.DeviceContext {
	return &backend.DeviceContext{Allocator: a}
}
