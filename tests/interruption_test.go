package tests

import (
	"bytes"
	"context"
	"flag"
	"io"
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/hone/hone"
	"github.com/hone/hone/dataset"
	"github.com/hone/hone/internal/checkpoint"
)

var kills = flag.Int("kills", 200, "how often to kill the command; it gets a tenth as many of each other signal")

func newUnixShell(t *testing.T) shell {
	if runtime.GOOS == "windows" {
		t.Skip("no signals")
	}
	return newStripesShell(t)
}

// stepsSaved opens each generation, and returns the most steps that one has.
func stepsSaved(t *testing.T, dir string) (steps int) {
	for _, path := range must(filepath.Glob(filepath.Join(dir, "*.npz")))(t) {
		var state struct{ Steps int }
		file := must(checkpoint.ReadFile(path))(t)
		require.NoError(t, file.State(&state))
		require.NoError(t, file.Close())
		steps = max(steps, state.Steps)
	}
	return steps
}

// The clock only picks the moments: any must do.
func TestSignalsAtRandomMomentsLoseNothing(t *testing.T) {
	s := newUnixShell(t)
	stripePhotos(t, s.path("photos"), "across", "down")
	const train = "train model.tflite --data photos --input-range 0:1 --epochs 3 --batch-size 8 --out model.tflite --weights-out weights.npz "
	source := s.read("model.tflite")
	s.run(0, train)
	tuned, weights := s.read("model.tflite"), s.read("weights.npz")
	restart := func() {
		s.write("model.tflite", source)
		require.NoError(t, os.RemoveAll(s.path("weights.npz")))
		require.NoError(t, os.RemoveAll(s.path("run")))
	}
	const resumable = train + "--checkpoint run --checkpoint-every "
	restart()
	start := time.Now()
	s.run(0, resumable+"0s")
	span := time.Since(start)

	for _, c := range []struct {
		signal syscall.Signal
		count  int
		every  string
	}{{syscall.SIGKILL, *kills, "0s"}, {syscall.SIGINT, *kills / 10, "1h"}, {syscall.SIGTERM, *kills / 10, "1h"}} {
		restart()
		steps, runs := 0, 0
		for stops := 0; stops < c.count || steps > 0; {
			var stderr strings.Builder
			command := s.command(resumable + c.every)
			command.Stderr = &stderr
			require.NoError(t, command.Start())
			if stops < c.count {
				time.Sleep(rand.N(span))
				require.NoError(t, command.Process.Signal(c.signal))
			}
			err := command.Wait()
			model, temporary := s.read("model.tflite"), must(filepath.Glob(s.path(".hone-*")))(t)
			require.GreaterOrEqual(t, stepsSaved(t, s.path("run")), steps, "a checkpoint is lost")
			require.NotContains(t, stderr.String(), "damaged")
			if err == nil {
				require.True(t, bytes.Equal(tuned, model) && bytes.Equal(weights, s.read("weights.npz")), "the results differ from an unbroken run's")
				require.Empty(t, temporary)
				require.Empty(t, must(filepath.Glob(s.path("run/.hone-*")))(t))
				restart()
				steps, runs = 0, runs+1
				continue
			}
			require.Contains(t, []int{-1, 128 + int(c.signal)}, command.ProcessState.ExitCode(), "%v: %s", c.signal, &stderr)
			require.True(t, bytes.Equal(source, model) || bytes.Equal(tuned, model), "the model is neither the old one nor the new")
			require.LessOrEqual(t, len(temporary), 1)
			steps, stops = stepsSaved(t, s.path("run")), stops+1
		}
		t.Logf("%v: %d stops over %d runs", c.signal, c.count, runs)
	}
}

func TestASignalSavesACheckpoint(t *testing.T) {
	for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGTERM} {
		s := newUnixShell(t)
		command := s.command("train model.tflite --data data.npz --epochs 1000000 --val-split 0 --out out.tflite --checkpoint run --json")
		epochs := must(command.StdoutPipe())(t)
		require.NoError(t, command.Start())
		must(epochs.Read(make([]byte, 1)))(t)
		_, stderr := s.run(1, "train model.tflite --data data.npz --out other.tflite --checkpoint run")
		require.Contains(t, stderr, "another training run is using the checkpoints")
		require.NoError(t, command.Process.Signal(signal))
		must(io.Copy(io.Discard, epochs))(t)
		require.Error(t, command.Wait())
		require.Equal(t, 128+int(signal), command.ProcessState.ExitCode())
		require.GreaterOrEqual(t, stepsSaved(t, s.path("run")), 3)
	}
}

func TestAFinishedCommandChangesNothing(t *testing.T) {
	for _, flags := range []string{
		"--data data.npz --out tuned.tflite",
		"--data data.npz --out tuned.circle --train lora:2",
		"--data data.npz --out model.tflite --head replace --classes new.txt --labels old.txt",
		"--data photos --out model.tflite --labels old.txt --input-range 0:1",
		"--data photos --out model.tflite --labels old.txt --input-range 0:1 --head extend",
	} {
		s := newStripesShell(t)
		stripePhotos(t, s.path("photos"), "across", "down")
		s.write("old.txt", []byte("a\nb\nc\n"))
		s.write("new.txt", []byte("x\ny\nz\n"))
		line := "train model.tflite --epochs 2 --checkpoint run --report run.html --weights-out weights.npz " + flags
		s.run(0, line)
		want := contents(t, s.dir)
		_, stderr := s.run(0, line)
		require.Contains(t, stderr, "nothing left to train")
		got := contents(t, s.dir)
		require.ElementsMatch(t, slices.Collect(maps.Keys(want)), slices.Collect(maps.Keys(got)))
		for name := range want {
			require.True(t, want[name] == got[name], "%s has changed, under %s", name, flags)
		}
		require.NoError(t, os.Remove(s.path("run.html")))
		s.run(0, line)
		require.FileExists(t, s.path("run.html"))
	}
}

func TestACommandThatRunsOutOfRoomGoesOnLater(t *testing.T) {
	s := newUnixShell(t)
	const train = "train model.tflite --data data.npz --epochs 2 --out "
	s.run(0, train+"unbroken.tflite")
	source := s.read("model.tflite")
	for _, flags := range []string{"", " --checkpoint run"} {
		// No file may grow past 4 or 8 KiB, as the shell has it.
		limited := exec.Command("sh", append([]string{"-c", `ulimit -f 8; exec "$@"`, "sh"}, s.command(train+"model.tflite"+flags).Args...)...)
		limited.Dir = s.dir
		said, _ := limited.CombinedOutput()
		require.Equal(t, 1, limited.ProcessState.ExitCode())
		require.Contains(t, string(said), "file too large")
		require.Equal(t, source, s.read("model.tflite"))
	}
	s.run(0, train+"model.tflite --checkpoint run")
	require.Equal(t, s.read("unbroken.tflite"), s.read("model.tflite"))
	require.Equal(t, []string{"data.npz", "model.tflite", "run", "unbroken.tflite"}, s.files())
}

// fused cancels at one of the reads of its inputs, and counts all of them. It is not fixed, so each pass over it reads.
type fused struct {
	dataset.Dataset
	at     int64
	cancel func()
	reads  atomic.Int64
}

func (f *fused) Read(field, sample int, dst []float32) error {
	if field == 0 && f.reads.Add(1) == f.at {
		f.cancel()
	}
	return f.Dataset.Read(field, sample, dst)
}

func TestCancellingAnyPartOfAFitStopsWithinABatch(t *testing.T) {
	if testing.Short() {
		t.Skip("runs a hundred Fits")
	}
	const count, batch = 30, 4
	data := stripeData(t, count)
	// A quantized model's samples are checked against its input's range, and copied for Save, without being run.
	for model, copied := range map[*hone.Model]int64{opened(t, stripes()): 0, opened(t, stripesInIntegers()): count} {
		config, whole := hone.Config{Epochs: 1, BatchSize: batch, ValidationSplit: 0.2}, &fused{Dataset: data}
		want := tryFit(t, model, config, whole, 0)
		for at := int64(1); at < whole.reads.Load()-batch; at += 7 {
			ctx, cancel := context.WithCancel(t.Context())
			config.Checkpoint = t.TempDir()
			trainer, cut := must(hone.NewTrainer(model, config))(t), &fused{Dataset: data, at: at, cancel: cancel}
			_, err := trainer.Fit(ctx, cut)
			require.ErrorIs(t, err, context.Canceled, "read %d", at)
			require.Less(t, cut.reads.Load()-at, batch+copied, "read %d", at)
			require.NoError(t, trainer.Close())
			require.Equal(t, want.saved, tryFit(t, model, config, &fused{Dataset: data}, 0).saved, "read %d", at)
		}
	}
}

func TestACancelledFitSavesItsLastStepCalibrated(t *testing.T) {
	run := func(stop func(*hone.Trainer)) *hone.Trainer {
		var trainer *hone.Trainer
		ctx, cancel := context.WithCancel(t.Context())
		trainer = newTrainer(t, stripesInIntegers().Bytes(t), hone.Config{Progress: func(hone.Progress) {
			stop(trainer)
			cancel()
		}})
		_, err := trainer.Fit(ctx, stripeData(t, 30))
		require.ErrorIs(t, err, context.Canceled)
		return trainer
	}
	var want []byte
	run(func(trainer *hone.Trainer) { want = must(trainer.Bytes())(t) })
	require.Equal(t, want, must(run(func(*hone.Trainer) {}).Bytes())(t))
}

func TestCancelledDecodingGivesTheCause(t *testing.T) {
	ctx, cancel := context.WithCancelCause(t.Context())
	cancel(os.ErrProcessDone)
	_, err := newTrainer(t, stripes().Bytes(t), hone.Config{InputRange: [2]float32{0, 1}}).Fit(ctx, openedData(t, stripePhotos(t, t.TempDir(), "a", "b")))
	require.ErrorIs(t, err, os.ErrProcessDone)
}
