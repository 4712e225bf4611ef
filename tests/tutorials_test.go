package tests

import (
	"bytes"
	"encoding/binary"
	"encoding/csv"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/hone/hone/dataset"
	"github.com/hone/hone/internal/modeltest"
)

var shellBlock = regexp.MustCompile("(?s)```sh\n(.*?)```")

// follow runs a page's commands, of which there must be count, and returns all that each printed.
func (s shell) follow(page string, count int) (printed []string) {
	for _, block := range shellBlock.FindAllStringSubmatch(string(must(os.ReadFile("../docs/"+page))(s.T)), -1) {
		for line := range strings.Lines(block[1]) {
			arguments, ok := strings.CutPrefix(line, "hone ")
			require.True(s, ok, line)
			stdout, stderr := s.run(0, arguments)
			printed = append(printed, stderr+stdout)
		}
	}
	require.Len(s, printed, count)
	return printed
}

// borrow copies a shared file or folder.
func (s shell) borrow(name, shared string) {
	source := modeltest.Shared(s.T, shared)
	if must(os.Stat(source))(s.T).IsDir() {
		require.NoError(s, os.CopyFS(s.path(name), os.DirFS(source)))
	} else {
		s.write(name, must(os.ReadFile(source))(s.T))
	}
}

// figure returns the number after the last mention of some words.
func figure(t *testing.T, text, words string) float64 {
	found := regexp.MustCompile(`(?s).*` + words + ` ([-+.e\d]+)`).FindStringSubmatch(text)
	require.NotNil(t, found, text)
	return must(strconv.ParseFloat(found[1], 64))(t)
}

func TestTutorials(t *testing.T) {
	for name, tutorial := range map[string]func(shell){"photos": photoTutorial, "sound": soundTutorial, "tables": tableTutorial, "anomalies": anomalyTutorial} {
		t.Run(name, func(t *testing.T) { tutorial(newShell(t)) })
	}
}

func photoTutorial(s shell) {
	s.borrow("mobilenet.tflite", "models/mbv1_025_96_keras_f32.tflite")
	for _, class := range []string{"train/daisy", "train/dandelion", "train/roses", "train/sunflowers", "test/daisy", "test/dandelion", "test/roses", "test/sunflowers"} {
		s.borrow("photos/"+class, "data/flowers/"+class)
	}
	s.borrow("new.jpg", "data/flowers/test/sunflowers/1043442695_4556c4c13d_n.jpg")
	s.borrow("more", "data/flowers/train")
	printed := s.follow("photos.md", 5)
	require.Contains(s, printed[1], "pixels: scaled to -1:1, as given\nhead: replaced by one with 4 classes; 1000 old classes are dropped\n"+
		"classes: 0 daisy, 1 dandelion, 2 roses, 3 sunflowers\n")
	require.Contains(s, string(s.read("run.html")), "sunflowers")
	require.Greater(s, figure(s.T, printed[2], "accuracy"), 0.75)
	require.Contains(s, printed[3], "new.jpg: sunflowers (")
	require.Contains(s, printed[4], "head: extended from 4 classes to 5")
	require.Greater(s, s.records("eval more.tflite --data", modeltest.Shared(s, "data/flowers/test"))[0].number("accuracy"), 0.7)
}

// toneLength is the samples that wakeModel takes.
const toneLength = 32

// wakeModel has one sigmoid output, and no metadata.
func wakeModel() *modeltest.Model {
	m := &modeltest.Model{}
	weights := m.Constant("head", []int{1, toneLength}, newNet(1).uniform(toneLength, -0.1, 0.1)...)
	m.Output(m.Op("LOGISTIC", nil, m.Op("FULLY_CONNECTED", nil, m.Input("waveform", 1, toneLength), weights, m.Constant("bias", []int{1}, 0))))
	return m
}

// writeTones fills a folder for each class with noisy WAV files of a pitch of its own.
func writeTones(t *testing.T, root string, classes ...string) string {
	noise := newNet(2)
	for pitch, class := range classes {
		require.NoError(t, os.MkdirAll(filepath.Join(root, class), 0o777))
		for take := range 20 {
			values := noise.uniform(toneLength, -0.1, 0.1)
			for i := range values {
				values[i] += float32(0.5 * math.Sin(2*math.Pi*float64((pitch+1)*i)/toneLength))
			}
			var file []byte
			for _, part := range []any{
				[]byte("RIFF"), int32(36 + 4*toneLength), []byte("WAVEfmt "), int32(16), []int16{3, 1}, []int32{16000, 64000}, []int16{4, 32},
				[]byte("data"), int32(4 * toneLength), values,
			} {
				file = must(binary.Append(file, binary.LittleEndian, part))(t)
			}
			require.NoError(t, os.WriteFile(filepath.Join(root, class, fmt.Sprint(take, ".wav")), file, 0o600))
		}
	}
	return root
}

func soundTutorial(s shell) {
	s.borrow("yamnet.tflite", "models/yamnet_meta.tflite")
	s.borrow("sounds", "data/spoken_digits/wav")
	s.borrow("new.wav", "data/spoken_digits/wav/test/one/1_george_0.wav")
	s.write("wake.tflite", wakeModel().Bytes(s))
	writeTones(s.T, s.path("words"), "hey", "other")
	printed := s.follow("sound.md", 5)
	require.Greater(s, figure(s.T, printed[1], "accuracy"), 0.9)
	require.Contains(s, printed[2], "new.wav: one (")
	require.Len(s, regexp.MustCompile(`hey.\d+.wav: hey \(|other.\d+.wav: not hey \(`).FindAllString(printed[4], -1), 40)
}

func (s shell) writeTable(name string, rows [][]string) {
	var file bytes.Buffer
	require.NoError(s, csv.NewWriter(&file).WriteAll(rows))
	s.write(name, file.Bytes())
}

func tableTutorial(s shell) {
	s.borrow("hands.tflite", "models/hand_keypoint_mlp.tflite")
	s.borrow("gauge.tflite", "models/sine_f32.tflite")
	s.borrow("signs.txt", "data/hand_keypoints/labels.csv")
	s.borrow("all.csv", "data/hand_keypoints/keypoint.csv")
	var header []string
	for i := range 21 {
		header = append(header, fmt.Sprint("x", i), fmt.Sprint("y", i))
	}
	signs := map[string]string{"0": "Open", "1": "Close", "2": "Pointer"}
	train, test := [][]string{append(slices.Clip(header), "sign")}, [][]string{append(slices.Clip(header), "sign")}
	for i, row := range must(csv.NewReader(bytes.NewReader(s.read("all.csv"))).ReadAll())(s.T) {
		if row = append(row[1:], signs[row[0]]); i/50%5 == 0 {
			test = append(test, row)
		} else {
			train = append(train, row)
		}
	}
	levels := [][]string{{"reading", "level"}}
	for _, x := range newNet(1).uniform(300, 0, 6) {
		levels = append(levels, []string{fmt.Sprint(x), fmt.Sprint(1 + 2*math.Sin(float64(x)))})
	}
	for name, rows := range map[string][][]string{"train.csv": train, "test.csv": test, "new.csv": {header, test[1][:42]}, "levels.csv": levels} {
		s.writeTable(name, rows)
	}
	printed := s.follow("tables.md", 5)
	require.Contains(s, printed[1], "head: kept, with its 3 classes\nclasses: 0 Open, 1 Close, 2 Pointer\n")
	before := s.records("eval hands.tflite --data test.csv --label-column sign --labels signs.txt")[0]
	require.Less(s, figure(s.T, printed[2], "loss"), before.number("loss"))
	require.Greater(s, figure(s.T, printed[2], "accuracy"), 0.95)
	require.Contains(s, printed[3], "line 2: Open (")
	require.Less(s, figure(s.T, printed[4], "after:  val_loss"), figure(s.T, printed[4], "before: val_loss")/50)
}

// spectra are five frames of 128 bands in dB, whose level and ripple vary. Four neighbouring bands are louder by whistle.
func spectra(seed uint64, count int, whistle float64) dataset.Array {
	random, x := newNet(seed).random, dataset.Array{Name: "x", Shape: []int{count, 640}}
	for range count {
		level, ripple, first := 2*random.NormFloat64(), 2*random.NormFloat64(), random.IntN(124)
		for i := range 640 {
			band := i % 128
			value := -20 - float64(band)/8 + level + ripple*math.Sin(float64(band)/9) + random.NormFloat64()
			if band >= first && band < first+4 {
				value += whistle
			}
			x.Floats = append(x.Floats, float32(value))
		}
	}
	return x
}

func anomalyTutorial(s shell) {
	s.borrow("autoencoder.tflite", "models/toycar_ae_f32.tflite")
	s.writeArrays("normal.npz", spectra(1, 2000, 0))
	s.writeArrays("later.npz", spectra(2, 1000, 0))
	s.writeArrays("faults.npz", spectra(3, 200, 6))
	printed := s.follow("anomalies.md", 3)
	require.Contains(s, printed[0], "the 99th percentile of 200 normal samples")
	alarms, found := strings.Count(printed[1], ": anomalous (error "), 0
	require.Equal(s, 1000-alarms, strings.Count(printed[1], ": normal (error "))
	verdicts, verdict := openedData(s.T, s.path("verdicts.npz")), make([]float32, 1)
	field := slices.IndexFunc(verdicts.Fields(), func(f dataset.Field) bool { return f.Name == "anomalous" })
	for sample := range verdicts.Len() {
		require.NoError(s, verdicts.Read(field, sample, verdict))
		found += int(verdict[0])
	}
	s.Logf("%d false alarms in 1000, and %d faults found of 200", alarms, found)
	require.Less(s, alarms, 40)
	require.Greater(s, found, 195)
}
