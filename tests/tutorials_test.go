package tests

import (
	"bytes"
	"encoding/csv"
	"fmt"
	"math"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/hone/hone/internal/honetest"
	"github.com/hone/hone/ir/irtest"

	"github.com/hone/hone/dataset"
	"github.com/hone/hone/internal/modeltest"
)

// tutorial runs the commands of a page of docs/, in a folder that holds the files that the page speaks of.
type tutorial struct {
	honetest.Shell
	t *testing.T
}

var shellBlock = regexp.MustCompile("(?s)```sh\n(.*?)```")

// follow runs a page's commands, of which there must be count, and returns all that each printed. trainFlags
// are added to those that train, to shorten them.
func (s tutorial) follow(page string, count int, trainFlags ...string) (printed []string) {
	text := string(must(os.ReadFile("../docs/" + page))(s.t))
	for _, block := range shellBlock.FindAllStringSubmatch(text, -1) {
		for line := range strings.Lines(block[1]) {
			arguments, ok := strings.CutPrefix(line, "hone ")
			require.True(s.t, ok, line)
			if strings.HasPrefix(arguments, "train ") {
				arguments += " " + strings.Join(trainFlags, " ")
			}
			stdout, stderr := s.Run(0, arguments)
			printed = append(printed, stderr+stdout)
		}
	}
	require.Len(s.t, printed, count)
	return printed
}

// copyShared copies a shared file or folder, and gives the copy that name.
func (s tutorial) copyShared(name, shared string) {
	source := modeltest.Shared(s.t, shared)
	if must(os.Stat(source))(s.t).IsDir() {
		require.NoError(s.t, os.CopyFS(s.Path(name), os.DirFS(source)))
	} else {
		s.Write(name, must(os.ReadFile(source))(s.t))
	}
}

func (s tutorial) writeTable(name string, rows [][]string) {
	var file bytes.Buffer
	require.NoError(s.t, csv.NewWriter(&file).WriteAll(rows))
	s.Write(name, file.Bytes())
}

// figure returns the number after the last mention of some words.
func figure(t *testing.T, text, words string) float64 {
	found := regexp.MustCompile(`(?s).*` + words + ` ([-+.e\d]+)`).FindStringSubmatch(text)
	require.NotNil(t, found, text)
	return must(strconv.ParseFloat(found[1], 64))(t)
}

func TestTutorials(t *testing.T) {
	for name, check := range map[string]func(*testing.T, tutorial){
		"images":    imageTutorial,
		"tables":    tableTutorial,
		"anomalies": anomalyTutorial,
	} {
		t.Run(name, func(t *testing.T) { check(t, tutorial{newShell(t), t}) })
	}
}

func imageTutorial(t *testing.T, s tutorial) {
	s.copyShared("mobilenet.tflite", "models/mbv1_025_96_keras_f32.tflite")
	for _, part := range []string{"train/", "test/"} {
		for _, class := range []string{"daisy", "dandelion", "roses", "sunflowers"} {
			s.copyShared("photos/"+part+class, "data/flowers/"+part+class)
		}
	}
	s.copyShared("new.jpg", "data/flowers/test/sunflowers/1043442695_4556c4c13d_n.jpg")
	s.copyShared("more", "data/flowers/train")

	printed := s.follow("photos.md", 5)
	require.Contains(t, printed[1], "pixels: scaled to -1:1, as given\n"+
		"head: replaced by one with 4 classes; 1000 old classes are dropped\n"+
		"classes: 0 daisy, 1 dandelion, 2 roses, 3 sunflowers\n")
	require.Contains(t, string(s.Read("run.html")), "sunflowers")
	require.Greater(t, figure(t, printed[2], "accuracy"), 0.75)
	require.Contains(t, printed[3], "new.jpg: sunflowers (")
	require.Contains(t, printed[4], "head: extended from 4 classes to 5")
	extended := s.Records("eval more.tflite --data", modeltest.Shared(t, "data/flowers/test"))[0]
	require.Greater(t, extended.Number("accuracy"), 0.7)
}

// writeHandTables writes the shared keypoints as train.csv and test.csv, and one row with no label as new.csv.
func writeHandTables(t *testing.T, s tutorial) {
	var columns []string
	for i := range 21 {
		columns = append(columns, fmt.Sprint("x", i), fmt.Sprint("y", i))
	}
	header := append(slices.Clone(columns), "sign")
	signs := map[string]string{"0": "Open", "1": "Close", "2": "Pointer"}
	source := must(os.ReadFile(modeltest.Shared(t, "data/hand_keypoints/keypoint.csv")))(t)

	train := [][]string{header}
	test := [][]string{header}
	for i, labelFirst := range must(csv.NewReader(bytes.NewReader(source)).ReadAll())(t) {
		row := append(slices.Clone(labelFirst[1:]), signs[labelFirst[0]])
		if i/50%5 == 0 {
			test = append(test, row)
		} else {
			train = append(train, row)
		}
	}
	s.writeTable("train.csv", train)
	s.writeTable("test.csv", test)
	s.writeTable("new.csv", [][]string{columns, test[1][:len(columns)]})
}

func tableTutorial(t *testing.T, s tutorial) {
	s.copyShared("hands.tflite", "models/hand_keypoint_mlp.tflite")
	s.copyShared("gauge.tflite", "models/sine_f32.tflite")
	s.copyShared("signs.txt", "data/hand_keypoints/labels.csv")
	s.copyShared("wand.tflite", "data/wand/wand_f32.tflite")
	s.copyShared("wand", "data/wand")
	s.copyShared("spells.txt", "data/wand/labels.txt")
	s.copyShared("capture.csv", "data/wand/test/Revelio.csv")
	writeHandTables(t, s)
	levels := [][]string{{"reading", "level"}}
	for _, x := range irtest.NewRandom(1).Uniform(300, 0, 6) {
		levels = append(levels, []string{fmt.Sprint(x), fmt.Sprint(1 + 2*math.Sin(float64(x)))})
	}
	s.writeTable("levels.csv", levels)

	printed := s.follow("tables.md", 8)
	untuned := s.Records("eval wand.tflite --data wand/test --labels spells.txt " +
		"--mean=-4,-4,-4,-2000,-2000,-2000 --std 8,8,8,4000,4000,4000")[0]
	require.InDelta(t, 25, untuned.Number("samples"), 0)
	require.InDelta(t, 0.88, untuned.Number("accuracy"), 1e-6)
	require.Contains(t, printed[1], "windows: 100 of 119 rows by 6 columns")
	require.GreaterOrEqual(t, figure(t, printed[1], "test_accuracy"), 0.88)
	require.GreaterOrEqual(t, figure(t, printed[2], "accuracy"), 0.88)
	require.Contains(t, printed[3], "lines 2-120: Revelio (")

	printed = printed[3:]
	require.Contains(t, printed[1], "head: kept, with its 3 classes\nclasses: 0 Open, 1 Close, 2 Pointer\n")
	before := s.Records("eval hands.tflite --data test.csv --label-column sign --labels signs.txt")[0]
	require.Less(t, figure(t, printed[2], "loss"), before.Number("loss"))
	require.Greater(t, figure(t, printed[2], "accuracy"), 0.95)
	require.Contains(t, printed[3], "line 2: Open (")
	require.Less(t, figure(t, printed[4], "after:  val_loss"), figure(t, printed[4], "before: val_loss")/50)
}

// spectra returns samples of five frames of 128 bands in dB, whose level and ripple vary. Four neighbouring bands
// are louder by whistle.
func spectra(seed uint64, count int, whistle float64) dataset.Array {
	const frames, bands = 5, 128
	random := irtest.NewRandom(seed)
	x := dataset.Array{Name: "x", Shape: []int{count, frames * bands}}
	for range count {
		level := 2 * random.NormFloat64()
		ripple := 2 * random.NormFloat64()
		firstLoud := random.IntN(bands - 4)
		for i := range frames * bands {
			band := i % bands
			value := -20 - float64(band)/8 + level + ripple*math.Sin(float64(band)/9) + random.NormFloat64()
			if band >= firstLoud && band < firstLoud+4 {
				value += whistle
			}
			x.Floats = append(x.Floats, float32(value))
		}
	}
	return x
}

func anomalyTutorial(t *testing.T, s tutorial) {
	s.copyShared("autoencoder.tflite", "models/toycar_ae_f32.tflite")
	s.WriteArrays("normal.npz", spectra(1, 2000, 0))
	s.WriteArrays("later.npz", spectra(2, 1000, 0))
	s.WriteArrays("faults.npz", spectra(3, 200, 6))

	printed := s.follow("anomalies.md", 3)
	require.Contains(t, printed[0], "the 99th percentile of 200 normal samples")
	falseAlarms := strings.Count(printed[1], ": anomalous (error ")
	require.Equal(t, 1000-falseAlarms, strings.Count(printed[1], ": normal (error "))
	found := 0
	for _, verdict := range honetest.Rows(t, honetest.OpenData(t, s.Path("verdicts.npz")), "anomalous") {
		found += int(verdict[0])
	}
	t.Logf("%d false alarms in 1000, and %d faults found of 200", falseAlarms, found)
	require.Less(t, falseAlarms, 40)
	require.Greater(t, found, 195)
}
