package tests

import (
	"context"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/hone/hone"
	"github.com/hone/hone/backend"
	"github.com/hone/hone/dataset"
	"github.com/hone/hone/internal/modeltest"
)

func TestEachMethodFailsAfterClose(t *testing.T) {
	x, y := stripeArrays(2)
	path, photos := filepath.Join(t.TempDir(), "file"), openedData(t, stripePhotos(t, t.TempDir(), "a", "b"))
	samples := []any{t.Context(), stripeData(t, 4), photos, path, hone.AutoFormat, []float32{1}, [][]float32{x.Floats}}
	for _, used := range []bool{false, true} {
		trainer := newTrainer(t, stripesInIntegers().Bytes(t), hone.Config{Checkpoint: t.TempDir()})
		if used {
			must(trainer.Step([][]float32{x.Floats}, [][]float32{floats(y.Ints)}))(t)
		}
		require.NoError(t, trainer.Close())
		for method, call := range reflect.ValueOf(trainer).Methods() {
			var args []reflect.Value
			for in := range call.Type().Ins() {
				args = append(args, reflect.Zero(in))
				if i := slices.IndexFunc(samples, func(s any) bool { return reflect.TypeOf(s).AssignableTo(in) }); i >= 0 {
					args[len(args)-1] = reflect.ValueOf(samples[i])
				}
			}
			results := call.Call(args)
			if last := results[len(results)-1]; last.Type() == reflect.TypeFor[error]() && method.Name != "Close" {
				err, _ := last.Interface().(error)
				require.ErrorIs(t, err, hone.ErrClosed, method.Name)
			}
		}
		require.NoFileExists(t, path)
	}
}

// whileServing runs train beside goroutines that call serve over and over.
func whileServing(t *testing.T, train func(), serves ...func() error) {
	var done atomic.Bool
	var group errgroup.Group
	for _, serve := range serves {
		group.Go(func() (err error) {
			for first := true; err == nil && (first || !done.Load()); first = false {
				err = serve()
			}
			return err
		})
	}
	defer func() {
		done.Store(true)
		require.NoError(t, group.Wait())
	}()
	train()
}

func TestServingChangesNoResult(t *testing.T) {
	x, _ := stripeArrays(3)
	photos, held := openedData(t, stripePhotos(t, t.TempDir(), "a", "b", "c")), stripeData(t, 5)
	models := []*modeltest.Model{stripesInIntegers(), stripes()}
	if testing.Short() {
		models = models[:1]
	}
	for _, m := range models {
		for _, data := range []dataset.Dataset{stripeData(t, 20), photos} {
			config := hone.Config{Epochs: 2, BatchSize: 8, InputRange: [2]float32{-0.3, 1.4}}
			train := func(trainer *hone.Trainer) {
				must(trainer.Fit(t.Context(), data))(t)
				for range 5 {
					stripeStep(t, trainer)
				}
			}
			alone, shared := newTrainer(t, m.Bytes(t), config), newTrainer(t, m.Bytes(t), config)
			train(alone)
			whileServing(t, func() { train(shared) },
				func() error { _, err := shared.Predict([][]float32{x.Floats}); return err },
				func() error { _, err := shared.Evaluate(t.Context(), held); return err },
				func() error { _, err := shared.Bytes(); return err })
			require.Equal(t, must(alone.Bytes())(t), must(shared.Bytes())(t))
		}
	}
}

func TestPredictAnswersFromACompletedStep(t *testing.T) {
	x, _ := stripeArrays(1)
	var trainer *hone.Trainer
	predict := func() (string, error) {
		outputs, err := trainer.Predict([][]float32{x.Floats})
		return fmt.Sprint(outputs), err
	}
	var completed, served []string
	record := func(hone.Progress) { completed = append(completed, must(predict())(t)) }
	trainer = newTrainer(t, stripes().Bytes(t), hone.Config{Optimizer: hone.Adam, Epochs: 3, BatchSize: 4, Progress: record})
	record(hone.Progress{})
	stripeStep(t, trainer)
	record(hone.Progress{})
	whileServing(t, func() {
		must(trainer.Fit(t.Context(), stripeData(t, 40)))(t)
		for range 20 {
			stripeStep(t, trainer)
			record(hone.Progress{})
		}
	}, func() error {
		answer, err := predict()
		served = append(served, answer)
		return err
	})
	require.Subset(t, completed, slices.Compact(served))
}

func TestTrainersRunSideBySide(t *testing.T) {
	model, data := opened(t, stripes()), stripeData(t, 30)
	configs := []hone.Config{{Epochs: 2}, {Epochs: 2, Seed: 1, Head: hone.ReplaceHead}, {Epochs: 2, Optimizer: hone.Adam}, {Epochs: 2, Train: "lora:2"}}
	saved := make([][]byte, len(configs))
	var group errgroup.Group
	for i, config := range configs {
		config.Checkpoint = t.TempDir()
		trainer := must(hone.NewTrainer(model, config))(t)
		group.Go(func() (err error) {
			defer trainer.Close()
			if _, err = trainer.Fit(t.Context(), data); err == nil {
				saved[i], err = trainer.Bytes()
			}
			return err
		})
	}
	require.NoError(t, group.Wait())
	for i, config := range configs {
		require.Equal(t, tryFit(t, model, config, data, 0).saved, saved[i])
	}
}

// line is one dense layer, from two values to one.
func line() *modeltest.Model {
	m := &modeltest.Model{}
	m.Output(m.Op("FULLY_CONNECTED", nil, m.Input("x", 1, 2), m.Constant("w", []int{1, 2}, 1, 1)))
	return m
}

func liveHeap() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC() // which empties the pools
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

// flatHeap is the growth that counts as none: under a byte a step, and under 100 a cycle.
const flatHeap = 64 << 10

func TestAMillionStepsLeaveMemoryFlat(t *testing.T) {
	steps := 1_000_000
	if testing.Short() {
		steps = 2000
	}
	memory := &ledger{}
	trainer := newTrainer(t, line().Bytes(t), hone.Config{BatchSize: 2, Threads: 1, Device: &backend.DeviceContext{Allocator: memory}, Checkpoint: t.TempDir()})
	inputs, targets := [][]float32{{0, 0}}, [][]float32{{0}}
	var heap, held int64
	for step := range steps {
		if step == 100 {
			heap, held = liveHeap(), memory.out.Load()
		}
		inputs[0][0], inputs[0][1] = float32(step%7)/7, float32(step%5)/5
		targets[0][0] = 2*inputs[0][0] - inputs[0][1]
		if _, err := trainer.Step(inputs, targets); err != nil {
			require.NoError(t, err)
		}
	}
	require.Less(t, liveHeap()-heap, int64(flatHeap))
	require.Equal(t, held, memory.out.Load())
	require.Less(t, must(trainer.EvalStep([][]float32{{1, 1}}, [][]float32{{1}}))(t), 0.5)
}

func TestAThousandCyclesLeaveNothingBehind(t *testing.T) {
	cycles := 1000
	if testing.Short() {
		cycles = 12
	}
	files, data, memory := [][]byte{stripes().Bytes(t), stripesInIntegers().Bytes(t)}, stripeData(t, 6), &ledger{}
	dir, goroutines := t.TempDir(), runtime.NumGoroutine()
	descriptors := func() int {
		entries, _ := os.ReadDir("/proc/self/fd") // none, away from Linux
		return len(entries)
	}
	var heap int64
	var open int
	for cycle := range cycles {
		if cycle == 10 {
			heap, open = liveHeap(), descriptors()
		}
		ctx, cancel := context.WithCancel(t.Context())
		config := hone.Config{Epochs: 1, MemoryLimit: 1 << 30, Device: &backend.DeviceContext{Allocator: memory}, Checkpoint: dir}
		file := files[0]
		if cycle%10 > 0 {
			config.Checkpoint = ""
		}
		switch {
		case cycle%10 == 1:
			file = files[1]
		case cycle%10 > 2: // the default recipe compiles several times
			config.Optimizer = hone.Adam
		}
		if cycle%3 == 2 {
			config.Progress = func(hone.Progress) { cancel() }
		}
		trainer := must(hone.NewTrainer(must(hone.OpenBytes(file))(t), config))(t)
		if _, err := trainer.Fit(ctx, data); ctx.Err() == nil {
			require.NoError(t, err)
		}
		if cancel(); config.Checkpoint == "" {
			stripeStep(t, trainer)
		}
		require.NoError(t, trainer.Close())
		require.Zero(t, memory.out.Load())
	}
	for runtime.NumGoroutine() > goroutines { // a leak times the test out
		runtime.Gosched()
	}
	require.Less(t, liveHeap()-heap, int64(flatHeap))
	require.LessOrEqual(t, descriptors(), open)
}

func TestTheLibraryLeavesItsProcessAlone(t *testing.T) {
	meddling := regexp.MustCompile(`\bos\.(Std(out|err|in)|Setenv|Unsetenv|Chdir|Exit)\b|fmt\.Print|\bprint(ln)?\(|"(log|log/slog|os/signal|flag)"|` +
		`debug\.Set|runtime\.(GOMAXPROCS\([^0]|LockOSThread)|\.(Umask|Setrlimit|Setpriority|SchedSetaffinity)\(|LDMXCSR|FPCR`)
	root, checked := os.DirFS(".."), 0
	require.NoError(t, fs.WalkDir(root, ".", func(path string, _ fs.DirEntry, err error) error {
		if path == "tools" || path == "examples" || path == "tflite/internal/opdoc" || path == ".git" && err == nil && must(fs.Stat(root, path))(t).IsDir() {
			return fs.SkipDir
		}
		if ending := filepath.Ext(path); ending == ".s" || ending == ".go" && !strings.HasSuffix(path, "_test.go") {
			for text := range strings.Lines(string(must(fs.ReadFile(root, path))(t))) {
				require.False(t, !strings.HasPrefix(text, "//") && meddling.MatchString(text), "%s: %s", path, text)
			}
			checked++
		}
		return err
	}))
	require.Greater(t, checked, 100)
}

func TestAModelsFileMayChangeWhileOpen(t *testing.T) {
	path, data, config := filepath.Join(t.TempDir(), "model.tflite"), stripeData(t, 20), hone.Config{Epochs: 1}
	want := tryFit(t, opened(t, stripes()), config, data, 0).saved
	for _, replacement := range [][]byte{nil, line().Bytes(t)} {
		require.NoError(t, os.WriteFile(path, stripes().Bytes(t), 0o600))
		model := must(hone.Open(path))(t)
		require.NoError(t, os.WriteFile(path, replacement, 0o600))
		require.Equal(t, want, tryFit(t, model, config, data, 0).saved)
	}
}

func TestWhatIsNotFiniteReachesNoWeight(t *testing.T) {
	sound, target := [][]float32{{1, 3}}, [][]float32{{1}}
	for message, input := range map[string][]float32{
		`the gradient of "w" is not finite at step 2`:              {1.6e19, 0},
		`the loss of output "FULLY_CONNECTED_0" is +Inf at step 2`: {1e25, 0},
		"input 0 holds NaN or infinity":                            {float32(math.NaN()), 1},
	} {
		for _, optimizer := range []hone.Optimizer{hone.SGD, hone.Adam, hone.AutoOptimizer} {
			config := hone.Config{Optimizer: optimizer, BatchSize: 1, Checkpoint: t.TempDir(), CheckpointEvery: 1}
			trainer := newTrainer(t, line().Bytes(t), config)
			first := must(trainer.Step(sound, target))(t)
			before := must(trainer.Weight("w"))(t)
			if _, err := trainer.Step([][]float32{input}, target); optimizer == hone.AutoOptimizer && strings.Contains(message, "step") {
				require.NoError(t, err)
			} else {
				require.ErrorContains(t, err, message, optimizer)
			}
			require.NoError(t, trainer.Close())
			trainer = newTrainer(t, line().Bytes(t), config)
			require.InDeltaSlice(t, before, must(trainer.Weight("w"))(t), 0.01, "%s: only momentum may move them", optimizer)
			require.Less(t, must(trainer.Step(sound, target))(t), first)
		}
	}
}

func TestStepsOutlastRareBadBatches(t *testing.T) {
	trainer := newTrainer(t, line().Bytes(t), hone.Config{BatchSize: 1, Threads: 1})
	must(trainer.Step([][]float32{{1, 1}}, [][]float32{{2}}))(t)
	for range 40 { // more than the halvings at which it gives up
		must(trainer.Step([][]float32{{1e25, 1e25}}, [][]float32{{0}}))(t)
		for range 300 {
			must(trainer.Step([][]float32{{1, 1}}, [][]float32{{2}}))(t)
		}
	}
	require.Equal(t, 1+40*300, trainer.Steps())
	require.Less(t, must(trainer.EvalStep([][]float32{{1, 1}}, [][]float32{{2}}))(t), 0.1)
}

func TestWeightsThatOverflowAreNotSaved(t *testing.T) {
	path := filepath.Join(t.TempDir(), "file")
	trainer := newTrainer(t, line().Bytes(t), hone.Config{Optimizer: hone.SGD, LearningRate: 1e38})
	must(trainer.Step([][]float32{{10, 10}}, [][]float32{{0}}))(t)
	for _, save := range []func(string) error{trainer.Save, trainer.ExportWeights, trainer.SaveCheckpoint} {
		require.ErrorContains(t, save(path), "-Inf")
		require.NoFileExists(t, path)
	}
}

func TestTheDefaultRecipeBacksOffToASoundModel(t *testing.T) {
	data := stripeData(t, 50)
	got := tryFit(t, opened(t, stripes()), hone.Config{LearningRate: 1e15}, data, 0)
	require.NoError(t, got.err)
	require.Contains(t, got.notes, "going back to the best weights")
	require.Less(t, must(newTrainer(t, got.saved, hone.Config{}).Evaluate(t.Context(), data))(t).Loss, got.history.Before.Loss)
}
