package tests

import (
	"fmt"
	"image"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/hone/hone/dataset"
	"github.com/hone/hone/internal/detector/detectortest"
	"github.com/hone/hone/internal/honetest"
	"github.com/hone/hone/internal/machine"
	"github.com/hone/hone/internal/modeltest"
	"github.com/hone/hone/ir/irtest"
)

func newLinuxShell(t *testing.T) honetest.Shell {
	t.Helper()
	if runtime.GOOS != "linux" {
		t.Skip("memory is read from /proc")
	}
	return newShell(t)
}

var (
	leastPattern = regexp.MustCompile(`at least (\d+)MiB`)
	peakPattern  = regexp.MustCompile(`VmHWM:\s*(\d+) kB`)
)

func withLimit(line string, mib int) string {
	return fmt.Sprintf("%s --threads 2 --memory-limit %dMiB", line, mib)
}

// leastLimit returns the limit in MiB that the command names when it refuses one that is too low, and that message.
func leastLimit(t *testing.T, s honetest.Shell, line string) (int, string) {
	t.Helper()
	stdout, stderr := s.Run(1, withLimit(line, 1))
	require.Empty(t, stdout, "the refusal comes before any work")
	found := leastPattern.FindStringSubmatch(stderr)
	require.NotNil(t, found, stderr)
	return must(strconv.Atoi(found[1]))(t), stderr
}

// peakOf runs the command, which must succeed, and returns its peak resident memory in MiB. That is read while it
// runs, as the figure that a child leaves behind includes its parent's. A busy machine can only make it too low.
func peakOf(t *testing.T, s honetest.Shell, line string) (mib float64) {
	t.Helper()
	var stderr strings.Builder
	command := s.Command(line)
	command.Stderr = &stderr
	require.NoError(t, command.Start())
	for {
		status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", command.Process.Pid))
		found := peakPattern.FindSubmatch(status)
		if found == nil { // it has ended
			break
		}
		mib = must(strconv.ParseFloat(string(found[1]), 64))(t) / 1024
		time.Sleep(2 * time.Millisecond)
	}
	require.NoError(t, command.Wait(), "%s\n%s", line, &stderr)
	return mib
}

// writePerceptron writes a classifier of two dense layers and two classes as model.tflite.
func writePerceptron(t *testing.T, s honetest.Shell, inputs, width int) {
	m, random := &modeltest.Model{}, irtest.NewRandom(1)
	layer := func(name string, options modeltest.Options, x, from, to int) int {
		filter := m.Constant(name, []int{to, from}, random.Uniform(to*from, -0.1, 0.1)...)
		return m.Op("FULLY_CONNECTED", options, x, filter, m.Constant(name+" bias", []int{to}, make([]float32, to)...))
	}
	x := layer("hidden", modeltest.Options{"fused_activation": "RELU"}, m.Input("x", 1, inputs), inputs, width)
	m.Output(m.Op("SOFTMAX", modeltest.Options{"beta": 1}, layer("head", nil, x, width, 2)))
	s.Write("model.tflite", m.Bytes(t))
}

// writeInt8Stack writes an embedding of square dense layers with dynamic-range quantization as model.tflite.
func writeInt8Stack(t *testing.T, s honetest.Shell, layers, width int) {
	m, random := &modeltest.Model{}, irtest.NewRandom(1)
	x := m.Input("x", 1, width)
	for layer := range layers {
		filter := m.Add(modeltest.Tensor{
			Name: fmt.Sprint("layer ", layer), Type: "int8", Shape: []int{width, width},
			Data: random.Uniform(width*width, -127, 127), Scales: []float32{0.5 / float32(width)},
		})
		x = m.Op("FULLY_CONNECTED", modeltest.Options{"fused_activation": "RELU"}, x, filter)
	}
	m.Tensors[x].Shape = []int{1, width}
	m.Output(x)
	s.Write("model.tflite", m.Bytes(t))
}

// clusters returns samples that each lie near the centre of their class, and their classes.
func clusters(samples, inputs, classes int) (x, y dataset.Array) {
	random := irtest.NewRandom(2)
	centres := random.Uniform(classes*inputs, -1, 1)
	x = dataset.Array{Name: "x", Shape: []int{samples, inputs}, Floats: random.Uniform(samples*inputs, -0.1, 0.1)}
	y = dataset.Array{Name: "y", Shape: []int{samples}, Floats: make([]float32, samples)}
	for sample := range samples {
		class := sample * classes / samples
		y.Floats[sample] = float32(class)
		for i := range inputs {
			x.Floats[sample*inputs+i] += centres[class*inputs+i]
		}
	}
	return x, y
}

// writeClusters writes those as data.npz.
func writeClusters(s honetest.Shell, samples, inputs, classes int) {
	x, y := clusters(samples, inputs, classes)
	s.WriteArrays("data.npz", x, y)
}

// writeTable writes them as data.csv.
func writeTable(s honetest.Shell, samples, inputs, classes int) {
	x, y := clusters(samples, inputs, classes)
	var text []byte
	for i := range inputs {
		text = fmt.Appendf(text, "x%d,", i)
	}
	text = append(text, "label\n"...)
	for sample, class := range y.Floats {
		for _, value := range x.Floats[sample*inputs:][:inputs] {
			text = append(strconv.AppendFloat(text, float64(value), 'f', 4, 32), ',')
		}
		text = fmt.Appendf(text, "class %v\n", class)
	}
	s.Write("data.csv", text)
}

// writeSquares fills photos/ with square images in two classes.
func writeSquares(t *testing.T, s honetest.Shell, count, side int) {
	for i := range count {
		photo := image.NewNRGBA(image.Rect(0, 0, side, side))
		copy(photo.Pix, strings.Repeat(string([]byte{byte(200 * (i % 2)), byte(i), 0, 200}), side*side))
		honetest.WritePNG(t, s.Path(fmt.Sprintf("photos/%c/%d.png", 'a'+i%2, i)), photo)
	}
}

const trainOnce = "train model.tflite --epochs 1 --out out.tflite "

func TestTheMemoryLimitHolds(t *testing.T) {
	withStripesAndPhotos := func(t *testing.T, s honetest.Shell) {
		s.WithStripes()
		writeSquares(t, s, 4, 1600)
	}
	withLargeModel := func(t *testing.T, s honetest.Shell) {
		writePerceptron(t, s, 4096, 1536)
		writeClusters(s, 30, 4096, 3)
	}
	for name, c := range map[string]struct {
		// model names a shared one, which is copied to model.tflite. Otherwise write makes that file too.
		model string
		write func(*testing.T, honetest.Shell)
		line  string
	}{
		"large photos": {"", withStripesAndPhotos, trainOnce + "--data photos --input-range 0:1 --report r.html"},
		"predicting large photos": {
			"", withStripesAndPhotos, "predict model.tflite --data photos --input-range 0:1"},
		"a large model with a new head": {
			"", withLargeModel, trainOnce + "--data data.npz --head replace --train head"},
		"adapters on a large model": {"", withLargeModel, trainOnce + "--data data.npz --head replace --train lora:2"},
		"evaluating a large model": {"", func(t *testing.T, s honetest.Shell) {
			withLargeModel(t, s)
			writeClusters(s, 30, 4096, 2)
		}, "eval model.tflite --data data.npz"},
		"exporting a large model": {"", func(t *testing.T, s honetest.Shell) {
			withLargeModel(t, s)
			s.Write("classes.txt", []byte("a\nb\nc\n"))
			s.Run(0, "export model.tflite --classes classes.txt --head replace --weights-out in.npz")
		}, "export model.tflite --classes classes.txt --head replace --weights-in in.npz --out out.tflite"},
		"a large linear probe": {"", func(t *testing.T, s honetest.Shell) {
			writePerceptron(t, s, 8, 512)
			writeClusters(s, 1000, 8, 200)
		}, trainOnce + "--data data.npz --head replace"},
		"a table of many rows": {"", func(t *testing.T, s honetest.Shell) {
			writePerceptron(t, s, 3, 8)
			writeTable(s, 300_000, 3, 2)
		}, trainOnce + "--data data.csv --batch-size 256"},
		"a quantized model and caches": {"vww_mbv1_int8", func(t *testing.T, s honetest.Shell) {
			writeSquares(t, s, 100, 32)
		}, trainOnce + "--data photos --head replace --train last:20 --epochs 2"},
		"all of a large quantized model": {"mbv2_224_int8", func(t *testing.T, s honetest.Shell) {
			writeSquares(t, s, 12, 32)
		}, trainOnce + "--data photos --head replace"},
		"adapters on int8 filters": {"", func(t *testing.T, s honetest.Shell) {
			writeInt8Stack(t, s, 12, 768)
			writeClusters(s, 30, 768, 3)
		}, trainOnce + "--data data.npz --head replace --train lora:2"},
		"a new class from statistics": {"mbv2_035_96_embedder", func(t *testing.T, s honetest.Shell) {
			flowers := modeltest.Shared(t, "data", "flowers", "test")
			s.Run(0, "train model.tflite --train head --input-range 0:1 --out model.tflite --data "+flowers)
			writeSquares(t, s, 60, 32)
		}, trainOnce + "--data photos --head extend"},
		"a detector that distils": {"", func(t *testing.T, s honetest.Shell) {
			s.Write("model.tflite", detectortest.Spec{Family: detectortest.YOLOv8, Classes: 80, Size: 480}.Bytes(t))
			honetest.WriteBlocks(t, s.Path("photos"), 16, "red")
		}, trainOnce + "--data photos --head extend --val-split 0.75 --report r.html"},
		"recordings": {"yamnet_meta", func(t *testing.T, s honetest.Shell) {
			honetest.WriteTones(t, s.Path("sounds"), "high", "low")
		}, trainOnce + "--data sounds"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newLinuxShell(t)
			if c.model != "" {
				s.Write("model.tflite", must(os.ReadFile(honetest.RealModel(t, c.model)))(t))
			}
			c.write(t, s)
			least, _ := leastLimit(t, s, c.line)
			for _, limit := range []int{least, least * 5 / 4} {
				peak := peakOf(t, s, withLimit(c.line, limit))
				t.Logf("%.1f of %d MiB", peak, limit)
				require.LessOrEqual(t, peak, float64(limit))
			}
		})
	}
}

func TestAFrozenQuantizedBackboneTakesLittleMemory(t *testing.T) {
	s := newLinuxShell(t)
	s.Write("model.tflite", must(os.ReadFile(honetest.RealModel(t, "mbv2_224_int8")))(t))
	writeSquares(t, s, 40, 32)
	// The lower limit could not hold the model's own head as floats, which the photos' classes replace.
	for _, limit := range []int{32, 40} {
		require.LessOrEqual(t, peakOf(t, s, withLimit(trainOnce+"--data photos --train head", limit)), float64(limit))
	}
}

func TestTheMemoryLimitLeavesTheLinearProbeAlone(t *testing.T) {
	s := newLinuxShell(t)
	writePerceptron(t, s, 16, 32)
	writeClusters(s, 2000, 16, 400)
	line := trainOnce + "--data data.npz --head replace --train head"
	least, _ := leastLimit(t, s, line)
	lean := s.Records(withLimit(line, least))
	ample := s.Records(withLimit(line, 100*least))
	require.Greater(t, ample[1].Number("val_accuracy"), 0.9)
	require.InEpsilon(t, ample[1].Number("val_loss"), lean[1].Number("val_loss"), 1e-3)
}

func TestTemporaryFilesInRAMCountAgainstTheLimit(t *testing.T) {
	s := newLinuxShell(t)
	// The photos, decoded at 96×96×3, and the parsed table each put at least this much in a temporary file.
	const temporaryMiB = 7
	m := &modeltest.Model{}
	mean := m.Op("MEAN", nil, m.Input("image", 1, 96, 96, 3), m.Ints([]int{2}, 1, 2))
	logits := m.Op("FULLY_CONNECTED", nil, mean, m.Constant("head", []int{2, 3}, 1, 0, 0, 0, 1, 0))
	m.Output(m.Op("SOFTMAX", modeltest.Options{"beta": 1}, logits))
	s.Write("images.tflite", m.Bytes(t))
	writeSquares(t, s, 160, 8)
	writePerceptron(t, s, 127, 8)
	writeTable(s, 24_000, 127, 2)

	ram, err := os.MkdirTemp("/dev/shm", "hone") //nolint:usetesting // the file system is the point
	if err != nil {
		t.Skip("there is no folder in RAM")
	}
	t.Cleanup(func() { require.NoError(t, os.RemoveAll(ram)) })
	t.Setenv("TMPDIR", ram)
	require.True(t, machine.TemporaryInMemory())
	for _, line := range []string{
		"train images.tflite --data photos --input-range 0:1 --epochs 1 --out out.tflite",
		trainOnce + "--data data.csv",
	} {
		least, message := leastLimit(t, s, line)
		require.Contains(t, message, "TMPDIR")
		require.LessOrEqual(t, peakOf(t, s, withLimit(line, least)), float64(least-temporaryMiB))
	}
}

func TestALimitOnAddressesCausesNoCrash(t *testing.T) {
	s := newLinuxShell(t)
	writePerceptron(t, s, 2048, 2048)
	writeClusters(s, 30, 2048, 3)
	run := func(mib int, line string) (bool, string) {
		program := s.Command(line)
		script := fmt.Sprintf(`ulimit -v %d && exec "$@"`, mib<<10)
		command := exec.Command("sh", append([]string{"-c", script, "sh"}, program.Args...)...)
		command.Dir = s.Dir
		text, err := command.CombinedOutput()
		return err == nil, string(text)
	}
	t.Setenv("GOMAXPROCS", "2") // each thread takes addresses
	var refused, trained int
	for mib := 256; mib < 4096 && trained < 3; mib += 16 {
		if starts, _ := run(mib, "version"); !starts {
			continue
		}
		ok, text := run(mib, trainOnce+"--data data.npz --head replace --threads 2")
		if ok {
			trained++
			continue
		}
		require.Regexp(t, `(?m)^hone: .*memory`, text, "at %d MiB", mib)
		refused++
	}
	require.Positive(t, refused)
	require.Positive(t, trained)
}
