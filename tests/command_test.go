package tests

import (
	"bufio"
	"bytes"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/hone/hone/dataset"
	"github.com/hone/hone/internal/modeltest"
)

var binaryFolder string

func TestMain(m *testing.M) {
	err := flag.Set("rapid.seed", "1") // unless the command line gives another
	if err != nil {
		panic(err)
	}
	if binaryFolder, err = os.MkdirTemp("", "hone"); err != nil {
		panic(err)
	}
	status := m.Run()
	if err := os.RemoveAll(binaryFolder); err != nil {
		panic(err)
	}
	os.Exit(status)
}

var buildCommand = sync.OnceValues(func() (string, error) {
	path := filepath.Join(binaryFolder, "hone.exe") // Windows needs the ending, and nothing else minds
	if text, err := exec.Command("go", "build", "-o", path, "../tools/hone").CombinedOutput(); err != nil {
		return "", fmt.Errorf("%w: %s", err, text)
	}
	return path, nil
})

// shell runs the command in a folder of its own.
type shell struct {
	*testing.T
	dir string
}

func newShell(t *testing.T) shell {
	if testing.Short() {
		t.Skip("builds and runs the command")
	}
	return shell{t, t.TempDir()}
}

// newStripesShell has model.tflite and data.npz.
func newStripesShell(t *testing.T) shell {
	s := newShell(t)
	x, y := stripeArrays(40)
	s.write("model.tflite", stripes().Bytes(t))
	s.writeArrays("data.npz", x, dataset.Array{Name: "y", Shape: y.Shape, Floats: floats(y.Ints)})
	return s
}

func (s shell) path(name string) string { return filepath.Join(s.dir, name) }
func (s shell) read(name string) []byte { return must(os.ReadFile(s.path(name)))(s.T) }

func (s shell) write(name string, data []byte) {
	require.NoError(s, os.WriteFile(s.path(name), data, 0o600))
}

func (s shell) writeArrays(name string, list ...dataset.Array) {
	var file bytes.Buffer
	require.NoError(s, dataset.WriteArrays(&file, list...))
	s.write(name, file.Bytes())
}

func (s shell) files() (names []string) {
	for _, entry := range must(os.ReadDir(s.dir))(s.T) {
		names = append(names, entry.Name())
	}
	return names
}

// command takes the words of line, and then the arguments that may hold spaces.
func (s shell) command(line string, args ...string) *exec.Cmd {
	command := exec.Command(must(buildCommand())(s.T), append(strings.Fields(line), args...)...)
	command.Dir = s.dir
	return command
}

func (s shell) run(status int, line string, args ...string) (stdout, stderr string) {
	var out, errs strings.Builder
	command := s.command(line, args...)
	command.Stdout, command.Stderr = &out, &errs
	err := command.Run()
	require.Equal(s, status, command.ProcessState.ExitCode(), "hone %s: %v\n%s", line, err, &errs)
	return out.String(), errs.String()
}

type record map[string]any

func (r record) number(key string) float64 { return r[key].(float64) }

func (s shell) records(line string, args ...string) (records []record) {
	stdout, _ := s.run(0, line, append(args, "--json")...)
	for text := range strings.Lines(stdout) {
		records = append(records, record{})
		require.NoError(s, json.Unmarshal([]byte(text), &records[len(records)-1]))
	}
	return records
}

func TestDemo(t *testing.T) {
	s := newShell(t)
	records := s.records("demo")
	require.Less(t, records[0].number("accuracy"), 0.4)
	require.Greater(t, records[len(records)-1].number("accuracy"), 0.88)
	saved := s.records("eval demo-tuned.tflite --data", must(filepath.Abs("../tools/hone/demo/test.npz"))(t))
	require.InDelta(t, records[len(records)-1].number("loss"), saved[0].number("loss"), 1e-5)
}

func TestTrainEvalPredict(t *testing.T) {
	s := newStripesShell(t)
	records := s.records("train model.tflite --data data.npz --val data.npz --optimizer adam --lr 0.01 --epochs 12 --out tuned.tflite")
	require.Len(t, records, 13)
	for _, key := range []string{"epoch", "loss", "accuracy", "val_loss", "val_accuracy", "step_ms"} {
		require.Positive(t, records[11].number(key), key)
	}
	require.Equal(t, "done", records[12]["event"])
	score := s.records("eval tuned.tflite --data data.npz")[0]
	require.InDelta(t, 40, score.number("samples"), 0)
	require.InDelta(t, 1, score.number("accuracy"), 0)
	require.InDelta(t, records[12].number("val_loss"), score.number("loss"), 1e-6)

	text, _ := s.run(0, "predict tuned.tflite --data data.npz")
	require.Contains(t, text, "\n38: class 2 (")
	s.run(0, "predict tuned.tflite --data data.npz --out scores.npz")
	scores := must(dataset.OpenBytes(s.read("scores.npz")))(t)
	require.Equal(t, []dataset.Field{{Name: "y0", Shape: []int{3}, Type: "float32"}}, scores.Fields())
	last := make([]float32, 3)
	require.NoError(t, scores.Read(0, 39, last))
	require.InDeltaSlice(t, s.records("predict tuned.tflite --data data.npz")[39]["y0"], last, 1e-7)

	_, progress := s.run(0, "train model.tflite --data data.npz --val-split 0 --epochs 1 --out model.tflite")
	require.Regexp(t, `^head: kept, with its 3 classes\nepoch 1/1  loss \S+  accuracy \S+  \S+ ms/step\n$`, progress, "plain lines away from a terminal")
	require.NotEqual(t, stripes().Bytes(t), s.read("model.tflite"))
}

func TestInspectAndBench(t *testing.T) {
	s := newStripesShell(t)
	text, _ := s.run(0, "inspect model.tflite --train last:1")
	for _, want := range []string{`float32 +\[1,8,8,1\] +image`, `CONV_2D +2`, `frozen +second`, `trains +head bias`, `51 values train`} {
		require.Regexp(t, want, text)
	}
	odd := &modeltest.Model{}
	odd.Output(odd.Op("WHERE", nil, odd.Input("\x1b[2J", 1)))
	s.write("odd.tflite", odd.Bytes(t))
	text, _ = s.run(0, "inspect odd.tflite")
	require.Regexp(t, "cannot train: .*WHERE", text)
	require.NotContains(t, text, "\x1b")

	t.Setenv("HONE_ISA", "portable")
	bench := s.records("bench model.tflite --steps 4 --profile")[0]
	require.Equal(t, "portable", bench["isa"])
	require.InDelta(t, 4, bench.number("steps"), 0)
	require.Contains(t, fmt.Sprint(bench["profile"]), "Conv2DGrad")
}

func TestFailuresLeaveNoOutput(t *testing.T) {
	s := newStripesShell(t)
	s.writeArrays("flat.npz", dataset.Array{Name: "x", Shape: []int{2, 5}, Floats: make([]float32, 10)})
	files, model, data := s.files(), s.read("model.tflite"), s.read("data.npz")
	const train = "train model.tflite --out out.tflite --data "
	for _, c := range []struct {
		status        int
		line, message string
	}{
		{1, train + "flat.npz", `shape [5], but input "image" has shape [1,8,8,1]`},
		{1, train + "missing.npz", "missing.npz"},
		{1, train + "data.npz --memory-limit 1MiB", "memory limit of at least"},
		{1, train + "data.npz --optimizer sgd --lr 1e30", "is NaN at step 2"},
		{1, train + "data.npz --optimizer sgd --lr 1e30 --out model.tflite", "is NaN at step 2"},
		{1, train + "data.npz --out nowhere/out.tflite", "nowhere"},
		{1, train + "data.npz --out data.npz", "would overwrite"},
		{1, "train data.npz --out out.tflite --data data.npz", "data.npz"},
		{1, "predict model.tflite --data flat.npz --out out.npz", "shape [5]"},
		{1, "predict model.tflite --data data.npz --out model.tflite", "would overwrite"},
		{1, train + "data.npz --train match:nothing", "no weight"},
		{2, train + "data.npz --epochs 0", "at least 1"},
		{2, train + "data.npz --optimizer lion", "lion"},
		{2, train + "data.npz --speed 3", "--speed"},
		{2, "train model.tflite --data data.npz", "[out weights-out]"},
		{2, "tune", "tune"},
	} {
		_, stderr := s.run(c.status, c.line)
		require.Contains(t, stderr, c.message, c.line)
		require.Equal(t, files, s.files(), c.line)
		require.Equal(t, [][]byte{model, data}, [][]byte{s.read("model.tflite"), s.read("data.npz")}, c.line)
	}
}

func TestSignalStopsTraining(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("no signals")
	}
	s := newStripesShell(t)
	command := s.command("train model.tflite --data data.npz --epochs 100000000 --out out.tflite")
	progress := bufio.NewScanner(must(command.StderrPipe())(t))
	require.NoError(t, command.Start())
	require.True(t, progress.Scan())
	require.NoError(t, command.Process.Signal(syscall.SIGTERM))
	var last string
	for progress.Scan() {
		last = progress.Text()
	}
	require.Error(t, command.Wait())
	require.Equal(t, 128+15, command.ProcessState.ExitCode())
	require.Contains(t, last, "stopped")
	require.Equal(t, []string{"data.npz", "model.tflite"}, s.files())
}
